//! Writing a tape as compact JSON. Numbers keep their digits.

use crate::buffer::{Buffer, Span};
use crate::tape::{Field, Kind, Member, Role, members};
use wide::u8x16;

/// Whether `line`, from which `fields` were scanned, is surely what [`object`] would write for them.
#[inline]
pub fn is_canonical(text: &Buffer, line: Span, fields: &[Field]) -> bool {
    // The shortest spelling has this length, and every space or escape adds to it.
    let mut shortest = 1;
    for field in fields {
        if field.role == Role::Shadowed {
            return false;
        }
        let is_container = matches!(field.kind, Kind::Object | Kind::Array);
        let scalar = field.value.len() + 2 * usize::from(field.kind == Kind::Text);
        let value = core::hint::select_unpredictable(is_container, 1 + usize::from(field.descendants == 0), scalar);
        shortest += field.key.len() + 3 * usize::from(!field.key.is_empty()) + value + 1;
    }
    let line = text.at(line);
    let Some(last) = line.last_chunk().filter(|_| line.len() == shortest) else { return false };
    let controls = |lane: &[u8; 16]| may_be_controls(u8x16::from(*lane));
    line.as_chunks().0.iter().fold(controls(last), |found, lane| found | controls(lane)).to_bitmask() == 0
}

/// The control characters, and the first bytes of those characters of several bytes that are escaped too.
#[inline(always)]
fn may_be_controls(bytes: u8x16) -> u8x16 {
    (bytes & u8x16::splat(0xE0)).simd_eq(u8x16::splat(0))
        | bytes.simd_eq(u8x16::splat(0x7F))
        | (bytes | u8x16::splat(0x20)).simd_eq(u8x16::splat(0xE2))
}

pub fn object(out: &mut Buffer, text: &Buffer, fields: &[Field]) {
    object_of(out, text, members(fields));
}

pub fn object_of<'a>(out: &mut Buffer, text: &Buffer, members: impl Iterator<Item = Member<'a>>) {
    out.push(b'{');
    for (index, member) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        string_at(out, text, member.field.key);
        out.push(b':');
        value(out, text, member);
    }
    out.push(b'}');
}

#[inline]
pub fn value(out: &mut Buffer, text: &Buffer, member: Member<'_>) {
    match member.field.kind {
        Kind::Text => string_at(out, text, member.field.value),
        Kind::Integer | Kind::Decimal => out.extend_span(text, member.field.value),
        Kind::Null => out.extend(b"null"),
        Kind::False => out.extend(b"false"),
        Kind::True => out.extend(b"true"),
        Kind::Object => object(out, text, member.inside),
        Kind::Array => array(out, text, member.inside),
    }
}

fn array(out: &mut Buffer, text: &Buffer, elements: &[Field]) {
    out.push(b'[');
    for (index, element) in members(elements).enumerate() {
        if index > 0 {
            out.push(b',');
        }
        value(out, text, element);
    }
    out.push(b']');
}

/// Does what [`string`] does. Most strings have nothing to escape, and those are checked and copied 16 bytes at a time.
#[inline(always)]
fn string_at(out: &mut Buffer, text: &Buffer, span: Span) {
    let is_special =
        |bytes: u8x16| may_be_controls(bytes) | bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'));
    if text.len_before_match(span, is_special) < span.len() {
        return string(out, text.at(span));
    }
    out.push(b'"');
    out.extend_span(text, span);
    out.push(b'"');
}

/// Writes UTF-8 as a quoted string. Every control character is escaped, DEL, the C1 range and the marks that
/// reverse text too, so the result is harmless in a terminal.
pub fn string(out: &mut Buffer, mut text: &[u8]) {
    const STOPS: [bool; 256] = {
        let mut stops = [false; 256];
        let mut byte = 0;
        while byte < 256 {
            stops[byte] = matches!(byte as u8, ..0x20 | b'"' | b'\\' | 0x7F | 0xC2 | 0xE2);
            byte += 1;
        }
        stops
    };
    out.push(b'"');
    while let Some(stop) = text.iter().position(|&byte| STOPS[usize::from(byte)]) {
        out.extend(&text[..stop]);
        text = &text[stop + escape(out, &text[stop..])..];
    }
    out.extend(text);
    out.push(b'"');
}

/// Writes the first character of `text` and tells how many bytes it took.
fn escape(out: &mut Buffer, text: &[u8]) -> usize {
    let mut numbered = |page: u8, code: u8| {
        let hex = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        out.extend(&[b'\\', b'u', hex(page >> 4), b'0', hex(code >> 4), hex(code & 0xF)]);
    };
    match *text {
        [0xC2, code @ 0x80..=0x9F, ..] => {
            numbered(0, code);
            return 2;
        }
        [0xE2, middle @ 0x80, last @ 0xAA..=0xAE, ..] | [0xE2, middle @ 0x81, last @ 0xA6..=0xA9, ..] => {
            numbered(0x20, middle << 6 | last & 0x3F);
            return 3;
        }
        [lead @ (0xC2 | 0xE2), ..] => out.push(lead),
        [b'\n', ..] => out.extend(b"\\n"),
        [b'\r', ..] => out.extend(b"\\r"),
        [b'\t', ..] => out.extend(b"\\t"),
        [quoted @ (b'"' | b'\\'), ..] => out.extend(&[b'\\', quoted]),
        [code, ..] => numbered(0, code),
        [] => return 0,
    }
    1
}

//! Writing a tape as compact JSON. Numbers keep their digits.

use crate::buffer::{Buffer, Span};
use crate::tape::{Field, Kind, Member, Role, members};
use wide::{i8x16, u8x16};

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
    // Each member is written with a comma before it, and the first of those then becomes the brace.
    let start = out.len();
    for member in members {
        if short_member(out, text.padded(), member.field).is_none() {
            out.push(b',');
            string_at(out, text, member.field.key);
            out.push(b':');
            value(out, text, member);
        }
    }
    match out.get_mut(start) {
        Some(comma) => *comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
}

/// Writes `,"key":value` with copies of a fixed size, if both are short and plain. Most members are.
#[inline(always)]
fn short_member(out: &mut Buffer, padded: &[u8], field: &Field) -> Option<()> {
    let (key_len, value_len) = (field.key.len(), field.value.len());
    if key_len > 16 || value_len > 32 || !matches!(field.kind, Kind::Text | Kind::Integer | Kind::Decimal) {
        return None;
    }
    let key: &[u8; 16] = padded.get(field.key.start as usize..)?.first_chunk()?;
    let value: &[u8; 32] = padded.get(field.value.start as usize..)?.first_chunk()?;
    let (value_head, value_tail) = (value.first_chunk()?, value.last_chunk()?);
    let is_plain = |lane, len: usize| plain_ascii_len(lane) >= len;
    if !is_plain(key, key_len)
        || !is_plain(value_head, value_len)
        || (value_len > 16 && !is_plain(value_tail, value_len - 16))
    {
        return None;
    }
    let quote_len = usize::from(field.kind == Kind::Text);
    let (room, value_start) = (&mut out.spare(64)[..64], key_len + 4 + quote_len);
    room[..2].copy_from_slice(b",\"");
    room[2..][..16].copy_from_slice(key);
    room[2 + key_len..][..3].copy_from_slice(b"\":\"");
    room[value_start..][..32].copy_from_slice(value);
    room[value_start + value_len] = b'"';
    out.advance(value_start + value_len + quote_len);
    Some(())
}

/// How many bytes come before the first that is a quote, a backslash or no printable ASCII. It is 32 if there is none.
#[inline(always)]
fn plain_ascii_len(lane: &[u8; 16]) -> usize {
    let bytes = i8x16::from(lane.map(u8::cast_signed));
    let is = |byte: u8| bytes.simd_eq(i8x16::splat(byte.cast_signed()));
    // Adding one makes DEL negative, as nearly all that is not ASCII already is.
    let unprintable = (bytes + i8x16::splat(1)).simd_lt(i8x16::splat(0x21));
    (unprintable | is(b'"') | is(b'\\')).to_bitmask().trailing_zeros() as usize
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
    let len = span.len();
    match text.padded().get(span.start as usize..).and_then(<[u8]>::first_chunk::<16>) {
        Some(lane) if len <= 16 && special_bytes(lane) & ((1 << len) - 1) == 0 => {
            let room = &mut out.spare(18)[..18];
            room[1..17].copy_from_slice(lane);
            (room[0], room[len + 1]) = (b'"', b'"');
            out.advance(len + 2);
        }
        _ => long_string_at(out, text, span),
    }
}

#[inline(always)]
fn may_need_escapes(lane: &[u8; 16]) -> u8x16 {
    let bytes = u8x16::from(*lane);
    may_be_controls(bytes) | bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'))
}

/// A bit for each byte that may have to be escaped.
#[inline(always)]
fn special_bytes(lane: &[u8; 16]) -> u32 {
    may_need_escapes(lane).to_bitmask()
}

#[inline(never)]
fn long_string_at(out: &mut Buffer, text: &Buffer, span: Span) {
    let bytes = text.at(span);
    if let Some(last) = bytes.last_chunk() {
        let (room, mut special) = (&mut out.spare(bytes.len() + 2)[..bytes.len() + 2], may_need_escapes(last));
        for (lane, copy) in bytes.as_chunks().0.iter().zip(room[1..].as_chunks_mut().0) {
            (*copy, special) = (*lane, special | may_need_escapes(lane));
        }
        if special.to_bitmask() == 0 {
            room[bytes.len() - 15..][..16].copy_from_slice(last);
            (room[0], room[bytes.len() + 1]) = (b'"', b'"');
            return out.advance(bytes.len() + 2);
        }
    }
    string(out, bytes);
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

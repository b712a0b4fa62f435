//! ArcSight's Common Event Format: `CEF:0|vendor|product|version|signature|name|severity|key=value ...`

use super::reader::{Reader, kind_of};
use crate::buffer::{Buffer, Span};
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

pub const START: &[u8] = b"CEF:";

pub fn parse(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<()> {
    let mut reader = Reader::new(text, line, tape);
    reader.skip(START)?;
    reader.digits()?;
    // Syslog has a `severity` of its own, on another scale.
    for key in ["vendor", "product", "version", "signature", "name", "cef_severity"] {
        reader.skip(b"|")?;
        let len = unescaped(reader.peek(), b'|').next();
        let raw = reader.take(len.unwrap_or(reader.rest.len()));
        let value = unescape(reader.text, raw);
        let kind = if key == "cef_severity" { kind_of(reader.text.at(value)) } else { Kind::Text };
        reader.add(key, value, kind);
    }
    reader.skip(b"|");
    let mut next = keys(reader.text, reader.rest).next();
    while let Some(key) = next {
        // A value may have spaces, so it ends only where the next key starts.
        let rest = Span { start: key.end + 1, end: line.end };
        next = keys(reader.text, rest).find(|next| next.start > rest.start);
        let raw = Span { start: rest.start, end: next.map_or(line.end, |next| next.start) };
        let raw = raw.part(0..reader.text.at(raw).trim_ascii_end().len());
        let value = unescape(reader.text, raw);
        reader.tape.push(Field::new(key, value, kind_of(reader.text.at(value))));
    }
    Some(())
}

/// The places of `wanted` where no backslash escapes it.
fn unescaped(text: &[u8], wanted: u8) -> impl Iterator<Item = usize> {
    let is_escaped = move |at: usize| text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(wanted, text).filter(move |&at| !is_escaped(at))
}

/// Each word that ends in an equals sign, and starts `within` or follows a space. Writers often fail to escape the signs
/// in a URL, so no other counts.
fn keys(text: &Buffer, within: Span) -> impl Iterator<Item = Span> {
    let bytes = text.at(within);
    unescaped(bytes, b'=').filter_map(move |sign| {
        let len = bytes[..sign]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_.-[]".contains(byte))
            .count();
        (len > 0 && matches!(bytes[..sign - len], [] | [.., b' '])).then(|| within.part(sign - len..sign))
    })
}

fn unescape(text: &mut Buffer, raw: Span) -> Span {
    if !text.at(raw).contains(&b'\\') {
        return raw;
    }
    let (start, mut at) = (text.len(), raw.start as usize);
    while at < raw.end as usize {
        let (byte, len) = match text[at..raw.end as usize] {
            [b'\\', escaped @ (b'\\' | b'|' | b'='), ..] => (escaped, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            _ => (text[at], 1),
        };
        text.push(byte);
        at += len;
    }
    Span::new(start, text.len())
}

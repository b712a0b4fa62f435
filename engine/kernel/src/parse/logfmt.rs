//! `key=value key="quoted value"`

use super::Certainty;
use crate::buffer::{Buffer, Span};
use crate::json::{RawControls, unescape};
use crate::number;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

/// Fills `tape` with the pairs of `record`, if it holds nothing else.
///
/// If the text is declared to be logfmt, a word with no value is a true flag, as long as some other word has one.
/// Otherwise that would take much prose for logfmt.
pub fn parse(text: &mut Buffer, record: Span, certainty: Certainty, tape: &mut Vec<Field>) -> bool {
    let bare_keys = certainty == Certainty::Declared;
    tape.clear();
    let (mut at, end) = (record.start as usize, record.end as usize);
    let mut has_value = false;
    loop {
        at += count(&text[at..end], is_space);
        if at == end {
            return has_value;
        }
        let key = Span::new(at, at + count(&text[at..end], is_key_byte));
        at = key.end as usize;
        let (value, kind) = match text[at..end] {
            _ if key.is_empty() => return false,
            [b'=', b'=', ..] => return false,
            [b'=', b'"', ..] => match quoted(text, at + 2, end) {
                Some((value, after)) => {
                    (at, has_value) = (after, true);
                    (value, Kind::Text)
                }
                None => return false,
            },
            [b'=', ..] => {
                let value = Span::new(at + 1, at + 1 + count(&text[at + 1..end], |byte| !is_space(byte)));
                (at, has_value) = (value.end as usize, has_value || !value.is_empty());
                (value, kind_of(text.at(value)))
            }
            _ if bare_keys => (text.append(b"true"), Kind::True),
            _ => return false,
        };
        if at < end && !is_space(text[at]) {
            return false;
        }
        tape.push(Field::new(key, value, kind));
    }
}

#[inline]
fn count(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|&byte| !test(byte)).unwrap_or(text.len())
}

fn is_space(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@' | b'/' | b'#' | 0x80..)
}

/// The value of a string whose opening quote is before `start`, and the position after its closing quote.
fn quoted(text: &mut Buffer, start: usize, end: usize) -> Option<(Span, usize)> {
    let (mut at, mut has_escapes) = (start, false);
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..end)?)?;
        if text[at] == b'"' {
            break;
        }
        (at, has_escapes) = (at + 2, true);
    }
    let raw = Span::new(start, at);
    // A backslash that starts no escape, as in a Windows path, means that the writer escapes nothing.
    let value = has_escapes.then(|| unescape(text, raw, RawControls::Allowed)).flatten().unwrap_or(raw);
    Some((value, at + 1))
}

fn kind_of(value: &[u8]) -> Kind {
    match value {
        b"true" => Kind::True,
        b"false" => Kind::False,
        // `123e456` is more often a commit or an id than a number.
        _ => number::kind(value).filter(|_| !value.iter().any(u8::is_ascii_alphabetic)).unwrap_or(Kind::Text),
    }
}

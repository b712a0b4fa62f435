//! JSON's grammar. Strings are skipped by the bitmap of quotes; what is inside them is checked later.

use super::MAX_DEPTH;
use crate::buffer::Span;
use crate::classify::Bitmap;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

/// The text up to the record's end, and its quotes.
#[derive(Clone, Copy)]
struct Input<'a> {
    text: &'a [u8],
    quotes: Bitmap<'a>,
}

#[inline]
pub(super) fn record(text: &[u8], start: usize, quotes: Bitmap<'_>, tape: &mut Vec<Field>) -> Option<()> {
    let input = Input { text, quotes };
    let end = object(&input, input.expect(start, b'{')?, 1, tape)?;
    (input.skip_space(end) == text.len()).then_some(())
}

impl Input<'_> {
    #[inline(always)]
    fn skip_space(self, mut at: usize) -> usize {
        while let Some(b' ' | b'\t' | b'\r' | b'\n') = self.text.get(at) {
            at += 1;
        }
        at
    }

    /// The position after `byte`, if only white space stands between `at` and it.
    #[inline(always)]
    fn expect(self, at: usize, byte: u8) -> Option<usize> {
        if self.text.get(at) == Some(&byte) {
            return Some(at + 1);
        }
        let at = self.skip_space(at);
        (self.text.get(at) == Some(&byte)).then_some(at + 1)
    }

    #[inline(always)]
    fn string(self, start: usize) -> Option<Span> {
        Some(Span::new(start, self.quotes.find(start, self.text.len())?))
    }

    #[inline(always)]
    fn value(self, key: Span, at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
        if let Some(start) = self.expect(at, b'"') {
            let value = self.string(start)?;
            tape.push(Field::new(key, value, Kind::Text));
            return Some(value.end as usize + 1);
        }
        let at = self.skip_space(at);
        let (end, kind) = match self.text.get(at..)? {
            [b'0'..=b'9' | b'-', ..] => number(self.text, at)?,
            [b'{', ..] => return container(&self, Field::new(key, Span::new(at, at), Kind::Object), depth, tape),
            [b'[', ..] => return container(&self, Field::new(key, Span::new(at, at), Kind::Array), depth, tape),
            [b't', b'r', b'u', b'e', ..] => (at + 4, Kind::True),
            [b'f', b'a', b'l', b's', b'e', ..] => (at + 5, Kind::False),
            [b'n', b'u', b'l', b'l', ..] => (at + 4, Kind::Null),
            _ => return None,
        };
        tape.push(Field::new(key, Span::new(at, end), kind));
        Some(end)
    }
}

#[inline(never)]
fn container(input: &Input<'_>, field: Field, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
    if depth == MAX_DEPTH {
        return None;
    }
    let (index, inside) = (tape.len(), field.value.start as usize + 1);
    tape.push(field);
    let end = match field.kind {
        Kind::Object => object(input, inside, depth + 1, tape)?,
        _ => array(input, inside, depth + 1, tape)?,
    };
    tape[index].value.end = end as u32;
    tape[index].descendants = (tape.len() - index - 1) as u32;
    Some(end)
}

fn object(input: &Input<'_>, mut at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
    let input = *input;
    if let Some(end) = input.expect(at, b'}') {
        return Some(end);
    }
    loop {
        let key = input.string(input.expect(at, b'"')?)?;
        at = input.value(key, input.expect(key.end as usize + 1, b':')?, depth, tape)?;
        match input.expect(at, b',') {
            Some(next) => at = next,
            None => return input.expect(at, b'}'),
        }
    }
}

fn array(input: &Input<'_>, mut at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
    if let Some(end) = input.expect(at, b']') {
        return Some(end);
    }
    loop {
        at = input.value(Span::default(), at, depth, tape)?;
        match input.expect(at, b',') {
            Some(next) => at = next,
            None => return input.expect(at, b']'),
        }
    }
}

/// The end of a run of one or more digits.
#[inline(always)]
fn digits(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    while text.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    (at > start).then_some(at)
}

#[inline(always)]
fn number(text: &[u8], start: usize) -> Option<(usize, Kind)> {
    let first = start + usize::from(text.get(start) == Some(&b'-'));
    let mut end = if text.get(first) == Some(&b'0') { first + 1 } else { digits(text, first)? };
    let mut kind = Kind::Integer;
    if text.get(end) == Some(&b'.') {
        (end, kind) = (digits(text, end + 1)?, Kind::Decimal);
    }
    if let Some(b'e' | b'E') = text.get(end) {
        let sign = matches!(text.get(end + 1), Some(b'+' | b'-'));
        (end, kind) = (digits(text, end + 1 + usize::from(sign))?, Kind::Decimal);
    }
    Some((end, kind))
}

/// The kind of number that the whole of `text` spells in JSON, if any.
#[inline]
pub fn number_kind(text: &[u8]) -> Option<Kind> {
    number(text, 0).filter(|&(end, _)| end == text.len()).map(|(_, kind)| kind)
}

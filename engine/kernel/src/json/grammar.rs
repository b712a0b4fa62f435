//! JSON's grammar. Strings are skipped by the bitmap of quotes; what is inside them is checked later.

use super::MAX_DEPTH;
use crate::buffer::Span;
use crate::classify::Bitmap;
use crate::number;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

/// Reading may run on past the record's end, which saves checking for it at each step. Only an object
/// that closes inside the record counts, and no string is followed far beyond it.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) text: &'a [u8],
    pub(super) end: usize,
    pub(super) quotes: Bitmap<'a>,
}

/// Scans the object at `start`, of which the tape has the fields before `at`. Gives the position after it.
#[inline(never)]
pub(super) fn rest_of_record(input: &Input<'_>, start: usize, at: usize, tape: &mut Vec<Field>) -> Option<usize> {
    if at == start {
        return object(input, input.expect(start, b'{')?, 1, tape);
    }
    input.expect(at, b'}').or_else(|| members(input, input.expect(at, b',')?, 1, tape))
}

/// The length and the kind of the number or literal at `start`.
#[inline(always)]
pub(super) fn bare_value(text: &[u8], start: usize) -> Option<(usize, Kind)> {
    literal(&text[start..]).or_else(|| number::scan(text, start).map(|(end, kind)| (end - start, kind)))
}

/// The length and the kind of the `true`, `false` or `null` that `text` starts with.
#[inline(always)]
pub(super) fn literal(text: &[u8]) -> Option<(usize, Kind)> {
    match text {
        [b't', b'r', b'u', b'e', ..] => Some((4, Kind::True)),
        [b'f', b'a', b'l', b's', b'e', ..] => Some((5, Kind::False)),
        [b'n', b'u', b'l', b'l', ..] => Some((4, Kind::Null)),
        _ => None,
    }
}

impl Input<'_> {
    #[inline(always)]
    pub(super) fn skip_space(self, mut at: usize) -> usize {
        while at < self.end && matches!(self.text.get(at), Some(b' ' | b'\t' | b'\r' | b'\n')) {
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn string_end(self, start: usize) -> Option<usize> {
        self.quotes.next(start as u32).map(|end| end as usize)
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
    fn value(self, key: Span, at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
        if let Some(start) = self.expect(at, b'"') {
            let end = self.string_end(start)?;
            tape.push(Field::new(key, Span::new(start, end), Kind::Text));
            return Some(end + 1);
        }
        let at = self.skip_space(at);
        let Some((end, kind)) = number::scan(self.text, at) else { return other_value(&self, key, at, depth, tape) };
        tape.push(Field::new(key, Span::new(at, end), kind));
        Some(end)
    }
}

#[inline(never)]
fn other_value(input: &Input<'_>, key: Span, at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
    let (len, kind) = match input.text.get(at..input.end)? {
        [b'{', ..] if depth < MAX_DEPTH => (1, Kind::Object),
        [b'[', ..] if depth < MAX_DEPTH => (1, Kind::Array),
        other => literal(other)?,
    };
    let index = tape.len();
    tape.push(Field::new(key, Span::new(at, at + len), kind));
    let end = match kind {
        Kind::Object => object(input, at + 1, depth + 1, tape)?,
        Kind::Array => array(input, at + 1, depth + 1, tape)?,
        _ => return Some(at + len),
    };
    tape[index].value.end = end as u32;
    tape[index].descendants = (tape.len() - index - 1) as u32;
    Some(end)
}

fn object(input: &Input<'_>, at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
    input.expect(at, b'}').or_else(|| members(input, at, depth, tape))
}

fn members(input: &Input<'_>, mut at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
    let input = *input;
    loop {
        let start = input.expect(at, b'"')?;
        let end = input.string_end(start)?;
        at = input.value(Span::new(start, end), input.expect(end + 1, b':')?, depth, tape)?;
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
        match input.expect(at, b',').filter(|&next| next < input.end) {
            Some(next) => at = next,
            None => return input.expect(at, b']'),
        }
    }
}

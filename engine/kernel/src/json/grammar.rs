//! JSON's grammar. Strings are skipped by the bitmap of quotes; what is inside them is checked later.

use super::MAX_DEPTH;
use super::predict::Lead;
use crate::buffer::Span;
use crate::classify::Bitmap;
use crate::number;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

const BLANK: Field = Field::new(Span { start: 0, end: 0 }, Span { start: 0, end: 0 }, Kind::Null);
/// Making room for all the remaining fields after each nested value would take quadratic time.
const LONGEST_LATER_RUN: usize = 16;

/// Reading may run on past the record's end, which saves checking for it at each step. Only an object
/// that closes inside the record counts, and no string is followed beyond it.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) text: &'a [u8],
    pub(super) end: usize,
    pub(super) quotes: Bitmap<'a>,
}

/// How a record's outermost keys compare with the prediction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keys {
    /// And there are no others, inside objects.
    AllPredicted,
    OutermostPredicted,
    Unexpected,
}

/// Scans the object at `start`.
#[inline]
pub(super) fn record(input: &Input<'_>, start: usize, leads: &[Lead], tape: &mut Vec<Field>) -> Option<Keys> {
    // A short record must not pay for a wide one before it.
    tape.resize(leads.len().min((input.end - start) / 4), BLANK);
    let (mut at, mut matched) = predicted_run(input, start, leads, tape);
    tape.truncate(matched);
    while let Some((key, value_start)) = leads.get(matched).and_then(|lead| lead.find(input.text, at)) {
        at = input.value(key, value_start, 1, tape)?;
        let (first, rest) = (tape.len(), &leads[matched + 1..]);
        tape.resize(first + rest.len().min(LONGEST_LATER_RUN), BLANK);
        let (end, count) = predicted_run(input, at, rest, &mut tape[first..]);
        tape.truncate(first + count);
        (at, matched) = (end, matched + 1 + count);
    }
    let (end, keys) = if matched == 0 {
        (object(input, input.expect(start, b'{')?, 1, tape)?, Keys::Unexpected)
    } else if let Some(end) = input.expect(at, b'}') {
        (end, if tape.len() == matched { Keys::AllPredicted } else { Keys::OutermostPredicted })
    } else {
        (members(input, input.expect(at, b',')?, 1, tape)?, Keys::Unexpected)
    };
    (input.skip_space(end) == input.end).then_some(keys)
}

/// Fills `fields` for as long as the keys are the predicted ones and the values are strings or numbers.
/// Gives the position after the last value, and how many there were.
#[inline(never)]
fn predicted_run(input: &Input<'_>, mut at: usize, leads: &[Lead], fields: &mut [Field]) -> (usize, usize) {
    let Input { text, end, quotes } = *input;
    let mut count = 0;
    for (lead, field) in leads.iter().zip(fields) {
        let Some((key, start)) = lead.find(text, at) else { break };
        if text.get(start) == Some(&b'"') {
            let Some(close) = quotes.find(start + 1, end) else { break };
            (*field, at) = (Field::new(key, Span::new(start + 1, close), Kind::Text), close + 1);
        } else {
            let Some((after, kind)) = number::scan(text, start) else { break };
            (*field, at) = (Field::new(key, Span::new(start, after), kind), after);
        }
        count += 1;
    }
    (at, count)
}

impl Input<'_> {
    #[inline(always)]
    fn skip_space(self, mut at: usize) -> usize {
        while at < self.end && matches!(self.text.get(at), Some(b' ' | b'\t' | b'\r' | b'\n')) {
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
    fn value(self, key: Span, at: usize, depth: usize, tape: &mut Vec<Field>) -> Option<usize> {
        if let Some(start) = self.expect(at, b'"') {
            let end = self.quotes.find(start, self.end)?;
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
        [b't', b'r', b'u', b'e', ..] => (4, Kind::True),
        [b'f', b'a', b'l', b's', b'e', ..] => (5, Kind::False),
        [b'n', b'u', b'l', b'l', ..] => (4, Kind::Null),
        _ => return None,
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
        let end = input.quotes.find(start, input.end)?;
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

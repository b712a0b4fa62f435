//! `key=value key="quoted value"`

use super::Certainty;
use super::reader::kind_of;
use crate::buffer::{Buffer, Span};
use crate::json::{RawControls, unescape};
use crate::tape::{Field, Kind};
use crate::time;
use alloc::vec::Vec;

/// The key of the words that stand between a line's pairs.
pub const STRAY_KEY: &str = "_stray";
const LONGEST_TIME: u32 = 64;

/// Whether the first word of `record` has an equals sign. This rules most other lines out at little cost.
#[inline(always)]
pub fn may_start_with_pair(text: &Buffer, record: Span) -> bool {
    let len = text.len_before(record, b"= \t");
    len == 0 || text.at(record).get(len) == Some(&b'=')
}

/// Adds the pairs of `record` to `tape`, if it holds nothing else.
///
/// If the text is declared to be logfmt, a word with no value is a true flag, as long as some other word has one.
/// Otherwise that would take much prose for logfmt.
pub fn parse(text: &mut Buffer, record: Span, certainty: Certainty, tape: &mut Vec<Field>) -> bool {
    let (mut pairs, mut has_value) = (Pairs::new(text, record, Rigour::Strict), false);
    while pairs.has_more() {
        let start = pairs.at;
        let field = match pairs.pair() {
            Some(field) => {
                has_value |= pairs.at > field.key.end as usize + 1;
                field
            }
            None if certainty == Certainty::Declared => {
                let key = pairs.word();
                if !pairs.text[start..pairs.at].iter().all(|&byte| is_key_byte(byte)) {
                    return false;
                }
                Field::new(key, pairs.text.append(b"true"), Kind::True)
            }
            None => return false,
        };
        tape.push(field);
    }
    has_value
}

/// Adds the pairs of a record that starts with one and has another, whatever stands between them.
/// Those other words become the field [`STRAY_KEY`], unless they go on with a message or a time that has no quotes.
pub fn parse_loosely(text: &mut Buffer, record: Span, tape: &mut Vec<Field>) -> bool {
    let (mut pairs, first, mut count) = (Pairs::new(text, record, Rigour::Loose), tape.len(), 0);
    while pairs.has_more() {
        if let Some(field) = pairs.pair() {
            tape.push(field);
            count += 1;
            continue;
        }
        let Some(last) = tape[first..].last_mut() else { return false };
        let (word, is_bare) = (pairs.word(), last.value.start == last.key.end + 1);
        let is_message = matches!(pairs.text.at(last.key), b"msg" | b"message");
        let is_clock = || time::whole(pairs.text.at(Span { end: word.end, ..last.value })).is_some();
        if is_bare && (is_message || (word.end - last.value.start <= LONGEST_TIME && is_clock())) {
            (last.value.end, last.kind) = (word.end, Kind::Text);
        } else {
            // It has no key, which tells it from the pairs until all strays are gathered.
            tape.push(Field::new(Span::default(), word, Kind::Text));
        }
    }
    let start = text.len();
    for stray in tape.extract_if(first.., |field| field.key.is_empty()) {
        text.extend(if text.len() > start { b" " } else { b"" });
        text.extend_within(stray.value.range());
    }
    if text.len() > start {
        let strays = Span::new(start, text.len());
        tape.push(Field::new(text.append(STRAY_KEY.as_bytes()), strays, Kind::Text));
    }
    count >= 2
}

/// Adds the pairs of a line of text, if it ends in one.
#[inline]
pub fn parse_trailing(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) {
    if line.is_empty() {
        return;
    }
    let bytes = text.at(line).trim_ascii_end();
    let Some(last_sign) = memchr::memrchr(b'=', bytes) else { return };
    if !matches!(bytes.last(), Some(b'"' | b'\'' | b']' | b'}' | b')')) && bytes[last_sign..].contains(&b' ') {
        return;
    }
    // Only a quotation could hide a pair, so the words before the first of either don't matter.
    let first_mark = memchr::memchr2(b'=', b'"', &bytes[..last_sign]).unwrap_or(last_sign);
    let start = bytes[..first_mark].iter().rposition(|&byte| is_space(byte)).map_or(0, |space| space + 1);
    let mut pairs = Pairs::new(text, line.part(start..bytes.len()), Rigour::Loose);
    let (first, mut ends_in_pair) = (tape.len(), false);
    while pairs.has_more() {
        // A remark in brackets may follow the last pair, as it does in Postfix's log.
        if ends_in_pair && matches!(pairs.text[pairs.at..pairs.end], [b'(', .., b')']) {
            break;
        }
        let field = pairs.pair();
        ends_in_pair = field.is_some();
        match field {
            Some(field) => tape.push(field),
            None => _ = pairs.word(),
        }
    }
    if !ends_in_pair {
        tape.truncate(first);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rigour {
    Strict,
    /// Pairs are as people write them into a sentence: with commas between them, and values in brackets.
    Loose,
}

struct Pairs<'a> {
    text: &'a mut Buffer,
    at: usize,
    end: usize,
    rigour: Rigour,
    /// A quote or a bracket was never closed. No other is looked for then, which would take quadratic time.
    has_unclosed: bool,
}

impl<'a> Pairs<'a> {
    #[inline(always)]
    fn new(text: &'a mut Buffer, record: Span, rigour: Rigour) -> Self {
        Self { text, at: record.start as usize, end: record.end as usize, rigour, has_unclosed: false }
    }

    #[inline(always)]
    fn end_of_run(&self, start: usize, test: impl Fn(u8) -> bool) -> usize {
        self.text[start..self.end].iter().position(|&byte| !test(byte)).map_or(self.end, |len| start + len)
    }

    /// Moves on to the next word, if there is one.
    #[inline(always)]
    fn has_more(&mut self) -> bool {
        self.at = self.end_of_run(self.at, is_space);
        self.at < self.end
    }

    /// Takes a word that is no pair. A quotation is one word.
    fn word(&mut self) -> Span {
        let (start, is_quotation) = (self.at, self.text[self.at] == b'"');
        let closing = if is_quotation { self.closing_quote(start + 1) } else { None };
        self.at = self.end_of_run(closing.map_or(start, |(quote, _)| quote), |byte| !is_space(byte));
        Span::new(start, self.at)
    }

    /// Takes the next word if it is a pair.
    #[inline(always)]
    fn pair(&mut self) -> Option<Field> {
        let key = Span::new(self.at, self.end_of_run(self.at, is_key_byte));
        let start = key.end as usize + 1;
        let first = self.text[key.end as usize..self.end].strip_prefix(b"=").filter(|_| !key.is_empty())?.first();
        let (value, kind, mut after) = match first.copied() {
            Some(b'=') => return None,
            Some(b'"') => self.quoted(start + 1)?,
            Some(b'\'') if let Some(quoted) = self.single_quoted(start + 1) => quoted,
            _ if self.rigour == Rigour::Loose => self.loose_value(key, start)?,
            _ => {
                let value = Span::new(start, start + self.text.len_before(Span::new(start, self.end), b" \t"));
                (value, kind_of(self.text.at(value)), value.end as usize)
            }
        };
        after += usize::from(self.rigour == Rigour::Loose && matches!(self.text[after..self.end], [b',' | b';', ..]));
        if after < self.end && !is_space(self.text[after]) {
            return None;
        }
        self.at = after;
        Some(Field::new(key, value, kind))
    }

    /// The place of the next quote that is not escaped, and whether there is any escape before it.
    #[inline(always)]
    fn closing_quote(&mut self, mut at: usize) -> Option<(usize, bool)> {
        let mut has_escapes = false;
        while let Some(len) = self.text.get(at..self.end).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
            if self.text[at + len] == b'"' {
                return Some((at + len, has_escapes));
            }
            (at, has_escapes) = (at + len + 2, true);
        }
        None
    }

    /// The value of a string whose opening quote is before `start`, and the position after its closing quote.
    #[inline(always)]
    fn quoted(&mut self, start: usize) -> Option<(Span, Kind, usize)> {
        let (quote, has_escapes) = self.closing_quote(start)?;
        let raw = Span::new(start, quote);
        // A backslash that starts no escape, as in a Windows path, means that the writer escapes nothing.
        let value = has_escapes.then(|| unescape(self.text, raw, RawControls::Allowed)).flatten().unwrap_or(raw);
        Some((value, Kind::Text, quote + 1))
    }

    /// The same for single quotes. An apostrophe is inside a word, so only a quote that ends one closes the string.
    fn single_quoted(&mut self, start: usize) -> Option<(Span, Kind, usize)> {
        let rest = if self.has_unclosed { &[][..] } else { &self.text[start..self.end] };
        let ends_word = |&quote: &usize| match rest[quote + 1..] {
            [b',' | b';'] | [b',' | b';', b' ', ..] => self.rigour == Rigour::Loose,
            [next, ..] => is_space(next),
            [] => true,
        };
        let len = memchr::memchr_iter(b'\'', rest).find(ends_word);
        self.has_unclosed = len.is_none();
        len.map(|len| (Span::new(start, start + len), Kind::Text, start + len + 1))
    }

    /// A value runs on through the spaces inside its brackets. One that closes a bracket which it has not opened is the
    /// end of something larger, such as `Order(id=1, total=2)`, and is no pair.
    fn loose_value(&mut self, key: Span, start: usize) -> Option<(Span, Kind, usize)> {
        if !matches!(self.text[key.start as usize], b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'@' | 0x80..) {
            return None;
        }
        let (mut depth, mut end) = (0_usize, start);
        while end < self.end && !(is_space(self.text[end]) && (depth == 0 || self.has_unclosed)) {
            match self.text[end] {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth > 0 => depth -= 1,
                b')' | b']' | b'}' => {
                    self.has_unclosed |=
                        self.text[start..end].contains(&b' ') || self.text[start..end].contains(&b'\t');
                    return None;
                }
                _ => {}
            }
            end += 1;
        }
        if depth > 0 && !self.has_unclosed {
            self.has_unclosed = true;
            return self.loose_value(key, start);
        }
        end -= usize::from(matches!(self.text[start..end], [_, .., b',' | b';']));
        Some((Span::new(start, end), kind_of(&self.text[start..end]), end))
    }
}

fn is_space(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

#[inline(always)]
fn is_key_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut index) = ([false; 256], 0);
        while index < table.len() {
            let byte = index as u8;
            table[index] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@' | b'/' | b'#' | 0x80..);
            index += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

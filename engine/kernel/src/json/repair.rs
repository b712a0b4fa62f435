//! Writing what is almost a JSON object as one that the scanner takes. This runs only where the scanner has failed.
//!
//! | Written | Becomes |
//! |---|---|
//! | `NaN`, `Infinity`, `-` or any other bare word | That word as a string |
//! | `\xC3\xA9`, a raw tab, a backslash that starts no escape | What it stands for |
//! | `"key":,` | `null` |
//! | A comma too many | Nothing |
//! | A line that ends too early | The fields so far |

use super::{MAX_DEPTH, grammar};
use crate::buffer::{Buffer, Span};
use crate::number;
use core::fmt::Write;

/// The key of a field's text, if the line ends inside it and what there is of it could mislead, as half a number does.
pub const CUT_KEY: &str = "_cut";

pub struct Repaired {
    pub json: Span,
    /// The object had no end.
    pub is_cut: bool,
}

/// Appends the repaired object to `text`. Gives `None` if `record` is no object even so.
pub fn repair(text: &mut Buffer, record: Span) -> Option<Repaired> {
    let start = text.len();
    let mut repair = Repair { text, at: record.start as usize, end: record.end as usize, arrays: 0, depth: 0 };
    let is_cut = repair.object();
    if is_cut.is_none() {
        text.truncate(start);
    }
    Some(Repaired { is_cut: is_cut? == Ending::Cut, json: Span::new(start, text.len()) })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Whole,
    Cut,
}

struct Repair<'a> {
    /// It is read from `at` up to `end`, and written at its end.
    text: &'a mut Buffer,
    at: usize,
    end: usize,
    /// A bit for each container that is open, which is set for an array. The innermost has the lowest.
    arrays: u128,
    depth: usize,
}

impl Repair<'_> {
    fn rest(&self) -> &[u8] {
        &self.text[self.at..self.end]
    }

    /// The next byte that is no white space.
    fn peek(&mut self) -> Option<u8> {
        self.at = self.end - self.rest().trim_ascii_start().len();
        self.rest().first().copied()
    }

    fn is_in_array(&self) -> bool {
        self.arrays & 1 == 1
    }

    fn open(&mut self, bracket: u8) -> Option<()> {
        (self.at, self.depth, self.arrays) =
            (self.at + 1, self.depth + 1, self.arrays << 1 | u128::from(bracket == b'['));
        self.text.push(bracket);
        (self.depth <= MAX_DEPTH).then_some(())
    }

    fn close(&mut self) {
        self.text.push(if self.is_in_array() { b']' } else { b'}' });
        (self.depth, self.arrays) = (self.depth - 1, self.arrays >> 1);
    }

    fn is_container_empty(&self) -> bool {
        matches!(self.text.last(), Some(b'{' | b'['))
    }

    fn object(&mut self) -> Option<Ending> {
        let bracket = self.peek().filter(|&byte| byte == b'{')?;
        self.open(bracket)?;
        let mut may_have_member = true;
        while self.depth > 0 {
            match self.peek() {
                None => return self.cut(self.end),
                Some(b',') => (self.at, may_have_member) = (self.at + 1, true),
                Some(bracket @ (b'}' | b']')) if (bracket == b']') == self.is_in_array() => {
                    self.at += 1;
                    self.close();
                    may_have_member = false;
                }
                Some(_) if may_have_member => {
                    let (member_start, written) = (self.at, self.text.len());
                    if self.member()? == Ending::Cut {
                        self.text.truncate(written);
                        return self.cut(member_start);
                    }
                    may_have_member = self.is_container_empty();
                }
                Some(_) => return None,
            }
        }
        matches!(self.rest().trim_ascii(), [] | [b',']).then_some(Ending::Whole)
    }

    /// Closes all that is open. The text from `rest` on is no whole field.
    fn cut(&mut self, rest: usize) -> Option<Ending> {
        while self.depth > 1 {
            self.close();
        }
        if self.is_container_empty() {
            return None;
        }
        if rest < self.end {
            let _ = write!(self.text, ",\"{CUT_KEY}\":");
            self.at = rest;
            self.literally(self.end);
        }
        self.close();
        Some(Ending::Cut)
    }

    /// Writes a member of an object, or an element of an array. Of a container it writes only the start.
    fn member(&mut self) -> Option<Ending> {
        if !self.is_container_empty() {
            self.text.push(b',');
        }
        if !self.is_in_array() {
            self.peek().filter(|&byte| byte == b'"')?;
            if self.string() == Ending::Cut || self.peek().is_none() {
                return Some(Ending::Cut);
            }
            self.peek().filter(|&byte| byte == b':')?;
            self.at += 1;
            self.text.push(b':');
        }
        match self.peek() {
            None => return Some(Ending::Cut),
            Some(bracket @ (b'{' | b'[')) => self.open(bracket)?,
            Some(b',' | b'}') if !self.is_in_array() => self.text.extend(b"null"),
            Some(b'"') => {
                // The start of a message is worth having, but that of a time or a number would be a wrong one.
                let may_mislead = self.rest().get(1).is_none_or(u8::is_ascii_digit);
                return Some(if self.string() == Ending::Cut && may_mislead { Ending::Cut } else { Ending::Whole });
            }
            Some(_) => return self.bare_value(),
        }
        Some(Ending::Whole)
    }

    fn bare_value(&mut self) -> Option<Ending> {
        let Some(len) = self.rest().iter().position(|byte| b",{}[]\" \t\r\n".contains(byte)) else {
            return Some(Ending::Cut);
        };
        let word = Some(&self.rest()[..len]).filter(|word| !word.is_empty())?;
        if number::kind(word).is_some() || grammar::literal(word).is_some_and(|(known, _)| known == len) {
            self.text.extend_within(self.at..self.at + len);
            self.at += len;
        } else {
            self.literally(self.at + len);
        }
        Some(Ending::Whole)
    }

    /// Writes the text up to `end` as a string, with no backslash taken for an escape.
    fn literally(&mut self, end: usize) {
        self.text.push(b'"');
        while self.at < end {
            self.byte(self.text[self.at]);
            self.at += 1;
        }
        self.text.push(b'"');
    }

    fn byte(&mut self, byte: u8) {
        match byte {
            ..0x20 | b'"' | b'\\' => _ = write!(self.text, "\\u{byte:04x}"),
            _ => self.text.push(byte),
        }
    }

    fn string(&mut self) -> Ending {
        self.at += 1;
        let (mut len, mut escapes_nothing) = (0, false);
        let ending = loop {
            match self.rest()[len..] {
                [] => break Ending::Cut,
                [b'"', ..] => break Ending::Whole,
                [b'\\', letter, ..] => {
                    escapes_nothing |= !b"\"\\/bfnrtux'".contains(&letter);
                    len += 2;
                }
                _ => len += 1,
            }
        };
        let end = self.at + len;
        if escapes_nothing {
            // It is a Windows path, say, in which `\n` starts a name.
            self.literally(end);
        } else {
            self.text.push(b'"');
            while self.at < end {
                self.at += self.character(end);
            }
            self.text.push(b'"');
        }
        self.at = self.end.min(end + 1);
        ending
    }

    /// Writes the next byte or escape of a string that runs up to `end`, and tells how many bytes that took.
    fn character(&mut self, end: usize) -> usize {
        let rest = &self.text[self.at..end];
        let kept = match *rest {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', b'\'', ..] => return 1,
            [b'\\', b'x', ..] if let Some((bytes, count)) = escaped_bytes(rest) => {
                bytes[..count].iter().for_each(|&byte| self.byte(byte));
                return 4 * count;
            }
            _ => {
                self.byte(rest[0]);
                return 1;
            }
        };
        self.text.extend_within(self.at..self.at + kept);
        kept
    }
}

/// The bytes of the character that `text` starts with as `\xNN` escapes, and how many they are. Bytes that are no UTF-8
/// give `None`, and stay as they were written.
fn escaped_bytes(text: &[u8]) -> Option<([u8; 4], usize)> {
    let mut bytes = [0; 4];
    for (index, escape) in text.as_chunks::<4>().0.iter().take(4).enumerate() {
        let [b'\\', b'x', high, low] = *escape else { return None };
        bytes[index] = (char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8;
        if str::from_utf8(&bytes[..=index]).is_ok() {
            return Some((bytes, index + 1));
        }
    }
    None
}

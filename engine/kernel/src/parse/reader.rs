//! Taking a line apart from left to right, for the formats whose fields are known by their places.
//!
//! Values are left as they were written, escapes included, so each is a part of the line.

use super::REDACTED;
use crate::buffer::{Buffer, Span};
use crate::number;
use crate::tape::{Field, Kind};
use crate::time;
use alloc::vec::Vec;

pub(super) struct Reader<'a> {
    pub(super) text: &'a mut Buffer,
    /// What is left of the line.
    pub(super) rest: Span,
    pub(super) tape: &'a mut Vec<Field>,
}

/// What a word, or a text in quotes, stands for at its place in a line.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Text(&'static str),
    /// The line is of another format unless it has a number or a dash here.
    Number(&'static str),
    /// `address:port`, with a key for each.
    Endpoint(&'static str, &'static str),
    /// `GET /path?query HTTP/1.1`
    Request,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub(super) fn new(text: &'a mut Buffer, line: Span, tape: &'a mut Vec<Field>) -> Self {
        Self { text, rest: line, tape }
    }

    #[inline(always)]
    pub(super) fn peek(&self) -> &[u8] {
        self.text.at(self.rest)
    }

    #[inline(always)]
    pub(super) fn take(&mut self, len: usize) -> Span {
        let taken = self.rest.part(0..len);
        self.rest.start = taken.end;
        taken
    }

    #[inline(always)]
    pub(super) fn take_while(&mut self, fits: impl Fn(u8) -> bool) -> Span {
        self.take(self.peek().iter().position(|&byte| !fits(byte)).unwrap_or(self.rest.len()))
    }

    #[inline(always)]
    pub(super) fn take_until(&mut self, stops: &[u8]) -> Span {
        self.take(self.text.len_before(self.rest, stops))
    }

    #[inline(always)]
    pub(super) fn skip(&mut self, prefix: &[u8]) -> Option<()> {
        self.peek().starts_with(prefix).then(|| self.rest.start += prefix.len() as u32)
    }

    /// Runs `read`, and undoes what that has taken and added if it fails.
    #[inline(always)]
    pub(super) fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (rest, fields) = (self.rest, self.tape.len());
        let value = read(self);
        if value.is_none() {
            self.rest = rest;
            self.tape.truncate(fields);
        }
        value
    }

    /// Takes a word, and the space after it.
    #[inline(always)]
    pub(super) fn word(&mut self) -> Option<Span> {
        let word = self.take_until(b" ");
        self.skip(b" ");
        (!word.is_empty()).then_some(word)
    }

    #[inline(always)]
    pub(super) fn digits(&mut self) -> Option<Span> {
        Some(self.take_while(|byte| byte.is_ascii_digit())).filter(|digits| !digits.is_empty())
    }

    /// Takes a text in quotes, and the space after it. In a line that was cut, it runs to the end.
    #[inline(always)]
    pub(super) fn quoted(&mut self) -> Option<Span> {
        self.skip(b"\"")?;
        let (rest, mut at) = (self.peek(), 0);
        let next_quote = |at: usize| at + self.text.len_before(self.rest.part(at..rest.len()), b"\"");
        // Not every writer escapes quotes, so only one that ends a word closes the text.
        while let Some(quote) = Some(next_quote(at)).filter(|&quote| quote < rest.len()) {
            let backslashes = rest[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count();
            if backslashes % 2 == 0 && matches!(rest.get(quote + 1), None | Some(b' ' | b',')) {
                let value = self.take(quote);
                self.take(1);
                self.skip(b" ");
                return Some(value);
            }
            at = quote + 1;
        }
        Some(self.take(self.rest.len()))
    }

    /// Takes a time, which becomes the field `timestamp`.
    #[inline(always)]
    pub(super) fn timestamp(&mut self) -> Option<()> {
        let stamp = self.take(time::prefix_len(self.peek())?);
        self.add("timestamp", stamp, Kind::Text);
        Some(())
    }

    /// The same for a time in square brackets, with the space after them.
    #[inline(always)]
    pub(super) fn bracketed_timestamp(&mut self) -> Option<()> {
        self.skip(b"[")?;
        self.timestamp()?;
        self.skip(b"] ")
    }

    #[inline(always)]
    pub(super) fn add(&mut self, key: &str, value: Span, kind: Kind) {
        let key = self.text.append(key.as_bytes());
        self.tape.push(Field::new(key, value, kind));
    }

    /// Adds a field, unless a dash says that there is none.
    #[inline(always)]
    pub(super) fn add_text(&mut self, key: &str, value: Span) {
        if value.len() > 1 || !is_absent(self.text.at(value)) {
            self.add(key, value, Kind::Text);
        }
    }

    /// Gives `None` if the value is neither a number nor a dash.
    #[inline(always)]
    pub(super) fn add_number(&mut self, key: &str, value: Span) -> Option<()> {
        match number::kind_at(self.text.padded(), value) {
            Some(kind) => self.add(key, value, kind),
            None if is_absent(self.text.at(value)) => {}
            None => self.add_unusual_number(key, value)?,
        }
        Some(())
    }

    /// HAProxy writes a plus before a count that is not final, and nginx writes a status of 0 as `000`. A redacted number
    /// is text, so that its line keeps its other fields.
    #[cold]
    fn add_unusual_number(&mut self, key: &str, value: Span) -> Option<()> {
        let spelling = self.text.at(value);
        if spelling == REDACTED {
            self.add(key, value, Kind::Text);
            return Some(());
        }
        let padding = spelling[..spelling.len() - 1].iter().take_while(|byte| b"+0".contains(byte)).count();
        let digits = value.part(padding..value.len());
        number::kind(self.text.at(digits)).map(|kind| self.add(key, digits, kind))
    }

    pub(super) fn add_endpoint(&mut self, address_key: &str, port_key: &str, endpoint: Span) {
        let spelling = self.text.at(endpoint);
        let is_port = |colon: &usize| number::kind(&spelling[colon + 1..]) == Some(Kind::Integer);
        let Some(colon) = memchr::memrchr(b':', spelling).filter(is_port) else {
            return self.add_text(address_key, endpoint);
        };
        let brackets = usize::from(matches!(spelling[..colon], [b'[', .., b']']));
        self.add_text(address_key, endpoint.part(brackets..colon - brackets));
        self.add(port_key, endpoint.part(colon + 1..endpoint.len()), Kind::Integer);
    }

    /// Adds `method`, `path`, `query` and `protocol`. What is no request line, as a scanner sends it, becomes `request`.
    #[inline(always)]
    pub(super) fn add_request(&mut self, request: Span) {
        let line = self.text.at(request);
        let method_len = line.iter().take_while(|byte| byte.is_ascii_uppercase() || b"-_".contains(byte)).count();
        if method_len == 0 || line.get(method_len) != Some(&b' ') {
            return self.add_text("request", request);
        }
        let target_start = method_len + 1;
        let last_word = line[target_start..].iter().rev().take(12).position(|&byte| byte == b' ');
        let target_end = last_word.map_or(line.len(), |len| line.len() - len - 1);
        let path_end = target_start + self.text.len_before(request.part(target_start..target_end), b"?");
        self.add_text("method", request.part(0..method_len));
        self.add_text("path", request.part(target_start..path_end));
        if path_end < target_end {
            self.add_text("query", request.part(path_end + 1..target_end));
        }
        if last_word.is_some() {
            self.add_text("protocol", request.part(target_end + 1..request.len()));
        }
    }

    /// Reads a word or a text in quotes for each column.
    pub(super) fn columns(&mut self, columns: &[Column]) -> Option<()> {
        for column in columns {
            let value = self.quoted().or_else(|| self.word())?;
            match *column {
                Column::Text(key) => self.add_text(key, value),
                Column::Number(key) => self.add_number(key, value)?,
                Column::Endpoint(address_key, port_key) => self.add_endpoint(address_key, port_key, value),
                Column::Request => self.add_request(value),
            }
        }
        Some(())
    }
}

#[inline(always)]
fn is_absent(value: &[u8]) -> bool {
    matches!(value, [] | [b'-'])
}

/// The kind of a value that was written with no quotes, and whose type the format does not state.
#[inline]
pub(super) fn kind_of(value: &[u8]) -> Kind {
    match value {
        b"true" => Kind::True,
        b"false" => Kind::False,
        [b'0'..=b'9' | b'-', ..] => match number::kind(value) {
            // `123e456` is more often a commit or an id than a number.
            Some(Kind::Decimal) if value.iter().any(u8::is_ascii_alphabetic) => Kind::Text,
            kind => kind.unwrap_or(Kind::Text),
        },
        _ => Kind::Text,
    }
}

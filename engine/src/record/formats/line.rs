//! Taking a line apart into its prefixes, a record of some format, and the pairs that may end it.
//!
//! ```text
//! web-1  | <13>Mar  4 10:00:00 box nginx: 192.0.2.1 - - [04/Mar/2026:10:00:00 +0000] "GET /" 200 5 rt=0.2
//! └──────────── prefix fields ───────────┘└──────────── the format's own fields ────────────────┘ └ pair ┘
//! ```

use super::Formats;
use super::columns::{Alignment, Columns};
use super::entry::{Candidate, Fit, Taken};
use crate::config::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::Scanner;
use lograil_kernel::keys::{KeyMatch, KeyTable};
use lograil_kernel::parse::prefix::{self, Doubt};
use lograil_kernel::parse::{Certainty, colour, logfmt, syslog};
use lograil_kernel::tape::{Field, Kind, Role, members};
use std::ops::Range;

/// Stands before the key of a field if the prefix has one of that name, which a record's text must not be able to forge.
pub(crate) const INNER: &str = "inner_";
/// How many places in a line are tried for the start of an object that ends it.
const MOST_OBJECT_STARTS: usize = 3;

/// What a line turned out to be.
#[derive(Clone, Default)]
pub(crate) struct Line {
    /// The format of what follows the prefixes, and what that has made of it. Plain text has none.
    pub(crate) taken: Option<(Format, Taken)>,
    pub(crate) has_syslog_header: bool,
    /// It is under a header, and its cells may not be under their right names.
    pub(crate) is_misfit: bool,
    /// What follows the prefixes, with no colour codes.
    pub(crate) body: Span,
    /// The places on the tape of the fields that can give the record its time, level and message. The prefix's come
    /// before them, and the pairs or the object that end a text come after.
    pub(crate) own: Range<usize>,
    /// The field `message` has the text that the other fields were taken from.
    pub(crate) keeps_text: bool,
}

impl Line {
    /// Whether a tape of this length has only keys that the format itself has chosen. None of them then comes twice or
    /// is reserved.
    pub(crate) fn has_only_fixed_keys(&self, tape_len: usize) -> bool {
        let is_positional = |format| {
            matches!(format, Format::Access | Format::ApacheError | Format::Haproxy | Format::Envoy | Format::AwsElb)
        };
        self.own == (0..tape_len) && self.taken.is_none_or(|(format, _)| is_positional(format))
    }
}

/// Memory for the fields that go before and after a format's own.
#[derive(Default)]
pub(crate) struct Scratch {
    prefix: Vec<Field>,
    trailing: Vec<Field>,
    path: Vec<u8>,
    matches: Vec<KeyMatch>,
}

pub(crate) struct LineReader<'a> {
    pub(crate) formats: &'a Formats,
    pub(crate) keys: &'a KeyTable,
    pub(crate) text: &'a mut Buffer,
    pub(crate) tape: &'a mut Vec<Field>,
    pub(crate) json: &'a mut Scanner,
    pub(crate) scratch: &'a mut Scratch,
}

impl LineReader<'_> {
    /// Fills the tape. `columns` are those of the line's source, and `attributes` is an object with further fields.
    pub(crate) fn read(&mut self, whole: Span, columns: Option<&Columns>, attributes: Option<&[u8]>) -> Line {
        self.scratch.prefix.clear();
        if let Some(object) = attributes {
            let object = self.text.append(object);
            self.json.forget_text();
            self.json.scan(self.text, object, &mut self.scratch.prefix);
        }
        let (given, mut message) = (self.scratch.prefix.len(), self.without_colours(whole));
        let mut line = Line { body: message, ..Line::default() };
        self.tape.clear();
        match columns {
            Some(columns) => {
                let (taken, alignment) = columns.parse(self.text, message, self.tape);
                (line.taken, line.is_misfit) =
                    (taken.map(|taken| (columns.format, taken)), alignment == Alignment::Unsure);
            }
            None if self.formats.entries.is_empty() => {}
            None => self.read_prefixed(&mut line, &mut message),
        }
        line.keeps_text = match line.taken.map(|(_, taken)| taken) {
            Some(Taken::Fields(_)) => false,
            Some(Taken::Pairs(Fit::Exact)) if self.scratch.prefix.len() == given => false,
            Some(Taken::Pairs(_)) => !self.roles_of_fields().contains(&Some(Role::Message)),
            Some(Taken::Text(_)) | None => true,
        };
        if line.taken.is_none() {
            self.tape.clear();
        }
        if line.keeps_text {
            self.tape.push(Field::new(self.text.append(b"message"), message, Kind::Text));
        }
        let (prefix_len, own_len) = (self.scratch.prefix.len(), self.tape.len());
        match line.taken {
            Some((_, Taken::Text(rest))) => logfmt::parse_trailing(self.text, self.first_line(rest), self.tape),
            None if self.formats.named == Format::Auto || line.has_syslog_header => self.read_ending(line.body),
            _ => {}
        }
        if prefix_len > 0 {
            self.put_prefix_first();
        }
        Line { own: prefix_len..prefix_len + own_len, ..line }
    }

    fn without_colours(&mut self, whole: Span) -> Span {
        let stripped = (self.formats.named != Format::Raw).then(|| colour::strip(self.text, whole)).flatten();
        stripped.inspect(|_| self.json.forget_text()).unwrap_or(whole)
    }

    /// Finds the line's prefixes and its format. After a syslog header, the `message` is only what follows that.
    fn read_prefixed(&mut self, line: &mut Line, message: &mut Span) {
        let (whole, given) = (line.body, self.scratch.prefix.len());
        if self.formats.certainty() == Certainty::Declared {
            line.taken = self.try_formats(whole, Certainty::Declared);
            if line.taken.is_some() {
                return;
            }
        }
        let is_syslog = self.formats.named == Format::Syslog;
        line.body = prefix::of_container(self.text, whole, &mut self.scratch.prefix).unwrap_or(whole);
        let certainty = if is_syslog { Certainty::Declared } else { Certainty::Guessed };
        if let Some(body) = syslog::header(self.text, line.body, certainty, &mut self.scratch.prefix) {
            (line.body, line.has_syslog_header, *message) = (body, true, body);
        }
        if line.has_syslog_header || !is_syslog {
            line.taken =
                self.try_formats(line.body, self.formats.certainty()).or_else(|| self.try_behind_doubtful_prefix(line));
        }
        // Naming a format turns the others off, and a prefix counts only before a record of that format.
        let is_wanted =
            self.formats.named == Format::Auto || line.taken.is_some() || (is_syslog && line.has_syslog_header);
        if !is_wanted {
            self.scratch.prefix.truncate(given);
            (line.body, line.has_syslog_header, *message) = (whole, false, whole);
        }
    }

    fn try_formats(&mut self, line: Span, certainty: Certainty) -> Option<(Format, Taken)> {
        let first = *self.text.at(line).first()?;
        self.formats.entries.iter().filter(|entry| entry.first_bytes.has(first)).find_map(|entry| {
            self.tape.clear();
            let taken = (entry.parse)(Candidate { text: self.text, line, tape: self.tape, certainty, json: self.json });
            taken.map(|taken| (entry.format, taken))
        })
    }

    /// Text may start as such a prefix does, and go on to quote some data. So the more doubtful the prefix is, the more
    /// of a time, a level and a message the rest must have.
    fn try_behind_doubtful_prefix(&mut self, line: &mut Line) -> Option<(Format, Taken)> {
        memchr::memchr3(b'{', b'=', b'"', self.text.at(line.body))?;
        let certain = self.scratch.prefix.len();
        let found = prefix::doubtful(self.text, line.body, &mut self.scratch.prefix).and_then(|(body, doubt)| {
            let (format, taken) = self.try_formats(body, Certainty::Guessed)?;
            let is_record = match (doubt, taken) {
                (Doubt::Little, _) | (Doubt::Some, Taken::Text(_)) => true,
                (Doubt::Some, _) => self.roles_of_fields().iter().any(Option::is_some),
                (Doubt::Much, Taken::Text(_)) => false,
                (Doubt::Much, _) => self.roles_of_fields().iter().flatten().count() >= 2,
            };
            is_record.then_some((body, format, taken))
        });
        let Some((body, format, taken)) = found else {
            self.scratch.prefix.truncate(certain);
            return None;
        };
        line.body = body;
        Some((format, taken))
    }

    /// Those of a time, a level and a message that the tape has keys for.
    fn roles_of_fields(&mut self) -> [Option<Role>; 3] {
        let Scratch { path, matches, .. } = self.scratch;
        self.keys.find(self.text, self.tape, 0, path, matches);
        let has =
            |role: &Role| matches.iter().any(|found| self.keys.keys()[found.key as usize].meaning.role() == *role);
        [Role::Time, Role::Level, Role::Message].map(|role| Some(role).filter(has))
    }

    /// The other lines of a joined record are a stack trace or a dump.
    fn first_line(&self, text: Span) -> Span {
        text.part(0..memchr::memchr(b'\n', self.text.at(text)).unwrap_or(text.len()))
    }

    /// Adds the fields of the object, or else the pairs, that a text ends in.
    fn read_ending(&mut self, body: Span) {
        let line = self.first_line(body);
        let mut rest = if self.text.at(line).trim_ascii_end().ends_with(b"}") { line } else { Span::default() };
        for _ in 0..MOST_OBJECT_STARTS {
            let Some(brace) = memchr::memchr(b'{', self.text.at(rest)) else { break };
            let object = rest.part(brace..rest.len());
            let starts_word = self.text.at(rest)[..brace].last().is_some_and(u8::is_ascii_whitespace);
            if starts_word && self.json.scan(self.text, object, &mut self.scratch.trailing) {
                return self.tape.extend_from_slice(&self.scratch.trailing);
            }
            rest.start = object.start + 1;
        }
        logfmt::parse_trailing(self.text, line, self.tape);
    }

    fn put_prefix_first(&mut self) {
        let mut index = 0;
        while let Some(field) = self.tape.get_mut(index) {
            let same = |one: Span, other: Span| one.len() == other.len() && self.text.at(one) == self.text.at(other);
            // Few keys even have the length and the first letter of one of the prefix's.
            let is_alike = |other: &Field| {
                other.key.len() == field.key.len()
                    && self.text.get(other.key.start as usize) == self.text.get(field.key.start as usize)
            };
            let rival = self
                .scratch
                .prefix
                .iter()
                .any(is_alike)
                .then(|| members(&self.scratch.prefix).find(|member| same(member.field.key, field.key)))
                .flatten();
            if rival.is_some_and(|rival| !same(rival.field.value, field.value)) {
                let start = self.text.append(INNER.as_bytes()).start;
                self.text.extend_within(field.key.range());
                field.key = Span { start, end: self.text.len() as u32 };
            }
            index += 1 + field.descendants as usize;
        }
        self.scratch.prefix.extend_from_slice(self.tape);
        std::mem::swap(self.tape, &mut self.scratch.prefix);
    }
}

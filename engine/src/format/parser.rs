//! A record's fields, time and level.

use super::chunk::Record;
use super::extract::Extractor;
use super::times::Times;
use crate::description::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::Scanner;
use lograil_kernel::level::Level;
use lograil_kernel::otlp::id_bytes;
use lograil_kernel::parse::container::{self, Part};
use lograil_kernel::parse::{logfmt, plain, syslog};
use lograil_kernel::shape::Shapes;
use lograil_kernel::tape::{self, Field, Kind, Role};
use lograil_kernel::time::{self, Stamp};

/// How much of a record has to be understood. Each takes in the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Text,
    Extracted,
    Fields,
    /// The time, the level and the other well-known fields.
    Meaning,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Parsed {
    pub(crate) time: Option<i64>,
    pub(crate) level: Option<Level>,
    /// The text had fields of its own.
    pub(crate) structured: bool,
    /// An extraction pattern matched.
    pub(crate) extracted: bool,
}

pub(crate) struct Parser {
    format: Format,
    scanner: Scanner,
    shapes: Shapes,
    extractor: Option<Extractor>,
    pub(crate) times: Times,
    /// The fields of the last record that was parsed.
    pub(crate) tape: Vec<Field>,
}

impl Parser {
    pub(crate) fn new(format: Format, backend: Backend, extractor: Option<Extractor>, times: Times) -> Self {
        Self { format, scanner: Scanner::new(backend), shapes: Shapes::default(), extractor, times, tape: Vec::new() }
    }

    /// Must be called when records are added to the chunk or changed.
    pub(crate) fn forget_text(&mut self) {
        self.scanner.forget_text();
    }

    /// For each extracted column, its value in the last record, if a pattern matched that.
    pub(crate) fn cells(&self) -> &[Option<(Span, Kind)>] {
        self.extractor.as_ref().map_or(&[], Extractor::cells)
    }

    pub(super) fn docker(&mut self, text: &mut Buffer, line: Span) -> Option<Part> {
        container::docker(text, line, &mut self.scanner, &mut self.tape)
    }

    pub(super) fn container_time(&self, stamp: &[u8]) -> Option<i64> {
        match time::prefix(stamp)? {
            (Stamp::Instant(instant), _) => Some(instant),
            _ => None,
        }
    }

    /// The time that a record has of its own or from its wrapper. Overwrites the tape.
    pub(crate) fn time_of(&mut self, text: &mut Buffer, record: &Record) -> Option<i64> {
        let len = text.len();
        let time = self.parse(text, record, Depth::Meaning).time;
        text.truncate(len);
        time
    }

    /// Fills the tape, and may append to `text`.
    #[inline]
    pub(crate) fn parse(&mut self, text: &mut Buffer, record: &Record, depth: Depth) -> Parsed {
        let mut parsed = Parsed::default();
        if depth >= Depth::Extracted
            && let Some(extractor) = &mut self.extractor
        {
            parsed.extracted = extractor.extract(text, record.text);
        }
        if depth >= Depth::Fields {
            self.parse_fields(text, record, depth, &mut parsed);
        }
        parsed
    }

    fn parse_fields(&mut self, text: &mut Buffer, record: &Record, depth: Depth, parsed: &mut Parsed) {
        let is_json = self.is_json(text, record.text);
        let is_syslog = !is_json && self.is_syslog(text, record.text);
        parsed.structured = is_json || is_syslog || self.is_logfmt(text, record.text);
        if !parsed.structured {
            self.tape.clear();
            self.tape.push(Field::new(text.append(b"message"), record.text, Kind::Text));
        }
        if let Some(extractor) = self.extractor.as_ref().filter(|_| parsed.extracted) {
            extractor.add_fields(text, &mut self.tape);
        }
        for (key, marked) in [("_truncated", record.truncated), ("_malformed", record.malformed)] {
            if marked {
                self.tape.push(Field::new(text.append(key.as_bytes()), text.append(b"true"), Kind::True));
            }
        }
        let candidates = self.shapes.resolve(text, &mut self.tape);
        if depth < Depth::Meaning {
            return;
        }

        // The best candidate for each role whose value fits. A value that doesn't stays an attribute.
        let (mut filled, mut message) = (0u8, None);
        for candidate in candidates {
            if filled & 1 << candidate.role as u8 != 0 {
                continue;
            }
            let field = &mut self.tape[candidate.index as usize];
            let value = text.at(field.value);
            let fits = match (candidate.role, field.kind) {
                (Role::Time, Kind::Text | Kind::Integer | Kind::Decimal) => {
                    parsed.time = self.times.of_value(value);
                    parsed.time.is_some()
                }
                (Role::Level, Kind::Text) => {
                    parsed.level = Level::parse(value).or(parsed.level);
                    !value.is_empty()
                }
                (Role::Level, Kind::Integer) => {
                    parsed.level = Level::from_number(value);
                    false
                }
                (Role::Message, kind) => {
                    message = Some(field.value);
                    kind != Kind::Null
                }
                (Role::TraceId, Kind::Text | Kind::Integer) => id_bytes::<16>(value).is_some(),
                (Role::SpanId, Kind::Text | Kind::Integer) => id_bytes::<8>(value).is_some(),
                _ => false,
            };
            if fits {
                field.role = candidate.role;
                filled |= 1 << candidate.role as u8;
            }
        }
        if !parsed.structured {
            let stamp = self.times.of_line(text.at(record.text));
            parsed.time = parsed.time.or(stamp.map(|(time, _)| time));
            parsed.level = parsed.level.or_else(|| plain::level(text.at(record.text), stamp.map_or(0, |(_, end)| end)));
        } else if parsed.level.is_none() {
            parsed.level = if is_syslog {
                message.and_then(|message| plain::level(text.at(message), 0))
            } else {
                self.nested_level(text)
            };
        }
        parsed.time = parsed.time.or(record.time);
    }

    /// `{"log": {"level": "warn"}}`
    fn nested_level(&self, text: &Buffer) -> Option<Level> {
        let log = tape::member(text, &self.tape, b"log")?;
        Level::parse(text.at(tape::member(text, log.inside, b"level")?.field.value))
    }

    /// The text inside a container wrapper may be of any format.
    fn may_be(&self, format: Format) -> bool {
        self.format == format || matches!(self.format, Format::Auto | Format::Cri | Format::Docker)
    }

    #[inline]
    fn is_json(&mut self, text: &mut Buffer, record: Span) -> bool {
        self.may_be(Format::Json)
            && text.at(record).trim_ascii_start().starts_with(b"{")
            && self.scanner.scan(text, record, &mut self.tape)
    }

    fn is_syslog(&mut self, text: &mut Buffer, record: Span) -> bool {
        self.may_be(Format::Syslog) && syslog::parse(text, record, self.format == Format::Syslog, &mut self.tape)
    }

    fn is_logfmt(&mut self, text: &mut Buffer, record: Span) -> bool {
        self.may_be(Format::Logfmt) && logfmt::parse(text, record, self.format == Format::Logfmt, &mut self.tape)
    }
}

//! A record's fields, time and level.

use super::chunk::{Fallback, Record};
use super::extraction::Extractor;
use super::formats::entry::{Candidate, FormatEntry, Header};
use super::formats::{Formats, json};
use super::glance::{Glance, TimeSigns};
use super::origin::Origin;
use super::times::Times;
use crate::config::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::{Layout, Scanner};
use lograil_kernel::level::{Level, LevelReader};
use lograil_kernel::otlp::id_bytes;
use lograil_kernel::parse::container::{self, Part};
use lograil_kernel::parse::{Certainty, plain};
use lograil_kernel::shape::{Places, Shapes};
use lograil_kernel::tape::{self, Field, Kind, Role};
use lograil_kernel::time::{self, Stamp, UtcReader};
use std::ops::Range;
use std::sync::Arc;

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
    /// The format that gave the text its fields. Plain text has none.
    pub(crate) format: Option<Format>,
    /// All of the text went into fields, and none of them is free text.
    pub(crate) is_all_fields: bool,
    /// The text is JSON, and the tape has its fields and no others.
    pub(crate) is_as_scanned: bool,
    /// It may have the key `@timestamp` or `log.iostream`, or one that starts with an underscore.
    pub(crate) has_reserved_key: bool,
    /// An extraction pattern matched.
    pub(crate) extracted: bool,
}

/// Each thread has its own, since it learns from the records that it has seen.
pub(crate) struct Parser {
    /// JSON is tried before the other formats, and with no indirect call.
    reads_json: bool,
    scanner: Scanner,
    /// The well-known keys of records that are JSON or plain text.
    shapes: Shapes,
    /// The other formats, in the order in which they are tried, each with the well-known keys of its records.
    others: Vec<(&'static FormatEntry, Shapes)>,
    certainty: Certainty,
    /// The header of the source that is being read.
    header: Option<Arc<Header>>,
    utc: UtcReader,
    levels: LevelReader,
    glance: Glance,
    /// There are none if only parsing can tell that a line has no time.
    pub(super) time_signs: Option<TimeSigns>,
    extractor: Option<Extractor>,
    pub(crate) times: Times,
    /// The fields of the last record that was parsed.
    pub(crate) tape: Vec<Field>,
}

/// Which format a record turned out to have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Match {
    Json,
    /// The one at this place in [`Parser::others`].
    Other(u8),
    Text,
}

/// What parsers are made from.
#[derive(Clone)]
pub(crate) struct ParserPlan {
    pub(crate) formats: Formats,
    pub(crate) backend: Backend,
    pub(crate) extractor: Option<Extractor>,
    pub(crate) times: Times,
}

impl ParserPlan {
    pub(crate) fn parser(&self) -> Parser {
        let (as_json, others): (Vec<&FormatEntry>, _) =
            self.formats.entries.iter().partition(|entry| entry.format == Format::Json);
        Parser {
            reads_json: !as_json.is_empty(),
            scanner: Scanner::new(self.backend),
            shapes: Shapes::new(json::JSON.keys),
            others: others.into_iter().map(|entry| (entry, Shapes::new(entry.keys))).collect(),
            certainty: self.formats.certainty,
            header: None,
            utc: UtcReader::default(),
            levels: LevelReader::default(),
            glance: Glance::new(json::JSON.keys.time),
            time_signs: TimeSigns::new(&self.formats, self.extracted_names(), self.times.custom_format()),
            extractor: self.extractor.clone(),
            times: self.times.clone(),
            tape: Vec::new(),
        }
    }

    /// The plan for JSON that lograil wrote.
    pub(crate) fn for_json(&self) -> Self {
        Self { formats: Formats::of(Format::Json), backend: self.backend, extractor: None, times: self.times.clone() }
    }

    pub(crate) fn extracted_names(&self) -> &[String] {
        self.extractor.as_ref().map_or(&[], |extractor| &extractor.columns)
    }
}

impl Parser {
    /// The records that follow are from `origin`.
    #[inline]
    pub(crate) fn use_header_of(&mut self, origin: &Origin) {
        self.header = origin.header().cloned();
    }

    /// The keys of the last record.
    pub(crate) fn keys(&self, text: &Buffer) -> Vec<String> {
        tape::members(&self.tape)
            .map(|member| String::from_utf8_lossy(text.at(member.field.key)).into_owned())
            .collect()
    }

    /// Must be called when records are added to the chunk or changed.
    pub(crate) fn forget_text(&mut self) {
        self.scanner.forget_text();
    }

    /// The JSON layout of the last record, which gave `parsed`.
    #[inline]
    pub(crate) fn layout(&self, parsed: Parsed) -> Option<Layout> {
        self.scanner.layout().filter(|_| parsed.is_as_scanned)
    }

    /// For each extracted column, its value in the last record, if a pattern matched that.
    pub(crate) fn cells(&self) -> &[Option<(Span, Kind)>] {
        self.extractor.as_ref().map_or(&[], Extractor::cells)
    }

    pub(super) fn docker(&mut self, text: &mut Buffer, line: Span) -> Option<Part> {
        container::docker(text, line, &mut self.scanner, &mut self.tape)
    }

    #[inline]
    pub(super) fn read_fallback(&mut self, text: &Buffer, fallback: Fallback) -> Option<i64> {
        let Fallback::Unread(stamp) = fallback else { return fallback.known() };
        self.utc.read(text.padded(), stamp).or_else(|| match time::whole(text.at(stamp))? {
            Stamp::Instant(instant) => Some(instant),
            _ => None,
        })
    }

    /// The time that a record has of its own or from its wrapper. Overwrites the tape.
    pub(crate) fn time_of(&mut self, text: &mut Buffer, record: &Record) -> Option<i64> {
        let len = text.len();
        let time = self.parse(text, record, Depth::Meaning).time;
        text.truncate(len);
        time
    }

    /// True only if a record's time is outside the window, given that the time of the record before it is. It looks at
    /// nothing but the time, and is false where that is not enough.
    pub(super) fn is_plainly_outside(&mut self, text: &Buffer, record: &Record, window: &Range<i64>) -> bool {
        let (line, is_outside) = (text.at(record.text), |time: i64| !window.contains(&time));
        // A line that turns out to be no valid JSON takes its wrapper's time, or else that of the record before it.
        let fallback = self.read_fallback(text, record.time);
        if self.extractor.is_some() || self.times.custom_format().is_some() || !fallback.is_none_or(is_outside) {
            return false;
        }
        let time = match line.first() {
            Some(b'{') if self.reads_json => {
                let value = self.glance.time_value(line).map(|range| record.text.part(range));
                value.and_then(|value| time_of_field(&mut self.utc, &mut self.times, text, value, record))
            }
            None | Some(b'{' | b' ' | b'\t' | b'\r') => None,
            _ if self.others.iter().any(|(entry, _)| (entry.may_hide_time)(line, self.certainty)) => None,
            _ => match self.times.stamp_of_line(line) {
                // The runtime's stamp wins over plain text, but not over a syslog message that names its zone.
                Some((Stamp::Local(_), _)) | None if record.time.is_from_runtime() => fallback,
                Some((Stamp::Abbreviated(..), _)) if record.time.is_from_runtime() => None,
                stamp => stamp.and_then(|(stamp, _)| self.times.resolve(stamp)),
            },
        };
        time.is_some_and(is_outside)
    }

    /// Fills the tape, and may append to `text`.
    #[inline(never)]
    pub(crate) fn parse(&mut self, text: &mut Buffer, record: &Record, depth: Depth) -> Parsed {
        self.parse_inline(text, record, depth)
    }

    /// For the loops over every record: a result that is returned through memory stalls them.
    #[inline(always)]
    pub(super) fn parse_inline(&mut self, text: &mut Buffer, record: &Record, depth: Depth) -> Parsed {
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

    #[inline(always)]
    fn parse_fields(&mut self, text: &mut Buffer, record: &Record, depth: Depth, parsed: &mut Parsed) {
        let is_json = self.reads_json && json::parse(&mut self.scanner, text, record.text, &mut self.tape);
        parsed.is_as_scanned = is_json && !(parsed.extracted || record.truncated || record.malformed);
        let (found, candidates) = if parsed.is_as_scanned {
            parsed.format = Some(Format::Json);
            parsed.is_all_fields = !json::JSON.has_free_text;
            (Match::Json, self.shapes.resolve(text, &mut self.tape, self.scanner.layout()))
        } else {
            let found = if is_json { Match::Json } else { self.try_other_formats(text, record) };
            if parsed.extracted || record.truncated || record.malformed {
                self.add_own_fields(text, record, *parsed);
            }
            parsed.format = self.entry(found).map(|entry| entry.format);
            parsed.is_all_fields = self.entry(found).is_some_and(|entry| !entry.has_free_text);
            let shapes = match found {
                Match::Other(index) => &mut self.others[usize::from(index)].1,
                Match::Json | Match::Text => &mut self.shapes,
            };
            (found, shapes.resolve(text, &mut self.tape, None))
        };
        parsed.has_reserved_key = candidates.has_reserved_key;
        if depth < Depth::Meaning {
            return;
        }
        let (mut time, mut level) = (None, None);
        assign(
            &mut self.tape,
            &candidates.time,
            Role::Time,
            #[inline(always)]
            |field| {
                time = time_of_field(&mut self.utc, &mut self.times, text, field.value, record);
                time.is_some()
            },
        );
        assign(
            &mut self.tape,
            &candidates.level,
            Role::Level,
            #[inline(always)]
            |field| {
                let is_name = field.kind == Kind::Text && !field.value.is_empty();
                let own = if is_name {
                    self.levels.read(text.padded(), field.value)
                } else {
                    Level::from_number(text.at(field.value))
                };
                level = own.or(level);
                is_name
            },
        );
        assign(&mut self.tape, &candidates.message, Role::Message, |field| field.kind != Kind::Null);
        assign(&mut self.tape, &candidates.trace_id, Role::TraceId, |field| {
            id_bytes::<16>(text.at(field.value)).is_some()
        });
        assign(&mut self.tape, &candidates.span_id, Role::SpanId, |field| {
            id_bytes::<8>(text.at(field.value)).is_some()
        });
        (parsed.time, parsed.level) = (time, level);
        if time.is_none() || level.is_none() {
            (parsed.time, parsed.level) = self.look_further(text, record, found, time, level);
        }
    }

    #[inline]
    fn entry(&self, found: Match) -> Option<&'static FormatEntry> {
        match found {
            Match::Json => Some(&json::JSON),
            Match::Other(index) => Some(self.others[usize::from(index)].0),
            Match::Text => None,
        }
    }

    /// Fills the tape of a record that is not JSON.
    #[inline(never)]
    fn try_other_formats(&mut self, text: &mut Buffer, record: &Record) -> Match {
        let columns = self.header.as_ref().map_or(&[][..], |header| &header.columns);
        for ((entry, _), index) in self.others.iter().zip(0..) {
            let (tape, json) = (&mut self.tape, &mut self.scanner);
            if (entry.parse)(Candidate { text, record: record.text, tape, certainty: self.certainty, columns, json }) {
                return Match::Other(index);
            }
        }
        self.tape.clear();
        self.tape.push(Field::new(text.append(b"message"), record.text, Kind::Text));
        Match::Text
    }

    /// Adds to the tape the extracted fields, and the marks of a record that was cut or malformed.
    #[inline(never)]
    fn add_own_fields(&mut self, text: &mut Buffer, record: &Record, parsed: Parsed) {
        if let Some(extractor) = self.extractor.as_ref().filter(|_| parsed.extracted) {
            extractor.add_fields(text, &mut self.tape);
        }
        for (key, marked) in [("_truncated", record.truncated), ("_malformed", record.malformed)] {
            if marked {
                self.tape.push(Field::new(text.append(key.as_bytes()), text.append(b"true"), Kind::True));
            }
        }
    }

    /// Finds a time or a level that no well-known key gave.
    #[inline(never)]
    fn look_further(
        &mut self,
        text: &Buffer,
        record: &Record,
        found: Match,
        time: Option<i64>,
        level: Option<Level>,
    ) -> (Option<i64>, Option<Level>) {
        let line = text.at(record.text);
        let stamp = (found == Match::Text).then(|| self.times.stamp_of_line(line)).flatten();
        let level = level.or(record.level).or_else(|| match self.entry(found) {
            Some(entry) => (entry.other_level)(text, &self.tape),
            None => plain::level(line, stamp.map_or(0, |(_, end)| end)),
        });
        let stamp = stamp.filter(|_| !record.time.is_from_runtime());
        let time = time.or_else(|| self.times.resolve(stamp?.0)).or_else(|| self.read_fallback(text, record.time));
        (time, level)
    }
}

#[inline(always)]
fn time_of_field(utc: &mut UtcReader, times: &mut Times, text: &Buffer, value: Span, record: &Record) -> Option<i64> {
    utc.read(text.padded(), value).or_else(|| time_in_other_form(times, text, value, record))
}

#[inline(never)]
fn time_in_other_form(times: &mut Times, text: &Buffer, value: Span, record: &Record) -> Option<i64> {
    if record.time.is_from_runtime() { times.of_certain_value(text.at(value)) } else { times.of_value(text.at(value)) }
}

/// Gives `role` to the first of the fields at `places` whose value fits it. The others stay attributes.
#[inline(always)]
fn assign(tape: &mut [Field], places: &Places, role: Role, mut fits: impl FnMut(&Field) -> bool) {
    for place in places.iter() {
        if let Some(field) = tape.get_mut(place)
            && fits(field)
        {
            field.role = role;
            return;
        }
    }
}

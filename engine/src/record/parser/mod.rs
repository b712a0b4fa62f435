//! A record's fields, time and level.

mod meaning;
mod plan;

pub(crate) use plan::{ParserPlan, Vocabulary};

use super::chunk::{Fallback, Record};
use super::dialect::{Dialect, DialectId};
use super::extraction::Extractor;
use super::formats::entry::{Fit, Taken};
use super::formats::line::{Line, LineReader, Scratch};
use super::formats::{REPEATED_KEY, json};
use super::glance::{Glance, TimeSigns};
use super::learned::{Annex, AnnexId, Annexes};
use super::origin::Origin;
use super::times::Times;
use crate::config::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::{Layout, Scanner};
use lograil_kernel::level::Level;
use lograil_kernel::number;
use lograil_kernel::parse::colour::ESCAPE;
use lograil_kernel::parse::container::{self, Part};
use lograil_kernel::shape::{Candidates, JOURNAL_MESSAGE, Shapes};
use lograil_kernel::tape::{self, Field, Kind};
use lograil_kernel::time::{self, Stamp};
use meaning::Readers;
use std::ops::Range;

/// How much of a record has to be understood. Each takes in the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Text,
    Extracted,
    /// The fields, for looking up by key. A key that comes twice may not be marked, nor one that an output reserves.
    Values,
    Fields,
    /// The time, the level and the other well-known fields.
    Meaning,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Parsed {
    pub(crate) time: Option<i64>,
    pub(crate) level: Option<Level>,
    /// The format that gave the text its fields, or syslog if it has that header. Plain text has none.
    pub(crate) format: Option<Format>,
    /// All of the text went into fields, and none of them is free text.
    pub(crate) is_all_fields: bool,
    /// The field `message` has the text that the other fields were taken from.
    pub(crate) keeps_text: bool,
    /// The text is JSON, and the tape has its fields and no others.
    pub(crate) is_as_scanned: bool,
    /// It may have the key `@timestamp` or `log.iostream`, or one that starts with an underscore.
    pub(crate) has_reserved_key: bool,
    /// An extraction pattern matched.
    pub(crate) extracted: bool,
}

/// Each thread has its own, since it learns from the records that it has seen.
pub(crate) struct Parser {
    plan: ParserPlan,
    /// The state for the dialect of the source that is being read.
    current: DialectState,
    /// The states for the other dialects that it has met.
    others: Vec<DialectState>,
    /// Those of the source that is being read.
    annexes: Annexes,
    scanner: Scanner,
    scratch: Scratch,
    readers: Readers,
    extractor: Option<Extractor>,
    /// The fields of the last record that was parsed.
    pub(crate) tape: Vec<Field>,
    /// Which of them are its format's own. That holds unless it was JSON alone.
    own: Range<usize>,
    /// The columns that it was to have, if it was a row of another width.
    misfit_of: AnnexId,
    /// The place of the field that its level came from, if that has no role on the tape since it is a number.
    numeric_level: Option<usize>,
}

struct DialectState {
    id: DialectId,
    dialect: Dialect,
    /// JSON is tried before the other formats, and with no indirect call.
    reads_json: bool,
    /// Those of JSON are kept apart from the others, so that neither drives the other out.
    json_shapes: Shapes,
    other_shapes: Shapes,
    glance: Glance,
    /// There are none if only parsing can tell that a line has no time.
    time_signs: Option<TimeSigns>,
}

impl DialectState {
    fn new(plan: &ParserPlan, id: DialectId) -> Self {
        let dialect = plan.dialect(id).clone();
        let usual = dialect.keys.usual();
        Self {
            id,
            reads_json: dialect.formats.reads_json(),
            json_shapes: Shapes::new(usual),
            other_shapes: Shapes::new(usual),
            glance: Glance::new(usual.time),
            time_signs: TimeSigns::new(&dialect, plan.extracted_names()),
            dialect,
        }
    }
}

impl ParserPlan {
    pub(crate) fn parser(&self) -> Parser {
        Parser {
            plan: self.clone(),
            current: DialectState::new(self, DialectId::default()),
            others: Vec::new(),
            annexes: Annexes::default(),
            scanner: Scanner::new(self.backend),
            scratch: Scratch::default(),
            readers: Readers::default(),
            extractor: self.extractor.clone(),
            tape: Vec::new(),
            own: 0..0,
            misfit_of: AnnexId::NONE,
            numeric_level: None,
        }
    }
}

impl Parser {
    /// The records that follow are from `origin`, and are read with all that is known of it by now.
    #[inline]
    pub(crate) fn use_source(&mut self, origin: &Origin) {
        if origin.dialect() != self.current.id {
            self.change_dialect(origin.dialect());
        }
        let learned = origin.learned_so_far().map(|learned| (learned.annexes.clone(), learned.dates.orders));
        (self.annexes, self.times().dates.orders) = learned.unwrap_or_default();
    }

    #[cold]
    fn change_dialect(&mut self, id: DialectId) {
        let known = self.others.iter().position(|state| state.id == id).map(|index| self.others.swap_remove(index));
        let mut state = known.unwrap_or_else(|| DialectState::new(&self.plan, id));
        state.dialect.times.set_written(self.times().written());
        self.others.push(std::mem::replace(&mut self.current, state));
    }

    #[inline(always)]
    pub(crate) fn times(&mut self) -> &mut Times {
        &mut self.current.dialect.times
    }

    pub(super) fn time_signs(&self) -> Option<&TimeSigns> {
        self.current.time_signs.as_ref()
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

    /// The places on the tape of the last record's own fields, if that gave `parsed`. Those of its prefix come before
    /// them, and those that its text ends in come after.
    pub(crate) fn own_fields(&self, parsed: Parsed) -> Range<usize> {
        if parsed.is_as_scanned { 0..self.tape.len() } else { self.own.clone() }
    }

    /// The names in the header, if the last record was a row whose cells can't be matched with them.
    pub(crate) fn unmatched_columns(&self, parsed: Parsed) -> &[String] {
        match self.annexes.get(self.misfit_of) {
            Some(Annex::Columns(columns)) if !parsed.is_as_scanned => &columns.names,
            _ => &[],
        }
    }

    /// The place on the tape of the field that gave the last record its time, level or message.
    pub(crate) fn place_of(&self, role: tape::Role) -> Option<usize> {
        let with_role = self.tape.iter().position(|field| field.role == role);
        with_role.or(self.numeric_level.filter(|_| role == tape::Role::Level))
    }

    pub(super) fn docker(&mut self, text: &mut Buffer, line: Span) -> Option<(Part, Option<Span>)> {
        container::docker(text, line, &mut self.scanner, &mut self.tape)
    }

    #[inline]
    pub(super) fn read_fallback(&mut self, text: &Buffer, fallback: Fallback) -> Option<i64> {
        let Fallback::Unread(stamp) = fallback else { return fallback.known() };
        self.readers.utc.read(text.padded(), stamp).or_else(|| match time::whole(text.at(stamp))? {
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
        let DialectState { dialect: Dialect { times, keys, .. }, reads_json, glance, .. } = &mut self.current;
        let is_custom = self.extractor.is_some() || times.custom_format().is_some() || keys.usual().time.is_empty();
        if is_custom || !fallback.is_none_or(is_outside) {
            return false;
        }
        let time = match line.first() {
            Some(b'{') if *reads_json => {
                let value = glance.time_value(line).map(|range| record.text.part(range));
                value.and_then(|value| self.readers.time(times, text, value, record.time))
            }
            // Only fields could have a better time than the one that a line starts with.
            _ if record.annex != AnnexId::NONE || memchr::memchr3(b'{', b'=', b'"', line).is_some() => None,
            _ if time::prefix(line).is_none() => None,
            _ => match times.stamp_of_line(line).filter(|&(_, end)| line.get(end) != Some(&ESCAPE)) {
                // The runtime's stamp wins over plain text, but not over a syslog message that names its zone.
                Some((Stamp::Local(_), _)) if record.time.is_from_runtime() => fallback,
                Some((stamp, _)) if !record.time.is_from_runtime() || matches!(stamp, Stamp::Instant(_)) => {
                    times.resolve(stamp)
                }
                _ => None,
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
        if depth >= Depth::Values {
            self.parse_fields(text, record, depth, &mut parsed);
        }
        parsed
    }

    #[inline(always)]
    fn parse_fields(&mut self, text: &mut Buffer, record: &Record, depth: Depth, parsed: &mut Parsed) {
        let DialectState { dialect, reads_json, json_shapes, .. } = &mut self.current;
        let is_json =
            (*reads_json || record.is_own_json) && json::parse(&mut self.scanner, text, record.text, &mut self.tape);
        let has_more = parsed.extracted | record.truncated | record.malformed | (record.annex != AnnexId::NONE);
        if is_json && !has_more {
            if depth == Depth::Values && self.scanner.is_scattered_and_flat() {
                (parsed.format, parsed.is_all_fields, parsed.is_as_scanned) = (Some(Format::Json), true, true);
                return;
            }
            let candidates = json_shapes.resolve(text, &mut self.tape, self.scanner.layout());
            if !candidates.may_have_message_bytes {
                (parsed.format, parsed.is_all_fields, parsed.is_as_scanned) = (Some(Format::Json), true, true);
                parsed.has_reserved_key = candidates.has_reserved_key;
                if depth == Depth::Meaning {
                    let found = self.readers.usual(&mut dialect.times, text, &mut self.tape, candidates, record.time);
                    (parsed.time, parsed.level) = match found.is_complete() {
                        true => (found.time, found.level),
                        false => self.rest_of_json_meaning(text, record, found),
                    };
                }
                return;
            }
        }
        parsed.format = is_json.then_some(Format::Json);
        *parsed = self.parse_any(text, record, depth, *parsed);
    }

    /// Parses a record that is not just a JSON object. If `parsed` says that it is one, the tape has its fields.
    #[inline(never)]
    fn parse_any(&mut self, text: &mut Buffer, record: &Record, depth: Depth, mut parsed: Parsed) -> Parsed {
        let (columns, attributes) = match self.annexes.get(record.annex) {
            Some(Annex::Columns(columns)) => (Some(columns), None),
            Some(Annex::Attributes(object)) => (None, Some(&**object)),
            None => (None, None),
        };
        let Dialect { formats, keys, .. } = &self.current.dialect;
        let (tape, json, scratch) = (&mut self.tape, &mut self.scanner, &mut self.scratch);
        let line = match parsed.format.filter(|_| attributes.is_none()) {
            Some(format) => {
                Line { taken: Some((format, Taken::Fields(Fit::Exact))), own: 0..tape.len(), ..Line::default() }
            }
            None => LineReader { formats, keys, text, tape, json, scratch }.read(record.text, columns, attributes),
        };
        let taken = line.taken.map(|(_, taken)| taken);
        if let Some(extractor) = self.extractor.as_mut().filter(|_| parsed.extracted) {
            extractor.add_fields(text, &mut self.tape);
        }
        let is_cut = record.truncated || taken == Some(Taken::Fields(Fit::Cut));
        for (key, marked) in [("_truncated", is_cut), ("_malformed", record.malformed)] {
            if marked {
                self.tape.push(Field::new(text.append(key.as_bytes()), text.append(b"true"), Kind::True));
            }
        }
        let candidates = match depth < Depth::Meaning && line.has_only_fixed_keys(self.tape.len()) {
            true => Candidates::default(),
            false => *self.current.other_shapes.resolve(text, &mut self.tape, None),
        };
        if candidates.may_have_message_bytes {
            decode_journal_message(text, &mut self.tape);
        }
        let is_exact = matches!(taken, Some(Taken::Fields(Fit::Exact) | Taken::Pairs(Fit::Exact)));
        let has_repeats =
            matches!(taken, Some(Taken::Pairs(_))) && !line.keeps_text && keep_repeated_pairs(text, &mut self.tape);
        parsed.is_all_fields = is_exact && !has_repeats && (line.body.is_empty() || line.body == record.text);
        parsed.format =
            if line.has_syslog_header { Some(Format::Syslog) } else { line.taken.map(|(format, _)| format) };
        (parsed.keeps_text, parsed.has_reserved_key) = (line.keeps_text, candidates.has_reserved_key);
        self.own = line.own.clone();
        self.misfit_of = if line.is_misfit { record.annex } else { AnnexId::NONE };
        if depth == Depth::Meaning {
            (parsed.time, parsed.level) = self.meaning_of_line(text, record, &line, candidates, parsed);
        }
        parsed
    }
}

/// Adds one field with the pairs that an earlier one of the same key hides, and tells whether there are any.
fn keep_repeated_pairs(text: &mut Buffer, tape: &mut Vec<Field>) -> bool {
    let start = text.len();
    for field in tape.iter().filter(|field| field.role == tape::Role::Shadowed) {
        text.extend(if text.len() > start { b" " } else { b"" });
        text.extend_within(field.key.range());
        text.push(b'=');
        text.extend_within(field.value.range());
    }
    let pairs = Span::new(start, text.len());
    if !pairs.is_empty() {
        tape.push(Field::new(text.append(REPEATED_KEY.as_bytes()), pairs, Kind::Text));
    }
    !pairs.is_empty()
}

/// Makes text of the journal's message, if that is an array of bytes. The bytes stay on the tape, and are skipped with it.
#[cold]
fn decode_journal_message(text: &mut Buffer, tape: &mut [Field]) -> Option<()> {
    let message =
        tape::member(text, tape, JOURNAL_MESSAGE.as_bytes()).filter(|found| found.field.kind == Kind::Array)?;
    let byte =
        |field: &Field| number::integer(text.at(field.value)).filter(|_| field.kind == Kind::Integer)?.try_into().ok();
    let bytes: Vec<u8> = message.inside.iter().map(byte).collect::<Option<_>>()?;
    let field = &mut tape[tape.element_offset(message.field)?];
    (field.kind, field.value) = (Kind::Text, text.append(String::from_utf8_lossy(&bytes).as_bytes()));
    Some(())
}

//! Finding a record's time, level and message among its fields, its prefix and its text, in that order.

use super::{DialectState, Parsed, Parser, Vocabulary};
use crate::record::chunk::{Fallback, Record};
use crate::record::formats::entry::{Fit, Taken};
use crate::record::formats::line::Line;
use crate::record::learned::Annex;
use crate::record::times::Times;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::keys::{Key, KeyMatch, KeyTable, Meaning, UsualKeys};
use lograil_kernel::level::{Level, LevelReader};
use lograil_kernel::number;
use lograil_kernel::otlp::id_bytes;
use lograil_kernel::parse::{plain, prefix};
use lograil_kernel::shape::{Candidates, Places};
use lograil_kernel::tape::{self, Field, Kind, Member, Role, members};
use lograil_kernel::time::{self, DAY, SECOND, UtcReader};
use std::ops::Range;

/// Under a key such as `t`, a number is a time only if it falls in 2001 to 2099.
const LIKELY_EPOCHS: Range<i64> = 1_000_000_000 * SECOND..4_100_000_000 * SECOND;

/// These remember the spellings that a log uses.
#[derive(Default)]
pub(super) struct Readers {
    pub(super) utc: UtcReader,
    levels: LevelReader,
}

/// What has been found of a record so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Found {
    pub(super) time: Option<i64>,
    pub(super) level: Option<Level>,
    /// A field has the role of the level, whether or not its text is the name of one.
    has_level_text: bool,
    has_message: bool,
}

impl Found {
    #[inline(always)]
    pub(super) fn is_complete(self) -> bool {
        self.time.is_some() & self.level.is_some() & self.has_level_text & self.has_message
    }
}

impl Readers {
    /// The time in a field's value. Against the stamp of a `wrapper`, only one that is certain counts.
    #[inline(always)]
    pub(super) fn time(&mut self, times: &mut Times, text: &Buffer, value: Span, wrapper: Fallback) -> Option<i64> {
        self.utc.read(text.padded(), value).or_else(|| time_in_other_form(times, text.at(value), wrapper))
    }

    /// Gives roles to the fields that have the usual keys.
    #[inline(always)]
    pub(super) fn usual(
        &mut self,
        times: &mut Times,
        text: &Buffer,
        tape: &mut [Field],
        candidates: &Candidates,
        wrapper: Fallback,
    ) -> Found {
        let (mut time, mut level) = (None, None);
        assign(
            tape,
            &candidates.time,
            Role::Time,
            #[inline(always)]
            |field| {
                time = self.time(times, text, field.value, wrapper);
                time.is_some()
            },
        );
        let has_level_text = assign(
            tape,
            &candidates.level,
            Role::Level,
            #[inline(always)]
            |field| {
                let is_name = field.kind == Kind::Text && !field.value.is_empty();
                if is_name {
                    level = self.levels.read(text.padded(), field.value);
                }
                is_name
            },
        );
        // An object under such a key may only hold the message, as OTLP's `body` does.
        let has_message =
            assign(tape, &candidates.message, Role::Message, |field| !matches!(field.kind, Kind::Null | Kind::Object));
        assign(tape, &candidates.trace_id, Role::TraceId, |field| id_bytes::<16>(text.at(field.value)).is_some());
        assign(tape, &candidates.span_id, Role::SpanId, |field| id_bytes::<8>(text.at(field.value)).is_some());
        Found { time, level, has_level_text, has_message }
    }
}

#[inline(never)]
fn time_in_other_form(times: &mut Times, value: &[u8], wrapper: Fallback) -> Option<i64> {
    if wrapper.is_from_runtime() { times.of_certain_value(value) } else { times.of_value(value) }
}

/// Gives `role` to the first of the fields at `places` whose value fits it. The others stay attributes.
#[inline(always)]
fn assign(tape: &mut [Field], places: &Places, role: Role, mut fits: impl FnMut(&Field) -> bool) -> bool {
    for place in places.iter() {
        if let Some(field) = tape.get_mut(place)
            && fits(field)
        {
            field.role = role;
            return true;
        }
    }
    false
}

impl Parser {
    /// Finds what the usual keys of a JSON object have left open.
    #[inline(never)]
    pub(super) fn rest_of_json_meaning(
        &mut self,
        text: &Buffer,
        record: &Record,
        found: Found,
    ) -> (Option<i64>, Option<Level>) {
        let vocabulary = self.vocabulary(record);
        let DialectState { dialect, json_shapes, .. } = &mut self.current;
        let matches = json_shapes.further(text, &self.tape, self.scanner.layout(), &dialect.keys);
        let (times, readers, tape) = (&mut dialect.times, &mut self.readers, &mut self.tape[..]);
        let mut further = Further { text, tape, times, readers, wrapper: record.time, zone: b"", vocabulary, found };
        self.numeric_level = further.read(&dialect.keys, matches, |_| true);
        let Found { time, level, .. } = further.found;
        (time.or_else(|| self.read_fallback(text, record.time)), level.or(record.level))
    }

    fn vocabulary(&self, record: &Record) -> Vocabulary {
        if record.is_from_otlp { Vocabulary::Usual } else { self.plan.vocabulary }
    }

    /// Finds the time and the level of any other record, and gives its fields their roles.
    pub(super) fn meaning_of_line(
        &mut self,
        text: &Buffer,
        record: &Record,
        line: &Line,
        candidates: Candidates,
        parsed: Parsed,
    ) -> (Option<i64>, Option<Level>) {
        let prefix_time = self.prefix_time(text, record, line);
        let wrapper = prefix_time.map_or(record.time, |(_, time)| time);
        let Found { mut time, mut level, has_level_text, has_message } =
            self.among_fields(text, record, line, candidates, parsed, wrapper);
        let taken = line.taken.map(|(_, taken)| taken);
        // What has neither a level nor a message may be only data, such as an order with its `date` or a `level` of 60.
        let is_data =
            !matches!(taken, None | Some(Taken::Text(_))) && !has_level_text && (line.keeps_text || !has_message);
        if is_data && line.has_syslog_header && self.numeric_level.take().is_some() {
            level = None;
        }
        let is_far = |own: i64| wrapper.known().is_some_and(|outer| own.abs_diff(outer) > DAY as u64);
        if let Some((place, wrapper)) = prefix_time.filter(|_| time.is_none_or(|own| is_data && is_far(own))) {
            self.tape
                .iter_mut()
                .filter(|field| field.role == Role::Time)
                .for_each(|field| field.role = Role::Attribute);
            (self.tape[place].role, time) = (Role::Time, wrapper.known());
        }
        let prefix_field =
            |key: &[u8]| self.tape.element_offset(tape::member(text, &self.tape[..line.own.start], key)?.field);
        if level.is_none() && line.has_syslog_header {
            let (severity, app) = (prefix_field(b"severity"), prefix_field(b"app"));
            level = severity.and_then(|place| self.readers.levels.read(text.padded(), self.tape[place].value));
            level = level.or_else(|| plain::cisco_level(text.at(self.tape[app?].value)));
            if let Some(place) = severity.filter(|_| !has_level_text) {
                self.tape[place].role = Role::Level;
            }
        }
        level = level.or(record.level);
        if taken == Some(Taken::Pairs(Fit::Loose)) {
            level = level.or_else(|| plain::level(text.at(line.body), 0));
        }
        if taken.is_none() && (time.is_none() || level.is_none()) {
            let body = text.at(line.body);
            let stamp = self.times().stamp_of_line(body);
            level = level.or_else(|| plain::level(body, stamp.map_or(0, |(_, end)| end)));
            time = time.or_else(|| self.times().resolve(stamp.filter(|_| !record.time.is_from_runtime())?.0));
        }
        (time.or_else(|| self.read_fallback(text, record.time)), level)
    }

    /// The place of the time in a line's prefix, and that time as the fallback for what follows the prefix.
    fn prefix_time(&mut self, text: &Buffer, record: &Record, line: &Line) -> Option<(usize, Fallback)> {
        let is_time =
            |member: &Member<'_>| [&b"timestamp"[..], prefix::TIME_KEY.as_bytes()].contains(&text.at(member.field.key));
        let place = self.tape.element_offset(members(&self.tape[..line.own.start]).find(is_time)?.field)?;
        let (value, times) = (self.tape[place].value, &mut self.current.dialect.times);
        let time = self.readers.time(times, text, value, record.time)?;
        // As a container runtime's stamp does, it then yields only to a time that needs no guess at its zone.
        let is_strong = match line.taken {
            None => record.time.is_from_runtime(),
            Some((_, Taken::Text(_))) => true,
            Some(_) => times.of_certain_value(text.at(value)).is_some(),
        };
        Some((place, if is_strong { Fallback::Stamp(time) } else { Fallback::Time(time) }))
    }

    /// Pairs that only end a sentence, as in `set the level=debug`, say nothing of the record unless the user names them.
    fn among_fields(
        &mut self,
        text: &Buffer,
        record: &Record,
        line: &Line,
        mut candidates: Candidates,
        parsed: Parsed,
        wrapper: Fallback,
    ) -> Found {
        let vocabulary = self.vocabulary(record);
        let extractor = self.extractor.as_ref().filter(|_| parsed.extracted);
        let counts =
            |place: usize| line.own.contains(&place) || extractor.is_some_and(|extractor| extractor.has_filled(place));
        [&mut candidates.time, &mut candidates.level, &mut candidates.message]
            .into_iter()
            .for_each(|places| places.retain(counts));
        let DialectState { dialect, other_shapes, .. } = &mut self.current;
        let found = self.readers.usual(&mut dialect.times, text, &mut self.tape, &candidates, wrapper);
        self.numeric_level = None;
        let has_named_key = dialect.keys.keys()[0].is_named;
        if found.is_complete() || (line.taken.is_none() && extractor.is_none() && !has_named_key) {
            return found;
        }
        let is_in_utc = matches!(self.annexes.get(record.annex), Some(Annex::Columns(columns)) if columns.is_in_utc);
        let matches = other_shapes.further(text, &self.tape, None, &dialect.keys);
        let (times, readers, tape) = (&mut dialect.times, &mut self.readers, &mut self.tape[..]);
        let zone: &[u8] = if is_in_utc { b"UTC" } else { b"" };
        let mut further = Further { text, tape, times, readers, wrapper, zone, vocabulary, found };
        self.numeric_level = further.read(&dialect.keys, matches, counts);
        further.found
    }
}

/// The reading of one record's further keys.
struct Further<'a> {
    text: &'a Buffer,
    tape: &'a mut [Field],
    times: &'a mut Times,
    readers: &'a mut Readers,
    wrapper: Fallback,
    /// The zone of a date and a time of day, if the format has fixed it.
    zone: &'a [u8],
    vocabulary: Vocabulary,
    found: Found,
}

impl Further<'_> {
    /// Takes the best of `matches` for each role that is open, among those that the user has named or whose place
    /// `counts`. Gives the place of the level if that is a number.
    fn read(&mut self, table: &KeyTable, matches: &[KeyMatch], counts: impl Fn(usize) -> bool) -> Option<usize> {
        // Libraries number their levels differently, so a name wins over a number even under a worse key.
        let mut numeric_level: Option<(usize, Level)> = None;
        for &KeyMatch { key, place } in matches {
            let (key, place) = (&table.keys()[key as usize], place as usize);
            let is_open = match key.meaning.role() {
                Role::Time => self.found.time.is_none(),
                Role::Level => self.found.level.is_none(),
                _ => !self.found.has_message,
            };
            if !is_open || !(key.is_named || (counts(place) && self.is_in_vocabulary(key, place))) {
                continue;
            }
            let field = self.tape[place];
            let takes_role = match key.meaning {
                Meaning::Time | Meaning::TimeOfDay | Meaning::AuditTime => {
                    self.found.time = self.time(key, place);
                    self.found.time.is_some() && key.meaning != Meaning::AuditTime
                }
                Meaning::Text | Meaning::AnyMessage => {
                    let is_any = key.meaning == Meaning::AnyMessage && field.kind != Kind::Null;
                    self.found.has_message = (field.kind == Kind::Text || is_any) && field.role == Role::Attribute;
                    self.found.has_message
                }
                Meaning::SerilogTemplate => {
                    self.found.level = tape::member(self.text, self.tape, b"@l").is_none().then_some(Level::Info);
                    false
                }
                Meaning::LevelName if field.kind == Kind::Text && self.level_name(key, field).is_some() => {
                    self.found.level = self.level_name(key, field);
                    !std::mem::replace(&mut self.found.has_level_text, true)
                }
                _ => {
                    let level = level_of_number(key.meaning, self.text.at(field.value));
                    numeric_level = numeric_level.or(level.map(|level| (place, level)));
                    self.found.level = level.filter(|_| key.is_named);
                    false
                }
            };
            if takes_role && field.role == Role::Attribute {
                self.tape[place].role = key.meaning.role();
            }
        }
        self.found.level = self.found.level.or(numeric_level.map(|(_, level)| level));
        numeric_level.map(|(place, _)| place)
    }

    fn is_in_vocabulary(&self, key: &Key, place: usize) -> bool {
        let spelling = self.text.at(self.tape[place].key);
        let is_usual =
            || UsualKeys::ALL.of(key.meaning.role()).contains(&&*key.path) && key.path.as_bytes().ends_with(spelling);
        self.vocabulary == Vocabulary::Whole || is_usual()
    }

    fn level_name(&mut self, key: &Key, field: Field) -> Option<Level> {
        match &*key.path {
            // Heroku's `at` is a level only if it has the very name of one. It may as well be `start`, or a place.
            "at" if !key.is_named => Level::parse(self.text.at(field.value)),
            _ => self.readers.levels.read(self.text.padded(), field.value),
        }
    }

    fn time(&mut self, key: &Key, place: usize) -> Option<i64> {
        let (text, member) = (self.text, members(&self.tape[place..]).next()?);
        let value = text.at(member.field.value);
        match key.meaning {
            Meaning::AuditTime => time::epoch(value.strip_prefix(b"audit(")?.split(|&byte| byte == b':').next()?),
            Meaning::TimeOfDay => {
                let beside = |names: &[&str]| {
                    let is_it = |key: &[u8]| names.iter().any(|name| key.eq_ignore_ascii_case(name.as_bytes()));
                    let found = members(self.tape).find(|member| is_it(text.at(member.field.key)));
                    found.map(|member| text.at(member.field.value))
                };
                let zone = beside(&["tz", "timezone"]).unwrap_or(self.zone);
                time_of_parts(self.times, [beside(&["date"])?, value, zone], self.wrapper)
            }
            _ if member.field.kind == Kind::Object => time_of_object(self.times, text, member.inside, self.wrapper),
            _ => {
                let time = self.readers.time(self.times, text, member.field.value, self.wrapper)?;
                (key.is_named || LIKELY_EPOCHS.contains(&time) || value.contains(&b':')).then_some(time)
            }
        }
    }
}

fn level_of_number(meaning: Meaning, digits: &[u8]) -> Option<Level> {
    let number = || number::integer(digits)?.try_into().ok();
    match meaning {
        Meaning::SyslogSeverity => Level::from_syslog(number()?),
        Meaning::OtlpSeverity => Level::from_severity(number()?),
        Meaning::PythonLevel => Level::from_severity(1 + 4 * number().filter(|&level| level <= 50)?.div_euclid(10)),
        _ => Level::from_number(digits),
    }
}

/// The time that some values spell with spaces between them.
fn time_of_parts<const COUNT: usize>(times: &mut Times, parts: [&[u8]; COUNT], wrapper: Fallback) -> Option<i64> {
    let (mut joined, mut len) = ([b' '; 96], 0);
    for part in parts {
        joined.get_mut(len..len + part.len())?.copy_from_slice(part);
        len += part.len() + 1;
    }
    time_in_other_form(times, joined.trim_ascii_end(), wrapper)
}

/// Reads the objects that libraries make of a time, such as `{"$date": ...}` and `{"seconds": ..., "nanos": ...}`.
fn time_of_object(times: &mut Times, text: &Buffer, fields: &[Field], wrapper: Fallback) -> Option<i64> {
    let value = |keys: &[&str]| {
        let member = keys.iter().find_map(|key| tape::member(text, fields, key.as_bytes()))?;
        // MongoDB may put the number into one more object.
        Some(text.at(member.inside.first().unwrap_or(member.field).value))
    };
    if let Some(seconds) = value(&["seconds", "epochSecond", "secs_since_epoch", "tv_sec"]) {
        let fraction =
            value(&["nanos", "nanoOfSecond", "nanos_since_epoch", "tv_nsec"]).map_or(Some(0), number::integer);
        let time = number::integer(seconds)?.checked_mul(SECOND)?.checked_add(fraction?);
        return time.filter(|time| LIKELY_EPOCHS.contains(time));
    }
    let stamp = value(&["$date", "timestamp", "SystemTime", "date"])?;
    time_of_parts(times, [stamp, value(&["timezone"]).unwrap_or_default()], wrapper)
}

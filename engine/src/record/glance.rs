//! What can be told of a line's time without parsing the line: where it is in JSON, to pass quickly over what is
//! outside a time window, and that there is none.

use super::formats::Formats;
use crate::base::regex::{self, Case};
use crate::config::Format;
use lograil_kernel::parse::plain;
use memchr::memmem::Finder;
use regex_automata::meta::Regex;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

pub(super) struct Glance {
    /// Each time key in its quotes, best first.
    keys: Vec<Finder<'static>>,
}

impl Glance {
    pub(super) fn new(time_keys: &[&str]) -> Self {
        Self { keys: time_keys.iter().map(|key| Finder::new(&format!("\"{key}\"")).into_owned()).collect() }
    }

    /// Where the value of the object's best time key is, if the object is valid. `None` if that takes a parser to tell.
    #[inline]
    pub(super) fn time_value(&self, object: &[u8]) -> Option<Range<usize>> {
        let (key_start, key) = self.keys.iter().find_map(|key| {
            let is_first = object.get(1..)?.starts_with(key.needle());
            Some((if is_first { 1 } else { key.find(object)? }, key.needle()))
        })?;
        let before = &object[1..key_start];
        let is_outermost =
            before.is_empty() || (before.trim_ascii_end().ends_with(b",") && memchr::memchr(b'{', before).is_none());
        let value = object[key_start + key.len()..].strip_prefix(b":").filter(|_| is_outermost)?.trim_ascii_start();
        let start = object.len() - value.len();
        match value {
            [b'"', text @ ..] => Some(start + 1..start + 1 + memchr::memchr(b'"', text)?),
            _ => Some(start..start + value.iter().position(|byte| b",} ".contains(byte))?),
        }
    }
}

/// Rules out lines that can't have a time. A line has one only if it shows one of these signs:
///
/// | Sign | As in |
/// |---|---|
/// | A time key, or an escape that may spell a letter of one | `"ts":`, `time=`, `"t\u0073":` |
/// | A clock, which every built-in form of a date has | `15:04:05` |
/// | A start that may be an epoch number or a syslog priority | `1769853600`, `[1769853600`, `<13>` |
pub(super) struct TimeSigns {
    keys: Vec<&'static str>,
    clock: Clock,
    /// They are compiled when a line has had no time, which in most runs is never.
    searches: OnceCell<Searches>,
}

/// Each is a choice of a few dozen literals and no more, which the regex engine finds with vector instructions alone.
struct Searches {
    key: Regex,
    clock: Regex,
}

/// What the clock of a stamp is sure to have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    /// Two colons with the minutes between them.
    WithSeconds,
    /// A colon after the hour. That is all that is known if `--time-format` is tried too.
    Custom,
}

/// Which signs some lines may show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signs {
    key: bool,
    /// A clock, or one of the starts.
    stamp: bool,
}

impl Signs {
    pub(super) const NONE: Self = Self { key: false, stamp: false };
    pub(super) const ALL: Self = Self { key: true, stamp: true };
}

impl TimeSigns {
    /// Gives `None` if a line may have a time and no sign. That is so if a pattern extracts a time key, if
    /// `custom_format` has no clock, and with a format that the signs were not made for.
    pub(super) fn new(formats: &Formats, extracted: &[String], custom_format: Option<&str>) -> Option<Self> {
        let keys = formats.keys(|keys| keys.time);
        let is_known = |format| matches!(format, Format::Json | Format::Logfmt | Format::Syslog);
        if !formats.entries.iter().all(|entry| is_known(entry.format) && entry.header.is_none())
            || extracted.iter().any(|name| keys.contains(&name.as_str()))
        {
            return None;
        }
        let clock = match custom_format.map(|format| format.replace("%%", " ")) {
            None => Clock::WithSeconds,
            Some(format) if ["%H:", "%I:", "%T", "%R"].iter().any(|hour| format.contains(hour)) => Clock::Custom,
            Some(_) => return None,
        };
        Some(Self { keys, clock, searches: OnceCell::new() })
    }

    /// Searches many lines at once. Each but the first must follow a newline.
    pub(super) fn of_lines(&self, lines: &[u8]) -> Signs {
        let has_start = || {
            has_telling_start(lines)
                || memchr::memchr_iter(b'\n', lines).any(|end| has_telling_start(&lines[end + 1..]))
        };
        Signs { key: self.has_key(lines), stamp: self.searches().clock.is_match(lines) || has_start() }
    }

    /// `signs` are those of some lines that `line` is among.
    pub(super) fn may_have_time(&self, line: &[u8], signs: Signs) -> bool {
        let may_have_stamp = || {
            starts_with_priority(line)
                || plain::stamp(line).is_some()
                || (self.clock == Clock::Custom && self.searches().clock.is_match(line))
        };
        (signs.key && self.has_key(line)) || (signs.stamp && may_have_stamp())
    }

    fn has_key(&self, text: &[u8]) -> bool {
        let starts_with = |key: &&str| text.strip_prefix(key.as_bytes()).is_some_and(|rest| rest.starts_with(b"="));
        self.searches().key.is_match(text) || self.keys.iter().any(starts_with)
    }

    fn searches(&self) -> &Searches {
        self.searches.get_or_init(|| {
            let mut keys = BTreeSet::new();
            for key in &self.keys {
                // In logfmt, `uptime=` is not `time=`. A line may start with the zeros of a hole in its file.
                keys.insert(format!(r#""{0}"|[ \t\n\x00]{0}="#, regex_syntax::escape(key)));
                // The last digit of an escape is left out, so that few literals stand for all the letters.
                keys.extend(key.encode_utf16().map(|unit| format!(r"\\u(?i-u:{:03x})", unit >> 4)));
            }
            let clock = match self.clock {
                Clock::WithSeconds => ":[0-5][0-9]:",
                Clock::Custom => "[0-9]:",
            };
            Searches { key: compile(&Vec::from_iter(keys).join("|")), clock: compile(clock) }
        })
    }
}

fn compile(pattern: &str) -> Regex {
    let parsed = regex::parse(pattern, Case::Sensitive);
    parsed.and_then(|parsed| regex::compile(&parsed)).expect("the pattern is short, and its keys are escaped")
}

/// Whether a line may start with an epoch number, which has ten digits or more, or with a syslog priority.
#[inline]
fn has_telling_start(line: &[u8]) -> bool {
    match line {
        // Zeros are taken off a line, and any start may follow them.
        [0, ..] => true,
        [b'[' | b'0'..=b'9', rest @ ..] => rest.get(..9).is_some_and(|digits| digits.iter().all(u8::is_ascii_digit)),
        _ => starts_with_priority(line),
    }
}

#[inline]
fn starts_with_priority(line: &[u8]) -> bool {
    matches!(line, [b'<', b'0'..=b'9', ..])
}

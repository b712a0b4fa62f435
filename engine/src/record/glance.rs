//! What can be told of a line's time without parsing the line: where it is in JSON, to pass quickly over what is
//! outside a time window, and that there is none.

use super::dialect::Dialect;
use crate::base::regex::{self, Case};
use lograil_kernel::parse::colour::ESCAPE;
use lograil_kernel::tape::Role;
use memchr::memmem::Finder;
use regex_automata::meta::Regex;
use std::cell::OnceCell;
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
/// | A part of a time key, or an escape that may spell a letter of one | `"ts":`, `eventTime=`, `"t\u0073":` |
/// | A clock, unless the line is JSON | `15:04:05` |
/// | Six digits in a row, or a colour code that may part some, unless the line is JSON | `1769853600`, `260102 150405` |
pub(super) struct TimeSigns {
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
    stamp: bool,
}

impl Signs {
    pub(super) const NONE: Self = Self { key: false, stamp: false };
    pub(super) const ALL: Self = Self { key: true, stamp: true };
}

/// A part of each time key, and the escapes that may spell one. Outside JSON an epoch number or a clock is the sign, so
/// only a time with no seconds needs its key, which is then a word that says so.
const KEY_SIGNS: &str = r#"(?i-u:tim|date|["@r]t"|"ts"|tc")|(?:ant|ANT|ted|TED|_at|_AT|dAt)"|\\u00[4-7]|\\x"#;

impl TimeSigns {
    /// Gives `None` if a line may have a time and no sign. That is so if the user has named the time's key, if a pattern
    /// extracts one, and if the user's format has no clock.
    pub(super) fn new(Dialect { keys, times, .. }: &Dialect, extracted: &[String]) -> Option<Self> {
        if keys.usual().time.is_empty() || extracted.iter().any(|name| keys.may_lead_to(Role::Time, name)) {
            return None;
        }
        let clock = match times.custom_format().map(|format| format.replace("%%", " ")) {
            None => Clock::WithSeconds,
            Some(format) if ["%H:", "%I:", "%T", "%R"].iter().any(|hour| format.contains(hour)) => Clock::Custom,
            Some(_) => return None,
        };
        Some(Self { clock, searches: OnceCell::new() })
    }

    /// Searches many lines at once.
    pub(super) fn of_lines(&self, lines: &[u8]) -> Signs {
        let is_all_json =
            || starts_json(lines) && memchr::memchr_iter(b'\n', lines).all(|end| starts_json(&lines[end + 1..]));
        Signs { key: self.searches().key.is_match(lines), stamp: !is_all_json() && self.has_stamp(lines) }
    }

    /// `signs` are those of some lines that `line` is among.
    pub(super) fn may_have_time(&self, line: &[u8], signs: Signs) -> bool {
        (signs.key && self.searches().key.is_match(line)) || (signs.stamp && !starts_json(line) && self.has_stamp(line))
    }

    fn has_stamp(&self, text: &[u8]) -> bool {
        self.searches().clock.is_match(text) || has_six_digits(text) || memchr::memchr(ESCAPE, text).is_some()
    }

    fn searches(&self) -> &Searches {
        self.searches.get_or_init(|| {
            let clock = match self.clock {
                Clock::WithSeconds => ":[0-5][0-9]:",
                Clock::Custom => "[0-9]:",
            };
            Searches { key: compile(KEY_SIGNS), clock: compile(clock) }
        })
    }
}

fn compile(pattern: &str) -> Regex {
    let parsed = regex::parse(pattern, Case::Sensitive);
    parsed.and_then(|parsed| regex::compile(&parsed)).expect("the pattern is one of this file's")
}

/// Only a key can give such a line a time. The end of the text counts too, since no line starts there.
fn starts_json(text: &[u8]) -> bool {
    text.is_empty() || text.starts_with(b"{\"")
}

fn has_six_digits(text: &[u8]) -> bool {
    // Any such run has a byte at one of these places, so most bytes are never looked at.
    (5..text.len()).step_by(6).any(|place| {
        let count =
            |bytes: &mut dyn Iterator<Item = &u8>| bytes.take(6).take_while(|byte| byte.is_ascii_digit()).count();
        text[place].is_ascii_digit() && count(&mut text[..place].iter().rev()) + count(&mut text[place..].iter()) >= 6
    })
}

#[test]
fn every_time_key_shows_a_sign() {
    use lograil_kernel::keys::{KeyTable, Meaning};
    let signs = compile(KEY_SIGNS);
    for key in KeyTable::new([]).keys().iter().filter(|key| matches!(key.meaning, Meaning::Time | Meaning::TimeOfDay)) {
        for name in [key.path.to_string(), key.path.to_lowercase(), key.path.to_uppercase()] {
            assert!(signs.is_match(&format!(r#"{{"{name}":1}}"#)), "{name}");
        }
    }
}

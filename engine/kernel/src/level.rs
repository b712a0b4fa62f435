//! Severity levels and their spellings.

use crate::buffer::Span;
use crate::number::word_at;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
    Fatal,
}

impl Level {
    pub const ALL: [Self; 6] = [Self::Trace, Self::Debug, Self::Info, Self::Warn, Self::Error, Self::Fatal];

    /// Reads a level's name in any case.
    pub fn parse(word: &[u8]) -> Option<Self> {
        let mut lower = [0; 13];
        let lower = lower.get_mut(..word.len())?;
        for (to, from) in lower.iter_mut().zip(word) {
            *to = from.to_ascii_lowercase();
        }
        Some(match &*lower {
            b"info" | b"inf" | b"notice" | b"information" | b"informational" => Self::Info,
            b"debug" | b"dbg" | b"dbug" | b"debu" | b"fine" => Self::Debug,
            b"warn" | b"warning" | b"wrn" | b"warni" => Self::Warn,
            b"error" | b"err" | b"eror" | b"erro" | b"severe" => Self::Error,
            b"trace" | b"trc" | b"trce" | b"trac" | b"verbose" | b"vrb" | b"finer" | b"finest" => Self::Trace,
            b"fatal" | b"ftl" | b"fata" | b"crit" | b"crt" | b"critical" | b"alert" | b"emerg" | b"emergency"
            | b"panic" | b"pani" | b"dpanic" => Self::Fatal,
            _ => return None,
        })
    }

    /// Reads the value of a field that is known to hold a level. That may be padded, or be a step between two levels,
    /// as slog's `ERROR+4` and PostgreSQL's `DEBUG1` are, or have a name that is too common a word to trust in text.
    pub fn of_field(value: &[u8]) -> Option<Self> {
        let value = value.trim_ascii();
        let (name, step) = value.split_at(value.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let is_any = |names: &[&str]| names.iter().any(|other| name.eq_ignore_ascii_case(other.as_bytes()));
        match (name, step) {
            ([letter], [] | [b'1'..=b'5']) if b"DIWEF".contains(letter) => Self::from_letter(*letter),
            _ if !matches!(step, [] | [b'0'..=b'9'] | [b'+' | b'-', b'0'..=b'9']) => None,
            _ if is_any(&["log", "success", "note", "config", "system"]) => Some(Self::Info),
            _ if is_any(&["fail", "exception"]) => Some(Self::Error),
            _ if is_any(&["silly"]) => Some(Self::Trace),
            _ => Self::parse(name),
        }
    }

    pub fn name(self) -> &'static str {
        ["trace", "debug", "info", "warn", "error", "fatal"][self as usize]
    }

    /// The one-letter levels of klog and logcat.
    pub fn from_letter(letter: u8) -> Option<Self> {
        Some(match letter {
            b'V' => Self::Trace,
            b'D' => Self::Debug,
            b'I' => Self::Info,
            b'W' => Self::Warn,
            b'E' => Self::Error,
            b'F' | b'A' => Self::Fatal,
            _ => return None,
        })
    }

    /// The numeric levels of pino and Bunyan.
    pub fn from_number(digits: &[u8]) -> Option<Self> {
        Some(match digits {
            b"10" => Self::Trace,
            b"20" => Self::Debug,
            b"30" => Self::Info,
            b"40" => Self::Warn,
            b"50" => Self::Error,
            b"60" => Self::Fatal,
            _ => return None,
        })
    }

    /// The severities of syslog, which the journal and GELF have too.
    pub fn from_syslog(severity: u64) -> Option<Self> {
        Some(match severity {
            0..=2 => Self::Fatal,
            3 => Self::Error,
            4 => Self::Warn,
            5 | 6 => Self::Info,
            7 => Self::Debug,
            _ => return None,
        })
    }

    /// The first of its four severity numbers in OTLP.
    #[inline]
    pub fn severity(self) -> u8 {
        1 + 4 * self as u8
    }

    pub fn from_severity(number: u64) -> Option<Self> {
        Self::ALL.get(usize::try_from(number.checked_sub(1)? / 4).ok()?).copied()
    }

    pub fn label(self) -> &'static str {
        ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"][self as usize]
    }
}

/// Remembers the spellings that a log uses. Levels come in no order, so each branch on one is mispredicted.
pub struct LevelReader([(u64, Option<Level>); 64]);

impl Default for LevelReader {
    fn default() -> Self {
        Self([(0, None); 64])
    }
}

impl LevelReader {
    #[inline(always)]
    pub fn read(&mut self, padded: &[u8], span: Span) -> Option<Level> {
        let (Some(word), len @ 1..=7) = (word_at(padded, span.start as usize), span.len()) else {
            return Level::of_field(&padded[span.range()]);
        };
        let spelling = word << (64 - 8 * len) | len as u64;
        let slot = &mut self.0[(spelling.swap_bytes().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize];
        if slot.0 != spelling {
            *slot = (spelling, Level::of_field(&padded[span.range()]));
        }
        slot.1
    }
}

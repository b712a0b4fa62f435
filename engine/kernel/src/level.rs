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
    /// Reads a level's name in any case.
    pub fn parse(word: &[u8]) -> Option<Self> {
        let mut lower = [0; 13];
        let lower = lower.get_mut(..word.len())?;
        for (to, from) in lower.iter_mut().zip(word) {
            *to = from.to_ascii_lowercase();
        }
        Some(match &*lower {
            b"info" | b"inf" | b"notice" | b"information" | b"informational" => Self::Info,
            b"debug" | b"dbg" | b"fine" => Self::Debug,
            b"warn" | b"warning" | b"wrn" => Self::Warn,
            b"error" | b"err" | b"severe" => Self::Error,
            b"trace" | b"trc" | b"verbose" | b"finer" | b"finest" => Self::Trace,
            b"fatal" | b"ftl" | b"crit" | b"critical" | b"alert" | b"emerg" | b"emergency" | b"panic" | b"dpanic" => {
                Self::Fatal
            }
            _ => return None,
        })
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

    /// The first of its four severity numbers in OTLP.
    #[inline]
    pub fn severity(self) -> u8 {
        1 + 4 * self as u8
    }

    pub fn from_severity(number: u64) -> Option<Self> {
        let levels = [Self::Trace, Self::Debug, Self::Info, Self::Warn, Self::Error, Self::Fatal];
        levels.get(usize::try_from(number.checked_sub(1)? / 4).ok()?).copied()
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
            return Level::parse(&padded[span.range()]);
        };
        let spelling = word << (64 - 8 * len) | len as u64;
        let slot = &mut self.0[(spelling.swap_bytes().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize];
        if slot.0 != spelling {
            *slot = (spelling, Level::parse(&padded[span.range()]));
        }
        slot.1
    }
}

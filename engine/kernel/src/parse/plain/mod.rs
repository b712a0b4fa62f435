//! The time and level of a line that has no fields. Both are taken only from the line's header, and never from the
//! sentence that follows it.

mod level;
mod stamp;

pub use level::{cisco_level, level};
pub use stamp::stamp;

use crate::level::Level;
use crate::time::{self, Stamp};

/// How far into a line its header may reach.
const HEADER_BYTES: usize = 160;

/// Reads the start of a line of klog or glog, and tells its length.
fn klog(line: &[u8]) -> Option<(Level, Stamp, usize)> {
    let (&letter, rest) = line.split_first()?;
    let level = Level::from_letter(letter)?;
    time::klog(rest).map(|(stamp, len)| (level, stamp, len + 1))
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a [u8],
    /// Where it starts in the text that was split.
    start: usize,
    /// All that follows it.
    rest: &'a [u8],
}

/// The words up to the first quotation.
fn words(text: &[u8]) -> impl Iterator<Item = Word<'_>> {
    let is_gap = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'|' | b',');
    let mut at = 0;
    core::iter::from_fn(move || {
        let start = at + text[at..].iter().take_while(is_gap).count();
        at = start + text[start..].iter().take_while(|byte| !is_gap(byte) && **byte != b'\n').count();
        (at > start && text[start] != b'"').then(|| Word { text: &text[start..at], start, rest: &text[at..] })
    })
}

impl Word<'_> {
    /// Whether it could stand in a sentence: it is all letters, with no capital but its first.
    fn is_plain(&self) -> bool {
        let letters = self.text.strip_suffix(b":").unwrap_or(self.text);
        letters.iter().all(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
            && !matches!(letters, [] | [b'A'..=b'Z'])
            && !letters[1..].iter().any(u8::is_ascii_uppercase)
    }

    /// Whether a plain word is more likely part of a sentence than the name of a host, a thread or a logger.
    fn is_prose(&self) -> bool {
        self.is_common() || self.looks_like_verb()
    }

    fn looks_like_verb(&self) -> bool {
        let letters = self.text.strip_suffix(b":").unwrap_or(self.text);
        [&b"ed"[..], b"ing", b"ires"].iter().any(|ending| letters.ends_with(ending))
    }

    fn is_common(&self) -> bool {
        const COMMON: [&str; 42] = [
            "a", "after", "an", "and", "are", "as", "at", "be", "before", "between", "by", "date", "due", "for",
            "found", "from", "got", "had", "has", "in", "is", "last", "level", "next", "no", "not", "now", "of", "on",
            "or", "saw", "sent", "set", "since", "than", "the", "time", "to", "until", "was", "were", "with",
        ];
        let letters = self.text.strip_suffix(b":").unwrap_or(self.text);
        COMMON.iter().any(|word| letters.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// Whether it ends a column, as opposed to being followed by one space and another word.
    fn ends_column(&self) -> bool {
        matches!(self.rest, [b'\t' | b'|', ..] | [b' ', b' ' | b'|' | b'[' | b'\t', ..] | [b' ', b'-' | b':', b' ', ..])
    }
}

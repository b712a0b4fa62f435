//! Where a line's own time stands.

use super::level::marked_level;
use super::{HEADER_BYTES, klog, words};
use crate::level::Level;
use crate::time::{self, Stamp};

const MOST_LEADING_WORDS: usize = 4;

/// The line's time, and the position after it.
pub fn stamp(line: &[u8]) -> Option<(Stamp, usize)> {
    // An indented line belongs to a stack trace or a dump, as broken JSON does. Their times are not their own.
    if line.first()?.is_ascii_whitespace() || line.starts_with(b"{\"") {
        return None;
    }
    at(line, 0)
        .or_else(|| klog(line).map(|(_, stamp, len)| (stamp, len)))
        .or_else(|| leading_epoch(line))
        .or_else(|| after_leading_words(line))
        .or_else(|| in_brackets(line))
}

#[inline]
fn at(line: &[u8], start: usize) -> Option<(Stamp, usize)> {
    time::prefix(&line[start..]).map(|(stamp, len)| (stamp, start + len))
}

fn in_brackets(line: &[u8]) -> Option<(Stamp, usize)> {
    let header = line.get(..HEADER_BYTES).unwrap_or(line);
    let first_line = &header[..memchr::memchr(b'\n', header).unwrap_or(header.len())];
    let first_word = first_line.split(|&byte| byte == b' ').next()?;
    // Only square brackets are a sure sign further on. The others hold asides and tags as well.
    let others = memchr::memchr2_iter(b'<', b'(', first_word).take(2);
    others.chain(memchr::memchr_iter(b'[', first_line).take(3)).find_map(|bracket| at(line, bracket + 1))
}

/// Reads `INFO 2026-...`, `web-1 app 2026-...` or Redis's `71:M 04 Mar ...`, but not `expires on 2026-...`.
fn after_leading_words(line: &[u8]) -> Option<(Stamp, usize)> {
    let (mut plain_words, mut follows_level, mut follows_label) = (0, false, false);
    for word in words(line.get(..HEADER_BYTES).unwrap_or(line)).take(MOST_LEADING_WORDS + 1) {
        if let Some((stamp, end)) = at(line, word.start).filter(|_| word.start > 0) {
            let is_before_level = || words(&line[end..]).take(3).any(|word| marked_level(word).is_some());
            let is_in_header = plain_words == 0 || (!follows_label && end + 1 < line.len()) || is_before_level();
            return is_in_header.then_some((stamp, end));
        }
        let name = word.text.strip_suffix(b":").unwrap_or(word.text);
        if marked_level(word).or_else(|| Level::parse(name).filter(|_| word.start == 0)).is_some() {
            follows_level = true;
        } else if word.is_plain() && !word.ends_column() {
            plain_words += 1;
            // After the level comes the message.
            if follows_level || plain_words > 2 || word.is_prose() {
                return None;
            }
            follows_label |= word.text[0].is_ascii_uppercase() || word.text.ends_with(b":");
        } else if word.text.contains(&b'=') || word.text.starts_with(b"{") {
            return None;
        }
    }
    None
}

/// Many lines start with an id or a count, so only a number that falls in 2001 to 2039 is a time here.
fn leading_epoch(line: &[u8]) -> Option<(Stamp, usize)> {
    let start = usize::from(line.starts_with(b"["));
    let end = start + line[start..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let is_word = line.get(end).is_some_and(|byte| b" \t]:,|;".contains(byte));
    let instant = time::epoch(line.get(start..end).filter(|digits| digits.len() >= 10 && is_word)?)?;
    (1_000_000_000..2_200_000_000).contains(&(instant / time::SECOND)).then_some((Stamp::Instant(instant), end))
}

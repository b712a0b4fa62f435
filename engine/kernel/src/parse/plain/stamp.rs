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
    // MySQL's slow log starts each record with a comment, some logs put each of their columns in quotes, and Cisco
    // marks the time of a clock that is not synchronised.
    let start = [&b"# Time: "[..], b"\"", b"*"].iter().find(|mark| line.starts_with(mark)).map_or(0, |mark| mark.len());
    at(line, start)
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
    let follows_prose =
        |bracket: usize| words(&line[..bracket]).last().is_some_and(|word| word.is_plain() && word.is_prose());
    let mut brackets = others.chain(memchr::memchr_iter(b'[', first_line).take(3));
    brackets.find_map(|bracket| at(line, bracket + 1).filter(|_| !follows_prose(bracket)))
}

/// Reads `INFO 2026-...`, `web-1 app 2026-...` or Redis's `71:M 04 Mar ...`, but not `expires on 2026-...`.
fn after_leading_words(line: &[u8]) -> Option<(Stamp, usize)> {
    let (mut plain_words, mut follows_level, mut follows_label) = (0, false, false);
    for word in words(line.get(..HEADER_BYTES).unwrap_or(line)).take(MOST_LEADING_WORDS + 1) {
        let start = word.start + usize::from(matches!(word.text[0], b'[' | b'(' | b'<'));
        let of_klog = || klog(&line[start..]).map(|(_, stamp, len)| (stamp, start + len));
        if let Some((stamp, end)) = (start > 0).then(|| at(line, start).or_else(of_klog)).flatten() {
            let is_before_level = || words(&line[end..]).take(3).any(|word| marked_level(word).is_some());
            let is_in_header = plain_words == 0
                || word.text[0] == b'['
                || (!follows_label && end + 1 < line.len())
                || is_before_level();
            return is_in_header.then_some((stamp, end));
        }
        let name = word.text.strip_suffix(b":").unwrap_or(word.text);
        if marked_level(word).or_else(|| Level::parse(name).filter(|_| word.start == 0)).is_some() {
            follows_level = true;
        } else if (word.is_plain() && !word.ends_column()) || is_header_name(word.text) {
            plain_words += 1;
            // After the level comes the message.
            if follows_level || plain_words > 2 || word.is_prose() {
                return None;
            }
            follows_label |= word.text[0].is_ascii_uppercase() || word.text.ends_with(b":");
        } else if word.text.contains(&b'=') || matches!(word.text, [b'{', ..] | [b'-', _, ..]) {
            return None;
        }
    }
    None
}

/// Whether a word is like `Last-Modified:`.
fn is_header_name(word: &[u8]) -> bool {
    matches!(word, [b'A'..=b'Z', name @ .., b':'] if name.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'-'))
}

/// Many lines start with an id or a count, so only a number that falls in 2001 to 2039 is a time here.
fn leading_epoch(line: &[u8]) -> Option<(Stamp, usize)> {
    let start = usize::from(line.starts_with(b"["));
    let end = start + line[start..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let is_word = line.get(end).is_some_and(|byte| b" \t]:,|;".contains(byte)) && !line[end..].starts_with(b" bytes");
    let instant = time::epoch(line.get(start..end).filter(|digits| digits.len() >= 10 && is_word)?)?;
    (1_000_000_000..2_200_000_000).contains(&(instant / time::SECOND)).then_some((Stamp::Instant(instant), end))
}

//! The time and level of a line that has no fields.

use crate::level::Level;
use crate::time::{self, Stamp};

/// How far into a line its header may reach.
const HEADER_BYTES: usize = 160;
const HEADER_WORDS: usize = 6;

/// The line's time, and the position after it.
pub fn stamp(line: &[u8]) -> Option<(Stamp, usize)> {
    let at = |start: usize| time::prefix(&line[start..]).map(|(stamp, len)| (stamp, start + len));
    at(0)
        .or_else(|| klog(line).map(|(_, stamp, len)| (stamp, len)))
        .or_else(|| {
            // An indented line belongs to a stack trace or a dump, and its times are not its own.
            let header = line.get(..HEADER_BYTES).unwrap_or(line);
            line.first().filter(|byte| !byte.is_ascii_whitespace())?;
            memchr::memchr_iter(b'[', header).take(3).find_map(|bracket| at(bracket + 1))
        })
        .or_else(|| after_leading_level(line).and_then(at))
        .or_else(|| leading_epoch(line))
}

fn klog(line: &[u8]) -> Option<(Level, Stamp, usize)> {
    let (&letter, rest) = line.split_first()?;
    let level = Level::from_letter(letter)?;
    time::klog(rest).map(|(stamp, len)| (level, stamp, len + 1))
}

/// Where the time would be in `INFO 2026-...` or `[warn] 2026-...`.
fn after_leading_level(line: &[u8]) -> Option<usize> {
    let start = usize::from(line.starts_with(b"["));
    let end = start + line[start..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    Level::parse(&line[start..end])?;
    Some(end + line[end..].iter().take_while(|byte| b"]:|- \t".contains(byte)).count())
}

/// Many lines start with an id or a count, so only a number that falls in 2001 to 2039 is a time here.
fn leading_epoch(line: &[u8]) -> Option<(Stamp, usize)> {
    let start = usize::from(line.starts_with(b"["));
    let end = start + line[start..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let instant =
        time::epoch(&line[start..end]).filter(|_| line.get(end).is_some_and(|byte| b" \t]:,|".contains(byte)))?;
    (1_000_000_000..2_200_000_000).contains(&(instant / time::SECOND)).then_some((Stamp::Instant(instant), end))
}

/// The line's level, given where its time ends. A level is one of the header's words, written in
/// capitals or set off by brackets: "error" in a sentence is none.
pub fn level(line: &[u8], stamp_end: usize) -> Option<Level> {
    if let Some((level, ..)) = klog(line) {
        return Some(level);
    }
    let header = line.get(..stamp_end + HEADER_BYTES).unwrap_or(line);
    let (before, after) = header.split_at(stamp_end);
    if stamp_end == 0 {
        return logcat(after).or_else(|| words(after).take(3).find_map(level_word));
    }
    words(before)
        .take(1)
        .find_map(level_word)
        .or_else(|| logcat(after))
        .or_else(|| words(after).take_while(|word| word[0] != b'"').take(HEADER_WORDS).find_map(level_word))
        .or_else(|| after.strip_prefix(b"\t").and_then(|zap| words(zap).next()).and_then(Level::parse))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, b' ' | b'\t' | b'|' | b',')).filter(|word| !matches!(word, [] | [b'-' | b']']))
}

fn level_word(word: &[u8]) -> Option<Level> {
    let mut at = 0;
    for name in word.split(|byte| !byte.is_ascii_alphabetic()) {
        let (before, after) = (word[..at].last(), word.get(at + name.len()));
        at += name.len() + 1;
        let bracketed = matches!((before, after), (Some(b'[' | b':'), Some(b']')) | (Some(b'<'), Some(b'>')));
        let shouted = name.iter().all(u8::is_ascii_uppercase)
            && matches!(before, None | Some(b'[' | b':' | b'(' | b'.'))
            && matches!(after, None | Some(b']' | b':' | b')' | b'['));
        if (bracketed || shouted)
            && let Some(level) = Level::parse(name)
        {
            return Some(level);
        }
    }
    None
}

/// Reads the level of `pid tid E tag: ...` or `E/tag(pid): ...`.
fn logcat(text: &[u8]) -> Option<Level> {
    let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
    let mut words = words(text);
    match words.next()? {
        [letter, b'/', _, _, ..] if text.windows(2).any(|pair| pair == b"):") => Level::from_letter(*letter),
        pid if is_number(pid) && is_number(words.next()?) => match words.next()? {
            [letter] => Level::from_letter(*letter),
            _ => None,
        },
        _ => None,
    }
}

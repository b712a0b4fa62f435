//! Where a line's own level stands.
//!
//! | A level's name counts | As in |
//! |---|---|
//! | Anywhere in the header, if brackets or capitals mark it | `[warn]`, `<Error>`, `[core:error]`, `INFO`, `app.ERROR:` |
//! | Before any plain word, if a colon or a column's end follows | `error: no space`, `Warning  disk is slow` |
//! | Right after the time, if it is one of the usual names | `10:00:00 Warning disk is slow` |

use super::{HEADER_BYTES, Word, klog, stamp, words};
use crate::level::Level;
use crate::parse::syslog;

const HEADER_WORDS: usize = 8;
/// A header may have a few bare names, such as those of a host and a thread. More words than that are a sentence.
const MOST_PLAIN_WORDS: usize = 2;

/// The line's level, given where its time ends.
pub fn level(line: &[u8], stamp_end: usize) -> Option<Level> {
    if let Some((level, ..)) = klog(line) {
        return Some(level);
    }
    let header = line.get(..stamp_end + HEADER_BYTES).unwrap_or(line);
    let (before, after) = header.split_at(stamp_end);
    if stamp_end == 0 {
        return logcat(after).or_else(|| among_words(after, Place::LineStart));
    }
    around_time(before, after).or_else(|| {
        // A tool such as kubectl may have put its own time before a line that has one.
        let inner = after.trim_ascii_start();
        klog(inner).map(|(level, ..)| level).or_else(|| {
            let (before, after) = inner.split_at(stamp(inner)?.1);
            around_time(before, after)
        })
    })
}

fn around_time(before: &[u8], after: &[u8]) -> Option<Level> {
    level_before_time(before)
        .or_else(|| redis(before, after))
        .or_else(|| logcat(after))
        .or_else(|| letter(after))
        .or_else(|| among_words(after, Place::AfterTime))
}

fn level_before_time(before: &[u8]) -> Option<Level> {
    match *before {
        [b'0'..=b'9', _, _, _, b'-', ..] => None,
        // These are Tornado's `[E 260102 15:04:05 web:1]` and CUPS's `E [02/Jan/2026:15:04:05 +0000]`.
        [b'[', letter, b' ', ..] | [letter, b' ', b'[', ..] => header_letter(letter),
        _ => words(before)
            .find_map(|word| klog(&before[word.start..]))
            .map(|(level, ..)| level)
            .or_else(|| among_words(before, Place::AfterTime)),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    LineStart,
    AfterTime,
}

fn among_words(text: &[u8], place: Place) -> Option<Level> {
    let is_indented = place == Place::LineStart && text.first()?.is_ascii_whitespace();
    let (mut plain_words, mut open_brackets, mut previous) = (0, 0, &b""[..]);
    let is_separator = |word: &Word<'_>| matches!(word.text, [b'-' | b']' | b':' | b'>']);
    let mut words = words(text).filter(|word| !is_separator(word)).take(HEADER_WORDS).peekable();
    while let Some(word) = words.next() {
        let padded = word.text.strip_suffix(b"]").filter(|_| previous == b"[").and_then(Level::parse);
        if let Some(level) = marked_level(word).or(padded) {
            return Some(level);
        }
        let next = words.peek().copied();
        let follows_label = plain_words == 1 && previous.ends_with(b":") && word.text.ends_with(b":");
        let may_be_unmarked = (plain_words == 0 || follows_label) && open_brackets == 0 && !is_indented;
        if let Some(level) = may_be_unmarked.then(|| unmarked_level(word, next, place)).flatten() {
            // It may be a logger that is called `alert` or `trace`, in the column before the level.
            return next.filter(|_| word.ends_column()).and_then(marked_level).or(Some(level));
        }
        if word.text == b"PHP" {
            return php(next?);
        }
        let count = |bracket: u8| word.text.iter().filter(|&&byte| byte == bracket).count();
        let is_in_brackets = open_brackets > 0;
        (open_brackets, previous) = ((open_brackets + count(b'[')).saturating_sub(count(b']')), word.text);
        if !is_in_brackets && word.is_plain() && !word.ends_column() {
            plain_words += 1;
            if word.is_common() || plain_words > MOST_PLAIN_WORDS {
                return None;
            }
            if word.looks_like_verb() {
                // `billing ERROR failed` has a level, and `received ERROR from peer` has none.
                let level =
                    marked_level(words.next()?).filter(|_| plain_words == 1 && word.text[0].is_ascii_lowercase());
                return level.filter(|_| words.next().is_some_and(|after| !after.is_common()));
            }
        }
    }
    None
}

/// The level in a word, if brackets or capitals show it to be one.
pub(super) fn marked_level(word: Word<'_>) -> Option<Level> {
    let text = word.text;
    if text[0] == b'%' {
        return cisco_level(text.strip_suffix(b":")?);
    }
    // A path, a URL or a pair may hold any word. Only brackets around the whole make `[main/INFO]` something else.
    let has_slash = text.contains(&b'/');
    if text[0] == b'/' || text.iter().any(|byte| b"=?".contains(byte)) || (has_slash && !text.contains(&b']')) {
        return None;
    }
    let closes_later = word.rest.trim_ascii_start().starts_with(b"]");
    let mut end = 0;
    for name in text.split(|byte| !byte.is_ascii_alphabetic()) {
        let (before, after) = (text[..end].last().copied(), text.get(end + name.len()).copied());
        end += name.len() + 1;
        if name.len() < 3 {
            continue;
        }
        let is_bracketed = match (before, after) {
            (Some(b'[' | b':'), Some(b']')) | (Some(b'<'), Some(b'>')) => !has_slash,
            (Some(b'['), None) => closes_later,
            _ => false,
        };
        let is_shouted = name.iter().all(u8::is_ascii_uppercase)
            && match (before, after) {
                (Some(b'.'), after) => after == Some(b':'),
                (Some(b'/'), after) => after == Some(b']'),
                (Some(b'*'), Some(b'*')) => true,
                (
                    None | Some(b'[' | b':' | b'(' | b']' | b';'),
                    None | Some(b']' | b':' | b')' | b'[' | b'/' | b';' | b'!'),
                ) => true,
                _ => false,
            };
        if let Some(level) = Level::parse(name).filter(|_| is_bracketed || is_shouted) {
            return Some(level);
        }
    }
    match text {
        // These names of PostgreSQL's and MySQL's are levels only in this very form.
        b"LOG:" | [.., b':', b'L', b'O', b'G', b':'] | b"[Note]" | b"[System]" => Some(Level::Info),
        [b'D', b'E', b'B', b'U', b'G', b'1'..=b'5', b':'] => Some(Level::Debug),
        _ => syslog::selector_level(text),
    }
}

/// The level in a word that only its place shows to be one.
fn unmarked_level(word: Word<'_>, next: Option<Word<'_>>, place: Place) -> Option<Level> {
    if let Some(name) = word.text.strip_suffix(b":") {
        // .NET's console calls an error `fail`.
        return Level::parse(name).or((name == b"fail").then_some(Level::Error));
    }
    let level = Level::parse(word.text)?;
    let is_usual = || {
        let name = word.text;
        name.eq_ignore_ascii_case(b"warning")
            || (level != Level::Trace && name.eq_ignore_ascii_case(level.name().as_bytes()))
    };
    let starts_label = next.is_some_and(|next| {
        next.is_plain()
            && next.text.ends_with(b":")
            && next.rest.trim_ascii_start().first().is_some_and(u8::is_ascii_digit)
    });
    let is_kind_of_error = word.rest.starts_with(b" error:");
    (word.ends_column() || is_kind_of_error || (place == Place::AfterTime && is_usual() && !starts_label))
        .then_some(level)
}

/// Reads the word after `PHP`, as in `PHP Fatal error:` or `PHP Deprecated:`.
fn php(word: Word<'_>) -> Option<Level> {
    match word.text {
        b"Deprecated:" => Some(Level::Warn),
        name if word.rest.starts_with(b" error:") => Level::parse(name).or(Some(Level::Error)),
        name => Level::parse(name.strip_suffix(b":")?),
    }
}

/// Reads the severity in Cisco's name for a message, such as `%LINK-3-UPDOWN`.
pub fn cisco_level(name: &[u8]) -> Option<Level> {
    let mut parts = name.strip_prefix(b"%")?.split(|&byte| byte == b'-').skip(1);
    let severity = parts.find_map(|part| if let [digit @ b'0'..=b'7'] = part { Some(digit - b'0') } else { None })?;
    parts.next().and(Level::from_syslog(severity.into()))
}

/// Redis has a sign for its level, after a start such as `71:M` and the time.
fn redis(before: &[u8], after: &[u8]) -> Option<Level> {
    let pid_len = before.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let [b':', b'M' | b'S' | b'C' | b'X', b' ', ..] = before[pid_len..] else { return None };
    match after.first_chunk()? {
        b" # " => Some(Level::Warn),
        b" * " => Some(Level::Info),
        b" - " | b" . " => Some(Level::Debug),
        _ => None,
    }
}

fn header_letter(letter: u8) -> Option<Level> {
    Level::from_letter(letter).filter(|_| b"DIWEF".contains(&letter))
}

/// Reads a level of one letter after the time: `[E]`, InfluxDB's `E!`, etcd's `E |`, MongoDB's `E NETWORK`
/// or TensorFlow's `E file.cc:1]`.
fn letter(after: &[u8]) -> Option<Level> {
    match *after.strip_prefix(b"]").or(after.strip_prefix(b":")).unwrap_or(after).trim_ascii_start() {
        [b'[', letter, b']', ..] | [letter, b'!', b' ', ..] | [letter, b' ', b'|', ..] => header_letter(letter),
        [letter, b' ', ref rest @ ..] => {
            let component = words(rest).next()?;
            let is_component = component.text.iter().all(|byte| byte.is_ascii_uppercase() || b"_-".contains(byte));
            let is_source = component.text.ends_with(b"]") && component.text.contains(&b':');
            header_letter(letter).filter(|_| (is_component && component.ends_column()) || is_source)
        }
        _ => None,
    }
}

/// Reads the level of `pid tid E tag: ...` or `E/tag(pid): ...`.
fn logcat(text: &[u8]) -> Option<Level> {
    let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
    let mut words = words(text).map(|word| word.text);
    match words.next()? {
        [letter, b'/', _, _, ..] if text.windows(2).any(|pair| pair == b"):") => Level::from_letter(*letter),
        // The user's id may come before those of the process and the thread.
        pid if is_number(pid) && is_number(words.next()?) => match words.take(2).find(|word| !is_number(word))? {
            [letter] => Level::from_letter(*letter),
            _ => None,
        },
        _ => None,
    }
}

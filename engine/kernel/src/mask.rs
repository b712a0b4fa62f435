//! A message with what is likely to vary from one time to the next replaced by `<*>`.
//!
//! A message is cut into pieces at spaces and punctuation. Variables that only such marks stand between become one.
//!
//! | A piece is a variable if it | As in |
//! |---|---|
//! | Has a digit | `42`, `blk_-17`, `10.0.0.1` |
//! | Is a path, a mail address or a host's name | `/var/log`, `ann@shop`, `shop.example` |
//! | Is a hexadecimal number with no digit in it | `ffffffff`, the `FF` of `FF:F2:9F` |
//! | Is the short name of a day or a month | `Mon`, `Jan` |
//! | Is a unit that follows a variable | `5 ms`, `1.2 KB` |

use alloc::vec::Vec;

pub const VARIABLE: &[u8] = b"<*>";
/// The rest of a longer message is one variable.
const LONGEST_MESSAGE: usize = 1024;

/// Each byte's classes, as bits.
static CLASSES: [u8; 256] = {
    let (mut classes, mut index) = ([0; 256], 0);
    while index < classes.len() {
        classes[index] = match index as u8 {
            ..=b' ' | b'=' | b',' | b';' | b':' | b'(' | b')' | b'[' | b']' | b'{' | b'}' => SEPARATOR,
            b'"' | b'\'' | b'|' | b'<' | b'>' | b'#' => SEPARATOR,
            b'0'..=b'9' => DIGIT,
            b'.' | b'/' | b'\\' | b'@' => JOINT,
            b'a'..=b'f' | b'A'..=b'F' => 0,
            _ => NOT_HEXADECIMAL,
        };
        index += 1;
    }
    classes
};
const SEPARATOR: u8 = 1;
const DIGIT: u8 = 2;
/// It joins the parts of a path or a name.
const JOINT: u8 = 4;
const NOT_HEXADECIMAL: u8 = 8;

#[inline(always)]
pub fn is_separator(byte: u8) -> bool {
    CLASSES[usize::from(byte)] == SEPARATOR
}

/// Replaces `out` with the mask of the first line of `message`.
pub fn mask(message: &[u8], out: &mut Vec<u8>) {
    out.clear();
    let (text, mut at) = (message.trim_ascii(), 0);
    while let Some(&byte) = text.get(at) {
        if byte == b'\n' {
            break;
        }
        if at >= LONGEST_MESSAGE {
            push_variable(out);
            break;
        }
        if is_separator(byte) {
            push_separator(out, byte);
            at += 1;
            continue;
        }
        let (start, mut classes) = (at, 0);
        while let Some(&byte) = text.get(at).filter(|&&byte| !is_separator(byte)) {
            classes |= CLASSES[usize::from(byte)];
            at += 1;
        }
        let piece = &text[start..at];
        if classes & DIGIT != 0 || piece.len() > LONGEST_MESSAGE || varies(piece, classes, out, &text[at..]) {
            push_variable(out);
        } else {
            out.extend_from_slice(piece);
        }
    }
    out.truncate(out.trim_ascii_end().len());
}

/// Appends a URL's path with a variable for each segment that has a digit, apart from versions such as `v2`.
pub fn push_route(path: &[u8], out: &mut Vec<u8>) {
    let segments = crate::lines::cut(path, LONGEST_MESSAGE).split(|&byte| byte == b'/');
    for (index, segment) in segments.enumerate() {
        out.extend_from_slice(if index > 0 { b"/" } else { b"" });
        let varies = segment.iter().any(u8::is_ascii_digit) && !matches!(segment, [b'v', _]);
        out.extend_from_slice(if varies { VARIABLE } else { segment });
    }
}

/// Whether a piece with no digit is a variable. It has these `classes` of bytes, and stands between `before`, which is
/// masked, and `after`.
#[inline(always)]
fn varies(piece: &[u8], classes: u8, before: &[u8], after: &[u8]) -> bool {
    if classes & JOINT != 0 && is_address(piece, after) {
        return true;
    }
    let is_octet = || {
        before.ends_with(b"<*>:")
            || matches!(after, [b':', high, low, b':', ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit())
    };
    match piece.len() {
        8.. => classes == 0,
        2 if classes == 0 && is_octet() => true,
        3 if piece[0].is_ascii_uppercase() && CALENDAR.chunks(3).any(|name| name == piece) => true,
        _ => before.ends_with(b"<*> ") && is_unit(piece.strip_suffix(b".").unwrap_or(piece)),
    }
}

const CALENDAR: &[u8] = b"MonTueWedThuFriSatSunJanFebMarAprMayJunJulAugSepOctNovDec";

fn is_unit(piece: &[u8]) -> bool {
    const UNITS: [&str; 16] =
        ["b", "kb", "mb", "gb", "tb", "kib", "mib", "gib", "tib", "ns", "us", "ms", "s", "sec", "secs", "min"];
    piece.len() <= 4 && UNITS.iter().any(|unit| piece.eq_ignore_ascii_case(unit.as_bytes()))
}

/// Whether a piece names a place. A class, as `java.io.IOException`, or an event, as `user.login`, does not vary.
fn is_address(piece: &[u8], after: &[u8]) -> bool {
    let piece = piece.strip_suffix(b".").unwrap_or(piece);
    let count = |wanted: u8| piece.iter().filter(|&&byte| byte == wanted).count();
    let is_path = matches!(piece, [b'/', _, ..] | [b'.' | b'~', b'/', ..]) || count(b'/') >= 2 || count(b'\\') > 0;
    let labels = || piece.split(|&byte| byte == b'.');
    let is_host = || {
        let has_ending = labels().next_back().is_some_and(|last| (2..=3).contains(&last.len()));
        (count(b'.') >= 2 || (count(b'.') == 1 && (has_ending || matches!(after, [b':', b'0'..=b'9', ..]))))
            && labels().all(|label| !label.is_empty())
            && !piece.iter().any(u8::is_ascii_uppercase)
    };
    is_path || piece.iter().skip(1).any(|&byte| byte == b'@') || is_host()
}

#[inline(always)]
fn push_variable(out: &mut Vec<u8>) {
    let gap = out.iter().rev().take(4).take_while(|byte| b" ,:;|#<".contains(byte)).count();
    if out[..out.len() - gap].ends_with(VARIABLE) {
        return out.truncate(out.len() - gap);
    }
    // In `<1 sec` the sign is part of the amount.
    out.truncate(out.len() - usize::from(out.ends_with(b" <")));
    out.extend_from_slice(VARIABLE);
}

#[inline(always)]
fn push_separator(out: &mut Vec<u8>, byte: u8) {
    match byte {
        ..=b' ' if out.last() == Some(&b' ') => {}
        ..=b' ' => out.push(b' '),
        b')' | b']' if let Some(len) = len_without_aside(out) => out.truncate(len),
        _ => out.push(byte),
    }
}

/// A variable is often spelled again in brackets, at times only: `1420 bytes (1.4 KB)`, `10.0.0.1 (shop.example)`.
/// Gives the length of `out` without such a bracket, if it ends in one that lacks only its end.
fn len_without_aside(out: &[u8]) -> Option<usize> {
    let [before @ .., b'(' | b'['] = out.strip_suffix(VARIABLE).unwrap_or(out) else { return None };
    let before = before.strip_suffix(b" ").unwrap_or(before);
    let word_len = before.iter().rev().take_while(|byte| byte.is_ascii_lowercase()).count();
    let follows_amount = out[before.len()] == b' ' && before[..before.len() - word_len].ends_with(b"<*> ");
    (before.ends_with(VARIABLE) || follows_amount).then_some(before.len())
}

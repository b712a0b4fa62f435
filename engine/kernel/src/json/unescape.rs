//! Resolving the escapes of a JSON string.

use crate::buffer::{Buffer, Span};
use wide::u8x16;

const LANE: usize = 16;

/// What a backslash makes of each byte, or 0.
static ESCAPED: [u8; 256] = {
    let (mut table, mut pairs) = ([0; 256], b"\"\"\\\\//b\x08f\x0Cn\nr\rt\t".as_slice());
    while let [letter, meaning, rest @ ..] = pairs {
        (table[*letter as usize], pairs) = (*meaning, rest);
    }
    table
};

/// Whether a string may hold control characters that are not escaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RawControls {
    Refused,
    Allowed,
}

/// Appends the value of the string at `span` to `text`. Gives `None` for a bad escape, or a control character that is
/// refused. Half a surrogate pair becomes U+FFFD.
pub(crate) fn unescape(text: &mut Buffer, span: Span, controls: RawControls) -> Option<Span> {
    let (start, end) = (text.len(), span.end as usize);
    // No escape is shorter than what it stands for.
    let bytes = text.padded_mut(span.len());
    let (mut from, mut to) = (span.start as usize, start);
    while from < end {
        let lane: [u8; LANE] = *bytes[from..from + LANE].first_chunk()?;
        bytes[to..to + LANE].copy_from_slice(&lane);
        let lane = u8x16::from(lane);
        let specials = lane.simd_eq(u8x16::splat(b'\\')) | lane.min(u8x16::splat(0x1F)).simd_eq(lane);
        let plain = (specials.to_bitmask() | 1 << LANE).trailing_zeros() as usize;
        (from, to) = (from + plain, to + plain);
        if plain == LANE || from >= end {
            continue;
        }
        let (read, written) = match bytes[from..end] {
            [b'\\', letter, ..] if let meaning @ 1.. = ESCAPED[usize::from(letter)] => {
                bytes[to] = meaning;
                (2, 1)
            }
            [b'\\', ..] => {
                let (character, len) = unicode_escape(&bytes[from..end])?;
                (len, character.encode_utf8(&mut bytes[to..]).len())
            }
            [control, ..] if controls == RawControls::Allowed => {
                bytes[to] = control;
                (1, 1)
            }
            _ => return None,
        };
        (from, to) = (from + read, to + written);
    }
    text.advance(to - start - (from - end));
    Some(Span::new(start, text.len()))
}

#[inline(never)]
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let first = code_unit(text)?;
    let pair = || char::decode_utf16([first, code_unit(&text[6..])?]).next()?.ok();
    let character = char::from_u32(first.into()).or_else(pair).unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((character, 6 * character.len_utf16()))
}

#[inline]
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

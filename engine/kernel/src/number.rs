//! JSON numbers, read eight bytes at a time: a loop over digits mispredicts its end on nearly every number.

use crate::buffer::Span;
use crate::tape::Kind;
use wide::u8x16;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
static SCALES: [f64; 8] = [1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1.0];

#[inline(always)]
pub(crate) fn word_at(text: &[u8], at: usize) -> Option<u64> {
    text.get(at..at + 8)?.first_chunk().map(|bytes| u64::from_le_bytes(*bytes))
}

/// How many of the word's bytes, from the first, are digits.
#[inline(always)]
pub(crate) fn leading_digits(word: u64) -> usize {
    // A byte is a digit if it is below 10 after the XOR. Adding 0x76 sets the top bit of any other.
    let values = word ^ ZEROS;
    ((values.wrapping_add(0x7676_7676_7676_7676) | values) & 0x8080_8080_8080_8080).trailing_zeros() as usize / 8
}

/// The value of the word's first `len` bytes, which are one to eight digits.
#[inline(always)]
pub(crate) fn value_of(word: u64, len: usize) -> u64 {
    let digits = (word & 0x0F0F_0F0F_0F0F_0F0F) << (64 - 8 * len);
    // Each step joins neighbouring groups: 1 digit, then 2, then 4.
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
    let quads = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
    quads.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The end of a run of one or more digits.
#[inline(always)]
fn digits_end(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    loop {
        let count = match word_at(text, at) {
            Some(word) => leading_digits(word),
            None => text.get(at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        };
        at += count;
        if count < 8 {
            return (at > start).then_some(at);
        }
    }
}

/// The end and the kind of the number at `start`.
#[inline(always)]
pub(crate) fn scan(text: &[u8], start: usize) -> Option<(usize, Kind)> {
    let first = if text.get(start) == Some(&b'-') { start + 1 } else { start };
    let (mut end, mut kind) = (digits_end(text, first)?, Kind::Integer);
    if (text[first] == b'0') & (end > first + 1) {
        return None;
    }
    if text.get(end) == Some(&b'.') {
        (end, kind) = (digits_end(text, end + 1)?, Kind::Decimal);
    }
    if let Some(b'e' | b'E') = text.get(end) {
        let sign = matches!(text.get(end + 1), Some(b'+' | b'-'));
        (end, kind) = (digits_end(text, end + 1 + usize::from(sign))?, Kind::Decimal);
    }
    Some((end, kind))
}

/// A bit for each byte that is a digit.
#[inline(always)]
fn digit_bits(bytes: u8x16) -> u32 {
    let values = bytes - u8x16::splat(b'0');
    values.min(u8x16::splat(9)).simd_eq(values).to_bitmask()
}

/// How many bytes [`scan_short`] looks at.
pub(crate) const WINDOW: usize = 16;

/// The length and the kind of the number that `text` starts with, if it ends there and has no sign or exponent.
#[inline(always)]
pub(crate) fn scan_short(text: &[u8; WINDOW]) -> Option<(u32, Kind)> {
    let (bytes, zeros) = (u8x16::from(*text), u8x16::splat(b'0'));
    let others = !digit_bits(bytes);
    // It must start with a digit, and a zero must have none after it.
    if (others | bytes.simd_eq(zeros).to_bitmask() & !others >> 1) & 1 != 0 {
        return None;
    }
    let whole = others.trailing_zeros();
    let after = *text.get(whole as usize)?;
    if after != b'.' {
        return (after | 0x20 != b'e').then_some((whole, Kind::Integer));
    }
    let len = (others & (others - 1)).trailing_zeros();
    (len > whole + 1 && text.get(len as usize)? | 0x20 != b'e').then_some((len, Kind::Decimal))
}

/// The kind of number that the whole of `text` spells in JSON, if any.
#[inline]
pub fn kind(text: &[u8]) -> Option<Kind> {
    scan(text, 0).filter(|&(end, _)| end == text.len()).map(|(_, kind)| kind)
}

/// The same for a span of a text that goes on after it, which lets it read whole words.
#[inline(always)]
pub(crate) fn kind_at(text: &[u8], span: Span) -> Option<Kind> {
    match word_at(text, span.start as usize) {
        Some(word) if !span.is_empty() && leading_digits(word) >= span.len() && word as u8 != b'0' => {
            Some(Kind::Integer)
        }
        _ => kind(&text[span.range()]),
    }
}

/// True only if `span` is all of a JSON integer with no sign. It may be false for a long one, or one near the end of `text`.
#[inline(always)]
pub(crate) fn is_whole_number(text: &[u8], span: Span) -> bool {
    let (start, len) = (span.start as usize, span.end.wrapping_sub(span.start));
    let Some(bytes) = text.get(start..start + 32).and_then(<[u8]>::first_chunk::<32>) else { return false };
    let digits = bytes.as_chunks::<16>().0.iter().rev().fold(0, |later, &lane| later << 16 | digit_bits(lane.into()));
    let count = digits.trailing_ones();
    // The last member of an object is as likely as any, so the tests are joined with no branch between them.
    let ends_member = bytes.get(count as usize).is_some_and(|&after| (after == b',') | (after == b'}'));
    ends_member & (count == len) & ((count == 1) | ((count > 1) & (bytes[0] != b'0')))
}

/// The value of the integer at `span`, if it fits.
#[inline(always)]
pub fn integer_at(text: &[u8], span: Span) -> Option<i64> {
    match word_at(text, span.start as usize) {
        Some(word) if (1..=8).contains(&span.len()) && word as u8 != b'-' => Some(value_of(word, span.len()) as i64),
        _ => integer(&text[span.range()]),
    }
}

pub fn integer(digits: &[u8]) -> Option<i64> {
    // Times since the epoch are common, and long. Any 19 digits fit in 64 bits.
    let (first, words) = digits.as_rchunks::<8>();
    let are_digits = |word: &[u8; 8]| leading_digits(u64::from_le_bytes(*word)) == 8;
    if (9..=19).contains(&digits.len()) && are_digits(digits.first_chunk()?) && words.iter().all(are_digits) {
        let start = if first.is_empty() { 0 } else { value_of(word_at(digits, 0)?, first.len()) };
        let value =
            words.iter().fold(start, |value, word| value * 100_000_000 + value_of(u64::from_le_bytes(*word), 8));
        return value.try_into().ok();
    }
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The nearest double to the JSON number at `span`, if that is finite.
#[inline(always)]
pub fn decimal_at(text: &[u8], span: Span) -> Option<f64> {
    let short = word_at(text, span.start as usize).and_then(|word| short_decimal(word, span.len()));
    short.or_else(|| decimal(&text[span.range()]))
}

/// The value of the JSON number in the word's first `len` bytes, if it is only digits around a point.
#[inline(always)]
pub(crate) fn short_decimal(word: u64, len: usize) -> Option<f64> {
    let unused = 8 * 8_usize.checked_sub(len).filter(|&unused| unused < 8)?;
    // Of a number's characters, only the digits have this bit.
    let marks = (!word & 0x1010_1010_1010_1010) << unused;
    let (point, word) = (marks.trailing_zeros() & 56, word << unused);
    if marks & marks.wrapping_sub(1) != 0 || (word >> point) as u8 != b'.' {
        return None;
    }
    let fraction = !0xFF << point;
    // Both numbers are exact as doubles, so their quotient is correctly rounded.
    let scale = SCALES[point as usize / 8];
    Some(value_of(word & fraction | word << 8 & !fraction, 8) as i64 as f64 / scale)
}

/// The same for a JSON number of four to eight bytes that has no padding after it.
#[inline]
pub fn short_decimal_of(digits: &[u8]) -> Option<f64> {
    let [first, last] = [digits.first_chunk()?, digits.last_chunk()?].map(|half| u64::from(u32::from_le_bytes(*half)));
    short_decimal(first | last.wrapping_shl(8 * (digits.len() as u32 - 4)), digits.len())
}

pub fn decimal(digits: &[u8]) -> Option<f64> {
    fast_float2::parse(digits).ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::format;

    #[test]
    fn every_byte_at_every_place_ends_a_run_unless_it_is_a_digit() {
        for (place, byte) in (0..8).flat_map(|place| (0..=255u8).map(move |byte| (place, byte))) {
            let mut bytes = *b"90817263";
            bytes[place] = byte;
            assert_eq!(leading_digits(u64::from_le_bytes(bytes)), if byte.is_ascii_digit() { 8 } else { place });
        }
    }

    #[test]
    fn the_short_scan_agrees_with_the_full_one_or_declines() {
        let mut taken = 0;
        for code in 0..6_usize.pow(6) {
            let tail = (0..6).map(|place| b"07.e-,"[code / 6_usize.pow(place) % 6]);
            for lead in [0, 9, 10, 11, 15] {
                let text: alloc::vec::Vec<u8> =
                    b"1".repeat(lead).into_iter().chain(tail.clone()).chain([b'5'; 32]).collect();
                if let Some((len, kind)) = scan_short(text.first_chunk().unwrap()) {
                    assert_eq!(scan(&text, 0), Some((len as usize, kind)), "{:?}", str::from_utf8(&text));
                    taken += 1;
                }
            }
        }
        assert!(taken > 10_000);
    }

    #[test]
    fn long_integers_agree_with_the_standard_library() {
        for digits in ["9223372036854775807123", "9223372036854775808", "-9223372036854775808", "0012345678901234567x9"]
        {
            for part in (0..digits.len()).flat_map(|cut| [&digits[..cut], &digits[cut..]]) {
                assert_eq!(integer(part.as_bytes()), part.parse().ok(), "{part}");
            }
        }
    }

    #[test]
    fn short_numbers_agree_with_the_standard_library() {
        for value in (0..100_000).chain((100_000..1_000_000_000).step_by(9_973)) {
            let digits = format!("{value}");
            assert_eq!(integer_at(format!("{digits}77777777").as_bytes(), Span::new(0, digits.len())), Some(value));
            for (point, mark) in (1..digits.len()).flat_map(|point| [(point, "."), (point, "e-"), (point, ".5e-")]) {
                let number = format!("{}{mark}{}", &digits[..point], &digits[point..]);
                assert_eq!(
                    decimal_at(format!("{number}77777777").as_bytes(), Span::new(0, number.len())),
                    number.parse().ok()
                );
                let is_short = mark == "." && (4..=8).contains(&number.len());
                assert_eq!(short_decimal_of(number.as_bytes()), number.parse().ok().filter(|_| is_short));
            }
        }
    }
}

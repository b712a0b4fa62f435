//! The quick way to read RFC 3339 times in UTC, which is what most logs have.

use super::{SECOND, Stamp, whole};
use crate::buffer::Span;
use crate::number;
use wide::u8x16;

/// A time is cut in two after its minute.
const HALF: usize = "2026-01-02T15:04".len();

/// How one spelling of the second half, such as `:05.000Z`, is checked.
#[derive(Clone, Copy)]
struct Ending {
    /// All ones where it has a byte.
    used: [u8; HALF],
    /// The text that is expected, with a zero in the place of each digit.
    pattern: [u8; HALF],
    /// How far each byte may differ from the pattern.
    most: [u8; HALF],
}

/// The index is the length of the ending.
static ENDINGS: [Ending; 15] = {
    let mut endings = [Ending { used: [0; HALF], pattern: [1; HALF], most: [0; HALF] }; 15];
    let mut len = ":05Z".len();
    while len < endings.len() {
        let (mut ending, mut at) = (Ending { used: [0; HALF], pattern: [0; HALF], most: [0; HALF] }, 0);
        while at < len {
            ending.used[at] = u8::MAX;
            (ending.pattern[at], ending.most[at]) = match at {
                _ if at == len - 1 => (b'Z', 0),
                0 => (b':', 0),
                1 => (b'0', 5),
                3 => (b'.', 0),
                _ => (b'0', 9),
            };
            at += 1;
        }
        if len != ":05.Z".len() {
            endings[len] = ending;
        }
        len += 1;
    }
    endings
};

/// It remembers the last minute, so mostly only the seconds are left to read.
#[derive(Clone, Default)]
pub struct UtcReader {
    minute: Option<([u8; HALF], i64)>,
}

impl UtcReader {
    /// The instant at `span`. `None` says nothing: other spellings are left to [`whole`].
    #[inline(always)]
    pub fn read(&mut self, padded: &[u8], span: Span) -> Option<i64> {
        let [head, tail] = padded.get(span.start as usize..span.start as usize + 2 * HALF)?.as_chunks().0 else {
            return None;
        };
        let ending = ENDINGS.get(span.len().wrapping_sub(HALF))?;
        let digits = (u8x16::from(*tail) & u8x16::from(ending.used)) ^ u8x16::from(ending.pattern);
        if !digits.min(ending.most.into()).simd_eq(digits).all() {
            return None;
        }
        let minute = match &self.minute {
            Some((known, minute)) if known == head => *minute,
            _ => self.learn(head)?,
        };
        // The fraction is filled up with zeros, so each digit's weight is fixed.
        let digits = digits.to_array();
        let nanoseconds = 10 * number::value_of(number::word_at(&digits, 4)?, 8) as i64 + i64::from(digits[12]);
        minute.checked_add((10 * i64::from(digits[1]) + i64::from(digits[2])) * SECOND + nanoseconds)
    }

    #[cold]
    fn learn(&mut self, head: &[u8; HALF]) -> Option<i64> {
        let mut start_of_minute = *b"2026-01-02T15:04:00Z";
        start_of_minute[..HALF].copy_from_slice(head);
        let Some(Stamp::Instant(minute)) = whole(&start_of_minute).filter(|_| head[13] == b':' && head[4] == b'-')
        else {
            return None;
        };
        self.minute = Some((*head, minute));
        Some(minute)
    }
}

#[test]
fn every_length_of_fraction_is_read_and_any_other_byte_in_it_is_left_to_the_general_reader() {
    let mut reader = UtcReader::default();
    for digits in 0..=9 {
        let time = alloc::format!("2026-03-04T05:06:59{}Z", &".987654321"[..digits + usize::from(digits > 0)]);
        for (place, byte) in (HALF..time.len()).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut padded = [time.as_bytes(), &[b'7'; 32]].concat();
            let original = core::mem::replace(&mut padded[place], byte);
            let is_fitting_digit = original.is_ascii_digit() && byte.is_ascii_digit() && (place != 17 || byte < b'6');
            let expected = whole(&padded[..time.len()]).filter(|_| byte == original || is_fitting_digit);
            assert_eq!(expected.is_some(), byte == original || is_fitting_digit);
            assert_eq!(reader.read(&padded, Span::new(0, time.len())).map(Stamp::Instant), expected);
        }
    }
}

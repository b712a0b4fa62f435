//! A spooled record: a checksum, a time and flags in hex, each with a space after it, then the text and a newline.
//!
//! Lines let the framing of files serve for spools, and let reading go on after any damage.

use lograil_kernel::buffer::{Buffer, Span};
use xxhash_rust::xxh3::xxh3_64;

const CHECKSUM_END: usize = 9;
const HEADER: usize = CHECKSUM_END + 17 + 2;
/// Offsets in a chunk have 32 bits. Nothing longer is ever written.
pub(crate) const LONGEST: usize = 1 << 30;

/// The text has `\n` for each newline and `\\` for each backslash.
const ESCAPED: u8 = 1;
/// Another sender's record comes before it, so it continues nothing.
pub(crate) const NEW_SENDER: u8 = 2;
pub(crate) const TRUNCATED: u8 = 4;
/// lograil spelled it, so it has no wrapper and nothing continues it.
pub(crate) const WHOLE: u8 = 8;

fn hex<const DIGITS: usize>(number: u64) -> [u8; DIGITS] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (4 * (DIGITS - 1 - place))) as usize & 0xF])
}

/// The time that a record has if its text gives none.
#[derive(Clone, Copy)]
pub(crate) struct Stamp([u8; 16]);

impl From<i64> for Stamp {
    fn from(time: i64) -> Self {
        Self(hex(time as u64))
    }
}

#[inline]
pub(crate) fn write(out: &mut Buffer, stamp: Stamp, mut flags: u8, text: &[u8]) {
    let start = out.len();
    out.extend(&[b' '; HEADER]);
    if memchr::memchr(b'\n', text).is_none() {
        out.extend(text);
    } else {
        flags |= ESCAPED;
        for &byte in text {
            match byte {
                b'\n' => out.extend(b"\\n"),
                b'\\' => out.extend(b"\\\\"),
                _ => out.push(byte),
            }
        }
    }
    let line = &mut out[start..];
    line[CHECKSUM_END..][..16].copy_from_slice(&stamp.0);
    line[HEADER - 2] = hex::<1>(flags.into())[0];
    let checksum = hex::<8>(xxh3_64(&line[CHECKSUM_END..]));
    line[..8].copy_from_slice(&checksum);
    out.push(b'\n');
}

pub(crate) struct Spooled {
    pub(crate) text: Span,
    pub(crate) time: i64,
    pub(crate) flags: u8,
}

/// `None` if the line, which is without its newline, is damaged. May append to `text`.
#[inline]
pub(crate) fn read(text: &mut Buffer, line: Span) -> Option<Spooled> {
    let bytes = text.at(line);
    let header: &[u8; HEADER] = bytes.first_chunk()?;
    if header[..8] != hex::<8>(xxh3_64(&bytes[CHECKSUM_END..])) {
        return None;
    }
    let digit = |byte: u8| (byte & 0xF) + 9 * (byte >> 6);
    let time = header[CHECKSUM_END..][..16].iter().fold(0, |time, &byte| time << 4 | i64::from(digit(byte)));
    let (flags, body) = (digit(header[HEADER - 2]), line.part(HEADER..line.len()));
    Some(Spooled { text: if flags & ESCAPED == 0 { body } else { unescape(text, body) }, time, flags })
}

fn unescape(text: &mut Buffer, mut rest: Span) -> Span {
    let start = text.len();
    while let Some(at) = memchr::memchr(b'\\', text.at(rest)).filter(|at| at + 1 < rest.len()) {
        text.extend_within(rest.part(0..at).range());
        text.push(if text.at(rest)[at + 1] == b'n' { b'\n' } else { b'\\' });
        rest = rest.part(at + 2..rest.len());
    }
    text.extend_within(rest.range());
    Span::new(start, text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_and_any_flipped_bit_is_noticed() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: Vec<u8> = (0..random.usize(..40)).map(|_| b"\\\nn\r\0a\xFF"[random.usize(..7)]).collect();
            let (time, flags, mut buffer) = (random.i64(..), random.u8(..8) << 1, Buffer::default());
            write(&mut buffer, time.into(), flags, &text);
            let line = Span::new(0, buffer.len() - 1);
            assert_eq!(memchr::memchr(b'\n', &buffer), Some(line.len()));
            let found = read(&mut buffer, line).unwrap();
            assert_eq!((buffer.at(found.text), found.time, found.flags & !ESCAPED), (&text[..], time, flags));
            // The space after the checksum means nothing.
            let place = random.usize(..line.len());
            buffer[place] ^= 1 << random.u8(..8);
            assert!(read(&mut buffer, line).is_none() || place == CHECKSUM_END - 1);
        }
    }
}

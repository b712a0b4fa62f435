//! The codes with which programs colour their lines for a terminal.

use crate::buffer::{Buffer, Span};
use alloc::vec::Vec;
use core::ops::Range;
use wide::u8x16;

pub const ESCAPE: u8 = 0x1B;

/// Where the first code is that sets a colour, such as `ESC[1;31m`, or that clears the rest of the line.
#[inline]
fn first_code(text: &[u8]) -> Option<Range<usize>> {
    memchr::memchr_iter(ESCAPE, text).find_map(|start| {
        let rest = text[start + 1..].strip_prefix(b"[")?;
        let len = rest.iter().take_while(|byte| matches!(byte, b'0'..=b';')).count();
        matches!(rest.get(len)?, b'm' | b'K').then_some(start..start + len + 3)
    })
}

/// Whether a line is ASCII and has no colour codes. One look tells both.
#[inline(always)]
pub fn is_plain_ascii(text: &Buffer, line: Span) -> bool {
    // Only the top bit of each byte counts, which one that is not ASCII has already.
    text.len_before_match(line, |bytes| bytes | bytes.simd_eq(u8x16::splat(ESCAPE))) == line.len()
}

/// If `line` has colour codes, appends it to `text` without them and tells where that is.
#[inline(always)]
pub fn strip(text: &mut Buffer, line: Span) -> Option<Span> {
    memchr::memchr(ESCAPE, text.at(line)).and_then(|_| append_stripped(text, line))
}

#[inline(never)]
fn append_stripped(text: &mut Buffer, line: Span) -> Option<Span> {
    let (mut code, mut rest, start) = (first_code(text.at(line))?, line, text.len());
    loop {
        text.extend_within(rest.part(0..code.start).range());
        rest.start += code.end as u32;
        let Some(next) = first_code(text.at(rest)) else { break };
        code = next;
    }
    text.extend_within(rest.range());
    Some(Span::new(start, text.len()))
}

/// The same, for a caller that can't append to the line's own buffer.
pub fn strip_into<'a>(mut line: &[u8], stripped: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    stripped.clear();
    let len = line.len();
    while let Some(code) = first_code(line) {
        stripped.extend_from_slice(&line[..code.start]);
        line = &line[code.end..];
    }
    if line.len() == len {
        return None;
    }
    stripped.extend_from_slice(line);
    Some(stripped)
}

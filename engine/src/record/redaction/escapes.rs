//! Text as it reads once the escapes of URLs, web servers and programs are resolved.
//!
//! nginx writes a quote as `\x22`, and a URL writes a space as `%20`. Such an escape hides where a value starts, and its
//! digits run into those of a card or an address.

use std::ops::Range;

/// It matches in any JSON that has such an escape, and no backslash.
pub(super) const SIGN: &str = "%[0-7][0-9A-Fa-f]";

#[derive(Default)]
pub(super) struct Unescaped {
    pub(super) text: Vec<u8>,
    /// For each escape, where it ends in `text` and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// Tells whether `original` has any escapes. It is not copied if it has none.
    pub(super) fn read(&mut self, original: &[u8]) -> bool {
        self.text.clear();
        self.ends.clear();
        let mut copied = 0;
        for start in memchr::memchr3_iter(b'%', b'\\', b'&', original) {
            if let Some((byte, len)) = escape(&original[start..]) {
                self.text.extend_from_slice(&original[copied..start]);
                self.text.push(byte);
                copied = start + len;
                self.ends.push((self.text.len(), copied));
            }
        }
        if copied > 0 {
            self.text.extend_from_slice(&original[copied..]);
        }
        copied > 0
    }

    pub(super) fn in_original(&self, range: &Range<usize>) -> Range<usize> {
        let place = |at: usize| match self.ends[..self.ends.partition_point(|&(end, _)| end <= at)] {
            [.., (end, original_end)] => original_end + at - end,
            [] => at,
        };
        place(range.start)..place(range.end)
    }
}

/// The ASCII character that `text` starts with an escape of, and the length of that. No escape has another inside it.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let (digits_start, high, low) = match *text {
        [b'%', high, low, ..] => (1, high, low),
        [b'\\', b'x', high, low, ..] => (2, high, low),
        [b'\\', b'u', b'0', b'0', high, low, ..] => (4, high, low),
        [b'\\', b'n', ..] => return Some((b'\n', 2)),
        [b'\\', b't', ..] => return Some((b'\t', 2)),
        _ => return text.starts_with(b"&quot;").then_some((b'"', "&quot;".len())),
    };
    let byte = char::from(high).to_digit(8)? << 4 | char::from(low).to_digit(16)?;
    Some((byte as u8, digits_start + 2))
}

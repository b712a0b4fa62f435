//! Predicting a record's keys from the record before it.

use crate::buffer::Span;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;
use wide::u8x16;

const LEAD_BYTES: usize = 32;
const ZEROS_THEN_ONES: [[u8; LEAD_BYTES]; 2] = [[0; LEAD_BYTES], [0xFF; LEAD_BYTES]];

/// The bytes between one value and the next, such as `,"level":`. If they come again, so does the key.
pub(super) struct Lead {
    bytes: [u8x16; 2],
    /// All ones for the bytes after the lead.
    ignored: [u8x16; 2],
    len: u32,
    key: Span,
}

#[inline(always)]
fn load(text: &[u8], at: usize) -> Option<[u8x16; 2]> {
    let (low, rest) = text.get(at..)?.first_chunk::<LEAD_BYTES>()?.split_first_chunk()?;
    Some([u8x16::from(*low), u8x16::from(*rest.first_chunk()?)])
}

impl Lead {
    /// The key and the start of its value, if the text at `at` is this lead.
    #[inline(always)]
    pub(super) fn find(&self, text: &[u8], at: usize) -> Option<(Span, usize)> {
        let [low, high] = load(text, at)?;
        let equal = (low.simd_eq(self.bytes[0]) | self.ignored[0]) & (high.simd_eq(self.bytes[1]) | self.ignored[1]);
        let key = Span { start: at as u32 + self.key.start, end: at as u32 + self.key.end };
        (equal.to_bitmask() == 0xFFFF).then_some((key, at + self.len as usize))
    }
}

#[derive(Default)]
pub(super) struct Prediction {
    leads: Vec<Lead>,
    /// Changes whenever the leads do.
    pub(super) version: u64,
}

impl Prediction {
    #[inline]
    pub(super) fn leads(&self) -> &[Lead] {
        &self.leads
    }

    /// Learns from the record at `start`, whose strings on the tape must still be the ones in the text.
    pub(super) fn learn(&mut self, text: &[u8], start: usize, tape: &[Field]) {
        self.version += 1;
        self.leads.clear();
        let (mut at, mut index) = (start as u32, 0);
        while let Some(field) = tape.get(index) {
            let quote = u32::from(field.kind == Kind::Text);
            let len = field.value.start - quote - at;
            let ignored =
                LEAD_BYTES.checked_sub(len as usize).and_then(|from| load(ZEROS_THEN_ONES.as_flattened(), from));
            let Some((bytes, ignored)) = load(text, at as usize).zip(ignored) else { return };
            let key = Span { start: field.key.start - at, end: field.key.end - at };
            self.leads.push(Lead { bytes, ignored, len, key });
            (at, index) = (field.value.end + quote, index + 1 + field.descendants as usize);
        }
    }
}

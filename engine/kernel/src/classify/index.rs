//! The first pass over JSON: bitmaps of the bytes that end or complicate a string.
//!
//! There is no "inside a string" state here, so a torn line can't affect the next one.

use super::escape::Escapes;
use super::{Backend, Block, Masks, Pass};
use crate::buffer::Buffer;
use alloc::{vec, vec::Vec};
use core::ops::Range;

struct Classify<'a> {
    blocks: &'a [Block],
    quotes: &'a mut [[u8; 8]],
    specials: &'a mut [[u8; 8]],
}

impl Pass for Classify<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, masks: impl Fn(&Block) -> Masks) {
        let mut escapes = Escapes::default();
        for ((block, quotes), specials) in self.blocks.iter().zip(self.quotes).zip(self.specials) {
            let masks = masks(block);
            let escaped = escapes.next(masks.backslashes);
            *quotes = (masks.quotes & !escaped).to_le_bytes();
            *specials = (masks.backslashes | masks.controls).to_le_bytes();
        }
    }
}

/// One bit for each byte of a record, and for a few on either side of it.
#[derive(Clone, Copy)]
pub struct Bitmap<'a> {
    bits: &'a [u8],
    base: u32,
}

impl Bitmap<'_> {
    /// The first marked position from `from` on. One past the record's end means nothing.
    #[inline(always)]
    pub fn next(self, from: u32) -> Option<u32> {
        let bit = from - self.base;
        let mut byte = (bit / 8) as usize;
        let word_at = |byte| self.bits.get(byte..byte + 8)?.first_chunk().copied().map(u64::from_le_bytes);
        // An unaligned load sees at least 56 bits ahead, wherever the block edges are.
        let word = word_at(byte)? >> (bit % 8);
        if word != 0 {
            return Some(from + word.trailing_zeros());
        }
        loop {
            byte += 8;
            if let word @ 1.. = word_at(byte)? {
                return Some(self.base + 8 * byte as u32 + word.trailing_zeros());
            }
        }
    }

    /// The marks of at least 56 positions from `from` on, the first in the lowest bit.
    #[inline(always)]
    pub fn ahead(self, from: u32) -> u64 {
        let bit = from - self.base;
        let bytes = self.bits.get((bit / 8) as usize..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes)) >> (bit % 8)
    }
}

/// The classification of one range of a buffer.
pub struct Index {
    backend: Backend,
    covered: Range<usize>,
    quotes: Vec<[u8; 8]>,
    specials: Vec<[u8; 8]>,
}

impl Index {
    pub fn new(backend: Backend) -> Self {
        Self { backend, covered: 0..0, quotes: vec![[0; 8]], specials: vec![[0; 8]] }
    }

    /// Classifies `range` of `text`, which must not start in the middle of an escape.
    pub fn classify(&mut self, text: &Buffer, range: Range<usize>) {
        let count = range.len().div_ceil(64);
        let blocks = &text.padded()[range.start..].as_chunks().0[..count];
        // The extra word lets `Bitmap::next` load eight bytes at the last position.
        if self.quotes.len() <= count {
            self.quotes.resize(count + 1, [0; 8]);
            self.specials.resize(count + 1, [0; 8]);
        }
        self.backend.run(Classify { blocks, quotes: &mut self.quotes, specials: &mut self.specials });
        self.covered = range;
    }

    #[inline]
    pub fn covers(&self, range: &Range<usize>) -> bool {
        self.covered.start <= range.start && range.end <= self.covered.end
    }

    pub fn clear(&mut self) {
        self.covered = 0..0;
    }

    /// The quotes that no backslash escapes, then the backslashes and control characters, up to a record's end.
    #[inline]
    pub fn quotes_and_specials(&self, end: usize) -> [Bitmap<'_>; 2] {
        let (len, base) = ((end - self.covered.start) / 8 + 8, self.covered.start as u32);
        [&self.quotes, &self.specials].map(|bits| Bitmap { bits: &bits.as_flattened()[..len], base })
    }
}

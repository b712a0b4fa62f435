//! The first pass over JSON: bitmaps of the bytes that end or complicate a string.
//!
//! There is no "inside a string" state here, so a torn line can't affect the next one.

mod escape;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::buffer::Buffer;
use alloc::vec::Vec;
use core::ops::Range;
use wide::u8x16;

type Block = [u8; 64];

struct Masks {
    quotes: u64,
    backslashes: u64,
    controls: u64,
}

/// An instruction set that this CPU can classify with.
#[derive(Clone, Copy, Debug)]
pub struct Backend(Instructions);

#[derive(Clone, Copy, Debug)]
enum Instructions {
    Scalar,
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
}

impl Backend {
    /// Every backend that runs here, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            Some(Instructions::Scalar),
            Some(Instructions::Portable),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Instructions::Avx2),
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Instructions::Avx512),
        ]
        .into_iter()
        .flatten()
        .map(Self)
    }

    pub fn fastest() -> Self {
        Self::available().last().unwrap_or(Self(Instructions::Portable))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Instructions::Scalar => "scalar",
            Instructions::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(_) => "avx512",
        }
    }
}

#[inline(always)]
fn classify_with(blocks: &[Block], quotes: &mut [[u8; 8]], specials: &mut [[u8; 8]], masks: impl Fn(&Block) -> Masks) {
    let mut escapes = escape::Escapes::default();
    for ((block, quotes), specials) in blocks.iter().zip(quotes).zip(specials) {
        let masks = masks(block);
        let escaped = escapes.next(masks.backslashes);
        *quotes = (masks.quotes & !escaped).to_le_bytes();
        *specials = (masks.backslashes | masks.controls).to_le_bytes();
    }
}

fn scalar(block: &Block) -> Masks {
    let bits = |test: fn(u8) -> bool| block.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(test(byte)));
    Masks { quotes: bits(|b| b == b'"'), backslashes: bits(|b| b == b'\\'), controls: bits(|b| b < 0x20) }
}

#[inline(always)]
fn portable(block: &Block) -> Masks {
    let mut masks = Masks { quotes: 0, backslashes: 0, controls: 0 };
    for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes = u8x16::from(*lane);
        let bits = |matches: u8x16| u64::from(matches.to_bitmask()) << (16 * index);
        masks.quotes |= bits(bytes.simd_eq(u8x16::splat(b'"')));
        masks.backslashes |= bits(bytes.simd_eq(u8x16::splat(b'\\')));
        masks.controls |= bits((bytes & u8x16::splat(0xE0)).simd_eq(u8x16::splat(0)));
    }
    masks
}

/// One bit for each byte of a range of a buffer.
#[derive(Clone, Copy)]
pub struct Bitmap<'a> {
    bits: &'a [u8],
    base: usize,
}

impl Bitmap<'_> {
    /// The first marked position in `from..end`.
    #[inline(always)]
    pub fn find(self, mut from: usize, end: usize) -> Option<usize> {
        while from < end {
            let bit = from - self.base;
            // An unaligned load sees at least 56 bits ahead, wherever the block edges are.
            let word = u64::from_le_bytes(*self.bits.get(bit / 8..)?.first_chunk()?) >> (bit % 8);
            if word != 0 {
                let found = from + word.trailing_zeros() as usize;
                return (found < end).then_some(found);
            }
            from += 56;
        }
        None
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
        Self { backend, covered: 0..0, quotes: Vec::new(), specials: Vec::new() }
    }

    /// Classifies `range` of `text`, which must not start in the middle of an escape.
    pub fn classify(&mut self, text: &Buffer, range: Range<usize>) {
        let count = range.len().div_ceil(64);
        let blocks = &text.padded()[range.start..].as_chunks().0[..count];
        // The extra word lets `Bitmap::find` load eight bytes at the last position.
        if self.quotes.len() <= count {
            self.quotes.resize(count + 1, [0; 8]);
            self.specials.resize(count + 1, [0; 8]);
        }
        let (quotes, specials) = (&mut self.quotes[..], &mut self.specials[..]);
        match self.backend.0 {
            Instructions::Scalar => classify_with(blocks, quotes, specials, scalar),
            Instructions::Portable => classify_with(blocks, quotes, specials, portable),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(cpu) => cpu.classify(blocks, quotes, specials),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(cpu) => cpu.classify(blocks, quotes, specials),
        }
        self.covered = range;
    }

    #[inline]
    pub fn covers(&self, range: &Range<usize>) -> bool {
        self.covered.start <= range.start && range.end <= self.covered.end
    }

    pub fn clear(&mut self) {
        self.covered = 0..0;
    }

    /// Quotes that no backslash escapes.
    #[inline]
    pub fn quotes(&self) -> Bitmap<'_> {
        Bitmap { bits: self.quotes.as_flattened(), base: self.covered.start }
    }

    /// Backslashes and control characters.
    #[inline]
    pub fn specials(&self) -> Bitmap<'_> {
        Bitmap { bits: self.specials.as_flattened(), base: self.covered.start }
    }
}

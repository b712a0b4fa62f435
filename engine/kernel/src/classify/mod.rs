//! Sorting out the bytes of a block of 64 at once, with the best instructions that this CPU has.

mod escape;
mod index;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use index::{Bitmap, Index};

use wide::u8x16;

pub(crate) type Block = [u8; 64];

/// A bit for each byte of a block. Those that a pass doesn't use are not worked out.
pub(crate) struct Masks {
    pub(crate) newlines: u64,
    quotes: u64,
    backslashes: u64,
    controls: u64,
}

/// A loop over blocks, which is compiled once for each instruction set. `run` must be `#[inline(always)]` for that.
pub(crate) trait Pass {
    type Output;

    fn run(self, masks: impl Fn(&Block) -> Masks) -> Self::Output;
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
    /// Every backend that runs here, narrowest first.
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
        let is_slowed = |backend: &Self| match backend.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(cpu) => cpu.lowers_the_clock(),
            _ => false,
        };
        Self::available().filter(|backend| !is_slowed(backend)).last().unwrap_or(Self(Instructions::Portable))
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

    #[inline]
    pub(crate) fn run<P: Pass>(self, pass: P) -> P::Output {
        match self.0 {
            Instructions::Scalar => pass.run(scalar),
            Instructions::Portable => pass.run(portable),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(cpu) => cpu.run(pass),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(cpu) => cpu.run(pass),
        }
    }
}

#[inline(never)]
fn scalar(block: &Block) -> Masks {
    let bits = |test: fn(u8) -> bool| block.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(test(byte)));
    Masks {
        newlines: bits(|b| b == b'\n'),
        quotes: bits(|b| b == b'"'),
        backslashes: bits(|b| b == b'\\'),
        controls: bits(|b| b < 0x20),
    }
}

#[inline(always)]
fn portable(block: &Block) -> Masks {
    let mut masks = Masks { newlines: 0, quotes: 0, backslashes: 0, controls: 0 };
    for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes = u8x16::from(*lane);
        let bits = |matches: u8x16| u64::from(matches.to_bitmask()) << (16 * index);
        masks.newlines |= bits(bytes.simd_eq(u8x16::splat(b'\n')));
        masks.quotes |= bits(bytes.simd_eq(u8x16::splat(b'"')));
        masks.backslashes |= bits(bytes.simd_eq(u8x16::splat(b'\\')));
        masks.controls |= bits((bytes & u8x16::splat(0xE0)).simd_eq(u8x16::splat(0)));
    }
    masks
}

//! The AVX2 and AVX-512 classifiers, chosen at run time.
#![allow(unsafe_code)]

use super::{Block, Masks, classify_with};
use core::arch::x86_64::*;

cpufeatures::new!(has_avx2, "avx2");
cpufeatures::new!(has_avx512, "avx512f", "avx512bw");

/// Proof that this CPU has AVX2.
#[derive(Clone, Copy, Debug)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        has_avx2::get().then_some(Self(()))
    }

    pub(super) fn classify(self, blocks: &[Block], quotes: &mut [[u8; 8]], specials: &mut [[u8; 8]]) {
        // SAFETY: only `detect` makes a value of this type, after it has seen AVX2.
        unsafe { avx2(blocks, quotes, specials) }
    }
}

#[target_feature(enable = "avx2")]
fn avx2(blocks: &[Block], quotes: &mut [[u8; 8]], specials: &mut [[u8; 8]]) {
    classify_with(blocks, quotes, specials, |block| {
        // SAFETY: both types are 64 bytes, and every bit pattern is a valid vector.
        let [low, high] = unsafe { core::mem::transmute::<Block, [__m256i; 2]>(*block) };
        let bits = |low, high| {
            u64::from(_mm256_movemask_epi8(low) as u32) | u64::from(_mm256_movemask_epi8(high) as u32) << 32
        };
        let equal = |half, byte: u8| _mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8));
        let control = |half| _mm256_cmpeq_epi8(_mm256_min_epu8(half, _mm256_set1_epi8(0x1F)), half);
        Masks {
            quotes: bits(equal(low, b'"'), equal(high, b'"')),
            backslashes: bits(equal(low, b'\\'), equal(high, b'\\')),
            controls: bits(control(low), control(high)),
        }
    });
}

/// Proof that this CPU has AVX-512 F and BW.
#[derive(Clone, Copy, Debug)]
pub(super) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        has_avx512::get().then_some(Self(()))
    }

    pub(super) fn classify(self, blocks: &[Block], quotes: &mut [[u8; 8]], specials: &mut [[u8; 8]]) {
        // SAFETY: only `detect` makes a value of this type, after it has seen both extensions.
        unsafe { avx512(blocks, quotes, specials) }
    }
}

#[target_feature(enable = "avx512f,avx512bw")]
fn avx512(blocks: &[Block], quotes: &mut [[u8; 8]], specials: &mut [[u8; 8]]) {
    classify_with(blocks, quotes, specials, |block| {
        // SAFETY: both types are 64 bytes, and every bit pattern is a valid vector.
        let bytes = unsafe { core::mem::transmute::<Block, __m512i>(*block) };
        Masks {
            quotes: _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'"' as i8)),
            backslashes: _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'\\' as i8)),
            controls: _mm512_cmplt_epu8_mask(bytes, _mm512_set1_epi8(0x20)),
        }
    });
}

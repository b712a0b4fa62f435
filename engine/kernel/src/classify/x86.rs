//! The AVX2 and AVX-512 classifiers, chosen at run time.
#![allow(unsafe_code)]

use super::{Block, Masks, Pass};
use core::arch::x86_64::*;

cpufeatures::new!(has_avx2, "avx2", "bmi1", "popcnt");
cpufeatures::new!(has_avx512, "avx512f", "avx512bw", "bmi1", "popcnt");
cpufeatures::new!(has_vbmi2, "avx512vbmi2");

/// Proof that this CPU has AVX2, BMI1 and POPCNT.
#[derive(Clone, Copy, Debug)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        has_avx2::get().then_some(Self(()))
    }

    pub(super) fn run<P: Pass>(self, pass: P) -> P::Output {
        // SAFETY: only `detect` makes a value of this type, after it has seen those extensions.
        unsafe { avx2(pass) }
    }
}

#[target_feature(enable = "avx2,bmi1,popcnt")]
fn avx2<P: Pass>(pass: P) -> P::Output {
    pass.run(|block| {
        // SAFETY: both types are 64 bytes, and every bit pattern is a valid vector.
        let [low, high] = unsafe { core::mem::transmute::<Block, [__m256i; 2]>(*block) };
        let bits = |low, high| {
            u64::from(_mm256_movemask_epi8(low) as u32) | u64::from(_mm256_movemask_epi8(high) as u32) << 32
        };
        let equal = |half, byte: u8| _mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8));
        let control = |half| _mm256_cmpeq_epi8(_mm256_min_epu8(half, _mm256_set1_epi8(0x1F)), half);
        Masks {
            newlines: bits(equal(low, b'\n'), equal(high, b'\n')),
            quotes: bits(equal(low, b'"'), equal(high, b'"')),
            backslashes: bits(equal(low, b'\\'), equal(high, b'\\')),
            controls: bits(control(low), control(high)),
        }
    })
}

/// Proof that this CPU has AVX-512 F and BW, BMI1 and POPCNT.
#[derive(Clone, Copy, Debug)]
pub(super) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        has_avx512::get().then_some(Self(()))
    }

    /// The cores from before VBMI2, such as Skylake, run all code slower for a while after a 512-bit instruction.
    pub(super) fn lowers_the_clock(self) -> bool {
        !has_vbmi2::get()
    }

    pub(super) fn run<P: Pass>(self, pass: P) -> P::Output {
        // SAFETY: only `detect` makes a value of this type, after it has seen those extensions.
        unsafe { avx512(pass) }
    }
}

#[target_feature(enable = "avx512f,avx512bw,bmi1,popcnt")]
fn avx512<P: Pass>(pass: P) -> P::Output {
    pass.run(|block| {
        // SAFETY: both types are 64 bytes, and every bit pattern is a valid vector.
        let bytes = unsafe { core::mem::transmute::<Block, __m512i>(*block) };
        Masks {
            newlines: _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'\n' as i8)),
            quotes: _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'"' as i8)),
            backslashes: _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'\\' as i8)),
            controls: _mm512_cmplt_epu8_mask(bytes, _mm512_set1_epi8(0x20)),
        }
    })
}

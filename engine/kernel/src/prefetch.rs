//! Asking the CPU for memory before it is used.
#![allow(unsafe_code)]

/// This is only a hint, so `address` may lie anywhere.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    core::cfg_select! {
        target_arch = "x86_64" => {
            use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 CPU has SSE, and a prefetch neither faults nor changes memory.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        _ => {
            let _ = address;
        }
    }
}

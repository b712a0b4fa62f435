//! The settings of the system's allocator.
#![allow(unsafe_code)]

/// Has large blocks given back to the system when they are freed.
///
/// By itself, glibc takes each large block that is freed as a sign to keep blocks of that size from then on. After a start
/// among 100,000 files, that holds on to a fifth more memory than is in use. Blocks below this size come and go with
/// each chunk, and are still kept.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn configure() {
    const LARGE_BLOCK: i32 = 2 << 20;
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, LARGE_BLOCK), (libc::M_TRIM_THRESHOLD, 2 * LARGE_BLOCK)] {
        // SAFETY: the call takes two integers, and changes only how later allocations are served.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn configure() {}

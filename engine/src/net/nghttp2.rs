//! What the HTTP/2 client and server both need to call nghttp2.
#![allow(unsafe_code)]

use libnghttp2_sys as ng;
use std::ffi::{CStr, c_int};
use std::{io, slice};

pub(super) type Raw = *mut ng::nghttp2_session;

/// A header, which points into its name and value.
pub(super) fn pair(name: &str, value: &[u8]) -> ng::nghttp2_nv {
    ng::nghttp2_nv {
        name: name.as_ptr().cast_mut(),
        value: value.as_ptr().cast_mut(),
        namelen: name.len(),
        valuelen: value.len(),
        flags: 0,
    }
}

pub(super) fn check(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| {
        // SAFETY: for any code, this is a static string with its terminator.
        let message = unsafe { CStr::from_ptr(ng::nghttp2_strerror(result as c_int)) };
        io::Error::other(format!("HTTP/2: {}", message.to_string_lossy()))
    })
}

/// # Safety
/// Unless `len` is 0, `start` must point to that many bytes, which last for `'a`.
pub(super) unsafe fn bytes<'a>(start: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

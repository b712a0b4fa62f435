//! An HTTP/2 client with one request at a time and no I/O: nghttp2 behind a safe interface.
//!
//! nghttp2 runs its callbacks only inside `mem_send` and `mem_recv`. Each of those calls first makes the
//! [`Exchange`] that it has borrowed the session's user data, so a callback's pointer is valid and unshared.
#![allow(unsafe_code)]

use crate::net::nghttp2::{Raw, bytes, check, pair};
use libnghttp2_sys as ng;
use lograil_kernel::buffer::Buffer;
use std::ffi::{c_int, c_void};
use std::{io, ptr};

const MAX_REPLY_BYTES: usize = 4 << 20;
const REFUSED_STREAM: u32 = 7;

/// A request and its reply. The default one stands for none.
#[derive(Default)]
pub(crate) struct Exchange<'a> {
    stream: i32,
    unsent: [&'a [u8]; 2],
    received: usize,
    /// The trailers are among them.
    headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub(crate) body: Vec<u8>,
    pub(crate) is_answered: bool,
    /// The error code, once the stream has closed.
    pub(crate) closed_with: Option<u32>,
}

impl Exchange<'_> {
    pub(crate) fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(found, _)| found == name.as_bytes()).map(|(_, value)| &value[..])
    }

    /// The server has surely not looked at it, as after a GOAWAY.
    pub(crate) fn was_refused(&self) -> bool {
        !self.is_answered && self.closed_with == Some(REFUSED_STREAM)
    }

    fn keep(&mut self, stream: i32, len: usize, keep: impl FnOnce(&mut Self)) -> c_int {
        self.received += size_of::<(Vec<u8>, Vec<u8>)>() + len;
        if self.received > MAX_REPLY_BYTES {
            return ng::NGHTTP2_ERR_CALLBACK_FAILURE;
        }
        if stream == self.stream {
            keep(self);
        }
        0
    }
}

/// Always holds a live session.
pub(crate) struct Session(*mut ng::nghttp2_session);

impl Session {
    pub(crate) fn new() -> io::Result<Self> {
        let (mut callbacks, mut session) = (ptr::null_mut(), ptr::null_mut());
        let no_push = ng::nghttp2_settings_entry { settings_id: ng::NGHTTP2_SETTINGS_ENABLE_PUSH as i32, value: 0 };
        // SAFETY: each pointer is used only after its constructor succeeded. The session copies the callbacks and
        // the settings.
        unsafe {
            check(ng::nghttp2_session_callbacks_new(&raw mut callbacks) as isize)?;
            ng::nghttp2_session_callbacks_set_on_header_callback(callbacks, Some(on_header));
            ng::nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Some(on_data));
            ng::nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Some(on_frame));
            ng::nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Some(on_close));
            let created = ng::nghttp2_session_client_new(&raw mut session, callbacks, ptr::null_mut());
            ng::nghttp2_session_callbacks_del(callbacks);
            let session = check(created as isize).map(|_| Self(session))?;
            check(ng::nghttp2_submit_settings(session.0, 0, &raw const no_push, 1) as isize)?;
            Ok(session)
        }
    }

    /// It takes none after a GOAWAY, or when the stream numbers have run out.
    pub(crate) fn takes_requests(&mut self) -> bool {
        // SAFETY: the session is live.
        unsafe { ng::nghttp2_session_check_request_allowed(self.0) != 0 }
    }

    /// Queues a request whose body is the two parts together.
    pub(crate) fn request<'a>(
        &mut self,
        headers: &[(String, Vec<u8>)],
        body: [&'a [u8]; 2],
    ) -> io::Result<Exchange<'a>> {
        let pairs: Vec<_> = headers.iter().map(|(name, value)| pair(name, value)).collect();
        let provider =
            ng::nghttp2_data_provider { source: ng::nghttp2_data_source { fd: 0 }, read_callback: Some(read_body) };
        // SAFETY: the session is live. With no flags, nghttp2 only reads the names and values, and copies them and
        // the provider before it returns.
        let stream = unsafe {
            ng::nghttp2_submit_request(
                self.0,
                ptr::null(),
                pairs.as_ptr(),
                pairs.len(),
                &raw const provider,
                ptr::null_mut(),
            )
        };
        check(stream as isize).map(|_| Exchange { stream, unsent: body, ..Exchange::default() })
    }

    /// Appends the next frame that flow control allows. Tells whether there was one.
    pub(crate) fn next_frame(&mut self, exchange: &mut Exchange<'_>, out: &mut Buffer) -> io::Result<bool> {
        let mut frame = ptr::null();
        // SAFETY: the session is live, and the user data is as the module requires. The frame has `len` bytes, which
        // stay until the next call on the session.
        unsafe {
            ng::nghttp2_session_set_user_data(self.0, ptr::from_mut(exchange).cast());
            let len = check(ng::nghttp2_session_mem_send(self.0, &raw mut frame))?;
            out.extend(bytes(frame, len));
            Ok(len > 0)
        }
    }

    pub(crate) fn receive(&mut self, exchange: &mut Exchange<'_>, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the session is live, the user data is as the module requires, and `bytes` is only read.
        let consumed = unsafe {
            ng::nghttp2_session_set_user_data(self.0, ptr::from_mut(exchange).cast());
            ng::nghttp2_session_mem_recv(self.0, bytes.as_ptr(), bytes.len())
        };
        check(consumed).map(drop)
    }

    /// Nothing more can come, because either side has ended the session.
    pub(crate) fn is_over(&mut self) -> bool {
        // SAFETY: the session is live.
        unsafe { ng::nghttp2_session_want_read(self.0) == 0 }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the session is live and is never used again. Deleting it runs no callback.
        unsafe { ng::nghttp2_session_del(self.0) }
    }
}

unsafe extern "C" fn read_body(
    _: Raw,
    stream: i32,
    out: *mut u8,
    room: usize,
    flags: *mut u32,
    _: *mut ng::nghttp2_data_source,
    user: *mut c_void,
) -> isize {
    // SAFETY: see the module's note.
    let exchange = unsafe { &mut *user.cast::<Exchange<'_>>() };
    if stream != exchange.stream {
        return ng::NGHTTP2_ERR_CALLBACK_FAILURE as isize;
    }
    let mut written = 0;
    for part in &mut exchange.unsent {
        let (now, later) = part.split_at(part.len().min(room - written));
        // SAFETY: `out` is nghttp2's own buffer of `room` bytes, and `now` fits in what is left of it.
        unsafe { out.add(written).copy_from_nonoverlapping(now.as_ptr(), now.len()) };
        (*part, written) = (later, written + now.len());
    }
    if exchange.unsent.iter().all(|part| part.is_empty()) {
        // SAFETY: nghttp2 passes valid flags for the callback to change.
        unsafe { *flags |= ng::NGHTTP2_DATA_FLAG_EOF };
    }
    written as isize
}

unsafe extern "C" fn on_header(
    _: Raw,
    frame: *const ng::nghttp2_frame,
    name: *const u8,
    name_len: usize,
    value: *const u8,
    value_len: usize,
    _: u8,
    user: *mut c_void,
) -> c_int {
    // SAFETY: see the module's note. nghttp2 passes valid pointers, and every kind of frame starts with `hd`.
    let (exchange, head, name, value) =
        unsafe { (&mut *user.cast::<Exchange<'_>>(), (*frame).hd, bytes(name, name_len), bytes(value, value_len)) };
    exchange.keep(head.stream_id, name_len + value_len, |exchange| exchange.headers.push((name.into(), value.into())))
}

unsafe extern "C" fn on_data(_: Raw, _: u8, stream: i32, data: *const u8, len: usize, user: *mut c_void) -> c_int {
    // SAFETY: see the module's note. nghttp2 passes `len` valid bytes.
    let (exchange, data) = unsafe { (&mut *user.cast::<Exchange<'_>>(), bytes(data, len)) };
    exchange.keep(stream, len, |exchange| exchange.body.extend(data))
}

unsafe extern "C" fn on_frame(_: Raw, frame: *const ng::nghttp2_frame, user: *mut c_void) -> c_int {
    // SAFETY: see the module's note. nghttp2 passes a valid frame, and every kind starts with `hd`.
    let (exchange, head) = unsafe { (&mut *user.cast::<Exchange<'_>>(), (*frame).hd) };
    let is_content = matches!(head.type_.into(), ng::NGHTTP2_DATA | ng::NGHTTP2_HEADERS);
    exchange.is_answered |=
        is_content && head.stream_id == exchange.stream && u32::from(head.flags) & ng::NGHTTP2_FLAG_END_STREAM != 0;
    0
}

unsafe extern "C" fn on_close(_: Raw, stream: i32, code: u32, user: *mut c_void) -> c_int {
    // SAFETY: see the module's note.
    let exchange = unsafe { &mut *user.cast::<Exchange<'_>>() };
    exchange.keep(stream, 0, |exchange| exchange.closed_with = Some(code))
}

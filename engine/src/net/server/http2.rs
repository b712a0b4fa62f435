//! The server's side of one HTTP/2 connection, with no I/O: nghttp2 behind a safe interface.
//!
//! nghttp2 runs its callbacks only inside `mem_send` and `mem_recv`. Each of those calls first makes the [`Streams`]
//! that it has borrowed the session's user data, so a callback's pointer is valid and unshared.
#![allow(unsafe_code)]

use crate::net::nghttp2::{Raw, bytes, check, pair};
use libnghttp2_sys as ng;
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::{io, ptr};

const MAX_STREAMS: u32 = 16;
/// A client may send this much before it hears from the server, on each stream and in all.
const WINDOW: u32 = 4 << 20;

/// What a client has done on a stream.
pub(crate) enum StreamEvent<'a> {
    Header {
        name: &'a [u8],
        value: &'a [u8],
    },
    EndOfHeaders,
    Data(&'a [u8]),
    EndOfRequest,
    /// The stream is over, perhaps because the client has cancelled it.
    Closed,
}

pub(crate) struct Response {
    pub(crate) headers: Vec<(&'static str, String)>,
    /// The body, and the trailers that follow it. With none, the headers end the stream.
    pub(crate) rest: Option<Rest>,
}

/// What the callbacks work on.
struct Streams<'a> {
    handle: &'a mut dyn FnMut(i32, StreamEvent<'_>),
    unsent: &'a mut HashMap<i32, Rest>,
}

type Rest = (&'static [u8], Vec<(&'static str, String)>);

/// Always holds a live session.
pub(crate) struct Http2Server {
    session: Raw,
    /// What is left to send of each response.
    unsent: HashMap<i32, Rest>,
}

// SAFETY: a session belongs to no thread, and only the one that owns this value calls it.
unsafe impl Send for Http2Server {}

impl Http2Server {
    pub(crate) fn new() -> io::Result<Self> {
        let (mut callbacks, mut session) = (ptr::null_mut(), ptr::null_mut());
        let settings = [
            (ng::NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS),
            (ng::NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW),
        ];
        let settings = settings.map(|(id, value)| ng::nghttp2_settings_entry { settings_id: id as i32, value });
        // SAFETY: each pointer is used only after its constructor succeeded. The session copies the callbacks and
        // the settings.
        unsafe {
            check(ng::nghttp2_session_callbacks_new(&raw mut callbacks) as isize)?;
            ng::nghttp2_session_callbacks_set_on_header_callback(callbacks, Some(on_header));
            ng::nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Some(on_data));
            ng::nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Some(on_frame));
            ng::nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Some(on_close));
            let created = ng::nghttp2_session_server_new(&raw mut session, callbacks, ptr::null_mut());
            ng::nghttp2_session_callbacks_del(callbacks);
            let server = check(created as isize).map(|_| Self { session, unsent: HashMap::new() })?;
            check(ng::nghttp2_submit_settings(session, 0, settings.as_ptr(), settings.len()) as isize)?;
            check(ng::nghttp2_session_set_local_window_size(session, 0, 0, WINDOW as i32) as isize)?;
            Ok(server)
        }
    }

    /// Takes the client's next bytes, and gives those to send it. `handle` gets each event with its stream.
    pub(crate) fn exchange(
        &mut self,
        received: &[u8],
        mut handle: impl FnMut(i32, StreamEvent<'_>),
    ) -> io::Result<Vec<u8>> {
        let (mut streams, mut out, mut frame) =
            (Streams { handle: &mut handle, unsent: &mut self.unsent }, Vec::new(), ptr::null());
        // SAFETY: the session is live, the user data is as the module requires, and `received` is only read. A frame
        // has `len` bytes, which stay until the next call on the session.
        unsafe {
            ng::nghttp2_session_set_user_data(self.session, ptr::from_mut(&mut streams).cast());
            if !received.is_empty() {
                check(ng::nghttp2_session_mem_recv(self.session, received.as_ptr(), received.len()))?;
            }
            while let len @ 1.. = check(ng::nghttp2_session_mem_send(self.session, &raw mut frame))? {
                out.extend_from_slice(bytes(frame, len));
            }
        }
        Ok(out)
    }

    /// Queues the response to a stream that is not closed. The next exchange sends it.
    pub(crate) fn respond(&mut self, stream: i32, response: Response) -> io::Result<()> {
        let pairs: Vec<_> = response.headers.iter().map(|(name, value)| pair(name, value.as_bytes())).collect();
        let provider =
            ng::nghttp2_data_provider { source: ng::nghttp2_data_source { fd: 0 }, read_callback: Some(read_body) };
        let provider = if response.rest.is_some() { &raw const provider } else { ptr::null() };
        self.unsent.extend(response.rest.map(|rest| (stream, rest)));
        // SAFETY: the session is live. With no flags, nghttp2 only reads the names and values, and copies them and
        // the provider before it returns.
        check(unsafe { ng::nghttp2_submit_response(self.session, stream, pairs.as_ptr(), pairs.len(), provider) }
            as isize)
        .map(drop)
    }

    /// Tells the client that no stream after `last` will be looked at, so that it sends those elsewhere.
    pub(crate) fn go_away(&mut self, last: i32) {
        // SAFETY: the session is live, and there is no debug data to read.
        unsafe { ng::nghttp2_submit_goaway(self.session, 0, last, ng::NGHTTP2_NO_ERROR, ptr::null(), 0) };
    }
}

impl Drop for Http2Server {
    fn drop(&mut self) {
        // SAFETY: the session is live and is never used again. Deleting it runs no callback.
        unsafe { ng::nghttp2_session_del(self.session) }
    }
}

unsafe extern "C" fn read_body(
    session: Raw,
    stream: i32,
    out: *mut u8,
    room: usize,
    flags: *mut u32,
    _: *mut ng::nghttp2_data_source,
    user: *mut c_void,
) -> isize {
    // SAFETY: see the module's note.
    let streams = unsafe { &mut *user.cast::<Streams<'_>>() };
    let Some((body, trailers)) = streams.unsent.get_mut(&stream) else {
        return ng::NGHTTP2_ERR_CALLBACK_FAILURE as isize;
    };
    let (now, later) = body.split_at(body.len().min(room));
    *body = later;
    // SAFETY: `out` is nghttp2's own buffer of `room` bytes, and `now` fits in it.
    unsafe { out.copy_from_nonoverlapping(now.as_ptr(), now.len()) };
    if later.is_empty() {
        let pairs: Vec<_> = trailers.iter().map(|(name, value)| pair(name, value.as_bytes())).collect();
        // SAFETY: nghttp2 passes valid flags for the callback to change. It lets this callback submit the trailers,
        // which it copies.
        unsafe {
            *flags |= ng::NGHTTP2_DATA_FLAG_EOF | ng::NGHTTP2_DATA_FLAG_NO_END_STREAM;
            ng::nghttp2_submit_trailer(session, stream, pairs.as_ptr(), pairs.len());
        }
    }
    now.len() as isize
}

/// # Safety
/// `user` must be the user data that a callback was given.
unsafe fn tell(user: *mut c_void, stream: i32, event: StreamEvent<'_>) -> c_int {
    // SAFETY: see the module's note.
    let streams = unsafe { &mut *user.cast::<Streams<'_>>() };
    if let StreamEvent::Closed = event {
        streams.unsent.remove(&stream);
    }
    (streams.handle)(stream, event);
    0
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
    // SAFETY: nghttp2 passes valid pointers, and every kind of frame starts with `hd`.
    unsafe {
        tell(
            user,
            (*frame).hd.stream_id,
            StreamEvent::Header { name: bytes(name, name_len), value: bytes(value, value_len) },
        )
    }
}

unsafe extern "C" fn on_data(_: Raw, _: u8, stream: i32, data: *const u8, len: usize, user: *mut c_void) -> c_int {
    // SAFETY: nghttp2 passes `len` valid bytes.
    unsafe { tell(user, stream, StreamEvent::Data(bytes(data, len))) }
}

unsafe extern "C" fn on_frame(_: Raw, frame: *const ng::nghttp2_frame, user: *mut c_void) -> c_int {
    // SAFETY: nghttp2 passes a valid frame, and every kind starts with `hd`.
    let head = unsafe { (*frame).hd };
    let kind = u32::from(head.type_);
    let is_last = matches!(kind, ng::NGHTTP2_DATA | ng::NGHTTP2_HEADERS)
        && u32::from(head.flags) & ng::NGHTTP2_FLAG_END_STREAM != 0;
    let events = [
        (kind == ng::NGHTTP2_HEADERS).then_some(StreamEvent::EndOfHeaders),
        is_last.then_some(StreamEvent::EndOfRequest),
    ];
    for event in events.into_iter().flatten() {
        // SAFETY: this is a callback, and that is its user data.
        unsafe { tell(user, head.stream_id, event) };
    }
    0
}

unsafe extern "C" fn on_close(_: Raw, stream: i32, _: u32, user: *mut c_void) -> c_int {
    // SAFETY: this is a callback, and that is its user data.
    unsafe { tell(user, stream, StreamEvent::Closed) }
}

//! Loki's push API, in Protocol Buffers.

pub(super) mod entries;
pub(super) mod labels;
mod reply;
pub(super) mod streams;
mod timeline;

use super::net::http::Dialect;
use crate::clock::SECOND;

// Loki's default rules for an entry's time.
const MAX_AGE: i64 = 7 * 24 * 3600 * SECOND;
const MAX_AHEAD: i64 = 600 * SECOND;
/// How far an entry may be behind the newest of its stream.
const MAX_BEHIND: i64 = 3600 * SECOND;

// Field numbers, named after the message that holds them.
const REQUEST_STREAM: u8 = 1;
const STREAM_LABELS: u8 = 1;
const STREAM_ENTRY: u8 = 2;
const ENTRY_TIME: u8 = 1;
const ENTRY_LINE: u8 = 2;
const ENTRY_METADATA: u8 = 3;
const PAIR_NAME: u8 = 1;
const PAIR_VALUE: u8 = 2;

/// One connection keeps each stream in order. A request above a stream's burst limit would never pass.
pub(super) fn push() -> Dialect {
    Dialect {
        content_type: "application/x-protobuf",
        connections: 1,
        max_request_bytes: 1 << 20,
        judge: Box::new(reply::judge),
    }
}

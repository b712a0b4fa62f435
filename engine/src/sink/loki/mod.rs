//! Loki's push API, in Protocol Buffers.

pub(super) mod entries;
pub(super) mod labels;
pub(super) mod streams;

use super::delivery::Verdict;
use super::net::http::{Dialect, Reply};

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
pub(super) const PUSH: Dialect =
    Dialect { content_type: "application/x-protobuf", connections: 1, max_request_bytes: 1 << 20, judge };

fn judge(reply: &Reply<'_>) -> Verdict {
    // Ingestion is blocked for the tenant, and the records were dropped.
    if reply.status == 260 { reply.failure(&reply.body, true) } else { reply.usual_verdict() }
}

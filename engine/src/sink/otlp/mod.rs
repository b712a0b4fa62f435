//! OTLP, over HTTP and gRPC.

#[cfg(feature = "grpc")]
pub(super) mod grpc;
pub(super) mod records;
mod relay;

use super::delivery::Verdict;
use super::net::http::{Dialect, Reply};
use super::net::remote::Remote;
use lograil_kernel::protobuf::{number, single};
use ureq_proto::http::header;

/// Requests in flight, each on a connection of its own.
const CONNECTIONS: usize = 4;
/// gRPC's default limit. Many HTTP receivers have a gRPC hop behind them.
const MAX_REQUEST_BYTES: usize = 4 << 20;

pub(super) const OVER_HTTP: Dialect = Dialect {
    content_type: "application/x-protobuf",
    connections: CONNECTIONS,
    max_request_bytes: MAX_REQUEST_BYTES,
    judge,
};

fn judge(reply: &Reply<'_>) -> Verdict {
    if reply.status.is_success() {
        return verdict_on_response(&reply.body, reply.remote);
    }
    let is_protobuf = reply.header(header::CONTENT_TYPE).is_some_and(|kind| kind.contains("protobuf"));
    let message = if is_protobuf { single(&reply.body, 2) } else { &reply.body };
    reply.failure(message, matches!(reply.status.as_u16(), 429 | 502..=504))
}

/// Reads the partial success in an `ExportLogsServiceResponse`.
fn verdict_on_response(response: &[u8], remote: &Remote) -> Verdict {
    let partial = single(response, 1);
    let records = usize::try_from(number(partial, 1)).unwrap_or(usize::MAX);
    match single(partial, 2) {
        [] if records == 0 => Verdict::Delivered,
        [] => Verdict::PartlyRejected { records, reason: "no reason given".to_owned() },
        message => Verdict::PartlyRejected { records, reason: remote.quote(message) },
    }
}

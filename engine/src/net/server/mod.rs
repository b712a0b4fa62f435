//! Sockets that senders connect to. Nothing here waits.

pub(crate) mod bodies;
pub(crate) mod datagrams;
pub(crate) mod http;
#[cfg(feature = "grpc")]
pub(crate) mod http2;
pub(crate) mod link;
pub(crate) mod port;

use crate::record::otlp::to_lines::Malformed;
use ureq_proto::http::StatusCode;

/// Why a request is not taken. Protocols other than HTTP go by the status too.
#[derive(Debug, PartialEq)]
pub struct Refusal {
    /// The status to answer with.
    pub status: StatusCode,
    /// What to tell the sender.
    pub reason: String,
}

impl From<Malformed> for Refusal {
    fn from(Malformed(reason): Malformed) -> Self {
        Self::malformed(reason)
    }
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub(crate) fn malformed(reason: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub(crate) fn too_large(reason: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
    }

    pub(crate) fn body_over(limit: usize) -> Self {
        Self::too_large(format!("the body is larger than {limit} bytes"))
    }

    /// The sender is to try again.
    pub(crate) fn later(reason: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    }
}

//! What the network outputs share.

pub(super) mod http;
mod http1;
#[cfg(feature = "grpc")]
pub(super) mod http2;
pub(super) mod remote;
pub(super) mod socket;

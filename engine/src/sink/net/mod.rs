//! What the network outputs share.

pub(super) mod http;
#[cfg(feature = "grpc")]
pub(super) mod http2;
pub(super) mod remote;
pub(super) mod socket;

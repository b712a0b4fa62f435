//! Blocking connections to a server.

pub(crate) mod http1;
#[cfg(feature = "grpc")]
pub(crate) mod http2;
pub(crate) mod remote;
pub(crate) mod socket;

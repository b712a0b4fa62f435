//! Sockets and wire formats, for inputs and outputs alike.

pub(crate) mod client;
#[cfg(feature = "kafka")]
pub(crate) mod kafka;
#[cfg(feature = "grpc")]
mod nghttp2;
pub(crate) mod otlp_json;
pub(crate) mod server;
pub(crate) mod tls;

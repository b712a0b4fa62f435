//! Sockets and wire formats, for inputs and outputs alike.

pub(crate) mod client;
pub(crate) mod otlp;
pub(crate) mod server;
pub(crate) mod tls;

//! Listeners. The watcher reads their sockets, and what arrives goes into a spool.

mod connection;
mod connections;
mod datagram_batch;
mod datagrams;
pub(crate) mod frames;
pub(crate) mod inlet;
mod intake;
mod link;
pub(crate) mod otlp;
pub(crate) mod port;
mod reception;
pub(crate) mod requests;
pub(crate) mod terms;

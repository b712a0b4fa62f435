//! From records to bytes, and from bytes to a destination.

pub(crate) mod collate;
pub(crate) mod columns;
pub(crate) mod compress;
mod csv;
pub(crate) mod delivery;
mod otlp;
pub(crate) mod otlp_http;
mod painter;
mod pretty;
pub(crate) mod render;
mod sort;
mod table;
pub(crate) mod writer;

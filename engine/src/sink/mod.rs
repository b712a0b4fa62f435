//! From records to bytes, and from bytes to a destination.

pub(crate) mod collate;
#[cfg(feature = "sql")]
mod columnar;
pub(crate) mod columns;
pub(crate) mod compress;
mod csv;
pub(crate) mod delivery;
mod otlp;
pub(crate) mod otlp_http;
mod painter;
mod pretty;
mod redraw;
pub(crate) mod render;
mod sort;
pub(crate) mod spool;
mod table;
pub(crate) mod writer;

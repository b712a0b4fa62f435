//! From records to bytes, and from bytes to a destination.

pub(crate) mod collate;
#[cfg(feature = "sql")]
mod columnar;
pub(crate) mod columns;
pub(crate) mod compress;
pub(crate) mod csv;
pub(crate) mod delivery;
pub(crate) mod destination;
pub(crate) mod dispatcher;
mod elasticsearch;
pub(crate) mod feed;
mod file;
mod json;
pub(crate) mod kept;
mod lines;
mod loki;
mod net;
mod otlp;
mod painter;
#[cfg(feature = "parquet")]
mod parquet;
mod pretty;
mod redraw;
pub(crate) mod render;
mod request;
mod sort;
mod table;
mod tcp;
mod torn;
pub(crate) mod verdict;
pub(crate) mod writer;

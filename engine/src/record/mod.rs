//! From bytes to records, and from records to fields.

pub(crate) mod attributes;
pub(crate) mod chunk;
pub(crate) mod date_order;
pub(crate) mod dialect;
pub(crate) mod extraction;
pub(crate) mod filter;
pub(crate) mod formats;
pub(crate) mod framing;
mod glance;
pub(crate) mod inheritance;
pub(crate) mod learned;
pub(crate) mod origin;
pub(crate) mod otlp;
pub(crate) mod parser;
pub(crate) mod rate_limit;
pub(crate) mod redaction;
pub(crate) mod selector;
pub(crate) mod senders;
pub(crate) mod times;
pub(crate) mod view;
pub(crate) mod walk;

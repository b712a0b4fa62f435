//! From bytes to records, and from records to fields.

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
pub(crate) mod parser;
pub(crate) mod times;
pub(crate) mod view;
pub(crate) mod walk;

//! From bytes to records, and from records to fields.

pub(crate) mod chunk;
pub(crate) mod extract;
pub(crate) mod framer;
mod glance;
mod grok;
pub(crate) mod inheritance;
mod joiner;
pub(crate) mod parser;
pub(crate) mod times;
pub(crate) mod walk;

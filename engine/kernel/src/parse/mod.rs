//! Parsers for the formats other than JSON.

pub mod container;
pub mod logfmt;
pub mod plain;
pub mod syslog;
pub mod trace;

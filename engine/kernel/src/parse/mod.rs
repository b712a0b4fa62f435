//! Parsers for the formats other than JSON.

pub mod access;
pub mod cef;
pub mod colour;
pub mod container;
pub mod error_log;
pub mod logfmt;
pub mod plain;
pub mod prefix;
pub mod proxy;
mod reader;
pub mod rows;
pub mod syslog;
pub mod trace;

/// What stands in the place of a secret. It is one plain word, and the formats take it for any address or number.
pub const REDACTED: &[u8] = b"REDACTED";

/// Why a parser is tried on a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    /// The user has named the format, so the parser takes whatever it can make sense of.
    Declared,
    /// The line may be of any format, so the parser takes only what is unmistakably its own.
    Guessed,
}

//! Finding where records begin and end, across chunks and rotations.

pub(crate) mod framer;
#[cfg(test)]
mod header_tests;
pub(crate) mod joiner;
pub(crate) mod spool_line;
mod unspool;

//! Finding where records begin and end, across chunks and rotations.

pub(crate) mod framer;
mod joiner;
pub(crate) mod spool_line;
mod unspool;

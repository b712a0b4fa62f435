//! Finding where records begin and end, across chunks and rotations.

mod documents;
pub(crate) mod framer;
pub(crate) mod joiner;
mod multiline;
mod open_record;
pub(crate) mod opening;
pub(crate) mod plan;
mod rows;
pub(crate) mod spool_line;
mod unspool;

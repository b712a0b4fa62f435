//! What is kept in the state directory. Each stored format has a version, and types of its own.

pub(crate) mod checkpoint;
pub(crate) mod disk;
pub(crate) mod rejected;
pub(crate) mod spool;

//! What is kept in the state directory.

pub(crate) mod rejected;
pub(crate) mod snapshot;
pub(crate) mod spool;
pub(crate) mod store;

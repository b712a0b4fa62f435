//! Where each output stands in each source.

pub(crate) mod snapshot;
pub(crate) mod store;

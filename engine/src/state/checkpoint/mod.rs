//! Where each output stands in each source.

pub(crate) mod encoding;
pub(crate) mod snapshot;
pub(crate) mod store;

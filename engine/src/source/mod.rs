//! Finding logs, knowing them again, and reading their bytes.

mod archives;
mod binary;
mod capture;
pub(crate) mod decode;
pub(crate) mod discover;
pub(crate) mod events;
pub(crate) mod fs;
pub(crate) mod generation;
mod handles;
pub(crate) mod identity;
mod labels;
pub(crate) mod locate;
pub(crate) mod net;
pub(crate) mod origin;
pub(crate) mod own;
pub(crate) mod pattern;
mod reconcile;
mod rotation;
mod scheme;
mod sparse;
mod stored;
pub(crate) mod stream;
pub(crate) mod tracker;

/// A path or pipe whose records form one ordered stream, across all its rotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SourceId {
    /// Which of the pipeline's inputs found it. Without following, sources are read in this order.
    pub(crate) input: u32,
    pub(crate) serial: u64,
}

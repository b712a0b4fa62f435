//! Finding log files, and knowing them again through every rotation.

mod binary;
mod discover;
pub(crate) mod events;
pub(crate) mod generation;
mod handles;
pub(crate) mod identity;
mod labels;
pub(crate) mod locate;
mod own;
pub(crate) mod pattern;
pub(crate) mod rotation;
mod scheme;
mod sparse;
pub(crate) mod tracker;

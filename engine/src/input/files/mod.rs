//! Finding log files, and knowing them again through every rotation.

mod binary;
pub(crate) mod calls;
pub(crate) mod directories;
mod discover;
pub(crate) mod events;
pub(crate) mod generation;
pub(crate) mod handles;
pub(crate) mod identity;
mod labels;
pub(crate) mod locate;
pub(crate) mod news;
mod own;
mod paths;
pub(crate) mod pattern;
pub(crate) mod patterns;
pub(crate) mod rotation;
mod scheme;
mod sparse;
pub(crate) mod tracker;

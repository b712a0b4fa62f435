//! Decompressing what is read, and compressing what is sent.

mod archives;
pub(crate) mod codec;
pub(crate) mod coding;
pub(crate) mod zstd;

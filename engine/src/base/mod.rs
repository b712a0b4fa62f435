//! What every other layer builds on. Nothing here knows of a kind of input or output.

pub(crate) mod acknowledgements;
pub(crate) mod budget;
pub(crate) mod clock;
pub(crate) mod compression;
pub(crate) mod counters;
pub(crate) mod error;
pub(crate) mod fs;
pub(crate) mod identity;
pub(crate) mod notice;
pub(crate) mod orders;
pub(crate) mod output_state;
pub(crate) mod pool;
pub(crate) mod regex;
pub(crate) mod report;
pub(crate) mod sync;

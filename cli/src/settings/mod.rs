//! From what the user wrote to the engine's description of a run.
//!
//! Flags and configs are both read into a [`document::Document`], which remembers where each value stood.
//! [`describe::run`] then applies each value by its entry in the table of [`flags`].

pub(crate) mod command_line;
pub(crate) mod config;
pub(crate) mod describe;
pub(crate) mod document;
pub(crate) mod drafts;
mod flag;
mod flags;
pub(crate) mod help;
mod otel;
mod proxy;
#[cfg(test)]
mod reference;
mod values;
mod variables;

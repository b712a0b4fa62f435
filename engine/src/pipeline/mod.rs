//! The threads of a run, and the state machines that decide what they do.

pub(crate) mod channel;
mod checkpoints;
pub(crate) mod control;
pub(crate) mod coordinator;
mod engine;
pub(crate) mod in_flight;
pub(crate) mod job;
mod lane;
mod lanes;
pub(crate) mod mailbox;
mod output_plan;
pub(crate) mod plan;
pub(crate) mod pool;
mod prepare;
mod rendering;
mod replay;
mod running;
pub(crate) mod scanner;
mod stages;
mod threads;
mod turnstile;
mod watcher;

pub use engine::{Engine, Handle};

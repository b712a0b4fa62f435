//! The threads of a run, and the state machines that decide what they do.
//!
//! | State machine | Decides | Its thread is in |
//! |---|---|---|
//! | [`supervisor`] | Which pipelines run, through reloads and a stop | [`watcher`] |
//! | [`pipeline`], [`coordinator`], [`lanes`] | What to read next, and what to save | [`watcher`] |
//! | [`scanner`] | What a chunk comes to | [`threads`] |
//! | [`encoder`] | What goes into each payload | [`threads`] |
//! | [`writer`] | What to send, retry, hold and reject | [`threads`] |

pub(crate) mod coordinator;
pub(crate) mod encoder;
mod engine;
pub(crate) mod host;
pub(crate) mod job;
mod lanes;
pub(crate) mod live;
pub(crate) mod mailbox;
mod pipeline;
pub(crate) mod plan;
pub(crate) mod prepare;
pub(crate) mod reload;
mod replay;
pub(crate) mod scanner;
mod spawner;
pub(crate) mod supervisor;
mod threads;
mod turnstile;
mod watcher;
pub(crate) mod writer;

pub use engine::{Engine, Handle};

//! The threads of a run, and the state machines that decide what they do.
//!
//! | State machine | Decides | Its thread is in |
//! |---|---|---|
//! | [`supervisor`] | Which pipelines run, through reloads and a stop | [`watcher`] |
//! | [`pipeline`], [`coordinator`], [`lanes`] | What to read next, and what to save | [`watcher`] |
//! | [`tracker`](crate::input::files::tracker) | Which files there are | [`tracker_thread`] |
//! | [`scanner`] | What a chunk comes to | [`scanner_threads`] |
//! | [`encoder`] | What goes into each payload | [`threads`] |
//! | [`writer`] | What to send, retry, hold and reject | [`threads`] |

mod catalog;
pub(crate) mod coordinator;
mod descriptors;
pub(crate) mod encoder;
mod engine;
mod hangs;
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
mod scanner_threads;
mod spawner;
pub(crate) mod supervisor;
mod threads;
mod tracker_thread;
mod turnstile;
mod watcher;
pub(crate) mod writer;

pub use engine::{Engine, Handle};

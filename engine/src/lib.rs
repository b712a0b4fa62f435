//! Follows logs, filters and reshapes them, and shows or ships the result, on plain threads.
//!
//! ```no_run
//! use lograil_engine::{Engine, Input, Output, Pipeline, Settings, Target};
//!
//! let mut pipeline = Pipeline::default();
//! pipeline.inputs.push(Input::Path("/var/log/app/*.log".into()));
//! pipeline.matches.push("ERROR".into());
//! pipeline.outputs.push(Output::new(Target::Otlp("http://127.0.0.1:4318".into())));
//!
//! let engine = Engine::start(&[pipeline], &Settings::default())?;
//! let report = engine.wait(|notice| eprintln!("{notice}"))?;
//! println!("{} records delivered", report.outputs[0].delivered);
//! # Ok::<(), lograil_engine::Error>(())
//! ```

// The stages keep their hooks for queries in a build that has none.
#![cfg_attr(not(feature = "sql"), allow(dead_code))]

mod clock;
mod counters;
mod description;
mod error;
mod filter;
mod format;
mod notice;
mod pem;
mod pipeline;
mod query;
mod report;
#[cfg(test)]
mod simulation;
mod sink;
mod source;
mod state;

pub use description::{
    Compression, Format, Framing, Input, Layout, Listener, Multiline, Output, Pinning, Pipeline, Protocol, Settings,
    Start, Target, Terminal,
};
pub use error::Error;
pub use notice::Notice;
pub use pipeline::{Engine, Handle};
pub use report::{FileReport, ListenerReport, OutputReport, Report, StageReport};

#[doc(hidden)]
pub mod internals;

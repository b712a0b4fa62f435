//! Follows logs, filters and reshapes them, and shows or ships the result, on plain threads.
//!
//! The engine never prints, exits or handles signals, and has no global state, so a process can run several.
//! [`Source`] and [`Sink`] connect it to a program's own data.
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

// The stages keep their hooks for what a build leaves out.
#![cfg_attr(not(all(feature = "sql", feature = "grpc")), allow(dead_code))]

mod clock;
mod counters;
mod description;
mod error;
mod filter;
mod format;
mod notice;
mod pipeline;
mod query;
mod report;
#[cfg(test)]
mod simulation;
mod sink;
mod source;
mod state;
mod tls;
mod zstd;

pub use description::{
    Compression, Format, Framing, Input, Layout, Listener, Multiline, Output, Pinning, Pipeline, Protocol, Settings,
    Sink, Source, Start, Target, Terminal,
};
pub use error::Error;
pub use notice::Notice;
pub use pipeline::{Engine, Handle};
pub use report::{FileReport, ListenerReport, OutputReport, Progress, Report, StageReport};

#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;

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
#![cfg_attr(not(all(feature = "sql", feature = "grpc", feature = "journal", feature = "kubernetes")), allow(dead_code))]
#![deny(missing_docs)]

// A module imports only from those above it, and `query`, `input` and `output` not from each other.
mod base;

mod config;

mod record;

mod net;

mod state;

mod input;
mod output;
mod query;

mod runtime;

#[cfg(test)]
mod simulation;

pub use base::error::Error;
pub use base::notice::Notice;
pub use base::report::{FileReport, ListenerReport, OutputReport, Progress, Report, StageReport};
pub use config::{
    Compression, CredentialService, Format, Framing, Input, InputOptions, Journal, Kafka, Kubernetes, Layout, Listener,
    Mask, Multiline, Output, Pinning, Pipeline, Protocol, Pulled, PulledRecords, Puller, RateLimit, Schema, Settings,
    Sink, SinkBatch, SinkOrigin, Source, Start, Summary, Target, Terminal,
};
pub use runtime::{Engine, Handle};

/// What the `lograil` command shares with the engine. It is not part of the API, and anything here may change.
#[doc(hidden)]
pub mod command {
    pub use crate::config::{ListenerSetting, OutputSetting, TargetKind};
    pub use crate::net::server::Refusal;
    pub use crate::net::server::http::{HttpEvent, HttpServer};
    pub use crate::record::times::read_pasted_time;
    pub use lograil_kernel::level::Level;
    pub use ureq_proto::http;
}

#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;

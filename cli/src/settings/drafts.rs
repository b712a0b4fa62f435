//! What flags write their values into.

use super::values;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use lograil_engine::{InputOptions, Kubernetes, Pipeline, Settings, Summary};
use std::mem::discriminant;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

/// What the command is to do, other than run.
#[derive(Default)]
pub(crate) struct Actions {
    pub(crate) print: Option<Manual>,
    pub(crate) config: Option<PathBuf>,
    pub(crate) check: bool,
    pub(crate) print_config: bool,
    pub(crate) replay_rejected: bool,
}

/// A text about lograil itself.
#[derive(Clone, Copy)]
pub(crate) enum Manual {
    Help,
    Version,
    ManPage,
    Bash,
    Zsh,
    Fish,
}

/// Everything that a run needs.
#[derive(Default)]
pub(crate) struct Run {
    pub(crate) pipelines: Vec<Pipeline>,
    pub(crate) settings: Settings,
    pub(crate) stats: bool,
    pub(crate) admin: Option<SocketAddr>,
}

/// A pipeline, and the values that can be applied only once all its flags have been read.
#[derive(Default)]
pub(crate) struct PipelineDraft {
    pub(crate) pipeline: Pipeline,
    pub(crate) reading: InputOptions,
    /// It is set if a flag has said whether to follow.
    pub(crate) follow: Option<bool>,
    pub(crate) summary: Option<Summary>,
    pub(crate) watches_pods: bool,
    pub(crate) kubernetes: Kubernetes,
    /// The least level to keep.
    pub(crate) level: Option<&'static str>,
    pub(crate) before: Option<usize>,
    pub(crate) after: Option<usize>,
    pub(crate) context: usize,
    /// Ages and times of day count from here.
    pub(crate) now: Timestamp,
}

impl PipelineDraft {
    pub(crate) fn sum_up(&mut self, summary: Option<Summary>) -> Result<(), String> {
        self.summary = match (self.summary, summary) {
            (known, None) | (known @ Some(Summary::Patterns { .. }), Some(Summary::Patterns { new_since: None })) => {
                known
            }
            (Some(known), Some(new)) if discriminant(&known) != discriminant(&new) => {
                return Err("give only one of describe, histogram, patterns and count".to_owned());
            }
            (_, new) => new,
        };
        Ok(())
    }

    pub(crate) fn time(&self, text: &str, start: Option<SystemTime>) -> Result<SystemTime, String> {
        // The engine reports a zone that doesn't exist.
        let named = |name: &str| jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok();
        let zone = self.reading.time_zone.as_deref().and_then(named).unwrap_or_else(TimeZone::system);
        values::time(text, &zone, self.now, start)
    }
}

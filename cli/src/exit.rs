//! Exit statuses, and the failures that lead to them.

use crate::settings::document::{Document, Fault};
use lograil_engine::{Error, Report};

pub(crate) const SUCCESS: u8 = 0;
const SOURCE_FAILED: u8 = 2;
const USAGE: u8 = 64;
const INTERNAL: u8 = 70;
pub(crate) const OUTPUT_FAILED: u8 = 74;

/// In a build that does not unwind, a panic never reaches the engine. It still ends the run with the usual status.
pub(crate) fn end_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(INTERNAL.into());
    }));
}

/// Why the command can't do what it was asked.
pub(crate) struct Failure {
    pub(crate) status: u8,
    pub(crate) message: String,
}

impl Failure {
    /// A mistake in the flags or the config.
    pub(crate) fn usage(fault: Fault, document: &Document) -> Self {
        Self { status: USAGE, message: document.explain(fault) }
    }

    /// An error of the engine, in terms of the flags or the config that led to it.
    pub(crate) fn of(error: Error, document: &Document) -> Self {
        let (status, advice) = match &error {
            Error::Invalid { setting, reason, pipeline, item, .. } => {
                return Self::usage(document.blame(setting, reason, *pipeline, *item), document);
            }
            Error::Listen { .. } => (SOURCE_FAILED, ""),
            Error::Panicked(_) => (INTERNAL, ""),
            Error::QueryMemory { .. } => (OUTPUT_FAILED, "; --query-memory raises that"),
            _ => (OUTPUT_FAILED, ""),
        };
        Self { status, message: format!("{error}{advice}") }
    }
}

/// The status of a run that came to its end.
pub(crate) fn status(report: &Report) -> u8 {
    if report.state_failed || report.outputs.iter().any(|output| output.failed || output.rejected > 0) {
        OUTPUT_FAILED
    } else if report.source_failed {
        SOURCE_FAILED
    } else {
        SUCCESS
    }
}

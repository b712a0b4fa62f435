//! Why a run could not start, or broke off.

use std::io;
use std::path::PathBuf;

/// Why a run could not start, or broke off.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description asks for something that can't be done.
    #[error("{reason}")]
    #[non_exhaustive]
    Invalid {
        /// The name of the field that is at fault.
        setting: &'static str,
        /// What is wrong with it.
        reason: String,
        /// The index of its pipeline, if it belongs to one.
        pipeline: Option<usize>,
        /// The index of its input or output, if it belongs to one.
        item: Option<usize>,
    },
    /// A port can't be bound, and there is no other source or this is a reload.
    #[error("cannot listen on {listener}: {error}")]
    #[non_exhaustive]
    Listen {
        /// The listener's name.
        listener: String,
        /// The system's error.
        error: io::Error,
    },
    /// The run has ended or is stopping, so it can't be reloaded.
    #[error("the run is ending")]
    Ending,
    /// Another run holds the lock on this state directory.
    #[error("the state directory {} is in use by another process", .0.display())]
    StateLocked(PathBuf),
    /// A later release has written to the state directory.
    #[error("{} has format version {version}, which only a newer lograil can read", path.display())]
    #[non_exhaustive]
    StateTooNew {
        /// The file that it wrote.
        path: PathBuf,
        /// The version of that file's format.
        version: u32,
    },
    /// The state directory can't be made or read.
    #[error("cannot use the state directory {}: {error}", path.display())]
    #[non_exhaustive]
    State {
        /// The directory, or the part of it that is at fault.
        path: PathBuf,
        /// The system's error.
        error: io::Error,
    },
    /// The system has refused something that the run needs.
    #[error("cannot {action}: {error}")]
    System {
        /// What was being done, as in `start a thread`.
        action: &'static str,
        /// The system's error.
        error: io::Error,
    },
    /// An output's file can't be opened.
    #[error("cannot open {output}: {error}")]
    #[non_exhaustive]
    Output {
        /// The output's name.
        output: String,
        /// The system's error.
        error: io::Error,
    },
    /// A query has more to keep than [`Settings::query_memory`](crate::Settings::query_memory) allows.
    #[error("the query needs more than its {limit} bytes of memory")]
    #[non_exhaustive]
    QueryMemory {
        /// The limit in bytes.
        limit: usize,
    },
    /// The thread of this name has panicked, in lograil or in an embedder's source or sink.
    #[error("the thread {0} panicked")]
    Panicked(String),
}

impl Error {
    pub(crate) fn invalid(setting: &'static str, reason: impl ToString) -> Self {
        Self::Invalid { setting, reason: reason.to_string(), pipeline: None, item: None }
    }

    pub(crate) fn in_pipeline(mut self, index: usize) -> Self {
        if let Self::Invalid { pipeline, .. } = &mut self {
            *pipeline = Some(index);
        }
        self
    }

    pub(crate) fn in_item(mut self, index: usize) -> Self {
        if let Self::Invalid { item, .. } = &mut self {
            *item = Some(index);
        }
        self
    }

    pub(crate) fn left_out(setting: &'static str, feature: &str) -> Self {
        Self::invalid(setting, lacks(feature))
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::System { action, error }
    }
}

pub(crate) fn lacks(feature: &str) -> String {
    format!("this build lacks the feature {feature:?}")
}

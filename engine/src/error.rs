//! Why a run could not start, or broke off.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description asks for something that can't be done. `setting` is the field that is at fault. Where that
    /// is known, `pipeline` is the index of its pipeline, and `item` that of its input or output.
    #[error("{reason}")]
    #[non_exhaustive]
    Invalid { setting: &'static str, reason: String, pipeline: Option<usize>, item: Option<usize> },
    #[error("cannot listen on {listener}: {error}")]
    #[non_exhaustive]
    Listen { listener: String, error: io::Error },
    #[error("the run is ending")]
    Ending,
    #[error("the state directory {} is in use by another process", .0.display())]
    StateLocked(PathBuf),
    #[error("{} has format version {version}, which only a newer lograil can read", path.display())]
    #[non_exhaustive]
    StateTooNew { path: PathBuf, version: u32 },
    #[error("cannot use the state directory {}: {error}", path.display())]
    #[non_exhaustive]
    State { path: PathBuf, error: io::Error },
    #[error("cannot {action}: {error}")]
    System { action: &'static str, error: io::Error },
    #[error("cannot open {output}: {error}")]
    #[non_exhaustive]
    Output { output: String, error: io::Error },
    #[error("the query needs more than its {limit} bytes of memory")]
    #[non_exhaustive]
    QueryMemory { limit: usize },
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

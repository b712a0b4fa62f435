//! The types of columns, and how all the files of an archive come to agree on them.

use crate::base::sync::lock;
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::{Condvar, Mutex};

/// The key of the payload in which a file proposes its columns.
pub(in crate::output) const PROPOSAL: &str = "columns";
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::output) enum ColumnType {
    Boolean,
    Integer,
    Float,
    Text,
    Time,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::output) struct Column {
    pub(in crate::output) name: String,
    #[serde(rename = "type")]
    pub(in crate::output) kind: ColumnType,
}

/// The list that is kept beside an archive's files. Columns are only ever added to it.
#[derive(Serialize, Deserialize)]
pub(in crate::output) struct ColumnList {
    version: u32,
    columns: Vec<Column>,
}

impl ColumnList {
    pub(in crate::output) fn new(columns: Vec<Column>) -> Self {
        Self { version: FORMAT_VERSION, columns }
    }

    pub(in crate::output) fn parse(stored: &[u8]) -> io::Result<Self> {
        let list: Self = serde_json::from_slice(stored)
            .map_err(|error| io::Error::other(format!("the archive's list of columns is damaged: {error}")))?;
        match list.version {
            FORMAT_VERSION => Ok(list),
            _ => Err(io::Error::other("the archive's list of columns was written by a later lograil")),
        }
    }

    pub(in crate::output) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("names and types are plain JSON")
    }

    /// Adds the columns that it lacks and has room for, and tells whether there were any.
    pub(in crate::output) fn adopt(&mut self, proposed: &Self) -> bool {
        let before = self.columns.len();
        for column in &proposed.columns {
            if has_place_for(&self.columns, &column.name) {
                self.columns.push(column.clone());
            }
        }
        self.columns.len() > before
    }
}

/// Spark and Trino take two names that differ only in letter case for one.
pub(super) fn has_place_for(columns: &[Column], name: &str) -> bool {
    let lowercase = name.to_lowercase();
    columns.len() < super::columns::MAX_COLUMNS && columns.iter().all(|column| column.name.to_lowercase() != lowercase)
}

/// Where an output's encoders learn which columns the archive has. Its writer asks the archive, since that may fail for a while.
#[derive(Default)]
pub(in crate::output) struct ColumnAgreement {
    state: Mutex<AgreementState>,
    has_changed: Condvar,
}

#[derive(Default)]
struct AgreementState {
    columns: Vec<Column>,
    proposals: u64,
    answers: u64,
}

impl ColumnAgreement {
    /// Gives the body of a proposal, if the archive may lack some of these columns.
    #[cfg(feature = "parquet")]
    pub(super) fn propose(&self, wanted: &[Column]) -> Option<Vec<u8>> {
        let mut state = lock(&self.state);
        let has_news = wanted.iter().any(|column| has_place_for(&state.columns, &column.name));
        state.proposals += u64::from(has_news);
        has_news.then(|| ColumnList::new(wanted.to_vec()).to_bytes())
    }

    #[cfg(feature = "parquet")]
    pub(super) fn proposals(&self) -> u64 {
        lock(&self.state).proposals
    }

    /// Waits until this many proposals have been answered, and gives the archive's columns.
    #[cfg(feature = "parquet")]
    pub(super) fn wait_for(&self, proposals: u64) -> Vec<Column> {
        let state = self.has_changed.wait_while(lock(&self.state), |state| state.answers < proposals);
        state.unwrap_or_else(std::sync::PoisonError::into_inner).columns.clone()
    }

    /// Takes what the archive has after the oldest open proposal.
    pub(in crate::output) fn answer(&self, list: ColumnList) {
        let mut state = lock(&self.state);
        (state.columns, state.answers) = (list.columns, state.answers.saturating_add(1));
        self.has_changed.notify_all();
    }

    /// Ends all waiting, because nothing more will be written.
    pub(in crate::output) fn give_up(&self) {
        lock(&self.state).answers = u64::MAX;
        self.has_changed.notify_all();
    }
}

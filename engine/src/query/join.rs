//! Joining rows to a table, which is read again when its file changes.

use super::budget::Budget;
use super::evaluate::Evaluator;
use super::frame::Frame;
use super::graph::{Graph, Id};
use super::index::Index;
use super::keys::key_of;
use super::passage::{Expansion, PIECE_BYTES};
use super::plan::Query;
use super::stages::{FRAME_ROWS, Tally};
use super::table::{TableFile, Version, version};
use super::vector::Vector;
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::sync::lock;
use lograil_kernel::buffer::Buffer;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

pub(super) struct Join {
    path: PathBuf,
    /// The names by which the header is found when the file is read again.
    key_names: Vec<String>,
    /// The table's columns at the start, with their slots.
    columns: Vec<(String, Id)>,
    /// What must be equal: the row's side, then the table's.
    keys: Vec<[Id; 2]>,
    /// What else must hold.
    condition: Option<Id>,
    kind: JoinKind,
    state: Mutex<State>,
    /// It is outside the lock, which is held for as long as a table is read.
    fan_out: AtomicUsize,
}

struct State {
    /// The last that was tried, good or bad.
    version: Version,
    /// The file that was read for binding, until it is indexed.
    unindexed: Option<TableFile>,
    index: Arc<Index>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JoinKind {
    Inner,
    /// A row with no match is kept, with nulls for the table's columns.
    Left,
}

impl Join {
    /// The text of `file` must have been added to the query's budget.
    pub(super) fn new(
        file: TableFile,
        columns: Vec<(String, Id)>,
        keys: Vec<[Id; 2]>,
        condition: Option<Id>,
        kind: JoinKind,
    ) -> Self {
        let (path, key_names) = (file.path.clone(), file.key_names.clone());
        let state = Mutex::new(State { version: file.version, unindexed: Some(file), index: Arc::default() });
        Self { path, key_names, columns, keys, condition, kind, state, fan_out: AtomicUsize::new(1) }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = Id> {
        self.keys.iter().flatten().copied().chain(self.condition)
    }

    pub(super) fn fills(&self, id: Id) -> bool {
        self.columns.iter().any(|(_, slot)| *slot == id)
    }

    /// The most rows that it makes of one, with the table as it was last read.
    pub(super) fn fan_out(&self) -> usize {
        self.fan_out.load(Relaxed)
    }

    /// Indexes the table that was read for binding.
    pub(super) fn prepare(&self, query: &Query, keep: &[Id]) -> Result<(), Error> {
        let mut state = lock(&self.state);
        let file = state.unindexed.take().expect("a join is prepared once");
        query.budget.remove_table(file.memory());
        self.load(&mut state, file, query, keep).map_err(|reason| Error::invalid("tables", reason))
    }

    /// Replaces the index with that of `file`, unless that fails.
    fn load(&self, state: &mut State, file: TableFile, query: &Query, keep: &[Id]) -> Result<(), String> {
        let version = file.version;
        let index = self.index(file, &query.graph, keep, query.settings.started, &query.budget)?;
        query.budget.remove_table(state.index.memory());
        query.budget.add_table(index.memory());
        self.fan_out.store(index.most_matches.max(1), Relaxed);
        state.version = version;
        state.index = Arc::new(index);
        Ok(())
    }

    fn index(
        &self,
        file: TableFile,
        graph: &Arc<Graph>,
        keep: &[Id],
        now: i64,
        budget: &Budget,
    ) -> Result<Index, String> {
        let needs = graph.needs(self.inputs().chain(keep.iter().copied()), &[]);
        let used = self.columns.iter().filter(|(_, id)| needs.contains(id));
        let (names, slots): (Vec<&str>, Vec<Id>) = used.map(|(name, id)| (name.as_str(), *id)).unzip();
        let (rows, columns) = file.into_columns(&names, budget)?;
        let keys: Vec<Id> = self.keys.iter().map(|[_, tables]| *tables).collect();
        Index::new((rows, slots.into_iter().zip(columns).collect()), &keys, &mut Evaluator::new(graph, now), budget)
            .map_err(|reason| format!("{}: {reason}", self.path.display()))
    }

    fn current(&self, query: &Query, keep: &[Id], notifier: &Notifier) -> Arc<Index> {
        let mut state = lock(&self.state);
        let metadata = self.path.metadata();
        let found = metadata.as_ref().map_or(Version::default(), version);
        // A pipe can be read only once.
        if metadata.map_or(true, |metadata| metadata.is_file()) && std::mem::replace(&mut state.version, found) != found
        {
            let file = TableFile::read(&self.path, &self.key_names, query.settings.parser.backend, &query.budget);
            if let Err(reason) = file.and_then(|file| self.load(&mut state, file, query, keep)) {
                notifier.tell(Notice::TableKept { reason });
            }
        }
        state.index.clone()
    }

    /// Starts to join the rows of `frame`. `keep` are the vectors that later steps need.
    pub(super) fn start(
        self: &Arc<Self>,
        mut frame: Frame,
        keep: &[Id],
        query: &Query,
        evaluator: &mut Evaluator,
        notifier: &Notifier,
    ) -> Pairing {
        let index = self.current(query, keep, notifier);
        let keys = evaluator.evaluate_all(self.keys.iter().map(|[own, _]| *own), &mut frame);
        let repeated = frame.vectors.values().filter(|_| index.most_matches > 1);
        let pair_bytes = index.widest_row + repeated.map(Vector::longest_text).sum::<usize>();
        let piece_rows = (PIECE_BYTES / pair_bytes.max(1)).clamp(1, FRAME_ROWS.max(frame.len()));
        Pairing { join: self.clone(), index, frame, keys, piece_rows, next_row: 0, matches: 0..0, settled: 0 }
    }
}

/// A row of the frame, and a row of the table unless it has no match.
type Pair = (u32, Option<u32>);

/// A frame that is being joined.
pub(super) struct Pairing {
    join: Arc<Join>,
    index: Arc<Index>,
    frame: Frame,
    keys: Vec<Vector>,
    piece_rows: usize,
    /// The first row that has not been looked up.
    next_row: u32,
    /// What is left of the matches of the row before it.
    matches: Range<usize>,
    /// Each row before this one has given a row of the result, or has been counted as dropped.
    settled: u32,
}

impl Expansion for Pairing {
    fn is_done(&self) -> bool {
        self.next_row as usize == self.frame.len() && self.matches.is_empty()
    }

    fn unsettled_rows(&self) -> usize {
        self.frame.len() - self.settled as usize
    }

    fn next_piece(&mut self, keep: &[Id], evaluator: &mut Evaluator, tally: &mut Tally) -> Frame {
        let mut matches = self.next_candidates();
        if let Some(condition) = self.join.condition.filter(|_| !matches.is_empty()) {
            let needs = evaluator.graph.needs([condition], &Vec::from_iter(self.frame.vectors.keys().copied()));
            let passing = evaluator.rows_where(condition, &mut self.pair_up(&matches, &needs));
            matches = passing.into_iter().map(|place| matches[place as usize]).collect();
        }
        let mut pairs = Vec::with_capacity(matches.len());
        for pair in matches {
            self.settle_unmatched(pair.0, &mut pairs, tally);
            tally.repeated += usize::from(pair.0 < self.settled);
            self.settled = pair.0 + 1;
            pairs.push(pair);
        }
        // A row with candidates left may still find a match in the next piece.
        self.settle_unmatched(self.next_row - u32::from(!self.matches.is_empty()), &mut pairs, tally);
        self.pair_up(&pairs, keep)
    }
}

impl Pairing {
    /// The next pairs whose keys are equal.
    fn next_candidates(&mut self) -> Vec<Pair> {
        let (mut candidates, mut key) = (Vec::new(), Buffer::default());
        // A row with no candidate takes room too, as a left join makes a row of it.
        let mut room = self.piece_rows;
        while room > 0 && !self.is_done() {
            if self.matches.is_empty() {
                key_of(&self.keys, self.next_row as usize, &mut key);
                self.matches = self.index.find(&key);
                self.next_row += 1;
            }
            let count = self.matches.len().min(room);
            let places = self.matches.by_ref().take(count);
            candidates.extend(places.map(|place| (self.next_row - 1, Some(self.index.row(place)))));
            room -= count.max(1);
        }
        candidates
    }

    /// The rows before `end` that are not settled have no match.
    #[inline]
    fn settle_unmatched(&mut self, end: u32, pairs: &mut Vec<Pair>, tally: &mut Tally) {
        let unmatched = self.settled..end;
        self.settled = self.settled.max(end);
        match self.join.kind {
            JoinKind::Inner => tally.dropped += unmatched.len(),
            JoinKind::Left => pairs.extend(unmatched.map(|row| (row, None))),
        }
    }

    fn pair_up(&self, pairs: &[Pair], keep: &[Id]) -> Frame {
        let mut joined = self.frame.take(pairs.iter().map(|pair| pair.0).collect(), keep);
        for (id, column) in self.index.columns.iter().filter(|(id, _)| keep.contains(id)) {
            joined.vectors.insert(*id, column.take(pairs.iter().map(|pair| pair.1)));
        }
        joined
    }
}

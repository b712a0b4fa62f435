//! Joining rows to a table, which is read again when its file changes.

use super::QuerySettings;
use super::evaluate::Evaluator;
use super::frame::Frame;
use super::graph::{Graph, Id};
use super::keys::{KeySet, key_of};
use super::stages::{FRAME_ROWS, Tally, over_budget};
use super::table::{Table, Version, version};
use super::value::Value;
use super::vector::Vector;
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::sync::lock;
use arrow_array::UInt32Array;
use lograil_kernel::buffer::Buffer;
use std::sync::{Arc, Mutex};

/// About what a row of the result takes, with a few columns.
const PAIR_BYTES: usize = 160;

pub(super) struct Join {
    /// The table's columns at the start, with their slots.
    columns: Vec<(String, Id)>,
    /// What must be equal: the row's side, then the table's.
    keys: Vec<[Id; 2]>,
    /// What else must hold.
    condition: Option<Id>,
    kind: JoinKind,
    state: Mutex<State>,
}

struct State {
    /// Its version is the last that was tried, good or bad.
    table: Table,
    index: Arc<Index>,
}

#[derive(Default)]
struct Index {
    rows: usize,
    vectors: Vec<(Id, Vector)>,
    keys: KeySet,
    /// The rows of the table that have each key, at that key's number.
    matches: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JoinKind {
    Inner,
    /// A row with no match is kept, with nulls for the table's columns.
    Left,
}

impl Join {
    pub(super) fn new(
        table: Table,
        columns: Vec<(String, Id)>,
        keys: Vec<[Id; 2]>,
        condition: Option<Id>,
        kind: JoinKind,
    ) -> Self {
        Self { columns, keys, condition, kind, state: Mutex::new(State { table, index: Arc::default() }) }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = Id> {
        self.keys.iter().flatten().copied().chain(self.condition)
    }

    pub(super) fn fills(&self, id: Id) -> bool {
        self.columns.iter().any(|(_, slot)| *slot == id)
    }

    /// Indexes the table that was read for binding.
    pub(super) fn prepare(&self, graph: &Arc<Graph>, keep: &[Id], settings: &QuerySettings) -> Result<(), Error> {
        let mut state = lock(&self.state);
        state.index =
            self.index(&state.table, graph, keep, settings).map_err(|reason| Error::invalid("tables", reason))?;
        Ok(())
    }

    fn index(
        &self,
        table: &Table,
        graph: &Arc<Graph>,
        keep: &[Id],
        settings: &QuerySettings,
    ) -> Result<Arc<Index>, String> {
        let (used, mut index) = (graph.needs(self.inputs().chain(keep.iter().copied()), &[]), Index::default());
        for (name, id) in self.columns.iter().filter(|(_, id)| used.contains(id)) {
            let vector = table.column(name).ok_or_else(|| format!("{} has no column {name}", table.path.display()))?;
            index.vectors.push((*id, vector.clone()));
        }
        let mut frame = Frame { vectors: index.vectors.iter().cloned().collect(), ..Frame::blank(1) };
        let sides = self.keys.iter().filter(|_| table.rows > 0).map(|[_, tables]| *tables);
        let (keys, mut key) =
            (Evaluator::new(graph, settings.started).evaluate_all(sides, &mut frame), Buffer::default());
        let rows = (0..table.rows).filter(|&row| keys.iter().all(|vector| vector.get(row).present().is_some()));
        // A cell such as 1.10 may be a version, so it is found by its spelling, and by its value if no cell is spelled so.
        for by_spelling in [true, false] {
            let spelled = index.matches.len();
            for row in rows.clone() {
                key.clear();
                keys.iter().for_each(|vector| match vector.get(row) {
                    Value::Digits(digits) if by_spelling => Value::Text(digits).write_key(&mut key),
                    value => value.write_key(&mut key),
                });
                let (number, is_new) = index.keys.insert(&key);
                index.matches.extend(is_new.then(Vec::new));
                index.matches[number].extend((number >= spelled).then_some(row as u32));
            }
        }
        Ok(Arc::new(Index { rows: table.rows, ..index }))
    }

    fn current(&self, graph: &Arc<Graph>, keep: &[Id], settings: &QuerySettings, notifier: &Notifier) -> Arc<Index> {
        let mut state = lock(&self.state);
        let metadata = state.table.path.metadata();
        // A pipe can be read only once.
        let found = metadata.as_ref().map_or(Version::default(), version);
        if metadata.map_or(true, |metadata| metadata.is_file())
            && std::mem::replace(&mut state.table.version, found) != found
        {
            let table = Table::read(&state.table.path, settings.parser.backend);
            match table.and_then(|table| Ok(State { index: self.index(&table, graph, keep, settings)?, table })) {
                Ok(new) => *state = new,
                Err(reason) => notifier.tell(Notice::TableKept { reason }),
            }
        }
        state.index.clone()
    }

    pub(super) fn apply(
        &self,
        mut frame: Frame,
        keep: &[Id],
        evaluator: &mut Evaluator,
        settings: &QuerySettings,
        notifier: &Notifier,
        tally: &mut Tally,
    ) -> Result<Frame, Error> {
        let index = self.current(&evaluator.graph, keep, settings, notifier);
        let (keys, mut key) =
            (evaluator.evaluate_all(self.keys.iter().map(|[own, _]| *own), &mut frame), Buffer::default());
        let all_vectors: Vec<Id> = frame.vectors.keys().copied().collect();
        let (mut candidates, mut pairs) = (Vec::new(), Vec::new());
        for row in 0..frame.len() {
            key_of(&keys, row, &mut key);
            let matches = index.keys.find(&key).map_or(&[][..], |number| &index.matches[number]);
            candidates.extend(matches.iter().map(|&other| (row as u32, Some(other))));
            if candidates.len() < FRAME_ROWS && row + 1 < frame.len() {
                continue;
            }
            if let Some(condition) = self.condition.filter(|_| !candidates.is_empty()) {
                let passing = evaluator.rows_where(condition, &mut index.pair_up(&frame, &candidates, &all_vectors));
                candidates = passing.into_iter().map(|place| candidates[place as usize]).collect();
            }
            pairs.append(&mut candidates);
            over_budget(pairs.len().saturating_sub(frame.len()) * PAIR_BYTES, settings)?;
        }
        if self.kind == JoinKind::Left {
            let is_unmatched = |row: &u32| pairs.binary_search_by_key(row, |pair: &(u32, _)| pair.0).is_err();
            let unmatched: Vec<_> = (0..frame.len() as u32).filter(is_unmatched).map(|row| (row, None)).collect();
            pairs.extend(unmatched);
            pairs.sort_by_key(|pair| pair.0);
        }
        let matched = pairs.chunk_by(|one, other| one.0 == other.0).count();
        tally.dropped += frame.len() - matched;
        tally.repeated += pairs.len() - matched;
        Ok(index.pair_up(&frame, &pairs, keep))
    }
}

impl Index {
    fn pair_up(&self, frame: &Frame, pairs: &[(u32, Option<u32>)], keep: &[Id]) -> Frame {
        let mut joined = frame.take(pairs.iter().map(|pair| pair.0).collect(), keep);
        let rows: UInt32Array = pairs.iter().map(|pair| pair.1).collect();
        for (id, vector) in &self.vectors {
            // One value must not be taken for a constant, and an empty table has nothing to take.
            let own = || pairs.iter().map(|pair| pair.1.map_or(super::value::Value::Null, |_| vector.get(0))).collect();
            joined
                .vectors
                .insert(*id, if self.rows > 1 && vector.len() > 1 { vector.take(&rows, self.rows) } else { own() });
        }
        joined
    }
}

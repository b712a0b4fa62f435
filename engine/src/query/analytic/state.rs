//! What a step with window functions keeps while rows come in.

use super::partition::{Entry, Partition};
use super::results::{AnalysedRows, ResultColumn};
use super::{Analysis, values};
use crate::base::error::Error;
use crate::query::budget::{Budget, make_room, memory_of};
use crate::query::evaluate::Evaluator;
use crate::query::frame::Frame;
use crate::query::graph::Id;
use crate::query::held::Held;
use crate::query::keys::{KeySet, key_of};
use crate::query::ordering::write_sort_key;
use crate::query::packed;
use crate::query::passage::Rows;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

pub(in crate::query) struct AnalysisState {
    analysis: Arc<Analysis>,
    /// See [`Analysis::arguments`].
    arguments: Vec<Id>,
    /// The rows, with what later steps need of them.
    rows: Held,
    partitions: KeySet,
    /// Row after row: its sort keys, as bytes that sort as they do, and then its packed arguments.
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

impl AnalysisState {
    pub(in crate::query) fn new(analysis: &Arc<Analysis>) -> Self {
        Self {
            analysis: analysis.clone(),
            arguments: analysis.arguments(),
            rows: Held::default(),
            partitions: KeySet::default(),
            bytes: Vec::new(),
            entries: Vec::new(),
        }
    }

    pub(in crate::query) fn add(&mut self, mut frame: Frame, keep: &[Id], evaluator: &mut Evaluator) {
        let Analysis { partition, order, .. } = &*self.analysis;
        let partition_keys = evaluator.evaluate_all(partition.iter().copied(), &mut frame);
        let sort_keys = evaluator.evaluate_all(order.iter().map(|key| key.id), &mut frame);
        let arguments = evaluator.evaluate_all(self.arguments.iter().copied(), &mut frame);
        let (mut key, mut bytes) = (Buffer::default(), Vec::new());
        make_room(&mut self.entries, frame.len());
        for row in 0..frame.len() {
            key_of(&partition_keys, row, &mut key);
            bytes.clear();
            order.iter().zip(&sort_keys).for_each(|(key, vector)| write_sort_key(&mut bytes, *key, vector.get(row)));
            self.entries.push(Entry {
                partition: self.partitions.insert(&key).0,
                arrival: self.entries.len(),
                start: self.bytes.len(),
                arguments_start: self.bytes.len() + bytes.len(),
            });
            arguments.iter().for_each(|vector| packed::push(&mut bytes, vector.get(row)));
            make_room(&mut self.bytes, bytes.len());
            self.bytes.extend_from_slice(&bytes);
        }
        self.rows.add(frame, keep);
    }

    pub(in crate::query) fn memory(&self) -> usize {
        self.rows.memory() + self.partitions.memory() + memory_of(&self.bytes) + memory_of(&self.entries)
    }

    /// The rows with the results of the calls. The rest of the query holds `held_elsewhere` bytes of the budget.
    pub(in crate::query) fn into_rows(mut self, budget: &Budget, held_elsewhere: usize) -> Result<AnalysedRows, Error> {
        self.partitions = KeySet::default();
        let mut held = held_elsewhere + self.memory();
        let Self { analysis, arguments, rows, bytes, mut entries, .. } = self;
        entries.sort_unstable_by_key(|entry| (entry.partition, entry.sort_key(&bytes), entry.arrival));
        let mut columns = Vec::new();
        for call in &analysis.calls {
            let mut column = ResultColumn::new(call.slot, entries.len(), budget, held)?;
            for entries in entries.chunk_by(|one, other| one.partition == other.partition) {
                let partition = Partition { entries, bytes: &bytes, arguments: &arguments, order: &analysis.order };
                values::compute(call, &partition, &mut column)?;
            }
            held += columns.push_mut(column.finish()).memory();
        }
        Ok(AnalysedRows::new(rows, columns))
    }
}

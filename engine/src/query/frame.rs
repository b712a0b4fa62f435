//! A batch of rows: the vectors that are known so far, and the record that each row came from.

use super::graph::Id;
use super::vector::Vector;
use crate::record::chunk::{Fallback, Record, RecordId};
use crate::record::origin::Origin;
use arrow_array::UInt32Array;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What an output needs to know of a row besides its columns.
#[derive(Clone, Default)]
pub(super) struct Envelope {
    /// With the time and level that were found in it. Its text is no longer there.
    pub(super) record: Record,
    /// Its place in the chunk.
    pub(super) index: u32,
    /// It is set when the row leaves its chunk behind.
    pub(super) origin: Option<Arc<Origin>>,
}

impl Envelope {
    /// Whether it tells nothing, as with the result of an aggregate that has no windows.
    pub(super) fn is_blank(&self) -> bool {
        self.origin.is_none() && matches!(self.record.time, Fallback::None)
    }
}

#[derive(Clone, Default)]
pub(super) struct Frame {
    /// There is one for each row.
    pub(super) envelopes: Vec<Envelope>,
    pub(super) vectors: BTreeMap<Id, Vector>,
}

impl Frame {
    pub(super) fn blank(rows: usize) -> Self {
        Self { envelopes: vec![Envelope::default(); rows], vectors: BTreeMap::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.envelopes.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.envelopes.is_empty()
    }

    fn among<'a>(&'a self, keep: &'a [Id]) -> impl Iterator<Item = (Id, &'a Vector)> {
        keep.iter().filter_map(|id| Some((*id, self.vectors.get(id)?)))
    }

    /// These rows, with only the vectors in `keep`.
    pub(super) fn take(&self, rows: Vec<u32>, keep: &[Id]) -> Self {
        let envelopes = rows.iter().map(|&row| self.envelopes[row as usize].clone()).collect();
        let rows = UInt32Array::from(rows);
        Self { envelopes, vectors: self.among(keep).map(|(id, vector)| (id, vector.take(&rows, self.len()))).collect() }
    }

    /// Other rows may come from the same records. An output that stores each id once must not take them for repeats.
    pub(super) fn forget_record_ids(&mut self) {
        self.envelopes.iter_mut().for_each(|envelope| envelope.record.id = RecordId::default());
    }

    /// Keeps only the vectors in `keep`, and gives them text of their own.
    pub(super) fn detach(&mut self, keep: &[Id]) {
        self.vectors.retain(|id, _| keep.contains(id));
        self.vectors.values_mut().for_each(Vector::detach);
    }

    /// How many bytes it takes, once it is detached from its chunk.
    pub(super) fn memory(&self) -> usize {
        self.envelopes.capacity() * size_of::<Envelope>() + self.vectors.values().map(Vector::memory).sum::<usize>()
    }
}

//! A batch of rows: the vectors that are known so far, and the record that each row came from.

use super::graph::Id;
use super::vector::Vector;
use crate::record::chunk::{Fallback, Record};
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

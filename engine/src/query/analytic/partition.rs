//! The sorted rows of one partition, and the extent of each.

use super::{Edge, Extent};
use crate::query::graph::Id;
use crate::query::ordering::write_sort_key;
use crate::query::packed;
use crate::query::plan::SortKey;
use crate::query::value::Value;
use std::ops::Range;

/// One row. Its sort keys and its arguments are in the bytes of its step.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) partition: usize,
    /// How many rows came to the step before it.
    pub(super) arrival: usize,
    pub(super) start: usize,
    pub(super) arguments_start: usize,
}

impl Entry {
    pub(super) fn sort_key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..self.arguments_start]
    }
}

pub(super) struct Partition<'a> {
    pub(super) entries: &'a [Entry],
    pub(super) bytes: &'a [u8],
    /// The expressions that each row has a value of, in order.
    pub(super) arguments: &'a [Id],
    pub(super) order: &'a [SortKey],
}

impl<'a> Partition<'a> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn value(&self, row: usize, argument: Id) -> Value<'a> {
        let mut values = &self.bytes[self.entries[row].arguments_start..];
        packed::take_row(&mut values, self.arguments.partition_point(|&id| id < argument));
        packed::take_value(&mut values)
    }

    /// The runs of rows that tie. With no `ORDER BY`, the whole partition is one.
    pub(super) fn peer_groups(&self) -> impl Iterator<Item = Range<usize>> {
        let groups = self.entries.chunk_by(|one, other| one.sort_key(self.bytes) == other.sort_key(self.bytes));
        groups.scan(0, |start, group| Some(std::mem::replace(start, *start + group.len())..*start))
    }

    /// The extent of each row in turn. Neither edge ever moves back, and no start is after its end.
    pub(super) fn extents(&self, extent: Extent) -> impl Iterator<Item = Range<usize>> {
        let (mut last, mut key) = (0..0, Vec::new());
        let rows = self.peer_groups().flat_map(|peers| peers.clone().map(move |row| (row, peers.clone())));
        rows.map(move |(row, peers)| {
            let start = self.rows_at(extent.start, row, &peers, &mut key).start.max(last.start);
            let end = self.rows_at(extent.end, row, &peers, &mut key).end.max(last.end);
            last = start..end.max(start);
            last.clone()
        })
    }

    /// The rows that an edge stands for. If there are none, the range is empty at the place where they would be.
    fn rows_at(&self, edge: Edge, row: usize, peers: &Range<usize>, key: &mut Vec<u8>) -> Range<usize> {
        match edge {
            Edge::Unbounded => 0..self.len(),
            Edge::Rows(offset) => {
                let later = |offset: i64| (row as i64).saturating_add(offset).clamp(0, self.len() as i64) as usize;
                later(offset)..later(offset.saturating_add(1))
            }
            Edge::Value(id) if let Some(value) = self.value(row, id).present() => {
                key.clear();
                write_sort_key(key, self.order[0], value);
                let start = self.entries.partition_point(|entry| entry.sort_key(self.bytes) < &key[..]);
                start..self.entries.partition_point(|entry| entry.sort_key(self.bytes) <= &key[..])
            }
            // Nothing is within some distance of NULL but the other NULLs.
            Edge::Peers | Edge::Value(_) => peers.clone(),
        }
    }
}

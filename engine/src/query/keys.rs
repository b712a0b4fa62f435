//! Numbering the distinct keys of rows, in the order in which they first appear.

use super::vector::Vector;
use hashbrown::{DefaultHashBuilder, HashTable};
use lograil_kernel::buffer::Buffer;
use std::hash::BuildHasher;

/// Replaces `key` with that of a row.
#[inline]
pub(super) fn key_of(vectors: &[Vector], row: usize, key: &mut Buffer) {
    key.clear();
    vectors.iter().for_each(|vector| vector.get(row).write_key(key));
}

#[derive(Clone, Default)]
pub(super) struct KeySet {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    table: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

impl KeySet {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(super) fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Option<usize> {
        self.table.find(self.hasher.hash_one(key), |&number| self.get(number) == key).copied()
    }

    /// The key's number, and whether it is new.
    #[inline]
    pub(super) fn insert(&mut self, key: &[u8]) -> (usize, bool) {
        if let Some(number) = self.find(key) {
            return (number, false);
        }
        let mut table = std::mem::take(&mut self.table);
        table.insert_unique(self.hasher.hash_one(key), self.len(), |&number| self.hasher.hash_one(self.get(number)));
        self.table = table;
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
        (self.len() - 1, true)
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..]) + self.table.allocation_size()
    }
}

//! Numbering the distinct keys of rows, in the order in which they first appear.

use super::budget::{allocated, make_room, memory_of};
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
    fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|number| self.get(number))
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
        let number = self.len();
        make_room(&mut self.bytes, key.len());
        self.bytes.extend_from_slice(key);
        make_room(&mut self.ends, 1);
        self.ends.push(self.bytes.len());
        if number < self.table.capacity() {
            self.enter(number..number + 1);
        } else {
            // The keys are enough to fill a larger table, so the old one is freed first and both are never held.
            self.table = HashTable::new();
            self.table = HashTable::with_capacity(number + 1);
            self.enter(0..number + 1);
        }
        (number, true)
    }

    /// Puts keys into the table, which must have room for them.
    #[inline]
    fn enter(&mut self, numbers: std::ops::Range<usize>) {
        let mut table = std::mem::take(&mut self.table);
        let hash = |&number: &usize| self.hasher.hash_one(self.get(number));
        for number in numbers {
            table.insert_unique(hash(&number), number, hash);
        }
        self.table = table;
    }

    /// A table that is nearly full counts at its next size, so that a query stops before that is allocated.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        let is_nearly_full = self.len() > self.table.capacity() - self.table.capacity() / 16;
        let table = self.table.allocation_size() << u8::from(is_nearly_full);
        memory_of(&self.bytes) + memory_of(&self.ends) + allocated(table)
    }
}

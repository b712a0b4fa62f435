//! The columns of a table that a query uses, and the table's rows by their keys.

use super::budget::{Budget, make_room, memory_of};
use super::evaluate::Evaluator;
use super::frame::Frame;
use super::graph::Id;
use super::keys::KeySet;
use super::stages::FRAME_ROWS;
use super::table::{CELL_BYTES, Column};
use super::value::Value;
use lograil_kernel::buffer::Buffer;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Index {
    /// Each has its slot.
    pub(super) columns: Vec<(Id, Column)>,
    keys: KeySet,
    /// The rows of the table, key after key.
    rows: Vec<u32>,
    /// Where each key's rows end in `rows`, at that key's number.
    ends: Vec<usize>,
    /// The most rows that have one key.
    pub(super) most_matches: usize,
    /// No row's values take more bytes than this in a frame.
    pub(super) widest_row: usize,
}

/// A cell such as 1.10 may be a version, so it is found by its spelling, and by its value if no cell is spelled so.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Digits {
    BySpelling,
    ByValue,
}

impl Index {
    /// `keys` are the expressions of the table's side of the join.
    pub(super) fn new(
        (rows, columns): (u32, Vec<(Id, Column)>),
        keys: &[Id],
        evaluator: &mut Evaluator,
        budget: &Budget,
    ) -> Result<Self, String> {
        let widest_row = columns.iter().map(|(_, column)| CELL_BYTES + column.longest_text()).sum();
        let mut index = Self { columns, widest_row, ..Self::default() };
        let (needs, mut key) = (evaluator.graph.needs(keys.iter().copied(), &[]), Buffer::default());
        // The number of a key, and a row that has it.
        let mut entries: Vec<(usize, u32)> = Vec::new();
        let mut has_digits = false;
        for digits in [Digits::BySpelling, Digits::ByValue] {
            let spelled = index.keys.len();
            for first in (0..rows).step_by(FRAME_ROWS) {
                let part = first..rows.min(first.saturating_add(FRAME_ROWS as u32));
                let vectors = evaluator.evaluate_all(keys.iter().copied(), &mut index.frame(part.clone(), &needs));
                for (place, row) in part.enumerate() {
                    if vectors.iter().any(|vector| vector.get(place).present().is_none()) {
                        continue;
                    }
                    key.clear();
                    for vector in &vectors {
                        match vector.get(place) {
                            Value::Digits(spelling) if digits == Digits::BySpelling => {
                                has_digits = true;
                                Value::Text(spelling).write_key(&mut key);
                            }
                            value => value.write_key(&mut key),
                        }
                    }
                    let (number, _) = index.keys.insert(&key);
                    make_room(&mut entries, 1);
                    entries.extend((number >= spelled).then_some((number, row)));
                }
                let still_to_come = entries.len() * size_of::<u32>() + index.keys.len() * size_of::<usize>();
                budget.check_table(index.memory() + memory_of(&entries) + still_to_come)?;
            }
            if !has_digits {
                break;
            }
        }
        index.list_rows(entries);
        Ok(index)
    }

    fn frame(&self, rows: Range<u32>, ids: &[Id]) -> Frame {
        let columns = self.columns.iter().filter(|(id, _)| ids.contains(id));
        let vectors = columns.map(|(id, column)| (*id, column.take(rows.clone().map(Some)))).collect();
        Frame { vectors, ..Frame::blank(rows.len()) }
    }

    fn list_rows(&mut self, mut entries: Vec<(usize, u32)>) {
        entries.sort_unstable();
        self.rows.reserve_exact(entries.len());
        self.ends.reserve_exact(self.keys.len());
        for same_key in entries.chunk_by(|one, other| one.0 == other.0) {
            self.rows.extend(same_key.iter().map(|(_, row)| row));
            self.ends.push(self.rows.len());
            self.most_matches = self.most_matches.max(same_key.len());
        }
    }

    /// Where the rows that have this key are, for [`Self::row`].
    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Range<usize> {
        let start = |number: usize| number.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.keys.find(key).map_or(0..0, |number| start(number)..self.ends[number])
    }

    #[inline]
    pub(super) fn row(&self, place: usize) -> u32 {
        self.rows[place]
    }

    pub(super) fn memory(&self) -> usize {
        let columns: usize = self.columns.iter().map(|(_, column)| column.memory()).sum();
        columns + self.keys.memory() + memory_of(&self.rows) + memory_of(&self.ends)
    }
}

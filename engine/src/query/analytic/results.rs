//! The results of window functions, and the rows that they go out with.

use super::partition::Entry;
use crate::base::error::Error;
use crate::query::budget::{Budget, memory_of};
use crate::query::frame::Frame;
use crate::query::graph::Id;
use crate::query::held::Held;
use crate::query::packed;
use crate::query::passage::{PIECE_BYTES, Rows};
use crate::query::value::Value;

/// What is left of the budget for computing a function.
#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    budget: &'a Budget,
    held: usize,
}

impl Room<'_> {
    pub(super) fn check(self, more: usize) -> Result<(), Error> {
        self.budget.check(self.held + more)
    }
}

/// One call's result for each row.
pub(super) struct Results {
    slot: Id,
    /// They are packed. Rows that have the same extent share one.
    values: Vec<u8>,
    /// Where each row's value starts, in the order in which the rows came.
    starts: Vec<usize>,
}

impl Results {
    fn packed(&self, arrival: usize) -> &[u8] {
        packed::take_row(&mut &self.values[self.starts[arrival]..], 1)
    }

    pub(super) fn memory(&self) -> usize {
        memory_of(&self.values) + memory_of(&self.starts)
    }
}

/// Results that are being computed. They may be far larger than the rows, so each is checked against the budget.
pub(super) struct ResultColumn<'a> {
    results: Results,
    last_start: usize,
    room: Room<'a>,
}

impl<'a> ResultColumn<'a> {
    /// The query holds `held` bytes besides this.
    pub(super) fn new(slot: Id, rows: usize, budget: &'a Budget, held: usize) -> Result<Self, Error> {
        let room = Room { budget, held };
        room.check(rows * size_of::<usize>())?;
        Ok(Self { results: Results { slot, values: Vec::new(), starts: vec![0; rows] }, last_start: 0, room })
    }

    pub(super) fn room(&self) -> Room<'a> {
        Room { held: self.room.held + self.results.memory(), ..self.room }
    }

    /// The function holds `working_bytes` for its own use.
    pub(super) fn set(&mut self, entry: &Entry, value: Value<'_>, working_bytes: usize) -> Result<(), Error> {
        self.last_start = self.results.values.len();
        packed::push_sparingly(&mut self.results.values, value);
        self.repeat(entry);
        self.room().check(working_bytes)
    }

    /// Gives a row the value that was last set.
    pub(super) fn repeat(&mut self, entry: &Entry) {
        self.results.starts[entry.arrival] = self.last_start;
    }

    pub(super) fn finish(self) -> Results {
        self.results
    }
}

pub(in crate::query) struct AnalysedRows {
    rows: Held,
    columns: Vec<Results>,
    /// The frame that is being given out, and how many of its rows have been.
    frame: Frame,
    given_of_frame: usize,
    given: usize,
}

impl AnalysedRows {
    pub(super) fn new(rows: Held, columns: Vec<Results>) -> Self {
        Self { rows, columns, frame: Frame::default(), given_of_frame: 0, given: 0 }
    }

    /// A long result that many rows share is copied for each, so then a frame is given out in pieces.
    fn rows_of_next_piece(&self) -> usize {
        let (mut rows, mut bytes) = (0, 0);
        while self.given_of_frame + rows < self.frame.len() && bytes < PIECE_BYTES {
            bytes += self.columns.iter().map(|column| column.packed(self.given + rows).len()).sum::<usize>();
            rows += 1;
        }
        rows
    }
}

impl Rows for AnalysedRows {
    fn next_frame(&mut self) -> Option<Frame> {
        if self.given_of_frame == self.frame.len() {
            (self.frame, self.given_of_frame) = (self.rows.next_frame()?, 0);
        }
        let (rows, ids) = (self.rows_of_next_piece(), Vec::from_iter(self.frame.vectors.keys().copied()));
        let first = self.given_of_frame as u32;
        let mut piece = self.frame.take((first..first + rows as u32).collect(), &ids);
        for column in &self.columns {
            let values = (self.given..self.given + rows).map(|arrival| column.packed(arrival));
            piece.vectors.extend(packed::vectors(&[column.slot], values));
        }
        self.given_of_frame += rows;
        self.given += rows;
        Some(piece)
    }

    fn memory(&self) -> usize {
        self.rows.memory() + self.columns.iter().map(Results::memory).sum::<usize>()
    }
}

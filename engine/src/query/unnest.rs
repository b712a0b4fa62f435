//! `unnest`: a row for each element of an array. A row with no array, or an empty one, gives none.

use super::evaluate::Evaluator;
use super::frame::Frame;
use super::graph::Id;
use super::packed;
use super::passage::{Expansion, PIECE_BYTES};
use super::path::Documents;
use super::stages::{FRAME_ROWS, Tally};
use super::vector::{Builder, Vector};
use lograil_kernel::classify::Backend;

pub(super) struct Unnesting {
    frame: Frame,
    arrays: Vector,
    slot: Id,
    documents: Documents,
    /// The first row whose array has not been opened.
    next_row: usize,
    /// The elements of the row before it, packed, and how many bytes of them have been given.
    elements: Vec<u8>,
    given: usize,
}

impl Unnesting {
    /// The elements of `arrays`, which has a value for each row of `frame`, become the vector of `slot`.
    pub(super) fn new(frame: Frame, arrays: Vector, slot: Id, backend: Backend) -> Self {
        Self { frame, arrays, slot, documents: Documents::new(backend), next_row: 0, elements: Vec::new(), given: 0 }
    }

    fn open_next_row(&mut self) {
        self.elements.clear();
        self.given = 0;
        let elements = self.documents.elements(self.arrays.get(self.next_row)).into_iter().flatten();
        elements.for_each(|element| packed::push(&mut self.elements, element));
        self.next_row += 1;
    }
}

impl Expansion for Unnesting {
    fn is_done(&self) -> bool {
        self.next_row == self.frame.len() && self.given == self.elements.len()
    }

    fn unsettled_rows(&self) -> usize {
        self.frame.len() - self.next_row
    }

    fn next_piece(&mut self, keep: &[Id], _: &mut Evaluator, tally: &mut Tally) -> Frame {
        let repeated = keep.iter().filter_map(|id| self.frame.vectors.get(id));
        let row_bytes: usize = repeated.map(Vector::longest_text).sum();
        let piece_rows = (PIECE_BYTES / row_bytes.max(1)).clamp(1, FRAME_ROWS);
        let (mut rows, mut elements) = (Vec::new(), Builder::with_capacity(piece_rows));
        while rows.len() < piece_rows && !self.is_done() {
            if self.given < self.elements.len() {
                tally.repeated += 1;
            } else {
                self.open_next_row();
            }
            let mut rest = &self.elements[self.given..];
            if rest.is_empty() {
                tally.dropped += 1;
                continue;
            }
            rows.push(self.next_row as u32 - 1);
            elements.push(packed::take_value(&mut rest));
            self.given = self.elements.len() - rest.len();
        }
        let mut piece = self.frame.take(rows, keep);
        piece.vectors.insert(self.slot, elements.finish());
        piece
    }
}

//! A record that is being put together from several lines.

use super::plan::Occasion;
use crate::base::clock::Tick;
use crate::record::chunk::{Chunk, Record};
use lograil_kernel::ledger::Position;

#[derive(Clone, Default)]
pub(super) struct OpenRecord {
    record: Record,
    pub(super) bytes: Vec<u8>,
    /// Where it begins in each generation that it has bytes of. It is empty while no record is open.
    pub(super) holds: Vec<Position>,
    pub(super) pieces: u32,
    pub(super) due: Tick,
}

impl OpenRecord {
    pub(super) fn is_open(&self) -> bool {
        !self.holds.is_empty()
    }

    pub(super) fn add(&mut self, bytes: &[u8], record: Record, holds: &[Position], max_record: usize, due: Tick) {
        if !self.is_open() {
            self.record = record;
        }
        self.record.truncated |= record.truncated;
        // A few bytes past the limit show that it was passed, and where the last character ends.
        let room = (max_record + 4).saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
        for hold in holds {
            if !self.holds.iter().any(|held| held.generation == hold.generation) {
                self.holds.push(*hold);
            }
        }
        (self.pieces, self.due) = (self.pieces.saturating_add(1), due);
    }

    /// Whether one more line of this length would leave it no longer than a record may be.
    pub(super) fn has_room_for(&self, len: usize, max_record: usize) -> bool {
        self.bytes.len() + 1 + len <= max_record
    }

    /// Adds a line, after a newline unless it is the first.
    pub(super) fn add_line(&mut self, bytes: &[u8], record: Record, holds: &[Position], max_record: usize, due: Tick) {
        if self.is_open() {
            self.bytes.push(b'\n');
        }
        self.add(bytes, record, holds, max_record, due);
    }

    /// Adds all of another as its next line.
    pub(super) fn append(&mut self, other: &Self, max_record: usize) {
        self.add_line(&other.bytes, other.record, &other.holds, max_record, other.due);
    }

    /// Moves the text into the chunk.
    pub(super) fn finish(&mut self, chunk: &mut Chunk) -> Record {
        let text = chunk.text.append(&self.bytes);
        self.bytes.clear();
        self.bytes.shrink_to(64 << 10);
        self.holds.clear();
        self.pieces = 0;
        Record { text, ..self.record }
    }

    /// Moves the text into the chunk, and gives the record to the next step.
    pub(super) fn hand_over(&mut self, chunk: &mut Chunk, take: &mut impl Take) {
        let mut holds = std::mem::take(&mut self.holds);
        let record = self.finish(chunk);
        take(chunk, record, &holds);
        holds.clear();
        self.holds = holds;
    }
}

/// Takes a record that is complete, with the places at which it starts.
pub(super) trait Take: FnMut(&mut Chunk, Record, &[Position]) {}

impl<F: FnMut(&mut Chunk, Record, &[Position])> Take for F {}

/// Adds a finished record to the chunk, cut at a character if it is too long.
#[inline(always)]
pub(super) fn emit(occasion: &Occasion<'_>, chunk: &mut Chunk, mut record: Record) {
    if record.text.len() > occasion.plan.max_record {
        let len = lograil_kernel::lines::cut(chunk.text.at(record.text), occasion.plan.max_record).len();
        (record.text, record.truncated) = (record.text.part(0..len), true);
    }
    record.id.len = record.text.len() as u32;
    chunk.records.push(record);
}

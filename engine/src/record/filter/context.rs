//! The records before and after each match. Runs in a source's ordered step.

use super::{Selection, repair};
use crate::base::acknowledgements::InFlight;
use crate::base::output_state::OutputState;
use crate::record::chunk::{Chunk, Record};
use crate::record::origin::Origin;
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub(crate) before: usize,
    pub(crate) after: usize,
}

#[derive(Default)]
struct HeldRecord {
    record: Record,
    text: Vec<u8>,
    sender: Option<Arc<Origin>>,
}

#[derive(Default)]
pub(crate) struct Context {
    /// Copies of the last records of earlier chunks that were not sent on.
    held: VecDeque<HeldRecord>,
    /// Those records, whose fate is open until a match comes or they fall out of reach.
    undecided: InFlight,
    /// How many records were passed over since the last one that was sent on.
    skipped: usize,
    after_left: usize,
    has_sent: bool,
}

impl Context {
    /// Adds to the selection the records within reach of a match. The chunk must be listed.
    pub(crate) fn widen(
        &mut self,
        reach: Reach,
        chunk: &mut Chunk,
        selection: &mut Selection,
        output: &Arc<OutputState>,
    ) {
        let (count, matches) = (chunk.records.len(), std::mem::take(&mut selection.indices));
        // The held records count as this chunk's from here on, and as dropped unless they are sent or held again.
        self.undecided.take_back();
        selection.dropped += self.held.len() as u64;
        let mut next = 0;
        for index in matches.iter().map(|&index| index as usize) {
            next = self.pass_until(next, index, selection);
            let first_sent = selection.indices.len();
            let from_chunk = reach.before.min(index - next);
            let from_held = (reach.before - from_chunk).min(self.held.len());
            for HeldRecord { record, text, sender } in self.held.drain(..).rev().take(from_held).rev() {
                chunk.senders.start_run(chunk.records.len(), sender);
                selection.indices.push(chunk.records.len() as u32);
                chunk.records.push(Record { text: chunk.text.append(&text), ..record });
            }
            selection.dropped -= (from_held + from_chunk) as u64;
            selection.indices.extend((index - from_chunk..=index).map(|index| index as u32));
            let after_gap = !self.has_sent || self.skipped > from_chunk + from_held;
            chunk.records[selection.indices[first_sent] as usize].after_gap = after_gap;
            (next, self.skipped, self.after_left, self.has_sent) = (index + 1, 0, reach.after, true);
        }
        next = self.pass_until(next, count, selection);
        for index in next.max(count.saturating_sub(reach.before))..count {
            // The oldest record falls out of reach, and leaves its memory to this one.
            let is_full = self.held.len() == reach.before;
            let mut held = self.held.pop_front_if(|_| is_full).unwrap_or_default();
            held.record = chunk.records[index];
            held.sender = chunk.senders.origin_of(index).cloned();
            chunk.text.at(held.record.text).clone_into(&mut held.text);
            self.held.push_back(held);
        }
        selection.dropped -= self.held.len() as u64;
        self.undecided = InFlight::new(output, self.held.len());
        for &index in &selection.indices {
            selection.repaired += u64::from(repair(&mut chunk.text, &mut chunk.records[index as usize]));
        }
    }

    /// Sends what is owed after the last match, passes over the rest up to `end`, and gives the first record not sent.
    fn pass_until(&mut self, next: usize, end: usize, selection: &mut Selection) -> usize {
        let sent = self.after_left.min(end - next);
        selection.indices.extend((next..next + sent).map(|index| index as u32));
        selection.dropped -= sent as u64;
        self.after_left -= sent;
        self.skipped += end - next - sent;
        next + sent
    }
}

/// No match will come for the records that are still held.
impl Drop for Context {
    fn drop(&mut self) {
        self.undecided.filter_out();
    }
}

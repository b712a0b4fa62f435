//! How much of a source one output has taken delivery of.
//!
//! A record belongs to the chunk in which it is completed. So a restart reads from the position, which is
//! never past the start of an unfinished record, and drops the records completed in a delivered range.
//!
//! # An example
//!
//! Three chunks are read. A line starts at offset 90, and is completed in the second.
//!
//! ```text
//! entry   range      holds
//!   0       0..100   90
//!   1     100..200
//!   2     200..300
//!
//! acknowledged   position   delivered ranges
//!   2                0      200..300             it came out of turn, so the position waits
//!   2, 0            90      90..100, 200..300    the unfinished line holds the position back
//!   2, 0, 1        300
//! ```

use crate::ranges::Ranges;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;

/// The unique id of one incarnation of a file's contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GenerationId(pub u64);

/// A place in a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub generation: GenerationId,
    pub offset: u64,
}

/// How much of one generation an output has taken delivery of. This is what a checkpoint stores.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    pub position: u64,
    /// Ranges past the position whose records were delivered.
    pub delivered: Ranges,
    /// Ranges of which an output that sorts or has windows has delivered what is before a time. They may overlap.
    pub sorted: Vec<(Range<u64>, i64)>,
}

impl Bookmark {
    pub fn at(position: u64) -> Self {
        Self { position, ..Self::default() }
    }

    /// The time before which the records at `offset` were delivered in sorted order, if any were, and the next offset
    /// at which that may differ.
    pub fn sorted_at(&self, offset: u64) -> (Option<i64>, u64) {
        let time = self.sorted.iter().filter(|(range, _)| range.contains(&offset)).map(|(_, time)| *time).max();
        let bounds = self.sorted.iter().flat_map(|(range, _)| [range.start, range.end]);
        (time, bounds.filter(|&bound| bound > offset).min().unwrap_or(u64::MAX))
    }
}

/// A range that was read and awaits its acknowledgement.
#[derive(Clone, Debug)]
pub struct Entry {
    pub ticket: u64,
    pub generation: GenerationId,
    /// It is empty for a flush, which sends unfinished records as they are.
    pub range: Range<u64>,
    /// Where each record of the source that is unfinished after this chunk has its first byte in each generation.
    pub holds: Vec<Position>,
}

/// Whether a watermark holds for the chunks after a flush too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtFlush {
    Stop,
    GoOn,
}

#[derive(Clone, Debug, Default)]
struct Account {
    generation: GenerationId,
    /// The end of the last chunk in the acknowledged prefix.
    acknowledged_to: u64,
    bookmark: Bookmark,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// A source has few generations, and there may be very many sources.
    accounts: Vec<Account>,
    /// These are in reading order, each with whether it was acknowledged. Invariant: the first one never was.
    outstanding: VecDeque<(Entry, bool)>,
}

impl Ledger {
    pub fn open(&mut self, generation: GenerationId, bookmark: Bookmark) {
        self.close(generation);
        self.accounts.reserve_exact(1);
        self.accounts.push(Account { generation, acknowledged_to: bookmark.position, bookmark });
    }

    pub fn close(&mut self, generation: GenerationId) {
        self.accounts.retain(|account| account.generation != generation);
    }

    /// Adds the next chunk. Tickets must rise.
    pub fn record(&mut self, chunk: Entry) {
        assert!(self.outstanding.back().is_none_or(|(last, _)| last.ticket < chunk.ticket), "tickets must rise");
        assert!(chunk.range.start <= chunk.range.end, "a range runs forward");
        self.outstanding.push_back((chunk, false));
    }

    /// Takes a reply. They may come in any order, and an unknown ticket changes nothing.
    pub fn acknowledge(&mut self, ticket: u64) {
        if let Ok(index) = self.outstanding.binary_search_by_key(&ticket, |(chunk, _)| chunk.ticket) {
            self.outstanding[index].1 = true;
            self.merge_into(index + 1);
            self.merge_into(index);
        }
        let mut holds = None;
        while let Some((chunk, _)) = self.outstanding.pop_front_if(|(_, acknowledged)| *acknowledged) {
            if let Some(account) = self.accounts.iter_mut().find(|account| account.generation == chunk.generation) {
                account.acknowledged_to = account.acknowledged_to.max(chunk.range.end);
                account.bookmark.delivered.insert(chunk.range);
            }
            holds = Some(chunk.holds);
        }
        let Some(holds) = holds else { return };
        for Account { generation, acknowledged_to, bookmark } in &mut self.accounts {
            let held = holds.iter().filter(|hold| hold.generation == *generation).map(|hold| hold.offset);
            bookmark.position = held.fold(*acknowledged_to, u64::min);
            debug_assert!(bookmark.position <= *acknowledged_to, "the position is past what was acknowledged");
            bookmark.delivered.remove_below(bookmark.position);
            bookmark.sorted.retain(|(range, _)| range.end > bookmark.position);
        }
    }

    /// Makes one of this chunk and the one before, if both are acknowledged. Otherwise the chunks that a filter
    /// empties would pile up behind one that is not answered.
    fn merge_into(&mut self, index: usize) {
        if let Some(((earlier, true), (later, true))) =
            self.outstanding.get(index.wrapping_sub(1)).zip(self.outstanding.get(index))
            && (earlier.generation, earlier.range.end) == (later.generation, later.range.start)
        {
            self.outstanding[index].0.range.start = earlier.range.start;
            self.outstanding.remove(index - 1);
        }
    }

    /// The ticket of the first chunk that is not acknowledged.
    pub fn oldest_outstanding(&self) -> Option<u64> {
        self.outstanding.front().map(|(chunk, _)| chunk.ticket)
    }

    /// The generation of each chunk that is not acknowledged.
    pub fn outstanding_generations(&self) -> impl Iterator<Item = GenerationId> {
        self.outstanding.iter().filter(|(_, acknowledged)| !acknowledged).map(|(chunk, _)| chunk.generation)
    }

    pub fn is_settled(&self) -> bool {
        self.outstanding.is_empty()
    }

    /// The bookmark that the acknowledged prefix alone accounts for.
    pub fn committed(&self, generation: GenerationId) -> Option<&Bookmark> {
        self.accounts.iter().find(|account| account.generation == generation).map(|account| &account.bookmark)
    }

    /// What to store: the committed bookmark, and the chunks that were acknowledged out of turn.
    pub fn bookmark(&self, generation: GenerationId) -> Option<Bookmark> {
        let mut bookmark = self.committed(generation)?.clone();
        // A restart won't flush at the same place. It would join the flushed text to a later record,
        // and drop both if that record's chunk counted as delivered.
        let before_unanswered_flush =
            self.outstanding.iter().take_while(|(chunk, acked)| *acked || !chunk.range.is_empty());
        for (chunk, acknowledged) in before_unanswered_flush {
            if *acknowledged && chunk.generation == generation {
                bookmark.delivered.insert(chunk.range.clone());
            }
        }
        Some(bookmark)
    }

    /// Adds to [`Self::bookmark`] that the output has delivered what is before `time` in the chunks up to `last_ticket`.
    pub fn add_sorted(
        &self,
        bookmark: &mut Bookmark,
        generation: GenerationId,
        last_ticket: u64,
        time: i64,
        at_flush: AtFlush,
    ) {
        let chunks = self.outstanding.iter().map(|(chunk, _)| chunk);
        let sorted = chunks
            .take_while(|chunk| chunk.ticket <= last_ticket && !(at_flush == AtFlush::Stop && chunk.range.is_empty()));
        let ranges: Ranges =
            sorted.filter(|chunk| chunk.generation == generation).map(|chunk| chunk.range.clone()).collect();
        for range in ranges.iter() {
            bookmark.sorted.retain(|(old, until)| *until > time || old.start < range.start || old.end > range.end);
            bookmark.sorted.push((range, time));
        }
    }
}

#[test]
fn acknowledged_chunks_do_not_pile_up_behind_an_unanswered_one() {
    let (mut ledger, generation) = (Ledger::default(), GenerationId(1));
    ledger.open(generation, Bookmark::at(0));
    (0..100)
        .for_each(|ticket| ledger.record(Entry { ticket, generation, range: ticket..ticket + 1, holds: Vec::new() }));
    (1..100).map(|number| number * 37 % 100).for_each(|ticket| ledger.acknowledge(ticket));
    assert_eq!(ledger.outstanding.len(), 2);
    ledger.acknowledge(0);
    assert_eq!(ledger.bookmark(generation), Some(Bookmark::at(100)));
}

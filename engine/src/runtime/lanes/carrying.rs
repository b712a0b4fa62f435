//! Keeping what an output's lanes carry from chunk to chunk within the memory budget.
//!
//! Lanes take turns, a chunk each. So 200 compressed files would have 200 decoders at once, and 200 files with long
//! records would each hold most of one. Instead, only a few lanes may have a decoder. And once the records that are
//! being joined take too much, one lane at a time reads on until its record is complete. A file that only trickles is
//! always read. The start of a long line needs no such rule: the scanner leaves that in its file.

use crate::base::acknowledgements::SourceId;
use crate::base::clock::{MILLISECOND, Tick};
use crate::base::compression::coding::Coding;
use crate::runtime::job::{ScanOutcome, Task};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// A read or a record of up to this size is not worth holding back.
const SMALL: usize = 16 << 10;
/// What a chunk holds of the next record stays with its lane, so chunks are no larger than this while memory is short.
const SHORT_CHUNK: usize = 64 << 10;
/// The lane that may read loses that right when it has not used it for this long.
const GRANT_PATIENCE: i64 = 250 * MILLISECOND;

/// What one lane may read for now.
#[derive(Clone, Copy)]
pub(in crate::runtime) struct Permit {
    /// The memory that a decoder of its own may take.
    decoder_memory: usize,
    may_read_much: bool,
    /// Memory is short, and it has a large record that is being joined.
    pub(super) is_joining_too_much: bool,
}

impl Permit {
    /// Whether it may go on in a file of this coding, of which this many bytes are `unread`.
    pub(super) fn allows(self, coding: Coding, unread: u64) -> bool {
        (!coding.is_compressed() || coding.decoder_memory() <= self.decoder_memory)
            && (self.may_read_much || unread <= SMALL as u64)
    }
}

/// How many bytes each lane holds, of one kind.
#[derive(Default)]
struct Holdings {
    by_source: BTreeMap<SourceId, usize>,
    total: usize,
}

impl Holdings {
    /// Gives what the lane held before.
    fn set(&mut self, source: SourceId, bytes: usize) -> usize {
        let earlier = if bytes == 0 { self.by_source.remove(&source) } else { self.by_source.insert(source, bytes) };
        self.total = self.total + bytes - earlier.unwrap_or(0);
        earlier.unwrap_or(0)
    }

    fn has(&self, source: SourceId) -> bool {
        self.by_source.contains_key(&source)
    }
}

pub(super) struct Carrying {
    /// How many bytes the decoders may take, and how many the joined records may.
    limit: usize,
    decoders: Holdings,
    joined: Holdings,
    /// The lane that may read while the joined records take too much, and until when.
    grant: Option<(SourceId, Tick)>,
    /// The lanes that were held back, in that order and as a set.
    starved: (VecDeque<SourceId>, BTreeSet<SourceId>),
    /// How many of those have not been tried since something was last let go.
    untried: usize,
}

impl Carrying {
    pub(super) fn new(limit: usize) -> Self {
        let (decoders, joined, starved) = Default::default();
        Self { limit, decoders, joined, grant: None, starved, untried: 0 }
    }

    fn is_short(&self) -> bool {
        self.joined.total > self.limit
    }

    pub(super) fn longest_chunk(&self) -> usize {
        if self.is_short() { SHORT_CHUNK } else { usize::MAX }
    }

    pub(super) fn permit(&self, source: SourceId) -> Permit {
        let is_unlimited = self.decoders.total == 0 || self.decoders.has(source);
        Permit {
            decoder_memory: if is_unlimited { usize::MAX } else { self.limit.saturating_sub(self.decoders.total) },
            may_read_much: !self.is_short() || self.grant.is_none_or(|(holder, _)| holder == source),
            is_joining_too_much: self.is_short() && self.joined.has(source),
        }
    }

    pub(super) fn note_job(&mut self, source: SourceId, task: &Task, now: Tick) {
        let Task::Read { generation, len, .. } = task else { return };
        let coding = generation.content.coding;
        let memory = if coding.is_compressed() { coding.decoder_memory() } else { 0 };
        if self.decoders.set(source, memory) > memory {
            self.note_room();
        }
        if self.is_short() && *len > SMALL {
            self.grant = Some((source, now + GRANT_PATIENCE));
        }
    }

    pub(super) fn note_outcome(&mut self, source: SourceId, outcome: &ScanOutcome) {
        let ScanOutcome::Read { unfinished, stop, .. } = outcome else { return };
        if stop.is_some() {
            self.release_decoder(source);
        }
        let bytes = Some(unfinished.joined_bytes).filter(|&bytes| bytes > SMALL).unwrap_or(0);
        let earlier = self.joined.set(source, bytes);
        let has_completed = bytes < earlier || bytes == 0;
        let has_returned_grant = self.grant.take_if(|(holder, _)| *holder == source && has_completed).is_some();
        if has_returned_grant || bytes < earlier {
            self.note_room();
        }
    }

    /// Tells whether the lane had one.
    pub(super) fn release_decoder(&mut self, source: SourceId) -> bool {
        let had_one = self.decoders.set(source, 0) > 0;
        if had_one {
            self.note_room();
        }
        had_one
    }

    /// Each lane that is held back gets a try, since one that can't go on says nothing of what the next waits for.
    fn note_room(&mut self) {
        self.untried = self.starved.0.len();
    }

    pub(super) fn note_starved(&mut self, source: SourceId) {
        let (order, set) = &mut self.starved;
        order.extend(set.insert(source).then_some(source));
    }

    /// Gives the lane that has been held back for longest, if it may be able to go on now.
    pub(super) fn poll_starved(&mut self) -> Option<SourceId> {
        let (order, set) = &mut self.starved;
        self.untried = self.untried.checked_sub(1)?;
        order.pop_front().inspect(|source| _ = set.remove(source))
    }

    pub(super) fn handle_timeout(&mut self, now: Tick) {
        if self.grant.take_if(|(_, until)| *until <= now).is_some() {
            self.note_room();
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        self.grant.map(|(_, until)| until)
    }
}

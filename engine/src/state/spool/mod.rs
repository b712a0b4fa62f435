//! What a listener or a puller has given, kept as a log that outputs read as they read any other.
//!
//! A spool is a row of segments. Each is a generation, so the lanes, ledgers and checkpoints of files serve for it.
//! With no state directory, or a disk that fails, the segments are in memory.
//! [`spool_line`](crate::record::framing::spool_line) has the format of their lines.

mod blocks;
mod directory;
pub(crate) mod writer;

pub(crate) use directory::{RecoveredSpool, SpoolDirectory, check_name, recover};

use super::disk::Disk;
use crate::record::origin::Origin;
use blocks::Blocks;
use lograil_kernel::ledger::GenerationId;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, PoisonError, RwLock};

pub(crate) enum Storage {
    Disk { disk: Arc<dyn Disk>, name: String },
    Memory(RwLock<Blocks>),
}

impl Storage {
    /// Reads until `into` is full or the segment ends. A file that is gone is empty.
    pub(crate) fn fill_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::Disk { disk, name } => match disk.read_at(name, into, offset) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
                result => result,
            },
            Self::Memory(blocks) => {
                Ok(blocks.read().unwrap_or_else(PoisonError::into_inner).fill_at(into, offset as usize))
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) id: GenerationId,
    pub(crate) storage: Arc<Storage>,
    /// If the segment is on disk, this many of its bytes are synced.
    pub(crate) len: u64,
    /// It will not grow.
    pub(crate) is_sealed: bool,
}

impl Segment {
    pub(crate) fn is_on_disk(&self) -> bool {
        matches!(*self.storage, Storage::Disk { .. })
    }

    /// A file that can't be removed is found again by the next run.
    fn remove(&self) {
        if let Storage::Disk { disk, name } = &*self.storage {
            let _ = disk.remove(name);
        }
    }
}

/// How many bytes a spool may hold.
#[derive(Clone, Copy)]
pub(crate) struct Caps {
    pub(crate) disk: u64,
    pub(crate) memory: u64,
}

/// The watcher's view of a spool. Invariant: only the last segment may be unsealed.
pub(crate) struct Spool {
    origin: Arc<Origin>,
    /// The oldest comes first.
    segments: VecDeque<Segment>,
    caps: Caps,
    /// More may be appended.
    is_open: bool,
    /// A sender gets its answer only when the outputs have its records.
    is_awaited: bool,
}

impl Spool {
    pub(crate) fn new(origin: Origin, recovered: Vec<Segment>, caps: Caps) -> Self {
        debug_assert!(recovered.iter().all(|segment| segment.is_sealed));
        Self { origin: Arc::new(origin), segments: recovered.into(), caps, is_open: false, is_awaited: false }
    }

    pub(crate) fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    pub(crate) fn segments(&self) -> &VecDeque<Segment> {
        &self.segments
    }

    pub(crate) fn caps(&self) -> Caps {
        self.caps
    }

    pub(crate) fn set_caps(&mut self, caps: Caps) {
        self.caps = caps;
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    /// Tells whether that is a change.
    pub(crate) fn set_awaited(&mut self, answers: usize) -> bool {
        std::mem::replace(&mut self.is_awaited, answers > 0) != self.is_awaited
    }

    pub(crate) fn open(&mut self) {
        self.is_open = true;
    }

    pub(crate) fn close(&mut self) {
        self.is_open = false;
        self.seal();
    }

    /// Takes in a new segment, or the growth of the last.
    pub(crate) fn update(&mut self, segment: Segment) {
        let earlier = self.segments.pop_back_if(|last| last.id == segment.id);
        assert!(
            earlier.is_none_or(|earlier| !earlier.is_sealed && earlier.len <= segment.len),
            "a sealed segment grew"
        );
        self.seal();
        self.segments.push_back(segment);
    }

    /// Seals the last segment, and tells whether it was still open.
    pub(crate) fn seal(&mut self) -> bool {
        self.segments.back_mut().is_some_and(|last| !std::mem::replace(&mut last.is_sealed, true))
    }

    /// Takes out the oldest segment, if it is sealed and `is_delivered`.
    pub(crate) fn pop_delivered(&mut self, is_delivered: impl FnOnce(&Segment) -> bool) -> Option<Segment> {
        self.segments.pop_front_if(|oldest| oldest.is_sealed && is_delivered(oldest))
    }

    pub(crate) fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.len).sum()
    }

    /// How much more it may take. That is in memory at first, on its way to the disk.
    pub(crate) fn room(&self) -> usize {
        let in_memory: u64 =
            self.segments.iter().filter(|segment| !segment.is_on_disk()).map(|segment| segment.len).sum();
        let on_disk = self.size() - in_memory;
        self.caps.disk.saturating_sub(on_disk).min(self.caps.memory.saturating_sub(in_memory)) as usize
    }
}

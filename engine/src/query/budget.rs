//! The memory that a query may keep, and how to count it as the system does.

use crate::base::error::Error;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// One limit for a query's tables and for the state of its steps. All threads that run the query share it.
pub(super) struct Budget {
    limit: usize,
    tables: AtomicUsize,
    /// What the steps held at the end of the last batch.
    state: AtomicUsize,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, tables: AtomicUsize::new(0), state: AtomicUsize::new(0) }
    }

    /// What the tables leave for the steps.
    pub(super) fn room_for_state(&self) -> usize {
        self.limit.saturating_sub(self.tables.load(Relaxed))
    }

    /// Fails if the steps can't hold this many bytes beside the tables.
    pub(super) fn check(&self, state: usize) -> Result<(), Error> {
        if state > self.room_for_state() { Err(self.exceeded()) } else { Ok(()) }
    }

    pub(super) fn exceeded(&self) -> Error {
        Error::QueryMemory { limit: self.limit }
    }

    /// Keeps a table that is read later from taking what the steps hold.
    pub(super) fn note_state(&self, state: usize) {
        self.state.store(state, Relaxed);
    }

    /// What is left for reading a table. One that it will replace is still in use until then.
    pub(super) fn room_for_table(&self) -> usize {
        self.room_for_state().saturating_sub(self.state.load(Relaxed))
    }

    /// Fails, with the reason, if a table that is being read can't take this many bytes.
    pub(super) fn check_table(&self, bytes: usize) -> Result<(), String> {
        if bytes <= self.room_for_table() {
            return Ok(());
        }
        Err(format!("the table does not fit in the query's {} bytes of memory; --query-memory raises that", self.limit))
    }

    pub(super) fn add_table(&self, bytes: usize) {
        self.tables.fetch_add(bytes, Relaxed);
    }

    pub(super) fn remove_table(&self, bytes: usize) {
        self.tables.fetch_sub(bytes, Relaxed);
    }
}

/// What an allocation of `bytes` takes from the allocator, which adds a header and rounds up.
#[inline]
pub(super) fn allocated(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) }
}

/// What a vector has allocated, whether that is filled or not.
#[inline]
pub(super) fn memory_of<T>(vector: &Vec<T>) -> usize {
    allocated(vector.capacity() * size_of::<T>())
}

/// Makes room for `more` elements. Spare capacity counts towards the budget, so a large vector grows by an eighth
/// where it would otherwise double.
#[inline]
pub(super) fn make_room<T>(vector: &mut Vec<T>, more: usize) {
    const LARGE_BYTES: usize = 256 << 10;
    if vector.capacity() - vector.len() < more && size_of_val(&vector[..]) >= LARGE_BYTES {
        vector.reserve_exact(more.max(vector.len() / 8));
    }
}

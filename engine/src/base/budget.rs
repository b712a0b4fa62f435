//! The memory budget of a run, which goes to whichever outputs are busy.
//!
//! An output may take more while it has less than four times what is free. So one busy output gets four fifths of the
//! budget, twenty get a twentieth each, and there is always some left for one that wakes up. Nothing has to count the
//! busy ones, and one that is down keeps only what it had.

use super::sync::{Wake, lock};
use lograil_kernel::buffer::Buffer;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

const TIMES_WHAT_IS_FREE: usize = 4;

/// Invariant: `used` is the sum of all its charges.
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// The part of `used` that is for records which are not finished.
    unfinished: AtomicUsize,
    free: Mutex<FreeBuffers>,
    /// An output waits for room.
    is_awaited: AtomicBool,
    on_room: Wake,
}

/// Buffers of the two sizes are kept apart, or each would grow to the larger.
#[derive(Clone, Copy, Default)]
pub(super) enum BufferSize {
    #[default]
    ForJob,
    ForLargePayload,
}

#[derive(Default)]
struct FreeBuffers {
    /// The most recently used comes out first, while it is still in a cache.
    stacks: [Vec<Buffer>; 2],
    total_capacity: usize,
}

impl Budget {
    /// `on_room` is called when there may be room for an output that waits.
    pub(crate) fn new(limit: usize, on_room: Wake) -> Arc<Self> {
        let (used, unfinished, free, is_awaited) = Default::default();
        Arc::new(Self { limit, used, unfinished, free, is_awaited, on_room })
    }

    /// The most that any one output may have right now.
    pub(super) fn allowance(&self) -> usize {
        self.limit.saturating_sub(self.used.load(SeqCst)).saturating_mul(TIMES_WHAT_IS_FREE)
    }

    /// How much may go to what is carried from chunk to chunk: to unfinished records, and again to decoders.
    pub(crate) fn limit_for_carrying(&self) -> usize {
        self.limit / 4
    }

    pub(crate) fn has_too_much_unfinished(&self) -> bool {
        self.unfinished.load(Relaxed) > self.limit_for_carrying()
    }

    /// The next release calls `on_room`.
    pub(super) fn await_room(&self) {
        self.is_awaited.store(true, SeqCst);
    }

    pub(super) fn note_release(&self) {
        if self.is_awaited.load(SeqCst) && self.is_awaited.swap(false, SeqCst) {
            (self.on_room)();
        }
    }

    pub(super) fn take_buffer(&self, size: BufferSize) -> Buffer {
        let mut free = lock(&self.free);
        let buffer = free.stacks[size as usize].pop().unwrap_or_default();
        free.total_capacity -= buffer.capacity();
        buffer
    }

    /// Keeps a buffer for reuse, if that fits in what nobody is charged for. Only a far server needs more than two thirds
    /// of the budget. Buffers would fill the rest all the same, since each keeps the largest size that it has had.
    pub(super) fn give_back(&self, mut buffer: Buffer, size: BufferSize) {
        if buffer.capacity() == 0 {
            return;
        }
        let room = (self.limit / 3 * 2).saturating_sub(self.used.load(Relaxed)).max(self.limit / 8);
        let mut free = lock(&self.free);
        if free.total_capacity + buffer.capacity() <= room {
            buffer.clear();
            free.total_capacity += buffer.capacity();
            free.stacks[size as usize].push(buffer);
        }
    }
}

/// Bytes that count against a budget until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    pub(crate) fn new(budget: &Arc<Budget>, bytes: usize) -> Self {
        budget.used.fetch_add(bytes, SeqCst);
        Self { budget: budget.clone(), bytes }
    }

    pub(super) fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    pub(super) fn set(&mut self, bytes: usize) {
        let old = std::mem::replace(&mut self.bytes, bytes);
        let before = self.budget.used.fetch_add(bytes.wrapping_sub(old), SeqCst);
        assert!(before >= old, "a charge gives back {old} bytes, and only {before} are used");
        if bytes < old {
            self.budget.note_release();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// The charge for the unfinished records of one source.
pub(crate) struct UnfinishedCharge(Charge);

impl UnfinishedCharge {
    pub(crate) fn new(budget: &Arc<Budget>, bytes: usize) -> Self {
        budget.unfinished.fetch_add(bytes, Relaxed);
        Self(Charge::new(budget, bytes))
    }
}

impl Drop for UnfinishedCharge {
    fn drop(&mut self) {
        self.0.budget.unfinished.fetch_sub(self.0.bytes, Relaxed);
    }
}

//! An output's buffers, and how far it may read ahead of its deliveries.

use super::budget::{Budget, BufferSize, Charge};
use lograil_kernel::buffer::Buffer;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// An output starts no job while it has this many leases, which bounds how many batches can be on their way.
pub(crate) const MAX_LEASES: usize = 256;

/// Invariant: `charged` is the sum of what all its leases stand for.
pub(crate) struct Pool {
    budget: Arc<Budget>,
    share: usize,
    /// Reading waits once this much is charged, whatever the budget allows.
    read_ahead: AtomicUsize,
    charged: AtomicUsize,
    leases: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(budget: Arc<Budget>, share: usize, read_ahead: usize) -> Arc<Self> {
        assert!(share > 1 && read_ahead > 0, "a pool with no room could never start a job");
        Arc::new(Self { budget, share, read_ahead: read_ahead.into(), charged: 0.into(), leases: 0.into() })
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    /// The output's equal share of the memory budget, in bytes. It gets half of that whatever the others hold.
    pub(crate) fn share(&self) -> usize {
        self.share
    }

    pub(crate) fn set_read_ahead(&self, bytes: usize) {
        self.read_ahead.store(bytes, Relaxed);
    }

    /// How much it may have charged right now.
    pub(crate) fn allowance(&self) -> usize {
        self.budget.allowance().max(self.share / 2).min(self.read_ahead.load(Relaxed))
    }

    /// Only the watcher waits for room, before it starts a job. No later stage can deadlock on the pool.
    pub(crate) fn has_room(&self) -> bool {
        let has_room = || self.charged.load(SeqCst) < self.allowance() && self.leases.load(SeqCst) < MAX_LEASES;
        // Room may have come just before the budget heard that it is awaited.
        has_room() || {
            self.budget.await_room();
            has_room()
        }
    }

    /// Whether it has less than half of what it may. Its later stages may then be short of work.
    pub(crate) fn is_running_low(&self) -> bool {
        self.charged.load(Relaxed) < self.allowance() / 2
    }

    /// Sets `bytes` aside, with no buffer yet.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Lease {
        let mut lease = self.reserve_shared(bytes);
        lease.charge.set(bytes);
        lease
    }

    /// Stands for `bytes` that several outputs have between them, and that the budget counts elsewhere.
    pub(crate) fn reserve_shared(self: &Arc<Self>, bytes: usize) -> Lease {
        self.leases.fetch_add(1, SeqCst);
        self.charged.fetch_add(bytes, SeqCst);
        Lease { pool: self.clone(), bytes, charge: Charge::new(&self.budget, 0), buffer: Buffer::default(), size: None }
    }

    pub(crate) fn lease(self: &Arc<Self>) -> Lease {
        let mut lease = self.reserve(0);
        lease.take_buffer();
        lease
    }
}

/// A buffer that counts against its pool and the budget until it is dropped.
pub(crate) struct Lease {
    pool: Arc<Pool>,
    /// What it stands for in the pool.
    bytes: usize,
    charge: Charge,
    buffer: Buffer,
    /// There is none for a buffer that was not asked of the budget. Nobody would ask for it again, so it is not kept.
    size: Option<BufferSize>,
}

impl Lease {
    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    /// Gives it a buffer that was used before, if it has none and one is free.
    pub(crate) fn take_buffer(&mut self) {
        if self.buffer.capacity() == 0 {
            self.buffer = self.pool.budget.take_buffer(*self.size.get_or_insert(BufferSize::ForJob));
        }
    }

    /// Moves its bytes to a buffer of the kind that is kept for large payloads, with room for `len` of them.
    pub(crate) fn make_large(&mut self, len: usize) {
        if let None | Some(BufferSize::ForJob) = self.size.replace(BufferSize::ForLargePayload) {
            let mut large = self.pool.budget.take_buffer(BufferSize::ForLargePayload);
            large.expect(len);
            large.extend(&self.buffer);
            self.pool.budget.give_back(std::mem::replace(&mut self.buffer, large), BufferSize::ForJob);
        }
    }

    /// Replaces the estimate with what the buffer has come to hold.
    pub(crate) fn settle(&mut self) {
        let bytes = self.buffer.capacity();
        self.stand_for(bytes);
        self.charge.set(bytes);
    }

    /// Gives the buffer back, and stands for `bytes` that are kept elsewhere.
    pub(crate) fn exchange(self, bytes: usize) -> Self {
        self.pool.reserve(bytes)
    }

    /// Takes its buffer out of the pool, for several outputs to read.
    pub(crate) fn take_shared(&mut self) -> SharedBuffer {
        let buffer = std::mem::take(&mut self.buffer);
        let charge = Charge::new(&self.pool.budget, buffer.capacity());
        self.share(buffer.capacity());
        SharedBuffer { buffer, charge }
    }

    /// Stands for `bytes` that several outputs have between them.
    pub(crate) fn share(&mut self, bytes: usize) {
        self.stand_for(bytes);
        self.charge.set(self.buffer.capacity());
    }

    fn stand_for(&mut self, bytes: usize) {
        let old = std::mem::replace(&mut self.bytes, bytes);
        let before = self.pool.charged.fetch_add(bytes.wrapping_sub(old), SeqCst);
        assert!(before >= old, "a lease gives back {old} bytes, and only {before} are charged");
        if bytes < old {
            self.pool.budget.note_release();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.leases.fetch_sub(1, SeqCst);
        self.stand_for(0);
        self.charge.set(0);
        self.pool.budget.note_release();
        if let Some(size) = self.size {
            self.pool.budget.give_back(std::mem::take(&mut self.buffer), size);
        }
    }
}

impl Deref for Lease {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}

/// A buffer that counts against the budget, and against no pool.
pub(crate) struct SharedBuffer {
    buffer: Buffer,
    charge: Charge,
}

impl SharedBuffer {
    /// Makes a copy of `bytes` that counts against the same budget as this one.
    pub(crate) fn sibling(&self, bytes: &[u8]) -> (Box<[u8]>, Charge) {
        (bytes.into(), Charge::new(self.charge.budget(), bytes.len()))
    }
}

impl Deref for SharedBuffer {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        self.charge.set(0);
        self.charge.budget().give_back(std::mem::take(&mut self.buffer), BufferSize::ForJob);
    }
}

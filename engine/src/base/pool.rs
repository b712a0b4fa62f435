//! An output's buffers and its share of the memory budget.

use super::sync::Wake;
use lograil_kernel::buffer::Buffer;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// No lease is charged less than this share, which bounds how many batches can be on their way.
pub(crate) const MAX_LEASES: usize = 512;

/// Invariant: `charged` is the sum of the charges of all its leases.
pub(crate) struct Pool {
    limit: usize,
    /// Reading waits once this much is charged. The rest of the limit keeps buffers for reuse.
    read_ahead: usize,
    charged: AtomicUsize,
    free: Mutex<FreeBuffers>,
    /// It is called when a full pool has room again.
    on_room: Wake,
}

#[derive(Default)]
struct FreeBuffers {
    /// The most recently used comes out first, while it is still in a cache.
    stack: Vec<Buffer>,
    total_capacity: usize,
}

impl Pool {
    pub(crate) fn new(limit: usize, read_ahead: usize, on_room: Wake) -> Arc<Self> {
        assert!(limit > 0 && read_ahead > 0, "a pool with no room could never start a job");
        let read_ahead = read_ahead.min(limit);
        Arc::new(Self { limit, read_ahead, charged: AtomicUsize::new(0), free: Mutex::default(), on_room })
    }

    /// The output's share of the memory budget, in bytes.
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    /// Only the watcher waits for room, before it starts a job. No later stage can deadlock on the pool.
    pub(crate) fn has_room(&self) -> bool {
        self.charged.load(Relaxed) < self.read_ahead
    }

    /// Sets `bytes` aside, with no buffer yet.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Lease {
        let mut lease = Lease { pool: self.clone(), charged: 0, buffer: Buffer::default() };
        lease.charge(bytes);
        lease
    }

    pub(crate) fn lease(self: &Arc<Self>) -> Lease {
        self.reserve(0).with_buffer()
    }

    /// Changes one lease's charge, and gives the new total.
    fn recharge(&self, old: usize, new: usize) -> usize {
        let before = self.charged.fetch_add(new.wrapping_sub(old), Relaxed);
        assert!(before >= old, "a lease gives back {old} bytes, and only {before} are charged");
        let after = before - old + new;
        if before >= self.read_ahead && after < self.read_ahead {
            (self.on_room)();
        }
        after
    }
}

/// A buffer that counts against its pool until it is dropped.
pub(crate) struct Lease {
    pool: Arc<Pool>,
    charged: usize,
    buffer: Buffer,
}

impl Lease {
    pub(crate) fn with_buffer(mut self) -> Self {
        debug_assert!(self.buffer.is_empty(), "the bytes of the lease would be lost");
        if let Ok(mut free) = self.pool.free.lock() {
            self.buffer = free.stack.pop().unwrap_or_default();
            free.total_capacity -= self.buffer.capacity();
        }
        self
    }

    /// Replaces the estimate with what the buffer has come to hold.
    pub(crate) fn settle(&mut self) {
        self.charge(self.buffer.capacity());
    }

    /// Gives the buffer back, and stands for `bytes` that are kept elsewhere.
    pub(crate) fn exchange(self, bytes: usize) -> Self {
        self.pool.reserve(bytes)
    }

    fn charge(&mut self, bytes: usize) {
        let bytes = bytes.max(self.pool.limit.div_ceil(MAX_LEASES));
        self.pool.recharge(self.charged, bytes);
        self.charged = bytes;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let charged = self.pool.recharge(self.charged, 0);
        if self.buffer.capacity() > 0
            && let Ok(mut free) = self.pool.free.lock()
            && free.total_capacity + self.buffer.capacity()
                <= self.pool.limit.saturating_sub(charged).max(self.pool.limit / 8)
        {
            self.buffer.clear();
            free.total_capacity += self.buffer.capacity();
            free.stack.push(std::mem::take(&mut self.buffer));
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

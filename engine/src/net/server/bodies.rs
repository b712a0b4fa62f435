//! Memory for the bodies of requests.
//!
//! One thread fills a body and another frees it. The allocator would give those pages back to the kernel each time, and the
//! next body would fault them in again.

use crate::base::sync::lock;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

const POOLED: usize = 6;
const LARGEST_POOLED: usize = 1 << 20;

/// A few buffers that a listener lends. Their number is fixed, so clients that keep them can't make it hold more.
#[derive(Clone)]
pub(crate) struct BodyPool(Arc<Mutex<Vec<Vec<u8>>>>);

impl Default for BodyPool {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(vec![Vec::new(); POOLED])))
    }
}

impl BodyPool {
    /// An empty buffer for about `len` bytes. It is a new one if all are lent.
    pub(crate) fn take(&self, len: usize) -> BodyBytes {
        let lent = lock(&self.0).pop();
        let mut body = BodyBytes { lender: lent.is_some().then(|| self.clone()), bytes: lent.unwrap_or_default() };
        // Memory that is not written takes no room, and a body that grew in steps would be copied at each.
        body.reserve_exact(len.min(LARGEST_POOLED));
        body
    }
}

/// The bytes of a request's body.
#[derive(Default)]
pub struct BodyBytes {
    bytes: Vec<u8>,
    lender: Option<BodyPool>,
}

impl BodyBytes {
    /// An empty buffer, from the same pool if it has one.
    pub(crate) fn sibling(&self) -> Self {
        self.lender.as_ref().map_or_else(Self::default, |pool| pool.take(0))
    }
}

impl From<Vec<u8>> for BodyBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, lender: None }
    }
}

impl Deref for BodyBytes {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for BodyBytes {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl Drop for BodyBytes {
    fn drop(&mut self) {
        if let Some(pool) = &self.lender {
            self.bytes.clear();
            self.bytes.shrink_to(LARGEST_POOLED);
            lock(&pool.0).push(std::mem::take(&mut self.bytes));
        }
    }
}

#[test]
fn buffers_come_back_empty_and_the_pool_never_grows() {
    let pool = BodyPool::default();
    let mut bodies: Vec<_> = (0..3 * POOLED).map(|_| pool.take(100)).collect();
    bodies.iter_mut().for_each(|body| body.resize(2 * LARGEST_POOLED, 1));
    drop(bodies);
    let kept = lock(&pool.0);
    assert_eq!(
        kept.iter().map(|bytes| (bytes.len(), bytes.capacity())).collect::<Vec<_>>(),
        [(0, LARGEST_POOLED); POOLED]
    );
}

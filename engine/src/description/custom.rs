//! An embedder's own sources and sinks.

use crate::counters::lock;
use std::fmt;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

/// Bytes that are read once, as those of a pipe are. To push them, give it one end of [`std::io::pipe`].
///
/// It is read on a thread of its own, and only as fast as the slowest output delivers. A pipeline that has no other
/// inputs ends when its sources do.
#[derive(Clone)]
pub struct Source {
    pub(crate) name: String,
    reader: Arc<Mutex<Option<Box<dyn Read + Send>>>>,
}

impl Source {
    /// Records have `name` where they would have a file's path.
    pub fn new(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), reader: Arc::new(Mutex::new(Some(Box::new(reader)))) }
    }

    pub(crate) fn take(&self) -> io::Result<Box<dyn Read + Send>> {
        lock(&self.reader).take().ok_or_else(|| io::Error::other("another run has read it"))
    }
}

type Take = dyn FnMut(&[u8]) -> io::Result<()> + Send;

/// A function that takes delivery of records, in order, on a thread of its own.
#[derive(Clone)]
pub struct Sink {
    pub(crate) name: String,
    pub(crate) take: Arc<Mutex<Take>>,
}

impl Sink {
    /// `take` gets whole records in the output's [layout](super::Output::layout): JSON lines by default, or the next
    /// whole batches of an Arrow IPC stream. `Ok` acknowledges them. After an error it gets the same bytes again,
    /// with backoff. `name` is the output's key in checkpoints.
    pub fn new(name: impl Into<String>, take: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static) -> Self {
        Self { name: name.into(), take: Arc::new(Mutex::new(take)) }
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.reader, &other.reader)
    }
}

impl PartialEq for Sink {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.take, &other.take)
    }
}

impl Eq for Source {}

impl Eq for Sink {}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Source").field(&self.name).finish()
    }
}

//! An embedder's own sinks.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

/// A function that takes delivery of records, on a thread of its own.
#[derive(Clone)]
pub struct Sink {
    pub(crate) name: String,
    pub(crate) function: SinkFunction,
}

pub(crate) type TakeBytes = dyn FnMut(&[u8]) -> io::Result<()> + Send;
pub(crate) type TakeBatch = dyn FnMut(&mut SinkBatch<'_>) -> io::Result<()> + Send;

#[derive(Clone)]
pub(crate) enum SinkFunction {
    Bytes(Arc<Mutex<TakeBytes>>),
    Batches(Arc<Mutex<TakeBatch>>),
}

impl Sink {
    /// `take` gets whole records, in order, in the output's [layout](super::Output::layout): JSON lines by default, or
    /// the next whole batches of an Arrow IPC stream. `Ok` acknowledges them. After an error it gets the same bytes
    /// again, with backoff. `name` is the output's key in checkpoints.
    pub fn new(name: impl Into<String>, take: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static) -> Self {
        Self { name: name.into(), function: SinkFunction::Bytes(Arc::new(Mutex::new(take))) }
    }

    /// Like [`Self::new`], but `take` gets the records one by one, in batches that each have one origin, and can
    /// reject some. The records of each origin come in order.
    ///
    /// The layout must be one in which a record stands alone: JSON, raw, stream or pretty, with no compression.
    pub fn with_batches(
        name: impl Into<String>,
        take: impl FnMut(&mut SinkBatch<'_>) -> io::Result<()> + Send + 'static,
    ) -> Self {
        Self { name: name.into(), function: SinkFunction::Batches(Arc::new(Mutex::new(take))) }
    }
}

/// Some records of one origin. It is never empty.
#[derive(Debug)]
pub struct SinkBatch<'a> {
    origin: SinkOrigin<'a>,
    records: &'a [&'a [u8]],
    /// The reason for each record that was rejected, by its index.
    rejected: BTreeMap<usize, String>,
}

/// Where the records of a [`SinkBatch`] came from. A record's own fields can't change any of this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SinkOrigin<'a> {
    /// The file's path, or the name of the listener or source. The rows of an aggregate have none.
    pub source: Option<&'a str>,
    /// The address that sent them to a listener, or that a [`Puller`](super::Puller) gave.
    pub sender: Option<SocketAddr>,
    /// The Kubernetes namespace, if they are a container's.
    pub namespace: Option<&'a str>,
    /// The Kubernetes pod, if they are a container's.
    pub pod: Option<&'a str>,
    /// The name of the container in that pod.
    pub container: Option<&'a str>,
}

impl<'a> SinkBatch<'a> {
    pub(crate) fn new(origin: SinkOrigin<'a>, records: &'a [&'a [u8]]) -> Self {
        Self { origin, records, rejected: BTreeMap::new() }
    }

    /// Where its records came from.
    pub fn origin(&self) -> SinkOrigin<'a> {
        self.origin
    }

    /// Each record in the output's layout, without its last newline. The slice's length is their count.
    pub fn records(&self) -> &'a [&'a [u8]] {
        self.records
    }

    /// Gives up the record at this index of [`Self::records`], if the function then returns `Ok`. It is counted as
    /// rejected, and kept in the state directory for [`Engine::replay_rejected`](crate::Engine::replay_rejected).
    ///
    /// # Panics
    /// If the batch has no record at `index`.
    pub fn reject(&mut self, index: usize, reason: impl Into<String>) {
        assert!(index < self.records.len(), "the batch has no record {index}");
        self.rejected.insert(index, reason.into());
    }

    pub(crate) fn into_rejected(self) -> BTreeMap<usize, String> {
        self.rejected
    }
}

impl PartialEq for Sink {
    fn eq(&self, other: &Self) -> bool {
        match (&self.function, &other.function) {
            (SinkFunction::Bytes(one), SinkFunction::Bytes(other)) => Arc::ptr_eq(one, other),
            (SinkFunction::Batches(one), SinkFunction::Batches(other)) => Arc::ptr_eq(one, other),
            (SinkFunction::Bytes(_), SinkFunction::Batches(_)) | (SinkFunction::Batches(_), SinkFunction::Bytes(_)) => {
                false
            }
        }
    }
}

impl Eq for Sink {}

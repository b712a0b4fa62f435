//! An embedder's own sources.

use crate::base::identity::Identity;
use crate::base::notice::Notice;
use std::fmt;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

/// Bytes or records that the embedder supplies. Each source is read on a thread of its own.
///
/// A pipeline that has no other inputs ends when its sources do.
#[derive(Clone)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) kind: SourceKind,
}

/// The thread that pulls holds the lock for as long as it runs.
pub(crate) type SharedPuller = Arc<Mutex<dyn Puller>>;

#[derive(Clone)]
pub(crate) enum SourceKind {
    /// The first run takes the reader.
    Reader(Arc<Mutex<Option<Box<dyn Read + Send>>>>),
    Puller(SharedPuller),
}

impl Source {
    /// Bytes that are read once, as those of a pipe are, and only as fast as the slowest output delivers.
    /// To push them, give it one end of [`std::io::pipe`].
    ///
    /// Records have `name` where they would have a file's path.
    pub fn new(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), kind: SourceKind::Reader(Arc::new(Mutex::new(Some(Box::new(reader))))) }
    }

    /// Records from a store that can be read again from a cursor, such as a queue or a table.
    ///
    /// They pass through a spool in the state directory, which is known by `name`. So the next run with that name
    /// resumes where this one left off. Records have `name` where they would have a file's path.
    pub fn pulled(name: impl Into<String>, puller: impl Puller) -> Self {
        Self { name: name.into(), kind: SourceKind::Puller(Arc::new(Mutex::new(puller))) }
    }
}

/// A source that resumes from a cursor, and is told what was delivered.
///
/// All its methods are called on one thread of its own. A run calls [`resume`](Self::resume) once, and then
/// [`pull`](Self::pull) for as long as the spool has room. It calls [`delivered`](Self::delivered) between pulls,
/// and after the last. An error ends the source, and is reported as that of a file would be.
pub trait Puller: Send + 'static {
    /// Gets the last cursor that is safe in the spool. With none, nothing is known of earlier runs.
    /// The next pull must give the records that follow it.
    fn resume(&mut self, cursor: Option<&[u8]>) -> io::Result<()>;

    /// Adds the next records, and the cursor that follows them. If there are none, it should wait a moment and then
    /// return, because it hears neither of deliveries nor of a stop while it waits.
    fn pull(&mut self, records: &mut PulledRecords) -> io::Result<Pulled>;

    /// Every output has taken or rejected the records up to `cursor`. Earlier cursors may be passed over, and after a
    /// restart the last one may come again.
    fn delivered(&mut self, cursor: &[u8]) -> io::Result<()>;

    /// The run will make no more calls. A stop waits for this only until its drain time is over.
    fn close(&mut self) {}
}

/// Whether a [`Puller`] has more to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pulled {
    /// It is to be pulled again.
    More,
    /// These were its last records.
    End,
}

/// What one call of [`Puller::pull`] gives. It is held in memory, so a megabyte at a time is plenty.
#[derive(Debug, Default)]
pub struct PulledRecords {
    text: Vec<u8>,
    /// Where each record ends in `text`, and what is known of it.
    ends: Vec<(usize, Envelope)>,
    cursor: Option<Vec<u8>>,
    /// What one of lograil's own pullers has to tell.
    pub(crate) notices: Vec<Notice>,
}

/// What a store knows of a record besides its text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Envelope {
    pub(crate) sender: Option<SocketAddr>,
    pub(crate) identity: Option<Arc<Identity>>,
    /// The time that it has if its text gives none. By default that is when it was pulled.
    pub(crate) time: Option<i64>,
}

impl PulledRecords {
    /// Adds one record, which may have several lines.
    pub fn push(&mut self, record: &[u8]) {
        self.push_in(Envelope::default(), record);
    }

    /// Adds one record, with the address that it came from. A sink sees that in [`SinkOrigin`](super::SinkOrigin).
    pub fn push_from(&mut self, sender: SocketAddr, record: &[u8]) {
        self.push_in(Envelope { sender: Some(sender), ..Envelope::default() }, record);
    }

    pub(crate) fn push_in(&mut self, envelope: Envelope, record: &[u8]) {
        self.text.extend_from_slice(record);
        self.ends.push((self.text.len(), envelope));
    }

    /// How many bytes its records have.
    pub(crate) fn size(&self) -> usize {
        self.text.len()
    }

    /// Sets the place in the source that follows all the records of this pull. Its bytes mean nothing to lograil.
    pub fn set_cursor(&mut self, cursor: impl Into<Vec<u8>>) {
        self.cursor = Some(cursor.into());
    }

    /// Gives `take` each record with its envelope, and leaves this empty. Returns the cursor.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(&[u8], Envelope)) -> Option<Vec<u8>> {
        let mut start = 0;
        for (end, envelope) in self.ends.drain(..) {
            take(&self.text[start..end], envelope);
            start = end;
        }
        self.text.clear();
        self.cursor.take()
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (SourceKind::Reader(one), SourceKind::Reader(other)) => Arc::ptr_eq(one, other),
            (SourceKind::Puller(one), SourceKind::Puller(other)) => Arc::ptr_eq(one, other),
            (SourceKind::Reader(_), SourceKind::Puller(_)) | (SourceKind::Puller(_), SourceKind::Reader(_)) => false,
        }
    }
}

impl Eq for Source {}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Source").field(&self.name).finish()
    }
}

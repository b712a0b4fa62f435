//! Records on their way from a renderer to a writer.

use crate::base::acknowledgements::{Ack, Manifest, Purpose};
use crate::base::compression::codec::Compressor;
use crate::base::pool::{Lease, Pool};
use lograil_kernel::buffer::Buffer;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// The values that choose where within an output a request goes, such as a path, a tenant or a partition.
/// Records with different keys never share a request. An output that makes no such choice has only the empty key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key(Option<Arc<[String]>>);

impl Key {
    pub(crate) fn new(values: Vec<String>) -> Self {
        Self((!values.is_empty()).then(|| values.into()))
    }

    pub(crate) fn values(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// Records in a row that have one key.
pub(crate) struct KeyedPart {
    pub(crate) key: Key,
    /// Where their bytes are in the body.
    pub(crate) bytes: Range<usize>,
    pub(crate) records: usize,
}

/// What a renderer has made of one job, or of some of a query's rows.
pub(crate) struct Rendered {
    pub(crate) body: Lease,
    /// They cover the body, in order. An output with no keys has at most one.
    pub(crate) parts: Vec<KeyedPart>,
    /// If the output sorts, each record's time and the end of its bytes.
    pub(crate) sort_keys: Vec<(i64, usize)>,
    pub(crate) manifest: Manifest,
}

impl Rendered {
    /// Marks a place in the output's stream, and holds no records.
    pub(crate) fn marker(purpose: Purpose, body: Lease) -> Self {
        Self { body, parts: Vec::new(), sort_keys: Vec::new(), manifest: Manifest { purpose, ..Manifest::default() } }
    }

    /// Gives `take` a payload for each part, in order. Each shares in the acknowledgements, and the last has the
    /// watermark and the purpose.
    pub(crate) fn into_payloads(self, pool: &Arc<Pool>, mut take: impl FnMut(Payload)) {
        let Self { mut body, mut parts, mut manifest, .. } = self;
        let Some(last) = parts.pop() else { return take(Payload::new(body, Key::default(), manifest)) };
        for part in parts {
            let share = Manifest {
                records: manifest.records.split_off(part.records),
                acks: manifest.acks.iter_mut().map(Ack::split).collect(),
                ..Manifest::default()
            };
            let mut own = pool.lease();
            own.extend(&body[part.bytes]);
            take(Payload::new(own, part.key, share));
        }
        if last.bytes.start > 0 {
            body.copy_within(last.bytes.clone(), 0);
            body.truncate(last.bytes.len());
        }
        take(Payload::new(body, last.key, manifest));
    }
}

/// The records of one key that go out together. That takes one request, unless the server wants it otherwise.
pub(crate) struct Payload {
    pub(crate) body: Lease,
    pub(crate) key: Key,
    pub(crate) manifest: Manifest,
    /// The records, by their indices, of each request that it must go as. With none, it goes as one.
    pub(crate) requests: Vec<Vec<usize>>,
    /// The compressed form follows the plain one in `body`, so that all of a pool's buffers are about one size.
    compressed_at: Option<usize>,
}

impl Payload {
    pub(crate) fn new(body: Lease, key: Key, manifest: Manifest) -> Self {
        Self { body, key, manifest, requests: Vec::new(), compressed_at: None }
    }

    /// The body before compression, which is kept for splitting.
    pub(crate) fn plain(&self) -> &[u8] {
        &self.body[..self.compressed_at.unwrap_or(self.body.len())]
    }

    /// The body after compression, if it has been compressed.
    pub(crate) fn compressed(&self) -> Option<&[u8]> {
        self.compressed_at.map(|start| &self.body[start..])
    }

    /// Makes it ready for a writer. After this its body must not change.
    pub(crate) fn seal(&mut self, compressor: &mut Compressor, scratch: &mut Buffer) -> io::Result<()> {
        assert!(self.compressed_at.is_none(), "a payload is sealed once");
        if !matches!(compressor, Compressor::Plain) && !self.body.is_empty() {
            compressor.encode(&self.body, scratch)?;
            self.compressed_at = Some(self.body.len());
            self.body.extend(scratch);
        }
        self.body.settle();
        Ok(())
    }
}

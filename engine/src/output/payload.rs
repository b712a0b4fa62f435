//! Records on their way from a renderer to a writer.

use crate::base::acknowledgements::{Ack, Manifest, Purpose};
use crate::base::budget::Charge;
use crate::base::compression::codec::Compressor;
use crate::base::pool::{Lease, Pool, SharedBuffer};
use hashbrown::HashMap;
use lograil_kernel::buffer::Buffer;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use xxhash_rust::xxh3::xxh3_128;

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
#[derive(Clone)]
pub(crate) struct KeyedPart {
    pub(crate) key: Key,
    /// Where their bytes are in the body.
    pub(crate) bytes: Range<usize>,
    pub(crate) records: usize,
}

/// The bytes that several outputs have for one job. The first of them to seal its payload compresses them for all.
pub(crate) struct SharedBody {
    plain: SharedBuffer,
    /// It holds `None` if compressing has failed.
    compressed: OnceLock<Option<SharedCompression>>,
}

struct SharedCompression {
    /// The hash of what was compressed, if an assembler had made that of the plain bytes.
    of: Option<u128>,
    bytes: Box<[u8]>,
    _charge: Charge,
}

/// What a renderer has made of one job, or of some of a query's rows.
pub(crate) struct Rendered {
    pub(crate) body: Lease,
    /// It stands for the body, which is then empty, if other outputs have the same bytes.
    pub(crate) shared: Option<Arc<SharedBody>>,
    /// They cover the body, in order. An output with no keys has at most one.
    pub(crate) parts: Vec<KeyedPart>,
    /// If the output sorts, each record's time and the end of its bytes.
    pub(crate) sort_keys: Vec<(i64, usize)>,
    pub(crate) manifest: Manifest,
}

impl Rendered {
    /// Marks a place in the output's stream, and holds no records.
    pub(crate) fn marker(purpose: Purpose, body: Lease) -> Self {
        let manifest = Manifest { purpose, ..Manifest::default() };
        Self { body, shared: None, parts: Vec::new(), sort_keys: Vec::new(), manifest }
    }

    /// How many bytes its records take, whether those are shared or not.
    pub(crate) fn len(&self) -> usize {
        self.parts.last().map_or(0, |last| last.bytes.end)
    }

    /// Gives the same records to another output, whose lease is `lease`. The manifest is left for the caller to fill in.
    pub(crate) fn share(&mut self, mut lease: Lease) -> Self {
        assert!(self.parts.len() <= 1 && self.sort_keys.is_empty(), "records with keys are not shared");
        let shared = self.shared.get_or_insert_with(|| {
            Arc::new(SharedBody { plain: self.body.take_shared(), compressed: OnceLock::new() })
        });
        lease.share(shared.plain.capacity());
        Self { shared: Some(shared.clone()), parts: self.parts.clone(), ..Self::marker(Purpose::Records, lease) }
    }

    /// Gives `take` a payload for each key, in the order of their first parts. Each shares in the acknowledgements, and
    /// the last has the watermark and the purpose.
    pub(crate) fn into_payloads(self, pool: &Arc<Pool>, mut take: impl FnMut(Payload)) {
        let Self { body, shared, mut parts, mut manifest, .. } = self;
        if parts.len() <= 1 {
            let key = parts.pop().map(|only| only.key).unwrap_or_default();
            return take(Payload { shared, ..Payload::new(body, key, manifest) });
        }
        let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<&KeyedPart>>::new());
        for part in &parts {
            let place = *places.entry(&part.key).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(part);
        }
        for (place, group) in groups.iter().enumerate() {
            let share = match place + 1 == groups.len() {
                true => std::mem::take(&mut manifest),
                false => Manifest {
                    records: manifest.records.split_off(group.iter().map(|part| part.records).sum()),
                    acks: manifest.acks.iter_mut().map(Ack::split).collect(),
                    ..Manifest::default()
                },
            };
            // A pooled buffer is far larger than one key's share of a job.
            let mut own = pool.reserve(0);
            group.iter().for_each(|part| own.extend(&body[part.bytes.clone()]));
            own.settle();
            take(Payload::new(own, group[0].key.clone(), share));
        }
    }
}

type MakeBody = Box<dyn FnOnce(&mut Buffer) -> io::Result<()> + Send>;

/// The records of one key that go out together. That takes one request, unless the server wants it otherwise.
pub(crate) struct Payload {
    /// It may be empty while the bytes are shared. See [`Self::plain`] and [`Self::own_body`].
    pub(crate) body: Lease,
    shared: Option<Arc<SharedBody>>,
    pub(crate) key: Key,
    pub(crate) manifest: Manifest,
    /// The records, by their indices, of each request that it must go as. With none, it goes as one.
    pub(crate) requests: Vec<Vec<usize>>,
    /// The compressed form follows the plain one in `body`, so that all of a pool's buffers are about one size.
    compressed_at: Option<usize>,
    make_body: Option<MakeBody>,
}

impl Payload {
    pub(crate) fn new(body: Lease, key: Key, manifest: Manifest) -> Self {
        Self { body, shared: None, key, manifest, requests: Vec::new(), compressed_at: None, make_body: None }
    }

    /// One whose body is made when it is sealed, which encoders do side by side. `make_body` may wait for earlier payloads.
    #[cfg(feature = "parquet")]
    pub(crate) fn deferred(
        pool: &Arc<Pool>,
        manifest: Manifest,
        make_body: impl FnOnce(&mut Buffer) -> io::Result<()> + Send + 'static,
    ) -> Self {
        Self { make_body: Some(Box::new(make_body)), ..Self::new(pool.reserve(0), Key::default(), manifest) }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.shared.is_some() && self.body.is_empty()
    }

    /// Copies shared bytes into `body`, where they may then be changed.
    pub(crate) fn own_body(&mut self) {
        if let Some(shared) = self.shared.as_ref().filter(|_| self.body.is_empty()) {
            self.body.take_buffer();
            self.body.extend(&shared.plain);
        }
    }

    /// Adds the records of a later payload with the same key.
    pub(crate) fn append(&mut self, later: Self) {
        self.own_body();
        self.shared = None;
        self.body.extend(later.plain());
        self.body.settle();
        self.manifest.records.append(later.manifest.records);
        self.manifest.acks.extend(later.manifest.acks);
    }

    /// The body before compression, which is kept for splitting.
    pub(crate) fn plain(&self) -> &[u8] {
        match &self.shared {
            Some(shared) if self.is_shared() => &shared.plain,
            _ => &self.body[..self.compressed_at.unwrap_or(self.body.len())],
        }
    }

    /// The body after compression, if it has been compressed.
    pub(crate) fn compressed(&self) -> Option<&[u8]> {
        match &self.shared {
            Some(shared) if self.is_shared() => Some(&shared.compressed.get()?.as_ref()?.bytes),
            _ => self.compressed_at.map(|start| &self.body[start..]),
        }
    }

    /// How much memory it keeps alive, in bytes.
    pub(crate) fn memory(&self) -> usize {
        self.body.capacity() + self.shared.as_ref().map_or(0, |shared| shared.plain.capacity())
    }

    /// Makes it ready for a writer. After this its body must not change.
    pub(crate) fn seal(&mut self, compressor: &mut Compressor, scratch: &mut Buffer) -> io::Result<()> {
        assert!(self.compressed_at.is_none(), "a payload is sealed once");
        self.make_body.take().map_or(Ok(()), |make_body| make_body(&mut self.body))?;
        if !matches!(compressor, Compressor::Plain) && !self.plain().is_empty() {
            let shared = self.shared.clone();
            match shared.as_ref().and_then(|shared| self.compress_for_all(shared, compressor, scratch)) {
                Some(_) if self.is_shared() => {}
                Some(compressed) => self.add_compressed(compressed),
                None => {
                    self.own_body();
                    compressor.encode(&self.body, scratch)?;
                    self.add_compressed(scratch);
                }
            }
        }
        if !self.is_shared() {
            self.shared = None;
            self.body.settle();
        }
        Ok(())
    }

    /// Gives the compressed form that all who share a body get, unless that was made of other bytes than its own.
    fn compress_for_all<'a>(
        &self,
        shared: &'a SharedBody,
        compressor: &mut Compressor,
        scratch: &mut Buffer,
    ) -> Option<&'a [u8]> {
        let of = (!self.is_shared()).then(|| xxh3_128(&self.body));
        let compress = || {
            let (bytes, _charge) = shared.plain.sibling(compressor.encode(self.plain(), scratch).ok()?);
            Some(SharedCompression { of, bytes, _charge })
        };
        shared.compressed.get_or_init(compress).as_ref().filter(|made| made.of == of).map(|made| &*made.bytes)
    }

    fn add_compressed(&mut self, compressed: &[u8]) {
        self.compressed_at = Some(self.body.len());
        self.body.extend(compressed);
    }
}

//! The bytes of a checkpoint.
//!
//! ```text
//! checkpoint            lograil-checkpoint 2 CHECKSUM
//!                       {..., "deltas":7, "sources":[every source]}
//!
//! checkpoint.deltas.1   {..., "removed":[paths], "sources":[those that have changed]} CHECKSUM
//!                       {...} CHECKSUM
//! ```
//!
//! A delta replaces everything but the sources that it does not name. Its checksum goes on from that of the delta
//! before it, and the first from the snapshot's `deltas`. So a delta holds only in its own place after its own snapshot.

use super::snapshot::{Snapshot, StoredSource};
use std::collections::HashMap;

const MAGIC: &str = "lograil-checkpoint";
/// Version 1 had no deltas, no `timing` and no `sorted`, and knew fewer kinds of compression.
const VERSION: u32 = 2;

/// A snapshot or a delta whose sources are made one at a time, as they are written.
pub(crate) struct LazySnapshot {
    /// It has no sources.
    pub(crate) head: Snapshot,
    pub(crate) sources: Box<dyn Iterator<Item = StoredSource> + Send>,
}

impl From<LazySnapshot> for Snapshot {
    fn from(lazy: LazySnapshot) -> Self {
        Self { sources: lazy.sources.collect(), ..lazy.head }
    }
}

/// Gives the JSON of a snapshot in pieces.
pub(crate) struct JsonPieces {
    head: Option<Snapshot>,
    /// It is `None` after the last piece.
    sources: Option<Box<dyn Iterator<Item = StoredSource> + Send>>,
    needs_comma: bool,
    piece_len: usize,
}

impl JsonPieces {
    /// Each piece but the last has at least `piece_len` bytes.
    pub(crate) fn new(snapshot: LazySnapshot, piece_len: usize) -> Self {
        Self { head: Some(snapshot.head), sources: Some(snapshot.sources), needs_comma: false, piece_len }
    }

    /// Whether the last piece was given.
    pub(crate) fn has_ended(&self) -> bool {
        self.sources.is_none()
    }
}

impl Iterator for JsonPieces {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        const END: &[u8] = b"]}";
        let (sources, mut piece) = (self.sources.as_mut()?, Vec::new());
        if let Some(head) = self.head.take() {
            piece = serde_json::to_vec(&head).expect("every key is a string");
            piece.truncate(piece.len() - END.len());
        }
        while piece.len() < self.piece_len {
            let Some(source) = sources.next() else {
                self.sources = None;
                piece.extend(END);
                break;
            };
            piece.extend(std::mem::replace(&mut self.needs_comma, true).then_some(b','));
            serde_json::to_writer(&mut piece, &source).expect("every key is a string");
        }
        Some(piece)
    }
}

/// The checksum of a snapshot's JSON so far.
pub(crate) struct SnapshotChecksum(u32);

impl SnapshotChecksum {
    pub(crate) fn new() -> Self {
        Self(crc32fast::hash(VERSION.to_string().as_bytes()))
    }

    pub(crate) fn add(&mut self, piece: &[u8]) {
        self.0 = checksum_after(self.0, piece);
    }

    /// It always has the same length, so that it can be filled in last.
    pub(crate) fn header(&self) -> String {
        format!("{MAGIC} {VERSION} {:08x}\n", self.0)
    }
}

fn checksum_after(earlier: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(earlier);
    hasher.update(bytes);
    hasher.finalize()
}

#[derive(Debug, PartialEq)]
pub(crate) enum Unreadable {
    Damaged(String),
    TooNew(u32),
}

pub(crate) fn decode_snapshot(bytes: &[u8]) -> Result<Snapshot, Unreadable> {
    let damaged = |reason: &str| Unreadable::Damaged(reason.to_owned());
    let (header, body) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |newline| newline + 1));
    let header = String::from_utf8_lossy(header);
    let [MAGIC, version, stored_checksum] = header.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(damaged("it has no header"));
    };
    if format!("{:08x}", checksum_after(crc32fast::hash(version.as_bytes()), body)) != stored_checksum {
        return Err(damaged("its checksum is wrong"));
    }
    match version.parse() {
        Ok(1..=VERSION) => serde_json::from_slice(body).map_err(|error| Unreadable::Damaged(error.to_string())),
        Ok(version) if version > VERSION => Err(Unreadable::TooNew(version)),
        _ => Err(damaged("its version is unknown")),
    }
}

/// The checksum of the deltas so far. It comes last in each line, so that a large delta can be written in pieces.
pub(crate) struct DeltaChecksum(pub(crate) u32);

impl DeltaChecksum {
    const LINE_END_LEN: usize = " 01234567\n".len();

    pub(crate) fn add(&mut self, piece: &[u8]) {
        self.0 = checksum_after(self.0, piece);
    }

    /// What follows the JSON of a delta, once all of that was added.
    pub(crate) fn line_end(&self) -> String {
        format!(" {:08x}\n", self.0)
    }
}

/// Brings a snapshot up to date with its deltas, as far as they are whole. A last line with no newline is one that a
/// crash has torn, and no error.
pub(crate) fn apply_deltas(snapshot: &mut Snapshot, mut lines: impl std::io::BufRead) -> Result<(), String> {
    let id = snapshot.deltas;
    let mut sources: Vec<Option<StoredSource>> = std::mem::take(&mut snapshot.sources).into_iter().map(Some).collect();
    let mut places: HashMap<_, _> = sources.iter().flatten().map(|source| source.path.0.clone()).zip(0..).collect();
    let (mut checksum, mut line) = (DeltaChecksum(id.unwrap_or_default()), Vec::new());
    let result = loop {
        line.clear();
        match lines.read_until(b'\n', &mut line) {
            Err(error) => break Err(error.to_string()),
            Ok(_) if !line.ends_with(b"\n") => break Ok(()),
            Ok(_) => {}
        }
        let (json, end) = line.split_at(line.len().saturating_sub(DeltaChecksum::LINE_END_LEN));
        checksum.add(json);
        if end != checksum.line_end().as_bytes() {
            break Err("the checksum of a delta is wrong".to_owned());
        }
        let mut delta: Snapshot = match serde_json::from_slice(json) {
            Ok(delta) => delta,
            Err(error) => break Err(error.to_string()),
        };
        for place in delta.removed.drain(..).filter_map(|path| places.remove(&path.0)) {
            sources[place] = None;
        }
        for source in delta.sources.drain(..) {
            let place = *places.entry(source.path.0.clone()).or_insert(sources.len());
            sources.resize(sources.len().max(place + 1), None);
            sources[place] = Some(source);
        }
        *snapshot = Snapshot { deltas: id, ..delta };
    };
    snapshot.sources = sources.into_iter().flatten().collect();
    result
}

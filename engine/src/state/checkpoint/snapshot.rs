//! What a checkpoint holds.

use crate::base::compression::coding::{ByteOrder, Coding, Signature};
use lograil_kernel::ledger::{Bookmark, GenerationId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// When this state was begun. What was rotated away before then is not read.
    pub(crate) history_before: i64,
    /// Stands for the options that decide where records end. Delivered ranges hold only while it is the same.
    pub(crate) framing: u32,
    /// Stands for the options that decide a record's time. The `sorted` ranges hold only while it is the same.
    /// `None` in version 1.
    #[serde(default)]
    pub(crate) timing: Option<u32>,
    /// The outputs that have used this state. For them, a file with no progress is new.
    pub(crate) outputs: BTreeSet<String>,
    /// By output and query, the time up to which windows were delivered.
    pub(crate) windows: BTreeMap<String, i64>,
    #[serde(default)]
    pub(crate) segments: Vec<StoredSegment>,
    /// In a snapshot, the number that ties its deltas to it. `None` in version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deltas: Option<u32>,
    /// In a delta, the sources that are forgotten. They go before its `sources` come.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) removed: Vec<StoredPath>,
    /// This is the last field, so that it can be written piece by piece.
    pub(crate) sources: Vec<StoredSource>,
}

/// A segment of a spool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSegment {
    #[serde(with = "hex_id")]
    pub(crate) id: GenerationId,
    pub(crate) progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSource {
    pub(crate) path: StoredPath,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<StoredPath>,
    pub(crate) generations: Box<[StoredGeneration]>,
}

impl StoredSource {
    /// What the `name` or the `path` of one of its generations stands for.
    pub(crate) fn path_or_own<'a>(&'a self, path: &'a Option<StoredPath>) -> &'a Arc<Path> {
        &path.as_ref().filter(|path| **path != self.path).unwrap_or(&self.path).0
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredGeneration {
    #[serde(with = "hex_id")]
    pub(crate) id: GenerationId,
    /// The path under which it was first found. This and `path` are left out if they are the source's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<StoredPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) path: Option<StoredPath>,
    pub(crate) file: StoredFileId,
    pub(crate) content: StoredContent,
    pub(crate) modified: i64,
    pub(crate) length: Option<u64>,
    pub(crate) observed: u64,
    pub(crate) live: bool,
    pub(crate) ignored: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gone_at: Option<i64>,
    pub(crate) progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFileId {
    pub(crate) device: u64,
    pub(crate) inode: u64,
    pub(crate) born: i64,
}

/// What a file held, as far as that is needed to know it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredContent {
    #[serde(with = "StoredCoding")]
    pub(crate) coding: Signature,
    /// The byte order of UTF-16 that has no mark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unmarked: Option<StoredByteOrder>,
    #[serde(rename = "marks")]
    pub(crate) checksums: StoredChecksums,
    pub(crate) fingerprint: StoredFingerprint,
}

impl StoredContent {
    pub(crate) fn coding(&self) -> Coding {
        Coding { signature: self.coding, unmarked: self.unmarked.map(|order| order.0) }
    }
}

/// The names that codings are stored under.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Signature", rename_all = "lowercase")]
enum StoredCoding {
    Plain,
    Utf16,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredByteOrder(#[serde(with = "ByteOrderNames")] pub(crate) ByteOrder);

#[derive(Serialize, Deserialize)]
#[serde(remote = "ByteOrder", rename_all = "snake_case")]
enum ByteOrderNames {
    LittleEndian,
    BigEndian,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredChecksums {
    pub(crate) size: u64,
    pub(crate) head: u64,
    pub(crate) tail: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFingerprint {
    pub(crate) len: u64,
    pub(crate) crc: u32,
    pub(crate) rungs: Vec<u32>,
}

/// Where each output stands, by its name. It is stored as a map, and a list takes a tenth of the memory of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, StoredBookmark>", into = "BTreeMap<String, StoredBookmark>")]
pub(crate) struct Progress(pub(crate) Vec<(String, StoredBookmark)>);

impl Progress {
    fn of(&mut self, output: &str) -> Option<&mut StoredBookmark> {
        self.0.iter_mut().find(|(name, _)| name == output).map(|(_, bookmark)| bookmark)
    }
}

impl From<BTreeMap<String, StoredBookmark>> for Progress {
    fn from(map: BTreeMap<String, StoredBookmark>) -> Self {
        let mut list = Vec::with_capacity(map.len());
        list.extend(map);
        Self(list)
    }
}

impl From<Progress> for BTreeMap<String, StoredBookmark> {
    fn from(progress: Progress) -> Self {
        progress.0.into_iter().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredBookmark {
    pub(crate) position: u64,
    pub(crate) delivered: Vec<(u64, u64)>,
    /// The start and end of each range, and the time before which its records were delivered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sorted: Vec<(u64, u64, i64)>,
}

impl From<Bookmark> for StoredBookmark {
    fn from(progress: Bookmark) -> Self {
        Self {
            position: progress.position,
            delivered: progress.delivered.iter().map(|range| (range.start, range.end)).collect(),
            sorted: progress.sorted.into_iter().map(|(range, time)| (range.start, range.end, time)).collect(),
        }
    }
}

impl From<StoredBookmark> for Bookmark {
    fn from(stored: StoredBookmark) -> Self {
        Self {
            position: stored.position,
            delivered: stored.delivered.into_iter().map(|(start, end)| start..end).collect(),
            sorted: stored.sorted.into_iter().map(|(start, end, time)| (start..end, time)).collect(),
        }
    }
}

/// A string, or an array of bytes if it is not UTF-8.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredPath(pub(crate) Arc<Path>);

impl From<Arc<Path>> for StoredPath {
    fn from(path: Arc<Path>) -> Self {
        Self(path)
    }
}

impl Serialize for StoredPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(self.0.as_os_str().as_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum StoredForm {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(Self(match StoredForm::deserialize(deserializer)? {
            StoredForm::Text(text) => Path::new(&text).into(),
            StoredForm::Bytes(bytes) => Path::new(OsStr::from_bytes(&bytes)).into(),
        }))
    }
}

mod hex_id {
    use super::{Deserialize, Deserializer, GenerationId, Serializer};

    pub(super) fn serialize<S: Serializer>(id: &GenerationId, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:016x}", id.0))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<GenerationId, D::Error> {
        u64::from_str_radix(<&str>::deserialize(deserializer)?, 16).map(GenerationId).map_err(serde::de::Error::custom)
    }
}

impl Snapshot {
    /// Version 1 stored only the time up to which an output had sent windows. That holds for all that it had read.
    pub(crate) fn assume_windows_sent(&mut self, output: &str, time: i64) {
        let generations = self.sources.iter_mut().flat_map(|source| &mut source.generations);
        let of_files =
            generations.map(|stored| (if stored.live { stored.observed } else { u64::MAX }, &mut stored.progress));
        let of_segments = self.segments.iter_mut().map(|segment| (u64::MAX, &mut segment.progress));
        for (end, by_output) in of_files.chain(of_segments).filter(|_| time > i64::MIN) {
            by_output.of(output).into_iter().for_each(|stored| stored.sorted.push((stored.position, end, time)));
        }
    }
}

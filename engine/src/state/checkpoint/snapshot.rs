//! The checkpoint format: a header line with a version and a checksum, then JSON.

use crate::base::compression::coding::Coding;
use lograil_kernel::ledger::{Bookmark, GenerationId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

const MAGIC: &str = "lograil-checkpoint";
/// Version 1 had no `timing` and no `sorted`, and knew fewer kinds of compression.
const VERSION: u32 = 2;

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
    pub(crate) sources: Vec<StoredSource>,
    /// By output and query, the time up to which windows were delivered.
    pub(crate) windows: BTreeMap<String, i64>,
    #[serde(default)]
    pub(crate) segments: Vec<StoredSegment>,
}

/// A segment of a spool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSegment {
    #[serde(with = "hex_id")]
    pub(crate) id: GenerationId,
    /// Where each output stands in it, by the name of the output.
    pub(crate) progress: BTreeMap<String, StoredBookmark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSource {
    pub(crate) path: StoredPath,
    pub(crate) target: Option<StoredPath>,
    pub(crate) generations: Vec<StoredGeneration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredGeneration {
    #[serde(with = "hex_id")]
    pub(crate) id: GenerationId,
    pub(crate) name: StoredPath,
    pub(crate) path: StoredPath,
    pub(crate) file: StoredFileId,
    pub(crate) content: StoredContent,
    pub(crate) modified: i64,
    pub(crate) length: Option<u64>,
    pub(crate) observed: u64,
    pub(crate) live: bool,
    pub(crate) ignored: bool,
    pub(crate) gone_at: Option<i64>,
    /// Where each output stands in it, by the name of the output.
    pub(crate) progress: BTreeMap<String, StoredBookmark>,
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
    pub(crate) coding: Coding,
    #[serde(rename = "marks")]
    pub(crate) checksums: StoredChecksums,
    pub(crate) fingerprint: StoredFingerprint,
}

/// The names that codings are stored under.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Coding", rename_all = "lowercase")]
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
pub(crate) struct StoredPath(pub(crate) PathBuf);

impl From<PathBuf> for StoredPath {
    fn from(path: PathBuf) -> Self {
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
            StoredForm::Text(text) => text.into(),
            StoredForm::Bytes(bytes) => OsString::from_vec(bytes).into(),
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

#[derive(Debug, PartialEq)]
pub(crate) enum Unreadable {
    Damaged(String),
    TooNew(u32),
}

fn checksum(version: &str, body: &[u8]) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(version.as_bytes());
    hasher.update(body);
    format!("{:08x}", hasher.finalize())
}

impl Snapshot {
    /// Leaves no trace of an output.
    pub(crate) fn forget(&mut self, output: &str, windows_key: Option<&str>) {
        self.outputs.remove(output);
        self.windows.retain(|key, _| Some(&key[..]) != windows_key);
        let generations = self.sources.iter_mut().flat_map(|source| &mut source.generations);
        let of_segments = self.segments.iter_mut().map(|segment| &mut segment.progress);
        generations.map(|stored| &mut stored.progress).chain(of_segments).for_each(|stored| _ = stored.remove(output));
    }

    /// Version 1 stored only the time up to which an output had sent windows. That holds for all that it had read.
    pub(crate) fn assume_windows_sent(&mut self, output: &str, time: i64) {
        let generations = self.sources.iter_mut().flat_map(|source| &mut source.generations);
        let of_files =
            generations.map(|stored| (if stored.live { stored.observed } else { u64::MAX }, &mut stored.progress));
        let of_segments = self.segments.iter_mut().map(|segment| (u64::MAX, &mut segment.progress));
        for (end, by_output) in of_files.chain(of_segments).filter(|_| time > i64::MIN) {
            by_output.get_mut(output).into_iter().for_each(|stored| stored.sorted.push((stored.position, end, time)));
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut body = serde_json::to_vec(self).expect("every key is a string");
        body.push(b'\n');
        [format!("{MAGIC} {VERSION} {}\n", checksum(&VERSION.to_string(), &body)).as_bytes(), &body].concat()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let damaged = |reason: &str| Unreadable::Damaged(reason.to_owned());
        let (header, body) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |newline| newline + 1));
        let header = String::from_utf8_lossy(header);
        let [MAGIC, version, stored_checksum] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(damaged("it has no header"));
        };
        if checksum(version, body) != stored_checksum {
            return Err(damaged("its checksum is wrong"));
        }
        match version.parse() {
            Ok(1..=VERSION) => serde_json::from_slice(body).map_err(|error| Unreadable::Damaged(error.to_string())),
            Ok(version) if version > VERSION => Err(Unreadable::TooNew(version)),
            _ => Err(damaged("its version is unknown")),
        }
    }
}

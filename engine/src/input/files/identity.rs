//! Knowing a file by what is in it.

use super::{binary, sparse};
use crate::base::compression::coding::{ByteOrder, CodedReader, Coding, MAGIC_BYTES};
use crate::base::fs::{FileMeta, LogFile};
use crate::state::checkpoint::snapshot::{StoredByteOrder, StoredChecksums, StoredContent, StoredFingerprint};
use std::io;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// Longer than any banner that a program starts each of its logs with.
const FINGERPRINT_BYTES: u64 = 64 << 10;
const HEAD_MARK_BYTES: u64 = 256;
const TAIL_MARK_BYTES: u64 = 1024;

/// Checksums of a file's first and last bytes at one size. They hold while the file only grows,
/// so they show a truncation even after the file has grown back.
///
/// They are no CRCs: a small gzip file holds the CRC of its own bytes, which cancels out of a CRC of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct EndChecksums {
    pub(crate) size: u64,
    head: u64,
    tail: u64,
}

impl EndChecksums {
    /// Gives `None` if the file has fewer than `size` bytes.
    fn take(file: &dyn LogFile, size: u64) -> io::Result<Option<Self>> {
        Self::default().after_growth(file, size)
    }

    /// The same for a file that has grown since these were taken. It is right only if these still hold afterwards.
    fn after_growth(self, file: &dyn LogFile, size: u64) -> io::Result<Option<Self>> {
        let checksum = |offset: u64, len: u64| -> io::Result<Option<u64>> {
            let mut bytes = [0; TAIL_MARK_BYTES as usize];
            let bytes = &mut bytes[..len as usize];
            Ok((file.fill_at(bytes, offset)? == bytes.len()).then(|| xxh3_64(bytes)))
        };
        let head = if self.size >= HEAD_MARK_BYTES { Some(self.head) } else { checksum(0, size.min(HEAD_MARK_BYTES))? };
        let tail = checksum(size.saturating_sub(TAIL_MARK_BYTES), size.min(TAIL_MARK_BYTES))?;
        Ok(head.zip(tail).map(|(head, tail)| Self { size, head, tail }))
    }

    pub(crate) fn hold_for(self, file: &dyn LogFile) -> io::Result<bool> {
        Ok(Self::take(file, self.size)? == Some(self))
    }
}

/// Checksums of the start of a file's text. A copy or a compressed copy has the same ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    len: u64,
    crc: u32,
    /// The checksums of the first 1, 2, 4, ... bytes, for comparing with text of another length.
    rungs: Vec<u32>,
}

impl Fingerprint {
    fn extend(&mut self, mut text: &[u8]) {
        while !text.is_empty() {
            let next_rung = (self.len + 1).next_power_of_two();
            let (part, rest) = text.split_at(text.len().min((next_rung - self.len) as usize));
            let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
            hasher.update(part);
            (self.crc, self.len, text) = (hasher.finalize(), self.len + part.len() as u64, rest);
            if self.len == next_rung {
                self.rungs.reserve_exact(1);
                self.rungs.push(self.crc);
            }
        }
    }

    /// Takes in up to `limit` bytes of text. An error comes with what could be decoded before it.
    fn read(file: &Arc<dyn LogFile>, coding: Coding, limit: u64) -> (Self, io::Result<()>) {
        let mut text = vec![0; limit.min(FINGERPRINT_BYTES) as usize];
        let (len, result) = CodedReader::new(file.clone(), coding)
            .map_or_else(|error| (0, Err(error)), |mut decoder| decoder.fill(&mut text));
        let mut fingerprint = Self::default();
        fingerprint.extend(&text[..len]);
        (fingerprint, result)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn has_rungs_of(&self, other: &Self) -> bool {
        self.rungs.starts_with(&other.rungs)
    }

    /// Whether both have text, and it is alike as far as their rungs can show.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        self.len > 0 && other.len > 0 && self.rungs.iter().zip(&other.rungs).all(|(one, other)| one == other)
    }
}

/// What a file held when it was last looked at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FileContent {
    pub(crate) coding: Coding,
    pub(crate) checksums: EndChecksums,
    pub(crate) fingerprint: Fingerprint,
    /// Decoding broke off inside the fingerprint, as it does while a file is being compressed.
    pub(crate) incomplete: bool,
    /// The file is not text. It counts as empty for as long as that is so.
    pub(crate) is_binary: bool,
    /// The size and modification time that the file had when all of its trailing NULs were last read.
    searched_at: Option<(u64, i64)>,
}

/// Whether a writer may yet add to a file. If so, too few bytes to tell their coding are left until there are more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Growth {
    Possible,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    None,
    Grew,
    Replaced,
}

impl FileContent {
    /// Catches up with `file`. The size in `meta` only hints at growth: a network file system may report a stale one,
    /// so bytes alone prove a truncation.
    ///
    /// While the file is empty, `unmarked` is asked for the byte order that its input is said to have.
    pub(crate) fn update(
        &mut self,
        file: &Arc<dyn LogFile>,
        meta: FileMeta,
        growth: Growth,
        unmarked: impl FnOnce() -> Option<ByteOrder>,
    ) -> io::Result<Change> {
        let grown = if meta.size > self.checksums.size { self.grown(file, meta, growth, unmarked)? } else { None };
        // Checking after reading shows that what was read is from the same contents.
        let was_empty = self.checksums.size == 0;
        let proof = grown.as_ref().filter(|_| was_empty).unwrap_or(self).checksums;
        if !proof.hold_for(&**file)? {
            return Ok(if was_empty { Change::None } else { Change::Replaced });
        }
        Ok(grown.map_or(Change::None, |grown| {
            *self = grown;
            Change::Grew
        }))
    }

    /// What the file holds now, if that is more than before.
    fn grown(
        &mut self,
        file: &Arc<dyn LogFile>,
        meta: FileMeta,
        growth: Growth,
        unmarked: impl FnOnce() -> Option<ByteOrder>,
    ) -> io::Result<Option<Self>> {
        let mut coding = self.coding;
        if self.checksums.size == 0 {
            let mut head = [0; MAGIC_BYTES];
            let len = file.fill_at(&mut head, 0)?;
            let Some(found) = Coding::detect(&head[..len]).or((growth == Growth::Over).then_some(Coding::PLAIN)) else {
                return Ok(None);
            };
            coding = found.with_unmarked(unmarked());
            self.is_binary = binary::is_binary(&sample(file, coding, meta.size)?);
            if self.is_binary {
                return Ok(None);
            }
        }
        let size = if coding == Coding::PLAIN { self.end_of_text(&**file, meta)? } else { meta.size };
        let checksums = if size > self.checksums.size { self.checksums.after_growth(&**file, size)? } else { None };
        let Some(checksums) = checksums else { return Ok(None) };
        let mut grown = Self { checksums, coding, ..self.clone() };
        if self.fingerprint.len >= FINGERPRINT_BYTES {
            return Ok(Some(grown));
        }
        if grown.coding == Coding::PLAIN {
            let mut text = vec![0; size.min(FINGERPRINT_BYTES).saturating_sub(self.fingerprint.len) as usize];
            if file.fill_at(&mut text, self.fingerprint.len)? < text.len() {
                return Ok(None);
            }
            grown.fingerprint.extend(&text);
        } else {
            let (fingerprint, result) = Fingerprint::read(file, grown.coding, FINGERPRINT_BYTES);
            (grown.fingerprint, grown.incomplete) = (fingerprint, result.is_err());
        }
        Ok(Some(grown))
    }

    /// The size of a plain file without the NULs at its end.
    fn end_of_text(&mut self, file: &dyn LogFile, meta: FileMeta) -> io::Result<u64> {
        let known = self.checksums.size;
        if let Some((_, modified)) = self.searched_at.filter(|(size, _)| *size == meta.size) {
            let end = sparse::end_of_filled(file, known, meta.size)?;
            // A write that shows nowhere near the known end may have gone further on.
            if end > known || modified == meta.modified {
                return Ok(end);
            }
        }
        let end = sparse::end_of_data(file, known, meta.size)?;
        self.searched_at = (end < meta.size).then_some((meta.size, meta.modified));
        Ok(end)
    }

    /// Whether `file`, which has this `coding`, starts with all of this content.
    pub(crate) fn is_prefix_of(&self, file: &Arc<dyn LogFile>, coding: Coding) -> bool {
        let both_plain = self.coding == Coding::PLAIN && coding == Coding::PLAIN;
        Fingerprint::read(file, coding, self.fingerprint.len).0 == self.fingerprint
            && (!both_plain || self.checksums.hold_for(&**file).unwrap_or(false))
    }

    pub(crate) fn is_shorter_than(&self, other: &Self) -> bool {
        let both_plain = self.coding == Coding::PLAIN && other.coding == Coding::PLAIN;
        self.fingerprint.len < other.fingerprint.len || (both_plain && self.checksums.size < other.checksums.size)
    }
}

/// The start of a file's text, after any hole. A compressed file may not have much to give yet.
fn sample(file: &Arc<dyn LogFile>, coding: Coding, size: u64) -> io::Result<Vec<u8>> {
    let mut text = vec![0; binary::SAMPLE_BYTES];
    let len = match coding {
        Coding::PLAIN => file.fill_at(&mut text, file.next_data(0).min(size))?,
        _ => CodedReader::new(file.clone(), coding).map_or(0, |mut decoder| decoder.fill(&mut text).0),
    };
    text.truncate(len);
    Ok(text)
}

impl From<&FileContent> for StoredContent {
    fn from(content: &FileContent) -> Self {
        let (EndChecksums { size, head, tail }, Fingerprint { len, crc, rungs }) =
            (content.checksums, content.fingerprint.clone());
        Self {
            coding: content.coding.signature,
            unmarked: content.coding.unmarked.map(StoredByteOrder),
            checksums: StoredChecksums { size, head, tail },
            fingerprint: StoredFingerprint { len, crc, rungs },
        }
    }
}

impl From<StoredContent> for FileContent {
    fn from(stored: StoredContent) -> Self {
        let coding = stored.coding();
        let (StoredChecksums { size, head, tail }, StoredFingerprint { len, crc, rungs }) =
            (stored.checksums, stored.fingerprint);
        Self {
            coding,
            checksums: EndChecksums { size, head, tail },
            fingerprint: Fingerprint { len, crc, rungs },
            ..Self::default()
        }
    }
}

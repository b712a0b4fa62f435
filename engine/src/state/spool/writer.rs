//! Appending to a spool, and deleting what was delivered. What it reports as on disk is synced.

use super::{Caps, Segment, SpoolDirectory, Storage};
use crate::base::clock::{SECOND, Tick};
use crate::base::notice::{Notice, Notifier};
use crate::record::framing::spool_line::SpoolLines;
use lograil_kernel::ledger::GenerationId;
use std::io;
use std::sync::{Arc, PoisonError, RwLock};

const LARGEST_FILE: u64 = 16 << 20;
/// After the disk has failed, lines go to memory for this long.
pub(crate) const DISK_RETRY: i64 = SECOND;

pub(crate) struct SpoolWriter {
    /// A spool in memory has none.
    directory: Option<SpoolDirectory>,
    notifier: Notifier,
    /// It is found with the first segment, to follow those that earlier runs left.
    next_serial: Option<u64>,
    /// The last segment, unless that is sealed.
    open: Option<Segment>,
    /// The last cursor in the segments on disk, if the file of the cursor does not have it yet.
    unsaved_cursor: Option<Vec<u8>>,
    failed_at: Option<Tick>,
}

impl SpoolWriter {
    /// `cursor` is the one that earlier runs have left.
    pub(crate) fn new(directory: Option<SpoolDirectory>, cursor: Option<Vec<u8>>, notifier: Notifier) -> Self {
        Self { directory, notifier, next_serial: None, open: None, unsaved_cursor: cursor, failed_at: None }
    }

    /// Appends the lines and then the cursor, and gives the segment that now ends with them. A full disk must not stop
    /// the logs that may explain it, so they then stay in memory.
    pub(crate) fn append(&mut self, lines: &mut SpoolLines, cursor: Option<Vec<u8>>, caps: Caps, now: Tick) -> Segment {
        if let Some(cursor) = &cursor {
            lines.push_cursor(cursor);
        }
        let may_try = self.failed_at.is_none_or(|failed_at| now >= failed_at + DISK_RETRY);
        if let Some(directory) = self.directory.clone().filter(|_| may_try) {
            match self.append_to_disk(&directory, lines.bytes()) {
                Ok(segment) => {
                    self.failed_at = None;
                    self.unsaved_cursor = cursor.or(self.unsaved_cursor.take());
                    return self.grow(segment, lines, LARGEST_FILE.min(caps.disk / 8));
                }
                Err(error) if self.failed_at.replace(now).is_none() => {
                    self.notifier.tell(Notice::SpoolUnwritable { path: directory.whole_path(), error });
                }
                Err(_) => {}
            }
        }
        let segment = self.open.take().unwrap_or_else(|| empty_segment(new_id(), Storage::Memory(RwLock::default())));
        if let Storage::Memory(blocks) = &*segment.storage {
            blocks.write().unwrap_or_else(PoisonError::into_inner).extend(lines.bytes());
        }
        self.grow(segment, lines, caps.memory / 8)
    }

    /// The next lines start a new segment.
    pub(crate) fn seal(&mut self) {
        self.open = None;
    }

    /// Deletes segments that every output has, after it has saved the cursor that they may hold.
    ///
    /// If that can't be saved they still go, since the disk may need the room. A restart then pulls some records again.
    pub(crate) fn remove(&mut self, segments: &[Segment]) {
        if let Some(directory) = self.directory.as_ref().filter(|_| !segments.is_empty()) {
            self.unsaved_cursor.take_if(|cursor| directory.save_cursor(cursor).is_ok());
        }
        segments.iter().for_each(Segment::remove);
    }

    fn append_to_disk(&mut self, directory: &SpoolDirectory, lines: &[u8]) -> io::Result<Segment> {
        let segment = match self.open.take_if(|open| open.is_on_disk()) {
            Some(open) => open,
            None => {
                let (serial, id) = (self.next_serial.map_or_else(|| directory.next_serial(), Ok)?, new_id());
                self.next_serial = Some(serial.saturating_add(1));
                empty_segment(id, directory.create_segment(serial, id)?)
            }
        };
        if let Storage::Disk { disk, name } = &*segment.storage
            && let Err(error) = disk.append_synced(name, lines)
        {
            if segment.len == 0 {
                segment.remove();
            }
            return Err(error);
        }
        Ok(segment)
    }

    /// Only a sealed segment is ever removed, so `full_len` must be a small part of the cap.
    fn grow(&mut self, mut segment: Segment, lines: &SpoolLines, full_len: u64) -> Segment {
        segment.len += lines.bytes().len() as u64;
        segment.is_sealed = segment.len >= full_len;
        self.open = (!segment.is_sealed).then(|| segment.clone());
        segment
    }
}

fn new_id() -> GenerationId {
    GenerationId(fastrand::u64(1..))
}

fn empty_segment(id: GenerationId, storage: Storage) -> Segment {
    Segment { id, storage: Arc::new(storage), len: 0, is_sealed: false }
}

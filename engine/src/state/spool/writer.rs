//! Appending to a spool. What it reports as on disk is synced.

use super::{Caps, Segment, Storage, file_name, parse_file_name};
use crate::notice::{Notice, Notifier};
use lograil_kernel::ledger::GenerationId;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

const LARGEST_FILE: u64 = 16 << 20;
pub(crate) const DISK_RETRY: Duration = Duration::from_secs(1);

pub(crate) struct SpoolWriter {
    /// `None` for a spool in memory.
    directory: Option<PathBuf>,
    notifier: Notifier,
    /// Found with the first segment, to follow those that earlier runs left.
    next_serial: Option<u64>,
    on_disk: Option<(Segment, File)>,
    in_memory: Option<Segment>,
    failed_at: Option<Instant>,
}

impl SpoolWriter {
    pub(crate) fn new(directory: Option<PathBuf>, notifier: Notifier) -> Self {
        Self { directory, notifier, next_serial: None, on_disk: None, in_memory: None, failed_at: None }
    }

    /// Gives the segment that now ends with these lines. A full disk must not stop the logs that may explain it,
    /// so they then stay in memory.
    pub(crate) fn append(&mut self, lines: &[u8], caps: Caps) -> Segment {
        let may_try = self.failed_at.is_none_or(|failed_at| failed_at.elapsed() >= DISK_RETRY);
        if let Some(directory) = self.directory.clone().filter(|_| may_try) {
            match self.append_to_disk(&directory, lines, caps) {
                Ok(segment) => {
                    (self.failed_at, self.in_memory) = (None, None);
                    return segment;
                }
                Err(error) if self.failed_at.replace(Instant::now()).is_none() => {
                    self.notifier.tell(Notice::SpoolUnwritable { path: directory, error });
                }
                Err(_) => {}
            }
        }
        let mut segment = self.in_memory.take().unwrap_or_else(|| new_segment(|_| Storage::Memory(RwLock::default())));
        if let Storage::Memory(bytes) = &*segment.storage {
            bytes.write().unwrap_or_else(PoisonError::into_inner).extend_from_slice(lines);
        }
        grow(&mut segment, lines, caps.memory / 8);
        self.in_memory = (!segment.is_sealed).then(|| segment.clone());
        segment
    }

    /// The next lines start a new segment.
    pub(crate) fn seal(&mut self) {
        (self.on_disk, self.in_memory) = (None, None);
    }

    fn append_to_disk(&mut self, directory: &Path, lines: &[u8], caps: Caps) -> io::Result<Segment> {
        let (mut segment, mut file) = self.on_disk.take().map_or_else(|| self.create(directory), Ok)?;
        if let Err(error) = file.write_all(lines).and_then(|()| file.sync_data()) {
            let _ = file.set_len(segment.len);
            if segment.len == 0 {
                segment.remove();
            }
            return Err(error);
        }
        grow(&mut segment, lines, LARGEST_FILE.min(caps.disk / 8));
        self.on_disk = (!segment.is_sealed).then(|| (segment.clone(), file));
        Ok(segment)
    }

    fn create(&mut self, directory: &Path) -> io::Result<(Segment, File)> {
        let is_first = !directory.is_dir();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let (mut path, serial) = (PathBuf::new(), self.next_serial.map_or_else(|| serial_after(directory), Ok)?);
        let segment = new_segment(|id| {
            path = directory.join(file_name(serial, id));
            Storage::Disk(path.clone())
        });
        self.next_serial = Some(serial.saturating_add(1));
        let file = File::options().append(true).create_new(true).mode(0o600).open(path)?;
        // The names must be on disk too, up to the state directory.
        let mut parents = directory.ancestors().take(if is_first { 3 } else { 1 });
        parents.try_for_each(|parent| File::open(parent)?.sync_all()).inspect_err(|_| segment.remove())?;
        Ok((segment, file))
    }
}

fn serial_after(directory: &Path) -> io::Result<u64> {
    let names = fs::read_dir(directory)?.filter_map(|entry| parse_file_name(&entry.ok()?.path()));
    Ok(names.map(|(serial, ..)| serial.saturating_add(1)).max().unwrap_or(0))
}

fn new_segment(storage: impl FnOnce(GenerationId) -> Storage) -> Segment {
    let id = GenerationId(fastrand::u64(1..));
    Segment { id, storage: Arc::new(storage(id)), len: 0, is_sealed: false }
}

/// Only a sealed segment is ever removed, so each must be a small part of the cap.
fn grow(segment: &mut Segment, lines: &[u8], full_len: u64) {
    segment.len += lines.len() as u64;
    segment.is_sealed = segment.len >= full_len;
}

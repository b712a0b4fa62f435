//! What a listener has received, kept as a log that outputs read as they read any other.
//!
//! A spool is a row of segments. Each is a generation, so the lanes, ledgers and checkpoints of files serve for it.
//! With no state directory, or a disk that fails, the segments are in memory.

pub(crate) mod line;
pub(crate) mod writer;

use crate::Error;
use crate::source::fs::LogFile;
use crate::source::origin::Origin;
use lograil_kernel::ledger::GenerationId;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

const DIRECTORY: &str = "spool";
const VERSION: u32 = 1;

pub(crate) enum Storage {
    Disk(PathBuf),
    Memory(RwLock<Vec<u8>>),
}

impl Storage {
    /// Reads until `into` is full or the segment ends. A file that is gone is empty.
    pub(crate) fn fill_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::Disk(path) => match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
                file => file?.fill_at(into, offset),
            },
            Self::Memory(bytes) => {
                let bytes = bytes.read().unwrap_or_else(PoisonError::into_inner);
                io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), into)
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) id: GenerationId,
    pub(crate) storage: Arc<Storage>,
    /// On disk, all of this is synced.
    pub(crate) len: u64,
    /// It will not grow.
    pub(crate) is_sealed: bool,
}

impl Segment {
    pub(crate) fn is_on_disk(&self) -> bool {
        matches!(*self.storage, Storage::Disk(_))
    }

    /// A file that can't be removed is found again by the next run.
    pub(crate) fn remove(&self) {
        if let Storage::Disk(path) = &*self.storage {
            let _ = fs::remove_file(path);
        }
    }
}

/// How many bytes a spool may hold.
#[derive(Clone, Copy)]
pub(crate) struct Caps {
    pub(crate) disk: u64,
    pub(crate) memory: u64,
}

pub(crate) struct Spool {
    pub(crate) origin: Arc<Origin>,
    /// Oldest first.
    pub(crate) segments: VecDeque<Segment>,
    pub(crate) caps: Caps,
    /// More may be appended.
    pub(crate) is_open: bool,
}

impl Spool {
    /// Takes in a new segment, or the growth of the last.
    pub(crate) fn update(&mut self, segment: Segment) {
        self.segments.pop_back_if(|last| last.id == segment.id);
        self.seal();
        self.segments.push_back(segment);
    }

    /// Tells whether a segment was open.
    pub(crate) fn seal(&mut self) -> bool {
        self.segments.back_mut().is_some_and(|last| !std::mem::replace(&mut last.is_sealed, true))
    }

    pub(crate) fn close(&mut self) {
        self.is_open = false;
        self.seal();
    }

    pub(crate) fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.len).sum()
    }

    /// How much more it may take. That is in memory at first, on its way to the disk.
    pub(crate) fn room(&self) -> usize {
        let in_memory: u64 =
            self.segments.iter().filter(|segment| !segment.is_on_disk()).map(|segment| segment.len).sum();
        let on_disk = self.size() - in_memory;
        self.caps.disk.saturating_sub(on_disk).min(self.caps.memory.saturating_sub(in_memory)) as usize
    }
}

/// Where the spool of the listener with this name is.
pub(crate) fn directory(state_dir: &Path, name: &str) -> PathBuf {
    state_dir.join(DIRECTORY).join(name.replacen("://", "-", 1))
}

fn file_name(serial: u64, id: GenerationId) -> String {
    format!("{serial:012}-{:016x}.v{VERSION}", id.0)
}

/// The serial number, the id and the version.
fn parse_file_name(path: &Path) -> Option<(u64, GenerationId, u32)> {
    let (stem, version) = path.file_name()?.to_str()?.split_once(".v")?;
    let (serial, id) = stem.split_once('-')?;
    Some((serial.parse().ok()?, GenerationId(u64::from_str_radix(id, 16).ok()?), version.parse().ok()?))
}

/// The segments that earlier runs left, by listener. They include those of listeners that are no more.
pub(crate) fn recover(state_dir: &Path) -> Result<Vec<(String, Segment)>, Error> {
    let list = |directory: &Path| {
        let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        match paths {
            Err(error) if crate::source::discover::is_absent(&error) => Ok(Vec::new()),
            paths => paths.map_err(|error| Error::State { path: directory.to_owned(), error }),
        }
    };
    let mut found = Vec::new();
    for directory in list(&state_dir.join(DIRECTORY))? {
        let name = directory.file_name().unwrap_or_default().to_string_lossy().replacen('-', "://", 1);
        for path in list(&directory)? {
            let Some((serial, id, version)) = parse_file_name(&path) else { continue };
            if version > VERSION {
                return Err(Error::StateTooNew { path, version });
            }
            let len = path.metadata().map_or(0, |metadata| metadata.len());
            let segment = Segment { id, storage: Arc::new(Storage::Disk(path)), len, is_sealed: true };
            found.push((serial, name.clone(), segment));
        }
    }
    found.sort_by_key(|(serial, ..)| *serial);
    Ok(found.into_iter().map(|(_, name, segment)| (name, segment)).collect())
}

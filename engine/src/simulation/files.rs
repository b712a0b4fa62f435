//! Directories of files in memory, on one device.

use super::records::SOURCES;
use super::trace;
use super::world::SharedWorld;
use crate::base::fs::{FileId, FileKind, FileMeta, FileSystem, LogFile};
use crate::input::files::events::{FileEvent, FileEvents, Watch};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

pub(super) struct Inode {
    pub(super) bytes: Vec<u8>,
    number: u64,
    born: i64,
    pub(super) modified: i64,
    open: u32,
}

#[derive(Default)]
pub(super) struct Files {
    /// Every file that ever existed. A handle is a place in this list.
    pub(super) inodes: Vec<Inode>,
    /// The handle at each whole path.
    pub(super) names: BTreeMap<String, usize>,
    pub(super) events: Vec<FileEvent>,
    /// Only these directories make events.
    pub(super) watched: BTreeSet<PathBuf>,
    pub(super) has_birth_times: bool,
    pub(super) wall: i64,
}

impl Files {
    pub(super) fn is_linked(&self, handle: usize) -> bool {
        self.names.values().any(|&named| named == handle)
    }

    pub(super) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    fn announce(&mut self, kind: fn(PathBuf) -> FileEvent, name: &str) {
        if self.watched.contains(Path::new(name).parent().unwrap()) {
            self.events.push(kind(name.into()));
        }
    }

    fn name_changed(&mut self, name: &str) {
        self.announce(FileEvent::NameChanged, name);
    }

    /// Takes the lowest free inode number, as ext4 tends to.
    pub(super) fn create(&mut self, name: &str) -> usize {
        trace(format_args!("create {name}"));
        let in_use = |number| {
            self.inodes
                .iter()
                .enumerate()
                .any(|(handle, inode)| inode.number == number && (inode.open > 0 || self.is_linked(handle)))
        };
        let number = (1..).find(|&number| !in_use(number)).unwrap();
        let born = if self.has_birth_times { self.wall } else { 0 };
        self.inodes.push(Inode { bytes: Vec::new(), number, born, modified: self.wall, open: 0 });
        self.names.insert(name.to_owned(), self.inodes.len() - 1);
        self.name_changed(name);
        self.inodes.len() - 1
    }

    pub(super) fn change(&mut self, handle: usize, change: impl FnOnce(&mut Vec<u8>)) {
        change(&mut self.inodes[handle].bytes);
        self.inodes[handle].modified = self.wall;
        let name = self.names.iter().find(|(_, named)| **named == handle).map(|(name, _)| name.clone());
        trace(format_args!("{name:?} has {} bytes", self.inodes[handle].bytes.len()));
        name.iter().for_each(|name| self.announce(|path| FileEvent::Modified(path.into()), name));
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) {
        if let Some(handle) = self.remove(from) {
            trace(format_args!("... and link it as {to}"));
            self.names.insert(to.to_owned(), handle);
            self.name_changed(to);
        }
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<usize> {
        let handle = self.names.remove(name)?;
        trace(format_args!("unlink {name}"));
        self.name_changed(name);
        Some(handle)
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        path.to_str().and_then(|name| self.names.get(name).copied()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn meta(&self, handle: usize) -> FileMeta {
        let inode = &self.inodes[handle];
        FileMeta {
            id: FileId { device: 1, inode: inode.number, born: inode.born },
            kind: FileKind::Regular,
            size: inode.bytes.len() as u64,
            modified: inode.modified,
            deleted: !self.is_linked(handle),
        }
    }
}

/// The world may move on before any call, as it does between a real program's system calls.
impl FileSystem for SharedWorld {
    fn stat(&self, path: &Path) -> io::Result<FileMeta> {
        let files = &self.race().files;
        if SOURCES.iter().any(|directory| Path::new(directory).starts_with(path)) {
            let id = FileId { device: 2, inode: xxh3_64(path.as_os_str().as_encoded_bytes()), born: 0 };
            return Ok(FileMeta { id, kind: FileKind::Directory, size: 0, modified: 0, deleted: false });
        }
        files.find(path).map(|handle| files.meta(handle))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        let files = &self.race().files;
        let names = files.names.keys().filter_map(|path| Path::new(path).strip_prefix(directory).ok());
        Ok(names.map(|name| (name.into(), FileKind::Regular)).collect())
    }

    fn resolve(&self, _: &Path) -> io::Result<PathBuf> {
        Err(io::ErrorKind::InvalidInput.into())
    }

    fn read_link(&self, symlink: &Path) -> io::Result<PathBuf> {
        self.resolve(symlink)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn LogFile>> {
        let files = &mut self.race().files;
        let handle = files.find(path)?;
        files.inodes[handle].open += 1;
        Ok(Arc::new(OpenFile { world: self.clone(), handle }))
    }
}

/// The events of the one tracker that runs.
pub(super) struct SimulatedEvents(SharedWorld);

impl SimulatedEvents {
    pub(super) fn new(world: &SharedWorld) -> Self {
        Self(world.clone())
    }
}

impl FileEvents for SimulatedEvents {
    fn watch(&mut self, directory: &Arc<Path>) -> io::Result<Watch> {
        Ok(if self.0.race().files.watched.insert(directory.to_path_buf()) { Watch::Began } else { Watch::GoesOn })
    }

    fn unwatch(&mut self, directory: &Path) {
        self.0.lock().files.watched.remove(directory);
    }

    fn read(&mut self, found: &mut BTreeSet<FileEvent>) -> bool {
        found.extend(self.0.race().files.events.drain(..));
        false
    }
}

impl Drop for SimulatedEvents {
    fn drop(&mut self) {
        let files = &mut self.0.lock().files;
        files.watched.clear();
        files.events.clear();
    }
}

struct OpenFile {
    world: SharedWorld,
    handle: usize,
}

impl LogFile for OpenFile {
    fn meta(&self) -> io::Result<FileMeta> {
        Ok(self.world.race().files.meta(self.handle))
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        let files = &self.world.race().files;
        io::Read::read(&mut files.inodes[self.handle].bytes.get(offset as usize..).unwrap_or_default(), into)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.world.lock().files.inodes[self.handle].open -= 1;
    }
}

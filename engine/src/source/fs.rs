//! The little that lograil asks of a file system, so that a simulation can stand in for it.

use crate::clock::unix_nanoseconds;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FileId {
    pub(crate) device: u64,
    pub(crate) inode: u64,
    /// Tells a reused inode from its former self. 0 where the file system keeps no birth time.
    pub(crate) born: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Regular,
    Directory,
    Symlink,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Meta {
    pub(crate) id: FileId,
    pub(crate) kind: FileKind,
    pub(crate) size: u64,
    pub(crate) modified: i64,
    pub(crate) deleted: bool,
}

pub(crate) trait FileSystem: Send + Sync {
    /// Does not follow a symlink.
    fn stat(&self, path: &Path) -> io::Result<Meta>;
    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, FileKind)>>;
    fn resolve(&self, symlink: &Path) -> io::Result<PathBuf>;
    /// What a symlink says, whether or not that exists.
    fn read_link(&self, symlink: &Path) -> io::Result<PathBuf>;
    fn open(&self, path: &Path) -> io::Result<Arc<dyn LogFile>>;
}

pub(crate) trait LogFile: Send + Sync {
    fn meta(&self) -> io::Result<Meta>;
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize>;

    /// The first offset from `offset` on that is not in a hole, or `u64::MAX` if only a hole follows.
    fn next_data(&self, offset: u64) -> u64 {
        offset
    }

    /// Reads until `into` is full or the file ends.
    fn fill_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < into.len() {
            match self.read_at(&mut into[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}

pub(crate) struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn stat(&self, path: &Path) -> io::Result<Meta> {
        std::fs::symlink_metadata(path).map(Meta::from)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        // An entry that vanishes while it is listed is simply not there.
        let entries = std::fs::read_dir(directory)?.flatten();
        Ok(entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?.into()))).collect())
    }

    fn resolve(&self, symlink: &Path) -> io::Result<PathBuf> {
        std::fs::canonicalize(symlink)
    }

    fn read_link(&self, symlink: &Path) -> io::Result<PathBuf> {
        std::fs::read_link(symlink)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn LogFile>> {
        // If the path has just become a FIFO, opening it must not wait for a writer.
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        Ok(Arc::new(File::options().read(true).custom_flags(nonblocking).open(path)?))
    }
}

impl LogFile for File {
    fn meta(&self) -> io::Result<Meta> {
        self.metadata().map(Meta::from)
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, into, offset)
    }

    fn next_data(&self, offset: u64) -> u64 {
        match rustix::fs::seek(self, rustix::fs::SeekFrom::Data(offset)) {
            Ok(data) => data,
            Err(rustix::io::Errno::NXIO) => u64::MAX,
            // The file system does not know its holes.
            Err(_) => offset,
        }
    }
}

impl From<std::fs::FileType> for FileKind {
    fn from(kind: std::fs::FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::Regular,
            _ if kind.is_dir() => Self::Directory,
            _ if kind.is_symlink() => Self::Symlink,
            _ => Self::Other,
        }
    }
}

impl From<Metadata> for Meta {
    fn from(metadata: Metadata) -> Self {
        let born = metadata.created().map_or(0, unix_nanoseconds);
        Self {
            id: FileId { device: metadata.dev(), inode: metadata.ino(), born },
            kind: metadata.file_type().into(),
            size: metadata.len(),
            modified: metadata.modified().map_or(0, unix_nanoseconds),
            deleted: metadata.nlink() == 0,
        }
    }
}

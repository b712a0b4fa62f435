//! The little that lograil asks of a file system, so that a simulation can stand in for it.

use super::clock::unix_nanoseconds;
use super::sync::lock;
use globset::{GlobBuilder, GlobSet};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
pub(crate) struct FileMeta {
    pub(crate) id: FileId,
    pub(crate) kind: FileKind,
    pub(crate) size: u64,
    pub(crate) modified: i64,
    pub(crate) deleted: bool,
}

pub(crate) trait FileSystem: Send + Sync {
    /// Does not follow a symlink.
    fn stat(&self, path: &Path) -> io::Result<FileMeta>;
    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, FileKind)>>;
    fn resolve(&self, symlink: &Path) -> io::Result<PathBuf>;
    /// What a symlink says, whether or not that exists.
    fn read_link(&self, symlink: &Path) -> io::Result<PathBuf>;
    fn open(&self, path: &Path) -> io::Result<Arc<dyn LogFile>>;
}

pub(crate) trait LogFile: Send + Sync {
    fn meta(&self) -> io::Result<FileMeta>;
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
    fn stat(&self, path: &Path) -> io::Result<FileMeta> {
        std::fs::symlink_metadata(path).map(FileMeta::from)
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
        let file = File::options().read(true).custom_flags(nonblocking).open(path)?;
        // Otherwise the first read after each write updates the inode. Only the file's owner and root may ask for this.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOATIME);
        Ok(Arc::new(file))
    }
}

impl LogFile for File {
    fn meta(&self) -> io::Result<FileMeta> {
        self.metadata().map(FileMeta::from)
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

impl From<Metadata> for FileMeta {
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

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A file that the run writes. Reading it would feed the run its own output without end.
#[derive(Default)]
pub(crate) struct OwnFile {
    open: Mutex<Option<(FileId, Option<PathBuf>)>>,
    /// For an output that writes many: their directory, with no symlinks in it, and their paths below that.
    family: Option<(PathBuf, GlobSet)>,
}

impl OwnFile {
    pub(crate) fn matching(root: PathBuf, globs: &[String]) -> io::Result<Self> {
        let compile = |glob: &String| GlobBuilder::new(glob).literal_separator(true).backslash_escape(false).build();
        let paths = globs
            .iter()
            .map(compile)
            .collect::<Result<Vec<_>, _>>()
            .and_then(GlobSet::new)
            .map_err(io::Error::other)?;
        Ok(Self { family: Some((root, paths)), ..Self::default() })
    }

    /// Whether it stands for many files, and `path` is one of them.
    pub(crate) fn has_in_family(&self, fs: &dyn FileSystem, path: &Path) -> bool {
        let Some((root, paths)) = &self.family else { return false };
        let resolved = path.parent().and_then(|directory| fs.resolve(directory).ok()).zip(path.file_name());
        resolved.is_some_and(|(directory, name)| {
            directory.join(name).strip_prefix(root).is_ok_and(|below| paths.is_match(below))
        })
    }

    /// `path` has no symlinks in it. Standard output has none.
    pub(crate) fn set(&self, id: FileId, path: Option<PathBuf>) {
        *lock(&self.open) = Some((id, path));
    }

    pub(crate) fn has_id(&self, id: FileId) -> bool {
        lock(&self.open).as_ref().is_some_and(|(own, _)| *own == id)
    }

    /// Whether its path is known, and passes `test`.
    pub(crate) fn has_path(&self, test: impl FnOnce(&Path) -> bool) -> bool {
        lock(&self.open).as_ref().and_then(|(_, path)| path.as_deref()).is_some_and(test)
    }
}

/// The id of the file that a standard stream is redirected to, if that is a regular one.
pub(crate) fn regular_file(stream: impl AsFd) -> Option<FileId> {
    let meta = File::from(stream.as_fd().try_clone_to_owned().ok()?).meta().ok()?;
    (meta.kind == FileKind::Regular).then_some(meta.id)
}

//! The hidden directory in which files grow until they are whole.
//!
//! Each run has its own, and holds a lock in it. So one whose lock is free was left by a crash, and is removed: its
//! records were never acknowledged. No file stays open, so there may be more of them than there are descriptors.

use crate::base::sync::lock;
use crate::output::paths::{MODE, make_directories};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::TempDir;

/// Spark, Trino and shells pass over names that start with a dot.
pub(super) const HIDDEN_PREFIX: &str = ".lograil-";
const DIRECTORY_PREFIX: &str = ".lograil-partial-";
const LOCK: &str = ".lock";

pub(super) struct Staging {
    parent: PathBuf,
    /// It is made at its first use, with the file that holds the lock.
    directory: Mutex<Option<(File, TempDir)>>,
}

impl Staging {
    pub(super) fn new(parent: PathBuf) -> Self {
        Self { parent, directory: Mutex::default() }
    }

    /// Removes what earlier runs have left, and shows that files can be made here.
    pub(super) fn prepare(&self) -> io::Result<()> {
        self.make_directory()?;
        let is_staging = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(DIRECTORY_PREFIX);
        for directory in fs::read_dir(&self.parent).into_iter().flatten().flatten().filter(is_staging) {
            let file = File::options().read(true).write(true).open(directory.path().join(LOCK));
            if file.as_ref().is_ok_and(|file| file.try_lock().is_ok()) {
                // What can't be removed is another user's.
                let _ = fs::remove_dir_all(directory.path());
            }
        }
        Ok(())
    }

    fn make_directory(&self) -> io::Result<(File, TempDir)> {
        make_directories(&self.parent)?;
        let mut builder = tempfile::Builder::new();
        let directory =
            builder.prefix(DIRECTORY_PREFIX).permissions(fs::Permissions::from_mode(0o700)).tempdir_in(&self.parent)?;
        // It is locked before it has the name by which another run would find it.
        let file = tempfile::NamedTempFile::new_in(directory.path())?;
        file.as_file().lock()?;
        Ok((file.persist(directory.path().join(LOCK))?, directory))
    }

    /// Removes the directory with its partial files.
    pub(super) fn remove(&self) {
        lock(&self.directory).take();
    }

    pub(super) fn path(&self, name: &str) -> io::Result<PathBuf> {
        let mut kept = lock(&self.directory);
        // Whoever empties an archive may take this along.
        kept.take_if(|(lock, _)| lock.metadata().is_ok_and(|metadata| metadata.nlink() == 0));
        let (_, directory) = match &mut *kept {
            Some(directory) => directory,
            None => kept.insert(self.make_directory()?),
        };
        Ok(directory.path().join(format!(".{name}")))
    }
}

/// Writes `bytes` after the first `len` of a file. A write that has failed can be tried again. If the earlier bytes are
/// gone, the error is `NotFound`.
pub(super) fn append(path: &Path, len: u64, bytes: &[u8]) -> io::Result<()> {
    File::options().write(true).create(len == 0).truncate(false).mode(MODE).open(path)?.write_all_at(bytes, len)
}

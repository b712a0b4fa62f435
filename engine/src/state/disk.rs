//! The state directory, as checkpoints and spools use it. A simulation can fail or tear any of these operations.

use crate::base::error::Error;
use crate::base::fs::{LogFile, is_absent};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// No other run can use the directory while this lives.
pub(crate) type DiskLock = Box<dyn Send>;

/// Names are relative to the state directory, and may have slashes.
pub(crate) trait Disk: Send + Sync {
    /// Makes the directory if need be, and locks it.
    fn lock(&self) -> Result<DiskLock, Error>;
    /// The names and sizes of what a directory holds. One that is not there holds nothing.
    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>>;
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Reads until `into` is full or the file ends.
    fn read_at(&self, name: &str, into: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Makes an empty file and the directories above it, and syncs their names.
    fn create(&self, name: &str) -> io::Result<()>;
    fn write_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// Replaces the first bytes of a file, and leaves the rest.
    fn overwrite_start_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// After an error the file is cut back to its earlier size, if that can be done.
    fn append_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Syncs the names in a directory. The empty name is that of the state directory itself.
    fn sync_directory(&self, directory: &str) -> io::Result<()>;
    /// The whole path, for messages.
    fn path(&self, name: &str) -> PathBuf;
}

pub(crate) struct OsDisk(pub(crate) PathBuf);

fn create_private_directory(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl Disk for OsDisk {
    fn lock(&self) -> Result<DiskLock, Error> {
        let failed = |error| Error::State { path: self.0.clone(), error };
        // Locking the directory itself needs no free space.
        let directory = create_private_directory(&self.0).and_then(|()| File::open(&self.0)).map_err(failed)?;
        match directory.try_lock() {
            Ok(()) => Ok(Box::new(directory)),
            Err(TryLockError::WouldBlock) => Err(Error::StateLocked(self.0.clone())),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: fs::DirEntry| {
            let size = entry.path().metadata().map_or(0, |metadata| metadata.len());
            (entry.file_name().to_string_lossy().into_owned(), size)
        };
        match fs::read_dir(self.path(directory)) {
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            entries => entries?.map(|entry| entry.map(describe)).collect(),
        }
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path(name))
    }

    fn read_at(&self, name: &str, into: &mut [u8], offset: u64) -> io::Result<usize> {
        LogFile::fill_at(&File::open(self.path(name))?, into, offset)
    }

    fn create(&self, name: &str) -> io::Result<()> {
        let path = self.path(name);
        let directory = path.parent().unwrap_or(&self.0);
        let levels = if directory.is_dir() { 1 } else { Path::new(name).iter().count() };
        create_private_directory(directory)?;
        File::options().append(true).create_new(true).mode(0o600).open(&path)?;
        let synced = directory.ancestors().take(levels).try_for_each(|parent| File::open(parent)?.sync_all());
        synced.inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn write_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(self.path(name))?;
        file.write_all(bytes)?;
        file.sync_data()
    }

    fn overwrite_start_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::options().write(true).open(self.path(name))?;
        file.write_all(bytes)?;
        file.sync_data()
    }

    fn append_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::options().append(true).open(self.path(name))?;
        let size = file.metadata()?.len();
        file.write_all(bytes).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(size)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        File::open(self.path(directory))?.sync_all()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}

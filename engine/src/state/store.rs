//! Keeping checkpoints on disk, so that a crash at any moment leaves a whole one.

use super::snapshot::{Snapshot, Unreadable};
use crate::Error;
use crate::notice::{Notice, Notifier};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const CURRENT: &str = "checkpoint";
const PREVIOUS: &str = "checkpoint.previous";
const TEMPORARY: &str = "checkpoint.tmp";

/// What a run starts from.
pub(crate) enum Recovered {
    Fresh,
    Saved(Snapshot),
    /// There was state and none of it can be read, so any file may hold undelivered records.
    Damaged,
}

/// The file operations that checkpoints need. A simulation can fail or tear any of them.
pub(crate) trait Disk {
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    fn write_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn path(&self, name: &str) -> PathBuf;
}

/// The state directory, locked for as long as this lives.
pub(crate) struct StateDirectory {
    path: PathBuf,
    directory: File,
}

impl StateDirectory {
    pub(crate) fn lock(path: &Path) -> Result<Self, Error> {
        let failed = |error| Error::State { path: path.to_owned(), error };
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        // Locking the directory itself needs no free space.
        let directory = File::open(path).map_err(failed)?;
        match directory.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), directory }),
            Err(TryLockError::WouldBlock) => Err(Error::StateLocked(path.to_owned())),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }
}

impl Disk for StateDirectory {
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path(name))
    }

    fn write_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(self.path(name))?;
        file.write_all(bytes)?;
        file.sync_data()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn sync(&self) -> io::Result<()> {
        self.directory.sync_all()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

pub(crate) struct Store<D> {
    disk: D,
    /// Only a good checkpoint may become the previous one.
    current_is_good: bool,
    notifier: Notifier,
    failing: bool,
}

impl<D: Disk> Store<D> {
    pub(crate) fn open(disk: D, notifier: Notifier) -> Result<(Self, Recovered), Error> {
        let mut store = Self { disk, current_is_good: false, notifier, failing: false };
        let mut recovered = Recovered::Fresh;
        for name in [CURRENT, PREVIOUS] {
            let path = store.disk.path(name);
            let reason = match store.disk.read(name).map(|bytes| Snapshot::decode(&bytes)) {
                Ok(Ok(snapshot)) => {
                    store.current_is_good = name == CURRENT;
                    return Ok((store, Recovered::Saved(snapshot)));
                }
                Ok(Err(Unreadable::TooNew(version))) => return Err(Error::StateTooNew { path, version }),
                Ok(Err(Unreadable::Damaged(reason))) => reason,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => error.to_string(),
            };
            store.notifier.tell(Notice::StateDamaged { path, reason });
            recovered = Recovered::Damaged;
        }
        Ok((store, recovered))
    }

    /// Tells whether the snapshot is on disk. The first failure in a row is reported.
    pub(crate) fn save(&mut self, snapshot: &Snapshot) -> bool {
        let result = self.replace(&snapshot.encode());
        let was_failing = std::mem::replace(&mut self.failing, result.is_err());
        if !was_failing && let Err(error) = result {
            self.notifier.tell(Notice::StateUnwritable { path: self.disk.path(CURRENT), error });
        }
        !self.failing
    }

    fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.disk.write_synced(TEMPORARY, bytes)?;
        if std::mem::take(&mut self.current_is_good) {
            self.disk.rename(CURRENT, PREVIOUS)?;
        }
        self.disk.rename(TEMPORARY, CURRENT)?;
        self.current_is_good = true;
        self.disk.sync()
    }
}

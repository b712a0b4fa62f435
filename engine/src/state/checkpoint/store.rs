//! Keeping checkpoints on disk, so that a crash at any moment leaves a whole one.

use super::snapshot::{Snapshot, Unreadable};
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::state::disk::{Disk, DiskLock};
use std::io;
use std::sync::Arc;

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

/// It holds the lock on the state directory.
pub(crate) struct Store {
    disk: Arc<dyn Disk>,
    _lock: DiskLock,
    /// Only a good checkpoint may become the previous one.
    current_is_good: bool,
    notifier: Notifier,
    failing: bool,
}

impl Store {
    pub(crate) fn open(disk: Arc<dyn Disk>, notifier: Notifier) -> Result<(Self, Recovered), Error> {
        let mut store = Self { _lock: disk.lock()?, disk, current_is_good: false, notifier, failing: false };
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
        self.disk.sync_directory("")
    }
}

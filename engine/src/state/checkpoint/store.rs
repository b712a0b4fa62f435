//! Keeping checkpoints on disk, so that a crash at any moment leaves a whole one.
//!
//! A save appends a delta. When the deltas have outgrown their snapshot, a new snapshot is written under another name,
//! a piece at a time, while further deltas go on being appended. It takes the place of the old one by a rename, with
//! its own copy of those deltas. The old one stays, with its deltas, in case the new one is damaged later.

use super::encoding::{
    DeltaChecksum, JsonPieces, LazySnapshot, SnapshotChecksum, Unreadable, apply_deltas, decode_snapshot,
};
use super::snapshot::Snapshot;
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::state::disk::{Disk, DiskLock};
use std::io;
use std::sync::Arc;

const CURRENT: &str = "checkpoint";
const PREVIOUS: &str = "checkpoint.previous";
const TEMPORARY: &str = "checkpoint.tmp";
/// The deltas of a snapshot that is being written. Their own name is still that of the previous snapshot's deltas.
const TEMPORARY_DELTAS: &str = "checkpoint.tmp.deltas";

/// A snapshot and the one before it have numbers of which one is odd and one is even.
fn deltas_file(number: u32) -> String {
    format!("checkpoint.deltas.{}", number % 2)
}

/// What a run starts from.
pub(crate) enum Recovered {
    Fresh,
    Saved(Snapshot),
    /// There was state and none of it can be read, so any file may hold undelivered records.
    Damaged,
}

pub(crate) enum Save {
    /// This must be the first, and the one after a failure.
    Whole(LazySnapshot),
    Delta(LazySnapshot),
    /// A delta, and the whole of the state that it leads to.
    DeltaToCompact(LazySnapshot, Box<LazySnapshot>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SaveResult {
    OnDisk,
    /// It is on disk, and the next save should bring a snapshot to compact to.
    WantsCompaction,
    /// It is a delta, and was not tried, because a compaction has failed since the last save.
    WantsWhole,
    Failed,
}

#[derive(Clone, Copy)]
pub(crate) struct StoreSizes {
    /// The deltas may always come to this many bytes, however small their snapshot is.
    pub(crate) fewest_to_compact: usize,
    /// This much is written at a time. That bounds the memory, and how long a delta waits for a compaction.
    pub(crate) piece: usize,
}

impl StoreSizes {
    pub(crate) const USUAL: Self = Self { fewest_to_compact: 256 << 10, piece: 1 << 20 };
}

/// The file that deltas are appended to.
struct Deltas {
    number: u32,
    checksum: DeltaChecksum,
    len: usize,
    snapshot_len: usize,
}

impl Deltas {
    /// Gives the bytes to append for the piece of JSON that `pieces` has just given.
    fn continue_line(&mut self, mut piece: Vec<u8>, pieces: &JsonPieces) -> Vec<u8> {
        self.checksum.add(&piece);
        if pieces.has_ended() {
            piece.extend(self.checksum.line_end().as_bytes());
        }
        self.len += piece.len();
        piece
    }
}

/// A snapshot that is being written.
struct Rewrite {
    pieces: JsonPieces,
    checksum: SnapshotChecksum,
    deltas: Deltas,
}

/// It holds the lock on the state directory.
pub(crate) struct Store {
    disk: Arc<dyn Disk>,
    _lock: DiskLock,
    sizes: StoreSizes,
    /// Only a good checkpoint may become the previous one.
    current_is_good: bool,
    /// The number of the deltas of the newest good snapshot.
    good_number: u32,
    /// There are none before the first snapshot of this run, or after a failure.
    deltas: Option<Deltas>,
    rewrite: Option<Rewrite>,
    notifier: Notifier,
    failing: bool,
}

impl Store {
    pub(crate) fn open(disk: Arc<dyn Disk>, notifier: Notifier) -> Result<(Self, Recovered), Error> {
        let mut store = Self {
            _lock: disk.lock()?,
            disk,
            sizes: StoreSizes::USUAL,
            current_is_good: false,
            good_number: 0,
            deltas: None,
            rewrite: None,
            notifier,
            failing: false,
        };
        let mut recovered = Recovered::Fresh;
        for name in [CURRENT, PREVIOUS] {
            let path = store.disk.path(name);
            let reason = match store.disk.read(name).map(|bytes| decode_snapshot(&bytes)) {
                Ok(Ok(mut snapshot)) => {
                    store.current_is_good = name == CURRENT;
                    store.read_deltas(&mut snapshot);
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

    fn read_deltas(&mut self, snapshot: &mut Snapshot) {
        let Some(number) = snapshot.deltas else { return };
        let name = deltas_file(number);
        let lines = io::BufReader::with_capacity(1 << 20, DiskReader { disk: &*self.disk, name: &name, offset: 0 });
        if let Err(reason) = apply_deltas(snapshot, lines) {
            self.notifier.tell(Notice::StateDamaged { path: self.disk.path(&name), reason });
        }
        self.good_number = number;
        snapshot.deltas = None;
    }

    #[cfg(test)]
    pub(crate) fn set_sizes(&mut self, sizes: StoreSizes) {
        self.sizes = sizes;
    }

    pub(crate) fn save(&mut self, save: Save) -> SaveResult {
        let result = match save {
            Save::Whole(snapshot) => self.write_whole(snapshot),
            _ if self.deltas.is_none() => return SaveResult::WantsWhole,
            Save::Delta(delta) => self.append(delta),
            Save::DeltaToCompact(delta, snapshot) => self.append(delta).map(|()| {
                let begun = self.begin_rewrite(*snapshot);
                self.note_compaction(begun);
            }),
        };
        if let Err(error) = result {
            self.fail(error);
            return SaveResult::Failed;
        }
        self.failing &= self.deltas.is_none();
        let is_long = |deltas: &Deltas| deltas.len > deltas.snapshot_len.max(self.sizes.fewest_to_compact);
        let wants_compaction = self.rewrite.is_none() && self.deltas.as_ref().is_some_and(is_long);
        if wants_compaction { SaveResult::WantsCompaction } else { SaveResult::OnDisk }
    }

    /// Writes the next piece of a compaction. Tells whether one is still under way.
    pub(crate) fn compact(&mut self) -> bool {
        let result = self.write_piece();
        self.note_compaction(result);
        self.rewrite.is_some()
    }

    fn note_compaction(&mut self, result: io::Result<()>) {
        result.unwrap_or_else(|error| self.fail(error));
    }

    /// What is on disk stays whole, but nothing more can be added to it. The first failure in a row is reported.
    fn fail(&mut self, error: io::Error) {
        self.deltas = None;
        self.rewrite = None;
        if !std::mem::replace(&mut self.failing, true) {
            self.notifier.tell(Notice::StateUnwritable { path: self.disk.path(CURRENT), error });
        }
    }

    fn append(&mut self, delta: LazySnapshot) -> io::Result<()> {
        let deltas = self.deltas.as_mut().expect("a delta follows a snapshot");
        let mut pieces = JsonPieces::new(delta, self.sizes.piece);
        while let Some(piece) = pieces.next() {
            if let Some(rewrite) = &mut self.rewrite {
                self.disk.append_synced(TEMPORARY_DELTAS, &rewrite.deltas.continue_line(piece.clone(), &pieces))?;
            }
            self.disk.append_synced(&deltas_file(deltas.number), &deltas.continue_line(piece, &pieces))?;
        }
        Ok(())
    }

    fn write_whole(&mut self, snapshot: LazySnapshot) -> io::Result<()> {
        self.begin_rewrite(snapshot)?;
        while self.rewrite.is_some() {
            self.write_piece()?;
        }
        Ok(())
    }

    fn begin_rewrite(&mut self, mut snapshot: LazySnapshot) -> io::Result<()> {
        let number = fastrand::u32(..) & !1 | (!self.good_number & 1);
        snapshot.head.deltas = Some(number);
        let checksum = SnapshotChecksum::new();
        self.disk.write_synced(TEMPORARY, checksum.header().as_bytes())?;
        self.disk.write_synced(TEMPORARY_DELTAS, b"")?;
        let deltas = Deltas { number, checksum: DeltaChecksum(number), len: 0, snapshot_len: checksum.header().len() };
        let pieces = JsonPieces::new(snapshot, self.sizes.piece);
        self.rewrite = Some(Rewrite { pieces, checksum, deltas });
        Ok(())
    }

    fn write_piece(&mut self) -> io::Result<()> {
        let Some(mut rewrite) = self.rewrite.take() else { return Ok(()) };
        let Some(mut piece) = rewrite.pieces.next() else { return self.put_in_place(rewrite) };
        piece.extend(rewrite.pieces.has_ended().then_some(b'\n'));
        rewrite.checksum.add(&piece);
        rewrite.deltas.snapshot_len += piece.len();
        self.rewrite = Some(rewrite);
        self.disk.append_synced(TEMPORARY, &piece)
    }

    fn put_in_place(&mut self, Rewrite { checksum, deltas, .. }: Rewrite) -> io::Result<()> {
        self.disk.overwrite_start_synced(TEMPORARY, checksum.header().as_bytes())?;
        self.disk.rename(TEMPORARY_DELTAS, &deltas_file(deltas.number))?;
        if std::mem::take(&mut self.current_is_good) {
            self.disk.rename(CURRENT, PREVIOUS)?;
        }
        self.disk.rename(TEMPORARY, CURRENT)?;
        self.current_is_good = true;
        self.good_number = deltas.number;
        self.deltas = Some(deltas);
        self.disk.sync_directory("")
    }
}

struct DiskReader<'a> {
    disk: &'a dyn Disk,
    name: &'a str,
    offset: u64,
}

impl io::Read for DiskReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.disk.read_at(self.name, into, self.offset).inspect(|count| self.offset += *count as u64)
    }
}

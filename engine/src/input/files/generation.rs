//! One incarnation of a log's contents, wherever rotation has taken it.

use super::identity::FileContent;
use super::rotation::Age;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{SECOND, Tick};
use crate::base::compression::coding::Coding;
use crate::base::fs::{FileId, FileSystem, LogFile, is_absent};
use crate::record::origin::Origin;
use lograil_kernel::ledger::GenerationId;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// A file that is no longer live counts as finished after this long without growth.
pub(crate) const FINISHED_AFTER: i64 = 5 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    /// Its file is at its path.
    Named,
    /// Deleted or moved out of sight, and still open.
    Unlinked { deleted: bool },
    /// Not found, but a directory that is being rotated can hide a file for a moment.
    Missing { since: Tick },
    /// Remembered for a while in case it comes back, as it does when a volume is mounted late.
    Gone { wall: i64 },
}

#[derive(Clone, PartialEq)]
pub(crate) struct Generation {
    pub(crate) id: GenerationId,
    pub(crate) source: SourceId,
    /// The source whose rotated names to look among for a copy. Not `source` after a rename to another log's name.
    pub(super) family: SourceId,
    pub(crate) origin: Arc<Origin>,
    pub(crate) path: Arc<Path>,
    /// What its rotated name says of its place among its family.
    pub(super) age: Option<Box<Age>>,
    pub(crate) presence: Presence,
    pub(crate) file: FileId,
    pub(crate) content: FileContent,
    pub(crate) modified: i64,
    /// When it last grew or stopped being live.
    pub(crate) changed: Tick,
    /// How much text can be read. Unknown for a coded file until a reader has reached its end.
    pub(crate) length: Option<u64>,
    /// The most text that it was ever seen to have.
    pub(crate) observed: u64,
    /// It has its source's own name, so a writer is expected.
    pub(crate) live: bool,
    /// A pattern matches its path.
    pub(crate) matched: bool,
    /// An input names it.
    pub(crate) named: bool,
    /// It was rotated away before lograil knew its source, or its path is excluded. It is tracked only so that it is
    /// never taken for new.
    pub(crate) ignored: bool,
    /// It was read to its end and then deleted, so a compressed copy holds nothing more.
    pub(super) sealed: bool,
    /// Its file vanished while it was not open, so its last writes may not have been seen.
    pub(crate) vanished_closed: bool,
    /// How much text a coded file seems to have, while `length` is unknown.
    pub(crate) estimated_length: Option<u64>,
    /// It must be in a saved checkpoint with at least this number before it is read.
    pub(crate) serial: u64,
    /// When to try again after an error.
    pub(crate) retry_at: Option<Tick>,
    /// Why decoding ended early. Reported once the file has stopped growing.
    pub(super) damage: Option<Arc<str>>,
}

impl Generation {
    pub(super) fn new(id: GenerationId, source: SourceId, origin: Arc<Origin>, path: Arc<Path>, file: FileId) -> Self {
        Self {
            id,
            source,
            family: source,
            origin,
            path,
            age: None,
            presence: Presence::Named,
            file,
            content: FileContent::default(),
            modified: 0,
            changed: 0,
            length: Some(0),
            observed: 0,
            live: false,
            matched: false,
            named: false,
            ignored: false,
            sealed: false,
            vanished_closed: false,
            estimated_length: None,
            serial: 0,
            retry_at: None,
            damage: None,
        }
    }

    /// Opens its file by its path. Gives `None` if the path leads to another file by now, or to none.
    pub(crate) fn reopen(&self, fs: &dyn FileSystem) -> io::Result<Option<Arc<dyn LogFile>>> {
        match fs.open(&self.path).and_then(|file| Ok((file.meta()?.id, file))) {
            Ok((found, file)) => Ok((found == self.file).then_some(file)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn is_reachable(&self) -> bool {
        matches!(self.presence, Presence::Named | Presence::Unlinked { .. })
    }

    pub(crate) fn is_followed(&self) -> bool {
        self.is_reachable() && !self.ignored
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.presence, Presence::Gone { .. })
    }

    /// How much text it has, as well as that is known.
    pub(crate) fn size(&self) -> u64 {
        self.length.unwrap_or(self.estimated_length.unwrap_or(self.content.checksums.size).max(self.observed))
    }

    /// Whether it is gone, and may have had more than it was seen to have.
    pub(crate) fn may_have_lost_more(&self) -> bool {
        let was_unwatched = self.vanished_closed && self.live && !self.content.is_binary;
        self.is_gone() && (was_unwatched || self.length.is_none())
    }

    /// When a last line with no newline can be taken as whole, if ever.
    pub(crate) fn finished_at(&self) -> Option<Tick> {
        let compressed = self.content.coding.is_compressed();
        match self.presence {
            Presence::Gone { .. } => Some(Tick::MIN),
            Presence::Missing { .. } => None,
            _ if compressed && self.damage.is_none() => Some(Tick::MIN),
            _ => (compressed || !self.live).then(|| self.changed + FINISHED_AFTER),
        }
    }

    /// Takes in new content at the same or another path.
    pub(super) fn content_changed(&mut self) {
        self.damage = None;
        self.length = match self.content.coding {
            Coding::PLAIN => Some(self.content.checksums.size),
            _ => self.sealed.then_some(self.observed),
        };
        self.observed = self.observed.max(self.length.unwrap_or(0));
    }
}

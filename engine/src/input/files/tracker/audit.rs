//! Checking everything that is known, for the changes that no file event has announced.
//!
//! An audit only compares, and leaves what differs to a scan. It goes in small slices with pauses between them, so it
//! neither holds up a new file nor takes much of a core. Polling is an audit with short pauses.

use super::Tracker;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{MILLISECOND, Now, SECOND, Tick};
use crate::base::fs::{FileKind, FileMeta, is_absent};
use crate::input::files::directories::Directories;
use crate::input::files::generation::Presence;
use crate::input::files::paths::entries_below;
use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

const CHECKS_PER_SLICE: usize = 256;
/// A slice that took longer than this has waited for a disk or a server, which is no reason for a long pause.
const MOST_COST: i64 = 50 * MILLISECOND;

/// How an audit is spread over time.
#[derive(Clone, Copy)]
pub(super) struct AuditPace {
    /// The least time from the start of one to the start of the next.
    interval: i64,
    /// Each slice is followed by a pause of this many times what it took.
    pause: i64,
}

impl AuditPace {
    pub(super) const POLLING: Self = Self { interval: 200 * MILLISECOND, pause: 3 };
    const BESIDE_EVENTS: Self = Self { interval: 5 * SECOND, pause: 300 };

    pub(super) fn beside_events(interval: Option<i64>) -> Self {
        interval.map_or(Self::BESIDE_EVENTS, |interval| Self { interval, ..Self::POLLING })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    Everything,
    /// It covers only the directories that can't be watched.
    Unwatchable,
}

/// What has yet to be checked, of one kind. In each, the last comes first.
enum Checks {
    Directories(Vec<Arc<Path>>),
    Entries(Arc<Path>, Entries),
    Sources(Vec<SourceId>),
}

/// The listing of a directory, packed: that of a large one is kept for minutes.
struct Entries {
    names: Vec<u8>,
    /// The length of each name, and the kind of its file.
    entries: Vec<(u32, FileKind)>,
}

impl Entries {
    fn new(listing: &[(OsString, FileKind)]) -> Self {
        let names: Vec<&[u8]> = listing.iter().map(|(name, _)| name.as_bytes()).collect();
        Self { names: names.concat(), entries: listing.iter().map(|(name, kind)| (name.len() as u32, *kind)).collect() }
    }

    fn pop(&mut self) -> Option<(OsString, FileKind)> {
        let (len, kind) = self.entries.pop()?;
        Some((OsString::from_vec(self.names.split_off(self.names.len() - len as usize)), kind))
    }
}

pub(super) struct Audit {
    coverage: Coverage,
    pace: AuditPace,
    /// The last comes first.
    checks: Vec<Checks>,
    began: Tick,
    /// The pause after the last slice ends then.
    rested_at: Tick,
}

impl Audit {
    /// The first begins one interval after `now`.
    pub(super) fn new(coverage: Coverage, pace: AuditPace, now: Tick) -> Self {
        Self { coverage, pace, checks: Vec::new(), began: now, rested_at: now }
    }

    pub(super) fn due(&self, directories: &Directories) -> Option<Tick> {
        if !self.checks.is_empty() {
            return Some(self.rested_at);
        }
        let has_work = self.coverage == Coverage::Everything || !directories.unwatchable().is_empty();
        has_work.then(|| self.began.saturating_add(self.pace.interval).max(self.rested_at))
    }

    /// The last slice, with the scan that it led to, ended at `now` and took this long.
    pub(super) fn rest(&mut self, cost: i64, now: Tick) {
        self.rested_at = now + self.pace.pause * cost.min(MOST_COST);
    }
}

impl Tracker {
    /// Does the next slice of an audit, and begins that first if none is under way.
    pub(super) fn audit_slice(&mut self, audit: &mut Audit, directories: &mut Directories, now: Now) {
        if audit.checks.is_empty() {
            audit.began = now.tick;
            audit.checks = self.plan_checks(audit.coverage, directories);
        }
        self.run_checks(&mut audit.checks, CHECKS_PER_SLICE, directories, now);
    }

    pub(super) fn audit_everything(&mut self, directories: &mut Directories, now: Now) {
        let mut checks = self.plan_checks(Coverage::Everything, directories);
        self.run_checks(&mut checks, usize::MAX, directories, now);
    }

    fn plan_checks(&mut self, coverage: Coverage, directories: &Directories) -> Vec<Checks> {
        let (listed, mut sources): (_, Vec<SourceId>) = match coverage {
            Coverage::Everything => {
                // A directory may let its files be opened, and not be listed.
                let named = self.plan.patterns.iter().filter(|pattern| pattern.is_named_file());
                let untracked = named.filter(|pattern| !self.by_path.contains_key(&*pattern.base));
                self.changed_paths.extend(untracked.map(|pattern| pattern.base.as_path().into()));
                self.changed_paths.extend(self.problems.troubled_paths().cloned());
                (directories.known(), self.sources.keys().copied().collect())
            }
            Coverage::Unwatchable => {
                let inside = directories.unwatchable().iter().flat_map(|directory| {
                    let below = entries_below(&self.live_paths, directory);
                    below.filter(|(path, _)| path.parent() == Some(directory)).map(|(_, id)| *id)
                });
                (directories.unwatchable(), inside.collect())
            }
        };
        sources.sort_unstable_by(|one, other| other.cmp(one));
        vec![Checks::Sources(sources), Checks::Directories(listed.iter().rev().cloned().collect())]
    }

    fn run_checks(&mut self, checks: &mut Vec<Checks>, limit: usize, directories: &mut Directories, now: Now) {
        for _ in 0..limit {
            match checks.last_mut() {
                None => return,
                Some(Checks::Directories(listed)) => match listed.pop() {
                    Some(directory) => checks.extend(self.check_directory(directory, directories, now)),
                    None => _ = checks.pop(),
                },
                Some(Checks::Entries(directory, entries)) => match entries.pop() {
                    Some((name, kind)) => self.check_entry(&directory.join(name), kind, directories),
                    None => _ = checks.pop(),
                },
                Some(Checks::Sources(sources)) => match sources.pop() {
                    Some(id) => self.check_source(id, now),
                    None => _ = checks.pop(),
                },
            }
        }
    }

    fn check_directory(&mut self, directory: Arc<Path>, directories: &mut Directories, now: Now) -> Option<Checks> {
        directories.known().get(&directory)?;
        directories.enter(&directory, &mut HashSet::new());
        match self.fs.list(&directory) {
            Ok(entries) => {
                directories.note_listing(&directory, &entries, now.tick);
                Some(Checks::Entries(directory, Entries::new(&entries)))
            }
            Err(error) => {
                // A scan reports the error, or finds that the directory matters no more.
                let is_wanted = is_absent(&error) || self.concerns_a_log(&directory);
                self.changed_paths.extend(is_wanted.then_some(directory));
                None
            }
        }
    }

    /// Files with generations and directories that are known have checks of their own.
    fn check_entry(&mut self, path: &Path, kind: FileKind, directories: &Directories) {
        let is_known = match kind {
            FileKind::Regular if self.live_paths.get(path).is_some_and(|id| *self.sources[id].path != *path) => true,
            FileKind::Regular | FileKind::Other => self.by_path.contains_key(path),
            FileKind::Directory | FileKind::Symlink => {
                self.by_path.contains_key(path) || directories.known().contains(path)
            }
        };
        if !is_known && self.concerns_a_log(path) {
            self.changed_paths.insert(path.into());
        }
    }

    fn check_source(&mut self, id: SourceId, now: Now) {
        let Some(source) = self.sources.get(&id) else { return };
        let named = self.generations_of(source).filter(|known| known.presence == Presence::Named);
        let mut grown = Vec::new();
        let mut is_in_place = true;
        for known in named {
            match self.stat_through_link(&known.path) {
                Ok(meta) if meta.id != known.file => is_in_place = false,
                Ok(meta) if (meta.size, meta.modified) != (known.content.checksums.size, known.modified) => {
                    grown.push(known.id);
                }
                Ok(_) => {}
                Err(_) => is_in_place = false,
            }
        }
        if !is_in_place {
            return self.request_scan(id, now.tick);
        }
        grown.into_iter().for_each(|generation| self.refresh(generation, now));
    }

    pub(super) fn stat_through_link(&self, path: &Path) -> io::Result<FileMeta> {
        match self.fs.stat(path)? {
            meta if meta.kind == FileKind::Symlink => self.fs.stat(&self.fs.resolve(path)?),
            meta => Ok(meta),
        }
    }
}

//! The directories in which a change could matter: watching them, and knowing large ones without listing them.
//!
//! To follow a rotation, a scan must know which names stand beside a log. A small directory is simply listed for that.
//! A large one is listed once, and file events keep its [`Index`] up to date. So a new file costs the same among ten
//! files as among 100,000.

use super::events::{FileEvent, FileEvents, Watch};
use super::paths::members_below;
use super::rotation;
use crate::base::clock::{SECOND, Tick};
use crate::base::fs::{FileKind, FileSystem, is_absent};
use crate::base::notice::{Notice, Notifier};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// A directory with this many entries is large.
pub(crate) const LARGE_DIRECTORY: usize = 128;
/// While an index has more strangers than this, it keeps each only for a while after it has come.
const MANY_STRANGERS: usize = 1024;
const STRANGER_MEMORY: i64 = 60 * SECOND;

/// What a scan needs to know of the names in one directory.
#[derive(Default)]
pub(super) struct Index {
    /// Each name of a rotated form, after the name of a log that it could be a generation of.
    rotated: BTreeSet<(OsString, OsString)>,
    /// The regular files that no generation is known to be in, each with when it came. A lost generation may be there.
    strangers: BTreeMap<OsString, Tick>,
    /// How many strangers were left when they were last pruned.
    strangers_kept: usize,
    subdirectories: BTreeSet<OsString>,
}

impl Index {
    pub(super) fn of(listing: &[(OsString, FileKind)], now: Tick) -> Self {
        let mut index = Self::default();
        listing.iter().for_each(|(name, kind)| index.add(name, *kind, now));
        index
    }

    fn add(&mut self, name: &OsStr, kind: FileKind, now: Tick) {
        match kind {
            FileKind::Regular => _ = self.strangers.insert(name.to_owned(), now),
            FileKind::Directory => {
                self.subdirectories.insert(name.to_owned());
                return;
            }
            FileKind::Symlink | FileKind::Other => {}
        }
        self.add_readings(name);
    }

    fn add_readings(&mut self, name: &OsStr) {
        self.rotated.extend(rotation::readings(name).into_iter().map(|reading| (reading.live_name, name.to_owned())));
    }

    fn remove(&mut self, name: &OsStr) {
        self.strangers.remove(name);
        self.subdirectories.remove(name);
        for reading in rotation::readings(name) {
            self.rotated.remove(&(reading.live_name, name.to_owned()));
        }
    }

    /// The names that could be those of earlier generations of `live_name`.
    pub(super) fn rotated_names<'a>(&'a self, live_name: &'a OsStr) -> impl Iterator<Item = &'a OsStr> {
        let from_first = self.rotated.range((live_name.to_owned(), OsString::new())..);
        from_first.take_while(move |(live, _)| live == live_name).map(|(_, name)| name.as_os_str())
    }

    pub(super) fn strangers(&self) -> impl Iterator<Item = &OsStr> {
        self.strangers.keys().map(OsString::as_os_str)
    }

    /// The directories just below, unless they are so many that they can't be where one log is rotated to.
    pub(super) fn few_subdirectories(&self) -> impl Iterator<Item = &OsStr> {
        let are_few = self.subdirectories.len() < MANY_STRANGERS;
        self.subdirectories.iter().take_while(move |_| are_few).map(OsString::as_os_str)
    }

    /// Drops the strangers that are tracked by now, and the old ones if there are many.
    pub(super) fn prune(&mut self, is_tracked: impl Fn(&OsStr) -> bool, now: Tick) {
        self.strangers.retain(|name, _| !is_tracked(name));
        if self.strangers.len() > MANY_STRANGERS {
            self.strangers.retain(|_, came| now < *came + STRANGER_MEMORY);
        }
        self.strangers_kept = self.strangers.len();
    }
}

pub(crate) struct Directories {
    fs: Arc<dyn FileSystem>,
    /// With none, no change is announced.
    events: Option<Box<dyn FileEvents>>,
    notifier: Notifier,
    large_from: usize,
    /// Some of them don't exist. For each of those, the nearest one above it that does is among them too.
    known: BTreeSet<Arc<Path>>,
    /// Those that can't be watched although others can.
    unwatchable: BTreeSet<Arc<Path>>,
    indexes: HashMap<Arc<Path>, Index>,
    /// The events that were read and not yet taken. The indexes have them already.
    pending: BTreeSet<FileEvent>,
    has_unread_events: bool,
    has_told_of_polling: bool,
}

impl Directories {
    /// A directory with `large_from` entries or more gets an index.
    pub(crate) fn new(
        fs: Arc<dyn FileSystem>,
        events: Option<Box<dyn FileEvents>>,
        notifier: Notifier,
        large_from: usize,
    ) -> Self {
        Self {
            fs,
            events,
            notifier,
            large_from,
            known: BTreeSet::new(),
            unwatchable: BTreeSet::new(),
            indexes: HashMap::new(),
            pending: BTreeSet::new(),
            has_unread_events: false,
            has_told_of_polling: false,
        }
    }

    pub(super) fn has_events(&self) -> bool {
        self.events.is_some()
    }

    pub(super) fn known(&self) -> &BTreeSet<Arc<Path>> {
        &self.known
    }

    pub(super) fn unwatchable(&self) -> &BTreeSet<Arc<Path>> {
        &self.unwatchable
    }

    /// Watches a directory, or the nearest existing one above it, and adds each that it tries to `entered`. This comes
    /// before a look at the directory, so that no change can slip in between.
    pub(super) fn enter(&mut self, wanted: &Path, entered: &mut HashSet<Arc<Path>>) {
        for directory in wanted.ancestors() {
            let directory = self.known.get(directory).cloned().unwrap_or_else(|| directory.into());
            if !entered.insert(directory.clone()) {
                return;
            }
            let was_known = !self.known.insert(directory.clone());
            let Some(events) = &mut self.events else { return };
            let result = events.watch(&directory);
            if !matches!(result, Ok(Watch::GoesOn)) {
                self.indexes.remove(&directory);
            }
            match result {
                Ok(watch) => {
                    // Another directory has taken the path, and the look that follows may be at only one of its files.
                    if watch == Watch::Began && was_known {
                        self.pending.insert(FileEvent::NameChanged(directory.to_path_buf()));
                    }
                    self.unwatchable.remove(&directory);
                    return;
                }
                Err(error) if is_absent(&error) => {
                    events.unwatch(&directory);
                    self.unwatchable.remove(&directory);
                }
                Err(error) => return self.note_unwatchable(directory, error),
            }
        }
    }

    fn note_unwatchable(&mut self, directory: Arc<Path>, error: io::Error) {
        // A directory that may not be read is reported as that.
        if error.kind() != io::ErrorKind::PermissionDenied && !std::mem::replace(&mut self.has_told_of_polling, true) {
            let error = io::Error::new(error.kind(), format!("in {}: {error}", directory.display()));
            self.notifier.tell(Notice::Polling { error });
        }
        self.unwatchable.insert(directory);
    }

    /// Forgets the directories at and below `root` that a look at all of that has not `entered`.
    pub(super) fn leave_others(&mut self, root: &Path, entered: &HashSet<Arc<Path>>) {
        let left: Vec<_> =
            members_below(&self.known, root).filter(|known| !entered.contains(*known)).cloned().collect();
        for directory in left {
            self.known.remove(&directory);
            self.unwatchable.remove(&directory);
            self.indexes.remove(&directory);
            self.events.iter_mut().for_each(|events| events.unwatch(&directory));
        }
    }

    pub(super) fn index(&mut self, directory: &Path) -> Option<&mut Index> {
        self.indexes.get_mut(directory)
    }

    /// Takes a fresh listing of a directory that was entered, and keeps an index of it if it is large and watched.
    pub(super) fn note_listing(&mut self, directory: &Path, listing: &[(OsString, FileKind)], now: Tick) {
        if let Some(index) = self.indexes.get_mut(directory) {
            // A file system may keep changes from its events, as NFS does with those of other machines.
            for (name, kind) in listing {
                if index.strangers.len() < MANY_STRANGERS {
                    index.add(name, *kind, now)
                } else {
                    index.add_readings(name)
                }
            }
        } else if listing.len() >= self.large_from
            && self.has_events()
            && !self.unwatchable.contains(directory)
            && let Some(directory) = self.known.get(directory)
        {
            self.indexes.insert(directory.clone(), Index::of(listing, now));
        }
    }

    /// Notes that a name which an index gave is not there.
    pub(super) fn note_absence(&mut self, path: &Path) {
        if let Some((index, name)) = path.parent().and_then(|parent| self.index(parent)).zip(path.file_name()) {
            index.remove(name);
        }
    }

    /// Prunes the indexes that have doubled since that was last done.
    pub(super) fn prune(&mut self, is_tracked: impl Fn(&Path) -> bool, now: Tick) {
        for (directory, index) in &mut self.indexes {
            if index.strangers.len() > 2 * index.strangers_kept + LARGE_DIRECTORY {
                index.prune(|name| is_tracked(&directory.join(name)), now);
            }
        }
    }

    /// Brings the indexes up to date.
    pub(super) fn read_events(&mut self, now: Tick) {
        let Some(events) = &mut self.events else { return };
        let mut found = BTreeSet::new();
        self.has_unread_events = events.read(&mut found);
        for event in &found {
            match event {
                FileEvent::Modified(_) => {}
                FileEvent::NameChanged(path) => self.update_index(path, now),
                FileEvent::Overflow => self.indexes.clear(),
            }
        }
        self.pending.extend(found);
    }

    fn update_index(&mut self, path: &Path, now: Tick) {
        let index = path.parent().and_then(|parent| self.indexes.get_mut(parent));
        if let Some((index, name)) = index.zip(path.file_name()) {
            index.remove(name);
            self.fs.stat(path).into_iter().for_each(|meta| index.add(name, meta.kind, now));
        }
    }

    pub(super) fn take_events(&mut self, now: Tick) -> BTreeSet<FileEvent> {
        self.read_events(now);
        std::mem::take(&mut self.pending)
    }

    /// Whether [`Self::take_events`] may have some to give although the system announces none.
    pub(super) fn has_pending_events(&self) -> bool {
        self.has_unread_events || !self.pending.is_empty()
    }
}

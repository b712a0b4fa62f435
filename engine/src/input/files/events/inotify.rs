//! File events from inotify, which the watcher reads itself.

use super::FileEvent;
use crate::base::fs::is_absent;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use mio::unix::SourceFd;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

pub(crate) struct FileEvents {
    inotify: Inotify,
    watched: HashMap<PathBuf, WatchDescriptor>,
    /// One directory may be known by several paths.
    paths: HashMap<WatchDescriptor, Vec<PathBuf>>,
    buffer: Vec<u8>,
}

impl FileEvents {
    pub(crate) fn new(registry: &mio::Registry, token: mio::Token) -> io::Result<Self> {
        let inotify = Inotify::init()?;
        registry.register(&mut SourceFd(&inotify.as_raw_fd()), token, mio::Interest::READABLE)?;
        Ok(Self { inotify, watched: HashMap::new(), paths: HashMap::new(), buffer: vec![0; 16 << 10] })
    }

    /// Watches each directory, or the nearest existing one above it. Tells whether any watch is new,
    /// in which case a change may have slipped in before it.
    pub(crate) fn watch(&mut self, directories: &BTreeSet<PathBuf>) -> io::Result<bool> {
        let mask = WatchMask::MODIFY | WatchMask::ATTRIB | WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        let mut added = false;
        for wanted in directories {
            for directory in wanted.ancestors() {
                match self.inotify.watches().add(directory, mask | WatchMask::MOVE_SELF | WatchMask::ONLYDIR) {
                    Ok(watch) if self.watched.get(directory) == Some(&watch) => break,
                    Ok(watch) => {
                        // A path leads elsewhere, with no event, when a directory or symlink above it changes.
                        let stale = self.watched.insert(directory.to_owned(), watch.clone());
                        if let Some(paths) = stale.and_then(|stale| self.paths.get_mut(&stale)) {
                            paths.retain(|path| path != directory);
                        }
                        self.paths.entry(watch).or_default().push(directory.to_owned());
                        added = true;
                        break;
                    }
                    Err(error) if is_absent(&error) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(added)
    }

    /// Takes the events that are waiting, without repeats. Tells whether there may be more.
    pub(crate) fn read(&mut self, found: &mut BTreeSet<FileEvent>) -> bool {
        // A flood of events must not keep the watcher from its other work.
        for _ in 0..16 {
            let Ok(events) = self.inotify.read_events(&mut self.buffer) else { return false };
            for event in events {
                if event.mask.intersects(EventMask::IGNORED | EventMask::MOVE_SELF) {
                    for path in self.paths.remove(&event.wd).unwrap_or_default() {
                        self.watched.remove(&path);
                    }
                    // A moved directory keeps its watch, under a path that no longer leads to it.
                    let _ = self.inotify.watches().remove(event.wd.clone());
                }
                let Some(name) = event.name.filter(|_| !event.mask.contains(EventMask::ISDIR)) else {
                    found.insert(FileEvent::LookEverywhere);
                    continue;
                };
                let kind =
                    if event.mask.contains(EventMask::MODIFY) { FileEvent::Modified } else { FileEvent::NameChanged };
                found.extend(self.paths.get(&event.wd).into_iter().flatten().map(|path| kind(path.join(name))));
            }
        }
        true
    }
}

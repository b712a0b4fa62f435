//! File events from inotify.

use super::{FileEvent, FileEvents, Watch};
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use mio::unix::SourceFd;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) struct OsFileEvents {
    inotify: Inotify,
    watched: HashMap<Arc<Path>, WatchDescriptor>,
    /// The paths of each watch, by its number. One directory may be known by several.
    paths: HashMap<i32, Vec<Arc<Path>>>,
    buffer: Vec<u8>,
}

impl OsFileEvents {
    pub(crate) fn new(registry: &mio::Registry, token: mio::Token) -> io::Result<Self> {
        let inotify = Inotify::init()?;
        registry.register(&mut SourceFd(&inotify.as_raw_fd()), token, mio::Interest::READABLE)?;
        Ok(Self { inotify, watched: HashMap::new(), paths: HashMap::new(), buffer: vec![0; 16 << 10] })
    }
}

impl FileEvents for OsFileEvents {
    fn watch(&mut self, directory: &Arc<Path>) -> io::Result<Watch> {
        let entries = WatchMask::MODIFY | WatchMask::ATTRIB | WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        let watch = self.inotify.watches().add(directory, entries | WatchMask::MOVE_SELF | WatchMask::ONLYDIR)?;
        if self.watched.get(directory) == Some(&watch) {
            return Ok(Watch::GoesOn);
        }
        // A path leads elsewhere, with no event, when a directory or symlink above it changes.
        self.unwatch(directory);
        let paths = self.paths.entry(watch.get_watch_descriptor_id()).or_default();
        paths.reserve_exact(1);
        paths.push(directory.clone());
        self.watched.insert(directory.clone(), watch);
        Ok(Watch::Began)
    }

    fn unwatch(&mut self, directory: &Path) {
        let Some(watch) = self.watched.remove(directory) else { return };
        let paths = self.paths.entry(watch.get_watch_descriptor_id()).or_default();
        paths.retain(|path| **path != *directory);
        if paths.is_empty() {
            self.paths.remove(&watch.get_watch_descriptor_id());
            // The watch of a directory that was deleted is gone already.
            let _ = self.inotify.watches().remove(watch);
        }
    }

    fn read(&mut self, found: &mut BTreeSet<FileEvent>) -> bool {
        // A flood of events must not keep the tracker from its other work.
        for _ in 0..16 {
            let Ok(events) = self.inotify.read_events(&mut self.buffer) else { return false };
            for event in events {
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    found.insert(FileEvent::Overflow);
                }
                for directory in self.paths.get(&event.wd.get_watch_descriptor_id()).into_iter().flatten() {
                    // A join would allocate twice, and there is an event for each line that is written.
                    let mut path =
                        PathBuf::with_capacity(directory.as_os_str().len() + 1 + event.name.map_or(0, OsStr::len));
                    path.extend([directory.as_os_str()].into_iter().chain(event.name));
                    let is_write = event.mask.contains(EventMask::MODIFY);
                    found.insert(if is_write {
                        FileEvent::Modified(path.into())
                    } else {
                        FileEvent::NameChanged(path)
                    });
                }
            }
        }
        true
    }
}

//! File events through `notify`, for systems that have no inotify.

use super::{FileEvent, FileEvents, Watch};
use crossbeam_channel::{Receiver, bounded};
use mio::unix::SourceFd;
use notify::event::{EventKind, ModifyKind};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

const QUEUE: usize = 4096;

pub(crate) struct OsFileEvents {
    watcher: RecommendedWatcher,
    watched: HashSet<Arc<Path>>,
    events: Receiver<FileEvent>,
    /// Readable when there are events.
    bell: UnixStream,
}

impl OsFileEvents {
    pub(crate) fn new(registry: &mio::Registry, token: mio::Token) -> io::Result<Self> {
        let ((bell, mut ringer), (sender, events)) = (UnixStream::pair()?, bounded(QUEUE));
        [&bell, &ringer].into_iter().try_for_each(|end| end.set_nonblocking(true))?;
        registry.register(&mut SourceFd(&bell.as_raw_fd()), token, mio::Interest::READABLE)?;
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let change = match event.ok().filter(|event| !event.need_rescan() && sender.len() < QUEUE - 1) {
                Some(event) if event.kind.is_access() => return,
                Some(notify::Event { kind: EventKind::Modify(ModifyKind::Data(_)), mut paths, .. }) => {
                    paths.pop().map(|path| FileEvent::Modified(path.into()))
                }
                // These systems give their events late, and name files by other paths than those that were watched.
                _ => None,
            };
            // If either is full, it holds the same news already.
            let _ = (sender.try_send(change.unwrap_or(FileEvent::Overflow)), ringer.write(&[0]));
        });
        Ok(Self { watcher: watcher.map_err(io::Error::other)?, watched: HashSet::new(), events, bell })
    }
}

impl FileEvents for OsFileEvents {
    fn watch(&mut self, directory: &Arc<Path>) -> io::Result<Watch> {
        if !directory.is_dir() {
            self.watched.remove(directory);
            return Err(io::ErrorKind::NotFound.into());
        }
        if self.watched.contains(directory) {
            return Ok(Watch::GoesOnVaguely);
        }
        self.watcher.watch(directory, RecursiveMode::NonRecursive).map_err(io::Error::other)?;
        self.watched.insert(directory.clone());
        Ok(Watch::Began)
    }

    fn unwatch(&mut self, directory: &Path) {
        if self.watched.remove(directory) {
            // The watch of a directory that was deleted is gone already.
            let _ = self.watcher.unwatch(directory);
        }
    }

    fn read(&mut self, found: &mut BTreeSet<FileEvent>) -> bool {
        let rang = self.bell.read(&mut [0; QUEUE]).is_ok_and(|count| count > 0);
        found.extend(self.events.try_iter().take(QUEUE));
        rang
    }
}

#[test]
fn a_write_wakes_the_event_queue_and_names_its_file() {
    let (mut poll, directory) = (mio::Poll::new().unwrap(), tempfile::tempdir().unwrap());
    let mut events = OsFileEvents::new(poll.registry(), mio::Token(0)).unwrap();
    let path = directory.path().join("a.log");
    let mut file = std::fs::File::create(&path).unwrap();
    assert!(events.watch(&directory.path().join("not/yet").into()).is_err());
    assert!(events.watch(&directory.path().into()).is_ok());
    file.write_all(b"a line\n").unwrap();
    let (mut ready, mut found) = (mio::Events::with_capacity(1), BTreeSet::new());
    while !found.contains(&FileEvent::Modified(path.clone().into())) {
        poll.poll(&mut ready, Some(std::time::Duration::from_secs(30))).unwrap();
        assert!(!ready.is_empty(), "{found:?}");
        while events.read(&mut found) {}
    }
}

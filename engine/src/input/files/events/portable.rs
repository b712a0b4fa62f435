//! File events through `notify`, for systems that have no inotify.

use super::FileEvent;
use crossbeam_channel::{Receiver, bounded};
use mio::unix::SourceFd;
use notify::event::{EventKind, ModifyKind};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

const QUEUE: usize = 4096;

pub(crate) struct FileEvents {
    watcher: RecommendedWatcher,
    watched: BTreeSet<PathBuf>,
    events: Receiver<FileEvent>,
    /// Readable when there are events.
    bell: UnixStream,
}

impl FileEvents {
    pub(crate) fn new(registry: &mio::Registry, token: mio::Token) -> io::Result<Self> {
        let ((bell, mut ringer), (sender, events)) = (UnixStream::pair()?, bounded(QUEUE));
        [&bell, &ringer].into_iter().try_for_each(|end| end.set_nonblocking(true))?;
        registry.register(&mut SourceFd(&bell.as_raw_fd()), token, mio::Interest::READABLE)?;
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let change = match event.ok().filter(|event| !event.need_rescan() && sender.len() < QUEUE - 1) {
                Some(event) if event.kind.is_access() => return,
                Some(notify::Event { kind: EventKind::Modify(ModifyKind::Data(_)), mut paths, .. }) => {
                    paths.pop().map(FileEvent::Modified)
                }
                _ => None,
            };
            // If either is full, it holds the same news already.
            let _ = (sender.try_send(change.unwrap_or(FileEvent::LookEverywhere)), ringer.write(&[0]));
        });
        Ok(Self { watcher: watcher.map_err(io::Error::other)?, watched: BTreeSet::new(), events, bell })
    }

    /// Watches each directory, or the nearest existing one above it. Tells whether any watch is new.
    pub(crate) fn watch(&mut self, directories: &BTreeSet<PathBuf>) -> io::Result<bool> {
        self.watched.retain(|directory| directory.is_dir());
        let before = self.watched.len();
        for directory in directories.iter().filter_map(|wanted| wanted.ancestors().find(|path| path.is_dir())) {
            if !self.watched.contains(directory) {
                self.watcher.watch(directory, RecursiveMode::NonRecursive).map_err(io::Error::other)?;
                self.watched.insert(directory.to_owned());
            }
        }
        Ok(self.watched.len() > before)
    }

    /// Takes the events that are waiting. Tells whether there may be more.
    pub(crate) fn read(&mut self, found: &mut BTreeSet<FileEvent>) -> bool {
        let rang = self.bell.read(&mut [0; QUEUE]).is_ok_and(|count| count > 0);
        found.extend(self.events.try_iter().take(QUEUE));
        rang
    }
}

#[test]
fn a_write_wakes_the_event_queue_and_names_its_file() {
    let (mut poll, directory) = (mio::Poll::new().unwrap(), tempfile::tempdir().unwrap());
    let (mut events, path) = (FileEvents::new(poll.registry(), mio::Token(0)).unwrap(), directory.path().join("a.log"));
    let mut file = std::fs::File::create(&path).unwrap();
    let wanted = BTreeSet::from([directory.path().join("not/yet")]);
    assert_eq!([events.watch(&wanted).unwrap(), events.watch(&wanted).unwrap()], [true, false]);
    file.write_all(b"a line\n").unwrap();
    let (mut ready, mut found) = (mio::Events::with_capacity(1), BTreeSet::new());
    while !found.contains(&FileEvent::Modified(path.clone())) {
        poll.poll(&mut ready, Some(std::time::Duration::from_secs(30))).unwrap();
        assert!(!ready.is_empty(), "{found:?}");
        while events.read(&mut found) {}
    }
}

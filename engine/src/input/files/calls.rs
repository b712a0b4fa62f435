//! Noticing that a file system hangs, as one does whose server is gone. Nothing can break such a call off.

use super::events::{FileEvent, FileEvents, Watch};
use crate::base::clock::{Clock, Tick};
use crate::base::fs::{FileKind, FileMeta, FileSystem, LogFile};
use crate::base::sync::{Wake, lock};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// The calls that the threads of one pipeline are making to the file system.
pub(crate) struct Calls {
    state: Mutex<CallsState>,
    /// It is called when a call begins that nobody is timing.
    wake: Wake,
}

#[derive(Default)]
struct CallsState {
    /// The oldest comes first.
    in_progress: Vec<Call>,
    begun: u64,
    /// The watcher will look at them again by itself.
    is_timed: bool,
}

#[derive(Clone)]
pub(crate) struct Call {
    number: u64,
    pub(crate) path: Arc<Path>,
    pub(crate) since: Tick,
}

impl Calls {
    pub(crate) fn new(wake: Wake) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), wake })
    }

    /// Whether a call has begun since [`Self::oldest`] last found none.
    pub(crate) fn need_timing(&self) -> bool {
        lock(&self.state).is_timed
    }

    /// The call that has been in progress for longest. If there is none, the next one wakes the watcher.
    pub(crate) fn oldest(&self) -> Option<Call> {
        let mut state = lock(&self.state);
        state.is_timed = !state.in_progress.is_empty();
        state.in_progress.first().cloned()
    }

    fn make<T>(&self, path: Arc<Path>, since: Tick, call: impl FnOnce() -> T) -> T {
        let mut state = lock(&self.state);
        state.begun += 1;
        let (number, was_timed) = (state.begun, std::mem::replace(&mut state.is_timed, true));
        state.in_progress.push(Call { number, path, since });
        drop(state);
        if !was_timed {
            (self.wake)();
        }
        let result = call();
        lock(&self.state).in_progress.retain(|call| call.number != number);
        result
    }
}

/// A file system whose calls are noted while they are in progress, and so are those of the files that it opens.
#[derive(Clone)]
pub(crate) struct TimedFileSystem {
    inner: Arc<dyn FileSystem>,
    calls: Arc<Calls>,
    clock: Clock,
}

impl TimedFileSystem {
    pub(crate) fn new(inner: Arc<dyn FileSystem>, calls: Arc<Calls>, clock: Clock) -> Self {
        Self { inner, calls, clock }
    }

    pub(crate) fn time<T>(&self, path: Arc<Path>, call: impl FnOnce() -> T) -> T {
        self.calls.make(path, self.clock.tick(), call)
    }
}

impl FileSystem for TimedFileSystem {
    fn stat(&self, path: &Path) -> io::Result<FileMeta> {
        self.time(path.into(), || self.inner.stat(path))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        self.time(directory.into(), || self.inner.list(directory))
    }

    fn resolve(&self, symlink: &Path) -> io::Result<PathBuf> {
        self.time(symlink.into(), || self.inner.resolve(symlink))
    }

    fn read_link(&self, symlink: &Path) -> io::Result<PathBuf> {
        self.time(symlink.into(), || self.inner.read_link(symlink))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn LogFile>> {
        let path: Arc<Path> = path.into();
        let inner = self.time(path.clone(), || self.inner.open(&path))?;
        Ok(Arc::new(TimedFile { inner, path, fs: self.clone() }))
    }
}

struct TimedFile {
    inner: Arc<dyn LogFile>,
    /// Where it was opened.
    path: Arc<Path>,
    fs: TimedFileSystem,
}

impl LogFile for TimedFile {
    fn meta(&self) -> io::Result<FileMeta> {
        self.fs.time(self.path.clone(), || self.inner.meta())
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.fs.time(self.path.clone(), || self.inner.read_at(into, offset))
    }

    fn next_data(&self, offset: u64) -> u64 {
        self.fs.time(self.path.clone(), || self.inner.next_data(offset))
    }
}

/// File events whose watches are noted as calls, because making one looks the directory up.
pub(crate) struct TimedEvents<E>(pub(crate) E, pub(crate) TimedFileSystem);

impl<E: FileEvents> FileEvents for TimedEvents<E> {
    fn watch(&mut self, directory: &Arc<Path>) -> io::Result<Watch> {
        self.1.time(directory.clone(), || self.0.watch(directory))
    }

    fn unwatch(&mut self, directory: &Path) {
        self.0.unwatch(directory);
    }

    fn read(&mut self, found: &mut BTreeSet<FileEvent>) -> bool {
        self.0.read(found)
    }
}

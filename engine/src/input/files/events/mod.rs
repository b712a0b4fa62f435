//! File events from the operating system. They only say where to look: a scan finds the truth.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

#[cfg(target_os = "linux")]
pub(crate) use inotify::OsFileEvents;
#[cfg(not(target_os = "linux"))]
pub(crate) use portable::OsFileEvents;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileEvent {
    /// These come in floods, and bytes compare many times faster than the components of a path.
    Modified(OsString),
    /// A file or directory came, went, or got other permissions.
    NameChanged(PathBuf),
    /// Events were dropped.
    Overflow,
}

/// What asking for a directory's events has done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Watch {
    /// Its changes up to now have made no events.
    Began,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only inotify tells of every change"))]
    GoesOn,
    /// It goes on, but its events don't name every change.
    #[cfg_attr(all(target_os = "linux", not(test)), expect(dead_code, reason = "inotify tells of every change"))]
    GoesOnVaguely,
}

pub(crate) trait FileEvents: Send {
    /// Asks for the events of a directory's own entries.
    fn watch(&mut self, directory: &Arc<Path>) -> io::Result<Watch>;

    fn unwatch(&mut self, directory: &Path);

    /// Takes the events that are waiting, without repeats. Tells whether there may be more.
    fn read(&mut self, found: &mut BTreeSet<FileEvent>) -> bool;
}

//! File events from the operating system. They only say where to look: a scan finds the truth.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

#[cfg(target_os = "linux")]
pub(crate) use inotify::FileEvents;
#[cfg(not(target_os = "linux"))]
pub(crate) use portable::FileEvents;
use std::path::PathBuf;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileEvent {
    Modified(PathBuf),
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only inotify tells which name"))]
    NameChanged(PathBuf),
    /// Directories changed, or events were dropped.
    LookEverywhere,
}

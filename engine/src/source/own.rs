//! The files that a run writes. Reading one would feed the run its own output without end.

use super::fs::{FileId, FileSystem};
use super::pattern::Pattern;
use super::rotation;
use crate::counters::lock;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

#[derive(Default)]
pub(crate) struct OwnFile {
    /// With no symlinks. `None` for stdout.
    place: Mutex<Option<PathBuf>>,
    id: Mutex<Option<FileId>>,
}

impl OwnFile {
    pub(crate) fn set(&self, id: FileId, place: Option<PathBuf>) {
        *lock(&self.id) = Some(id);
        *lock(&self.place) = place;
    }

    pub(crate) fn has_id(&self, id: FileId) -> bool {
        *lock(&self.id) == Some(id)
    }

    /// Whether `path` has its name, or is a rotated copy that `pattern` finds along with it.
    pub(super) fn has_name(&self, fs: &dyn FileSystem, path: &Path, pattern: Option<&Pattern>) -> bool {
        let place = lock(&self.place);
        let Some((own, name)) = place.as_ref().and_then(|place| place.file_name()).zip(path.file_name()) else {
            return false;
        };
        let is_rotated = || {
            pattern.is_some_and(|pattern| pattern.covers(&path.with_file_name(own)))
                && rotation::readings(name).iter().any(|reading| reading.live_name == own)
        };
        let directory = || fs.resolve(path.parent()?).ok();
        (name == own || is_rotated()) && directory().as_deref() == place.as_ref().and_then(|place| place.parent())
    }
}

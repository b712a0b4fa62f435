//! Recognising by its name a file that the run writes.

use super::pattern::Pattern;
use super::rotation;
use crate::base::fs::{FileSystem, OwnFile};
use std::path::Path;

/// Whether `path` names the file, or is a rotated copy of it that `pattern` finds along with it.
pub(super) fn names_own_file(own: &OwnFile, fs: &dyn FileSystem, path: &Path, pattern: Option<&Pattern>) -> bool {
    // A template never gives the path of a file that an input names.
    let is_of_template = !pattern.is_some_and(Pattern::is_named_file) && own.has_in_family(fs, path);
    is_of_template
        || own.has_path(|own_path| {
            let Some((own_name, name)) = own_path.file_name().zip(path.file_name()) else { return false };
            let is_rotated = || {
                pattern.is_some_and(|pattern| pattern.covers(&path.with_file_name(own_name)))
                    && rotation::readings(name).iter().any(|reading| reading.live_name == own_name)
            };
            let directory = || fs.resolve(path.parent()?).ok();
            (name == own_name || is_rotated()) && directory().as_deref() == own_path.parent()
        })
}

//! Labels that tell sources apart.

use std::collections::HashMap;
use std::path::Path;

/// Finds the shortest end of a path that no other of a set of paths has.
pub(super) struct Labels<'a> {
    owners: HashMap<&'a Path, (&'a Path, bool)>,
}

impl<'a> Labels<'a> {
    pub(super) fn among(paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut owners = HashMap::new();
        for path in paths {
            for end in ends(path) {
                let (first, shared) = owners.entry(end).or_insert((path, false));
                *shared |= *first != path;
            }
        }
        Self { owners }
    }

    pub(super) fn of(&self, path: &Path) -> String {
        let is_own = |end: &&Path| self.owners.get(end).is_none_or(|&(first, shared)| !shared && first == path);
        ends(path).find(is_own).unwrap_or(path).to_string_lossy().into_owned()
    }
}

/// Gives each end of a path, from the file's name alone to the whole of it.
fn ends(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter_map(|start| path.strip_prefix(start).ok())
}

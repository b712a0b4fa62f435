//! Sorted collections of paths, in which all that lies below a directory comes right after it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};
use std::path::Path;
use std::sync::Arc;

/// The entries for `root` and for the paths below it.
pub(super) fn entries_below<'a, T>(
    map: &'a BTreeMap<Arc<Path>, T>,
    root: &'a Path,
) -> impl Iterator<Item = (&'a Arc<Path>, &'a T)> {
    map.range::<Path, _>((Included(root), Unbounded)).take_while(move |(path, _)| path.starts_with(root))
}

/// `root` and the paths below it, as far as the set has them.
pub(super) fn members_below<'a>(set: &'a BTreeSet<Arc<Path>>, root: &'a Path) -> impl Iterator<Item = &'a Arc<Path>> {
    set.range::<Path, _>((Included(root), Unbounded)).take_while(move |path| path.starts_with(root))
}

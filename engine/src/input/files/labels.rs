//! Labels that tell sources apart.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use unicode_width::UnicodeWidthStr;

/// Finds the shortest end of a path that no other of a set of paths has.
#[derive(Default)]
pub(super) struct Labels {
    /// Each path with how often it was added. Those that end most like a path are its neighbours.
    paths: BTreeMap<ByEnd, u32>,
    /// The width of the widest label that was given out.
    pub(super) widest: Arc<AtomicUsize>,
}

/// A path that sorts by its bytes from the last to the first.
struct ByEnd(Arc<Path>);

impl ByEnd {
    fn bytes(&self) -> impl Iterator<Item = &u8> {
        self.0.as_os_str().as_encoded_bytes().iter().rev()
    }
}

impl Ord for ByEnd {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bytes().cmp(other.bytes())
    }
}

impl PartialOrd for ByEnd {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByEnd {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByEnd {}

impl Labels {
    pub(super) fn add(&mut self, path: &Arc<Path>) {
        *self.paths.entry(ByEnd(path.clone())).or_default() += 1;
    }

    /// Undoes one [`Self::add`].
    pub(super) fn remove(&mut self, path: &Arc<Path>) {
        let key = ByEnd(path.clone());
        match self.paths.get_mut(&key) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.paths.remove(&key),
        }
    }

    pub(super) fn of(&self, path: &Arc<Path>) -> String {
        let key = ByEnd(path.clone());
        let neighbours = [self.paths.range(..&key).next_back(), self.paths.range((Excluded(&key), Unbounded)).next()];
        let is_own = |end: &&Path| !neighbours.iter().flatten().any(|(other, _)| other.0.ends_with(end));
        let label = ends(path).find(is_own).unwrap_or(path).to_string_lossy().into_owned();
        self.widest.fetch_max(label.width(), Relaxed);
        label
    }
}

/// Gives each end of a path, from the file's name alone to the whole of it.
fn ends(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter_map(|start| path.strip_prefix(start).ok())
}

#[test]
fn a_label_is_the_shortest_end_that_is_not_shared() {
    let paths = ["/a/x/app.log", "/b/x/app.log", "/b/y/app.log", "/b/myapp.log"].map(|path| Path::new(path).into());
    let mut labels = Labels::default();
    paths.iter().for_each(|path| labels.add(path));
    assert_eq!(paths.each_ref().map(|path| labels.of(path)), ["a/x/app.log", "b/x/app.log", "y/app.log", "myapp.log"]);
    labels.remove(&paths[1]);
    assert_eq!(labels.of(&paths[0]), "x/app.log");
}

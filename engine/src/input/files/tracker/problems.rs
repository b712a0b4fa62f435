//! What can't be read. Each problem is reported once, and again only after it has cleared.

use super::{Tracker, TrackerPlan};
use crate::base::fs::is_absent;
use crate::base::notice::{Notice, Notifier};
use crate::input::files::discover::{Sighting, Survey};
use crate::input::files::generation::Generation;
use crate::input::files::news::Trouble;
use crate::input::files::paths::{entries_below, members_below};
use crate::input::files::pattern::Pattern;
use crate::input::files::rotation;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(super) struct Problems {
    notifier: Notifier,
    /// Paths whose error was reported and has not cleared.
    troubled: BTreeMap<Arc<Path>, String>,
    /// The paths that have come into `troubled` or left it since the last news.
    changed: BTreeSet<Arc<Path>>,
    /// Paths that were reported to hold no text.
    binary: BTreeSet<Arc<Path>>,
    /// The troubled paths that are links to nothing. A glob that finds one beside its logs has not failed.
    dangling: BTreeSet<Arc<Path>>,
    /// The patterns that have not given a file that could be opened.
    unopened: BTreeSet<usize>,
    /// The patterns that have not even matched a file.
    unmatched: BTreeSet<usize>,
}

impl Problems {
    pub(super) fn new(patterns: usize, notifier: Notifier) -> Self {
        Self {
            notifier,
            troubled: BTreeMap::new(),
            changed: BTreeSet::new(),
            binary: BTreeSet::new(),
            dangling: BTreeSet::new(),
            unopened: (0..patterns).collect(),
            unmatched: (0..patterns).collect(),
        }
    }

    pub(super) fn report_trouble(&mut self, path: Arc<Path>, error: io::Error) {
        self.changed.insert(path.clone());
        if self.troubled.insert(path.clone(), error.to_string()).is_none() {
            self.notifier.tell(Notice::Unreadable { path: path.to_path_buf(), error });
        }
    }

    pub(super) fn clear_trouble(&mut self, path: &Arc<Path>) {
        self.changed.extend(self.troubled.remove(path).map(|_| path.clone()));
    }

    pub(super) fn report_binary(&mut self, path: &Arc<Path>) {
        if self.binary.insert(path.clone()) {
            self.notifier.tell(Notice::Binary { path: path.to_path_buf() });
        }
    }

    pub(super) fn take_changes(&mut self, is_followed: impl Fn(&Path) -> bool) -> Vec<(Arc<Path>, Option<Trouble>)> {
        let trouble =
            |path: &Path| Some(Trouble { reason: self.troubled.get(path)?.clone(), is_followed: is_followed(path) });
        std::mem::take(&mut self.changed).into_iter().map(|path| (path.clone(), trouble(&path))).collect()
    }

    pub(super) fn troubled_paths(&self) -> impl Iterator<Item = &Arc<Path>> {
        self.troubled.keys()
    }

    pub(super) fn found_nothing(&self, plan: &TrackerPlan) -> bool {
        !plan.waits && self.unopened.len() == plan.patterns.len() && plan.patterns.iter().all(Pattern::is_named_file)
    }

    pub(super) fn has_failed_source(&self, plan: &TrackerPlan) -> bool {
        let unopened = self.unopened.iter().map(|&index| &plan.patterns[index]);
        let mut wanted = unopened.filter(|pattern| !plan.patterns.excludes(&pattern.base));
        if plan.follow {
            !plan.waits && wanted.any(Pattern::is_named_file)
        } else {
            wanted.next().is_some() || self.troubled.len() > self.dangling.len()
        }
    }

    /// Follows the first scan.
    pub(super) fn report_unmatched(&self, plan: &TrackerPlan) {
        for pattern in self.unmatched.iter().map(|&index| &plan.patterns[index]) {
            if !pattern.is_named_file() {
                self.notifier.tell(Notice::NoMatch { pattern: pattern.written.clone() });
            }
        }
    }

    /// Forgets the problems at and below `root`, but for those of the paths that are `present`.
    fn clear_below(&mut self, root: &Path, present: &HashSet<&Path>) {
        let known = entries_below(&self.troubled, root).map(|(path, _)| path).chain(members_below(&self.binary, root));
        for path in known.filter(|path| !present.contains(&***path)).cloned().collect::<Vec<_>>() {
            self.clear_trouble(&path);
            self.binary.remove(&path);
        }
        for path in members_below(&self.dangling, root).cloned().collect::<Vec<_>>() {
            self.dangling.remove(&path);
        }
    }
}

impl Tracker {
    pub(super) fn report_problems(&mut self, survey: &mut Survey<'_>, sightings: &[Sighting]) {
        let mut dangling = Vec::new();
        for (path, link) in std::mem::take(&mut survey.dangling) {
            // The file that a known link leads to is missing for a moment whenever it is rotated.
            if !self.has_scanned || self.problems.troubled.contains_key(&path) || !self.live_paths.contains_key(&path) {
                let reason = format!("it is a link to {}, which does not exist", link.display());
                survey.problems.push((path.clone(), io::Error::other(reason)));
                dangling.push(path);
            }
        }
        let mut present: HashSet<&Path> = sightings.iter().map(|sighting| &*sighting.path).collect();
        present.extend(survey.problems.iter().map(|(path, _)| &**path));
        survey.roots().for_each(|root| self.problems.clear_below(root, &present));
        self.problems.dangling.extend(dangling);
        for (index, path) in sightings.iter().filter_map(|sighting| Some((sighting.pattern?, &sighting.path))) {
            self.problems.unmatched.remove(&index);
            if !self.problems.troubled.contains_key(path) {
                self.problems.unopened.remove(&index);
            }
        }
        for (path, error) in std::mem::take(&mut survey.problems) {
            let patterns = &self.plan.patterns;
            let naming: Vec<usize> = patterns.around(&path).filter(|&index| patterns[index].base == *path).collect();
            // A log that was rotated and not yet created again is not missing.
            let source = self.source_at(&path).map(|id| &self.sources[&id]);
            if source.is_some_and(|source| self.generations_of(source).any(Generation::is_followed)) {
                naming.iter().for_each(|index| _ = self.problems.unopened.remove(index));
            }
            if !is_absent(&error) || naming.iter().any(|index| self.problems.unopened.contains(index)) {
                self.problems.report_trouble(path, error);
            }
        }
    }
}

impl Tracker {
    /// Names the newest rotated file of each log that was still written to at `since`, if no input covers it.
    pub(super) fn report_unnamed_rotations(&self, since: i64) {
        let logs: BTreeSet<&Path> = self.sources.values().map(|source| &**source.live_file()).collect();
        let mut newest = BTreeMap::new();
        for directory in logs.iter().filter_map(|log| log.parent()).collect::<BTreeSet<_>>() {
            for (name, _) in self.fs.list(directory).unwrap_or_default() {
                let mut lives = rotation::readings(&name).into_iter().map(|reading| directory.join(reading.live_name));
                let Some(log) = lives.find(|log| logs.contains(&**log)) else { continue };
                let path = directory.join(name);
                let modified = self.fs.stat(&path).ok().map(|meta| meta.modified).filter(|&modified| modified >= since);
                if modified.is_some()
                    && self.plan.patterns.covering(&path).is_none()
                    && !self.plan.patterns.excludes(&path)
                {
                    let best = newest.entry(log).or_insert((modified, path.clone()));
                    *best = (modified, path).max(best.clone());
                }
            }
        }
        newest.into_values().for_each(|(_, path)| self.notifier.tell(Notice::RotatedNotRead { path }));
    }
}

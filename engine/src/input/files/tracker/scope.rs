//! Which part of what is known a scan looks at, so that its cost follows what has changed.
//!
//! A scan starts from some paths and sources, and takes in all that a rotation could have mixed up with them:
//!
//! - for a path, the sources that have it or lie below it, and those that it is a rotated name of;
//! - for a source, its paths, its rotated names, and the sources that it has exchanged or shared files with;
//! - for a file, the source that knows its inode, and the names that it could be rotated from or to.
//!
//! So when `a.log` is renamed to `b.log`, an event for either name is enough to have both logs judged together.

use super::Tracker;
use crate::base::acknowledgements::SourceId;
use crate::base::fs::FileId;
use crate::input::files::discover::{SchemeFiles, Survey, live_log_of};
use crate::input::files::generation::Presence;
use crate::input::files::paths::entries_below;
use crate::input::files::rotation;
use lograil_kernel::ledger::GenerationId;
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

/// What a scan starts from.
#[derive(Clone, Default)]
pub(super) struct Changes {
    pub(super) paths: Vec<Arc<Path>>,
    pub(super) sources: Vec<SourceId>,
}

/// What has yet to be taken in.
#[derive(Default)]
struct Leads {
    paths: VecDeque<Arc<Path>>,
    sources: Vec<SourceId>,
    files: Vec<FileId>,
    /// The paths whose rotated names are to be looked for.
    logs: Vec<Arc<Path>>,
}

impl Leads {
    fn add_file(&mut self, path: &Arc<Path>, id: FileId) {
        self.paths.push_back(path.clone());
        self.files.push(id);
    }
}

impl Tracker {
    /// The source whose own path this is.
    pub(super) fn source_at(&self, path: &Path) -> Option<SourceId> {
        self.live_paths.get(path).copied().filter(|id| *self.sources[id].path == *path)
    }

    /// The known sources that a change at or below `path` could be a change of.
    fn sources_concerned<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = SourceId> {
        let live = entries_below(&self.live_paths, path).map(|(_, id)| *id);
        let named = entries_below(&self.by_path, path).map(|(_, id)| self.generations[id].source);
        let rotated = live_log_of(path, |live| self.live_paths.get(live).copied()).map(|(id, _)| id);
        live.chain(named).chain(rotated).chain(self.sources_with_scheme_for(path))
    }

    /// Whether a scan of `path` could find anything.
    pub(super) fn concerns_a_log(&self, path: &Path) -> bool {
        self.plan.patterns.lead_to(path) || self.sources_concerned(path).next().is_some()
    }

    /// Sights the files that have to do with `changes`, and gives the known sources that do.
    pub(super) fn survey(&self, changes: &Changes, survey: &mut Survey<'_>) -> BTreeSet<SourceId> {
        let (paths, sources) = (changes.paths.iter().cloned().collect(), changes.sources.clone());
        let mut leads = Leads { paths, sources, ..Leads::default() };
        let (mut scope, mut logs, mut followed) = (BTreeSet::new(), HashSet::new(), 0);
        let mut schemes = BTreeMap::new();
        loop {
            if let Some(path) = leads.paths.pop_front() {
                if survey.look_below(&path) {
                    leads.sources.extend(self.sources_concerned(&path));
                }
            } else if let Some(id) = leads.sources.pop() {
                if self.sources.contains_key(&id) && scope.insert(id) {
                    self.follow_source(id, &mut leads);
                    schemes.insert(id, self.follow_schemes(id, survey, &mut leads));
                }
            } else if let Some(file) = leads.files.pop() {
                leads.sources.extend(self.by_file.get(&file).map(|id| self.generations[id].source));
            } else if let Some(sighting) = survey.sightings.get(followed) {
                followed += 1;
                leads.files.push(sighting.meta.id);
                leads.logs.extend(std::iter::once(&sighting.path).chain(&sighting.target).cloned());
                let readings = rotation::readings(sighting.path.file_name().unwrap_or_default()).into_iter();
                leads.paths.extend(readings.map(|reading| sighting.path.with_file_name(reading.live_name).into()));
            } else if let Some(log) = leads.logs.pop() {
                if logs.insert(log.clone()) {
                    survey.rotated_beside(&log).iter().for_each(|(path, id)| leads.add_file(path, *id));
                }
            } else {
                break;
            }
        }
        survey.add_generations(|path| Some(self.sources[self.live_paths.get(path)?].path.clone()), self.plan.rotation);
        survey.follow_schemes(schemes.into_values().flatten().collect());
        survey.leave_out(&self.plan.own_files);
        scope
    }

    fn follow_source(&self, id: SourceId, leads: &mut Leads) {
        let source = &self.sources[&id];
        for path in std::iter::once(&source.path).chain(&source.target) {
            leads.paths.push_back(path.clone());
            leads.logs.push(path.clone());
        }
        for generation in self.generations_of(source) {
            leads.paths.extend((generation.presence == Presence::Named).then(|| generation.path.clone()));
            leads.sources.push(generation.family);
        }
        leads.sources.extend(self.guests_of(id).map(|guest| self.generations[&guest].source));
        leads.sources.extend(self.twins.get(&id).into_iter().flatten());
    }

    pub(super) fn guests_of(&self, family: SourceId) -> impl Iterator<Item = GenerationId> {
        self.guests.range((family, GenerationId(0))..=(family, GenerationId(u64::MAX))).map(|(_, guest)| *guest)
    }

    /// Two sources have named one file.
    pub(super) fn note_twins(&mut self, one: SourceId, other: SourceId) {
        for (source, twin) in [(one, other), (other, one)].into_iter().filter(|_| one != other) {
            let twins = self.twins.entry(source).or_default();
            twins.extend((!twins.contains(&twin)).then_some(twin));
        }
    }

    fn follow_schemes(&self, id: SourceId, survey: &mut Survey<'_>, leads: &mut Leads) -> Vec<SchemeFiles<'_>> {
        let schemes = self.schemes_of(id).iter().map(|scheme| {
            let files = survey.shaped_like(scheme);
            files.iter().for_each(|(path, meta)| leads.add_file(path, meta.id));
            SchemeFiles { scheme, live_path: &self.sources[&id].path, files }
        });
        schemes.collect()
    }

    /// The generations of these sources, in an order that does not depend on how they were found.
    pub(super) fn generations_in(&self, scope: &BTreeSet<SourceId>) -> Vec<GenerationId> {
        scope.iter().flat_map(|id| &self.sources[id].generations).copied().collect()
    }
}

//! Matching the files that are there now with the generations that are known.
//!
//! Directories change while they are read, so every step errs towards looking again, and then towards
//! reading a file twice.

use super::SourceId;
use super::discover::{Sighting, Survey, is_absent};
use super::fs::{FileId, LogFile, Meta};
use super::generation::{FINISHED_AFTER, Generation, Presence};
use super::identity::Content;
use super::origin::{Labels, Origin};
use super::tracker::{RECHECK, Tracker};
use crate::clock::{MILLISECOND, Now};
use crate::notice::Notice;
use lograil_kernel::ledger::GenerationId;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Shorter contents may well be equal by chance.
const DISTINCTIVE_BYTES: u64 = 1024;
/// How much later than the write that it missed a copy may have been finished.
const COPY_SLACK: i64 = 50 * MILLISECOND;

/// A file that no generation is known to be in.
struct Newcomer<'a> {
    sighting: &'a Sighting,
    source: SourceId,
    source_is_new: bool,
    content: Content,
    modified: i64,
}

impl Tracker {
    pub(crate) fn scan(&mut self, now: Now) {
        self.scan_due = None;
        let (fs, options) = (self.fs.clone(), self.options.clone());
        let mut survey = Survey::of_patterns(&*fs, &options.patterns, options.excluded_directory.as_deref());
        survey.add_generations(&self.live_paths, &options.patterns, options.rotation);
        let sightings = std::mem::take(&mut survey.sightings);
        let first_new_source = self.source_serial;
        let placed = self.place_in_sources(&sightings);

        let mut known = self.reachable_files();
        let mut newcomers = Vec::new();
        let mut seen: BTreeMap<GenerationId, (&Sighting, SourceId)> = BTreeMap::new();
        let mut distinct = HashSet::new();
        // A file with two names is read under the first.
        for &(sighting, source) in placed.iter().filter(|(sighting, _)| distinct.insert(sighting.meta.id)) {
            if let Some(id) = known.remove(&sighting.meta.id) {
                seen.insert(id, (sighting, source));
            } else {
                newcomers.push((sighting, source));
            }
        }
        let newcomer = |(sighting, source): (_, SourceId)| Newcomer {
            sighting,
            source,
            source_is_new: source.serial >= first_new_source,
            content: Content::default(),
            modified: 0,
        };
        let mut newcomers: Vec<Newcomer<'_>> = newcomers.into_iter().map(newcomer).collect();
        // A copy in progress is recognised only if its original is looked at after it.
        newcomers.retain_mut(|newcomer| newcomer.sighting.age.is_none() || self.examine(newcomer, now).is_some());

        self.by_path.clear();
        let mut strays = HashMap::new();
        for id in known.into_values() {
            self.find_stray(id, &mut survey, &mut strays, now);
        }
        for (id, (sighting, source)) in seen {
            self.settle(id, sighting, source, now);
            self.refresh_if_changed(id, sighting.meta, now);
        }
        self.admit_all(newcomers, &sightings, now);
        self.report_problems(&mut survey, &sightings);
        self.directories = survey.directories;
        self.horizon = now.wall;
        self.scans += 1;
    }

    fn place_in_sources<'a>(&mut self, sightings: &'a [Sighting]) -> Vec<(&'a Sighting, SourceId)> {
        let mut by_path: HashMap<PathBuf, SourceId> =
            self.sources.iter().map(|(id, source)| (source.path.clone(), *id)).collect();
        let mut placed = Vec::with_capacity(sightings.len());
        for sighting in sightings {
            let source = match (by_path.get(&sighting.live_path), sighting.pattern) {
                (Some(source), _) => *source,
                (None, Some(pattern)) => {
                    let source = self.add_source(sighting.live_path.clone(), pattern);
                    *by_path.entry(sighting.live_path.clone()).or_insert(source)
                }
                (None, None) => continue,
            };
            if sighting.age.is_none() {
                self.set_target(source, sighting.target.clone());
            }
            placed.push((sighting, source));
        }
        placed.sort_by_key(|(sighting, _)| sighting.age.is_some());
        placed
    }

    fn reachable_files(&self) -> BTreeMap<FileId, GenerationId> {
        let reachable = self.generations.values().filter(|generation| generation.is_reachable());
        reachable.map(|generation| (generation.file, generation.id)).collect()
    }

    /// Records where a generation was sighted.
    fn settle(&mut self, id: GenerationId, sighting: &Sighting, family: SourceId, now: Now) {
        let named = sighting.pattern.is_some_and(|index| self.options.patterns[index].is_named_file());
        self.move_to(id, &sighting.path, sighting.age.is_none(), now);
        self.by_path.extend(sighting.target.iter().map(|target| (target.clone(), id)));
        let generation = self.generation_mut(id);
        (generation.family, generation.matched, generation.named) = (family, sighting.pattern.is_some(), named);
    }

    fn move_to(&mut self, id: GenerationId, path: &Path, live: bool, now: Now) {
        self.by_path.insert(path.to_owned(), id);
        self.set_presence(id, Presence::Named, live, now);
        if self.generations[&id].path != path {
            self.generation_mut(id).path = path.to_owned();
            self.touch(id);
        }
    }

    fn set_presence(&mut self, id: GenerationId, presence: Presence, live: bool, now: Now) {
        let generation = self.generation_mut(id);
        if generation.live && !live && !generation.unseen {
            generation.changed = now.tick;
        }
        if (generation.presence, generation.live) != (presence, live) {
            (generation.presence, generation.live) = (presence, live);
            self.touch(id);
        }
    }

    fn refresh_if_changed(&mut self, id: GenerationId, meta: Meta, now: Now) {
        let generation = &self.generations[&id];
        if generation.unseen || (generation.content.marks.size, generation.modified) != (meta.size, meta.modified) {
            self.refresh(id, now);
        }
    }

    /// Looks for a generation that has none of its family's names.
    fn find_stray(&mut self, id: GenerationId, survey: &mut Survey<'_>, strays: &mut Strays, now: Now) {
        let generation = &self.generations[&id];
        if generation.presence == Presence::Named {
            let in_place = self.fs.stat(&generation.path).ok().filter(|meta| meta.id == generation.file);
            let family = self.sources.get(&generation.family);
            let homes = [Some(&generation.path), family.and_then(|source| source.target.as_ref())];
            let found = in_place.map(|meta| (generation.path.clone(), meta)).or_else(|| {
                homes.into_iter().flatten().filter_map(|home| home.parent()).find_map(|directory| {
                    let files = strays.entry(directory.to_owned()).or_insert_with(|| survey.files_in(directory));
                    files.get(&generation.file).cloned()
                })
            });
            if let Some((path, meta)) = found {
                self.move_to(id, &path, false, now);
                return self.refresh_if_changed(id, meta, now);
            }
            if self.handles.get(id).is_none() {
                return self.lose_sight(id, now);
            }
            self.set_presence(id, Presence::Unlinked { deleted: false }, false, now);
        }
        self.refresh(id, now);
    }

    fn open_sighted(&mut self, sighting: &Sighting, now: Now) -> Option<(Arc<dyn LogFile>, Meta)> {
        match self.fs.open(&sighting.path).and_then(|file| Ok((file.meta()?, file))) {
            Ok((meta, file)) if meta.id == sighting.meta.id => return Some((file, meta)),
            Err(error) if !is_absent(&error) => self.report_trouble(sighting.path.clone(), error),
            _ => self.request_scan(now.tick),
        }
        None
    }

    /// Reads a newcomer's fingerprint. `None` if it is to be left for a later scan.
    fn examine(&mut self, newcomer: &mut Newcomer<'_>, now: Now) -> Option<Arc<dyn LogFile>> {
        let (file, meta) = self.open_sighted(newcomer.sighting, now)?;
        newcomer.modified = meta.modified;
        if let Err(error) = newcomer.content.update(&file, meta.size, self.options.follow) {
            self.report_trouble(newcomer.sighting.path.clone(), error);
            return None;
        }
        self.troubled.remove(&newcomer.sighting.path);
        if newcomer.content.incomplete && self.options.follow && (now.wall - meta.modified).abs() < FINISHED_AFTER {
            self.request_scan(now.tick + RECHECK);
            return None;
        }
        (newcomer.sighting.age.is_none() || newcomer.content.marks.size > 0).then_some(file)
    }

    fn admit_all(&mut self, mut newcomers: Vec<Newcomer<'_>>, sightings: &[Sighting], now: Now) {
        if newcomers.is_empty() {
            return;
        }
        let labels =
            Labels::among(sightings.iter().filter(|seen| seen.pattern.is_some()).map(|seen| seen.path.as_path()));
        let mut families: HashMap<SourceId, Vec<GenerationId>> = HashMap::new();
        for source in self.sources.values() {
            self.generations_of(source).for_each(|known| families.entry(known.family).or_default().push(known.id));
        }
        // Live files first, then back in time, so that each copy comes after its original.
        newcomers.sort_by_key(|newcomer| {
            (newcomer.sighting.age.clone(), newcomer.content.coding.is_compressed(), Reverse(newcomer.modified))
        });
        let mut oldest_admitted = HashMap::new();
        for mut newcomer in newcomers {
            let live = newcomer.sighting.age.is_none();
            let file = if live {
                self.examine(&mut newcomer, now)
            } else {
                self.open_sighted(newcomer.sighting, now).map(|(file, _)| file)
            };
            let Some(file) = file else { continue };
            let family = families.entry(newcomer.source).or_default();
            let id = if let Some(id) = self.find_origin(&newcomer, &file, family) {
                self.adopt(id, &newcomer, file, now);
                id
            } else if self.is_copy(&newcomer, family, now) {
                continue;
            } else {
                let id = self.create(&newcomer, &labels, oldest_admitted.get(&newcomer.source).copied(), now);
                oldest_admitted.insert(newcomer.source, id);
                family.push(id);
                self.adopt(id, &newcomer, file, now);
                id
            };
            self.refresh_earlier(id, now);
        }
    }

    /// The lost generation that a newcomer holds.
    fn find_origin(
        &self,
        newcomer: &Newcomer<'_>,
        file: &Arc<dyn LogFile>,
        family: &[GenerationId],
    ) -> Option<GenerationId> {
        let (content, found) = (&newcomer.content, newcomer.sighting.meta.id);
        let live = newcomer.sighting.age.is_none();
        let lost = family.iter().rev().map(|id| &self.generations[id]).filter(|known| {
            // Device numbers may change at a reboot.
            let same_file = (known.file.inode, known.file.born) == (found.inode, found.born);
            let distinctive = known.observed >= DISTINCTIVE_BYTES;
            let plausible =
                same_file || if live { distinctive && known.unseen } else { distinctive || !known.is_gone() };
            plausible && !known.is_reachable() && known.content.fingerprint.resembles(&content.fingerprint)
        });
        // copytruncate leaves a copy that lacks the last writes, and is no newer than they are.
        let is_short_copy = |known: &&Generation| {
            !live
                && !known.is_gone()
                && content.is_shorter_than(&known.content)
                && newcomer.modified <= known.modified + COPY_SLACK
        };
        let whole = lost.clone().filter(|known| known.content.is_prefix_of(file, content.coding));
        whole.max_by_key(|known| known.observed).or_else(|| lost.clone().find(is_short_copy)).map(|known| known.id)
    }

    /// Whether a newcomer only repeats the start of a generation that is still there, or might.
    fn is_copy(&mut self, newcomer: &Newcomer<'_>, family: &[GenerationId], now: Now) -> bool {
        let sighting = newcomer.sighting;
        let asked_for =
            self.scans == 0 && sighting.pattern.is_some_and(|index| self.options.patterns[index].is_named_file());
        if sighting.age.is_none() || !self.options.rotation || asked_for {
            return false;
        }
        family.iter().any(|&id| {
            let known = &self.generations[&id];
            let could_be = known.is_reachable()
                && known.file.born <= sighting.meta.id.born
                && known.content.fingerprint.resembles(&newcomer.content.fingerprint);
            let coding = known.content.coding;
            if !could_be || self.open(id, now).is_some_and(|file| newcomer.content.is_prefix_of(&file, coding)) {
                return could_be;
            }
            // If the original has just been truncated, the next scan hands it this copy.
            self.refresh(id, now);
            !self.generations[&id].is_reachable()
        })
    }

    fn create(
        &mut self,
        newcomer: &Newcomer<'_>,
        labels: &Labels<'_>,
        before: Option<GenerationId>,
        now: Now,
    ) -> GenerationId {
        let (sighting, id) = (newcomer.sighting, GenerationId(self.random.u64(..)));
        let unmatched = sighting.pattern.is_none();
        let name = if unmatched { &sighting.live_path } else { &sighting.path };
        let origin = Arc::new(Origin::new(Some(name.clone()), Some(labels.of(name)), newcomer.source.serial));
        let generation = Generation {
            changed: now.tick_at(newcomer.modified),
            ignored: unmatched && newcomer.source_is_new && newcomer.modified < self.horizon,
            ..Generation::new(id, newcomer.source, origin, sighting.path.clone(), sighting.meta.id)
        };
        let order = &self.sources[&newcomer.source].generations;
        let is_newer = |other: &GenerationId| {
            let known = &self.generations[other];
            sighting.age.is_some() && (Some(*other) == before || (known.live && known.is_reachable()))
        };
        let place = order.iter().position(is_newer).unwrap_or(order.len());
        self.source_mut(newcomer.source).generations.insert(place, id);
        self.generations.insert(id, generation);
        self.require_storing(id);
        id
    }

    /// Makes a newcomer the file of a generation.
    fn adopt(&mut self, id: GenerationId, newcomer: &Newcomer<'_>, file: Arc<dyn LogFile>, now: Now) {
        self.settle(id, newcomer.sighting, newcomer.source, now);
        let generation = self.generation_mut(id);
        (generation.file, generation.modified) = (newcomer.sighting.meta.id, newcomer.modified);
        (generation.content, generation.unseen, generation.retry_at) = (newcomer.content.clone(), false, None);
        generation.content_changed();
        if !generation.ignored {
            self.keep_open(id, file);
        }
        self.touch(id);
        if newcomer.sighting.age.is_some() {
            // It was examined before its original, and may have been finished since.
            self.refresh(id, now);
        }
    }

    fn report_problems(&mut self, survey: &mut Survey<'_>, sightings: &[Sighting]) {
        let mut present: HashSet<&Path> = sightings.iter().map(|sighting| sighting.path.as_path()).collect();
        present.extend(survey.problems.iter().map(|(path, _)| path.as_path()));
        self.troubled.retain(|path| present.contains(path.as_path()));
        for sighting in sightings.iter().filter(|sighting| !self.troubled.contains(&sighting.path)) {
            self.unopened.remove(&sighting.pattern.unwrap_or(usize::MAX));
        }
        // A log that was rotated and not yet created again is not missing.
        for source in self.sources.values().filter(|_| !self.unopened.is_empty()).collect::<Vec<_>>() {
            if self.generations_of(source).any(|known| known.is_reachable() && !known.ignored) {
                self.unopened.retain(|&index| self.options.patterns[index].base != source.path);
            }
        }
        for (path, error) in survey.problems.drain(..) {
            if !is_absent(&error) || self.unopened.iter().any(|&index| self.options.patterns[index].base == path) {
                self.report_trouble(path, error);
            }
        }
        for pattern in survey.unmatched_patterns.iter().map(|&index| &self.options.patterns[index]) {
            if self.scans == 0 && !pattern.is_named_file() {
                self.notifier.tell(Notice::NoMatch { pattern: pattern.written.clone() });
            }
        }
    }
}

/// For each directory that had to be searched, its files by inode.
type Strays = HashMap<PathBuf, BTreeMap<FileId, (PathBuf, Meta)>>;

//! Matching the files that are there now with the generations that are known.
//!
//! # States
//!
//! Each generation has a [`Presence`], and only a scan or [`Tracker::age`] moves it forward:
//!
//! ```text
//!          loses its name, is open              quiet, and delivered
//! Named ───────────────────────────► Unlinked ───────────────────────┐
//!   │                                                                ▼         a second passes
//!   └── is truncated, or loses its name while it is closed ──────► Missing ───────────────────► Gone
//!
//! Any of them becomes Named again when its inode, or a copy of its contents, is found under a name.
//! ```
//!
//! # An example
//!
//! `copytruncate` copies `a.log`, which is generation G, to `a.log.1`, and then empties it.
//!
//! 1. A scan during the copying finds that `a.log.1` repeats the start of G, which is still there. It is left alone.
//! 2. After the truncation, G's checksums no longer hold for `a.log`. G is missing, and its lanes wait.
//! 3. The next scan finds that `a.log.1` starts with all of G. It becomes G's file, and the lanes go on where they were.
//! 4. `a.log` is like nothing that is known, so it becomes a new generation, which is read after G.
//!
//! # Invariants
//!
//! - A file is the file of one generation at most, and a generation keeps its id wherever it goes.
//! - A source's generations are in the order in which they were written.
//! - Directories change while they are read. So a family with a new or a lost member is judged only when two looks
//!   agree, and is not read until then.
//! - In doubt, a file is read twice. It is never skipped.

use super::scope::Changes;
use super::{RECHECK, TrackedSource, Tracker};
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{MILLISECOND, Now};
use crate::base::fs::{FileId, FileMeta, LogFile, is_absent};
use crate::input::files::directories::Directories;
use crate::input::files::discover::{Sighting, Survey};
use crate::input::files::generation::{FINISHED_AFTER, Generation, Presence};
use crate::input::files::identity::FileContent;
use crate::input::files::rotation::{self, Age};
use lograil_kernel::ledger::GenerationId;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Shorter contents may well be equal by chance.
pub(crate) const DISTINCTIVE_BYTES: u64 = 1024;
/// How much later than the write that it missed a copy may have been finished.
pub(crate) const COPY_SLACK: i64 = 10 * MILLISECOND;

const MOST_LOOKS: usize = 5;

/// A file that no generation is known to be in.
struct Newcomer<'a> {
    sighting: &'a Sighting,
    source: SourceId,
    source_is_new: bool,
    content: FileContent,
    modified: i64,
}

impl Newcomer<'_> {
    /// The path under which its records go out.
    fn name(&self) -> &Arc<Path> {
        if self.sighting.pattern.is_some() { &self.sighting.path } else { &self.sighting.live_path }
    }
}

impl Tracker {
    pub(super) fn scan_what_is_due(&mut self, directories: &mut Directories, now: Now) {
        let mut changes = Changes::default();
        changes.paths.extend(std::mem::take(&mut self.changed_paths));
        while let Some(&(_, source)) = self.scans_due.first().filter(|(due, _)| *due <= now.tick) {
            self.scans_due.pop_first();
            changes.sources.push(source);
        }
        if !changes.paths.is_empty() || !changes.sources.is_empty() {
            self.scan(&changes, directories, now);
        }
    }

    pub(super) fn scan(&mut self, changes: &Changes, directories: &mut Directories, now: Now) {
        let (fs, plan, first_new_source) = (self.fs.clone(), self.plan.clone(), self.source_serial);
        let (mut last_look, mut changes) = (Look::new(), changes.clone());
        for looks_left in (0..MOST_LOOKS).rev() {
            let mut survey = Survey::new(&*fs, &plan.patterns, &plan.state_directories, directories, now.tick);
            let mut scope = self.survey(&changes, &mut survey);
            let sightings = std::mem::take(&mut survey.sightings);
            let placed = self.place_in_sources(&sightings);
            scope.extend(placed.iter().map(|(_, source)| *source));
            let generations = self.generations_in(&scope);
            let nameless = self.nameless_among(&generations);
            let (mut newcomers, known) = self.sort_out(&placed, &generations, first_new_source, now);
            self.touched.extend(scope.iter().filter(|family| self.unsteady.remove(family)));
            // A copy in progress is recognised only if its original is looked at after it.
            newcomers.retain_mut(|newcomer| newcomer.sighting.age.is_none() || self.examine(newcomer, now).is_some());
            self.visit(known, &mut survey, now);
            let strangers: Vec<&Sighting> = newcomers.iter().map(|newcomer| newcomer.sighting).collect();
            let with_new_schemes = self.find_schemes(&generations, &strangers, &sightings, &mut survey, now.tick);
            scope.extend(&with_new_schemes);
            self.unsteady.extend(with_new_schemes);

            // A rotation in mid-look can hide a file, which would then be given up, or read after newer ones.
            // So a family with a new or a lost member is judged only when two looks at it agree.
            let look = self.changing_families(&generations, &newcomers, &placed);
            let unsteady =
                look.iter().filter(|(family, names)| survey.missed_a_file || last_look.get(*family) != Some(*names));
            self.unsteady.extend(unsteady.map(|(family, _)| *family));
            last_look = look;
            if self.unsteady.is_disjoint(&scope) || looks_left == 0 {
                // Left to a later scan, the files of a first start would count as new, and be read whole.
                newcomers.retain(|newcomer| {
                    (!self.has_scanned && newcomer.source_is_new) || !self.unsteady.contains(&newcomer.source)
                });
                self.admit_all(newcomers, &generations, now);
                self.report_problems(&mut survey, &sightings);
                if let Some(since) = plan.since.filter(|_| !self.has_scanned) {
                    self.report_unnamed_rotations(since);
                }
                survey.finish();
                self.count_searches(nameless);
                return self.end_scan(&scope, now);
            }
            changes.sources = scope.into_iter().collect();
        }
    }

    fn end_scan(&mut self, scope: &BTreeSet<SourceId>, now: Now) {
        for id in self.generations_in(scope) {
            if self.generations[&id].presence == Presence::Named {
                self.report_damage(id, now);
            }
        }
        for family in self.unsteady.clone() {
            self.touched.insert(family);
            self.request_scan(family, now.tick);
        }
        scope.iter().for_each(|&source| self.review_vacancy(source, now));
    }

    /// The files that no generation is known to be in, and where each reachable generation was sighted.
    fn sort_out<'a>(
        &mut self,
        placed: &[(&'a Sighting, SourceId)],
        generations: &[GenerationId],
        first_new_source: u64,
        now: Now,
    ) -> (Vec<Newcomer<'a>>, Whereabouts<'a>) {
        let reachable = generations.iter().filter(|id| self.generations[id].is_reachable());
        let mut known: Whereabouts<'a> = reachable.map(|id| (*id, None)).collect();
        let (mut newcomers, mut first_namers) = (Vec::new(), HashMap::new());
        for &(sighting, source) in placed {
            // A file with two names is read under the first.
            if let Some(&first) = first_namers.get(&sighting.meta.id) {
                self.note_twins(first, source);
                continue;
            }
            first_namers.insert(sighting.meta.id, source);
            let mut owner = self.by_file.get(&sighting.meta.id).copied();
            if let Some(id) = owner.take_if(|id| self.has_passed_inode_on(*id, sighting, source)) {
                known.remove(&id);
                self.lose_closed(id, now);
            }
            if let Some(id) = owner {
                known.insert(id, Some((sighting, source)));
            } else {
                let source_is_new = source.serial() >= first_new_source;
                newcomers.push(Newcomer {
                    sighting,
                    source,
                    source_is_new,
                    content: FileContent::default(),
                    modified: 0,
                });
            }
        }
        (newcomers, known)
    }

    /// Whether a generation's file is gone, and a file of another family now has its inode number. Only birth times or an
    /// open file rule that out. Taken for a rename, it would have the generation's copy looked for in the wrong family.
    fn has_passed_inode_on(&mut self, id: GenerationId, sighting: &Sighting, family: SourceId) -> bool {
        let known = &self.generations[&id];
        if known.family == family || known.path == sighting.path || known.file.born != 0 || self.handle(id).is_some() {
            return false;
        }
        let may_be_alike_by_chance =
            known.observed < DISTINCTIVE_BYTES && known.path.parent() != sighting.path.parent();
        let holds = self.fs.open(&sighting.path).and_then(|file| known.content.checksums.hold_for(&*file));
        may_be_alike_by_chance || !holds.unwrap_or(false)
    }

    /// Brings the known generations up to date.
    fn visit(&mut self, known: Whereabouts<'_>, survey: &mut Survey<'_>, now: Now) {
        for (&id, sighted) in &known {
            sighted.iter().for_each(|&(sighting, family)| self.settle(id, sighting, family, now));
        }
        for (&id, sighted) in &known {
            match sighted {
                Some((sighting, _)) => self.refresh_if_changed(id, sighting.meta, now),
                None => self.find_stray(id, survey, now),
            }
        }
    }

    /// The files of each family that rotation may be at work on, and whether each is accounted for.
    fn changing_families(
        &self,
        generations: &[GenerationId],
        newcomers: &[Newcomer<'_>],
        placed: &[(&Sighting, SourceId)],
    ) -> Look {
        let has_kin = |newcomer: &&Newcomer<'_>| newcomer.sighting.age.is_some() || !newcomer.source_is_new;
        let lost = generations
            .iter()
            .map(|id| &self.generations[id])
            .filter(|known| matches!(known.presence, Presence::Missing { .. }));
        let families =
            newcomers.iter().filter(has_kin).map(|newcomer| newcomer.source).chain(lost.map(|known| known.family));
        let mut look: Look =
            families.filter(|_| self.plan.follows_rotation()).map(|family| (family, Vec::new())).collect();
        let strange: HashSet<FileId> = newcomers.iter().map(|newcomer| newcomer.sighting.meta.id).collect();
        for (sighting, family) in placed {
            let (id, age) = (sighting.meta.id, &sighting.age);
            look.entry(*family).and_modify(|files| files.push((id, age.clone(), strange.contains(&id))));
        }
        look
    }

    fn place_in_sources<'a>(&mut self, sightings: &'a [Sighting]) -> Vec<(&'a Sighting, SourceId)> {
        let mut placed = Vec::with_capacity(sightings.len());
        for sighting in sightings {
            let source = match (self.source_at(&sighting.live_path), sighting.pattern) {
                (Some(source), _) => source,
                (None, Some(pattern)) => self.add_source(sighting.live_path.clone(), pattern),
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

    /// Records where a generation was sighted.
    fn settle(&mut self, id: GenerationId, sighting: &Sighting, family: SourceId, now: Now) {
        let named = sighting.pattern.is_some_and(|index| self.plan.patterns[index].is_named_file());
        self.move_to(id, &sighting.path, now);
        if sighting.age.is_some() {
            self.retire(id, now);
        }
        let generation = self.generation_mut(id);
        let (source, former_family) = (generation.source, std::mem::replace(&mut generation.family, family));
        generation.age.clone_from(&sighting.age);
        generation.live = sighting.age.is_none();
        generation.matched = sighting.pattern.is_some();
        generation.named = named;
        self.guests.remove(&(former_family, id));
        self.guests.extend((family != source).then_some((family, id)));
    }

    fn move_to(&mut self, id: GenerationId, path: &Arc<Path>, now: Now) {
        if self.generations[&id].path != *path {
            self.unindex(id);
            self.generation_mut(id).path = path.clone();
        }
        self.set_presence(id, Presence::Named, now);
    }

    /// Notes that a generation does not have its source's own name, so that no writer is expected for long.
    fn retire(&mut self, id: GenerationId, now: Now) {
        let is_unseen = self.unseen.contains(&id);
        let generation = self.generation_mut(id);
        if std::mem::take(&mut generation.live) && !is_unseen {
            generation.changed = now.tick;
        }
    }

    fn refresh_if_changed(&mut self, id: GenerationId, meta: FileMeta, now: Now) {
        let generation = &self.generations[&id];
        let has_changed = (generation.content.checksums.size, generation.modified) != (meta.size, meta.modified);
        if has_changed || self.unseen.contains(&id) || generation.retry_at.is_some_and(|due| due <= now.tick) {
            self.refresh(id, now);
        }
    }

    /// Looks for a generation that has none of its family's names.
    fn find_stray(&mut self, id: GenerationId, survey: &mut Survey<'_>, now: Now) {
        let generation = self.generation_mut(id);
        generation.age = None;
        generation.matched = false;
        generation.named = false;
        let generation = &self.generations[&id];
        if generation.presence == Presence::Named {
            let in_place = self.fs.stat(&generation.path).ok().filter(|meta| meta.id == generation.file);
            let family = self.sources.get(&generation.family);
            let homes = [family.map(TrackedSource::live_file), Some(&generation.path)];
            let found = in_place.map(|meta| (generation.path.clone(), meta)).or_else(|| {
                let mut homes = homes.into_iter().flatten().filter_map(|path| path.parent());
                homes.find_map(|home| {
                    survey.files_around(home, |path| self.by_path.contains_key(path)).get(&generation.file).cloned()
                })
            });
            if let Some((path, meta)) = found {
                self.move_to(id, &path, now);
                self.retire(id, now);
                self.refresh_if_changed(id, meta, now);
                // The inode may by now be another file's.
                if self.generations[&id].is_reachable() && self.note_scheme(id, &path, meta.modified) {
                    self.unsteady.insert(self.generations[&id].family);
                }
                return;
            }
            if self.handle(id).is_none() {
                return self.lose_closed(id, now);
            }
            self.set_presence(id, Presence::Unlinked { deleted: false }, now);
            self.retire(id, now);
        }
        self.refresh(id, now);
    }

    fn open_sighted(&mut self, newcomer: &Newcomer<'_>, now: Now) -> Option<(Arc<dyn LogFile>, FileMeta)> {
        let sighting = newcomer.sighting;
        match self.fs.open(&sighting.path).and_then(|file| Ok((file.meta()?, file))) {
            Ok((meta, file)) if meta.id == sighting.meta.id => return Some((file, meta)),
            Err(error) if !is_absent(&error) => self.problems.report_trouble(sighting.path.clone(), error),
            _ => self.look_again(newcomer.source, now),
        }
        None
    }

    /// Reads a newcomer's fingerprint. `None` if it is to be left for a later scan.
    fn examine(&mut self, newcomer: &mut Newcomer<'_>, now: Now) -> Option<Arc<dyn LogFile>> {
        let (file, meta) = self.open_sighted(newcomer, now)?;
        newcomer.modified = meta.modified;
        let unmarked = self.plan.patterns.reading_of(newcomer.name()).byte_order;
        if let Err(error) = newcomer.content.update(&file, meta, self.plan.growth(), || unmarked) {
            self.problems.report_trouble(newcomer.sighting.path.clone(), error);
            return None;
        }
        // An archive can be told from a new log only by what it held when it was sighted.
        let is_being_made = newcomer.sighting.age.is_none()
            && rotation::names_an_archive(&newcomer.sighting.path)
            && (newcomer.content.checksums.size == 0 || meta.size != newcomer.sighting.meta.size)
            && !newcomer.content.is_binary;
        let is_fresh = self.plan.follow && (now.wall - meta.modified).abs() < FINISHED_AFTER;
        if (newcomer.content.incomplete || is_being_made) && is_fresh {
            self.request_scan(newcomer.source, now.tick + RECHECK);
            return None;
        }
        if newcomer.content.incomplete && newcomer.content.fingerprint.is_empty() && newcomer.sighting.age.is_some() {
            self.problems.report_trouble(
                newcomer.sighting.path.clone(),
                io::Error::other("its first block can't be decompressed"),
            );
            return None;
        }
        self.problems.clear_trouble(&newcomer.sighting.path);
        if newcomer.content.is_binary && newcomer.sighting.pattern.is_some() {
            self.problems.report_binary(&newcomer.sighting.path);
        }
        (newcomer.sighting.age.is_none() || newcomer.content.checksums.size > 0).then_some(file)
    }

    /// With inode reuse, the name and the id may by now be another file's.
    fn reopen_examined(&mut self, newcomer: &Newcomer<'_>, now: Now) -> Option<Arc<dyn LogFile>> {
        let (file, _) = self.open_sighted(newcomer, now)?;
        if newcomer.content.checksums.hold_for(&*file).is_ok_and(|holds| !holds) {
            self.look_again(newcomer.source, now);
            return None;
        }
        Some(file)
    }

    fn look_again(&mut self, family: SourceId, now: Now) {
        self.unsteady.insert(family);
        self.request_scan(family, now.tick);
    }

    fn admit_all(&mut self, mut newcomers: Vec<Newcomer<'_>>, generations: &[GenerationId], now: Now) {
        if newcomers.is_empty() {
            return;
        }
        // Files that come together are labelled with each other in mind.
        let names: Vec<Arc<Path>> = newcomers.iter().map(|newcomer| newcomer.name().clone()).collect();
        names.iter().for_each(|name| self.labels.add(name));
        let mut families: HashMap<SourceId, Vec<GenerationId>> = HashMap::new();
        generations.iter().for_each(|id| families.entry(self.generations[id].family).or_default().push(*id));
        // First the files that are surely something known, so that no guess below can take their place.
        newcomers.sort_by_key(|newcomer| (newcomer.sighting.age.clone(), newcomer.content.coding.is_compressed()));
        let mut strangers = Vec::new();
        for mut newcomer in newcomers {
            let family = families.entry(newcomer.source).or_default();
            match self.recognise(&mut newcomer, family, now) {
                Some(file) if newcomer.sighting.age.is_none() => family.push(self.create(&newcomer, file, now)),
                Some(_) => strangers.push(newcomer),
                None => {}
            }
        }
        // The oldest comes first, and each file comes before its compressed copy.
        strangers
            .sort_by_key(|stranger| (Reverse(stranger.sighting.age.clone()), stranger.content.coding.is_compressed()));
        for mut stranger in strangers {
            // A file that slipped away may be the original of this one.
            if self.has_scanned && self.unsteady.contains(&stranger.source) {
                continue;
            }
            let family = families.entry(stranger.source).or_default();
            let Some(file) = self.recognise(&mut stranger, family, now) else { continue };
            match self.find_longer_original(&stranger, family) {
                Some(id) => self.adopt(id, &stranger, file, now),
                None => family.push(self.create(&stranger, file, now)),
            }
        }
        names.iter().for_each(|name| self.labels.remove(name));
    }

    /// Deals with a newcomer that holds a generation of its family, or a copy of one. Gives the file of any other.
    fn recognise(
        &mut self,
        newcomer: &mut Newcomer<'_>,
        family: &[GenerationId],
        now: Now,
    ) -> Option<Arc<dyn LogFile>> {
        let file = match newcomer.sighting.age {
            None => self.examine(newcomer, now)?,
            Some(_) => self.reopen_examined(newcomer, now)?,
        };
        if let Some(id) = self.find_original(newcomer, &file, family) {
            self.adopt(id, newcomer, file, now);
            return None;
        }
        (!self.is_copy(newcomer, family, now)).then_some(file)
    }

    fn lost_and_alike<'a>(
        &'a self,
        newcomer: &'a Newcomer<'_>,
        family: &'a [GenerationId],
    ) -> impl Iterator<Item = &'a Generation> {
        let lost = family.iter().map(|id| &*self.generations[id]).filter(|known| !known.is_reachable());
        lost.filter(|known| known.content.fingerprint.resembles(&newcomer.content.fingerprint))
    }

    /// The lost generation that a newcomer holds all of.
    fn find_original(
        &self,
        newcomer: &Newcomer<'_>,
        file: &Arc<dyn LogFile>,
        family: &[GenerationId],
    ) -> Option<GenerationId> {
        let (live, found) = (newcomer.sighting.age.is_none(), newcomer.sighting.meta.id);
        let originals = self.lost_and_alike(newcomer, family).filter(|known| {
            // Device numbers may change at a reboot.
            let same_file = (known.file.inode, known.file.born) == (found.inode, found.born);
            let distinctive = known.observed >= DISTINCTIVE_BYTES;
            let is_timely = !known.is_gone() || newcomer.modified <= known.modified + COPY_SLACK;
            let plausible = same_file
                || if live { distinctive && self.unseen.contains(&known.id) } else { distinctive || is_timely };
            plausible && known.content.is_prefix_of(file, newcomer.content.coding)
        });
        originals.max_by_key(|known| known.observed).map(|known| known.id)
    }

    /// The lost generation that a newcomer holds the start of. A copy lacks what was written after it was made,
    /// if the original was then truncated or deleted, and is no newer than those writes.
    fn find_longer_original(&self, newcomer: &Newcomer<'_>, family: &[GenerationId]) -> Option<GenerationId> {
        let content = &newcomer.content;
        let found = self.lost_and_alike(newcomer, family).find(|known| {
            let was_destroyed = known.file == FileId::default() || known.sealed;
            was_destroyed
                && !known.is_gone()
                && content.is_shorter_than(&known.content)
                && newcomer.modified <= known.modified + COPY_SLACK
        })?;
        // Only the rungs can be compared. If another generation starts with those bytes too, they prove nothing.
        let mut others =
            family.iter().filter(|&&id| id != found.id).map(|id| &self.generations[id].content.fingerprint);
        (!others.any(|other| other.has_rungs_of(&content.fingerprint))).then_some(found.id)
    }

    /// Whether a newcomer only repeats the start of a generation that is still there, or might.
    fn is_copy(&mut self, newcomer: &Newcomer<'_>, family: &[GenerationId], now: Now) -> bool {
        let sighting = newcomer.sighting;
        let asked_for =
            !self.has_scanned && sighting.pattern.is_some_and(|index| self.plan.patterns[index].is_named_file());
        if sighting.age.is_none() || !self.plan.follows_rotation() || asked_for {
            return false;
        }
        let (coding, fingerprint) = (newcomer.content.coding, &newcomer.content.fingerprint);
        family.iter().any(|&id| {
            let known = &self.generations[&id];
            let known_coding = known.content.coding;
            // A file that is older than the one it resembles is an earlier generation that happens to start alike.
            let is_younger = known.file.born <= sighting.meta.id.born || known_coding != coding;
            if !(known.is_reachable() && is_younger && known.content.fingerprint.resembles(fingerprint)) {
                return false;
            }
            if !self.open(id, now).is_some_and(|file| newcomer.content.is_prefix_of(&file, known_coding)) {
                // If the original has just been truncated, the next scan hands it this copy.
                self.refresh(id, now);
                return !self.generations[&id].is_reachable();
            }
            let known = self.generation_mut(id);
            if known.presence != Presence::Named {
                known.age.clone_from(&sighting.age);
            }
            true
        })
    }

    fn create(&mut self, newcomer: &Newcomer<'_>, file: Arc<dyn LogFile>, now: Now) -> GenerationId {
        let (sighting, id) = (newcomer.sighting, GenerationId(self.random.u64(..)));
        let unmatched = sighting.pattern.is_none();
        let name = newcomer.name();
        self.labels.add(name);
        let origin = self.origin(name, newcomer.source);
        let is_history = newcomer.source_is_new && newcomer.modified < self.horizon;
        let generation = Generation {
            changed: now.tick_at(newcomer.modified),
            ignored: unmatched && (is_history || self.plan.patterns.excludes(&sighting.path)),
            ..Generation::new(id, newcomer.source, origin, sighting.path.clone(), sighting.meta.id)
        };
        let order = &self.sources[&newcomer.source].generations;
        let is_newer = |other: &GenerationId| {
            let known = &self.generations[other];
            let is_younger = match known.presence {
                // It has no name to judge by, and may well come back.
                Presence::Missing { .. } => known.modified > newcomer.modified,
                Presence::Gone { .. } => false,
                _ => known.live || (known.age.is_some() && known.age <= sighting.age),
            };
            sighting.age.is_some() && is_younger
        };
        let place = order.iter().position(is_newer).unwrap_or(order.len());
        self.source_mut(newcomer.source).generations.insert(place, id);
        self.generations.insert(id, Arc::new(generation));
        self.touched.insert(newcomer.source);
        self.require_storing(id);
        self.adopt(id, newcomer, file, now);
        id
    }

    /// Makes a newcomer the file of a generation.
    fn adopt(&mut self, id: GenerationId, newcomer: &Newcomer<'_>, file: Arc<dyn LogFile>, now: Now) {
        self.unindex(id);
        self.generation_mut(id).file = newcomer.sighting.meta.id;
        self.settle(id, newcomer.sighting, newcomer.source, now);
        self.unseen.remove(&id);
        let generation = self.generation_mut(id);
        generation.modified = newcomer.modified;
        generation.content = newcomer.content.clone();
        generation.retry_at = None;
        generation.vanished_closed = false;
        generation.changed = generation.changed.max(now.tick_at(newcomer.modified));
        generation.content_changed();
        if !generation.ignored {
            self.keep_open(id, file);
        }
        if newcomer.sighting.age.is_some() {
            // It was examined before its original, and may have been finished since.
            self.refresh(id, now);
        }
        self.refresh_earlier(id, now);
    }
}

/// For each generation, its sighting and the source whose name it bears.
type Whereabouts<'a> = BTreeMap<GenerationId, Option<(&'a Sighting, SourceId)>>;

type Look = HashMap<SourceId, Vec<(FileId, Option<Box<Age>>, bool)>>;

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

use super::{RECHECK, Tracker};
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{MILLISECOND, Now};
use crate::base::fs::{FileId, FileMeta, LogFile, is_absent};
use crate::base::notice::Notice;
use crate::input::files::discover::{Sighting, Survey};
use crate::input::files::generation::{FINISHED_AFTER, Generation, Presence};
use crate::input::files::identity::FileContent;
use crate::input::files::labels::Labels;
use crate::input::files::rotation::{self, Age};
use crate::record::origin::Origin;
use lograil_kernel::ledger::GenerationId;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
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

impl Tracker {
    pub(crate) fn scan(&mut self, now: Now) {
        self.scan_due = None;
        let (fs, plan, first_new_source) = (self.fs.clone(), self.plan.clone(), self.source_serial);
        let (mut last_look, were_unsteady) = (Look::new(), self.unsteady.clone());
        for looks_left in (0..MOST_LOOKS).rev() {
            let mut survey = Survey::of_patterns(&*fs, &plan.patterns, &plan.excluded_directories);
            survey.add_generations(&self.live_paths, &plan.patterns, plan.rotation);
            survey.follow_schemes(&self.schemes(), &plan.patterns);
            survey.leave_out(&plan.own_files, &plan.patterns);
            let sightings = std::mem::take(&mut survey.sightings);
            let placed = self.place_in_sources(&sightings);
            let (mut newcomers, known) = self.sort_out(&placed, first_new_source, now);
            // A copy in progress is recognised only if its original is looked at after it.
            self.unsteady.clear();
            newcomers.retain_mut(|newcomer| newcomer.sighting.age.is_none() || self.examine(newcomer, now).is_some());
            self.visit(known, &mut survey, now);
            let strangers: Vec<&Sighting> = newcomers.iter().map(|newcomer| newcomer.sighting).collect();
            let with_new_schemes = self.find_schemes(&strangers, &sightings, &mut survey, now.tick);
            self.unsteady.extend(with_new_schemes);

            // A rotation in mid-look can hide a file, which would then be given up, or read after newer ones.
            // So a family with a new or a lost member is judged only when two looks at it agree.
            let look = self.changing_families(&newcomers, &placed);
            let unsteady =
                look.iter().filter(|(family, names)| survey.missed_a_file || last_look.get(*family) != Some(*names));
            self.unsteady.extend(unsteady.map(|(family, _)| *family));
            last_look = look;
            if self.unsteady.is_empty() || looks_left == 0 {
                if !self.unsteady.is_empty() {
                    self.request_scan(now.tick);
                    // Left to a later scan, the files of a first start would count as new, and be read whole.
                    newcomers.retain(|newcomer| {
                        (self.scans == 0 && newcomer.source_is_new) || !self.unsteady.contains(&newcomer.source)
                    });
                }
                self.admit_all(newcomers, &sightings, now);
                self.report_problems(&mut survey, &sightings);
                self.directories = survey.directories;
                break;
            }
        }
        self.touched.extend(were_unsteady);
        self.scans += 1;
    }

    /// The files that no generation is known to be in, and where each reachable generation was sighted.
    fn sort_out<'a>(
        &mut self,
        placed: &[(&'a Sighting, SourceId)],
        first_new_source: u64,
        now: Now,
    ) -> (Vec<Newcomer<'a>>, Whereabouts<'a>) {
        let reachable = self.generations.values().filter(|generation| generation.is_reachable());
        let by_file: HashMap<FileId, GenerationId> =
            reachable.clone().map(|generation| (generation.file, generation.id)).collect();
        let mut known: Whereabouts<'a> = reachable.map(|generation| (generation.id, None)).collect();
        let (mut newcomers, mut distinct) = (Vec::new(), HashSet::new());
        // A file with two names is read under the first.
        for &(sighting, source) in placed.iter().filter(|(sighting, _)| distinct.insert(sighting.meta.id)) {
            let mut owner = by_file.get(&sighting.meta.id).copied();
            if let Some(id) = owner.take_if(|id| self.has_passed_inode_on(*id, sighting, source)) {
                known.remove(&id);
                self.lose_closed(id, now);
            }
            if let Some(id) = owner {
                known.insert(id, Some((sighting, source)));
            } else {
                let source_is_new = source.serial >= first_new_source;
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
        if known.family == family
            || known.path == sighting.path
            || known.file.born != 0
            || self.handles.get(id).is_some()
        {
            return false;
        }
        let may_be_alike_by_chance =
            known.observed < DISTINCTIVE_BYTES && known.path.parent() != sighting.path.parent();
        let holds = self.fs.open(&sighting.path).and_then(|file| known.content.checksums.hold_for(&*file));
        may_be_alike_by_chance || !holds.unwrap_or(false)
    }

    /// Brings the known generations up to date.
    fn visit(&mut self, known: Whereabouts<'_>, survey: &mut Survey<'_>, now: Now) {
        self.by_path.clear();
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
    fn changing_families(&self, newcomers: &[Newcomer<'_>], placed: &[(&Sighting, SourceId)]) -> Look {
        let has_kin = |newcomer: &&Newcomer<'_>| newcomer.sighting.age.is_some() || !newcomer.source_is_new;
        let lost = self.generations.values().filter(|known| matches!(known.presence, Presence::Missing { .. }));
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

    /// Records where a generation was sighted.
    fn settle(&mut self, id: GenerationId, sighting: &Sighting, family: SourceId, now: Now) {
        let named = sighting.pattern.is_some_and(|index| self.plan.patterns[index].is_named_file());
        self.move_to(id, &sighting.path);
        if sighting.age.is_some() {
            self.retire(id, now);
        } else if !std::mem::replace(&mut self.generation_mut(id).live, true) {
            self.touch(id);
        }
        self.by_path.extend(sighting.target.iter().map(|target| (target.clone(), id)));
        let generation = self.generation_mut(id);
        generation.age.clone_from(&sighting.age);
        (generation.family, generation.matched, generation.named) = (family, sighting.pattern.is_some(), named);
    }

    fn move_to(&mut self, id: GenerationId, path: &Path) {
        self.by_path.insert(path.to_owned(), id);
        self.set_presence(id, Presence::Named);
        if self.generations[&id].path != path {
            self.generation_mut(id).path = path.to_owned();
            self.touch(id);
        }
    }

    fn set_presence(&mut self, id: GenerationId, presence: Presence) {
        if std::mem::replace(&mut self.generation_mut(id).presence, presence) != presence {
            self.touch(id);
        }
    }

    /// Notes that a generation does not have its source's own name, so that no writer is expected for long.
    fn retire(&mut self, id: GenerationId, now: Now) {
        let generation = self.generation_mut(id);
        if std::mem::take(&mut generation.live) {
            if !generation.unseen {
                generation.changed = now.tick;
            }
            self.touch(id);
        }
    }

    fn refresh_if_changed(&mut self, id: GenerationId, meta: FileMeta, now: Now) {
        let generation = &self.generations[&id];
        if generation.unseen || (generation.content.checksums.size, generation.modified) != (meta.size, meta.modified) {
            self.refresh(id, now);
        }
    }

    /// Looks for a generation that has none of its family's names.
    fn find_stray(&mut self, id: GenerationId, survey: &mut Survey<'_>, now: Now) {
        self.generation_mut(id).age = None;
        let generation = &self.generations[&id];
        if generation.presence == Presence::Named {
            let in_place = self.fs.stat(&generation.path).ok().filter(|meta| meta.id == generation.file);
            let family = self.sources.get(&generation.family);
            let homes = [family.map(|source| source.target.as_ref().unwrap_or(&source.path)), Some(&generation.path)];
            let found = in_place.map(|meta| (generation.path.clone(), meta)).or_else(|| {
                let mut homes = homes.into_iter().flatten().filter_map(|path| path.parent());
                homes.find_map(|home| survey.files_around(home).get(&generation.file).cloned())
            });
            if let Some((path, meta)) = found {
                self.move_to(id, &path);
                self.retire(id, now);
                self.refresh_if_changed(id, meta, now);
                // The inode may by now be another file's.
                if self.generations[&id].is_reachable() && self.note_scheme(id, &path, meta.modified) {
                    self.unsteady.insert(self.generations[&id].family);
                }
                return;
            }
            if self.handles.get(id).is_none() {
                return self.lose_closed(id, now);
            }
            self.set_presence(id, Presence::Unlinked { deleted: false });
            self.generation_mut(id).unlinked_in_scan = self.scans;
            self.retire(id, now);
        }
        self.refresh(id, now);
    }

    fn open_sighted(&mut self, newcomer: &Newcomer<'_>, now: Now) -> Option<(Arc<dyn LogFile>, FileMeta)> {
        let sighting = newcomer.sighting;
        match self.fs.open(&sighting.path).and_then(|file| Ok((file.meta()?, file))) {
            Ok((meta, file)) if meta.id == sighting.meta.id => return Some((file, meta)),
            Err(error) if !is_absent(&error) => self.report_trouble(sighting.path.clone(), error),
            _ => self.look_again(newcomer.source, now),
        }
        None
    }

    /// Reads a newcomer's fingerprint. `None` if it is to be left for a later scan.
    fn examine(&mut self, newcomer: &mut Newcomer<'_>, now: Now) -> Option<Arc<dyn LogFile>> {
        let (file, meta) = self.open_sighted(newcomer, now)?;
        newcomer.modified = meta.modified;
        if let Err(error) = newcomer.content.update(&file, meta, self.plan.growth()) {
            self.report_trouble(newcomer.sighting.path.clone(), error);
            return None;
        }
        // An archive can be told from a new log only by what it held when it was sighted.
        let is_being_made = newcomer.sighting.age.is_none()
            && rotation::names_an_archive(&newcomer.sighting.path)
            && (newcomer.content.checksums.size == 0 || meta.size != newcomer.sighting.meta.size)
            && !newcomer.content.is_binary;
        let is_fresh = self.plan.follow && (now.wall - meta.modified).abs() < FINISHED_AFTER;
        if (newcomer.content.incomplete || is_being_made) && is_fresh {
            self.request_scan(now.tick + RECHECK);
            return None;
        }
        if newcomer.content.incomplete && newcomer.content.fingerprint.is_empty() && newcomer.sighting.age.is_some() {
            self.report_trouble(
                newcomer.sighting.path.clone(),
                io::Error::other("its first block can't be decompressed"),
            );
            return None;
        }
        self.troubled.remove(&newcomer.sighting.path);
        if newcomer.content.is_binary && newcomer.sighting.pattern.is_some() {
            self.report_binary(newcomer.sighting.path.clone());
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
        self.request_scan(now.tick);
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
        // First the files that are surely something known, so that no guess below can take their place.
        newcomers.sort_by_key(|newcomer| (newcomer.sighting.age.clone(), newcomer.content.coding.is_compressed()));
        let mut strangers = Vec::new();
        for mut newcomer in newcomers {
            let family = families.entry(newcomer.source).or_default();
            match self.recognise(&mut newcomer, family, now) {
                Some(file) if newcomer.sighting.age.is_none() => {
                    family.push(self.create(&newcomer, &labels, file, now))
                }
                Some(_) => strangers.push(newcomer),
                None => {}
            }
        }
        // The oldest comes first, and each file comes before its compressed copy.
        strangers
            .sort_by_key(|stranger| (Reverse(stranger.sighting.age.clone()), stranger.content.coding.is_compressed()));
        for mut stranger in strangers {
            // A file that slipped away may be the original of this one.
            if self.scans > 0 && self.unsteady.contains(&stranger.source) {
                continue;
            }
            let family = families.entry(stranger.source).or_default();
            let Some(file) = self.recognise(&mut stranger, family, now) else { continue };
            match self.find_longer_original(&stranger, family) {
                Some(id) => self.adopt(id, &stranger, file, now),
                None => family.push(self.create(&stranger, &labels, file, now)),
            }
        }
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
        let lost = family.iter().map(|id| &self.generations[id]).filter(|known| !known.is_reachable());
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
            let plausible = same_file || if live { distinctive && known.unseen } else { distinctive || is_timely };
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
            self.scans == 0 && sighting.pattern.is_some_and(|index| self.plan.patterns[index].is_named_file());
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

    fn create(
        &mut self,
        newcomer: &Newcomer<'_>,
        labels: &Labels<'_>,
        file: Arc<dyn LogFile>,
        now: Now,
    ) -> GenerationId {
        let (sighting, id) = (newcomer.sighting, GenerationId(self.random.u64(..)));
        let unmatched = sighting.pattern.is_none();
        let name = if unmatched { &sighting.live_path } else { &sighting.path };
        let origin = Arc::new(Origin::of_path(name.clone(), labels.of(name), newcomer.source.serial));
        let generation = Generation {
            changed: now.tick_at(newcomer.modified),
            ignored: unmatched && newcomer.source_is_new && newcomer.modified < self.horizon,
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
        self.generations.insert(id, generation);
        self.require_storing(id);
        self.adopt(id, newcomer, file, now);
        id
    }

    /// Makes a newcomer the file of a generation.
    fn adopt(&mut self, id: GenerationId, newcomer: &Newcomer<'_>, file: Arc<dyn LogFile>, now: Now) {
        self.settle(id, newcomer.sighting, newcomer.source, now);
        let generation = self.generation_mut(id);
        (generation.file, generation.modified) = (newcomer.sighting.meta.id, newcomer.modified);
        (generation.content, generation.unseen, generation.retry_at) = (newcomer.content.clone(), false, None);
        generation.vanished_closed = false;
        generation.changed = generation.changed.max(now.tick_at(newcomer.modified));
        generation.content_changed();
        if !generation.ignored {
            self.keep_open(id, file);
        }
        self.touch(id);
        if newcomer.sighting.age.is_some() {
            // It was examined before its original, and may have been finished since.
            self.refresh(id, now);
        }
        self.refresh_earlier(id, now);
    }

    fn report_problems(&mut self, survey: &mut Survey<'_>, sightings: &[Sighting]) {
        self.dangling = survey.dangling.iter().map(|(path, _)| path.clone()).collect();
        for (path, link) in std::mem::take(&mut survey.dangling) {
            // The file that a known link leads to is missing for a moment whenever it is rotated.
            if self.scans == 0 || self.troubled.contains_key(&path) || !self.live_paths.contains_key(&path) {
                let reason = format!("it is a link to {}, which does not exist", link.display());
                survey.problems.push((path, io::Error::other(reason)));
            }
        }
        let mut present: HashSet<&Path> = sightings.iter().map(|sighting| sighting.path.as_path()).collect();
        present.extend(survey.problems.iter().map(|(path, _)| path.as_path()));
        self.troubled.retain(|path, _| present.contains(path.as_path()));
        self.binary.retain(|path| present.contains(path.as_path()));
        for sighting in sightings.iter().filter(|sighting| !self.troubled.contains_key(&sighting.path)) {
            self.unopened.remove(&sighting.pattern.unwrap_or(usize::MAX));
        }
        // A log that was rotated and not yet created again is not missing.
        for source in self.sources.values().filter(|_| !self.unopened.is_empty()).collect::<Vec<_>>() {
            if self.generations_of(source).any(|known| known.is_reachable() && !known.ignored) {
                self.unopened.retain(|&index| self.plan.patterns[index].base != source.path);
            }
        }
        for (path, error) in survey.problems.drain(..) {
            if !is_absent(&error) || self.unopened.iter().any(|&index| self.plan.patterns[index].base == path) {
                self.report_trouble(path, error);
            }
        }
        for pattern in survey.unmatched_patterns.iter().map(|&index| &self.plan.patterns[index]) {
            if self.scans == 0 && !pattern.is_named_file() {
                self.notifier.tell(Notice::NoMatch { pattern: pattern.written.clone() });
            }
        }
    }
}

/// For each generation, its sighting and the source whose name it bears.
type Whereabouts<'a> = BTreeMap<GenerationId, Option<(&'a Sighting, SourceId)>>;

type Look = HashMap<SourceId, Vec<(FileId, Option<Age>, bool)>>;

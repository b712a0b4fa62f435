//! The sources and generations that are known, and how they age.
//!
//! A state machine: it is told the time, and reaches files only through [`FileSystem`].
//! [`reconcile`] holds the part that matches it against a fresh look at the directories.

mod copies;
pub(crate) mod reconcile;
mod stored;

use super::discover::live_log_of;
use super::generation::{FINISHED_AFTER, Generation, Presence};
use super::handles::Handles;
use super::identity::{Change, EndChecksums, Growth};
use super::pattern::Pattern;
use super::rotation::Rotation;
use super::scheme::Scheme;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{MILLISECOND, Now, SECOND, Tick};
use crate::base::fs::{FileId, FileSystem, LogFile, OwnFile, is_absent};
use crate::base::notice::{Notice, Notifier};
use lograil_kernel::ledger::GenerationId;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How soon to look again at something that no file event will announce.
const RECHECK: i64 = 250 * MILLISECOND;
const RETRY: i64 = SECOND;
const MISSING_GRACE: i64 = SECOND;
/// How long a writer may be silent on a file that has lost its name before the file is closed.
const DELETED_GRACE: i64 = 10 * SECOND;
const MOVED_GRACE: i64 = 60 * SECOND;
const FORGET_AFTER: i64 = 3600 * SECOND;
/// A log has no file between its rename and its creation.
const VACANCY_GRACE: i64 = 60 * SECOND;
const GONE_PER_SOURCE: usize = 8;

pub(crate) struct TrackerPlan {
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) follow: bool,
    pub(crate) rotation: Rotation,
    pub(crate) max_open: usize,
    pub(crate) max_deleted: u64,
    /// A named file that does not exist yet is no failure.
    pub(crate) waits: bool,
    pub(crate) excluded_directories: Vec<PathBuf>,
    pub(crate) own_files: Vec<Arc<OwnFile>>,
}

impl TrackerPlan {
    fn follows_rotation(&self) -> bool {
        self.rotation == Rotation::Followed
    }

    fn growth(&self) -> Growth {
        if self.follow { Growth::Possible } else { Growth::Over }
    }
}

/// One log, by the path that its live file has.
struct TrackedSource {
    path: PathBuf,
    /// Where its symlink last led. Rotation happens there.
    target: Option<PathBuf>,
    /// The oldest comes first.
    generations: Vec<GenerationId>,
    /// Where its generations were found under names that no rule knows.
    schemes: Vec<Scheme>,
    /// Since when it has had no file at all.
    vacant_since: Option<Tick>,
}

pub(crate) struct Tracker {
    fs: Arc<dyn FileSystem>,
    plan: Arc<TrackerPlan>,
    notifier: Notifier,
    random: fastrand::Rng,
    sources: BTreeMap<SourceId, TrackedSource>,
    /// The sources for which a scheme was found. They are few, and each file event may be about one of them.
    with_schemes: BTreeSet<SourceId>,
    generations: BTreeMap<GenerationId, Generation>,
    /// The path of each source, under that path and under its symlink's target.
    live_paths: HashMap<PathBuf, PathBuf>,
    by_path: HashMap<PathBuf, GenerationId>,
    handles: Handles,
    directories: BTreeSet<PathBuf>,
    /// Paths whose error was reported and has not cleared.
    troubled: BTreeMap<PathBuf, String>,
    /// Paths that were reported to hold no text.
    binary: BTreeSet<PathBuf>,
    /// The troubled paths that are links to nothing. A glob that finds one beside its logs has not failed.
    dangling: BTreeSet<PathBuf>,
    /// A generation is missing, and has not been given up yet.
    is_searching: bool,
    /// Inputs that have not given a file yet.
    unopened: BTreeSet<usize>,
    /// When a source is first found, its rotated files from before this time are history, and are not read.
    horizon: i64,
    scans: u64,
    /// The families that the last scan caught in mid-rotation. Reading them waits for the next.
    unsteady: HashSet<SourceId>,
    source_serial: u64,
    generation_serial: u64,
    scan_due: Option<Tick>,
    /// Sources in which something changed.
    touched: BTreeSet<SourceId>,
}

impl Tracker {
    pub(crate) fn new(fs: Arc<dyn FileSystem>, plan: Arc<TrackerPlan>, notifier: Notifier, seed: u64) -> Self {
        Self {
            fs,
            notifier,
            random: fastrand::Rng::with_seed(seed),
            sources: BTreeMap::new(),
            with_schemes: BTreeSet::new(),
            generations: BTreeMap::new(),
            live_paths: HashMap::new(),
            by_path: HashMap::new(),
            handles: Handles::new(plan.max_open),
            directories: BTreeSet::new(),
            troubled: BTreeMap::new(),
            binary: BTreeSet::new(),
            dangling: BTreeSet::new(),
            is_searching: false,
            unopened: (0..plan.patterns.len()).collect(),
            horizon: i64::MIN,
            scans: 0,
            unsteady: HashSet::new(),
            source_serial: 0,
            generation_serial: 0,
            scan_due: Some(Tick::MIN),
            touched: BTreeSet::new(),
            plan,
        }
    }

    /// Takes over the files of the tracker before a reload. A deleted one can be reached in no other way.
    pub(crate) fn inherit_files(&mut self, earlier: &mut Self) {
        for id in self.generations.keys().copied().collect::<Vec<_>>() {
            earlier.handles.get(id).into_iter().for_each(|file| self.keep_open(id, file));
        }
    }

    pub(crate) fn generation(&self, id: GenerationId) -> Option<&Generation> {
        self.generations.get(&id)
    }

    /// The generations of one source, the oldest first. `None` if the source has been forgotten.
    pub(crate) fn generations_of_source(&self, id: SourceId) -> Option<impl Iterator<Item = &Generation>> {
        self.sources.get(&id).map(|source| self.generations_of(source))
    }

    /// Every generation, source by source.
    pub(crate) fn all_generations(&self) -> impl Iterator<Item = &Generation> {
        self.sources.values().flat_map(|source| self.generations_of(source))
    }

    /// The directories in which a change could alter what a scan finds.
    pub(crate) fn directories(&self) -> &BTreeSet<PathBuf> {
        &self.directories
    }

    /// The paths that can't be read, each with the reason.
    pub(crate) fn troubles(&self) -> &BTreeMap<PathBuf, String> {
        &self.troubled
    }

    pub(crate) fn is_searching(&self) -> bool {
        self.is_searching
    }

    /// Whether the last scan caught this source in mid-rotation. Reading it waits for the next.
    pub(crate) fn is_unsteady(&self, source: SourceId) -> bool {
        self.unsteady.contains(&source)
    }

    pub(crate) fn horizon(&self) -> i64 {
        self.horizon
    }

    /// It rises with each generation that must be in a saved checkpoint before it is read.
    pub(crate) fn generation_serial(&self) -> u64 {
        self.generation_serial
    }

    /// When it wants to scan, apart from the regular scans.
    pub(crate) fn scan_due(&self) -> Option<Tick> {
        self.scan_due
    }

    /// Gives each source in which something has changed, once.
    pub(crate) fn poll_touched(&mut self) -> Option<SourceId> {
        self.touched.pop_first()
    }

    pub(crate) fn has_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    fn generations_of<'a>(&'a self, source: &'a TrackedSource) -> impl Iterator<Item = &'a Generation> {
        source.generations.iter().map(|id| &self.generations[id])
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.plan.patterns.is_empty()
    }

    /// Whether there is nothing to follow: only files were named, and none of them could be opened.
    pub(crate) fn found_nothing(&self) -> bool {
        let TrackerPlan { waits, patterns, .. } = &*self.plan;
        !waits && self.unopened.len() == patterns.len() && patterns.iter().all(Pattern::is_named_file)
    }

    pub(crate) fn has_failed_source(&self) -> bool {
        let is_named = |&index: &usize| self.plan.patterns[index].is_named_file();
        if self.plan.follow {
            !self.plan.waits && self.unopened.iter().any(is_named)
        } else {
            !self.unopened.is_empty() || self.troubled.keys().any(|path| !self.dangling.contains(path))
        }
    }

    pub(crate) fn request_scan(&mut self, at: Tick) {
        self.scan_due = Some(self.scan_due.map_or(at, |due| due.min(at)));
    }

    /// A file was written to.
    pub(crate) fn file_modified(&mut self, path: &Path, now: Now) {
        match self.by_path.get(path) {
            Some(&id) => self.refresh(id, now),
            None => self.name_changed(path, now),
        }
    }

    /// A name came or went.
    pub(crate) fn name_changed(&mut self, path: &Path, now: Now) {
        if self.by_path.contains_key(path)
            || self.live_paths.contains_key(path)
            || live_log_of(path, &self.live_paths).is_some()
            || self.plan.patterns.iter().any(|pattern| pattern.covers(path))
            || self.sources_with_schemes().any(|source| source.schemes.iter().any(|scheme| scheme.has_shape_of(path)))
        {
            self.request_scan(now.tick);
        }
    }

    fn sources_with_schemes(&self) -> impl Iterator<Item = &TrackedSource> {
        self.with_schemes.iter().map(|id| &self.sources[id])
    }

    /// Looks for growth or truncation.
    pub(crate) fn refresh(&mut self, id: GenerationId, now: Now) {
        if self.generations.contains_key(&id) && self.observe(id, now) == Change::Grew {
            self.refresh_earlier(id, now);
        }
    }

    /// Looks at a generation now, and tells whether it has grown or was lost. If so, its source is touched.
    pub(crate) fn has_changed(&mut self, id: GenerationId, now: Now) -> bool {
        let was_reachable = self.generations[&id].is_reachable();
        self.observe(id, now) != Change::None || self.generations[&id].is_reachable() != was_reachable
    }

    /// Learns what a writer put in the old files before it moved to this one, so that it is read first.
    fn refresh_earlier(&mut self, id: GenerationId, now: Now) {
        let is_warm = |old: &&Generation| old.is_reachable() && !old.ignored && now.tick < old.changed + DELETED_GRACE;
        let earlier = self.generations_of(&self.sources[&self.generations[&id].source]).take_while(|old| old.id != id);
        let warm: Vec<GenerationId> = earlier.filter(is_warm).map(|old| old.id).collect();
        for id in warm.into_iter().rev() {
            self.observe(id, now);
        }
    }

    fn observe(&mut self, id: GenerationId, now: Now) -> Change {
        // A checkpoint may know it from a run that did not write it.
        let is_own = self.plan.own_files.iter().any(|own| own.has_id(self.generations[&id].file));
        let Some(file) = self.open(id, now).filter(|_| !is_own) else { return Change::None };
        let growth = self.plan.growth();
        let generation = self.generation_mut(id);
        let was_empty = generation.content.checksums.size == 0;
        let observed = file.meta().and_then(|meta| Ok((meta, generation.content.update(&file, meta, growth)?)));
        let (meta, change) = match observed {
            Ok(observed) => observed,
            Err(error) => {
                self.read_failed(id, error, now);
                return Change::None;
            }
        };
        if change == Change::Replaced {
            generation.file = FileId::default();
            if generation.live {
                let path = generation.path.clone();
                self.notifier.tell(Notice::Truncated { path });
            }
            self.lose_sight(id, now);
            return change;
        }
        generation.modified = meta.modified;
        if let Presence::Unlinked { deleted } = &mut generation.presence {
            *deleted = meta.deleted;
        }
        if change == Change::Grew {
            generation.changed = if generation.unseen { now.tick_at(meta.modified) } else { now.tick };
            generation.sealed = false;
            generation.content_changed();
            if was_empty {
                self.require_storing(id);
            }
            self.touch(id);
        }
        let generation = self.generation_mut(id);
        generation.unseen = false;
        if generation.content.is_binary && generation.matched {
            let path = generation.path.clone();
            self.report_binary(path);
        }
        change
    }

    /// The generation's file, opened if need be. `None` if that can't be done right now.
    pub(crate) fn open(&mut self, id: GenerationId, now: Now) -> Option<Arc<dyn LogFile>> {
        let generation = self.generations.get(&id).filter(|generation| generation.is_reachable())?;
        if let Some(file) = self.handles.get(id) {
            return Some(file);
        }
        match self.fs.open(&generation.path).and_then(|file| Ok((file.meta()?.id, file))) {
            Ok((found, file)) if found == generation.file => {
                self.troubled.remove(&generation.path);
                self.keep_open(id, file.clone());
                return Some(file);
            }
            Err(error) if !is_absent(&error) => self.read_failed(id, error, now),
            _ => self.lose_closed(id, now),
        }
        None
    }

    fn keep_open(&mut self, id: GenerationId, file: Arc<dyn LogFile>) {
        self.handles.insert(id, file, |other| self.generations[&other].presence == Presence::Named);
    }

    pub(crate) fn read_failed(&mut self, id: GenerationId, error: io::Error, now: Now) {
        let Some(generation) = self.generations.get_mut(&id) else { return };
        generation.retry_at = Some(if self.plan.follow { now.tick + RETRY } else { Tick::MAX });
        let path = generation.path.clone();
        self.report_trouble(path, error);
        self.touch(id);
    }

    pub(crate) fn note_estimate(&mut self, id: GenerationId, length: u64) {
        self.generations.entry(id).and_modify(|generation| generation.estimated_length = Some(length));
    }

    /// A reader got to `length` in a coded file that had these `checksums`, and could go no further.
    pub(crate) fn text_ended(
        &mut self,
        id: GenerationId,
        checksums: EndChecksums,
        length: u64,
        damage: Option<io::Error>,
        now: Now,
    ) {
        let Some(generation) = self.generations.get_mut(&id).filter(|known| known.is_reachable()) else { return };
        generation.observed = generation.observed.max(length);
        if generation.content.checksums == checksums && generation.length.is_none_or(|known| length < known) {
            (generation.length, generation.damage) = (Some(length), damage);
            self.report_damage(id, now);
            self.touch(id);
        }
    }

    fn report_damage(&mut self, id: GenerationId, now: Now) {
        let follow = self.plan.follow;
        let generation = self.generation_mut(id);
        let settled_at = generation.changed + FINISHED_AFTER;
        if generation.damage.is_some() && follow && now.tick < settled_at {
            self.request_scan(settled_at);
        } else if let Some(error) = &generation.damage {
            let (path, error) = (generation.path.clone(), io::Error::new(error.kind(), error.to_string()));
            self.report_trouble(path, error);
        }
    }

    fn report_trouble(&mut self, path: PathBuf, error: io::Error) {
        if self.troubled.insert(path.clone(), error.to_string()).is_none() {
            self.notifier.tell(Notice::Unreadable { path, error });
        }
    }

    fn report_binary(&mut self, path: PathBuf) {
        if self.binary.insert(path.clone()) {
            self.notifier.tell(Notice::Binary { path });
        }
    }

    /// A generation's file is not where it was, and was not open.
    fn lose_closed(&mut self, id: GenerationId, now: Now) {
        self.generation_mut(id).vanished_closed = true;
        self.lose_sight(id, now);
    }

    fn lose_sight(&mut self, id: GenerationId, now: Now) {
        self.handles.close(id);
        self.is_searching = true;
        let generation = self.generation_mut(id);
        generation.presence = Presence::Missing { since: now.tick };
        self.request_scan(now.tick);
        self.touch(id);
    }

    /// Closes the nameless files that are done with, and gives up on the missing ones. Runs after each scan.
    /// `undelivered` tells how many bytes of a generation an output has yet to take, if any. A missing generation is
    /// looked for until `give_up_at` at most.
    pub(crate) fn age(&mut self, now: Now, give_up_at: Option<Tick>, undelivered: impl Fn(&Generation) -> Option<u64>) {
        let (mut held_bytes, mut held_files, mut release, mut damaged) = (0u64, 0, Vec::new(), Vec::new());
        let mut unsettled = false;
        // However late it is, a generation that this scan has lost is looked for by the next.
        let is_scan_owed = self.scan_due.is_some_and(|due| due <= now.tick);
        self.is_searching = false;
        // Files that are still wanted go first, so that none gives way to one that is delivered.
        let with_backlog = |generation: &'_ mut Generation| {
            matches!(generation.presence, Presence::Unlinked { .. }).then(|| undelivered(generation)).flatten()
        };
        let mut by_claim: Vec<_> = self.generations.values_mut().map(|known| (with_backlog(known), known)).collect();
        by_claim.sort_by_key(|(backlog, generation)| (backlog.is_none(), std::cmp::Reverse(generation.changed)));
        for (backlog, generation) in by_claim {
            match generation.presence {
                Presence::Unlinked { deleted } => {
                    let quiet = now.tick >= generation.changed + if deleted { DELETED_GRACE } else { MOVED_GRACE };
                    let bytes = backlog.filter(|_| deleted).unwrap_or(0);
                    let over_cap = held_bytes.saturating_add(bytes) > self.plan.max_deleted
                        || held_files >= self.handles.limit / 2;
                    if over_cap || (quiet && backlog.is_none()) {
                        generation.sealed = deleted && backlog.is_none() && generation.length.is_some();
                        release.push(generation.id);
                    } else {
                        held_bytes += bytes;
                        held_files += 1;
                    }
                    unsettled = true;
                }
                Presence::Missing { since }
                    if now.tick >= give_up_at.unwrap_or(Tick::MAX).min(since + MISSING_GRACE)
                        && !self.unsteady.contains(&generation.family)
                        && (since < now.tick || !is_scan_owed) =>
                {
                    generation.presence = Presence::Gone { wall: now.wall };
                    self.touched.insert(generation.source);
                }
                Presence::Missing { .. } => (unsettled, self.is_searching) = (true, true),
                Presence::Named if generation.damage.is_some() => damaged.push(generation.id),
                Presence::Named | Presence::Gone { .. } => {}
            }
        }
        release.into_iter().for_each(|id| self.lose_sight(id, now));
        damaged.into_iter().for_each(|id| self.report_damage(id, now));
        if unsettled {
            self.request_scan(now.tick + RECHECK);
        }
    }

    /// Forgets what vanished long ago, unless `is_busy` says that a source's reader still needs it.
    pub(crate) fn forget(&mut self, now: Now, is_busy: impl Fn(SourceId, Option<GenerationId>) -> bool) {
        self.sources.retain(|&source_id, source| {
            let mut gone = source.generations.iter().filter(|id| self.generations[id].is_gone()).count();
            source.generations.retain(|id| {
                let generation = &self.generations[id];
                let Presence::Gone { wall } = generation.presence else { return true };
                let stale = gone > GONE_PER_SOURCE || now.wall >= wall + FORGET_AFTER || generation.observed == 0;
                if !stale || is_busy(source_id, Some(*id)) {
                    return true;
                }
                gone -= 1;
                self.generations.remove(id);
                self.touched.insert(source_id);
                false
            });
            let is_vacant =
                source.generations.is_empty() && !is_busy(source_id, None) && self.fs.stat(&source.path).is_err();
            source.vacant_since = is_vacant.then(|| source.vacant_since.unwrap_or(now.tick));
            let keep = source.vacant_since.is_none_or(|since| now.tick < since + VACANCY_GRACE);
            if !keep {
                self.with_schemes.remove(&source_id);
                self.live_paths.retain(|_, path| *path != source.path);
                self.touched.insert(source_id);
            }
            keep
        });
    }

    fn add_source(&mut self, path: PathBuf, pattern: usize) -> SourceId {
        let id = SourceId { input: self.plan.patterns[pattern].input, serial: self.source_serial };
        self.source_serial += 1;
        self.live_paths.insert(path.clone(), path.clone());
        self.sources.insert(
            id,
            TrackedSource { path, target: None, generations: Vec::new(), schemes: Vec::new(), vacant_since: None },
        );
        self.touched.insert(id);
        id
    }

    fn set_target(&mut self, id: SourceId, target: Option<PathBuf>) {
        let source = self.sources.get_mut(&id).expect("a known source");
        if let Some(target) = target.filter(|target| source.target.as_ref() != Some(target)) {
            if let Some(former) =
                source.target.replace(target.clone()).filter(|former| self.live_paths.get(former) == Some(&source.path))
            {
                self.live_paths.remove(&former);
            }
            self.live_paths.entry(target).or_insert_with(|| source.path.clone());
        }
    }

    fn require_storing(&mut self, id: GenerationId) {
        self.generation_serial += 1;
        self.generation_mut(id).serial = self.generation_serial;
    }

    fn touch(&mut self, id: GenerationId) {
        self.touched.insert(self.generations[&id].source);
    }

    fn generation_mut(&mut self, id: GenerationId) -> &mut Generation {
        self.generations.get_mut(&id).expect("a known generation")
    }

    fn source_mut(&mut self, id: SourceId) -> &mut TrackedSource {
        self.sources.get_mut(&id).expect("a known source")
    }
}

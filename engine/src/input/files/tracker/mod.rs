//! The sources and generations that are known.
//!
//! A state machine: it is told the time, and reaches files only through [`FileSystem`]. Those calls may hang, so it
//! runs on a thread of its own, and the coordinator knows only its [`TrackerNews`].
//!
//! | Part | Does |
//! |---|---|
//! | [`task`] | Takes requests and file events, and decides what is due |
//! | [`scope`] | Finds the sources that a changed name has to do with. A scan looks at those alone. |
//! | [`reconcile`], [`copies`] | Matches them against a fresh look at their files |
//! | [`aging`] | Closes, gives up and forgets what has lost its name |
//! | [`audit`] | Slowly checks everything, for the changes that no event has announced |

mod aging;
mod audit;
mod copies;
mod problems;
pub(crate) mod reconcile;
mod scope;
pub(crate) mod stored;
pub(crate) mod task;

use super::generation::{FINISHED_AFTER, Generation, Presence};
use super::handles::Handles;
use super::identity::{Change, EndChecksums, Growth};
use super::labels::Labels;
use super::news::{SourceView, TrackerNews, TrackerStatus};
use super::patterns::PathPatterns;
use super::rotation::Rotation;
use super::scheme::Scheme;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{MILLISECOND, Now, SECOND, Tick};
use crate::base::fs::{FileId, FileSystem, LogFile, OwnFile};
use crate::base::notice::{Notice, Notifier};
use crate::input::kubernetes::Pods;
use crate::record::origin::Origin;
use aging::{Aging, DELETED_GRACE};
use lograil_kernel::ledger::GenerationId;
use problems::Problems;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How soon to look again at something that no file event will announce.
const RECHECK: i64 = 250 * MILLISECOND;
const RETRY: i64 = SECOND;

pub(crate) struct TrackerPlan {
    pub(crate) patterns: Arc<PathPatterns>,
    pub(crate) follow: bool,
    pub(crate) rotation: Rotation,
    pub(crate) max_open: usize,
    pub(crate) max_deleted: u64,
    /// A named file that does not exist yet is no failure.
    pub(crate) waits: bool,
    /// How long it is from one audit to the next. With none, that follows from what an audit costs.
    pub(crate) audit_interval: Option<i64>,
    /// How long it is at least between two looks at the files that events have shown to grow.
    pub(crate) reading_pause: i64,
    /// If a rotated file that no input names has records from this time on, that is reported at the start.
    pub(crate) since: Option<i64>,
    pub(crate) state_directories: Vec<PathBuf>,
    pub(crate) own_files: Vec<Arc<OwnFile>>,
    pub(crate) pods: Option<Arc<Pods>>,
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
    path: Arc<Path>,
    /// Where its symlink last led.
    target: Option<Arc<Path>>,
    /// The oldest comes first.
    generations: Vec<GenerationId>,
}

impl TrackedSource {
    /// The path at which it is written and rotated.
    fn live_file(&self) -> &Arc<Path> {
        self.target.as_ref().unwrap_or(&self.path)
    }
}

pub(crate) struct Tracker {
    fs: Arc<dyn FileSystem>,
    plan: Arc<TrackerPlan>,
    notifier: Notifier,
    random: fastrand::Rng,
    sources: HashMap<SourceId, TrackedSource>,
    /// The coordinator shares each of these until it is changed.
    generations: HashMap<GenerationId, Arc<Generation>>,
    /// Each source, under its path and under its symlink's target.
    live_paths: BTreeMap<Arc<Path>, SourceId>,
    /// The generations that have names.
    by_path: BTreeMap<Arc<Path>, GenerationId>,
    /// The generations that are reachable.
    by_file: HashMap<FileId, GenerationId>,
    /// The generations whose family is not their source, each after that family.
    guests: BTreeSet<(SourceId, GenerationId)>,
    /// The other sources that have named a file of each source, by a link. One of them may have to take it over.
    twins: HashMap<SourceId, Vec<SourceId>>,
    /// Where generations were found under names that no rule knows, by the directory of their log and then its source.
    schemes: HashMap<PathBuf, BTreeMap<SourceId, Vec<Scheme>>>,
    /// The names under which the generations were first found.
    labels: Labels,
    handles: Arc<Handles>,
    /// The generations that are known from a checkpoint, and have not been found in this run.
    unseen: HashSet<GenerationId>,
    problems: Problems,
    aging: Aging,
    /// When a source is first found, its rotated files from before this time are history, and are not read.
    horizon: i64,
    has_scanned: bool,
    /// The families that their last scan caught in mid-rotation. Reading them waits for the next.
    unsteady: BTreeSet<SourceId>,
    source_serial: u64,
    generation_serial: u64,
    /// The next scan looks at these paths, and below them.
    changed_paths: BTreeSet<Arc<Path>>,
    /// The sources to scan, each after the time at which that is due.
    scans_due: BTreeSet<(Tick, SourceId)>,
    /// The sources that have changed since the last news, apart from changes within their generations.
    touched: BTreeSet<SourceId>,
    /// The generations that may have changed since the last news, as they were then.
    as_told: BTreeMap<GenerationId, Arc<Generation>>,
}

impl Tracker {
    pub(crate) fn new(
        fs: Arc<dyn FileSystem>,
        plan: Arc<TrackerPlan>,
        handles: Arc<Handles>,
        notifier: Notifier,
        seed: u64,
    ) -> Self {
        Self {
            fs,
            random: fastrand::Rng::with_seed(seed),
            sources: HashMap::new(),
            generations: HashMap::new(),
            live_paths: BTreeMap::new(),
            by_path: BTreeMap::new(),
            by_file: HashMap::new(),
            guests: BTreeSet::new(),
            twins: HashMap::new(),
            schemes: HashMap::new(),
            labels: Labels::default(),
            handles,
            unseen: HashSet::new(),
            problems: Problems::new(plan.patterns.len(), notifier.clone()),
            aging: Aging::default(),
            horizon: i64::MIN,
            has_scanned: false,
            unsteady: BTreeSet::new(),
            source_serial: 0,
            generation_serial: 0,
            changed_paths: BTreeSet::new(),
            scans_due: BTreeSet::new(),
            touched: BTreeSet::new(),
            as_told: BTreeMap::new(),
            notifier,
            plan,
        }
    }

    /// What has changed since the last call. `answered` is how many requests have been carried out.
    pub(crate) fn take_news(&mut self, answered: u64, now: Tick) -> TrackerNews {
        for (id, told) in std::mem::take(&mut self.as_told) {
            match self.generations.get_mut(&id) {
                Some(generation) if *generation == told => *generation = told,
                _ => _ = self.touched.insert(told.source),
            }
        }
        let view = |id| {
            let source = self.sources.get(&id)?;
            Some(Arc::new(SourceView {
                path: source.path.clone(),
                target: source.target.clone(),
                generations: source.generations.iter().map(|id| self.generations[id].clone()).collect(),
                is_unsteady: self.unsteady.contains(&id),
            }))
        };
        let sources = std::mem::take(&mut self.touched).into_iter().map(|id| (id, view(id))).collect();
        let status = TrackerStatus {
            answered,
            has_scanned: self.has_scanned,
            owes_scan: self.scan_due().is_some_and(|due| due <= now),
            is_searching: self.aging.is_searching(),
            generation_serial: self.generation_serial,
            found_nothing: self.problems.found_nothing(&self.plan),
            has_failed_source: self.problems.has_failed_source(&self.plan),
        };
        TrackerNews {
            sources,
            troubles: self.problems.take_changes(|path| self.by_path.contains_key(path)),
            vanished_dormant: Vec::new(),
            status,
        }
    }

    fn generations_of<'a>(&'a self, source: &'a TrackedSource) -> impl Iterator<Item = &'a Generation> {
        source.generations.iter().map(|id| &*self.generations[id])
    }

    fn scan_due(&self) -> Option<Tick> {
        if self.changed_paths.is_empty() { self.scans_due.first().map(|(due, _)| *due) } else { Some(Tick::MIN) }
    }

    fn request_scan(&mut self, source: SourceId, at: Tick) {
        self.scans_due.insert((at, source));
    }

    /// A file was written to.
    fn file_modified(&mut self, path: &Path, now: Now) {
        let through_link = || self.by_path.get(&self.sources[self.live_paths.get(path)?].path);
        match self.by_path.get(path).or_else(through_link) {
            Some(&id) => self.refresh_or_seek(id, now),
            None if self.concerns_a_log(path) => _ = self.changed_paths.insert(path.into()),
            None => {}
        }
    }

    /// A closed file that is not at its path is left to a scan. That may know where it went, as when its directory was
    /// renamed, and only then can it be known by its inode.
    fn refresh_or_seek(&mut self, id: GenerationId, now: Now) {
        let Some(generation) = self.generations.get(&id) else { return };
        let is_in_place = || self.stat_through_link(&generation.path).is_ok_and(|meta| meta.id == generation.file);
        if generation.presence == Presence::Named && self.handle(id).is_none() && !is_in_place() {
            return self.request_scan(generation.source, now.tick);
        }
        self.refresh(id, now);
    }

    /// Looks for growth or truncation.
    fn refresh(&mut self, id: GenerationId, now: Now) {
        if self.generations.contains_key(&id) && self.observe(id, now) == Change::Grew {
            self.refresh_earlier(id, now);
        }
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
        let (growth, was_unseen) = (self.plan.growth(), self.unseen.contains(&id));
        let plan = self.plan.clone();
        let generation = self.generation_mut(id);
        let was_empty = generation.content.checksums.size == 0;
        let unmarked = || plan.patterns.reading_of(generation.origin.path()?).byte_order;
        let observed =
            file.meta().and_then(|meta| Ok((meta, generation.content.update(&file, meta, growth, unmarked)?)));
        let (meta, change) = match observed {
            Ok(observed) => observed,
            Err(error) => {
                self.read_failed(id, error, now);
                return Change::None;
            }
        };
        if change == Change::Replaced {
            if generation.live {
                let path = generation.path.to_path_buf();
                self.notifier.tell(Notice::Truncated { path });
            }
            self.lose_sight(id, now);
            self.generation_mut(id).file = FileId::default();
            return change;
        }
        generation.modified = meta.modified;
        generation.retry_at.take_if(|due| *due <= now.tick);
        if let Presence::Unlinked { deleted } = &mut generation.presence {
            *deleted = meta.deleted;
        }
        if change == Change::Grew {
            generation.changed = if was_unseen { now.tick_at(meta.modified) } else { now.tick };
            generation.sealed = false;
            generation.content_changed();
            if was_empty {
                self.require_storing(id);
            }
        }
        self.unseen.remove(&id);
        let generation = &self.generations[&id];
        if generation.content.is_binary && generation.matched {
            self.problems.report_binary(&generation.path);
        }
        change
    }

    /// The origin of a new generation whose records go out under `name`.
    fn origin(&self, name: &Arc<Path>, source: SourceId) -> Arc<Origin> {
        let origin = Origin::of_path(name.clone(), self.labels.of(name), source.serial());
        if let Some(earlier) = self.sources[&source].generations.last() {
            origin.inherit_header(&self.generations[earlier].origin);
        }
        let dialect = self.plan.patterns.reading_of(name).dialect;
        let origin = Arc::new(origin.among_labels(self.labels.widest.clone()).in_dialect(dialect));
        self.plan.pods.iter().for_each(|pods| pods.describe(&origin));
        origin
    }

    fn handle(&self, id: GenerationId) -> Option<Arc<dyn LogFile>> {
        self.handles.get(id, self.generations[&id].file)
    }

    /// The generation's file, opened if need be. `None` if that can't be done right now.
    fn open(&mut self, id: GenerationId, now: Now) -> Option<Arc<dyn LogFile>> {
        let generation = self.generations.get(&id).filter(|generation| generation.is_reachable())?;
        if let Some(file) = self.handle(id) {
            return Some(file);
        }
        match generation.reopen(&*self.fs) {
            Ok(Some(file)) => {
                self.problems.clear_trouble(&generation.path);
                self.keep_open(id, file.clone());
                return Some(file);
            }
            Ok(None) => self.lose_closed(id, now),
            Err(error) => self.read_failed(id, error, now),
        }
        None
    }

    fn keep_open(&mut self, id: GenerationId, file: Arc<dyn LogFile>) {
        // One that is only open because a predecessor had it may have no name any more.
        let can_reopen = |other| self.generations[&other].presence == Presence::Named && !self.unseen.contains(&other);
        self.handles.insert(id, (file, self.generations[&id].file), self.plan.max_open, can_reopen);
    }

    fn read_failed(&mut self, id: GenerationId, error: io::Error, now: Now) {
        let Some(generation) = self.generations.get(&id) else { return };
        let (source, path) = (generation.source, generation.path.clone());
        self.generation_mut(id).retry_at = Some(if self.plan.follow { now.tick + RETRY } else { Tick::MAX });
        if self.plan.follow {
            self.request_scan(source, now.tick + RETRY);
        }
        self.problems.report_trouble(path, error);
    }

    fn note_estimate(&mut self, id: GenerationId, length: u64) {
        if self.generations.contains_key(&id) {
            self.generation_mut(id).estimated_length = Some(length);
        }
    }

    /// A reader got to `length` in a coded file that had these `checksums`, and could go no further.
    fn text_ended(
        &mut self,
        id: GenerationId,
        checksums: EndChecksums,
        length: u64,
        damage: Option<io::Error>,
        now: Now,
    ) {
        if !self.generations.get(&id).is_some_and(|known| known.is_reachable()) {
            return;
        }
        let generation = self.generation_mut(id);
        generation.observed = generation.observed.max(length);
        if generation.content.checksums == checksums && generation.length.is_none_or(|known| length < known) {
            generation.length = Some(length);
            generation.damage = damage.map(|error| error.to_string().into());
            self.report_damage(id, now);
        }
    }

    fn report_damage(&mut self, id: GenerationId, now: Now) {
        let generation = &self.generations[&id];
        let Some(damage) = &generation.damage else { return };
        let settled_at = generation.changed + FINISHED_AFTER;
        if self.plan.follow && now.tick < settled_at {
            self.request_scan(generation.source, settled_at);
        } else {
            let error = io::Error::new(io::ErrorKind::InvalidData, damage.to_string());
            self.problems.report_trouble(generation.path.clone(), error);
        }
    }

    /// A generation's file is not where it was, and was not open.
    fn lose_closed(&mut self, id: GenerationId, now: Now) {
        self.generation_mut(id).vanished_closed = true;
        self.lose_sight(id, now);
    }

    fn lose_sight(&mut self, id: GenerationId, now: Now) {
        self.handles.close(id);
        self.generation_mut(id).vanished_closed |= self.unseen.contains(&id);
        self.set_presence(id, Presence::Missing { since: now.tick }, now);
        self.request_scan(self.generations[&id].source, now.tick);
    }

    /// Every change of presence goes through here, which keeps the indexes true.
    fn set_presence(&mut self, id: GenerationId, presence: Presence, now: Now) {
        self.unindex(id);
        self.generation_mut(id).presence = presence;
        self.index(id);
        self.aging.note_presence(id, presence, now.tick);
        if matches!(presence, Presence::Unlinked { .. }) {
            // The news of this asks how much of it was delivered.
            self.touched.insert(self.generations[&id].source);
        }
    }

    fn index(&mut self, id: GenerationId) {
        let generation = &self.generations[&id];
        if generation.presence == Presence::Named {
            self.by_path.insert(generation.path.clone(), id);
        }
        if generation.is_reachable() {
            self.by_file.insert(generation.file, id);
        }
    }

    /// Another generation may have taken over its path or its inode number already.
    fn unindex(&mut self, id: GenerationId) {
        let generation = &self.generations[&id];
        if self.by_path.get(&generation.path) == Some(&id) {
            self.by_path.remove(&generation.path);
        }
        if self.by_file.get(&generation.file) == Some(&id) {
            self.by_file.remove(&generation.file);
        }
    }

    fn add_source(&mut self, path: Arc<Path>, pattern: usize) -> SourceId {
        let id = SourceId::new(self.plan.patterns[pattern].input, self.source_serial);
        self.source_serial += 1;
        self.live_paths.insert(path.clone(), id);
        self.sources.insert(id, TrackedSource { path, target: None, generations: Vec::with_capacity(1) });
        self.touched.insert(id);
        id
    }

    fn set_target(&mut self, id: SourceId, target: Option<Arc<Path>>) {
        let Some(target) = target else { return };
        if self.sources[&id].target.as_ref() != Some(&target) {
            self.touched.insert(id);
            let schemes = self.take_schemes(id);
            let former = self.source_mut(id).target.replace(target.clone());
            former.into_iter().for_each(|former| self.release_live_path(&former, id));
            self.put_schemes(id, schemes);
        }
        self.live_paths.entry(target).or_insert(id);
    }

    fn release_live_path(&mut self, path: &Path, source: SourceId) {
        if self.live_paths.get(path) == Some(&source) {
            self.live_paths.remove(path);
        }
    }

    fn require_storing(&mut self, id: GenerationId) {
        self.generation_serial += 1;
        self.generation_mut(id).serial = self.generation_serial;
    }

    fn generation_mut(&mut self, id: GenerationId) -> &mut Generation {
        let generation = self.generations.get_mut(&id).expect("a known generation");
        self.as_told.entry(id).or_insert_with(|| generation.clone());
        Arc::make_mut(generation)
    }

    fn source_mut(&mut self, id: SourceId) -> &mut TrackedSource {
        self.sources.get_mut(&id).expect("a known source")
    }
}

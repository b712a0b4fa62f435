//! When to save, and what earlier runs left that this one has no use for yet.

use super::unclaimed::Unclaimed;
use crate::base::acknowledgements::{SourceId, Watermark};
use crate::base::clock::{MILLISECOND, Now, Tick};
use crate::input::files::news::SourceView;
use crate::input::files::tracker::Tracker;
use crate::input::files::tracker::task::DormantFiles;
use crate::output::kind::OutputHistory;
use crate::runtime::catalog::Catalog;
use crate::runtime::lanes::OutputLanes;
use crate::runtime::lanes::lane::SKIPPED;
use crate::runtime::live::Resumption;
use crate::runtime::plan::Plan;
use crate::runtime::plan::output::OutputPlan;
use crate::state::checkpoint::encoding::LazySnapshot;
use crate::state::checkpoint::snapshot::{Progress, Snapshot, StoredBookmark, StoredPath, StoredSegment, StoredSource};
use crate::state::checkpoint::store::{Save, SaveResult};
use crate::state::spool::Segment;
use lograil_kernel::ledger::{Bookmark, GenerationId};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

/// Who a snapshot is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runtime) enum Reader {
    /// It has no trace of the outputs that keep no checkpoint.
    NextRun,
    Successor,
}

const SAVE_INTERVAL: i64 = 500 * MILLISECOND;

pub(super) struct Checkpoints {
    /// There is a state directory. With none, a snapshot only serves a reload.
    is_durable: bool,
    framing: u32,
    timing: Option<u32>,
    /// The outputs of earlier runs.
    known_outputs: BTreeSet<String>,
    /// The time up to which windows were delivered, for each output and query.
    windows: BTreeMap<String, i64>,
    unclaimed: Unclaimed,
    /// The stored sources that this run's inputs don't cover.
    dormant: Vec<StoredSource>,
    history_before: i64,
    /// Something has changed since the last save began.
    is_dirty: bool,
    /// The files for which that is so, and the paths of those that were forgotten since.
    unsaved: BTreeSet<SourceId>,
    removed: Vec<StoredPath>,
    /// The generation serial that the save in progress covers.
    saving: Option<u64>,
    stored_serial: u64,
    last_save: Tick,
    last_result: SaveResult,
}

impl Checkpoints {
    pub(super) fn restore(mut snapshot: Snapshot, plan: &Plan, tracker: &mut Tracker, now: Now) -> Self {
        let (framing, timing) = (plan.framing_signature, plan.timing_signature);
        if snapshot.timing.is_none() {
            for output in &plan.outputs {
                if let Some(&time) = output.windows_key.as_ref().and_then(|key| snapshot.windows.get(key)) {
                    snapshot.assume_windows_sent(&output.name, time);
                }
            }
            snapshot.timing = timing;
        }
        let (same_framing, same_timing) = (snapshot.framing == framing, timing.is_some() && snapshot.timing == timing);
        let generations = snapshot.sources.iter_mut().flat_map(|source| &mut source.generations);
        let of_files = generations.map(|generation| &mut generation.progress);
        let of_spools = snapshot.segments.iter_mut().map(|segment| &mut segment.progress);
        for (_, bookmark) in of_files.chain(of_spools).flat_map(|progress| &mut progress.0) {
            bookmark.delivered.retain(|_| same_framing);
            bookmark.sorted.retain(|_| same_framing && same_timing);
        }
        let mut unclaimed = Unclaimed::default();
        snapshot.segments.into_iter().for_each(|segment| unclaimed.insert(segment.id, segment.progress));
        let keep = |generation, progress| unclaimed.insert(generation, progress);
        let dormant = tracker.restore(snapshot.sources, snapshot.history_before, keep, now);
        let is_durable = plan.state_dir.is_some();
        Self {
            is_durable,
            framing,
            timing,
            known_outputs: snapshot.outputs,
            windows: snapshot.windows,
            unclaimed,
            dormant,
            history_before: snapshot.history_before,
            unsaved: BTreeSet::new(),
            removed: Vec::new(),
            is_dirty: true,
            saving: None,
            stored_serial: if is_durable { 0 } else { u64::MAX },
            last_save: Tick::MIN,
            last_result: SaveResult::WantsWhole,
        }
    }

    pub(super) fn resumption(&self, output: &OutputPlan) -> Resumption {
        let windows_delivered = output.windows_key.as_ref().and_then(|key| self.windows.get(key));
        Resumption {
            history: if self.known_outputs.contains(&output.name) {
                OutputHistory::Resumed
            } else {
                OutputHistory::New
            },
            windows_delivered: windows_delivered.copied().unwrap_or(i64::MIN),
        }
    }

    pub(super) fn note_watermark(&mut self, lanes: &OutputLanes, watermark: Watermark) {
        if let Some(key) = &lanes.output().plan.windows_key {
            let delivered = self.windows.entry(key.clone()).or_insert(i64::MIN);
            *delivered = watermark.time.max(*delivered);
        }
        self.is_dirty = true;
        lanes.outstanding().iter().for_each(|source| self.note_progress(*source));
    }

    /// An output's bookmarks in this source may have changed.
    pub(super) fn note_progress(&mut self, source: SourceId) {
        self.is_dirty = true;
        self.unsaved.extend((self.is_durable && !source.is_of_spool()).then_some(source));
    }

    /// The tracker had one view of a source, and now has another or none.
    pub(super) fn note_change(&mut self, source: SourceId, earlier: Option<&SourceView>, view: Option<&SourceView>) {
        self.note_progress(source);
        let Some(earlier) = earlier else { return };
        let is_kept = |id| view.iter().flat_map(|view| &view.generations).any(|generation| generation.id == id);
        earlier.generations.iter().filter(|known| !is_kept(known.id)).for_each(|gone| self.unclaimed.forget(gone.id));
        self.removed.extend((self.is_durable && view.is_none()).then(|| earlier.path.clone().into()));
    }

    pub(super) fn dormant_files(&self) -> Vec<DormantFiles> {
        let files = |source: &StoredSource| {
            source.generations.iter().map(|stored| source.path_or_own(&stored.path).clone()).collect()
        };
        self.dormant.iter().map(|source| (source.path.0.clone(), files(source))).collect()
    }

    /// This comes before the first save.
    pub(super) fn forget_dormant(&mut self, paths: &[Arc<Path>]) {
        if !paths.is_empty() {
            let paths: HashSet<_> = paths.iter().collect();
            self.dormant.retain(|source| !paths.contains(&source.path.0));
        }
    }

    /// Gives an output what was stored for it of a generation, once.
    pub(super) fn claim(&mut self, generation: GenerationId, output: &str) -> Option<Bookmark> {
        self.unclaimed.take(generation, output).map(Bookmark::from)
    }

    /// The lanes of all stored files have claimed what was theirs.
    pub(super) fn end_claims(&mut self) {
        self.unclaimed.shrink_to_fit();
    }

    /// How many bytes of a spool's segment each output that is gone had yet to take. Those that had all are forgotten.
    pub(super) fn unclaimed_bytes(&mut self, segment: &Segment) -> Vec<(String, u64)> {
        let missing = |stored: StoredBookmark| {
            let start = stored.position.min(segment.len);
            Bookmark::from(stored).delivered.count_missing(start..segment.len)
        };
        let by_output = self.unclaimed.of(segment.id).map(|(output, stored)| (output.to_owned(), missing(stored)));
        let (owed, served): (Vec<_>, Vec<_>) = by_output.partition(|(_, bytes)| *bytes > 0);
        served.iter().for_each(|(output, _)| _ = self.unclaimed.take(segment.id, output));
        owed
    }

    /// Generations up to this serial number are in a saved checkpoint.
    pub(super) fn stored_serial(&self) -> u64 {
        self.stored_serial
    }

    pub(super) fn is_settled(&self) -> bool {
        !self.is_durable || (!self.is_dirty && self.saving.is_none())
    }

    pub(super) fn has_failed(&self) -> bool {
        self.last_result == SaveResult::Failed
    }

    /// When to save while the outputs are at work. A new generation can't be read before its id is stored, so that does
    /// not wait for the interval.
    pub(super) fn next_save(&self, catalog: &Catalog) -> Option<Tick> {
        let is_owed = self.is_dirty || self.last_result != SaveResult::OnDisk;
        let is_wanted = self.is_durable && self.saving.is_none() && is_owed;
        let is_urgent = catalog.status().generation_serial > self.stored_serial;
        is_wanted.then(|| if is_urgent { Tick::MIN } else { self.last_save + SAVE_INTERVAL })
    }

    /// When to save once the outputs have finished. A failure is not tried again then, or the run could never end.
    pub(super) fn last_save(&self) -> Option<Tick> {
        (self.is_durable && self.saving.is_none() && self.is_dirty).then_some(Tick::MIN)
    }

    pub(super) fn begin_save(&mut self, catalog: &Catalog, outputs: &[OutputLanes], now: Tick) -> Save {
        assert!(self.saving.is_none(), "one save is under way at a time");
        self.is_dirty = false;
        self.saving = Some(catalog.status().generation_serial);
        self.last_save = now;
        let (unsaved, removed) = (std::mem::take(&mut self.unsaved), std::mem::take(&mut self.removed));
        let whole = || self.whole(catalog, outputs, Reader::NextRun);
        let delta = || {
            let changed = unsaved.into_iter().filter_map(|source| Some((source, catalog.source(source)?)));
            let mut delta = self.collect(changed, outputs, Reader::NextRun);
            delta.head.removed = removed;
            delta
        };
        match self.last_result {
            SaveResult::OnDisk => Save::Delta(delta()),
            SaveResult::WantsCompaction => Save::DeltaToCompact(delta(), Box::new(whole())),
            SaveResult::WantsWhole | SaveResult::Failed => Save::Whole(whole()),
        }
    }

    /// Tells whether further generations may be read now. They may even if the save failed: a full disk must not stop
    /// the logs that may explain it.
    pub(super) fn end_save(&mut self, result: SaveResult) -> bool {
        let serial = self.saving.take().expect("a save was under way");
        self.last_result = result;
        self.is_dirty |= result == SaveResult::WantsWhole;
        result != SaveResult::WantsWhole && std::mem::replace(&mut self.stored_serial, serial) < serial
    }

    pub(super) fn whole(&self, catalog: &Catalog, outputs: &[OutputLanes], reader: Reader) -> LazySnapshot {
        let LazySnapshot { mut head, sources } = self.collect(catalog.sources(), outputs, reader);
        // An output that has not seen the files yet is still new to them.
        head.outputs.retain(|name| catalog.status().has_scanned || self.known_outputs.contains(name));
        LazySnapshot { head, sources: Box::new(sources.chain(self.dormant.clone())) }
    }

    /// It takes only the bookmarks. The thread that writes them makes the rest from the views, which never change.
    fn collect<'a>(
        &self,
        sources: impl Iterator<Item = (SourceId, &'a Arc<SourceView>)>,
        outputs: &[OutputLanes],
        reader: Reader,
    ) -> LazySnapshot {
        let is_kept = |lanes: &&OutputLanes| reader == Reader::Successor || lanes.output().plan.has_checkpoint;
        let (kept, left_out): (Vec<&OutputLanes>, Vec<&OutputLanes>) = outputs.iter().partition(is_kept);
        let is_left_out = |name: &str| left_out.iter().any(|lanes| lanes.output().plan.name == name);
        let unclaimed = |id| self.unclaimed.of(id).filter(|(name, _)| !is_left_out(name));
        let names: Vec<Arc<str>> = kept.iter().map(|lanes| lanes.output().plan.name.as_str().into()).collect();
        let (mut views, mut bookmarks) = (Vec::new(), Vec::<(GenerationId, Arc<str>, StoredBookmark)>::new());
        for (source, view) in sources {
            for generation in view.stored_generations() {
                let id = generation.id;
                bookmarks.extend(unclaimed(id).map(|(name, stored)| (id, name.into(), stored)));
                for (lanes, name) in kept.iter().zip(&names) {
                    // A later run whose inputs match an ignored file is to read it.
                    let bookmark = lanes
                        .bookmark(source, id)
                        .filter(|bookmark| !(generation.ignored && bookmark.position == SKIPPED));
                    bookmarks.extend(bookmark.map(|bookmark| (id, name.clone(), bookmark.into())));
                }
            }
            views.push(view.clone());
        }
        let mut segments = BTreeMap::new();
        for lanes in outputs {
            for (id, bookmark) in lanes.segment_bookmarks() {
                let progress = segments.entry(id).or_insert_with(|| {
                    Progress(unclaimed(id).map(|(name, stored)| (name.to_owned(), stored)).collect())
                });
                progress.0.extend(is_kept(&lanes).then(|| (lanes.output().plan.name.clone(), bookmark.into())));
            }
        }
        let is_of_left_out =
            |key: &String| left_out.iter().any(|lanes| lanes.output().plan.windows_key.as_ref() == Some(key));
        let known_outputs = self.known_outputs.iter().filter(|name| !is_left_out(name));
        let head = Snapshot {
            history_before: self.history_before,
            framing: self.framing,
            timing: Some(self.timing.unwrap_or_default()),
            outputs: kept.iter().map(|lanes| &lanes.output().plan.name).chain(known_outputs).cloned().collect(),
            windows: self
                .windows
                .iter()
                .filter(|(key, _)| !is_of_left_out(key))
                .map(|(key, time)| (key.clone(), *time))
                .collect(),
            segments: segments.into_iter().map(|(id, progress)| StoredSegment { id, progress }).collect(),
            ..Snapshot::default()
        };
        let mut bookmarks = bookmarks.into_iter().peekable();
        let sources = views.into_iter().map(move |view| {
            view.store(|generation| {
                let own = std::iter::from_fn(|| bookmarks.next_if(|(id, ..)| *id == generation.id));
                Progress(own.map(|(_, name, bookmark)| (name.to_string(), bookmark)).collect())
            })
        });
        LazySnapshot { head, sources: Box::new(sources) }
    }
}

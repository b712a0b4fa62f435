//! When to save, and what earlier runs left that this one has no use for yet.

use crate::base::acknowledgements::Watermark;
use crate::base::clock::{MILLISECOND, Now, Tick};
use crate::input::files::tracker::Tracker;
use crate::output::kind::OutputHistory;
use crate::runtime::lanes::OutputLanes;
use crate::runtime::lanes::lane::SKIPPED;
use crate::runtime::live::Resumption;
use crate::runtime::mailbox::SaveResult;
use crate::runtime::plan::Plan;
use crate::runtime::plan::output::OutputPlan;
use crate::state::checkpoint::snapshot::{Snapshot, StoredBookmark, StoredSegment, StoredSource};
use crate::state::spool::Segment;
use lograil_kernel::ledger::{Bookmark, GenerationId};
use std::collections::{BTreeMap, BTreeSet, HashMap};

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
    /// The stored bookmarks that no lane has taken over, for each generation and output.
    unclaimed: HashMap<GenerationId, BTreeMap<String, StoredBookmark>>,
    /// The stored sources that this run's inputs don't cover.
    dormant: Vec<StoredSource>,
    /// Something has changed since the last snapshot was taken.
    is_dirty: bool,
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
        let of_files = generations.map(|generation| (generation.id, &mut generation.progress));
        let of_spools = snapshot.segments.iter_mut().map(|segment| (segment.id, &mut segment.progress));
        let mut unclaimed = HashMap::new();
        for (id, by_output) in of_files.chain(of_spools) {
            for bookmark in by_output.values_mut() {
                bookmark.delivered.retain(|_| same_framing);
                bookmark.sorted.retain(|_| same_framing && same_timing);
            }
            unclaimed.insert(id, by_output.clone());
        }
        let is_durable = plan.state_dir.is_some();
        Self {
            is_durable,
            framing,
            timing,
            known_outputs: snapshot.outputs,
            windows: snapshot.windows,
            unclaimed,
            dormant: tracker.restore(snapshot.sources, snapshot.history_before, now),
            is_dirty: true,
            saving: None,
            stored_serial: if is_durable { 0 } else { u64::MAX },
            last_save: Tick::MIN,
            last_result: SaveResult::OnDisk,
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

    pub(super) fn note_watermark(&mut self, output: &OutputPlan, watermark: Watermark) {
        if let Some(key) = &output.windows_key {
            let delivered = self.windows.entry(key.clone()).or_insert(i64::MIN);
            *delivered = watermark.time.max(*delivered);
        }
    }

    /// Gives an output what was stored for it of a generation, once.
    pub(super) fn claim(&mut self, generation: GenerationId, output: &str) -> Option<Bookmark> {
        self.unclaimed.get_mut(&generation)?.remove(output).map(Bookmark::from)
    }

    /// How many bytes of a spool's segment each output that is gone had yet to take. Those that had all are forgotten.
    pub(super) fn unclaimed_bytes(&mut self, segment: &Segment) -> Vec<(String, u64)> {
        let Some(by_output) = self.unclaimed.get_mut(&segment.id) else { return Vec::new() };
        let missing = |stored: &StoredBookmark| {
            Bookmark::from(stored.clone()).delivered.count_missing(stored.position.min(segment.len)..segment.len)
        };
        by_output.retain(|_, stored| missing(stored) > 0);
        by_output.iter().map(|(output, stored)| (output.clone(), missing(stored))).collect()
    }

    pub(super) fn mark_dirty(&mut self) {
        self.is_dirty = true;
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
    pub(super) fn next_save(&self, tracker: &Tracker) -> Option<Tick> {
        let is_wanted = self.is_durable && self.saving.is_none() && (self.is_dirty || self.has_failed());
        let is_urgent = tracker.generation_serial() > self.stored_serial;
        is_wanted.then(|| if is_urgent { Tick::MIN } else { self.last_save + SAVE_INTERVAL })
    }

    /// When to save once the outputs have finished. A failure is not tried again then, or the run could never end.
    pub(super) fn last_save(&self) -> Option<Tick> {
        (self.is_durable && self.saving.is_none() && self.is_dirty).then_some(Tick::MIN)
    }

    pub(super) fn begin_save(&mut self, tracker: &Tracker, outputs: &[OutputLanes], now: Tick) -> Snapshot {
        assert!(self.saving.is_none(), "one save is under way at a time");
        self.is_dirty = false;
        self.saving = Some(tracker.generation_serial());
        self.last_save = now;
        let mut snapshot = self.snapshot(tracker, outputs);
        for output in outputs.iter().map(|lanes| &lanes.output().plan).filter(|output| !output.has_checkpoint) {
            snapshot.forget(&output.name, output.windows_key.as_deref());
        }
        snapshot
    }

    /// Reading goes on even if the save failed: a full disk must not stop the logs that may explain it.
    pub(super) fn end_save(&mut self, result: SaveResult) {
        self.stored_serial = self.saving.take().expect("a save was under way");
        self.last_result = result;
    }

    pub(super) fn snapshot(&self, tracker: &Tracker, outputs: &[OutputLanes]) -> Snapshot {
        let unclaimed = |id| self.unclaimed.get(&id).cloned().unwrap_or_default();
        let mut sources = tracker.store(|generation, stored| {
            stored.progress = unclaimed(generation.id);
            for lanes in outputs {
                let bookmark = lanes.bookmark(generation.source, generation.id);
                // A later run whose inputs match an ignored file is to read it.
                let bookmark = bookmark.filter(|bookmark| !(generation.ignored && bookmark.position == SKIPPED));
                stored.progress.extend(bookmark.map(|bookmark| (lanes.output().plan.name.clone(), bookmark.into())));
            }
        });
        sources.extend(self.dormant.iter().cloned());
        let mut segments = BTreeMap::new();
        for lanes in outputs {
            for (id, bookmark) in lanes.segment_bookmarks() {
                segments
                    .entry(id)
                    .or_insert_with(|| unclaimed(id))
                    .insert(lanes.output().plan.name.clone(), bookmark.into());
            }
        }
        let names = outputs.iter().map(|lanes| &lanes.output().plan.name).chain(&self.known_outputs);
        Snapshot {
            history_before: tracker.horizon(),
            framing: self.framing,
            timing: Some(self.timing.unwrap_or_default()),
            outputs: names.cloned().collect(),
            sources,
            windows: self.windows.clone(),
            segments: segments.into_iter().map(|(id, progress)| StoredSegment { id, progress }).collect(),
        }
    }
}

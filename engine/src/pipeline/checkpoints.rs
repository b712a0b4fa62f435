//! When to save, and what earlier runs left that this one has no use for yet.

use super::lane::SKIPPED;
use super::lanes::Lanes;
use super::plan::Plan;
use crate::clock::{MILLISECOND, Now, Tick};
use crate::source::tracker::Tracker;
use crate::state::snapshot::{Snapshot, StoredProgress, StoredSegment, StoredSource};
use crate::state::spool::Segment;
use lograil_kernel::ledger::{GenerationId, Progress};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;

const SAVE_INTERVAL: i64 = 500 * MILLISECOND;

pub(super) struct Checkpoints {
    /// There is a state directory. With none, a snapshot only serves a reload.
    is_durable: bool,
    framing: u32,
    timing: Option<u32>,
    /// The outputs of earlier runs.
    known_outputs: BTreeSet<String>,
    windows: BTreeMap<String, i64>,
    /// Stored progress that no lane has taken over.
    unclaimed: HashMap<GenerationId, BTreeMap<String, StoredProgress>>,
    /// Stored sources that this run's inputs don't cover.
    dormant: Vec<StoredSource>,
    pub(super) dirty: bool,
    /// The generation serial that the save in progress covers.
    saving: Option<u64>,
    pub(super) stored_serial: u64,
    last_save: Tick,
    pub(super) last_save_failed: bool,
}

impl Checkpoints {
    pub(super) fn restore(mut snapshot: Snapshot, plan: &Plan, tracker: &mut Tracker, now: Now) -> Self {
        let (framing, timing) = (plan.framing_signature(), plan.timing_signature());
        for output in &plan.outputs {
            if let Some(delivered) = output.windows_key.as_ref().and_then(|key| snapshot.windows.get(key)) {
                output.windows_delivered.store(*delivered, Relaxed);
            }
            if snapshot.outputs.contains(&output.name) {
                output.is_resumed.raise();
            }
        }
        if snapshot.timing.is_none() {
            for output in plan.outputs.iter().filter(|output| output.windows_key.is_some()) {
                snapshot.assume_windows_sent(&output.name, output.windows_delivered.load(Relaxed));
            }
            snapshot.timing = timing;
        }
        let (same_framing, same_timing) = (snapshot.framing == framing, timing.is_some() && snapshot.timing == timing);
        let generations = snapshot.sources.iter_mut().flat_map(|source| &mut source.generations);
        let of_files = generations.map(|generation| (generation.id, &mut generation.progress));
        let of_spools = snapshot.segments.iter_mut().map(|segment| (segment.id, &mut segment.progress));
        let mut unclaimed = HashMap::new();
        for (id, by_output) in of_files.chain(of_spools) {
            for progress in by_output.values_mut() {
                progress.delivered.retain(|_| same_framing);
                progress.sorted.retain(|_| same_framing && same_timing);
            }
            unclaimed.insert(id, by_output.clone());
        }
        let is_durable = plan.pipeline.state_dir.is_some();
        Self {
            is_durable,
            framing,
            timing,
            known_outputs: snapshot.outputs,
            windows: snapshot.windows,
            unclaimed,
            dormant: tracker.restore(snapshot.sources, now),
            dirty: true,
            saving: None,
            stored_serial: if is_durable { 0 } else { u64::MAX },
            last_save: Tick::MIN,
            last_save_failed: false,
        }
    }

    pub(super) fn knows(&self, output: &str) -> bool {
        self.known_outputs.contains(output)
    }

    pub(super) fn claim(&mut self, generation: GenerationId, output: &str) -> Option<Progress> {
        self.unclaimed.get_mut(&generation)?.remove(output).map(Progress::from)
    }

    /// What outputs that are gone had yet to take of a spool's segment, by output. Those that had all of it are forgotten.
    pub(super) fn unclaimed_bytes(&mut self, segment: &Segment) -> Vec<(String, u64)> {
        let Some(by_output) = self.unclaimed.get_mut(&segment.id) else { return Vec::new() };
        let missing = |stored: &StoredProgress| {
            Progress::from(stored.clone()).delivered.count_missing(stored.position.min(segment.len)..segment.len)
        };
        by_output.retain(|_, stored| missing(stored) > 0);
        by_output.iter().map(|(output, stored)| (output.clone(), missing(stored))).collect()
    }

    pub(super) fn is_settled(&self) -> bool {
        !self.is_durable || (!self.dirty && self.saving.is_none())
    }

    /// A new generation can't be read before its id is stored, so that does not wait for the interval.
    pub(super) fn due(&self, tracker: &Tracker, is_last: bool) -> Option<Tick> {
        let is_urgent = is_last || tracker.generation_serial > self.stored_serial;
        let wanted = self.is_durable && (self.dirty || (self.last_save_failed && !is_last));
        (wanted && self.saving.is_none()).then(|| if is_urgent { Tick::MIN } else { self.last_save + SAVE_INTERVAL })
    }

    pub(super) fn begin_save(&mut self, tracker: &Tracker, outputs: &[Lanes], now: Tick) -> Snapshot {
        (self.dirty, self.saving, self.last_save) = (false, Some(tracker.generation_serial), now);
        let mut snapshot = self.snapshot(tracker, outputs);
        for Lanes { output, .. } in outputs.iter().filter(|lanes| !lanes.output.has_checkpoint) {
            snapshot.forget(&output.name, output.windows_key.as_deref());
        }
        snapshot
    }

    pub(super) fn snapshot(&mut self, tracker: &Tracker, outputs: &[Lanes]) -> Snapshot {
        let mut sources = tracker.store(|generation, stored| {
            stored.progress = self.unclaimed.get(&generation.id).cloned().unwrap_or_default();
            for lanes in outputs {
                let lane = lanes.lanes.get(&generation.source);
                let progress = lane.and_then(|lane| lane.progress(generation.id, &lanes.sorted, lanes.output.sorts));
                // A later run whose inputs match an ignored file is to read it.
                let progress = progress.filter(|progress| !(generation.ignored && progress.position == SKIPPED));
                stored.progress.extend(progress.map(|progress| (lanes.output.name.clone(), progress.into())));
            }
        });
        sources.extend(self.dormant.iter().cloned());
        let mut segments = BTreeMap::new();
        for Lanes { output, lanes, sorted, .. } in outputs {
            for (id, progress) in lanes.values().flat_map(|lane| lane.segment_progress(sorted, output.sorts)) {
                let stored = segments.entry(id).or_insert_with(|| self.unclaimed.get(&id).cloned().unwrap_or_default());
                stored.insert(output.name.clone(), progress.into());
            }
        }
        let names = outputs.iter().map(|lanes| &lanes.output.name).chain(&self.known_outputs);
        for Lanes { output, .. } in outputs {
            self.windows.extend(output.windows_key.clone().map(|key| (key, output.windows_delivered.load(Relaxed))));
        }
        Snapshot {
            history_before: tracker.horizon,
            framing: self.framing,
            timing: Some(self.timing.unwrap_or_default()),
            outputs: names.cloned().collect(),
            sources,
            windows: self.windows.clone(),
            segments: segments.into_iter().map(|(id, progress)| StoredSegment { id, progress }).collect(),
        }
    }

    /// Reading goes on even if the save failed: a full disk must not stop the logs that may explain it.
    pub(super) fn end_save(&mut self, succeeded: bool) {
        self.stored_serial = self.saving.take().unwrap_or(self.stored_serial);
        self.last_save_failed = !succeeded;
    }
}

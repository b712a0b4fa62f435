//! Every decision of the watcher, as a state machine: events and the time go in, jobs and snapshots come out.

mod spools;
mod status;

use super::checkpoints::Checkpoints;
use super::job::{Goal, Job};
use super::lane::{Ending, Lane, LastLine, Opening, SKIPPED};
use super::lanes::Lanes;
use super::mailbox::Event;
use super::plan::{OutputPlan, Plan};
use crate::clock::{MILLISECOND, Now, SECOND, Tick, earliest};
use crate::counters::lock;
use crate::description::Start;
use crate::notice::{Notice, Notifier};
use crate::source::SourceId;
use crate::source::decode::Coding;
use crate::source::events::FileEvent;
use crate::source::generation::Generation;
use crate::source::locate::BISECT_FROM;
use crate::source::origin::Origin;
use crate::source::tracker::Tracker;
use crate::state::snapshot::Snapshot;
use crate::state::store::Recovered;
use lograil_kernel::ledger::Progress;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

const POLL_INTERVAL: i64 = 200 * MILLISECOND;
const RESCAN_INTERVAL: i64 = 5 * SECOND;
/// How long a stop goes on reading, to take in what was written just before it.
const LAST_READ: i64 = 100 * MILLISECOND;

pub(crate) struct Coordinator {
    plan: Arc<Plan>,
    notifier: Notifier,
    pub(crate) tracker: Tracker,
    outputs: Vec<Lanes>,
    next_output: usize,
    checkpoints: Checkpoints,
    orphans: Vec<spools::Orphan>,
    /// All state was lost, so nothing may be skipped.
    read_everything: bool,
    open_streams: BTreeMap<SourceId, Arc<Origin>>,
    pub(crate) stream_failed: bool,
    /// A listener is bound, so the run goes on even if no file opens.
    pub(crate) listens: bool,
    has_scanned: bool,
    /// There are no file events to wait for.
    pub(crate) polling: bool,
    /// How long the last scan took. Scans keep well apart when they are slow.
    pub(crate) scan_cost: i64,
    last_scan: Tick,
    stopped_at: Option<Tick>,
    /// It stops for a reload, and another takes over.
    has_heir: bool,
}

impl Coordinator {
    pub(crate) fn new(
        plan: Arc<Plan>,
        mut tracker: Tracker,
        recovered: Recovered,
        notifier: Notifier,
        now: Now,
    ) -> Self {
        let read_everything = matches!(recovered, Recovered::Damaged);
        let snapshot = match recovered {
            Recovered::Saved(snapshot) => snapshot,
            Recovered::Fresh => Snapshot { history_before: now.wall, ..Snapshot::default() },
            Recovered::Damaged => Snapshot { history_before: i64::MIN, ..Snapshot::default() },
        };
        tracker.horizon = snapshot.history_before;
        let checkpoints = Checkpoints::restore(snapshot, &plan, &mut tracker, now);
        let mut coordinator = Self {
            outputs: plan.outputs.iter().map(|output| Lanes::new(output.clone(), plan.follow)).collect(),
            polling: plan.pipeline.poll,
            plan,
            notifier,
            tracker,
            next_output: 0,
            checkpoints,
            orphans: Vec::new(),
            read_everything,
            open_streams: BTreeMap::new(),
            stream_failed: false,
            listens: false,
            has_scanned: false,
            scan_cost: 0,
            last_scan: Tick::MIN,
            stopped_at: None,
            has_heir: false,
        };
        if !coordinator.plan.follow {
            coordinator.come_to_an_end();
        }
        coordinator
    }

    pub(crate) fn add_stream(&mut self, source: SourceId, origin: Arc<Origin>) {
        for lanes in &mut self.outputs {
            lanes.lanes.insert(source, Lane::for_stream(origin.clone()));
            lanes.wake(source);
        }
        self.open_streams.insert(source, origin);
    }

    pub(crate) fn on_file_event(&mut self, event: &FileEvent, now: Now) {
        match event {
            _ if self.is_ending() => {}
            FileEvent::Modified(path) => self.tracker.file_modified(path, now),
            FileEvent::NameChanged(path) => self.tracker.name_changed(path, now),
            FileEvent::LookEverywhere => self.tracker.request_scan(now.tick),
        }
    }

    pub(crate) fn on_event(&mut self, event: Event, now: Now) {
        match event {
            Event::Scanned { output, ticket, outcome } => {
                if let Some(lane) = self.outputs[output].lanes.get_mut(&ticket.source) {
                    lane.on_scanned(ticket.sequence, outcome, &mut self.tracker, now);
                }
                self.report_losses(output, ticket.source);
                self.outputs[output].wake(ticket.source);
            }
            Event::Acknowledged { output, tickets, records, sorted } => {
                let lanes = &mut self.outputs[output];
                let issued = tickets.iter().map(|ticket| ticket.issued).min().unwrap_or(now.tick);
                lock(&lanes.output.counters.latencies).add(Duration::from_nanos((now.tick - issued) as u64), records);
                lanes.acknowledge(&tickets, sorted);
                self.mark_dirty();
            }
            Event::StreamRead { source, block } => self.for_each_lane(source, |lane| lane.feed(Some(block.clone()))),
            Event::StreamEnded { source, result } => {
                let Some(origin) = self.end_stream(source) else { return };
                if let Err(error) = result {
                    self.stream_failed = true;
                    self.notifier.tell(Notice::Unreadable { path: origin.name(), error });
                }
                if origin.path.is_none() || self.has_no_source() {
                    self.come_to_an_end();
                }
            }
            Event::Saved { succeeded } => {
                self.checkpoints.end_save(succeeded);
                self.outputs.iter_mut().for_each(Lanes::wake_waiting);
            }
            Event::Finished { output } => {
                self.outputs[output].close();
                // A LIMIT was met, unless the run was ending anyway.
                if self.outputs.iter().all(|lanes| lanes.closed) {
                    self.stop(now);
                }
            }
            Event::StdoutClosed => {
                for lanes in self.outputs.iter_mut().filter(|lanes| lanes.output.is_stdout()) {
                    lanes.close();
                    lanes.output.abandon();
                }
                self.stop(now);
            }
            Event::OutputFailed { output, reason } => {
                self.abandon(output, reason, self.stopped_at.is_none());
                if self.outputs.iter().all(|lanes| lanes.closed) || !self.is_ending() {
                    self.stop(now);
                }
            }
            Event::Stop => self.stop(now),
            Event::RoomFreed | Event::Reload(..) | Event::Inspect(_) | Event::Fatal(_) => {}
        }
    }

    /// Does what is due. Tells whether that included a scan.
    pub(crate) fn advance(&mut self, now: Now) -> bool {
        if !self.is_ending() && self.plan.window.as_ref().is_some_and(|window| window.end <= now.wall) {
            self.come_to_an_end();
        }
        let scans = self.scan_deadline().is_some_and(|due| due <= now.tick);
        if scans {
            self.scan(now);
        }
        self.sync_lanes();
        if let Some(stopped_at) = self.stopped_at {
            while now.tick >= stopped_at + LAST_READ
                && let Some(&source) = self.open_streams.keys().next()
            {
                self.end_stream(source);
            }
            for output in 0..self.outputs.len() {
                if now.tick >= self.drain_deadline(stopped_at) && !self.outputs[output].is_finished() {
                    self.abandon(output, "it did not take the last records in time".to_owned(), false);
                }
            }
        }
        self.outputs.iter_mut().for_each(|lanes| lanes.run_timers(now.tick));
        scans
    }

    /// When `advance` or `next_snapshot` will next have something to do, unless an event comes first.
    pub(crate) fn deadline(&self, now: Now) -> Option<Tick> {
        let window_end = self
            .plan
            .window
            .as_ref()
            .filter(|window| !self.is_ending() && window.end < i64::MAX)
            .map(|window| window.end);
        let stop = self.stopped_at.filter(|_| !self.outputs_are_finished()).map(|stopped_at| {
            if self.open_streams.is_empty() { self.drain_deadline(stopped_at) } else { stopped_at + LAST_READ }
        });
        let own = [
            self.scan_deadline(),
            window_end.map(|end| now.tick.saturating_add(end.saturating_sub(now.wall))),
            stop,
            self.save_deadline(),
            (!self.tracker.touched.is_empty()).then_some(now.tick),
        ];
        self.outputs.iter().map(Lanes::deadline).chain(own).fold(None, earliest)
    }

    pub(crate) fn next_job(&mut self, now: Now) -> Option<Job> {
        let stored_serial = self.checkpoints.stored_serial;
        let is_settled = self.sources_are_settled();
        (0..self.outputs.len()).find_map(|_| {
            self.next_output = (self.next_output + 1) % self.outputs.len();
            self.outputs[self.next_output].next_job(&mut self.tracker, stored_serial, is_settled, now)
        })
    }

    /// A snapshot to save, if one is due. `Event::Saved` must follow.
    pub(crate) fn next_snapshot(&mut self, now: Now) -> Option<Snapshot> {
        self.save_deadline().filter(|&due| due <= now.tick)?;
        self.sync_lanes();
        Some(self.checkpoints.begin_save(&self.tracker, &self.outputs, now.tick))
    }

    /// No more jobs will come.
    fn has_read_everything(&self) -> bool {
        self.sources_are_settled() && self.outputs.iter().all(Lanes::has_read_everything)
    }

    fn sources_are_settled(&self) -> bool {
        let scan_is_owed = self.tracker.scan_due.is_some_and(|due| due <= self.last_scan);
        self.is_ending() && !scan_is_owed && !self.awaits_search() && self.tracker.touched.is_empty()
    }

    /// A generation that can't be found is reported before the run ends, unless an heir goes on looking.
    fn awaits_search(&self) -> bool {
        self.tracker.is_searching && !self.has_heir && self.outputs.iter().any(|lanes| !lanes.closed)
    }

    /// When a stop gives up on missing generations. The rest of the drain time is for what waits behind them.
    fn search_deadline(&self) -> Option<Tick> {
        let stopped_at = self.stopped_at.filter(|_| self.awaits_search())?;
        Some(stopped_at.saturating_add(self.plan.drain_timeout() / 2))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.outputs_are_finished() && self.checkpoints.is_settled()
    }

    pub(crate) fn has_open_streams(&self) -> bool {
        !self.open_streams.is_empty()
    }

    /// Marks the outputs that left something behind for good. Tells whether the last checkpoint failed.
    pub(crate) fn conclude(&mut self) -> bool {
        let leaves_lines = |lanes: &&Lanes| lanes.ending.is_some_and(|end| end.last_line == LastLine::LeftToNextRun);
        let lanes = self.outputs.iter().filter(leaves_lines).filter(|lanes| !lanes.output.control.is_abandoned());
        let unfinished: BTreeSet<_> = lanes.flat_map(|lanes| lanes.lanes.values()).flat_map(Lane::open_lines).collect();
        unfinished.into_iter().for_each(|path| self.notifier.tell(Notice::LineUnfinished { path }));
        self.outputs.iter_mut().flat_map(|lanes| lanes.lanes.values_mut()).for_each(Lane::drop_unfinished);
        for Lanes { output, lanes, .. } in
            self.outputs.iter().filter(|lanes| !self.has_heir && !lanes.output.is_stdout())
        {
            if output.control.is_abandoned() {
                if lanes.values().any(Lane::holds_spooled_memory) {
                    output.counters.failed.raise();
                }
            } else if !output.has_checkpoint && lanes.values().any(|lane| lane.cut_short) {
                output.counters.failed.raise();
                let reason = "the run was stopped before the files were read to their ends".to_owned();
                self.notifier.tell(Notice::OutputAbandoned { output: output.name.clone(), reason });
            }
        }
        self.checkpoints.last_save_failed
    }

    /// Stops for a reload. Whatever is not delivered by then is left to the heir.
    pub(super) fn hand_over(&mut self, now: Now) {
        self.has_heir = true;
        self.stop(now);
    }

    /// Where every output stands, once it is finished.
    pub(super) fn bequeath(&mut self) -> Snapshot {
        self.sync_lanes();
        self.checkpoints.snapshot(&self.tracker, &self.outputs)
    }

    fn has_no_source(&self) -> bool {
        !self.listens && self.open_streams.is_empty() && self.tracker.found_nothing()
    }

    fn outputs_are_finished(&self) -> bool {
        self.has_read_everything() && self.outputs.iter().all(Lanes::is_finished)
    }

    pub(super) fn is_ending(&self) -> bool {
        self.outputs.iter().all(|lanes| lanes.ending.is_some())
    }

    fn drain_deadline(&self, stopped_at: Tick) -> Tick {
        stopped_at.saturating_add(self.plan.drain_timeout())
    }

    fn save_deadline(&self) -> Option<Tick> {
        self.checkpoints.due(&self.tracker, self.outputs_are_finished()).filter(|_| self.has_scanned)
    }

    fn scan_deadline(&self) -> Option<Tick> {
        let interval = if self.polling {
            POLL_INTERVAL
        } else {
            (2000 * self.scan_cost).clamp(RESCAN_INTERVAL, 12 * RESCAN_INTERVAL)
        };
        let regular =
            (!self.is_ending() && self.tracker.has_patterns()).then(|| self.last_scan.saturating_add(interval));
        let requested = self.tracker.scan_due.filter(|_| !self.has_read_everything());
        earliest(earliest(requested, regular), self.search_deadline())
            .map(|due| due.max(self.last_scan.saturating_add(3 * self.scan_cost)))
    }

    fn scan(&mut self, now: Now) {
        self.tracker.scan(now);
        self.sync_lanes();
        let lanes_of = |source| {
            self.outputs.iter().filter(|lanes| !lanes.closed).filter_map(move |lanes| lanes.lanes.get(&source))
        };
        let is_last = self.search_deadline().is_some_and(|due| due <= now.tick);
        self.tracker.age(now, is_last, |generation| {
            lanes_of(generation.source).filter_map(|lane| lane.undelivered(generation)).max()
        });
        // Losses are reported before anything is forgotten.
        self.sync_lanes();
        let outputs = &self.outputs;
        self.tracker.forget(now, |source, generation| {
            outputs.iter().filter_map(|lanes| lanes.lanes.get(&source)).any(|lane| lane.is_busy(generation))
        });
        self.last_scan = now.tick;
        if !std::mem::replace(&mut self.has_scanned, true) && self.has_no_source() {
            self.come_to_an_end();
        }
    }

    /// Brings the lanes of the sources that changed up to date.
    fn sync_lanes(&mut self) {
        while let Some(source) = self.tracker.touched.pop_first() {
            self.mark_dirty();
            for output in 0..self.outputs.len() {
                let lanes = &mut self.outputs[output];
                let Some(known) = self.tracker.sources.get(&source) else {
                    lanes.remove(source);
                    continue;
                };
                let (checkpoints, name) = (&mut self.checkpoints, &lanes.output.name);
                let is_new = !self.has_scanned && !self.read_everything && !checkpoints.knows(name);
                lanes.lanes.entry(source).or_default().sync(self.tracker.generations_of(known), |generation| {
                    let stored = checkpoints.claim(generation.id, name);
                    stored.map_or_else(|| opening(&self.plan, &lanes.output, generation, is_new), Opening::At)
                });
                lanes.wake(source);
                self.report_losses(output, source);
            }
        }
    }

    fn report_losses(&mut self, output: usize, source: SourceId) {
        let Lanes { lanes, output, .. } = &mut self.outputs[output];
        for loss in lanes.get_mut(&source).map(|lane| lane.losses(&self.tracker)).unwrap_or_default() {
            let path = self.tracker.generations[&loss.generation].path.clone();
            output.counters.bytes_lost.add(loss.bytes);
            self.notifier.tell(Notice::Lost {
                path,
                output: output.name.clone(),
                bytes: loss.bytes,
                perhaps_more: loss.perhaps_more,
            });
        }
    }

    fn mark_dirty(&mut self) {
        self.checkpoints.dirty = true;
    }

    fn for_each_lane(&mut self, source: SourceId, change: impl Fn(&mut Lane)) {
        for lanes in self.outputs.iter_mut().filter(|lanes| !lanes.closed) {
            lanes.lanes.entry(source).and_modify(&change);
            lanes.wake(source);
        }
    }

    fn end_stream(&mut self, source: SourceId) -> Option<Arc<Origin>> {
        self.for_each_lane(source, |lane| lane.feed(None));
        self.open_streams.remove(&source)
    }

    /// The run ends by itself: it reads what the files hold now, however long that takes.
    fn come_to_an_end(&mut self) {
        if self.is_ending() {
            return;
        }
        for lanes in &mut self.outputs {
            lanes.ending = Some(Ending {
                read_until: Tick::MAX,
                last_line: match (self.plan.follow, lanes.output.has_checkpoint) {
                    (false, false) => LastLine::Whole,
                    (false, true) => LastLine::LeftToNextRun,
                    (true, _) => LastLine::Unfinished,
                },
                resumable: self.plan.follow && lanes.output.has_checkpoint,
                has_heir: false,
            });
            lanes.output.control.limit_patience(self.plan.settings.retry_for);
            lanes.wake_all();
        }
        if self.plan.follow {
            self.tracker.request_scan(Tick::MIN);
            while let Some(&source) = self.open_streams.keys().next() {
                self.end_stream(source);
            }
        }
    }

    fn stop(&mut self, now: Now) {
        if self.stopped_at.is_some() {
            return;
        }
        if !self.is_ending() {
            self.tracker.request_scan(Tick::MIN);
        }
        self.stopped_at = Some(now.tick);
        let (has_heir, drain) = (self.has_heir, self.plan.drain_timeout());
        for lanes in &mut self.outputs {
            lanes.is_interrupted = !self.plan.is_live();
            let resumable = has_heir || lanes.output.has_checkpoint;
            // With nothing to resume from, an output that ships gets as much as it can take in time.
            let reading =
                if resumable || lanes.output.is_stdout() { LAST_READ + 3 * self.scan_cost } else { drain / 4 * 3 };
            lanes.ending = Some(Ending {
                read_until: now.tick.saturating_add(reading),
                last_line: LastLine::Unfinished,
                resumable,
                has_heir,
            });
            let is_volatile = |lane: &Lane| lane.holds_stream_data() || (!has_heir && lane.holds_spooled_memory());
            let can_wait_for_next_run =
                resumable && self.open_streams.is_empty() && !lanes.lanes.values().any(is_volatile);
            lanes.output.control.hurry(can_wait_for_next_run.then_some(Duration::ZERO));
            lanes.wake_all();
        }
    }

    fn abandon(&mut self, output: usize, reason: String, is_failure: bool) {
        let lanes = &mut self.outputs[output];
        let holds_stream_data = lanes.lanes.values().any(Lane::holds_stream_data);
        if !lanes.close() {
            return;
        }
        lanes.output.abandon();
        if self.has_heir {
            return;
        }
        if is_failure || !lanes.output.has_checkpoint || holds_stream_data {
            lanes.output.counters.failed.raise();
        }
        self.notifier.tell(Notice::OutputAbandoned { output: lanes.output.name.clone(), reason });
    }
}

/// Where an output with no checkpoint for a generation starts in it. `is_new` if the output has no checkpoints
/// at all and the generation was there at the start; anything else appeared later, and is read whole.
fn opening(plan: &Plan, output: &OutputPlan, generation: &Generation, is_new: bool) -> Opening {
    let content = &generation.content;
    match output.start {
        _ if !generation.matched && (generation.ignored || is_new) => Opening::At(Progress::at(SKIPPED)),
        Start::LastLines(_) if is_new && content.coding.is_compressed() && !generation.named => {
            Opening::At(Progress::at(SKIPPED))
        }
        Start::LastLines(count) if is_new && content.marks.size > 0 => {
            Opening::Locate(Goal::LastLines { count, finished: !plan.follow || generation.finished_at().is_some() })
        }
        _ if plan.window.is_some()
            && plan.pipeline.bisect
            && content.coding == Coding::Plain
            && content.marks.size >= BISECT_FROM =>
        {
            Opening::Locate(Goal::TimeWindow)
        }
        _ => Opening::At(Progress::at(0)),
    }
}

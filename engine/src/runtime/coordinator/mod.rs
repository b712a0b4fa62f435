//! The decisions of one pipeline, as a state machine: events and the time go in, jobs and snapshots come out.
//!
//! # States
//!
//! ```text
//!            the input has an end: --no-follow, --until, or its last pipe or puller
//! Running ─────────────────────────────────────────────────────────────────────────► Finishing
//!    │                                                                                   │
//!    │ a stop, a reload, a failed output, or a LIMIT that is met                         │ the same
//!    ▼                                                                                   │
//! Stopping ◄─────────────────────────────────────────────────────────────────────────────┘
//! ```
//!
//! While it is finishing it reads all that the sources hold, however long that takes. While it is stopping it reads a
//! little more, and abandons the outputs that have not delivered when the drain time is over. In either phase it is
//! finished when every output is, and the last checkpoint has been tried.
//!
//! # Invariants
//!
//! - Every output has an [`Ending`] exactly when the phase is not `Running`.
//! - The lanes are brought up to date with the tracker before a job or a snapshot is made from them.
//! - A loss is reported before the tracker forgets its generation.
//! - A snapshot holds only what was acknowledged, and one is being saved at a time.

mod checkpoints;
mod ending;
mod scans;
mod spools;
mod status;

use super::job::{Goal, Job};
use super::lanes::OutputLanes;
use super::lanes::lane::{Lane, Loss, Opening, SKIPPED};
use super::live::{LivePipeline, Resumption};
use super::mailbox::Event;
use super::plan::Plan;
use super::plan::output::OutputPlan;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{Now, Tick, earliest, elapsed};
use crate::base::compression::coding::Coding;
use crate::base::notice::{Notice, Notifier};
use crate::base::sync::lock;
use crate::config::Start;
use crate::input::files::events::FileEvent;
use crate::input::files::generation::Generation;
use crate::input::files::identity::Growth;
use crate::input::files::locate::BISECT_FROM;
use crate::input::files::tracker::Tracker;
use crate::input::pipe::Block;
use crate::output::kind::OutputHistory;
use crate::record::origin::Origin;
use crate::state::checkpoint::snapshot::Snapshot;
use crate::state::checkpoint::store::Recovered;
use checkpoints::Checkpoints;
use lograil_kernel::ledger::Bookmark;
use scans::Scans;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Finishing,
    Stopping { since: Tick, successor: Successor },
}

/// Who goes on from where a pipeline stops.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Successor {
    /// It has only the checkpoint, if there is one.
    NextRun,
    /// It also gets what is only in memory.
    Reload,
}

pub(crate) struct Coordinator {
    live: Arc<LivePipeline>,
    plan: Arc<Plan>,
    notifier: Notifier,
    phase: Phase,
    tracker: Tracker,
    scans: Scans,
    outputs: Vec<OutputLanes>,
    /// The outputs take turns at the scanners. This is the index of the one that had the last.
    last_served: usize,
    checkpoints: Checkpoints,
    orphans: Vec<spools::Orphan>,
    /// All state was lost, so nothing may be skipped.
    must_read_everything: bool,
    open_pipes: BTreeMap<SourceId, Arc<Origin>>,
    /// The names of the listeners and pullers that may give more. With any, the run goes on even if no file opens.
    producers: BTreeSet<String>,
    /// A pipe or a puller has ended with an error.
    has_failed_input: bool,
}

impl Coordinator {
    pub(super) fn new(
        live: Arc<LivePipeline>,
        mut tracker: Tracker,
        recovered: Recovered,
        notifier: Notifier,
        now: Now,
    ) -> Self {
        let (plan, must_read_everything) = (live.plan.clone(), matches!(recovered, Recovered::Damaged));
        let snapshot = match recovered {
            Recovered::Saved(snapshot) => snapshot,
            Recovered::Fresh => Snapshot { history_before: now.wall, ..Snapshot::default() },
            Recovered::Damaged => Snapshot { history_before: i64::MIN, ..Snapshot::default() },
        };
        let mut coordinator = Self {
            checkpoints: Checkpoints::restore(snapshot, &plan, &mut tracker, now),
            outputs: live.outputs.iter().map(|output| OutputLanes::new(output.clone(), &plan)).collect(),
            scans: Scans::new(&plan),
            live,
            plan,
            notifier,
            phase: Phase::Running,
            tracker,
            last_served: 0,
            orphans: Vec::new(),
            must_read_everything,
            open_pipes: BTreeMap::new(),
            producers: BTreeSet::new(),
            has_failed_input: false,
        };
        if !coordinator.plan.follow {
            coordinator.finish();
        }
        coordinator
    }

    /// Takes over the files that its predecessor has open. A deleted one can be reached in no other way.
    pub(super) fn inherit_files(&mut self, predecessor: &mut Self) {
        self.tracker.inherit_files(&mut predecessor.tracker);
    }

    /// Where each output goes on from.
    pub(super) fn resumptions(&self) -> Vec<Resumption> {
        self.plan.outputs.iter().map(|output| self.checkpoints.resumption(output)).collect()
    }

    pub(super) fn add_pipe(&mut self, source: SourceId, origin: Arc<Origin>) {
        for lanes in &mut self.outputs {
            lanes.lane_or_insert(source, || Lane::for_pipe(origin.clone()));
        }
        self.open_pipes.insert(source, origin);
    }

    pub(super) fn has_open_pipes(&self) -> bool {
        !self.open_pipes.is_empty()
    }

    pub(super) fn add_producer(&mut self, name: &str) {
        self.producers.insert(name.to_owned());
    }

    pub(super) fn handle_producer_end(&mut self, name: &str, result: io::Result<()>) {
        self.note_end_of_input(name.into(), result);
        if self.producers.remove(name) && self.has_no_source() {
            self.finish();
        }
    }

    pub(super) fn handle_file_event(&mut self, event: &FileEvent, now: Now) {
        match event {
            _ if self.is_ending() => {}
            FileEvent::Modified(path) => self.tracker.file_modified(path, now),
            FileEvent::NameChanged(path) => self.tracker.name_changed(path, now),
            FileEvent::LookEverywhere => self.tracker.request_scan(now.tick),
        }
    }

    pub(super) fn handle_event(&mut self, event: Event, now: Now) {
        match event {
            Event::Scanned { output, ticket, outcome } => {
                if let Some(lane) = self.outputs[output].lane_mut(ticket.source) {
                    lane.handle_scanned(ticket.sequence, outcome, &mut self.tracker, now);
                }
                self.report_losses(output, ticket.source);
            }
            Event::Acknowledged { output, tickets, records, watermark } => {
                let lanes = &mut self.outputs[output];
                let issued = tickets.iter().map(|ticket| ticket.issued).min().unwrap_or(now.tick);
                lock(&lanes.output().state.counters.latencies).add(elapsed(issued, now.tick), records);
                lanes.acknowledge(&tickets, watermark);
                if let Some(watermark) = watermark {
                    self.checkpoints.note_watermark(&lanes.output().plan, watermark);
                }
                self.checkpoints.mark_dirty();
            }
            Event::PipeRead { source, block } => self.feed_pipe(source, Some(&block)),
            Event::PipeEnded { source, result } => {
                let Some(origin) = self.end_pipe(source) else { return };
                self.note_end_of_input(origin.name(), result);
                // The end of standard input is the end of the run, whatever else is being followed.
                if origin.path().is_none() || self.has_no_source() {
                    self.finish();
                }
            }
            Event::Saved(result) => {
                self.checkpoints.end_save(result);
                self.outputs.iter_mut().for_each(OutputLanes::wake_waiting);
            }
            Event::Finished { output } => {
                self.outputs[output].close();
                // A LIMIT was met, unless the run was ending anyway.
                if self.outputs.iter().all(OutputLanes::is_closed) {
                    self.stop(now);
                }
            }
            Event::OutputFailed { output, reason } => {
                self.abandon(output, reason);
                if self.outputs.iter().all(OutputLanes::is_closed) || !self.is_ending() {
                    self.stop(now);
                }
            }
        }
    }

    /// Does what is due, apart from a scan.
    pub(super) fn advance(&mut self, now: Now) {
        if self.window_end().is_some_and(|end| end <= now.wall) {
            self.finish();
        }
        self.sync_lanes();
        self.advance_stop(now.tick);
        self.outputs.iter_mut().for_each(|lanes| lanes.handle_timeout(now.tick));
    }

    /// When it will next have something to do, unless an event comes first.
    pub(super) fn deadline(&self, now: Now) -> Option<Tick> {
        let own = [
            self.scan_deadline(),
            self.window_end().map(|end| now.tick.saturating_add(end.saturating_sub(now.wall))),
            self.stop_deadline(),
            self.save_deadline(),
            self.tracker.has_touched().then_some(now.tick),
        ];
        self.outputs.iter().map(OutputLanes::deadline).chain(own).fold(None, earliest)
    }

    pub(super) fn poll_job(&mut self, now: Now) -> Option<Job> {
        let (stored_serial, are_sources_settled) = (self.checkpoints.stored_serial(), self.are_sources_settled());
        (0..self.outputs.len()).find_map(|_| {
            self.last_served = (self.last_served + 1) % self.outputs.len();
            let lanes = &mut self.outputs[self.last_served];
            let job = lanes.poll_job(&mut self.tracker, stored_serial, now);
            job.or_else(|| are_sources_settled.then(|| lanes.poll_end(&self.tracker)).flatten())
        })
    }

    /// Gives a snapshot to save, if one is due. [`Event::Saved`] must follow.
    pub(super) fn poll_snapshot(&mut self, now: Now) -> Option<Snapshot> {
        self.save_deadline().filter(|&due| due <= now.tick)?;
        self.sync_lanes();
        Some(self.checkpoints.begin_save(&self.tracker, &self.outputs, now.tick))
    }

    /// Where every output stands, once it is finished.
    pub(super) fn snapshot_for_successor(&mut self) -> Snapshot {
        self.sync_lanes();
        self.checkpoints.snapshot(&self.tracker, &self.outputs)
    }

    /// The end of the time window, while it is still to end the run.
    fn window_end(&self) -> Option<i64> {
        self.plan.window.as_ref().map(|window| window.end).filter(|&end| end < i64::MAX && !self.is_ending())
    }

    fn save_deadline(&self) -> Option<Tick> {
        let due = if self.are_outputs_finished() {
            self.checkpoints.last_save()
        } else {
            self.checkpoints.next_save(&self.tracker)
        };
        due.filter(|_| self.scans.has_scanned())
    }

    /// Brings the lanes of the sources that changed up to date.
    fn sync_lanes(&mut self) {
        while let Some(source) = self.tracker.poll_touched() {
            self.checkpoints.mark_dirty();
            for output in 0..self.outputs.len() {
                self.sync_lane(output, source);
                self.report_losses(output, source);
            }
        }
    }

    fn sync_lane(&mut self, output: usize, source: SourceId) {
        let (lanes, output) = (&mut self.outputs[output], &self.plan.outputs[output]);
        let Some(generations) = self.tracker.generations_of_source(source) else { return lanes.remove(source) };
        // Whatever appears after the first scan, or while an output that is known was down, is read whole.
        let is_first_sight = !self.scans.has_scanned() && !self.must_read_everything;
        let history = if is_first_sight { self.checkpoints.resumption(output).history } else { OutputHistory::Resumed };
        lanes.lane_or_insert(source, Lane::default).sync(generations, |generation| {
            let stored = self.checkpoints.claim(generation.id, &output.name);
            stored.map_or_else(|| opening(&self.plan, output, generation, history), Opening::At)
        });
    }

    fn report_losses(&mut self, output: usize, source: SourceId) {
        let losses = self.outputs[output].lane_mut(source).map(|lane| lane.poll_losses(&self.tracker));
        let state = &self.live.outputs[output].state;
        for Loss { path, bytes, perhaps_more } in losses.unwrap_or_default() {
            state.counters.bytes_lost.add(bytes);
            self.notifier.tell(Notice::Lost { path, output: state.name.clone(), bytes, perhaps_more });
        }
    }

    /// Gives each open output the next block of a pipe, or its end.
    fn feed_pipe(&mut self, source: SourceId, block: Option<&Arc<Block>>) {
        let open = self.outputs.iter_mut().filter(|lanes| !lanes.is_closed());
        open.filter_map(|lanes| lanes.lane_mut(source)).for_each(|lane| lane.feed(block.cloned()));
    }

    fn end_pipe(&mut self, source: SourceId) -> Option<Arc<Origin>> {
        self.feed_pipe(source, None);
        self.open_pipes.remove(&source)
    }

    fn end_all_pipes(&mut self) {
        while let Some(&source) = self.open_pipes.keys().next() {
            self.end_pipe(source);
        }
    }

    fn note_end_of_input(&mut self, path: PathBuf, result: io::Result<()>) {
        if let Err(error) = result {
            self.has_failed_input = true;
            self.notifier.tell(Notice::Unreadable { path, error });
        }
    }

    fn has_no_source(&self) -> bool {
        self.producers.is_empty() && self.open_pipes.is_empty() && self.tracker.found_nothing()
    }
}

/// Where an output starts in a generation that it has no bookmark for. Only one that is new may skip what is there.
fn opening(plan: &Plan, output: &OutputPlan, generation: &Generation, history: OutputHistory) -> Opening {
    let (content, is_new) = (&generation.content, history == OutputHistory::New);
    let can_bisect = plan.bisect && content.coding == Coding::Plain && content.checksums.size >= BISECT_FROM;
    match output.start {
        _ if !generation.matched && (generation.ignored || is_new) => Opening::At(Bookmark::at(SKIPPED)),
        Start::LastLines(_) if is_new && content.coding.is_compressed() && !generation.named => {
            Opening::At(Bookmark::at(SKIPPED))
        }
        Start::LastLines(count) if is_new && content.checksums.size > 0 => {
            let growth =
                if plan.follow && generation.finished_at().is_none() { Growth::Possible } else { Growth::Over };
            Opening::Locate(Goal::LastLines { count, growth })
        }
        _ if plan.window.is_some() && can_bisect => Opening::Locate(Goal::TimeWindow),
        Start::Beginning | Start::LastLines(_) => Opening::At(Bookmark::at(0)),
    }
}

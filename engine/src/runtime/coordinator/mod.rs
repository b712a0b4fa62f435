//! The decisions of one pipeline, as a state machine: events and the time go in, jobs and saves come out.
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
//! - It never touches a file. After the first scan, its lanes are always up to date with the tracker's last news.
//! - A save holds only what was acknowledged, and one is under way at a time.

mod checkpoints;
mod ending;
mod files;
mod spools;
mod status;
mod unclaimed;

use super::catalog::{Catalog, Reachability};
use super::job::{Job, ScanOutcome};
use super::lanes::OutputLanes;
use super::lanes::lane::Lane;
use super::lanes::sharing::{JobInputs, Jobs};
use super::live::{LivePipeline, Resumption};
use super::mailbox::Event;
use super::plan::Plan;
use crate::base::acknowledgements::{SourceId, Ticket};
use crate::base::clock::{Now, Tick, earliest, elapsed};
use crate::base::notice::{Notice, Notifier};
use crate::base::sync::lock;
use crate::input::files::tracker::Tracker;
use crate::input::files::tracker::task::DormantFiles;
use crate::input::pipe::Block;
use crate::record::origin::Origin;
use crate::state::checkpoint::snapshot::Snapshot;
use crate::state::checkpoint::store::{Recovered, Save};
use checkpoints::Checkpoints;
pub(super) use checkpoints::Reader;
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
    catalog: Catalog,
    /// The request by which the tracker was asked for a last look, until it has told what that found.
    last_look: Option<u64>,
    outputs: Vec<OutputLanes>,
    jobs: Jobs,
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
    /// Gives `tracker` the stored sources. The pipeline has files only once that is [connected](Self::connect_tracker).
    pub(super) fn new(
        live: Arc<LivePipeline>,
        tracker: &mut Tracker,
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
            checkpoints: Checkpoints::restore(snapshot, &plan, tracker, now),
            outputs: live.outputs.iter().map(|output| OutputLanes::new(output.clone(), &plan)).collect(),
            catalog: Catalog::new(),
            last_look: None,
            jobs: Jobs::default(),
            live,
            plan,
            notifier,
            phase: Phase::Running,
            last_served: 0,
            orphans: Vec::new(),
            must_read_everything,
            open_pipes: BTreeMap::new(),
            producers: BTreeSet::new(),
            has_failed_input: false,
        };
        let mut restored = tracker.take_news(0, now.tick);
        restored.status = coordinator.catalog.status();
        coordinator.catalog.handle_news(restored);
        if !coordinator.plan.follow {
            coordinator.finish();
        }
        coordinator
    }

    /// The files of the stored sources that its inputs don't cover.
    pub(super) fn dormant_files(&self) -> Vec<DormantFiles> {
        self.checkpoints.dormant_files()
    }

    /// Where each output goes on from.
    pub(super) fn resumptions(&self) -> Vec<Resumption> {
        self.plan.outputs.iter().map(|output| self.checkpoints.resumption(output)).collect()
    }

    pub(super) fn add_pipe(&mut self, source: SourceId, origin: Arc<Origin>) {
        for lanes in &mut self.outputs {
            lanes.add_lane(source, || Lane::for_pipe(origin.clone()));
            lanes.change_lane(source, |_| {});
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

    pub(super) fn handle_event(&mut self, event: Event, now: Now) {
        match event {
            Event::Scanned { legs, outcome } => self.handle_scanned(&legs, outcome, now),
            Event::Acknowledged { output, tickets, records, watermark } => {
                let lanes = &mut self.outputs[output];
                let issued = tickets.iter().map(|ticket| ticket.issued).min().unwrap_or(now.tick);
                lock(&lanes.output().state.counters.latencies).add(elapsed(issued, now.tick), records);
                lanes.acknowledge(&tickets, watermark);
                if let Some(watermark) = watermark {
                    self.checkpoints.note_watermark(lanes, watermark);
                }
                for of_source in tickets.chunk_by(|one, other| one.source == other.source) {
                    self.checkpoints.note_progress(of_source[0].source);
                    self.tell_deliveries(of_source[0].source);
                }
            }
            Event::Tracked(news) => self.handle_news(*news, now),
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
                if self.checkpoints.end_save(result) {
                    self.outputs.iter_mut().for_each(OutputLanes::wake_waiting);
                }
            }
            Event::Finished { output } => {
                self.outputs[output].close();
                self.tell_all_deliveries();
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

    /// Does what is due.
    pub(super) fn advance(&mut self, now: Now) {
        if self.window_end().is_some_and(|end| end <= now.wall) {
            self.finish();
        }
        if self.catalog.status().has_scanned && self.live.backlog.get().is_none() {
            self.note_backlog();
        }
        self.advance_ending(now.tick);
        self.outputs.iter_mut().for_each(|lanes| lanes.handle_timeout(now.tick));
    }

    /// When it will next have something to do, unless an event comes first.
    pub(super) fn deadline(&self, now: Now) -> Option<Tick> {
        let own = [
            self.window_end().map(|end| now.tick.saturating_add(end.saturating_sub(now.wall))),
            self.stop_deadline(),
            self.save_deadline(),
        ];
        self.outputs.iter().map(|lanes| lanes.deadline(now.tick)).chain(own).fold(None, earliest)
    }

    pub(super) fn poll_job(&mut self, now: Now) -> Option<Job> {
        // A pipe or a spool may have to come after the files, or be merged with them, unless those never answer.
        let reachability = self.catalog.reachability();
        let may_pass_files =
            reachability == Reachability::GivenUp || (reachability == Reachability::Hangs && self.plan.follow);
        if !self.catalog.status().has_scanned && !may_pass_files {
            return None;
        }
        let (stored_serial, has_last_look) = (self.checkpoints.stored_serial(), self.last_look.is_none());
        let are_sources_settled = self.are_sources_settled();
        let mut inputs = JobInputs { catalog: &mut self.catalog, stored_serial, has_last_look, now };
        self.jobs.pop().or_else(|| {
            (0..self.outputs.len()).find_map(|_| {
                self.last_served = (self.last_served + 1) % self.outputs.len();
                self.jobs.make(&mut self.outputs, self.last_served, &mut inputs);
                self.jobs
                    .pop()
                    .or_else(|| are_sources_settled.then(|| self.outputs[self.last_served].poll_end()).flatten())
            })
        })
    }

    /// Gives a save, if one is due. [`Event::Saved`] must follow.
    pub(super) fn poll_save(&mut self, now: Now) -> Option<Save> {
        self.save_deadline().filter(|&due| due <= now.tick)?;
        Some(self.checkpoints.begin_save(&self.catalog, &self.outputs, now.tick))
    }

    /// Where every output stands. For a successor, that is once it is finished.
    pub(super) fn snapshot(&self, reader: Reader) -> Snapshot {
        self.checkpoints.whole(&self.catalog, &self.outputs, reader).into()
    }

    fn handle_scanned(&mut self, legs: &[(usize, Ticket)], mut outcome: ScanOutcome, now: Now) {
        let source = legs[0].1.source;
        let is_of_files = self.outputs[legs[0].0].active_lane(source).is_some_and(Lane::is_of_files);
        let asked = is_of_files.then(|| self.tell_outcome(&mut outcome)).flatten();
        for &(output, ticket) in legs {
            self.outputs[output].handle_scanned(ticket, &outcome, asked, now);
            let losses = is_of_files.then(|| self.outputs[output].change_lane(source, Lane::poll_losses));
            self.report_losses(output, losses.flatten().unwrap_or_default());
        }
        if matches!(outcome, ScanOutcome::Located { .. }) {
            self.checkpoints.note_progress(source);
            self.tell_deliveries(source);
        }
    }

    /// An output that is closed wants nothing more of any file.
    fn tell_all_deliveries(&mut self) {
        let sources: Vec<SourceId> = self.catalog.sources().map(|(source, _)| source).collect();
        sources.into_iter().for_each(|source| self.tell_deliveries(source));
    }

    /// The end of the time window, while it is still to end the run.
    fn window_end(&self) -> Option<i64> {
        self.plan.window.as_ref().map(|window| window.end).filter(|&end| end < i64::MAX && !self.is_ending())
    }

    fn save_deadline(&self) -> Option<Tick> {
        let due = if self.are_outputs_finished() {
            self.checkpoints.last_save()
        } else {
            self.checkpoints.next_save(&self.catalog)
        };
        due.filter(|_| self.catalog.status().has_scanned)
    }

    /// Gives each open output the next block of a pipe, or its end.
    fn feed_pipe(&mut self, source: SourceId, block: Option<&Arc<Block>>) {
        let open = self.outputs.iter_mut().filter(|lanes| !lanes.is_closed());
        open.for_each(|lanes| _ = lanes.change_lane(source, |lane| lane.feed(block.cloned())));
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
        self.producers.is_empty() && self.open_pipes.is_empty() && self.catalog.status().found_nothing
    }
}

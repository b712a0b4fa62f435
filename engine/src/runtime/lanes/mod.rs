//! All the lanes of one output, and whose turn it is.
//!
//! Invariant: every job, and every control, takes the next sequence number and a lease, in that order. So the encoder
//! finds no gaps, and the job that it waits for never waits for memory.

pub(super) mod lane;

use super::job::{Control, Job, ScanJob, Work};
use super::live::LiveOutput;
use super::plan::Plan;
use crate::base::acknowledgements::{SourceId, Ticket, Watermark};
use crate::base::clock::{MILLISECOND, Now, Tick, earliest};
use crate::input::files::tracker::Tracker;
use crate::output::feed::Order;
use crate::query::EndOfInput;
use lane::{Ending, Lane, LaneInputs, LaneTurn};
use lograil_kernel::ledger::{Bookmark, GenerationId};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

const TICK_INTERVAL: i64 = 250 * MILLISECOND;

/// It only moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OutputPhase {
    Reading,
    /// Its encoder has been told of the end, and owes a last payload.
    EndSent,
    /// It has finished, or was abandoned.
    Closed,
}

pub(super) struct OutputLanes {
    output: Arc<LiveOutput>,
    phase: OutputPhase,
    /// How to treat what is left, once the run is coming to its end.
    ending: Option<Ending>,
    lanes: BTreeMap<SourceId, Lane>,
    /// These lanes may have work.
    ready: BTreeSet<SourceId>,
    /// These lanes have more to read than they can right now.
    waiting: BTreeSet<SourceId>,
    /// These lanes have not reached the end of the run.
    unfinished: BTreeSet<SourceId>,
    timers: BTreeSet<(Tick, SourceId)>,
    /// It reads one source after another, as `cat` does. Otherwise they take turns, a chunk each.
    is_sequential: bool,
    /// The records of a window are acknowledged only with it, so another run can make it again.
    can_remake_windows: bool,
    last_served: Option<SourceId>,
    next_sequence: u64,
    /// How many jobs have not been acknowledged.
    unanswered: usize,
    /// How far it has come in the records of those jobs, if it sorts or has windows. Later entries have earlier times.
    watermarks: Vec<Watermark>,
    owes_end_of_backlog: bool,
    /// It is `None` while a tick is owed, and if the output takes none.
    next_tick: Option<Tick>,
}

impl OutputLanes {
    pub(super) fn new(output: Arc<LiveOutput>, plan: &Plan) -> Self {
        Self {
            owes_end_of_backlog: plan.follow && output.plan.order == Order::ByTime,
            output,
            phase: OutputPhase::Reading,
            ending: None,
            lanes: BTreeMap::new(),
            ready: BTreeSet::new(),
            waiting: BTreeSet::new(),
            unfinished: BTreeSet::new(),
            timers: BTreeSet::new(),
            is_sequential: !plan.follow,
            can_remake_windows: plan.state_dir.is_some(),
            last_served: None,
            next_sequence: 0,
            unanswered: 0,
            watermarks: Vec::new(),
            next_tick: None,
        }
    }

    pub(super) fn output(&self) -> &Arc<LiveOutput> {
        &self.output
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        self.ending
    }

    pub(super) fn lane(&self, source: SourceId) -> Option<&Lane> {
        self.lanes.get(&source)
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.values()
    }

    /// Gives a lane that is about to change, and so may have work. There is none for a source that was forgotten.
    pub(super) fn lane_mut(&mut self, source: SourceId) -> Option<&mut Lane> {
        self.wake(source);
        self.lanes.get_mut(&source)
    }

    /// Like [`Self::lane_mut`], but it makes the lane if there is none.
    pub(super) fn lane_or_insert(&mut self, source: SourceId, new: impl FnOnce() -> Lane) -> &mut Lane {
        self.ready.insert(source);
        self.unfinished.insert(source);
        self.lanes.entry(source).or_insert_with(new)
    }

    pub(super) fn remove(&mut self, source: SourceId) {
        self.lanes.remove(&source);
        for set in [&mut self.ready, &mut self.waiting, &mut self.unfinished] {
            set.remove(&source);
        }
    }

    fn wake(&mut self, source: SourceId) {
        if self.lanes.contains_key(&source) {
            self.ready.insert(source);
            self.unfinished.insert(source);
        }
    }

    pub(super) fn wake_waiting(&mut self) {
        self.ready.extend(&self.waiting);
    }

    pub(super) fn end(&mut self, ending: Ending) {
        self.ending = Some(ending);
        self.ready.extend(self.lanes.keys());
        self.unfinished.extend(self.lanes.keys());
    }

    pub(super) fn acknowledge(&mut self, tickets: &[Ticket], watermark: Option<Watermark>) {
        self.unanswered = self.unanswered.checked_sub(tickets.len()).expect("a job is acknowledged once");
        for ticket in tickets {
            self.lanes.entry(ticket.source).and_modify(|lane| lane.acknowledge(ticket.sequence));
        }
        if let Some(watermark) = watermark {
            // An entry stays while it says more than the new one, about a job that may still be read again.
            let oldest = self.lanes.values().filter_map(Lane::oldest_outstanding).min().unwrap_or(u64::MAX);
            self.watermarks.retain(|earlier| earlier.time > watermark.time && earlier.sequence >= oldest);
            self.watermarks.push(watermark);
        }
    }

    /// What to store of one generation of a file.
    pub(super) fn bookmark(&self, source: SourceId, generation: GenerationId) -> Option<Bookmark> {
        self.lanes.get(&source)?.bookmark(generation, &self.watermarks, self.output.plan.order)
    }

    /// What to store of each segment of each spool.
    pub(super) fn segment_bookmarks(&self) -> impl Iterator<Item = (GenerationId, Bookmark)> {
        self.lanes.values().flat_map(|lane| lane.segment_bookmarks(&self.watermarks, self.output.plan.order))
    }

    /// Wakes the lanes whose time has come.
    pub(super) fn handle_timeout(&mut self, now: Tick) {
        self.next_tick.take_if(|due| *due <= now);
        while let Some(&(_, source)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            self.wake(source);
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        earliest(self.timers.first().map(|(due, _)| *due), self.next_tick)
    }

    /// No more jobs will come.
    pub(super) fn has_read_everything(&self) -> bool {
        match self.phase {
            OutputPhase::Reading => {
                !self.output.plan.has_last_payload && self.ending.is_some() && self.unfinished.is_empty()
            }
            OutputPhase::EndSent | OutputPhase::Closed => true,
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        match self.phase {
            OutputPhase::Reading => self.has_read_everything() && self.unanswered == 0,
            OutputPhase::EndSent => false,
            OutputPhase::Closed => true,
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.phase == OutputPhase::Closed
    }

    pub(super) fn close(&mut self) {
        // Blocks that it held would keep a pipe from the other outputs.
        self.lanes.values_mut().for_each(Lane::drop_blocks);
        self.phase = OutputPhase::Closed;
    }

    /// Lets go of what its lanes carry from chunk to chunk, at the end of the run, so that it is counted.
    pub(super) fn drop_unfinished(&mut self) {
        self.lanes.values_mut().for_each(Lane::drop_unfinished);
    }

    /// Generations with a serial number after `stored_serial` are not read yet.
    pub(super) fn poll_job(&mut self, tracker: &mut Tracker, stored_serial: u64, now: Now) -> Option<Job> {
        if !self.can_take_job() {
            return None;
        }
        if self.output.plan.takes_ticks && self.next_tick.is_none() {
            self.next_tick = Some(now.tick + TICK_INTERVAL);
            let behind = self.ready.union(&self.waiting).copied().collect();
            return Some(self.control(Control::Tick { behind, now }));
        }
        let mut inputs =
            LaneInputs { tracker, now, ending: self.ending, stored_serial, chunk_len: self.output.chunk_len() };
        while let Some(source) = self.next_ready() {
            self.last_served = Some(source);
            let turn = self.lanes.get_mut(&source).expect("a lane that is removed is not ready").poll(&mut inputs);
            self.waiting.remove(&source);
            let timer = match turn {
                LaneTurn::Work(work) => return Some(self.scan_job(source, work, now)),
                LaneTurn::Wait(timer) => {
                    self.waiting.insert(source);
                    timer
                }
                LaneTurn::Idle(timer) => timer,
                LaneTurn::Done => {
                    self.unfinished.remove(&source);
                    None
                }
            };
            self.ready.remove(&source);
            self.timers.extend(timer.filter(|&due| due < Tick::MAX).map(|due| (due, source)));
        }
        (self.waiting.is_empty() && std::mem::take(&mut self.owes_end_of_backlog))
            .then(|| self.control(Control::EndOfBacklog))
    }

    /// Tells the encoder of the end, if it has a last payload to give and all lanes are done. Call this only when no
    /// more files will be found.
    pub(super) fn poll_end(&mut self, tracker: &Tracker) -> Option<Job> {
        let is_due = self.output.plan.has_last_payload && self.unfinished.is_empty() && self.can_take_job();
        let Ending { resumable, has_successor, is_interrupted, .. } = self.ending.filter(|_| is_due)?;
        self.phase = OutputPhase::EndSent;
        let cannot_be_read_again = |lane: &Lane| {
            lane.is_pipe() || (!has_successor && (lane.holds_spooled_memory() || lane.holds_vanished_data(tracker)))
        };
        let is_resumable = resumable && self.can_remake_windows && !self.lanes.values().any(cannot_be_read_again);
        Some(self.control(Control::End(EndOfInput { is_resumable, has_successor, is_interrupted })))
    }

    fn can_take_job(&self) -> bool {
        self.phase == OutputPhase::Reading && self.output.state.pool.has_room()
    }

    fn next_ready(&self) -> Option<SourceId> {
        if self.is_sequential {
            return self.unfinished.first().filter(|first| self.ready.contains(first)).copied();
        }
        let after_last =
            self.last_served.and_then(|last| self.ready.range((Bound::Excluded(last), Bound::Unbounded)).next());
        after_last.or(self.ready.first()).copied()
    }

    fn scan_job(&mut self, source: SourceId, work: Work, now: Now) -> Job {
        self.unanswered += 1;
        let ticket = Ticket { source, sequence: self.take_sequence(), issued: now.tick };
        let lease = self.output.state.pool.reserve(self.output.plan.job_memory);
        Job::Scan(ScanJob { output: self.output.plan.index, ticket, lease, now, work })
    }

    fn control(&mut self, control: Control) -> Job {
        let sequence = self.take_sequence();
        Job::Control { output: self.output.plan.index, sequence, control, lease: self.output.state.pool.reserve(0) }
    }

    fn take_sequence(&mut self) -> u64 {
        self.next_sequence += 1;
        self.next_sequence - 1
    }
}

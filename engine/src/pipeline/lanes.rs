//! All the lanes of one output, and whose turn it is.

use super::job::{Ended, Job, Mark, ScanJob, Sorted, Ticket};
use super::lane::{Ending, Lane, Situation, Step};
use super::plan::OutputPlan;
use crate::clock::{MILLISECOND, Now, Tick, earliest};
use crate::source::SourceId;
use crate::source::tracker::Tracker;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const TICK_INTERVAL: i64 = 250 * MILLISECOND;

pub(super) struct Lanes {
    pub(super) output: Arc<OutputPlan>,
    pub(super) lanes: BTreeMap<SourceId, Lane>,
    /// Lanes that may have work.
    ready: BTreeSet<SourceId>,
    /// Lanes that have more to read than they can right now.
    waiting: BTreeSet<SourceId>,
    /// Lanes that have not reached the end of the run.
    unfinished: BTreeSet<SourceId>,
    timers: BTreeSet<(Tick, SourceId)>,
    /// Read one source after another, as `cat` does. Otherwise they take turns, a chunk each.
    sequential: bool,
    last_served: Option<SourceId>,
    sequence: u64,
    /// Jobs that have not been acknowledged.
    pub(super) unanswered: usize,
    /// How far it has come in the records of those jobs, if it sorts or has windows. Later entries have earlier times.
    pub(super) sorted: Vec<Sorted>,
    owes_end_of_backlog: bool,
    /// `None` while a tick is owed, and if the output takes none.
    next_tick: Option<Tick>,
    has_marked_end: bool,
    pub(super) ending: Option<Ending>,
    /// Its input has an end, and the run was told to stop.
    pub(super) is_interrupted: bool,
    /// The output has finished or was abandoned.
    pub(super) closed: bool,
}

impl Lanes {
    pub(super) fn new(output: Arc<OutputPlan>, follow: bool) -> Self {
        Self {
            owes_end_of_backlog: follow && output.sorts,
            next_tick: None,
            has_marked_end: false,
            output,
            lanes: BTreeMap::new(),
            ready: BTreeSet::new(),
            waiting: BTreeSet::new(),
            unfinished: BTreeSet::new(),
            timers: BTreeSet::new(),
            sequential: !follow,
            last_served: None,
            sequence: 0,
            unanswered: 0,
            sorted: Vec::new(),
            is_interrupted: false,
            ending: None,
            closed: false,
        }
    }

    pub(super) fn wake(&mut self, source: SourceId) {
        if self.lanes.contains_key(&source) {
            self.ready.insert(source);
            self.unfinished.insert(source);
        }
    }

    pub(super) fn wake_waiting(&mut self) {
        self.ready.extend(&self.waiting);
    }

    pub(super) fn wake_all(&mut self) {
        self.ready.extend(self.lanes.keys());
        self.unfinished.extend(self.lanes.keys());
    }

    pub(super) fn remove(&mut self, source: SourceId) {
        self.lanes.remove(&source);
        for set in [&mut self.ready, &mut self.waiting, &mut self.unfinished] {
            set.remove(&source);
        }
    }

    /// Takes an acknowledgement.
    pub(super) fn acknowledge(&mut self, tickets: &[Ticket], sorted: Option<Sorted>) {
        self.unanswered -= tickets.len();
        for ticket in tickets {
            self.lanes.entry(ticket.source).and_modify(|lane| lane.acknowledge(ticket.sequence));
        }
        if let Some(sorted) = sorted {
            // An entry stays while it says more than the new one, about a job that may still be read again.
            let oldest = self.lanes.values().filter_map(Lane::oldest_outstanding).min().unwrap_or(u64::MAX);
            self.sorted.retain(|earlier| earlier.time > sorted.time && earlier.sequence >= oldest);
            self.sorted.push(sorted);
        }
    }

    /// Wakes the lanes whose time has come.
    pub(super) fn run_timers(&mut self, now: Tick) {
        self.next_tick.take_if(|due| *due <= now);
        while let Some(&(_, source)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            self.wake(source);
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        earliest(self.timers.first().map(|(due, _)| *due), self.next_tick)
    }

    pub(super) fn has_read_everything(&self) -> bool {
        self.closed
            || if self.output.has_finale {
                self.has_marked_end
            } else {
                self.ending.is_some() && self.unfinished.is_empty()
            }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.closed || (!self.output.has_finale && self.has_read_everything() && self.unanswered == 0)
    }

    fn next_ready(&self) -> Option<SourceId> {
        if self.sequential {
            return self.unfinished.first().filter(|first| self.ready.contains(first)).copied();
        }
        let after_last =
            self.last_served.and_then(|last| self.ready.range((Bound::Excluded(last), Bound::Unbounded)).next());
        after_last.or(self.ready.first()).copied()
    }

    /// `is_settled` if no more files will be found.
    pub(super) fn next_job(
        &mut self,
        tracker: &mut Tracker,
        stored_serial: u64,
        is_settled: bool,
        now: Now,
    ) -> Option<Job> {
        if self.closed || self.has_marked_end || !self.output.pool.has_room() {
            return None;
        }
        if self.output.takes_ticks && self.next_tick.is_none() {
            self.next_tick = Some(now.tick + TICK_INTERVAL);
            let behind = self.ready.union(&self.waiting).copied().collect();
            return Some(self.mark(Mark::Tick { behind, now }));
        }
        let chunk_len = self.output.chunk_len.load(Relaxed);
        let mut situation = Situation { tracker, now, ending: self.ending, stored_serial, chunk_len };
        while let Some(source) = self.next_ready() {
            self.last_served = Some(source);
            let step = self.lanes.get_mut(&source)?.next(&mut situation);
            self.waiting.remove(&source);
            let timer = match step {
                Step::Work(work) => {
                    self.unanswered += 1;
                    let (ticket, lease) = (
                        Ticket { source, sequence: self.take_sequence(), issued: now.tick },
                        self.output.pool.reserve(self.output.job_memory),
                    );
                    return Some(Job::Scan(ScanJob { output: self.output.index, ticket, lease, now, work }));
                }
                Step::Wait(timer) => {
                    self.waiting.insert(source);
                    timer
                }
                Step::Idle(timer) => timer,
                Step::Done => {
                    self.unfinished.remove(&source);
                    None
                }
            };
            self.ready.remove(&source);
            self.timers.extend(timer.filter(|&due| due < Tick::MAX).map(|due| (due, source)));
        }
        if let Some(ending) = self.ending.filter(|_| self.output.has_finale && is_settled && self.unfinished.is_empty())
        {
            self.has_marked_end = true;
            let is_lost = |lane: &Lane| {
                lane.is_stream()
                    || (!ending.has_heir && (lane.holds_spooled_memory() || lane.holds_vanished_data(tracker)))
            };
            let is_resumable = ending.resumable && self.output.resumes_windows && !self.lanes.values().any(is_lost);
            let ended = Ended { is_resumable, has_heir: ending.has_heir, is_interrupted: self.is_interrupted };
            return Some(self.mark(Mark::End(ended)));
        }
        (self.waiting.is_empty() && std::mem::take(&mut self.owes_end_of_backlog))
            .then(|| self.mark(Mark::EndOfBacklog))
    }

    fn mark(&mut self, mark: Mark) -> Job {
        Job::Mark {
            output: self.output.index,
            sequence: self.take_sequence(),
            mark,
            lease: self.output.pool.reserve(0),
        }
    }

    /// Tells whether it was open.
    pub(super) fn close(&mut self) -> bool {
        // Blocks that it held would keep a pipe from the other outputs.
        self.lanes.values_mut().for_each(Lane::drop_blocks);
        !std::mem::replace(&mut self.closed, true)
    }

    fn take_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence - 1
    }
}

//! All the lanes of one output, and whose turn it is.

use super::job::{Job, ScanJob, Ticket};
use super::lane::{Ending, Lane, Situation, Step};
use super::plan::OutputPlan;
use crate::clock::{Now, Tick};
use crate::source::SourceId;
use crate::source::tracker::Tracker;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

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
    owes_end_of_backlog: bool,
    pub(super) ending: Option<Ending>,
    pub(super) abandoned: bool,
}

impl Lanes {
    pub(super) fn new(output: Arc<OutputPlan>, follow: bool, sort: bool) -> Self {
        Self {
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
            owes_end_of_backlog: follow && sort,
            ending: None,
            abandoned: false,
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

    /// Wakes the lanes whose time has come.
    pub(super) fn run_timers(&mut self, now: Tick) {
        while let Some(&(_, source)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            self.wake(source);
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn has_read_everything(&self) -> bool {
        self.abandoned || (self.ending.is_some() && self.unfinished.is_empty())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.abandoned || (self.has_read_everything() && self.unanswered == 0)
    }

    fn next_ready(&self) -> Option<SourceId> {
        if self.sequential {
            return self.unfinished.first().filter(|first| self.ready.contains(first)).copied();
        }
        let after_last =
            self.last_served.and_then(|last| self.ready.range((Bound::Excluded(last), Bound::Unbounded)).next());
        after_last.or(self.ready.first()).copied()
    }

    pub(super) fn next_job(&mut self, tracker: &mut Tracker, stored_serial: u64, now: Now) -> Option<Job> {
        if self.abandoned || !self.output.pool.has_room() {
            return None;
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
                        Ticket { source, sequence: self.take_sequence() },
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
        (self.waiting.is_empty() && std::mem::take(&mut self.owes_end_of_backlog))
            .then(|| Job::EndBacklog { output: self.output.index, sequence: self.take_sequence() })
    }

    fn take_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence - 1
    }
}

//! Making one job for all the outputs that stand at the same place in a source.
//!
//! The output whose turn it is chooses the source, and the others that stand there come along as legs. If one of those
//! has no room for a job, the first waits for it, but only while it has work of its own to go on with. So outputs that
//! keep the same pace stay together, and one that is slower or down is left behind. That one then reads for itself, until
//! it has caught up.

use super::OutputLanes;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{MILLISECOND, Now, Tick};
use crate::runtime::catalog::Catalog;
use crate::runtime::job::{Job, ScanJob};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

/// How long an output that is short of work still waits for another. Threads often wait this long for a core.
pub(super) const PATIENCE: i64 = 50 * MILLISECOND;

/// What jobs are made from, apart from the lanes.
pub(in crate::runtime) struct JobInputs<'a> {
    pub(in crate::runtime) catalog: &'a mut Catalog,
    /// Generations with a later serial number are not in a saved checkpoint yet.
    pub(in crate::runtime) stored_serial: u64,
    /// The tracker has told all that it found when the run began to end.
    pub(in crate::runtime) has_last_look: bool,
    pub(in crate::runtime) now: Now,
}

/// The jobs of a pipeline that are made and not yet given out.
#[derive(Default)]
pub(in crate::runtime) struct Jobs {
    queue: VecDeque<Job>,
    made: u64,
}

impl Jobs {
    pub(in crate::runtime) fn pop(&mut self) -> Option<Job> {
        self.queue.pop_front()
    }

    /// Makes the next job of the output with the index `leader`, if it has one. Others that came along, and turned
    /// out to need another job, get that too.
    pub(in crate::runtime) fn make(&mut self, outputs: &mut [OutputLanes], leader: usize, inputs: &mut JobInputs<'_>) {
        if !outputs[leader].can_take_job() {
            return outputs[leader].stop_waiting();
        }
        if let Some(tick) = outputs[leader].poll_tick(inputs.now) {
            return self.queue.push_back(tick);
        }
        while let Some(source) = outputs[leader].next_ready() {
            let (company, absent): (Vec<usize>, Vec<usize>) =
                beside(outputs, leader, source).partition(|&other| outputs[other].can_take_job());
            let is_worth_waiting_for = |other: &usize| !outputs[*other].output.state.counters.failing.load(Relaxed);
            if absent.iter().any(is_worth_waiting_for) && outputs[leader].waits_for_others(inputs.now.tick) {
                return;
            }
            self.poll_together(outputs, [&[leader], &company[..]].concat(), source, inputs);
            if !self.queue.is_empty() {
                return;
            }
        }
        outputs[leader].stop_waiting();
        self.queue.extend(outputs[leader].poll_end_of_backlog().or_else(|| outputs[leader].poll_release()));
    }

    fn poll_together(
        &mut self,
        outputs: &mut [OutputLanes],
        mut legs: Vec<usize>,
        source: SourceId,
        inputs: &mut JobInputs<'_>,
    ) {
        legs.sort_by_key(|&output| outputs[output].output.plan.sharing);
        let chunk_len = legs.iter().map(|&output| outputs[output].chunk_len()).min().unwrap_or(0);
        let mut jobs: Vec<ScanJob> = Vec::new();
        for output in legs {
            let Some((work, turn)) = outputs[output].poll_lane(source, chunk_len, inputs) else { continue };
            let place = jobs.iter().position(|job| job.work.is_same_as(&work)).unwrap_or(jobs.len());
            if place == jobs.len() {
                jobs.push(ScanJob { work, legs: Vec::new(), now: inputs.now });
            }
            let before = jobs[place].legs.last().map(|leg| outputs[leg.output].output.plan.sharing);
            let leg = outputs[output].leg(source, turn, self.made + 1 + place as u64, before, inputs);
            jobs[place].legs.push(leg);
        }
        self.made += jobs.len() as u64;
        self.queue.extend(jobs.into_iter().map(Job::Scan));
    }
}

/// The other outputs that could be legs of the leader's next job in `source`.
fn beside(outputs: &[OutputLanes], leader: usize, source: SourceId) -> impl Iterator<Item = usize> {
    let (framing, place) = (outputs[leader].output.plan.sharing.framing, outputs[leader].place(source));
    (0..outputs.len()).filter(move |&index| {
        let other = &outputs[index];
        index != leader
            && other.output.plan.sharing.framing == framing
            && other.may_read(source)
            && place.as_ref().zip(other.place(source)).is_some_and(|(own, other)| own.is_same_as(&other))
    })
}

impl OutputLanes {
    fn waits_for_others(&mut self, now: Tick) -> bool {
        let is_hungry = self.output.state.pool.is_running_low();
        self.hungry_since = is_hungry.then(|| self.hungry_since.unwrap_or(now));
        self.hungry_since.is_none_or(|since| now < since + PATIENCE)
    }

    fn stop_waiting(&mut self) {
        self.hungry_since = None;
    }
}

//! How a pipeline comes to its end, by itself or through a stop.

use super::{Coordinator, Phase, Successor};
use crate::base::clock::{MILLISECOND, Now, SECOND, Tick, earliest};
use crate::base::notice::Notice;
use crate::base::report::Report;
use crate::input::files::news::TrackerRequest;
use crate::runtime::catalog::Reachability;
use crate::runtime::lanes::OutputLanes;
use crate::runtime::lanes::lane::{Ending, Lane, LastLine};
use crate::runtime::live::LiveOutput;
use std::collections::BTreeSet;
use std::time::Duration;

/// How long a stop goes on reading, to take in what was written just before it.
const LAST_READ: i64 = 100 * MILLISECOND;
/// How long a stop waits for a file system that hangs.
const HANGING_PATIENCE: i64 = 2 * SECOND;

impl Coordinator {
    pub(in crate::runtime) fn is_ending(&self) -> bool {
        self.phase != Phase::Running
    }

    /// Whether listeners and pullers are to be closed. A run that does not follow pulls to the end of its pullers.
    pub(in crate::runtime) fn takes_no_more_input(&self) -> bool {
        match self.phase {
            Phase::Running => false,
            Phase::Finishing => self.plan.follow,
            Phase::Stopping { .. } => true,
        }
    }

    /// Whether it stops for a reload, in which another takes over.
    pub(in crate::runtime) fn has_successor(&self) -> bool {
        matches!(self.phase, Phase::Stopping { successor: Successor::Reload, .. })
    }

    pub(in crate::runtime) fn is_finished(&self) -> bool {
        // With no first scan, there is nothing to save.
        self.are_outputs_finished() && (self.checkpoints.is_settled() || !self.catalog.status().has_scanned)
    }

    pub(super) fn are_outputs_finished(&self) -> bool {
        self.has_read_everything() && self.outputs.iter().all(OutputLanes::is_finished)
    }

    /// No more jobs will come.
    pub(super) fn has_read_everything(&self) -> bool {
        self.are_sources_settled() && self.outputs.iter().all(OutputLanes::has_read_everything)
    }

    /// No more files will be found.
    pub(super) fn are_sources_settled(&self) -> bool {
        self.is_ending() && !self.awaits_tracker()
    }

    fn awaits_tracker(&self) -> bool {
        let status = self.catalog.status();
        let has_more_to_tell =
            !status.has_scanned || self.last_look.is_some() || status.owes_scan || self.awaits_search();
        has_more_to_tell && self.catalog.reachability() != Reachability::GivenUp
    }

    /// A generation that can't be found is reported before the run ends, unless a successor goes on looking.
    fn awaits_search(&self) -> bool {
        self.catalog.status().is_searching && !self.has_successor() && !self.outputs.iter().all(OutputLanes::is_closed)
    }

    fn stopped_at(&self) -> Option<Tick> {
        if let Phase::Stopping { since, .. } = self.phase { Some(since) } else { None }
    }

    /// When a stop gives up on a tracker that has not told all. The rest of the drain time is for what is known.
    fn tracker_deadline(&self) -> Option<Tick> {
        let patience = if self.catalog.reachability() == Reachability::Hangs { HANGING_PATIENCE } else { i64::MAX };
        let stopped_at = self.stopped_at().filter(|_| self.awaits_tracker())?;
        Some(stopped_at.saturating_add(patience.min(self.live.drain_timeout() / 4 * 3)))
    }

    /// When a stop next has something to do: to leave its pipes, to give up its tracker, or to abandon the outputs.
    pub(super) fn stop_deadline(&self) -> Option<Tick> {
        let stopped_at = self.stopped_at().filter(|_| !self.outputs.iter().all(OutputLanes::is_finished));
        let patience = if self.has_open_pipes() { LAST_READ } else { self.live.drain_timeout() };
        earliest(stopped_at.map(|since| since.saturating_add(patience)), self.tracker_deadline())
    }

    pub(super) fn advance_ending(&mut self, now: Tick) {
        if self.tracker_deadline().is_some_and(|due| due <= now) {
            self.has_failed_input |= self.catalog.reachability() == Reachability::Hangs;
            self.set_reachability(Reachability::GivenUp);
        }
        if self.last_look.take_if(|request| self.catalog.has_answered(*request)).is_some() {
            // What the look has found gets as long as if it had been known from the start.
            for lanes in &mut self.outputs {
                let ending = lanes.ending().expect("a last look is asked for only at the end");
                lanes.end(Ending { read_until: ending.read_until.max(now + LAST_READ), ..ending });
            }
        }
        let Some(stopped_at) = self.stopped_at() else { return };
        if now >= stopped_at + LAST_READ {
            self.end_all_pipes();
        }
        for output in 0..self.outputs.len() {
            if now >= stopped_at.saturating_add(self.live.drain_timeout()) && !self.outputs[output].is_finished() {
                self.abandon(output, "it did not take the last records in time".to_owned());
            }
        }
    }

    /// The run ends by itself: it reads what the sources hold now, however long that takes.
    pub(super) fn finish(&mut self) {
        if self.is_ending() {
            return;
        }
        self.phase = Phase::Finishing;
        for lanes in &mut self.outputs {
            let has_checkpoint = lanes.output().plan.has_checkpoint;
            lanes.output().state.orders.limit_patience(self.plan.settings.retry_for);
            lanes.end(Ending {
                read_until: Tick::MAX,
                last_line: match (self.plan.follow, has_checkpoint) {
                    (false, false) => LastLine::Whole,
                    (false, true) => LastLine::LeftToNextRun,
                    (true, _) => LastLine::Unfinished,
                },
                resumable: self.plan.follow && has_checkpoint,
                has_successor: false,
                is_interrupted: false,
            });
        }
        if self.plan.follow {
            self.last_look = Some(self.catalog.ask(TrackerRequest::LastLook));
            self.end_all_pipes();
        }
    }

    pub(in crate::runtime) fn stop(&mut self, now: Now) {
        if self.stopped_at().is_none() {
            self.begin_stop(Successor::NextRun, now.tick);
        }
    }

    /// Stops for a reload. Whatever is not delivered by then is left to the successor.
    pub(in crate::runtime) fn hand_over(&mut self, now: Now) {
        match &mut self.phase {
            Phase::Stopping { successor, .. } => *successor = Successor::Reload,
            Phase::Running | Phase::Finishing => self.begin_stop(Successor::Reload, now.tick),
        }
    }

    fn begin_stop(&mut self, successor: Successor, now: Tick) {
        if !self.is_ending() {
            self.last_look = Some(self.catalog.ask(TrackerRequest::LastLook));
        }
        if successor == Successor::NextRun {
            // The rest of the drain time is for what waits behind the missing generations.
            self.catalog.ask(TrackerRequest::GiveUpAt(now.saturating_add(self.live.drain_timeout() / 2)));
        }
        self.phase = Phase::Stopping { since: now, successor };
        let has_successor = successor == Successor::Reload;
        for lanes in &mut self.outputs {
            let output = lanes.output();
            let resumable = has_successor || output.plan.has_checkpoint;
            // With nothing to resume from, an output that ships gets as much as it can take in time.
            let reading =
                if resumable || output.plan.is_stdout() { LAST_READ } else { self.live.drain_timeout() / 4 * 3 };
            let is_volatile = |lane: &Lane| lane.holds_pipe_data() || (!has_successor && lane.holds_spooled_memory());
            let can_wait_for_next_run =
                resumable && self.open_pipes.is_empty() && !lanes.active_lanes().any(is_volatile);
            output.state.orders.hurry(can_wait_for_next_run.then_some(Duration::ZERO));
            lanes.end(Ending {
                read_until: now.saturating_add(reading),
                last_line: LastLine::Unfinished,
                resumable,
                has_successor,
                is_interrupted: !self.plan.is_live,
            });
        }
    }

    /// The names of the outputs that have yet to answer for records.
    pub(in crate::runtime) fn unanswered_outputs(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().filter(|lanes| lanes.awaits_answers()).map(|lanes| lanes.output().plan.name.as_str())
    }

    /// Whoever read stdout has closed it, which is no failure.
    pub(in crate::runtime) fn close_stdout(&mut self) {
        for lanes in self.outputs.iter_mut().filter(|lanes| lanes.output().plan.is_stdout()) {
            lanes.close();
            lanes.output().abandon();
        }
    }

    /// Gives an output up. During a stop, that is a failure only if the next run can't make up for it.
    pub(super) fn abandon(&mut self, output: usize, reason: String) {
        let (is_stopping, has_successor) = (self.stopped_at().is_some(), self.has_successor());
        let lanes = &mut self.outputs[output];
        if lanes.is_closed() {
            return;
        }
        let holds_pipe_data = lanes.active_lanes().any(Lane::holds_pipe_data);
        lanes.close();
        let output = lanes.output();
        output.abandon();
        if has_successor {
            return;
        }
        if !is_stopping || !output.plan.has_checkpoint || holds_pipe_data {
            output.state.counters.failed.raise();
        }
        self.notifier.tell(Notice::OutputAbandoned { output: output.plan.name.clone(), reason });
    }

    /// Marks the outputs that left something behind for good, and notes in `report` what else has failed.
    pub(in crate::runtime) fn conclude(&mut self, report: &mut Report) {
        report.state_failed |= self.checkpoints.has_failed();
        report.source_failed |= self.has_failed_input || self.catalog.status().has_failed_source;
        let leaves_lines = |lanes: &&OutputLanes| {
            lanes.ending().is_some_and(|ending| ending.last_line == LastLine::LeftToNextRun)
                && !lanes.output().state.orders.is_abandoned()
        };
        let lanes = self.outputs.iter().filter(leaves_lines).flat_map(OutputLanes::active_lanes);
        let unfinished: BTreeSet<_> = lanes.flat_map(Lane::open_lines).collect();
        unfinished.into_iter().for_each(|path| self.notifier.tell(Notice::LineUnfinished { path }));
        self.outputs.iter_mut().for_each(OutputLanes::drop_unfinished);
        for lanes in self.outputs.iter().filter(|lanes| !self.has_successor() && !lanes.output().plan.is_stdout()) {
            let LiveOutput { plan, state, .. } = &**lanes.output();
            if state.orders.is_abandoned() {
                if lanes.active_lanes().any(Lane::holds_spooled_memory) {
                    state.counters.failed.raise();
                }
            } else if !plan.has_checkpoint && lanes.active_lanes().any(Lane::was_cut_short) {
                state.counters.failed.raise();
                let reason = "the run was stopped before the files were read to their ends".to_owned();
                self.notifier.tell(Notice::OutputAbandoned { output: plan.name.clone(), reason });
            }
        }
    }
}

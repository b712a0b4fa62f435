//! How a pipeline comes to its end, by itself or through a stop.

use super::Coordinator;
use super::{Phase, Successor};
use crate::base::clock::{MILLISECOND, Now, Tick};
use crate::base::notice::Notice;
use crate::base::report::Report;
use crate::runtime::lanes::OutputLanes;
use crate::runtime::lanes::lane::{Ending, Lane, LastLine};
use crate::runtime::live::LiveOutput;
use std::collections::BTreeSet;
use std::time::Duration;

/// How long a stop goes on reading, to take in what was written just before it.
const LAST_READ: i64 = 100 * MILLISECOND;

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
        self.are_outputs_finished() && self.checkpoints.is_settled()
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
        let is_scan_owed = self.tracker.scan_due().is_some_and(|due| due <= self.scans.last());
        self.is_ending() && !is_scan_owed && !self.awaits_search() && !self.tracker.has_touched()
    }

    /// A generation that can't be found is reported before the run ends, unless a successor goes on looking.
    fn awaits_search(&self) -> bool {
        self.tracker.is_searching() && !self.has_successor() && !self.outputs.iter().all(OutputLanes::is_closed)
    }

    fn stopped_at(&self) -> Option<Tick> {
        if let Phase::Stopping { since, .. } = self.phase { Some(since) } else { None }
    }

    /// When a stop gives up on missing generations. The rest of the drain time is for what waits behind them.
    pub(super) fn search_deadline(&self) -> Option<Tick> {
        Some(self.stopped_at().filter(|_| self.awaits_search())?.saturating_add(self.live.drain_timeout() / 2))
    }

    /// When a stop next has something to do: to leave its pipes, and then to abandon the outputs.
    pub(super) fn stop_deadline(&self) -> Option<Tick> {
        let stopped_at = self.stopped_at().filter(|_| !self.outputs.iter().all(OutputLanes::is_finished))?;
        Some(stopped_at.saturating_add(if self.has_open_pipes() { LAST_READ } else { self.live.drain_timeout() }))
    }

    pub(super) fn advance_stop(&mut self, now: Tick) {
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
            self.tracker.request_scan(Tick::MIN);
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
            self.tracker.request_scan(Tick::MIN);
        }
        self.phase = Phase::Stopping { since: now, successor };
        let has_successor = successor == Successor::Reload;
        for lanes in &mut self.outputs {
            let output = lanes.output();
            let resumable = has_successor || output.plan.has_checkpoint;
            // With nothing to resume from, an output that ships gets as much as it can take in time.
            let reading = if resumable || output.plan.is_stdout() {
                LAST_READ + self.scans.pause()
            } else {
                self.live.drain_timeout() / 4 * 3
            };
            let is_volatile = |lane: &Lane| lane.holds_pipe_data() || (!has_successor && lane.holds_spooled_memory());
            let can_wait_for_next_run = resumable && self.open_pipes.is_empty() && !lanes.lanes().any(is_volatile);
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
        let holds_pipe_data = lanes.lanes().any(Lane::holds_pipe_data);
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
        report.source_failed |= self.has_failed_input || self.tracker.has_failed_source();
        let leaves_lines = |lanes: &&OutputLanes| {
            lanes.ending().is_some_and(|ending| ending.last_line == LastLine::LeftToNextRun)
                && !lanes.output().state.orders.is_abandoned()
        };
        let lanes = self.outputs.iter().filter(leaves_lines).flat_map(OutputLanes::lanes);
        let unfinished: BTreeSet<_> = lanes.flat_map(Lane::open_lines).collect();
        unfinished.into_iter().for_each(|path| self.notifier.tell(Notice::LineUnfinished { path }));
        self.outputs.iter_mut().for_each(OutputLanes::drop_unfinished);
        for lanes in self.outputs.iter().filter(|lanes| !self.has_successor() && !lanes.output().plan.is_stdout()) {
            let LiveOutput { plan, state, .. } = &**lanes.output();
            if state.orders.is_abandoned() {
                if lanes.lanes().any(Lane::holds_spooled_memory) {
                    state.counters.failed.raise();
                }
            } else if !plan.has_checkpoint && lanes.lanes().any(Lane::was_cut_short) {
                state.counters.failed.raise();
                let reason = "the run was stopped before the files were read to their ends".to_owned();
                self.notifier.tell(Notice::OutputAbandoned { output: plan.name.clone(), reason });
            }
        }
    }
}

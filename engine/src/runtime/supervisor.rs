//! All the pipelines of a run, through its reloads and to its end: a state machine that the watcher drives.
//!
//! ```text
//!           a reload               the old pipelines have finished, and the new ones start
//! Running ───────────► Reloading ─────────────────────────────────────────────────────────► Running
//!    │                     │ a stop
//!    │ a stop              ▼
//!    ▼              ReloadingToStop
//! Stopping ◄───────────────┘ the new pipelines start, and are stopped at once
//! ```
//!
//! A reload that has begun is always finished, because what its old pipelines leave undelivered is safe only once
//! their successors have it. The run ends when all pipelines have finished and no reload is under way.

use super::host::Host;
use super::live::LiveOutput;
use super::mailbox::{Command, Event, Inspection, Mailbox, Message, PipelineId};
use super::pipeline::{RunningPipeline, SharedSetup};
use super::prepare::Prepared;
use super::reload::Current;
use crate::base::clock::{Now, Tick, earliest};
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::base::report::Report;
use crate::input::files::events::FileEvent;
use crossbeam_channel::Sender;
use mio::Token;
use std::sync::Arc;

/// The pipelines that start when the present ones have finished, and who waits to hear of that.
struct Reload {
    next: Vec<Prepared>,
    done: Sender<()>,
}

enum RunPhase {
    Running,
    Reloading(Reload),
    ReloadingToStop(Reload),
    Stopping,
}

pub(crate) struct Supervisor {
    phase: RunPhase,
    pipelines: Vec<RunningPipeline>,
    last_id: PipelineId,
    /// The pipelines take turns at the scanners. This is the index of the one that had the last.
    last_served: usize,
    /// What has failed in the pipelines that have ended, and the outputs that reloads have removed.
    past: Report,
    mailbox: Mailbox,
    notifier: Notifier,
}

impl Supervisor {
    pub(crate) fn start(
        prepared: Vec<Prepared>,
        mailbox: Mailbox,
        notifier: Notifier,
        host: &mut impl Host,
    ) -> Result<Self, Error> {
        let (phase, past) = (RunPhase::Running, Report::default());
        let mut supervisor = Self { phase, pipelines: Vec::new(), last_id: 0, last_served: 0, past, mailbox, notifier };
        supervisor.start_pipelines(prepared, Vec::new(), host)?;
        Ok(supervisor)
    }

    fn start_pipelines(
        &mut self,
        next: Vec<Prepared>,
        mut ended: Vec<Option<RunningPipeline>>,
        host: &mut impl Host,
    ) -> Result<(), Error> {
        let shared = SharedSetup {
            mailbox: self.mailbox.clone(),
            notifier: self.notifier.clone(),
            state_dirs: next.iter().filter_map(|prepared| prepared.live.plan.absolute_state_dir()).collect(),
            max_open: (host.open_file_limit() / next.len() as u64).clamp(4, 16_384) as usize,
        };
        for prepared in next {
            self.last_id += 1;
            let predecessor = prepared.predecessor.and_then(|relation| ended[relation.index].take());
            self.pipelines.push(RunningPipeline::start(self.last_id, prepared, predecessor, &shared, host)?);
        }
        Ok(())
    }

    /// An error ends the run.
    pub(crate) fn handle_message(&mut self, message: Message, host: &mut impl Host, now: Now) -> Result<(), Error> {
        match message {
            Message::Event(id, event) => self.handle_event(id, event, now),
            Message::Command(Command::Fatal(error)) => return Err(error),
            Message::Command(Command::Stop) => self.stop(now),
            Message::Command(Command::StdoutClosed) => {
                self.pipelines.iter_mut().for_each(|pipeline| pipeline.coordinator().close_stdout());
                self.stop(now);
            }
            Message::Command(Command::Inspect(reply)) => {
                // The asker may have given up waiting.
                let _ = reply.send(self.inspect(host));
            }
            Message::Command(Command::Reload(next, done)) => self.begin_reload(Reload { next, done }, host, now),
        }
        Ok(())
    }

    fn handle_event(&mut self, id: PipelineId, event: Event, now: Now) {
        let Some(pipeline) = self.pipelines.iter_mut().find(|pipeline| pipeline.id() == id) else { return };
        // A service with a dead pipeline must not look well.
        let stops_all = matches!(event, Event::OutputFailed { .. }) && !pipeline.coordinator().is_ending();
        pipeline.coordinator().handle_event(event, now);
        if stops_all {
            self.stop(now);
        }
    }

    pub(crate) fn handle_file_event(&mut self, event: &FileEvent, now: Now) {
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.coordinator().handle_file_event(event, now));
    }

    /// A socket is ready.
    pub(crate) fn handle_ready(&mut self, token: Token, now: Tick) {
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.handle_ready(token, now));
    }

    fn stop(&mut self, now: Now) {
        self.phase = match std::mem::replace(&mut self.phase, RunPhase::Stopping) {
            RunPhase::Running | RunPhase::Stopping => RunPhase::Stopping,
            RunPhase::Reloading(reload) | RunPhase::ReloadingToStop(reload) => RunPhase::ReloadingToStop(reload),
        };
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.coordinator().stop(now));
    }

    /// In any phase but the first, the reload is dropped, and its asker hears that the run is ending.
    fn begin_reload(&mut self, reload: Reload, host: &mut impl Host, now: Now) {
        if !matches!(self.phase, RunPhase::Running) {
            return;
        }
        for (index, pipeline) in self.pipelines.iter_mut().enumerate() {
            match reload.next.iter().find(|next| next.predecessor.is_some_and(|relation| relation.index == index)) {
                Some(successor) => pipeline.hand_over(successor, host.sockets(), now),
                None => pipeline.coordinator().stop(now),
            }
        }
        self.phase = RunPhase::Reloading(reload);
    }

    /// Does all that is due, and hands out as many jobs as the scanners have room for.
    pub(crate) fn advance(&mut self, host: &mut impl Host, mut now: Now) -> Result<(), Error> {
        loop {
            self.pipelines.iter_mut().for_each(|pipeline| pipeline.advance(host, now));
            self.hand_out_jobs(host, now);
            self.pipelines.iter_mut().for_each(|pipeline| pipeline.end_round(now));
            if !self.pipelines.iter().all(RunningPipeline::is_finished) {
                return Ok(());
            }
            match std::mem::replace(&mut self.phase, RunPhase::Running) {
                RunPhase::Reloading(reload) => self.finish_reload(reload, host)?,
                RunPhase::ReloadingToStop(reload) => {
                    self.finish_reload(reload, host)?;
                    self.stop(host.now());
                }
                phase @ (RunPhase::Running | RunPhase::Stopping) => {
                    self.phase = phase;
                    return Ok(());
                }
            }
            now = host.now();
        }
    }

    fn hand_out_jobs(&mut self, host: &mut impl Host, now: Now) {
        let mut without_work = 0;
        while without_work < self.pipelines.len() && host.has_room_for_job() {
            self.last_served = (self.last_served + 1) % self.pipelines.len();
            let pipeline = &mut self.pipelines[self.last_served];
            match pipeline.coordinator().poll_job(now) {
                Some(job) => {
                    host.submit(pipeline.id(), job);
                    without_work = 0;
                }
                None => without_work += 1,
            }
        }
    }

    fn finish_reload(&mut self, Reload { next, done }: Reload, host: &mut impl Host) -> Result<(), Error> {
        self.end_pipelines(host)?;
        let goes_on = |old: &LiveOutput| {
            let mut outputs = next.iter().flat_map(|prepared| &prepared.live.outputs);
            outputs.any(|new| Arc::ptr_eq(&new.state.counters, &old.state.counters))
        };
        for live in self.pipelines.iter().map(RunningPipeline::live) {
            let removed = live.outputs.iter().filter(|old| !goes_on(old));
            self.past.outputs.extend(removed.map(|old| old.report(&live.plan.name)));
        }
        // The successors open the sources and save the state anew.
        self.past.source_failed = false;
        self.past.state_failed = false;
        let ended = self.pipelines.drain(..).map(Some).collect();
        self.start_pipelines(next, ended, host)?;
        // The asker may be gone.
        let _ = done.send(());
        Ok(())
    }

    /// When [`Self::advance`] will next have something to do, unless a message or an event comes first.
    pub(crate) fn deadline(&self, now: Now) -> Option<Tick> {
        self.pipelines.iter().map(|pipeline| pipeline.deadline(now)).fold(None, earliest)
    }

    /// The least time for which any output waits to fill a payload.
    pub(crate) fn shortest_linger(&self) -> i64 {
        let outputs = self.pipelines.iter().flat_map(|pipeline| &pipeline.live().plan.outputs);
        outputs.map(|output| output.linger).min().unwrap_or(0)
    }

    /// Whether the run is over. This holds after [`Self::advance`], which finishes any reload that it can.
    pub(crate) fn is_finished(&self) -> bool {
        self.pipelines.iter().all(RunningPipeline::is_finished)
    }

    pub(crate) fn end_pipelines(&mut self, host: &mut impl Host) -> Result<(), Error> {
        self.pipelines.iter_mut().try_for_each(|pipeline| pipeline.end(&mut self.past, host))
    }

    /// Gives the last report. It follows [`Self::end_pipelines`] and the end of the scanners, which may have been at
    /// work for an abandoned output.
    pub(crate) fn conclude(self, host: &impl Host) -> Report {
        let mut report = self.inspect(host).report;
        let queries = self.pipelines.iter().flat_map(|pipeline| &pipeline.live().plan.query);
        queries.flat_map(|query| query.hints()).for_each(|hint| self.notifier.tell(hint));
        report.outputs.extend(self.past.outputs);
        Report { source_failed: self.past.source_failed, state_failed: self.past.state_failed, ..report }
    }

    pub(crate) fn inspect(&self, host: &impl Host) -> Inspection {
        let stopping = matches!(self.phase, RunPhase::Stopping | RunPhase::ReloadingToStop(_));
        let mut report = Report { stages: host.shared_stages(), stopping, ..Report::default() };
        self.pipelines.iter().for_each(|pipeline| pipeline.describe(&mut report));
        let current = Current {
            pipelines: self.pipelines.iter().map(|pipeline| pipeline.live().clone()).collect(),
            ports: self.pipelines.iter().flat_map(RunningPipeline::ports).collect(),
        };
        Inspection { report, current }
    }
}

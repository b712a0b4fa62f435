//! All the pipelines of a run, through its reloads and to its end: a state machine that the watcher drives.
//!
//! ```text
//!           a reload                     the last of the old pipelines has finished
//! Running ───────────► Reloading ─────────────────────────────────────────────────────────► Running
//!    │                     │ a stop
//!    │ a stop              ▼
//!    ▼              ReloadingToStop
//! Stopping ◄───────────────┘ each new pipeline is stopped as soon as it starts
//! ```
//!
//! Each new pipeline starts when the old ones that it has anything in common with have finished. So one whose output
//! hangs keeps no other waiting. A reload that has begun is always finished, because what its old pipelines leave
//! undelivered is safe only once their successors have it. The run ends when all pipelines have finished and no reload
//! is under way.

use super::descriptors::DescriptorShares;
use super::host::Host;
use super::live::{LiveOutput, LivePipeline};
use super::mailbox::{Command, Detail, Event, Inspection, Mailbox, Message, PipelineId};
use super::pipeline::{RunningPipeline, SharedSetup};
use super::prepare::Prepared;
use super::reload::{Current, have_anything_in_common};
use crate::base::clock::{Now, SECOND, Tick, earliest};
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::report::Report;
use crossbeam_channel::Sender;
use mio::Token;
use std::sync::Arc;

/// A reload that takes longer than this is worth a notice.
const SLOW_RELOAD: i64 = 2 * SECOND;

struct Reload {
    /// The pipelines that have not started yet.
    waiting: Vec<Waiting>,
    /// All the new pipelines, in order.
    next: Vec<Arc<LivePipeline>>,
    shared: SharedSetup,
    /// The old pipelines have ids up to this one.
    last_old_id: PipelineId,
    /// When to say what it is waiting for, unless that has been said.
    notice_at: Option<Tick>,
    /// It hears when all the new pipelines run.
    done: Sender<()>,
}

struct Waiting {
    prepared: Prepared,
    predecessor: Option<PipelineId>,
    /// The old pipelines that must finish first. Its predecessor is among them.
    awaited: Vec<PipelineId>,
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
        let shared = supervisor.shared_setup(&prepared, host);
        prepared.into_iter().try_for_each(|prepared| supervisor.start_pipeline(prepared, None, &shared, host))?;
        Ok(supervisor)
    }

    fn shared_setup(&self, next: &[Prepared], host: &mut impl Host) -> SharedSetup {
        let descriptors =
            DescriptorShares::new(host.descriptor_limit(), next.iter().map(|prepared| &*prepared.live.plan));
        host.sockets().most_clients = descriptors.clients;
        SharedSetup {
            mailbox: self.mailbox.clone(),
            notifier: self.notifier.clone(),
            state_dirs: next.iter().filter_map(|prepared| prepared.live.plan.absolute_state_dir()).collect(),
            descriptors,
        }
    }

    fn start_pipeline(
        &mut self,
        prepared: Prepared,
        predecessor: Option<RunningPipeline>,
        shared: &SharedSetup,
        host: &mut impl Host,
    ) -> Result<(), Error> {
        self.last_id += 1;
        self.pipelines.push(RunningPipeline::start(self.last_id, prepared, predecessor, shared, host)?);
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
            Message::Command(Command::Inspect(detail, reply)) => {
                // The asker may have given up waiting.
                let _ = reply.send(self.inspect(detail, host));
            }
            Message::Command(Command::Reload(next, done)) => self.begin_reload(next, done, host, now),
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
    fn begin_reload(&mut self, next: Vec<Prepared>, done: Sender<()>, host: &mut impl Host, now: Now) {
        if !matches!(self.phase, RunPhase::Running) {
            return;
        }
        for (index, pipeline) in self.pipelines.iter_mut().enumerate() {
            match next.iter().find(|next| next.predecessor.is_some_and(|relation| relation.index == index)) {
                Some(successor) => pipeline.hand_over(successor, host.sockets(), now),
                None => pipeline.coordinator().stop(now),
            }
        }
        let (shared, lives) =
            (self.shared_setup(&next, host), next.iter().map(|prepared| prepared.live.clone()).collect());
        let waiting = next.into_iter().map(|prepared| {
            let predecessor = prepared.predecessor.map(|relation| self.pipelines[relation.index].id());
            let related =
                self.pipelines.iter().filter(|old| have_anything_in_common(&old.live().plan, &prepared.live.plan));
            Waiting { awaited: related.map(RunningPipeline::id).chain(predecessor).collect(), predecessor, prepared }
        });
        let (waiting, notice_at) = (waiting.collect(), Some(now.tick + SLOW_RELOAD));
        self.phase =
            RunPhase::Reloading(Reload { waiting, next: lives, shared, last_old_id: self.last_id, notice_at, done });
    }

    /// Does all that is due, and hands out as many jobs as the scanners have room for.
    pub(crate) fn advance(&mut self, host: &mut impl Host, mut now: Now) -> Result<(), Error> {
        loop {
            self.pipelines.iter_mut().try_for_each(|pipeline| pipeline.advance(host, now))?;
            self.hand_out_jobs(host, now);
            self.pipelines.iter_mut().for_each(|pipeline| pipeline.end_round(now));
            let last_id = self.last_id;
            match std::mem::replace(&mut self.phase, RunPhase::Running) {
                RunPhase::Reloading(reload) => {
                    self.phase = self.advance_reload(reload, host, now)?.map_or(RunPhase::Running, RunPhase::Reloading);
                }
                RunPhase::ReloadingToStop(reload) => {
                    self.phase =
                        self.advance_reload(reload, host, now)?.map_or(RunPhase::Stopping, RunPhase::ReloadingToStop);
                    self.stop(host.now());
                }
                phase @ (RunPhase::Running | RunPhase::Stopping) => self.phase = phase,
            }
            if self.last_id == last_id {
                return Ok(());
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

    /// Replaces the pipelines that can be replaced by now. Gives the reload back unless it is over.
    fn advance_reload(&mut self, mut reload: Reload, host: &mut impl Host, now: Now) -> Result<Option<Reload>, Error> {
        let is_old = |pipeline: &&RunningPipeline| pipeline.id() <= reload.last_old_id;
        let old = || self.pipelines.iter().filter(is_old);
        let unfinished: Vec<PipelineId> = old().filter(|old| !old.is_finished()).map(RunningPipeline::id).collect();
        let has_successor = |id| reload.waiting.iter().any(|waiting| waiting.predecessor == Some(id));
        let removed: Vec<_> =
            old().map(RunningPipeline::id).filter(|id| !unfinished.contains(id) && !has_successor(*id)).collect();
        for id in removed {
            self.retire(id, &reload.next, host)?;
        }
        let can_start = |waiting: &mut Waiting| !waiting.awaited.iter().any(|id| unfinished.contains(id));
        for Waiting { prepared, predecessor, .. } in reload.waiting.extract_if(.., can_start).collect::<Vec<_>>() {
            let predecessor = predecessor.map(|id| self.retire(id, &reload.next, host)).transpose()?;
            self.start_pipeline(prepared, predecessor, &reload.shared, host)?;
        }
        if unfinished.is_empty() {
            self.pipelines
                .sort_by_key(|pipeline| reload.next.iter().position(|live| Arc::ptr_eq(live, pipeline.live())));
            // The asker may be gone.
            let _ = reload.done.send(());
            return Ok(None);
        }
        if reload.notice_at.take_if(|due| *due <= now.tick).is_some() {
            for old in self.pipelines.iter_mut().filter(|pipeline| unfinished.contains(&pipeline.id())) {
                let pipeline = old.live().plan.name.clone();
                for output in old.coordinator().unanswered_outputs() {
                    self.notifier.tell(Notice::ReloadWaits { pipeline: pipeline.clone(), output: output.to_owned() });
                }
            }
        }
        Ok(Some(reload))
    }

    /// Ends an old pipeline that has finished, and keeps the counts of its outputs that are not among the `next`.
    fn retire(
        &mut self,
        id: PipelineId,
        next: &[Arc<LivePipeline>],
        host: &mut impl Host,
    ) -> Result<RunningPipeline, Error> {
        let place = self.pipelines.iter().position(|pipeline| pipeline.id() == id).expect("a pipeline is retired once");
        let mut old = self.pipelines.remove(place);
        // What failed is forgotten, since the new pipelines open the sources and save the state anew.
        old.end(&mut Report::default(), host)?;
        let goes_on = |old: &LiveOutput| {
            next.iter().flat_map(|live| &live.outputs).any(|new| Arc::ptr_eq(&new.state.counters, &old.state.counters))
        };
        let removed = old.live().outputs.iter().filter(|output| !goes_on(output));
        self.past.outputs.extend(removed.map(|output| output.report(&old.live().plan.name)));
        Ok(old)
    }

    /// What a save of the first pipeline would hold if it were whole.
    #[cfg(test)]
    pub(crate) fn stored_state(&self) -> crate::state::checkpoint::snapshot::Snapshot {
        self.pipelines[0].stored_state()
    }

    /// When [`Self::advance`] will next have something to do, unless a message or an event comes first.
    pub(crate) fn deadline(&self, now: Now) -> Option<Tick> {
        let of_reload = match &self.phase {
            RunPhase::Reloading(reload) | RunPhase::ReloadingToStop(reload) => reload.notice_at,
            RunPhase::Running | RunPhase::Stopping => None,
        };
        self.pipelines.iter().map(|pipeline| pipeline.deadline(now)).fold(of_reload, earliest)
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
        let lists_files = self.pipelines.iter().any(|pipeline| pipeline.live().plan.settings.last_report_lists_files);
        let mut report = self.inspect(if lists_files { Detail::EachFile } else { Detail::Summary }, host).report;
        let queries = self.pipelines.iter().flat_map(|pipeline| pipeline.live().plan.queries());
        queries.flat_map(|query| query.take_hints()).for_each(|hint| self.notifier.tell(hint));
        report.outputs.extend(self.past.outputs);
        Report { source_failed: self.past.source_failed, state_failed: self.past.state_failed, ..report }
    }

    pub(crate) fn inspect(&self, detail: Detail, host: &impl Host) -> Inspection {
        let stopping = matches!(self.phase, RunPhase::Stopping | RunPhase::ReloadingToStop(_));
        let mut report = Report { stages: host.shared_stages(), stopping, ..Report::default() };
        self.pipelines.iter().for_each(|pipeline| pipeline.describe(detail, &mut report));
        let current = Current {
            pipelines: self.pipelines.iter().map(|pipeline| pipeline.live().clone()).collect(),
            ports: self.pipelines.iter().flat_map(RunningPipeline::ports).collect(),
        };
        Inspection { report, current }
    }
}

//! One pipeline as the watcher keeps it: its coordinator and its spools, from its start to its successor's.

use super::catalog::Reachability;
use super::coordinator::{Coordinator, Reader};
use super::descriptors::DescriptorShares;
use super::hangs::HangWatch;
use super::host::{CheckpointTask, Host, PipeTask, Worker};
use super::live::{LiveOutput, LivePipeline};
use super::mailbox::{Detail, Event, Mailbox, PipelineId};
use super::prepare::{OpenedState, Prepared};
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{Now, Tick, earliest, nanoseconds};
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::report::{Report, StageReport};
use crate::base::sync::OnceFlag;
use crate::input::InputPlan;
use crate::input::files::rotation::Rotation;
use crate::input::files::tracker::task::TrackerStart;
use crate::input::files::tracker::{Tracker, TrackerPlan};
use crate::input::kubernetes::Pods;
use crate::input::spool_input::{DeliveryStatus, SpoolInput};
use crate::net::server::port::{Port, Sockets};
use crate::record::origin::Origin;
use crate::state::checkpoint::store::{Recovered, Save, Store};
use crate::state::disk::Disk;
use crate::state::spool::RecoveredSpool;
use crossbeam_channel::{Sender, bounded, unbounded};
use mio::Token;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// What the pipelines of one start or reload have in common.
pub(super) struct SharedSetup {
    pub(super) mailbox: Mailbox,
    pub(super) notifier: Notifier,
    /// No pipeline reads the state of any.
    pub(super) state_dirs: Vec<PathBuf>,
    pub(super) descriptors: DescriptorShares,
}

/// A state directory that is in use. It passes from a pipeline to its successor.
#[derive(Clone)]
struct StateDirectory {
    disk: Arc<dyn Disk>,
    store: Arc<Mutex<Store>>,
}

pub(super) struct RunningPipeline {
    id: PipelineId,
    live: Arc<LivePipeline>,
    coordinator: Coordinator,
    /// A spool's place in this list gives its [`SourceId`].
    spools: Vec<SpoolInput>,
    state: Option<StateDirectory>,
    /// The way to the thread that saves checkpoints, until the pipeline has ended.
    saves: Option<Sender<Save>>,
    hangs: HangWatch,
    notifier: Notifier,
    pipes_must_stop: Arc<OnceFlag>,
}

impl RunningPipeline {
    /// `predecessor` has ended.
    pub(super) fn start(
        id: PipelineId,
        prepared: Prepared,
        mut predecessor: Option<Self>,
        shared: &SharedSetup,
        host: &mut impl Host,
    ) -> Result<Self, Error> {
        let Prepared { live, predecessor: relation, state: opened, ports } = prepared;
        let (mut state, mut recovered, recovered_spools) = match opened {
            Some(OpenedState { disk, store, recovered, spools }) => {
                (Some(StateDirectory { disk, store: Arc::new(Mutex::new(store)) }), recovered, spools)
            }
            None => (None, Recovered::Fresh, Vec::new()),
        };
        let mut spools = Vec::new();
        if let Some(predecessor) = predecessor.as_mut().filter(|_| matches!(recovered, Recovered::Fresh)) {
            recovered = Recovered::Saved(predecessor.coordinator.snapshot(Reader::Successor));
            if relation.is_some_and(|relation| relation.shares_state) {
                state = predecessor.state.take();
                spools = std::mem::take(&mut predecessor.spools);
            }
        }
        let mut tracker = new_tracker(&live, shared, host);
        let coordinator = Coordinator::new(live.clone(), &mut tracker, recovered, shared.notifier.clone(), host.now());
        if let Some(predecessor) = predecessor.as_ref().filter(|_| !live.plan.patterns.is_empty()) {
            live.handles.inherit(&predecessor.live.handles);
        }
        let mut pipeline = Self {
            id,
            live,
            coordinator,
            spools,
            state,
            saves: None,
            hangs: HangWatch::default(),
            notifier: shared.notifier.clone(),
            pipes_must_stop: Arc::default(),
        };
        pipeline.start_tracker(tracker, shared, host)?;
        pipeline.start_workers(shared, host)?;
        pipeline.start_spools(recovered_spools, ports, shared, host)?;
        Ok(pipeline)
    }

    fn start_tracker(&mut self, tracker: Tracker, shared: &SharedSetup, host: &mut impl Host) -> Result<(), Error> {
        let dormant = self.coordinator.dormant_files();
        if self.live.plan.patterns.is_empty() && dormant.is_empty() {
            return Ok(());
        }
        // It has no bound of its own: a lane has one request out at a time, apart from those that answer a job.
        let (sender, requests) = unbounded();
        let mailbox = shared.mailbox.for_pipeline(self.id);
        let tell = Box::new(move |news| mailbox.interrupt(Event::Tracked(Box::new(news))));
        let wake = host.start_tracker(&self.live, TrackerStart { tracker, dormant, requests, tell })?;
        self.coordinator.connect_tracker(sender, wake);
        Ok(())
    }

    fn start_workers(&mut self, shared: &SharedSetup, host: &mut impl Host) -> Result<(), Error> {
        let (plan, mailbox) = (&self.live.plan, shared.mailbox.for_pipeline(self.id));
        self.live.outputs.iter().for_each(|output| output.state.counters.failing.store(false, Relaxed));
        host.start_outputs(self.id, &self.live, &self.coordinator.resumptions(), &mailbox)?;
        if let Some(state) = &self.state {
            let (sender, saves) = bounded(1);
            self.saves = Some(sender);
            let task = CheckpointTask { store: state.store.clone(), saves, mailbox: mailbox.clone() };
            host.start_worker(self.id, Worker::Checkpoints(task))?;
        } else if plan.follow && !plan.patterns.is_empty() && plan.outputs.iter().any(|output| output.wants_checkpoint)
        {
            shared.notifier.tell(Notice::NoCheckpoints);
        }
        if let Some(task) = self.live.pods.as_ref().and_then(Pods::take_task) {
            host.start_worker(self.id, Worker::Pods(task))?;
        }
        let mut has_read_stdin = false;
        for pipe in plan.pipes() {
            if pipe.is_stdin() && std::mem::replace(&mut has_read_stdin, true) {
                continue;
            }
            if pipe.is_stdin() && !plan.is_live {
                // This run will end by itself, but an output that is down would keep it from getting there.
                self.live.outputs.iter().for_each(|output| output.state.orders.limit_patience(plan.settings.retry_for));
            }
            self.coordinator.add_pipe(pipe.source_id(), Arc::new(pipe.origin(plan.inputs.len())));
            let task = PipeTask {
                pipe: pipe.clone(),
                block_size: plan.outputs.iter().map(|output| output.job_memory / 4).min().unwrap_or(0),
                must_stop: self.pipes_must_stop.clone(),
                mailbox: mailbox.clone(),
            };
            host.start_worker(self.id, Worker::Pipe(task))?;
        }
        Ok(())
    }

    fn start_spools(
        &mut self,
        mut recovered: Vec<RecoveredSpool>,
        ports: Vec<Option<Arc<Port>>>,
        shared: &SharedSetup,
        host: &mut impl Host,
    ) -> Result<(), Error> {
        let (plan, now) = (self.live.plan.clone(), host.now().tick);
        recovered.retain(|spool| !spool.segments.is_empty() || spool.cursor.is_some());
        let wanted = plan.inputs.iter().filter_map(InputPlan::spool_name);
        let empty = wanted.map(|name| RecoveredSpool { name: name.to_owned(), segments: Vec::new(), cursor: None });
        for spool in recovered.into_iter().chain(empty) {
            if self.spools.iter().any(|known| known.name() == spool.name) {
                continue;
            }
            let (mailbox, disk) = (shared.mailbox.clone(), self.state.as_ref().map(|state| state.disk.clone()));
            let (ordinal, wake) = (self.spools.len() as u64, Arc::new(move || mailbox.wake()));
            let origin = Origin::of_spool(&spool.name, ordinal).in_dialect(plan.dialect_of_spool(&spool.name));
            let (input, task) = SpoolInput::new(spool, origin, disk, plan.spool_caps, wake, shared.notifier.clone());
            self.spools.push(input);
            host.start_worker(self.id, Worker::Spool(task))?;
        }
        for (listener, port) in plan.listeners().zip(ports) {
            if port.is_some() {
                self.coordinator.add_producer(&listener.name);
            }
            self.spool_named(&listener.name).listen(listener.clone(), port, host.sockets(), now);
        }
        for puller in plan.pullers() {
            self.coordinator.add_producer(&puller.name);
            if let Some(task) = self.spool_named(&puller.name).pull(puller) {
                host.start_worker(self.id, Worker::Puller(task))?;
            }
        }
        for (index, input) in self.spools.iter_mut().enumerate() {
            input.set_caps(plan.spool_caps);
            self.coordinator.sync_spool(SourceId::of_spool(index), input.spool(), now);
            self.coordinator.note_orphans(SourceId::of_spool(index), input.spool());
        }
        Ok(())
    }

    fn spool_named(&mut self, name: &str) -> &mut SpoolInput {
        self.spools.iter_mut().find(|spool| spool.name() == name).expect("each input that needs a spool has one")
    }

    pub(super) fn id(&self) -> PipelineId {
        self.id
    }

    pub(super) fn live(&self) -> &Arc<LivePipeline> {
        &self.live
    }

    /// What a save would hold if it were whole.
    #[cfg(test)]
    pub(super) fn stored_state(&self) -> crate::state::checkpoint::snapshot::Snapshot {
        self.coordinator.snapshot(Reader::NextRun)
    }

    pub(super) fn coordinator(&mut self) -> &mut Coordinator {
        &mut self.coordinator
    }

    /// The bound ports, each with the name of its listener.
    pub(super) fn ports(&self) -> impl Iterator<Item = (String, Arc<Port>)> {
        self.spools.iter().filter_map(|spool| Some((spool.name().to_owned(), spool.port()?.clone())))
    }

    pub(super) fn handle_ready(&mut self, token: Token, now: Tick) {
        self.spools.iter_mut().for_each(|spool| spool.handle_ready(token, now));
    }

    /// Stops for a reload, in which `successor` takes over.
    pub(super) fn hand_over(&mut self, successor: &Prepared, sockets: &mut Sockets, now: Now) {
        // What is only in memory can't be left to a pipeline with other spools.
        if !successor.predecessor.is_some_and(|relation| relation.shares_state) && !self.spools.is_empty() {
            return self.coordinator.stop(now);
        }
        self.coordinator.hand_over(now);
        let deadline = self.closing_deadline(now);
        for (index, input) in self.spools.iter_mut().enumerate() {
            if !successor.live.plan.fills_spool(input.name()) {
                input.close(deadline, sockets, now);
            }
            self.coordinator.sync_spool(SourceId::of_spool(index), input.spool(), now.tick);
        }
    }

    /// The rest of the drain time is for the outputs.
    fn closing_deadline(&self, now: Now) -> Tick {
        now.tick.saturating_add(self.live.drain_timeout() / 2)
    }

    /// Does what is due, apart from handing out jobs.
    pub(super) fn advance(&mut self, host: &mut impl Host, now: Now) -> Result<(), Error> {
        let hung = self.hangs.hangs();
        if self.hangs.check(&self.live.calls, &self.live.plan.name, &self.notifier, now.tick) && self.hangs.hangs() {
            host.relieve_scanners(self.id)?;
        }
        if self.hangs.hangs() != hung {
            self.coordinator.set_reachability(if hung { Reachability::Answers } else { Reachability::Hangs });
        }
        self.coordinator.advance(now);
        self.advance_spools(host.sockets(), now);
        Ok(())
    }

    fn advance_spools(&mut self, sockets: &mut Sockets, now: Now) {
        let (deadline, has_successor) = (self.closing_deadline(now), self.coordinator.has_successor());
        let is_failing = self.live.outputs.iter().any(|output| output.state.counters.failing.load(Relaxed));
        let is_provisional = self.coordinator.is_delivery_provisional();
        for (index, input) in self.spools.iter_mut().enumerate() {
            let source = SourceId::of_spool(index);
            if self.coordinator.takes_no_more_input() && !has_successor {
                input.close(deadline, sockets, now);
            }
            let delivered = |segment| self.coordinator.delivered(source, segment);
            if input.advance(&DeliveryStatus { delivered: &delivered, is_failing, is_provisional }, sockets, now) {
                input.count_lost(self.coordinator.report_orphans(source, input.spool()));
                // What a spool gets during a reload is for the successor to read.
                if !has_successor {
                    self.coordinator.sync_spool(source, input.spool(), now.tick);
                }
            }
            for notice in input.take_puller_notices() {
                if let Notice::EntriesLost { records, .. } = notice {
                    self.live.outputs.iter().for_each(|output| output.state.counters.lost.add(records));
                }
                self.notifier.tell(notice);
            }
            if let Some(result) = input.take_puller_end() {
                self.coordinator.handle_producer_end(input.name(), result);
            }
        }
    }

    /// Follows the handing out of jobs, which may have shown that there are no more.
    pub(super) fn end_round(&mut self, now: Now) {
        if !self.coordinator.has_open_pipes() {
            self.pipes_must_stop.raise();
        }
        // The coordinator has one save under way at most, so this never waits.
        if let Some((save, saves)) = self.coordinator.poll_save(now).zip(self.saves.as_ref()) {
            let _ = saves.send(save);
        }
        if self.coordinator.is_finished() && !self.coordinator.has_successor() {
            let deadline = self.closing_deadline(now);
            self.spools.iter_mut().for_each(|spool| spool.part(deadline));
        }
    }

    pub(super) fn deadline(&self, now: Now) -> Option<Tick> {
        self.spools
            .iter()
            .map(|spool| spool.deadline(now.tick))
            .fold(earliest(self.coordinator.deadline(now), self.hangs.deadline()), earliest)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.coordinator.is_finished()
            && (self.coordinator.has_successor() || self.spools.iter().all(SpoolInput::is_at_rest))
    }

    /// Waits for the threads of a finished pipeline, and notes in `report` what failed.
    pub(super) fn end(&mut self, report: &mut Report, host: &mut impl Host) -> Result<(), Error> {
        self.coordinator.conclude(report);
        let plan = &self.live.plan;
        report.source_failed |=
            self.spools.iter().any(|spool| plan.fills_spool(spool.name()) && spool.was_never_bound());
        self.saves = None;
        host.finish(self.id)
    }

    pub(super) fn describe(&self, detail: Detail, report: &mut Report) {
        let plan = &self.live.plan;
        self.coordinator.describe(detail, report);
        let stage = |stage, owner: &str, threads, busy| StageReport {
            stage,
            owner: Some((plan.name.clone(), owner.to_owned())),
            threads,
            busy,
        };
        for spool in self.spools.iter().filter(|spool| spool.is_in_use() || plan.fills_spool(spool.name())) {
            report.listeners.push(spool.report(&plan.name));
            report.stages.push(stage("spool", spool.name(), 1, spool.busy()));
        }
        for LiveOutput { plan, state, flow, .. } in self.live.outputs.iter().map(|output| &**output) {
            report.stages.push(stage("encoder", &plan.name, plan.encoders, state.counters.encoding.total()));
            report.stages.push(stage("writer", &plan.name, flow.writers(), state.counters.writing.total()));
        }
    }
}

fn new_tracker(live: &LivePipeline, shared: &SharedSetup, host: &impl Host) -> Tracker {
    let plan = &live.plan;
    let tracker_plan = TrackerPlan {
        patterns: plan.patterns.clone(),
        follow: plan.follow,
        waits: plan.follow && plan.wait_for_paths,
        rotation: if plan.follow || plan.state_dir.is_some() { Rotation::Followed } else { Rotation::Ignored },
        max_open: shared.descriptors.files,
        audit_interval: plan.settings.rescan_interval.map(nanoseconds),
        reading_pause: plan.outputs.iter().map(|output| output.delays.reading_pause).min().unwrap_or(0),
        max_deleted: plan.settings.max_deleted,
        since: plan
            .window
            .as_ref()
            .map(|window| window.start)
            .filter(|&since| since > i64::MIN && plan.state_dir.is_none()),
        own_files: live.outputs.iter().filter_map(|output| output.endpoint.own_file()).collect(),
        pods: live.pods.clone(),
        state_directories: shared.state_dirs.clone(),
    };
    Tracker::new(
        host.file_system(live),
        Arc::new(tracker_plan),
        live.handles.clone(),
        shared.notifier.clone(),
        fastrand::u64(..),
    )
}

/// After an error, writers must not go on retrying.
impl Drop for RunningPipeline {
    fn drop(&mut self) {
        self.pipes_must_stop.raise();
        self.live.outputs.iter().for_each(|output| output.abandon());
    }
}

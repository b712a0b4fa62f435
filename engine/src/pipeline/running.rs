//! One pipeline as the watcher keeps it, from its start to what it leaves for its heir.

use super::coordinator::Coordinator;
use super::mailbox::{Event, Mailbox, PipelineId};
use super::plan::Plan;
use super::prepare::{Prepared, State};
use super::stages::{Assignment, Downstream, Stages, Threads, join};
use crate::Error;
use crate::clock::{Now, Tick, earliest};
use crate::counters::Flag;
use crate::description::{Output, Target};
use crate::notice::Notice;
use crate::report::{Report, StageReport};
use crate::source::SourceId;
use crate::source::fs::OsFileSystem;
use crate::source::net::inlet::{Inlet, Outlook};
use crate::source::net::port::Sockets;
use crate::source::origin::Origin;
use crate::source::tracker::{Tracker, Tracking};
use crate::state::snapshot::Snapshot;
use crate::state::spool::{self, Spool};
use crate::state::store::{Recovered, StateDirectory, Store};
use crossbeam_channel::Sender;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

/// What the pipelines of a run start with.
pub(super) struct Site<'a> {
    pub(super) stages: &'a mut Stages,
    pub(super) sockets: &'a mut Sockets,
    pub(super) mailbox: &'a Mailbox,
    pub(super) state_dirs: Vec<PathBuf>,
    pub(super) max_open: usize,
    pub(super) now: Now,
}

pub(super) struct Running {
    pub(super) id: PipelineId,
    pub(super) plan: Arc<Plan>,
    pub(super) coordinator: Coordinator,
    pub(super) inlets: Vec<Inlet>,
    /// A reload takes its inlets over, so they stay open.
    inlets_have_heir: bool,
    pub(super) wants_file_events: bool,
    /// `None` once its threads have ended.
    downstream: Option<Arc<Downstream>>,
    threads: Threads,
    store: Option<(Sender<Snapshot>, JoinHandle<Store<StateDirectory>>)>,
    streams_stopped: Arc<Flag>,
    /// Nothing can interrupt a read, so only those that come to their stream's end are joined.
    readers: HashMap<SourceId, JoinHandle<()>>,
}

/// A pipeline whose threads have ended.
pub(super) struct Ended {
    pub(super) pipeline: Running,
    store: Option<Store<StateDirectory>>,
}

fn spool_source(index: usize) -> SourceId {
    SourceId { input: u32::MAX, serial: index as u64 }
}

impl Running {
    pub(super) fn start(
        id: PipelineId,
        prepared: Prepared,
        mut earlier: Option<Ended>,
        site: &mut Site<'_>,
    ) -> Result<Self, Error> {
        let Prepared { plan, patterns, streams, inherits_state, state, ports, own_files, .. } = prepared;
        let (mailbox, notifier, now) = (site.mailbox.for_pipeline(id), site.stages.notifier.clone(), site.now);
        let (mut store, mut recovered, segments) = match state {
            Some(State { store, recovered, segments }) => (Some(store), recovered, segments),
            None => (None, Recovered::Fresh, Vec::new()),
        };
        let mut inlets = Vec::new();
        if let Some(earlier) = earlier.as_mut().filter(|_| matches!(recovered, Recovered::Fresh)) {
            recovered = Recovered::Saved(earlier.pipeline.coordinator.bequeath());
            if inherits_state {
                (store, inlets) = (earlier.store.take(), std::mem::take(&mut earlier.pipeline.inlets));
            }
        }
        let follows_files = plan.follow && !patterns.is_empty();
        let wants_checkpoint =
            |output: &Output| output.checkpoint && !matches!(output.target, Target::Stdout | Target::Null);
        if follows_files && store.is_none() && plan.pipeline.outputs.iter().any(wants_checkpoint) {
            notifier.tell(Notice::NoCheckpoints);
        }
        let tracking = Tracking {
            patterns,
            follow: plan.follow,
            waits: plan.follow && plan.pipeline.wait_for_paths,
            rotation: plan.follow || store.is_some(),
            max_open: site.max_open,
            max_deleted: plan.settings.max_deleted,
            own_files,
            excluded_directories: site.state_dirs.clone(),
        };
        let tracker = Tracker::new(Arc::new(OsFileSystem), Arc::new(tracking), notifier.clone(), fastrand::u64(..));
        let mut coordinator = Coordinator::new(plan.clone(), tracker, recovered, notifier, now);
        earlier.iter_mut().for_each(|old| coordinator.tracker.inherit_files(&mut old.pipeline.coordinator.tracker));
        coordinator.listens = ports.iter().any(Option::is_some);

        let (downstream, threads) = site.stages.start_outputs(&plan, &mailbox)?;
        let mut running = Self {
            id,
            wants_file_events: follows_files && !plan.pipeline.poll,
            plan: plan.clone(),
            coordinator,
            inlets,
            inlets_have_heir: false,
            downstream: Some(downstream),
            threads,
            store: store.map(|store| site.stages.start_store(store, mailbox.clone())).transpose()?,
            streams_stopped: Arc::default(),
            readers: HashMap::new(),
        };
        for source in streams {
            let (origin, reader) =
                site.stages.start_stream(&plan, source, running.streams_stopped.clone(), mailbox.clone())?;
            running.coordinator.add_stream(source, origin);
            running.readers.insert(source, reader);
        }
        for (name, segment) in segments {
            running.inlet(&name, site)?.spool.update(segment);
        }
        for (terms, port) in plan.listeners.iter().zip(ports) {
            running.inlet(&terms.name, site)?.open(terms.clone(), port, site.sockets, now.tick);
        }
        running.inlets.iter_mut().for_each(|inlet| inlet.spool.caps = plan.spool_caps);
        running.sync_spools(now.tick);
        for (index, inlet) in running.inlets.iter().enumerate() {
            running.coordinator.note_orphans(spool_source(index), &inlet.spool);
        }
        Ok(running)
    }

    /// The inlet of this name, which is made if need be.
    fn inlet(&mut self, name: &str, site: &mut Site<'_>) -> Result<&mut Inlet, Error> {
        if let Some(known) = self.inlets.iter().position(|inlet| inlet.name == name) {
            return Ok(&mut self.inlets[known]);
        }
        let (number, caps) = (self.inlets.len(), self.plan.spool_caps);
        let origin = Arc::new(Origin::of_listener(name, number as u64));
        let spool = Spool { origin, segments: Default::default(), caps, is_open: false };
        let directory = self.plan.pipeline.state_dir.as_ref().map(|state_dir| spool::directory(state_dir, name));
        let (inlet, work) =
            Inlet::new(name.to_owned(), spool, directory, site.mailbox.clone(), site.stages.notifier.clone());
        // It is idle by the time that its inlet is dropped, so nothing needs to wait for it.
        site.stages.spawner.spawn(format!("spool-{number}"), work)?;
        Ok(self.inlets.push_mut(inlet))
    }

    fn listens_on(&self, inlet: &Inlet) -> bool {
        self.plan.listeners.iter().any(|terms| terms.name == inlet.name)
    }

    fn sync_spools(&mut self, now: Tick) {
        for (index, inlet) in self.inlets.iter().enumerate() {
            self.coordinator.sync_spool(spool_source(index), &inlet.spool, now);
        }
    }

    /// Stops for a reload, in which `heir` takes over.
    pub(super) fn hand_over(&mut self, heir: &Prepared, sockets: &mut Sockets, now: Now) {
        // What is only in memory can't be left to a pipeline with other spools.
        if !heir.inherits_state && !self.inlets.is_empty() {
            return self.coordinator.on_event(Event::Stop, now);
        }
        self.coordinator.hand_over(now);
        self.inlets_have_heir = true;
        let deadline = self.closing_deadline(now);
        for inlet in &mut self.inlets {
            if heir.plan.listeners.iter().all(|terms| terms.name != inlet.name) {
                inlet.close(deadline, sockets, now);
            }
        }
        self.sync_spools(now.tick);
    }

    /// The rest of the drain time is for the outputs.
    fn closing_deadline(&self, now: Now) -> Tick {
        now.tick.saturating_add(self.plan.drain_timeout() / 2)
    }

    pub(super) fn serve_inlets(&mut self, sockets: &mut Sockets, now: Now) {
        let closes = self.coordinator.is_ending() && !self.inlets_have_heir;
        let deadline = self.closing_deadline(now);
        let is_failing = self.plan.outputs.iter().any(|output| output.counters.failing.load(Relaxed));
        for (index, inlet) in self.inlets.iter_mut().enumerate() {
            if closes {
                inlet.close(deadline, sockets, now);
            }
            let delivered = |segment| self.coordinator.delivered(spool_source(index), segment);
            if inlet.turn(&Outlook { delivered: &delivered, is_failing }, sockets, now) {
                inlet.bytes_lost += self.coordinator.report_orphans(spool_source(index), &inlet.spool);
                if !self.inlets_have_heir {
                    self.coordinator.sync_spool(spool_source(index), &inlet.spool, now.tick);
                }
            }
        }
    }

    pub(super) fn on_event(&mut self, event: Event, now: Now) {
        if let Event::StreamEnded { source, .. } = &event {
            self.threads.extend(self.readers.remove(source).map(|reader| (None, reader)));
        }
        self.coordinator.on_event(event, now);
    }

    pub(super) fn next_job(&mut self, now: Now) -> Option<Assignment> {
        let job = self.coordinator.next_job(now)?;
        Some((self.downstream.clone()?, job))
    }

    /// Follows the handing out of jobs.
    pub(super) fn save_if_due(&mut self, now: Now) {
        if !self.coordinator.has_open_streams() {
            self.streams_stopped.raise();
        }
        // The coordinator has one save under way at most, so this never waits.
        if let Some((snapshot, (snapshots, _))) = self.coordinator.next_snapshot(now).zip(self.store.as_ref()) {
            let _ = snapshots.send(snapshot);
        }
    }

    pub(super) fn deadline(&self, now: Now) -> Option<Tick> {
        self.inlets.iter().map(|inlet| inlet.deadline(now.tick)).fold(self.coordinator.deadline(now), earliest)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.coordinator.is_finished() && (self.inlets_have_heir || self.inlets.iter().all(Inlet::is_at_rest))
    }

    /// Waits for the threads of a finished pipeline, and notes in `report` what failed.
    pub(super) fn end(mut self, report: &mut Report) -> Result<Ended, Error> {
        report.state_failed |= self.coordinator.conclude();
        report.source_failed |= self.coordinator.stream_failed
            || self.coordinator.tracker.has_failed_source()
            || self.inlets.iter().any(|inlet| self.listens_on(inlet) && inlet.never_opened());
        self.downstream = None;
        for (output, thread) in std::mem::take(&mut self.threads) {
            // Nothing can interrupt a write to a full pipe, so an abandoned output's threads are not waited for.
            if output.is_none_or(|output| !self.plan.outputs[output].control.is_abandoned()) {
                join(thread)?;
            }
        }
        let store = self.store.take().map(|(_, thread)| thread).map(join).transpose()?;
        Ok(Ended { pipeline: self, store })
    }

    pub(super) fn describe(&self, report: &mut Report) {
        let pipeline = &self.plan.pipeline.name;
        self.coordinator.describe(report);
        let stage = |stage, owner: &String, threads, busy| StageReport {
            stage,
            owner: Some((pipeline.clone(), owner.clone())),
            threads,
            busy,
        };
        for inlet in self.inlets.iter().filter(|inlet| inlet.is_in_use() || self.listens_on(inlet)) {
            report.listeners.push(inlet.report(pipeline));
            report.stages.push(stage("spool", &inlet.name, 1, inlet.busy.total()));
        }
        for output in &self.plan.outputs {
            let counters = &output.counters;
            report.stages.push(stage("encoder", &output.name, output.encoders, counters.encoding.total()));
            report.stages.push(stage("writer", &output.name, output.writers(), counters.writing.total()));
        }
    }
}

/// After an error, writers must not go on retrying.
impl Drop for Running {
    fn drop(&mut self) {
        self.streams_stopped.raise();
        self.plan.outputs.iter().for_each(|output| output.abandon());
        // Its thread holds the lock on the state directory, which the caller may want again at once.
        let thread = self.store.take().map(|(_, thread)| thread);
        drop(thread.map(join));
    }
}

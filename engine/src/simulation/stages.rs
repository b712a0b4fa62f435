//! The [`Host`] of a simulated run. Where a real one starts a thread, this keeps the work to be done step by step.

use super::output::{JobKind, SimulatedOutput};
use super::receiver::Faults;
use super::trace;
use super::world::SharedWorld;
use crate::base::clock::{Now, Tick, earliest};
use crate::base::error::Error;
use crate::base::fs::FileSystem;
use crate::base::notice::Notifier;
use crate::base::report::StageReport;
use crate::input::files::events::FileEvent;
use crate::input::puller::PullerTask;
use crate::input::spool_task::SpoolTask;
use crate::net::server::port::Sockets;
use crate::runtime::host::{CheckpointTask, Host, Worker};
use crate::runtime::job::{Job, Task};
use crate::runtime::live::{LivePipeline, Resumption};
use crate::runtime::mailbox::{Event, Mailbox, Message, PipelineId};
use crate::runtime::scanner::Scanner;
use crate::state::checkpoint::snapshot::Snapshot;
use fastrand::Rng;
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

const MOST_JOBS: usize = 6;

/// The work of the one pipeline that runs.
struct PipelineStages {
    id: PipelineId,
    jobs: VecDeque<Job>,
    scanner: Scanner,
    outputs: Vec<SimulatedOutput>,
    checkpoints: Option<CheckpointTask>,
    saving: Option<Snapshot>,
}

pub(super) struct Stages {
    random: Rng,
    world: SharedWorld,
    notifier: Notifier,
    sockets: Sockets,
    open_file_limit: u64,
    watched: BTreeSet<PathBuf>,
    pipeline: Option<PipelineStages>,
    spool: Option<SpoolTask>,
    puller: Option<PullerTask>,
}

impl Stages {
    pub(super) fn new(world: &SharedWorld, notifier: Notifier, mut random: Rng) -> Self {
        Self {
            world: world.clone(),
            notifier,
            sockets: Sockets::new(mio::Poll::new().unwrap().registry().try_clone().unwrap(), mio::Token(0)),
            open_file_limit: [4, 8, 100, 100][random.usize(..4)],
            watched: BTreeSet::new(),
            pipeline: None,
            spool: None,
            puller: None,
            random,
        }
    }

    fn outputs(&self) -> impl Iterator<Item = &SimulatedOutput> {
        self.pipeline.iter().flat_map(|pipeline| &pipeline.outputs)
    }

    /// Gives the events of the directories that are watched.
    pub(super) fn take_file_events(&mut self) -> BTreeSet<FileEvent> {
        let is_watched = |event: &FileEvent| match event {
            FileEvent::Modified(path) | FileEvent::NameChanged(path) => self.watched.contains(path.parent().unwrap()),
            _ => true,
        };
        self.world.lock().files.events.drain(..).filter(is_watched).collect()
    }

    /// The supervisor is about to get this.
    pub(super) fn note_message(&mut self, message: &Message) {
        if let Message::Event(id, Event::Acknowledged { output, tickets, .. }) = message
            && let Some(pipeline) = self.pipeline.as_mut().filter(|pipeline| pipeline.id == *id)
        {
            pipeline.outputs[*output].note_acknowledged(tickets);
        }
    }

    /// Sizes the next chunks. They are tiny, so that records and their pieces fall across them.
    pub(super) fn vary_chunks(&mut self) {
        for output in self.pipeline.iter().flat_map(|pipeline| &pipeline.outputs) {
            output.set_chunk_len([9, 60, 400][self.random.usize(..3)]);
        }
    }

    /// Follows each round of the supervisor, so that the receivers know what a snapshot should count.
    pub(super) fn collect_snapshot(&mut self) {
        let Some(pipeline) = &mut self.pipeline else { return };
        if let Some(snapshot) = pipeline.checkpoints.as_ref().and_then(CheckpointTask::take_snapshot) {
            let bytes = snapshot.encode();
            trace(format_args!("snapshot {:?}", String::from_utf8_lossy(&bytes)));
            pipeline.outputs.iter().for_each(|output| output.note_snapshot(bytes.clone()));
            pipeline.saving = Some(snapshot);
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        self.outputs().map(SimulatedOutput::deadline).fold(None, earliest)
    }

    pub(super) fn holds_records(&self) -> bool {
        self.outputs().any(SimulatedOutput::holds_records)
    }

    /// Lets any one thread take a step.
    pub(super) fn do_something(&mut self) {
        let output = self.random.usize(..2);
        match self.random.u8(..20) {
            0..6 => self.scan(),
            6..11 => self.encode(output),
            11..17 => self.write(output, Faults::Possible) && self.write(output, Faults::Possible),
            17 => self.pull(),
            _ => self.use_disk(),
        };
    }

    /// Lets every thread work until it must wait. Tells whether any had something to do.
    pub(super) fn do_everything(&mut self) -> bool {
        let mut was_busy = self.pull() | self.use_disk();
        while self.scan() | self.encode(0) | self.encode(1) | self.write(0, Faults::None) | self.write(1, Faults::None)
        {
            was_busy = true;
        }
        was_busy
    }

    fn scan(&mut self) -> bool {
        let Some(pipeline) = &mut self.pipeline else { return false };
        let Some(job) = pipeline.jobs.pop_front() else { return false };
        let is_flush = matches!(&job, Job::Scan(job) if matches!(job.work.task, Task::Flush(_)));
        let (output, batch) = pipeline.scanner.run(job);
        pipeline.outputs[output].handle_scanned(batch, if is_flush { JobKind::Flush } else { JobKind::Read });
        true
    }

    fn encode(&mut self, output: usize) -> bool {
        self.pipeline.as_mut().is_some_and(|pipeline| pipeline.outputs[output].encode(&mut self.random))
    }

    fn write(&mut self, output: usize, faults: Faults) -> bool {
        self.pipeline.as_mut().is_some_and(|pipeline| pipeline.outputs[output].write(faults))
    }

    fn pull(&mut self) -> bool {
        let wall = self.now().wall;
        let pulled = self.world.lock().queue.pulled();
        let has_ended = self.puller.take_if(|puller| !puller.step(wall)).is_some();
        has_ended || self.world.lock().queue.pulled() > pulled
    }

    /// Does the append and the save that wait, in either order.
    pub(super) fn use_disk(&mut self) -> bool {
        let [first, second] = if self.random.bool() { [Self::append, Self::save] } else { [Self::save, Self::append] };
        first(self) | second(self)
    }

    fn append(&mut self) -> bool {
        self.spool.as_mut().is_some_and(SpoolTask::step)
    }

    fn save(&mut self) -> bool {
        let Some(PipelineStages { checkpoints: Some(checkpoints), saving, .. }) = &mut self.pipeline else {
            return false;
        };
        saving.take().map(|snapshot| checkpoints.save(&snapshot)).inspect(|()| trace(format_args!("save"))).is_some()
    }
}

impl Host for Stages {
    fn now(&self) -> Now {
        self.world.lock().now()
    }

    fn file_system(&self) -> Arc<dyn FileSystem> {
        Arc::new(self.world.clone())
    }

    fn open_file_limit(&self) -> u64 {
        self.open_file_limit
    }

    fn watch_directories(&mut self, directories: &BTreeSet<PathBuf>) -> io::Result<bool> {
        let has_new = !directories.is_subset(&self.watched);
        // What happened before a directory was watched makes no event.
        let events = self.take_file_events();
        self.world.lock().files.events.extend(events);
        self.watched.extend(directories.iter().cloned());
        Ok(has_new)
    }

    fn sockets(&mut self) -> &mut Sockets {
        &mut self.sockets
    }

    fn start_outputs(
        &mut self,
        id: PipelineId,
        pipeline: &Arc<LivePipeline>,
        resumptions: &[Resumption],
        mailbox: &Mailbox,
    ) -> Result<(), Error> {
        let start =
            |(output, &resumption)| SimulatedOutput::new(&pipeline.plan, output, resumption, mailbox, &self.world);
        self.pipeline = Some(PipelineStages {
            id,
            jobs: VecDeque::new(),
            scanner: Scanner::new(pipeline.clone(), mailbox.clone(), self.notifier.clone()),
            outputs: pipeline.outputs.iter().zip(resumptions).map(start).collect(),
            checkpoints: None,
            saving: None,
        });
        self.vary_chunks();
        Ok(())
    }

    fn start_worker(&mut self, _: PipelineId, worker: Worker) -> Result<(), Error> {
        match worker {
            Worker::Checkpoints(task) => self.pipeline.as_mut().unwrap().checkpoints = Some(task),
            Worker::Spool(task) => self.spool = Some(task),
            Worker::Puller(task) => self.puller = Some(task),
            Worker::Pipe(_) => unreachable!("no simulated pipeline has a pipe"),
        }
        Ok(())
    }

    fn has_room_for_job(&self) -> bool {
        self.pipeline.as_ref().is_some_and(|pipeline| pipeline.jobs.len() < MOST_JOBS)
    }

    fn submit(&mut self, _: PipelineId, job: Job) {
        self.pipeline.as_mut().unwrap().jobs.push_back(job);
    }

    fn finish(&mut self, id: PipelineId) -> Result<(), Error> {
        let pipeline = self.pipeline.take().filter(|pipeline| pipeline.id == id).unwrap();
        assert!(pipeline.saving.is_none(), "a pipeline finishes with a save under way");
        pipeline.outputs.into_iter().for_each(SimulatedOutput::finish);
        Ok(())
    }

    fn shared_stages(&self) -> Vec<StageReport> {
        Vec::new()
    }
}

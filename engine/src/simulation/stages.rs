//! The [`Host`] of a simulated run. Where a real one starts a thread, this keeps the work to be done step by step.

use super::files::SimulatedEvents;
use super::output::{JobKind, SimulatedOutput};
use super::receiver::Faults;
use super::trace;
use super::world::SharedWorld;
use crate::base::clock::{Now, Tick, earliest};
use crate::base::error::Error;
use crate::base::fs::FileSystem;
use crate::base::notice::Notifier;
use crate::base::report::StageReport;
use crate::base::sync::{Wake, lock};
use crate::input::files::directories::{Directories, LARGE_DIRECTORY};
use crate::input::files::events::FileEvents;
use crate::input::files::tracker::task::{TrackerStart, TrackerTask};
use crate::input::puller::PullerTask;
use crate::input::spool_task::SpoolTask;
use crate::net::server::port::Sockets;
use crate::runtime::host::{CheckpointTask, Host, Worker};
use crate::runtime::job::{Job, Task};
use crate::runtime::live::{LivePipeline, Resumption};
use crate::runtime::mailbox::{Event, Mailbox, Message, PipelineId};
use crate::runtime::scanner::Scanner;
use crate::state::checkpoint::snapshot::Snapshot;
use crate::state::checkpoint::store::{Save, StoreSizes};
use fastrand::Rng;
use std::collections::VecDeque;
use std::sync::Arc;

const MOST_JOBS: usize = 6;

/// The work of the one pipeline that runs.
struct PipelineStages {
    id: PipelineId,
    jobs: VecDeque<Job>,
    scanner: Scanner,
    outputs: Vec<SimulatedOutput>,
    checkpoints: Option<CheckpointTask>,
    saving: Option<Save>,
}

pub(super) struct Stages {
    random: Rng,
    world: SharedWorld,
    notifier: Notifier,
    sockets: Sockets,
    descriptor_limit: usize,
    tracker: Option<TrackerTask>,
    /// When the tracker last took a step.
    tracked_at: Option<Tick>,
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
            descriptor_limit: [32, 64, 400, 400][random.usize(..4)],
            tracker: None,
            tracked_at: None,
            pipeline: None,
            spool: None,
            puller: None,
            random,
        }
    }

    fn outputs(&self) -> impl Iterator<Item = &SimulatedOutput> {
        self.pipeline.iter().flat_map(|pipeline| &pipeline.outputs)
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

    /// Follows each round of the supervisor, so that the receivers know what a save should count. `stored_state` gives
    /// all that a save must come to, however little of that it holds.
    pub(super) fn collect_save(&mut self, stored_state: impl FnOnce() -> Snapshot) {
        let Some(pipeline) = &mut self.pipeline else { return };
        if let Some(save) = pipeline.checkpoints.as_ref().and_then(CheckpointTask::take_save) {
            let state = comparable(stored_state());
            trace(format_args!("snapshot {:?}", String::from_utf8_lossy(&state)));
            pipeline.outputs.iter().for_each(|output| output.note_snapshot(state.clone()));
            pipeline.saving = Some(save);
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        let of_tracker = self.tracker.as_ref().and_then(TrackerTask::deadline);
        self.outputs().map(SimulatedOutput::deadline).fold(of_tracker, earliest)
    }

    /// One turn of the tracker's loop, if a real one would wake. Tells whether it did.
    pub(super) fn track(&mut self) -> bool {
        let Some(tracker) = &mut self.tracker else { return false };
        let now = self.world.lock().now();
        let has_events = self.world.lock().files.has_events();
        let is_awake = has_events || tracker.has_requests() || tracker.deadline().is_some_and(|due| due <= now.tick);
        // A tracker that must look again at once does so when a moment has passed.
        let is_spinning = !has_events && !tracker.has_requests() && self.tracked_at == Some(now.tick);
        if is_awake && !is_spinning {
            self.tracked_at = Some(now.tick);
            assert!(tracker.step(&|| self.world.lock().now()), "a tracker runs without its coordinator");
        }
        is_awake && !is_spinning
    }

    pub(super) fn holds_records(&self) -> bool {
        self.outputs().any(SimulatedOutput::holds_records)
    }

    /// Lets any one thread take a step.
    pub(super) fn do_something(&mut self) {
        let output = self.random.usize(..2);
        match self.random.u8(..26) {
            0..6 => self.scan(),
            6..11 => self.encode(output),
            11..17 => self.write(output, Faults::Possible) && self.write(output, Faults::Possible),
            17 => self.pull(),
            18..20 => self.use_disk(),
            _ => self.track(),
        };
    }

    /// Lets every thread work until it must wait. Tells whether any had something to do.
    pub(super) fn do_everything(&mut self) -> bool {
        let mut was_busy = self.track() | self.pull() | self.use_disk();
        while self.scan() | self.encode(0) | self.encode(1) | self.write(0, Faults::None) | self.write(1, Faults::None)
        {
            was_busy = true;
        }
        was_busy
    }

    fn scan(&mut self) -> bool {
        let Some(pipeline) = &mut self.pipeline else { return false };
        let Some(job) = pipeline.jobs.pop_front() else { return false };
        let is_flush = matches!(&job, Job::Scan(job) if matches!(job.work.task, Task::Flush(..)));
        let kind = if is_flush { JobKind::Flush } else { JobKind::Read };
        self.world.lock().shared_jobs += u64::from(matches!(&job, Job::Scan(job) if job.legs.len() > 1));
        pipeline.scanner.run(job, |output, batch| pipeline.outputs[output].handle_scanned(batch, kind));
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
        let has_saved =
            saving.take().map(|save| checkpoints.save(save)).inspect(|()| trace(format_args!("save"))).is_some();
        checkpoints.compact() | has_saved
    }
}

/// Bytes that are equal for two snapshots exactly if those hold the same. Deltas may put sources in another order.
pub(super) fn comparable(mut snapshot: Snapshot) -> Vec<u8> {
    snapshot.sources.sort_by(|one, other| one.path.0.cmp(&other.path.0));
    serde_json::to_vec(&snapshot).unwrap()
}

impl Host for Stages {
    fn now(&self) -> Now {
        self.world.lock().now()
    }

    fn file_system(&self, _: &LivePipeline) -> Arc<dyn FileSystem> {
        Arc::new(self.world.clone())
    }

    fn descriptor_limit(&self) -> usize {
        self.descriptor_limit
    }

    fn start_tracker(&mut self, pipeline: &Arc<LivePipeline>, start: TrackerStart) -> Result<Wake, Error> {
        let events = (!pipeline.plan.poll).then(|| Box::new(SimulatedEvents::new(&self.world)) as Box<dyn FileEvents>);
        let large_from = [1, LARGE_DIRECTORY][self.random.usize(..2)];
        trace(format_args!("a directory is large from {large_from} entries"));
        let directories = Directories::new(self.file_system(pipeline), events, self.notifier.clone(), large_from);
        self.tracker = Some(TrackerTask::new(start, directories));
        self.tracked_at = None;
        Ok(Arc::new(|| {}))
    }

    fn relieve_scanners(&mut self, _: PipelineId) -> Result<(), Error> {
        unreachable!("no simulated call hangs")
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
        let start = |(output, &resumption)| SimulatedOutput::new(output, resumption, mailbox, &self.world);
        self.pipeline = Some(PipelineStages {
            id,
            jobs: VecDeque::new(),
            scanner: Scanner::new(pipeline.clone(), self.file_system(pipeline), mailbox.clone(), self.notifier.clone()),
            outputs: pipeline.outputs.iter().zip(resumptions).map(start).collect(),
            checkpoints: None,
            saving: None,
        });
        self.vary_chunks();
        Ok(())
    }

    fn start_worker(&mut self, _: PipelineId, worker: Worker) -> Result<(), Error> {
        match worker {
            Worker::Checkpoints(task) => {
                // Compactions come often, and take several steps.
                lock(task.store())
                    .set_sizes(StoreSizes { fewest_to_compact: [0, 20_000][self.random.usize(..2)], piece: 300 });
                self.pipeline.as_mut().unwrap().checkpoints = Some(task);
            }
            Worker::Spool(task) => self.spool = Some(task),
            Worker::Pods(_) => unreachable!("the simulation has no cluster"),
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

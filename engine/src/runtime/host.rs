//! What the watcher's state machines need of the world. Threads provide it in a run, and the simulation in a test.

use super::job::Job;
use super::live::{LivePipeline, Resumption};
use super::mailbox::{Event, Mailbox, PipelineId};
use crate::base::clock::Now;
use crate::base::error::Error;
use crate::base::fs::FileSystem;
use crate::base::report::StageReport;
use crate::base::sync::{OnceFlag, Wake, lock, receive};
use crate::input::files::tracker::task::TrackerStart;
use crate::input::kubernetes::PodsTask;
use crate::input::pipe::PipePlan;
use crate::input::puller::PullerTask;
use crate::input::spool_task::SpoolTask;
use crate::net::server::port::Sockets;
use crate::state::checkpoint::store::{Save, Store};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) trait Host {
    fn now(&self) -> Now;

    /// The file system, as the threads of a pipeline are to use it.
    fn file_system(&self, pipeline: &LivePipeline) -> Arc<dyn FileSystem>;

    /// How many descriptors the process may have.
    fn descriptor_limit(&self) -> usize;

    fn sockets(&mut self) -> &mut Sockets;

    /// Starts the encoders and writers of a pipeline. `resumptions` has an entry for each output.
    fn start_outputs(
        &mut self,
        id: PipelineId,
        pipeline: &Arc<LivePipeline>,
        resumptions: &[Resumption],
        mailbox: &Mailbox,
    ) -> Result<(), Error>;

    /// Runs work that may block, beside the watcher. It follows [`Self::start_outputs`] for that pipeline.
    fn start_worker(&mut self, id: PipelineId, worker: Worker) -> Result<(), Error>;

    /// Runs a pipeline's tracker beside the watcher, and gives the way to wake it for a request.
    fn start_tracker(&mut self, pipeline: &Arc<LivePipeline>, start: TrackerStart) -> Result<Wake, Error>;

    /// A pipeline's file system hangs. Puts new scanners in the place of those that are at its files.
    fn relieve_scanners(&mut self, id: PipelineId) -> Result<(), Error>;

    /// Whether [`Self::submit`] would take a job without waiting.
    fn has_room_for_job(&self) -> bool;

    /// Gives a job to the scanners, which take jobs in the order in which they were given.
    fn submit(&mut self, id: PipelineId, job: Job);

    /// A pipeline has finished. Ends its encoders and writers, and waits for its checkpoints.
    fn finish(&mut self, id: PipelineId) -> Result<(), Error>;

    /// Reports on the threads that all pipelines share.
    fn shared_stages(&self) -> Vec<StageReport>;
}

pub(crate) enum Worker {
    Checkpoints(CheckpointTask),
    Pipe(PipeTask),
    /// It outlives a reload, as its spool does.
    Spool(SpoolTask),
    Puller(PullerTask),
    /// It outlives a reload, as its pods do.
    Pods(PodsTask),
}

/// Saves checkpoints, so that the watcher never waits for a sync.
pub(crate) struct CheckpointTask {
    pub(super) store: Arc<Mutex<Store>>,
    pub(super) saves: Receiver<Save>,
    pub(super) mailbox: Mailbox,
}

impl CheckpointTask {
    /// A compaction goes on between the saves, and is dropped at the end.
    pub(super) fn run(self) {
        loop {
            let is_compacting = self.compact();
            match receive(&self.saves, is_compacting.then_some(Duration::ZERO)) {
                Ok(save) => self.save(save),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// The save that waits, if there is one.
    #[cfg(test)]
    pub(crate) fn take_save(&self) -> Option<Save> {
        self.saves.try_recv().ok()
    }

    #[cfg(test)]
    pub(crate) fn store(&self) -> &Mutex<Store> {
        &self.store
    }

    pub(crate) fn save(&self, save: Save) {
        let result = lock(&self.store).save(save);
        self.mailbox.interrupt(Event::Saved(result));
    }

    /// Takes the next step of a compaction, and tells whether one is still under way.
    pub(crate) fn compact(&self) -> bool {
        lock(&self.store).compact()
    }
}

/// Reads a pipe, so that the watcher never waits for one.
pub(crate) struct PipeTask {
    pub(super) pipe: PipePlan,
    pub(super) block_size: usize,
    pub(super) must_stop: Arc<OnceFlag>,
    pub(super) mailbox: Mailbox,
}

impl PipeTask {
    /// `has_ended` is raised before the watcher hears of the end.
    pub(super) fn run(self, has_ended: &OnceFlag) {
        let source = self.pipe.source_id();
        let take = |block| self.mailbox.post(Event::PipeRead { source, block });
        let result = self.pipe.read(self.block_size, &self.must_stop, take);
        has_ended.raise();
        self.mailbox.post(Event::PipeEnded { source, result });
    }
}

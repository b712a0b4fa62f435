//! What the watcher's state machines need of the world. Threads provide it in a run, and the simulation in a test.

use super::job::Job;
use super::live::{LivePipeline, Resumption};
use super::mailbox::{Event, Mailbox, PipelineId, SaveResult};
use crate::base::clock::Now;
use crate::base::error::Error;
use crate::base::fs::FileSystem;
use crate::base::report::StageReport;
use crate::base::sync::{OnceFlag, lock};
use crate::input::pipe::PipePlan;
use crate::input::puller::PullerTask;
use crate::input::spool_task::SpoolTask;
use crate::net::server::port::Sockets;
use crate::state::checkpoint::snapshot::Snapshot;
use crate::state::checkpoint::store::Store;
use crossbeam_channel::Receiver;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub(crate) trait Host {
    fn now(&self) -> Now;

    fn file_system(&self) -> Arc<dyn FileSystem>;

    /// How many log files all pipelines together may hold open.
    fn open_file_limit(&self) -> u64;

    /// Asks for the file events of these directories. Tells whether any is new, in which case a change may have slipped
    /// in before it was watched.
    fn watch_directories(&mut self, directories: &BTreeSet<PathBuf>) -> io::Result<bool>;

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
}

/// Saves snapshots, so that the watcher never waits for a sync.
pub(crate) struct CheckpointTask {
    pub(super) store: Arc<Mutex<Store>>,
    pub(super) snapshots: Receiver<Snapshot>,
    pub(super) mailbox: Mailbox,
}

impl CheckpointTask {
    pub(super) fn run(self) {
        self.snapshots.iter().for_each(|snapshot| self.save(&snapshot));
    }

    /// The snapshot that waits to be saved, if there is one.
    #[cfg(test)]
    pub(crate) fn take_snapshot(&self) -> Option<Snapshot> {
        self.snapshots.try_recv().ok()
    }

    pub(crate) fn save(&self, snapshot: &Snapshot) {
        let result = if lock(&self.store).save(snapshot) { SaveResult::OnDisk } else { SaveResult::Failed };
        self.mailbox.interrupt(Event::Saved(result));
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

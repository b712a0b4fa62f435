//! The [`Host`] of a real run: the operating system, and a pinned thread for each stage after the watcher.

use super::encoder::Encoder;
use super::encoder::threads::Encoders;
use super::host::{Host, Worker};
use super::job::Job;
use super::live::{LivePipeline, Resumption};
use super::mailbox::{Alarm, Command, Mailbox, Message, PipelineId};
use super::plan::Plan;
use super::scanner_threads::{Downstream, ScannerThreads};
use super::spawner::{Spawner, join};
use super::tracker_thread::TrackerThread;
use super::writer::health::WriterContext;
use super::writer::thread::WriterThread;
use crate::base::clock::{Clock, Now, elapsed};
use crate::base::error::Error;
use crate::base::fs::{FileSystem, OsFileSystem};
use crate::base::notice::Notifier;
use crate::base::output_state::OutputState;
use crate::base::pool::MAX_LEASES;
use crate::base::report::StageReport;
use crate::base::sync::{OnceFlag, Wake, lock};
use crate::input::files::calls::TimedFileSystem;
use crate::input::files::tracker::task::TrackerStart;
use crate::net::server::port::Sockets;
use crate::state::rejected::RejectedStore;
use crossbeam_channel::{Receiver, bounded};
use mio::{Poll, Registry, Token};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub(super) const WAKER: Token = Token(0);
pub(super) const STDOUT: Token = Token(1);
const FIRST_SOCKET: Token = Token(2);
/// How long the end of a run waits for a thread that may be in a call to a file system that hangs.
const END_PATIENCE: Duration = Duration::from_millis(500);

struct PipelineThreads {
    downstream: Arc<Downstream>,
    threads: Vec<(JoinWhen, JoinHandle<()>)>,
}

/// Nothing can interrupt a read from a pipe or a write to one, so the end of a pipeline can't wait for every thread.
enum JoinWhen {
    Always,
    NotAbandoned(Arc<OutputState>),
    Raised(Arc<OnceFlag>),
}

pub(super) struct Threads {
    clock: Clock,
    /// Writers start further writers with it.
    spawner: Arc<Mutex<Spawner>>,
    notifier: Notifier,
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only Linux tells when the reader of stdout leaves")
    )]
    registry: Registry,
    sockets: Sockets,
    mailbox: Mailbox,
    scanners: ScannerThreads,
    /// Each of these closes when the thread of a tracker has ended.
    trackers: Vec<Receiver<()>>,
    pipelines: BTreeMap<PipelineId, PipelineThreads>,
    /// Spools are numbered through the run, for the names of their threads.
    spools_started: usize,
    watcher_sleep: Duration,
}

impl Threads {
    /// Also gives the run's mailbox, whose messages wake `poll`. No thread is started yet.
    pub(super) fn new(
        poll: &Poll,
        plan: &Plan,
        notifier: Notifier,
    ) -> Result<(Self, Mailbox, Receiver<Message>), Error> {
        let failed = || Error::system("create the event queue");
        let waker = mio::Waker::new(poll.registry(), WAKER).map_err(failed())?;
        let scanners = ScannerThreads::new(plan.threads);
        let (mailbox, messages) = Mailbox::new(Alarm {
            // Waking fails only when the watcher is gone.
            wake: Box::new(move || drop(waker.wake())),
            are_jobs_few: Box::new(scanners.are_jobs_few()),
        });
        let threads = Self {
            clock: Clock::start(),
            spawner: Arc::new(Mutex::new(Spawner::new(&plan.settings.pinning, mailbox.clone())?)),
            notifier,
            registry: poll.registry().try_clone().map_err(failed())?,
            sockets: Sockets::new(poll.registry().try_clone().map_err(failed())?, FIRST_SOCKET),
            mailbox: mailbox.clone(),
            scanners,
            trackers: Vec::new(),
            pipelines: BTreeMap::new(),
            spools_started: 0,
            watcher_sleep: Duration::ZERO,
        };
        Ok((threads, mailbox, messages))
    }

    pub(super) fn start_scanners(&mut self) -> Result<(), Error> {
        self.scanners.start(&mut lock(&self.spawner))
    }

    pub(super) fn end_scanners(&mut self) -> Result<(), Error> {
        self.scanners.end(END_PATIENCE)
    }

    fn timed_file_system(&self, pipeline: &LivePipeline) -> TimedFileSystem {
        TimedFileSystem::new(Arc::new(OsFileSystem), pipeline.calls.clone(), self.clock)
    }

    /// Gives the spawner of the watcher's own thread.
    pub(super) fn spawner_for_watcher(&mut self) -> Spawner {
        lock(&self.spawner).split()
    }

    pub(super) fn count_watcher_sleep(&mut self, sleep: Duration) {
        self.watcher_sleep += sleep;
    }

    /// Shows a closed pipe while there is nothing to write. A file can't be registered, and needs no watching.
    fn watch_stdout(&self) {
        #[cfg(target_os = "linux")]
        {
            let mut stdout = mio::unix::SourceFd(&std::os::fd::AsRawFd::as_raw_fd(&std::io::stdout()));
            let _ = self.registry.register(&mut stdout, STDOUT, mio::Interest::PRIORITY);
        }
    }
}

impl Host for Threads {
    fn now(&self) -> Now {
        self.clock.now()
    }

    fn file_system(&self, pipeline: &LivePipeline) -> Arc<dyn FileSystem> {
        Arc::new(self.timed_file_system(pipeline))
    }

    fn descriptor_limit(&self) -> usize {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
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
        let (plan, clock) = (&pipeline.plan, self.clock);
        let rejected = plan.state_dir.as_ref().map(|path| {
            let counters =
                pipeline.outputs.iter().map(|output| (output.plan.name.clone(), output.state.counters.clone()));
            let store = RejectedStore::new(path, plan.settings.max_rejected, counters.collect(), self.notifier.clone());
            Arc::new(Mutex::new(store))
        });
        // Outputs are numbered through the pipelines, for the names of their threads.
        let first_number: usize = self.pipelines.values().map(|other| other.downstream.batches.len()).sum();
        let (mut batches, mut threads) = (Vec::new(), Vec::new());
        for ((output, resumption), number) in pipeline.outputs.iter().zip(resumptions).zip(first_number..) {
            if output.plan.is_stdout() {
                self.watch_stdout();
            }
            // There is room for every batch that a pool allows, so a scanner never waits for a slow output.
            let (batch_sender, batch_queue) = bounded(2 * MAX_LEASES);
            batches.push(batch_sender);
            let (payloads, payload_queue) = bounded(output.flow.writers() + 2 * (output.plan.encoders - 1));
            let encoder = Encoder::new(output.clone(), *resumption, mailbox.clone());
            let encoders = Arc::new(Encoders::new(encoder, output.clone(), batch_queue, payloads, clock));
            for index in 0..output.plan.encoders {
                let (encoders, mailbox) = (encoders.clone(), mailbox.clone());
                let work = move || encoders.run().unwrap_or_else(|error| mailbox.command(Command::Fatal(error)));
                let thread = lock(&self.spawner).spawn(format!("encoder-{number}.{index}"), work)?;
                threads.push((JoinWhen::NotAbandoned(output.state.clone()), thread));
            }
            let context = WriterContext::new(output.plan.clone(), output.state.clone(), mailbox.clone());
            let (rejected, spawner) = (rejected.clone(), self.spawner.clone());
            let writer = WriterThread {
                context,
                output: output.clone(),
                payloads: payload_queue,
                rejected,
                clock,
                spawner,
                number,
            };
            for index in 0..output.flow.writers() {
                threads.push((JoinWhen::NotAbandoned(output.state.clone()), writer.start(index)?));
            }
        }
        let fs = self.file_system(pipeline);
        let (pipeline, mailbox, notifier) = (pipeline.clone(), mailbox.clone(), self.notifier.clone());
        let downstream = Arc::new(Downstream { id, pipeline, fs, mailbox, notifier, batches });
        self.pipelines.insert(id, PipelineThreads { downstream, threads });
        Ok(())
    }

    fn start_worker(&mut self, id: PipelineId, worker: Worker) -> Result<(), Error> {
        let clock = self.clock;
        let joined = match worker {
            Worker::Checkpoints(task) => {
                (JoinWhen::Always, lock(&self.spawner).spawn("checkpoints".to_owned(), || task.run())?)
            }
            Worker::Pipe(task) => {
                let (name, has_ended) =
                    (format!("reader-{}", task.pipe.source_id().input()), Arc::<OnceFlag>::default());
                (JoinWhen::Raised(has_ended.clone()), lock(&self.spawner).spawn(name, move || task.run(&has_ended))?)
            }
            // A pipeline does not finish while the threads of its spools are at work, so nothing needs to join them.
            Worker::Spool(task) => {
                self.spools_started += 1;
                return lock(&self.spawner)
                    .spawn(format!("spool-{}", self.spools_started - 1), || task.run())
                    .map(drop);
            }
            Worker::Pods(task) => return lock(&self.spawner).spawn("kubernetes".to_owned(), || task.run()).map(drop),
            Worker::Puller(task) => {
                return lock(&self.spawner).spawn("puller".to_owned(), move || task.run(clock)).map(drop);
            }
        };
        self.pipelines.get_mut(&id).expect("its outputs were started first").threads.push(joined);
        Ok(())
    }

    fn start_tracker(&mut self, pipeline: &Arc<LivePipeline>, start: TrackerStart) -> Result<Wake, Error> {
        let made =
            TrackerThread::new(start, pipeline, self.timed_file_system(pipeline), self.notifier.clone(), self.clock);
        let (tracker, wake) = made.map_err(Error::system("create an event queue"))?;
        let ((alive, ended), mailbox) = (bounded::<()>(0), self.mailbox.clone());
        lock(&self.spawner).spawn("tracker".to_owned(), move || {
            let _alive = alive;
            tracker.run().unwrap_or_else(|error| mailbox.command(Command::Fatal(error)));
        })?;
        self.trackers.retain(|ended| ended.try_recv().is_err_and(|error| error.is_empty()));
        self.trackers.push(ended);
        Ok(wake)
    }

    fn relieve_scanners(&mut self, id: PipelineId) -> Result<(), Error> {
        self.scanners.relieve(id, &mut lock(&self.spawner))
    }

    fn has_room_for_job(&self) -> bool {
        self.scanners.has_room()
    }

    fn submit(&mut self, id: PipelineId, job: Job) {
        self.scanners.submit(self.pipelines[&id].downstream.clone(), job);
    }

    fn finish(&mut self, id: PipelineId) -> Result<(), Error> {
        let PipelineThreads { downstream, threads } = self.pipelines.remove(&id).expect("a pipeline finishes once");
        drop(downstream);
        for (when, thread) in threads {
            let can_wait = match when {
                JoinWhen::Always => true,
                JoinWhen::NotAbandoned(output) => !output.orders.is_abandoned(),
                JoinWhen::Raised(flag) => flag.is_raised(),
            };
            if can_wait {
                join(thread)?;
            }
        }
        Ok(())
    }

    fn shared_stages(&self) -> Vec<StageReport> {
        let shared = |stage, threads, busy| StageReport { stage, owner: None, threads, busy };
        vec![
            shared("watcher", 1, elapsed(0, self.clock.tick()).saturating_sub(self.watcher_sleep)),
            shared("scanner", self.scanners.count(), self.scanners.busy()),
        ]
    }
}

/// After an error, the thread of the checkpoints still holds the lock on the state directory, which the caller may want
/// again at once. The trackers hold the logs open.
impl Drop for Threads {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut self.pipelines).into_values().flat_map(|pipeline| pipeline.threads);
        threads.filter(|(when, _)| matches!(when, JoinWhen::Always)).for_each(|(_, thread)| drop(join(thread)));
        let deadline = Instant::now() + END_PATIENCE;
        self.trackers.iter().for_each(|ended| _ = ended.recv_deadline(deadline));
    }
}

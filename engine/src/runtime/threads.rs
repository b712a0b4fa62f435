//! The [`Host`] of a real run: the operating system, and a pinned thread for each stage after the watcher.

use super::encoder::Encoder;
use super::encoder::threads::Encoders;
use super::host::{Host, Worker};
use super::job::{Batch, Job};
use super::live::{LivePipeline, Resumption};
use super::mailbox::{Alarm, Command, Mailbox, Message, PipelineId};
use super::plan::Plan;
use super::scanner::Scanner;
use super::spawner::{Spawner, join};
use super::writer::health::WriterContext;
use super::writer::thread::WriterThread;
use crate::base::clock::{Clock, Now, elapsed};
use crate::base::counters::Meter;
use crate::base::error::Error;
use crate::base::fs::{FileSystem, OsFileSystem};
use crate::base::notice::Notifier;
use crate::base::output_state::OutputState;
use crate::base::pool::MAX_LEASES;
use crate::base::report::StageReport;
use crate::base::sync::{OnceFlag, receive};
use crate::input::files::events::{FileEvent, FileEvents};
use crate::net::server::port::Sockets;
use crate::state::rejected::RejectedStore;
use crossbeam_channel::{Receiver, Sender, bounded};
use mio::{Poll, Registry, Token};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

pub(super) const WAKER: Token = Token(0);
pub(super) const FILES: Token = Token(1);
pub(super) const STDOUT: Token = Token(2);
const FIRST_SOCKET: Token = Token(3);
/// Enough that the watcher is woken once for several jobs, and few enough that a quiet file soon gets its turn.
const JOBS_PER_SCANNER: usize = 4;
/// These descriptors are left for outputs, the state directory and the jobs in flight.
const RESERVED_DESCRIPTORS: u64 = 24;

/// A job, and the pipeline that it is of.
type Assignment = (Arc<Downstream>, Job);

/// What a scanner needs of a pipeline. Dropping the last of it ends the pipeline's encoders, and they its writers.
struct Downstream {
    pipeline: Arc<LivePipeline>,
    mailbox: Mailbox,
    notifier: Notifier,
    /// The way to the encoders of each output.
    batches: Vec<Sender<Batch>>,
}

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
    spawner: Spawner,
    notifier: Notifier,
    registry: Registry,
    sockets: Sockets,
    /// It is made when the first directory is to be watched.
    file_events: Option<io::Result<FileEvents>>,
    /// It is `None` once the scanners have been told to end.
    jobs: Option<Sender<Assignment>>,
    job_queue: Receiver<Assignment>,
    scanner_count: usize,
    scanners: Vec<JoinHandle<()>>,
    scanning: Arc<Meter>,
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
        let scanner_count = plan.threads;
        let (jobs, job_queue) = bounded(JOBS_PER_SCANNER * scanner_count);
        let waiting_jobs = job_queue.clone();
        let (mailbox, messages) = Mailbox::new(Alarm {
            // Waking fails only when the watcher is gone.
            wake: Box::new(move || drop(waker.wake())),
            are_jobs_few: Box::new(move || waiting_jobs.len() <= scanner_count),
        });
        let threads = Self {
            clock: Clock::start(),
            spawner: Spawner::new(&plan.settings.pinning, mailbox.clone())?,
            notifier,
            registry: poll.registry().try_clone().map_err(failed())?,
            sockets: Sockets::new(poll.registry().try_clone().map_err(failed())?, FIRST_SOCKET),
            file_events: None,
            jobs: Some(jobs),
            job_queue,
            scanner_count,
            scanners: Vec::new(),
            scanning: Arc::default(),
            pipelines: BTreeMap::new(),
            spools_started: 0,
            watcher_sleep: Duration::ZERO,
        };
        Ok((threads, mailbox, messages))
    }

    pub(super) fn start_scanners(&mut self) -> Result<(), Error> {
        for number in 0..self.scanner_count {
            let (jobs, busy) = (self.job_queue.clone(), self.scanning.clone());
            self.scanners.push(self.spawner.spawn(format!("scanner-{number}"), move || scan(&jobs, &busy))?);
        }
        Ok(())
    }

    pub(super) fn end_scanners(&mut self) -> Result<(), Error> {
        self.jobs = None;
        self.scanners.drain(..).try_for_each(join)
    }

    /// Gives the spawner of the watcher's own thread.
    pub(super) fn spawner_for_watcher(&mut self) -> Spawner {
        self.spawner.split()
    }

    /// Takes the file events that are waiting. Tells whether there may be more.
    pub(super) fn read_file_events(&mut self, found: &mut BTreeSet<FileEvent>) -> bool {
        self.file_events.iter_mut().flatten().any(|events| events.read(found))
    }

    pub(super) fn count_watcher_sleep(&mut self, sleep: Duration) {
        self.watcher_sleep += sleep;
    }

    /// Shows a closed pipe while there is nothing to write. A file can't be registered, and needs no watching.
    fn watch_stdout(&self) {
        #[cfg(target_os = "linux")]
        {
            let mut stdout = mio::unix::SourceFd(&std::os::fd::AsRawFd::as_raw_fd(&io::stdout()));
            let _ = self.registry.register(&mut stdout, STDOUT, mio::Interest::PRIORITY);
        }
    }
}

impl Host for Threads {
    fn now(&self) -> Now {
        self.clock.now()
    }

    fn file_system(&self) -> Arc<dyn FileSystem> {
        Arc::new(OsFileSystem)
    }

    fn open_file_limit(&self) -> u64 {
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        descriptors.saturating_sub(RESERVED_DESCRIPTORS) / 2
    }

    fn watch_directories(&mut self, directories: &BTreeSet<PathBuf>) -> io::Result<bool> {
        match self.file_events.get_or_insert_with(|| FileEvents::new(&self.registry, FILES)) {
            Ok(events) => events.watch(directories),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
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
            let (payloads, payload_queue) = bounded(output.plan.writers + 2 * (output.plan.encoders - 1));
            let encoder = Encoder::new(plan, output.clone(), *resumption, mailbox.clone());
            let encoders = Arc::new(Encoders::new(encoder, output.clone(), batch_queue, payloads, clock));
            for index in 0..output.plan.encoders {
                let (encoders, mailbox) = (encoders.clone(), mailbox.clone());
                let work = move || encoders.run().unwrap_or_else(|error| mailbox.command(Command::Fatal(error)));
                let thread = self.spawner.spawn(format!("encoder-{number}.{index}"), work)?;
                threads.push((JoinWhen::NotAbandoned(output.state.clone()), thread));
            }
            let context = WriterContext::new(output.plan.clone(), output.state.clone(), mailbox.clone());
            for index in 0..output.plan.writers {
                let (payloads, rejected) = (payload_queue.clone(), rejected.clone());
                let writer =
                    WriterThread { context: context.clone(), output: output.clone(), payloads, rejected, clock };
                let thread = self.spawner.spawn(format!("writer-{number}.{index}"), move || writer.run())?;
                threads.push((JoinWhen::NotAbandoned(output.state.clone()), thread));
            }
        }
        let (pipeline, mailbox, notifier) = (pipeline.clone(), mailbox.clone(), self.notifier.clone());
        let downstream = Arc::new(Downstream { pipeline, mailbox, notifier, batches });
        self.pipelines.insert(id, PipelineThreads { downstream, threads });
        Ok(())
    }

    fn start_worker(&mut self, id: PipelineId, worker: Worker) -> Result<(), Error> {
        let clock = self.clock;
        let joined = match worker {
            Worker::Checkpoints(task) => {
                (JoinWhen::Always, self.spawner.spawn("checkpoints".to_owned(), || task.run())?)
            }
            Worker::Pipe(task) => {
                let (name, has_ended) = (format!("reader-{}", task.pipe.source_id().input), Arc::<OnceFlag>::default());
                (JoinWhen::Raised(has_ended.clone()), self.spawner.spawn(name, move || task.run(&has_ended))?)
            }
            // A pipeline does not finish while the threads of its spools are at work, so nothing needs to join them.
            Worker::Spool(task) => {
                self.spools_started += 1;
                return self.spawner.spawn(format!("spool-{}", self.spools_started - 1), || task.run()).map(drop);
            }
            Worker::Puller(task) => return self.spawner.spawn("puller".to_owned(), move || task.run(clock)).map(drop),
        };
        self.pipelines.get_mut(&id).expect("its outputs were started first").threads.push(joined);
        Ok(())
    }

    /// The watcher is the only sender, so the room is still there when it submits.
    fn has_room_for_job(&self) -> bool {
        !self.job_queue.is_full()
    }

    fn submit(&mut self, id: PipelineId, job: Job) {
        if let Some(jobs) = &self.jobs {
            jobs.try_send((self.pipelines[&id].downstream.clone(), job)).expect("there was room for the job");
        }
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
            shared("scanner", self.scanner_count, self.scanning.total()),
        ]
    }
}

/// After an error, the thread of the checkpoints still holds the lock on the state directory, which the caller may want
/// again at once.
impl Drop for Threads {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut self.pipelines).into_values().flat_map(|pipeline| pipeline.threads);
        threads.filter(|(when, _)| matches!(when, JoinWhen::Always)).for_each(|(_, thread)| drop(join(thread)));
    }
}

/// A scanner thread. It keeps a [`Scanner`] for each pipeline that is still running.
fn scan(jobs: &Receiver<Assignment>, busy: &Meter) {
    let mut scanners: Vec<(Weak<Downstream>, Scanner)> = Vec::new();
    while let Ok((downstream, job)) = receive(jobs, None) {
        scanners.retain(|(owner, _)| owner.strong_count() > 0);
        let (_, scanner) = match scanners.iter().position(|(owner, _)| owner.as_ptr() == &*downstream) {
            Some(known) => &mut scanners[known],
            None => {
                let Downstream { pipeline, mailbox, notifier, .. } = &*downstream;
                let scanner = Scanner::new(pipeline.clone(), mailbox.clone(), notifier.clone());
                scanners.push_mut((Arc::downgrade(&downstream), scanner))
            }
        };
        let (output, batch) = busy.time(|| scanner.run(job));
        // This fails only for an output that was abandoned.
        let _ = downstream.batches[output].send(batch);
    }
}

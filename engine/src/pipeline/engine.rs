//! Starting a run's threads, and waiting for them.

use super::coordinator::Coordinator;
use super::job::{Batch, Job};
use super::mailbox::{Alarm, Event, Mailbox};
use super::plan::{OutputPlan, Plan};
use super::pool::MAX_LEASES;
use super::scanner::Scanner;
use super::threads::Spawner;
use super::watcher::{Conclusion, WAKER, Watcher};
use crate::Error;
use crate::clock::Now;
use crate::description::{Input, Pipeline, Settings};
use crate::notice::{Notice, Notifier};
use crate::query::{Pace, Tail};
use crate::report::{Flag, Report};
use crate::sink::collate::{Collator, Encoding, Holder};
use crate::sink::compress::Codec;
use crate::sink::destination::Endpoint;
use crate::sink::writer::{Health, Writer};
use crate::source::SourceId;
use crate::source::fs::{FileId, FileKind, LogFile, OsFileSystem};
use crate::source::origin::Origin;
use crate::source::own::OwnFile;
use crate::source::pattern::{Pattern, has_wildcard};
use crate::source::stream::{StreamReader, stdin_is_a_file};
use crate::source::tracker::{Tracker, Tracking};
use crate::state::rejected::RejectedStore;
use crate::state::store::{StateDirectory, Store};
use crossbeam_channel::{Receiver, Sender, bounded, select};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;

/// Enough that the watcher is woken once for several jobs, and few enough that a quiet file soon gets its turn.
const JOBS_PER_SCANNER: usize = 4;
const NOTICES: usize = 4096;
/// Descriptors left for sockets, the state directory and the jobs in flight.
const RESERVED_DESCRIPTORS: u64 = 24;

/// A running pipeline. Dropping it asks the run to stop, without waiting for that.
pub struct Engine {
    handle: Handle,
    notices: Receiver<Notice>,
    /// Closes when the watcher ends.
    watching: Receiver<()>,
    watcher: Option<JoinHandle<Result<Conclusion, Error>>>,
    /// Each with the output that it works for, if it is only for one.
    threads: Vec<(Option<usize>, JoinHandle<()>)>,
}

/// Stops a run or reads its counters, from any thread.
#[derive(Clone)]
pub struct Handle {
    plan: Arc<Plan>,
    mailbox: Mailbox,
    backlog: Arc<OnceLock<u64>>,
}

impl Handle {
    /// Asks the run to deliver what it has read and end. [`Settings::drain_timeout`] bounds how long that takes.
    pub fn stop(&self) {
        self.mailbox.interrupt(Event::Stop);
    }

    /// Makes each file output open its path again, as is needed after a rotation.
    pub fn reopen_files(&self) {
        self.plan.outputs.iter().filter_map(|output| output.endpoint()).for_each(Endpoint::reopen);
    }

    /// The bytes that the slowest output has read, and how many the files held at the start, if that is known.
    pub fn progress(&self) -> (u64, Option<u64>) {
        let read = self.plan.outputs.iter().map(|output| output.counters.bytes_read.get()).min();
        (read.unwrap_or(0), self.backlog.get().copied().filter(|&bytes| bytes > 0))
    }
}

impl Engine {
    pub fn start(pipeline: &Pipeline, settings: &Settings) -> Result<Self, Error> {
        let started = Instant::now();
        let now = Now::since(started);
        let plan = Arc::new(Plan::new(pipeline, settings, now.wall)?);
        let (patterns, streams) = sort_inputs(&plan.pipeline.inputs)?;
        let (notifier, notices) = Notifier::new(NOTICES);
        let poll = mio::Poll::new().map_err(Error::system("create the event queue"))?;
        let waker = mio::Waker::new(poll.registry(), WAKER).map_err(Error::system("create the event queue"))?;
        let (jobs, job_queue) = bounded(JOBS_PER_SCANNER * plan.threads);
        let (mailbox, events) = Mailbox::new(Some(Alarm { waker, jobs: job_queue.clone(), scanners: plan.threads }));
        let spawner = Spawner::new(&settings.pinning, mailbox.clone())?;

        let state =
            pipeline.state_dir.as_deref().map(|path| Store::open(StateDirectory::lock(path)?, notifier.clone()));
        let (store, recovered) = state.transpose()?.unzip();
        let follows_files = plan.follow && !patterns.is_empty();
        if follows_files && store.is_none() && plan.outputs.iter().any(|output| output.endpoint().is_some()) {
            notifier.tell(Notice::NoCheckpoints);
        }
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let tracking = Tracking {
            patterns,
            follow: plan.follow,
            rotation: plan.follow || store.is_some(),
            max_open: (descriptors.saturating_sub(RESERVED_DESCRIPTORS) / 2).clamp(4, 16_384) as usize,
            max_deleted: settings.max_deleted,
            own_files: open_outputs(&plan)?,
            excluded_directory: pipeline.state_dir.as_ref().and_then(|path| std::path::absolute(path).ok()),
        };
        let tracker =
            Tracker::new(Arc::new(OsFileSystem), Arc::new(tracking), notifier.clone(), fastrand::u64(..), now.wall);
        let mut coordinator = Coordinator::new(plan.clone(), tracker, recovered, notifier.clone(), now);

        let mut stages = Stages {
            plan: plan.clone(),
            mailbox: mailbox.clone(),
            notifier: notifier.clone(),
            spawner,
            threads: Vec::new(),
        };
        stages.start_workers(&job_queue)?;
        let snapshots = stages.start_store(store)?;
        let streams_stopped = Arc::new(Flag::default());
        for (source, path) in streams {
            coordinator.add_stream(source, stages.start_stream(source, path, &streams_stopped)?);
        }
        let backlog = Arc::new(OnceLock::new());
        let watcher = Watcher {
            coordinator,
            poll,
            started,
            events,
            jobs: Some(jobs),
            snapshots,
            notifier,
            streams_stopped,
            backlog: backlog.clone(),
            wants_file_events: follows_files && !pipeline.poll,
            writes_stdout: plan.outputs.iter().any(|output| output.is_stdout()),
        };
        let (alive, watching) = bounded(0);
        let watcher = stages.spawner.spawn("watcher".to_owned(), move || {
            let _alive = alive;
            watcher.run()
        })?;
        Ok(Self {
            handle: Handle { plan, mailbox, backlog },
            notices,
            watching,
            watcher: Some(watcher),
            threads: stages.threads,
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Waits for the run to end, and passes on each notice meanwhile.
    pub fn wait(mut self, mut on_notice: impl FnMut(Notice)) -> Result<Report, Error> {
        loop {
            select! {
                recv(self.notices) -> notice => match notice {
                    Ok(notice) => on_notice(notice),
                    Err(_) => break,
                },
                recv(self.watching) -> _ => break,
            }
        }
        let outputs = &self.handle.plan.outputs;
        let joined = self.watcher.take().map_or(Ok(Ok(Conclusion::default())), JoinHandle::join);
        let conclusion = joined.unwrap_or_else(|_| Err(Error::Panicked("watcher".to_owned())));
        if conclusion.is_err() {
            outputs.iter().for_each(|output| output.abandon());
        }
        for (output, thread) in self.threads.drain(..) {
            // Nothing can interrupt a write to a full pipe, so an abandoned output's threads are not waited for.
            if conclusion.is_ok() && output.is_none_or(|output| !outputs[output].control.is_abandoned()) {
                let name = thread.thread().name().unwrap_or_default().to_owned();
                thread.join().map_err(|_| Error::Panicked(name))?;
            }
        }
        let hints = self.handle.plan.query.iter().flat_map(|query| query.hints());
        self.notices.try_iter().chain(hints).for_each(on_notice);
        let Conclusion { source_failed, state_failed } = conclusion?;
        Ok(Report {
            outputs: outputs.iter().map(|output| output.counters.report(&output.name)).collect(),
            source_failed,
            state_failed,
        })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.handle.stop();
    }
}

/// Gives the files that the outputs write.
fn open_outputs(plan: &Plan) -> Result<Vec<Arc<OwnFile>>, Error> {
    let mut own_files = Vec::new();
    for output in &plan.outputs {
        let opened = output.endpoint().map_or(Ok(None), Endpoint::open);
        own_files.extend(opened.map_err(|source| Error::Output { output: output.name.clone(), source })?);
        if let Some(id) = output.is_stdout().then(|| regular_file(io::stdout())).flatten() {
            own_files.push_mut(Arc::default()).set(id, None);
        }
    }
    let stdin = regular_file(io::stdin()).filter(|_| plan.pipeline.inputs.contains(&Input::Stdin));
    if stdin.is_some_and(|id| own_files.iter().any(|own| own.has_id(id))) {
        return Err(Error::invalid("inputs", "standard input is a file that this run writes to"));
    }
    Ok(own_files)
}

fn regular_file(stream: impl AsFd) -> Option<FileId> {
    let meta = File::from(stream.as_fd().try_clone_to_owned().ok()?).meta().ok()?;
    (meta.kind == FileKind::Regular).then_some(meta.id)
}

/// The pipes among the inputs. Standard input has no path.
type Streams = Vec<(SourceId, Option<PathBuf>)>;

fn sort_inputs(inputs: &[Input]) -> Result<(Vec<Pattern>, Streams), Error> {
    let (mut patterns, mut streams) = (Vec::new(), Streams::new());
    for (input, index) in inputs.iter().zip(0..) {
        let stream = SourceId { input: index, serial: u64::MAX };
        match input {
            Input::Stdin if streams.iter().any(|(_, path)| path.is_none()) => {}
            Input::Stdin => streams.push((stream, None)),
            Input::Path(path) => match path.metadata().map(|metadata| metadata.file_type()) {
                Ok(kind) if kind.is_fifo() || kind.is_char_device() => streams.push((stream, Some(path.clone()))),
                Ok(kind) if kind.is_dir() => patterns.push(Pattern::directory(index, path)?),
                Err(_) if has_wildcard(path.as_os_str()) => patterns.push(Pattern::glob(index, path)?),
                _ => patterns.push(Pattern::file(index, path)?),
            },
        }
    }
    Ok((patterns, streams))
}

struct Stages {
    plan: Arc<Plan>,
    mailbox: Mailbox,
    notifier: Notifier,
    spawner: Spawner,
    threads: Vec<(Option<usize>, JoinHandle<()>)>,
}

impl Stages {
    fn spawn(&mut self, name: String, output: Option<usize>, run: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        self.threads.push((output, self.spawner.spawn(name, run)?));
        Ok(())
    }

    fn start_workers(&mut self, jobs: &Receiver<Job>) -> Result<(), Error> {
        let plan = self.plan.clone();
        // There is room for every batch that a pool allows, so a scanner never waits for a slow output.
        let (batches, batch_queues): (Vec<Sender<Batch>>, Vec<_>) =
            plan.outputs.iter().map(|_| bounded(2 * MAX_LEASES)).unzip();
        for number in 0..plan.threads {
            let (plan, mailbox, notifier) = (plan.clone(), self.mailbox.clone(), self.notifier.clone());
            let (jobs, batches) = (jobs.clone(), batches.clone());
            self.spawn(format!("scanner-{number}"), None, move || {
                let mut scanner = Scanner::new(plan, mailbox, notifier);
                for (output, batch) in jobs.iter().map(|job| scanner.run(job)) {
                    // Fails only for an output that was abandoned.
                    let _ = batches[output].send(batch);
                }
            })?;
        }
        let state_dir = plan.pipeline.state_dir.as_ref();
        let rejected = state_dir.map(|path| {
            Arc::new(Mutex::new(RejectedStore::new(path, plan.settings.max_rejected, self.notifier.clone())))
        });
        plan.outputs
            .iter()
            .zip(batch_queues)
            .try_for_each(|(output, batches)| self.start_output(output, batches, rejected.clone()))
    }

    fn start_output(
        &mut self,
        output: &Arc<OutputPlan>,
        batches: Receiver<Batch>,
        rejected: Option<Arc<Mutex<RejectedStore>>>,
    ) -> Result<(), Error> {
        output.pool.watcher.get_or_init(|| self.mailbox.clone());
        let encoders = if matches!(output.codec, Codec::Plain | Codec::StoredSnappy) { 1 } else { self.plan.threads };
        // Nothing may overtake a last payload.
        let writers = output.endpoint().filter(|_| !output.has_finale).map_or(1, Endpoint::connections);
        let (payloads, payload_queue) = bounded(writers);
        let stateful = self.plan.query.as_ref().filter(|query| query.outline.pace >= Pace::InOrder);
        let tail =
            stateful.map(|query| Box::new(Tail::new(query, output, &self.mailbox, &self.notifier)) as Box<dyn Holder>);
        let encoding = Arc::new(Encoding::new(Collator::new(output.clone(), batches, tail)));
        for number in 0..encoders {
            let (output, encoding, payloads, mailbox) =
                (output.clone(), encoding.clone(), payloads.clone(), self.mailbox.clone());
            self.spawn(format!("encoder-{}.{number}", output.index), Some(output.index), move || {
                if let Err(error) = encoding.run(&output, &payloads) {
                    mailbox.interrupt(Event::Fatal(error));
                }
            })?;
        }
        let writer = Writer {
            output: output.clone(),
            health: Arc::new(Mutex::new(Health::new(output.endpoint()))),
            rejected,
            mailbox: self.mailbox.clone(),
            notifier: self.notifier.clone(),
        };
        for number in 0..writers {
            let (writer, payloads) = (writer.clone(), payload_queue.clone());
            self.spawn(format!("writer-{}.{number}", output.index), Some(output.index), move || writer.run(&payloads))?;
        }
        Ok(())
    }

    fn start_store(
        &mut self,
        store: Option<Store<StateDirectory>>,
    ) -> Result<Sender<crate::state::snapshot::Snapshot>, Error> {
        let (snapshots, snapshot_queue) = bounded(1);
        if let Some(mut store) = store {
            let mailbox = self.mailbox.clone();
            self.spawn("checkpoints".to_owned(), None, move || {
                snapshot_queue
                    .iter()
                    .for_each(|snapshot| mailbox.interrupt(Event::Saved { succeeded: store.save(&snapshot) }));
            })?;
        }
        Ok(snapshots)
    }

    /// The thread is never joined, because nothing can interrupt its read.
    fn start_stream(
        &mut self,
        source: SourceId,
        path: Option<PathBuf>,
        stopped: &Arc<Flag>,
    ) -> Result<Arc<Origin>, Error> {
        let label = match &path {
            Some(path) => Some(path.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            None => (self.plan.pipeline.inputs.len() > 1).then(|| "stdin".to_owned()),
        };
        let origin = Arc::new(Origin::new(path.clone(), label, u64::MAX - u64::from(source.input)));
        if path.is_none() && stdin_is_a_file() {
            // This run will end by itself, but an output that is down would keep it from getting there.
            self.plan.outputs.iter().for_each(|output| output.control.limit_patience(self.plan.settings.retry_for));
        }
        let block_size = self.plan.outputs.iter().map(|output| output.job_memory / 4).min().unwrap_or(0);
        let reader = StreamReader { source, path, block_size, stopped: stopped.clone(), mailbox: self.mailbox.clone() };
        self.spawner.spawn(format!("reader-{}", source.input), move || reader.run())?;
        Ok(origin)
    }
}

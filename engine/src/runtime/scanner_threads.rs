//! The scanner threads, which all pipelines share, and their queue of jobs.

use super::job::{Batch, Job};
use super::live::LivePipeline;
use super::mailbox::{Mailbox, PipelineId};
use super::scanner::Scanner;
use super::spawner::{Spawner, join};
use crate::base::counters::Meter;
use crate::base::error::Error;
use crate::base::fs::FileSystem;
use crate::base::notice::Notifier;
use crate::base::sync::receive;
use crossbeam_channel::{Receiver, Sender, bounded};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

/// Enough that the watcher is woken once for several jobs, and few enough that a quiet file soon gets its turn.
const JOBS_PER_SCANNER: usize = 4;
/// What a thread's post holds while it is at no pipeline's files, and once another thread has taken its place.
const ELSEWHERE: PipelineId = 0;
const RELIEVED: PipelineId = PipelineId::MAX;

/// A job, and the pipeline that it is of.
type Assignment = (Arc<Downstream>, Job);

/// What a scanner needs of a pipeline. Dropping the last of it ends the pipeline's encoders, and they its writers.
pub(super) struct Downstream {
    pub(super) id: PipelineId,
    pub(super) pipeline: Arc<LivePipeline>,
    pub(super) fs: Arc<dyn FileSystem>,
    pub(super) mailbox: Mailbox,
    pub(super) notifier: Notifier,
    /// The way to the encoders of each output.
    pub(super) batches: Vec<Sender<Batch>>,
}

struct ScannerThread {
    /// The pipeline whose files it is at.
    post: Arc<AtomicU64>,
    thread: JoinHandle<()>,
}

pub(super) struct ScannerThreads {
    /// It is `None` once they have been told to end.
    jobs: Option<Sender<Assignment>>,
    queue: Receiver<Assignment>,
    count: usize,
    threads: Vec<ScannerThread>,
    busy: Arc<Meter>,
}

impl ScannerThreads {
    /// No thread is started yet.
    pub(super) fn new(count: usize) -> Self {
        let (jobs, queue) = bounded(JOBS_PER_SCANNER * count);
        Self { jobs: Some(jobs), queue, count, threads: Vec::new(), busy: Arc::default() }
    }

    /// Gives a function that tells whether they are about to run out of jobs.
    pub(super) fn are_jobs_few(&self) -> impl Fn() -> bool + use<> {
        let (queue, count) = (self.queue.clone(), self.count);
        move || queue.len() <= count
    }

    pub(super) fn start(&mut self, spawner: &mut Spawner) -> Result<(), Error> {
        self.threads = (0..self.count).map(|number| self.spawn(number, spawner)).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn spawn(&self, number: usize, spawner: &mut Spawner) -> Result<ScannerThread, Error> {
        let post = Arc::new(AtomicU64::new(ELSEWHERE));
        let (jobs, busy, own_post) = (self.queue.clone(), self.busy.clone(), post.clone());
        let thread = spawner.spawn(format!("scanner-{number}"), move || scan(&jobs, &own_post, &busy))?;
        Ok(ScannerThread { post, thread })
    }

    /// Starts a thread in the place of each that is at the files of a pipeline. Those end when their jobs do, if ever.
    pub(super) fn relieve(&mut self, id: PipelineId, spawner: &mut Spawner) -> Result<(), Error> {
        for number in 0..self.threads.len() {
            if self.threads[number].post.compare_exchange(id, RELIEVED, SeqCst, SeqCst).is_ok() {
                self.threads[number] = self.spawn(number, spawner)?;
            }
        }
        Ok(())
    }

    /// The watcher is the only sender, so the room is still there when it submits.
    pub(super) fn has_room(&self) -> bool {
        !self.queue.is_full()
    }

    pub(super) fn submit(&self, downstream: Arc<Downstream>, job: Job) {
        if let Some(jobs) = &self.jobs {
            jobs.try_send((downstream, job)).expect("there was room for the job");
        }
    }

    /// Waits for them to finish their jobs, which by now are only those of abandoned outputs. One that is at a file for
    /// longer than `patience` is left there.
    pub(super) fn end(&mut self, patience: Duration) -> Result<(), Error> {
        self.jobs = None;
        let began = std::time::Instant::now();
        for ScannerThread { post, thread } in self.threads.drain(..) {
            let may_hang = || !thread.is_finished() && (post.load(SeqCst) != ELSEWHERE || !self.queue.is_empty());
            while may_hang() && began.elapsed() < patience {
                std::thread::sleep(Duration::from_millis(1));
            }
            if !may_hang() {
                join(thread)?;
            }
        }
        Ok(())
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn busy(&self) -> Duration {
        self.busy.total()
    }
}

/// A scanner thread. It keeps a [`Scanner`] for each pipeline that is still running, the last that it used first.
fn scan(jobs: &Receiver<Assignment>, post: &AtomicU64, busy: &Meter) {
    let mut scanners: Vec<(Weak<Downstream>, Scanner)> = Vec::new();
    while let Ok((downstream, job)) = receive(jobs, None) {
        scanners.retain(|(owner, _)| owner.strong_count() > 0);
        let place = scanners.iter().position(|(owner, _)| owner.as_ptr() == &*downstream).unwrap_or_else(|| {
            let Downstream { pipeline, fs, mailbox, notifier, .. } = &*downstream;
            scanners.push((
                Arc::downgrade(&downstream),
                Scanner::new(pipeline.clone(), fs.clone(), mailbox.clone(), notifier.clone()),
            ));
            scanners.len() - 1
        });
        if let Ok([(_, last_used), (_, scanner)]) = scanners.get_disjoint_mut([0, place]) {
            scanner.take_memory_of(last_used);
            scanners.swap(0, place);
        }
        let touches_a_log = matches!(&job, Job::Scan(job) if job.work.touches_a_log());
        post.store(if touches_a_log { downstream.id } else { ELSEWHERE }, SeqCst);
        // Sending fails only for an output that was abandoned.
        busy.time(|| scanners[0].1.run(job, |output, batch| drop(downstream.batches[output].send(batch))));
        if post.swap(ELSEWHERE, SeqCst) == RELIEVED {
            return;
        }
    }
}

//! Starting the threads after the watcher: the scanners, which all pipelines share, and each pipeline's own.

use super::channel::receive;
use super::job::{Batch, Job};
use super::mailbox::{Event, Mailbox};
use super::plan::{OutputPlan, Plan};
use super::pool::MAX_LEASES;
use super::scanner::Scanner;
use super::threads::Spawner;
use crate::Error;
use crate::counters::{Flag, Meter};
use crate::description::Input;
use crate::notice::Notifier;
use crate::query::{Pace, Tail};
use crate::sink::collate::{Collator, Encoding, Holder};
use crate::sink::destination::Endpoint;
use crate::sink::dispatcher::{Health, WriterContext};
use crate::sink::writer::Writer;
use crate::source::SourceId;
use crate::source::origin::Origin;
use crate::source::stream::{StreamReader, stdin_is_a_file};
use crate::state::rejected::RejectedStore;
use crate::state::snapshot::Snapshot;
use crate::state::store::{StateDirectory, Store};
use crossbeam_channel::{Receiver, Sender, bounded};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

/// A job, and the pipeline that it is of.
pub(crate) type Assignment = (Arc<Downstream>, Job);

/// What a scanner needs of a pipeline. Dropping the last of it ends the pipeline's encoders, and they its writers.
pub(crate) struct Downstream {
    plan: Arc<Plan>,
    mailbox: Mailbox,
    /// By output.
    batches: Vec<Sender<Batch>>,
}

/// The threads that a pipeline's end waits for. An encoder or a writer has the output that it works for.
pub(super) type Threads = Vec<(Option<usize>, JoinHandle<()>)>;

pub(super) struct Stages {
    pub(super) spawner: Spawner,
    pub(super) notifier: Notifier,
    stdout: Arc<Mutex<()>>,
    /// Outputs are numbered through the pipelines, for their threads' names.
    pub(super) next_output: usize,
}

impl OutputPlan {
    /// Nothing may overtake a last payload.
    pub(super) fn writers(&self) -> usize {
        self.endpoint().filter(|_| !self.has_finale).map_or(1, Endpoint::connections)
    }
}

pub(super) fn join<T>(thread: JoinHandle<T>) -> Result<T, Error> {
    let name = thread.thread().name().unwrap_or_default().to_owned();
    thread.join().map_err(|_| Error::Panicked(name))
}

impl Stages {
    pub(super) fn new(spawner: Spawner, notifier: Notifier) -> Self {
        Self { spawner, notifier, stdout: Arc::default(), next_output: 0 }
    }

    pub(super) fn start_scanner(
        &mut self,
        number: usize,
        jobs: Receiver<Assignment>,
        busy: Arc<Meter>,
    ) -> Result<JoinHandle<()>, Error> {
        let notifier = self.notifier.clone();
        self.spawner.spawn(format!("scanner-{number}"), move || {
            let mut scanners: Vec<(Weak<Downstream>, Scanner)> = Vec::new();
            while let Ok((downstream, job)) = receive(&jobs, None) {
                scanners.retain(|(owner, _)| owner.strong_count() > 0);
                let (_, scanner) = match scanners.iter().position(|(owner, _)| owner.as_ptr() == &*downstream) {
                    Some(known) => &mut scanners[known],
                    None => scanners.push_mut((
                        Arc::downgrade(&downstream),
                        Scanner::new(downstream.plan.clone(), downstream.mailbox.clone(), notifier.clone()),
                    )),
                };
                let (output, batch) = busy.time(|| scanner.run(job));
                // Fails only for an output that was abandoned.
                let _ = downstream.batches[output].send(batch);
            }
        })
    }

    pub(super) fn start_outputs(
        &mut self,
        plan: &Arc<Plan>,
        mailbox: &Mailbox,
    ) -> Result<(Arc<Downstream>, Threads), Error> {
        let rejected = plan.pipeline.state_dir.as_ref().map(|path| {
            let counters = plan.outputs.iter().map(|output| (output.name.clone(), output.counters.clone())).collect();
            Arc::new(Mutex::new(RejectedStore::new(path, plan.settings.max_rejected, counters, self.notifier.clone())))
        });
        let (mut batches, mut threads) = (Vec::new(), Vec::new());
        for output in &plan.outputs {
            output.pool.watcher.get_or_init(|| mailbox.clone());
            output.counters.failing.store(false, std::sync::atomic::Ordering::Relaxed);
            // There is room for every batch that a pool allows, so a scanner never waits for a slow output.
            let ((batch_sender, batch_queue), (payloads, payload_queue)) =
                (bounded(2 * MAX_LEASES), bounded(output.writers() + 2 * (output.encoders - 1)));
            batches.push(batch_sender);
            let stateful = plan.query.as_ref().filter(|query| query.outline.pace >= Pace::InOrder);
            let tail =
                stateful.map(|query| Box::new(Tail::new(query, output, mailbox, &self.notifier)) as Box<dyn Holder>);
            let encoding = Arc::new(Encoding::new(Collator::new(output.clone(), batch_queue, tail)));
            for number in 0..output.encoders {
                let (shared, encoding, payloads, mailbox) =
                    (output.clone(), encoding.clone(), payloads.clone(), mailbox.clone());
                let thread = self.spawner.spawn(format!("encoder-{}.{number}", self.next_output), move || {
                    if let Err(error) = encoding.run(&shared, &payloads) {
                        mailbox.interrupt(Event::Fatal(error));
                    }
                });
                threads.push((Some(output.index), thread?));
            }
            let context = WriterContext {
                output: output.clone(),
                health: Arc::new(Mutex::new(Health::new(output.endpoint()))),
                rejected: rejected.clone(),
                mailbox: mailbox.clone(),
                notifier: self.notifier.clone(),
            };
            let writer = Writer { context, stdout: self.stdout.clone() };
            for number in 0..output.writers() {
                let (writer, payloads) = (writer.clone(), payload_queue.clone());
                let thread =
                    self.spawner.spawn(format!("writer-{}.{number}", self.next_output), move || writer.run(&payloads));
                threads.push((Some(output.index), thread?));
            }
            self.next_output += 1;
        }
        Ok((Arc::new(Downstream { plan: plan.clone(), mailbox: mailbox.clone(), batches }), threads))
    }

    /// The thread gives the store back when it ends.
    pub(super) fn start_store(
        &mut self,
        mut store: Store<StateDirectory>,
        mailbox: Mailbox,
    ) -> Result<(Sender<Snapshot>, JoinHandle<Store<StateDirectory>>), Error> {
        let (snapshots, snapshot_queue) = bounded(1);
        let thread = self.spawner.spawn("checkpoints".to_owned(), move || {
            for snapshot in snapshot_queue {
                mailbox.interrupt(Event::Saved { succeeded: store.save(&snapshot) });
            }
            store
        });
        Ok((snapshots, thread?))
    }

    pub(super) fn start_stream(
        &mut self,
        plan: &Plan,
        source: SourceId,
        stopped: Arc<Flag>,
        mailbox: Mailbox,
    ) -> Result<(Arc<Origin>, JoinHandle<()>), Error> {
        let input = plan.pipeline.inputs[source.input as usize].clone();
        let path = match &input {
            Input::Path(path) => Some(path.clone()),
            Input::Custom(source) => Some(source.name.clone().into()),
            _ => None,
        };
        let label = match &path {
            Some(path) => Some(path.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            None => (plan.pipeline.inputs.len() > 1).then(|| "stdin".to_owned()),
        };
        let origin = Arc::new(Origin::new(path.clone(), label, u64::MAX - u64::from(source.input)));
        if path.is_none() && stdin_is_a_file() {
            // This run will end by itself, but an output that is down would keep it from getting there.
            plan.outputs.iter().for_each(|output| output.control.limit_patience(plan.settings.retry_for));
        }
        let block_size = plan.outputs.iter().map(|output| output.job_memory / 4).min().unwrap_or(0);
        let max_captured_record = plan.reads_captures.then_some(plan.settings.max_record);
        let reader = StreamReader { source, input, max_captured_record, block_size, stopped, mailbox };
        Ok((origin, self.spawner.spawn(format!("reader-{}", source.input), move || reader.run())?))
    }
}

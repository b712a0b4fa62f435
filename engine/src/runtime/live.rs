//! What the threads of a pipeline share, and change, while it runs.

use super::mailbox::Mailbox;
use super::plan::Plan;
use super::plan::output::{OutputPlan, SMALLEST_CHUNK};
use super::writer::flow::Flow;
use crate::base::budget::Budget;
use crate::base::clock::nanoseconds;
use crate::base::counters::Counters;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::base::orders::WriterOrders;
use crate::base::output_state::OutputState;
use crate::base::pool::Pool;
use crate::base::report::OutputReport;
use crate::base::sync::OnceFlag;
use crate::input::files::calls::Calls;
use crate::input::files::handles::Handles;
use crate::input::kubernetes::Pods;
use crate::output::kind::{Endpoint, OutputHistory};
use crate::query::{Pace, WindowHandover};
use crate::record::rate_limit::RateCounts;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// An output has room for at least this many jobs, so that its stages can work side by side.
const FEWEST_JOBS: usize = 3;

pub(crate) struct LivePipeline {
    pub(crate) plan: Arc<Plan>,
    /// There is one for each output of the plan.
    pub(crate) outputs: Vec<Arc<LiveOutput>>,
    /// It is in nanoseconds. A stop may bring its own.
    drain_timeout: AtomicI64,
    /// How many bytes its files held at the start. It is 0 if that is not known.
    pub(crate) backlog: OnceLock<u64>,
    pub(crate) handles: Arc<Handles>,
    pub(crate) calls: Arc<Calls>,
    /// They are kept through a reload, with those that have been deleted.
    pub(crate) pods: Option<Arc<Pods>>,
}

impl LivePipeline {
    /// Opens the outputs. `namesake` had this pipeline's name before a reload, and its counters go on.
    pub(crate) fn open(
        plan: Arc<Plan>,
        namesake: Option<&Self>,
        budget: &Arc<Budget>,
        mailbox: &Mailbox,
        notifier: &Notifier,
    ) -> Result<Self, Error> {
        let waker = mailbox.clone();
        let open = |output: &Arc<OutputPlan>| {
            let earlier = namesake.and_then(|old| old.outputs.iter().find(|old| old.plan.name == output.name));
            let counters = earlier.map(|earlier| earlier.state.counters.clone()).unwrap_or_default();
            let with_same_windows = earlier
                .filter(|old| old.plan.query_signature == output.query_signature && output.pace() == Pace::ByWindow);
            let state = new_state(output, counters, budget, notifier);
            Ok(Arc::new(LiveOutput {
                endpoint: output.kind.open().map_err(|error| Error::Output { output: output.name.clone(), error })?,
                flow: Flow::new(state.clone(), output.window, output.read_ahead),
                state,
                windows: Arc::new(with_same_windows.map(|earlier| earlier.windows.for_successor()).unwrap_or_default()),
                chunk_len: AtomicUsize::new((output.job_memory / 8).max(SMALLEST_CHUNK)),
                told_of_last_lines: OnceFlag::default(),
                rate_counts: Mutex::default(),
                plan: output.clone(),
            }))
        };
        Ok(Self {
            outputs: plan.outputs.iter().map(open).collect::<Result<_, Error>>()?,
            drain_timeout: nanoseconds(plan.settings.drain_timeout).into(),
            backlog: OnceLock::new(),
            handles: Arc::default(),
            pods: match (&plan.kubernetes, namesake.filter(|old| old.plan.kubernetes == plan.kubernetes)) {
                (_, Some(old)) => old.pods.clone(),
                (kubernetes, None) => kubernetes.as_ref().map(|kubernetes| kubernetes.open(notifier)).transpose()?,
            },
            calls: Calls::new(Arc::new(move || waker.wake())),
            plan,
        })
    }

    pub(crate) fn drain_timeout(&self) -> i64 {
        self.drain_timeout.load(Relaxed)
    }

    pub(crate) fn set_drain_timeout(&self, timeout: Duration) {
        self.drain_timeout.store(nanoseconds(timeout), Relaxed);
    }
}

pub(crate) struct LiveOutput {
    pub(crate) plan: Arc<OutputPlan>,
    pub(crate) state: Arc<OutputState>,
    pub(crate) endpoint: Box<dyn Endpoint>,
    pub(crate) windows: Arc<WindowHandover>,
    pub(crate) flow: Flow,
    pub(crate) told_of_last_lines: OnceFlag,
    pub(crate) rate_counts: Mutex<RateCounts>,
    chunk_len: AtomicUsize,
}

impl LiveOutput {
    /// How much memory its next job should take. While many outputs are busy, each gets smaller jobs.
    pub(crate) fn job_memory(&self) -> usize {
        (self.state.pool.allowance() / FEWEST_JOBS).clamp(SMALLEST_CHUNK, self.plan.job_memory)
    }

    /// How many bytes to read, so that a job takes that much.
    pub(crate) fn chunk_len(&self) -> usize {
        let for_full_job = self.chunk_len.load(Relaxed);
        let scaled = for_full_job as u64 * self.job_memory() as u64 / self.plan.job_memory as u64;
        let for_joins = self.plan.query.as_ref().map_or(usize::MAX, |query| query.longest_chunk());
        ((scaled as usize).min(for_joins) & !(SMALLEST_CHUNK - 1)).max(SMALLEST_CHUNK).min(for_full_job)
    }

    pub(crate) fn set_chunk_len(&self, len: usize) {
        self.chunk_len.store(len, Relaxed);
    }

    /// Sizes the next chunks from what the last one took: short lines can grow thirtyfold on their way.
    ///
    /// A chunk that is mostly dropped may be twice a job's size, which is what the plan keeps for a scanner to read into.
    /// Waking threads for each job is much of the cost of a search.
    pub(crate) fn learn_expansion(&self, read: usize, memory: usize) {
        if read >= SMALLEST_CHUNK {
            let fitting = self.plan.job_memory as u64 * read as u64 / memory.max(read / 2) as u64;
            self.set_chunk_len((fitting as usize).clamp(SMALLEST_CHUNK, 4 * read) & !(SMALLEST_CHUNK - 1));
        }
    }

    /// Whether a person is waiting for records with a field that none has had so far.
    pub(crate) fn owes_hints(&self) -> bool {
        self.plan.is_watched && self.plan.query.as_ref().is_some_and(|query| query.has_hints())
    }

    pub(crate) fn give_hints(&self) {
        let query = self.plan.query.iter().filter(|_| self.plan.is_watched);
        query.flat_map(|query| query.take_hints()).for_each(|hint| self.state.notifier.tell(hint));
    }

    /// Makes the writers drop what they have, in mid-request if need be.
    pub(crate) fn abandon(&self) {
        self.state.orders.abandon();
        self.endpoint.interrupt();
    }

    pub(crate) fn report(&self, pipeline: &str) -> OutputReport {
        self.state.counters.report(pipeline, &self.plan.name)
    }
}

/// The budget of the run that `plan` is of. A reload brings a new one.
pub(crate) fn new_budget(plan: &Plan, mailbox: &Mailbox) -> Arc<Budget> {
    let mailbox = mailbox.clone();
    Budget::new(plan.memory_for_pools(), Arc::new(move || mailbox.nudge()))
}

pub(super) fn new_state(
    plan: &OutputPlan,
    counters: Arc<Counters>,
    budget: &Arc<Budget>,
    notifier: &Notifier,
) -> Arc<OutputState> {
    let pool = Pool::new(budget.clone(), plan.share.max(SMALLEST_CHUNK), plan.read_ahead);
    Arc::new(OutputState {
        name: plan.name.clone(),
        counters,
        orders: WriterOrders::default(),
        pool,
        notifier: notifier.clone(),
    })
}

/// Where an output goes on from, as its checkpoint tells.
#[derive(Clone, Copy)]
pub(crate) struct Resumption {
    pub(crate) history: OutputHistory,
    /// The time up to which it has sent the windows of its query.
    pub(crate) windows_delivered: i64,
}

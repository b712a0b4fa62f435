//! What the threads of a pipeline share, and change, while it runs.

use super::mailbox::Mailbox;
use super::plan::Plan;
use super::plan::output::{OutputPlan, SMALLEST_CHUNK};
use crate::base::clock::nanoseconds;
use crate::base::counters::Counters;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::base::orders::WriterOrders;
use crate::base::output_state::OutputState;
use crate::base::pool::Pool;
use crate::base::report::OutputReport;
use crate::output::kind::{Endpoint, OutputHistory};
use crate::query::{Pace, WindowHandover};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) struct LivePipeline {
    pub(crate) plan: Arc<Plan>,
    /// There is one for each output of the plan.
    pub(crate) outputs: Vec<Arc<LiveOutput>>,
    /// It is in nanoseconds. A stop may bring its own.
    drain_timeout: AtomicI64,
    /// How many bytes its files held at the start. It is 0 if that is not known.
    pub(crate) backlog: OnceLock<u64>,
}

impl LivePipeline {
    /// Opens the outputs. `namesake` had this pipeline's name before a reload, and its counters go on.
    pub(crate) fn open(
        plan: Arc<Plan>,
        namesake: Option<&Self>,
        mailbox: &Mailbox,
        notifier: &Notifier,
    ) -> Result<Self, Error> {
        let has_same_query = namesake.is_some_and(|old| old.plan.query_signature == plan.query_signature);
        let open = |output: &Arc<OutputPlan>| {
            let earlier = namesake.and_then(|old| old.outputs.iter().find(|old| old.plan.name == output.name));
            let counters = earlier.map(|earlier| earlier.state.counters.clone()).unwrap_or_default();
            let with_same_windows = earlier.filter(|_| has_same_query && plan.pace() == Pace::ByWindow);
            Ok(Arc::new(LiveOutput {
                endpoint: output.kind.open().map_err(|error| Error::Output { output: output.name.clone(), error })?,
                state: new_state(output, counters, mailbox, notifier),
                windows: Arc::new(with_same_windows.map(|earlier| earlier.windows.for_successor()).unwrap_or_default()),
                chunk_len: AtomicUsize::new((output.job_memory / 8).max(SMALLEST_CHUNK)),
                plan: output.clone(),
            }))
        };
        Ok(Self {
            outputs: plan.outputs.iter().map(open).collect::<Result<_, Error>>()?,
            drain_timeout: nanoseconds(plan.settings.drain_timeout).into(),
            backlog: OnceLock::new(),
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
    chunk_len: AtomicUsize,
}

impl LiveOutput {
    /// How many bytes to read, so that a job takes as much memory as it should.
    pub(crate) fn chunk_len(&self) -> usize {
        self.chunk_len.load(Relaxed)
    }

    pub(crate) fn set_chunk_len(&self, len: usize) {
        self.chunk_len.store(len, Relaxed);
    }

    /// Sizes the next chunks from what the last one took: short lines can grow thirtyfold on their way.
    pub(crate) fn learn_expansion(&self, read: usize, memory: usize) {
        if read >= SMALLEST_CHUNK {
            let fitting = self.plan.job_memory as u64 * read as u64 / memory.max(read) as u64;
            self.set_chunk_len((fitting as usize).clamp(SMALLEST_CHUNK, 4 * read) & !(SMALLEST_CHUNK - 1));
        }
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

pub(super) fn new_state(
    plan: &OutputPlan,
    counters: Arc<Counters>,
    mailbox: &Mailbox,
    notifier: &Notifier,
) -> Arc<OutputState> {
    let mailbox = mailbox.clone();
    let pool = Pool::new(plan.pool_limit, plan.read_ahead, Arc::new(move || mailbox.nudge()));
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

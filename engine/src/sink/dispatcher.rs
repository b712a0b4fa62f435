//! Sending one payload's requests, and counting and reporting what their replies settle.

use super::collate::Payload;
use super::compress::Compressor;
use super::delivery::{Delivery, History, Settled, backoff};
use super::destination::{Endpoint, Request, Sender};
use super::request::Records;
use super::verdict::{Item, Reason, Verdict};
use crate::clock::nanoseconds;
use crate::counters::lock;
use crate::notice::{Notice, Notifier};
use crate::pipeline::mailbox::{Event, Mailbox};
use crate::pipeline::plan::OutputPlan;
use crate::state::rejected::RejectedStore;
use fastrand::Rng;
use lograil_kernel::buffer::Buffer;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const NOTICE_INTERVAL: Duration = Duration::from_secs(10);
/// A server may take an empty request and still refuse every record. So between two records that it accepts, an empty
/// request is the witness against this many at most.
const MOST_JUDGED_BY_EMPTY: usize = 16;
/// How long records are held before a delivered one is repeated as their witness, and how old that one may be.
const REPEAT_AFTER: Duration = Duration::from_secs(10);

/// What an output's writers know together.
pub(crate) struct Health {
    history: History,
    started: Instant,
    /// How many writers are holding records back.
    failing_writers: usize,
    judged_by_empty: usize,
    /// A request with one record that was accepted, and when that was.
    known_good: Option<(Arc<Buffer>, Instant)>,
    last_rejection_notice: Option<Instant>,
    last_reshaping_notice: Option<Instant>,
}

impl Health {
    pub(crate) fn new(endpoint: Option<&dyn Endpoint>) -> Self {
        Self {
            history: History::new(endpoint.map_or(usize::MAX, Endpoint::max_request_bytes)),
            started: Instant::now(),
            failing_writers: 0,
            judged_by_empty: 0,
            known_good: None,
            last_rejection_notice: None,
            last_reshaping_notice: None,
        }
    }
}

/// Why a payload was left unacknowledged.
pub(crate) enum Halt {
    Abandoned,
    PipeClosed,
    Failed(String),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::PipeClosed } else { Self::Failed(error.to_string()) }
    }
}

/// A payload on its way.
pub(crate) struct Pending {
    pub(crate) payload: Payload,
    pub(crate) delivery: Delivery,
    /// How many records the body holds.
    pub(crate) records: usize,
    /// The body is not in the form that goes on the wire, so each request is made from its records.
    is_uncompressed: bool,
    /// When it last made progress.
    pub(crate) trying_since: Instant,
}

impl Pending {
    pub(crate) fn new(mut payload: Payload) -> Self {
        let (records, mut parts) = (payload.records.len(), std::mem::take(&mut payload.parts));
        if parts.is_empty() && !payload.body.is_empty() {
            parts.push((0..records).collect());
        }
        Self { payload, delivery: Delivery::new(parts), records, is_uncompressed: false, trying_since: Instant::now() }
    }

    /// For a payload that has passed no encoder.
    pub(crate) fn uncompressed(payload: Payload) -> Self {
        Self { is_uncompressed: true, ..Self::new(payload) }
    }
}

/// What the dispatchers of one output share.
#[derive(Clone)]
pub(crate) struct WriterContext {
    pub(crate) output: Arc<OutputPlan>,
    pub(crate) health: Arc<Mutex<Health>>,
    pub(crate) rejected: Option<Arc<Mutex<RejectedStore>>>,
    pub(crate) mailbox: Mailbox,
    pub(crate) notifier: Notifier,
}

/// One writer's connection to its destination.
pub(crate) struct Dispatcher<'a> {
    context: &'a WriterContext,
    output: &'a OutputPlan,
    send: Sender<'a>,
    /// For bodies that the encoder did not make. Most runs never need it.
    compressor: Option<(Compressor, Buffer)>,
    random: Rng,
    is_failing: bool,
}

impl<'a> Dispatcher<'a> {
    pub(crate) fn new(context: &'a WriterContext, endpoint: &'a dyn Endpoint) -> Self {
        let (output, send) = (&*context.output, endpoint.sender());
        Self { context, output, send, compressor: None, random: Rng::new(), is_failing: false }
    }

    /// Sends requests, and waits between them where a reply calls for that, until each record is delivered, rejected
    /// or held.
    pub(crate) fn advance(&mut self, pending: &mut Pending) -> Result<(), Halt> {
        let Pending { payload, delivery, records: total, is_uncompressed, trying_since } = pending;
        let (plain, wire) = payload.body.split_at(payload.compressed_at.unwrap_or(payload.body.len()));
        let wire = if payload.compressed_at.is_some() { wire } else { plain };
        let (counters, mut records) = (&*self.output.counters, None);
        while let Some(part) = delivery.part() {
            let count = part.len();
            let selected = (count < *total || *is_uncompressed || !delivery.clashes().is_empty()).then(|| {
                let records = records.get_or_insert_with(|| Records::of(&self.output.spelling, plain, *total));
                records.select(part, delivery.clashes())
            });
            let body = selected.as_deref().unwrap_or(plain);
            let request_limit = lock(&self.context.health).history.request_limit();
            if body.len() > request_limit && delivery.split() {
                continue;
            }
            let attempt = delivery.begin(body.len(), &mut lock(&self.context.health).history);
            let verdict = self.post(body, selected.is_none().then_some(wire), count)?;
            let mut health = lock(&self.context.health);
            if verdict == Verdict::Delivered {
                self.remember_good_record(body, &mut health);
            }
            let now = nanoseconds(health.started.elapsed());
            let Settled { delivered, reshaped, dropped, wait } =
                delivery.on_verdict(attempt, verdict, &mut health.history, now, &mut self.random);
            if delivered > 0 {
                health.judged_by_empty = 0;
                *trying_since = Instant::now();
            }
            drop(health);
            payload.records.settle(delivered, &counters.delivered);
            if let Some((records, reason)) = reshaped {
                self.report_reshaped(records, reason);
            }
            if let Some((records, reason)) = dropped {
                payload.records.settle(records, &counters.rejected);
                self.report_rejected(records, reason, None);
            }
            if let Some((delay, reason)) = wait {
                self.fail(&reason);
                self.output.control.sleep(self.allow_retry(delay, *trying_since, &reason)?);
            }
            self.check_abandoned()?;
        }
        Ok(())
    }

    /// Stores the records that were found at fault, if there is a place for them. Only then are they dealt with.
    pub(crate) fn reject(&mut self, pending: &mut Pending) -> Result<(), Halt> {
        let rejected = pending.delivery.take_rejected();
        let Some((_, reason)) = rejected.first() else { return Ok(()) };
        let (mut kept_in, mut failures) = (None, 0);
        while let Some(store) = self.context.rejected.as_ref().filter(|_| kept_in.is_none()) {
            let records = Records::of(&self.output.spelling, pending.payload.plain(), pending.records);
            let kept: io::Result<Vec<_>> =
                rejected.iter().map(|(index, reason)| records.to_keep(*index, reason.to_string())).collect();
            let path = lock(store).path.clone();
            match kept.and_then(|kept| lock(store).keep(&self.output.name, &kept)) {
                Ok(()) => kept_in = Some(path),
                Err(error) => {
                    let summary = format!(
                        "rejected records could not be kept in {} ({error}) after {}",
                        path.display(),
                        reason.summary
                    );
                    let reason = Reason { summary, ..reason.clone() };
                    self.fail(&reason);
                    let delay = backoff(failures, &mut self.random);
                    self.output.control.sleep(self.allow_retry(delay, pending.trying_since, &reason)?);
                    self.check_abandoned()?;
                    failures += 1;
                }
            }
        }
        pending.payload.records.settle(rejected.len(), &self.output.counters.rejected);
        pending.trying_since = Instant::now();
        self.report_rejected(rejected.len(), reason.clone(), kept_in);
        Ok(())
    }

    /// Whether records are held for lack of a witness.
    pub(crate) fn needs_witness(&self, pending: &Pending) -> bool {
        pending.delivery.needs_witness(&lock(&self.context.health).history)
    }

    pub(crate) fn has_new_witness(&self, pending: &Pending) -> bool {
        pending.delivery.has_new_witness(&lock(&self.context.health).history)
    }

    /// Finds out, with a request that is known to be valid, whether the destination refuses everything. Other records
    /// would show that too, but there may be none to send. An empty request does for a few records. For more, it takes
    /// the repeat of a delivered one, which is the last resort.
    pub(crate) fn ask_for_witness(&mut self, pending: &mut Pending) -> Result<(), Halt> {
        if !self.needs_witness(pending) {
            return Ok(());
        }
        let judged = lock(&self.context.health).judged_by_empty;
        if let Some(count) = pending.delivery.refused_records().filter(|count| judged + count <= MOST_JUDGED_BY_EMPTY)
            && self.post(&[], None, 0)? == Verdict::Delivered
        {
            lock(&self.context.health).judged_by_empty += count;
            pending.delivery.vouch();
            return Ok(());
        }
        let known_good = lock(&self.context.health).known_good.clone();
        if let Some((body, _)) = known_good.filter(|_| pending.trying_since.elapsed() >= REPEAT_AFTER) {
            let mut repeat = Delivery::new(vec![vec![0]]);
            let attempt = repeat.begin(body.len(), &mut lock(&self.context.health).history);
            let verdict = self.post(&body, None, 1)?;
            if verdict == Verdict::Delivered || verdict == Verdict::Itemised(vec![Item::Delivered]) {
                repeat.on_verdict(attempt, verdict, &mut lock(&self.context.health).history, 0, &mut self.random);
            }
        }
        Ok(())
    }

    /// Shows the output as failing while a payload is held, and tells when to try that again.
    pub(crate) fn hold(&mut self, pending: &mut Pending) -> Result<Instant, Halt> {
        let delay = pending.delivery.hold_delay(&mut self.random);
        let mut reason = pending.delivery.hold_reason().cloned().unwrap_or_default();
        if self.needs_witness(pending) {
            reason.summary.insert_str(0, "every record is rejected, so the fault may be the server's: ");
        }
        self.fail(&reason);
        Ok(Instant::now() + self.allow_retry(delay, pending.trying_since, &reason)?)
    }

    /// This writer holds nothing back any more.
    pub(crate) fn recover(&mut self) {
        if !std::mem::take(&mut self.is_failing) {
            return;
        }
        let mut health = lock(&self.context.health);
        health.failing_writers -= 1;
        if health.failing_writers == 0 {
            self.output.counters.failing.store(false, Relaxed);
            self.context.notifier.tell(Notice::OutputRecovered { output: self.output.name.clone() });
        }
    }

    pub(crate) fn check_abandoned(&self) -> Result<(), Halt> {
        if self.output.control.is_abandoned() { Err(Halt::Abandoned) } else { Ok(()) }
    }

    /// `wire` is the body after compression, if that has been done.
    fn post(&mut self, plain: &[u8], wire: Option<&[u8]>, records: usize) -> Result<Verdict, Halt> {
        let wire = match (wire, &mut self.compressor) {
            (Some(wire), _) => wire,
            (None, Some((compressor, scratch))) => compressor.encode(plain, scratch)?,
            (None, none) => {
                let (compressor, scratch) = none.insert((Compressor::new(self.output.codec)?, Buffer::default()));
                compressor.encode(plain, scratch)?
            }
        };
        let verdict = (self.send)(Request { wire, plain, records });
        self.check_abandoned().map(|()| verdict)
    }

    fn remember_good_record(&self, body: &[u8], health: &mut Health) {
        if health.known_good.as_ref().is_none_or(|(_, at)| at.elapsed() >= REPEAT_AFTER) && self.output.may_refuse() {
            let first = Records::of(&self.output.spelling, body, 1).select(&[0], &BTreeMap::new());
            health.known_good = Some((Arc::new(first), Instant::now()));
        }
    }

    fn fail(&mut self, reason: &Reason) {
        let (counters, mut health) = (&self.output.counters, lock(&self.context.health));
        *lock(&counters.last_error) = Some(reason.summary.clone());
        health.failing_writers += usize::from(!std::mem::replace(&mut self.is_failing, true));
        if !counters.failing.swap(true, Relaxed) {
            // Requests to a listener may be waiting for this output.
            self.context.mailbox.interrupt(Event::RoomFreed);
            let (output, reason) = (self.output.name.clone(), reason.to_string());
            self.context.notifier.tell(Notice::OutputFailing { output, reason });
        }
    }

    /// How much of `delay` to wait before the next try, unless the run has no patience left for one.
    fn allow_retry(&self, delay: Duration, trying_since: Instant, reason: &Reason) -> Result<Duration, Halt> {
        let left = self.output.control.patience().map(|patience| patience.saturating_sub(trying_since.elapsed()));
        if left == Some(Duration::ZERO) {
            return Err(Halt::Failed(reason.to_string()));
        }
        self.output.counters.retries.add(1);
        Ok(delay.min(left.unwrap_or(delay)))
    }

    fn report_reshaped(&self, records: usize, reason: Reason) {
        self.output.counters.reshaped.add(records as u64);
        if is_due(&mut lock(&self.context.health).last_reshaping_notice) {
            let (output, records) = (self.output.name.clone(), records as u64);
            self.context.notifier.tell(Notice::Reshaped { output, records, reason: reason.to_string() });
        }
    }

    fn report_rejected(&self, records: usize, reason: Reason, kept_in: Option<PathBuf>) {
        *lock(&self.output.counters.last_error) = Some(reason.summary.clone());
        if is_due(&mut lock(&self.context.health).last_rejection_notice) {
            let (output, reason) = (self.output.name.clone(), reason.to_string());
            self.context.notifier.tell(match records as u64 {
                0 => Notice::OutputWarning { output, reason },
                records => Notice::Rejected { output, records, reason, kept_in },
            });
        }
    }
}

/// Whether the last notice of its kind is long enough ago for another, which then counts as the last.
fn is_due(last_notice: &mut Option<Instant>) -> bool {
    last_notice.take_if(|last| last.elapsed() >= NOTICE_INTERVAL);
    last_notice.is_none() && last_notice.replace(Instant::now()).is_none()
}

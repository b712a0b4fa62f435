//! Making the requests of one payload, and counting what their replies settle: a state machine with no I/O.
//!
//! [`Delivery`] says which records to send next. If it ends with records held for lack of a witness, the dispatcher
//! looks for one with a request that is known to be valid. Other records would serve too, but there may be none to send.

use super::delivery::{Attempt, Delivery, Settled, backoff};
use super::health::{KnownGood, WriterContext};
use crate::base::clock::{SECOND, Tick, elapsed};
use crate::base::compression::codec::{Codec, Compressor};
use crate::output::kind::Request;
use crate::output::payload::Payload;
use crate::output::splitter::{FoundRecord, Splitter};
use crate::output::verdict::{Halt, Item, Reason, Verdict};
use crate::state::rejected::KeptRecord;
use fastrand::Rng;
use lograil_kernel::buffer::Buffer;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// A server may take an empty request and still refuse every record. So between two records that it accepts, an empty
/// request is the witness against this many at most.
const MOST_JUDGED_BY_EMPTY: usize = 16;
/// How long records are held before a delivered one is repeated as their witness, and how old that one may be.
const REPEAT_AFTER: i64 = 10 * SECOND;

/// A payload that is not acknowledged yet.
pub(crate) struct OpenPayload {
    pub(crate) payload: Payload,
    pub(crate) delivery: Delivery,
    /// How many records the body holds.
    records: usize,
    /// Where they are in the body. They are looked for only when they must go their own ways.
    found: Vec<FoundRecord>,
    /// When it last made progress.
    trying_since: Tick,
}

impl OpenPayload {
    pub(crate) fn new(mut payload: Payload, now: Tick) -> Self {
        let (records, mut requests) = (payload.manifest.records.len(), std::mem::take(&mut payload.requests));
        if requests.is_empty() && (records > 0 || !payload.plain().is_empty()) {
            requests.push((0..records).collect());
        }
        Self { payload, delivery: Delivery::new(requests), records, found: Vec::new(), trying_since: now }
    }

    pub(super) fn records(&self) -> usize {
        self.records
    }

    pub(super) fn is_held(&self) -> bool {
        self.delivery.hold_reason().is_some()
    }

    pub(super) fn note_progress(&mut self, now: Tick) {
        self.trying_since = now;
    }

    fn find_records(&mut self, splitter: &dyn Splitter) {
        if self.found.is_empty() {
            self.found = splitter.find(self.payload.plain(), self.records);
            assert_eq!(self.found.len(), self.records, "a splitter finds every record that was rendered");
        }
    }

    /// One of its records, as it is kept when it is rejected.
    pub(super) fn keep_record(
        &mut self,
        index: usize,
        reason: &Reason,
        splitter: &dyn Splitter,
    ) -> io::Result<KeptRecord> {
        self.find_records(splitter);
        let request = splitter.keep(self.payload.plain(), self.found[index])?;
        Ok(KeptRecord { reason: reason.to_string(), key: self.payload.key.values().to_vec(), request })
    }
}

/// What a dispatcher wants done next.
pub(crate) enum Dispatch {
    /// Send [`Dispatcher::request`], and pass on the verdict.
    Send,
    Pause(Duration),
    /// Each record is delivered, rejected or held.
    Done,
}

/// It goes through these in order, once for each [`Dispatcher::begin`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum DispatchStage {
    Records,
    /// An empty request may be the witness against a few records.
    EmptyWitness,
    /// For more records it takes the repeat of a delivered one, which is the last resort.
    RepeatedWitness,
    /// If a witness was found, the held records are tried again.
    Judging,
    RecordsAgain,
}

/// The request that is under way.
enum Sent {
    /// It is the whole payload, just as the encoder made it.
    Whole(Attempt),
    /// It holds this many of the payload's records.
    Some(Attempt, usize),
    /// It is the witness against this many records.
    Empty(usize),
    Repeat(Attempt, Arc<KnownGood>),
}

pub(crate) struct Dispatcher {
    context: WriterContext,
    stage: DispatchStage,
    sent: Option<Sent>,
    pause: Option<Duration>,
    /// The body of a request that the encoder did not make, before and after compression.
    plain: Buffer,
    wire: Buffer,
    /// Most runs never need it.
    compressor: Option<Compressor>,
    random: Rng,
    is_failing: bool,
}

impl Dispatcher {
    pub(crate) fn new(context: WriterContext, random: Rng) -> Self {
        Self {
            context,
            stage: DispatchStage::Records,
            sent: None,
            pause: None,
            plain: Buffer::default(),
            wire: Buffer::default(),
            compressor: None,
            random,
            is_failing: false,
        }
    }

    /// Starts on a payload. All calls until [`Dispatch::Done`] must be with that one.
    pub(crate) fn begin(&mut self) {
        self.stage = DispatchStage::Records;
    }

    pub(crate) fn poll(&mut self, open: &mut OpenPayload, now: Tick) -> Result<Dispatch, Halt> {
        assert!(self.sent.is_none(), "the last request has had no verdict");
        if let Some(delay) = self.pause.take() {
            return Ok(Dispatch::Pause(delay));
        }
        while self.sent.is_none() {
            match self.stage {
                DispatchStage::Records | DispatchStage::RecordsAgain if open.delivery.part().is_some() => {
                    self.sent = self.next_records(open)?;
                }
                DispatchStage::Records => self.stage = DispatchStage::EmptyWitness,
                DispatchStage::EmptyWitness => {
                    self.stage = DispatchStage::RepeatedWitness;
                    self.sent = self.empty_witness(open)?;
                }
                DispatchStage::RepeatedWitness => {
                    self.stage = DispatchStage::Judging;
                    self.sent = self.repeated_witness(open, now)?;
                }
                DispatchStage::Judging => {
                    self.stage = DispatchStage::RecordsAgain;
                    if self.has_new_witness(open) {
                        open.delivery.resume();
                    }
                }
                DispatchStage::RecordsAgain => return Ok(Dispatch::Done),
            }
        }
        Ok(Dispatch::Send)
    }

    /// Makes the request for the next part. It gives none if that was too large, and has been halved instead.
    fn next_records(&mut self, open: &mut OpenPayload) -> Result<Option<Sent>, Halt> {
        let count = open.delivery.part().map_or(0, <[usize]>::len);
        let is_encoded =
            open.payload.compressed().is_some() || self.is_uncompressed() || open.payload.plain().is_empty();
        let is_whole = count == open.records && open.delivery.clashes().is_empty() && is_encoded;
        if !is_whole {
            open.find_records(self.context.splitter());
            let (part, clashes) = (open.delivery.part().unwrap_or_default(), open.delivery.clashes());
            let records: Vec<_> = part.iter().map(|index| (open.found[*index], clashes.get(index))).collect();
            self.plain = self.context.splitter().join(open.payload.plain(), &records);
        }
        let len = if is_whole { open.payload.plain().len() } else { self.plain.len() };
        let request_limit = self.context.health().of(&open.payload.key).history.request_limit();
        if len > request_limit && open.delivery.split() {
            return Ok(None);
        }
        if !is_whole {
            self.compress()?;
        }
        let attempt = open.delivery.begin(len, &mut self.context.health().of(&open.payload.key).history);
        Ok(Some(if is_whole { Sent::Whole(attempt) } else { Sent::Some(attempt, count) }))
    }

    fn empty_witness(&mut self, open: &OpenPayload) -> Result<Option<Sent>, Halt> {
        let judged = self.context.health().of(&open.payload.key).judged_by_empty;
        let count = open.delivery.refused_records().filter(|count| judged + count <= MOST_JUDGED_BY_EMPTY);
        let Some(count) = count.filter(|_| self.needs_witness(open)) else { return Ok(None) };
        self.plain.clear();
        self.compress().map(|()| Some(Sent::Empty(count)))
    }

    fn repeated_witness(&mut self, open: &OpenPayload, now: Tick) -> Result<Option<Sent>, Halt> {
        let is_wanted = self.needs_witness(open) && now >= open.trying_since + REPEAT_AFTER;
        let Some(known_good) =
            is_wanted.then(|| self.context.health().of(&open.payload.key).known_good.clone()).flatten()
        else {
            return Ok(None);
        };
        self.plain = Buffer::from(&known_good.body[..]);
        self.compress()?;
        let attempt =
            Delivery::default().begin(self.plain.len(), &mut self.context.health().of(&open.payload.key).history);
        Ok(Some(Sent::Repeat(attempt, known_good)))
    }

    fn is_uncompressed(&self) -> bool {
        self.context.plan().needs.codec == Codec::Plain
    }

    fn compress(&mut self) -> Result<(), Halt> {
        let failed = |error: io::Error| Halt::Failed(error.to_string());
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(Compressor::new(self.context.plan().needs.codec).map_err(failed)?),
        };
        compressor.encode(&self.plain, &mut self.wire).map(drop).map_err(failed)
    }

    /// The request to send after [`Dispatch::Send`].
    pub(crate) fn request<'a>(&'a self, open: &'a OpenPayload) -> Request<'a> {
        let (payload, wire) = (&open.payload, if self.is_uncompressed() { &self.plain } else { &self.wire });
        let own = |records, key| Request { wire, plain: &self.plain, records, key };
        match self.sent.as_ref().expect("a request was asked for") {
            Sent::Whole(_) => {
                let plain = payload.plain();
                Request { wire: payload.compressed().unwrap_or(plain), plain, records: open.records, key: &payload.key }
            }
            Sent::Some(_, count) => own(*count, &payload.key),
            Sent::Empty(_) => own(0, &payload.key),
            Sent::Repeat(_, known_good) => own(1, &known_good.key),
        }
    }

    pub(crate) fn handle_verdict(&mut self, open: &mut OpenPayload, verdict: Verdict, now: Tick) -> Result<(), Halt> {
        if verdict == Verdict::Delivered {
            self.remember_good_record(self.request(open), now);
        }
        let sent = self.sent.take().expect("a request was asked for");
        // The request may have been broken off, and then its verdict says nothing of the destination.
        self.check_abandoned()?;
        match (sent, verdict) {
            (_, Verdict::Halt(halt)) => return Err(halt),
            (Sent::Whole(attempt) | Sent::Some(attempt, _), verdict) => self.settle(open, attempt, verdict, now)?,
            (Sent::Empty(count), Verdict::Delivered) => {
                self.context.health().of(&open.payload.key).judged_by_empty += count;
                open.delivery.vouch();
            }
            (Sent::Repeat(attempt, _), verdict)
                if verdict == Verdict::Delivered || verdict == Verdict::Itemised(vec![Item::Delivered]) =>
            {
                let mut health = self.context.health();
                let history = &mut health.of(&open.payload.key).history;
                Delivery::new(vec![vec![0]]).handle_verdict(attempt, verdict, history, now, &mut self.random);
            }
            (Sent::Empty(_) | Sent::Repeat(..), _) => {}
        }
        Ok(())
    }

    fn settle(&mut self, open: &mut OpenPayload, attempt: Attempt, verdict: Verdict, now: Tick) -> Result<(), Halt> {
        let mut health = self.context.health();
        let destination = health.of(&open.payload.key);
        let Settled { delivered, reshaped, dropped, wait } =
            open.delivery.handle_verdict(attempt, verdict, &mut destination.history, now, &mut self.random);
        if delivered > 0 {
            destination.judged_by_empty = 0;
            open.note_progress(now);
        }
        drop(health);
        let (records, counters) = (&mut open.payload.manifest.records, &self.context.state().counters);
        records.settle(delivered, &counters.delivered);
        if let Some((count, reason)) = reshaped {
            self.context.report_reshaped(count, &reason, now);
        }
        if let Some((count, reason)) = dropped {
            records.settle(count, &counters.rejected);
            self.context.report_rejected(count, &reason, None, now);
        }
        if let Some((delay, reason)) = wait {
            self.pause = Some(self.fail(open, delay, &reason, now)?);
        }
        Ok(())
    }

    fn remember_good_record(&self, request: Request<'_>, now: Tick) {
        let Some(splitter) = self.context.plan().kind.splitter().filter(|_| request.records > 0) else { return };
        let mut health = self.context.health();
        let known_good = &mut health.of(request.key).known_good;
        if known_good.as_ref().is_none_or(|good| now >= good.accepted_at + REPEAT_AFTER)
            && let [first] = splitter.find(request.plain, 1)[..]
        {
            let body = splitter.join(request.plain, &[(first, None)]);
            *known_good = Some(Arc::new(KnownGood { body, key: request.key.clone(), accepted_at: now }));
        }
    }

    /// Whether records are held for lack of a witness.
    pub(super) fn needs_witness(&self, open: &OpenPayload) -> bool {
        open.delivery.needs_witness(&self.context.health().of(&open.payload.key).history)
    }

    pub(super) fn has_new_witness(&self, open: &OpenPayload) -> bool {
        open.delivery.has_new_witness(&self.context.health().of(&open.payload.key).history)
    }

    /// Shows the output as failing while a payload is held, and tells how long to wait before trying that again.
    pub(super) fn hold(&mut self, open: &mut OpenPayload, now: Tick) -> Result<Duration, Halt> {
        let delay = open.delivery.hold_delay(&mut self.random);
        let mut reason = open.delivery.hold_reason().cloned().unwrap_or_default();
        if self.needs_witness(open) {
            reason.summary.insert_str(0, "every record is rejected, so the fault may be the server's: ");
        }
        self.fail(open, delay, &reason, now)
    }

    /// Shows the output as failing, and tells how much of `delay` to wait before the next try. It halts if the run has
    /// no patience left for one.
    pub(super) fn fail(
        &mut self,
        open: &OpenPayload,
        delay: Duration,
        reason: &Reason,
        now: Tick,
    ) -> Result<Duration, Halt> {
        self.context.note_error(reason);
        if !std::mem::replace(&mut self.is_failing, true) {
            self.context.add_failing_writer(reason);
        }
        let state = self.context.state();
        let left = state.orders.patience().map(|patience| patience.saturating_sub(elapsed(open.trying_since, now)));
        if left == Some(Duration::ZERO) {
            return Err(Halt::Failed(reason.to_string()));
        }
        state.counters.retries.add(1);
        Ok(delay.min(left.unwrap_or(delay)))
    }

    pub(super) fn backoff(&mut self, earlier_failures: u32) -> Duration {
        backoff(earlier_failures, &mut self.random)
    }

    /// This writer holds nothing back any more.
    pub(super) fn recover(&mut self) {
        if std::mem::take(&mut self.is_failing) {
            self.context.remove_failing_writer();
        }
    }

    pub(super) fn check_abandoned(&self) -> Result<(), Halt> {
        if self.context.state().orders.is_abandoned() { Err(Halt::Abandoned) } else { Ok(()) }
    }
}

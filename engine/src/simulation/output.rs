//! The real encoder and writer of one output, driven as their threads would drive them.

use super::receiver::{Faults, Form};
use super::records::{SOURCES, source_of};
use super::trace;
use super::world::SharedWorld;
use crate::base::acknowledgements::Ticket;
use crate::base::clock::{MILLISECOND, Tick, earliest, nanoseconds};
use crate::base::compression::codec::Compressor;
use crate::output::payload::Payload;
use crate::output::verdict::{Halt, Verdict};
use crate::runtime::encoder::Encoder;
use crate::runtime::job::{Batch, BatchContent};
use crate::runtime::live::{LiveOutput, Resumption};
use crate::runtime::mailbox::Mailbox;
use crate::runtime::writer::health::WriterContext;
use crate::runtime::writer::{Keeping, Writer, WriterAction};
use fastrand::Rng;
use lograil_kernel::buffer::Buffer;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

/// A real writer's sleep is ended by any new order. This one looks for orders this often.
const LONGEST_SLEEP: i64 = 200 * MILLISECOND;

/// What a writer's thread would be waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Nothing,
    Until(Tick),
    PayloadUntil(Tick),
    Payload,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JobKind {
    Read,
    Flush,
}

/// Checks that the records of each log come in order.
#[derive(Default)]
struct LastRecords([Option<usize>; 3]);

impl LastRecords {
    fn note(&mut self, number: usize) {
        assert!(self.0[source_of(number)].replace(number) < Some(number), "record {number} is out of order");
    }
}

pub(super) struct SimulatedOutput {
    form: Form,
    live: Arc<LiveOutput>,
    world: SharedWorld,
    /// These were scanned, and reach the encoder in any order.
    batches: Vec<Batch>,
    encoder: Encoder,
    /// It waits for the writer, and holds the encoder up.
    payload: Option<Payload>,
    /// There is none once it has halted.
    writer: Option<Writer>,
    wait: Wait,
    /// The records of each job that is not acknowledged, by its sequence number.
    jobs: BTreeMap<u64, Vec<usize>>,
    /// For each flush, the records that were read after it. No checkpoint counts them before it is acknowledged.
    followers: BTreeMap<u64, Vec<usize>>,
    last_scanned: LastRecords,
    last_sent: LastRecords,
}

impl SimulatedOutput {
    pub(super) fn new(live: &Arc<LiveOutput>, resumption: Resumption, mailbox: &Mailbox, world: &SharedWorld) -> Self {
        let context = WriterContext::new(live.plan.clone(), live.state.clone(), mailbox.clone());
        Self {
            form: if live.plan.name.starts_with("http=") { Form::Lines } else { Form::Batches },
            live: live.clone(),
            world: world.clone(),
            batches: Vec::new(),
            encoder: Encoder::new(live.clone(), resumption, mailbox.clone()),
            payload: None,
            writer: Some(Writer::new(context, Rng::new())),
            wait: Wait::Payload,
            jobs: BTreeMap::new(),
            followers: BTreeMap::new(),
            last_scanned: LastRecords::default(),
            last_sent: LastRecords::default(),
        }
    }

    pub(super) fn set_chunk_len(&self, len: usize) {
        self.live.set_chunk_len(len);
    }

    pub(super) fn handle_scanned(&mut self, batch: Batch, kind: JobKind) {
        if let BatchContent::Rendered(rendered) = &batch.content {
            let (world, texts) = (self.world.lock(), self.form.texts(&rendered.body));
            trace(format_args!("read for {:?}: {texts:?}", self.form));
            let records: Vec<usize> = texts.iter().filter_map(|text| world.number_of(text)).collect();
            // A directory that changes in mid-scan can hide a generation until a newer one was read.
            records.iter().filter(|_| world.race_odds.is_none()).for_each(|&number| self.last_scanned.note(number));
            self.followers.values_mut().for_each(|followers| followers.extend(&records));
            self.followers.extend((kind == JobKind::Flush).then_some((batch.sequence, Vec::new())));
            self.jobs.insert(batch.sequence, records);
        }
        self.batches.push(batch);
    }

    /// The coordinator is about to hear of these.
    pub(super) fn note_acknowledged(&mut self, tickets: &[Ticket]) {
        for ticket in tickets.iter().filter(|_| !self.live.state.orders.is_abandoned()) {
            self.followers.remove(&ticket.sequence);
            self.world.lock().receiver(self.form).acknowledge(&self.jobs.remove(&ticket.sequence).unwrap_or_default());
        }
    }

    fn uncounted(&self) -> BTreeSet<usize> {
        self.followers.values().flatten().copied().collect()
    }

    pub(super) fn note_snapshot(&self, snapshot: Vec<u8>) {
        self.world.lock().receiver(self.form).note_snapshot(snapshot, &self.uncounted());
    }

    /// Its pipeline has ended, and a successor goes on from what it has counted.
    pub(super) fn finish(self) {
        self.world.lock().receiver(self.form).excuse(&self.uncounted());
    }

    pub(super) fn holds_records(&self) -> bool {
        self.writer.is_some() && self.wait != Wait::Payload
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        let of_writer = match self.wait {
            Wait::Until(due) | Wait::PayloadUntil(due) => self.writer.as_ref().map(|_| due),
            Wait::Nothing | Wait::Payload => None,
        };
        earliest(of_writer, self.encoder.deadline().filter(|_| self.payload.is_none()))
    }

    /// One step of the encoder's thread. Tells whether there was anything to do.
    pub(super) fn encode(&mut self, random: &mut Rng) -> bool {
        if self.payload.is_some() {
            return false;
        }
        let now = self.world.lock().now();
        let batch = random.choice(0..self.batches.len()).map(|index| self.batches.swap_remove(index));
        let has_batch = batch.map(|batch| self.encoder.handle_batch(batch)).is_some();
        self.payload = self.encoder.poll_payload(now).unwrap();
        if !has_batch && self.payload.is_none() && self.encoder.deadline().is_some_and(|due| due <= now.tick) {
            self.encoder.handle_timeout(now);
            self.payload = self.encoder.poll_payload(now).unwrap();
        }
        if let Some(payload) = &mut self.payload {
            payload.seal(&mut Compressor::Plain, &mut Buffer::default()).unwrap();
        }
        has_batch || self.payload.is_some()
    }

    /// One step of the writer's thread. Tells whether there was anything to do.
    pub(super) fn write(&mut self, faults: Faults) -> bool {
        let Some(mut writer) = self.writer.take() else { return false };
        let now = self.world.lock().now().tick;
        let takes_payload = matches!(self.wait, Wait::Payload | Wait::PayloadUntil(_));
        let payload = self.payload.take_if(|_| takes_payload);
        let is_awake = payload.map(|payload| writer.handle_payload(payload, now)).is_some()
            || match self.wait {
                Wait::Nothing => true,
                Wait::Until(due) | Wait::PayloadUntil(due) => due <= now,
                Wait::Payload => false,
            };
        if is_awake {
            match self.act(&mut writer, faults, now) {
                Ok(wait) => self.wait = wait,
                Err(halt) => {
                    writer.halt(halt);
                    return true;
                }
            }
        }
        self.writer = Some(writer);
        is_awake
    }

    fn act(&mut self, writer: &mut Writer, faults: Faults, now: Tick) -> Result<Wait, Halt> {
        match writer.poll_action(now)? {
            WriterAction::Send => {
                let verdict = self.send(writer, faults);
                writer.handle_verdict(verdict, now).map(|()| Wait::Nothing)
            }
            WriterAction::Keep(kept) => {
                let world = &mut *self.world.lock();
                let texts = kept.unwrap().into_iter().map(|kept| self.form.text_in(&kept.request.record));
                let records: Vec<_> = texts.map(|text| world.number_of(&text)).collect();
                let keeping = match world.receiver(self.form).keep_rejected(&records, faults) {
                    true => Keeping::Done(Some("rejected".into())),
                    false => Keeping::Failed("rejected".into(), io::ErrorKind::StorageFull.into()),
                };
                writer.handle_kept(keeping, now).map(|()| Wait::Nothing)
            }
            WriterAction::Sleep(delay) => Ok(Wait::Until(now + nanoseconds(delay).min(LONGEST_SLEEP))),
            WriterAction::AwaitPayload(delay) => Ok(Wait::PayloadUntil(now + nanoseconds(delay))),
            WriterAction::Idle => Ok(Wait::Payload),
        }
    }

    fn send(&mut self, writer: &Writer, faults: Faults) -> Verdict {
        let (world, request) = (&mut *self.world.lock(), writer.request());
        let records: Vec<_> = self.form.texts(request.wire).iter().map(|text| world.number_of(text)).collect();
        assert_eq!(records.len(), request.records, "a request is miscounted");
        let keeps_order = world.race_odds.is_none() && !world.receiver(self.form).is_flaky;
        for &number in records.iter().flatten() {
            match self.form {
                Form::Batches => {
                    let source = &request.key.values()[0];
                    assert!(source.starts_with(SOURCES[source_of(number)]), "record {number} is not from {source}");
                }
                Form::Lines if keeps_order => self.last_sent.note(number),
                Form::Lines => {}
            }
        }
        trace(format_args!("to {:?}:", self.form));
        world.receiver(self.form).answer(&records, faults)
    }
}

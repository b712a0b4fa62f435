//! The encoder stage: putting an output's batches back in order, and packing them into payloads.

use super::compress::Compressor;
use super::render::Finisher;
use super::sort::Sorter;
use crate::pipeline::job::{Batch, Ticket};
use crate::pipeline::mailbox::{Event, Mailbox};
use crate::pipeline::plan::OutputPlan;
use crate::pipeline::pool::Lease;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// A payload this large is not worth filling further.
pub(super) const FULL_PAYLOAD: usize = 256 << 10;

/// One write or request.
pub(crate) struct Payload {
    pub(crate) body: Lease,
    /// The body as it is sent, if it is compressed. The plain one is kept for splitting.
    pub(crate) compressed: Option<Lease>,
    pub(crate) records: usize,
    pub(crate) tickets: Vec<Ticket>,
}

pub(crate) struct Collator {
    output: Arc<OutputPlan>,
    mailbox: Mailbox,
    batches: Receiver<Batch>,
    /// Batches that came before their turn.
    early: BTreeMap<u64, Batch>,
    next_sequence: u64,
    sorter: Option<Sorter>,
    finisher: Option<Box<dyn Finisher>>,
    has_sent: bool,
}

impl Collator {
    pub(crate) fn new(output: Arc<OutputPlan>, batches: Receiver<Batch>, mailbox: Mailbox, sort: bool) -> Self {
        let (sorter, finisher) = (sort.then(|| Sorter::new(output.pool.limit / 2)), output.spelling.finisher());
        Self { output, mailbox, batches, early: BTreeMap::new(), next_sequence: 0, sorter, finisher, has_sent: false }
    }

    fn next_in_order(&mut self, deadline: Option<Instant>) -> Result<Batch, RecvTimeoutError> {
        let mut batch = self.early.remove(&self.next_sequence);
        while batch.is_none() {
            let received = match deadline {
                Some(deadline) => self.batches.recv_deadline(deadline)?,
                None => self.batches.recv()?,
            };
            if received.sequence == self.next_sequence {
                batch = Some(received);
            } else {
                self.early.insert(received.sequence, received);
            }
        }
        self.next_sequence += 1;
        batch.ok_or(RecvTimeoutError::Disconnected)
    }

    /// Whatever is ready, or comes within the output's linger. `None` at the end.
    fn pack(&mut self) -> Option<Payload> {
        let mut packed: Option<(Payload, Instant)> = None;
        while let Ok(batch) = self.next_in_order(packed.as_ref().map(|(_, deadline)| *deadline)) {
            let Some(rows) = batch.rows else { continue };
            let (payload, _) = match &mut packed {
                Some(packed) => {
                    packed.0.body.extend(&rows.bytes);
                    packed
                }
                None => {
                    let payload = Payload { body: rows.bytes, compressed: None, records: 0, tickets: Vec::new() };
                    packed.insert((payload, Instant::now() + self.output.linger))
                }
            };
            payload.records += rows.count;
            payload.tickets.push(rows.ticket);
            if payload.body.len() >= FULL_PAYLOAD {
                break;
            }
        }
        packed.map(|(payload, _)| payload)
    }

    fn pack_sorted(&mut self, sorter: &mut Sorter) -> io::Result<Option<Payload>> {
        loop {
            if let Some(payload) = sorter.next_payload(&self.output.pool)? {
                return Ok(Some(payload));
            }
            match self.next_in_order(sorter.deadline()) {
                Ok(batch) => sorter.add(batch, Instant::now())?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) if sorter.is_empty() => return Ok(None),
                Err(RecvTimeoutError::Disconnected) => sorter.release_all(),
            }
            sorter.release_due(Instant::now());
            self.mailbox.post(Event::RoomFreed);
        }
    }

    fn next_payload(&mut self) -> io::Result<Option<Payload>> {
        let mut sorter = self.sorter.take();
        let packed = match &mut sorter {
            Some(sorter) => self.pack_sorted(sorter),
            None => Ok(self.pack()),
        };
        self.sorter = sorter;
        let is_first = !std::mem::replace(&mut self.has_sent, true);
        Ok(match (packed?, &mut self.finisher) {
            (Some(mut payload), Some(finisher)) => {
                finisher.finish(&mut payload.body);
                Some(payload)
            }
            (None, Some(finisher)) if is_first => {
                let mut body = self.output.pool.lease();
                finisher.empty(&mut body);
                Some(Payload { body, compressed: None, records: 0, tickets: Vec::new() })
            }
            (payload, _) => payload,
        })
    }
}

/// An encoder thread. An output's encoders take turns at the collator, and compress side by side.
pub(crate) fn encode(output: &OutputPlan, collator: &Mutex<Collator>, payloads: &Sender<Payload>) -> io::Result<()> {
    let mut compressor = Compressor::new(output.compression)?;
    loop {
        let next = collator.lock().expect("no encoder panicked").next_payload()?;
        let Some(mut payload) = next else { return Ok(()) };
        if let Some(compressor) = &mut compressor {
            let compressed = payload.compressed.insert(output.pool.lease());
            compressor.compress(&payload.body, compressed)?;
            compressed.settle();
        }
        payload.body.settle();
        if payloads.send(payload).is_err() {
            return Ok(());
        }
    }
}

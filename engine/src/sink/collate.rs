//! The encoder stage: putting an output's batches back in order, and packing them into payloads.

use super::compress::{Codec, Compressor};
use super::render::Finisher;
use super::sort::Sorter;
use crate::Error;
use crate::pipeline::channel::receive;
use crate::pipeline::in_flight::InFlight;
use crate::pipeline::job::{Batch, Content, Mark, Sorted, Ticket};
use crate::pipeline::plan::OutputPlan;
use crate::pipeline::pool::Lease;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use lograil_kernel::buffer::Buffer;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// A payload this large is not worth filling further.
pub(crate) const FULL_PAYLOAD: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Part,
    /// Shown until the next payload takes its place.
    Draft,
    /// Nothing follows it.
    Last,
}

/// One write or request.
pub(crate) struct Payload {
    pub(crate) body: Lease,
    /// If it is compressed, that form follows the plain one in `body`. So all of a pool's buffers are about one size.
    pub(crate) compressed_at: Option<usize>,
    pub(crate) records: InFlight,
    /// The records, by their indices, of each request that it must go as. With none, it goes as one.
    pub(crate) parts: Vec<Vec<usize>>,
    pub(crate) tickets: Vec<Ticket>,
    pub(crate) purpose: Purpose,
    /// With this payload, sorting or a query's windows have come this far.
    pub(crate) sorted: Option<Sorted>,
}

impl Payload {
    pub(crate) fn new(body: Lease) -> Self {
        Self {
            body,
            compressed_at: None,
            records: InFlight::default(),
            parts: Vec::new(),
            tickets: Vec::new(),
            purpose: Purpose::Part,
            sorted: None,
        }
    }

    /// It is kept for splitting.
    pub(super) fn plain(&self) -> &[u8] {
        &self.body[..self.compressed_at.unwrap_or(self.body.len())]
    }

    pub(super) fn on_the_wire(&self) -> &[u8] {
        &self.body[self.compressed_at.unwrap_or(0)..]
    }

    fn compress(&mut self, compressor: &mut Compressor, scratch: &mut Buffer) -> io::Result<()> {
        compressor.encode(&self.body, scratch)?;
        self.compressed_at = Some(self.body.len());
        self.body.extend(scratch);
        Ok(())
    }
}

/// Keeps batches back, and gives payloads when it is ready to.
pub(crate) trait Holder: Send {
    fn add(&mut self, content: Content) -> Result<(), Error>;
    fn next_payload(&mut self) -> Result<Option<Payload>, Error>;
    /// When it will have a payload even if nothing is added.
    fn deadline(&self) -> Option<Instant> {
        None
    }
}

/// An output's batches, in order.
struct Inbox {
    output: Arc<OutputPlan>,
    batches: Receiver<Batch>,
    /// Batches that came before their turn.
    early: BTreeMap<u64, Content>,
    next_sequence: u64,
}

impl Inbox {
    fn take(&mut self, deadline: Option<Instant>) -> Result<Content, RecvTimeoutError> {
        let mut next = self.early.remove(&self.next_sequence);
        let content = loop {
            if let Some(content) = next {
                break content;
            }
            let Batch { sequence, content } = receive(&self.batches, deadline)?;
            next = if sequence == self.next_sequence { Some(content) } else { self.early.insert(sequence, content) };
        };
        self.next_sequence += 1;
        Ok(content)
    }

    /// Whatever is ready, or comes within the output's linger. `None` at the end.
    fn pack(&mut self) -> Option<Payload> {
        let (mut packed, mut deadline, linger, full) =
            (None::<Payload>, None, self.output.linger, self.output.full_payload);
        let is_open = |payload: &Payload| payload.body.len() < full && payload.purpose == Purpose::Part;
        while packed.as_ref().is_none_or(is_open)
            && let Ok(content) = self.take(deadline)
        {
            match content {
                Content::Rows(rows) => {
                    packed.iter_mut().for_each(|payload| payload.body.extend(&rows.bytes));
                    let payload = packed.get_or_insert_with(|| Payload::new(rows.bytes));
                    payload.records.append(rows.records);
                    payload.tickets.push(rows.ticket);
                }
                Content::Mark(Mark::End(_), lease) => packed.get_or_insert(Payload::new(lease)).purpose = Purpose::Last,
                _ => {}
            }
            deadline = deadline.or_else(|| packed.as_ref().map(|_| Instant::now() + linger));
        }
        packed
    }

    fn pass_through(&mut self, holder: &mut dyn Holder) -> Result<Option<Payload>, Error> {
        loop {
            if let Some(payload) = self.output.counters.encoding.time(|| holder.next_payload())? {
                return Ok(Some(payload));
            }
            match self.take(holder.deadline()) {
                Ok(content) => self.output.counters.encoding.time(|| holder.add(content))?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}

pub(crate) struct Collator {
    inbox: Inbox,
    holder: Option<Box<dyn Holder>>,
    finisher: Option<Box<dyn Finisher>>,
    is_over: bool,
    payloads_given: u64,
}

impl Collator {
    /// `tail` is a query's, if that has state.
    pub(crate) fn new(output: Arc<OutputPlan>, batches: Receiver<Batch>, tail: Option<Box<dyn Holder>>) -> Self {
        Self {
            holder: if output.sorts { Some(Box::new(Sorter::new(&output.pool))) } else { tail },
            finisher: output.spelling.finisher(output.is_resumed.is_raised()),
            inbox: Inbox { output, batches, early: BTreeMap::new(), next_sequence: 0 },
            is_over: false,
            payloads_given: 0,
        }
    }

    /// With its number.
    fn next_payload(&mut self) -> Result<Option<(u64, Payload)>, Error> {
        let mut next = match &mut self.holder {
            _ if self.is_over => {
                // Scanners may still be at work on what came after a LIMIT.
                let early = std::mem::take(&mut self.inbox.early).into_values();
                for content in early.chain(self.inbox.batches.iter().map(|batch| batch.content)) {
                    if let Content::Partial { mut rows, .. } = content {
                        rows.filter_out();
                    }
                }
                None
            }
            Some(holder) => self.inbox.pass_through(&mut **holder)?,
            None => self.inbox.pack(),
        };
        if let Some(payload) = &mut next {
            self.is_over = payload.purpose == Purpose::Last;
            let busy = &self.inbox.output.counters.encoding;
            self.finisher.as_mut().map_or(Ok(()), |finisher| busy.time(|| finisher.finish(payload)))?;
        }
        self.payloads_given += 1;
        Ok(next.map(|payload| (self.payloads_given - 1, payload)))
    }
}

/// What an output's encoders share. They take turns at the collator, compress side by side, and pass the payloads on in order.
pub(crate) struct Encoding {
    collator: Mutex<Collator>,
    /// The number of the next payload to pass on, and those that were ready before it. Their encoders don't wait.
    exit: Mutex<(u64, BTreeMap<u64, Payload>)>,
}

impl Encoding {
    pub(crate) fn new(collator: Collator) -> Self {
        Self { collator: Mutex::new(collator), exit: Mutex::default() }
    }

    /// An encoder thread.
    pub(crate) fn run(&self, output: &OutputPlan, payloads: &Sender<Payload>) -> Result<(), Error> {
        let mut compressor = Compressor::new(output.codec).map_err(Error::system("compress"))?;
        let mut scratch = Buffer::default();
        loop {
            let next = self.collator.lock().expect("no encoder panicked").next_payload()?;
            let Some((number, mut payload)) = next else { return Ok(()) };
            if output.codec != Codec::Plain && !payload.body.is_empty() {
                let compress = || payload.compress(&mut compressor, &mut scratch);
                output.counters.encoding.time(compress).map_err(Error::system("compress"))?;
            }
            payload.body.settle();
            let (next, ready) = &mut *self.exit.lock().expect("no encoder panicked");
            ready.insert(number, payload);
            while let Some(payload) = ready.remove(next) {
                *next += 1;
                if payloads.send(payload).is_err() {
                    return Ok(());
                }
            }
        }
    }
}

//! What travels with records from the scanner to the reply that settles them.
//!
//! Two things are kept apart. An [`Ack`] stands for a job's bytes, and lets the checkpoint move past them.
//! An [`InFlight`] stands for a number of records, and keeps the counters true.

use super::clock::Tick;
use super::counters::Counter;
use super::output_state::OutputState;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;

/// A path, pipe or spool whose records form one ordered stream, across all its rotations.
///
/// It is the number of the input that found it, and then a serial number. Without following, sources are read in that
/// order. Both are in one word, since what is kept for each file has many of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SourceId(u64);

impl SourceId {
    /// This is enough for 1,000 new files a second, for 35 years.
    const SERIAL_BITS: u32 = 40;
    const LAST_SERIAL: u64 = (1 << Self::SERIAL_BITS) - 1;
    const SPOOLS: u32 = (u64::MAX >> Self::SERIAL_BITS) as u32;

    pub(crate) fn new(input: u32, serial: u64) -> Self {
        assert!(input <= Self::SPOOLS && serial <= Self::LAST_SERIAL, "a source's numbers fit in its id");
        Self(u64::from(input) << Self::SERIAL_BITS | serial)
    }

    pub(crate) fn of_pipe(input: u32) -> Self {
        Self::new(input, Self::LAST_SERIAL)
    }

    /// That of the spool with this place among those of its pipeline. Spools come after all other sources.
    pub(crate) fn of_spool(index: usize) -> Self {
        Self::new(Self::SPOOLS, index as u64)
    }

    pub(crate) fn is_of_spool(self) -> bool {
        self.input() == Self::SPOOLS
    }

    pub(crate) fn input(self) -> u32 {
        (self.0 >> Self::SERIAL_BITS) as u32
    }

    pub(crate) fn serial(self) -> u64 {
        self.0 & Self::LAST_SERIAL
    }
}

/// Names one job of an output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) source: SourceId,
    /// The job's place among all of its output's jobs.
    pub(crate) sequence: u64,
    pub(crate) issued: Tick,
}

/// The acknowledgement that is owed for one part of a job.
///
/// A job whose records go to several keys has an `Ack` for each, and is acknowledged when the last is settled.
/// Dropping one settles nothing, so the next run reads that job again.
#[must_use]
pub(crate) struct Ack {
    ticket: Ticket,
    /// How many of the job's parts are not settled. A job that was never split needs no count.
    open_parts: Option<Arc<AtomicUsize>>,
}

impl Ack {
    pub(crate) fn new(ticket: Ticket) -> Self {
        Self { ticket, open_parts: None }
    }

    pub(crate) fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// Gives the `Ack` of one more part of the same job.
    pub(crate) fn split(&mut self) -> Self {
        let open_parts = self.open_parts.get_or_insert_with(|| Arc::new(AtomicUsize::new(1)));
        open_parts.fetch_add(1, AcqRel);
        Self { ticket: self.ticket, open_parts: Some(open_parts.clone()) }
    }

    /// Notes that this part was delivered or rejected. Gives the job's ticket if it was the last part.
    pub(crate) fn settle(self) -> Option<Ticket> {
        self.open_parts.is_none_or(|open_parts| open_parts.fetch_sub(1, AcqRel) == 1).then_some(self.ticket)
    }
}

/// How far an output that sorts or has windows has come: of the jobs up to `sequence`, it has delivered the records
/// from before `time`.
#[derive(Clone, Copy)]
pub(crate) struct Watermark {
    pub(crate) sequence: u64,
    pub(crate) time: i64,
}

/// Where a payload stands in the stream of its output.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    #[default]
    Records,
    /// It is shown until the next payload takes its place.
    Draft,
    /// It is empty, and all that the sources held at the start has come before it.
    EndOfBacklog,
    /// Someone waits for the records before it, so they must not be held back any longer.
    Release,
    /// Nothing follows it.
    Last,
}

/// All that the delivery of a payload settles.
#[derive(Default)]
pub(crate) struct Manifest {
    pub(crate) records: InFlight,
    pub(crate) acks: Vec<Ack>,
    pub(crate) watermark: Option<Watermark>,
    pub(crate) purpose: Purpose,
}

/// A number of records, which travels with them and keeps them counted as `undelivered`.
///
/// They leave that count through [`Self::settle`], which names their fate. If an output is abandoned, those that it
/// drops stay undelivered. If they are dropped in any other way, which is a bug, they are counted nowhere, and the
/// report's sum no longer holds.
#[derive(Default)]
pub(crate) struct InFlight {
    count: usize,
    output: Option<Arc<OutputState>>,
}

impl InFlight {
    pub(crate) fn new(output: &Arc<OutputState>, count: usize) -> Self {
        output.counters.undelivered.add(count as u64);
        Self { count, output: Some(output.clone()) }
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.count += std::mem::take(&mut other.count);
        self.output = self.output.take().or(other.output.take());
    }

    pub(crate) fn split_off(&mut self, count: usize) -> Self {
        Self { count: self.remove(count), output: self.output.clone() }
    }

    /// Counts `count` of the records in `fate`.
    pub(crate) fn settle(&mut self, count: usize, fate: &Counter) {
        let removed = self.remove(count) as u64;
        fate.add(count as u64);
        self.output.iter().for_each(|output| output.counters.undelivered.subtract(removed));
    }

    /// Gives the records back to the scanner, which counts them anew.
    pub(crate) fn take_back(&mut self) {
        self.settle(self.count, &Counter::default());
    }

    /// Counts all of the records as filtered.
    pub(crate) fn filter_out(&mut self) {
        if let Some(output) = self.output.clone() {
            self.settle(self.count, &output.counters.filtered);
        }
    }

    fn remove(&mut self, count: usize) -> usize {
        debug_assert!(count <= self.count, "{count} records leave, and only {} are in flight", self.count);
        let removed = count.min(self.count);
        self.count -= removed;
        removed
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(output) = self.output.as_ref().filter(|output| self.count > 0 && !output.orders.is_abandoned()) {
            output.counters.undelivered.subtract(self.count as u64);
        }
    }
}

#[test]
fn a_job_is_acknowledged_by_the_last_of_its_parts_and_never_by_a_dropped_one() {
    let ticket = Ticket { source: SourceId::new(0, 0), sequence: 7, issued: 0 };
    let mut first = Ack::new(ticket);
    let parts = [first.split(), first.split(), first];
    assert_eq!(parts.map(|part| part.settle().map(|ticket| ticket.sequence)), [None, None, Some(7)]);

    let mut kept = Ack::new(ticket);
    drop(kept.split());
    assert!(kept.settle().is_none());
}

//! A run's counters.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// In the order of the pipeline's outputs.
    pub outputs: Vec<OutputReport>,
    /// A source that was asked for could not be read.
    pub source_failed: bool,
    /// The last checkpoint could not be written.
    pub state_failed: bool,
}

/// Each output reads the sources for itself, and
/// `read + made = filtered + aggregated + late + delivered + rejected + undelivered`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputReport {
    /// The kind and target, without credentials.
    pub name: String,
    pub read: u64,
    /// Rows that a query made: an aggregate's results, and a join's repeats of a record.
    pub made: u64,
    pub filtered: u64,
    /// Rows that went into an aggregate.
    pub aggregated: u64,
    /// Rows whose window had closed.
    pub late: u64,
    pub delivered: u64,
    pub rejected: u64,
    /// In flight; at the end of a run, never answered.
    pub undelivered: u64,
    /// Records that were cut at the size limit.
    pub truncated: u64,
    /// Records in which invalid UTF-8 was replaced.
    pub repaired: u64,
    /// Container lines with a torn wrapper.
    pub malformed: u64,
    pub retries: u64,
    pub bytes_read: u64,
    /// Bytes that vanished before they could be read.
    pub bytes_lost: u64,
    /// The output could not be written, or records were left with no checkpoint to resume from.
    pub failed: bool,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Goes up once and stays up.
#[derive(Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    /// Tells whether it was down.
    pub(crate) fn raise(&self) -> bool {
        !self.0.swap(true, Relaxed)
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Threads add to these once a chunk or request, never once a record.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) read: Counter,
    pub(crate) made: Counter,
    pub(crate) aggregated: Counter,
    pub(crate) late: Counter,
    pub(crate) passed: Counter,
    pub(crate) delivered: Counter,
    pub(crate) rejected: Counter,
    pub(crate) truncated: Counter,
    pub(crate) repaired: Counter,
    pub(crate) malformed: Counter,
    pub(crate) retries: Counter,
    pub(crate) bytes_read: Counter,
    pub(crate) bytes_lost: Counter,
    pub(crate) failed: Flag,
}

impl Counters {
    pub(crate) fn report(&self, name: &str) -> OutputReport {
        let (delivered, rejected) = (self.delivered.get(), self.rejected.get());
        let (passed, read) = (self.passed.get(), self.read.get());
        let (made, aggregated, late) = (self.made.get(), self.aggregated.get(), self.late.get());
        OutputReport {
            name: name.to_owned(),
            made,
            aggregated,
            late,
            read,
            filtered: (read + made).saturating_sub(aggregated + late + passed),
            delivered,
            rejected,
            undelivered: passed.saturating_sub(delivered + rejected),
            truncated: self.truncated.get(),
            repaired: self.repaired.get(),
            malformed: self.malformed.get(),
            retries: self.retries.get(),
            bytes_read: self.bytes_read.get(),
            bytes_lost: self.bytes_lost.get(),
            failed: self.failed.is_raised(),
        }
    }
}

//! What a run's threads count. They do so once a chunk or request, never once a record.

use super::report::OutputReport;
use super::sync::{OnceFlag, lock};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    pub(crate) fn subtract(&self, count: u64) {
        self.0.fetch_sub(count, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Adds up how long a stage's threads are at work, including work that has not ended.
#[derive(Default)]
pub(crate) struct Meter(Mutex<Reading>);

#[derive(Default)]
struct Reading {
    total: Duration,
    working: u32,
    at: Option<Instant>,
}

impl Meter {
    fn read(&self) -> MutexGuard<'_, Reading> {
        let (mut reading, now) = (lock(&self.0), Instant::now());
        let working = reading.working;
        if let Some(at) = reading.at.replace(now).filter(|_| working > 0) {
            reading.total += (now - at) * working;
        }
        reading
    }

    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        self.read().working += 1;
        let result = work();
        self.read().working -= 1;
        result
    }

    pub(crate) fn total(&self) -> Duration {
        self.read().total
    }
}

const LATENCY_BOUNDS_MS: [u64; 14] = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000, 600_000];

#[derive(Default)]
pub(crate) struct Latencies {
    /// How many records took up to each bound, and then how many took longer.
    counts: [u64; LATENCY_BOUNDS_MS.len() + 1],
    total: Duration,
}

impl Latencies {
    pub(crate) fn add(&mut self, latency: Duration, records: usize) {
        self.counts[LATENCY_BOUNDS_MS.partition_point(|&bound| Duration::from_millis(bound) < latency)] +=
            records as u64;
        self.total = self.total.saturating_add(latency.saturating_mul(records as u32));
    }

    fn cumulative(&self) -> Vec<(Duration, u64)> {
        let bounds = LATENCY_BOUNDS_MS.map(Duration::from_millis).into_iter().chain([Duration::MAX]);
        bounds.enumerate().map(|(index, bound)| (bound, self.counts[..=index].iter().sum())).collect()
    }
}

/// The counts of one output, which go on through a reload. [`OutputReport`] says what each means.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) read: Counter,
    pub(crate) made: Counter,
    pub(crate) aggregated: Counter,
    pub(crate) late: Counter,
    pub(crate) filtered: Counter,
    pub(crate) rate_limited: Counter,
    /// This one also falls. [`InFlight`](super::acknowledgements::InFlight) keeps it.
    pub(crate) undelivered: Counter,
    pub(crate) reshaped: Counter,
    pub(crate) delivered: Counter,
    pub(crate) rejected: Counter,
    pub(crate) lost: Counter,
    pub(crate) truncated: Counter,
    pub(crate) repaired: Counter,
    pub(crate) malformed: Counter,
    pub(crate) retries: Counter,
    pub(crate) bytes_read: Counter,
    pub(crate) bytes_sent: Counter,
    pub(crate) bytes_lost: Counter,
    pub(crate) latencies: Mutex<Latencies>,
    pub(crate) encoding: Meter,
    pub(crate) writing: Meter,
    pub(crate) last_error: Mutex<Option<String>>,
    pub(crate) failing: AtomicBool,
    pub(crate) failed: OnceFlag,
}

impl Counters {
    pub(crate) fn report(&self, pipeline: &str, name: &str) -> OutputReport {
        let latencies = lock(&self.latencies);
        OutputReport {
            pipeline: pipeline.to_owned(),
            name: name.to_owned(),
            read: self.read.get(),
            made: self.made.get(),
            filtered: self.filtered.get(),
            rate_limited: self.rate_limited.get(),
            aggregated: self.aggregated.get(),
            late: self.late.get(),
            delivered: self.delivered.get(),
            rejected: self.rejected.get(),
            undelivered: self.undelivered.get(),
            reshaped: self.reshaped.get(),
            lost: self.lost.get(),
            truncated: self.truncated.get(),
            repaired: self.repaired.get(),
            malformed: self.malformed.get(),
            retries: self.retries.get(),
            bytes_read: self.bytes_read.get(),
            bytes_sent: self.bytes_sent.get(),
            bytes_lost: self.bytes_lost.get(),
            bytes_behind: 0,
            latencies: latencies.cumulative(),
            total_latency: latencies.total,
            failing: self.failing.load(Relaxed),
            last_error: lock(&self.last_error).clone(),
            failed: self.failed.is_raised(),
        }
    }
}

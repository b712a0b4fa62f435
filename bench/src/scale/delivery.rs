//! Compares what a receiver got with what was written.

use crate::receiver::Counter;
use anyhow::{Result, ensure};
use std::ops::Range;
use std::time::{Duration, Instant};

pub(super) struct Delivery {
    written: u64,
    pub(super) lost: u64,
    pub(super) repeated: u64,
    /// Records with no id, or with one that was never written.
    unexpected: u64,
}

impl Delivery {
    /// The lines that were written have the ids from 0 up to `written`.
    pub(super) fn of(counter: &Counter, written: u64) -> Self {
        let tally = counter.tally();
        let arrived = (0..written).filter(|&seq| tally.ids.contains(seq)).count() as u64;
        Self {
            written,
            lost: written - arrived,
            repeated: tally.records - tally.without_id - tally.distinct,
            unexpected: tally.without_id + tally.distinct - arrived,
        }
    }

    /// Repeats pass, since lograil promises to deliver at least once. The tables show them.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.lost == 0, "{} of {} lines were lost", self.lost, self.written);
        ensure!(self.unexpected == 0, "{} records arrived that were never written", self.unexpected);
        Ok(())
    }
}

/// A counter that notes when each line arrives, as `latencies` needs.
pub(super) fn timing_counter() -> Counter {
    let counter = Counter::default();
    counter.tally().arrivals = Some(Vec::new());
    counter
}

/// The time from the write to the first arrival, for each line in `seqs` that arrived. `written_at` is indexed by id.
pub(super) fn latencies(counter: &Counter, written_at: &[Instant], seqs: Range<u64>) -> Vec<Duration> {
    let tally = counter.tally();
    let mut arrivals: Vec<_> = tally.arrivals.iter().flatten().filter(|(seq, _)| seqs.contains(seq)).collect();
    arrivals.sort_unstable();
    arrivals.dedup_by_key(|(seq, _)| *seq);
    arrivals.into_iter().map(|&(seq, arrived_at)| arrived_at - written_at[seq as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delivery_of(lines: &str, written: u64) -> Delivery {
        let counter = Counter::default();
        counter.count_lines(lines.as_bytes()).unwrap();
        Delivery::of(&counter, written)
    }

    #[test]
    fn a_repeat_passes_and_is_counted() {
        let delivery = delivery_of("seq=0\nseq=1\nseq=1\n", 2);
        assert!(delivery.check().is_ok());
        assert_eq!(delivery.repeated, 1);
    }

    #[test]
    fn no_other_record_makes_up_for_a_lost_line() {
        let delivery = delivery_of("seq=0\nseq=0\nseq=7\n", 2);
        assert!(delivery.check().is_err());
        assert_eq!(delivery.lost, 1);
    }

    #[test]
    fn a_record_that_was_never_written_fails() {
        assert!(delivery_of("seq=0\nseq=7\n", 1).check().is_err());
        assert!(delivery_of("seq=0\nseq=torn\n", 1).check().is_err());
    }
}

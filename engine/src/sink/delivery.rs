//! What to do about each reply to a payload: a state machine with no I/O and no clock of its own.

use std::ops::Range;
use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A server's mistake must not stop an output for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// How a destination's reply is to be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Delivered,
    /// The destination took the request and dropped some records, without saying which.
    PartlyRejected {
        records: usize,
        reason: String,
    },
    Retry {
        reason: String,
        after: Option<Duration>,
    },
    TooLarge {
        reason: String,
    },
    Rejected {
        reason: String,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Count {
        delivered: usize,
        rejected: usize,
        reason: Option<String>,
    },
    /// Store these records as rejected, then `settle` them.
    Reject {
        records: Range<usize>,
        reason: String,
    },
    Wait {
        delay: Duration,
        reason: String,
    },
    /// Send the next part at once.
    Continue,
}

pub(crate) struct Delivery {
    /// The records still to be sent, in parts. The last goes first.
    parts: Vec<Range<usize>>,
    failures: u32,
}

impl Delivery {
    pub(crate) fn new(records: usize) -> Self {
        Self { parts: std::iter::once(0..records).collect(), failures: 0 }
    }

    /// The records to send next. `None` once every one is delivered or stored as rejected.
    pub(crate) fn part(&self) -> Option<Range<usize>> {
        self.parts.last().cloned()
    }

    /// Halves the next part, unless it is a single record.
    pub(crate) fn split(&mut self) -> bool {
        let Some(part) = self.parts.pop_if(|part| part.len() > 1) else { return false };
        let middle = part.start + part.len() / 2;
        self.parts.extend([middle..part.end, part.start..middle]);
        true
    }

    /// The next part needs no more attention.
    pub(crate) fn settle(&mut self) {
        self.parts.pop();
        self.failures = 0;
    }

    /// `jitter` is a random number from 0 to 1.
    pub(crate) fn on_verdict(&mut self, verdict: Verdict, jitter: f64) -> Action {
        let records = self.part().unwrap_or_default();
        match verdict {
            Verdict::Delivered => {
                self.settle();
                Action::Count { delivered: records.len(), rejected: 0, reason: None }
            }
            Verdict::PartlyRejected { records: rejected, reason } => {
                self.settle();
                let rejected = rejected.min(records.len());
                Action::Count { delivered: records.len() - rejected, rejected, reason: Some(reason) }
            }
            Verdict::TooLarge { .. } if self.split() => Action::Continue,
            Verdict::TooLarge { reason } | Verdict::Rejected { reason } => Action::Reject { records, reason },
            Verdict::Retry { reason, after } => {
                let backoff = FIRST_DELAY.saturating_mul(1 << self.failures.min(16)).min(LONGEST_DELAY);
                self.failures = self.failures.saturating_add(1);
                let delay = backoff.mul_f64(0.5 + jitter / 2.0).max(after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
                Action::Wait { delay, reason }
            }
        }
    }
}

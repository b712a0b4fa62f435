//! What to do about each reply to a payload: a state machine with no I/O and no clock of its own.

use std::io;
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
    /// With one reason for all, or one for each record.
    Rejected {
        reasons: Vec<String>,
    },
    /// One for each record.
    Itemised(Vec<Item>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Delivered,
    Retry(String),
    Rejected(String),
}

impl Verdict {
    pub(crate) fn retry(reason: String) -> Self {
        Self::Retry { reason, after: None }
    }

    pub(crate) fn rejected(reason: String) -> Self {
        Self::Rejected { reasons: vec![reason] }
    }
}

/// For a destination that gives no replies.
impl From<io::Result<()>> for Verdict {
    fn from(written: io::Result<()>) -> Self {
        written.map_or_else(|error| Self::retry(error.to_string()), |()| Self::Delivered)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Count {
        delivered: usize,
        rejected: usize,
        reason: Option<String>,
    },
    /// Store the next part as rejected, then `settle` it.
    Reject {
        reasons: Vec<String>,
    },
    Wait {
        delay: Duration,
        reason: String,
    },
    /// Go on to the next part at once.
    Continue,
}

pub(crate) struct Delivery {
    /// The records still to be dealt with, in parts, each with its verdict if that is known. The last goes first.
    parts: Vec<(Vec<usize>, Option<Verdict>)>,
    failures: u32,
}

impl Delivery {
    pub(crate) fn new(records: usize) -> Self {
        Self { parts: vec![((0..records).collect(), None)], failures: 0 }
    }

    /// The records to send next, in order. `None` once every one is delivered or stored as rejected.
    pub(crate) fn part(&self) -> Option<&[usize]> {
        self.parts.last().map(|(records, _)| &records[..])
    }

    /// What an itemised reply has already said of the next part, which is then not to be sent.
    pub(crate) fn take_known_verdict(&mut self) -> Option<Verdict> {
        self.parts.last_mut()?.1.take()
    }

    /// Halves the next part, unless it is a single record.
    pub(crate) fn split(&mut self) -> bool {
        let Some((mut first, _)) = self.parts.pop_if(|(records, _)| records.len() > 1) else { return false };
        let second = first.split_off(first.len() / 2);
        self.parts.extend([(second, None), (first, None)]);
        true
    }

    /// The next part needs no more attention.
    pub(crate) fn settle(&mut self) {
        self.parts.pop();
        self.failures = 0;
    }

    /// `jitter` is a random number from 0 to 1.
    pub(crate) fn on_verdict(&mut self, verdict: Verdict, jitter: f64) -> Action {
        let records = self.part().map_or(0, <[usize]>::len);
        match verdict {
            Verdict::Delivered => {
                self.settle();
                Action::Count { delivered: records, rejected: 0, reason: None }
            }
            Verdict::PartlyRejected { records: rejected, reason } => {
                self.settle();
                let rejected = rejected.min(records);
                Action::Count { delivered: records - rejected, rejected, reason: Some(reason) }
            }
            Verdict::Itemised(items) => {
                self.sort_out(items);
                Action::Continue
            }
            Verdict::TooLarge { .. } if self.split() => Action::Continue,
            Verdict::TooLarge { reason } => Action::Reject { reasons: vec![reason] },
            Verdict::Rejected { reasons } => Action::Reject { reasons },
            Verdict::Retry { reason, after } => {
                let backoff = FIRST_DELAY.saturating_mul(1 << self.failures.min(16)).min(LONGEST_DELAY);
                self.failures = self.failures.saturating_add(1);
                let delay = backoff.mul_f64(0.5 + jitter / 2.0).max(after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
                Action::Wait { delay, reason }
            }
        }
    }

    /// Replaces the next part with one for each outcome.
    fn sort_out(&mut self, items: Vec<Item>) {
        let (mut delivered, mut again, mut rejected) = (Vec::new(), Vec::new(), Vec::new());
        let (mut first_failure, mut reasons) = (None, Vec::new());
        for (record, item) in self.parts.pop().unwrap_or_default().0.into_iter().zip(items) {
            match item {
                Item::Delivered => delivered.push(record),
                Item::Retry(reason) => {
                    again.push(record);
                    first_failure.get_or_insert(reason);
                }
                Item::Rejected(reason) => {
                    rejected.push(record);
                    reasons.push(reason);
                }
            }
        }
        let parts = [
            (again, first_failure.map(Verdict::retry)),
            (rejected, Some(Verdict::Rejected { reasons })),
            (delivered, Some(Verdict::Delivered)),
        ];
        self.parts.extend(parts.into_iter().filter(|(records, _)| !records.is_empty()));
    }
}

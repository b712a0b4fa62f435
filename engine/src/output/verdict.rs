//! What a destination's reply says about the records of a request.
//!
//! Only a fault of the record gives a record up. So a reply that is about anything else, or that is not understood,
//! is a [`Verdict::Retry`].

use std::time::Duration;
use std::{fmt, io};

/// Why a request failed. A server may quote the values of records, so its words are kept apart from the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reason {
    /// Holds nothing from a log, so the diagnostics may show it.
    pub(crate) summary: String,
    pub(crate) server_message: String,
}

impl From<String> for Reason {
    fn from(summary: String) -> Self {
        Self { summary, server_message: String::new() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.server_message.is_empty() { "" } else { ": " };
        write!(formatter, "{}{separator}{}", self.summary, self.server_message)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Delivered,
    /// The destination took the request and dropped some records, without saying which.
    PartlyRejected {
        records: usize,
        reason: Reason,
    },
    Retry {
        reason: Reason,
        after: Option<Duration>,
    },
    /// A rate limit. A request that is larger than the limit's burst would never pass.
    Throttled {
        reason: Reason,
        after: Option<Duration>,
    },
    TooLarge {
        reason: Reason,
    },
    /// The destination calls the request invalid. Some record may be at fault, or it may say that of every request.
    Refused {
        reason: Reason,
    },
    /// The reply judges each record, in order.
    Itemised(Vec<Item>),
    /// No further try could succeed.
    Halt(Halt),
}

/// Why an output stops, with a payload unacknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// The watcher has given it up.
    Abandoned,
    /// Whoever read stdout has closed it, which is no failure.
    PipeClosed,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Delivered,
    /// The reply is about other records, and proves nothing of this one.
    Unjudged,
    Retry(Reason),
    /// The record's fields clash with those that the destination knows. As plain text it would pass.
    Clashes(Reason),
    /// The record is at fault, beyond doubt.
    Rejected(Reason),
    Suspect(Suspicion, Reason),
}

/// A refusal that gives the record up only if more speaks against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Suspicion {
    /// It is at fault if the destination takes other records.
    Invalid,
    /// Its index can't be written to, which may soon be mended. It is given up if that lasts while other indices work.
    IndexUnavailable,
    /// Its index is for another date than today's, and was closed. It is given up if that lasts.
    OldIndexClosed,
}

impl Verdict {
    pub(crate) fn retry(reason: impl Into<Reason>) -> Self {
        Self::Retry { reason: reason.into(), after: None }
    }
}

/// For a destination that gives no replies.
impl From<io::Result<()>> for Verdict {
    fn from(written: io::Result<()>) -> Self {
        written.map_or_else(|error| Self::retry(error.to_string()), |()| Self::Delivered)
    }
}

/// Whether a server's message says that the request was too large. Servers say so with almost any status.
pub(crate) fn names_a_size(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| message.contains(word));
    has_any(&["too large", "too_large", "toolarge", "too big", "larger than"])
        || (has_any(&["exceed", "too long", "greater than", "limit"])
            && has_any(&["size", "length", "bytes", "body", "payload"])
            && !has_any(&["rate limit", "quota", "deadline", "timeout"]))
}

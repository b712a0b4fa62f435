//! What a destination's reply says about the records of a request.
//!
//! Only a fault of the record gives a record up. So a reply that is about anything else, or that is not understood,
//! is a [`Verdict::Retry`].

use std::io;
use std::time::Duration;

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
    /// A rate limit. A request that is larger than the limit's burst would never pass.
    Throttled {
        reason: String,
        after: Option<Duration>,
    },
    TooLarge {
        reason: String,
    },
    /// The destination calls the request invalid. Some record may be at fault, or it may say that of every request.
    Refused {
        reason: String,
    },
    /// One for each record.
    Itemised(Vec<Item>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Delivered,
    /// The reply is about other records, and proves nothing of this one.
    Unjudged,
    Retry(String),
    /// The record's fields clash with those that the destination knows. As plain text it would pass.
    Clashes(String),
    /// The record is at fault, beyond doubt.
    Rejected(String),
    Suspect(Suspicion, String),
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
    pub(crate) fn retry(reason: String) -> Self {
        Self::Retry { reason, after: None }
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

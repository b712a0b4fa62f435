//! What has arrived for a spool, and waits for the spool's thread.

use super::decoder::Submission;
use crate::record::framing::spool_line::SpoolLines;
use mio::Token;
use std::collections::VecDeque;
use std::net::SocketAddr;

/// Nothing more is read while this much waits.
pub(super) const FULL_APPEND: usize = 1 << 20;

/// A submission, and who waits for its answer.
pub(super) struct ClientSubmission {
    pub(super) client: Token,
    pub(super) sender: Option<SocketAddr>,
    pub(super) submission: Box<dyn Submission>,
}

#[derive(Default)]
pub(super) struct Pending {
    pub(super) lines: SpoolLines,
    pub(super) submissions: VecDeque<ClientSubmission>,
    /// The cursor that follows the last of a puller's lines.
    pub(super) cursor: Option<Vec<u8>>,
    /// How many more bytes the spool can take.
    pub(super) room: usize,
    /// This counts from the start of the run.
    pub(super) bytes_received: u64,
}

impl Pending {
    pub(super) fn takes_lines(&self) -> bool {
        self.lines.bytes().len() < self.room.min(FULL_APPEND)
    }

    pub(super) fn takes_submissions(&self) -> bool {
        self.submissions.iter().map(|waiting| waiting.submission.size()).sum::<usize>() < FULL_APPEND
    }

    pub(super) fn has_lines_or_cursor(&self) -> bool {
        !self.lines.bytes().is_empty() || self.cursor.is_some()
    }
}

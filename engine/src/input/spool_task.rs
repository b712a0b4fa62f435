//! A spool's thread, which does what is too slow for the watcher: decoding submissions, writing and syncing.
//!
//! It has one append at a time. What arrives meanwhile makes the next, and shares one sync.

use super::pending::{ClientSubmission, FULL_APPEND};
use crate::base::clock::Now;
use crate::base::counters::Meter;
use crate::base::sync::Wake;
use crate::net::server::Refusal;
use crate::record::framing::spool_line::SpoolLines;
use crate::state::spool::writer::SpoolWriter;
use crate::state::spool::{Caps, Segment};
use crossbeam_channel::{Receiver, Sender};
use lograil_kernel::buffer::Buffer;
use mio::Token;
use std::collections::VecDeque;
use std::sync::Arc;

pub(super) struct Append {
    pub(super) lines: SpoolLines,
    pub(super) submissions: VecDeque<ClientSubmission>,
    /// The cursor to store after the lines.
    pub(super) cursor: Option<Vec<u8>>,
    /// Submissions are decoded only while the lines take less than this.
    pub(super) room: usize,
    pub(super) caps: Caps,
    /// These segments are to be deleted, because every output has them.
    pub(super) delivered: Vec<Segment>,
    /// The watcher takes the last segment for sealed.
    pub(super) starts_segment: bool,
    pub(super) now: Now,
}

pub(super) struct Appended {
    /// The segment that ends with the lines, if there were any.
    pub(super) segment: Option<Segment>,
    pub(super) answers: Vec<SubmissionResult>,
    /// The submissions that there was no room for.
    pub(super) left: VecDeque<ClientSubmission>,
    pub(super) spare: Buffer,
}

pub(super) struct SubmissionResult {
    pub(super) client: Token,
    pub(super) is_awaited: bool,
    /// How many records it had.
    pub(super) records: Result<u64, Refusal>,
}

pub(crate) struct SpoolTask {
    pub(super) writer: SpoolWriter,
    pub(super) appends: Receiver<Append>,
    pub(super) results: Sender<Appended>,
    pub(super) busy: Arc<Meter>,
    pub(super) wake: Wake,
}

impl SpoolTask {
    /// Runs until its [`SpoolInput`](super::spool_input::SpoolInput) is dropped.
    pub(crate) fn run(mut self) {
        while let Ok(append) = self.appends.recv() {
            self.carry_out(append);
        }
    }

    /// Does the append that waits, if there is one.
    #[cfg(test)]
    pub(crate) fn step(&mut self) -> bool {
        self.appends.try_recv().map(|append| self.carry_out(append)).is_ok()
    }

    fn carry_out(&mut self, append: Append) {
        let appended = self.busy.time(|| store(append, &mut self.writer));
        // This fails only if the input is gone, and then nobody waits for an answer.
        let _ = self.results.send(appended);
        (self.wake)();
    }
}

fn store(append: Append, writer: &mut SpoolWriter) -> Appended {
    let Append { mut lines, mut submissions, cursor, room, caps, delivered, starts_segment, now } = append;
    if starts_segment {
        writer.seal();
    }
    writer.remove(&delivered);
    let mut answers = Vec::new();
    while lines.bytes().len() < room
        && let Some(ClientSubmission { client, sender, submission }) = submissions.pop_front()
    {
        lines.begin(sender, now.wall);
        let is_awaited = submission.is_awaited();
        let records = lines.all_or_none(|lines| submission.decode(lines, now.wall));
        answers.push(SubmissionResult { client, is_awaited, records });
    }
    let has_lines = !lines.bytes().is_empty() || cursor.is_some();
    let segment = has_lines.then(|| writer.append(&mut lines, cursor, caps, now.tick));
    let spare = Some(lines.into_buffer()).filter(|buffer| buffer.capacity() <= 4 * FULL_APPEND).unwrap_or_default();
    Appended { segment, answers, left: submissions, spare }
}

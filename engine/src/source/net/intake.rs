//! A spool's thread, which does what is too slow for the watcher: decoding requests, writing and syncing.
//!
//! It has one parcel at a time. What arrives meanwhile makes the next, and shares one sync.

use super::frames::Take;
use super::otlp::Body;
use super::requests::Refusal;
use super::terms::Terms;
use crate::clock::Now;
use crate::state::spool::line::{self, Stamp};
use crate::state::spool::writer::SpoolWriter;
use crate::state::spool::{Caps, Segment};
use lograil_kernel::buffer::Buffer;
use mio::Token;
use std::collections::VecDeque;
use std::sync::Arc;

const FULL_PARCEL: usize = 1 << 20;

pub(super) struct Request {
    pub(super) client: Token,
    pub(super) body: Body,
}

/// What has arrived since the last parcel left.
#[derive(Default)]
pub(super) struct Outbox {
    pub(super) lines: Buffer,
    pub(super) requests: VecDeque<Request>,
    /// How much the spool can take.
    pub(super) room: usize,
    last_sender: u64,
    pub(super) records_received: u64,
    pub(super) bytes_received: u64,
}

impl Outbox {
    pub(super) fn takes_lines(&self) -> bool {
        self.lines.len() < self.room.min(FULL_PARCEL)
    }

    pub(super) fn takes_requests(&self) -> bool {
        self.requests.iter().map(|request| request.body.bytes.len()).sum::<usize>() < FULL_PARCEL
    }

    pub(super) fn taker(&mut self, sender: u64, now: Now) -> impl Take {
        let stamp = Stamp::from(now.wall);
        move |record: &[u8], is_cut| {
            let is_new = std::mem::replace(&mut self.last_sender, sender) != sender;
            let flags = u8::from(is_new) * line::NEW_SENDER + u8::from(is_cut) * line::TRUNCATED;
            line::write(&mut self.lines, stamp, flags, record);
            self.records_received += 1;
        }
    }
}

pub(super) struct Parcel {
    pub(super) lines: Buffer,
    pub(super) requests: VecDeque<Request>,
    pub(super) terms: Option<Arc<Terms>>,
    pub(super) room: usize,
    pub(super) caps: Caps,
    /// Segments that every output has.
    pub(super) delivered: Vec<Segment>,
    /// The watcher takes the last segment for sealed.
    pub(super) seals: bool,
    pub(super) wall: i64,
}

pub(super) struct Receipt {
    /// The one that ends with the parcel's lines.
    pub(super) segment: Option<Segment>,
    /// How many records each request had.
    pub(super) answers: Vec<(Token, Result<u64, Refusal>)>,
    /// The requests that there was no room for.
    pub(super) left: VecDeque<Request>,
    pub(super) spare: Buffer,
}

impl Parcel {
    pub(super) fn store(mut self, writer: &mut SpoolWriter) -> Receipt {
        if self.seals {
            writer.seal();
        }
        self.delivered.iter().for_each(Segment::remove);
        let mut answers = Vec::new();
        while let Some(terms) = self.terms.as_ref().filter(|_| self.lines.len() < self.room)
            && let Some(Request { client, body }) = self.requests.pop_front()
        {
            answers.push((client, body.spool(&mut self.lines, terms.max_request, terms.backend, self.wall)));
        }
        let segment = (!self.lines.is_empty()).then(|| writer.append(&self.lines, self.caps));
        self.lines.clear();
        let spare = if self.lines.capacity() <= 4 * FULL_PARCEL { self.lines } else { Buffer::default() };
        Receipt { segment, answers, left: self.requests, spare }
    }
}

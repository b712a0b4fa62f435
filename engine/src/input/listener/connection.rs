//! One client of a listener: its socket, its decoder, and whose turn it is to speak.

use crate::base::clock::{Now, SECOND, Tick};
use crate::input::decoder::{AfterReply, Answers, Decoded, Decoder, StreamPlan};
use crate::input::pending::{ClientSubmission, Pending};
use crate::net::server::Refusal;
use crate::net::server::link::Link;
use crate::record::framing::spool_line::Extent;
use mio::Token;
use std::io;
use std::net::SocketAddr;

/// Closing a socket with bytes unread resets it, and the client would never see the reply.
const LINGER: i64 = 5 * SECOND;

#[derive(Clone, Copy, PartialEq)]
enum ClientPhase {
    Reading,
    /// Bytes that were read earlier may hold the next step of a request.
    Resuming,
    /// A submission awaits its answer.
    Answering,
    /// The last reply was given, and whatever comes is dropped.
    Parting,
}

/// What one turn of a client has come to.
pub(super) enum ClientTurn {
    /// It needs another turn.
    More,
    /// It waits for its socket, or for an answer.
    Blocked,
    Refuse(Refusal),
    /// The connection is over. It has a reason if it should not have ended so.
    Ended(Option<String>),
}

pub(super) struct Connection {
    token: Token,
    peer: Option<SocketAddr>,
    link: Link,
    decoder: Box<dyn Decoder>,
    phase: ClientPhase,
    last_heard: Tick,
    /// It waits for its turn, so its silence is lograil's doing.
    is_queued: bool,
}

impl Connection {
    pub(super) fn new(token: Token, peer: Option<SocketAddr>, link: Link, plan: &StreamPlan, now: Tick) -> Self {
        let decoder = (plan.new_decoder)();
        Self { token, peer, link, decoder, phase: ClientPhase::Reading, last_heard: now, is_queued: false }
    }

    pub(super) fn peer(&self) -> Option<SocketAddr> {
        self.peer
    }

    /// The size of its unfinished record or request.
    pub(super) fn buffered(&self) -> usize {
        self.decoder.buffered()
    }

    /// Notes that it waits for a turn, and tells whether that is news.
    pub(super) fn enqueue(&mut self) -> bool {
        !std::mem::replace(&mut self.is_queued, true)
    }

    /// Since when the client has been silent. `None` if it is waiting for lograil.
    pub(super) fn silent_since(&self) -> Option<Tick> {
        (!self.is_queued && self.phase != ClientPhase::Answering).then_some(self.last_heard)
    }

    /// When to close it, if it may be silent for `patience`. With none, only a connection that was dismissed ever is.
    pub(super) fn expiry(&self, patience: Option<i64>) -> Option<Tick> {
        let linger = (self.phase == ClientPhase::Parting).then_some(LINGER);
        Some(self.silent_since()?.saturating_add(patience.into_iter().chain(linger).min()?))
    }

    /// Closes it, unless it only seems silent because lograil has not looked, as after a pause of the process.
    pub(super) fn end_if_silent(&mut self, pending: &mut Pending, now: Now) -> ClientTurn {
        if self.phase != ClientPhase::Parting && self.link.has_unread() {
            ClientTurn::More
        } else {
            self.end(Extent::Cut, None, pending, now)
        }
    }

    /// Reads once, and decodes what that gave.
    pub(super) fn take_turn(
        &mut self,
        buffer: &mut [u8],
        plan: &StreamPlan,
        pending: &mut Pending,
        now: Now,
    ) -> ClientTurn {
        self.is_queued = false;
        let read = match (self.link.flush(), self.phase) {
            // A client that does not read its replies is not read either.
            (Err(error), _) if plan.answers == Answers::EachSubmission => Err(error),
            (_, ClientPhase::Answering) => return ClientTurn::Blocked,
            (_, ClientPhase::Resuming) => Ok(None),
            (_, ClientPhase::Reading | ClientPhase::Parting) => self.link.read(buffer),
        };
        let bytes = match read {
            Ok(Some(0)) => return self.end(Extent::Whole, None, pending, now),
            Ok(count) => &buffer[..count.unwrap_or(0)],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return ClientTurn::Blocked,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return ClientTurn::More,
            Err(error) => {
                let reason = (error.kind() == io::ErrorKind::InvalidData).then(|| format!("TLS failed: {error}"));
                return self.end(Extent::Cut, reason, pending, now);
            }
        };
        if self.phase == ClientPhase::Parting {
            return ClientTurn::More;
        }
        self.last_heard = now.tick;
        pending.bytes_received += bytes.len() as u64;
        pending.lines.begin(self.peer, now.wall);
        self.phase = match self.decoder.handle_bytes(bytes, &plan.rules, &mut pending.lines) {
            Ok(Decoded::NeedsBytes) => ClientPhase::Reading,
            Ok(Decoded::Interim(reply)) => {
                self.link.send(&reply);
                ClientPhase::Resuming
            }
            Ok(Decoded::Submission(submission)) => {
                pending.submissions.push_back(ClientSubmission { client: self.token, sender: self.peer, submission });
                ClientPhase::Answering
            }
            Err(refusal) => return ClientTurn::Refuse(refusal),
        };
        ClientTurn::More
    }

    pub(super) fn end(
        &mut self,
        extent: Extent,
        reason: Option<String>,
        pending: &mut Pending,
        now: Now,
    ) -> ClientTurn {
        pending.lines.begin(self.peer, now.wall);
        self.decoder.handle_end(extent, &mut pending.lines);
        let _ = self.link.flush();
        ClientTurn::Ended(reason)
    }

    /// Frees the memory of an unfinished record or request.
    pub(super) fn shed(&mut self, pending: &mut Pending, now: Now) -> ClientTurn {
        pending.lines.begin(self.peer, now.wall);
        self.decoder.shed(&mut pending.lines).map_or_else(ClientTurn::Refuse, |()| ClientTurn::More)
    }

    pub(super) fn answer(&mut self, answer: Result<(), &Refusal>, wanted: AfterReply, now: Tick) {
        let (reply, after) = self.decoder.reply(answer, wanted);
        self.link.send(&reply);
        self.last_heard = now;
        self.phase = match after {
            AfterReply::KeepOpen => ClientPhase::Resuming,
            AfterReply::Close => {
                self.link.hang_up();
                ClientPhase::Parting
            }
        };
    }

    /// Tells the client to go elsewhere. One that is answered learns that from its next reply.
    pub(super) fn dismiss(&mut self, answers: Answers, now: Tick) {
        if answers == Answers::Never {
            self.link.hang_up();
        }
        self.last_heard = now;
    }
}

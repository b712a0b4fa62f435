//! One client of a TCP or OTLP listener.

use super::frames::Frames;
use super::intake::{Outbox, Request};
use super::link::Link;
use super::requests::{CONTINUE, Progress, Refusal, Requests, Rules};
use super::terms::Terms;
use crate::clock::{Now, SECOND, Tick};
use crate::description::Protocol;
use mio::Token;
use std::io;
use std::net::SocketAddr;

/// Closing a socket with bytes unread resets it, and the client would never see the reply.
const LINGER: i64 = 5 * SECOND;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Reading,
    /// Bytes that were read earlier may hold the next step of a request.
    Resuming,
    /// A request awaits its answer.
    Answering,
    /// The last reply was given, and whatever comes is dropped.
    Parting,
}

enum Talk {
    Lines(Frames),
    Otlp(Requests),
}

pub(super) enum Step {
    More,
    Blocked,
    Refuse(Refusal),
    /// With the reason, if the client should not have ended so.
    Ended(Option<String>),
}

pub(super) struct Connection {
    token: Token,
    pub(super) peer: SocketAddr,
    link: Link,
    talk: Talk,
    phase: Phase,
    last_heard: Tick,
    /// It waits for its turn, so its silence is lograil's doing.
    pub(super) is_queued: bool,
}

impl Connection {
    pub(super) fn new(token: Token, peer: SocketAddr, link: Link, terms: &Terms, now: Tick) -> Self {
        let talk = match terms.protocol {
            Protocol::Otlp => Talk::Otlp(Requests::default()),
            _ => Talk::Lines(Frames::new(terms.framing, terms.max_record)),
        };
        Self { token, peer, link, talk, phase: Phase::Reading, last_heard: now, is_queued: false }
    }

    /// The size of its unfinished record or request.
    pub(super) fn buffered(&self) -> usize {
        match &self.talk {
            Talk::Lines(frames) => frames.buffered(),
            Talk::Otlp(requests) => requests.buffered(),
        }
    }

    /// Since when the client has been silent. `None` if it is waiting for lograil.
    pub(super) fn silent_since(&self) -> Option<Tick> {
        (!self.is_queued && self.phase != Phase::Answering).then_some(self.last_heard)
    }

    /// When to close it, if it may be silent for `patience`. With none, only a connection that was dismissed ever is.
    pub(super) fn expiry(&self, patience: Option<i64>) -> Option<Tick> {
        let linger = (self.phase == Phase::Parting).then_some(LINGER);
        Some(self.silent_since()?.saturating_add(patience.into_iter().chain(linger).min()?))
    }

    /// Closes it, unless it only seems silent because lograil has not looked, as after a pause of the process.
    pub(super) fn end_if_silent(&mut self, outbox: &mut Outbox, now: Now) -> Step {
        if self.phase != Phase::Parting && self.link.has_unread() {
            Step::More
        } else {
            self.end(false, None, outbox, now)
        }
    }

    /// Reads once.
    pub(super) fn step(&mut self, buffer: &mut [u8], terms: &Terms, outbox: &mut Outbox, now: Now) -> Step {
        let flushed = self.link.flush();
        let read = match (&self.talk, self.phase, flushed) {
            (Talk::Otlp(_), _, Err(error)) => Err(error),
            (_, Phase::Answering, _) => return Step::Blocked,
            (_, Phase::Resuming, _) => Ok(None),
            _ => self.link.read(buffer),
        };
        let bytes = match read {
            Ok(Some(0)) => return self.end(true, None, outbox, now),
            Ok(count) => &buffer[..count.unwrap_or(0)],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Step::Blocked,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Step::More,
            Err(error) => {
                let reason = (error.kind() == io::ErrorKind::InvalidData).then(|| format!("TLS failed: {error}"));
                return self.end(false, reason, outbox, now);
            }
        };
        if self.phase == Phase::Parting {
            return Step::More;
        }
        outbox.bytes_received += bytes.len() as u64;
        (self.last_heard, self.phase) = (now.tick, Phase::Reading);
        match &mut self.talk {
            Talk::Lines(frames) => frames.feed(bytes, &mut outbox.taker(self.token.0 as u64, now)),
            Talk::Otlp(requests) => {
                match requests.feed(bytes, Rules { token: terms.token.as_deref(), max_request: terms.max_request }) {
                    Ok(Progress::Waiting) => {}
                    Ok(Progress::Expecting) => {
                        self.link.send(CONTINUE);
                        self.phase = Phase::Resuming;
                    }
                    Ok(Progress::Complete(body)) => {
                        outbox.requests.push_back(Request { client: self.token, body });
                        self.phase = Phase::Answering;
                    }
                    Err(refusal) => return Step::Refuse(refusal),
                }
            }
        }
        Step::More
    }

    pub(super) fn end(&mut self, is_willed: bool, reason: Option<String>, outbox: &mut Outbox, now: Now) -> Step {
        if let Talk::Lines(frames) = &mut self.talk {
            frames.finish(is_willed, &mut outbox.taker(self.token.0 as u64, now));
        }
        let _ = self.link.flush();
        Step::Ended(reason)
    }

    /// Frees the memory of an unfinished record or request.
    pub(super) fn cut(&mut self, outbox: &mut Outbox, now: Now) -> Step {
        match &mut self.talk {
            Talk::Lines(frames) => {
                frames.cut(&mut outbox.taker(self.token.0 as u64, now));
                Step::More
            }
            Talk::Otlp(requests) => {
                requests.give_up();
                Step::Refuse(Refusal::later("the request came too slowly while others waited for memory"))
            }
        }
    }

    pub(super) fn answer(&mut self, answer: Result<(), &Refusal>, is_last: bool, now: Tick) {
        let Talk::Otlp(requests) = &mut self.talk else { return };
        requests.is_last |= is_last;
        self.link.send(&requests.reply(answer));
        (self.last_heard, self.phase) = (now, if requests.is_last { Phase::Parting } else { Phase::Resuming });
        if requests.is_last {
            self.link.hang_up();
        }
    }

    /// Tells a sender of lines to go elsewhere. An OTLP client learns it from its reply.
    pub(super) fn dismiss(&mut self, now: Tick) {
        if let Talk::Lines(_) = self.talk {
            self.link.hang_up();
        }
        self.last_heard = now;
    }
}

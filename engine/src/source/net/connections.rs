//! A listener's clients: accepting them, giving each its turn, and bounding what they hold.

use super::connection::{Connection, Step};
use super::intake::Outbox;
use super::link::Link;
use super::port::Sockets;
use super::requests::Refusal;
use super::terms::Terms;
use crate::clock::{MILLISECOND, Now, SECOND, Tick, earliest};
use crate::description::Protocol;
use crate::notice::{Notice, Notifier};
use mio::{Interest, Token};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::TcpListener;
use std::sync::Arc;

const READ_BYTES: usize = 64 << 10;
/// After this many, the watcher sees to its other work.
const STEPS_PER_TURN: usize = 128;
/// For unfinished records and requests. Past it, those that are not small grow one at a time.
const BUDGET: usize = 16 << 20;
const SMALL: usize = 16 << 10;
/// How long the one may take for each `READ_BYTES` while others wait.
const FAVOUR: i64 = 2 * SECOND;
/// When the listener closes, a client has sent everything once it is silent for this long.
const QUIET: i64 = 100 * MILLISECOND;
const ACCEPT_RETRY: i64 = 100 * MILLISECOND;

#[derive(Clone, Copy)]
struct Favoured {
    client: Token,
    buffered: usize,
    since: Tick,
}

pub(super) struct Connections {
    pub(super) terms: Arc<Terms>,
    notifier: Notifier,
    open: HashMap<Token, Connection>,
    queue: VecDeque<Token>,
    buffered: usize,
    favoured: Option<Favoured>,
    /// Waiting for memory.
    starved: Vec<Token>,
    /// When clients may be waiting to be accepted.
    pub(super) accept_at: Option<Tick>,
    /// No connection expires before this.
    sweep_at: Option<Tick>,
    is_closing: bool,
    buffer: Vec<u8>,
    pub(super) refused: u64,
    pub(super) last_error: Option<String>,
}

impl Connections {
    pub(super) fn new(terms: Arc<Terms>, notifier: Notifier) -> Self {
        Self {
            terms,
            notifier,
            open: HashMap::new(),
            queue: VecDeque::new(),
            buffered: 0,
            favoured: None,
            starved: Vec::new(),
            accept_at: None,
            sweep_at: None,
            is_closing: false,
            buffer: vec![0; READ_BYTES],
            refused: 0,
            last_error: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    /// Queues a client's turn, if the token is one's.
    pub(super) fn wake(&mut self, client: Token) {
        if self.open.get_mut(&client).is_some_and(|open| !std::mem::replace(&mut open.is_queued, true)) {
            self.queue.push_back(client);
        }
    }

    pub(super) fn deadline(&self, outbox: &Outbox, now: Tick) -> Option<Tick> {
        let deadlines = [
            (!self.queue.is_empty() && self.may_read(outbox)).then_some(now),
            self.accept_at,
            self.favoured.filter(|_| !self.starved.is_empty()).map(|favoured| favoured.since + FAVOUR),
        ];
        deadlines.into_iter().fold(self.sweep_at, earliest)
    }

    pub(super) fn accept(&mut self, listener: &TcpListener, outbox: &mut Outbox, sockets: &mut Sockets, now: Now) {
        while self.accept_at.is_some_and(|due| due <= now.tick) {
            if self.open.len() >= self.terms.max_connections {
                if !has_waiting_client(listener) {
                    self.accept_at = None;
                } else if !self.make_room(outbox, now) {
                    self.accept_at = Some(now.tick + ACCEPT_RETRY);
                }
                continue;
            }
            match listener.accept() {
                Ok((socket, peer)) => {
                    let replies = self.terms.protocol == Protocol::Otlp || self.terms.tls.is_some();
                    let interest = if replies { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
                    let watched = sockets.watch(&socket, interest);
                    match watched.and_then(|client| Ok((client, Link::new(socket, self.terms.tls.as_ref())?))) {
                        Ok((client, link)) => {
                            self.open.insert(client, Connection::new(client, peer, link, &self.terms, now.tick));
                            self.wake(client);
                        }
                        Err(error) => self.count_refusal(peer, error.to_string()),
                    }
                    if self.open.len() == self.terms.max_connections {
                        self.notifier.tell(Notice::Crowded { listener: self.terms.name.clone() });
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.accept_at = None,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error)
                    if Errno::from_io_error(&error) == Some(Errno::MFILE)
                        && has_waiting_client(listener)
                        && self.make_room(outbox, now) => {}
                Err(error) => {
                    (self.accept_at, self.last_error) = (Some(now.tick + ACCEPT_RETRY), Some(error.to_string()));
                    self.notifier.tell(Notice::CannotListen { listener: self.terms.name.clone(), error });
                }
            }
        }
    }

    /// Closes the connection that has been silent for longest, if that is long enough. Tells whether it found one.
    ///
    /// No connection is closed for its silence alone. Many senders never look at their socket, and would lose the first
    /// lines that they write after that.
    fn make_room(&mut self, outbox: &mut Outbox, now: Now) -> bool {
        let silent = self.open.iter().filter_map(|(client, open)| Some((open.silent_since()?, *client)));
        let quietest = silent.min().filter(|(since, _)| since.saturating_add(self.terms.idle_timeout) <= now.tick);
        quietest.inspect(|&(_, client)| self.act(client, now, |open| open.end_if_silent(outbox, now))).is_some()
    }

    /// A sender of lines that is not read comes to wait. An OTLP client is read, and told to come back later.
    fn may_read(&self, outbox: &Outbox) -> bool {
        if self.terms.protocol == Protocol::Otlp { outbox.takes_requests() } else { outbox.takes_lines() }
    }

    pub(super) fn serve(&mut self, outbox: &mut Outbox, now: Now) {
        for _ in 0..STEPS_PER_TURN {
            self.review_favour(outbox, now);
            let Some(client) = self.may_read(outbox).then(|| self.queue.pop_front()).flatten() else { break };
            let Some(buffered) = self.open.get(&client).map(Connection::buffered) else { continue };
            let is_short = self.buffered >= BUDGET;
            let candidate = Favoured { client, buffered, since: now.tick };
            if is_short && buffered > SMALL && self.favoured.get_or_insert(candidate).client != client {
                self.starved.push(client);
                continue;
            }
            let (mut buffer, terms) = (std::mem::take(&mut self.buffer), self.terms.clone());
            let len = if is_short && buffered <= SMALL { SMALL } else { READ_BYTES };
            self.act(client, now, |open| {
                open.is_queued = false;
                open.step(&mut buffer[..len], &terms, outbox, now)
            });
            self.buffer = buffer;
        }
        if self.sweep_at.take_if(|due| *due <= now.tick).is_some() {
            let (patience, clients) = (self.patience(), self.open.keys().copied().collect::<Vec<_>>());
            for client in clients {
                self.act(client, now, |open| match open.expiry(patience) {
                    Some(expiry) if expiry <= now.tick => open.end_if_silent(outbox, now),
                    _ => Step::Blocked,
                });
            }
        }
    }

    fn patience(&self) -> Option<i64> {
        self.is_closing.then_some(QUIET)
    }

    fn act(&mut self, client: Token, now: Now, action: impl FnOnce(&mut Connection) -> Step) {
        let patience = self.patience();
        let Some(open) = self.open.get_mut(&client) else { return };
        self.buffered -= open.buffered();
        let step = action(open);
        self.buffered += open.buffered();
        match step {
            Step::More => self.wake(client),
            Step::Blocked => self.sweep_at = earliest(self.sweep_at, open.expiry(patience)),
            Step::Refuse(refusal) => self.answer(client, Err(&refusal), now.tick),
            Step::Ended(reason) => {
                self.buffered -= open.buffered();
                let peer = open.peer;
                self.open.remove(&client);
                // A client may be waiting for this place.
                self.accept_at = self.accept_at.map(|due| due.min(now.tick));
                reason.into_iter().for_each(|reason| self.count_refusal(peer, reason));
            }
        }
    }

    fn review_favour(&mut self, outbox: &mut Outbox, now: Now) {
        let is_held_back = self.favoured.is_some() && !self.may_read(outbox);
        let Some(favoured) = &mut self.favoured else { return };
        let open = self.open.get(&favoured.client).filter(|open| open.buffered() >= favoured.buffered);
        match open.filter(|_| self.buffered >= BUDGET) {
            Some(open) if open.buffered() >= favoured.buffered + READ_BYTES || is_held_back => {
                (favoured.buffered, favoured.since) = (open.buffered(), now.tick);
                return;
            }
            Some(_) if self.starved.is_empty() || now.tick < favoured.since + FAVOUR => return,
            Some(_) => {
                let client = favoured.client;
                self.act(client, now, |open| open.cut(outbox, now));
            }
            None => {}
        }
        self.favoured = None;
        self.queue.extend(self.starved.drain(..));
    }

    pub(super) fn answer(&mut self, client: Token, answer: Result<(), &Refusal>, now: Tick) {
        let Some(open) = self.open.get_mut(&client) else { return };
        open.answer(answer, self.is_closing, now);
        if let Err(refusal) = answer {
            let peer = open.peer;
            self.count_refusal(peer, format!("{} ({})", refusal.reason, refusal.status));
        }
        self.wake(client);
    }

    fn count_refusal(&mut self, peer: std::net::SocketAddr, reason: String) {
        (self.refused, self.last_error) = (self.refused + 1, Some(reason.clone()));
        self.notifier.tell(Notice::Refused { listener: self.terms.name.clone(), peer, reason });
    }

    /// Whether each client is read only until it falls silent.
    pub(super) fn set_closing(&mut self, is_closing: bool, now: Tick) {
        (self.is_closing, self.sweep_at) = (is_closing, Some(now));
        for client in self.open.keys().copied().filter(|_| is_closing).collect::<Vec<_>>() {
            self.open.entry(client).and_modify(|open| open.dismiss(now));
            self.wake(client);
        }
    }

    pub(super) fn end_all(&mut self, outbox: &mut Outbox, now: Now) {
        let acknowledges = self.terms.protocol == Protocol::Otlp;
        for client in self.open.keys().copied().collect::<Vec<_>>() {
            self.act(client, now, |open| {
                let reason = "the listener closed before all that was sent to it was read";
                open.end(false, (!acknowledges).then(|| reason.to_owned()), outbox, now)
            });
        }
        self.queue.clear();
    }
}

fn has_waiting_client(listener: &TcpListener) -> bool {
    rustix::event::poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

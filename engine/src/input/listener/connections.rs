//! A listener's clients: accepting them, giving each its turn, and bounding what they hold.

use super::connection::{ClientTurn, Connection};
use crate::base::clock::{MILLISECOND, Now, SECOND, Tick, earliest};
use crate::base::notice::{Notice, Notifier};
use crate::base::report::ListenerReport;
use crate::input::decoder::{AfterReply, Answers, StreamPlan};
use crate::input::pending::Pending;
use crate::net::server::Refusal;
use crate::net::server::link::Link;
use crate::net::server::port::{Port, Sockets};
use crate::record::framing::spool_line::Extent;
use mio::{Interest, Token};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

const READ_BYTES: usize = 64 << 10;
/// After this many, the watcher sees to its other work.
const STEPS_PER_TURN: usize = 128;
/// The memory for unfinished records and requests. Past it, those that are not small grow one at a time.
const BUDGET: usize = 16 << 20;
const SMALL: usize = 16 << 10;
/// How long the client with the grant may take for each `READ_BYTES` while others wait.
const GRANT_PATIENCE: i64 = 2 * SECOND;
/// When the listener closes, a client has sent everything once it is silent for this long.
const QUIET: i64 = 100 * MILLISECOND;
const ACCEPT_RETRY: i64 = 100 * MILLISECOND;

/// The right of one client to grow past the budget, with its size when it last made progress.
#[derive(Clone, Copy)]
struct MemoryGrant {
    client: Token,
    buffered: usize,
    since: Tick,
}

pub(super) struct Connections {
    name: String,
    plan: Arc<StreamPlan>,
    notifier: Notifier,
    open: HashMap<Token, Connection>,
    queue: VecDeque<Token>,
    /// The sum of what the open connections have buffered.
    buffered: usize,
    grant: Option<MemoryGrant>,
    /// These clients wait for the grant.
    starved: Vec<Token>,
    /// When clients may be waiting to be accepted.
    accept_at: Option<Tick>,
    /// No connection expires before this.
    sweep_at: Option<Tick>,
    is_closing: bool,
    buffer: Vec<u8>,
    refused: u64,
    last_error: Option<String>,
}

impl Connections {
    pub(super) fn new(name: String, plan: Arc<StreamPlan>, notifier: Notifier) -> Self {
        Self {
            name,
            plan,
            notifier,
            open: HashMap::new(),
            queue: VecDeque::new(),
            buffered: 0,
            grant: None,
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
        if self.open.get_mut(&client).is_some_and(Connection::enqueue) {
            self.queue.push_back(client);
        }
    }

    pub(super) fn deadline(&self, pending: &Pending, now: Tick) -> Option<Tick> {
        let deadlines = [
            (!self.queue.is_empty() && self.may_read(pending)).then_some(now),
            self.accept_at,
            self.grant.filter(|_| !self.starved.is_empty()).map(|grant| grant.since + GRANT_PATIENCE),
        ];
        deadlines.into_iter().fold(self.sweep_at, earliest)
    }

    pub(super) fn accept(&mut self, listener: &Port, pending: &mut Pending, sockets: &mut Sockets, now: Now) {
        let max_connections = self.plan.max_connections.min(sockets.most_clients);
        while self.accept_at.is_some_and(|due| due <= now.tick) {
            if self.open.len() >= max_connections {
                if !has_waiting_client(listener) {
                    self.accept_at = None;
                } else if !self.make_room(pending, now) {
                    self.accept_at = Some(now.tick + ACCEPT_RETRY);
                }
                continue;
            }
            match listener.accept() {
                Ok(socket) => {
                    let peer = socket.peer();
                    let replies = self.plan.answers == Answers::EachSubmission || self.plan.tls.is_some();
                    let interest = if replies { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
                    let watched = sockets.watch(&socket, interest);
                    match watched.and_then(|client| Ok((client, Link::new(socket, self.plan.tls.as_ref())?))) {
                        Ok((client, link)) => {
                            self.open.insert(client, Connection::new(client, peer, link, &self.plan, now.tick));
                            self.wake(client);
                        }
                        Err(error) => self.count_refusal(peer, error.to_string()),
                    }
                    if self.open.len() == max_connections {
                        self.notifier.tell(Notice::Crowded { listener: self.name.clone() });
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.accept_at = None,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error)
                    if Errno::from_io_error(&error) == Some(Errno::MFILE)
                        && has_waiting_client(listener)
                        && self.make_room(pending, now) => {}
                Err(error) => {
                    self.accept_at = Some(now.tick + ACCEPT_RETRY);
                    self.last_error = Some(error.to_string());
                    self.notifier.tell(Notice::CannotListen { listener: self.name.clone(), error });
                }
            }
        }
    }

    /// Closes the connection that has been silent for longest, if that is long enough. Tells whether it found one.
    ///
    /// No connection is closed for its silence alone. Many senders never look at their socket, and would lose the first
    /// lines that they write after that.
    fn make_room(&mut self, pending: &mut Pending, now: Now) -> bool {
        let silent = self.open.iter().filter_map(|(client, open)| Some((open.silent_since()?, *client)));
        let quietest = silent.min().filter(|(since, _)| since.saturating_add(self.plan.idle_timeout) <= now.tick);
        quietest.inspect(|&(_, client)| self.act(client, now, |open| open.end_if_silent(pending, now))).is_some()
    }

    fn may_read(&self, pending: &Pending) -> bool {
        match self.plan.answers {
            Answers::Never => pending.takes_lines(),
            Answers::EachSubmission => pending.takes_submissions(),
        }
    }

    pub(super) fn serve(&mut self, pending: &mut Pending, now: Now) {
        for _ in 0..STEPS_PER_TURN {
            self.review_grant(pending, now);
            let Some(client) = self.may_read(pending).then(|| self.queue.pop_front()).flatten() else { break };
            let Some(buffered) = self.open.get(&client).map(Connection::buffered) else { continue };
            let is_short = self.buffered >= BUDGET;
            let candidate = MemoryGrant { client, buffered, since: now.tick };
            if is_short && buffered > SMALL && self.grant.get_or_insert(candidate).client != client {
                self.starved.push(client);
                continue;
            }
            let (mut buffer, plan) = (std::mem::take(&mut self.buffer), self.plan.clone());
            let len = if is_short && buffered <= SMALL { SMALL } else { READ_BYTES };
            self.act(client, now, |open| open.take_turn(&mut buffer[..len], &plan, pending, now));
            self.buffer = buffer;
        }
        if self.sweep_at.take_if(|due| *due <= now.tick).is_some() {
            let (patience, clients) = (self.patience(), self.open.keys().copied().collect::<Vec<_>>());
            for client in clients {
                self.act(client, now, |open| match open.expiry(patience) {
                    Some(expiry) if expiry <= now.tick => open.end_if_silent(pending, now),
                    _ => ClientTurn::Blocked,
                });
            }
        }
    }

    fn patience(&self) -> Option<i64> {
        self.is_closing.then_some(QUIET)
    }

    fn act(&mut self, client: Token, now: Now, action: impl FnOnce(&mut Connection) -> ClientTurn) {
        let patience = self.patience();
        let Some(open) = self.open.get_mut(&client) else { return };
        self.buffered -= open.buffered();
        let step = action(open);
        self.buffered += open.buffered();
        match step {
            ClientTurn::More => self.wake(client),
            ClientTurn::Blocked => self.sweep_at = earliest(self.sweep_at, open.expiry(patience)),
            ClientTurn::Refuse(refusal) => self.answer(client, Err(&refusal), now.tick),
            ClientTurn::Ended(reason) => {
                self.buffered -= open.buffered();
                let peer = open.peer();
                self.open.remove(&client);
                // A client may be waiting for this place.
                self.accept_at = self.accept_at.map(|due| due.min(now.tick));
                reason.into_iter().for_each(|reason| self.count_refusal(peer, reason));
            }
        }
    }

    fn review_grant(&mut self, pending: &mut Pending, now: Now) {
        let is_held_back = self.grant.is_some() && !self.may_read(pending);
        let Some(grant) = &mut self.grant else { return };
        let open = self.open.get(&grant.client).filter(|open| open.buffered() >= grant.buffered);
        match open.filter(|_| self.buffered >= BUDGET) {
            Some(open) if open.buffered() >= grant.buffered + READ_BYTES || is_held_back => {
                (grant.buffered, grant.since) = (open.buffered(), now.tick);
                return;
            }
            Some(_) if self.starved.is_empty() || now.tick < grant.since + GRANT_PATIENCE => return,
            Some(_) => {
                let client = grant.client;
                self.act(client, now, |open| open.shed(pending, now));
            }
            None => {}
        }
        self.grant = None;
        self.queue.extend(self.starved.drain(..));
    }

    pub(super) fn answer(&mut self, client: Token, answer: Result<(), &Refusal>, now: Tick) {
        let Some(open) = self.open.get_mut(&client) else { return };
        self.buffered -= open.buffered();
        open.answer(answer, if self.is_closing { AfterReply::Close } else { AfterReply::KeepOpen }, now);
        self.buffered += open.buffered();
        if let Err(refusal) = answer {
            let peer = open.peer();
            self.count_refusal(peer, format!("{} ({})", refusal.reason, refusal.status.as_u16()));
        }
        self.wake(client);
    }

    fn count_refusal(&mut self, peer: Option<SocketAddr>, reason: String) {
        self.refused += 1;
        self.last_error = Some(reason.clone());
        let listener = self.name.clone();
        self.notifier.tell(match peer {
            Some(peer) => Notice::Refused { listener, peer, reason },
            None => Notice::RefusedLocally { listener, reason },
        });
    }

    /// Goes on with this plan, also if it was closing.
    pub(super) fn open(&mut self, plan: Arc<StreamPlan>, now: Tick) {
        self.plan = plan;
        self.is_closing = false;
        self.sweep_at = Some(now);
    }

    /// Clients may be waiting to be accepted.
    pub(super) fn expect_clients(&mut self, now: Tick) {
        self.accept_at = Some(now);
    }

    /// From now on, each client is read only until it falls silent.
    pub(super) fn close(&mut self, now: Tick) {
        self.is_closing = true;
        self.accept_at = None;
        self.sweep_at = Some(now);
        for client in self.open.keys().copied().collect::<Vec<_>>() {
            self.open.entry(client).and_modify(|open| open.dismiss(self.plan.answers, now));
            self.wake(client);
        }
    }

    pub(super) fn describe(&self, report: &mut ListenerReport) {
        report.connections = self.open.len() as u64;
        report.refused = self.refused;
        report.last_error.clone_from(&self.last_error);
    }

    pub(super) fn end_all(&mut self, pending: &mut Pending, now: Now) {
        let acknowledges = self.plan.answers == Answers::EachSubmission;
        for client in self.open.keys().copied().collect::<Vec<_>>() {
            self.act(client, now, |open| {
                let reason = "the listener closed before all that was sent to it was read";
                open.end(Extent::Cut, (!acknowledges).then(|| reason.to_owned()), pending, now)
            });
        }
        self.queue.clear();
    }
}

fn has_waiting_client(listener: &Port) -> bool {
    rustix::event::poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

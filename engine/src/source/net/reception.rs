//! A listener's port, from binding it to closing it.

use super::connections::Connections;
use super::datagrams::Datagrams;
use super::intake::Outbox;
use super::port::{Port, Sockets};
use super::terms::Terms;
use crate::clock::{Now, SECOND, Tick, earliest};
use crate::notice::{Notice, Notifier};
use mio::{Interest, Token};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

enum State {
    Unbound {
        retry_at: Tick,
    },
    Bound(Arc<Port>, Token),
    /// Clients are read until this time at most.
    Closing(Tick),
}

pub(super) struct Reception {
    state: State,
    /// Where it is or was bound.
    pub(super) address: Option<SocketAddr>,
    pub(super) connections: Connections,
    datagrams: Option<Datagrams>,
    notifier: Notifier,
}

impl Reception {
    pub(super) fn new(terms: Arc<Terms>, notifier: Notifier) -> Self {
        let connections = Connections::new(terms, notifier.clone());
        Self { state: State::Closing(Tick::MIN), address: None, connections, datagrams: None, notifier }
    }

    pub(super) fn open(&mut self, terms: Arc<Terms>, port: Option<Arc<Port>>, sockets: &mut Sockets, now: Tick) {
        self.connections.terms = terms;
        self.connections.set_closing(false, now);
        match (&self.state, port) {
            (State::Bound(port, _), _) => self.adopt(&port.clone(), now),
            (_, Some(port)) => self.listen(Ok(port), sockets, now),
            (_, None) => self.state = State::Unbound { retry_at: now },
        }
    }

    fn listen(&mut self, port: io::Result<Arc<Port>>, sockets: &mut Sockets, now: Tick) {
        let listener = self.connections.terms.name.clone();
        match port.and_then(|port| Ok((port.address()?, sockets.watch(&*port, Interest::READABLE)?, port))) {
            Ok((address, token, port)) => {
                self.adopt(&port, now);
                (self.state, self.address, self.connections.last_error) =
                    (State::Bound(port, token), Some(address), None);
                self.notifier.tell(Notice::Listening { listener, address });
            }
            Err(error) => {
                self.state = State::Unbound { retry_at: now + SECOND };
                if self.connections.last_error.replace(error.to_string()).is_none() {
                    self.notifier.tell(Notice::CannotListen { listener, error });
                }
            }
        }
    }

    fn adopt(&mut self, port: &Port, now: Tick) {
        self.count_drops(true, now);
        match port {
            Port::Stream(_) => self.connections.accept_at = Some(now),
            Port::Datagram(socket) => {
                self.datagrams.get_or_insert_default().adopt(socket, &self.connections.terms, &self.notifier);
            }
        }
    }

    pub(super) fn port(&self) -> Option<&Arc<Port>> {
        if let State::Bound(port, _) = &self.state { Some(port) } else { None }
    }

    pub(super) fn dropped(&self) -> u64 {
        self.datagrams.as_ref().map_or(0, |datagrams| datagrams.dropped)
    }

    pub(super) fn on_ready(&mut self, token: Token, now: Tick) {
        match (&self.state, &mut self.datagrams) {
            (State::Bound(_, own), Some(datagrams)) => datagrams.is_readable |= token == *own,
            (State::Bound(_, own), None) if token == *own => self.connections.accept_at = Some(now),
            _ => self.connections.wake(token),
        }
    }

    pub(super) fn deadline(&self, outbox: &Outbox, now: Tick) -> Option<Tick> {
        let own = match self.state {
            State::Unbound { retry_at } => Some(retry_at),
            State::Bound(..) => self.datagrams.as_ref().and_then(|datagrams| datagrams.deadline(outbox, now)),
            State::Closing(deadline) => Some(deadline).filter(|_| !self.is_over()),
        };
        earliest(own, self.connections.deadline(outbox, now))
    }

    pub(super) fn serve(&mut self, outbox: &mut Outbox, sockets: &mut Sockets, now: Now) {
        match (&self.state, &mut self.datagrams) {
            (&State::Unbound { retry_at }, _) if retry_at <= now.tick => {
                self.listen(Port::bind(&self.connections.terms).map(Arc::new), sockets, now.tick);
            }
            (State::Bound(port, _), datagrams) => match (&**port, datagrams) {
                (Port::Stream(listener), _) => self.connections.accept(listener, outbox, sockets, now),
                (Port::Datagram(socket), Some(datagrams)) => datagrams.serve(socket, outbox, now),
                (Port::Datagram(_), None) => {}
            },
            (&State::Closing(deadline), _) if deadline <= now.tick => self.connections.end_all(outbox, now),
            _ => {}
        }
        self.connections.serve(outbox, now);
        self.count_drops(false, now.tick);
    }

    fn count_drops(&mut self, is_last: bool, now: Tick) {
        if let (State::Bound(port, _), Some(datagrams)) = (&self.state, &mut self.datagrams)
            && let Port::Datagram(socket) = &**port
            && let datagrams @ 1.. = datagrams.count_drops(socket, is_last, now)
        {
            self.notifier.tell(Notice::Dropped { listener: self.connections.terms.name.clone(), datagrams });
        }
    }

    pub(super) fn close(&mut self, deadline: Tick, outbox: &mut Outbox, sockets: &mut Sockets, now: Now) {
        if let State::Bound(port, token) = &self.state {
            let (port, token) = (port.clone(), *token);
            self.on_ready(token, now.tick);
            match (&*port, &mut self.datagrams) {
                (Port::Datagram(socket), Some(datagrams)) => datagrams.take_the_rest(socket, outbox, now),
                _ => self.serve(outbox, sockets, now),
            }
            self.count_drops(true, now.tick);
            sockets.forget(&*port);
        }
        if !matches!(self.state, State::Closing(_)) {
            (self.state, self.connections.accept_at) = (State::Closing(deadline), None);
            self.connections.set_closing(true, now.tick);
        }
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.state, State::Closing(_)) && self.connections.len() == 0
    }
}

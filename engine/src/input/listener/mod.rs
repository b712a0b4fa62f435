//! A listener's port, from binding it to closing it. The watcher serves it, so nothing here waits.

mod connection;
mod connections;
mod datagrams;

use super::decoder::{ListenerPlan, Transport};
use super::pending::Pending;
use crate::base::clock::{Now, SECOND, Tick, earliest};
use crate::base::notice::{Notice, Notifier};
use crate::base::report::ListenerReport;
use crate::net::server::Refusal;
use crate::net::server::port::{Port, Sockets};
use connections::Connections;
use datagrams::Datagrams;
use mio::{Interest, Token};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

enum Binding {
    Unbound {
        retry_at: Tick,
    },
    Bound(Arc<Port>, Token),
    /// The port is closed, and its clients are read until this time at most.
    Closing(Tick),
}

enum Clients {
    Connections(Connections),
    Datagrams(Datagrams),
}

pub(super) struct Listener {
    plan: Arc<ListenerPlan>,
    binding: Binding,
    was_bound: bool,
    /// Where it is or was bound, unless that is a path.
    address: Option<SocketAddr>,
    /// Why it could not be bound, while that is so.
    bind_error: Option<String>,
    clients: Clients,
    notifier: Notifier,
}

impl Listener {
    pub(super) fn new(plan: Arc<ListenerPlan>, notifier: Notifier) -> Self {
        let name = plan.name.clone();
        let clients = match &plan.transport {
            Transport::Stream(stream) => Clients::Connections(Connections::new(name, stream.clone(), notifier.clone())),
            Transport::Datagram(datagram) => Clients::Datagrams(Datagrams::new(name, *datagram, notifier.clone())),
        };
        Self {
            plan,
            binding: Binding::Closing(Tick::MIN),
            was_bound: false,
            address: None,
            bind_error: None,
            clients,
            notifier,
        }
    }

    /// Starts to listen, or goes on with a new plan of the same name. With no port, it keeps trying to bind one.
    pub(super) fn open(&mut self, plan: Arc<ListenerPlan>, port: Option<Arc<Port>>, sockets: &mut Sockets, now: Tick) {
        match (&mut self.clients, &plan.transport) {
            (Clients::Connections(connections), Transport::Stream(stream)) => connections.open(stream.clone(), now),
            (Clients::Datagrams(datagrams), Transport::Datagram(datagram)) => datagrams.set_plan(*datagram),
            (Clients::Connections(_), Transport::Datagram(_)) | (Clients::Datagrams(_), Transport::Stream(_)) => {
                unreachable!("the name of a listener has its protocol in it")
            }
        }
        self.plan = plan;
        match (&self.binding, port) {
            (Binding::Bound(port, _), _) => self.adopt(&port.clone(), now),
            (_, Some(port)) => self.watch(Ok(port), sockets, now),
            (_, None) => self.binding = Binding::Unbound { retry_at: now },
        }
    }

    fn watch(&mut self, port: io::Result<Arc<Port>>, sockets: &mut Sockets, now: Tick) {
        let listener = self.plan.name.clone();
        match port.and_then(|port| Ok((port.address()?, sockets.watch(&*port, Interest::READABLE)?, port))) {
            Ok((address, token, port)) => {
                self.adopt(&port, now);
                self.binding = Binding::Bound(port, token);
                (self.address, self.was_bound) = (address, true);
                self.bind_error = None;
                self.notifier.tell(match address {
                    Some(address) => Notice::Listening { listener, address },
                    None => Notice::ListeningLocally { listener },
                });
            }
            Err(error) => {
                self.binding = Binding::Unbound { retry_at: now + SECOND };
                if self.bind_error.replace(error.to_string()).is_none() {
                    self.notifier.tell(Notice::CannotListen { listener, error });
                }
            }
        }
    }

    fn adopt(&mut self, port: &Port, now: Tick) {
        match &mut self.clients {
            Clients::Connections(connections) => connections.expect_clients(now),
            Clients::Datagrams(datagrams) => {
                // After a reload, the socket may be the one that it has been reading.
                if matches!(self.binding, Binding::Bound(..)) {
                    datagrams.count_drops(port);
                }
                datagrams.adopt(port);
            }
        }
    }

    pub(super) fn port(&self) -> Option<&Arc<Port>> {
        if let Binding::Bound(port, _) = &self.binding { Some(port) } else { None }
    }

    pub(super) fn was_bound(&self) -> bool {
        self.was_bound
    }

    /// A socket is ready. It need not be one of this listener's.
    pub(super) fn handle_ready(&mut self, token: Token, now: Tick) {
        let is_the_port = matches!(self.binding, Binding::Bound(_, own) if own == token);
        match &mut self.clients {
            Clients::Connections(connections) if is_the_port => connections.expect_clients(now),
            Clients::Connections(connections) => connections.wake(token),
            Clients::Datagrams(datagrams) if is_the_port => datagrams.expect_datagrams(),
            Clients::Datagrams(_) => {}
        }
    }

    pub(super) fn deadline(&self, pending: &Pending, now: Tick) -> Option<Tick> {
        let of_binding = match self.binding {
            Binding::Unbound { retry_at } => Some(retry_at),
            Binding::Bound(..) => None,
            Binding::Closing(deadline) => Some(deadline).filter(|_| !self.has_ended()),
        };
        let of_clients = match &self.clients {
            Clients::Connections(connections) => connections.deadline(pending, now),
            Clients::Datagrams(datagrams) => self.port().and_then(|_| datagrams.deadline(pending, now)),
        };
        earliest(of_binding, of_clients)
    }

    pub(super) fn serve(&mut self, pending: &mut Pending, sockets: &mut Sockets, now: Now) {
        if matches!(self.binding, Binding::Unbound { retry_at } if retry_at <= now.tick) {
            self.watch(self.plan.bind().map(Arc::new), sockets, now.tick);
        }
        let port = self.port().cloned();
        match (&mut self.clients, port.as_deref()) {
            (Clients::Connections(connections), port) => {
                if let Some(listener) = port {
                    connections.accept(listener, pending, sockets, now);
                }
                if matches!(self.binding, Binding::Closing(deadline) if deadline <= now.tick) {
                    connections.end_all(pending, now);
                }
                connections.serve(pending, now);
            }
            (Clients::Datagrams(datagrams), Some(socket)) => datagrams.serve(socket, pending, now),
            (Clients::Datagrams(_), None) => {}
        }
    }

    pub(super) fn answer(&mut self, client: Token, answer: Result<(), &Refusal>, now: Tick) {
        if let Clients::Connections(connections) = &mut self.clients {
            connections.answer(client, answer, now);
        }
    }

    /// Takes no new clients, and reads what the present ones have sent, until `deadline` at most.
    pub(super) fn close(&mut self, deadline: Tick, pending: &mut Pending, sockets: &mut Sockets, now: Now) {
        match &self.binding {
            Binding::Closing(_) => return,
            Binding::Unbound { .. } => {}
            Binding::Bound(port, token) => {
                let port = port.clone();
                self.handle_ready(*token, now.tick);
                if let Clients::Datagrams(datagrams) = &mut self.clients {
                    datagrams.take_the_rest(&port, pending, now);
                } else {
                    self.serve(pending, sockets, now);
                }
                sockets.forget(&*port);
            }
        }
        self.binding = Binding::Closing(deadline);
        if let Clients::Connections(connections) = &mut self.clients {
            connections.close(now.tick);
        }
    }

    /// It is closed, and no client is left.
    pub(super) fn has_ended(&self) -> bool {
        let has_clients = matches!(&self.clients, Clients::Connections(connections) if connections.len() > 0);
        matches!(self.binding, Binding::Closing(_)) && !has_clients
    }

    pub(super) fn describe(&self, report: &mut ListenerReport) {
        report.address = self.address;
        match &self.clients {
            Clients::Connections(connections) => connections.describe(report),
            Clients::Datagrams(datagrams) => report.dropped = datagrams.dropped(),
        }
        report.last_error = self.bind_error.clone().or(report.last_error.take());
    }
}

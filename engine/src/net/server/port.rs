//! Bound sockets, and their place in the watcher's event queue.

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

/// The system lowers it to its own limit.
const BACKLOG: i32 = 4096;

pub(crate) enum Port {
    Stream(TcpListener),
    Datagram(UdpSocket),
}

impl Port {
    pub(crate) fn bind_stream(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        rustix::net::listen(&listener, BACKLOG)?;
        listener.set_nonblocking(true)?;
        Ok(Self::Stream(listener))
    }

    pub(crate) fn bind_datagram(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address)?;
        socket.set_nonblocking(true)?;
        Ok(Self::Datagram(socket))
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        match self {
            Self::Stream(listener) => listener.local_addr(),
            Self::Datagram(socket) => socket.local_addr(),
        }
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Stream(listener) => listener.as_fd(),
            Self::Datagram(socket) => socket.as_fd(),
        }
    }
}

/// Gives each socket a token of its own. Events are edge-triggered: read until a socket would block.
pub(crate) struct Sockets {
    registry: Registry,
    next_token: usize,
    /// How many clients a listener may have, for the descriptors that there are.
    pub(crate) most_clients: usize,
}

impl Sockets {
    pub(crate) fn new(registry: Registry, first_token: Token) -> Self {
        Self { registry, next_token: first_token.0, most_clients: usize::MAX }
    }

    pub(crate) fn watch(&mut self, socket: impl AsFd, interest: Interest) -> io::Result<Token> {
        let token = Token(self.next_token);
        self.next_token += 1;
        self.registry.register(&mut SourceFd(&socket.as_fd().as_raw_fd()), token, interest).map(|()| token)
    }

    /// Only needed for a socket that may stay open, as a port does that a reload gives to another pipeline.
    pub(crate) fn forget(&self, socket: impl AsFd) {
        let _ = self.registry.deregister(&mut SourceFd(&socket.as_fd().as_raw_fd()));
    }
}

//! Bound sockets, and their place in the watcher's event queue.

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use std::fs::{self, Permissions};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

/// The system lowers it to its own limit.
const BACKLOG: i32 = 4096;

/// Anyone on the machine may log, as with /dev/log. Its directory can narrow that.
const UNIX_MODE: u32 = 0o666;

/// Where a listener is.
#[derive(Clone)]
pub(crate) enum Address {
    Network(SocketAddr),
    Path(PathBuf),
}

pub(crate) enum Port {
    Stream(TcpListener),
    Datagram(UdpSocket),
    UnixStream(UnixListener, #[expect(dead_code, reason = "it acts when it is dropped")] SocketFile),
    UnixDatagram(UnixDatagram, #[expect(dead_code, reason = "it acts when it is dropped")] SocketFile),
}

/// The name of a Unix socket, which is removed with it.
pub(crate) struct SocketFile {
    path: PathBuf,
    inode: u64,
}

/// A client that has been accepted.
pub(crate) enum Accepted {
    Network(TcpStream, SocketAddr),
    Unix(UnixStream),
}

impl Port {
    pub(crate) fn bind_stream(address: &Address) -> io::Result<Self> {
        let port = match address {
            Address::Network(address) => Self::Stream(TcpListener::bind(address)?),
            Address::Path(path) => {
                let (listener, file) = SocketFile::bind(path, || UnixListener::bind(path))?;
                Self::UnixStream(listener, file)
            }
        };
        rustix::net::listen(&port, BACKLOG)?;
        rustix::io::ioctl_fionbio(&port, true)?;
        Ok(port)
    }

    pub(crate) fn bind_datagram(address: &Address) -> io::Result<Self> {
        let port = match address {
            Address::Network(address) => Self::Datagram(UdpSocket::bind(address)?),
            Address::Path(path) => {
                let (socket, file) = SocketFile::bind(path, || UnixDatagram::bind(path))?;
                Self::UnixDatagram(socket, file)
            }
        };
        rustix::io::ioctl_fionbio(&port, true)?;
        Ok(port)
    }

    /// A Unix socket has none.
    pub(crate) fn address(&self) -> io::Result<Option<SocketAddr>> {
        match self {
            Self::Stream(listener) => listener.local_addr().map(Some),
            Self::Datagram(socket) => socket.local_addr().map(Some),
            Self::UnixStream(..) | Self::UnixDatagram(..) => Ok(None),
        }
    }

    pub(crate) fn accept(&self) -> io::Result<Accepted> {
        match self {
            Self::Stream(listener) => listener.accept().map(|(socket, peer)| Accepted::Network(socket, peer)),
            Self::UnixStream(listener, _) => listener.accept().map(|(socket, _)| Accepted::Unix(socket)),
            Self::Datagram(_) | Self::UnixDatagram(..) => unreachable!("a port is bound as its plan says"),
        }
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Stream(listener) => listener.as_fd(),
            Self::Datagram(socket) => socket.as_fd(),
            Self::UnixStream(listener, _) => listener.as_fd(),
            Self::UnixDatagram(socket, _) => socket.as_fd(),
        }
    }
}

impl Accepted {
    pub(crate) fn peer(&self) -> Option<SocketAddr> {
        if let Self::Network(_, peer) = self { Some(*peer) } else { None }
    }
}

impl AsFd for Accepted {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Network(socket, _) => socket.as_fd(),
            Self::Unix(socket) => socket.as_fd(),
        }
    }
}

impl SocketFile {
    /// It takes the place of a socket that a crash has left, and of nothing else.
    fn bind<S>(path: &Path, bind: impl FnOnce() -> io::Result<S>) -> io::Result<(S, Self)> {
        let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
        if is_socket
            && UnixDatagram::unbound()?
                .connect(path)
                .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        let socket = bind()?;
        fs::set_permissions(path, Permissions::from_mode(UNIX_MODE))?;
        Ok((socket, Self { path: std::path::absolute(path)?, inode: path.symlink_metadata()?.ino() }))
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|metadata| metadata.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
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

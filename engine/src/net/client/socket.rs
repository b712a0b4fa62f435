//! Blocking connections, plain or with TLS, that time out and can be broken off from another thread.

use super::remote::Remote;
use crate::net::tls;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// How much is encrypted at a time.
const TLS_PIECE: usize = 64 << 10;
const LONGEST_TUNNEL_REPLY: usize = 16 << 10;

/// How a connection gets to its server.
enum Route {
    Direct,
    /// The proxy at this address is given each request, with its whole URL.
    Forwarded((String, u16)),
    /// The proxy at this address is asked for a tunnel, with this request.
    Tunnelled((String, u16), Vec<u8>),
}

pub(crate) struct Dialer {
    address: (String, u16),
    route: Route,
    tls: Option<tls::Client>,
    timeout: Duration,
    /// It is `None` once the output has been interrupted.
    open: Mutex<Option<Vec<Weak<TcpStream>>>>,
}

impl Dialer {
    /// `protocol` is offered in a TLS handshake.
    pub(crate) fn new(remote: &Remote, port: u16, protocol: Option<&str>) -> Self {
        let tls = remote.tls.as_ref().map(|tls| tls.offering(protocol));
        let route = match remote.proxy.as_ref().map(|proxy| (proxy, (proxy.host.clone(), proxy.web_port()))) {
            None => Route::Direct,
            // Many proxies allow tunnels only to the ports of TLS.
            Some((_, address)) if tls.is_none() && protocol.is_none() => Route::Forwarded(address),
            Some((proxy, address)) => Route::Tunnelled(address, tunnel_request(proxy, &remote.host, port)),
        };
        let (address, open) = ((remote.host.clone(), port), Mutex::new(Some(Vec::new())));
        Self { address, route, tls, timeout: remote.timeout, open }
    }

    pub(crate) fn connect(&self) -> io::Result<Socket> {
        let mut connected = Err(io::Error::other("the host has no address"));
        let first_hop = match &self.route {
            Route::Direct => &self.address,
            Route::Forwarded(proxy) | Route::Tunnelled(proxy, _) => proxy,
        };
        for address in first_hop.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, self.timeout));
        }
        let tcp = Arc::new(connected?);
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(self.timeout))?;
        tcp.set_write_timeout(Some(self.timeout))?;
        {
            let mut open = self.open.lock().expect("no writer panicked");
            let open = open.as_mut().ok_or(io::ErrorKind::ConnectionAborted)?;
            open.retain(|socket| socket.strong_count() > 0);
            open.push(Arc::downgrade(&tcp));
        }
        if let Route::Tunnelled(_, request) = &self.route {
            open_tunnel(&tcp, request).map_err(name_timeout)?;
        }
        let is_forwarded = matches!(self.route, Route::Forwarded(_));
        let handshake = |tls: &tls::Client| tls.connect(&self.address.0, &tcp).map_err(name_timeout);
        Ok(Socket { tls: self.tls.as_ref().map(handshake).transpose()?, tcp, is_forwarded })
    }

    pub(crate) fn interrupt(&self) {
        let open = self.open.lock().ok().and_then(|mut open| open.take());
        open.iter().flatten().filter_map(Weak::upgrade).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

pub(crate) struct Socket {
    tcp: Arc<TcpStream>,
    tls: Option<tls::Session>,
    /// It leads to a proxy, which needs the whole URL of each request.
    pub(super) is_forwarded: bool,
}

impl Socket {
    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut tcp = &*self.tcp;
        let written = match &mut self.tls {
            None => tcp.write_all(bytes),
            Some(tls) => bytes.chunks(TLS_PIECE).try_for_each(|piece| {
                tls.queue(piece);
                tls.flush(tcp)
            }),
        };
        written.map_err(name_timeout)
    }

    /// Gives 0 if nothing comes within `patience`. The end of the connection is an error.
    pub(crate) fn read(&mut self, into: &mut [u8], patience: Duration) -> io::Result<usize> {
        let mut tcp = &*self.tcp;
        if patience.is_zero() {
            tcp.set_nonblocking(true)?
        } else {
            tcp.set_read_timeout(Some(patience))?
        }
        let result = match &mut self.tls {
            None => tcp.read(into),
            Some(tls) => loop {
                if let Some(result) = tls.read(tcp, into).transpose() {
                    break result;
                }
            },
        };
        if patience.is_zero() {
            tcp.set_nonblocking(false)?;
        }
        match result.as_ref().map_err(io::Error::kind) {
            Ok(0) | Err(io::ErrorKind::UnexpectedEof) => Err(io::Error::other("the server closed the connection")),
            Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(0),
            _ => result,
        }
    }

    /// Tells the server that nothing more will come.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.close();
            tls.flush(&self.tcp)?;
        }
        self.tcp.shutdown(Shutdown::Write)
    }
}

fn tunnel_request(proxy: &Remote, host: &str, port: u16) -> Vec<u8> {
    let server = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let mut request = format!("CONNECT {server} HTTP/1.1\r\nhost: {server}\r\n").into_bytes();
    if let Some((name, login)) = proxy.proxy_login() {
        request.extend([name.as_str().as_bytes(), b": ", login.as_bytes(), b"\r\n"].concat());
    }
    [&request[..], b"\r\n"].concat()
}

/// The reply is read a byte at a time, because what follows it is the server's.
fn open_tunnel(mut proxy: &TcpStream, request: &[u8]) -> io::Result<()> {
    proxy.write_all(request)?;
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_TUNNEL_REPLY {
        proxy.read_exact(&mut byte)?;
        head.extend(byte);
    }
    match ureq_proto::parser::try_parse_response::<64>(&head) {
        Ok(Some((_, reply))) if reply.status().is_success() => Ok(()),
        Ok(Some((_, reply))) => Err(io::Error::other(format!("the proxy has answered HTTP {}", reply.status()))),
        _ => Err(io::Error::other("the proxy's reply is not HTTP")),
    }
}

/// The system calls a timeout "temporarily unavailable".
fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { error }
}

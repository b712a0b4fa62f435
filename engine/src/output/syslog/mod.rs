//! Syslog over UDP, TCP or TLS. Nothing answers it.

mod messages;

use super::assembler::Assembler;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, RequestSender};
use super::renderer::Renderer;
use super::splitter::Splitter;
use super::tcp::Tcp;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::fs::OwnFile;
use crate::base::output_state::OutputState;
use crate::config::{Output, OutputSetting};
use crate::net::client::remote::Remote;
use crate::net::client::socket::Dialer;
use crate::record::parser::Depth;
use messages::Messages;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

const LARGEST_DATAGRAM: usize = 65_507;
/// Nothing holds a UDP sender back, and a backlog would overflow any receiver. So a pause follows each burst of this many
/// bytes, counted as a receiver's socket buffer counts them. That allows about 25,000 short messages a second.
const BURST: usize = 32 << 10;
const DATAGRAM_COST: usize = 768;
const PAUSE: Duration = Duration::from_millis(1);

pub(super) fn builder<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    let is_udp = url.starts_with("udp://");
    let mut settings = Remote::settings(url);
    settings.retain(|setting| *setting != OutputSetting::Compression && !is_udp);
    Builder::new(settings, move |_| {
        let malformed = || {
            Error::invalid("target", "the target must look like udp://HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT")
        };
        if !["udp://", "tcp://", "tls://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(malformed());
        }
        let remote = Remote::new(url, [if is_udp { "udp" } else { "tcp" }, "tls"], output)?;
        if !remote.path.is_empty() || remote.query.is_some() || !remote.headers.is_empty() {
            return Err(malformed());
        }
        Ok(Syslog { port: remote.port.unwrap_or(if remote.tls.is_some() { 6514 } else { 514 }), remote })
    })
}

struct Syslog {
    remote: Remote,
    port: u16,
}

impl Syslog {
    fn is_udp(&self) -> bool {
        self.remote.scheme == "udp"
    }
}

impl OutputKind for Syslog {
    fn name(&self) -> String {
        format!("syslog={}", self.remote.name())
    }

    fn needs(&self) -> Needs {
        Needs { senders: true, ..Needs::new(Depth::Meaning, Codec::Plain, Batching::Network) }
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        Box::new(Messages::new(if self.is_udp() { LARGEST_DATAGRAM } else { usize::MAX }))
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(match self.is_udp() {
            true => Box::new(Udp((self.remote.host.clone(), self.port))),
            false => Box::new(Tcp(Dialer::new(&self.remote, self.port, None))),
        })
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

struct Udp((String, u16));

impl Udp {
    fn connect(&self) -> io::Result<UdpSocket> {
        let server = self
            .0
            .to_socket_addrs()?
            .min_by_key(SocketAddr::is_ipv6)
            .ok_or_else(|| io::Error::other("the host has no address"))?;
        let socket = if server.is_ipv4() {
            UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))
        } else {
            UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))
        }?;
        socket.connect(server).map(|()| socket)
    }

    /// A host that says that nothing listens fails the request, so that its messages go again.
    fn send(&self, kept: &mut Option<UdpSocket>, body: &[u8]) -> io::Result<()> {
        let (socket, mut burst) = (kept.take().map_or_else(|| self.connect(), Ok)?, 0);
        for message in messages::each(body) {
            socket.send(message)?;
            burst += message.len() + DATAGRAM_COST;
            if burst >= BURST {
                burst = 0;
                std::thread::sleep(PAUSE);
            }
        }
        std::thread::sleep(PAUSE);
        socket.take_error()?.map_or(Ok(()), Err)?;
        *kept = Some(socket);
        Ok(())
    }
}

impl Endpoint for Udp {
    fn sender(&self) -> RequestSender<'_> {
        let mut kept = None;
        Box::new(move |request| self.send(&mut kept, request.wire).into())
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn reopen(&self) {}

    fn interrupt(&self) {}
}

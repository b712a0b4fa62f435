//! Where records come from over the network.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// A setting that its protocol has no use for is refused.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listener {
    pub protocol: Protocol,
    /// `HOST:PORT`, or a port alone for loopback. Port 0 takes a free one.
    pub address: String,
    /// For TCP. By default each frame is judged by its first bytes.
    pub framing: Option<Framing>,
    /// A PEM certificate chain, which turns TLS on.
    pub tls_cert: Option<PathBuf>,
    /// Its PEM key, unless that is in the same file.
    pub tls_key: Option<PathBuf>,
    /// PEM certificates, one of which must have signed each client's.
    pub tls_client_ca: Option<PathBuf>,
    /// For OTLP: the bearer token that each request must have.
    pub token: Option<String>,
    /// For UDP: the kernel's receive buffer. By default 4 MiB, or as much as the system allows.
    pub socket_buffer: Option<usize>,
    /// A connection that is silent for this long may be closed, to make room for a waiting one. By default 5 minutes.
    pub idle_timeout: Option<Duration>,
    /// Further connections wait to be accepted. By default 1,024.
    pub max_connections: Option<usize>,
    /// For OTLP: the largest body, after decompression. By default 32 MiB.
    pub max_request: Option<usize>,
}

impl Listener {
    pub fn new(protocol: Protocol, address: impl Into<String>) -> Self {
        Self {
            protocol,
            address: address.into(),
            framing: None,
            tls_cert: None,
            tls_key: None,
            tls_client_ca: None,
            token: None,
            socket_buffer: None,
            idle_timeout: None,
            max_connections: None,
            max_request: None,
        }
    }

    /// Whether it has a use for the field of this name. If not, the error says which listeners do.
    /// For the command line, and not part of the API.
    #[doc(hidden)]
    pub fn takes(&self, setting: &str) -> Result<(), &'static str> {
        let (takes, refusal) = match setting {
            "framing" => (self.protocol == Protocol::Tcp, "it is for tcp://"),
            "socket_buffer" => (self.protocol == Protocol::Udp, "it is for udp://"),
            "token" | "max_request" => (self.protocol == Protocol::Otlp, "it is for otlp://"),
            "tls_cert" | "tls_key" | "tls_client_ca" | "idle_timeout" | "max_connections" => {
                (self.protocol != Protocol::Udp, "it is for tcp:// and otlp://")
            }
            _ => (matches!(setting, "protocol" | "address"), "no listener has that setting"),
        };
        if takes { Ok(()) } else { Err(refusal) }
    }

    pub(crate) fn settings_in_use(&self) -> impl Iterator<Item = &'static str> {
        let settings = [
            ("framing", self.framing.is_some()),
            ("tls_cert", self.tls_cert.is_some()),
            ("tls_key", self.tls_key.is_some()),
            ("tls_client_ca", self.tls_client_ca.is_some()),
            ("token", self.token.is_some()),
            ("socket_buffer", self.socket_buffer.is_some()),
            ("idle_timeout", self.idle_timeout.is_some()),
            ("max_connections", self.max_connections.is_some()),
            ("max_request", self.max_request.is_some()),
        ];
        settings.into_iter().filter_map(|(setting, is_used)| is_used.then_some(setting))
    }
}

/// As in `tcp://0.0.0.0:514`. Records have this as their source.
impl fmt::Display for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", ["tcp", "udp", "otlp"][self.protocol as usize], self.address)
    }
}

/// Leaves out the token.
impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Lines or syslog.
    Tcp,
    /// Lines or syslog.
    Udp,
    /// OTLP/HTTP, in protobuf or JSON.
    Otlp,
}

/// How records are set apart in a TCP stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framing {
    /// Each ends in a newline or a NUL.
    Newline,
    /// Each follows its length and a space, as in RFC 6587.
    Counted,
}

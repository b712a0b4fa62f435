//! Where records come from over the network.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// A port on which records are received. A setting that its protocol has no use for is refused.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listener {
    /// What its senders speak.
    pub protocol: Protocol,
    /// `HOST:PORT`, or a port alone for loopback. Port 0 takes a free one. A Unix socket has its path.
    pub address: String,
    /// How a TCP stream is cut into records. By default each frame is judged by its first bytes.
    pub framing: Option<Framing>,
    /// A PEM certificate chain, which turns TLS on.
    pub tls_cert: Option<PathBuf>,
    /// Its PEM key, unless that is in the same file.
    pub tls_key: Option<PathBuf>,
    /// PEM certificates, one of which must have signed each client's.
    pub tls_client_ca: Option<PathBuf>,
    /// For OTLP and HTTP: the bearer token that each request must have.
    pub token: Option<String>,
    /// For UDP: the kernel's receive buffer. By default 4 MiB, or as much as the system allows.
    pub socket_buffer: Option<usize>,
    /// A connection that is silent for this long may be closed, to make room for a waiting one. By default 5 minutes.
    pub idle_timeout: Option<Duration>,
    /// Further connections wait to be accepted. By default 1,024.
    pub max_connections: Option<usize>,
    /// For OTLP, HTTP and Fluent: the largest body, after decompression. By default 32 MiB.
    pub max_request: Option<usize>,
}

impl Listener {
    /// A listener with the default settings.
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
}

super::setting::settings! {
    /// A setting that only some protocols have a use for.
    ListenerSetting of Listener {
        Framing: "framing", |listener| listener.framing.is_some(), "it is for tcp:// and unix://";
        TlsCert: "tls_cert", |listener| listener.tls_cert.is_some(), "it is for listeners on a TCP port";
        TlsKey: "tls_key", |listener| listener.tls_key.is_some(), "it is for listeners on a TCP port";
        TlsClientCa: "tls_client_ca", |listener| listener.tls_client_ca.is_some(), "it is for listeners on a TCP port";
        Token: "token", |listener| listener.token.is_some(), "it is for otlp://, otlp-grpc:// and http://";
        SocketBuffer: "socket_buffer", |listener| listener.socket_buffer.is_some(), "it is for udp://";
        IdleTimeout: "idle_timeout", |listener| listener.idle_timeout.is_some(), "it is for listeners that have connections";
        MaxConnections: "max_connections", |listener| listener.max_connections.is_some(), "it is for listeners that have connections";
        MaxRequest: "max_request", |listener| listener.max_request.is_some(), "it is for otlp://, otlp-grpc://, http:// and fluent://";
    }
}

/// Writes its name, such as `tcp://0.0.0.0:514`. Records have this as their source.
impl fmt::Display for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", self.protocol.scheme(), self.address)
    }
}

/// Leaves out the token.
impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// What the senders to a [`Listener`] speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Lines or syslog.
    Tcp,
    /// Lines or syslog.
    Udp,
    /// OTLP/HTTP, in protobuf or JSON.
    Otlp,
    /// OTLP/gRPC.
    OtlpGrpc,
    /// JSON lines, arrays of JSON or plain lines, posted to any path.
    Http,
    /// The Forward protocol of Fluentd and Fluent Bit.
    Fluent,
    /// Lines or syslog, on a Unix stream socket.
    Unix,
    /// Syslog or lines, on a Unix datagram socket such as /dev/log.
    UnixDatagram,
}

impl Protocol {
    /// Every protocol, for the command line. This is not part of the API.
    #[doc(hidden)]
    pub const ALL: &[Self] =
        &[Self::Tcp, Self::Udp, Self::Otlp, Self::OtlpGrpc, Self::Http, Self::Fluent, Self::Unix, Self::UnixDatagram];

    /// What comes before `://` in a listener's name.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Otlp => "otlp",
            Self::OtlpGrpc => "otlp-grpc",
            Self::Http => "http",
            Self::Fluent => "fluent",
            Self::Unix => "unix",
            Self::UnixDatagram => "unixgram",
        }
    }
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

//! The listener seam: what a kind of listener gives, and the plan that is made of that.
//!
//! A kind is a [`ListenerKind`]. The shared code binds its port, accepts clients, speaks TLS, bounds their memory, and
//! spools and answers what they send. The kind only says what the bytes mean.

use super::InputSettings;
use crate::base::clock::nanoseconds;
use crate::base::error::Error;
use crate::config::{Listener, ListenerSetting, Protocol};
use crate::net::server::Refusal;
use crate::net::server::bodies::BodyPool;
use crate::net::server::port::{Address, Port};
use crate::net::tls;
use crate::record::framing::spool_line::{Extent, SpoolLines};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use subtle::ConstantTimeEq;
use ureq_proto::http::StatusCode;

/// Its records' JSON may be four times as large, and must fit a spooled line.
const LARGEST_REQUEST: usize = 128 << 20;

pub(crate) struct ListenerKind {
    /// The settings that it has a use for. The others are refused before `transport` is called.
    pub(crate) settings: &'static [ListenerSetting],
    pub(crate) transport: fn(&Listener, InputSettings) -> Result<Transport, Error>,
}

/// Turns the bytes of one connection into records and replies.
///
/// It runs on the watcher thread, so it does no I/O and nothing slow: what is slow goes into a [`Submission`]. Its input
/// is not trusted. What it makes of a stream must not depend on where the reads end.
pub(crate) trait Decoder: Send {
    /// Takes the next bytes. It is also called with none after each reply, since earlier bytes may hold more.
    ///
    /// Records that need no answer go straight to `lines`. After an error, [`Self::reply`] is called with it.
    fn handle_bytes(&mut self, bytes: &[u8], rules: &Rules, lines: &mut SpoolLines) -> Result<Decoded, Refusal>;

    /// Gives the reply to the last submission or error. `Ok` means that the records are safe.
    fn reply(&mut self, answer: Result<(), &Refusal>, wanted: AfterReply) -> (Vec<u8>, AfterReply);

    /// No more bytes will come. `extent` is whole if the sender has ended the stream itself.
    fn handle_end(&mut self, extent: Extent, lines: &mut SpoolLines);

    /// How many bytes it holds of unfinished records or requests.
    fn buffered(&self) -> usize;

    /// Frees those bytes, because other clients wait for the memory. It cuts the record short, or refuses the request.
    fn shed(&mut self, lines: &mut SpoolLines) -> Result<(), Refusal>;
}

/// What a decoder has made of the bytes so far.
pub(crate) enum Decoded {
    NeedsBytes,
    /// These bytes are sent at once, and decoding goes on.
    Interim(Vec<u8>),
    /// Nothing more is read from the client until this is answered.
    Submission(Box<dyn Submission>),
}

/// A whole request, whose sender waits to hear that its records are safe.
pub(crate) trait Submission: Send {
    /// How much memory it takes, in bytes.
    fn size(&self) -> usize;

    /// Whether its sender hears of a refusal, and sends it again. If not, it waits for room however long that takes.
    fn is_awaited(&self) -> bool;

    /// Adds its records to `lines`. This runs on the spool's thread. After an error, none of them is kept.
    fn decode(self: Box<Self>, lines: &mut SpoolLines, wall: i64) -> Result<(), Refusal>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterReply {
    KeepOpen,
    Close,
}

/// What a request must keep to, and the memory for its body. A reload may change this between two requests of one connection.
pub(crate) struct Rules {
    pub(crate) token: Option<String>,
    /// The size of the largest body, after decompression.
    pub(crate) max_request: usize,
    pub(crate) bodies: BodyPool,
}

impl Rules {
    /// Refuses a request unless one of its `authorization` headers has the token, if there is one.
    pub(crate) fn authorize<'a>(&self, mut credentials: impl Iterator<Item = &'a [u8]>) -> Result<(), Refusal> {
        let is_bearer = |credentials: &[u8], token: &str| {
            let Some((scheme, given)) = credentials.split_at_checked("bearer ".len()) else { return false };
            scheme.eq_ignore_ascii_case(b"bearer ") && given.trim_ascii().ct_eq(token.as_bytes()).into()
        };
        match &self.token {
            Some(token) if !credentials.any(|given| is_bearer(given, token)) => {
                Err(Refusal::new(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"))
            }
            _ => Ok(()),
        }
    }
}

/// The settings of a kind that takes requests on a TCP port. The last is for those that have headers.
pub(super) const REQUEST_SETTINGS: &[ListenerSetting] = &[
    ListenerSetting::TlsCert,
    ListenerSetting::TlsKey,
    ListenerSetting::TlsClientCa,
    ListenerSetting::IdleTimeout,
    ListenerSetting::MaxConnections,
    ListenerSetting::MaxRequest,
    ListenerSetting::Token,
];

pub(crate) enum Transport {
    Stream(Arc<StreamPlan>),
    Datagram(DatagramPlan),
}

/// Whether a kind tells its senders what became of their records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answers {
    /// A sender that is not read comes to wait.
    Never,
    /// A sender is read in any case, and may be told to come back later.
    EachSubmission,
}

pub(crate) struct StreamPlan {
    pub(super) new_decoder: Box<dyn Fn() -> Box<dyn Decoder> + Send + Sync>,
    pub(super) answers: Answers,
    pub(super) rules: Rules,
    pub(super) tls: Option<tls::Server>,
    pub(super) idle_timeout: i64,
    pub(super) max_connections: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct DatagramPlan {
    /// Adds the records of one datagram.
    pub(super) decode: fn(&[u8], &mut SpoolLines),
    pub(super) socket_buffer: Option<usize>,
}

impl Transport {
    /// A stream socket, with a decoder for each connection.
    pub(crate) fn stream<D: Decoder + 'static>(
        listener: &Listener,
        answers: Answers,
        new_decoder: impl Fn() -> D + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let plan = StreamPlan {
            new_decoder: Box::new(move || Box::new(new_decoder())),
            answers,
            rules: Rules {
                token: listener.token.clone(),
                max_request: listener.max_request.unwrap_or(32 << 20),
                bodies: BodyPool::default(),
            },
            tls: tls_server(listener)?,
            idle_timeout: nanoseconds(listener.idle_timeout.unwrap_or(Duration::from_secs(300))),
            max_connections: listener.max_connections.unwrap_or(1024),
        };
        let (setting, reason) = if plan.rules.token.as_deref() == Some("") {
            (ListenerSetting::Token, "it is empty")
        } else if plan.idle_timeout == 0 {
            (ListenerSetting::IdleTimeout, "must be more than 0")
        } else if plan.max_connections == 0 {
            (ListenerSetting::MaxConnections, "must be at least 1")
        } else if !(1..=LARGEST_REQUEST).contains(&plan.rules.max_request) {
            (ListenerSetting::MaxRequest, "must be from 1 byte to 128 MiB")
        } else {
            return Ok(Self::Stream(Arc::new(plan)));
        };
        Err(Error::invalid(setting.field(), reason))
    }

    /// A socket of datagrams.
    pub(crate) fn datagram(listener: &Listener, decode: fn(&[u8], &mut SpoolLines)) -> Result<Self, Error> {
        if listener.socket_buffer.is_some_and(|size| size > 1 << 30) {
            return Err(Error::invalid(ListenerSetting::SocketBuffer.field(), "must be at most 1 GiB"));
        }
        Ok(Self::Datagram(DatagramPlan { decode, socket_buffer: listener.socket_buffer }))
    }
}

/// A listener's description, checked and compiled.
pub(crate) struct ListenerPlan {
    /// Its name, such as `tcp://0.0.0.0:514`, which names its spool too.
    pub(crate) name: String,
    address: Address,
    pub(super) transport: Transport,
}

impl ListenerPlan {
    pub(super) fn new(listener: &Listener, transport: Transport) -> Result<Self, Error> {
        let address = match listener.protocol {
            Protocol::Unix | Protocol::UnixDatagram => socket_path(&listener.address),
            _ => resolve(&listener.address).map(Address::Network),
        };
        let address = address.map_err(|reason| Error::invalid("inputs", format!("{listener}: {reason}")))?;
        Ok(Self { name: listener.to_string(), address, transport })
    }

    pub(crate) fn has_connections(&self) -> bool {
        matches!(self.transport, Transport::Stream(_))
    }

    pub(crate) fn bind(&self) -> io::Result<Port> {
        match self.transport {
            Transport::Stream(_) => Port::bind_stream(&self.address),
            Transport::Datagram(_) => Port::bind_datagram(&self.address),
        }
    }
}

fn resolve(address: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = address.trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = address.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT, or a port alone"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

fn socket_path(path: &str) -> Result<Address, String> {
    match std::os::unix::net::SocketAddr::from_pathname(path) {
        Ok(_) if !path.is_empty() => Ok(Address::Path(path.into())),
        _ => Err("write the socket's path, of about 100 bytes at most, as in unixgram:///dev/log".to_owned()),
    }
}

fn tls_server(listener: &Listener) -> Result<Option<tls::Server>, Error> {
    let stray = match (&listener.tls_cert, &listener.tls_key, &listener.tls_client_ca) {
        (Some(chain_path), ..) => {
            let protocol = (listener.protocol == Protocol::OtlpGrpc).then_some("h2");
            return tls::Server::new(chain_path, listener, protocol).map(Some);
        }
        (None, None, None) => return Ok(None),
        (None, Some(_), _) => ListenerSetting::TlsKey,
        (None, None, Some(_)) => ListenerSetting::TlsClientCa,
    };
    Err(Error::invalid(stray.field(), "the listener has no certificate"))
}

//! OTLP over gRPC: the call, and what its status means.

use super::reply::PartialSuccess;
use crate::base::compression::codec::Codec;
use crate::base::compression::coding::Coding;
use crate::base::fs::OwnFile;
use crate::net::client::http2::{Exchange, Session};
use crate::net::client::remote::{Remote, USER_AGENT};
use crate::net::client::socket::{Dialer, Socket};
use crate::output::kind::{Endpoint, Request, RequestSender};
use crate::output::verdict::{Reason, Verdict, names_a_size};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::parse::Certainty;
use lograil_kernel::protobuf::{number, repeated, single};
use percent_encoding::percent_decode;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

const METHOD: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";
/// Frames are gathered into writes of this size, which stay in the cache.
const WRITE_BYTES: usize = 128 << 10;
const MAX_RESPONSE_BYTES: u64 = 64 << 10;

pub(crate) struct Grpc {
    remote: Arc<Remote>,
    dialer: Dialer,
    headers: Vec<(String, Vec<u8>)>,
    compresses: bool,
}

impl Grpc {
    pub(crate) fn new(remote: Arc<Remote>, codec: Codec) -> Self {
        let timeout = format!("{}m", remote.timeout.as_millis().max(1));
        let own = [
            (":method", "POST"),
            (":scheme", remote.scheme),
            (":authority", &remote.authority),
            (":path", METHOD),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            ("grpc-timeout", &timeout),
            ("user-agent", USER_AGENT),
        ];
        let own = own.into_iter().chain(codec.encoding().map(|encoding| ("grpc-encoding", encoding)));
        let own = own
            .filter(|(name, _)| !remote.headers.contains_key(*name))
            .map(|(name, value)| (name.to_owned(), value.into()));
        let headers =
            own.chain(remote.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().into()))).collect();
        Self {
            dialer: Dialer::new(&remote, remote.web_port(), Some("h2")),
            remote,
            headers,
            compresses: codec.encoding().is_some(),
        }
    }

    fn call(&self, kept: &mut Option<GrpcConnection>, request: Request<'_>) -> io::Result<Verdict> {
        let message = request.wire;
        let mut prefix = [u8::from(self.compresses); 5];
        prefix[1..].copy_from_slice(&(message.len() as u32).to_be_bytes());
        let reused = kept.take().and_then(GrpcConnection::if_usable);
        let is_reused = reused.is_some();
        let mut connection = reused.map_or_else(|| self.dialer.connect().and_then(GrpcConnection::new), Ok)?;
        let mut exchange = connection.session.request(&self.headers, [&prefix, message])?;
        let result = connection.complete(&mut exchange, Instant::now() + self.remote.timeout);
        // Servers retire connections as a matter of course.
        if is_reused && exchange.was_refused() {
            return self.call(kept, request);
        }
        if !exchange.is_answered {
            result?;
            let code = exchange.closed_with.unwrap_or_default();
            return Ok(Verdict::retry(format!("the server ended the call with HTTP/2 error {code}")));
        }
        // An early answer leaves the stream open, with part of the request unsent.
        *kept = (result.is_ok() && exchange.closed_with.is_some()).then_some(connection);
        Ok(self.judge(exchange, request.records))
    }

    fn judge(&self, exchange: Exchange<'_>, records: usize) -> Verdict {
        let code = |name| str::from_utf8(exchange.header(name)?).ok()?.parse::<u16>().ok();
        let Some(status) = code("grpc-status") else {
            let status = code(":status").unwrap_or_default();
            let reason = Reason::from(format!("HTTP {status} with no gRPC status"));
            return match status {
                413 => Verdict::TooLarge { reason },
                429 => Verdict::Throttled { reason, after: None },
                _ => Verdict::retry(reason),
            };
        };
        let message =
            self.remote.quote(percent_decode(exchange.header("grpc-message").unwrap_or_default()).collect::<Vec<_>>());
        let reason = Reason { summary: format!("gRPC status {status}"), server_message: message.clone() };
        let after = retry_delay(&exchange);
        match status {
            0 => match response(exchange.body)
                .and_then(|response| PartialSuccess::from_protobuf(&response, Certainty::Declared))
            {
                Some(response) => response.verdict(records, &self.remote),
                None => Verdict::retry("gRPC status 0, but the message is not an OTLP response".to_owned()),
            },
            // Credentials get mended, and then the records are wanted. The reply may well quote them.
            7 | 16 => Verdict::retry(format!("gRPC status {status}: the credentials were refused")),
            // Only the words tell a size limit from the other causes of a status.
            _ if names_a_size(&message) => Verdict::TooLarge { reason },
            3 => Verdict::Refused { reason },
            8 => Verdict::Throttled { reason, after },
            _ => Verdict::Retry { reason, after },
        }
    }
}

impl Endpoint for Grpc {
    fn sender(&self) -> RequestSender<'_> {
        let mut kept = None;
        Box::new(move |request| self.call(&mut kept, request).unwrap_or_else(|error| Verdict::retry(error.to_string())))
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn reopen(&self) {}

    fn interrupt(&self) {
        self.dialer.interrupt();
    }
}

struct GrpcConnection {
    socket: Socket,
    session: Session,
    frames: Buffer,
}

impl GrpcConnection {
    fn new(socket: Socket) -> io::Result<Self> {
        Ok(Self { socket, session: Session::new()?, frames: Buffer::default() })
    }

    /// Takes in what came while it was idle, which may be a GOAWAY or the end.
    fn if_usable(mut self) -> Option<Self> {
        let mut none = Exchange::default();
        self.receive(&mut none, Duration::ZERO).and_then(|()| self.receive(&mut none, Duration::ZERO)).ok()?;
        self.session.takes_requests().then_some(self)
    }

    fn complete(&mut self, exchange: &mut Exchange<'_>, deadline: Instant) -> io::Result<()> {
        while !exchange.is_answered && exchange.closed_with.is_none() {
            let left = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
            self.frames.clear();
            while self.frames.len() < WRITE_BYTES && self.session.next_frame(exchange, &mut self.frames)? {}
            if !self.frames.is_empty() {
                // A server that hangs up on a request may have said why.
                self.socket.write_all(&self.frames).inspect_err(|_| _ = self.receive(exchange, Duration::ZERO))?;
            } else if self.session.is_over() {
                return Err(io::Error::other("the HTTP/2 session ended; is this a gRPC port?"));
            } else if exchange.closed_with.is_none() {
                self.receive(exchange, left)?;
            }
        }
        Ok(())
    }

    fn receive(&mut self, exchange: &mut Exchange<'_>, patience: Duration) -> io::Result<()> {
        let mut bytes = [0; 4096];
        let len = self.socket.read(&mut bytes, patience)?;
        self.session.receive(exchange, &bytes[..len])
    }
}

/// The message in a reply's body. Servers tend to compress it as the request was.
fn response(mut body: Vec<u8>) -> Option<Vec<u8>> {
    let message = body.split_off(body.len().min(5));
    if body.first() != Some(&1) {
        return Some(message);
    }
    let mut plain = Vec::new();
    Coding::detect(&message)?
        .decode(Cursor::new(message))
        .ok()?
        .take(MAX_RESPONSE_BYTES)
        .read_to_end(&mut plain)
        .ok()?;
    Some(plain)
}

/// Reads the delay from the `RetryInfo` among the details of a `google.rpc.Status`.
fn retry_delay(exchange: &Exchange<'_>) -> Option<Duration> {
    let details = str::from_utf8(exchange.header("grpc-status-details-bin")?).ok()?;
    let status = BASE64_STANDARD_NO_PAD.decode(details.trim_end_matches('=')).ok()?;
    let info = repeated(&status, 3).find(|detail| single(detail, 1).ends_with(b"google.rpc.RetryInfo"))?;
    let delay = single(single(info, 2), 1);
    Some(Duration::from_secs(number(delay, 1)).saturating_add(Duration::from_nanos(number(delay, 2))))
}

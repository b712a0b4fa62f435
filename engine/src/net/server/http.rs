//! The server's side of one HTTP/1.1 connection, on `ureq-proto`: a state machine with no I/O.
//!
//! Listeners and the diagnostics server both use it. For each request, [`HttpServer::handle_bytes`] gives its head.
//! The caller then either responds at once, or calls `accept_body` and responds once that has come.

use super::Refusal;
use super::bodies::{BodyBytes, BodyPool};
use ureq_proto::http::{HeaderValue, Request, Response, StatusCode, Version, header};
use ureq_proto::server::state::{ProvideResponse, RecvBody, RecvRequest};
use ureq_proto::server::{RecvRequestResult, Reply, SendResponseResult};

const MAX_HEAD: usize = 16 << 10;
/// The heads of lograil's own responses are far shorter.
const MAX_RESPONSE_HEAD: usize = 2 << 10;

/// What the bytes of a connection have come to.
pub enum HttpEvent {
    /// More bytes are needed.
    Incomplete,
    /// A request has begun.
    Head(Box<Request<()>>),
    /// This is the whole body of the request whose head came last.
    Body(BodyBytes),
}

enum Exchange {
    /// Between requests. A connection that can't be parsed ends in this state too.
    AwaitingHead,
    /// The caller has the head, and has yet to say whether it wants the body.
    HeadGiven(RecvRequestResult),
    ReadingBody {
        reply: Reply<RecvBody>,
        body: BodyBytes,
        limit: usize,
    },
    AwaitingResponse(Reply<ProvideResponse>),
}

/// One connection.
pub struct HttpServer {
    unparsed: Vec<u8>,
    exchange: Exchange,
    must_close: bool,
}

impl Default for HttpServer {
    fn default() -> Self {
        Self { unparsed: Vec::new(), exchange: Exchange::AwaitingHead, must_close: false }
    }
}

impl HttpServer {
    /// Takes the next bytes, which may be none: those of an earlier call may hold a further event.
    /// After an error, respond and close the connection.
    pub fn handle_bytes(&mut self, bytes: &[u8]) -> Result<HttpEvent, Refusal> {
        let mut held = std::mem::take(&mut self.unparsed);
        let mut rest = if held.is_empty() {
            bytes
        } else {
            held.extend_from_slice(bytes);
            &held
        };
        let event = self.advance(&mut rest).and_then(|event| match event {
            HttpEvent::Incomplete if rest.len() > MAX_HEAD => Err(head_too_long()),
            event => Ok(event),
        });
        match event {
            Ok(_) => self.unparsed = rest.to_vec(),
            Err(_) => self.give_up(),
        }
        event
    }

    /// Asks for the body of the request whose head came last, if that has at most `limit` bytes.
    /// Gives what to send to a client that waits for leave to send it.
    pub(crate) fn accept_body(&mut self, limit: usize, pool: &BodyPool) -> Result<Vec<u8>, Refusal> {
        let mut interim = vec![0; MAX_RESPONSE_HEAD];
        let (len, reply) = match std::mem::replace(&mut self.exchange, Exchange::AwaitingHead) {
            Exchange::HeadGiven(RecvRequestResult::Send100(reply)) => reply.accept(&mut interim).map_err(not_http)?,
            Exchange::HeadGiven(RecvRequestResult::RecvBody(reply)) => (0, reply),
            without_body => {
                self.exchange = without_body;
                return Ok(Vec::new());
            }
        };
        let is_too_large = reply.remaining().is_some_and(|len| len > limit as u64);
        let body = pool.take(reply.remaining().map_or(0, |len| len.min(limit as u64) as usize));
        self.exchange = Exchange::ReadingBody { reply, body, limit };
        interim.truncate(len);
        if is_too_large { Err(Refusal::body_over(limit)) } else { Ok(interim) }
    }

    /// Gives the bytes of the response to the request that is under way.
    pub fn respond(&mut self, mut head: Response<()>, body: &[u8]) -> Vec<u8> {
        let reply = match std::mem::replace(&mut self.exchange, Exchange::AwaitingHead) {
            Exchange::AwaitingResponse(reply) | Exchange::HeadGiven(RecvRequestResult::ProvideResponse(reply)) => reply,
            unread => {
                self.give_up();
                match unread {
                    Exchange::HeadGiven(RecvRequestResult::Send100(reply)) => reply.reject(),
                    Exchange::HeadGiven(RecvRequestResult::RecvBody(reply)) | Exchange::ReadingBody { reply, .. } => {
                        reply.abandon()
                    }
                    _ => reply_to_no_request(),
                }
            }
        };
        head.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
        if self.must_close {
            head.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        self.encode(reply, head, body).expect("lograil makes valid responses, each with a length")
    }

    /// Makes the next response the last, and drops whatever has been read of a request.
    pub fn give_up(&mut self) {
        self.unparsed = Vec::new();
        if let Exchange::ReadingBody { body, .. } = &mut self.exchange {
            *body = BodyBytes::default();
        }
        self.must_close = true;
    }

    /// Whether the last response, or else the next, ends the connection.
    pub fn must_close(&self) -> bool {
        self.must_close
    }

    /// How many bytes it holds of requests that are not complete.
    pub fn buffered(&self) -> usize {
        self.unparsed.len() + if let Exchange::ReadingBody { body, .. } = &self.exchange { body.len() } else { 0 }
    }

    fn advance(&mut self, rest: &mut &[u8]) -> Result<HttpEvent, Refusal> {
        match &mut self.exchange {
            Exchange::AwaitingHead => return self.read_head(rest),
            Exchange::ReadingBody { reply, body, limit } => {
                read_body(reply, rest, body)?;
                if body.len() > *limit {
                    return Err(Refusal::body_over(*limit));
                }
                if !reply.is_ended() {
                    return Ok(HttpEvent::Incomplete);
                }
            }
            Exchange::HeadGiven(RecvRequestResult::ProvideResponse(_)) => {}
            Exchange::HeadGiven(_) | Exchange::AwaitingResponse(_) => return Ok(HttpEvent::Incomplete),
        }
        let (reply, body) = match std::mem::replace(&mut self.exchange, Exchange::AwaitingHead) {
            Exchange::ReadingBody { reply, body, .. } => (reply.proceed().map_err(not_http)?, body),
            Exchange::HeadGiven(RecvRequestResult::ProvideResponse(reply)) => (reply, BodyBytes::default()),
            _ => unreachable!("every other state has returned above"),
        };
        self.exchange = Exchange::AwaitingResponse(reply);
        Ok(HttpEvent::Body(body))
    }

    fn read_head(&mut self, rest: &mut &[u8]) -> Result<HttpEvent, Refusal> {
        let mut reply = Reply::<RecvRequest>::new().map_err(not_http)?;
        let (len, head) = reply.try_request(&rest[..rest.len().min(MAX_HEAD)]).map_err(not_http)?;
        let Some((head, next)) = head.zip(reply.proceed()) else { return Ok(HttpEvent::Incomplete) };
        *rest = &rest[len..];
        let asks_to_close = |value: &HeaderValue| value.as_bytes().eq_ignore_ascii_case(b"close");
        self.must_close |= head.headers().get(header::CONNECTION).is_some_and(asks_to_close);
        // Such a client keeps a connection only if the response says so, and otherwise waits for it to close.
        self.must_close |= head.version() == Version::HTTP_10;
        self.exchange = Exchange::HeadGiven(next);
        Ok(HttpEvent::Head(Box::new(head)))
    }

    fn encode(
        &mut self,
        reply: Reply<ProvideResponse>,
        head: Response<()>,
        body: &[u8],
    ) -> Result<Vec<u8>, ureq_proto::Error> {
        let (mut reply, mut bytes, mut len) = (reply.provide(head)?, vec![0; MAX_RESPONSE_HEAD], 0);
        while !reply.is_finished() {
            len += reply.write(&mut bytes[len..])?;
        }
        bytes.truncate(len);
        // The response to HEAD has no body.
        let done = match reply.proceed() {
            SendResponseResult::Cleanup(done) => done,
            SendResponseResult::SendBody(mut reply) => {
                reply.consume_direct_write(body.len())?;
                bytes.extend_from_slice(body);
                reply.proceed()
            }
        };
        self.must_close |= done.must_close_connection();
        Ok(bytes)
    }
}

/// Moves what `rest` holds of the body to `body`.
fn read_body(reply: &mut Reply<RecvBody>, rest: &mut &[u8], body: &mut Vec<u8>) -> Result<(), Refusal> {
    let malformed = |error| Refusal::malformed(format!("a chunk is malformed: {error}"));
    if let Some(remaining) = reply.remaining() {
        let (own, later) = rest.split_at(remaining.min(rest.len() as u64) as usize);
        body.extend_from_slice(own);
        *rest = later;
        return reply.consume_direct_read(own.len()).map_err(malformed);
    }
    let mut filled = body.len();
    body.resize(filled + rest.len(), 0);
    while let (used @ 1.., len) = reply.read(rest, &mut body[filled..]).map_err(malformed)? {
        *rest = &rest[used..];
        filled += len;
    }
    body.truncate(filled);
    Ok(())
}

/// The library responds only to requests, so bytes that are none are answered as if they had been this one.
fn reply_to_no_request() -> Reply<ProvideResponse> {
    let mut reply = Reply::<RecvRequest>::new().expect("a new exchange has nothing that could fail");
    match reply.try_request(b"GET / HTTP/1.1\r\n\r\n").ok().and_then(|_| reply.proceed()) {
        Some(RecvRequestResult::ProvideResponse(reply)) => reply,
        _ => unreachable!("that is a whole request with no body"),
    }
}

fn not_http(error: ureq_proto::Error) -> Refusal {
    Refusal::malformed(format!("not HTTP/1.1: {error}"))
}

fn head_too_long() -> Refusal {
    Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are too long")
}

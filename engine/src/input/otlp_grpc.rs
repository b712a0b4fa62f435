//! `otlp-grpc://`: OTLP/gRPC. A client's calls come side by side, and are answered one at a time in the order of their ends.

use super::body::{Body, ContentEncoding};
use super::decoder::{AfterReply, Answers, Decoded, Decoder, ListenerKind, REQUEST_SETTINGS, Rules, Transport};
use super::otlp::{Export, Syntax};
use crate::net::server::Refusal;
use crate::net::server::bodies::{BodyBytes, BodyPool};
use crate::net::server::http2::{Http2Server, Response, StreamEvent};
use crate::record::framing::spool_line::{Extent, SpoolLines};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use std::collections::{HashMap, VecDeque};
use ureq_proto::http::StatusCode;

const METHOD: &[u8] = b"/opentelemetry.proto.collector.logs.v1.LogsService/Export";
/// A message starts with whether it is compressed, and its length.
const PREFIX_LEN: usize = 5;
/// No header that lograil looks at is longer.
const LONGEST_HEADER: usize = 8 << 10;

pub(super) static OVER_GRPC: ListenerKind = ListenerKind {
    settings: REQUEST_SETTINGS,
    transport: |listener, _| Transport::stream(listener, Answers::EachSubmission, GrpcDecoder::default),
};

#[derive(Default)]
struct Call {
    path: Vec<u8>,
    encoding: Vec<u8>,
    authorization: Vec<u8>,
    prefix: Vec<u8>,
    message: BodyBytes,
    /// It has been refused, or has ended. Whatever more comes is dropped.
    is_settled: bool,
}

/// The calls of one connection.
#[derive(Default)]
struct Calls {
    open: HashMap<i32, Call>,
    /// These have yet to be submitted or refused, each by its stream.
    settled: VecDeque<(i32, Result<Body, Refusal>)>,
}

#[derive(Default)]
pub(crate) struct GrpcDecoder {
    /// There is none before the first bytes, or after a failure of the whole connection.
    server: Option<Http2Server>,
    calls: Calls,
    /// The stream that the next reply is for.
    answering: Option<i32>,
}

impl Calls {
    fn buffered(&self) -> usize {
        let settled = self.settled.iter().flat_map(|(_, body)| body).map(|body| body.bytes.len());
        self.open.values().map(|call| call.message.len()).chain(settled).sum()
    }

    /// With no `rules`, the client is not being read, and a stream can only close.
    fn handle_event(&mut self, stream: i32, event: StreamEvent<'_>, rules: Option<&Rules>) {
        let (Some(rules), false) = (rules, matches!(event, StreamEvent::Closed)) else {
            self.open.remove(&stream);
            return self.settled.retain(|(settled, _)| *settled != stream);
        };
        let is_crowded = matches!(event, StreamEvent::Data(_)) && self.buffered() > 2 * rules.max_request;
        let call = self.open.entry(stream).or_default();
        let outcome = match event {
            _ if call.is_settled => return,
            StreamEvent::Header { name, value } => {
                let kept = match name {
                    b":path" => &mut call.path,
                    b"grpc-encoding" => &mut call.encoding,
                    b"authorization" => &mut call.authorization,
                    _ => return,
                };
                return value[..value.len().min(LONGEST_HEADER)].clone_into(kept);
            }
            StreamEvent::EndOfHeaders => call.check_head(rules).err().map(Err),
            StreamEvent::Data(_) if is_crowded => {
                Some(Err(Refusal::later("the connection has too many large calls at once")))
            }
            StreamEvent::Data(bytes) => {
                call.add(bytes, &rules.bodies);
                let len = call.announced_len().unwrap_or(0).max(call.message.len());
                (len > rules.max_request).then(|| Err(Refusal::body_over(rules.max_request)))
            }
            StreamEvent::EndOfRequest => Some(call.take_body(rules)),
            StreamEvent::Closed => None,
        };
        if let Some(outcome) = outcome {
            *call = Call { is_settled: true, ..Call::default() };
            self.settled.push_back((stream, outcome));
        }
    }
}

impl Call {
    fn check_head(&self, rules: &Rules) -> Result<(), Refusal> {
        rules.authorize([&self.authorization[..]].into_iter())?;
        if self.path != METHOD {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "this server has only the logs service"));
        }
        ContentEncoding::named(&self.encoding).map(drop)
    }

    fn add(&mut self, bytes: &[u8], pool: &BodyPool) {
        let (of_prefix, of_message) = bytes.split_at(bytes.len().min(PREFIX_LEN - self.prefix.len()));
        self.prefix.extend_from_slice(of_prefix);
        // No room is reserved for the announced length, since one connection may announce many.
        if self.message.capacity() == 0 {
            self.message = pool.take(0);
        }
        self.message.extend_from_slice(of_message);
    }

    /// The length of its message, if the prefix has come.
    fn announced_len(&self) -> Option<usize> {
        self.prefix.first_chunk::<PREFIX_LEN>().map(|&[_, len @ ..]| u32::from_be_bytes(len) as usize)
    }

    fn take_body(&mut self, rules: &Rules) -> Result<Body, Refusal> {
        if self.announced_len() != Some(self.message.len()) {
            return Err(Refusal::malformed("the call does not have one whole message"));
        }
        let encoding =
            if self.prefix[0] == 0 { ContentEncoding::Identity } else { ContentEncoding::named(&self.encoding)? };
        Ok(Body { bytes: std::mem::take(&mut self.message), encoding, max_len: rules.max_request })
    }
}

fn response(answer: Result<(), &Refusal>) -> Response {
    let headers = [(":status", "200"), ("content-type", "application/grpc"), ("grpc-accept-encoding", "gzip,zstd")];
    let mut headers = Vec::from(headers.map(|(name, value)| (name, value.to_owned())));
    let Err(refusal) = answer else {
        return Response { headers, rest: Some((&[0; PREFIX_LEN], vec![("grpc-status", "0".to_owned())])) };
    };
    let code = match refusal.status {
        StatusCode::PAYLOAD_TOO_LARGE => "8", // RESOURCE_EXHAUSTED
        StatusCode::NOT_FOUND | StatusCode::UNSUPPORTED_MEDIA_TYPE => "12", // UNIMPLEMENTED
        StatusCode::SERVICE_UNAVAILABLE => "14", // UNAVAILABLE
        StatusCode::UNAUTHORIZED => "16",     // UNAUTHENTICATED
        _ => "3",                             // INVALID_ARGUMENT
    };
    let message = utf8_percent_encode(&refusal.reason, const { &CONTROLS.add(b'%') }).to_string();
    headers.extend([("grpc-status", code.to_owned()), ("grpc-message", message)]);
    Response { headers, rest: None }
}

impl GrpcDecoder {
    /// Drops the connection and all its calls. The client sends again those that had no answer.
    fn give_up(&mut self, refusal: Refusal) -> Refusal {
        *self = Self::default();
        refusal
    }
}

impl Decoder for GrpcDecoder {
    fn handle_bytes(&mut self, bytes: &[u8], rules: &Rules, _: &mut SpoolLines) -> Result<Decoded, Refusal> {
        let server = match &mut self.server {
            Some(server) => server,
            none => none.insert(Http2Server::new().map_err(|_| Refusal::later("there is no memory for a connection"))?),
        };
        match server.exchange(bytes, |stream, event| self.calls.handle_event(stream, event, Some(rules))) {
            Ok(frames) if !frames.is_empty() => return Ok(Decoded::Interim(frames)),
            Ok(_) => {}
            Err(error) => return Err(self.give_up(Refusal::malformed(format!("not gRPC: {error}")))),
        }
        let Some((stream, body)) = self.calls.settled.pop_front() else { return Ok(Decoded::NeedsBytes) };
        self.answering = Some(stream);
        Ok(Decoded::Submission(Box::new(Export { body: body?, syntax: Syntax::Protobuf })))
    }

    fn reply(&mut self, answer: Result<(), &Refusal>, wanted: AfterReply) -> (Vec<u8>, AfterReply) {
        let Some((server, stream)) = self.server.as_mut().zip(self.answering.take()) else {
            return (Vec::new(), AfterReply::Close);
        };
        let mut exchange = |server: &mut Http2Server| {
            server.exchange(&[], |stream, event| self.calls.handle_event(stream, event, None))
        };
        let Ok(mut frames) = server.respond(stream, response(answer)).and_then(|()| exchange(server)) else {
            return (Vec::new(), AfterReply::Close);
        };
        if wanted == AfterReply::Close {
            server.go_away(stream);
            frames.extend(exchange(server).unwrap_or_default());
        }
        (frames, wanted)
    }

    /// An unfinished call was never answered, so its sender will make it again.
    fn handle_end(&mut self, _: Extent, _: &mut SpoolLines) {}

    fn buffered(&self) -> usize {
        self.calls.buffered()
    }

    fn shed(&mut self, _: &mut SpoolLines) -> Result<(), Refusal> {
        Err(self.give_up(Refusal::later("the call came too slowly while others waited for memory")))
    }
}

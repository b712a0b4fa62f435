//! `otlp://`: OTLP/HTTP, in protobuf or JSON.

use super::decoder::{AfterReply, Answers, Decoded, Decoder, ListenerKind, Rules, Submission, Transport};
use crate::base::compression::zstd;
use crate::config::ListenerSetting;
use crate::net::otlp::{from_json, to_lines};
use crate::net::server::Refusal;
use crate::net::server::http::{HttpEvent, HttpServer};
use crate::record::framing::spool_line::{Extent, SpoolLines};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::classify::Backend;
use lograil_kernel::protobuf;
use std::io::Read;
use subtle::ConstantTimeEq;
use ureq_proto::http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};

const PATH: &str = "/v1/logs";
/// Each line repeats its resource, so a small request could otherwise make lines without bound.
const MAX_GROWTH: usize = 4;
const MIN_LINES_LIMIT: usize = 16 << 20;
/// Twice this is within the depth that the JSON scanner takes.
const MAX_NESTING: u32 = 60;
/// Scanning takes 24 bytes for each value, and OTLP's own JSON spends more than this on one.
const BYTES_PER_VALUE: usize = 6;

pub(super) static OVER_HTTP: ListenerKind = ListenerKind {
    settings: &[
        ListenerSetting::TlsCert,
        ListenerSetting::TlsKey,
        ListenerSetting::TlsClientCa,
        ListenerSetting::Token,
        ListenerSetting::IdleTimeout,
        ListenerSetting::MaxConnections,
        ListenerSetting::MaxRequest,
    ],
    transport: |listener, settings| {
        Transport::stream(listener, Answers::EachSubmission, move || OtlpDecoder::new(settings.backend))
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Protobuf,
    Json,
}

#[derive(Clone, Copy)]
enum ContentEncoding {
    Identity,
    Gzip,
    Zstd,
}

pub(crate) struct OtlpDecoder {
    server: HttpServer,
    /// These two are those of the last request. Its reply is in the same syntax.
    syntax: Syntax,
    encoding: ContentEncoding,
    backend: Backend,
}

impl OtlpDecoder {
    pub(crate) fn new(backend: Backend) -> Self {
        Self { server: HttpServer::default(), syntax: Syntax::Json, encoding: ContentEncoding::Identity, backend }
    }

    fn check_head(&mut self, head: &Request<()>, rules: &Rules) -> Result<(), Refusal> {
        let word = |name: HeaderName| {
            let value = head.headers().get(name).map(HeaderValue::as_bytes).unwrap_or_default();
            value.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii().to_ascii_lowercase()
        };
        let syntax = match &word(header::CONTENT_TYPE)[..] {
            b"application/x-protobuf" | b"application/protobuf" => Some(Syntax::Protobuf),
            b"application/json" => Some(Syntax::Json),
            _ => None,
        };
        self.syntax = syntax.unwrap_or(Syntax::Json);
        let mut credentials = head.headers().get_all(header::AUTHORIZATION).iter();
        if rules.token.as_ref().is_some_and(|token| !credentials.any(|given| is_bearer_of(given.as_bytes(), token))) {
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"));
        }
        if head.uri().path() != PATH {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("logs go to {PATH}")));
        }
        if head.method() != Method::POST {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "logs are sent with POST"));
        }
        let unsupported = |reason| Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
        if syntax.is_none() {
            return unsupported("the content type must be application/x-protobuf or application/json");
        }
        self.encoding = match &word(header::CONTENT_ENCODING)[..] {
            b"" | b"identity" => ContentEncoding::Identity,
            b"gzip" | b"x-gzip" => ContentEncoding::Gzip,
            b"zstd" => ContentEncoding::Zstd,
            _ => return unsupported("the content encoding must be gzip or zstd"),
        };
        // Such a request would pass for an empty one, and its sender would take its records for delivered.
        if ![header::CONTENT_LENGTH, header::TRANSFER_ENCODING].iter().any(|name| head.headers().contains_key(name)) {
            return Err(Refusal::new(StatusCode::LENGTH_REQUIRED, "the body needs a length, or chunks"));
        }
        Ok(())
    }
}

impl Decoder for OtlpDecoder {
    fn handle_bytes(&mut self, bytes: &[u8], rules: &Rules, _: &mut SpoolLines) -> Result<Decoded, Refusal> {
        Ok(match self.server.handle_bytes(bytes)? {
            HttpEvent::Incomplete => Decoded::NeedsBytes,
            HttpEvent::Head(head) => {
                let accepted = self.check_head(&head, rules).and_then(|()| self.server.accept_body(rules.max_request));
                Decoded::Interim(accepted.inspect_err(|_| self.server.give_up())?)
            }
            HttpEvent::Body(bytes) => {
                let Self { syntax, encoding, backend, .. } = *self;
                Decoded::Submission(Box::new(Export { bytes, syntax, encoding, backend, max_len: rules.max_request }))
            }
        })
    }

    fn reply(&mut self, answer: Result<(), &Refusal>, wanted: AfterReply) -> (Vec<u8>, AfterReply) {
        let mut body = Buffer::default();
        match (self.syntax, answer) {
            (Syntax::Protobuf, Ok(())) => {}
            (Syntax::Protobuf, Err(refusal)) => protobuf::bytes(&mut body, 2, refusal.reason.as_bytes()),
            (Syntax::Json, Ok(())) => body.extend(b"{}"),
            (Syntax::Json, Err(refusal)) => {
                body.extend(serde_json::json!({ "message": refusal.reason }).to_string().as_bytes());
            }
        }
        let mut head = Response::new(());
        *head.status_mut() = answer.err().map_or(StatusCode::OK, |refusal| refusal.status);
        let content_type = if self.syntax == Syntax::Json { "application/json" } else { "application/x-protobuf" };
        let advice = match head.status() {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "POST")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        for (name, value) in advice.into_iter().chain([(header::CONTENT_TYPE, content_type)]) {
            head.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        if wanted == AfterReply::Close {
            self.server.give_up();
        }
        let reply = self.server.respond(head, &body);
        (reply, if self.server.must_close() { AfterReply::Close } else { AfterReply::KeepOpen })
    }

    /// An unfinished request was never answered, so its sender will send it again.
    fn handle_end(&mut self, _: Extent, _: &mut SpoolLines) {}

    fn buffered(&self) -> usize {
        self.server.buffered()
    }

    fn shed(&mut self, _: &mut SpoolLines) -> Result<(), Refusal> {
        self.server.give_up();
        Err(Refusal::later("the request came too slowly while others waited for memory"))
    }
}

fn is_bearer_of(credentials: &[u8], token: &str) -> bool {
    let Some((scheme, given)) = credentials.split_at_checked("bearer ".len()) else { return false };
    scheme.eq_ignore_ascii_case(b"bearer ") && given.trim_ascii().ct_eq(token.as_bytes()).into()
}

/// The body of an `ExportLogsServiceRequest`.
struct Export {
    bytes: Vec<u8>,
    syntax: Syntax,
    encoding: ContentEncoding,
    backend: Backend,
    /// The limit of its size after decompression.
    max_len: usize,
}

impl Export {
    /// Stops as soon as the limit is passed.
    fn inflate(self) -> Result<Vec<u8>, Refusal> {
        let broken = |error| Refusal::malformed(format!("the body can't be decompressed: {error}"));
        let decoder: Box<dyn Read> = match self.encoding {
            ContentEncoding::Identity => return Ok(self.bytes),
            ContentEncoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&self.bytes[..])),
            ContentEncoding::Zstd => Box::new(zstd::decoder(&self.bytes[..]).map_err(broken)?),
        };
        let mut plain = Vec::new();
        let len = decoder.take(self.max_len as u64 + 1).read_to_end(&mut plain).map_err(broken)?;
        if len > self.max_len { Err(Refusal::body_over(self.max_len)) } else { Ok(plain) }
    }
}

impl Submission for Export {
    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn decode(self: Box<Self>, lines: &mut SpoolLines, wall: i64) -> Result<(), Refusal> {
        let Self { syntax, backend, max_len, .. } = *self;
        let mut request = self.inflate()?;
        if syntax == Syntax::Json {
            let most = max_len.max(MIN_LINES_LIMIT) / BYTES_PER_VALUE;
            if memchr::memchr3_iter(b',', b'[', b'{', &request).nth(most).is_some() {
                return Err(Refusal::too_large(format!("it has more than {most} values")));
            }
            let (storage, len) = from_json::to_protobuf(request, backend)?.into_parts();
            request = storage;
            request.truncate(len);
        }
        let (start, limit) = (lines.bytes().len(), (MAX_GROWTH * max_len).max(MIN_LINES_LIMIT));
        to_lines::as_json(&request, wall, MAX_NESTING, |record, time| {
            if lines.bytes().len() - start + record.len() > limit {
                return Err(Refusal::too_large(format!("its records make more than {limit} bytes of JSON")));
            }
            lines.push_otlp(record, time);
            Ok(())
        })
    }
}

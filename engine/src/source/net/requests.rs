//! OTLP/HTTP requests from the bytes of a connection, and the replies to them: a state machine with no I/O.

use super::otlp::{Body, Encoding, Syntax};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::protobuf;
use ureq_proto::http::StatusCode;

const MAX_HEAD: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
const PATH: &str = "/v1/logs";
pub(super) const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// A reply other than 200.
#[derive(Debug, PartialEq)]
pub(crate) struct Refusal {
    pub(crate) status: u16,
    pub(crate) reason: String,
}

impl Refusal {
    pub(crate) fn new(status: u16, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub(crate) fn malformed(reason: impl ToString) -> Self {
        Self::new(400, reason)
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        Self::new(413, format!("the body is larger than {limit} bytes"))
    }

    pub(crate) fn later(reason: &str) -> Self {
        Self::new(503, reason)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub(crate) token: Option<&'a str>,
    pub(crate) max_request: usize,
}

pub(crate) enum Progress {
    /// More bytes are needed.
    Waiting,
    /// The client waits for `CONTINUE`.
    Expecting,
    Complete(Body),
}

#[derive(Clone, Copy)]
enum State {
    Head,
    /// With this many bytes left of the body, or of a chunk.
    Bytes {
        left: usize,
        is_chunk: bool,
    },
    ChunkSize,
    ChunkEnd,
    Trailer,
}

pub(crate) struct Requests {
    unparsed: Vec<u8>,
    state: State,
    body: Body,
    /// The connection ends with this request.
    pub(crate) is_last: bool,
}

impl Default for Requests {
    fn default() -> Self {
        Self { unparsed: Vec::new(), state: State::Head, body: Body::default(), is_last: false }
    }
}

impl Requests {
    pub(crate) fn buffered(&self) -> usize {
        self.unparsed.len() + self.body.bytes.len()
    }

    /// After an error, nothing more can be read from the connection.
    pub(crate) fn feed(&mut self, bytes: &[u8], rules: Rules<'_>) -> Result<Progress, Refusal> {
        let mut held = std::mem::take(&mut self.unparsed);
        let mut rest = if held.is_empty() {
            bytes
        } else {
            held.extend_from_slice(bytes);
            &held
        };
        let progress = self.advance(&mut rest, rules).and_then(|progress| match progress {
            Progress::Waiting if rest.len() > MAX_HEAD => Err(Refusal::new(431, "the headers are too long")),
            progress => Ok(progress),
        });
        match progress {
            Ok(_) => self.unparsed = rest.to_vec(),
            Err(_) => self.give_up(),
        }
        progress
    }

    pub(crate) fn give_up(&mut self) {
        (self.unparsed, self.body.bytes, self.is_last) = (Vec::new(), Vec::new(), true);
    }

    fn advance(&mut self, rest: &mut &[u8], rules: Rules<'_>) -> Result<Progress, Refusal> {
        let bad_chunk = || Refusal::malformed("a chunk is malformed");
        loop {
            let line_len = || memchr::memchr(b'\n', rest).map(|newline| newline + 1);
            let (used, state) = match self.state {
                State::Head => {
                    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
                    let mut head = httparse::Request::new(&mut headers);
                    let parsed = head.parse(rest).map_err(|error| Refusal::malformed(format!("not HTTP/1.1: {error}")));
                    let httparse::Status::Complete(len) = parsed? else { return Ok(Progress::Waiting) };
                    let is_expecting = self.begin(&head, rules)?;
                    *rest = &rest[len..];
                    if is_expecting {
                        return Ok(Progress::Expecting);
                    }
                    continue;
                }
                State::Bytes { left: 0, is_chunk: true } => (0, State::ChunkEnd),
                State::Bytes { left: 0, is_chunk: false } => (0, State::Head),
                State::Bytes { .. } if rest.is_empty() => return Ok(Progress::Waiting),
                State::Bytes { left, is_chunk } => {
                    let len = left.min(rest.len());
                    self.body.bytes.extend_from_slice(&rest[..len]);
                    (len, State::Bytes { left: left - len, is_chunk })
                }
                State::ChunkSize => match httparse::parse_chunk_size(rest).map_err(|_| bad_chunk())? {
                    httparse::Status::Partial => return Ok(Progress::Waiting),
                    httparse::Status::Complete((len, 0)) => (len, State::Trailer),
                    httparse::Status::Complete((len, size)) => (len, self.expect(size, true, rules)?),
                },
                state @ (State::ChunkEnd | State::Trailer) => {
                    let Some(len) = line_len() else { return Ok(Progress::Waiting) };
                    match (state, rest[..len].trim_ascii().is_empty()) {
                        (State::ChunkEnd, true) => (len, State::ChunkSize),
                        (State::ChunkEnd, false) => return Err(bad_chunk()),
                        (_, is_end) => (len, if is_end { State::Head } else { State::Trailer }),
                    }
                }
            };
            (*rest, self.state) = (&rest[used..], state);
            if let State::Head = state {
                return Ok(Progress::Complete(Body { bytes: std::mem::take(&mut self.body.bytes), ..self.body }));
            }
        }
    }

    fn expect(&self, len: u64, is_chunk: bool, rules: Rules<'_>) -> Result<State, Refusal> {
        let fits = len <= rules.max_request.saturating_sub(self.body.bytes.len()) as u64;
        if fits {
            Ok(State::Bytes { left: len as usize, is_chunk })
        } else {
            Err(Refusal::too_large(rules.max_request))
        }
    }

    /// Tells whether the client waits for leave to send its body.
    fn begin(&mut self, head: &httparse::Request<'_, '_>, rules: Rules<'_>) -> Result<bool, Refusal> {
        let values = |name: &'static str| {
            let named = head.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
            named.map(|header| header.value.trim_ascii())
        };
        let word = |name| {
            let first = values(name).next().unwrap_or_default().split(|&byte| byte == b';').next();
            first.unwrap_or_default().trim_ascii().to_ascii_lowercase()
        };
        let syntax = match &word("content-type")[..] {
            b"application/x-protobuf" | b"application/protobuf" => Some(Syntax::Protobuf),
            b"application/json" => Some(Syntax::Json),
            _ => None,
        };
        self.body.syntax = syntax.unwrap_or(Syntax::Json);
        self.is_last = head.version == Some(0) || word("connection") == b"close";
        if rules.token.is_some_and(|token| !values("authorization").any(|given| is_bearer_of(given, token))) {
            return Err(Refusal::new(401, "the bearer token is missing or wrong"));
        }
        if head.path.and_then(|target| target.split('?').next()) != Some(PATH) {
            return Err(Refusal::new(404, format!("logs go to {PATH}")));
        }
        if head.method != Some("POST") {
            return Err(Refusal::new(405, "logs are sent with POST"));
        }
        if syntax.is_none() {
            return Err(Refusal::new(415, "the content type must be application/x-protobuf or application/json"));
        }
        self.body.encoding = match &word("content-encoding")[..] {
            b"" | b"identity" => Encoding::Plain,
            b"gzip" | b"x-gzip" => Encoding::Gzip,
            b"zstd" => Encoding::Zstd,
            _ => return Err(Refusal::new(415, "the content encoding must be gzip or zstd")),
        };
        let lengths: Vec<_> = values("content-length").collect();
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse().ok();
        self.state = match (&word("transfer-encoding")[..], &lengths[..]) {
            (b"chunked", []) => State::ChunkSize,
            (b"", []) => return Err(Refusal::new(411, "the body needs a length, or chunks")),
            (b"", [digits]) if let Some(len) = number(digits) => self.expect(len, false, rules)?,
            _ => return Err(Refusal::malformed("the body's length is unclear")),
        };
        Ok(word("expect") == b"100-continue")
    }

    /// The reply to the last request, in the syntax of that.
    pub(crate) fn reply(&self, answer: Result<(), &Refusal>) -> Vec<u8> {
        let mut body = Buffer::default();
        match (self.body.syntax, answer) {
            (Syntax::Protobuf, Ok(())) => {}
            (Syntax::Protobuf, Err(refusal)) => protobuf::bytes(&mut body, 2, refusal.reason.as_bytes()),
            (Syntax::Json, Ok(())) => body.extend(b"{}"),
            (Syntax::Json, Err(refusal)) => {
                body.extend(serde_json::json!({ "message": refusal.reason }).to_string().as_bytes());
            }
        }
        let status = answer.err().map_or(200, |refusal| refusal.status);
        let extra = match status {
            401 => "WWW-Authenticate: Bearer\r\n",
            405 => "Allow: POST\r\n",
            503 => "Retry-After: 1\r\n",
            _ => "",
        };
        let head = format!(
            "HTTP/1.1 {}\r\nContent-Type: application/{}\r\nContent-Length: {}\r\n{extra}{}\r\n",
            StatusCode::from_u16(status).unwrap_or_default(),
            if self.body.syntax == Syntax::Json { "json" } else { "x-protobuf" },
            body.len(),
            if self.is_last { "Connection: close\r\n" } else { "" },
        );
        [head.as_bytes(), &body].concat()
    }
}

fn is_bearer_of(credentials: &[u8], token: &str) -> bool {
    use subtle::ConstantTimeEq;
    let Some((scheme, given)) = credentials.split_at_checked("bearer ".len()) else { return false };
    scheme.eq_ignore_ascii_case(b"bearer ") && given.trim_ascii().ct_eq(token.as_bytes()).into()
}

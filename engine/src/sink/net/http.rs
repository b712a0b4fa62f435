//! Posting a body over HTTP/1.1, and what failures mean at every such destination.

use super::remote::{Remote, USER_AGENT};
use crate::sink::compress::Codec;
use crate::sink::delivery::Verdict;
use crate::sink::destination::{Endpoint, Sender};
use std::io::Read;
use std::time::Duration;
use ureq::http::{HeaderName, StatusCode, header};

/// Enough for a bulk reply in which every item has failed.
const MAX_REPLY_BYTES: u64 = 32 << 20;
const MAX_ERROR_BYTES: u64 = 64 << 10;

/// What is particular to one kind of server.
pub(crate) struct Dialect {
    pub(crate) content_type: &'static str,
    pub(crate) connections: usize,
    pub(crate) max_request_bytes: usize,
    pub(crate) judge: fn(&Reply<'_>) -> Verdict,
}

pub(crate) struct Reply<'a> {
    pub(crate) status: StatusCode,
    pub(crate) body: Vec<u8>,
    /// How many the request had.
    pub(crate) records: usize,
    pub(crate) remote: &'a Remote,
    headers: ureq::http::HeaderMap,
}

impl Reply<'_> {
    pub(crate) fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The verdict on a request that was not taken. `will_pass` if this server's status says to try again.
    pub(crate) fn failure(&self, message: &[u8], will_pass: bool) -> Verdict {
        let (status, message) = (self.status, self.remote.quote(message));
        let reason = format!("HTTP {status}{}{message}", if message.is_empty() { "" } else { ": " });
        match status.as_u16() {
            // Credentials get mended, and then the records are wanted. The reply may well quote them.
            401 | 403 => Verdict::retry(format!("HTTP {status}")),
            _ if will_pass => Verdict::Retry { reason, after: self.header(header::RETRY_AFTER).and_then(retry_after) },
            413 => Verdict::TooLarge { reason },
            // The OpenTelemetry Collector answers an oversized request with 400.
            _ if message.contains("body too large") => Verdict::TooLarge { reason },
            _ => Verdict::rejected(reason),
        }
    }

    /// The reading that most servers intend.
    pub(crate) fn usual_verdict(&self) -> Verdict {
        match self.status.as_u16() {
            200..300 => Verdict::Delivered,
            status => self.failure(&self.body, matches!(status, 408 | 429 | 500..)),
        }
    }
}

pub(crate) struct Http {
    agent: ureq::Agent,
    url: String,
    remote: Remote,
    encoding: Option<&'static str>,
    dialect: Dialect,
}

impl Http {
    pub(crate) fn new(remote: Remote, codec: Codec, dialect: Dialect) -> Self {
        let timeout = Some(remote.timeout);
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // Credentials must not follow a redirect.
            .max_redirects(0)
            .proxy(None)
            .user_agent(USER_AGENT)
            .max_idle_connections_per_host(dialect.connections)
            .input_buffer_size(64 << 10)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_send_request(timeout)
            .timeout_send_body(timeout)
            .timeout_recv_response(timeout)
            .timeout_recv_body(timeout);
        let config = remote.tls.iter().fold(config, |config, tls| tls.secure(config));
        let url = remote.query.iter().fold(remote.name(), |url, query| format!("{url}?{query}"));
        Self { agent: config.build().new_agent(), url, remote, encoding: codec.encoding(), dialect }
    }

    fn send(&self, body: &[u8], records: usize) -> Verdict {
        let mut request = self.agent.post(&self.url).content_type(self.dialect.content_type);
        request = self.remote.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        request = self
            .encoding
            .into_iter()
            .fold(request, |request, encoding| request.header(header::CONTENT_ENCODING, encoding));
        let (head, reply) = match request.send(body) {
            Ok(reply) => reply.into_parts(),
            Err(ureq::Error::Io(error)) => return Verdict::retry(error.to_string()),
            Err(error) => return Verdict::retry(self.remote.quote(error.to_string())),
        };
        let (mut body, limit) = (Vec::new(), if head.status.is_success() { MAX_REPLY_BYTES } else { MAX_ERROR_BYTES });
        // The status is the answer, even if the body is cut short.
        let _ = reply.into_reader().take(limit).read_to_end(&mut body);
        (self.dialect.judge)(&Reply { status: head.status, body, records, remote: &self.remote, headers: head.headers })
    }
}

impl Endpoint for Http {
    fn sender(&self) -> Sender<'_> {
        Box::new(|body, records| self.send(body, records))
    }

    fn connections(&self) -> usize {
        self.dialect.connections
    }

    fn max_request_bytes(&self) -> usize {
        self.dialect.max_request_bytes
    }

    fn interrupt(&self) {
        self.agent.clone().shutdown();
    }
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(value).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

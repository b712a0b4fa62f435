//! Posting a body over HTTP/1.1, and what failures mean at every such destination.

use super::http1::Connection;
use super::remote::{Remote, USER_AGENT};
use super::socket::Dialer;
use crate::sink::compress::Codec;
use crate::sink::destination::{self, Endpoint, Sender};
use crate::sink::verdict::{Reason, Verdict, names_a_size};
use std::io;
use std::time::Duration;
use ureq_proto::http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, header};

/// What is particular to one kind of server.
pub(crate) struct Dialect {
    pub(crate) content_type: &'static str,
    pub(crate) connections: usize,
    pub(crate) max_request_bytes: usize,
    pub(crate) judge: Box<dyn Fn(&Reply<'_>) -> Verdict + Send + Sync>,
}

pub(crate) struct Reply<'a> {
    pub(crate) status: StatusCode,
    pub(crate) body: Vec<u8>,
    pub(crate) request: destination::Request<'a>,
    pub(crate) remote: &'a Remote,
    headers: HeaderMap,
}

impl Reply<'_> {
    pub(crate) fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The verdict on a request that was not taken.
    pub(crate) fn failure(&self, message: &[u8]) -> Verdict {
        let (status, message) = (self.status, self.remote.quote(message));
        let reason = Reason { summary: format!("HTTP {status}"), server_message: message.clone() };
        let after = self.header(header::RETRY_AFTER).and_then(retry_after);
        match status.as_u16() {
            // Credentials get mended, and then the records are wanted. The reply may well quote them.
            401 | 403 | 407 => Verdict::retry(format!("HTTP {status}")),
            429 => Verdict::Throttled { reason, after },
            413 => Verdict::TooLarge { reason },
            // The OpenTelemetry Collector answers an oversized request with 400, and Loki with 500.
            400.. if names_a_size(&message) => Verdict::TooLarge { reason },
            400 | 422 => Verdict::Refused { reason },
            _ => Verdict::Retry { reason, after },
        }
    }

    /// The verdict on a success whose body is not what the protocol's server would send, such as a login page.
    pub(crate) fn foreign(&self, expected: &str) -> Verdict {
        let server_message = self.remote.quote(&self.body).chars().take(80).collect();
        Verdict::retry(Reason {
            summary: format!("HTTP {}, but the body is not {expected}", self.status),
            server_message,
        })
    }

    /// For a server whose replies have no set form. Only a web page shows that it is the wrong one.
    pub(crate) fn usual_verdict(&self) -> Verdict {
        let body = self.body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&self.body).trim_ascii_start();
        let starts_with = |tag: &&[u8]| body.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
        match self.status.is_success() {
            true if [&b"<!doctype html"[..], b"<html"].iter().any(starts_with) => self.foreign("an acknowledgement"),
            true => Verdict::Delivered,
            false => self.failure(&self.body),
        }
    }
}

pub(crate) struct Http {
    dialer: Dialer,
    url: String,
    headers: HeaderMap,
    remote: Remote,
    dialect: Dialect,
}

impl Http {
    pub(crate) fn new(remote: Remote, codec: Codec, dialect: Dialect) -> Self {
        let own = [
            (header::USER_AGENT, Some(USER_AGENT)),
            (header::ACCEPT, Some("*/*")),
            (header::CONTENT_TYPE, Some(dialect.content_type)),
            (header::CONTENT_ENCODING, codec.encoding()),
        ];
        let mut headers: HeaderMap =
            own.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_static(value?)))).collect();
        headers.extend(remote.headers.clone());
        let url = remote.query.iter().fold(remote.name(), |url, query| format!("{url}?{query}"));
        Self { dialer: Dialer::new(&remote, remote.web_port(), None), url, headers, remote, dialect }
    }

    fn send(&self, kept: &mut Option<Connection>, sent: destination::Request<'_>) -> io::Result<Verdict> {
        let mut request = Request::post(&self.url).body(()).map_err(io::Error::other)?;
        request.headers_mut().clone_from(&self.headers);
        let reused = kept.take().and_then(Connection::if_usable);
        let mut connection = reused.map_or_else(|| self.dialer.connect().map(Connection::new), Ok)?;
        let (head, body) = connection.post(request, sent.wire, self.remote.timeout)?.into_parts();
        *kept = Some(connection).filter(Connection::is_idle);
        let reply = Reply { status: head.status, body, request: sent, remote: &self.remote, headers: head.headers };
        Ok((self.dialect.judge)(&reply))
    }
}

impl Endpoint for Http {
    fn sender(&self) -> Sender<'_> {
        let mut kept = None;
        Box::new(move |request| {
            let verdict = self.send(&mut kept, request);
            verdict.unwrap_or_else(|error| Verdict::retry(self.remote.quote(error.to_string())))
        })
    }

    fn connections(&self) -> usize {
        self.dialect.connections
    }

    fn max_request_bytes(&self) -> usize {
        self.dialect.max_request_bytes
    }

    fn interrupt(&self) {
        self.dialer.interrupt();
    }
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(value).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

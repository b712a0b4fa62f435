//! Posting a body over HTTP/1.1, and what failures mean at every such destination.

use super::kind::{Endpoint, Request, RequestSender};
use super::verdict::{Reason, Verdict, names_a_size};
use crate::base::compression::codec::Codec;
use crate::base::fs::OwnFile;
use crate::config::OutputSetting;
use crate::net::client::http1::Http1Connection;
use crate::net::client::remote::{Remote, USER_AGENT};
use crate::net::client::socket::Dialer;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use ureq_proto::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

/// The server of an HTTP output, and what is particular to its kind.
#[derive(Clone)]
pub(super) struct HttpTarget {
    pub(super) remote: Arc<Remote>,
    pub(super) codec: Codec,
    pub(super) content_type: &'static str,
    /// The header that has a request's key, and its value for a request with none.
    pub(super) key_header: Option<(HeaderName, String)>,
    pub(super) judge: Arc<dyn Fn(&Reply<'_>) -> Verdict + Send + Sync>,
}

impl HttpTarget {
    /// The settings that any HTTP output to `url` has a use for, and then those of its `own`.
    pub(super) fn settings(url: &str, own: &[OutputSetting]) -> Vec<OutputSetting> {
        [&Remote::settings(url), &[OutputSetting::Headers, OutputSetting::MaxInFlight, OutputSetting::Proxy][..], own]
            .concat()
    }

    pub(super) fn open(&self) -> Box<dyn Endpoint> {
        let remote = &self.remote;
        let own = [
            (header::USER_AGENT, Some(USER_AGENT)),
            (header::ACCEPT, Some("*/*")),
            (header::CONTENT_TYPE, Some(self.content_type)),
            (header::CONTENT_ENCODING, self.codec.encoding()),
        ];
        let mut headers: HeaderMap =
            own.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_static(value?)))).collect();
        headers.extend(remote.headers.clone());
        headers.extend(remote.forwarding_login());
        let url = remote.query.iter().fold(remote.name(), |url, query| format!("{url}?{query}"));
        Box::new(HttpEndpoint {
            dialer: Dialer::new(remote, remote.web_port(), None),
            url,
            headers,
            target: self.clone(),
        })
    }
}

pub(crate) struct Reply<'a> {
    pub(crate) status: StatusCode,
    pub(crate) body: Vec<u8>,
    pub(crate) request: Request<'a>,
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

    /// The verdict for a server whose replies have no set form. Only a web page shows that it is the wrong one.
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

struct HttpEndpoint {
    target: HttpTarget,
    dialer: Dialer,
    url: String,
    headers: HeaderMap,
}

impl HttpEndpoint {
    fn send(&self, kept: &mut Option<Http1Connection>, sent: Request<'_>) -> io::Result<Verdict> {
        let mut request = ureq_proto::http::Request::post(&self.url).body(()).map_err(io::Error::other)?;
        request.headers_mut().clone_from(&self.headers);
        if let Some((name, fallback)) = &self.target.key_header {
            let value =
                HeaderValue::try_from(sent.key.values().first().unwrap_or(fallback)).map_err(io::Error::other)?;
            request.headers_mut().insert(name, value);
        }
        let timeout = self.target.remote.timeout;
        let (head, body) =
            Http1Connection::exchange_reusing(kept, &self.dialer, request, sent.wire, timeout)?.into_parts();
        let reply =
            Reply { status: head.status, body, request: sent, remote: &self.target.remote, headers: head.headers };
        Ok((self.target.judge)(&reply))
    }
}

impl Endpoint for HttpEndpoint {
    fn sender(&self) -> RequestSender<'_> {
        let mut kept = None;
        Box::new(move |request| {
            let verdict = self.send(&mut kept, request);
            verdict.unwrap_or_else(|error| Verdict::retry(self.target.remote.quote(error.to_string())))
        })
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn reopen(&self) {}

    fn interrupt(&self) {
        self.dialer.interrupt();
    }
}

/// Reads a number of seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(value).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

//! OTLP over HTTP: the request, and what its reply means.

use super::delivery::Verdict;
use crate::Error;
use crate::description::Compression;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use lograil_kernel::otlp::wire::{Value, fields, repeated};
use std::io::Read;
use std::time::Duration;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Uri, header};

/// Requests in flight, each on a connection of its own.
pub(crate) const CONNECTIONS: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 64 << 10;
const MAX_REASON_CHARACTERS: usize = 300;

pub(crate) struct OtlpHttp {
    agent: ureq::Agent,
    uri: Uri,
    headers: HeaderMap,
    /// What a server might quote back, and no message may.
    secrets: Vec<String>,
}

impl OtlpHttp {
    pub(crate) fn new(url: &str, user_headers: &[(String, String)], compression: Compression) -> Result<Self, Error> {
        let uri = endpoint(url).map_err(|reason| Error::invalid("target", reason))?;
        let mut headers = HeaderMap::new();
        for (name, value) in user_headers {
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::invalid("headers", "a header's name is not valid in HTTP"))?;
            if [header::CONTENT_LENGTH, header::CONTENT_TYPE, header::CONTENT_ENCODING, header::TRANSFER_ENCODING]
                .contains(&name)
            {
                return Err(Error::invalid("headers", format!("lograil sets {name} itself")));
            }
            let bad_value = |_| Error::invalid("headers", format!("the value of {name} holds a control character"));
            let mut value = HeaderValue::try_from(value).map_err(bad_value)?;
            value.set_sensitive(true);
            headers.append(name, value);
        }
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        let encoding = match compression {
            Compression::None => None,
            Compression::Gzip => Some("gzip"),
            Compression::Zstd => Some("zstd"),
        };
        headers.extend(encoding.map(|encoding| (header::CONTENT_ENCODING, HeaderValue::from_static(encoding))));

        let credentials =
            uri.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(user, _)| user);
        let in_url = credentials.into_iter().chain(uri.query()).flat_map(|part| part.split([':', '&']));
        let in_url = in_url.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let in_headers = user_headers.iter().flat_map(|(_, value)| value.split_whitespace());
        let basic = credentials.map(|credentials| BASE64_STANDARD_NO_PAD.encode(credentials));
        let secrets = basic
            .into_iter()
            .chain(in_url.chain(in_headers).filter(|secret| secret.len() >= 4).map(str::to_owned))
            .collect();
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // Credentials must not follow a redirect.
            .max_redirects(0)
            .proxy(None)
            .user_agent(concat!("lograil/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections_per_host(CONNECTIONS)
            .input_buffer_size(64 << 10)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_send_request(Some(REPLY_TIMEOUT))
            .timeout_send_body(Some(REPLY_TIMEOUT))
            .timeout_recv_response(Some(REPLY_TIMEOUT))
            .timeout_recv_body(Some(REPLY_TIMEOUT));
        Ok(Self { agent: config.build().new_agent(), uri, headers, secrets })
    }

    /// Without credentials and query, so it can be shown and stored.
    pub(crate) fn name(&self) -> String {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        format!("otlp=http://{}{}", authority.rsplit('@').next().unwrap_or(authority), self.uri.path())
    }

    /// Breaks off the requests in flight.
    pub(crate) fn interrupt(&self) {
        self.agent.clone().shutdown();
    }

    pub(crate) fn send(&self, body: &[u8]) -> Verdict {
        let request =
            self.headers.iter().fold(self.agent.post(&self.uri), |request, (name, value)| request.header(name, value));
        match request.send(body) {
            Ok(reply) => self.judge(reply),
            Err(ureq::Error::Io(error)) => Verdict::Retry { reason: error.to_string(), after: None },
            Err(error) => Verdict::Retry { reason: self.quote(error.to_string().as_bytes()), after: None },
        }
    }

    fn judge(&self, mut reply: Response<ureq::Body>) -> Verdict {
        let mut body = Vec::new();
        // The status is the answer, even if the body is cut short.
        let _ = reply.body_mut().as_reader().take(MAX_REPLY_BYTES).read_to_end(&mut body);
        let header = |name| reply.headers().get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let is_protobuf = header(header::CONTENT_TYPE).is_some_and(|kind| kind.contains("protobuf"));
        let status = reply.status();
        if status.is_success() {
            let partial = repeated(&body, 1).next().unwrap_or_default();
            return match fields(partial).find(|(number, _)| *number == 1) {
                Some((_, Value::Number(records @ 1..))) => {
                    let reason = self.quote(repeated(partial, 2).next().unwrap_or(b"no reason given"));
                    Verdict::PartlyRejected { records: usize::try_from(records).unwrap_or(usize::MAX), reason }
                }
                _ => Verdict::Delivered,
            };
        }
        let message = self.quote(repeated(&body, 2).next().filter(|_| is_protobuf).unwrap_or(&body));
        let reason = format!("HTTP {status}{}{message}", if message.is_empty() { "" } else { ": " });
        match status.as_u16() {
            // Credentials get mended, and then the records are wanted. The reply may well quote them.
            401 | 403 => Verdict::Retry { reason: format!("HTTP {status}"), after: None },
            429 | 502 | 503 | 504 => {
                Verdict::Retry { reason, after: header(header::RETRY_AFTER).and_then(retry_after) }
            }
            // The OpenTelemetry Collector answers an oversized request with 400.
            _ if status == StatusCode::PAYLOAD_TOO_LARGE || message.contains("too large") => {
                Verdict::TooLarge { reason }
            }
            _ => Verdict::Rejected { reason },
        }
    }

    fn quote(&self, text: &[u8]) -> String {
        let text = self
            .secrets
            .iter()
            .fold(String::from_utf8_lossy(text).into_owned(), |text, secret| text.replace(secret, "***"));
        text.trim().chars().take(MAX_REASON_CHARACTERS).collect()
    }
}

/// The errors never quote the URL, which may hold a password.
fn endpoint(url: &str) -> Result<Uri, &'static str> {
    const MALFORMED: &str = "the OTLP URL must look like http://HOST:PORT";
    let uri: Uri = url.parse().map_err(|_| MALFORMED)?;
    let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(MALFORMED)?;
    if authority.port_u16().is_none() && !authority.as_str().ends_with(authority.host()) {
        return Err("the OTLP URL's port must be a number up to 65535");
    }
    match uri.scheme_str() {
        Some("http") if uri.path() == "/" => {
            let query = uri.query().map_or(String::new(), |query| format!("?{query}"));
            format!("http://{authority}/v1/logs{query}").parse().map_err(|_| MALFORMED)
        }
        Some("http") => Ok(uri),
        Some("https") => Err("https is not supported; send to a collector or a TLS proxy over http"),
        _ => Err(MALFORMED),
    }
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(value).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

//! Requests to one of Amazon's services, and what their failures may say.

use crate::base::sync::lock;
use crate::net::client::http1::Http1Connection;
use crate::net::client::remote::{Remote, USER_AGENT};
use crate::net::client::socket::Dialer;
use std::io;
use std::sync::{Arc, Mutex};
use ureq_proto::http::{Method, Request, Response, header};

pub(super) type Reply = Response<Vec<u8>>;

pub(super) struct Client {
    remote: Arc<Remote>,
    dialer: Dialer,
    kept: Mutex<Option<Http1Connection>>,
}

impl Client {
    pub(super) fn new(remote: Arc<Remote>) -> Self {
        Self { dialer: Dialer::new(&remote, remote.web_port(), None), remote, kept: Mutex::default() }
    }

    pub(super) fn call(&self, method: Method, url: &str, headers: &[(&str, &str)], body: &[u8]) -> io::Result<Reply> {
        let mut request = Request::builder().method(method).uri(url).header(header::USER_AGENT, USER_AGENT);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut request = request.body(()).map_err(io::Error::other)?;
        request.headers_mut().extend(self.remote.forwarding_login());
        // Calls may run side by side, so the lock is not held during one.
        let mut kept = lock(&self.kept).take();
        let reply = Http1Connection::exchange_reusing(&mut kept, &self.dialer, request, body, self.remote.timeout)?;
        *lock(&self.kept) = kept;
        Ok(reply)
    }

    pub(super) fn interrupt(&self) {
        self.dialer.interrupt();
    }
}

/// The text of the first XML element of this name.
pub(super) fn element<'a>(reply: &'a Reply, name: &str) -> Option<&'a str> {
    let (_, rest) = str::from_utf8(reply.body()).ok()?.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0.trim())
}

/// The rest of an error's body may quote the request, with its token and log text. So only its code is shown.
pub(super) fn refusal(reply: &Reply) -> io::Error {
    let is_word =
        |word: &&str| word.len() <= 64 && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let code = element(reply, "Code").filter(is_word).map(|code| format!(", {code}"));
    let region = reply.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok()).filter(is_word);
    let region = region.map(|region| format!("; the bucket is in {region}"));
    io::Error::other(format!("HTTP {}{}{}", reply.status(), code.unwrap_or_default(), region.unwrap_or_default()))
}

pub(super) fn successful(reply: Reply) -> io::Result<Reply> {
    if reply.status().is_success() { Ok(reply) } else { Err(refusal(&reply)) }
}

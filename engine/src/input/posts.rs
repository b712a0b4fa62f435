//! What the listeners that speak HTTP/1.1 have in common: reading posts, and answering them.

use super::body::{Body, ContentEncoding};
use super::decoder::{AfterReply, Decoded, Decoder, Rules, Submission};
use crate::net::server::Refusal;
use crate::net::server::http::{HttpEvent, HttpServer};
use crate::record::framing::spool_line::{Extent, SpoolLines};
use ureq_proto::http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};

/// What the posts to one kind of listener hold. It is asked about one request at a time.
pub(crate) trait PostFormat: Send {
    /// Takes the head of a request, and may refuse it. `content_type` is in lower case, and has no parameters.
    fn accept(&mut self, path: &str, content_type: &[u8]) -> Result<(), Refusal>;

    fn submission(&self, body: Body) -> Box<dyn Submission>;

    /// The type and the body of the reply.
    fn reply(&self, answer: Result<(), &Refusal>) -> (&'static str, Vec<u8>);
}

/// A reply in JSON: an empty object, or one with the reason.
pub(super) fn json_reply(answer: Result<(), &Refusal>) -> (&'static str, Vec<u8>) {
    let body =
        answer.map_or_else(|refusal| serde_json::json!({ "message": refusal.reason }), |()| serde_json::json!({}));
    ("application/json", body.to_string().into_bytes())
}

pub(crate) struct PostDecoder<F> {
    server: HttpServer,
    format: F,
    /// That of the last request.
    encoding: ContentEncoding,
}

impl<F: PostFormat> PostDecoder<F> {
    pub(crate) fn new(format: F) -> Self {
        Self { server: HttpServer::default(), format, encoding: ContentEncoding::Identity }
    }

    fn check_head(&mut self, head: &Request<()>, rules: &Rules) -> Result<(), Refusal> {
        let word = |name: HeaderName| {
            let value = head.headers().get(name).map(HeaderValue::as_bytes).unwrap_or_default();
            value.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii().to_ascii_lowercase()
        };
        // The format must see the head first, since any reply is in the request's syntax.
        let accepted = self.format.accept(head.uri().path(), &word(header::CONTENT_TYPE));
        rules.authorize(head.headers().get_all(header::AUTHORIZATION).iter().map(HeaderValue::as_bytes))?;
        if head.method() != Method::POST
            && !accepted.as_ref().is_err_and(|refusal| refusal.status == StatusCode::NOT_FOUND)
        {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "logs are sent with POST"));
        }
        accepted?;
        self.encoding = ContentEncoding::named(&word(header::CONTENT_ENCODING))?;
        // Such a request would pass for an empty one, and its sender would take its records for delivered.
        if ![header::CONTENT_LENGTH, header::TRANSFER_ENCODING].iter().any(|name| head.headers().contains_key(name)) {
            return Err(Refusal::new(StatusCode::LENGTH_REQUIRED, "the body needs a length, or chunks"));
        }
        Ok(())
    }
}

impl<F: PostFormat> Decoder for PostDecoder<F> {
    fn handle_bytes(&mut self, bytes: &[u8], rules: &Rules, _: &mut SpoolLines) -> Result<Decoded, Refusal> {
        Ok(match self.server.handle_bytes(bytes)? {
            HttpEvent::Incomplete => Decoded::NeedsBytes,
            HttpEvent::Head(head) => {
                let accepted = self
                    .check_head(&head, rules)
                    .and_then(|()| self.server.accept_body(rules.max_request, &rules.bodies));
                Decoded::Interim(accepted.inspect_err(|_| self.server.give_up())?)
            }
            HttpEvent::Body(bytes) => Decoded::Submission(self.format.submission(Body {
                bytes,
                encoding: self.encoding,
                max_len: rules.max_request,
            })),
        })
    }

    fn reply(&mut self, answer: Result<(), &Refusal>, wanted: AfterReply) -> (Vec<u8>, AfterReply) {
        let ((content_type, body), mut head) = (self.format.reply(answer), Response::new(()));
        *head.status_mut() = answer.err().map_or(StatusCode::OK, |refusal| refusal.status);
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

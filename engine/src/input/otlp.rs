//! `otlp://`: OTLP/HTTP, in protobuf or JSON.

use super::body::{Body, LinesLimit, MIN_LINES_LIMIT};
use super::decoder::{Answers, ListenerKind, REQUEST_SETTINGS, Submission, Transport};
use super::posts::{PostDecoder, PostFormat, json_reply};
use crate::base::identity::Identity;
use crate::net::otlp_json;
use crate::net::server::Refusal;
use crate::record::framing::spool_line::SpoolLines;
use crate::record::otlp::to_lines::{self, MAX_NESTING};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::classify::Backend;
use lograil_kernel::otlp::{self, Group};
use lograil_kernel::protobuf;
use ureq_proto::http::StatusCode;

const PATH: &str = "/v1/logs";
/// A line of the spool is closed when its records would make about this much JSON.
const FULL_LINE: usize = 64 << 10;
/// It is also closed when that would be this many times its size, so that no chunk grows beyond measure.
const MAX_EXPANSION: usize = 4;
/// What the JSON of a record has besides its own contents and those of its heading.
const JSON_OVERHEAD: usize = 100;
/// Scanning takes 24 bytes for each value, and OTLP's own JSON spends more than this on one.
const BYTES_PER_VALUE: usize = 6;

pub(super) static OVER_HTTP: ListenerKind = ListenerKind {
    settings: REQUEST_SETTINGS,
    transport: |listener, settings| {
        Transport::stream(listener, Answers::EachSubmission, move || PostDecoder::new(OtlpPosts::new(settings.backend)))
    },
};

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Protobuf,
    Json(Backend),
}

pub(crate) struct OtlpPosts {
    /// That of the last request. Its reply is in the same.
    syntax: Syntax,
    backend: Backend,
}

impl OtlpPosts {
    pub(crate) fn new(backend: Backend) -> Self {
        Self { syntax: Syntax::Json(backend), backend }
    }
}

impl PostFormat for OtlpPosts {
    fn accept(&mut self, path: &str, content_type: &[u8]) -> Result<(), Refusal> {
        let is_protobuf = matches!(content_type, b"application/x-protobuf" | b"application/protobuf");
        self.syntax = if is_protobuf { Syntax::Protobuf } else { Syntax::Json(self.backend) };
        if path != PATH {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("logs go to {PATH}")));
        }
        if !is_protobuf && content_type != b"application/json" {
            let reason = "the content type must be application/x-protobuf or application/json";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
        }
        Ok(())
    }

    fn submission(&self, body: Body) -> Box<dyn Submission> {
        Box::new(Export { body, syntax: self.syntax })
    }

    fn reply(&self, answer: Result<(), &Refusal>) -> (&'static str, Vec<u8>) {
        let Syntax::Protobuf = self.syntax else { return json_reply(answer) };
        let mut status = Buffer::default();
        if let Err(refusal) = answer {
            protobuf::bytes(&mut status, 2, refusal.reason.as_bytes());
        }
        ("application/x-protobuf", status.to_vec())
    }
}

/// An `ExportLogsServiceRequest`.
pub(super) struct Export {
    pub(super) body: Body,
    pub(super) syntax: Syntax,
}

impl Submission for Export {
    fn size(&self) -> usize {
        self.body.bytes.len()
    }

    fn is_awaited(&self) -> bool {
        true
    }

    fn decode(self: Box<Self>, lines: &mut SpoolLines, wall: i64) -> Result<(), Refusal> {
        let max_len = self.body.max_len;
        let mut request = self.body.inflate()?;
        if let Syntax::Json(backend) = self.syntax {
            let most = max_len.max(MIN_LINES_LIMIT) / BYTES_PER_VALUE;
            if memchr::memchr3_iter(b',', b'[', b'{', &request).nth(most).is_some() {
                return Err(Refusal::too_large(format!("it has more than {most} values")));
            }
            let (storage, len) = otlp_json::to_protobuf(request, backend)?.into_parts();
            request = storage;
            request.truncate(len);
        }
        let (limit, mut sender) = (LinesLimit::new(max_len, lines), Identity::default());
        if otlp::is_ordinary(&request) {
            return spool_as_it_is(&request, limit, lines);
        }
        // The way through JSON mends what can be mended, and says what is wrong with the rest.
        to_lines::as_json(&request, wall, MAX_NESTING, |record, time, identity| {
            limit.allow(record, lines)?;
            if *identity != sender {
                sender.clone_from(identity);
                lines.identify(identity);
            }
            lines.push_otlp(record, time);
            Ok(())
        })
    }
}

/// Spools a request as several smaller ones, each with one heading.
fn spool_as_it_is(request: &[u8], limit: LinesLimit, lines: &mut SpoolLines) -> Result<(), Refusal> {
    let mut piece = Buffer::default();
    for (heading, records) in otlp::scopes(request) {
        let mut records = records.peekable();
        if records.peek().is_some() {
            lines.identify(&to_lines::identity_of(heading.resource));
        }
        let repeated = JSON_OVERHEAD + heading.parts().iter().map(|part| part.len()).sum::<usize>();
        while records.peek().is_some() {
            piece.clear();
            let (group, mut count, mut as_json) = (Group::begin(&mut piece, heading), 0, 0);
            for record in records.by_ref() {
                group.push(&mut piece, record);
                (count, as_json) = (count + 1, as_json + repeated + record.len());
                if as_json >= FULL_LINE.min(MAX_EXPANSION * piece.len()) {
                    break;
                }
            }
            group.end(&mut piece);
            limit.allow(&piece, lines)?;
            lines.push_protobuf(&mut piece, count);
        }
    }
    Ok(())
}

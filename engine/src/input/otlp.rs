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
use lograil_kernel::otlp::{self, Group, OrdinaryScope};
use lograil_kernel::protobuf;
use ureq_proto::http::StatusCode;

const PATH: &str = "/v1/logs";
/// A line of the spool is closed when its records would make about this much JSON.
const FULL_LINE: usize = 64 << 10;
/// It is also closed when that would be this many times its size, so that no chunk grows beyond measure.
const MAX_EXPANSION: usize = 4;
/// What the JSON of a record has besides its own contents and those of its heading.
const JSON_OVERHEAD: usize = 100;
/// The tags and lengths around a heading.
const GROUP_OVERHEAD: usize = 16;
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
            let (storage, len) = otlp_json::to_protobuf(std::mem::take(&mut *request), backend)?.into_parts();
            *request = storage;
            request.truncate(len);
        }
        let (limit, mut scratch) = (LinesLimit::new(max_len, lines), Buffer::default());
        let spooled = lines.all_or_none(|lines| {
            let spool = |scope: OrdinaryScope<'_>| spool_as_it_is(&scope, limit, lines, &mut scratch);
            otlp::all_ordinary_scopes(&request, spool).then_some(()).ok_or(())
        });
        if spooled.is_ok() {
            return Ok(());
        }
        // The way through JSON mends what can be mended, and says what is wrong with the rest.
        let mut sender = None::<Identity>;
        to_lines::as_json(&request, wall, MAX_NESTING, |record, time, identity| {
            limit.allow(record.len(), lines)?;
            if sender.as_ref() != Some(identity) {
                lines.identify(sender.insert(identity.clone()));
            }
            lines.push_otlp(record, time);
            Ok(())
        })
    }
}

/// Spools a scope as several requests, which are small enough to become JSON for an output that needs that.
fn spool_as_it_is(scope: &OrdinaryScope<'_>, limit: LinesLimit, lines: &mut SpoolLines, scratch: &mut Buffer) -> bool {
    let heading_len = scope.heading.parts().iter().map(|part| part.len()).sum::<usize>();
    lines.identify(&to_lines::identity_of(scope.heading.resource));
    let (mut start, mut count) = (0, 0);
    for end in scope.ends.iter().map(|&end| end as usize) {
        count += 1;
        let records = &scope.records[start..end];
        let as_json = usize::from(count) * (JSON_OVERHEAD + heading_len) + records.len();
        let piece_len = GROUP_OVERHEAD + heading_len + records.len();
        if as_json < FULL_LINE.min(MAX_EXPANSION * piece_len) && end < scope.records.len() {
            continue;
        }
        if limit.allow(piece_len, lines).is_err() {
            return false;
        }
        lines.push_protobuf(count, scope.observed_times, scratch, |request| {
            let group = Group::begin(request, scope.heading);
            request.extend(records);
            group.end(request);
        });
        (start, count) = (end, 0);
    }
    true
}

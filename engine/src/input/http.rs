//! `http://`: JSON lines, arrays of JSON, or lines of text, posted to any path.

use super::body::{Body, LinesLimit};
use super::decoder::{Answers, ListenerKind, REQUEST_SETTINGS, Submission, Transport};
use super::posts::{PostDecoder, PostFormat, json_reply};
use crate::net::server::Refusal;
use crate::record::chunk::BOM;
use crate::record::framing::spool_line::{Extent, SpoolLines};
use serde::Deserializer;
use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;
use ureq_proto::http::StatusCode;

pub(super) static HTTP: ListenerKind = ListenerKind {
    settings: REQUEST_SETTINGS,
    transport: |listener, _| {
        Transport::stream(listener, Answers::EachSubmission, || PostDecoder::new(LogPosts::default()))
    },
};

#[derive(Default)]
pub(crate) struct LogPosts {
    /// The last request has said that it is JSON.
    is_json: bool,
}

impl PostFormat for LogPosts {
    fn accept(&mut self, _: &str, content_type: &[u8]) -> Result<(), Refusal> {
        self.is_json = content_type == b"application/json";
        // Such a body would be taken for lines of text, and its sender would never learn of its mistake.
        if [&b"protobuf"[..], b"msgpack", b"grpc"].iter().any(|binary| content_type.ends_with(binary)) {
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "this listener takes JSON or text"));
        }
        Ok(())
    }

    fn submission(&self, body: Body) -> Box<dyn Submission> {
        Box::new(Post { body, is_json: self.is_json })
    }

    fn reply(&self, answer: Result<(), &Refusal>) -> (&'static str, Vec<u8>) {
        json_reply(answer)
    }
}

struct Post {
    body: Body,
    is_json: bool,
}

impl Submission for Post {
    fn size(&self) -> usize {
        self.body.bytes.len()
    }

    fn is_awaited(&self) -> bool {
        true
    }

    fn decode(self: Box<Self>, lines: &mut SpoolLines, _: i64) -> Result<(), Refusal> {
        let limit = LinesLimit::new(self.body.max_len, lines);
        let body = self.body.inflate()?;
        let body = body.strip_prefix(BOM).unwrap_or(&body);
        let mut take = |record: &[u8]| limit.allow(record.len(), lines).map(|()| lines.push(record, Extent::Whole));
        let is_array = body.trim_ascii_start().starts_with(b"[");
        // JSON lines need no parsing here, and one that is broken is kept as text.
        let has_whole_line = || {
            let first = body.split(|&byte| byte == b'\n').next().unwrap_or_default();
            serde_json::from_slice::<IgnoredAny>(first).is_ok()
        };
        if is_array || (body.trim_ascii_start().starts_with(b"{") && !has_whole_line()) {
            // Elements are given as text, which must be UTF-8.
            let json = String::from_utf8_lossy(body);
            match serde_json::Deserializer::from_str(&json).into_iter::<IgnoredAny>().find_map(Result::err) {
                None => return each_document(&json, &mut take),
                Some(error) if is_array && self.is_json => {
                    return Err(Refusal::malformed(format!(
                        "the JSON breaks at line {}, column {}",
                        error.line(),
                        error.column()
                    )));
                }
                Some(_) => {}
            }
        }
        body.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).try_for_each(take)
    }
}

type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Refusal>;

/// Gives `take` each object of valid JSON, and each element of its arrays.
fn each_document(json: &str, take: Take<'_>) -> Result<(), Refusal> {
    for document in serde_json::Deserializer::from_str(json).into_iter::<&RawValue>() {
        let document = document.map_err(Refusal::malformed)?.get();
        if !document.starts_with('[') {
            take_value(document, take)?;
            continue;
        }
        let mut refusal = None;
        let walked =
            serde_json::Deserializer::from_str(document).deserialize_seq(Elements { take, refusal: &mut refusal });
        refusal.map_or(walked.map_err(Refusal::malformed), Err)?;
    }
    Ok(())
}

/// A string is a line of text. JSON has newlines only between its tokens, so an object can lose them.
fn take_value(json: &str, take: Take<'_>) -> Result<(), Refusal> {
    match json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten() {
        Some(line) => take(line.as_bytes()),
        None if json.contains('\n') => take(json.lines().map(str::trim_ascii).collect::<String>().as_bytes()),
        None => take(json.as_bytes()),
    }
}

/// Goes through an array without keeping a list of its elements, which could be many times its size.
struct Elements<'a, 'b> {
    take: Take<'a>,
    refusal: &'b mut Option<Refusal>,
}

impl<'de> Visitor<'de> for Elements<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element::<&RawValue>()? {
            *self.refusal = take_value(element.get(), self.take).err();
            if self.refusal.is_some() {
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}

//! A rejected record as JSON, and the way back from that to a request.

use super::feed::Feed;
use super::loki;
use super::otlp::records::OtlpRenderer;
use super::render::Spelling;
use super::request::Records;
use crate::format::chunk::Record;
use crate::format::parser::{Depth, Parser};
use crate::pipeline::plan::OutputPlan;
use crate::source::net::otlp::as_json;
use crate::source::origin::Origin;
use crate::state::rejected::{Kept, Protocol};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::MAX_DEPTH;
use lograil_kernel::otlp;
use std::io;
use std::sync::Arc;

impl Records<'_> {
    /// One record, with all that it takes to send it again as it went.
    pub(super) fn to_keep(&self, index: usize, reason: String) -> io::Result<Kept> {
        let text = |json: &[u8]| String::from_utf8_lossy(json.trim_ascii_end()).into_owned();
        let (protocol, record, action) = match self {
            Self::Otlp(records) => {
                let (request, mut json) = (otlp::request(std::iter::once(records[index])), String::new());
                let converted = as_json(&request, 0, MAX_DEPTH as u32, |record, _| {
                    json = text(record);
                    Ok(())
                });
                converted.map_err(|refusal| io::Error::other(refusal.reason))?;
                (Protocol::Otlp, json, None)
            }
            Self::Loki(entries) => (Protocol::Loki, loki::streams::entry_as_json(entries[index]), None),
            Self::Bulk(items) => (Protocol::Bulk, text(items[index].1), Some(text(items[index].0))),
            Self::Lines(lines) => (Protocol::Lines, text(lines[index]), None),
        };
        Ok(Kept { protocol: Some(protocol), reason, action, record })
    }
}

/// Appends a kept record to a body for `output`. It fails if the record was kept for another kind of output.
/// `parser` reads JSON.
pub(crate) fn restore(kept: &Kept, output: &OutputPlan, parser: &mut Parser, body: &mut Buffer) -> Result<(), String> {
    let misfit = || "they were kept for an output of another kind".to_owned();
    let require = |protocol| kept.protocol.is_none_or(|kept| kept == protocol).then_some(()).ok_or_else(misfit);
    match &output.spelling {
        Spelling::Otlp { .. } => {
            require(Protocol::Otlp)?;
            let mut text = Buffer::from(kept.record.as_bytes());
            let record = Record { text: Span::new(0, text.len()), ..Record::default() };
            parser.forget_text();
            let parsed = parser.parse(&mut text, &record, Depth::Meaning);
            // It is in the form that an OTLP listener gives, and has its whole resource, so it goes as a relayed one.
            let (mut renderer, origin) = (OtlpRenderer::new([].into()), Arc::new(Origin::of_listener("otlp://", 0)));
            let mut feed = Feed::new(&mut renderer, body, output, 0);
            feed.write(&origin, parser, &text, &record, parsed);
            feed.finish();
        }
        Spelling::Loki(_) => {
            require(Protocol::Loki)?;
            body.extend(&loki::streams::request_from_json(&kept.record).ok_or_else(misfit)?);
        }
        Spelling::Bulk(style) => {
            require(Protocol::Bulk)?;
            let action = kept.action.clone().or_else(|| style.index.action_for(kept.record.as_bytes()));
            body.extend(format!("{}\n{}\n", action.ok_or_else(misfit)?, kept.record).as_bytes());
        }
        Spelling::Json { .. } => {
            require(Protocol::Lines)?;
            body.extend(format!("{}\n", kept.record).as_bytes());
        }
        Spelling::Text(_) | Spelling::Nothing => return Err(misfit()),
    }
    Ok(())
}

/// How to divide a body of restored records into requests. With none, it goes whole.
pub(crate) fn parts(output: &OutputPlan, body: &[u8]) -> Vec<Vec<usize>> {
    match output.spelling {
        Spelling::Loki(_) => loki::streams::parts_by_stream(body),
        _ => Vec::new(),
    }
}

//! OTLP, over HTTP and gRPC.

#[cfg(feature = "grpc")]
mod grpc;
mod records;
mod reply;

use super::assembler::Assembler;
use super::http_endpoint::HttpTarget;
use super::kind::Overtaking;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, codec_of};
use super::renderer::{Renderer, Rendering};
use super::splitter::{FoundRecord, Splitter, json_text};
use super::verdict::Reason;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::output_state::OutputState;
use crate::config::{Output, OutputSetting};
use crate::net::client::remote::{HTTP, Remote};
use crate::record::chunk::Record;
use crate::record::origin::Origin;
use crate::record::otlp::to_lines::{self, Malformed};
use crate::record::parser::{Depth, Parser};
use crate::record::view::View;
use crate::state::rejected::KeptRequest;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::MAX_DEPTH;
use lograil_kernel::otlp::{self, Heading};
use lograil_kernel::tape::Row;
use records::OtlpRenderer;
use std::io;
use std::sync::Arc;

/// The file of rejected records knows the form of this kind's records by this name.
const KEPT_FORM: &str = "otlp";

pub(super) fn over_http<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    Builder::new(HttpTarget::settings(url, &[OutputSetting::Resource, OutputSetting::ExactUrl]), |_| {
        let codec = codec_of(output, Codec::Gzip)?;
        let remote = Remote::new(url, HTTP, output)?.with_default_path(if output.exact_url { "/" } else { "/v1/logs" });
        let name = format!("otlp={}", remote.name());
        let target = HttpTarget {
            remote: Arc::new(remote),
            codec,
            content_type: "application/x-protobuf",
            key_header: None,
            judge: Arc::new(reply::judge),
        };
        Ok(Otlp { name, codec, resource: output.resource[..].into(), open: Box::new(move || target.open()) })
    })
}

pub(super) fn over_grpc<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    Builder::new::<Otlp>(HttpTarget::settings(url, &[OutputSetting::Resource]), move |_| {
        let codec = codec_of(output, Codec::Gzip)?;
        std::cfg_select! {
            feature = "grpc" => {
                let remote = Arc::new(Remote::new(url, HTTP, output)?);
                if !remote.path.is_empty() || remote.query.is_some() {
                    return Err(Error::invalid("target", "a gRPC URL has no path or query"));
                }
                Ok(Otlp {
                    name: format!("otlp-grpc={}", remote.name()),
                    codec,
                    resource: output.resource[..].into(),
                    open: Box::new(move || Box::new(grpc::Grpc::new(remote.clone(), codec))),
                })
            }
            _ => {
                let _ = codec;
                Err(Error::left_out("target", "grpc"))
            }
        }
    })
}

struct Otlp {
    name: String,
    codec: Codec,
    /// The user's resource attributes.
    resource: Arc<[(String, String)]>,
    open: Box<dyn Fn() -> Box<dyn Endpoint> + Send + Sync>,
}

impl OutputKind for Otlp {
    fn name(&self) -> String {
        self.name.clone()
    }

    /// The size is gRPC's default limit. Many HTTP receivers have a gRPC hop behind them.
    fn needs(&self) -> Needs {
        Needs {
            encoding: Some(format!("otlp {:?}", self.resource)),
            senders: true,
            takes_otlp: true,
            overtaking: Overtaking::Harmless,
            max_request_bytes: 4 << 20,
            ..Needs::new(Depth::Meaning, self.codec, Batching::Network)
        }
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        Box::new(OtlpRenderer::new(self.resource.clone()))
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok((self.open)())
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        Some(self)
    }
}

/// A record is its `LogRecord`, and its context is the heading of its group.
impl Splitter for Otlp {
    fn find(&self, body: &[u8], count: usize) -> Vec<FoundRecord> {
        otlp::records(body)
            .take(count)
            .map(|(heading, record)| FoundRecord::new(body, record, &heading.parts()))
            .collect()
    }

    fn join(&self, body: &[u8], records: &[(FoundRecord, Option<&Reason>)]) -> Buffer {
        otlp::request(records.iter().map(|(record, _)| {
            let [resource, resource_schema, scope, scope_schema] = record.context(body);
            (Heading { resource, resource_schema, scope, scope_schema }, record.own(body))
        }))
    }

    /// It is kept in the form that an OTLP listener gives, which has its whole resource.
    fn keep(&self, body: &[u8], record: FoundRecord) -> io::Result<KeptRequest> {
        let mut json = String::new();
        let converted = to_lines::as_json(&self.join(body, &[(record, None)]), 0, MAX_DEPTH as u32, |line, _, _| {
            json = json_text(line);
            Ok(())
        });
        converted.map_err(|Malformed(reason)| io::Error::other(reason))?;
        Ok(KeptRequest::new(KEPT_FORM, json))
    }

    fn restore(&self, kept: &KeptRequest, parser: &mut Parser, body: &mut Buffer) -> bool {
        if !kept.may_be(KEPT_FORM) {
            return false;
        }
        let mut text = Buffer::from(kept.record.as_bytes());
        let record = Record { text: Span::new(0, text.len()), is_from_otlp: true, ..Record::default() };
        parser.forget_text();
        let parsed = parser.parse(&mut text, &record, Depth::Meaning);
        let row = Row { text: &text, fields: &parser.tape, time: parsed.time, level: parsed.level, stream: None };
        let mut renderer = OtlpRenderer::new([].into());
        renderer.begin(body, &Arc::new(Origin::nowhere()), 0);
        let rendering = renderer.record(body, &View { row, record: &record, parsed, cells: &[] });
        renderer.end(body);
        rendering == Rendering::Written
    }

    fn divide_restored(&self, _: &[u8]) -> Vec<Vec<usize>> {
        Vec::new()
    }
}

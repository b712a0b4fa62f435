//! Loki's push API, in Protocol Buffers.

mod entries;
mod labels;
mod reply;
mod streams;
mod tenants;
mod timeline;

use super::assembler::{Assembler, for_each_payload};
use super::http_endpoint::HttpTarget;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, codec_of};
use super::renderer::Renderer;
use super::routes::Routes;
use super::splitter::{FoundRecord, Splitter};
use super::verdict::Reason;
use crate::base::clock::SECOND;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::output_state::OutputState;
use crate::config::{Output, OutputSetting};
use crate::net::client::remote::{HTTP, Remote};
use crate::record::parser::{Depth, Parser};
use crate::state::rejected::KeptRequest;
use entries::Entries;
use labels::LokiPlan;
use lograil_kernel::buffer::Buffer;
use std::io;
use std::sync::Arc;
use streams::Streams;

/// The file of rejected records knows the form of this kind's records by this name.
const KEPT_FORM: &str = "loki";

// Loki's default rules for an entry's time.
const MAX_AGE: i64 = 7 * 24 * 3600 * SECOND;
const MAX_AHEAD: i64 = 600 * SECOND;
/// How far an entry may be behind the newest of its stream.
const MAX_BEHIND: i64 = 3600 * SECOND;

// Field numbers, named after the message that holds them.
const REQUEST_STREAM: u8 = 1;
const STREAM_LABELS: u8 = 1;
const STREAM_ENTRY: u8 = 2;
const ENTRY_TIME: u8 = 1;
const ENTRY_LINE: u8 = 2;
const ENTRY_METADATA: u8 = 3;
const PAIR_NAME: u8 = 1;
const PAIR_VALUE: u8 = 2;

pub(super) fn builder<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    let own = [
        OutputSetting::Labels,
        OutputSetting::Metadata,
        OutputSetting::MaxLine,
        OutputSetting::MaxLabelValues,
        OutputSetting::Tenant,
        OutputSetting::MaxRoutes,
    ];
    Builder::new(HttpTarget::settings(url, &own), |pipeline| {
        // Loki takes nothing but a snappy block, which may have gzip around it.
        let codec = match codec_of(output, Codec::Snappy)? {
            Codec::Zstd => return Err(Error::invalid(OutputSetting::Compression.field(), "Loki takes no zstd")),
            Codec::Plain => Codec::StoredSnappy,
            Codec::Gzip => Codec::GzipOfStoredSnappy,
            snappy => snappy,
        };
        let tenants =
            output.tenant.as_deref().map(|template| tenants::routes(template, output, &pipeline.rows)).transpose()?;
        let target = HttpTarget {
            remote: Arc::new(Remote::new(url, HTTP, output)?.with_default_path("/loki/api/v1/push")),
            codec,
            content_type: "application/x-protobuf",
            key_header: tenants.as_ref().map(|tenants| (tenants::HEADER, tenants.fallback(0))),
            judge: Arc::new(reply::judge),
        };
        // Each output keeps its own count of the values that fields have given its labels.
        let has_fixed_labels = output.labels.iter().all(|(_, constant)| constant.is_some());
        let tenants = tenants.filter(|_| output.tenant.as_ref().is_some_and(|template| template.contains(['{', '%'])));
        let encoding = (has_fixed_labels && tenants.is_none()).then(|| {
            format!("loki {:?} {:?} {:?} {:?}", output.labels, output.metadata, output.max_line, output.max_routes)
        });
        Ok(Loki { target, tenants, plan: Arc::new(LokiPlan::new(output)?), encoding })
    })
}

struct Loki {
    target: HttpTarget,
    /// There are none if all records have one tenant.
    tenants: Option<Arc<Routes>>,
    plan: Arc<LokiPlan>,
    encoding: Option<String>,
}

impl OutputKind for Loki {
    fn name(&self) -> String {
        format!("loki={}", self.target.remote.name())
    }

    /// One connection keeps each stream in order. A request above a stream's burst limit would never pass.
    fn needs(&self) -> Needs {
        Needs {
            encoding: self.encoding.clone(),
            senders: true,
            has_destinations: self.tenants.is_some(),
            max_request_bytes: 1 << 20,
            ..Needs::new(Depth::Meaning, self.target.codec, Batching::Network)
        }
    }

    fn renderer(&self, output: &Arc<OutputState>) -> Box<dyn Renderer> {
        let entries = Box::new(Entries::new(&self.plan, output));
        match &self.tenants {
            Some(tenants) => tenants.renderer(entries, output),
            None => entries,
        }
    }

    fn assembler(&self, history: OutputHistory) -> Option<Box<dyn Assembler>> {
        let mut streams = Streams::new(history);
        Some(for_each_payload(move |payload, now| {
            streams.gather(payload, now.wall);
            Ok(())
        }))
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(self.target.open())
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        Some(self)
    }
}

/// A record is its entry, and its context is its labels.
impl Splitter for Loki {
    fn find(&self, body: &[u8], count: usize) -> Vec<FoundRecord> {
        streams::entries(body).take(count).map(|(labels, entry)| FoundRecord::new(body, entry, &[labels])).collect()
    }

    fn join(&self, body: &[u8], records: &[(FoundRecord, Option<&Reason>)]) -> Buffer {
        streams::request(records.iter().map(|(record, _)| (record.context(body)[0], record.own(body))))
    }

    fn keep(&self, body: &[u8], record: FoundRecord) -> io::Result<KeptRequest> {
        Ok(KeptRequest::new(KEPT_FORM, streams::entry_as_json((record.context(body)[0], record.own(body)))))
    }

    fn restore(&self, kept: &KeptRequest, _: &mut Parser, body: &mut Buffer) -> bool {
        let request = streams::request_from_json(&kept.record).filter(|_| kept.may_be(KEPT_FORM));
        request.map(|request| body.extend(&request)).is_some()
    }

    fn divide_restored(&self, body: &[u8]) -> Vec<Vec<usize>> {
        streams::parts_by_stream(body)
    }
}

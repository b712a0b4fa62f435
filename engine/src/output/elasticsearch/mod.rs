//! Elasticsearch and OpenSearch, through their `_bulk` API.

mod documents;
mod fallback;
mod reply;

use super::assembler::Assembler;
use super::http_endpoint::HttpTarget;
use super::kind::Overtaking;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, RowShape, codec_of};
use super::layouts::json::{self, JsonPlan};
use super::renderer::Renderer;
use super::splitter::{FoundRecord, Splitter, json_text};
use super::verdict::Reason;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::output_state::OutputState;
use crate::config::{Output, OutputSetting};
use crate::net::client::remote::{HTTP, Remote};
use crate::record::parser::{Depth, Parser};
use crate::state::rejected::KeptRequest;
use documents::{BulkPlan, Documents, Index};
use lograil_kernel::buffer::Buffer;
use std::io;
use std::sync::Arc;

/// The file of rejected records knows the form of this kind's records by this name.
const KEPT_FORM: &str = "bulk";

/// It keeps the statuses of the good items too, or the bad ones would lose their places.
const FILTER: &str = "filter_path=errors,items.*.status,items.*.error";

pub(super) fn builder<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    let mut settings = HttpTarget::settings(url, &JsonPlan::SETTINGS);
    settings.extend([OutputSetting::Dedot].into_iter().chain(url.contains('{').then_some(OutputSetting::MaxRoutes)));
    Builder::new(settings, |pipeline| Elasticsearch::new(url, output, &pipeline.rows))
}

struct Elasticsearch {
    /// The URL without its secrets.
    name: String,
    target: HttpTarget,
    plan: BulkPlan,
    encoding: String,
}

impl Elasticsearch {
    fn new(url: &str, output: &Output, rows: &RowShape) -> Result<Self, Error> {
        let codec = codec_of(output, Codec::Gzip)?;
        if codec == Codec::Zstd {
            return Err(Error::invalid(OutputSetting::Compression.field(), "Elasticsearch takes no zstd"));
        }
        // A template is not valid in a URL, so it comes off first. A label's key in it may have a slash.
        let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let address = address.trim_end_matches('/');
        let slash = address[..address.find('{').unwrap_or(address.len())].rfind('/');
        let parts =
            slash.map(|slash| (&address[..slash], &address[slash + 1..])).filter(|(server, _)| server.contains("://"));
        let (server, index) = parts
            .ok_or_else(|| Error::invalid("target", "the URL must end in an index, as in http://HOST:9200/logs"))?;
        let mut remote = Remote::new(&format!("{server}/{query}"), HTTP, output)?;
        remote.path.truncate(remote.path.trim_end_matches('/').len());
        let name = format!("{}/{index}", remote.name());
        remote.path += "/_bulk";
        remote.query = Some(remote.query.iter().fold(FILTER.to_owned(), |filter, own| format!("{own}&{filter}")));
        let json = JsonPlan::new(output, OutputRole::Ships)?;
        let encoding = format!("bulk {index} {} {json:?}", output.dedot);
        let (index, routes) = Index::new(index, output, rows)?;
        let plan = BulkPlan { index: index.clone(), routes, dedot: output.dedot, json };
        let target = HttpTarget {
            remote: Arc::new(remote),
            codec,
            content_type: "application/x-ndjson",
            key_header: None,
            judge: Arc::new(move |reply| reply::judge(reply, &index.of_key(reply.request.key))),
        };
        Ok(Self { name, target, plan, encoding })
    }
}

impl OutputKind for Elasticsearch {
    fn name(&self) -> String {
        format!("elasticsearch={}", self.name)
    }

    fn needs(&self) -> Needs {
        let usual = Needs::new(Depth::Meaning, self.target.codec, Batching::Network);
        Needs {
            ids: true,
            senders: true,
            has_destinations: self.plan.routes.is_some(),
            encoding: self.plan.routes.is_none().then(|| self.encoding.clone()),
            overtaking: Overtaking::Harmless,
            max_request_bytes: 8 << 20,
            ..usual
        }
    }

    fn renderer(&self, output: &Arc<OutputState>) -> Box<dyn Renderer> {
        Box::new(Documents::new(&self.plan, output))
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(self.target.open())
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        Some(self)
    }
}

/// A record is its document, and its context is its action.
impl Splitter for Elasticsearch {
    fn find(&self, body: &[u8], count: usize) -> Vec<FoundRecord> {
        let mut lines = json::lines(body);
        let items = std::iter::from_fn(|| lines.next().zip(lines.next())).take(count);
        items.map(|(action, document)| FoundRecord::new(body, document, &[action])).collect()
    }

    fn join(&self, body: &[u8], records: &[(FoundRecord, Option<&Reason>)]) -> Buffer {
        let mut joined = Buffer::default();
        for (record, clash) in records {
            joined.extend(record.context(body)[0]);
            match clash {
                Some(reason) => fallback::write(&mut joined, record.own(body), &reason.to_string()),
                None => joined.extend(record.own(body)),
            }
        }
        joined
    }

    fn keep(&self, body: &[u8], record: FoundRecord) -> io::Result<KeptRequest> {
        let action = Some(json_text(record.context(body)[0]));
        Ok(KeptRequest { action, ..KeptRequest::new(KEPT_FORM, json_text(record.own(body))) })
    }

    fn restore(&self, kept: &KeptRequest, _: &mut Parser, body: &mut Buffer) -> bool {
        let action = kept.action.clone().or_else(|| self.plan.index.action_for(kept.record.as_bytes()));
        let Some(action) = action.filter(|_| kept.may_be(KEPT_FORM)) else { return false };
        body.extend(format!("{action}\n{}\n", kept.record).as_bytes());
        true
    }

    fn divide_restored(&self, _: &[u8]) -> Vec<Vec<usize>> {
        Vec::new()
    }
}

//! Elasticsearch and OpenSearch: the `_bulk` request, and its reply item by item.

pub(super) mod documents;

use super::compress::Codec;
use super::delivery::{Item, Verdict};
use super::net::http::{Dialect, Http, Reply};
use super::net::remote::{HTTP, Remote};
use crate::Error;
use crate::description::Output;
use documents::Index;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// With the statuses of the good items too, or the bad ones would lose their places.
const FILTER: &str = "filter_path=errors,items.*.status,items.*.error";

/// The URL without its secrets, the endpoint and the index.
pub(super) fn connect(url: &str, output: &Output, codec: Codec) -> Result<(String, Http, Index), Error> {
    // A date pattern is not valid in a URL, so it comes off first.
    let (address, query) = url.split_once('?').map_or((url, None), |(address, query)| (address, Some(query)));
    let parts = address.trim_end_matches('/').rsplit_once('/').filter(|(server, _)| server.contains("://"));
    let (server, index) =
        parts.ok_or_else(|| Error::invalid("target", "the URL must end in an index, as in http://HOST:9200/logs"))?;
    let mut remote =
        Remote::new(&format!("{server}/{}", query.map_or(String::new(), |query| format!("?{query}"))), HTTP, output)?;
    remote.path.truncate(remote.path.trim_end_matches('/').len());
    let name = format!("{}/{index}", remote.name());
    remote.path += "/_bulk";
    remote.query = Some(remote.query.iter().fold(FILTER.to_owned(), |filter, own| format!("{own}&{filter}")));
    let dialect = Dialect { content_type: "application/x-ndjson", connections: 4, max_request_bytes: 8 << 20, judge };
    Ok((name, Http::new(remote, codec, dialect), Index::new(index)?))
}

#[derive(Deserialize)]
struct BulkReply {
    errors: bool,
    #[serde(default)]
    items: Vec<BTreeMap<String, Outcome>>,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    #[serde(default)]
    error: Value,
}

fn judge(reply: &Reply<'_>) -> Verdict {
    if !reply.status.is_success() {
        return reply.usual_verdict();
    }
    if reply.body.starts_with(br#"{"errors":false"#) {
        return Verdict::Delivered;
    }
    match serde_json::from_slice(&reply.body) {
        Ok(BulkReply { errors: false, .. }) => Verdict::Delivered,
        Ok(BulkReply { items, .. }) if items.len() == reply.records && items.iter().all(|item| item.len() == 1) => {
            Verdict::Itemised(items.iter().flat_map(BTreeMap::values).map(|outcome| item(outcome, reply)).collect())
        }
        _ => Verdict::retry("the reply does not say what became of each record".to_owned()),
    }
}

fn item(Outcome { status, error }: &Outcome, reply: &Reply<'_>) -> Item {
    let reason = || {
        let parts = [&error["type"], &error["reason"], &error["caused_by"]["reason"], error];
        let words =
            parts.into_iter().filter_map(Value::as_str).fold(format!("status {status}"), |all, part| all + ": " + part);
        reply.remote.quote(words)
    };
    match status {
        // A conflict is this very record, stored by an earlier try.
        200..300 | 409 => Item::Delivered,
        // 403 is also a write block, which gets lifted.
        401 | 403 | 408 | 429 | 500.. => Item::Retry(reason()),
        _ => Item::Rejected(reason()),
    }
}

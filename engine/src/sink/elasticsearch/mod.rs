//! Elasticsearch and OpenSearch, through their `_bulk` API.

pub(super) mod documents;
pub(super) mod fallback;
mod reply;

use super::compress::Codec;
use super::net::http::{Dialect, Http};
use super::net::remote::{HTTP, Remote};
use crate::Error;
use crate::description::Output;
use documents::Index;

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
    let index = Index::new(index)?;
    let judged_index = index.clone();
    let dialect = Dialect {
        content_type: "application/x-ndjson",
        connections: 4,
        max_request_bytes: 8 << 20,
        judge: Box::new(move |reply| reply::judge(reply, &judged_index)),
    };
    Ok((name, Http::new(remote, codec, dialect), index))
}

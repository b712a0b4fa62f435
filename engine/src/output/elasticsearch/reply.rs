//! The reply to a `_bulk` request, item by item.

use super::documents::Index;
use crate::base::clock::unix_nanoseconds;
use crate::output::http_endpoint::Reply;
use crate::output::layouts::json;
use crate::output::verdict::{Item, Reason, Suspicion, Verdict};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::time::SystemTime;

/// How the servers say that a document does not fit the index's mapping.
const MAPPING_ERRORS: [&str; 10] = [
    "mapper_parsing_exception",
    "document_parsing_exception",
    "mapper_exception",
    "strict_dynamic_mapping_exception",
    "mapper [",
    "mapping [",
    "Limit of total fields",
    "Limit of mapping depth",
    "immense term",
    "object field starting or ending with",
];
/// How they say, with a 400 too, that no document could be written.
const CLUSTER_ERRORS: [&str; 4] =
    ["validation_exception", "invalid_index_name_exception", "pipeline with id", "no write index"];

#[derive(Deserialize)]
struct BulkReply {
    errors: bool,
    #[serde(default)]
    items: Vec<BTreeMap<String, ItemReply>>,
}

#[derive(Deserialize)]
struct ItemReply {
    status: u16,
    #[serde(default)]
    error: Value,
}

/// Which index of the output an item was for.
#[derive(Clone, Copy)]
enum ItemIndex {
    /// The name has no date. It may be an alias for several indices.
    Only,
    Today,
    OtherDate,
}

pub(super) fn judge(reply: &Reply<'_>, index: &Index) -> Verdict {
    if !reply.status.is_success() {
        return reply.failure(&reply.body);
    }
    if reply.body.starts_with(br#"{"errors":false"#) {
        return Verdict::Delivered;
    }
    let items = match serde_json::from_slice(&reply.body) {
        Ok(BulkReply { errors: false, .. }) => return Verdict::Delivered,
        Ok(BulkReply { items, .. }) => items,
        Err(_) => return reply.foreign("a bulk reply"),
    };
    if items.len() != reply.request.records || items.iter().any(|item| item.len() != 1) {
        return Verdict::retry("the reply does not say what became of each record".to_owned());
    }
    let mut todays_action = Default::default();
    index.begin_action(&mut todays_action, unix_nanoseconds(SystemTime::now()));
    let targets = json::lines(reply.request.plain).step_by(2).map(|action| match index.is_dated() {
        false => ItemIndex::Only,
        true if action.starts_with(&todays_action) => ItemIndex::Today,
        true => ItemIndex::OtherDate,
    });
    let items = items.iter().flat_map(BTreeMap::values).zip(targets);
    Verdict::Itemised(items.map(|(item, target)| judge_item(item, target, reply)).collect())
}

fn judge_item(ItemReply { status, error }: &ItemReply, target: ItemIndex, reply: &Reply<'_>) -> Item {
    // A conflict is this very record, stored by an earlier try.
    if let 200..300 | 409 = status {
        return Item::Delivered;
    }
    let parts = [&error["type"], &error["reason"], &error["caused_by"]["reason"], error];
    let words = parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": ");
    let says_any = |any: &[&str]| any.iter().any(|part| words.contains(part));
    // The type is the name of one of the server's exceptions. All else may quote the document.
    let is_name =
        |kind: &&str| kind.ends_with("_exception") && kind.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
    let (summary, rest) = match error["type"].as_str().filter(is_name) {
        Some(kind) => (format!("status {status}: {kind}"), words[kind.len()..].trim_start_matches(": ")),
        None => (format!("status {status}"), &words[..]),
    };
    let reason = Reason { summary, server_message: reply.remote.quote(rest) };
    // An index that lifecycle management has made read-only is as good as closed.
    let is_closed = error["type"] == "index_closed_exception" || (*status == 403 && says_any(&["index write (api)"]));
    match (status, target) {
        (_, ItemIndex::OtherDate) if is_closed => Item::Suspect(Suspicion::OldIndexClosed, reason),
        (_, ItemIndex::Today) if is_closed => Item::Retry(reason),
        (_, ItemIndex::Only) if is_closed => Item::Suspect(Suspicion::IndexUnavailable, reason),
        (404, ItemIndex::OtherDate | ItemIndex::Only) => Item::Suspect(Suspicion::IndexUnavailable, reason),
        (400, _) if says_any(&MAPPING_ERRORS) => Item::Clashes(reason),
        (400, _) if says_any(&CLUSTER_ERRORS) => Item::Retry(reason),
        (400 | 413, _) => Item::Suspect(Suspicion::Invalid, reason),
        _ => Item::Retry(reason),
    }
}

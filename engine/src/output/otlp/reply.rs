//! What an OTLP server's reply says.

use crate::net::client::remote::Remote;
use crate::output::http_endpoint::Reply;
use crate::output::verdict::{Reason, Verdict};
use lograil_kernel::parse::Certainty;
use lograil_kernel::protobuf::{Value, next_field, number, single};
use serde::Deserialize;
use ureq_proto::http::header;

pub(super) fn judge(reply: &Reply<'_>) -> Verdict {
    let is_of_type = |name| reply.header(header::CONTENT_TYPE).is_some_and(|kind| kind.contains(name));
    if !reply.status.is_success() {
        return reply.failure(if is_of_type("protobuf") { single(&reply.body, 2) } else { &reply.body });
    }
    let certainty = if is_of_type("protobuf") { Certainty::Declared } else { Certainty::Guessed };
    let response = PartialSuccess::from_protobuf(&reply.body, certainty);
    match response.or_else(|| PartialSuccess::from_json(&reply.body)) {
        Some(response) => response.verdict(reply.request.records, reply.remote),
        None => reply.foreign("an OTLP response"),
    }
}

/// All that an `ExportLogsServiceResponse` holds.
#[derive(Default)]
pub(super) struct PartialSuccess {
    rejected: u64,
    message: Vec<u8>,
}

impl PartialSuccess {
    /// Gives `None` if it is no such message. Short text can be valid protobuf by chance, so fields that are not known
    /// yet are taken only if the server has declared it to be protobuf.
    pub(super) fn from_protobuf(response: &[u8], certainty: Certainty) -> Option<Self> {
        let is_whole = |mut message: &[u8], is_known: fn(u64, Value<'_>) -> bool| {
            while !message.is_empty() {
                next_field(&mut message).filter(|&(number, value)| {
                    is_known(number, value) || (certainty == Certainty::Declared && number > 1)
                })?;
            }
            Some(())
        };
        let partial = single(response, 1);
        is_whole(response, |number, value| matches!((number, value), (1, Value::Bytes(_))))?;
        is_whole(partial, |number, value| matches!((number, value), (1, Value::Number(_)) | (2, Value::Bytes(_))))?;
        Some(Self { rejected: number(partial, 1), message: single(partial, 2).to_vec() })
    }

    /// Some servers answer in JSON, whatever the request was in.
    fn from_json(response: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Response {
            #[serde(default, rename = "partialSuccess", alias = "partial_success")]
            partial: serde_json::Value,
        }
        response.trim_ascii_start().starts_with(b"{").then_some(())?;
        let Response { partial } = serde_json::from_slice(response).ok()?;
        let member = |keys: [&str; 2]| keys.into_iter().find_map(|key| partial.get(key));
        let rejected = member(["rejectedLogRecords", "rejected_log_records"]);
        let message = member(["errorMessage", "error_message"]).and_then(serde_json::Value::as_str);
        Some(Self {
            rejected: rejected.map_or(Some(0), |count| count.as_u64().or_else(|| count.as_str()?.parse().ok()))?,
            message: message.unwrap_or_default().into(),
        })
    }

    pub(super) fn verdict(self, sent: usize, remote: &Remote) -> Verdict {
        let reason = Reason { summary: "a partial success".to_owned(), server_message: remote.quote(&self.message) };
        match usize::try_from(self.rejected).unwrap_or(usize::MAX) {
            0 if self.message.is_empty() => Verdict::Delivered,
            // Nothing was stored, so the records can be sent again, or kept, as after any other refusal.
            records @ 1.. if records >= sent => Verdict::Refused { reason },
            records => Verdict::PartlyRejected { records, reason },
        }
    }
}

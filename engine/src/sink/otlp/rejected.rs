//! OTLP back into JSON, for the records that are kept as rejected.

use crate::format::times::timestamp;
use crate::source::net::otlp::BYTES_TAG;
use base64::prelude::{BASE64_STANDARD, Engine};
use lograil_kernel::otlp::{self, Heading};
use lograil_kernel::protobuf::{Value as Wire, fields, repeated, single};
use serde_json::{Map, Value, json};

/// Each record of a request as a JSON object.
pub(crate) fn records_as_json(request: &[u8]) -> impl Iterator<Item = Value> {
    otlp::records(request).map(|(Heading { resource, .. }, record)| {
        let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
        let known = fields(record).filter_map(|field| match field {
            (1, Wire::Number(time @ 1..)) => Some(("timestamp", timestamp(time as i64).to_string().into())),
            (3, Wire::Bytes(level)) => Some(("level", text(level))),
            (5, Wire::Bytes(body)) => Some(("body", any_value(body))),
            (9, Wire::Bytes(id)) => Some(("trace_id", hex(id))),
            (10, Wire::Bytes(id)) => Some(("span_id", hex(id))),
            _ => None,
        });
        known.chain([("attributes", pairs(record, 6)), ("resource", pairs(resource, 1))]).collect()
    })
}

fn text(bytes: &[u8]) -> Value {
    String::from_utf8_lossy(bytes).into()
}

fn pairs(message: &[u8], number: u8) -> Value {
    let pair = |pair| (String::from_utf8_lossy(single(pair, 1)).into_owned(), any_value(single(pair, 2)));
    repeated(message, number).map(pair).collect::<Map<_, _>>().into()
}

fn any_value(message: &[u8]) -> Value {
    match fields(message).next() {
        Some((1, Wire::Bytes(string))) => text(string),
        Some((2, Wire::Number(flag))) => (flag != 0).into(),
        Some((3, Wire::Number(integer))) => (integer as i64).into(),
        Some((4, Wire::Number(bits))) => f64::from_bits(bits).into(),
        Some((5, Wire::Bytes(list))) => repeated(list, 1).map(any_value).collect(),
        Some((6, Wire::Bytes(list))) => pairs(list, 1),
        Some((7, Wire::Bytes(bytes))) => json!({ BYTES_TAG: BASE64_STANDARD.encode(bytes) }),
        _ => Value::Null,
    }
}

//! OTLP's JSON, turned into its protobuf, so that one reader serves for both.

use crate::net::server::Refusal;
use crate::record::otlp::to_lines::INVALID_PREFIX;
use Type::*;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::Scanner;
use lograil_kernel::level::Level;
use lograil_kernel::otlp::{id_bytes, text_attribute};
use lograil_kernel::protobuf::{self, Nested};
use lograil_kernel::tape::{Field, Kind, Member, members};

#[derive(Clone, Copy)]
enum Type {
    Text,
    Bool,
    Integer,
    Severity,
    Time,
    Double,
    Base64,
    TraceId,
    SpanId,
    Message(&'static [Known]),
    List(&'static [Known]),
}

const RECORD_ATTRIBUTE: u8 = 6;

/// A key, its field number and its type.
type Known = (&'static str, u8, Type);

static REQUEST: [Known; 1] = [("resourceLogs", 1, List(&GROUP))];
static GROUP: [Known; 3] = [("resource", 1, Message(&RESOURCE)), ("scopeLogs", 2, List(&LOGS)), ("schemaUrl", 3, Text)];
static RESOURCE: [Known; 2] = [("attributes", 1, List(&PAIR)), ("droppedAttributesCount", 2, Integer)];
static LOGS: [Known; 3] = [("scope", 1, Message(&SCOPE)), ("logRecords", 2, List(&RECORD)), ("schemaUrl", 3, Text)];
static SCOPE: [Known; 4] =
    [("name", 1, Text), ("version", 2, Text), ("attributes", 3, List(&PAIR)), ("droppedAttributesCount", 4, Integer)];
static RECORD: [Known; 11] = [
    ("timeUnixNano", 1, Time),
    ("severityNumber", 2, Severity),
    ("severityText", 3, Text),
    ("body", 5, Message(&VALUE)),
    ("attributes", RECORD_ATTRIBUTE, List(&PAIR)),
    ("droppedAttributesCount", 7, Integer),
    ("flags", 8, Integer),
    ("traceId", 9, TraceId),
    ("spanId", 10, SpanId),
    ("observedTimeUnixNano", 11, Time),
    ("eventName", 12, Text),
];
static PAIR: [Known; 2] = [("key", 1, Text), ("value", 2, Message(&VALUE))];
static VALUE: [Known; 7] = [
    ("stringValue", 1, Text),
    ("boolValue", 2, Bool),
    ("intValue", 3, Integer),
    ("doubleValue", 4, Double),
    ("arrayValue", 5, Message(&ARRAY)),
    ("kvlistValue", 6, Message(&PAIRS)),
    ("bytesValue", 7, Base64),
];
static ARRAY: [Known; 1] = [("values", 1, List(&VALUE))];
static PAIRS: [Known; 1] = [("values", 1, List(&PAIR))];

pub(crate) fn to_protobuf(json: Vec<u8>, backend: Backend) -> Result<Buffer, Refusal> {
    let mut text = Buffer::from(json.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&json).trim_ascii());
    drop(json);
    let (whole, mut tape, mut out) = (Span::new(0, text.len()), Vec::new(), Buffer::default());
    if text.is_empty() || !Scanner::new(backend).scan(&mut text, whole, &mut tape) {
        return Err(Refusal::malformed("the body is not one JSON object"));
    }
    message(&mut out, &text, &tape, &REQUEST).map(|()| out)
}

/// Unknown keys are passed over, as the protocol asks. So snake case is taken too, or its records would vanish.
fn message(out: &mut Buffer, text: &Buffer, fields: &[Field], known: &[Known]) -> Result<(), Refusal> {
    for member in members(fields).filter(|member| member.field.kind != Kind::Null) {
        let letters = || text.at(member.field.key).iter().filter(|&&byte| byte != b'_').map(u8::to_ascii_lowercase);
        let is_its = |(key, ..): &&Known| letters().eq(key.bytes().map(|byte| byte.to_ascii_lowercase()));
        let Some(&(key, number, kind)) = known.iter().find(is_its) else { continue };
        let wrong = || Refusal::malformed(format!("a value of {key} has the wrong form"));
        let mut nested = |member: Member<'_>, known| {
            if member.field.kind != Kind::Object {
                return Err(wrong());
            }
            let nested = Nested::<4>::begin(out, number);
            let result = message(out, text, member.inside, known);
            nested.end(out);
            result
        };
        match kind {
            Message(known) => nested(member, known)?,
            List(known) if member.field.kind == Kind::Array => {
                members(member.inside).try_for_each(|element| nested(element, known))?
            }
            _ => scalar(out, number, kind, member.field.kind, text.at(member.field.value)).ok_or_else(wrong)?,
        }
    }
    Ok(())
}

fn scalar(out: &mut Buffer, number: u8, wanted: Type, found: Kind, value: &[u8]) -> Option<()> {
    let word = || str::from_utf8(value).ok();
    match (wanted, found) {
        (Text, Kind::Text) => protobuf::bytes(out, number, value),
        (Bool, Kind::True | Kind::False) => protobuf::integer(out, number, u64::from(found == Kind::True)),
        (Severity, Kind::Text) if let Some(name) = word()?.strip_prefix("SEVERITY_NUMBER_") => {
            let (level, step) = name.split_at(name.find(['2', '3', '4']).unwrap_or(name.len()));
            let first = Level::parse(level.as_bytes()).map_or(0, Level::severity);
            protobuf::integer(out, number, u64::from(first) + u64::from(step.parse::<u8>().unwrap_or(1)) - 1);
        }
        (Integer | Severity, Kind::Text | Kind::Integer) => {
            protobuf::integer(out, number, word()?.parse::<i64>().ok()? as u64)
        }
        (Time, Kind::Text | Kind::Integer) => protobuf::fixed64(out, number, word()?.parse().ok()?),
        (Double, Kind::Text | Kind::Integer | Kind::Decimal) => {
            protobuf::fixed64(out, number, word()?.parse::<f64>().ok()?.to_bits())
        }
        (Base64, Kind::Text) => {
            let digits = word()?.trim_end_matches('=');
            let bytes = BASE64_STANDARD_NO_PAD.decode(digits).or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(digits));
            protobuf::bytes(out, number, &bytes.ok()?);
        }
        (TraceId | SpanId, _) if value.is_empty() || matches!(found, Kind::Object | Kind::Array) => {}
        (TraceId, _) if let Some(id) = id_bytes::<16>(value) => protobuf::bytes(out, number, &id),
        (SpanId, _) if let Some(id) = id_bytes::<8>(value) => protobuf::bytes(out, number, &id),
        (TraceId | SpanId, _) => {
            let key = format!("{INVALID_PREFIX}{}_id", if matches!(wanted, TraceId) { "trace" } else { "span" });
            text_attribute(out, RECORD_ATTRIBUTE, &key, &String::from_utf8_lossy(value));
        }
        _ => return None,
    }
    Some(())
}

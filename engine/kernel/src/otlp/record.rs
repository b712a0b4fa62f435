//! One `LogRecord`.

use super::{SCOPE_LOGS_RECORD, short};
use crate::buffer::{Buffer, Span};
use crate::level::Level;
use crate::number;
use crate::protobuf::{self, BYTES, FIXED64, Nested, VARINT, tag};
use crate::tape::{Kind, Member, Role, Row, members, with_role};

/// Each level is up to three messages, and decoders refuse a whole request that nests more than 100.
const NESTING: u8 = 31;

const RECORD_TIME: u8 = 1;
const RECORD_SEVERITY_NUMBER: u8 = 2;
const RECORD_SEVERITY_TEXT: u8 = 3;
const RECORD_BODY: u8 = 5;
const RECORD_ATTRIBUTE: u8 = 6;
const RECORD_TRACE_ID: u8 = 9;
const RECORD_SPAN_ID: u8 = 10;
pub(super) const RECORD_OBSERVED_TIME: u8 = 11;
pub(super) const PAIR_KEY: u8 = 1;
pub(super) const PAIR_VALUE: u8 = 2;
pub(super) const VALUE_STRING: u8 = 1;
pub(super) const VALUE_BOOL: u8 = 2;
pub(super) const VALUE_INT: u8 = 3;
pub(super) const VALUE_DOUBLE: u8 = 4;
const VALUE_ARRAY: u8 = 5;
const VALUE_PAIRS: u8 = 6;
const LIST_ITEM: u8 = 1;

/// The attribute `log.iostream` for each stream, already encoded.
const STREAM_ATTRIBUTES: [[u8; 26]; 2] =
    [*b"\x32\x18\x0A\x0Clog.iostream\x12\x08\x0A\x06stdout", *b"\x32\x18\x0A\x0Clog.iostream\x12\x08\x0A\x06stderr"];

/// Appends `row` to the open group. `observed` is when it was read.
#[inline]
pub fn record(out: &mut Buffer, row: &Row<'_>, observed: i64) {
    let record = Nested::<2>::begin(out, SCOPE_LOGS_RECORD);
    let time = row.time.and_then(|time| u64::try_from(time).ok());
    let head = &mut out.spare(20)[..20];
    head[..2].copy_from_slice(&[tag(RECORD_SEVERITY_NUMBER, VARINT), row.level.map_or(0, Level::severity)]);
    head[2] = tag(RECORD_OBSERVED_TIME, FIXED64);
    head[3..11].copy_from_slice(&observed.to_le_bytes());
    head[11] = tag(RECORD_TIME, FIXED64);
    head[12..].copy_from_slice(&time.unwrap_or(0).to_le_bytes());
    out.advance(20);

    let (mut rest, mut has_severity_text) = (row.fields, false);
    while let Some((field, after)) = rest.split_first() {
        let text = row.text.padded();
        let left = if field.role == Role::Attribute {
            short::pairs(out, RECORD_ATTRIBUTE, text, rest)
        } else {
            short::run(
                out,
                rest,
                #[inline(always)]
                |room, field| match field.role {
                    Role::Time if time.is_some() && field.descendants == 0 => Some(0),
                    Role::Level => {
                        has_severity_text = true;
                        short::text(room, RECORD_SEVERITY_TEXT, text, field.value)
                    }
                    Role::Message => short::value(room, RECORD_BODY, text, field),
                    _ => None,
                },
            )
        };
        rest = if left.len() < rest.len() {
            left
        } else {
            let (inside, after) = after.split_at(field.descendants as usize);
            any_field(out, row, Member { field, inside });
            after
        };
    }
    if let Some(level) = row.level.filter(|_| !has_severity_text) {
        protobuf::bytes(out, RECORD_SEVERITY_TEXT, level.label().as_bytes());
    }
    if let Some(stream) = row.stream {
        out.extend(&STREAM_ATTRIBUTES[stream as usize]);
    }
    record.end(out);
}

/// Appends a `LogRecord` as it came to the open group. If it does not say when it was observed, that was at `observed`.
pub(super) fn pass_on(out: &mut Buffer, record: &[u8], observed: i64) {
    let nested = Nested::<2>::begin(out, SCOPE_LOGS_RECORD);
    out.extend(record);
    if protobuf::number(record, RECORD_OBSERVED_TIME) == 0 {
        protobuf::fixed64(out, RECORD_OBSERVED_TIME, observed as u64);
    }
    nested.end(out);
}

#[inline(never)]
fn any_field(out: &mut Buffer, row: &Row<'_>, member: Member<'_>) {
    let value = member.field.value;
    match member.field.role {
        Role::Attribute => {
            pair(out, RECORD_ATTRIBUTE, row.text, member, NESTING);
            if let Some(message) = with_role(member.inside, Role::Message) {
                any_value(out, RECORD_BODY, row.text, message);
            }
        }
        // OTLP has no times before 1970.
        Role::Time if row.time < Some(0) => pair(out, RECORD_ATTRIBUTE, row.text, member, NESTING),
        Role::Time | Role::Shadowed => {}
        Role::Level => span(out, RECORD_SEVERITY_TEXT, row.text, value),
        Role::Message => any_value(out, RECORD_BODY, row.text, member),
        Role::TraceId => id::<16>(out, RECORD_TRACE_ID, row.text.at(value)),
        Role::SpanId => id::<8>(out, RECORD_SPAN_ID, row.text.at(value)),
    }
}

/// The bytes of a trace or span id, if `hex` spells exactly `LEN` of them.
pub fn id_bytes<const LEN: usize>(hex: &[u8]) -> Option<[u8; LEN]> {
    let mut id = [0; LEN];
    if hex.len() != 2 * LEN {
        return None;
    }
    for (byte, &[high, low]) in id.iter_mut().zip(hex.as_chunks().0) {
        *byte = (char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8;
    }
    Some(id)
}

pub fn id<const LEN: usize>(out: &mut Buffer, number: u8, hex: &[u8]) {
    if let Some(id) = id_bytes::<LEN>(hex) {
        protobuf::bytes(out, number, &id);
    }
}

pub fn text_attribute(out: &mut Buffer, number: u8, key: &str, text: &str) {
    let pair = Nested::<1>::begin(out, number);
    protobuf::bytes(out, PAIR_KEY, key.as_bytes());
    let value = Nested::<1>::begin(out, PAIR_VALUE);
    protobuf::bytes(out, VALUE_STRING, text.as_bytes());
    value.end(out);
    pair.end(out);
}

#[inline(always)]
fn span(out: &mut Buffer, number: u8, text: &Buffer, span: Span) {
    out.push(tag(number, BYTES));
    protobuf::varint(out, span.len() as u64);
    out.extend_span(text, span);
}

fn pair(out: &mut Buffer, number: u8, text: &Buffer, member: Member<'_>, nesting_left: u8) {
    let pair = Nested::<1>::begin(out, number);
    span(out, PAIR_KEY, text, member.field.key);
    nested_value(out, PAIR_VALUE, text, member, nesting_left);
    pair.end(out);
}

pub fn any_value(out: &mut Buffer, number: u8, text: &Buffer, member: Member<'_>) {
    nested_value(out, number, text, member, NESTING);
}

fn nested_value(out: &mut Buffer, number: u8, text: &Buffer, member: Member<'_>, nesting_left: u8) {
    let (Member { field, inside }, value) = (member, Nested::<1>::begin(out, number));
    match field.kind {
        Kind::Null => {}
        Kind::False | Kind::True => out.extend(&[tag(VALUE_BOOL, VARINT), u8::from(field.kind == Kind::True)]),
        Kind::Integer if let Some(integer) = number::integer_at(text.padded(), field.value) => {
            protobuf::integer(out, VALUE_INT, integer as u64);
        }
        Kind::Decimal if let Some(decimal) = number::decimal_at(text.padded(), field.value) => {
            protobuf::fixed64(out, VALUE_DOUBLE, decimal.to_bits());
        }
        // A number that is out of range keeps its digits.
        Kind::Text | Kind::Integer | Kind::Decimal => span(out, VALUE_STRING, text, field.value),
        Kind::Array | Kind::Object if nesting_left == 0 => {
            let string = Nested::<1>::begin(out, VALUE_STRING);
            crate::json::write::value(out, text, member);
            string.end(out);
        }
        Kind::Array => {
            let list = Nested::<1>::begin(out, VALUE_ARRAY);
            let rest = short::run(out, inside, |room, field| short::value(room, LIST_ITEM, text.padded(), field));
            members(rest).for_each(|element| nested_value(out, LIST_ITEM, text, element, nesting_left - 1));
            list.end(out);
        }
        Kind::Object => {
            let list = Nested::<1>::begin(out, VALUE_PAIRS);
            let rest = short::pairs(out, LIST_ITEM, text.padded(), inside);
            members(rest).for_each(|member| pair(out, LIST_ITEM, text, member, nesting_left - 1));
            list.end(out);
        }
    }
    value.end(out);
}

/// Adds an attribute whose value is an integer to an encoded resource.
pub fn add_count_to_resource(resource: &mut Buffer, key: &str, count: u32) {
    let pair = Nested::<1>::begin(resource, super::RESOURCE_ATTRIBUTE);
    protobuf::bytes(resource, PAIR_KEY, key.as_bytes());
    let value = Nested::<1>::begin(resource, PAIR_VALUE);
    protobuf::integer(resource, VALUE_INT, count.into());
    value.end(resource);
    pair.end(resource);
}

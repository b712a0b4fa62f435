//! One `LogRecord`.

use super::SCOPE_LOGS_RECORD;
use crate::buffer::{Buffer, PADDING, Span};
use crate::level::Level;
use crate::number;
use crate::protobuf::{self, BYTES, FIXED64, Nested, VARINT, tag};
use crate::tape::{self, Field, Kind, Member, Role, Row, members};

/// Each level is up to three messages, and decoders refuse a whole request that nests more than 100.
const NESTING: u8 = 31;

const RECORD_TIME: u8 = 1;
const RECORD_SEVERITY_NUMBER: u8 = 2;
const RECORD_SEVERITY_TEXT: u8 = 3;
const RECORD_BODY: u8 = 5;
const RECORD_ATTRIBUTE: u8 = 6;
const RECORD_TRACE_ID: u8 = 9;
const RECORD_SPAN_ID: u8 = 10;
const RECORD_OBSERVED_TIME: u8 = 11;
const PAIR_KEY: u8 = 1;
const PAIR_VALUE: u8 = 2;
const VALUE_STRING: u8 = 1;
const VALUE_BOOL: u8 = 2;
const VALUE_INT: u8 = 3;
const VALUE_DOUBLE: u8 = 4;
const VALUE_ARRAY: u8 = 5;
const VALUE_PAIRS: u8 = 6;
const LIST_ITEM: u8 = 1;

const STREAM_KEY: &[u8] = b"log.iostream";
/// That attribute for each stream, already encoded.
const STREAM_ATTRIBUTES: [[u8; 26]; 2] =
    [*b"\x32\x18\x0A\x0Clog.iostream\x12\x08\x0A\x06stdout", *b"\x32\x18\x0A\x0Clog.iostream\x12\x08\x0A\x06stderr"];

/// The most that a short field takes, with what its copies overshoot by.
const SHORT_FIELD: usize = 128;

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
    loop {
        rest = &rest[short_fields(out, row, rest, &mut has_severity_text)..];
        let Some((field, after)) = rest.split_first() else { break };
        let (inside, after) = after.split_at(field.descendants as usize);
        any_field(out, row, Member { field, inside }, &mut has_severity_text);
        rest = after;
    }
    if let Some(level) = row.level.filter(|_| !has_severity_text) {
        protobuf::bytes(out, RECORD_SEVERITY_TEXT, level.label().as_bytes());
    }
    if let Some(stream) = row.stream
        && (row.fields.iter().all(|field| field.key.len() != STREAM_KEY.len())
            || tape::member(row.text, row.fields, STREAM_KEY).is_none())
    {
        out.extend(&STREAM_ATTRIBUTES[stream as usize]);
    }
    record.end(out);
}

/// Writes the first of `fields` for as long as they are the usual kind, and tells how many that was.
/// Every length in them fits one byte, and every copy has a fixed size.
#[inline(always)]
fn short_fields(out: &mut Buffer, row: &Row<'_>, fields: &[Field], has_severity_text: &mut bool) -> usize {
    let (room, text) = (out.spare(SHORT_FIELD * fields.len().min(32)), row.text.padded());
    let (mut written, mut count) = (0, 0);
    for field in fields {
        let Some(window) = room.get_mut(written..written + SHORT_FIELD + PADDING).and_then(<[u8]>::first_chunk_mut)
        else {
            break;
        };
        let len = match field.role {
            _ if field.descendants > 0 => None,
            Role::Attribute => short_pair(window, text, field),
            Role::Time if row.time >= Some(0) => Some(0),
            role if field.kind == Kind::Text && matches!(role, Role::Level | Role::Message) => {
                *has_severity_text |= role == Role::Level;
                short_level_or_body(window, text, field)
            }
            _ => None,
        };
        let Some(len) = len else { break };
        (written, count) = (written + len, count + 1);
    }
    out.advance(written);
    count
}

const SHORT_KEY: usize = 32;
const SHORT_TEXT: usize = 80;

/// Writes a string's tag, length and bytes.
#[inline(always)]
fn short_text(out: &mut [u8], number: u8, text: &[u8], span: Span) -> Option<usize> {
    let out: &mut [u8; 2 + SHORT_TEXT] = out.first_chunk_mut()?;
    let source = text.get(span.start as usize..span.start as usize + SHORT_TEXT)?;
    out[..2].copy_from_slice(&[tag(number, BYTES), span.len() as u8]);
    out[2..34].copy_from_slice(&source[..32]);
    if span.len() > 32 {
        out[34..].copy_from_slice(&source[32..]);
    }
    (span.len() <= SHORT_TEXT).then_some(2 + span.len())
}

#[inline(always)]
fn short_level_or_body(out: &mut [u8; SHORT_FIELD], text: &[u8], field: &Field) -> Option<usize> {
    if field.role == Role::Level {
        return short_text(out, RECORD_SEVERITY_TEXT, text, field.value);
    }
    let len = short_text(&mut out[2..], VALUE_STRING, text, field.value)?;
    out[..2].copy_from_slice(&[tag(RECORD_BODY, BYTES), len as u8]);
    Some(2 + len)
}

#[inline(always)]
fn short_pair(out: &mut [u8; SHORT_FIELD], text: &[u8], field: &Field) -> Option<usize> {
    let (key_start, key_len) = (field.key.start as usize, field.key.len());
    if key_len > SHORT_KEY {
        return None;
    }
    out[4..4 + SHORT_KEY].copy_from_slice(text.get(key_start..key_start + SHORT_KEY)?);
    let value = &mut out[6 + key_len..];
    let value_len = if field.kind == Kind::Text {
        short_text(value, VALUE_STRING, text, field.value)?
    } else if field.kind == Kind::Integer {
        value[0] = tag(VALUE_INT, VARINT);
        1 + protobuf::put_varint(value[1..].first_chunk_mut()?, number::integer_at(text, field.value)? as u64)
    } else if field.kind == Kind::Decimal {
        value[0] = tag(VALUE_DOUBLE, FIXED64);
        value[1..9].copy_from_slice(&number::decimal_at(text, field.value)?.to_le_bytes());
        9
    } else {
        return None;
    };
    let pair_len = 4 + key_len + value_len;
    let head = u32::from_le_bytes([tag(RECORD_ATTRIBUTE, BYTES), 0, tag(PAIR_KEY, BYTES), 0])
        | (pair_len as u32) << 8
        | (key_len as u32) << 24;
    out[..4].copy_from_slice(&head.to_le_bytes());
    out[4 + key_len..6 + key_len].copy_from_slice(&[tag(PAIR_VALUE, BYTES), value_len as u8]);
    Some(2 + pair_len)
}

#[inline(never)]
fn any_field(out: &mut Buffer, row: &Row<'_>, member: Member<'_>, has_severity_text: &mut bool) {
    let value = member.field.value;
    match member.field.role {
        Role::Attribute => pair(out, RECORD_ATTRIBUTE, row.text, member, NESTING),
        // OTLP has no times before 1970.
        Role::Time if row.time < Some(0) => pair(out, RECORD_ATTRIBUTE, row.text, member, NESTING),
        Role::Time | Role::Shadowed => {}
        Role::Level => {
            span(out, RECORD_SEVERITY_TEXT, row.text, value);
            *has_severity_text = true;
        }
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
            members(inside).for_each(|element| nested_value(out, LIST_ITEM, text, element, nesting_left - 1));
            list.end(out);
        }
        Kind::Object => {
            let list = Nested::<1>::begin(out, VALUE_PAIRS);
            members(inside).for_each(|member| pair(out, LIST_ITEM, text, member, nesting_left - 1));
            list.end(out);
        }
    }
    value.end(out);
}

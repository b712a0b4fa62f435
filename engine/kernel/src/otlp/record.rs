//! One `LogRecord`.

use super::SCOPE_LOGS_RECORD;
use super::wire::{self, BYTES, FIXED64, Nested, VARINT, tag};
use crate::buffer::{Buffer, PADDING, Span};
use crate::tape::{self, Field, Kind, Member, Role, Row, members};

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

/// Appends `row` to the open group. `observed` is when it was read.
#[inline]
pub fn record(out: &mut Buffer, row: &Row<'_>, observed: i64) {
    let record = Nested::<2>::begin(out, SCOPE_LOGS_RECORD);
    wire::fixed64(out, RECORD_OBSERVED_TIME, observed as u64);
    if let Some(time) = row.time.and_then(|time| u64::try_from(time).ok()) {
        wire::fixed64(out, RECORD_TIME, time);
    }
    let mut has_severity_text = false;
    for member in members(row.fields) {
        let value = member.field.value;
        match member.field.role {
            Role::Attribute => pair(out, RECORD_ATTRIBUTE, row.text, member),
            // OTLP has no times before 1970.
            Role::Time if row.time < Some(0) => long_pair(out, RECORD_ATTRIBUTE, row.text, member),
            Role::Time | Role::Shadowed => {}
            Role::Level => {
                span(out, RECORD_SEVERITY_TEXT, row.text, value);
                has_severity_text = true;
            }
            Role::Message => any_value(out, RECORD_BODY, row.text, member),
            Role::TraceId => id::<16>(out, RECORD_TRACE_ID, row.text.at(value)),
            Role::SpanId => id::<8>(out, RECORD_SPAN_ID, row.text.at(value)),
        }
    }
    if let Some(level) = row.level {
        out.extend(&[tag(RECORD_SEVERITY_NUMBER, VARINT), 1 + 4 * level as u8]);
        if !has_severity_text {
            wire::bytes(out, RECORD_SEVERITY_TEXT, level.label().as_bytes());
        }
    }
    if let Some(stream) = row.stream
        && tape::member(row.text, row.fields, b"log.iostream").is_none()
    {
        text_attribute(out, RECORD_ATTRIBUTE, "log.iostream", stream.name());
    }
    record.end(out);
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

fn id<const LEN: usize>(out: &mut Buffer, number: u8, hex: &[u8]) {
    if let Some(id) = id_bytes::<LEN>(hex) {
        wire::bytes(out, number, &id);
    }
}

#[inline]
pub(super) fn text_attribute(out: &mut Buffer, number: u8, key: &str, text: &str) {
    let pair = Nested::<1>::begin(out, number);
    wire::bytes(out, PAIR_KEY, key.as_bytes());
    let value = Nested::<1>::begin(out, PAIR_VALUE);
    wire::bytes(out, VALUE_STRING, text.as_bytes());
    value.end(out);
    pair.end(out);
}

#[inline(always)]
fn span(out: &mut Buffer, number: u8, text: &Buffer, span: Span) {
    out.push(tag(number, BYTES));
    wire::varint(out, span.len() as u64);
    out.extend_span(text, span);
}

#[inline(always)]
fn pair(out: &mut Buffer, number: u8, text: &Buffer, member: Member<'_>) {
    match out.spare(PADDING).first_chunk_mut().and_then(|room| short_pair(room, number, text.padded(), member.field)) {
        Some(len) => out.advance(len),
        None => long_pair(out, number, text, member),
    }
}

/// The usual attribute: every length fits one byte, and every copy has a fixed size.
#[inline(always)]
fn short_pair(out: &mut [u8; PADDING], number: u8, text: &[u8], field: &Field) -> Option<usize> {
    const KEY: usize = 32;
    const TEXT: usize = 64;
    let (key_len, len) = (field.key.len(), field.value.len());
    if key_len > KEY || len > TEXT {
        return None;
    }
    out[4..4 + KEY].copy_from_slice(text.get(field.key.start as usize..)?.first_chunk::<KEY>()?);
    let source: &[u8; TEXT] = text.get(field.value.start as usize..)?.first_chunk()?;
    let value: &mut [u8; TEXT + 2] = out[6 + key_len..].first_chunk_mut()?;
    let value_len = match field.kind {
        Kind::Text => {
            value[..2].copy_from_slice(&[tag(VALUE_STRING, BYTES), len as u8]);
            value[2..].copy_from_slice(source);
            2 + len
        }
        Kind::Integer => {
            value[0] = tag(VALUE_INT, VARINT);
            1 + wire::put_varint(value[1..].first_chunk_mut()?, tape::integer(&source[..len])? as u64)
        }
        Kind::Decimal => {
            value[0] = tag(VALUE_DOUBLE, FIXED64);
            value[1..9].copy_from_slice(&tape::decimal(&source[..len])?.to_le_bytes());
            9
        }
        _ => return None,
    };
    let pair_len = 4 + key_len + value_len;
    out[..4].copy_from_slice(&[tag(number, BYTES), pair_len as u8, tag(PAIR_KEY, BYTES), key_len as u8]);
    out[4 + key_len..6 + key_len].copy_from_slice(&[tag(PAIR_VALUE, BYTES), value_len as u8]);
    Some(2 + pair_len)
}

#[inline(never)]
fn long_pair(out: &mut Buffer, number: u8, text: &Buffer, member: Member<'_>) {
    let pair = Nested::<1>::begin(out, number);
    span(out, PAIR_KEY, text, member.field.key);
    any_value(out, PAIR_VALUE, text, member);
    pair.end(out);
}

fn any_value(out: &mut Buffer, number: u8, text: &Buffer, Member { field, inside }: Member<'_>) {
    let value = Nested::<1>::begin(out, number);
    match field.kind {
        Kind::Null => {}
        Kind::False | Kind::True => out.extend(&[tag(VALUE_BOOL, VARINT), u8::from(field.kind == Kind::True)]),
        Kind::Integer if let Some(integer) = tape::integer(text.at(field.value)) => {
            out.push(tag(VALUE_INT, VARINT));
            wire::varint(out, integer as u64);
        }
        Kind::Decimal if let Some(decimal) = tape::decimal(text.at(field.value)) => {
            wire::fixed64(out, VALUE_DOUBLE, decimal.to_bits());
        }
        // A number that is out of range keeps its digits.
        Kind::Text | Kind::Integer | Kind::Decimal => span(out, VALUE_STRING, text, field.value),
        Kind::Array => {
            let list = Nested::<1>::begin(out, VALUE_ARRAY);
            members(inside).for_each(|element| any_value(out, LIST_ITEM, text, element));
            list.end(out);
        }
        Kind::Object => {
            let list = Nested::<1>::begin(out, VALUE_PAIRS);
            members(inside).for_each(|member| pair(out, LIST_ITEM, text, member));
            list.end(out);
        }
    }
    value.end(out);
}

//! The usual fields of a record, in which every length fits one byte and every copy has a fixed size.

use super::record::{PAIR_KEY, PAIR_VALUE, VALUE_BOOL, VALUE_DOUBLE, VALUE_INT, VALUE_STRING};
use crate::buffer::{Buffer, Span};
use crate::number;
use crate::protobuf::{self, BYTES, FIXED64, VARINT, tag};
use crate::tape::{Field, Kind, Role};

const LONGEST_KEY: usize = 32;
const LONGEST_TEXT: usize = 80;
/// The most that a pair takes, with what its copies overshoot by.
const LONGEST_PAIR: usize = 8 + LONGEST_KEY + LONGEST_TEXT;
/// Room is made for no more than this many at a time.
const LONGEST_RUN: usize = 32;

/// Writes a string field if it is short, and tells whether it was.
#[inline(always)]
pub(super) fn text(out: &mut Buffer, number: u8, text: &Buffer, span: Span) -> bool {
    put_text(out.spare(LONGEST_PAIR), number, text.padded(), span).map(|len| out.advance(len)).is_some()
}

/// The same for an `AnyValue` that holds the string.
#[inline(always)]
pub(super) fn text_value(out: &mut Buffer, number: u8, text: &Buffer, span: Span) -> bool {
    let Some((head, rest)) = out.spare(LONGEST_PAIR).split_first_chunk_mut() else { return false };
    let Some(len) = put_text(rest, VALUE_STRING, text.padded(), span) else { return false };
    *head = [tag(number, BYTES), len as u8];
    out.advance(2 + len);
    true
}

/// Writes the first of `fields` as `KeyValue`s for as long as they are short attributes, and tells how many that was.
#[inline(never)]
pub(super) fn pairs(out: &mut Buffer, number: u8, text: &Buffer, fields: &[Field]) -> usize {
    let (mut room, text) = (out.spare(LONGEST_PAIR * fields.len().min(LONGEST_RUN)), text.padded());
    let (head, room_len) = (u32::from_le_bytes([tag(number, BYTES), 0, tag(PAIR_KEY, BYTES), 0]), room.len());
    let mut left = fields;
    while let [field @ Field { role: Role::Attribute, .. }, after @ ..] = left
        && let Some(len) = room.first_chunk_mut().and_then(|window| put_pair(window, head, text, field))
    {
        (room, left) = (&mut room[len..], after);
    }
    let written = room_len - room.len();
    out.advance(written);
    fields.len() - left.len()
}

/// Writes a string's tag, length and bytes.
#[inline(always)]
fn put_text(out: &mut [u8], number: u8, text: &[u8], span: Span) -> Option<usize> {
    let out: &mut [u8; 2 + LONGEST_TEXT] = out.first_chunk_mut()?;
    let source = text.get(span.start as usize..span.start as usize + LONGEST_TEXT)?;
    out[..2].copy_from_slice(&[tag(number, BYTES), span.len() as u8]);
    out[2..34].copy_from_slice(&source[..32]);
    if span.len() > 32 {
        out[34..].copy_from_slice(&source[32..]);
    }
    (span.len() <= LONGEST_TEXT).then_some(2 + span.len())
}

#[inline(always)]
fn put_pair(out: &mut [u8; LONGEST_PAIR], head: u32, text: &[u8], field: &Field) -> Option<usize> {
    let (key_start, key_len) = (field.key.start as usize, field.key.len());
    if key_len > LONGEST_KEY {
        return None;
    }
    out[4..4 + LONGEST_KEY].copy_from_slice(text.get(key_start..key_start + LONGEST_KEY)?);
    let value = &mut out[6 + key_len..];
    let value_len = if field.kind == Kind::Text {
        put_text(value, VALUE_STRING, text, field.value)?
    } else {
        put_bare(value.first_chunk_mut()?, text, field)?
    };
    let pair_len = 4 + key_len + value_len;
    out[..4].copy_from_slice(&(head | (pair_len as u32) << 8 | (key_len as u32) << 24).to_le_bytes());
    out[4 + key_len..6 + key_len].copy_from_slice(&[tag(PAIR_VALUE, BYTES), value_len as u8]);
    Some(2 + pair_len)
}

#[inline(always)]
fn put_bare(out: &mut [u8; 9], text: &[u8], field: &Field) -> Option<usize> {
    let (word, len) = (number::word_at(text, field.value.start as usize)?, field.value.len());
    if field.kind == Kind::Integer && (1..=8).contains(&len) && word as u8 != b'-' {
        // Seven bits hold any two digits. Now and then that is a byte more than the value needs, which is allowed.
        let width = len.div_ceil(2);
        out[0] = tag(VALUE_INT, VARINT);
        out[1..5].copy_from_slice(&protobuf::short_varint(number::value_of(word, len) as u32, width));
        return Some(1 + width);
    }
    if field.kind == Kind::Decimal {
        out[0] = tag(VALUE_DOUBLE, FIXED64);
        out[1..].copy_from_slice(&number::short_decimal(word, len)?.to_le_bytes());
        return Some(9);
    }
    out[..2].copy_from_slice(&[tag(VALUE_BOOL, VARINT), u8::from(field.kind == Kind::True)]);
    matches!(field.kind, Kind::True | Kind::False).then_some(2)
}

//! The usual fields of a record, in which every length fits one byte and every copy has a fixed size.

use super::record::{PAIR_KEY, PAIR_VALUE, VALUE_BOOL, VALUE_DOUBLE, VALUE_INT, VALUE_STRING};
use crate::buffer::{Buffer, Span};
use crate::number;
use crate::prefetch::prefetch;
use crate::protobuf::{self, BYTES, FIXED64, VARINT, tag};
use crate::tape::{Field, Kind, Role};

const LONGEST_KEY: usize = 32;
const LONGEST_TEXT: usize = 80;
/// The most that a field takes, with what its copies overshoot by.
const LONGEST_FIELD: usize = 8 + LONGEST_KEY + LONGEST_TEXT;
/// Room is made for this many bytes at a time.
const LONGEST_RUN: usize = 2048;
/// A pooled buffer has left the cache, and stores that wait for it hold up everything else.
const PREFETCH_DISTANCE: usize = 1024;

pub(super) type Room = [u8; LONGEST_FIELD];

/// Writes the first of `fields` for as long as `put` tells a length, and gives the rest.
#[inline(always)]
pub(super) fn run<'a>(
    out: &mut Buffer,
    mut fields: &'a [Field],
    mut put: impl FnMut(&mut Room, &Field) -> Option<usize>,
) -> &'a [Field] {
    let (room, mut written) = (&mut out.spare(LONGEST_RUN + LONGEST_FIELD)[..LONGEST_RUN + LONGEST_FIELD], 0);
    while let [field, after @ ..] = fields
        && written <= LONGEST_RUN
        && let Some(len) = room[written..].first_chunk_mut().and_then(
            #[inline(always)]
            |room| put(room, field),
        )
    {
        prefetch(room.as_ptr().wrapping_add(written + PREFETCH_DISTANCE));
        (written, fields) = (written + len, after);
    }
    out.advance(written);
    fields
}

/// A string field.
#[inline(always)]
pub(super) fn text(out: &mut Room, number: u8, text: &[u8], span: Span) -> Option<usize> {
    let len = copy(&mut out[2..], text, span)?;
    out[..2].copy_from_slice(&(u16::from(tag(number, BYTES)) | (len as u16) << 8).to_le_bytes());
    Some(2 + len)
}

/// An `AnyValue` that holds the field's value.
#[inline(always)]
pub(super) fn value(out: &mut [u8], number: u8, text: &[u8], field: &Field) -> Option<usize> {
    let head = |out: &mut [u8], head: u32| out[..4].copy_from_slice(&head.to_le_bytes());
    if field.kind == Kind::Text {
        let len = copy(&mut out[4..], text, field.value)?;
        head(out, heads(number, 2, VALUE_STRING, BYTES) + len as u32 * BOTH_LENGTHS);
        return Some(4 + len);
    }
    let (word, len) = (number::word_at(source(text, field.value)?, 0)?, field.value.len());
    if field.kind == Kind::Integer && (1..=8).contains(&len) && word as u8 != b'-' {
        // Seven bits hold any two digits. Now and then that is a byte more than the value needs, which is allowed.
        let width = (len + 1) >> 1;
        head(out, heads(number, 1, VALUE_INT, VARINT) + ((width as u32) << 8));
        out[3..7].copy_from_slice(&protobuf::short_varint(number::value_of(word, len) as u32, width));
        return Some(3 + width);
    }
    if field.kind == Kind::Integer {
        return long_integer(out, number, &text[field.value.range()]);
    }
    if field.kind == Kind::Decimal {
        head(out, heads(number, 9, VALUE_DOUBLE, FIXED64));
        out[3..11].copy_from_slice(&number::short_decimal(word, len)?.to_le_bytes());
        return Some(11);
    }
    head(out, heads(number, 2, VALUE_BOOL, VARINT) + (u32::from(field.kind == Kind::True) << 24));
    matches!(field.kind, Kind::True | Kind::False).then_some(4)
}

/// Such as a time since the epoch, or an id.
#[inline(never)]
fn long_integer(out: &mut [u8], number: u8, digits: &[u8]) -> Option<usize> {
    let (head, varint) = out.split_at_mut(3);
    let width = protobuf::put_varint(varint.first_chunk_mut()?, number::integer(digits)? as u64);
    head.copy_from_slice(&heads(number, 1 + width as u8, VALUE_INT, VARINT).to_le_bytes()[..3]);
    Some(3 + width)
}

/// A run of attributes as `KeyValue`s. It is a function of its own so that it has the registers to itself.
#[inline(never)]
pub(super) fn pairs<'a>(out: &mut Buffer, number: u8, text: &[u8], fields: &'a [Field]) -> &'a [Field] {
    let head = heads(number, 2, PAIR_KEY, BYTES);
    run(
        out,
        fields,
        #[inline(always)]
        |room, field| pair(room, head, text, field),
    )
}

#[inline(always)]
fn pair(out: &mut Room, head: u32, text: &[u8], field: &Field) -> Option<usize> {
    if field.role != Role::Attribute {
        return None;
    }
    let key_len = Some(field.key.len()).filter(|&len| len <= LONGEST_KEY)?;
    out[4..4 + LONGEST_KEY].copy_from_slice(&source(text, field.key)?[..LONGEST_KEY]);
    let value_len = value(&mut out[4 + key_len..], PAIR_VALUE, text, field)?;
    let head = head + key_len as u32 * BOTH_LENGTHS + ((value_len as u32) << 8);
    out[..4].copy_from_slice(&head.to_le_bytes());
    Some(4 + key_len + value_len)
}

/// A message's tag and length, then its first field's tag and a zero, so that one store writes them all.
#[inline(always)]
const fn heads(outer: u8, len: u8, inner: u8, wire_type: u8) -> u32 {
    u32::from_le_bytes([tag(outer, BYTES), len, tag(inner, wire_type), 0])
}

/// Adds one to the message's length in [`heads`], and one to its field's.
const BOTH_LENGTHS: u32 = u32::from_le_bytes([0, 1, 0, 1]);

#[inline(always)]
fn source(text: &[u8], span: Span) -> Option<&[u8; LONGEST_TEXT]> {
    text.get(span.start as usize..span.start as usize + LONGEST_TEXT)?.first_chunk()
}

/// Tells the length.
#[inline(always)]
fn copy(out: &mut [u8], text: &[u8], span: Span) -> Option<usize> {
    let (out, source) = (&mut out[..LONGEST_TEXT], source(text, span)?);
    out[..32].copy_from_slice(&source[..32]);
    if span.len() <= 32 {
        return Some(span.len());
    }
    out[32..].copy_from_slice(&source[32..]);
    (span.len() <= LONGEST_TEXT).then_some(span.len())
}

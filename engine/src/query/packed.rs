//! Values one after another in bytes, for rows that are kept for long. They take far less than vectors do.
//!
//! A value is its tag, and then a number in groups of seven bits: its word, or the length of the text that follows.
//! So the text `ab` is `04 02 61 62`, and the integer 300 is `06 AC 02`.

use super::budget::make_room;
use super::graph::Id;
use super::value::{Tag, Value};
use super::vector::{Builder, Vector};

#[inline]
pub(super) fn push(out: &mut Vec<u8>, value: Value<'_>) {
    let (tag, word, spelling) = value.pack();
    out.push(tag.0);
    let mut number = spelling.map_or(word as u64, |text| text.len() as u64);
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
    out.extend_from_slice(spelling.unwrap_or_default().as_bytes());
}

/// Like [`push`], for bytes that may grow to a large part of the budget.
pub(super) fn push_sparingly(out: &mut Vec<u8>, value: Value<'_>) {
    /// A tag, and the longest number.
    const HEADER_BYTES: usize = 11;
    make_room(out, HEADER_BYTES + value.text().map_or(0, str::len));
    push(out, value);
}

/// Takes a value's tag, number and text off the front of `bytes`.
#[inline]
fn take_parts<'a>(bytes: &mut &'a [u8]) -> (Tag, u64, &'a [u8]) {
    let (tag, mut number, mut len) = (Tag(bytes[0]), 0, 1);
    loop {
        let byte = bytes[len];
        number |= u64::from(byte & 0x7F) << (7 * (len - 1));
        len += 1;
        if byte < 0x80 {
            break;
        }
    }
    let (text, rest) = bytes[len..].split_at(if tag.0 < Tag::INT.0 { number as usize } else { 0 });
    *bytes = rest;
    (tag, number, text)
}

#[inline]
pub(super) fn take_value<'a>(bytes: &mut &'a [u8]) -> Value<'a> {
    let (tag, number, text) = take_parts(bytes);
    Value::unpack(tag, || number as i64, || str::from_utf8(text).expect("text was packed"))
}

/// Takes `count` values off the front of `bytes`, and gives them as they are packed.
#[inline]
pub(super) fn take_row<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    let whole = *bytes;
    for _ in 0..count {
        take_parts(bytes);
    }
    &whole[..whole.len() - bytes.len()]
}

/// Makes a vector for each of `ids`. Each of `rows` starts with a value for each of them.
pub(super) fn vectors<'a>(ids: &[Id], rows: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<(Id, Vector)> {
    let mut builders: Vec<_> = ids.iter().map(|_| Builder::with_capacity(rows.len())).collect();
    for mut row in rows {
        for builder in &mut builders {
            builder.push(take_value(&mut row));
        }
    }
    ids.iter().copied().zip(builders.into_iter().map(Builder::finish)).collect()
}

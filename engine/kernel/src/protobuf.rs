//! Protocol Buffers' wire format, as far as OTLP and Loki need it.

use crate::buffer::Buffer;

pub const VARINT: u8 = 0;
pub const FIXED64: u8 = 1;
pub const BYTES: u8 = 2;
pub const FIXED32: u8 = 5;

#[inline]
pub const fn tag(field: u8, wire_type: u8) -> u8 {
    field << 3 | wire_type
}

#[inline]
pub fn varint_len(value: u64) -> usize {
    // Multiplying by 9/64 divides the number of bits by 7, for up to 64 of them.
    ((value | 1).ilog2() as usize * 9 + 73) / 64
}

/// A varint of `len` bytes, one to four, which must have room for `value`. It takes no branch on the length.
#[inline(always)]
pub fn short_varint(value: u32, len: usize) -> [u8; 4] {
    const CONTINUED: [u32; 5] = [0, 0, 0x80, 0x8080, 0x80_8080];
    // Each term moves the higher groups of seven bits up by one.
    let spread = value + (value & !0x7F) + 2 * (value & !0x3FFF) + 4 * (value & !0x1F_FFFF);
    (spread | CONTINUED[len]).to_le_bytes()
}

/// Writes `value` at the start of `out` and tells how many bytes it took. All ten may be overwritten.
#[inline(always)]
pub fn put_varint(out: &mut [u8; 10], value: u64) -> usize {
    let len = varint_len(value);
    let continued = |bits: u64| (u32::from_le_bytes(short_varint(bits as u32 & 0xFFF_FFFF, 4)) | 1 << 31).to_le_bytes();
    if value < 1 << 28 {
        out[..4].copy_from_slice(&short_varint(value as u32, len));
    } else {
        out[..4].copy_from_slice(&continued(value));
        out[4..8].copy_from_slice(&continued(value >> 28));
        out[8..].copy_from_slice(&[(value >> 56) as u8 | 0x80, 1]);
        out[len - 1] &= 0x7F;
    }
    len
}

#[inline]
pub fn varint(out: &mut Buffer, value: u64) {
    let len = out.spare(10).first_chunk_mut().map_or(0, |room| put_varint(room, value));
    out.advance(len);
}

#[inline]
pub fn bytes(out: &mut Buffer, field: u8, value: &[u8]) {
    out.push(tag(field, BYTES));
    varint(out, value.len() as u64);
    out.extend(value);
}

pub fn integer(out: &mut Buffer, field: u8, value: u64) {
    out.push(tag(field, VARINT));
    varint(out, value);
}

#[inline]
pub fn fixed64(out: &mut Buffer, field: u8, value: u64) {
    let spare = out.spare(9);
    spare[0] = tag(field, FIXED64);
    spare[1..9].copy_from_slice(&value.to_le_bytes());
    out.advance(9);
}

/// Fills all of `out`, which must have room for `value`.
#[inline]
pub fn put_padded_varint(out: &mut [u8], value: u64) {
    out.iter_mut().enumerate().for_each(|(index, byte)| *byte = (value >> (7 * index)) as u8 | 0x80);
    out[out.len() - 1] &= 0x7F;
}

/// A message whose length is filled in afterwards, in `WIDTH` bytes or more.
/// A varint may be longer than its value needs, which saves moving the contents.
#[must_use]
pub struct Nested<const WIDTH: usize> {
    length_at: usize,
}

impl<const WIDTH: usize> Nested<WIDTH> {
    #[inline]
    pub fn begin(out: &mut Buffer, field: u8) -> Self {
        out.spare(1 + WIDTH)[0] = tag(field, BYTES);
        out.advance(1 + WIDTH);
        Self { length_at: out.len() - WIDTH }
    }

    #[inline(always)]
    pub fn end(self, out: &mut Buffer) {
        let len = out.len() - self.length_at - WIDTH;
        if len >> (7 * WIDTH) == 0 {
            return put_padded_varint(&mut out[self.length_at..][..WIDTH], len as u64);
        }
        self.widen(out, len);
    }

    #[inline(never)]
    fn widen(self, out: &mut Buffer, len: usize) {
        let width = varint_len(len as u64);
        out.open_gap(self.length_at, width - WIDTH);
        put_padded_varint(&mut out[self.length_at..][..width], len as u64);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// The numbered fields of a message, up to the first damaged one.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = (u64, Value<'_>)> + Clone {
    core::iter::from_fn(move || next_field(&mut message))
}

/// Takes the first field off `message`. `None` if that is damaged.
#[inline(always)]
pub fn next_field<'a>(message: &mut &'a [u8]) -> Option<(u64, Value<'a>)> {
    let tag = read_varint(message)?;
    let value = match tag as u8 & 7 {
        VARINT => Value::Number(read_varint(message)?),
        FIXED64 => Value::Number(u64::from_le_bytes(*message.split_off(..8)?.first_chunk()?)),
        BYTES => {
            let len = usize::try_from(read_varint(message)?).ok()?;
            Value::Bytes(message.split_off(..len)?)
        }
        FIXED32 => Value::Number(u32::from_le_bytes(*message.split_off(..4)?.first_chunk()?).into()),
        _ => return None,
    };
    Some((tag >> 3, value))
}

/// The first integer field with this number, or 0.
pub fn number(message: &[u8], number: u8) -> u64 {
    let found = fields(message).find(|(found, _)| *found == u64::from(number));
    if let Some((_, Value::Number(value))) = found { value } else { 0 }
}

/// The first length-delimited field with this number, or nothing.
pub fn single(message: &[u8], number: u8) -> &[u8] {
    repeated(message, number).next().unwrap_or_default()
}

/// The contents of each length-delimited field with this number.
pub fn repeated(message: &[u8], number: u8) -> impl Iterator<Item = &[u8]> + Clone {
    fields(message).filter_map(move |field| match field {
        (found, Value::Bytes(bytes)) if found == u64::from(number) => Some(bytes),
        _ => None,
    })
}

#[inline(always)]
pub(crate) fn read_varint(input: &mut &[u8]) -> Option<u64> {
    match **input {
        [byte @ ..0x80, ref rest @ ..] => {
            *input = rest;
            Some(byte.into())
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *input = rest;
            Some(u64::from(low & 0x7F) | u64::from(high) << 7)
        }
        _ => read_long_varint(input),
    }
}

#[inline]
fn read_long_varint(input: &mut &[u8]) -> Option<u64> {
    let len = input.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(input.split_off(..len)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;

    #[test]
    fn varints_match_prost_for_every_short_value_and_at_every_length() {
        let edges = (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for value in (0..1 << 22).chain(edges).chain([u64::MAX]) {
            let (mut ours, mut theirs) = ([0; 10], [0; 10]);
            let len = put_varint(&mut ours, value);
            prost::encoding::encode_varint(value, &mut &mut theirs[..]);
            assert_eq!(ours[..len], theirs[..prost::encoding::encoded_len_varint(value)]);
            assert_eq!(read_varint(&mut &ours[..]), Some(value));
        }
    }

    #[test]
    fn a_nested_length_widens_when_it_must() {
        for len in [0, 1, 127, 128, 16_383, 16_384, 2_097_152] {
            let contents: Vec<u8> = (0..len).map(|index| index as u8).collect();
            let mut out = Buffer::default();
            let nested = Nested::<1>::begin(&mut out, 3);
            out.extend(&contents);
            nested.end(&mut out);
            assert_eq!(repeated(&out, 3).collect::<Vec<_>>(), [&contents[..]]);
        }
    }
}

//! MessagePack, one token at a time. Nothing here recurses, and nothing is allocated for a length that a sender names.

use crate::record::times::timestamp;
use base64::prelude::{BASE64_STANDARD, Engine};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use rmp::Marker;
use std::fmt::Write;

const MAX_NESTING: usize = lograil_kernel::json::MAX_DEPTH - 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Nil,
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// A string or binary data. Older senders write either for text.
    Bytes(&'a [u8]),
    Extension(u8, &'a [u8]),
    /// This many values follow.
    Array(u32),
    /// This many keys follow, each with its value.
    Map(u32),
}

impl Token<'_> {
    /// How many values are directly inside it.
    pub(super) fn children(self) -> u64 {
        match self {
            Self::Array(len) => len.into(),
            Self::Map(len) => 2 * u64::from(len),
            _ => 0,
        }
    }
}

/// Takes the next token off `rest`. If that is not all there, `rest` stays as it was.
pub(super) fn next<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    let (&marker, mut after) = rest.split_first()?;
    let after = &mut after;
    let unsigned = |after: &mut &[u8], len: usize| {
        Some(after.split_off(..len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    let signed = |after: &mut &[u8], len: usize| {
        let unused = 64 - 8 * len;
        Some(Token::Integer((((unsigned(after, len)? << unused) as i64) >> unused).into()))
    };
    let bytes = |after: &mut &'a [u8], len: u64| after.split_off(..len as usize).map(Token::Bytes);
    let extension = |after: &mut &'a [u8], len: u64| {
        Some(Token::Extension(*after.split_off_first()?, after.split_off(..len as usize)?))
    };
    let token = match Marker::from_u8(marker) {
        Marker::Null | Marker::Reserved => Token::Nil,
        Marker::False => Token::Bool(false),
        Marker::True => Token::Bool(true),
        Marker::FixPos(number) => Token::Integer(number.into()),
        Marker::FixNeg(number) => Token::Integer(number.into()),
        // In each of these families, the markers are in the order of their widths.
        Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
            Token::Integer(unsigned(after, width(marker, Marker::U8))?.into())
        }
        Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => signed(after, width(marker, Marker::I8))?,
        Marker::F32 => Token::Float(f32::from_bits(unsigned(after, 4)? as u32).into()),
        Marker::F64 => Token::Float(f64::from_bits(unsigned(after, 8)?)),
        Marker::FixStr(len) => bytes(after, len.into())?,
        Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            unsigned(after, width(marker, Marker::Str8)).and_then(|len| bytes(after, len))?
        }
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => {
            unsigned(after, width(marker, Marker::Bin8)).and_then(|len| bytes(after, len))?
        }
        Marker::Ext8 | Marker::Ext16 | Marker::Ext32 => {
            unsigned(after, width(marker, Marker::Ext8)).and_then(|len| extension(after, len))?
        }
        Marker::FixExt1 | Marker::FixExt2 | Marker::FixExt4 | Marker::FixExt8 | Marker::FixExt16 => {
            extension(after, width(marker, Marker::FixExt1) as u64)?
        }
        Marker::FixArray(len) => Token::Array(len.into()),
        Marker::Array16 | Marker::Array32 => Token::Array(unsigned(after, 2 * width(marker, Marker::Array16))? as u32),
        Marker::FixMap(len) => Token::Map(len.into()),
        Marker::Map16 | Marker::Map32 => Token::Map(unsigned(after, 2 * width(marker, Marker::Map16))? as u32),
    };
    *rest = after;
    Some(token)
}

/// It is 1 for the first marker of a family, and doubles with each that follows.
fn width(marker: u8, first: Marker) -> usize {
    1 << (marker - first.to_u8())
}

/// Takes the next value off `rest`, with all that is inside it.
pub(super) fn value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (start, mut missing) = (*rest, 1);
    while missing > 0 {
        missing = (missing - 1_u64).saturating_add(next(rest)?.children());
    }
    Some(&start[..start.len() - rest.len()])
}

/// The value of a key, if `map` is a map that has it.
pub(super) fn member<'a>(mut map: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let Token::Map(len) = next(&mut map)? else { return None };
    let mut pairs = (0..len).map_while(|_| value(&mut map).zip(value(&mut map)));
    pairs.find_map(|(mut found, value)| (next(&mut found)? == Token::Bytes(key.as_bytes())).then_some(value))
}

/// Fluentd's `EventTime`, in nanoseconds.
pub(super) fn event_time(token: Token<'_>) -> Option<i64> {
    let Token::Extension(0, &[a, b, c, d, e, f, g, h]) = token else { return None };
    Some(i64::from(u32::from_be_bytes([a, b, c, d])) * 1_000_000_000 + i64::from(u32::from_be_bytes([e, f, g, h])))
}

/// For each container that is being written: its kind, how many values it has, and how many of those have begun.
#[derive(Default)]
pub(super) struct OpenContainers(Vec<(Container, u64, u64)>);

/// Writes a whole value as JSON. What JSON has no form for is in base64, and so is what is nested too deep to be read.
pub(super) fn write_json(out: &mut Buffer, mut value: &[u8], OpenContainers(open): &mut OpenContainers) {
    open.clear();
    loop {
        let is_key = matches!(open.last(), Some((Container::Map, _, done)) if done % 2 == 0);
        if let Some((container, _, done)) = open.last_mut() {
            out.extend(if *done == 0 {
                b""
            } else if *container == Container::Map && !is_key {
                b":"
            } else {
                b","
            });
            *done += 1;
        }
        let start = value;
        match next(&mut value) {
            Some(Token::Bytes(text)) => write::string(out, String::from_utf8_lossy(text).as_bytes()),
            Some(Token::Array(_) | Token::Map(_)) if is_key || open.len() == MAX_NESTING => {
                value = start;
                write_bytes(out, self::value(&mut value).unwrap_or_default());
            }
            Some(token @ (Token::Array(_) | Token::Map(_))) => {
                let container = if let Token::Map(_) = token { Container::Map } else { Container::Array };
                out.push(if container == Container::Map { b'{' } else { b'[' });
                open.push((container, token.children(), 0));
            }
            Some(token @ Token::Extension(_, bytes)) => match event_time(token) {
                Some(time) => _ = write!(out, "\"{}\"", timestamp(time)),
                None => write_bytes(out, bytes),
            },
            Some(scalar) => {
                let quote =
                    if is_key || matches!(scalar, Token::Float(number) if !number.is_finite()) { "\"" } else { "" };
                let _ = match scalar {
                    Token::Bool(truth) => write!(out, "{quote}{truth}{quote}"),
                    Token::Integer(number) => write!(out, "{quote}{number}{quote}"),
                    Token::Float(number) => write!(out, "{quote}{number:?}{quote}"),
                    _ => write!(out, "{quote}null{quote}"),
                };
            }
            None => return,
        }
        while let Some((container, ..)) = open.pop_if(|(_, len, done)| done == len) {
            out.push(if container == Container::Map { b'}' } else { b']' });
        }
        if open.is_empty() {
            return;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Container {
    Array,
    Map,
}

fn write_bytes(out: &mut Buffer, bytes: &[u8]) {
    write::string(out, BASE64_STANDARD.encode(bytes).as_bytes());
}

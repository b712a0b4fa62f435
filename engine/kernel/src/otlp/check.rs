//! Telling whether a request is so ordinary that its records can be passed on as they are.

use crate::protobuf::{BYTES, FIXED32, FIXED64, VARINT, read_varint};

/// Each level is up to three messages, and decoders refuse a whole request that nests more than 100.
const NESTING: u32 = 30;

/// Whether `request` is an `ExportLogsServiceRequest` that any receiver will decode: each field is known and of its
/// type, each string is UTF-8, and each id has its length. What fails this may still be valid, or can be mended.
pub fn is_ordinary(request: &[u8]) -> bool {
    all_fields(request, &[1], |field, group| field == (1, BYTES) && is_group(group))
}

/// Gives `is_good` the number and the wire type of each field, and its contents if it has a length. Only the fields in
/// `repeated` may come twice, since readers differ on what that means for the others.
#[inline(always)]
fn all_fields(mut message: &[u8], repeated: &[u8], is_good: impl Fn((u8, u8), &[u8]) -> bool) -> bool {
    let mut seen = 0u32;
    while let Some(&tag) = message.split_off_first() {
        let (number, wire_type) = (tag >> 3, tag & 7);
        let contents = match wire_type {
            BYTES => read_varint(&mut message).and_then(|len| message.split_off(..usize::try_from(len).ok()?)),
            // The tenth byte of a varint has room for one bit.
            VARINT if message.get(..10).is_some_and(overflows) => None,
            VARINT => read_varint(&mut message).map(|_| &[][..]),
            FIXED64 => message.split_off(..8),
            FIXED32 => message.split_off(..4),
            _ => None,
        };
        let is_new = seen >> number & 1 == 0 || repeated.contains(&number);
        if !(is_new && contents.is_some_and(|contents| is_good((number, wire_type), contents))) {
            return false;
        }
        seen |= 1 << number;
    }
    true
}

#[inline(always)]
fn overflows(varint: &[u8]) -> bool {
    varint[..9].iter().all(|byte| byte & 0x80 != 0) && varint[9] > 1
}

#[inline(always)]
fn is_text(bytes: &[u8]) -> bool {
    is_ascii(bytes) || str::from_utf8(bytes).is_ok()
}

fn is_group(group: &[u8]) -> bool {
    all_fields(group, &[2], |field, contents| match field {
        (1, BYTES) => all_fields(contents, &[1], |field, pair| match field {
            (1, BYTES) => is_pair(pair, NESTING),
            _ => field == (2, VARINT),
        }),
        (2, BYTES) => is_scope_logs(contents),
        _ => field == (3, BYTES) && is_text(contents),
    })
}

fn is_scope_logs(logs: &[u8]) -> bool {
    all_fields(logs, &[2], |field, contents| match field {
        (1, BYTES) => all_fields(contents, &[3], |field, contents| match field {
            (1 | 2, BYTES) => is_text(contents),
            (3, BYTES) => is_pair(contents, NESTING),
            _ => field == (4, VARINT),
        }),
        (2, BYTES) => is_record(contents),
        _ => field == (3, BYTES) && is_text(contents),
    })
}

fn is_record(record: &[u8]) -> bool {
    all_fields(
        record,
        &[6],
        #[inline(always)]
        |field, contents| match field {
            (6, BYTES) => is_short_pair(contents) || is_pair(contents, NESTING),
            (1 | 11, FIXED64) | (2 | 7, VARINT) | (8, FIXED32) => true,
            (3 | 12, BYTES) => is_text(contents),
            (5, BYTES) => is_value(contents, NESTING),
            (9, BYTES) => matches!(contents.len(), 0 | 16),
            (10, BYTES) => matches!(contents.len(), 0 | 8),
            _ => false,
        },
    )
}

/// The usual attribute is a short key with a short string or a number. Bytes that are all ASCII are valid as text, and
/// as lengths they are whole.
#[inline(always)]
fn is_short_pair(pair: &[u8]) -> bool {
    let [0x0A, key_len, rest @ ..] = pair else { return false };
    let Some([0x12, value_len, value @ ..]) = rest.get(usize::from(*key_len)..) else { return false };
    let not_text = match value {
        [0x0A, len, text @ ..] if usize::from(*len) == text.len() => 0,
        [0x18, digits @ .., ..0x80] if digits.len() < 9 && digits.iter().all(|byte| byte & 0x80 != 0) => {
            digits.len() + 1
        }
        [0x21, _, _, _, _, _, _, _, _] => 8,
        _ => return false,
    };
    usize::from(*value_len) == value.len() && is_ascii(&pair[..pair.len() - not_text])
}

/// The standard library's loop mispredicts its end on most of these short texts.
#[inline(always)]
fn is_ascii(bytes: &[u8]) -> bool {
    let word =
        |at: usize| bytes[at.min(bytes.len() - 8)..].first_chunk().map_or(u64::MAX, |word| u64::from_ne_bytes(*word));
    match bytes.len() {
        8..=32 => (word(0) | word(8) | word(16) | word(24)) & 0x8080_8080_8080_8080 == 0,
        _ => bytes.is_ascii(),
    }
}

fn is_pair(pair: &[u8], nesting_left: u32) -> bool {
    all_fields(pair, &[], |field, contents| match field {
        (1, BYTES) => is_text(contents),
        _ => field == (2, BYTES) && is_value(contents, nesting_left),
    })
}

fn is_value(value: &[u8], nesting_left: u32) -> bool {
    let all_items = |list: &[u8], is_item: fn(&[u8], u32) -> bool| {
        nesting_left > 0 && all_fields(list, &[1], |field, item| field == (1, BYTES) && is_item(item, nesting_left - 1))
    };
    // It has one kind at most.
    let mut rest = value;
    (crate::protobuf::next_field(&mut rest).is_none() || rest.is_empty())
        && all_fields(value, &[], |field, contents| match field {
            (1, BYTES) => is_text(contents),
            (2 | 3, VARINT) | (4, FIXED64) | (7, BYTES) => true,
            (5, BYTES) => all_items(contents, is_value),
            _ => field == (6, BYTES) && all_items(contents, is_pair),
        })
}

//! Telling whether a request is so ordinary that its records can be passed on as they are.

use super::record::RECORD_OBSERVED_TIME;
use super::{
    GROUP_RESOURCE, GROUP_SCOPE_LOGS, Heading, REQUEST_GROUP, SCHEMA_URL, SCOPE_LOGS_RECORD, SCOPE_LOGS_SCOPE,
};
use crate::protobuf::{BYTES, FIXED32, FIXED64, VARINT, read_varint, repeated, tag};
use alloc::vec::Vec;
use wide::u8x16;

/// Each level is up to three messages, and decoders refuse a whole request that nests more than 100.
const NESTING: u32 = 30;
/// Some decoders read a length as a varint of 32 bits.
const LONGEST_LENGTH: usize = 5;
const RECORD_TAG: u8 = tag(SCOPE_LOGS_RECORD, BYTES);
/// An attribute of up to this many bytes is checked in one step.
const WINDOW: usize = u64::BITS as usize;

/// Whether records say when they were observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObservedTimes {
    InAll,
    NotInAll,
}

/// The records of one scope, which have been checked.
pub struct OrdinaryScope<'a> {
    pub heading: Heading<'a>,
    /// Each has its tag and its length, as in the request.
    pub records: &'a [u8],
    /// Where each ends in `records`.
    pub ends: &'a [u32],
    pub observed_times: ObservedTimes,
}

/// Gives `take` each scope that has records, for as long as it agrees and the request is ordinary. Tells whether that held
/// to the end.
///
/// An ordinary `ExportLogsServiceRequest` is one that any receiver will decode: each field is known and of its type, each
/// string is UTF-8, and each id has its length. What fails this may still be valid, or can be mended.
pub fn all_ordinary_scopes(request: &[u8], mut take: impl FnMut(OrdinaryScope<'_>) -> bool) -> bool {
    let mut ends = Vec::new();
    all_fields(request, &[REQUEST_GROUP], |field, group| {
        let mut heading = Heading { resource: &[], resource_schema: &[], scope: &[], scope_schema: &[] };
        field == (REQUEST_GROUP, BYTES)
            && read_group_heading(group, &mut heading)
            && repeated(group, GROUP_SCOPE_LOGS).all(|logs| {
                read_scope(logs, heading, &mut ends).is_some_and(|scope| scope.ends.is_empty() || take(scope))
            })
    })
}

/// Takes the first field off `message`, and gives its number and wire type, and its contents.
#[inline(always)]
fn take_field<'a>(message: &mut &'a [u8]) -> Option<((u8, u8), &'a [u8])> {
    let tag = *message.split_off_first()?;
    let (before, wire_type) = (*message, tag & 7);
    let contents = if wire_type == BYTES {
        let len = read_varint(message).filter(|_| before.len() - message.len() <= LONGEST_LENGTH)?;
        message.split_off(..usize::try_from(len).ok()?)?
    } else if wire_type == VARINT {
        read_varint(message)?;
        // The tenth byte of a varint has room for one bit.
        Some(&before[..before.len() - message.len()]).filter(|varint| varint.get(9).is_none_or(|&last| last <= 1))?
    } else {
        // Any other wire type is refused with the field's number.
        message.split_off(..if wire_type == FIXED64 { 8 } else { 4 })?
    };
    Some(((tag >> 3, wire_type), contents))
}

/// The numbers of the fields that a message has had.
#[derive(Default)]
struct Seen(u32);

impl Seen {
    /// Only the fields in `repeated` may come twice, since readers differ on what that means for the others.
    #[inline(always)]
    fn admits(&mut self, number: u8, repeated: &[u8]) -> bool {
        let is_new = self.0 >> number & 1 == 0;
        self.0 |= 1 << number;
        is_new || repeated.contains(&number)
    }
}

#[inline(always)]
fn all_fields<'a>(mut message: &'a [u8], repeated: &[u8], mut is_good: impl FnMut((u8, u8), &'a [u8]) -> bool) -> bool {
    let mut seen = Seen::default();
    while !message.is_empty() {
        match take_field(&mut message) {
            Some((field, contents)) if seen.admits(field.0, repeated) && is_good(field, contents) => {}
            _ => return false,
        }
    }
    true
}

/// Checks all of a group but its scopes.
fn read_group_heading<'a>(group: &'a [u8], heading: &mut Heading<'a>) -> bool {
    all_fields(group, &[GROUP_SCOPE_LOGS], |field, contents| match field {
        (GROUP_RESOURCE, BYTES) => {
            heading.resource = contents;
            all_fields(contents, &[1], |field, pair| match field {
                (1, BYTES) => is_pair(pair, NESTING),
                _ => field == (2, VARINT),
            })
        }
        (SCHEMA_URL, BYTES) => {
            heading.resource_schema = contents;
            is_text(contents)
        }
        _ => field == (GROUP_SCOPE_LOGS, BYTES),
    })
}

/// The rest of the heading may come before the records or after them, but not among them.
fn read_scope<'a>(mut logs: &'a [u8], mut heading: Heading<'a>, ends: &'a mut Vec<u32>) -> Option<OrdinaryScope<'a>> {
    let (mut seen, mut observed_times) = (Seen::default(), ObservedTimes::InAll);
    read_scope_heading(&mut logs, &mut seen, &mut heading)?;
    let from_first = logs;
    ends.clear();
    while logs.first() == Some(&RECORD_TAG) {
        let (_, record) = take_field(&mut logs)?;
        let end = from_first.len() - logs.len();
        if observed_time_of(&from_first[end - record.len()..], record.len())? == 0 {
            observed_times = ObservedTimes::NotInAll;
        }
        ends.push(end.try_into().ok()?);
    }
    let records = &from_first[..from_first.len() - logs.len()];
    read_scope_heading(&mut logs, &mut seen, &mut heading)?;
    logs.is_empty().then_some(OrdinaryScope { heading, records, ends, observed_times })
}

/// Takes the fields that come before the next record off `logs`.
fn read_scope_heading<'a>(logs: &mut &'a [u8], seen: &mut Seen, heading: &mut Heading<'a>) -> Option<()> {
    while logs.first().is_some_and(|&tag| tag != RECORD_TAG) {
        match take_field(logs).filter(|((number, _), _)| seen.admits(*number, &[]))? {
            ((SCOPE_LOGS_SCOPE, BYTES), scope) if is_scope(scope) => heading.scope = scope,
            ((SCHEMA_URL, BYTES), url) if is_text(url) => heading.scope_schema = url,
            _ => return None,
        }
    }
    Some(())
}

fn is_scope(scope: &[u8]) -> bool {
    all_fields(scope, &[3], |field, contents| match field {
        (1 | 2, BYTES) => is_text(contents),
        (3, BYTES) => is_pair(contents, NESTING),
        _ => field == (4, VARINT),
    })
}

/// Checks the record in the first `len` bytes of `ahead`. The time is 0 if it has none.
#[inline(always)]
fn observed_time_of(mut ahead: &[u8], len: usize) -> Option<u64> {
    let (len_after, mut seen, mut observed) = (ahead.len() - len, Seen::default(), 0);
    while ahead.len() > len_after {
        if let Some(len) = ahead.first_chunk().and_then(short_attribute) {
            ahead = &ahead[len..];
            continue;
        }
        let (field, contents) = take_field(&mut ahead).filter(|((number, _), _)| seen.admits(*number, &[6]))?;
        let is_good = match field {
            (RECORD_OBSERVED_TIME, FIXED64) => {
                observed = u64::from_le_bytes(*contents.first_chunk()?);
                true
            }
            (1, FIXED64) | (2 | 7, VARINT) | (8, FIXED32) => true,
            (3 | 12, BYTES) => is_text(contents),
            (5, BYTES) => is_value(contents, NESTING),
            (6, BYTES) => is_pair(contents, NESTING),
            (9, BYTES) => matches!(contents.len(), 0 | 16),
            (10, BYTES) => matches!(contents.len(), 0 | 8),
            _ => false,
        };
        is_good.then_some(())?;
    }
    // Its last field may have reached into the next record.
    (ahead.len() == len_after).then_some(observed)
}

/// The length of the field that `window` starts with, if that is the usual attribute: a short key with a short string or
/// a number. Bytes that are all ASCII are valid as text, and as lengths they are whole.
#[inline(always)]
fn short_attribute(window: &[u8; WINDOW]) -> Option<usize> {
    let [0x32, len, 0x0A, key_len, ..] = *window else { return None };
    let (end, after_key) = (2 + usize::from(len), 4 + usize::from(key_len));
    let [0x12, value_len, kind, first] = *window.get(after_key..)?.first_chunk()? else { return None };
    if end > WINDOW || after_key + 2 + usize::from(value_len) != end || value_len < 2 {
        return None;
    }
    let lanes = window.as_chunks::<16>().0.iter().rev();
    let top_bits = lanes.fold(0, |bits, &lane| bits << 16 | u64::from(u8x16::from(lane).to_bitmask()));
    let first_bits = |count: usize| u64::MAX >> (WINDOW - count);
    let is_good = match kind {
        0x0A => first == value_len - 2 && top_bits & first_bits(end) == 0,
        // Each byte of a varint but the last has its top bit.
        0x10 | 0x18 => value_len <= 10 && top_bits & first_bits(end) == first_bits(end - 1) ^ first_bits(after_key + 3),
        0x21 => value_len == 9 && top_bits & first_bits(end - 8) == 0,
        _ => false,
    };
    is_good.then_some(end)
}

#[inline(always)]
fn is_text(bytes: &[u8]) -> bool {
    is_ascii(bytes) || str::from_utf8(bytes).is_ok()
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

#[inline(always)]
fn is_value(mut value: &[u8], nesting_left: u32) -> bool {
    if value.is_empty() {
        return true;
    }
    // It has one kind at most.
    match take_field(&mut value).filter(|_| value.is_empty()) {
        Some(((1, BYTES), text)) => is_text(text),
        Some(((2 | 3, VARINT) | (4, FIXED64) | (7, BYTES), _)) => true,
        Some(((5, BYTES), values)) => is_list(values, is_value, nesting_left),
        Some(((6, BYTES), pairs)) => is_list(pairs, is_pair, nesting_left),
        _ => false,
    }
}

#[inline(never)]
fn is_list(list: &[u8], is_item: fn(&[u8], u32) -> bool, nesting_left: u32) -> bool {
    nesting_left > 0 && all_fields(list, &[1], |field, item| field == (1, BYTES) && is_item(item, nesting_left - 1))
}

#[test]
fn what_passes_for_a_short_attribute_passes_the_long_check_too() {
    let attribute = |key: &[u8], value: &[u8]| {
        let pair = [&[0x0A, key.len() as u8], key, &[0x12, value.len() as u8], value].concat();
        let mut window = [0xFF; WINDOW];
        window.iter_mut().zip([&[0x32, pair.len() as u8], &pair[..]].concat()).for_each(|(place, byte)| *place = byte);
        (window, 2 + pair.len())
    };
    let values: [&[u8]; 6] = [
        b"\x0A\0",
        b"\x0A\x03abc",
        b"\x10\x01",
        b"\x18\x96\x01",
        b"\x18\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F",
        b"\x21\0\0\0\0\0\0\xF0\xBF",
    ];
    for (key_len, value) in (0..WINDOW).flat_map(|key_len| values.map(|value| (key_len, value))) {
        let (window, len) = attribute(&[b'k'; WINDOW][..key_len], value);
        assert_eq!(short_attribute(&window), Some(len).filter(|&len| len <= WINDOW));
        for (place, byte) in (0..len.min(WINDOW)).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut changed = window;
            changed[place] = byte;
            if let Some(len) = short_attribute(&changed) {
                let is_attribute = |field, pair| field == (6, BYTES) && is_pair(pair, 0);
                assert!(all_fields(&changed[..len], &[], is_attribute), "{changed:x?}");
            }
        }
    }
}

//! Gathering a request's entries by stream, and reading them back.

use super::timeline::Timeline;
use super::{
    ENTRY_LINE, ENTRY_METADATA, ENTRY_TIME, MAX_AGE, MAX_AHEAD, MAX_BEHIND, PAIR_NAME, PAIR_VALUE, REQUEST_STREAM,
    STREAM_ENTRY, STREAM_LABELS,
};
use crate::base::clock::SECOND;
use crate::output::kind::OutputHistory;
use crate::output::payload::Payload;
use crate::record::times::timestamp;
use hashbrown::HashMap;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::protobuf::{self, BYTES, Nested, VARINT, put_padded_varint, repeated, single, tag};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// An entry starts with its time, which always has this size, so that it can be changed in place.
pub(super) const TIME_BYTES: usize = 14;
const REMEMBERED_STREAMS: usize = 20_000;

/// Loki has no times before 1970.
#[inline]
pub(super) fn put_time(out: &mut [u8], time: i64) {
    let (out, time) = (&mut out[..TIME_BYTES], time.max(0));
    out[..3].copy_from_slice(&[tag(ENTRY_TIME, BYTES), TIME_BYTES as u8 - 2, tag(1, VARINT)]);
    put_padded_varint(&mut out[3..8], (time / SECOND) as u64);
    out[8] = tag(2, VARINT);
    put_padded_varint(&mut out[9..], (time % SECOND) as u64);
}

/// Undoes [`put_time`].
#[inline]
pub(super) fn time_of(entry: &[u8]) -> i64 {
    let time: &[u8; TIME_BYTES] = entry.first_chunk().expect("an entry starts with its time");
    let number = |digits: &[u8]| digits.iter().rev().fold(0, |number, digit| number << 7 | i64::from(digit & 0x7F));
    number(&time[3..8]) * SECOND + number(&time[9..])
}

/// The kinds of entries that must not share a request, in the order in which they are sent.
///
/// Loki stores the valid entries of a request that it refuses. If those spanned more than [`MAX_BEHIND`], the earlier
/// ones would be refused when they are sent again, and could not be told from entries that were never stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RequestClass {
    /// By Loki's defaults they are too old.
    Old,
    /// The first, second and so on of a stream's spans of time.
    Span(u32),
    /// The entries are too far behind the newest of their stream.
    Behind,
    Ahead,
}

/// Gathers a payload's entries by stream, keeps equal ones apart, and divides them into requests.
pub(crate) struct Streams {
    /// The timeline of each stream, by its labels.
    timelines: HashMap<Vec<u8>, Timeline>,
    /// An earlier run may have sent to the same streams.
    is_resumed: bool,
    spare: Buffer,
}

impl Streams {
    pub(crate) fn new(history: OutputHistory) -> Self {
        Self { timelines: HashMap::new(), is_resumed: history == OutputHistory::Resumed, spare: Buffer::default() }
    }

    pub(super) fn gather(&mut self, payload: &mut Payload, now: i64) {
        if self.timelines.len() > REMEMBERED_STREAMS {
            self.timelines.clear();
            self.is_resumed = true;
        }
        let mut runs: Vec<_> =
            repeated(&payload.body, REQUEST_STREAM).map(|run| (single(run, STREAM_LABELS), run)).collect();
        runs.sort_by_key(|(labels, _)| *labels);
        let out = &mut self.spare;
        out.clear();
        // For each entry, its kind and, if that must not share a request with other streams, its stream's number.
        let mut requests = Vec::with_capacity(payload.manifest.records.len());
        for (number, runs) in runs.chunk_by(|one, other| one.0 == other.0).enumerate() {
            let mut entries = runs.iter().flat_map(|(_, run)| repeated(run, STREAM_ENTRY)).peekable();
            let (labels, first_time) = (runs[0].0, entries.peek().map(|entry| time_of(entry)));
            let is_new = !self.timelines.contains_key(labels);
            let resumed_at = first_time.filter(|_| self.is_resumed);
            let timeline = self.timelines.entry_ref(labels).or_insert_with(|| Timeline::new(resumed_at));
            let (mut span, mut span_start) = (0, i64::MAX);
            let stream = Nested::<4>::begin(out, REQUEST_STREAM);
            protobuf::bytes(out, STREAM_LABELS, labels);
            for entry in entries {
                protobuf::bytes(out, STREAM_ENTRY, entry);
                let mut time = time_of(entry);
                if let shift @ 1.. = timeline.shift(time) {
                    time = time.saturating_add(shift);
                    let start = out.len() - entry.len();
                    put_time(&mut out[start..], time);
                }
                let batch = if time > now + MAX_AHEAD {
                    RequestClass::Ahead
                } else if time < timeline.newest.saturating_sub(MAX_BEHIND) {
                    RequestClass::Behind
                } else if time < now - MAX_AGE {
                    timeline.newest = timeline.newest.max(time);
                    RequestClass::Old
                } else {
                    timeline.newest = timeline.newest.max(time);
                    if time.saturating_sub(span_start) > MAX_BEHIND {
                        (span, span_start) = (span + 1, time);
                    }
                    span_start = span_start.min(time);
                    RequestClass::Span(span)
                };
                // Of entries that are too far behind, Loki tells only if they are in a request's last stream. How far a
                // stream has come is not known before its first request.
                requests.push((batch, (is_new || batch == RequestClass::Behind).then_some(number)));
            }
            stream.end(out);
        }
        std::mem::swap(&mut *payload.body, out);
        if requests.iter().any(|request| *request != requests[0]) {
            let mut parts = BTreeMap::<_, Vec<usize>>::new();
            requests.into_iter().zip(0..).for_each(|(request, entry)| parts.entry(request).or_default().push(entry));
            payload.requests = parts.into_values().collect();
        }
    }
}

/// Gives each entry of a request, with its labels.
pub(crate) fn entries(request: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    repeated(request, REQUEST_STREAM).flat_map(|stream| {
        let labels = single(stream, STREAM_LABELS);
        repeated(stream, STREAM_ENTRY).map(move |entry| (labels, entry))
    })
}

/// A request that holds these of the items of [`entries`].
pub(crate) fn request<'a>(entries: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Buffer {
    let (mut out, mut entries) = (Buffer::default(), entries.peekable());
    while let Some(&(labels, _)) = entries.peek() {
        let stream = Nested::<4>::begin(&mut out, REQUEST_STREAM);
        protobuf::bytes(&mut out, STREAM_LABELS, labels);
        while let Some((_, entry)) = entries.next_if(|(other, _)| *other == labels) {
            protobuf::bytes(&mut out, STREAM_ENTRY, entry);
        }
        stream.end(&mut out);
    }
    out
}

/// An entry as it is kept among the rejected records.
#[derive(Serialize, Deserialize)]
struct KeptEntry {
    timestamp: String,
    line: String,
    labels: String,
    metadata: Map<String, Value>,
}

/// Gives an item of [`entries`] in the form in which it is kept.
pub(crate) fn entry_as_json((labels, entry): (&[u8], &[u8])) -> String {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let pair = |pair| (text(single(pair, PAIR_NAME)), text(single(pair, PAIR_VALUE)).into());
    let kept = KeptEntry {
        timestamp: timestamp(time_of(entry)).to_string(),
        line: text(single(entry, ENTRY_LINE)),
        labels: text(labels),
        metadata: repeated(entry, ENTRY_METADATA).map(pair).collect(),
    };
    serde_json::to_string(&kept).expect("every key is a string")
}

/// A request with the one entry that [`entry_as_json`] gave this for.
pub(crate) fn request_from_json(json: &str) -> Option<Buffer> {
    let kept: KeptEntry = serde_json::from_str(json).ok()?;
    let time = kept.timestamp.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok()?;
    let mut entry = Buffer::default();
    put_time(entry.spare(TIME_BYTES), time);
    entry.advance(TIME_BYTES);
    protobuf::bytes(&mut entry, ENTRY_LINE, kept.line.as_bytes());
    for (name, value) in &kept.metadata {
        put_metadata(&mut entry, name, value.as_str()?.as_bytes());
    }
    Some(request(std::iter::once((kept.labels.as_bytes(), &entry[..]))))
}

#[inline]
pub(super) fn put_metadata(entry: &mut Buffer, name: &str, value: &[u8]) {
    let pair = Nested::<1>::begin(entry, ENTRY_METADATA);
    protobuf::bytes(entry, PAIR_NAME, name.as_bytes());
    protobuf::bytes(entry, PAIR_VALUE, value);
    pair.end(entry);
}

/// Divides entries that may each be too far behind into requests whose replies hide no refusal: each has one stream's
/// entries, of one span of time. The earliest go first.
pub(crate) fn parts_by_stream(request: &[u8]) -> Vec<Vec<usize>> {
    let mut parts = BTreeMap::<_, Vec<usize>>::new();
    for (index, (labels, entry)) in entries(request).enumerate() {
        parts.entry((labels, time_of(entry) / MAX_BEHIND)).or_default().push(index);
    }
    parts.into_values().collect()
}

//! Gathering a request's entries by stream, and reading them back.

use super::{
    ENTRY_LINE, ENTRY_METADATA, ENTRY_TIME, PAIR_NAME, PAIR_VALUE, REQUEST_STREAM, STREAM_ENTRY, STREAM_LABELS,
};
use crate::Error;
use crate::clock::SECOND;
use crate::format::times::timestamp;
use crate::sink::collate::Payload;
use crate::sink::render::Finisher;
use hashbrown::HashMap;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::protobuf::{self, BYTES, Nested, VARINT, put_padded_varint, repeated, single, tag};
use serde_json::{Map, Value, json};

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

fn time_of(entry: &[u8]) -> i64 {
    let time = single(entry, ENTRY_TIME);
    protobuf::number(time, 1) as i64 * SECOND + protobuf::number(time, 2) as i64
}

/// Loki drops an entry that repeats another's time and line, and keeps no order among equal times.
/// So each entry that has the time of the one before it goes a nanosecond later.
#[derive(Default)]
pub(crate) struct Streams {
    /// By labels, the last entry's own time as it is encoded, and how many entries before it had the same.
    last_times: HashMap<Vec<u8>, ([u8; TIME_BYTES], i64)>,
    spare: Buffer,
}

impl Finisher for Streams {
    fn finish(&mut self, payload: &mut Payload) -> Result<(), Error> {
        if self.last_times.len() > REMEMBERED_STREAMS {
            self.last_times.clear();
        }
        let mut runs: Vec<_> =
            repeated(&payload.body, REQUEST_STREAM).map(|run| (single(run, STREAM_LABELS), run)).collect();
        runs.sort_by_key(|(labels, _)| *labels);
        let out = &mut self.spare;
        out.clear();
        for runs in runs.chunk_by(|one, other| one.0 == other.0) {
            let (last, repeats) = self.last_times.entry_ref(runs[0].0).or_default();
            let stream = Nested::<4>::begin(out, REQUEST_STREAM);
            protobuf::bytes(out, STREAM_LABELS, runs[0].0);
            for entry in runs.iter().flat_map(|(_, run)| repeated(run, STREAM_ENTRY)) {
                protobuf::bytes(out, STREAM_ENTRY, entry);
                let time = *entry.first_chunk().expect("an entry starts with its time");
                *repeats = if std::mem::replace(last, time) == time { *repeats + 1 } else { 0 };
                if *repeats > 0 {
                    let start = out.len() - entry.len();
                    put_time(&mut out[start..], time_of(entry).saturating_add(*repeats));
                }
            }
            stream.end(out);
        }
        std::mem::swap(&mut *payload.body, out);
        Ok(())
    }
}

/// Each entry of a request, with its labels.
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

pub(crate) fn records_as_json(request: &[u8]) -> impl Iterator<Item = Value> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    entries(request).map(move |(labels, entry)| {
        let pair = |pair| (text(single(pair, PAIR_NAME)), text(single(pair, PAIR_VALUE)).into());
        let metadata: Map<_, _> = repeated(entry, ENTRY_METADATA).map(pair).collect();
        let (time, line) = (timestamp(time_of(entry)).to_string(), text(single(entry, ENTRY_LINE)));
        json!({ "timestamp": time, "line": line, "labels": text(labels), "metadata": metadata })
    })
}

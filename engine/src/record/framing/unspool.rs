//! Turning the lines of a spool back into records, each with its sender.

use super::joiner::Joiner;
use super::open_record::emit;
use super::plan::{Flush, Occasion};
use super::spool_line::{self, Spooled};
use crate::record::chunk::{Chunk, Fallback, OtlpRequest, Record, RecordId};
use crate::record::origin::{MAX_KNOWN_SENDERS, Origin};
use crate::record::otlp::to_lines::{self, MAX_NESTING, Malformed};
use hashbrown::HashMap;
use lograil_kernel::buffer::Span;
use std::sync::Arc;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Unspooler(Option<Box<KnownSenders>>);

/// Only a spool has these, and only for an output that asks for senders.
#[derive(Clone, Default, PartialEq)]
struct KnownSenders {
    /// The sender of the last line, as the spool has it.
    last_sender: Vec<u8>,
    /// The origin of that sender. The records that are still being joined are all from it.
    last_origin: Option<Arc<Origin>>,
    known: HashMap<Vec<u8>, Arc<Origin>>,
}

impl Unspooler {
    /// A chunk goes on with the sender that the last one ended with.
    pub(super) fn begin(&self, chunk: &mut Chunk) {
        chunk.senders.start_run(0, self.0.as_ref().and_then(|senders| senders.last_origin.clone()));
    }

    /// Gives the line's record if that has yet to be unwrapped and joined.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        occasion: &Occasion<'_>,
        joiner: &mut Joiner,
        chunk: &mut Chunk,
        line: Span,
        id: RecordId,
    ) -> Option<Record> {
        let Some(spooled) = spool_line::read(&mut chunk.text, line) else {
            let damage = chunk.spool_damage.get_or_insert_default();
            damage.records += spool_line::records_of_damaged(chunk.text.at(line));
            damage.bytes += line.len() as u64 + 1;
            return None;
        };
        if spooled.is_cursor() {
            return None;
        }
        if spooled.has_new_sender() {
            joiner.flush(occasion, chunk, Some(Flush::Joins));
        }
        if occasion.plan.needs_senders {
            self.0.get_or_insert_default().note(chunk, spooled.sender, occasion.origin);
        }
        if spooled.is_protobuf() {
            list_request(occasion, chunk, spooled, id);
            return None;
        }
        let record = Record {
            time: Fallback::Time(spooled.time),
            truncated: spooled.is_truncated(),
            is_from_otlp: spooled.is_otlp(),
            id,
            ..Record::of_line(&chunk.text, spooled.text)
        };
        // lograil wrote this text, so it has no wrapper and nothing continues it.
        if record.is_from_otlp {
            emit(occasion, chunk, record);
            return None;
        }
        Some(record)
    }
}

/// Sets an OTLP request aside to be passed on, or else lists its records as JSON.
#[inline(never)]
fn list_request(occasion: &Occasion<'_>, chunk: &mut Chunk, spooled: Spooled, mut id: RecordId) {
    let (received, observed_times) = (spooled.time, spooled.observed_times());
    let (request, records) = spooled.take_request(&mut chunk.text);
    let dialect = occasion.dialect;
    let is_read_as_usual = dialect.formats.reads_json() && !dialect.keys.keys().iter().any(|key| key.is_named);
    if occasion.plan.passes_otlp_on && is_read_as_usual && request.len() <= occasion.plan.max_record {
        return chunk.passed_on.push(OtlpRequest {
            before: chunk.records.len(),
            text: request,
            records,
            observed_times,
        });
    }
    let (request, mut left) = (chunk.text.at(request).to_vec(), records as u64);
    let converted = to_lines::as_json::<Malformed>(&request, received, MAX_NESTING, |json, time, _| {
        let text = chunk.text.append(json);
        emit(occasion, chunk, Record { text, time: Fallback::Time(time), is_from_otlp: true, id, ..Record::default() });
        // A line has more bytes than records, so each record can have an offset of its own.
        (id.start.offset, left) = (id.start.offset + 1, left.saturating_sub(1));
        Ok(())
    });
    if converted.is_err() {
        let damage = chunk.spool_damage.get_or_insert_default();
        (damage.records, damage.bytes) = (damage.records + left, damage.bytes + request.len() as u64);
    }
}

impl KnownSenders {
    fn note(&mut self, chunk: &mut Chunk, sender: Span, spool: &Origin) {
        if chunk.text.at(sender) == self.last_sender {
            return;
        }
        chunk.text.at(sender).clone_into(&mut self.last_sender);
        if self.known.len() == MAX_KNOWN_SENDERS {
            self.known.clear();
        }
        let origin = self.known.entry_ref(&self.last_sender[..]).or_insert_with(|| {
            let (address, identity) = spool_line::read_sender(chunk.text.at(sender));
            Arc::new(spool.with_sender(address, &identity))
        });
        self.last_origin = Some(origin.clone());
        chunk.senders.start_run(chunk.records.len(), self.last_origin.clone());
    }
}

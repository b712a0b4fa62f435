//! Turning the lines of a spool back into records, each with its sender.

use super::joiner::Joiner;
use super::open_record::emit;
use super::plan::{Flush, Occasion};
use super::spool_line;
use crate::record::chunk::{Chunk, Fallback, Record, RecordId};
use crate::record::origin::Origin;
use lograil_kernel::buffer::Span;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

/// Past this many senders the table of their origins starts afresh, since anyone can forge an address over UDP.
const MAX_KNOWN_SENDERS: usize = 1024;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Unspooler(Option<Box<KnownSenders>>);

/// Only a spool has these, and only for an output that asks for senders.
#[derive(Clone, Default, PartialEq)]
struct KnownSenders {
    /// The sender of the last line, as the spool has it.
    last_sender: Vec<u8>,
    /// The origin of that sender. The records that are still being joined are all from it.
    last_origin: Option<Arc<Origin>>,
    known: HashMap<SocketAddr, Arc<Origin>>,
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
            damage.lines += 1;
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

impl KnownSenders {
    fn note(&mut self, chunk: &mut Chunk, sender: Span, spool: &Origin) {
        if chunk.text.at(sender) == self.last_sender {
            return;
        }
        chunk.text.at(sender).clone_into(&mut self.last_sender);
        if self.known.len() == MAX_KNOWN_SENDERS {
            self.known.clear();
        }
        let address = str::from_utf8(&self.last_sender).ok().and_then(|text| text.parse().ok());
        self.last_origin = address
            .map(|address| self.known.entry(address).or_insert_with(|| Arc::new(spool.with_sender(address))).clone());
        chunk.senders.start_run(chunk.records.len(), self.last_origin.clone());
    }
}

//! A scanner's work on a framed chunk: choosing records, running the query on them, and spelling the result.

use super::in_flight::InFlight;
use super::job::{Content, OrderedState, Provenance, Rows, Task, Ticket, Work};
use super::plan::{OutputPlan, Plan};
use super::pool::Lease;
use crate::Error;
use crate::clock::Now;
use crate::filter::{Filter, Selection};
use crate::format::chunk::Chunk;
use crate::format::parser::{Depth, Parser};
use crate::format::walk::{Sieve, Walk};
use crate::notice::Notifier;
use crate::query::{Head, Pace, Partial, Scan};
use crate::sink::columns::RECORDS_FOR_COLUMNS;
use crate::sink::feed::{Fed, Feed};
use crate::sink::render::Renderer;
use std::sync::Arc;

/// What a scanner keeps for this work from chunk to chunk.
pub(super) struct Tools {
    filter: Filter,
    selection: Selection,
    head: Option<Head>,
    /// By output.
    renderers: Vec<Box<dyn Renderer>>,
}

impl Tools {
    pub(super) fn new(plan: &Plan, notifier: &Notifier) -> Self {
        Self {
            filter: plan.filter.clone(),
            selection: Selection::default(),
            head: plan.query.as_ref().map(|query| Head::new(query, notifier)),
            renderers: plan.outputs.iter().map(|output| output.spelling.renderer(output, notifier)).collect(),
        }
    }
}

/// The rows that a query made, if it does more than narrow the selection.
pub(super) type Chosen = Result<Option<Partial>, Error>;

pub(super) struct Rendering<'a> {
    pub(super) plan: &'a Plan,
    pub(super) output: &'a Arc<OutputPlan>,
    pub(super) notifier: &'a Notifier,
    pub(super) tools: &'a mut Tools,
    pub(super) chunk: &'a mut Chunk,
    pub(super) parser: &'a mut Parser,
    pub(super) work: &'a Work,
    pub(super) now: Now,
    /// The time of the last record before the chunk.
    pub(super) time_before: Option<i64>,
    /// An earlier run has delivered the chunk's records from before this time.
    pub(super) delivered_before: Option<i64>,
}

impl<'a> Rendering<'a> {
    fn walk(&self, depth: Depth, needs_time: bool, delivered_before: Option<i64>) -> Walk<'a> {
        Walk {
            depth: if needs_time { Depth::Meaning } else { depth },
            // With context, the ordered step has given every record its time.
            inherited: (needs_time && self.plan.reach.is_none()).then_some((0, self.time_before)),
            sieve: Sieve::new(self.plan.window.as_ref(), delivered_before).filter(|_| needs_time),
            answer_needs_time: needs_time
                && (self.plan.window.is_some()
                    || self.output.sorts
                    || self.plan.outline().is_some_and(|outline| outline.needs_time)),
            wall: self.now.wall,
            origin: &self.work.origin,
            notifier: self.notifier,
        }
    }

    pub(super) fn choose(&mut self) -> Chosen {
        let mut walk = self.walk(
            self.plan.outline().map_or(Depth::Text, |outline| outline.depth),
            self.output.query_needs_time,
            None,
        );
        let sent_until = self.delivered_before;
        let Self { tools: Tools { filter, selection, head, .. }, chunk, parser, work, .. } = self;
        let is_unfiltered = filter.include.is_none() && filter.exclude.is_none();
        head.as_mut().filter(|_| is_unfiltered).and_then(Head::prefilter).unwrap_or(filter).select(chunk, selection);
        parser.forget_text();
        head.as_mut().map_or(Ok(None), |head| {
            head.run(Scan { chunk, selection, parser, walk: &mut walk, origin: &work.origin, sent_until }, self.output)
        })
    }

    /// Chooses now, if that depends on the chunks before this one or later ones depend on it.
    pub(super) fn choose_in_order(&mut self, state: &mut OrderedState) -> Option<Chosen> {
        let undecided = self.output.spelling.undecided_columns().filter(|_| self.plan.pace() <= Pace::RowByRow);
        let mut chosen = (self.plan.reach.is_some() || undecided.is_some()).then(|| self.choose())?;
        let Self { tools: Tools { selection, head, .. }, chunk, parser, .. } = self;
        if let Some(reach) = self.plan.reach {
            if let Some(window) = &self.plan.window {
                selection.indices.retain(|&index| {
                    let passes = chunk.records[index as usize].time.known().is_none_or(|time| window.contains(&time));
                    selection.dropped += u64::from(!passes);
                    passes
                });
            }
            state.context.widen(reach, chunk, selection, self.output);
            parser.forget_text();
        }
        match (undecided, head, &mut chosen) {
            (None, ..) => {}
            (Some(columns), Some(head), Ok(Some(partial))) => head.decide_columns(partial, columns),
            (Some(columns), ..) => {
                let Chunk { text, records, .. } = chunk;
                let selected = selection.indices.iter().map(|&index| &records[index as usize]);
                let first: Vec<_> =
                    selected.filter(|record| !record.is_blank(text)).take(RECORDS_FOR_COLUMNS).collect();
                columns.decide(first.into_iter().flat_map(|record| {
                    parser.parse(text, record, Depth::Fields);
                    parser.keys(text)
                }));
            }
        }
        Some(chosen)
    }

    pub(super) fn render(
        &mut self,
        partial: Option<Partial>,
        ticket: Ticket,
        lease: Lease,
        bytes_read: usize,
    ) -> Content {
        let (output, origin) = (self.output, &self.work.origin);
        let records_memory = size_of_val(&self.chunk.records[..]);
        let partial = match partial {
            Some(partial) if self.plan.pace() >= Pace::InOrder => {
                self.count(bytes_read);
                output.learn_expansion(bytes_read, partial.memory().max(records_memory));
                let _lease = lease.exchange(partial.memory());
                return Content::Partial {
                    rows: InFlight::new(output, partial.rows()),
                    partial: Box::new(partial),
                    ticket,
                    provenance: Provenance {
                        origin: origin.clone(),
                        now: self.now,
                        written: self.work.written,
                        is_piped: matches!(self.work.task, Task::Stream(_)),
                    },
                    _lease,
                };
            }
            partial => partial,
        };
        let mut walk = self.walk(output.depth, output.depth == Depth::Meaning, self.delivered_before);
        let Self {
            tools: Tools { selection, head, renderers, .. }, chunk: Chunk { text, records, .. }, parser, ..
        } = self;
        let mut bytes = lease;
        if !selection.indices.is_empty() || partial.is_some() {
            bytes = bytes.with_buffer();
            if bytes.capacity() == 0 {
                bytes.expect(2 * bytes_read);
            }
        }
        let mut feed = Feed::new(&mut *renderers[output.index], &mut bytes, output, walk.wall);
        if let Some((head, partial)) = head.as_mut().zip(partial) {
            head.render(partial, origin, &mut feed);
        }
        let text_len = text.len();
        for index in selection.indices.iter().map(|&index| index as usize) {
            text.truncate(text_len);
            match walk.parse(parser, text, records, index) {
                Some(parsed) => feed.write(origin, parser, text, &records[index], parsed),
                None => selection.dropped += 1,
            }
        }
        let Fed { written, skipped, ends } = feed.finish();
        selection.dropped += skipped as u64;
        bytes.settle();
        output.learn_expansion(bytes_read, bytes.len().max(records_memory));
        self.count(bytes_read);
        if written == 0 {
            Content::Nothing { _lease: bytes.exchange(0) }
        } else {
            Content::Rows(Rows { bytes, records: InFlight::new(output, written), ends, ticket })
        }
    }

    fn count(&self, bytes_read: usize) {
        let (selection, counters) = (&self.tools.selection, &self.output.counters);
        let own_records = self.chunk.records.iter().take(selection.total as usize);
        let (truncated, malformed) = own_records.fold((0, 0), |(truncated, malformed), record| {
            (truncated + u64::from(record.truncated), malformed + u64::from(record.malformed))
        });
        counters.bytes_read.add(bytes_read as u64);
        counters.read.add(selection.total);
        counters.filtered.add(selection.dropped);
        counters.repaired.add(selection.repaired);
        counters.truncated.add(truncated);
        counters.malformed.add(malformed);
    }
}

//! A scanner's work on a framed chunk: choosing records, running the query on them, and rendering the result.

use crate::base::acknowledgements::{Ack, InFlight, Ticket};
use crate::base::clock::Now;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::base::pool::Lease;
use crate::output::feed::{Feed, Order};
use crate::output::renderer::Renderer;
use crate::query::{Head, Pace, Partial, Provenance, Scan};
use crate::record::chunk::Chunk;
use crate::record::filter::{Filter, Selection};
use crate::record::parser::{Depth, Parser};
use crate::record::view::{RECORDS_FOR_COLUMNS, RecordCounts, RecordSink};
use crate::record::walk::{Sieve, Walk};
use crate::runtime::job::{BatchContent, OrderedState, Task, Work};
use crate::runtime::live::{LiveOutput, LivePipeline};
use crate::runtime::plan::Plan;

/// What a scanner keeps for this work from chunk to chunk.
pub(super) struct RenderState {
    filter: Filter,
    selection: Selection,
    head: Option<Head>,
    /// There is one for each output.
    renderers: Vec<Box<dyn Renderer>>,
}

impl RenderState {
    pub(super) fn new(pipeline: &LivePipeline, notifier: &Notifier) -> Self {
        let plan = &pipeline.plan;
        Self {
            filter: plan.filter.clone(),
            selection: Selection::default(),
            head: plan.query.as_ref().map(|query| Head::new(query, notifier)),
            renderers: pipeline.outputs.iter().map(|output| output.plan.kind.renderer(&output.state)).collect(),
        }
    }
}

/// The rows that a query made, if it does more than narrow the selection.
pub(super) type Chosen = Result<Option<Partial>, Error>;

pub(super) struct ChunkWork<'a> {
    pub(super) plan: &'a Plan,
    pub(super) output: &'a LiveOutput,
    pub(super) notifier: &'a Notifier,
    pub(super) render_state: &'a mut RenderState,
    pub(super) chunk: &'a mut Chunk,
    pub(super) parser: &'a mut Parser,
    pub(super) work: &'a Work,
    pub(super) now: Now,
    /// The time of the last record before the chunk.
    pub(super) time_before: Option<i64>,
    /// An earlier run has delivered the chunk's records from before this time.
    pub(super) delivered_before: Option<i64>,
}

/// Whether each record is given a time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    Needed,
    Ignored,
}

impl Timing {
    fn at(depth: Depth) -> Self {
        if depth == Depth::Meaning { Self::Needed } else { Self::Ignored }
    }
}

impl<'a> ChunkWork<'a> {
    fn walk(&self, depth: Depth, timing: Timing, delivered_before: Option<i64>) -> Walk<'a> {
        let needs_time = timing == Timing::Needed;
        Walk {
            depth: if needs_time { Depth::Meaning } else { depth },
            // With context, the ordered step has given every record its time.
            inherited: (needs_time && self.plan.reach.is_none()).then_some((0, self.time_before)),
            sieve: Sieve::new(self.plan.window.as_ref(), delivered_before).filter(|_| needs_time),
            answer_needs_time: needs_time
                && (self.plan.window.is_some()
                    || self.output.plan.order == Order::ByTime
                    || self.plan.outline().is_some_and(|outline| outline.needs_time)),
            wall: self.now.wall,
            origin: &self.work.origin,
            notifier: self.notifier,
        }
    }

    pub(super) fn choose(&mut self) -> Chosen {
        let mut walk = self.walk(
            self.plan.outline().map_or(Depth::Text, |outline| outline.depth),
            if self.output.plan.query_needs_time { Timing::Needed } else { Timing::Ignored },
            None,
        );
        let sent_until = self.delivered_before;
        let Self { render_state: RenderState { filter, selection, head, .. }, chunk, parser, work, .. } = self;
        let is_unfiltered = filter.include.is_none() && filter.exclude.is_none();
        head.as_mut().filter(|_| is_unfiltered).and_then(Head::prefilter).unwrap_or(filter).select(chunk, selection);
        parser.forget_text();
        head.as_mut().map_or(Ok(None), |head| {
            head.run(Scan { chunk, selection, parser, walk: &mut walk, origin: &work.origin, sent_until })
        })
    }

    /// Chooses now, if that depends on the chunks before this one or later ones depend on it.
    pub(super) fn choose_in_order(&mut self, state: &mut OrderedState) -> Option<Chosen> {
        let undecided = self
            .output
            .plan
            .feed()
            .columns
            .filter(|columns| columns.are_undecided() && self.plan.pace() <= Pace::RowByRow);
        let mut chosen = (self.plan.reach.is_some() || undecided.is_some()).then(|| self.choose())?;
        let Self { render_state: RenderState { selection, head, .. }, chunk, parser, .. } = self;
        if let Some(reach) = self.plan.reach {
            if let Some(window) = &self.plan.window {
                selection.indices.retain(|&index| {
                    let passes = chunk.records[index as usize].time.known().is_none_or(|time| window.contains(&time));
                    selection.dropped += u64::from(!passes);
                    passes
                });
            }
            state.context.widen(reach, chunk, selection, &self.output.state);
            parser.forget_text();
        }
        match (undecided, head, &mut chosen) {
            (None, ..) => {}
            (Some(columns), Some(head), Ok(Some(partial))) => {
                columns.decide(head.first_keys(partial, &self.work.origin).into_iter())
            }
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
    ) -> BatchContent {
        let (output, origin) = (self.output, &self.work.origin);
        let records_memory = size_of_val(&self.chunk.records[..]);
        let partial = match partial {
            Some(partial) if self.plan.pace() >= Pace::InOrder => {
                self.count(bytes_read);
                output.learn_expansion(bytes_read, partial.memory().max(records_memory));
                let _lease = lease.exchange(partial.memory());
                return BatchContent::Partial {
                    rows: InFlight::new(&output.state, partial.rows()),
                    partial: Box::new(partial),
                    ack: Ack::new(ticket),
                    provenance: Provenance {
                        origin: origin.clone(),
                        now: self.now,
                        written: self.work.written,
                        is_piped: matches!(self.work.task, Task::Piped(_)),
                    },
                    _lease,
                };
            }
            partial => partial,
        };
        let mut walk = self.walk(output.plan.depth, Timing::at(output.plan.depth), self.delivered_before);
        let Self {
            render_state: RenderState { selection, head, renderers, .. },
            chunk: Chunk { text, records, senders, .. },
            parser,
            ..
        } = self;
        let mut bytes = lease;
        if !selection.indices.is_empty() || partial.is_some() {
            bytes = bytes.with_buffer();
            if bytes.capacity() == 0 {
                bytes.expect(2 * bytes_read);
            }
        }
        let mut feed = Feed::new(&mut *renderers[output.plan.index], bytes, output.plan.feed(), walk.wall);
        if let Some((head, partial)) = head.as_mut().zip(partial) {
            head.write_rows(partial, origin, &mut feed);
        }
        let text_len = text.len();
        for index in selection.indices.iter().map(|&index| index as usize) {
            text.truncate(text_len);
            match walk.parse(parser, text, records, index) {
                Some(parsed) => {
                    let origin = if senders.is_empty() { origin } else { senders.origin_of(index).unwrap_or(origin) };
                    feed.write(origin, parser, text, &records[index], parsed);
                }
                None => selection.dropped += 1,
            }
        }
        let RecordCounts { written, skipped } = feed.counts();
        let mut rendered = feed.finish();
        selection.dropped += skipped as u64;
        rendered.body.settle();
        output.learn_expansion(bytes_read, rendered.body.len().max(records_memory));
        self.count(bytes_read);
        if written == 0 {
            return BatchContent::Nothing { _lease: rendered.body.exchange(0) };
        }
        rendered.manifest.records = InFlight::new(&output.state, written);
        rendered.manifest.acks.push(Ack::new(ticket));
        BatchContent::Rendered(rendered)
    }

    fn count(&self, bytes_read: usize) {
        let (selection, counters) = (&self.render_state.selection, &self.output.state.counters);
        let own_records = self.chunk.records.iter().take(selection.total as usize);
        let (truncated, malformed) = own_records.fold((0, 0), |(truncated, malformed), record| {
            (truncated + u64::from(record.truncated), malformed + u64::from(record.malformed))
        });
        counters.bytes_read.add(bytes_read as u64);
        counters.read.add(selection.total);
        counters.made.add(selection.made);
        counters.filtered.add(selection.dropped);
        counters.repaired.add(selection.repaired);
        counters.truncated.add(truncated);
        counters.malformed.add(malformed);
    }
}

//! A scanner's work on a framed chunk: choosing records, running the query on them, and rendering the result.

use super::learning::report_invalid_text;
use crate::base::acknowledgements::{Ack, InFlight, Ticket};
use crate::base::clock::Now;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::base::sync::lock;
use crate::output::feed::{Feed, Feeds, Order};
use crate::output::renderer::Renderer;
use crate::query::{Head, Pace, Partial, Provenance, Scan};
use crate::record::chunk::{Chunk, Record};
use crate::record::filter::{Filter, Selection};
use crate::record::framing::plan::Flush;
use crate::record::parser::{Depth, Parser};
use crate::record::rate_limit::{Drops, KeyValues, Limiter};
use crate::record::redaction::Redactor;
use crate::record::senders::SenderNames;
use crate::record::view::{RECORDS_FOR_COLUMNS, RecordCounts, RecordSink};
use crate::record::walk::{Sieve, Walk};
use crate::runtime::job::{BatchContent, Leg, OrderedState, Task, Work};
use crate::runtime::live::{LiveOutput, LivePipeline};
use crate::runtime::plan::output::{OutputPlan, Sharing};
use std::sync::Arc;

/// What a scanner keeps for this work from chunk to chunk.
pub(super) struct RenderState {
    redactor: Option<Redactor>,
    sender_names: SenderNames,
    filter: Filter,
    selection: Selection,
    /// There is an entry for each output. Of those that choose their records alike, only the first has a head.
    heads: Vec<Option<Head>>,
    /// There is one for each output.
    renderers: Vec<Box<dyn Renderer>>,
    /// The records of a chunk as they were framed, while several queries take their turns at it.
    framed_records: Vec<Record>,
}

impl RenderState {
    pub(super) fn new(pipeline: &LivePipeline, notifier: &Notifier) -> Self {
        let head = |output: &Arc<OutputPlan>| {
            output
                .query
                .as_ref()
                .filter(|_| output.sharing.choosing == output.index)
                .map(|query| Head::new(query, notifier))
        };
        Self {
            redactor: pipeline.plan.redaction.as_ref().map(|redaction| redaction.redactor(&pipeline.plan.parser)),
            sender_names: SenderNames::default(),
            filter: pipeline.plan.filter.clone(),
            selection: Selection::default(),
            heads: pipeline.plan.outputs.iter().map(head).collect(),
            renderers: pipeline.outputs.iter().map(|output| output.plan.kind.renderer(&output.state)).collect(),
            framed_records: Vec::new(),
        }
    }
}

/// Takes what has become of a leg, with its output and its ticket.
pub(super) type Finish<'a> = &'a mut dyn FnMut(usize, Ticket, BatchContent);

/// The rows that a query made, if it does more than narrow the selection.
pub(super) type Chosen = Result<Option<Partial>, Error>;

pub(super) struct ChunkWork<'a> {
    pub(super) pipeline: &'a LivePipeline,
    pub(super) notifier: &'a Notifier,
    pub(super) render_state: &'a mut RenderState,
    pub(super) chunk: &'a mut Chunk,
    pub(super) parser: &'a mut Parser,
    pub(super) work: &'a Work,
    pub(super) now: Now,
    pub(super) bytes_read: usize,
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
    fn walk(&self, output: &OutputPlan, depth: Depth, timing: Timing, delivered_before: Option<i64>) -> Walk<'a> {
        let (plan, needs_time) = (&self.pipeline.plan, timing == Timing::Needed);
        Walk {
            depth: if needs_time { Depth::Meaning } else { depth },
            // With context, the ordered step has given every record its time.
            inherited: (needs_time && plan.reach.is_none()).then_some((0, self.time_before)),
            sieve: Sieve::new(plan.window.as_ref(), delivered_before).filter(|_| needs_time),
            answer_needs_time: needs_time
                && (plan.window.is_some()
                    || output.order == Order::ByTime
                    || output.needs.own_times
                    || output.outline().is_some_and(|outline| outline.needs_time)),
            wall: self.now.wall,
            origin: &self.work.origin,
            notifier: self.notifier,
        }
    }

    /// Takes the secrets out of the chunk, and finds who sent its records. This comes once, before anything else sees them.
    fn prepare(&mut self, output: &OutputPlan) {
        let Self { render_state: RenderState { redactor, sender_names, .. }, chunk, work, .. } = self;
        if let Some(redactor) = redactor {
            redactor.apply(chunk, &work.origin);
        }
        if output.framing.needs_senders && work.origin.is_spool() {
            sender_names.apply(chunk, &work.origin, redactor.as_mut());
        }
    }

    /// `drops` is for a pipeline with a rate limit.
    fn choose(&mut self, output: &LiveOutput, drops: Option<&mut Drops>) -> Chosen {
        let plan = &self.pipeline.plan;
        let Self { render_state: RenderState { filter, selection, heads, .. }, chunk, parser, work, .. } = self;
        // The lines that a query would pass over count towards a rate.
        let may_pass_over = filter.include.is_none() && filter.exclude.is_none() && drops.is_none();
        let head = heads[output.plan.sharing.choosing].as_mut().filter(|_| may_pass_over);
        head.and_then(Head::prefilter).unwrap_or(filter).select(chunk, selection);
        parser.forget_text();
        if plan.kubernetes.is_some()
            && work.origin.attributes().container.as_ref().is_some_and(|facts| facts.is_excluded)
        {
            selection.dropped += selection.indices.drain(..).len() as u64;
        }
        let Some((plan, drops)) = plan.rate_limit.as_ref().zip(drops) else { return self.run_query(&output.plan) };
        let limiter = Limiter { plan, origin: &self.work.origin, drops, now: self.now.tick };
        // Records that a condition drops should not use up a rate. Any other query leaves no records to count.
        if output.plan.pace() == Pace::Selection {
            let chosen = self.run_query(&output.plan);
            self.limit(output, limiter);
            chosen
        } else {
            self.limit(output, limiter);
            self.run_query(&output.plan)
        }
    }

    fn run_query(&mut self, output: &OutputPlan) -> Chosen {
        let depth = output.outline().map_or(Depth::Text, |outline| outline.depth);
        let mut walk =
            self.walk(output, depth, if output.query_needs_time { Timing::Needed } else { Timing::Ignored }, None);
        let sent_until = self.delivered_before;
        let Self { render_state: RenderState { selection, heads, .. }, chunk, parser, work, .. } = self;
        heads[output.sharing.choosing].as_mut().map_or(Ok(None), |head| {
            head.run(&mut Scan { chunk, selection, parser, walk: &mut walk, origin: &work.origin, sent_until })
        })
    }

    fn limit(&mut self, output: &LiveOutput, mut limiter: Limiter<'_>) {
        let walk = Walk { answer_needs_time: false, ..self.walk(&output.plan, Depth::Meaning, Timing::Needed, None) };
        let Self { render_state: RenderState { selection, .. }, chunk, parser, work, now, .. } = self;
        let dropped = limiter.drop_excess(&mut lock(&output.rate_counts), (chunk, selection), (parser, walk));
        output.state.counters.rate_limited.add(dropped);
        let is_the_end = matches!(work.task, Task::Flush(Flush::Multiline | Flush::Joins, _));
        if limiter.drops.due().is_some_and(|due| due <= now.tick || is_the_end) {
            let keeps_fields = output.plan.outline().is_none_or(|outline| outline.columns.is_none());
            match output.plan.pace() {
                Pace::Selection => limiter.report(chunk, selection, KeyValues::Shown),
                Pace::RowByRow if keeps_fields => limiter.report(chunk, selection, KeyValues::Withheld),
                _ => output.state.notifier.tell(limiter.notice()),
            }
            parser.forget_text();
        }
    }

    /// Chooses now, if that depends on the chunks before this one or later ones depend on it. Such a job has one leg.
    pub(super) fn choose_in_order(&mut self, output: &LiveOutput, state: &mut OrderedState) -> Option<Chosen> {
        let plan = &self.pipeline.plan;
        let undecided = output
            .plan
            .feed()
            .columns
            .filter(|columns| columns.are_undecided() && output.plan.pace() <= Pace::RowByRow);
        if plan.reach.is_none() && plan.rate_limit.is_none() && undecided.is_none() {
            return None;
        }
        self.prepare(&output.plan);
        let drops = plan.rate_limit.as_ref().map(|_| &mut **state.drops.get_or_insert_default());
        let mut chosen = self.choose(output, drops);
        state.drops.take_if(|drops| drops.due().is_none());
        let Self { render_state: RenderState { selection, heads, .. }, chunk, parser, .. } = self;
        if let Some(reach) = plan.reach {
            if let Some(window) = &plan.window {
                selection.indices.retain(|&index| {
                    let passes = chunk.records[index as usize].time.known().is_none_or(|time| window.contains(&time));
                    selection.dropped += u64::from(!passes);
                    passes
                });
            }
            state.context.get_or_insert_default().widen(reach, chunk, selection, &output.state);
            parser.forget_text();
        }
        match (undecided, &mut heads[output.plan.sharing.choosing], &mut chosen) {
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

    fn output(&self, leg: &Leg) -> &'a LiveOutput {
        &self.pipeline.outputs[leg.output]
    }

    /// Takes from the front of `legs` those that have one of their steps in common with the first.
    fn take_alike(&self, legs: &mut Vec<Leg>, step: fn(Sharing) -> usize) -> Option<Vec<Leg>> {
        let first = step(self.output(legs.first()?).plan.sharing);
        let rest = legs.split_off(legs.iter().take_while(|leg| step(self.output(leg).plan.sharing) == first).count());
        Some(std::mem::replace(legs, rest))
    }

    /// `chosen` is what the ordered step has chosen, if it had to. After an error, some legs are never finished.
    pub(super) fn render_legs(
        &mut self,
        mut legs: Vec<Leg>,
        mut chosen: Option<Chosen>,
        finish: Finish<'_>,
    ) -> Result<(), Error> {
        if chosen.is_none() {
            self.prepare(&self.output(&legs[0]).plan);
        }
        while let Some(mut choosing_alike) = self.take_alike(&mut legs, |sharing| sharing.choosing) {
            // Choosing lists and repairs records, and the next query must find them as they were.
            let was_listed = self.chunk.listed;
            if !legs.is_empty() {
                self.render_state.framed_records.clone_from(&self.chunk.records);
            }
            let output = self.output(&choosing_alike[0]);
            let mut partial = chosen.take().unwrap_or_else(|| self.choose(output, None))?;
            let output = &output.plan;
            let step: fn(Sharing) -> usize =
                if output.pace() >= Pace::InOrder { |sharing| sharing.choosing } else { |sharing| sharing.parsing };
            while let Some(alike) = self.take_alike(&mut choosing_alike, step) {
                match if choosing_alike.is_empty() { partial.take() } else { partial.clone() } {
                    Some(partial) if output.pace() >= Pace::InOrder => self.pass_on(partial, alike, finish),
                    partial => self.render(partial, alike, finish),
                }
            }
            if !legs.is_empty() {
                self.chunk.records.clone_from(&self.render_state.framed_records);
                self.chunk.listed = was_listed;
            }
        }
        Ok(())
    }

    /// Leaves the rest of a query that has state to the encoder of each leg.
    fn pass_on(&mut self, partial: Partial, legs: Vec<Leg>, finish: Finish<'_>) {
        let partials = std::iter::repeat_n(partial, legs.len());
        for (leg, partial) in legs.into_iter().zip(partials) {
            let output = self.output(&leg);
            self.count(output, 0, 0);
            output.learn_expansion(self.bytes_read, partial.memory().max(size_of_val(&self.chunk.records[..])));
            let content = BatchContent::Partial {
                _lease: leg.lease.exchange(partial.memory()),
                rows: InFlight::new(&output.state, partial.rows()),
                partial: Box::new(partial),
                ack: Ack::new(leg.ticket),
                provenance: Provenance {
                    origin: self.work.origin.clone(),
                    now: self.now,
                    written: self.work.written,
                    is_piped: matches!(self.work.task, Task::Piped(_)),
                },
            };
            finish(leg.output, leg.ticket, content);
        }
    }

    /// Parses each chosen record once, and renders it once for each encoding that the legs have.
    fn render(&mut self, partial: Option<Partial>, mut legs: Vec<Leg>, finish: Finish<'_>) {
        let has_records =
            !self.render_state.selection.indices.is_empty() || partial.is_some() || !self.chunk.passed_on.is_empty();
        let mut renderers = std::mem::take(&mut self.render_state.renderers);
        let mut unused: Vec<_> = renderers.iter_mut().map(Some).collect();
        let (output, mut feeds, mut takers) = (&self.output(&legs[0]).plan, Vec::new(), Vec::new());
        while let Some(mut twins) = self.take_alike(&mut legs, |sharing| sharing.encoding) {
            let Leg { output, ticket, mut lease, .. } = twins.remove(0);
            if has_records {
                lease.take_buffer();
                let expected = if lease.capacity() == 0 { 2 * self.bytes_read } else { 0 };
                lease.expect(expected);
            }
            let renderer = unused[output].take().expect("a job has one leg for an output");
            feeds.push(Feed::new(&mut **renderer, lease, self.pipeline.outputs[output].plan.feed(), self.now.wall));
            takers.push((output, ticket, twins));
        }
        let sifted = match &mut feeds[..] {
            all if !self.chunk.passed_on.is_empty() => self.write_among_requests(output, all),
            [only] => self.write(output, partial, only),
            several => self.write(output, partial, &mut Feeds(several)),
        };
        let results: Vec<_> = feeds.into_iter().map(|feed| (feed.counts(), feed.finish())).collect();
        for ((RecordCounts { written, skipped }, mut rendered), (output, ticket, twins)) in
            results.into_iter().zip(takers)
        {
            rendered.body.settle();
            let (cut, memory) =
                (renderers[output].take_cut_records(), rendered.body.len().max(size_of_val(&self.chunk.records[..])));
            let shared: Vec<_> =
                twins.into_iter().map(|twin| (twin.output, twin.ticket, rendered.share(twin.lease))).collect();
            for (index, ticket, mut rendered) in [(output, ticket, rendered)].into_iter().chain(shared) {
                let output = &self.pipeline.outputs[index];
                output.learn_expansion(self.bytes_read, memory);
                self.count(output, sifted + skipped as u64, cut);
                if written == 0 {
                    finish(index, ticket, BatchContent::Nothing { _lease: rendered.body.exchange(0) });
                    continue;
                }
                rendered.manifest.records = InFlight::new(&output.state, written);
                rendered.manifest.acks.push(Ack::new(ticket));
                finish(index, ticket, BatchContent::Rendered(rendered));
            }
        }
        self.render_state.renderers = renderers;
    }

    /// Passes on the chunk's OTLP requests, and writes its other records in their places between those.
    fn write_among_requests(&mut self, output: &OutputPlan, feeds: &mut [Feed<'_>]) -> u64 {
        let (all, mut sifted) = (std::mem::take(&mut self.render_state.selection.indices), 0);
        let mut indices = all.iter().copied().peekable();
        for place in 0..=self.chunk.passed_on.len() {
            let request = self.chunk.passed_on.get(place).copied();
            let comes_first = |&index: &u32| request.is_none_or(|request| (index as usize) < request.before);
            self.render_state.selection.indices = std::iter::from_fn(|| indices.next_if(comes_first)).collect();
            sifted += self.write(output, None, &mut Feeds(feeds));
            if let Some(request) = request {
                feeds.iter_mut().for_each(|feed| feed.pass_on(&self.chunk.text, request));
            }
        }
        self.render_state.selection.indices = all;
        sifted
    }

    /// Tells how many of the chosen records were left out for their times.
    #[inline(never)]
    fn write(&mut self, output: &OutputPlan, partial: Option<Partial>, sink: &mut impl RecordSink) -> u64 {
        let mut walk = self.walk(output, output.depth, Timing::at(output.depth), self.delivered_before);
        let origin = &self.work.origin;
        let Self {
            render_state: RenderState { selection, heads, .. },
            chunk: Chunk { text, records, senders, .. },
            parser,
            ..
        } = self;
        if let Some((head, partial)) = heads[output.sharing.choosing].as_mut().zip(partial) {
            head.write_rows(partial, origin, sink);
        }
        let (text_len, mut sifted) = (text.len(), 0);
        for index in selection.indices.iter().map(|&index| index as usize) {
            text.truncate(text_len);
            match walk.parse(parser, text, records, index) {
                Some(parsed) => {
                    let origin = if senders.is_empty() { origin } else { senders.origin_of(index).unwrap_or(origin) };
                    sink.write(origin, parser, text, &records[index], parsed);
                }
                None => sifted += 1,
            }
        }
        parser.forget_text();
        sifted
    }

    /// Besides what was dropped and cut when the records were chosen, rendering has `dropped` and `cut` some.
    fn count(&self, output: &LiveOutput, dropped: u64, cut: u64) {
        let (selection, counters) = (&self.render_state.selection, &output.state.counters);
        let own_records = self.chunk.records.iter().take(selection.total as usize);
        let (truncated, malformed) = own_records.fold((cut, 0), |(truncated, malformed), record| {
            (truncated + u64::from(record.truncated), malformed + u64::from(record.malformed))
        });
        counters.bytes_read.add(self.bytes_read as u64);
        counters
            .read
            .add(selection.total + self.chunk.passed_on.iter().map(|request| request.records as u64).sum::<u64>());
        counters.made.add(selection.made);
        counters.filtered.add(selection.dropped + dropped);
        counters.repaired.add(selection.repaired);
        if selection.repaired > 0 {
            report_invalid_text(&self.pipeline.plan, &self.work.origin, self.notifier);
        }
        counters.truncated.add(truncated);
        counters.malformed.add(malformed);
    }
}

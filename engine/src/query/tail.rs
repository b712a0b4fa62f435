//! The encoder's part of a query: the steps that need every row, in order.

use super::Pace;
use super::frame::Frame;
use super::head::Partial;
use super::plan::Query;
use super::results::Results;
use super::stages::{Frames, Stages, Tally, over_budget};
use super::windows::Windows;
use crate::Error;
use crate::clock::{Now, Tick, nanoseconds};
use crate::notice::{Notice, Notifier};
use crate::pipeline::in_flight::InFlight;
use crate::pipeline::job::{Content, Mark, Ticket};
use crate::pipeline::mailbox::{Event, Mailbox};
use crate::pipeline::plan::OutputPlan;
use crate::sink::collate::{FULL_PAYLOAD, Holder, Payload, Purpose};
use crate::sink::feed::{Fed, Feed};
use crate::sink::render::Renderer;
use crate::source::origin::Origin;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// What the watcher keeps for a batch that is not acknowledged.
const HELD_TICKET_BYTES: usize = 128;
/// Drawing takes at most this share of the time.
const DRAWING_SHARE: i64 = 5;

pub(crate) struct Tail {
    query: Arc<Query>,
    output: Arc<OutputPlan>,
    mailbox: Mailbox,
    notifier: Notifier,
    stages: Stages,
    windows: Option<Windows>,
    results: Results,
    renderer: Box<dyn Renderer>,
    /// Stands for the source of rows that many records went into.
    nowhere: Arc<Origin>,
    /// The rows that came from records, and that the steps still hold.
    rows: InFlight,
    /// Rows on their way out, with the step that they are still to pass from.
    leaving: VecDeque<(Frames, usize)>,
    /// Batches by the time up to which windows must be sent before they are acknowledged.
    held: BTreeMap<(i64, u64), Ticket>,
    /// Batches that are dealt with once the leaving rows are delivered.
    answered: Vec<Ticket>,
    has_news: bool,
    is_over: bool,
    /// When the result so far may next be drawn, and whether that is wanted.
    next_draft: Tick,
    draft_at: Option<Tick>,
    /// Windows up to here were sent by an earlier run.
    sent_earlier: i64,
    has_told_of_lateness: bool,
    wall: i64,
}

impl Tail {
    pub(crate) fn new(query: &Arc<Query>, output: &Arc<OutputPlan>, mailbox: &Mailbox, notifier: &Notifier) -> Self {
        let sent_earlier = output.windows_delivered.load(Relaxed);
        Self {
            query: query.clone(),
            output: output.clone(),
            mailbox: mailbox.clone(),
            notifier: notifier.clone(),
            stages: Stages::new(query, notifier),
            windows: query.windowing.map(|windowing| Windows::new(windowing, sent_earlier)),
            results: Results::new(query),
            renderer: output.spelling.renderer(output, notifier),
            nowhere: Arc::new(Origin::nowhere()),
            rows: InFlight::default(),
            leaving: VecDeque::new(),
            held: BTreeMap::new(),
            answered: Vec::new(),
            has_news: false,
            is_over: false,
            next_draft: Tick::MIN,
            draft_at: None,
            sent_earlier,
            has_told_of_lateness: false,
            wall: query.surroundings.started,
        }
    }

    fn absorb(&mut self, mut partial: Partial, ticket: Ticket, origin: &Arc<Origin>, now: Now) -> Result<(), Error> {
        let (first, counters) = (self.query.first_stateful, &self.output.counters);
        let mut needed_until = (self.query.outline.pace == Pace::AtTheEnd).then_some(i64::MAX);
        let mut is_newly_late = partial.late > 0;
        self.rows.settle(partial.late as usize, &counters.late);
        for (start, groups) in partial.groups {
            let rows = groups.rows as usize;
            match self.windows.as_mut() {
                None => self.stages.merge(groups),
                Some(windows) => match windows.add(ticket.source, start, groups) {
                    Some(end) => needed_until = Some(end),
                    None => {
                        is_newly_late |= start >= self.sent_earlier;
                        self.rows.settle(rows, &counters.late);
                        continue;
                    }
                },
            }
            self.rows.settle(rows, &counters.aggregated);
        }
        if is_newly_late && !std::mem::replace(&mut self.has_told_of_lateness, true) {
            self.notifier.tell(Notice::Late { path: origin.name() });
        }
        if let (Some(windows), Some(latest)) = (&mut self.windows, partial.latest) {
            windows.advance(ticket.source, latest, now.tick);
        }
        partial.frame.envelopes.iter_mut().for_each(|envelope| envelope.origin = Some(origin.clone()));
        let passed = self.stages.pass(partial.frame, first..self.query.steps.len())?;
        self.leave(passed);
        self.has_news |= partial.latest.is_some();
        match needed_until {
            // The rest of the batch was never looked at, so a later run has to read it.
            _ if self.stages.exhausted_limit().is_some() => {}
            Some(end) if self.query.surroundings.has_checkpoints => {
                self.held.insert((end, ticket.sequence), ticket);
            }
            None if !self.leaving.is_empty() => self.answered.push(ticket),
            _ => self.mailbox.post(Event::Acknowledged {
                output: self.output.index,
                tickets: vec![ticket],
                records: 0,
                sorted: None,
            }),
        }
        let in_windows = self.windows.as_ref().map_or(0, |windows| windows.memory);
        over_budget(self.stages.memory() + in_windows + self.held.len() * HELD_TICKET_BYTES, &self.query.surroundings)
    }

    /// Counts what the steps have done since the last call.
    fn count_steps(&mut self) {
        let (Tally { dropped, repeated, aggregated }, counters) =
            (std::mem::take(&mut self.stages.tally), &self.output.counters);
        counters.made.add(repeated as u64);
        self.rows.append(InFlight::new(&self.output, repeated));
        self.rows.settle(dropped, &counters.filtered);
        self.rows.settle(aggregated, &counters.aggregated);
    }

    fn leave(&mut self, frame: Option<Frame>) {
        if frame.is_some() {
            self.leaving.push_back((Box::new(frame.into_iter()), self.query.steps.len()));
        }
    }

    fn close_windows(&mut self, frontier: i64) -> Result<(), Error> {
        let after_aggregation = self.query.first_stateful + 1..self.query.steps.len();
        while self.stages.exhausted_limit().is_none()
            && let Some((start, groups)) = self.windows.as_mut().and_then(|windows| windows.close_next(frontier))
        {
            for mut frame in groups.into_frames() {
                frame.envelopes.iter_mut().for_each(|envelope| envelope.record.time = Some(start).into());
                let passed = self.stages.pass(frame, after_aggregation.clone())?;
                self.leave(passed);
            }
            self.leaving.push_back(self.stages.release(after_aggregation.start)?);
        }
        self.answer_until(self.windows.as_ref().map_or(i64::MIN, |windows| windows.closed_until));
        Ok(())
    }

    fn answer_until(&mut self, time: i64) {
        while let Some(first) = self.held.first_entry().filter(|first| first.key().0 <= time) {
            self.answered.push(first.remove());
        }
    }

    /// No more rows will come to the steps from `first` on.
    fn finish(&mut self, first: usize) -> Result<(), Error> {
        self.leaving.push_back(self.stages.release(first)?);
        self.is_over = true;
        Ok(())
    }

    /// Spells rows until the payload is full.
    fn fill(&mut self, payload: &mut Payload, mut fork: Option<&mut Stages>) -> Result<Fed, Error> {
        let mut feed = Feed::new(&mut *self.renderer, &mut payload.body, &self.output, self.wall);
        let stages = fork.take().unwrap_or(&mut self.stages);
        while feed.out.len() < FULL_PAYLOAD
            && let Some((frames, step)) = self.leaving.front_mut()
        {
            let Some(frame) = frames.next() else {
                self.leaving.pop_front();
                continue;
            };
            let Some(mut frame) = stages.pass(frame, *step..self.query.steps.len())? else { continue };
            if let Some(columns) = self.output.spelling.undecided_columns() {
                self.results.decide_columns(&mut frame, &mut stages.evaluator, columns);
            }
            self.results.render(&mut frame, &mut stages.evaluator, &self.nowhere, &mut feed);
        }
        Ok(feed.finish())
    }

    /// The start of the result as it stands, for a terminal to show until there is a better one.
    fn draft(&mut self, now: Tick) -> Result<Payload, Error> {
        let (started, mut fork, mut payload) =
            (Instant::now(), self.stages.fork(), Payload::new(self.output.pool.lease()));
        self.leaving.push_back(fork.release(self.query.first_stateful)?);
        self.fill(&mut payload, Some(&mut fork))?;
        self.leaving.clear();
        self.next_draft = now + DRAWING_SHARE * nanoseconds(started.elapsed());
        Ok(Payload { purpose: Purpose::Draft, ..payload })
    }
}

impl Holder for Tail {
    fn add(&mut self, content: Content) -> Result<(), Error> {
        match content {
            Content::Partial { partial, rows, ticket, origin, now, .. } => {
                self.rows.append(rows);
                self.absorb(*partial, ticket, &origin, now)?
            }
            Content::Mark(Mark::Tick { behind, now }, _) => {
                self.wall = now.wall;
                self.stages.evaluator.now = now.wall;
                match self.windows.as_ref().map(|windows| windows.frontier(&behind, now)) {
                    Some(frontier) => self.close_windows(frontier)?,
                    None if now.tick >= self.next_draft && std::mem::take(&mut self.has_news) => {
                        self.draft_at = Some(now.tick)
                    }
                    None => {}
                }
            }
            // The next run will read the records of the open windows again, and the rest of them.
            Content::Mark(Mark::End { resumable: true }, _) if self.windows.is_some() => self.is_over = true,
            Content::Mark(Mark::End { .. }, _) => {
                self.close_windows(i64::MAX)?;
                self.finish(self.query.first_stateful + usize::from(self.windows.is_some()))?;
                self.answer_until(i64::MAX);
            }
            _ => {}
        }
        self.count_steps();
        Ok(())
    }

    fn next_payload(&mut self) -> Result<Option<Payload>, Error> {
        if let Some(limit) = self.stages.exhausted_limit().filter(|_| !self.is_over) {
            self.finish(limit + 1)?;
        }
        if let Some(now) = self.draft_at.take() {
            return self.draft(now).map(Some);
        }
        if self.leaving.is_empty() && self.answered.is_empty() && !self.is_over {
            return Ok(None);
        }
        let mut payload = Payload::new(self.output.pool.lease());
        let Fed { written, skipped, .. } = self.fill(&mut payload, None)?;
        self.count_steps();
        payload.records = if self.query.outline.aggregates {
            self.output.counters.made.add(written as u64);
            InFlight::new(&self.output, written)
        } else {
            self.rows.settle(skipped, &self.output.counters.filtered);
            self.rows.split_off(written)
        };
        if self.leaving.is_empty() {
            payload.tickets = std::mem::take(&mut self.answered);
            payload.windows_until = self.windows.as_ref().map(|windows| windows.closed_until);
            payload.purpose = if self.is_over { Purpose::Last } else { Purpose::Part };
        }
        Ok(Some(payload))
    }
}

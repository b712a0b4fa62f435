//! The encoder's part of a query: the steps that need every row, in order.

use super::Pace;
use super::frame::Frame;
use super::groups::Groups;
use super::head::Partial;
use super::plan::{Action, Query};
use super::results::Results;
use super::source_clock::Sighting;
use super::stages::{Frames, Stages, Tally, over_budget};
use super::windows::{Closure, Windows};
use crate::Error;
use crate::clock::{Now, Tick, nanoseconds};
use crate::counters::lock;
use crate::format::chunk::Fallback;
use crate::notice::{Notice, Notifier};
use crate::pipeline::in_flight::InFlight;
use crate::pipeline::job::{Content, Ended, Mark, Provenance, Sorted, Ticket};
use crate::pipeline::mailbox::{Event, Mailbox};
use crate::pipeline::plan::OutputPlan;
use crate::sink::collate::{FULL_PAYLOAD, Holder, Payload, Purpose};
use crate::sink::feed::{Fed, Feed};
use crate::sink::render::Renderer;
use crate::source::SourceId;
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
    /// That of the last batch.
    sequence: u64,
    /// How far the windows have come once the leaving rows are delivered.
    closed: Option<Sorted>,
    has_told_of_lateness: bool,
    /// As of the last tick.
    now: Now,
}

impl Tail {
    pub(crate) fn new(query: &Arc<Query>, output: &Arc<OutputPlan>, mailbox: &Mailbox, notifier: &Notifier) -> Self {
        let windows = query.windowing.filter(|_| query.outline.pace == Pace::ByWindow).map(|windowing| {
            let inherited = output.inherited_windows.as_ref().and_then(|handover| lock(handover).take());
            match (inherited, &query.steps[query.first_stateful].action) {
                (Some(windows), Action::Aggregate(grouping)) => windows.reloaded(windowing, grouping),
                _ => Windows::new(windowing, output.windows_delivered.load(Relaxed)),
            }
        });
        Self {
            query: query.clone(),
            output: output.clone(),
            mailbox: mailbox.clone(),
            notifier: notifier.clone(),
            stages: Stages::new(query, notifier),
            windows,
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
            sequence: 0,
            closed: None,
            has_told_of_lateness: false,
            now: Now { tick: 0, wall: query.surroundings.started },
        }
    }

    /// Takes a batch's rows of one window. Gives the time up to which windows must close for them to be sent.
    fn add_to_window(&mut self, start: i64, groups: Groups, provenance: &Provenance) -> Option<i64> {
        let (rows, counters, now) = (groups.rows as usize, &self.output.counters, provenance.now);
        let added = self.windows.as_mut()?.add(start, groups, now);
        self.rows.settle(rows, if added.is_late { &counters.late } else { &counters.aggregated });
        if added.is_late && !std::mem::replace(&mut self.has_told_of_lateness, true) {
            self.notifier.tell(Notice::Late { path: provenance.origin.name() });
        }
        Some(added.sent_by)
    }

    fn absorb(&mut self, mut partial: Partial, ticket: Ticket, provenance: &Provenance) -> Result<(), Error> {
        let (first, &Provenance { ref origin, now, written, is_piped }) = (self.query.first_stateful, provenance);
        let mut needed_until = (self.query.outline.pace == Pace::AtTheEnd).then_some(i64::MAX);
        self.sequence = ticket.sequence;
        for (start, groups) in partial.groups {
            if self.windows.is_some() {
                needed_until = needed_until.max(self.add_to_window(start, groups, provenance));
            } else {
                self.rows.settle(groups.rows as usize, &self.output.counters.aggregated);
                self.stages.merge(groups);
            }
        }
        if let (Some(windows), Some((earliest, last))) = (&mut self.windows, partial.times) {
            let (records, written) = (partial.records, written.min(now.wall));
            windows.advance(ticket.source, Sighting { records, earliest, last, written, is_piped }, now);
        }
        partial.frame.envelopes.iter_mut().for_each(|envelope| envelope.origin = Some(origin.clone()));
        let passed = self.stages.pass(partial.frame, first..self.query.steps.len())?;
        self.leave(passed);
        self.has_news |= partial.records > 0;
        match needed_until {
            // The rest of the batch was never looked at, so a later run has to read it.
            _ if self.stages.exhausted_limit().is_some() => {}
            // A run with an end is read again from its start after a reload, so its batches are held too.
            Some(end) if self.query.surroundings.has_checkpoints || !self.query.surroundings.follows => {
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

    fn send_windows(&mut self, Closure { windows, until }: Closure) -> Result<(), Error> {
        let after_aggregation = self.query.first_stateful + 1..self.query.steps.len();
        let mut sent_until = until;
        for (start, groups) in windows {
            if self.stages.exhausted_limit().is_some() {
                sent_until = until.min(start);
                break;
            }
            for mut frame in groups.into_frames() {
                frame.envelopes.iter_mut().for_each(|envelope| envelope.record.time = Fallback::Time(start));
                let passed = self.stages.pass(frame, after_aggregation.clone())?;
                self.leave(passed);
            }
            self.leaving.push_back(self.stages.release(after_aggregation.start)?);
        }
        self.closed = Some(Sorted { sequence: self.sequence, time: sent_until });
        self.answer_until(sent_until);
        Ok(())
    }

    fn on_tick(&mut self, behind: &[SourceId], now: Now) -> Result<(), Error> {
        (self.now, self.stages.evaluator.now) = (now, now.wall);
        if let Some(windows) = &mut self.windows {
            let is_short = windows.memory > self.query.surroundings.memory / 4;
            return windows.close(behind, now, is_short).map_or(Ok(()), |closure| self.send_windows(closure));
        }
        if now.tick >= self.next_draft && std::mem::take(&mut self.has_news) {
            self.draft_at = Some(now.tick);
        }
        Ok(())
    }

    fn on_end(&mut self, ended: Ended) -> Result<(), Error> {
        self.is_over = true;
        if ended.is_interrupted && self.query.outline.pace == Pace::AtTheEnd {
            if !ended.has_heir {
                self.output.counters.failed.raise();
                let reason = "the run was stopped before the end of its input, so the query has no result".to_owned();
                self.notifier.tell(Notice::OutputAbandoned { output: self.output.name.clone(), reason });
            }
            return Ok(());
        }
        match self.windows.take() {
            None => self.finish(self.query.first_stateful)?,
            // The next run will read the records of the open windows again, and the rest of them.
            Some(_) if ended.is_resumable => return Ok(()),
            Some(windows) if ended.has_heir && self.output.has_heir_for_windows() => {
                *lock(&self.output.bequeathed_windows) = Some(windows);
            }
            Some(mut windows) => {
                self.send_windows(windows.close_all(self.now))?;
                self.finish(self.query.first_stateful + 1)?;
            }
        }
        self.answer_until(i64::MAX);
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
        let mut feed = Feed::new(&mut *self.renderer, &mut payload.body, &self.output, self.now.wall);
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
            Content::Partial { partial, rows, ticket, provenance, .. } => {
                self.rows.append(rows);
                self.absorb(*partial, ticket, &provenance)?
            }
            Content::Mark(Mark::Tick { behind, now }, _) => self.on_tick(&behind, now)?,
            Content::Mark(Mark::End(ended), _) => self.on_end(ended)?,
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
            payload.sorted = self.closed.take();
            payload.purpose = if self.is_over { Purpose::Last } else { Purpose::Part };
        }
        Ok(Some(payload))
    }
}

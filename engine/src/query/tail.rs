//! The encoder's part of a query: the steps that need every row, in order.

use super::branches::Branches;
use super::groups::Groups;
use super::partial::Partial;
use super::passage::Passage;
use super::plan::{Action, Query};
use super::results::Results;
use super::source_clock::BatchTimes;
use super::stages::{Stages, Tally};
use super::windows::{Closure, Memory, Windows};
use super::{EndOfInput, Pace, Provenance, WindowHandover};
use crate::base::acknowledgements::{Ack, InFlight, Manifest, Purpose, SourceId, Watermark};
use crate::base::clock::{Now, Tick, nanoseconds};
use crate::base::error::Error;
use crate::base::notice::Notice;
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::record::chunk::Fallback;
use crate::record::origin::Origin;
use crate::record::view::{RECORDS_FOR_COLUMNS, RecordCounts, RecordSink};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

/// What the watcher keeps for a batch that is not acknowledged.
const HELD_TICKET_BYTES: usize = 128;
/// Drawing takes at most this share of the time.
const DRAWING_SHARE: i64 = 5;

pub(crate) struct Tail {
    query: Arc<Query>,
    output: Arc<OutputState>,
    handover: Arc<WindowHandover>,
    stages: Stages,
    branches: Branches,
    windows: Option<Windows>,
    results: Results,
    /// Stands for the source of rows that many records went into.
    nowhere: Arc<Origin>,
    /// The rows that came from records, and that the steps still hold.
    rows: InFlight,
    /// Rows on their way out.
    leaving: VecDeque<Passage<'static>>,
    /// Batches by the time up to which windows must be sent before they are acknowledged.
    held: BTreeMap<(i64, u64), Ack>,
    /// Batches that are dealt with once the leaving rows are delivered.
    answered: Vec<Ack>,
    has_news: bool,
    is_over: bool,
    /// When the result so far may next be drawn, and whether that is wanted.
    next_draft: Tick,
    draft_at: Option<Tick>,
    /// The sequence number of the last batch.
    sequence: u64,
    /// How far the windows have come once the leaving rows are delivered.
    closed: Option<Watermark>,
    has_told_of_lateness: bool,
    /// The time of the last tick.
    now: Now,
}

impl Tail {
    /// `windows_delivered` is the time up to which earlier runs have sent the windows.
    pub(crate) fn new(
        query: &Arc<Query>,
        output: &Arc<OutputState>,
        handover: Arc<WindowHandover>,
        windows_delivered: i64,
    ) -> Self {
        let windows = query.windowing.filter(|_| query.outline.pace == Pace::ByWindow).map(|windowing| {
            let inherited = lock(&handover.from_predecessor).take();
            match (inherited, &query.main.steps[query.main.first_stateful].action) {
                (Some(windows), Action::Aggregate(grouping)) => windows.reloaded(windowing, grouping),
                _ => Windows::new(windowing, windows_delivered),
            }
        });
        Self {
            query: query.clone(),
            output: output.clone(),
            handover,
            stages: Stages::new(query, &query.main, &output.notifier),
            branches: Branches::new(query, &output.notifier),
            windows,
            results: Results::new(query),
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
            now: Now { tick: 0, wall: query.settings.started },
        }
    }

    /// Takes a batch's rows of one window. Gives the time up to which windows must close for them to be sent.
    fn add_to_window(&mut self, start: i64, groups: Groups, provenance: &Provenance) -> Option<i64> {
        let (rows, counters, now) = (groups.rows as usize, &self.output.counters, provenance.now);
        let added = self.windows.as_mut()?.add(start, groups, now);
        self.rows.settle(rows, if added.is_late { &counters.late } else { &counters.aggregated });
        if added.is_late && !std::mem::replace(&mut self.has_told_of_lateness, true) {
            self.output.notifier.tell(Notice::Late { path: provenance.origin.name() });
        }
        Some(added.sent_by)
    }

    /// Takes what a scanner has made of one job, with the `rows` that went into that. Gives `ack` back if nothing is
    /// left to deliver of the job.
    pub(crate) fn handle_partial(
        &mut self,
        mut partial: Partial,
        rows: InFlight,
        ack: Ack,
        provenance: &Provenance,
    ) -> Result<Option<Ack>, Error> {
        self.rows.append(rows);
        let ticket = ack.ticket();
        let &Provenance { ref origin, now, written, is_piped } = provenance;
        let mut needed_until = (self.query.outline.pace == Pace::AtTheEnd).then_some(i64::MAX);
        self.sequence = ticket.sequence;
        partial.leave_chunk(origin);
        self.branches.add(partial.branches, origin, &self.stages)?;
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
            windows.advance(ticket.source, BatchTimes { records, earliest, last, written, is_piped }, now);
        }
        self.pass_now(Passage::of_frames(partial.frames, partial.next_step..self.query.main.steps.len()))?;
        self.has_news |= partial.records > 0 && self.query.has_drafts();
        let mut done = None;
        match needed_until {
            // The rest of the batch was never looked at, so a later run has to read it.
            _ if self.ending_limit().is_some() => {}
            Some(end) if self.can_be_read_again(ticket.source) => {
                self.held.insert((end, ticket.sequence), ack);
            }
            None if !self.leaving.is_empty() => self.answered.push(ack),
            _ => done = Some(ack),
        }
        self.count_steps();
        let memory = self.count_memory();
        self.query.budget.check(memory)?;
        Ok(done)
    }

    /// Whether a job stays unacknowledged until the result that needs it is sent.
    fn can_be_read_again(&self, source: SourceId) -> bool {
        let settings = &self.query.settings;
        // A run with an end reads its files again from their start after a reload.
        settings.has_checkpoints || !(settings.follows || source.is_of_spool())
    }

    /// Gives up the jobs of spools that wait for the end of the input. A spool that is full would never let that come.
    pub(crate) fn release_spools(&mut self) -> impl Iterator<Item = Ack> {
        self.held.extract_if((i64::MAX, 0).., |_, ack| ack.ticket().source.is_of_spool()).map(|(_, ack)| ack)
    }

    /// A LIMIT that is met, and so ends the run. A query with branches goes on, since they need all of the input.
    fn ending_limit(&self) -> Option<usize> {
        self.stages.exhausted_limit().filter(|_| self.query.branches.is_empty())
    }

    /// Tells the steps and the tables what else is held, and gives the bytes that are held in all.
    fn count_memory(&mut self) -> usize {
        let in_windows = self.windows.as_ref().map_or(0, |windows| windows.memory);
        self.stages.held_elsewhere = in_windows + self.branches.memory() + self.held.len() * HELD_TICKET_BYTES;
        let leaving: usize = self.leaving.iter().map(|passage| passage.rows.memory()).sum();
        let memory = self.stages.memory() + self.stages.held_elsewhere + leaving;
        self.query.budget.note_state(memory);
        memory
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

    /// Passes rows through their steps at once, and keeps those that come out until they are written.
    fn pass_now(&mut self, passage: Passage<'_>) -> Result<(), Error> {
        let (frames, end) = (self.stages.collect_within_budget(passage)?, self.query.main.steps.len());
        if !frames.is_empty() {
            self.leaving.push_back(Passage::of_frames(frames, end..end));
        }
        Ok(())
    }

    fn send_windows(&mut self, Closure { windows, until }: Closure) -> Result<(), Error> {
        let after_aggregation = self.query.main.first_stateful + 1..self.query.main.steps.len();
        // A LIMIT decides how far the windows have come, and a sort must be emptied after each. Otherwise a window's
        // rows are made only as they are written.
        let later_steps = &self.query.main.steps[after_aggregation.clone()];
        let can_wait =
            !later_steps.iter().any(|step| matches!(step.action, Action::Limit { .. } | Action::Sort { .. }));
        let mut sent_until = until;
        self.count_memory();
        for (start, groups) in windows {
            if self.stages.exhausted_limit().is_some() {
                sent_until = until.min(start);
                break;
            }
            let passage = Passage::new(Box::new(groups.into_rows(Fallback::Time(start))), after_aggregation.clone());
            if can_wait {
                self.leaving.push_back(passage);
                continue;
            }
            self.pass_now(passage)?;
            self.leaving.push_back(self.stages.release(after_aggregation.start)?);
        }
        self.closed = Some(Watermark { sequence: self.sequence, time: sent_until });
        self.answer_until(sent_until);
        Ok(())
    }

    /// Time has passed. The sources in `behind` may have more to read.
    pub(crate) fn handle_tick(&mut self, behind: &[SourceId], now: Now) -> Result<(), Error> {
        self.now = now;
        self.stages.evaluator.now = now.wall;
        if let Some(windows) = &mut self.windows {
            let memory =
                if windows.memory > self.query.budget.room_for_state() / 4 { Memory::Short } else { Memory::Ample };
            windows.close(behind, now, memory).map_or(Ok(()), |closure| self.send_windows(closure))?;
            self.count_steps();
            return Ok(());
        }
        if now.tick >= self.next_draft && std::mem::take(&mut self.has_news) {
            self.draft_at = Some(now.tick);
        }
        Ok(())
    }

    pub(crate) fn handle_end(&mut self, ended: EndOfInput) -> Result<(), Error> {
        self.is_over = true;
        if ended.is_interrupted && self.query.outline.pace == Pace::AtTheEnd {
            if !ended.has_successor {
                self.output.counters.failed.raise();
                let reason = "the run was stopped before the end of its input, so the query has no result".to_owned();
                self.output.notifier.tell(Notice::OutputAbandoned { output: self.output.name.clone(), reason });
            }
            return Ok(());
        }
        match self.windows.take() {
            None => {
                self.branches.finish(&mut self.stages)?;
                self.count_memory();
                self.finish(self.query.main.first_stateful)?;
            }
            // The next run will read the records of the open windows again, and the rest of them.
            Some(_) if ended.is_resumable => return Ok(()),
            Some(windows) if ended.has_successor && self.handover.has_successor() => {
                *lock(&self.handover.to_successor) = Some(windows);
            }
            Some(mut windows) => {
                self.send_windows(windows.close_all(self.now))?;
                self.finish(self.query.main.first_stateful + 1)?;
            }
        }
        self.answer_until(i64::MAX);
        self.count_steps();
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

    /// If [`Self::write_rows`] has something to give, tells the time to use for rows that have none.
    pub(crate) fn poll_ready(&mut self) -> Result<Option<i64>, Error> {
        if let Some(limit) = self.ending_limit().filter(|_| !self.is_over) {
            self.finish(limit + 1)?;
        }
        let is_ready = self.draft_at.is_some() || !self.leaving.is_empty() || !self.answered.is_empty() || self.is_over;
        Ok(is_ready.then_some(self.now.wall))
    }

    /// Writes rows until `sink` is full, and gives what their delivery settles.
    pub(crate) fn write_rows(&mut self, sink: &mut impl RecordSink) -> Result<Manifest, Error> {
        if let Some(now) = self.draft_at.take() {
            return self.draft(sink, now).map(|()| Manifest { purpose: Purpose::Draft, ..Manifest::default() });
        }
        while let Some(passage) = self.leaving.front_mut() {
            write_passage(passage, &mut self.stages, &mut self.results, &self.nowhere, sink)?;
            if sink.is_full() {
                break;
            }
            self.leaving.pop_front();
        }
        self.count_steps();
        let RecordCounts { written, skipped } = sink.counts();
        let records = if self.query.outline.aggregates {
            self.output.counters.made.add(written as u64);
            InFlight::new(&self.output, written)
        } else {
            self.rows.settle(skipped, &self.output.counters.filtered);
            self.rows.split_off(written)
        };
        if !self.leaving.is_empty() {
            return Ok(Manifest { records, ..Manifest::default() });
        }
        let purpose = if self.is_over { Purpose::Last } else { Purpose::Records };
        Ok(Manifest { records, acks: std::mem::take(&mut self.answered), watermark: self.closed.take(), purpose })
    }

    /// Writes the start of the result as it stands, for a terminal to show until there is a better one.
    fn draft(&mut self, sink: &mut impl RecordSink, now: Tick) -> Result<(), Error> {
        let started = Instant::now();
        let (mut fork, mut passage) = self.stages.result_so_far()?;
        write_passage(&mut passage, &mut fork, &mut self.results, &self.nowhere, sink)?;
        self.next_draft = now + DRAWING_SHARE * nanoseconds(started.elapsed());
        Ok(())
    }
}

/// Writes the rows that come out of a passage, until there are no more or `sink` is full. `nowhere` is for the rows
/// that have no origin.
fn write_passage(
    passage: &mut Passage<'_>,
    stages: &mut Stages,
    results: &mut Results,
    nowhere: &Arc<Origin>,
    sink: &mut impl RecordSink,
) -> Result<(), Error> {
    while !sink.is_full()
        && let Some(mut frame) = stages.advance(passage)?
    {
        if sink.awaits_columns() {
            sink.decide_columns(results.first_keys(&mut frame, RECORDS_FOR_COLUMNS, &mut stages.evaluator, nowhere));
        }
        results.write(&mut frame, &mut stages.evaluator, nowhere, sink);
    }
    Ok(())
}

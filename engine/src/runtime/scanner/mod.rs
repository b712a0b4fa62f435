//! The scanner stage: reading a chunk, taking its source's ordered step, and then choosing and rendering its records.
//!
//! Only the ordered step waits for the jobs before it. The rest runs on all scanners at once, also for one file. A job
//! with several legs takes each step once for all the legs that it comes to the same for.

mod learning;
mod probing;
mod reading;
mod rendering;

use super::job::{Batch, BatchContent, Delivered, Job, OrderedState, ScanJob, ScanOutcome, Stop, Task, Work};
use super::job::{Leg, OpenFile};
use super::live::LivePipeline;
use super::mailbox::{Command, Event, Mailbox};
use super::plan::Plan;
use super::plan::output::OutputPlan;
use crate::base::acknowledgements::{Ack, Ticket};
use crate::base::budget::Budget;
use crate::base::clock::{Now, earliest};
use crate::base::compression::coding::Coding;
use crate::base::fs::FileSystem;
use crate::base::notice::{Notice, Notifier};
use crate::base::sync::lock;
use crate::record::chunk::{Chunk, SpoolDamage};
use crate::record::dialect::Dialect;
use crate::record::framing::plan::{Flush, Occasion};
use crate::record::inheritance::Arrival;
use crate::record::origin::Origin;
use crate::record::parser::Parser;
use crate::record::walk;
use learning::report_invalid_text;
use lograil_kernel::ledger::Position;
use rendering::{Chosen, ChunkWork, RenderState};
use std::borrow::Cow;
use std::sync::Arc;

pub(crate) struct Scanner {
    pipeline: Arc<LivePipeline>,
    plan: Arc<Plan>,
    fs: Arc<dyn FileSystem>,
    mailbox: Mailbox,
    notifier: Notifier,
    chunk: Chunk,
    /// The file of the job that it is at.
    file: Option<OpenFile>,
    parser: Parser,
    render_state: RenderState,
}

/// What the ordered step leaves for the parallel work.
struct Framed {
    bytes_read: usize,
    /// The time of the last record before the chunk.
    time_before: Option<i64>,
    delivered_before: Option<i64>,
    chosen: Option<Chosen>,
}

impl Scanner {
    pub(crate) fn new(
        pipeline: Arc<LivePipeline>,
        fs: Arc<dyn FileSystem>,
        mailbox: Mailbox,
        notifier: Notifier,
    ) -> Self {
        let plan = pipeline.plan.clone();
        let (parser, render_state) = (plan.parser.parser(), RenderState::new(&pipeline, &notifier));
        Self {
            chunk: Chunk::new(plan.parser.backend),
            file: None,
            pipeline,
            plan,
            fs,
            mailbox,
            notifier,
            parser,
            render_state,
        }
    }

    /// Takes the memory that another pipeline's scanner reads into. A thread needs only one lot of that.
    pub(crate) fn take_memory_of(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.chunk.text, &mut other.chunk.text);
        std::mem::swap(&mut self.chunk.records, &mut other.chunk.records);
    }

    /// Gives `take` a batch for each leg, with the output that it is for.
    pub(crate) fn run(&mut self, job: Job, mut take: impl FnMut(usize, Batch)) {
        let ScanJob { work, legs, now } = match job {
            Job::Scan(job) => job,
            Job::Control { output, sequence, control, lease } => {
                // The watcher may have more jobs, and no event will tell it of the room that this one leaves.
                self.mailbox.nudge();
                return take(output, Batch { sequence, content: BatchContent::Control(control, lease) });
            }
        };
        self.parser.use_source(&work.origin);
        self.parser.times().set_written(work.written);
        let stop = self.read_plain(&work).err();
        let framed = self.take_turns(&work, &legs, stop, now);
        self.file = None;
        let mailbox = self.mailbox.clone();
        let mut finish = |output, ticket: Ticket, content| {
            if let BatchContent::Nothing { .. } = content {
                mailbox.acknowledge(output, [Ack::new(ticket)], 0, None);
            }
            take(output, Batch { sequence: ticket.sequence, content });
        };
        let result = match framed {
            None => {
                legs.into_iter().for_each(|leg| {
                    finish(leg.output, leg.ticket, BatchContent::Nothing { _lease: leg.lease.exchange(0) })
                });
                Ok(())
            }
            Some(Framed { bytes_read, time_before, delivered_before, chosen }) => {
                let mut rendering =
                    ChunkWork { delivered_before, bytes_read, ..self.rendering(&work, now, time_before) };
                rendering.render_legs(legs, chosen, &mut finish)
            }
        };
        result.unwrap_or_else(|error| self.mailbox.command(Command::Fatal(error)));
        self.report_ambiguous_times(&work.origin);
        // An unusually large chunk gives its memory back.
        if self.chunk.memory() > 6 * self.plan.outputs[0].job_memory {
            self.chunk = Chunk::new(self.plan.parser.backend);
        }
    }

    fn rendering<'a>(&'a mut self, work: &'a Work, now: Now, time_before: Option<i64>) -> ChunkWork<'a> {
        let Self { pipeline, notifier, chunk, parser, render_state, .. } = self;
        ChunkWork {
            pipeline,
            notifier,
            render_state,
            chunk,
            parser,
            work,
            now,
            bytes_read: 0,
            time_before,
            delivered_before: None,
        }
    }

    /// Takes the ordered step for the first leg, and gives the others its result. Jobs are taken in the order in which
    /// they were made, so no earlier one can be waiting for a turn that this one holds.
    fn take_turns(&mut self, work: &Work, legs: &[Leg], stop: Option<Stop>, now: Now) -> Option<Framed> {
        let mut states: Vec<_> = legs.iter().map(|leg| leg.turn.ordered.take_turn(leg.turn.number)).collect();
        let (leader, followers) = states.split_first_mut().expect("a job has a leg");
        let (outcome, framed) = if legs[0].turn.epoch < leader.epoch {
            (ScanOutcome::Void, None)
        } else {
            let (outcome, framed) = self.ordered_step(legs, work, stop, leader, now);
            followers.iter_mut().for_each(|follower| follower.follow(leader));
            for state in &mut states {
                state.epoch += u64::from(matches!(outcome, ScanOutcome::Read { stop: Some(_), .. }));
                state.settle_charge(self.budget());
            }
            (outcome, framed)
        };
        // Posting during the turn keeps a source's outcomes in order.
        self.mailbox.post(Event::Scanned { legs: legs.iter().map(|leg| (leg.output, leg.ticket)).collect(), outcome });
        framed
    }

    fn budget(&self) -> &Arc<Budget> {
        self.pipeline.outputs[0].state.pool.budget()
    }

    fn ordered_step(
        &mut self,
        legs: &[Leg],
        work: &Work,
        mut stop: Option<Stop>,
        state: &mut OrderedState,
        now: Now,
    ) -> (ScanOutcome, Option<Framed>) {
        let (Position { generation, offset }, output) = (work.start, self.pipeline.outputs[legs[0].output].clone());
        let (mut flush, mut delivered, mut estimated_length) = (None::<Flush>, Delivered::None, None);
        let file = self.file.take();
        match (&work.task, &file) {
            (Task::Locate { goal, .. }, _) => {
                let range = match (&file, stop) {
                    (Some(file), None) => self.locate(&output.plan, file, *goal, work),
                    (_, stop) => Err(stop.unwrap_or(Stop::Changed)),
                };
                let has_skipped = range.as_ref().is_ok_and(|range| range.start > 0);
                if has_skipped && output.plan.searches_last_lines && output.told_of_last_lines.raise() {
                    self.notifier.tell(Notice::OnlyLastLines);
                }
                return (ScanOutcome::Located { generation, range }, None);
            }
            (Task::Read { len, delivered: earlier, .. }, Some(file)) if file.coding != Coding::PLAIN => {
                delivered = *earlier;
                stop = stop.or_else(|| self.read_coded(file, work.start, *len, state).err());
                estimated_length =
                    state.decoder.as_ref().map(|decoder| lock(decoder).reader.estimate(file.checksums.size));
            }
            (Task::Read { delivered: earlier, .. } | Task::Spooled { delivered: earlier, .. }, _) => {
                delivered = *earlier;
                state.decoder = None;
            }
            (Task::Flush(what, _), _) => flush = Some(*what),
            (Task::Piped(_), _) => {}
        }
        let plan = self.plan.clone();
        let dialect = dialect_of(&plan, &work.origin);
        let dialect = &*dialect;
        state.framer.break_long_run(dialect, &mut self.chunk, work.start);
        let caught_up = file.as_ref().map_or(Ok(()), |file| self.find_earlier_directives(file, work));
        if let Err(failure) =
            caught_up.and_then(|()| self.read_line_again(legs, work, stop.as_ref(), &mut state.framer))
        {
            self.chunk.start(0, 0);
            stop = Some(failure);
            flush = None;
        }
        let is_replay = delivered == Delivered::All;
        self.chunk.spool_damage = work.origin.is_spool().then(SpoolDamage::default);
        let starts_a_file = offset == 0 && !work.origin.is_spool();
        if starts_a_file && self.chunk.has_only_carriage_returns() && work.origin.reported_carriage_returns.raise() {
            self.notifier.tell(Notice::CarriageReturns { path: work.origin.name() });
        }
        let bytes_read = self.chunk.bytes_read();
        let occasion = Occasion {
            plan: output.plan.framing,
            dialect,
            origin: &work.origin,
            start: work.start,
            flush,
            now: now.tick,
        };
        state.framer.frame(&mut self.parser, &mut self.chunk, &occasion);
        // A search passes over lines without repairing them, and would silently miss what it looks for.
        if starts_a_file && simdutf8::basic::from_utf8(self.chunk.text.at(self.chunk.lines)).is_err() {
            report_invalid_text(&plan, &work.origin, &self.notifier);
        }
        if file.as_ref().is_some_and(|file| file.coding == Coding::PLAIN) && self.budget().has_too_much_unfinished() {
            state.framer.leave_line_in_file(generation);
        }
        if let Some(damage @ SpoolDamage { bytes: 1.., .. }) = self.chunk.spool_damage.filter(|_| !is_replay) {
            self.report_spool_damage(legs, work, damage);
        }
        let needs_time = output.plan.framing.needs_time;
        let time_before =
            needs_time.then(|| self.carry_time(&output.plan, work, file.as_ref(), bytes_read, state)).flatten();
        let delivered_before = if let Delivered::Before(time) = delivered { Some(time) } else { None };
        let mut framed = Framed { bytes_read, time_before, delivered_before, chosen: None };
        if !is_replay {
            framed.chosen = self.rendering(work, now, framed.time_before).choose_in_order(&output, state);
        }
        let end = if let Some(Stop::Hole(end)) = stop { end } else { offset + bytes_read as u64 };
        let mut unfinished = state.framer.unfinished(generation);
        unfinished.due = earliest(unfinished.due, state.drops.as_ref().and_then(|drops| drops.due()));
        (
            ScanOutcome::Read { generation, range: offset..end, unfinished, stop, estimated_length },
            (!is_replay).then_some(framed),
        )
    }

    fn report_spool_damage(&self, legs: &[Leg], work: &Work, SpoolDamage { records, bytes }: SpoolDamage) {
        for state in legs.iter().map(|leg| &self.pipeline.outputs[leg.output].state) {
            state.counters.lost.add(records);
            state.counters.bytes_lost.add(bytes);
            let (listener, output) = (work.origin.source_name().into_owned(), state.name.clone());
            self.notifier.tell(Notice::SpoolDamaged { listener, output, records, bytes });
        }
    }

    fn last_time(&mut self) -> Option<i64> {
        let unlisted = self.chunk.unlisted();
        walk::last_time(&mut self.parser, &mut self.chunk.text, &self.chunk.records, unlisted)
    }

    /// Gives the time that the framed chunk's first records take if they have none, and notes its last for the next.
    fn carry_time(
        &mut self,
        output: &OutputPlan,
        work: &Work,
        file: Option<&OpenFile>,
        bytes_read: usize,
        state: &mut OrderedState,
    ) -> Option<i64> {
        let Position { generation, offset } = work.start;
        let earlier_size = state.last_size;
        state.last_size = file.map(|file| (generation, file.checksums.size)).or(earlier_size);
        let is_appended = file.is_some_and(|file| file.coding == Coding::PLAIN)
            && earlier_size.is_some_and(|(earlier, size)| earlier != generation || offset >= size);
        let ends_the_file = file.is_some_and(|file| offset + bytes_read as u64 >= file.checksums.size);
        let starts_a_file = file.is_some() && offset == 0;
        let arrival = Arrival { written: work.written, is_appended, starts_a_file, ends_the_file };

        let unlisted = self.chunk.unlisted();
        let mut last_time = self.last_time();
        if self.parser.times().dates.needs_settling {
            self.settle_date_order(output, work, file);
            last_time = self.last_time();
        }
        // A file with no times at all must not be read twice, so only new places are looked beyond.
        let looks_ahead = is_appended || earlier_size.is_none_or(|(earlier, _)| earlier != generation);
        let time_before = state.inheritance.before_chunk(arrival, || match (last_time, file) {
            (Some(_), _) => walk::first_time(&mut self.parser, &mut self.chunk.text, &self.chunk.records, unlisted),
            (None, Some(file)) if looks_ahead => self.time_ahead(output, file, work, bytes_read),
            (None, _) => None,
        });
        state.inheritance.after_chunk(arrival, last_time);
        if self.plan.reach.is_some() {
            // A record may be sent as context long after its neighbours are gone.
            let (Chunk { text, records, .. }, mut time) = (&mut self.chunk, time_before);
            for record in records {
                time = self.parser.time_of(text, record).or(time);
                record.time = record.time.settled_as(time);
            }
        }
        time_before
    }
}

/// A pod may have its own way to join lines.
fn dialect_of<'a>(plan: &'a Plan, origin: &Origin) -> Cow<'a, Dialect> {
    let dialect = plan.parser.dialect(origin.dialect());
    let facts = plan.kubernetes.as_ref().and_then(|_| origin.attributes().container.clone());
    match facts.and_then(|facts| facts.continuation.clone()) {
        None => Cow::Borrowed(dialect),
        continuation => Cow::Owned(Dialect { continuation, ..dialect.clone() }),
    }
}

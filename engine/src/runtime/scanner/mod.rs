//! The scanner stage: reading a chunk, taking its source's ordered step, and then choosing and rendering its records.
//!
//! Only the ordered step waits for the jobs before it. The rest runs on all scanners at once, also for one file.

mod probing;
mod reading;
mod rendering;

use super::job::{Batch, BatchContent, Delivered, Job, OrderedState, ScanJob, ScanOutcome, Stop, Task, Work};
use super::live::{LiveOutput, LivePipeline};
use super::mailbox::{Command, Event, Mailbox};
use super::plan::Plan;
use super::plan::output::OutputPlan;
use crate::base::acknowledgements::Ack;
use crate::base::clock::Now;
use crate::base::compression::coding::Coding;
use crate::base::notice::{Notice, Notifier};
use crate::record::chunk::{Chunk, SpoolDamage};
use crate::record::framing::framer::{Flush, Occasion};
use crate::record::inheritance::Arrival;
use crate::record::parser::Parser;
use crate::record::walk;
use lograil_kernel::buffer::Span;
use lograil_kernel::ledger::Position;
use rendering::{Chosen, ChunkWork, RenderState};
use std::sync::Arc;

pub(crate) struct Scanner {
    pipeline: Arc<LivePipeline>,
    plan: Arc<Plan>,
    mailbox: Mailbox,
    notifier: Notifier,
    chunk: Chunk,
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
    pub(crate) fn new(pipeline: Arc<LivePipeline>, mailbox: Mailbox, notifier: Notifier) -> Self {
        let plan = pipeline.plan.clone();
        let (parser, render_state) = (plan.parser.parser(), RenderState::new(&pipeline, &notifier));
        Self { chunk: Chunk::new(plan.parser.backend), pipeline, plan, mailbox, notifier, parser, render_state }
    }

    /// Gives the batch, and the output that it is for.
    pub(crate) fn run(&mut self, job: Job) -> (usize, Batch) {
        let ScanJob { output: index, ticket, lease, now, work } = match job {
            Job::Scan(job) => job,
            Job::Control { output, sequence, control, lease } => {
                // The watcher may have more jobs, and no event will tell it of the room that this one leaves.
                self.mailbox.nudge();
                return (output, Batch { sequence, content: BatchContent::Control(control, lease) });
            }
        };
        let output = self.pipeline.outputs[index].clone();
        self.parser.times.set_written(work.written);
        let stop = self.read_plain(&work).err();
        let framed = work.ordered.take_turn(work.turn, |state| {
            let (outcome, framed) = self.ordered_step(&output, &work, stop, state, now);
            // Posting during the turn keeps a source's outcomes in order.
            self.mailbox.post(Event::Scanned { output: index, ticket, outcome });
            framed
        });
        let content = match framed {
            None => Ok(BatchContent::Nothing { _lease: lease.exchange(0) }),
            Some(Framed { bytes_read, time_before, delivered_before, chosen }) => {
                let mut rendering = ChunkWork { delivered_before, ..self.rendering(&output, &work, now, time_before) };
                let chosen = chosen.unwrap_or_else(|| rendering.choose());
                chosen.map(|partial| rendering.render(partial, ticket, lease, bytes_read))
            }
        };
        if let Ok(BatchContent::Nothing { .. }) = content {
            self.mailbox.acknowledge(index, [Ack::new(ticket)], 0, None);
        }
        let content = content.unwrap_or_else(|error| {
            self.mailbox.command(Command::Fatal(error));
            BatchContent::Nothing { _lease: output.state.pool.reserve(0) }
        });
        if let Some(notice) = self.parser.times.ambiguity() {
            self.notifier.tell(notice);
        }
        // An unusually large chunk gives its memory back.
        if self.chunk.memory() > 6 * output.plan.job_memory {
            self.chunk = Chunk::new(self.plan.parser.backend);
        }
        (index, Batch { sequence: ticket.sequence, content })
    }

    fn rendering<'a>(
        &'a mut self,
        output: &'a LiveOutput,
        work: &'a Work,
        now: Now,
        time_before: Option<i64>,
    ) -> ChunkWork<'a> {
        let Self { plan, notifier, chunk, parser, render_state, .. } = self;
        ChunkWork {
            plan,
            output,
            notifier,
            render_state,
            chunk,
            parser,
            work,
            now,
            time_before,
            delivered_before: None,
        }
    }

    fn ordered_step(
        &mut self,
        output: &LiveOutput,
        work: &Work,
        mut stop: Option<Stop>,
        state: &mut OrderedState,
        now: Now,
    ) -> (ScanOutcome, Option<Framed>) {
        let Position { generation, offset } = work.start;
        let (mut flush, mut delivered, mut estimated_length) = (None::<Flush>, Delivered::None, None);
        match &work.task {
            _ if work.epoch < state.epoch => return (ScanOutcome::Void, None),
            Task::Locate { file, goal } => {
                return (
                    ScanOutcome::Located { generation, range: self.locate(&output.plan, file, *goal, work) },
                    None,
                );
            }
            Task::Read { file, len, delivered: earlier } => {
                delivered = *earlier;
                if file.coding != Coding::Plain {
                    stop = self.read_coded(file, work.start, *len, state).err();
                    estimated_length = state.decoder.as_ref().map(|(_, decoder)| decoder.estimate(file.checksums.size));
                }
            }
            Task::Spooled { delivered: earlier, .. } => delivered = *earlier,
            Task::Flush(what) => flush = Some(*what),
            Task::Piped(_) => {}
        }
        let is_replay = delivered == Delivered::All;
        state.epoch += u64::from(stop.is_some());
        self.chunk.spool_damage = work.origin.is_spool().then(SpoolDamage::default);
        let starts_a_file = offset == 0 && !work.origin.is_spool();
        if starts_a_file && self.chunk.has_only_carriage_returns() && work.origin.reported_carriage_returns.raise() {
            self.notifier.tell(Notice::CarriageReturns { path: work.origin.name() });
        }
        let bytes_read = self.chunk.bytes_read();
        let occasion = Occasion { origin: &work.origin, start: work.start, flush, now: now.tick };
        state.framer.frame(&output.plan.framing, &mut self.parser, &mut self.chunk, occasion);
        self.parser.forget_text();
        if let Some(SpoolDamage { lines: records @ 1.., bytes }) = self.chunk.spool_damage.filter(|_| !is_replay) {
            output.state.counters.lost.add(records);
            output.state.counters.bytes_lost.add(bytes);
            let (listener, output) = (work.origin.source_name().into_owned(), output.plan.name.clone());
            self.notifier.tell(Notice::SpoolDamaged { listener, output, records, bytes });
        }
        let time_before =
            output.plan.framing.needs_time.then(|| self.carry_time(&output.plan, work, bytes_read, state)).flatten();
        let delivered_before = if let Delivered::Before(time) = delivered { Some(time) } else { None };
        let mut framed = Framed { bytes_read, time_before, delivered_before, chosen: None };
        if !is_replay {
            framed.chosen = self.rendering(output, work, now, framed.time_before).choose_in_order(state);
        }
        let end = if let Some(Stop::Hole(end)) = stop { end } else { offset + bytes_read as u64 };
        let unfinished = state.framer.unfinished(generation);
        (
            ScanOutcome::Read { generation, range: offset..end, unfinished, stop, estimated_length },
            (!is_replay).then_some(framed),
        )
    }

    /// Gives the time that the framed chunk's first records take if they have none, and notes its last for the next.
    fn carry_time(
        &mut self,
        output: &OutputPlan,
        work: &Work,
        bytes_read: usize,
        state: &mut OrderedState,
    ) -> Option<i64> {
        let Position { generation, offset } = work.start;
        let file = if let Task::Read { file, .. } = &work.task { Some(file) } else { None };
        let earlier_size = state.last_size;
        state.last_size = file.map(|file| (generation, file.checksums.size)).or(earlier_size);
        let is_appended = file.is_some_and(|file| file.coding == Coding::Plain)
            && earlier_size.is_some_and(|(earlier, size)| earlier != generation || offset >= size);
        let ends_the_file = file.is_some_and(|file| offset + bytes_read as u64 >= file.checksums.size);
        let starts_a_file = file.is_some() && offset == 0;
        let arrival = Arrival { written: work.written, is_appended, starts_a_file, ends_the_file };

        let Chunk { text, records, lines, listed, .. } = &mut self.chunk;
        let unlisted = if *listed { Span::default() } else { *lines };
        let last_time = walk::last_time(&mut self.parser, text, records, unlisted);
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

//! The scanner stage: reading a chunk, taking its source's ordered step, then handing it to `Rendering`.

use super::job::{Batch, Content, Delivered, Goal, Job, OpenFile, OrderedState, Outcome, ScanJob, Stop, Task, Work};
use super::mailbox::{Event, Mailbox};
use super::plan::{OutputPlan, Plan};
use super::rendering::{Chosen, Rendering, Tools};
use crate::clock::Now;
use crate::format::chunk::Chunk;
use crate::format::framer::{Flush, Framer};
use crate::format::inheritance::Arrival;
use crate::format::parser::Parser;
use crate::format::walk;
use crate::notice::{Notice, Notifier};
use crate::source::decode::{Coding, Decoder};
use crate::source::locate::{self, Sample};
use lograil_kernel::buffer::Span;
use lograil_kernel::ledger::Hold;
use std::io;
use std::ops::Range;
use std::sync::Arc;

const SAMPLE_BYTES: [usize; 2] = [4 << 10, 256 << 10];
/// How far past a chunk with no time the time of its next line is looked for.
const LOOKAHEAD_BYTES: u64 = 512 << 10;
const LOOKAHEAD_STEP: u64 = 16 << 10;

pub(crate) struct Scanner {
    plan: Arc<Plan>,
    mailbox: Mailbox,
    notifier: Notifier,
    chunk: Chunk,
    parser: Parser,
    tools: Tools,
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
    pub(crate) fn new(plan: Arc<Plan>, mailbox: Mailbox, notifier: Notifier) -> Self {
        let (parser, tools) = (plan.parser.parser(), Tools::new(&plan, &notifier));
        Self { chunk: Chunk::new(plan.parser.backend), plan, mailbox, notifier, parser, tools }
    }

    /// Gives the batch, and the output that it is for.
    pub(crate) fn run(&mut self, job: Job) -> (usize, Batch) {
        let ScanJob { output: index, ticket, lease, now, work } = match job {
            Job::Scan(job) => job,
            Job::Mark { output, sequence, mark, lease } => {
                self.mailbox.post(Event::RoomFreed);
                return (output, Batch { sequence, content: Content::Mark(mark, lease) });
            }
        };
        let output = self.plan.outputs[index].clone();
        self.parser.times.set_written(work.written);
        let stop = self.read_plain(&work).err();
        let framed = work.ordered.take_turn(work.turn, |state| {
            let (outcome, framed) = self.ordered_step(&output, &work, stop, state, now);
            // Posting during the turn keeps a source's outcomes in order.
            self.mailbox.post(Event::Scanned { output: index, ticket, outcome });
            framed
        });
        let content = match framed {
            None => Ok(Content::Nothing { _lease: lease.exchange(0) }),
            Some(Framed { bytes_read, time_before, delivered_before, chosen }) => {
                let mut rendering = Rendering { delivered_before, ..self.rendering(&output, &work, now, time_before) };
                let chosen = chosen.unwrap_or_else(|| rendering.choose());
                chosen.map(|partial| rendering.render(partial, ticket, lease, bytes_read))
            }
        };
        if let Ok(Content::Nothing { .. }) = content {
            self.mailbox.post(Event::Acknowledged { output: index, tickets: vec![ticket], records: 0, sorted: None });
        }
        let content = content.unwrap_or_else(|error| {
            self.mailbox.interrupt(Event::Fatal(error));
            Content::Nothing { _lease: output.pool.reserve(0) }
        });
        if let Some(notice) = self.parser.times.ambiguity() {
            self.notifier.tell(notice);
        }
        // An unusually large chunk gives its memory back.
        if self.chunk.memory() > 6 * output.job_memory {
            self.chunk = Chunk::new(self.plan.parser.backend);
        }
        (index, Batch { sequence: ticket.sequence, content })
    }

    fn rendering<'a>(
        &'a mut self,
        output: &'a Arc<OutputPlan>,
        work: &'a Work,
        now: Now,
        time_before: Option<i64>,
    ) -> Rendering<'a> {
        let Self { plan, notifier, chunk, parser, tools, .. } = self;
        Rendering { plan, output, notifier, tools, chunk, parser, work, now, time_before, delivered_before: None }
    }

    /// Does the reading that needs no order.
    fn read_plain(&mut self, work: &Work) -> Result<(), Stop> {
        self.chunk.start(0, 0);
        match &work.task {
            Task::Stream(block) => self.chunk.text.extend(&block.bytes),
            Task::Read { file, len, .. } if file.coding == Coding::Plain => {
                let room = self.chunk.start(*len, work.start.offset);
                let filled = file.handle.fill_at(room, work.start.offset).map_err(Stop::Failed)?;
                let end = work.start.offset + filled as u64;
                let data_after = if room[..filled].ends_with(&[0]) { file.handle.next_data(end) } else { end };
                // Only if the file is the same after the read are the bytes from the right generation.
                if filled < *len || !file.marks.hold_for(&*file.handle).map_err(Stop::Failed)? {
                    return Err(Stop::Changed);
                }
                self.chunk.text.advance(filled);
                if data_after > end {
                    return Err(Stop::Hole(data_after.min(file.marks.size)));
                }
            }
            Task::Spooled { storage, len, .. } => {
                let room = self.chunk.start(*len, work.start.offset);
                let filled = storage.fill_at(room, work.start.offset).map_err(|error| {
                    self.notifier.tell(Notice::Unreadable { path: work.origin.name(), error });
                    Stop::Changed
                })?;
                // What a segment has lost then counts as a damaged line.
                room[filled..].fill(0);
                self.chunk.text.advance(*len);
            }
            _ => {}
        }
        Ok(())
    }

    fn read_coded(&mut self, file: &OpenFile, start: Hold, len: usize, state: &mut OrderedState) -> Result<(), Stop> {
        let kept = state
            .decoder
            .take()
            .filter(|(generation, decoder)| *generation == start.generation && decoder.position() == start.offset);
        let mut decoder = kept
            .map_or_else(|| Decoder::new(file.handle.clone(), file.coding), |(_, decoder)| Ok(decoder))
            .map_err(Stop::Failed)?;
        let (filled, result) = match decoder.skip_to(start.offset) {
            Ok(()) if decoder.position() == start.offset => decoder.fill(self.chunk.start(len, start.offset)),
            result => (0, result),
        };
        if !file.marks.hold_for(&*file.handle).map_err(Stop::Failed)? {
            return Err(Stop::Changed);
        }
        self.chunk.text.advance(filled);
        let length = decoder.position();
        if result.is_ok() && (filled == len || file.coding == Coding::Utf16) {
            state.decoder = Some((start.generation, decoder));
        }
        match result {
            Ok(()) if filled == len => Ok(()),
            Err(error) if error.raw_os_error().is_some() => Err(Stop::Failed(error)),
            result => Err(Stop::End { marks: file.marks, length, damage: result.err() }),
        }
    }

    fn ordered_step(
        &mut self,
        output: &Arc<OutputPlan>,
        work: &Work,
        mut stop: Option<Stop>,
        state: &mut OrderedState,
        now: Now,
    ) -> (Outcome, Option<Framed>) {
        let Hold { generation, offset } = work.start;
        let (mut flush, mut delivered, mut estimated_length) = (None::<Flush>, Delivered::None, None);
        match &work.task {
            _ if work.epoch < state.epoch => return (Outcome::Void, None),
            Task::Locate { file, goal } => {
                return (Outcome::Located { generation, range: self.locate(output, file, *goal, work.start) }, None);
            }
            Task::Read { file, len, delivered: earlier } => {
                delivered = *earlier;
                if file.coding != Coding::Plain {
                    stop = self.read_coded(file, work.start, *len, state).err();
                    estimated_length = state.decoder.as_ref().map(|(_, decoder)| decoder.estimate(file.marks.size));
                }
            }
            Task::Spooled { delivered: earlier, .. } => delivered = *earlier,
            Task::Flush(what) => flush = Some(*what),
            Task::Stream(_) => {}
        }
        let is_replay = delivered == Delivered::All;
        state.epoch += u64::from(stop.is_some());
        self.chunk.spool_damage = work.origin.is_listener().then_some((0, 0));
        let starts_a_file = offset == 0 && !work.origin.is_listener();
        if starts_a_file && self.chunk.has_only_carriage_returns() && work.origin.reported_carriage_returns.raise() {
            self.notifier.tell(Notice::CarriageReturns { path: work.origin.name() });
        }
        let bytes_read = self.chunk.bytes_read();
        state.framer.frame(&output.framing, &mut self.parser, &mut self.chunk, work.start, flush, now.tick);
        self.parser.forget_text();
        if let Some((records @ 1.., bytes)) = self.chunk.spool_damage.filter(|_| !is_replay) {
            output.counters.lost.add(records);
            output.counters.bytes_lost.add(bytes);
            let (listener, output) = (work.origin.source_name().into_owned(), output.name.clone());
            self.notifier.tell(Notice::SpoolDamaged { listener, output, records, bytes });
        }
        let time_before = output.framing.needs_time.then(|| self.carry_time(output, work, bytes_read, state)).flatten();
        let delivered_before = if let Delivered::Before(time) = delivered { Some(time) } else { None };
        let mut framed = Framed { bytes_read, time_before, delivered_before, chosen: None };
        if !is_replay {
            framed.chosen = self.rendering(output, work, now, framed.time_before).choose_in_order(state);
        }
        let end = if let Some(Stop::Hole(end)) = stop { end } else { offset + bytes_read as u64 };
        let unfinished = state.framer.unfinished(generation);
        (
            Outcome::Read { generation, range: offset..end, unfinished, stop, estimated_length },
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
        let Hold { generation, offset } = work.start;
        let file = if let Task::Read { file, .. } = &work.task { Some(file) } else { None };
        let earlier_size = state.last_size;
        state.last_size = file.map(|file| (generation, file.marks.size)).or(earlier_size);
        let is_appended = file.is_some_and(|file| file.coding == Coding::Plain)
            && earlier_size.is_some_and(|(earlier, size)| earlier != generation || offset >= size);
        let ends_the_file = file.is_some_and(|file| offset + bytes_read as u64 >= file.marks.size);
        let arrival = Arrival { written: work.written, is_appended, ends_the_file };
        let starts_a_file = file.is_some() && offset == 0;

        let Chunk { text, records, lines, listed, .. } = &mut self.chunk;
        let unlisted = if *listed { Span::default() } else { *lines };
        let last_time = walk::last_time(&mut self.parser, text, records, unlisted);
        // A file with no times at all must not be read twice, so only new places are looked beyond.
        let looks_ahead = is_appended || earlier_size.is_none_or(|(earlier, _)| earlier != generation);
        let time_before = state.inheritance.before_chunk(arrival, starts_a_file, || match (last_time, file) {
            (Some(_), _) => walk::first_time(&mut self.parser, &mut self.chunk.text, &self.chunk.records, unlisted),
            (None, Some(file)) if looks_ahead => self.time_ahead(output, file, work.start, bytes_read),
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

    /// The first time in the file that follows a chunk with none. The chunk is left as it is.
    #[cold]
    fn time_ahead(&mut self, output: &OutputPlan, file: &OpenFile, start: Hold, bytes_read: usize) -> Option<i64> {
        let (mut ahead, mut framer) = (Chunk::new(self.plan.parser.backend), Framer::default());
        let (mut offset, mut end) = (start.offset, start.offset + bytes_read as u64 + LOOKAHEAD_BYTES);
        let mut decoder = None;
        if file.coding == Coding::Plain {
            end = Some(end.min(file.marks.size)).filter(|&end| end > offset + bytes_read as u64)?;
        } else {
            decoder = Some(Decoder::new(file.handle.clone(), file.coding).ok().filter(|_| offset == 0)?);
        }
        let mut time = None;
        // It begins at the chunk's start, since the line that has the time may begin there.
        while time.is_none() && offset < end {
            let room = ahead.start(LOOKAHEAD_STEP.min(end - offset) as usize, offset);
            let filled = match &mut decoder {
                Some(decoder) => decoder.fill(room).0,
                None => file.handle.fill_at(room, offset).unwrap_or(0),
            };
            ahead.text.advance(filled);
            framer.frame(
                &output.framing,
                &mut self.parser,
                &mut ahead,
                Hold { offset, ..start },
                Some(Flush::Joins),
                0,
            );
            self.parser.forget_text();
            let unlisted = if ahead.listed { Span::default() } else { ahead.lines };
            time = walk::first_time(&mut self.parser, &mut ahead.text, &ahead.records, unlisted);
            offset = if filled == 0 { end } else { offset + filled as u64 };
        }
        self.parser.forget_text();
        time
    }

    fn locate(&mut self, output: &OutputPlan, file: &OpenFile, goal: Goal, start: Hold) -> Result<Range<u64>, Stop> {
        let size = file.marks.size;
        let range = match (goal, self.plan.window.clone()) {
            (Goal::LastLines { count, finished }, _) => {
                locate::last_lines(&file.handle, file.coding, size, count, finished).map_err(Stop::Failed)?..u64::MAX
            }
            (Goal::TimeWindow, None) => 0..u64::MAX,
            (Goal::TimeWindow, Some(window)) => locate::time_window(size, &window, |offset| {
                SAMPLE_BYTES
                    .into_iter()
                    .find_map(|len| self.sample(output, file, Hold { offset, ..start }, len).ok()?)
            }),
        };
        if file.marks.hold_for(&*file.handle).map_err(Stop::Failed)? { Ok(range) } else { Err(Stop::Changed) }
    }

    /// The times of the whole lines among `len` bytes.
    fn sample(
        &mut self,
        output: &OutputPlan,
        file: &OpenFile,
        mut start: Hold,
        len: usize,
    ) -> io::Result<Option<Sample>> {
        let room = self.chunk.start(len, start.offset);
        let filled = file.handle.fill_at(room, start.offset)?;
        let torn = if start.offset == 0 {
            0
        } else {
            memchr::memchr(b'\n', &room[..filled]).map_or(filled, |newline| newline + 1)
        };
        room.copy_within(torn..filled, 0);
        self.chunk.text.advance(filled - torn);
        start.offset += torn as u64;
        Framer::default().frame(&output.framing, &mut self.parser, &mut self.chunk, start, Some(Flush::Joins), 0);
        if !self.chunk.listed {
            self.chunk.list_lines();
        }
        self.parser.forget_text();
        let Chunk { text, records, .. } = &mut self.chunk;
        let times = records.iter().filter_map(|record| self.parser.time_of(text, record));
        Ok(times.fold(None, |sample, time| {
            let Sample { offset, earliest, latest, setback } =
                sample.unwrap_or(Sample { offset: start.offset, earliest: time, latest: time, setback: 0 });
            Some(Sample {
                offset,
                earliest: earliest.min(time),
                latest: latest.max(time),
                setback: setback.max(latest.saturating_sub(time)),
            })
        }))
    }
}

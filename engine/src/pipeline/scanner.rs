//! The scanner stage: reading a chunk, taking its source's ordered step, then filtering and spelling its records.

use super::job::{Batch, Goal, Job, OpenFile, OrderedState, Outcome, Rows, ScanJob, Stop, Task, Work};
use super::mailbox::{Event, Mailbox};
use super::plan::{OutputPlan, Plan};
use super::pool::Lease;
use crate::filter::{Filter, Selection};
use crate::format::chunk::{Chunk, Record};
use crate::format::framer::{Flush, Framer};
use crate::format::parser::{Depth, Parser};
use crate::notice::{Notice, Notifier};
use crate::sink::columns::Columns;
use crate::sink::render::{Renderer, View};
use crate::source::decode::{Coding, Decoder};
use crate::source::locate::{self, Sample};
use lograil_kernel::ledger::Hold;
use lograil_kernel::tape::{Row, members};
use std::io;
use std::ops::Range;
use std::sync::Arc;

const RECORDS_FOR_COLUMNS: usize = 100;
const SAMPLE_BYTES: [usize; 2] = [4 << 10, 256 << 10];

pub(crate) struct Scanner {
    plan: Arc<Plan>,
    mailbox: Mailbox,
    notifier: Notifier,
    chunk: Chunk,
    parser: Parser,
    filter: Filter,
    selection: Selection,
    /// By output.
    renderers: Vec<Box<dyn Renderer>>,
}

/// What the ordered step leaves for the parallel work.
struct Framed {
    bytes_read: usize,
    /// The time of the last record before the chunk.
    time_before: Option<i64>,
    selected: bool,
}

impl Scanner {
    pub(crate) fn new(plan: Arc<Plan>, mailbox: Mailbox, notifier: Notifier) -> Self {
        let renderers = plan.outputs.iter().map(|output| output.spelling.renderer()).collect();
        let (parser, filter) = (plan.parser(), plan.filter.clone());
        Self {
            plan,
            mailbox,
            notifier,
            chunk: Chunk::default(),
            parser,
            filter,
            selection: Selection::default(),
            renderers,
        }
    }

    /// Gives the batch, and the output that it is for.
    pub(crate) fn run(&mut self, job: Job) -> (usize, Batch) {
        let ScanJob { output: index, ticket, lease, now, work } = match job {
            Job::Scan(job) => job,
            Job::EndBacklog { output, sequence } => {
                self.mailbox.post(Event::RoomFreed);
                return (output, Batch { sequence, rows: None, ends_backlog: true });
            }
        };
        let output = self.plan.outputs[index].clone();
        self.parser.times.set_written(work.written);
        let stop = self.read_plain(&work).err();
        let framed = work.ordered.take_turn(work.turn, |state| {
            let (outcome, framed) = self.ordered_step(&output, &work, stop, state, now.tick);
            // Posting during the turn keeps a source's outcomes in order.
            self.mailbox.post(Event::Scanned { output: index, ticket, outcome });
            framed
        });
        let rows = framed.and_then(|framed| {
            let (bytes, count, ends) = self.render(&output, &work, &framed, lease, now.wall);
            (count > 0).then_some(Rows { bytes, count, ends, ticket })
        });
        if rows.is_none() {
            self.mailbox.post(Event::Acknowledged { output: index, tickets: vec![ticket] });
        }
        self.chunk.shrink(output.job_memory);
        (index, Batch { sequence: ticket.sequence, rows, ends_backlog: false })
    }

    /// Does the reading that needs no order.
    fn read_plain(&mut self, work: &Work) -> Result<(), Stop> {
        self.chunk.start(0, 0);
        match &work.task {
            Task::Stream(block) => self.chunk.text.extend(&block.bytes),
            Task::Read { file, len, .. } if file.coding == Coding::Plain => {
                let filled = file
                    .handle
                    .fill_at(self.chunk.start(*len, work.start.offset), work.start.offset)
                    .map_err(Stop::Failed)?;
                // Only if the file is the same after the read are the bytes from the right generation.
                if filled < *len || !file.marks.hold_for(&*file.handle).map_err(Stop::Failed)? {
                    return Err(Stop::Changed);
                }
                self.chunk.text.advance(filled);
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
        output: &OutputPlan,
        work: &Work,
        mut stop: Option<Stop>,
        state: &mut OrderedState,
        tick: i64,
    ) -> (Outcome, Option<Framed>) {
        let Hold { generation, offset } = work.start;
        let (mut flush, mut is_replay) = (None::<Flush>, false);
        match &work.task {
            _ if work.epoch < state.epoch => return (Outcome::Void, None),
            Task::Locate { file, goal } => {
                return (Outcome::Located { generation, range: self.locate(output, file, *goal, work.start) }, None);
            }
            Task::Read { file, len, replay } => {
                is_replay = *replay;
                if file.coding != Coding::Plain {
                    stop = self.read_coded(file, work.start, *len, state).err();
                }
            }
            Task::Flush(what) => flush = Some(*what),
            Task::Stream(_) => {}
        }
        state.epoch += u64::from(stop.is_some());
        let bytes_read = self.chunk.bytes_read();
        state.framer.frame(&output.framing, &mut self.parser, &mut self.chunk, work.start, flush, tick);
        self.parser.forget_text();
        let mut framed = Framed { bytes_read, time_before: state.last_time, selected: false };
        if output.framing.needs_time {
            self.carry_time(&mut state.last_time);
        }
        let undecided_columns = output.spelling.undecided_columns();
        if !is_replay && (self.plan.reach.is_some() || undecided_columns.is_some()) {
            self.select_in_order(state, undecided_columns);
            framed.selected = true;
        }
        let (range, unfinished) = (offset..offset + bytes_read as u64, state.framer.unfinished(generation));
        (Outcome::Read { generation, range, unfinished, stop }, (!is_replay).then_some(framed))
    }

    fn carry_time(&mut self, last_time: &mut Option<i64>) {
        let Chunk { text, records, .. } = &mut self.chunk;
        if self.plan.reach.is_none() {
            *last_time = records.iter().rev().find_map(|record| self.parser.time_of(text, record)).or(*last_time);
            return;
        }
        // A record may be sent as context long after its neighbours are gone.
        for record in records {
            *last_time = self.parser.time_of(text, record).or(*last_time);
            record.time = *last_time;
        }
    }

    fn select_in_order(&mut self, state: &mut OrderedState, undecided_columns: Option<&Columns>) {
        self.filter.select(&mut self.chunk, &mut self.selection);
        if let Some(reach) = self.plan.reach {
            if let Some(window) = &self.plan.window {
                self.selection
                    .indices
                    .retain(|&index| self.chunk.records[index as usize].time.is_none_or(|time| window.contains(&time)));
            }
            state.context.widen(reach, &mut self.chunk, &mut self.selection);
        }
        self.parser.forget_text();
        if let Some(columns) = undecided_columns {
            let Chunk { text, records, .. } = &mut self.chunk;
            let selected = self.selection.indices.iter().map(|&index| &records[index as usize]);
            columns.decide(selected.filter(|record| !record.text.is_empty()).take(RECORDS_FOR_COLUMNS).flat_map(
                |record| {
                    self.parser.parse(text, record, Depth::Fields);
                    let keys = members(&self.parser.tape)
                        .map(|member| String::from_utf8_lossy(text.at(member.field.key)).into_owned());
                    keys.collect::<Vec<_>>()
                },
            ));
        }
    }

    fn render(
        &mut self,
        output: &OutputPlan,
        work: &Work,
        framed: &Framed,
        lease: Lease,
        wall: i64,
    ) -> (Lease, usize, Vec<(i64, usize)>) {
        if !framed.selected {
            self.filter.select(&mut self.chunk, &mut self.selection);
        }
        self.parser.forget_text();
        let Self { chunk: Chunk { text, records, .. }, parser, plan, .. } = self;
        let renderer = &mut *self.renderers[output.index];
        let mut out = if self.selection.indices.is_empty() { lease } else { lease.with_buffer() };
        let (sort, needs_time, text_len) = (plan.pipeline.sort, output.framing.needs_time, text.len());
        let (mut count, mut ends) = (0, Vec::new());
        // The time of the record before the one at this index.
        let mut inherited = (0, framed.time_before);
        if !sort && !self.selection.indices.is_empty() {
            renderer.begin(&mut out, &work.origin, wall);
        }
        for index in self.selection.indices.iter().map(|&index| index as usize) {
            let record = &records[index];
            text.truncate(text_len);
            let mut parsed = parser.parse(text, record, output.depth);
            if needs_time {
                if parsed.time.is_none() && plan.reach.is_none() {
                    let passed_over = &records[inherited.0..index];
                    let time =
                        passed_over.iter().rev().find_map(|earlier| parser.time_of(text, earlier)).or(inherited.1);
                    if !passed_over.is_empty() {
                        parsed = parser.parse(text, record, output.depth);
                    }
                    parsed.time = time;
                }
                inherited = (index + 1, parsed.time);
            }
            if let Some(window) = &plan.window {
                if parsed.time.is_none() && !record.text.is_empty() && work.origin.reported_no_times.raise() {
                    self.notifier.tell(Notice::NoTimes { path: work.origin.name() });
                }
                if !window.contains(&parsed.time.unwrap_or(wall)) {
                    continue;
                }
            }
            let row = Row { text, fields: &parser.tape, time: parsed.time, level: parsed.level, stream: record.stream };
            let view = View { row, record, parsed, cells: parser.cells() };
            if !sort {
                count += usize::from(renderer.record(&mut out, &view));
                continue;
            }
            // A sorted row must be able to stand alone.
            let start = out.len();
            renderer.begin(&mut out, &work.origin, wall);
            let written = renderer.record(&mut out, &view);
            renderer.end(&mut out);
            if written {
                ends.push((parsed.time.unwrap_or(wall), out.len()));
                count += 1;
            } else {
                out.truncate(start);
            }
        }
        renderer.end(&mut out);
        out.settle();
        output.learn_expansion(framed.bytes_read, out.len().max(size_of_val(&records[..])));
        self.count(output, framed.bytes_read, count);
        (out, count, ends)
    }

    fn count(&self, output: &OutputPlan, bytes_read: usize, passed: usize) {
        let own_records = self.chunk.records.iter().take(self.selection.total as usize);
        let marked =
            |is_marked: fn(&Record) -> bool| own_records.clone().filter(|record| is_marked(record)).count() as u64;
        let counters = &output.counters;
        counters.bytes_read.add(bytes_read as u64);
        counters.read.add(self.selection.total);
        counters.passed.add(passed as u64);
        counters.repaired.add(self.selection.repaired);
        counters.truncated.add(marked(|record| record.truncated));
        counters.malformed.add(marked(|record| record.malformed));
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

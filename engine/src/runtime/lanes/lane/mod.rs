//! One output's reading of one source: what to read next, and how much of it was delivered.
//!
//! # States
//!
//! A lane has a cursor for each generation of its source, and reads the oldest that has anything unread. Each call of
//! [`Lane::poll`] finds it in one of four states:
//!
//! | [`LaneTurn`] | The lane | Until |
//! |---|---|---|
//! | `Work` | has a job to give | |
//! | `Wait` | has more to read, and can't yet | a job, a scan or a checkpoint is done, or its time comes |
//! | `Idle` | has read all that its source is known to hold | the source grows, or an unfinished record is overdue |
//! | `Done` | will give no more jobs in this run | |
//!
//! # Invariants
//!
//! - The jobs that have not reported their outcome all read one generation, in order. Any other job is out alone.
//! - A cursor runs ahead of the ledger. It goes back only when a job stops short, which voids the jobs after that one.
//! - A generation is not read until a saved checkpoint has its id, so a restart gives its records the same ids.
//! - Each byte that vanishes unread is reported once.

mod spooled;

use crate::base::acknowledgements::Watermark;
use crate::base::clock::{MILLISECOND, Now, SECOND, Tick, earliest};
use crate::base::compression::coding::Coding;
use crate::input::files::generation::{Generation, Presence};
use crate::input::files::tracker::Tracker;
use crate::input::pipe::Block;
use crate::output::feed::Order;
use crate::record::framing::framer::{Flush, PART_TIMEOUT};
use crate::record::origin::Origin;
use crate::runtime::job::{Delivered, Goal, OpenFile, OrderedState, ScanOutcome, Stop, Task, Work};
use crate::runtime::turnstile::Turnstile;
use lograil_kernel::ledger::{AtFlush, Bookmark, Entry, GenerationId, Ledger, Position};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

/// How long newer records wait for the end of an old file's last line.
const LINE_GRACE: i64 = SECOND;
/// How long a live file that ends in a whole JSON object must be quiet before that is taken without its newline.
const OBJECT_GRACE: i64 = 3 * SECOND;
/// Decoding is done in turn, so a third scanner would only wait.
const CODED_JOBS: usize = 2;
const PIPE: GenerationId = GenerationId(0);
/// The position of an output that is to read none of a generation.
pub(in crate::runtime) const SKIPPED: u64 = u64::MAX;

/// Where an output starts in a generation.
pub(in crate::runtime) enum Opening {
    At(Bookmark),
    Locate(Goal),
}

/// What the end of a run makes of a live file's last line, if that has no newline and is not a whole JSON object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runtime) enum LastLine {
    /// The file is read once, so this is all of the line.
    Whole,
    /// The file is read up to its end for now, and the next run goes on from a checkpoint.
    LeftToNextRun,
    /// The file was being followed, so its writer is in the middle of the line.
    Unfinished,
}

/// How a run that is coming to its end treats what is left.
#[derive(Clone, Copy)]
pub(in crate::runtime) struct Ending {
    /// Whatever is unread by then stays unread.
    pub(in crate::runtime) read_until: Tick,
    pub(in crate::runtime) last_line: LastLine,
    /// The next run can finish the half-joined records of files.
    pub(in crate::runtime) resumable: bool,
    /// That run is a reload's, so it also gets what is only in memory.
    pub(in crate::runtime) has_successor: bool,
    /// The input has an end, and the run was told to stop before it.
    pub(in crate::runtime) is_interrupted: bool,
}

/// What a lane goes by when it is polled.
pub(in crate::runtime) struct LaneInputs<'a> {
    pub(in crate::runtime) tracker: &'a mut Tracker,
    pub(in crate::runtime) now: Now,
    pub(in crate::runtime) ending: Option<Ending>,
    /// Generations with a later serial number are not in a saved checkpoint yet.
    pub(in crate::runtime) stored_serial: u64,
    pub(in crate::runtime) chunk_len: usize,
}

pub(in crate::runtime) enum LaneTurn {
    Work(Work),
    /// It waits until this time, or until something happens to it or to its source.
    Wait(Option<Tick>),
    /// It waits in the same way, and has read all that the source is known to hold.
    Idle(Option<Tick>),
    Done,
}

/// Where a lane stands in one generation.
struct Cursor {
    generation: GenerationId,
    origin: Arc<Origin>,
    /// It is set until the place to start has been found.
    goal: Option<Goal>,
    /// The offset of the first byte that no job has been given.
    next: u64,
    /// Nothing from here on lies in the time window.
    end: u64,
    /// What was read ends in the middle of a line.
    open_line: bool,
    /// That line is a whole JSON object.
    is_object: bool,
    /// Loss up to here has been reported.
    loss_reported_to: u64,
    /// The generation is gone, and its loss has been reported.
    loss_reported: bool,
}

impl Cursor {
    fn new(generation: GenerationId, origin: Arc<Origin>) -> Self {
        Self {
            generation,
            origin,
            goal: None,
            next: 0,
            end: u64::MAX,
            open_line: false,
            is_object: false,
            loss_reported_to: 0,
            loss_reported: false,
        }
    }

    /// Takes the next chunk before `end`. Gives its size, and what of it an earlier run delivered.
    fn advance(&mut self, ledger: &Ledger, end: u64, chunk_len: usize) -> (usize, Delivered) {
        let (delivered, run_end) = ledger.committed(self.generation).map_or((Delivered::None, u64::MAX), |bookmark| {
            match (bookmark.delivered.run_at(self.next), bookmark.sorted_at(self.next)) {
                ((true, run_end), _) => (Delivered::All, run_end),
                ((false, run_end), (time, sorted_end)) => {
                    (time.map_or(Delivered::None, Delivered::Before), run_end.min(sorted_end))
                }
            }
        });
        let len = (end.min(run_end) - self.next).min(chunk_len as u64);
        self.next += len;
        (len as usize, delivered)
    }

    fn generation_in<'a>(&self, tracker: &'a Tracker) -> &'a Generation {
        tracker.generation(self.generation).expect("a lane is brought up to date before it is polled")
    }

    fn has_unread(&self, generation: &Generation) -> bool {
        !generation.is_gone() && self.next < generation.length.unwrap_or(u64::MAX).min(self.end)
    }
}

/// Bytes that vanished unread.
pub(in crate::runtime) struct Loss {
    pub(in crate::runtime) path: PathBuf,
    pub(in crate::runtime) bytes: u64,
    pub(in crate::runtime) perhaps_more: bool,
}

#[derive(Default)]
pub(in crate::runtime) struct Lane {
    /// The oldest comes first.
    cursors: Vec<Cursor>,
    /// For a pipe: the blocks that this lane has yet to read, and whether more may come.
    pipe: Option<(VecDeque<Arc<Block>>, bool)>,
    spool: Option<spooled::SpoolView>,
    ledger: Ledger,
    ordered: Arc<Turnstile<OrderedState>>,
    /// How many jobs it has given, which is the turn of the next.
    turns: u64,
    /// It rises each time that a job stops short.
    epoch: u64,
    /// How many jobs have not reported their outcome.
    unscanned: usize,
    /// The generation that those jobs read, if they read any.
    reading: Option<GenerationId>,
    /// Where the last bytes were read, their origin, and when that was last written to.
    last_read: Option<(Position, Arc<Origin>, i64)>,
    /// When the first record that is being joined is overdue.
    joins_due: Option<Tick>,
    flushed_at_end: bool,
    /// The run ended before the source was read.
    cut_short: bool,
}

impl Lane {
    pub(in crate::runtime) fn for_pipe(origin: Arc<Origin>) -> Self {
        Self { cursors: vec![Cursor::new(PIPE, origin)], pipe: Some((VecDeque::new(), true)), ..Self::default() }
    }

    /// Takes a pipe's next block, or its end.
    pub(in crate::runtime) fn feed(&mut self, block: Option<Arc<Block>>) {
        if let Some((blocks, is_open)) = &mut self.pipe {
            *is_open &= block.is_some();
            blocks.extend(block);
        }
    }

    pub(in crate::runtime) fn was_cut_short(&self) -> bool {
        self.cut_short
    }

    pub(in crate::runtime) fn is_pipe(&self) -> bool {
        self.pipe.is_some()
    }

    pub(in crate::runtime) fn drop_blocks(&mut self) {
        self.pipe.iter_mut().for_each(|(blocks, _)| blocks.clear());
    }

    /// Gives the lane a cursor for each of its source's generations.
    pub(in crate::runtime) fn sync<'a>(
        &mut self,
        generations: impl Iterator<Item = &'a Generation>,
        mut opening: impl FnMut(&Generation) -> Opening,
    ) {
        let mut count = 0;
        for generation in generations {
            if let Some(found) = self.cursors[count..].iter().position(|cursor| cursor.generation == generation.id) {
                self.cursors[count..=count + found].rotate_right(1);
            } else {
                let mut cursor = Cursor::new(generation.id, generation.origin.clone());
                match opening(generation) {
                    Opening::Locate(goal) => cursor.goal = Some(goal),
                    Opening::At(bookmark) => {
                        cursor.next = bookmark.position;
                        self.ledger.open(generation.id, bookmark);
                    }
                }
                // An earlier run has reported it.
                cursor.loss_reported = generation.is_gone();
                self.cursors.insert(count, cursor);
            }
            count += 1;
        }
        self.cursors.drain(count..).for_each(|cursor| self.ledger.close(cursor.generation));
    }

    /// Gives the losses that have not been reported, each once.
    pub(in crate::runtime) fn poll_losses(&mut self, tracker: &Tracker) -> Vec<Loss> {
        let settled = |cursor: &&mut Cursor| {
            !cursor.loss_reported && cursor.next != SKIPPED && self.reading != Some(cursor.generation)
        };
        let losses = self.cursors.iter_mut().filter(settled).filter_map(|cursor| {
            let generation = tracker.generation(cursor.generation)?;
            let delivered = &self.ledger.committed(cursor.generation)?.delivered;
            let readable = if generation.is_gone() { 0 } else { generation.length? };
            let missing = readable.max(cursor.next).max(cursor.loss_reported_to)..generation.observed.min(cursor.end);
            let bytes = delivered.count_missing(missing.clone());
            let perhaps_more = generation.may_have_lost_more();
            cursor.loss_reported_to = if bytes > 0 { missing.end } else { cursor.loss_reported_to };
            cursor.loss_reported = generation.is_gone();
            (bytes > 0 || perhaps_more).then(|| Loss { path: generation.path.clone(), bytes, perhaps_more })
        });
        let losses = losses.collect();
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.loss_reported) {
            cursor.loss_reported = tracker.generation(cursor.generation).is_none_or(Generation::is_gone);
        }
        losses
    }

    pub(in crate::runtime) fn poll(&mut self, inputs: &mut LaneInputs<'_>) -> LaneTurn {
        if self.unscanned > 0 && self.reading.is_none() {
            return LaneTurn::Wait(None);
        }
        let mut wake = None;
        let step = if self.pipe.is_some() {
            self.next_in_pipe(inputs)
        } else if self.spool.is_some() {
            self.next_in_spool(inputs)
        } else {
            self.next_in_files(inputs, &mut wake)
        };
        if let Some(step) = step {
            return step;
        }
        if self.unscanned > 0 {
            return LaneTurn::Wait(None);
        }
        let now = inputs.now.tick;
        // Whether the next run can finish its half-joined records. This is `None` until the lane ends.
        let resumable = match &self.pipe {
            Some((_, is_open)) => (!is_open).then_some(false),
            None if self.spool.as_ref().is_some_and(spooled::SpoolView::is_open) => None,
            None => {
                inputs.ending.map(|ending| ending.resumable && (ending.has_successor || !self.holds_spooled_memory()))
            }
        };
        // The rest of a container's record may be on its way, and then the next run can join it.
        let is_being_written = self.cursors.iter().any(|cursor| cursor.open_line)
            || self.last_read.as_ref().is_some_and(|(.., written)| inputs.now.wall < written + PART_TIMEOUT);
        let has_next_run =
            self.pipe.is_none() && inputs.ending.is_some_and(|ending| ending.last_line == LastLine::LeftToNextRun);
        let resumable = resumable.map(|resumable| resumable || (has_next_run && is_being_written));
        let flush = match (self.joins_due, resumable) {
            (None, _) => None,
            (Some(_), Some(false)) => Some(Flush::Joins),
            (Some(_), Some(true)) => {
                (!self.cut_short && !std::mem::replace(&mut self.flushed_at_end, true)).then_some(Flush::Multiline)
            }
            // The rest of a record may be in a file that the next scan will find.
            (Some(due), None) if due <= now && inputs.tracker.scan_due().is_some_and(|scan| scan <= now) => {
                return LaneTurn::Wait(Some(now + 10 * MILLISECOND));
            }
            (Some(due), None) => (due <= now).then_some(Flush::Overdue),
        };
        match (flush, self.last_read.clone()) {
            (Some(flush), Some((start, origin, written))) => self.issue(Task::Flush(flush), start, origin, written),
            _ if resumable.is_some() => LaneTurn::Done,
            _ => LaneTurn::Idle(earliest(wake, self.joins_due)),
        }
    }

    fn next_in_pipe(&mut self, inputs: &LaneInputs<'_>) -> Option<LaneTurn> {
        let ((blocks, is_open), cursor) = (self.pipe.as_mut()?, &mut self.cursors[0]);
        let start = Position { generation: PIPE, offset: cursor.next };
        let task = match blocks.pop_front() {
            Some(block) => {
                cursor.next += block.bytes.len() as u64;
                Task::Piped(block)
            }
            None if !*is_open && cursor.open_line && self.unscanned == 0 => Task::Flush(Flush::Line),
            None => return None,
        };
        let origin = cursor.origin.clone();
        Some(self.issue(task, start, origin, inputs.now.wall))
    }

    /// Gives `None` if no generation has anything to give for now.
    fn next_in_files(&mut self, inputs: &mut LaneInputs<'_>, wake: &mut Option<Tick>) -> Option<LaneTurn> {
        let now = inputs.now.tick;
        let read_until = inputs.ending.map(|ending| ending.read_until).filter(|&until| until < Tick::MAX);
        self.cut_short = false;
        for index in 0..self.cursors.len() {
            let cursor = &self.cursors[index];
            let generation = cursor.generation_in(inputs.tracker);
            let is_missing = matches!(generation.presence, Presence::Missing { .. });
            let has_unread = cursor.has_unread(generation);
            if (has_unread || (is_missing && cursor.open_line)) && read_until.is_some_and(|until| until <= now) {
                self.cut_short = has_unread;
                return None;
            }
            if has_unread && let Some(retry_at) = generation.retry_at.filter(|&retry_at| retry_at > now) {
                *wake = earliest(*wake, Some(retry_at));
                continue;
            }
            let is_reading = self.reading == Some(generation.id);
            if !has_unread && !is_reading && !cursor.open_line {
                continue;
            }
            let is_crowded = generation.content.coding != Coding::Plain && self.unscanned >= CODED_JOBS;
            let is_held_up =
                is_missing || generation.serial > inputs.stored_serial || inputs.tracker.is_unsteady(generation.source);
            if is_held_up || (self.unscanned > 0 && (!is_reading || !has_unread || is_crowded)) {
                return Some(LaneTurn::Wait(read_until.filter(|&until| until > now)));
            }
            if has_unread {
                return Some(self.read(index, inputs));
            }
            let is_waited_for =
                self.cursors[index + 1..].iter().any(|newer| newer.has_unread(newer.generation_in(inputs.tracker)));
            let whole_at = match (inputs.ending, generation.finished_at()) {
                (Some(ending), finished_at)
                    if ending.last_line == LastLine::Whole
                        || (finished_at.is_some() && !ending.resumable)
                        || (cursor.is_object && !ending.resumable) =>
                {
                    Tick::MIN
                }
                (_, Some(finished_at)) if is_waited_for => finished_at.min(generation.changed + LINE_GRACE),
                (_, Some(finished_at)) => finished_at,
                (_, None) if cursor.is_object => generation.changed + OBJECT_GRACE,
                (_, None) => continue,
            };
            if whole_at <= now {
                // The tracker may not have heard of the last writes, as it does not while the run is ending.
                if whole_at > Tick::MIN && inputs.tracker.has_changed(cursor.generation, inputs.now) {
                    return Some(LaneTurn::Wait(None));
                }
                let generation = cursor.generation_in(inputs.tracker);
                let start = Position { generation: generation.id, offset: cursor.next };
                let flush =
                    if cursor.next < generation.observed.min(cursor.end) { Flush::TornLine } else { Flush::Line };
                return Some(self.issue(Task::Flush(flush), start, cursor.origin.clone(), generation.modified));
            }
            if is_waited_for && read_until.is_none_or(|until| until > now) {
                return Some(LaneTurn::Wait(earliest(Some(whole_at), read_until)));
            }
            *wake = earliest(*wake, Some(whole_at));
        }
        None
    }

    fn read(&mut self, index: usize, inputs: &mut LaneInputs<'_>) -> LaneTurn {
        let cursor = &mut self.cursors[index];
        // If it can't be opened, the tracker says why and touches the source.
        let Some(handle) = inputs.tracker.open(cursor.generation, inputs.now) else { return LaneTurn::Wait(None) };
        let generation = cursor.generation_in(inputs.tracker);
        let file = OpenFile { handle, coding: generation.content.coding, checksums: generation.content.checksums };
        let start = Position { generation: generation.id, offset: cursor.next };
        let task = if let Some(goal) = cursor.goal {
            Task::Locate { file, goal }
        } else {
            let end = generation.length.unwrap_or(u64::MAX).min(cursor.end);
            let (len, delivered) = cursor.advance(&self.ledger, end, inputs.chunk_len);
            Task::Read { file, len, delivered }
        };
        let origin = cursor.origin.clone();
        self.issue(task, start, origin, generation.modified)
    }

    fn issue(&mut self, task: Task, start: Position, origin: Arc<Origin>, written: i64) -> LaneTurn {
        assert!(
            self.unscanned == 0 || self.reading == Some(start.generation),
            "the jobs that are out together read one generation"
        );
        self.reading =
            matches!(task, Task::Read { .. } | Task::Spooled { .. } | Task::Piped(_)).then_some(start.generation);
        if self.reading.is_some() {
            self.last_read = Some((start, origin.clone(), written));
        }
        self.unscanned += 1;
        self.turns += 1;
        LaneTurn::Work(Work {
            task,
            start,
            origin,
            written,
            ordered: self.ordered.clone(),
            turn: self.turns - 1,
            epoch: self.epoch,
        })
    }

    pub(in crate::runtime) fn handle_scanned(
        &mut self,
        sequence: u64,
        outcome: ScanOutcome,
        tracker: &mut Tracker,
        now: Now,
    ) {
        self.unscanned = self.unscanned.checked_sub(1).expect("each outcome is that of a job which was given");
        self.reading = self.reading.filter(|_| self.unscanned > 0);
        let (ScanOutcome::Read { generation, .. } | ScanOutcome::Located { generation, .. }) = outcome else { return };
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.generation == generation);
        let stop = match (outcome, cursor) {
            (ScanOutcome::Read { range, unfinished, stop, estimated_length, .. }, cursor) => {
                estimated_length.into_iter().for_each(|length| tracker.note_estimate(generation, length));
                if let Some(cursor) = cursor {
                    cursor.open_line = unfinished.line;
                    cursor.is_object = unfinished.is_object;
                    cursor.next = if stop.is_some() { range.end } else { cursor.next };
                }
                self.epoch += u64::from(stop.is_some());
                self.joins_due = unfinished.due;
                self.ledger.record(Entry { ticket: sequence, generation, range, holds: unfinished.holds });
                stop
            }
            (ScanOutcome::Located { range: Ok(range), .. }, Some(cursor)) => {
                cursor.goal = None;
                cursor.next = range.start;
                cursor.end = range.end;
                self.ledger.open(generation, Bookmark::at(range.start));
                None
            }
            (ScanOutcome::Located { range, .. }, _) => range.err(),
            (ScanOutcome::Void, _) => None,
        };
        match stop {
            None | Some(Stop::Hole(_)) => {}
            Some(_) if let Some(spool) = &mut self.spool => spool.retry_at = now.tick + SECOND,
            Some(Stop::Changed) => tracker.refresh(generation, now),
            Some(Stop::Failed(error)) => tracker.read_failed(generation, error, now),
            Some(Stop::End { checksums, length, damage }) => {
                tracker.text_ended(generation, checksums, length, damage, now)
            }
        }
    }

    pub(in crate::runtime) fn acknowledge(&mut self, sequence: u64) {
        self.ledger.acknowledge(sequence);
    }

    pub(in crate::runtime) fn oldest_outstanding(&self) -> Option<u64> {
        self.ledger.oldest_outstanding()
    }

    /// What to store of a generation. `watermarks` tell how far the output has come by sorting, or else by windows.
    pub(in crate::runtime) fn bookmark(
        &self,
        generation: GenerationId,
        watermarks: &[Watermark],
        order: Order,
    ) -> Option<Bookmark> {
        let mut bookmark = self.ledger.bookmark(generation)?;
        // A restart won't flush at the same place, so the records after a flush may not be the same ones. That
        // changes no window but the last, and counting them all again would be the greater error.
        let at_flush = if order == Order::ByTime { AtFlush::Stop } else { AtFlush::GoOn };
        for &Watermark { sequence, time } in watermarks {
            self.ledger.add_sorted(&mut bookmark, generation, sequence, time, at_flush);
        }
        Some(bookmark)
    }

    /// Lets go of what it carries from chunk to chunk, at the end of the run, so that it is counted.
    pub(in crate::runtime) fn drop_unfinished(&mut self) {
        self.ordered = Arc::default();
    }

    /// Up to where a generation was delivered, and how many of its first `len` bytes were not.
    pub(in crate::runtime) fn standing(&self, generation: GenerationId, len: u64) -> (u64, u64) {
        self.ledger.committed(generation).map_or((0, 0), |bookmark| {
            (bookmark.position.min(len), bookmark.delivered.count_missing(bookmark.position.min(len)..len))
        })
    }

    /// The files whose last line it has not sent.
    pub(in crate::runtime) fn open_lines(&self) -> impl Iterator<Item = PathBuf> {
        self.cursors.iter().filter(|cursor| cursor.open_line).map(|cursor| cursor.origin.name())
    }

    /// How many bytes of the generation's file are yet to be delivered, if any are. A compressed file counts whole.
    pub(in crate::runtime) fn undelivered(&self, generation: &Generation) -> Option<u64> {
        let end =
            self.cursors.iter().find(|cursor| cursor.generation == generation.id).map_or(u64::MAX, |cursor| cursor.end);
        let position = self.ledger.committed(generation.id).map_or(0, |bookmark| bookmark.position);
        let left = generation.length.unwrap_or(u64::MAX).min(end).saturating_sub(position);
        (left > 0).then_some(left.min(generation.content.checksums.size))
    }

    /// Whether forgetting the generation, or the whole source, could lose a record.
    pub(in crate::runtime) fn is_busy(&self, generation: Option<GenerationId>) -> bool {
        match generation {
            Some(id) => {
                self.reading == Some(id)
                    || self.cursors.iter().any(|cursor| cursor.generation == id && cursor.open_line)
            }
            None => self.unscanned > 0 || self.joins_due.is_some() || !self.ledger.is_settled(),
        }
    }

    /// Whether it has read undelivered records from a file that the next run won't find.
    pub(in crate::runtime) fn holds_vanished_data(&self, tracker: &Tracker) -> bool {
        let has_vanished = |id| tracker.generation(id).is_none_or(|generation| generation.presence != Presence::Named);
        self.ledger.outstanding_generations().any(has_vanished)
    }

    /// Whether it holds bytes of a pipe, which no later run can read again.
    pub(in crate::runtime) fn holds_pipe_data(&self) -> bool {
        self.pipe
            .as_ref()
            .is_some_and(|(blocks, _)| !blocks.is_empty() || self.cursors[0].open_line || self.is_busy(None))
    }
}

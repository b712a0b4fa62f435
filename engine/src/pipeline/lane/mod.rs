//! One output's reading of one source: what to read next, and how much of it was delivered.

mod spooled;

use super::job::{Delivered, Goal, OpenFile, OrderedState, Outcome, Sorted, Stop, Task, Work};
use super::turnstile::Turnstile;
use crate::clock::{MILLISECOND, Now, SECOND, Tick, earliest};
use crate::format::framer::{Flush, PART_TIMEOUT};
use crate::source::decode::Coding;
use crate::source::generation::{Generation, Presence};
use crate::source::origin::Origin;
use crate::source::stream::Block;
use crate::source::tracker::Tracker;
use lograil_kernel::ledger::{Chunk, GenerationId, Hold, Ledger, Progress};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

/// How long newer records wait for the end of an old file's last line.
const LINE_GRACE: i64 = SECOND;
/// How long a live file that ends in a whole JSON object must be quiet before that is taken without its newline.
const OBJECT_GRACE: i64 = 3 * SECOND;
/// Decoding is done in turn, so a third scanner would only wait.
const CODED_JOBS: usize = 2;
const STREAM: GenerationId = GenerationId(0);
/// The position of an output that is to read none of a generation.
pub(super) const SKIPPED: u64 = u64::MAX;

/// Where an output starts in a generation.
pub(super) enum Opening {
    At(Progress),
    Locate(Goal),
}

/// What the end of a run makes of a live file's last line, if that has no newline and is not a whole JSON object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastLine {
    /// The file is read once, so this is all of the line.
    Whole,
    /// The file is read up to its end for now, and the next run goes on from a checkpoint.
    LeftToNextRun,
    /// The file was being followed, so its writer is in the middle of the line.
    Unfinished,
}

/// How a run that is coming to its end treats what is left.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    /// Whatever is unread by then stays unread.
    pub(super) read_until: Tick,
    pub(super) last_line: LastLine,
    /// The next run can finish the half-joined records of files.
    pub(super) resumable: bool,
    /// That run is a reload's, so it also gets what is only in memory.
    pub(super) has_heir: bool,
}

pub(super) struct Situation<'a> {
    pub(super) tracker: &'a mut Tracker,
    pub(super) now: Now,
    pub(super) ending: Option<Ending>,
    /// Generations with a later serial number are not in a saved checkpoint yet.
    pub(super) stored_serial: u64,
    pub(super) chunk_len: usize,
}

pub(super) enum Step {
    Work(Work),
    /// Until this time, or until something happens to the lane or its source.
    Wait(Option<Tick>),
    /// Like `Wait`, and everything that the source is known to hold has been read.
    Idle(Option<Tick>),
    Done,
}

struct Cursor {
    generation: GenerationId,
    origin: Arc<Origin>,
    /// Set until the place to start has been found.
    goal: Option<Goal>,
    next: u64,
    /// Nothing from here on lies in the time window.
    end: u64,
    open_line: bool,
    /// That line is a whole JSON object.
    is_object: bool,
    /// Loss up to here has been reported.
    written_off: u64,
    mourned: bool,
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
            written_off: 0,
            mourned: false,
        }
    }

    /// Takes the next chunk before `end`. Gives its size, and what of it an earlier run delivered.
    fn advance(&mut self, ledger: &Ledger, end: u64, chunk_len: usize) -> (usize, Delivered) {
        let (delivered, run_end) = ledger.committed(self.generation).map_or((Delivered::None, u64::MAX), |progress| {
            match (progress.delivered.run_at(self.next), progress.sorted_at(self.next)) {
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

    fn has_unread(&self, generation: &Generation) -> bool {
        !generation.is_gone() && self.next < generation.length.unwrap_or(u64::MAX).min(self.end)
    }
}

/// Bytes that vanished unread.
pub(super) struct Loss {
    pub(super) generation: GenerationId,
    pub(super) bytes: u64,
    pub(super) perhaps_more: bool,
}

#[derive(Default)]
pub(super) struct Lane {
    /// Oldest first.
    cursors: Vec<Cursor>,
    /// For a pipe: the blocks that this lane has yet to read, and whether more may come.
    stream: Option<(VecDeque<Arc<Block>>, bool)>,
    spool: Option<spooled::View>,
    ledger: Ledger,
    ordered: Arc<Turnstile<OrderedState>>,
    turns: u64,
    epoch: u64,
    /// Jobs that have not reported their outcome. They all read one generation, or there is just one.
    unscanned: usize,
    reading: Option<GenerationId>,
    /// The generation and origin of the last bytes that were read.
    last_read: Option<(Hold, Arc<Origin>, i64)>,
    joins_due: Option<Tick>,
    flushed_at_end: bool,
    /// The run ended before the source was read.
    pub(super) cut_short: bool,
}

impl Lane {
    pub(super) fn for_stream(origin: Arc<Origin>) -> Self {
        Self { cursors: vec![Cursor::new(STREAM, origin)], stream: Some((VecDeque::new(), true)), ..Self::default() }
    }

    /// Takes a pipe's next block, or its end.
    pub(super) fn feed(&mut self, block: Option<Arc<Block>>) {
        if let Some((blocks, is_open)) = &mut self.stream {
            *is_open &= block.is_some();
            blocks.extend(block);
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.stream.is_some()
    }

    pub(super) fn drop_blocks(&mut self) {
        self.stream.iter_mut().for_each(|(blocks, _)| blocks.clear());
    }

    /// Gives the lane a cursor for each of its source's generations.
    pub(super) fn sync<'a>(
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
                    Opening::At(progress) => {
                        cursor.next = progress.position;
                        self.ledger.open(generation.id, progress);
                    }
                }
                // An earlier run has reported it.
                cursor.mourned = generation.is_gone();
                self.cursors.insert(count, cursor);
            }
            count += 1;
        }
        self.cursors.drain(count..).for_each(|cursor| self.ledger.close(cursor.generation));
    }

    /// Each loss is given once.
    pub(super) fn losses(&mut self, tracker: &Tracker) -> Vec<Loss> {
        let settled =
            |cursor: &&mut Cursor| !cursor.mourned && cursor.next != SKIPPED && self.reading != Some(cursor.generation);
        let losses = self.cursors.iter_mut().filter(settled).filter_map(|cursor| {
            let generation = tracker.generations.get(&cursor.generation)?;
            let delivered = &self.ledger.committed(cursor.generation)?.delivered;
            let readable = if generation.is_gone() { 0 } else { generation.length? };
            let missing = readable.max(cursor.next).max(cursor.written_off)..generation.observed.min(cursor.end);
            let bytes = delivered.count_missing(missing.clone());
            let perhaps_more = generation.may_have_lost_more();
            cursor.written_off = if bytes > 0 { missing.end } else { cursor.written_off };
            cursor.mourned = generation.is_gone();
            (bytes > 0 || perhaps_more).then_some(Loss { generation: generation.id, bytes, perhaps_more })
        });
        let losses = losses.collect();
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.mourned) {
            cursor.mourned = tracker.generations.get(&cursor.generation).is_none_or(Generation::is_gone);
        }
        losses
    }

    pub(super) fn next(&mut self, situation: &mut Situation<'_>) -> Step {
        if self.unscanned > 0 && self.reading.is_none() {
            return Step::Wait(None);
        }
        let mut wake = None;
        let step = if self.stream.is_some() {
            self.next_in_stream(situation)
        } else if self.spool.is_some() {
            self.next_in_spool(situation)
        } else {
            self.next_in_files(situation, &mut wake)
        };
        if let Some(step) = step {
            return step;
        }
        if self.unscanned > 0 {
            return Step::Wait(None);
        }
        let now = situation.now.tick;
        // `None` until the lane ends.
        let resumable = match &self.stream {
            Some((_, is_open)) => (!is_open).then_some(false),
            None if self.spool.as_ref().is_some_and(spooled::View::is_open) => None,
            None => {
                situation.ending.map(|ending| ending.resumable && (ending.has_heir || !self.holds_spooled_memory()))
            }
        };
        // The rest of a container's record may be on its way, and then the next run can join it.
        let is_being_written = self.cursors.iter().any(|cursor| cursor.open_line)
            || self.last_read.as_ref().is_some_and(|(.., written)| situation.now.wall < written + PART_TIMEOUT);
        let has_next_run =
            self.stream.is_none() && situation.ending.is_some_and(|ending| ending.last_line == LastLine::LeftToNextRun);
        let resumable = resumable.map(|resumable| resumable || (has_next_run && is_being_written));
        let flush = match (self.joins_due, resumable) {
            (None, _) => None,
            (Some(_), Some(false)) => Some(Flush::Joins),
            (Some(_), Some(true)) => {
                (!self.cut_short && !std::mem::replace(&mut self.flushed_at_end, true)).then_some(Flush::Multiline)
            }
            // The rest of a record may be in a file that the next scan will find.
            (Some(due), None) if due <= now && situation.tracker.scan_due.is_some_and(|scan| scan <= now) => {
                return Step::Wait(Some(now + 10 * MILLISECOND));
            }
            (Some(due), None) => (due <= now).then_some(Flush::Overdue),
        };
        match (flush, self.last_read.clone()) {
            (Some(flush), Some((start, origin, written))) => self.issue(Task::Flush(flush), start, origin, written),
            _ if resumable.is_some() => Step::Done,
            _ => Step::Idle(earliest(wake, self.joins_due)),
        }
    }

    fn next_in_stream(&mut self, situation: &Situation<'_>) -> Option<Step> {
        let ((blocks, is_open), cursor) = (self.stream.as_mut()?, &mut self.cursors[0]);
        let start = Hold { generation: STREAM, offset: cursor.next };
        let task = match blocks.pop_front() {
            Some(block) => {
                cursor.next += block.bytes.len() as u64;
                Task::Stream(block)
            }
            None if !*is_open && cursor.open_line && self.unscanned == 0 => Task::Flush(Flush::Line),
            None => return None,
        };
        let origin = cursor.origin.clone();
        Some(self.issue(task, start, origin, situation.now.wall))
    }

    /// `None` if no generation has anything to give for now.
    fn next_in_files(&mut self, situation: &mut Situation<'_>, wake: &mut Option<Tick>) -> Option<Step> {
        let now = situation.now.tick;
        let read_until = situation.ending.map(|ending| ending.read_until).filter(|&until| until < Tick::MAX);
        self.cut_short = false;
        for index in 0..self.cursors.len() {
            let cursor = &self.cursors[index];
            let generation = &situation.tracker.generations[&cursor.generation];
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
            let is_held_up = is_missing
                || generation.serial > situation.stored_serial
                || situation.tracker.unsteady.contains(&generation.source);
            if is_held_up || (self.unscanned > 0 && (!is_reading || !has_unread || is_crowded)) {
                return Some(Step::Wait(read_until.filter(|&until| until > now)));
            }
            if has_unread {
                return Some(self.read(index, situation));
            }
            let is_waited_for = self.cursors[index + 1..]
                .iter()
                .any(|newer| newer.has_unread(&situation.tracker.generations[&newer.generation]));
            let whole_at = match (situation.ending, generation.finished_at()) {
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
                let start = Hold { generation: generation.id, offset: cursor.next };
                let flush =
                    if cursor.next < generation.observed.min(cursor.end) { Flush::TornLine } else { Flush::Line };
                return Some(self.issue(Task::Flush(flush), start, cursor.origin.clone(), generation.modified));
            }
            if is_waited_for && read_until.is_none_or(|until| until > now) {
                return Some(Step::Wait(earliest(Some(whole_at), read_until)));
            }
            *wake = earliest(*wake, Some(whole_at));
        }
        None
    }

    fn read(&mut self, index: usize, situation: &mut Situation<'_>) -> Step {
        let cursor = &mut self.cursors[index];
        // If it can't be opened, the tracker says why and touches the source.
        let Some(handle) = situation.tracker.open(cursor.generation, situation.now) else { return Step::Wait(None) };
        let generation = &situation.tracker.generations[&cursor.generation];
        let file = OpenFile { handle, coding: generation.content.coding, marks: generation.content.marks };
        let start = Hold { generation: generation.id, offset: cursor.next };
        let task = if let Some(goal) = cursor.goal {
            Task::Locate { file, goal }
        } else {
            let end = generation.length.unwrap_or(u64::MAX).min(cursor.end);
            let (len, delivered) = cursor.advance(&self.ledger, end, situation.chunk_len);
            Task::Read { file, len, delivered }
        };
        let origin = cursor.origin.clone();
        self.issue(task, start, origin, generation.modified)
    }

    fn issue(&mut self, task: Task, start: Hold, origin: Arc<Origin>, written: i64) -> Step {
        self.reading =
            matches!(task, Task::Read { .. } | Task::Spooled { .. } | Task::Stream(_)).then_some(start.generation);
        if self.reading.is_some() {
            self.last_read = Some((start, origin.clone(), written));
        }
        self.unscanned += 1;
        self.turns += 1;
        Step::Work(Work {
            task,
            start,
            origin,
            written,
            ordered: self.ordered.clone(),
            turn: self.turns - 1,
            epoch: self.epoch,
        })
    }

    pub(super) fn on_scanned(&mut self, sequence: u64, outcome: Outcome, tracker: &mut Tracker, now: Now) {
        self.unscanned -= 1;
        self.reading = self.reading.filter(|_| self.unscanned > 0);
        let (Outcome::Read { generation, .. } | Outcome::Located { generation, .. }) = outcome else { return };
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.generation == generation);
        let stop = match (outcome, cursor) {
            (Outcome::Read { range, unfinished, stop, estimated_length, .. }, cursor) => {
                estimated_length.into_iter().for_each(|length| tracker.note_estimate(generation, length));
                if let Some(cursor) = cursor {
                    (cursor.open_line, cursor.is_object) = (unfinished.line, unfinished.is_object);
                    cursor.next = if stop.is_some() { range.end } else { cursor.next };
                }
                self.epoch += u64::from(stop.is_some());
                self.joins_due = unfinished.due;
                self.ledger.record(Chunk { ticket: sequence, generation, range, holds: unfinished.holds });
                stop
            }
            (Outcome::Located { range: Ok(range), .. }, Some(cursor)) => {
                (cursor.goal, cursor.next, cursor.end) = (None, range.start, range.end);
                self.ledger.open(generation, Progress::at(range.start));
                None
            }
            (Outcome::Located { range, .. }, _) => range.err(),
            (Outcome::Void, _) => None,
        };
        match stop {
            None | Some(Stop::Hole(_)) => {}
            Some(_) if let Some(spool) = &mut self.spool => spool.retry_at = now.tick + SECOND,
            Some(Stop::Changed) => tracker.refresh(generation, now),
            Some(Stop::Failed(error)) => tracker.read_failed(generation, error, now),
            Some(Stop::End { marks, length, damage }) => tracker.text_ended(generation, marks, length, damage, now),
        }
    }

    pub(super) fn acknowledge(&mut self, sequence: u64) {
        self.ledger.acknowledge(sequence);
    }

    pub(super) fn oldest_outstanding(&self) -> Option<u64> {
        self.ledger.oldest_outstanding()
    }

    /// `sorted` is how far the output has come, and `sorts` whether that is by records rather than by windows.
    pub(super) fn progress(&self, generation: GenerationId, sorted: &[Sorted], sorts: bool) -> Option<Progress> {
        let mut progress = self.ledger.progress(generation)?;
        for &Sorted { sequence, time } in sorted {
            // A restart won't flush at the same place, so the records after a flush may not be the same ones. That
            // changes no window but the last, and counting them all again would be the greater error.
            self.ledger.add_sorted(&mut progress, generation, sequence, time, sorts);
        }
        Some(progress)
    }

    /// Lets go of what it carries from chunk to chunk, at the end of the run, so that it is counted.
    pub(super) fn drop_unfinished(&mut self) {
        self.ordered = Arc::default();
    }

    /// Up to where a generation was delivered, and how many of its first `len` bytes were not.
    pub(super) fn standing(&self, generation: GenerationId, len: u64) -> (u64, u64) {
        self.ledger.committed(generation).map_or((0, 0), |progress| {
            (progress.position.min(len), progress.delivered.count_missing(progress.position.min(len)..len))
        })
    }

    /// The files whose last line it has not sent.
    pub(super) fn open_lines(&self) -> impl Iterator<Item = PathBuf> {
        self.cursors.iter().filter(|cursor| cursor.open_line).map(|cursor| cursor.origin.name())
    }

    /// How many bytes of the generation's file are yet to be delivered, if any are. A compressed file counts whole.
    pub(super) fn undelivered(&self, generation: &Generation) -> Option<u64> {
        let end =
            self.cursors.iter().find(|cursor| cursor.generation == generation.id).map_or(u64::MAX, |cursor| cursor.end);
        let position = self.ledger.committed(generation.id).map_or(0, |progress| progress.position);
        let left = generation.length.unwrap_or(u64::MAX).min(end).saturating_sub(position);
        (left > 0).then_some(left.min(generation.content.marks.size))
    }

    /// Whether forgetting the generation, or the whole source, could lose a record.
    pub(super) fn is_busy(&self, generation: Option<GenerationId>) -> bool {
        match generation {
            Some(id) => {
                self.reading == Some(id)
                    || self.cursors.iter().any(|cursor| cursor.generation == id && cursor.open_line)
            }
            None => self.unscanned > 0 || self.joins_due.is_some() || !self.ledger.is_settled(),
        }
    }

    /// Whether it has read undelivered records from a file that the next run won't find.
    pub(super) fn holds_vanished_data(&self, tracker: &Tracker) -> bool {
        let has_vanished =
            |id| tracker.generations.get(&id).is_none_or(|generation| generation.presence != Presence::Named);
        self.ledger.outstanding_generations().any(has_vanished)
    }

    /// Whether it holds bytes of a pipe, which no later run can read again.
    pub(super) fn holds_stream_data(&self) -> bool {
        self.stream
            .as_ref()
            .is_some_and(|(blocks, _)| !blocks.is_empty() || self.cursors[0].open_line || self.is_busy(None))
    }
}

//! One output's reading of one source: what to read next, and how much of it was delivered.
//!
//! # States
//!
//! A lane has a cursor for each generation of its source, and reads the oldest that has anything unread. Each call of
//! [`Lane::poll`] finds it in one of five states:
//!
//! | [`LaneTurn`] | The lane | Until |
//! |---|---|---|
//! | `Work` | has a job to give | |
//! | `Wait` | has more to read, and can't yet | a job or a checkpoint is done, the tracker answers, or its time comes |
//! | `Starved` | may not yet hold what its next job would make it hold | another lane lets go |
//! | `Idle` | has read all that its source is known to hold | the source grows, or an unfinished record is overdue |
//! | `Done` | will give no more jobs in this run | |
//!
//! # Invariants
//!
//! - The jobs that have not reported their outcome all read one generation, in order. Any other job is out alone.
//! - A cursor runs ahead of the ledger. It goes back only when a job stops short, which voids the jobs after that one.
//! - A generation is not read until a saved checkpoint has its id, so a restart gives its records the same ids.
//! - Each byte that vanishes unread is reported once.

mod files;
pub(super) mod resting;
mod spooled;

use super::carrying::Permit;
use crate::base::acknowledgements::Watermark;
use crate::base::clock::{Now, SECOND, Tick, earliest};
use crate::input::files::generation::Generation;
use crate::input::pipe::Block;
use crate::output::feed::Order;
use crate::record::framing::plan::{Flush, PART_TIMEOUT};
use crate::record::origin::Origin;
use crate::runtime::catalog::Catalog;
use crate::runtime::job::{Delivered, Goal, OrderedState, QuietState, ScanOutcome, Task, Turn, Work};
use crate::runtime::turnstile::Turnstile;
use lograil_kernel::ledger::{AtFlush, Bookmark, Entry, GenerationId, Ledger, Position};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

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
    pub(in crate::runtime) catalog: &'a mut Catalog,
    pub(in crate::runtime) now: Now,
    pub(in crate::runtime) ending: Option<Ending>,
    /// Generations with a later serial number are not in a saved checkpoint yet.
    pub(in crate::runtime) stored_serial: u64,
    pub(in crate::runtime) chunk_len: usize,
    pub(in crate::runtime) permit: Permit,
}

pub(in crate::runtime) enum LaneTurn {
    Work(Work, Turn),
    /// It waits until this time, or until something happens to it or to its source.
    Wait(Option<Tick>),
    /// It waits in the same way, and has read all that the source is known to hold.
    Idle(Option<Tick>),
    Starved,
    Done,
}

/// Where a lane stands in one generation.
struct Cursor {
    generation: GenerationId,
    origin: Arc<Origin>,
    /// What is known of the generation, if it is a file's.
    file: Option<Arc<Generation>>,
    /// The tracker has forgotten the generation, and the lane keeps it only while it is busy with it.
    is_forgotten: bool,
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
            file: None,
            is_forgotten: false,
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

    fn file(&self) -> &Arc<Generation> {
        self.file.as_ref().expect("it is the cursor of a file")
    }

    fn has_unread(&self) -> bool {
        let generation = self.file();
        !generation.is_gone() && self.next < generation.length.unwrap_or(u64::MAX).min(self.end)
    }
}

/// Where a lane stands, as far as that decides whether it can be a leg of another's next job.
pub(in crate::runtime) struct Place<'a> {
    next: Option<Position>,
    last_job: u64,
    /// Its ordered state, if no job is at work on that.
    at_rest: Option<StateAtRest<'a>>,
}

#[derive(Clone, Copy)]
enum StateAtRest<'a> {
    Whole(&'a Turnstile<OrderedState>),
    Quiet(&'a QuietState),
}

impl StateAtRest<'_> {
    fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Whole(own), Self::Whole(other)) => own.between_turns().is_like(&other.between_turns()),
            (Self::Quiet(own), Self::Quiet(other)) => own == other,
            (Self::Whole(whole), Self::Quiet(quiet)) | (Self::Quiet(quiet), Self::Whole(whole)) => {
                whole.between_turns().to_quiet().as_ref() == Some(quiet)
            }
        }
    }
}

impl Place<'_> {
    /// Lanes that have parted come together again when both are at rest at one offset.
    pub(in crate::runtime) fn is_same_as(&self, other: &Self) -> bool {
        let have_like_states = || self.at_rest.zip(other.at_rest).is_some_and(|(own, other)| own.is_like(other));
        self.next == other.next && (self.last_job == other.last_job || have_like_states())
    }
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
    /// Names its last job. Lanes that were legs of the same last job have equal ordered states.
    last_job: u64,
    /// The number of the request whose answer it waits for, before it reads its files again.
    asked: u64,
    /// When it asked the tracker for a last look before a flush, if it has given no job since.
    asked_at: Option<Tick>,
    /// The tracker has caught its source in mid-rotation.
    is_unsteady: bool,
    /// The tracker has forgotten its source.
    is_forgotten: bool,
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
            // The rest of a record may be in a file that the tracker has not looked at yet.
            (Some(due), None) if self.is_of_files() => {
                let (flush, due) =
                    if self.must_let_go(inputs) { (Flush::Joins, Tick::MIN) } else { (Flush::Overdue, due) };
                if due <= now
                    && (self.is_unsteady || !self.has_had_last_look(self.cursors.len().wrapping_sub(1), due, inputs))
                {
                    return LaneTurn::Wait(None);
                }
                (due <= now).then_some(flush)
            }
            (Some(due), None) => (due <= now).then_some(Flush::Overdue),
        };
        match (flush, self.last_read.clone()) {
            (Some(flush), Some((start, origin, written))) => {
                self.issue(Task::Flush(flush, None), start, origin, written)
            }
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
            None if !*is_open && cursor.open_line && self.unscanned == 0 => Task::Flush(Flush::Line, None),
            None => return None,
        };
        let origin = cursor.origin.clone();
        Some(self.issue(task, start, origin, inputs.now.wall))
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
        self.asked_at = None;
        let turn = Turn { ordered: self.ordered.clone(), number: self.turns - 1, epoch: self.epoch };
        LaneTurn::Work(Work { task, start, origin, written }, turn)
    }

    pub(in crate::runtime) fn note_job(&mut self, job: u64) {
        self.last_job = job;
    }

    /// `asked` is the number of the request by which the tracker was told why the job stopped short, if it was.
    pub(in crate::runtime) fn handle_scanned(
        &mut self,
        sequence: u64,
        outcome: &ScanOutcome,
        asked: Option<u64>,
        now: Now,
    ) {
        self.unscanned = self.unscanned.checked_sub(1).expect("each outcome is that of a job which was given");
        self.reading = self.reading.filter(|_| self.unscanned > 0);
        self.asked = asked.unwrap_or(self.asked);
        let (&ScanOutcome::Read { generation, .. } | &ScanOutcome::Located { generation, .. }) = outcome else {
            return;
        };
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.generation == generation);
        match (outcome, cursor) {
            (ScanOutcome::Read { range, unfinished, stop, .. }, cursor) => {
                if let Some(cursor) = cursor {
                    cursor.open_line = unfinished.line;
                    cursor.is_object = unfinished.is_object;
                    cursor.next = if stop.is_some() { range.end } else { cursor.next };
                }
                self.epoch += u64::from(stop.is_some());
                self.joins_due = unfinished.due;
                self.ledger.record(Entry {
                    ticket: sequence,
                    generation,
                    range: range.clone(),
                    holds: unfinished.holds.clone(),
                });
                if let Some(spool) = self.spool.as_mut().filter(|_| stop.is_some()) {
                    spool.retry_at = now.tick + SECOND;
                }
            }
            (ScanOutcome::Located { range: Ok(range), .. }, Some(cursor)) => {
                cursor.goal = None;
                cursor.next = range.start;
                cursor.end = range.end;
                self.ledger.open(generation, Bookmark::at(range.start));
            }
            (ScanOutcome::Located { .. } | ScanOutcome::Void, _) => {}
        }
    }

    pub(in crate::runtime) fn is_of_files(&self) -> bool {
        self.pipe.is_none() && self.spool.is_none()
    }

    /// The request whose answer it is waiting for, if it has made any.
    pub(in crate::runtime) fn asked(&self) -> u64 {
        self.asked
    }

    pub(in crate::runtime) fn place(&self) -> Place<'_> {
        let unread = match &self.spool {
            Some(spool) => spool.first_unread(&self.cursors),
            None => self.cursors.iter().find(|cursor| cursor.file.is_none() || cursor.has_unread()),
        };
        Place {
            next: unread.map(|cursor| Position { generation: cursor.generation, offset: cursor.next }),
            last_job: self.last_job,
            at_rest: (self.unscanned == 0).then_some(StateAtRest::Whole(&self.ordered)),
        }
    }

    /// Frees the decoder of a compressed file that it has read to the end.
    pub(in crate::runtime) fn drop_decoder(&self) {
        if self.unscanned == 0 {
            self.ordered.between_turns().decoder = None;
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

    /// Whether a job or an unfinished record is still to be settled.
    fn is_busy(&self) -> bool {
        self.unscanned > 0 || self.joins_due.is_some() || !self.ledger.is_settled()
    }

    /// Whether its source is forgotten, and nothing is left of it to deliver.
    pub(in crate::runtime) fn is_spent(&self) -> bool {
        self.is_forgotten && self.cursors.is_empty() && !self.is_busy()
    }

    /// Whether it holds bytes of a pipe, which no later run can read again.
    pub(in crate::runtime) fn holds_pipe_data(&self) -> bool {
        self.pipe.as_ref().is_some_and(|(blocks, _)| !blocks.is_empty() || self.cursors[0].open_line || self.is_busy())
    }
}

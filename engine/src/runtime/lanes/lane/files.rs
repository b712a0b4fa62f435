//! A lane that reads the generations of a log.

use super::{Cursor, Lane, LaneInputs, LaneTurn, LastLine, Opening, SKIPPED};
use crate::base::clock::{MILLISECOND, SECOND, Tick, earliest};
use crate::base::compression::coding::Coding;
use crate::base::output_state::Loss;
use crate::input::files::generation::{Generation, Presence};
use crate::input::files::news::{SourceView, TrackerRequest};
use crate::record::framing::plan::{Flush, PART_TIMEOUT};
use crate::runtime::catalog::Reachability;
use crate::runtime::job::Task;
use lograil_kernel::ledger::{GenerationId, Position};

/// How long newer records wait for the end of an old file's last line.
const LINE_GRACE: i64 = SECOND;
/// How long a live file that ends in a whole JSON object must be quiet before that is taken without its newline.
const OBJECT_GRACE: i64 = 3 * SECOND;
/// How long a pod's records wait for its metadata, and how often they look whether that has come.
const METADATA_PATIENCE: i64 = 5 * SECOND;
const METADATA_POLL: i64 = 20 * MILLISECOND;
/// Decoding is done in turn, so a third scanner would only wait.
const CODED_JOBS: usize = 2;

impl Lane {
    /// Gives the lane a cursor for each of its source's generations. A source with no `view` is forgotten.
    pub(in crate::runtime) fn sync(
        &mut self,
        view: Option<&SourceView>,
        mut opening: impl FnMut(&Generation) -> Opening,
    ) {
        self.is_unsteady = view.is_some_and(|view| view.is_unsteady);
        self.is_forgotten = view.is_none();
        let mut count = 0;
        for generation in view.iter().flat_map(|view| &view.generations) {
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
                self.cursors.reserve_exact(1);
                self.cursors.insert(count, cursor);
            }
            self.cursors[count].file = Some(generation.clone());
            count += 1;
        }
        self.cursors[count..].iter_mut().for_each(|cursor| cursor.is_forgotten = true);
        self.cursors.rotate_left(count);
    }

    /// Gives the losses that have not been reported, each once. It then lets go of what the tracker has forgotten.
    pub(in crate::runtime) fn poll_losses(&mut self) -> Vec<Loss> {
        let settled = |cursor: &&mut Cursor| {
            !cursor.loss_reported && cursor.next != SKIPPED && self.reading != Some(cursor.generation)
        };
        let losses = self.cursors.iter_mut().filter(settled).filter_map(|cursor| {
            let generation = cursor.file.as_ref()?;
            let delivered = &self.ledger.committed(cursor.generation)?.delivered;
            let readable = if generation.is_gone() { 0 } else { generation.length? };
            let missing = readable.max(cursor.next).max(cursor.loss_reported_to)..generation.observed.min(cursor.end);
            let bytes = delivered.count_missing(missing.clone());
            let perhaps_more = generation.may_have_lost_more();
            cursor.loss_reported_to = if bytes > 0 { missing.end } else { cursor.loss_reported_to };
            cursor.loss_reported = generation.is_gone();
            (bytes > 0 || perhaps_more).then(|| Loss { path: generation.path.to_path_buf(), bytes, perhaps_more })
        });
        let losses = losses.collect();
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.loss_reported) {
            cursor.loss_reported = cursor.file().is_gone();
        }
        let is_spent =
            |cursor: &mut Cursor| cursor.is_forgotten && !cursor.open_line && self.reading != Some(cursor.generation);
        self.cursors.extract_if(.., is_spent).for_each(|cursor| self.ledger.close(cursor.generation));
        losses
    }

    /// Gives `None` if no generation has anything to give for now.
    pub(super) fn next_in_files(&mut self, inputs: &mut LaneInputs<'_>, wake: &mut Option<Tick>) -> Option<LaneTurn> {
        let now = inputs.now.tick;
        let read_until = inputs.ending.map(|ending| ending.read_until).filter(|&until| until < Tick::MAX);
        let is_answered = inputs.catalog.has_answered(self.asked);
        let is_reachable = inputs.catalog.reachability() == Reachability::Answers;
        self.cut_short = false;
        for index in 0..self.cursors.len() {
            let cursor = &self.cursors[index];
            let (generation, has_unread) = (cursor.file(), cursor.has_unread());
            let is_missing = matches!(generation.presence, Presence::Missing { .. });
            let is_unknown = is_missing || !is_reachable;
            if (has_unread || (is_unknown && cursor.open_line)) && read_until.is_some_and(|until| until <= now) {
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
            let is_crowded = generation.content.coding != Coding::PLAIN && self.unscanned >= CODED_JOBS;
            let is_held_up = is_unknown || !is_answered || generation.serial > inputs.stored_serial || self.is_unsteady;
            if is_held_up || (self.unscanned > 0 && (!is_reading || !has_unread || is_crowded)) {
                return Some(LaneTurn::Wait(read_until.filter(|&until| until > now)));
            }
            // A stop that no run follows must not leave the records unread for the sake of their metadata.
            let is_last_chance = read_until.is_some() && inputs.ending.is_some_and(|ending| !ending.resumable);
            if has_unread && !is_last_chance && cursor.origin.is_awaited(now, METADATA_PATIENCE) {
                return Some(LaneTurn::Wait(Some(now + METADATA_POLL)));
            }
            if has_unread {
                return Some(self.read(index, inputs));
            }
            let is_waited_for = self.cursors[index + 1..].iter().any(Cursor::has_unread);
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
                return Some(self.flush_line(index, whole_at, inputs));
            }
            if is_waited_for && read_until.is_none_or(|until| until > now) {
                return Some(LaneTurn::Wait(earliest(Some(whole_at), read_until)));
            }
            *wake = earliest(*wake, Some(whole_at));
        }
        None
    }

    fn flush_line(&mut self, index: usize, whole_at: Tick, inputs: &mut LaneInputs<'_>) -> LaneTurn {
        if whole_at > Tick::MIN && !self.has_had_last_look(index, whole_at, inputs) {
            return LaneTurn::Wait(None);
        }
        let cursor = &self.cursors[index];
        let generation = cursor.file();
        let start = Position { generation: generation.id, offset: cursor.next };
        let flush = if cursor.next < generation.observed.min(cursor.end) { Flush::TornLine } else { Flush::Line };
        self.issue(Task::Flush(flush, Some(generation.clone())), start, cursor.origin.clone(), generation.modified)
    }

    /// Whether the tracker has looked at a cursor's file since `due`, and told what it found. If it was not asked to,
    /// this asks it. It may not have heard of the last writes by itself, as it does not while the run is ending.
    pub(super) fn has_had_last_look(&mut self, index: usize, due: Tick, inputs: &mut LaneInputs<'_>) -> bool {
        if let Some(cursor) = self.cursors.get(index).filter(|_| self.asked_at.is_none_or(|asked_at| asked_at < due)) {
            self.asked = inputs.catalog.ask(TrackerRequest::Refresh(cursor.generation));
            self.asked_at = Some(inputs.now.tick);
        }
        inputs.catalog.has_answered(self.asked)
    }

    /// Whether to send the records that it is joining before their time. That is when their memory is wanted, and
    /// their file has been quiet for as long as they would wait for it.
    pub(super) fn must_let_go(&self, inputs: &LaneInputs<'_>) -> bool {
        let is_quiet = |cursor: &Cursor| cursor.file().changed + PART_TIMEOUT <= inputs.now.tick;
        inputs.permit.is_joining_too_much && self.cursors.iter().all(is_quiet)
    }

    fn read(&mut self, index: usize, inputs: &LaneInputs<'_>) -> LaneTurn {
        let cursor = &mut self.cursors[index];
        let (generation, origin) = (cursor.file().clone(), cursor.origin.clone());
        let (start, written) = (Position { generation: generation.id, offset: cursor.next }, generation.modified);
        let end = generation.length.unwrap_or(u64::MAX).min(cursor.end);
        let task = match cursor.goal {
            Some(goal) => Task::Locate { generation, goal },
            None if !inputs.permit.allows(generation.content.coding, end - cursor.next) => return LaneTurn::Starved,
            None => {
                let (len, delivered) = cursor.advance(&self.ledger, end, inputs.chunk_len);
                Task::Read { generation, len, delivered }
            }
        };
        self.issue(task, start, origin, written)
    }

    /// Up to where it has delivered a generation. That is `u64::MAX` if it wants no more of it.
    pub(in crate::runtime) fn delivered_to(&self, generation: GenerationId) -> u64 {
        let cursor = self.cursors.iter().find(|cursor| cursor.generation == generation);
        let position = self.ledger.committed(generation).map_or(0, |bookmark| bookmark.position);
        if cursor.is_some_and(|cursor| position >= cursor.end) { u64::MAX } else { position }
    }

    /// How many bytes of its files it has yet to deliver.
    pub(in crate::runtime) fn file_bytes_behind(&self) -> u64 {
        let followed =
            self.cursors.iter().flat_map(|cursor| &cursor.file).filter(|generation| generation.is_followed());
        followed.map(|generation| self.standing(generation.id, generation.size()).1).sum()
    }

    /// Whether it has read undelivered records from a file that the next run won't find.
    pub(in crate::runtime) fn holds_vanished_data(&self) -> bool {
        let is_named = |id| {
            self.cursors
                .iter()
                .flat_map(|cursor| &cursor.file)
                .any(|known| known.id == id && known.presence == Presence::Named)
        };
        !self.ledger.outstanding_generations().all(is_named)
    }
}

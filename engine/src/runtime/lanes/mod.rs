//! All the lanes of one output, and whose turn it is.
//!
//! Invariant: every job, and every control, takes the next sequence number and a lease, in that order. So the encoder
//! finds no gaps, and the job that it waits for never waits for memory.

mod carrying;
pub(super) mod lane;
pub(super) mod sharing;

use super::job::{Control, Job, Leg, ScanOutcome, Turn, Work};
use super::live::LiveOutput;
use super::plan::Plan;
use super::plan::output::Sharing;
use crate::base::acknowledgements::{SourceId, Ticket, Watermark};
use crate::base::clock::{MILLISECOND, Now, Tick, earliest};
use crate::input::files::generation::Generation;
use crate::output::feed::Order;
use crate::output::kind::Holding;
use crate::query::{EndOfInput, Pace};
use carrying::Carrying;
use lane::resting::RestingLane;
use lane::{Ending, Lane, LaneInputs, LaneTurn, Place};
use lograil_kernel::ledger::{Bookmark, GenerationId};
use sharing::JobInputs;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

const TICK_INTERVAL: i64 = 250 * MILLISECOND;

/// It only moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OutputPhase {
    Reading,
    /// Its encoder has been told of the end, and owes a last payload.
    EndSent,
    /// It has finished, or was abandoned.
    Closed,
}

pub(super) struct OutputLanes {
    output: Arc<LiveOutput>,
    phase: OutputPhase,
    /// How to treat what is left, once the run is coming to its end.
    ending: Option<Ending>,
    /// A source has a lane in one of these two.
    active: BTreeMap<SourceId, Lane>,
    resting: HashMap<SourceId, RestingLane>,
    /// How many bytes of files all of those have yet to deliver.
    file_bytes_behind: u64,
    carrying: Carrying,
    /// These lanes may have work.
    ready: BTreeSet<SourceId>,
    /// These lanes have more to read than they can right now.
    waiting: BTreeSet<SourceId>,
    /// The waiting lanes that wait for the tracker, each after the number of its request.
    asking: BTreeSet<(u64, SourceId)>,
    /// The number of the last request that the tracker has answered.
    answered: u64,
    /// These lanes have jobs that are not acknowledged.
    outstanding: BTreeSet<SourceId>,
    /// These lanes have not reached the end of the run, once that is coming.
    unfinished: BTreeSet<SourceId>,
    timers: BTreeSet<(Tick, SourceId)>,
    /// It reads one source after another, as `cat` does. Otherwise they take turns, a chunk each.
    is_sequential: bool,
    /// The records of a window are acknowledged only with it, so another run can make it again.
    can_remake_windows: bool,
    last_served: Option<SourceId>,
    next_sequence: u64,
    /// How many jobs have not been acknowledged.
    unanswered: usize,
    /// How far it has come in the records of those jobs, if it sorts or has windows. Later entries have earlier times.
    watermarks: Vec<Watermark>,
    owes_end_of_backlog: bool,
    /// The jobs before this sequence number have been followed by a release.
    released_until: u64,
    /// It is `None` while a tick is owed, and if the output takes none.
    next_tick: Option<Tick>,
    /// Since when it has had to wait for another output although it was short of work.
    hungry_since: Option<Tick>,
}

impl OutputLanes {
    pub(super) fn new(output: Arc<LiveOutput>, plan: &Plan) -> Self {
        Self {
            owes_end_of_backlog: plan.follow && output.plan.order == Order::ByTime,
            carrying: Carrying::new(output.state.pool.budget().limit_for_carrying()),
            output,
            phase: OutputPhase::Reading,
            ending: None,
            active: BTreeMap::new(),
            resting: HashMap::new(),
            file_bytes_behind: 0,
            asking: BTreeSet::new(),
            answered: 0,
            outstanding: BTreeSet::new(),
            hungry_since: None,
            ready: BTreeSet::new(),
            waiting: BTreeSet::new(),
            unfinished: BTreeSet::new(),
            timers: BTreeSet::new(),
            is_sequential: !plan.follow,
            can_remake_windows: plan.state_dir.is_some(),
            last_served: None,
            next_sequence: 0,
            unanswered: 0,
            watermarks: Vec::new(),
            next_tick: None,
            released_until: 0,
        }
    }

    pub(super) fn output(&self) -> &Arc<LiveOutput> {
        &self.output
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// The lane of a pipe or a spool, or of a file that is not quiet.
    pub(super) fn active_lane(&self, source: SourceId) -> Option<&Lane> {
        self.active.get(&source)
    }

    /// The lanes that may hold anything undelivered.
    pub(super) fn active_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.active.values()
    }

    /// The lanes of spools, whose sources come last.
    fn spool_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.active.range(SourceId::of_spool(0)..).map(|(_, lane)| lane)
    }

    /// Makes a lane for `source`, unless there is one.
    pub(super) fn add_lane(&mut self, source: SourceId, new: impl FnOnce() -> Lane) {
        if !self.resting.contains_key(&source) {
            self.active.entry(source).or_insert_with(new);
        }
    }

    /// Changes a lane, which may then have work. There is none for a source that was forgotten.
    pub(super) fn change_lane<T>(&mut self, source: SourceId, change: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        let result = self.with_lane(source, change);
        self.wake(source);
        result
    }

    /// Every use of a lane goes through here, which lets it rest or drops it as soon as it can.
    fn with_lane<T>(&mut self, source: SourceId, use_lane: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.active.extend(self.resting.remove(&source).map(|resting| (source, resting.into())));
        let lane = self.active.get_mut(&source)?;
        self.file_bytes_behind -= lane.file_bytes_behind();
        let result = use_lane(lane);
        self.file_bytes_behind += lane.file_bytes_behind();
        if lane.oldest_outstanding().is_some() {
            self.outstanding.insert(source);
        } else {
            self.outstanding.remove(&source);
        }
        if lane.is_spent() {
            self.active.remove(&source);
            self.carrying.release_decoder(source);
            for set in [&mut self.ready, &mut self.waiting, &mut self.unfinished] {
                set.remove(&source);
            }
        } else if let Some(resting) = lane.to_resting(|request| request <= self.answered) {
            self.active.remove(&source);
            self.resting.insert(source, resting);
        }
        Some(result)
    }

    fn wake(&mut self, source: SourceId) {
        if self.active.contains_key(&source) || self.resting.contains_key(&source) {
            self.ready.insert(source);
            self.unfinished.extend(self.ending.map(|_| source));
        }
    }

    pub(super) fn wake_waiting(&mut self) {
        self.ready.extend(&self.waiting);
    }

    /// The tracker has answered the requests up to this one.
    pub(super) fn handle_answers(&mut self, answered: u64) {
        self.answered = answered;
        while let Some(&(_, source)) = self.asking.first().filter(|(request, _)| *request <= answered) {
            self.asking.pop_first();
            self.wake(source);
        }
    }

    /// A lane that rests and has nothing to read is done, however the run ends.
    pub(super) fn end(&mut self, ending: Ending) {
        self.ending = Some(ending);
        self.ready.extend(self.active.keys().chain(&self.waiting).chain(&self.unfinished));
        self.ready
            .extend(self.timers.iter().map(|(_, source)| source).filter(|source| self.resting.contains_key(source)));
        self.unfinished.extend(&self.ready);
    }

    pub(super) fn handle_scanned(&mut self, ticket: Ticket, outcome: &ScanOutcome, asked: Option<u64>, now: Now) {
        self.carrying.note_outcome(ticket.source, outcome);
        self.change_lane(ticket.source, |lane| lane.handle_scanned(ticket.sequence, outcome, asked, now));
    }

    pub(super) fn acknowledge(&mut self, tickets: &[Ticket], watermark: Option<Watermark>) {
        self.unanswered = self.unanswered.checked_sub(tickets.len()).expect("a job is acknowledged once");
        for of_source in tickets.chunk_by(|one, other| one.source == other.source) {
            self.with_lane(of_source[0].source, |lane| {
                of_source.iter().for_each(|ticket| lane.acknowledge(ticket.sequence))
            });
        }
        if let Some(watermark) = watermark {
            // An entry stays while it says more than the new one, about a job that may still be read again.
            let oldest = self.outstanding.iter().filter_map(|source| self.active[source].oldest_outstanding()).min();
            self.watermarks
                .retain(|earlier| earlier.time > watermark.time && earlier.sequence >= oldest.unwrap_or(u64::MAX));
            self.watermarks.push(watermark);
        }
    }

    /// The sources whose bookmarks a new watermark may change.
    pub(super) fn outstanding(&self) -> &BTreeSet<SourceId> {
        &self.outstanding
    }

    /// What to store of one generation of a file.
    pub(super) fn bookmark(&self, source: SourceId, generation: GenerationId) -> Option<Bookmark> {
        match self.active.get(&source) {
            Some(lane) => lane.bookmark(generation, &self.watermarks, self.output.plan.order),
            None => self.resting.get(&source)?.position_in(generation).map(Bookmark::at),
        }
    }

    /// Up to where it has delivered one generation of a file.
    pub(super) fn position(&self, source: SourceId, generation: &Generation) -> Option<u64> {
        match self.active.get(&source) {
            Some(lane) => Some(lane.standing(generation.id, generation.size()).0),
            None => Some(self.resting.get(&source)?.position_in(generation.id)?.min(generation.size())),
        }
    }

    /// How many bytes of its files and spools it has yet to deliver.
    pub(super) fn bytes_behind(&self) -> u64 {
        self.file_bytes_behind + self.spool_lanes().map(Lane::spooled_bytes_behind).sum::<u64>()
    }

    /// What to store of each segment of each spool.
    pub(super) fn segment_bookmarks(&self) -> impl Iterator<Item = (GenerationId, Bookmark)> {
        self.spool_lanes().flat_map(|lane| lane.segment_bookmarks(&self.watermarks, self.output.plan.order))
    }

    /// Wakes the lanes whose time has come.
    pub(super) fn handle_timeout(&mut self, now: Tick) {
        self.next_tick.take_if(|due| *due <= now);
        self.carrying.handle_timeout(now);
        while let Some(&(_, source)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            self.wake(source);
        }
    }

    pub(super) fn deadline(&self, now: Tick) -> Option<Tick> {
        let end_of_patience = self.hungry_since.map(|since| since + sharing::PATIENCE).filter(|&end| end > now);
        [self.timers.first().map(|(due, _)| *due), self.carrying.deadline(), end_of_patience]
            .into_iter()
            .fold(self.next_tick, earliest)
    }

    /// No more jobs will come.
    pub(super) fn has_read_everything(&self) -> bool {
        match self.phase {
            OutputPhase::Reading => {
                !self.output.plan.has_last_payload && self.ending.is_some() && self.unfinished.is_empty()
            }
            OutputPhase::EndSent | OutputPhase::Closed => true,
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        match self.phase {
            OutputPhase::Reading => self.has_read_everything() && self.unanswered == 0,
            OutputPhase::EndSent => false,
            OutputPhase::Closed => true,
        }
    }

    pub(super) fn awaits_answers(&self) -> bool {
        self.unanswered > 0 && !self.is_closed()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.phase == OutputPhase::Closed
    }

    pub(super) fn close(&mut self) {
        // Blocks that it held would keep a pipe from the other outputs.
        self.active.values_mut().for_each(Lane::drop_blocks);
        self.phase = OutputPhase::Closed;
    }

    /// Lets go of what its lanes carry from chunk to chunk, at the end of the run, so that it is counted.
    pub(super) fn drop_unfinished(&mut self) {
        self.active.values_mut().for_each(Lane::drop_unfinished);
    }

    fn poll_tick(&mut self, now: Now) -> Option<Job> {
        ((self.output.plan.takes_ticks || self.output.owes_hints()) && self.next_tick.is_none()).then(|| {
            self.next_tick = Some(now.tick + TICK_INTERVAL);
            let behind = self.ready.union(&self.waiting).copied().collect();
            self.control(Control::Tick { behind, now })
        })
    }

    /// Follows the polling of every lane that was ready.
    fn poll_end_of_backlog(&mut self) -> Option<Job> {
        (self.waiting.is_empty() && std::mem::take(&mut self.owes_end_of_backlog))
            .then(|| self.control(Control::EndOfBacklog))
    }

    /// Has the encoder let go of what it holds, if a spool waits for that. It too follows the polling of every lane.
    fn poll_release(&mut self) -> Option<Job> {
        let plan = &self.output.plan;
        let holds_back = |lane: &Lane| match (plan.needs.holding, plan.order) {
            _ if plan.pace() == Pace::AtTheEnd => lane.holds_up_spool(),
            _ if plan.empties_spools_early => false,
            (Holding::UntilReleased, _) => lane.holds_up_spool(),
            // Its backlog is then sorted in several runs, since no more of that could come.
            (_, Order::ByTime) => self.is_sequential && lane.crowds_spool(),
            (Holding::Briefly, _) if plan.delays.linger > plan.delays.first_linger => {
                plan.pace() < Pace::InOrder && lane.holds_up_spool()
            }
            _ => false,
        };
        let is_due =
            |lane: &Lane| lane.oldest_outstanding().is_some_and(|job| job >= self.released_until) && holds_back(lane);
        let is_due = self.spool_lanes().any(is_due);
        is_due.then(|| {
            self.released_until = self.next_sequence;
            self.control(Control::Release)
        })
    }

    fn place(&self, source: SourceId) -> Option<Place<'_>> {
        self.active.get(&source).map(Lane::place).or_else(|| self.resting.get(&source).map(RestingLane::place))
    }

    fn chunk_len(&self) -> usize {
        self.output.chunk_len().min(self.carrying.longest_chunk())
    }

    /// Gives the next work of a lane that is ready. [`Self::leg`] must follow if there is any.
    fn poll_lane(&mut self, source: SourceId, chunk_len: usize, inputs: &mut JobInputs<'_>) -> Option<(Work, Turn)> {
        let JobInputs { stored_serial, has_last_look, now, .. } = *inputs;
        let (ending, permit) = (self.ending, self.carrying.permit(source));
        self.last_served = Some(source);
        self.waiting.remove(&source);
        let polled = self.with_lane(source, |lane| {
            // The lane of a file goes on as before until the tracker has told what was there at the end.
            let ending = ending.filter(|_| has_last_look || !lane.is_of_files());
            let turn =
                lane.poll(&mut LaneInputs { catalog: inputs.catalog, now, ending, stored_serial, chunk_len, permit });
            (turn, lane.asked())
        });
        let (turn, asked) = polled.expect("a lane that is removed is not ready");
        if matches!(turn, LaneTurn::Idle(_) | LaneTurn::Done) && self.carrying.release_decoder(source) {
            self.with_lane(source, |lane| lane.drop_decoder());
        }
        let timer = match turn {
            LaneTurn::Work(work, turn) => {
                self.carrying.note_job(source, &work.task, now.tick);
                return Some((work, turn));
            }
            LaneTurn::Wait(timer) => {
                self.waiting.insert(source);
                self.asking.extend((asked > self.answered).then_some((asked, source)));
                timer
            }
            LaneTurn::Starved => {
                self.waiting.insert(source);
                self.carrying.note_starved(source);
                ending.map(|ending| ending.read_until).filter(|&until| until > now.tick)
            }
            LaneTurn::Idle(timer) => timer,
            LaneTurn::Done => {
                self.unfinished.remove(&source);
                None
            }
        };
        self.ready.remove(&source);
        self.timers.extend(timer.filter(|&due| due < Tick::MAX).map(|due| (due, source)));
        None
    }

    /// Its leg of the job with the number `job`. `before` is what the leg before it in that job shares.
    fn leg(&mut self, source: SourceId, turn: Turn, job: u64, before: Option<Sharing>, inputs: &JobInputs<'_>) -> Leg {
        self.with_lane(source, |lane| lane.note_job(job));
        self.unanswered += 1;
        let ticket = Ticket { source, sequence: self.take_sequence(), issued: inputs.now.tick };
        let (pool, bytes) = (&self.output.state.pool, self.output.job_memory());
        let lease =
            if before == Some(self.output.plan.sharing) { pool.reserve_shared(bytes) } else { pool.reserve(bytes) };
        Leg { output: self.output.plan.index, ticket, lease, turn }
    }

    /// Tells the encoder of the end, if it has a last payload to give and all lanes are done. Call this only when no
    /// more files will be found.
    pub(super) fn poll_end(&mut self) -> Option<Job> {
        let is_due = self.output.plan.has_last_payload && self.unfinished.is_empty() && self.can_take_job();
        let Ending { resumable, has_successor, is_interrupted, .. } = self.ending.filter(|_| is_due)?;
        self.phase = OutputPhase::EndSent;
        let cannot_be_read_again = |lane: &Lane| {
            lane.is_pipe() || (!has_successor && (lane.holds_spooled_memory() || lane.holds_vanished_data()))
        };
        let is_resumable = resumable && self.can_remake_windows && !self.active.values().any(cannot_be_read_again);
        Some(self.control(Control::End(EndOfInput { is_resumable, has_successor, is_interrupted })))
    }

    fn can_take_job(&self) -> bool {
        self.phase == OutputPhase::Reading && self.output.state.pool.has_room()
    }

    /// Whether it is this source's turn, or could be.
    fn may_read(&self, source: SourceId) -> bool {
        let is_its_turn = !self.is_sequential || self.unfinished.first() == Some(&source);
        self.phase == OutputPhase::Reading && self.ready.contains(&source) && is_its_turn
    }

    fn next_ready(&mut self) -> Option<SourceId> {
        while let Some(source) = self.carrying.poll_starved() {
            if self.waiting.contains(&source) {
                self.wake(source);
                if !self.is_sequential {
                    return Some(source);
                }
            }
        }
        if self.is_sequential {
            return self.unfinished.first().filter(|first| self.ready.contains(first)).copied();
        }
        let after_last =
            self.last_served.and_then(|last| self.ready.range((Bound::Excluded(last), Bound::Unbounded)).next());
        after_last.or(self.ready.first()).copied()
    }

    fn control(&mut self, control: Control) -> Job {
        let sequence = self.take_sequence();
        Job::Control { output: self.output.plan.index, sequence, control, lease: self.output.state.pool.reserve(0) }
    }

    fn take_sequence(&mut self) -> u64 {
        self.next_sequence += 1;
        self.next_sequence - 1
    }
}

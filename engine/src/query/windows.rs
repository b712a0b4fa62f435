//! Deciding when a time window is complete. A state machine: partial results and the time go in.
//!
//! A record that comes after its window has closed opens the window again, which makes a further row. So closing too
//! early loses nothing, and all the rules here only make it rare.

use super::QuerySettings;
use super::chain::Step;
use super::functions::unit_length;
use super::graph::{BuiltIn, Graph, Id, Op};
use super::groups::Groups;
use super::plan::{Action, Grouping};
use super::source_clock::{BatchTimes, SourceClock};
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{Now, SECOND, Tick};
use lograil_kernel::time::{DAY, MINUTE};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A source must be silent for the lateness, and at least this long, to count as idle.
const SHORTEST_SILENCE: i64 = SECOND;
/// A window stays open this long after its last record, or for the lateness if that is less.
const SETTLING: i64 = SECOND;
/// For this long after a record that was not ahead of the machine's clock, no faster clock is believed.
const TRUST_IN_OWN_CLOCK: i64 = 10 * MINUTE;
/// How many closed windows are remembered. Older ones are all taken to have been sent.
const REMEMBERED_WINDOWS: usize = 16_384;

#[derive(Clone, Copy)]
pub(super) struct Windowing {
    /// The key that is a window's start.
    pub(super) key: Id,
    width: i64,
    lateness: i64,
}

impl Windowing {
    /// `steps` start with the first that has state. Windows are sent one by one only if that gives the rows
    /// that the whole input would.
    pub(super) fn of(graph: &Graph, steps: &[Step], settings: &QuerySettings) -> Option<Self> {
        let (Step { action: Action::Aggregate(grouping), .. }, later) = steps.split_first()? else { return None };
        let is_log_time = |id: Id| graph[id].op == Op::BuiltIn(BuiltIn::Time);
        let width = |key: Id| match (&graph[key].op, &graph[key].inputs[..]) {
            (Op::Call("date_bin"), &[width, time, ref origin @ ..])
                if is_log_time(time) && origin.iter().all(|&origin| graph.constant(origin).is_some()) =>
            {
                graph.constant(width)?.nanoseconds()
            }
            (Op::Call("date_trunc"), &[unit, time]) if is_log_time(time) => unit_length(graph.constant(unit)?.text()?),
            _ => None,
        };
        let (key, width) = grouping.keys.iter().find_map(|&key| Some((key, width(key)?)))?;
        let needs_later_windows = later.iter().any(|step| match &step.action {
            Action::Sort { keys, .. } => keys[0].id != key || keys[0].descending,
            other => other.holds_rows(),
        });
        (!needs_later_windows).then_some(Self { key, width, lateness: settings.lateness })
    }

    fn end(self, start: i64) -> i64 {
        start.saturating_add(self.width)
    }

    /// The log time at which the window that starts at `start` may close.
    fn due(self, start: i64) -> i64 {
        self.end(start).saturating_add(self.lateness)
    }

    /// Whether an earlier run has sent the window, if it had sent those that end by `time`.
    pub(super) fn was_sent_by(self, start: i64, time: i64, wall: i64) -> bool {
        self.end(start) <= time || start >= absurd_from(wall)
    }
}

/// Windows from here on don't wait for their time, since that would hold the checkpoint for as long.
fn absurd_from(wall: i64) -> i64 {
    wall.saturating_add(DAY)
}

struct Window {
    groups: Groups,
    opened: Tick,
    last_record: Tick,
    /// It has had a row before.
    is_late: bool,
}

/// What became of the rows that were added to a window.
pub(super) struct Added {
    pub(super) is_late: bool,
    /// They will have been sent once a [`Closure`] reaches this.
    pub(super) sent_by: i64,
}

/// The windows that close together.
pub(super) struct Closure {
    /// Each window comes with its start, and the earliest is first.
    pub(super) windows: Vec<(i64, Groups)>,
    /// No window that ends by this time is left open, nor any whose time is absurd.
    pub(super) until: i64,
}

/// Whether the open windows take too much of the query's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    Ample,
    Short,
}

pub(crate) struct Windows {
    windowing: Windowing,
    /// The open windows, each under the time of its start.
    open: BTreeMap<i64, Window>,
    /// The starts of windows that were sent. All before `all_sent_until` count as such.
    sent: BTreeSet<i64>,
    all_sent_until: i64,
    sources: BTreeMap<SourceId, SourceClock>,
    /// Those of the sources before a reload.
    inherited: Vec<SourceClock>,
    /// When a record that was not ahead of the machine's clock was last written.
    last_on_time: i64,
    pub(super) memory: usize,
}

impl Windows {
    /// An earlier run has sent the windows up to `sent_until`.
    pub(super) fn new(windowing: Windowing, sent_until: i64) -> Self {
        Self {
            windowing,
            open: BTreeMap::new(),
            sent: BTreeSet::new(),
            all_sent_until: sent_until,
            sources: BTreeMap::new(),
            inherited: Vec::new(),
            last_on_time: i64::MIN,
            memory: 0,
        }
    }

    /// Goes on under a new plan of the same query.
    pub(super) fn reloaded(mut self, windowing: Windowing, grouping: &Arc<Grouping>) -> Self {
        self.open.values_mut().for_each(|window| window.groups.replan(grouping));
        let first_open = self.open.keys().next().copied().unwrap_or(i64::MAX);
        self.inherited.extend(std::mem::take(&mut self.sources).into_values());
        self.inherited.retain(|clock| clock.last >= first_open);
        Self { windowing, ..self }
    }

    /// Takes one batch's rows of one window.
    pub(super) fn add(&mut self, start: i64, mut groups: Groups, now: Now) -> Added {
        let mut opened = now.tick;
        if let Some(mut earlier) = self.open.remove(&start) {
            self.memory -= earlier.groups.memory();
            earlier.groups.merge(groups);
            (groups, opened) = (earlier.groups, earlier.opened);
        }
        self.memory += groups.memory();
        let is_late = start < self.all_sent_until || self.sent.contains(&start);
        self.open.insert(start, Window { groups, opened, last_record: now.tick, is_late });
        Added { is_late, sent_by: if start < absurd_from(now.wall) { self.windowing.end(start) } else { i64::MIN } }
    }

    /// Follows the rows of a batch.
    pub(super) fn advance(&mut self, source: SourceId, sighting: BatchTimes, now: Now) {
        if sighting.earliest <= sighting.written.saturating_add(self.windowing.lateness) {
            self.last_on_time = self.last_on_time.max(sighting.written);
        }
        self.sources.entry(source).or_default().advance(sighting, now);
    }

    /// Closes the earliest windows, as far as they are complete. `behind` are the sources that have more to read. If
    /// memory is short, windows don't wait for records that only might come.
    pub(super) fn close(&mut self, behind: &[SourceId], now: Now, memory: Memory) -> Option<Closure> {
        let is_short = memory == Memory::Short;
        let Windowing { width, lateness, .. } = self.windowing;
        let silence = lateness.max(SHORTEST_SILENCE);
        let clocks = || self.sources.values().chain(&self.inherited);
        if !is_short && clocks().any(|clock| clock.is_replaying(silence, now)) {
            return None;
        }
        let unread = behind.iter().map(|source| self.sources.get(source).map_or(i64::MIN, |clock| clock.last));
        let active = clocks().filter(|clock| !clock.is_idle(silence, now) && clock.is_live());
        let own_clock = (now.wall.saturating_sub(self.last_on_time) < TRUST_IN_OWN_CLOCK).then_some(now.wall);
        let frontier = unread.chain(active.map(|clock| clock.time(now))).chain(own_clock).min().unwrap_or(i64::MAX);
        // A quiet source holds no window but the one that it is in. It may be hours behind, and never write again.
        let span = width.saturating_add(lateness);
        let quiet: Vec<_> = clocks()
            .filter(|clock| clock.is_live() || !clock.is_idle(silence, now))
            .map(|clock| (clock.last, clock.time(now)))
            .filter(|(last, time)| time.saturating_sub(*last) < span)
            .collect();

        let is_complete = |start: i64, window: &Window| {
            let (due, unchanged_for) = (self.windowing.due(start), now.tick - window.last_record);
            let is_in_use = (!is_short && unchanged_for < lateness.min(SETTLING))
                || quiet.iter().any(|&(last, time)| start <= last && time < due);
            // A clock that stands still must not keep its window, and all later ones, open for ever.
            let is_overdue = now.tick - window.opened > span.saturating_add(silence);
            (due <= frontier && (!is_in_use || is_overdue)) || (window.is_late && unchanged_for >= silence)
        };
        let ordinary = self.open.range(..absurd_from(now.wall));
        let last_complete = ordinary.take_while(|(start, window)| is_complete(**start, window)).last();
        let last_start = last_complete.map(|(start, _)| *start);
        let absurd = self.open.range(absurd_from(now.wall)..).next().map(|(start, _)| *start);
        last_start.or(absurd)?;

        let mut closing = self.open.split_off(&absurd_from(now.wall));
        let staying = self.open.split_off(&last_start.map_or(i64::MIN, |start| start + 1));
        closing.append(&mut std::mem::replace(&mut self.open, staying));
        Some(self.closure(closing, last_start.map_or(i64::MIN, |start| self.windowing.end(start))))
    }

    /// Closes every window as it stands.
    pub(super) fn close_all(&mut self, now: Now) -> Closure {
        let last = self.open.range(..absurd_from(now.wall)).next_back();
        let until = last.map_or(i64::MIN, |(start, _)| self.windowing.end(*start));
        let closing = std::mem::take(&mut self.open);
        self.closure(closing, until)
    }

    fn closure(&mut self, closing: BTreeMap<i64, Window>, until: i64) -> Closure {
        self.memory -= closing.values().map(|window| window.groups.memory()).sum::<usize>();
        self.sent.extend(closing.keys());
        while self.sent.len() > REMEMBERED_WINDOWS
            && let Some(oldest) = self.sent.pop_first()
        {
            self.all_sent_until = self.all_sent_until.max(self.windowing.end(oldest).min(until));
        }
        Closure { windows: closing.into_iter().map(|(start, window)| (start, window.groups)).collect(), until }
    }
}

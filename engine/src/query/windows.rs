//! Deciding when a time window is complete. A state machine: partial results and the time go in.

use super::Surroundings;
use super::functions::unit_length;
use super::graph::{BuiltIn, Graph, Id, Op};
use super::groups::Groups;
use super::plan::{Action, Step};
use crate::clock::{Now, SECOND, Tick};
use crate::source::SourceId;
use std::collections::BTreeMap;

/// A source must be silent for the lateness, and at least this long, to count as idle.
const SHORTEST_SILENCE: i64 = SECOND;

#[derive(Clone, Copy)]
pub(super) struct Windowing {
    /// The key that is a window's start.
    pub(super) key: Id,
    pub(super) width: i64,
    lateness: i64,
}

impl Windowing {
    /// `steps` start with the first that has state. Windows are sent one by one only if that gives the rows
    /// that the whole input would.
    pub(super) fn of(graph: &Graph, steps: &[Step], surroundings: &Surroundings) -> Option<Self> {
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
            Action::Aggregate(_) => true,
            Action::Sort { keys, .. } => keys[0].id != key || keys[0].descending,
            _ => false,
        });
        (surroundings.follows && !needs_later_windows).then_some(Self { key, width, lateness: surroundings.lateness })
    }

    /// Whether a source that has reached `latest` is past the window that starts at `start`.
    pub(super) fn is_past(self, start: i64, latest: i64) -> bool {
        start.saturating_add(self.width).saturating_add(self.lateness) <= latest
    }
}

pub(super) struct Windows {
    windowing: Windowing,
    /// By start.
    open: BTreeMap<i64, Groups>,
    /// Each source's latest time, and when a record last came from it.
    sources: BTreeMap<SourceId, (i64, Tick)>,
    /// The end of the last window that was closed.
    pub(super) closed_until: i64,
    pub(super) memory: usize,
}

impl Windows {
    pub(super) fn new(windowing: Windowing, closed_until: i64) -> Self {
        Self { windowing, open: BTreeMap::new(), sources: BTreeMap::new(), closed_until, memory: 0 }
    }

    /// Takes one batch's rows of one window. Gives the window's end, unless the rows are late.
    pub(super) fn add(&mut self, source: SourceId, start: i64, partial: Groups) -> Option<i64> {
        let (end, latest) = (start.saturating_add(self.windowing.width), self.sources.get(&source));
        if end <= self.closed_until || latest.is_some_and(|&(latest, _)| self.windowing.is_past(start, latest)) {
            return None;
        }
        let merged = match self.open.remove(&start) {
            Some(mut groups) => {
                self.memory -= groups.memory();
                groups.merge(partial);
                groups
            }
            None => partial,
        };
        self.memory += merged.memory();
        self.open.insert(start, merged);
        Some(end)
    }

    /// Follows the rows of a batch.
    pub(super) fn advance(&mut self, source: SourceId, latest: i64, now: Tick) {
        let known = self.sources.entry(source).or_insert((latest, now));
        *known = (known.0.max(latest), now);
    }

    /// The time that all sources have reached. An idle one has reached the clock's. `behind` have more to read.
    pub(super) fn frontier(&self, behind: &[SourceId], now: Now) -> i64 {
        let silence = self.windowing.lateness.max(SHORTEST_SILENCE);
        let active = self.sources.values().filter(|(_, heard)| now.tick - heard < silence).map(|(latest, _)| *latest);
        let reached = |source| self.sources.get(source).map_or(i64::MIN, |(latest, _)| *latest);
        let furthest = self.sources.values().map(|(latest, _)| *latest).fold(now.wall, i64::max);
        behind.iter().map(reached).chain(active).min().unwrap_or(furthest)
    }

    /// The earliest window and its start, if `frontier` is past it.
    pub(super) fn close_next(&mut self, frontier: i64) -> Option<(i64, Groups)> {
        let (start, groups) =
            self.open.first_entry().filter(|first| self.windowing.is_past(*first.key(), frontier))?.remove_entry();
        self.closed_until = start.saturating_add(self.windowing.width);
        self.memory -= groups.memory();
        Some((start, groups))
    }
}

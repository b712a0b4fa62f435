//! The state of an aggregation. Scanners make one for each batch, and those are merged in order.

use super::aggregates::{Accumulator, KeyBuffers};
use super::budget::memory_of;
use super::frame::Frame;
use super::keys::{KeySet, key_of};
use super::packed;
use super::passage::Rows;
use super::plan::Grouping;
use super::repeats::Repeats;
use super::stages::FRAME_ROWS;
use super::value::Datum;
use super::vector::Vector;
use crate::record::chunk::Fallback;
use std::sync::Arc;

/// Up to [`FRAME_ROWS`] groups. A page becomes one frame of the result, and is then freed.
#[derive(Clone, Default)]
struct Page {
    groups: usize,
    /// Group after group: the keys as its first row had them, packed, and the states of its calls.
    values: Vec<u8>,
    states: Vec<Accumulator>,
}

impl Page {
    /// It leaves out what the states have allocated.
    fn memory(&self) -> usize {
        memory_of(&self.values) + memory_of(&self.states)
    }

    fn frame(&mut self, Grouping { keys, calls, slots }: &Grouping) -> Frame {
        let (mut frame, mut values) = (Frame::blank(self.groups), &self.values[..]);
        frame
            .vectors
            .extend(packed::vectors(keys, (0..self.groups).map(|_| packed::take_row(&mut values, keys.len()))));
        for (place, (call, slot)) in calls.iter().zip(slots).enumerate() {
            let states = self.states.iter_mut().skip(place).step_by(calls.len());
            let results: Vec<Datum> = states.map(|state| state.result(call)).collect();
            frame.vectors.insert(*slot, results.iter().map(Datum::value).collect());
        }
        frame
    }
}

/// The groups in the order in which they first appeared.
#[derive(Default)]
struct Pages {
    pages: Vec<Page>,
    /// What the pages and their states have allocated.
    heap: usize,
}

impl Pages {
    fn push(&mut self, values: &[u8], states: impl Iterator<Item = Accumulator>) {
        if self.pages.last().is_none_or(|page| page.groups == FRAME_ROWS) {
            self.pages.reserve_exact(usize::from(self.pages.is_empty()));
            self.pages.push(Page::default());
        }
        let page = self.pages.last_mut().expect("a page with room was just made");
        self.heap -= page.memory();
        page.groups += 1;
        page.values.extend_from_slice(values);
        page.states.extend(states.inspect(|state| self.heap += state.memory()));
        if page.groups == FRAME_ROWS {
            page.values.shrink_to_fit();
            page.states.shrink_to_fit();
        }
        self.heap += page.memory();
    }

    /// Changes a group's state for the call at `place`, of `calls`.
    #[inline(always)]
    fn update(&mut self, group: usize, place: usize, calls: usize, change: impl FnOnce(&mut Accumulator)) {
        let state = &mut self.pages[group / FRAME_ROWS].states[group % FRAME_ROWS * calls + place];
        let before = state.memory();
        change(state);
        self.heap = self.heap + state.memory() - before;
    }
}

pub(super) struct Groups {
    grouping: Arc<Grouping>,
    keys: KeySet,
    pages: Pages,
    /// How many rows went in.
    pub(super) rows: u64,
}

/// A copy has no spare capacity, so what it has allocated is counted anew.
impl Clone for Groups {
    fn clone(&self) -> Self {
        let pages = self.pages.pages.clone();
        let pages = Pages { heap: pages.iter().map(memory_with_states).sum(), pages };
        Self { grouping: self.grouping.clone(), keys: self.keys.clone(), pages, rows: self.rows }
    }
}

fn memory_with_states(page: &Page) -> usize {
    page.memory() + page.states.iter().map(Accumulator::memory).sum::<usize>()
}

impl Groups {
    pub(super) fn new(grouping: &Arc<Grouping>) -> Self {
        let mut groups = Self { grouping: grouping.clone(), keys: KeySet::default(), pages: Pages::default(), rows: 0 };
        // With no keys there is one group, even for no rows.
        if grouping.keys.is_empty() {
            groups.keys.insert(&[]);
            groups.pages.push(&[], grouping.calls.iter().map(Accumulator::new));
        }
        groups
    }

    /// `inputs` are the vectors of the grouping's inputs.
    pub(super) fn add(&mut self, inputs: &[Vector], rows: impl Iterator<Item = usize>) {
        let (calls, (keys, mut arguments)) = (&self.grouping.calls, inputs.split_at(self.grouping.keys.len()));
        let (mut buffers, mut values, mut repeats) = (KeyBuffers::default(), Vec::new(), Repeats::of(keys));
        let mut group_of = |row| {
            key_of(keys, row, &mut buffers.of_value);
            let (group, is_new) = self.keys.insert(&buffers.of_value);
            if is_new {
                values.clear();
                keys.iter().for_each(|vector| packed::push(&mut values, vector.get(row)));
                self.pages.push(&values, calls.iter().map(Accumulator::new));
            }
            group
        };
        let members: Vec<(usize, usize)> = rows.map(|row| (row, repeats.get_or(row, || group_of(row)))).collect();
        for (place, call) in calls.iter().enumerate() {
            let own = arguments.split_off(..call.inputs().count()).expect("each call has its vectors");
            if call.aggregate.is_ordered() {
                for &(row, group) in &members {
                    let values = own.iter().map(|vector| vector.get(row));
                    self.pages.update(group, place, calls.len(), |state| state.add_row(call, values, &mut buffers));
                }
                continue;
            }
            let (argument, key) = (&own[0], &mut buffers.of_value);
            for &(row, group) in &members {
                self.pages.update(group, place, calls.len(), |state| state.add(call, argument.get(row), key));
            }
        }
        self.rows += members.len() as u64;
    }

    pub(super) fn merge(&mut self, later: Self) {
        let Grouping { keys, calls, .. } = &*self.grouping;
        let mut later_keys = later.keys.iter();
        for page in later.pages.pages {
            let (mut values, mut states) = (&page.values[..], page.states.into_iter());
            for key in later_keys.by_ref().take(page.groups) {
                let (group, is_new) = self.keys.insert(key);
                let (values, states) = (packed::take_row(&mut values, keys.len()), states.by_ref().take(calls.len()));
                if is_new {
                    self.pages.push(values, states);
                    continue;
                }
                for (place, more) in states.enumerate() {
                    self.pages.update(group, place, calls.len(), |state| state.merge(&calls[place], more));
                }
            }
        }
        self.rows += later.rows;
    }

    /// `grouping` is that of another plan of the same query, whose expressions may have other ids.
    pub(super) fn replan(&mut self, grouping: &Arc<Grouping>) {
        self.grouping = grouping.clone();
    }

    pub(super) fn memory(&self) -> usize {
        size_of::<Self>() + self.keys.memory() + memory_of(&self.pages.pages) + self.pages.heap
    }

    /// A row for each group, with this time. The groups are freed as their rows are taken.
    pub(super) fn into_rows(self, time: Fallback) -> impl Rows {
        ReleasedGroups { grouping: self.grouping, pages: self.pages.pages.into_iter(), heap: self.pages.heap, time }
    }

    /// A row for each group as it stands.
    pub(super) fn rows_so_far(&mut self) -> impl Rows {
        GroupsSoFar { grouping: &self.grouping, pages: self.pages.pages.iter_mut() }
    }
}

struct ReleasedGroups {
    grouping: Arc<Grouping>,
    pages: std::vec::IntoIter<Page>,
    heap: usize,
    time: Fallback,
}

impl Rows for ReleasedGroups {
    fn next_frame(&mut self) -> Option<Frame> {
        let mut page = self.pages.next()?;
        self.heap -= memory_with_states(&page);
        let mut frame = page.frame(&self.grouping);
        frame.envelopes.iter_mut().for_each(|envelope| envelope.record.time = self.time);
        Some(frame)
    }

    fn memory(&self) -> usize {
        self.heap
    }
}

struct GroupsSoFar<'a> {
    grouping: &'a Grouping,
    pages: std::slice::IterMut<'a, Page>,
}

impl Rows for GroupsSoFar<'_> {
    fn next_frame(&mut self) -> Option<Frame> {
        self.pages.next().map(|page| page.frame(self.grouping))
    }

    /// The groups stay with their step, and are counted there.
    fn memory(&self) -> usize {
        0
    }
}

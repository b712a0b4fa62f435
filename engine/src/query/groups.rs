//! The state of an aggregation. Scanners make one for each batch, and those are merged in order.

use super::accumulator::Accumulator;
use super::frame::Frame;
use super::keys::{KeySet, key_of};
use super::plan::Grouping;
use super::repeats::Repeats;
use super::stages::FRAME_ROWS;
use super::value::Datum;
use super::vector::Vector;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Groups {
    grouping: Arc<Grouping>,
    keys: KeySet,
    /// Group after group: the keys as its first row had them, and the states of its calls.
    values: Vec<Datum>,
    states: Vec<Accumulator>,
    /// What those have allocated.
    heap: usize,
    /// How many rows went in.
    pub(super) rows: u64,
}

impl Groups {
    pub(super) fn new(grouping: &Arc<Grouping>) -> Self {
        let mut groups = Self {
            grouping: grouping.clone(),
            keys: KeySet::default(),
            values: Vec::new(),
            states: Vec::new(),
            heap: 0,
            rows: 0,
        };
        // With no keys there is one group, even for no rows.
        if grouping.keys.is_empty() {
            groups.keys.insert(&[]);
            groups.states.extend(grouping.calls.iter().map(Accumulator::new));
        }
        groups
    }

    /// `inputs` are the vectors of the grouping's inputs.
    pub(super) fn add(&mut self, inputs: &[Vector], rows: impl Iterator<Item = usize>) {
        let (calls, (keys, arguments)) = (&self.grouping.calls, inputs.split_at(self.grouping.keys.len()));
        let (mut key, mut repeats) = (Buffer::default(), Repeats::of(keys));
        let mut group_of = |row| {
            key_of(keys, row, &mut key);
            let (group, is_new) = self.keys.insert(&key);
            if is_new {
                self.values.extend(
                    keys.iter().map(|vector| Datum::from(vector.get(row))).inspect(|datum| self.heap += datum.memory()),
                );
                self.states.extend(calls.iter().map(Accumulator::new).inspect(|state| self.heap += state.memory()));
            }
            group
        };
        let members: Vec<(usize, usize)> = rows.map(|row| (row, repeats.get_or(row, || group_of(row)))).collect();
        for (place, (call, argument)) in calls.iter().zip(arguments).enumerate() {
            for &(row, group) in &members {
                let state = &mut self.states[group * calls.len() + place];
                let before = state.memory();
                state.add(call, argument.get(row), &mut key);
                self.heap = (self.heap + state.memory()).saturating_sub(before);
            }
        }
        self.rows += members.len() as u64;
    }

    pub(super) fn merge(&mut self, later: Self) {
        let Grouping { keys, calls } = &*self.grouping;
        let (mut values, mut states) = (later.values.into_iter(), later.states.into_iter());
        for number in 0..later.keys.len() {
            let (group, is_new) = self.keys.insert(later.keys.get(number));
            let own_values = values.by_ref().take(keys.len()).filter(|_| is_new);
            self.values.extend(own_values.inspect(|datum| self.heap += datum.memory()));
            for (place, (call, more)) in calls.iter().zip(states.by_ref()).enumerate() {
                if is_new {
                    self.heap += more.memory();
                    self.states.push(more);
                    continue;
                }
                let state = &mut self.states[group * calls.len() + place];
                let before = state.memory();
                state.merge(call, more);
                self.heap = (self.heap + state.memory()).saturating_sub(before);
            }
        }
        self.rows += later.rows;
    }

    /// `grouping` is that of another plan of the same query, whose expressions may have other ids.
    pub(super) fn replan(&mut self, grouping: &Arc<Grouping>) {
        self.grouping = grouping.clone();
    }

    pub(super) fn memory(&self) -> usize {
        size_of::<Self>()
            + self.keys.memory()
            + size_of_val(&self.values[..])
            + size_of_val(&self.states[..])
            + self.heap
    }

    /// A row for each group, in the order in which the groups first appeared.
    pub(super) fn into_frames(self) -> impl Iterator<Item = Frame> {
        (0..self.keys.len()).step_by(FRAME_ROWS).map(move |first| {
            let (groups, Grouping { keys, calls }) = (first..self.keys.len().min(first + FRAME_ROWS), &*self.grouping);
            let mut frame = Frame::blank(groups.len());
            for (place, id) in keys.iter().enumerate() {
                frame
                    .vectors
                    .insert(*id, groups.clone().map(|group| self.values[group * keys.len() + place].value()).collect());
            }
            for (place, call) in calls.iter().enumerate() {
                let results: Vec<Datum> =
                    groups.clone().map(|group| self.states[group * calls.len() + place].result(call)).collect();
                frame.vectors.insert(call.slot, results.iter().map(Datum::value).collect());
            }
            frame
        })
    }
}

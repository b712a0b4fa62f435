//! Passing frames through a run of a query's steps, each with its state.

use super::QuerySettings;
use super::evaluate::Evaluator;
use super::frame::Frame;
use super::groups::Groups;
use super::keys::{KeySet, key_of};
use super::ordering::Ordering;
use super::plan::{Action, Query};
use crate::base::error::Error;
use crate::base::notice::Notifier;
use lograil_kernel::buffer::Buffer;
use std::ops::Range;
use std::sync::Arc;

/// How many rows a step that has held them gives at a time.
pub(super) const FRAME_ROWS: usize = 2048;

pub(super) type Frames = Box<dyn Iterator<Item = Frame> + Send>;

pub(super) fn over_budget(memory: usize, settings: &QuerySettings) -> Result<(), Error> {
    if memory > settings.memory { Err(Error::QueryMemory { limit: settings.memory }) } else { Ok(()) }
}

#[derive(Clone)]
enum State {
    None,
    Groups(Groups),
    Seen(KeySet),
    Ordering(Ordering),
    /// How many rows have come.
    Counted(usize),
}

impl State {
    fn new(action: &Action) -> Self {
        match action {
            Action::Filter(_) | Action::Join(_) => Self::None,
            Action::Aggregate(grouping) => Self::Groups(Groups::new(grouping)),
            Action::Distinct(_) => Self::Seen(KeySet::default()),
            Action::Sort { .. } => Self::Ordering(Ordering::default()),
            Action::Limit { .. } => Self::Counted(0),
        }
    }
}

/// What the steps did to the rows that came from records. The results of an aggregate are counted only as they leave.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) dropped: usize,
    /// The further rows that a join made of one row.
    pub(super) repeated: usize,
    pub(super) aggregated: usize,
}

pub(super) struct Stages {
    query: Arc<Query>,
    notifier: Notifier,
    pub(super) evaluator: Evaluator,
    /// There is one for each step of the query, in order.
    states: Vec<State>,
    /// Its owner takes it, and adds it to the output's counters.
    pub(super) tally: Tally,
}

impl Stages {
    pub(super) fn new(query: &Arc<Query>, notifier: &Notifier) -> Self {
        Self {
            query: query.clone(),
            notifier: notifier.clone(),
            evaluator: Evaluator::new(&query.graph, query.settings.started),
            states: query.steps.iter().map(|step| State::new(&step.action)).collect(),
            tally: Tally::default(),
        }
    }

    /// A copy, from which a result can be taken while this one goes on.
    pub(super) fn fork(&self) -> Self {
        let evaluator = Evaluator::new(&self.query.graph, self.evaluator.now);
        let (query, notifier) = (self.query.clone(), self.notifier.clone());
        Self { query, notifier, evaluator, states: self.states.clone(), tally: Tally::default() }
    }

    /// Gives the rows that come out of the last of `steps`, if any do.
    pub(super) fn pass(&mut self, mut frame: Frame, steps: Range<usize>) -> Result<Option<Frame>, Error> {
        let aggregate_at = self.states.iter().position(|state| matches!(state, State::Groups(_)));
        for (index, state) in steps.clone().zip(&mut self.states[steps]) {
            if frame.is_empty() {
                break;
            }
            let (step, mut uncounted) = (&self.query.steps[index], Tally::default());
            let tally = if aggregate_at.is_none_or(|at| index <= at) { &mut self.tally } else { &mut uncounted };
            let (evaluator, keep) = (&mut self.evaluator, &step.keep[..]);
            let rows = match (&step.action, state) {
                (Action::Filter(condition), _) => evaluator.rows_where(*condition, &mut frame),
                (Action::Join(join), _) => {
                    frame = join.apply(frame, keep, evaluator, &self.query.settings, &self.notifier, tally)?;
                    continue;
                }
                (Action::Aggregate(grouping), State::Groups(groups)) => {
                    groups.add(&evaluator.evaluate_all(grouping.inputs(), &mut frame), 0..frame.len());
                    tally.aggregated += frame.len();
                    return Ok(None);
                }
                (Action::Sort { keys, top }, State::Ordering(ordering)) => {
                    let vectors = evaluator.evaluate_all(keys.iter().map(|key| key.id), &mut frame);
                    frame.vectors.retain(|id, _| keep.contains(id));
                    tally.dropped += ordering.add(frame, keys, &vectors, *top);
                    return Ok(None);
                }
                (Action::Distinct(keys), State::Seen(seen)) => {
                    let (vectors, mut key) =
                        (evaluator.evaluate_all(keys.iter().copied(), &mut frame), Buffer::default());
                    let is_new = |row: &u32| {
                        key_of(&vectors, *row as usize, &mut key);
                        seen.insert(&key).1
                    };
                    (0..frame.len() as u32).filter(is_new).collect()
                }
                (Action::Limit { skip, take }, State::Counted(count)) => {
                    let within = |place: usize| place.saturating_sub(*count).min(frame.len()) as u32;
                    let rows = within(*skip)..within(skip.saturating_add(*take));
                    *count += frame.len();
                    rows.collect()
                }
                _ => unreachable!("each state is made from its step"),
            };
            tally.dropped += frame.len() - rows.len();
            frame = frame.take(rows, keep);
        }
        Ok(Some(frame).filter(|frame| !frame.is_empty()))
    }

    /// Merges what a scanner aggregated into the first step that has state.
    pub(super) fn merge(&mut self, partial: Groups) {
        if let State::Groups(groups) = &mut self.states[self.query.first_stateful] {
            groups.merge(partial);
        }
    }

    /// The last LIMIT that no more rows can pass.
    pub(super) fn exhausted_limit(&self) -> Option<usize> {
        self.query.steps.iter().zip(&self.states).rposition(|pair| match pair {
            (step, State::Counted(count)) => {
                matches!(step.action, Action::Limit { skip, take } if take == 0 || *count >= skip.saturating_add(take))
            }
            _ => false,
        })
    }

    /// Empties the steps from `first` on, each into the next. The last rows that were held are given as they
    /// are, with the step that they are still to pass from: they need not all be made at once.
    pub(super) fn release(&mut self, first: usize) -> Result<(Frames, usize), Error> {
        let mut released: (Frames, usize) = (Box::new(std::iter::empty()), self.states.len());
        for step in first..self.states.len() {
            if !matches!(self.states[step], State::Groups(_) | State::Ordering(_)) {
                continue;
            }
            for frame in released.0 {
                self.pass(frame, released.1..step + 1)?;
                over_budget(self.memory(), &self.query.settings)?;
            }
            let frames: Frames =
                match std::mem::replace(&mut self.states[step], State::new(&self.query.steps[step].action)) {
                    State::Groups(groups) => Box::new(groups.into_frames()),
                    State::Ordering(ordering) => Box::new(ordering.into_frames()),
                    _ => Box::new(std::iter::empty()),
                };
            released = (frames, step + 1);
        }
        Ok(released)
    }

    pub(super) fn memory(&self) -> usize {
        let of_state = |state: &State| match state {
            State::Groups(groups) => groups.memory(),
            State::Seen(seen) => seen.memory(),
            State::Ordering(ordering) => ordering.memory(),
            State::None | State::Counted(_) => 0,
        };
        self.states.iter().map(of_state).sum()
    }
}

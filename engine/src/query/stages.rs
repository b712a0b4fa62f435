//! Passing frames through a run of a chain's steps, each with its state.

use super::analytic::AnalysisState;
use super::chain::Chain;
use super::evaluate::Evaluator;
use super::frame::Frame;
use super::groups::Groups;
use super::held::Held;
use super::keys::{KeySet, key_of};
use super::ordering::Ordering;
use super::passage::{Passage, Rows};
use super::plan::{Action, Query};
use super::unnest::Unnesting;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::record::chunk::Fallback;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

/// How many rows a step that has held them gives at a time.
pub(super) const FRAME_ROWS: usize = 2048;

enum State {
    None,
    Groups(Groups),
    Seen(KeySet),
    Ordering(Ordering),
    /// How many rows have come.
    Counted(usize),
    Held(Held),
    /// The right side comes only once its branch is finished.
    Union {
        left: Held,
        right: Held,
    },
    Analysis(Box<AnalysisState>),
}

impl State {
    fn new(action: &Action) -> Self {
        match action {
            Action::Filter(_) | Action::Join(_) | Action::Assign(_) | Action::Unnest { .. } => Self::None,
            Action::Hold => Self::Held(Held::default()),
            Action::Union { .. } => Self::Union { left: Held::default(), right: Held::default() },
            Action::Analyse(analysis) => Self::Analysis(Box::new(AnalysisState::new(analysis))),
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
    /// The further rows that a join or `unnest` made of one row, and those of the right side of a union.
    pub(super) repeated: usize,
    pub(super) aggregated: usize,
}

pub(super) struct Stages {
    query: Arc<Query>,
    pub(super) chain: Arc<Chain>,
    notifier: Notifier,
    pub(super) evaluator: Evaluator,
    /// There is one for each step of the chain, in order.
    states: Vec<State>,
    /// Its owner takes it, and adds it to the output's counters.
    pub(super) tally: Tally,
    /// What the query holds outside these states, and that counts towards its budget too.
    pub(super) held_elsewhere: usize,
}

impl Stages {
    pub(super) fn new(query: &Arc<Query>, chain: &Arc<Chain>, notifier: &Notifier) -> Self {
        Self {
            query: query.clone(),
            chain: chain.clone(),
            notifier: notifier.clone(),
            evaluator: Evaluator::new(&query.graph, query.settings.started),
            states: chain.steps.iter().map(|step| State::new(&step.action)).collect(),
            tally: Tally::default(),
            held_elsewhere: 0,
        }
    }

    /// Gives the next rows that come out of the last of a passage's steps, or `None` once all have passed.
    pub(super) fn advance(&mut self, passage: &mut Passage<'_>) -> Result<Option<Frame>, Error> {
        while let Some((frame, step)) = self.next_rows(passage) {
            let passed = self.pass(frame, step, passage);
            self.query.budget.check(self.memory() + self.held_elsewhere + passage.rows.memory())?;
            if passed.is_some() {
                return Ok(passed);
            }
        }
        Ok(None)
    }

    /// Gives all the rows that come out of a passage, detached. A join may make them far more than went in, so this
    /// gives up with `None` once those after the first frame take more than `allowance` bytes.
    pub(super) fn collect(&mut self, mut passage: Passage<'_>, allowance: usize) -> Result<Option<Vec<Frame>>, Error> {
        let (mut frames, mut memory) = (Vec::new(), 0);
        while let Some(mut frame) = self.advance(&mut passage)? {
            frame.detach(self.chain.needs_before(passage.steps.end));
            memory += if frames.is_empty() { 0 } else { frame.memory() };
            if memory > allowance {
                return Ok(None);
            }
            frames.push(frame);
        }
        Ok(Some(frames))
    }

    /// Like [`Self::collect`], with all that is left of the budget.
    pub(super) fn collect_within_budget(&mut self, passage: Passage<'_>) -> Result<Vec<Frame>, Error> {
        let allowance = self.query.budget.room_for_state().saturating_sub(self.memory() + self.held_elsewhere);
        self.collect(passage, allowance)?.ok_or_else(|| self.query.budget.exceeded())
    }

    /// The rows that are next to move, and the step that they come to.
    fn next_rows(&mut self, passage: &mut Passage<'_>) -> Option<(Frame, usize)> {
        while let Some((expansion, step)) = passage.expansions.last_mut() {
            let is_wanted = self.exhausted_limit().is_none_or(|limit| limit < *step);
            let mut uncounted = Tally::default();
            let tally = if self.is_tallied(*step) { &mut self.tally } else { &mut uncounted };
            if is_wanted && !expansion.is_done() {
                return Some((
                    expansion.next_piece(&self.chain.steps[*step].keep, &mut self.evaluator, tally),
                    *step + 1,
                ));
            }
            tally.dropped += expansion.unsettled_rows();
            passage.expansions.pop();
        }
        Some((passage.rows.next_frame()?, passage.steps.start))
    }

    /// Whether the rows that come to a step are still those of records.
    fn is_tallied(&self, step: usize) -> bool {
        !self.states[..step].iter().any(|state| matches!(state, State::Groups(_)))
    }

    /// Moves rows from the step `first` to the end of the passage, or to the step that takes them in.
    fn pass(&mut self, mut frame: Frame, first: usize, passage: &mut Passage<'_>) -> Option<Frame> {
        for index in first..=passage.steps.end {
            if frame.is_empty() {
                return None;
            }
            if index == self.chain.first_stateful && !passage.expansions.is_empty() {
                passage.ordinals.number(&mut frame.envelopes);
            }
            if index < passage.steps.end {
                frame = self.apply(index, frame, passage)?;
            }
        }
        Some(frame)
    }

    /// Gives the rows that go straight on from one step. A join or `unnest` leaves its rows with the passage.
    fn apply(&mut self, index: usize, mut frame: Frame, passage: &mut Passage<'_>) -> Option<Frame> {
        let (step, mut uncounted) = (&self.chain.steps[index], Tally::default());
        let tally = if self.is_tallied(index) { &mut self.tally } else { &mut uncounted };
        let (evaluator, keep) = (&mut self.evaluator, &step.keep[..]);
        let rows = match (&step.action, &mut self.states[index]) {
            (Action::Filter(condition), _) => evaluator.rows_where(*condition, &mut frame),
            (Action::Join(join), _) => {
                let pairing = join.start(frame, keep, &self.query, evaluator, &self.notifier);
                passage.expansions.push((Box::new(pairing), index));
                return None;
            }
            (&Action::Unnest { array, slot }, _) => {
                // Only the rows that come to the first step with state are given ordinals.
                if index > self.chain.first_stateful {
                    frame.forget_record_ids();
                }
                let (arrays, backend) = (evaluator.evaluate(array, &mut frame), self.query.settings.parser.backend);
                passage.expansions.push((Box::new(Unnesting::new(frame, arrays, slot, backend)), index));
                return None;
            }
            (Action::Assign(assignments), _) => {
                let values = evaluator.evaluate_all(assignments.iter().map(|assignment| assignment.value), &mut frame);
                frame.vectors.extend(assignments.iter().map(|assignment| assignment.slot).zip(values));
                frame.vectors.retain(|id, _| keep.contains(id));
                return Some(frame);
            }
            (_, State::Held(held) | State::Union { left: held, .. }) => {
                held.add(frame, keep);
                return None;
            }
            (_, State::Analysis(analysis)) => {
                analysis.add(frame, keep, evaluator);
                return None;
            }
            (Action::Aggregate(grouping), State::Groups(groups)) => {
                groups.add(&evaluator.evaluate_all(grouping.inputs(), &mut frame), 0..frame.len());
                tally.aggregated += frame.len();
                return None;
            }
            (Action::Sort { keys, top }, State::Ordering(ordering)) => {
                let vectors = evaluator.evaluate_all(keys.iter().map(|key| key.id), &mut frame);
                frame.vectors.retain(|id, _| keep.contains(id));
                tally.dropped += ordering.add(frame, keys, &vectors, *top);
                return None;
            }
            (Action::Distinct(keys), State::Seen(seen)) => {
                let (vectors, mut key) = (evaluator.evaluate_all(keys.iter().copied(), &mut frame), Buffer::default());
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
        Some(frame.take(rows, keep))
    }

    /// Merges what a scanner aggregated into the first step that has state.
    pub(super) fn merge(&mut self, partial: Groups) {
        if let State::Groups(groups) = &mut self.states[self.chain.first_stateful] {
            groups.merge(partial);
        }
    }

    /// Takes the rows that follow the chain's own at the union that is this step.
    pub(super) fn take_right_side(&mut self, step: usize, rows: Held) {
        if self.is_tallied(step) {
            self.tally.repeated += rows.len();
        }
        if let State::Union { right, .. } = &mut self.states[step] {
            *right = rows;
        }
    }

    /// The last LIMIT that no more rows can pass.
    pub(super) fn exhausted_limit(&self) -> Option<usize> {
        self.chain.steps.iter().zip(&self.states).rposition(|pair| match pair {
            (step, State::Counted(count)) => {
                matches!(step.action, Action::Limit { skip, take } if take == 0 || *count >= skip.saturating_add(take))
            }
            _ => false,
        })
    }

    /// The first step from `first` on that holds its rows until no more come.
    fn next_holder(&self, first: usize) -> Option<usize> {
        (first..self.states.len()).find(|&step| self.chain.steps[step].action.holds_rows())
    }

    /// Empties the steps from `first` on, each into the next. The last rows that were held are given as a passage
    /// through the remaining steps: they need not all be made at once.
    pub(super) fn release(&mut self, first: usize) -> Result<Passage<'static>, Error> {
        self.release_after(Passage::of_frames(Vec::new(), first..self.states.len()))
    }

    /// Like [`Self::release`], for the steps of a passage whose rows are the last to come.
    fn release_after<'a>(&mut self, mut passage: Passage<'a>) -> Result<Passage<'a>, Error> {
        while let Some(step) = self.next_holder(passage.steps.start) {
            let passed = self.advance(&mut passage)?;
            assert!(passed.is_none(), "a step that holds its rows lets none pass");
            drop(passage);
            let empty = State::new(&self.chain.steps[step].action);
            let rows: Box<dyn Rows> = match std::mem::replace(&mut self.states[step], empty) {
                State::Groups(groups) => Box::new(groups.into_rows(Fallback::None)),
                State::Ordering(ordering) => Box::new(ordering.into_rows()),
                State::Held(held) => Box::new(held),
                State::Union { left, right } => Box::new(left.followed_by(right)),
                State::Analysis(analysis) => {
                    Box::new(analysis.into_rows(&self.query.budget, self.memory() + self.held_elsewhere)?)
                }
                State::None | State::Seen(_) | State::Counted(_) => unreachable!("these states hold no rows"),
            };
            passage = Passage::new(rows, step + 1..self.states.len());
        }
        Ok(passage)
    }

    /// The result as it stands, with stages of its own to pass. These ones can go on afterwards, and are not copied.
    pub(super) fn result_so_far(&mut self) -> Result<(Self, Passage<'_>), Error> {
        let mut fork = Self::new(&self.query, &self.chain, &self.notifier);
        fork.evaluator.now = self.evaluator.now;
        fork.held_elsewhere = self.held_elsewhere + self.memory();
        // No rows have passed the first step that holds them, so the states after it are as empty as the fork's.
        let (holder, end) = (self.next_holder(0), self.states.len());
        let passage = match holder.map(|step| (&mut self.states[step], step + 1..end)) {
            Some((State::Groups(groups), steps)) => Passage::new(Box::new(groups.rows_so_far()), steps),
            Some((State::Ordering(ordering), steps)) => Passage::new(Box::new(ordering.rows_so_far()), steps),
            _ => Passage::of_frames(Vec::new(), end..end),
        };
        let passage = fork.release_after(passage)?;
        Ok((fork, passage))
    }

    pub(super) fn memory(&self) -> usize {
        let of_state = |state: &State| match state {
            State::Groups(groups) => groups.memory(),
            State::Seen(seen) => seen.memory(),
            State::Ordering(ordering) => ordering.memory(),
            State::Held(held) => held.memory(),
            State::Union { left, right } => left.memory() + right.memory(),
            State::Analysis(analysis) => analysis.memory(),
            State::None | State::Counted(_) => 0,
        };
        self.states.iter().map(of_state).sum()
    }
}

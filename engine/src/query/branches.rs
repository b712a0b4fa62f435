//! The encoder's part of a query's [branches](super::chain). They are finished at the end of the input, each before the
//! chain that uses it.

use super::answer::{Answer, MemberSet};
use super::chain::Purpose;
use super::evaluate::Evaluator;
use super::frame::Frame;
use super::graph::Id;
use super::held::Held;
use super::partial::Partial;
use super::passage::{Passage, Rows};
use super::plan::Query;
use super::stages::Stages;
use super::value::Datum;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::record::origin::Origin;
use lograil_kernel::buffer::Buffer;
use std::collections::VecDeque;
use std::sync::Arc;

/// The rows of a branch are no records of the output, so its tallies are never counted.
pub(super) struct Branches {
    query: Arc<Query>,
    /// Those of the branches that are not finished, in order.
    stages: VecDeque<Stages>,
    /// What the answers of the finished ones take.
    answer_bytes: usize,
}

impl Branches {
    pub(super) fn new(query: &Arc<Query>, notifier: &Notifier) -> Self {
        let stages = query.branches.iter().map(|branch| Stages::new(query, &branch.chain, notifier)).collect();
        Self { query: query.clone(), stages, answer_bytes: 0 }
    }

    pub(super) fn memory(&self) -> usize {
        self.stages.iter().map(Stages::memory).sum::<usize>() + self.answer_bytes
    }

    /// Takes what a scanner has made of one batch for each branch. `main` are the stages of the main chain.
    pub(super) fn add(&mut self, partials: Vec<Partial>, origin: &Arc<Origin>, main: &Stages) -> Result<(), Error> {
        for (number, mut partial) in partials.into_iter().enumerate() {
            let held = self.memory() + main.memory();
            let stages = &mut self.stages[number];
            stages.held_elsewhere = held - stages.memory();
            partial.leave_chunk(origin);
            partial.groups.into_values().for_each(|groups| stages.merge(groups));
            let mut passage = Passage::of_frames(partial.frames, partial.next_step..stages.chain.steps.len());
            let passed = stages.advance(&mut passage)?;
            assert!(passed.is_none(), "each branch has a step that holds its rows");
        }
        Ok(())
    }

    /// Gives the result of each branch to the chains that may use it.
    pub(super) fn finish(&mut self, main: &mut Stages) -> Result<(), Error> {
        for (number, branch) in self.query.clone().branches.iter().enumerate() {
            let mut stages = self.stages.pop_front().expect("the branches are finished once");
            stages.held_elsewhere = self.memory() + main.memory();
            stages.evaluator.now = main.evaluator.now;
            let mut users = self.stages.iter_mut().chain([&mut *main]);
            let answer = Arc::new(match branch.purpose {
                Purpose::Value(id) => Answer::Value(only_value(stages, id)?),
                Purpose::Members(id) => Answer::Members(members(stages, id)?),
                Purpose::Rows => {
                    let union = users.find_map(|user| Some((user.chain.union_with(number)?, user)));
                    let (step, user) = union.expect("each right side has its union");
                    let rows = all_rows(stages, &user.chain.steps[step].keep)?;
                    user.take_right_side(step, rows);
                    continue;
                }
            });
            users.for_each(|user| _ = user.evaluator.answers.insert(number, answer.clone()));
            self.answer_bytes += answer.memory();
        }
        Ok(())
    }
}

/// Passes the result of a branch to `take`, which tells how many bytes it has kept of all the frames so far.
fn drain(mut stages: Stages, mut take: impl FnMut(Frame, &mut Evaluator) -> usize) -> Result<(), Error> {
    let (mut passage, held_before) = (stages.release(stages.chain.first_stateful)?, stages.held_elsewhere);
    while let Some(frame) = stages.advance(&mut passage)? {
        stages.held_elsewhere = held_before + take(frame, &mut stages.evaluator);
    }
    Ok(())
}

fn only_value(stages: Stages, id: Id) -> Result<Datum, Error> {
    let (mut value, mut rows) = (Datum::default(), 0);
    drain(stages, |mut frame, evaluator| {
        rows += frame.len();
        value = evaluator.evaluate(id, &mut frame).get(0).into();
        value.memory()
    })?;
    if rows > 1 {
        let reason = "a subquery that stands for one value gave several rows; use IN, an aggregate or LIMIT 1";
        return Err(Error::invalid("sql", reason));
    }
    Ok(value)
}

fn members(stages: Stages, id: Id) -> Result<MemberSet, Error> {
    let (mut members, mut key) = (MemberSet::default(), Buffer::default());
    drain(stages, |mut frame, evaluator| {
        evaluator.evaluate(id, &mut frame).values().for_each(|value| members.insert(value, &mut key));
        members.memory()
    })?;
    Ok(members)
}

fn all_rows(stages: Stages, keep: &[Id]) -> Result<Held, Error> {
    let mut rows = Held::default();
    drain(stages, |mut frame, _| {
        frame.forget_record_ids();
        rows.add(frame, keep);
        rows.memory()
    })?;
    Ok(rows)
}

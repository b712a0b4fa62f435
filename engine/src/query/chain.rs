//! The steps that rows pass one after another, and what each needs.
//!
//! A query has a main chain, which gives its result. Each subquery in an expression, and each right side of a `UNION`,
//! is a branch: a further chain over the same records. So the input is read once, and may be a pipe.

use super::graph::{Graph, Id};
use super::join::Join;
use super::plan::{Action, given_after};
use std::sync::Arc;

pub(super) struct Step {
    pub(super) action: Action,
    /// The vectors that later steps need.
    pub(super) keep: Vec<Id>,
}

pub(super) struct Chain {
    /// The fields and built-in columns that it needs of the records.
    pub(super) scanned: Vec<Id>,
    pub(super) steps: Vec<Step>,
    /// Steps before this one need no state, and scanners do them.
    pub(super) first_stateful: usize,
}

/// What becomes of the rows of a branch.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// There is at most one, and this expression of it is a value in another chain.
    Value(Id),
    /// This expression of them is the list of an `IN`.
    Members(Id),
    /// They follow the rows of another chain, at its [`Action::Union`].
    Rows,
}

pub(super) struct Branch {
    pub(super) chain: Arc<Chain>,
    pub(super) purpose: Purpose,
}

impl Branch {
    /// A branch is used only by the main chain or by a later branch, which tells what it needs of a union's rows.
    pub(super) fn plan_all(graph: &Graph, main: &Chain, bound: Vec<(Vec<Action>, Purpose)>) -> Vec<Self> {
        let mut branches: Vec<Self> = Vec::new();
        for (number, (actions, purpose)) in bound.into_iter().enumerate().rev() {
            let results = match purpose {
                Purpose::Value(id) | Purpose::Members(id) => vec![id],
                Purpose::Rows => {
                    let mut users = branches.iter().map(|branch| &*branch.chain).chain([main]);
                    let union = users.find_map(|chain| Some(&chain.steps[chain.union_with(number)?]));
                    union.expect("each right side has its union").keep.clone()
                }
            };
            branches.push(Self { chain: Arc::new(Chain::new(graph, actions, results)), purpose });
        }
        branches.reverse();
        branches
    }
}

impl Chain {
    /// Works backwards from the results.
    pub(super) fn new(graph: &Graph, mut actions: Vec<Action>, results: Vec<Id>) -> Self {
        let (mut steps, mut needs) = (Vec::new(), graph.needs(results, &given_after(&actions)));
        while let Some(mut action) = actions.pop() {
            if let Action::Assign(assignments) = &mut action {
                assignments.retain(|assignment| needs.contains(&assignment.slot));
            }
            let passed_on = if matches!(action, Action::Aggregate(_)) { &[] } else { &needs[..] };
            let mut before = graph.needs(passed_on.iter().copied().chain(action.inputs()), &given_after(&actions));
            before.retain(|id| !action.fills(*id));
            steps.push(Step { action, keep: std::mem::replace(&mut needs, before) });
        }
        steps.reverse();
        let first_stateful = steps.iter().take_while(|step| step.action.is_stateless()).count();
        Self { scanned: needs, steps, first_stateful }
    }

    pub(super) fn has(&self, is_kind: impl Fn(&Action) -> bool) -> bool {
        self.steps.iter().any(|step| is_kind(&step.action))
    }

    /// The vectors of a frame that comes to this step.
    pub(super) fn needs_before(&self, step: usize) -> &[Id] {
        step.checked_sub(1).map_or(&self.scanned, |before| &self.steps[before].keep)
    }

    /// The step that takes the rows of the branch with this number.
    pub(super) fn union_with(&self, number: usize) -> Option<usize> {
        self.steps.iter().position(|step| matches!(step.action, Action::Union { branch } if branch == number))
    }

    /// Each join, with the vectors that the steps after it need.
    pub(super) fn joins(&self) -> impl Iterator<Item = (&Join, &[Id])> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Join(join) => Some((&**join, &step.keep[..])),
            _ => None,
        })
    }

    /// The most rows that its joins can make of one record while the input is read, which is 1 with no join.
    pub(super) fn fan_out(&self) -> usize {
        let actions = self.steps.iter().map(|step| &step.action).take_while(|action| !action.holds_rows());
        let fan_outs = actions.map(|action| if let Action::Join(join) = action { join.fan_out() } else { 1 });
        fan_outs.fold(1, usize::saturating_mul)
    }

    pub(super) fn may_multiply_rows(&self) -> bool {
        self.fan_out() > 1 || self.has(|action| matches!(action, Action::Unnest { .. }))
    }
}

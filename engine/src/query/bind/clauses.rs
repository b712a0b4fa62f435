//! The calls in a SELECT that a step must compute, since they are no function of one row's values.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use super::scope::Scope;
use crate::query::analytic::Analysis;
use crate::query::graph::{Id, Op};
use crate::query::plan::{Action, Assignment, Grouping};
use crate::query::value::Type;
use sqlparser::tokenizer::Location;

/// What the clauses of the SELECT that is being bound have asked for so far.
#[derive(Default)]
pub(super) struct Clauses {
    /// It has no keys yet. It is `None` in a clause where no aggregate, window function or `unnest` may stand.
    pub(super) grouping: Option<Grouping>,
    pub(super) in_aggregate_call: bool,
    pub(super) has_group_by: bool,
    /// QUALIFY and `OVER` see the rows before the select list has renamed anything.
    pub(super) precedes_select_list: bool,
    /// The clause may use the keys of a GROUP BY that is not bound yet.
    pub(super) may_use_keys: bool,
    pub(super) analyses: Vec<Analysis>,
    /// What the window functions are computed from, each with the place of its call.
    pub(super) analytic_inputs: Vec<(Id, Location)>,
    /// The calls of `random` that no step computes yet.
    pub(super) draws: Vec<Assignment>,
    pub(super) unnest: Option<UnnestCall>,
}

#[derive(Clone, Copy)]
pub(super) struct UnnestCall {
    pub(super) array: Id,
    pub(super) slot: Id,
    pub(super) at: Location,
}

impl UnnestCall {
    pub(super) fn action(self) -> Action {
        Action::Unnest { array: self.array, slot: self.slot }
    }
}

impl Clauses {
    pub(super) fn of_select_list() -> Self {
        Self { grouping: Some(Grouping::default()), may_use_keys: true, ..Self::default() }
    }

    pub(super) fn analytic_slots(&self) -> Vec<Id> {
        self.analyses.iter().flat_map(|analysis| &analysis.calls).map(|call| call.slot).collect()
    }
}

impl Binder<'_> {
    /// A row keeps its number in a slot, so a name for it has one value however often it is used.
    pub(super) fn random(&mut self, scope: &Scope, at: Location) -> Bound<Id> {
        if scope.definitions.is_none() {
            return refuse_at(at, "random() can't stand in ON or LIMIT");
        }
        let slot = self.graph.add_slot(Type::Number);
        self.clauses.draws.push(Assignment { slot, value: self.graph.add(Op::Random(slot.0), &[], Type::Number) });
        Ok(slot)
    }

    /// Adds the step that computes the calls of `random` so far.
    pub(super) fn draw(&mut self) {
        let draws = std::mem::take(&mut self.clauses.draws);
        self.actions.extend((!draws.is_empty()).then_some(Action::Assign(draws)));
    }

    pub(super) fn unnest(&mut self, array: Id, at: Location) -> Bound<Id> {
        match self.clauses.unnest {
            Some(same) if same.array == array && !self.clauses.in_aggregate_call => Ok(same.slot),
            _ if self.clauses.grouping.is_none() || self.clauses.in_aggregate_call => {
                refuse_at(at, "unnest can stand only in the select list, outside aggregates; use it in a subquery")
            }
            Some(_) => refuse_at(at, "a SELECT can unnest only one array; unnest the other in a subquery"),
            None => {
                let slot = self.graph.add_slot(Type::Any);
                Ok(self.clauses.unnest.insert(UnnestCall { array, slot, at }).slot)
            }
        }
    }

    /// Refuses the first of `used` that needs one of `slots`, which are filled only by a later step.
    pub(super) fn refuse_early_use(&self, used: &[(Id, Location)], slots: &[Id], reason: &str) -> Bound<()> {
        let early = used.iter().find(|(id, _)| self.graph.uses_any(*id, slots));
        early.map_or(Ok(()), |(_, at)| refuse_at(*at, reason))
    }
}

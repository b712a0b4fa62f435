//! `IN`, `OR` and `AND`. Many comparisons of one value with constants become one look-up.
//!
//! The comparisons are first bound one by one, so a long list converts its values exactly as a short one does. In
//! `x IN ('a', 'b', …, 1, 2, …, NULL)`, the texts become a set for `x` as text and the numbers one for `x` as a number.
//! `x = NULL` stays as it is, and makes the result unknown if neither set has the value.

use super::Binder;
use super::refusal::Bound;
use crate::query::graph::{Comparison, Id, Op};
use crate::query::members::{Member, Members};
use crate::query::value::{Number, Type};
use sqlparser::tokenizer::Location;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Up to this many comparisons are quicker than a look-up.
const SHORT_LIST: usize = 8;

impl Binder<'_> {
    pub(super) fn is_among(&mut self, value: Id, list: &[Id], at: Location) -> Bound<Id> {
        let equals = list.iter().map(|&member| self.compare(Comparison::Equal, value, member, at));
        let equals = equals.collect::<Bound<Vec<_>>>()?;
        Ok(self.merge(Op::Or, &equals))
    }

    /// Joins conditions with `connective`, which is `Or` or `And`.
    pub(super) fn connect(&mut self, connective: Op, conditions: &[Id]) -> Id {
        // Any of them may turn out to be a group's key, which must stay whole.
        if self.clauses.may_use_keys && !self.clauses.in_aggregate_call {
            return self.graph.add(connective, conditions, Type::Bool);
        }
        self.merge(connective, conditions)
    }

    fn merge(&mut self, connective: Op, conditions: &[Id]) -> Id {
        let how = if connective == Op::Or { Comparison::Equal } else { Comparison::Unequal };
        // What a group's key was computed from is gone after the aggregation, so a key is never taken apart.
        let given = self.given();
        let mut operands = BTreeSet::new();
        for &id in conditions {
            let is_chain = self.graph[id].op == connective && !given.contains(&id);
            operands.extend(if is_chain { &self.graph[id].inputs[..] } else { std::slice::from_ref(&id) });
        }
        let mut lists = BTreeMap::<Id, (Members, Vec<Id>)>::new();
        for &id in operands.iter().filter(|id| !given.contains(id)) {
            if let Some((value, member)) = self.comparison_with_constant(id, how) {
                let (members, comparisons) = lists.entry(value).or_default();
                members.insert(member);
                comparisons.push(id);
            }
        }
        lists.retain(|_, (_, comparisons)| comparisons.len() > SHORT_LIST);
        if lists.is_empty() && conditions.len() <= SHORT_LIST {
            return self.graph.add(connective, conditions, Type::Bool);
        }
        for (value, (members, comparisons)) in lists {
            for comparison in &comparisons {
                operands.remove(comparison);
            }
            let is_member = self.graph.add(Op::Among(Arc::new(members)), &[value], Type::Bool);
            operands.insert(if how == Comparison::Equal { is_member } else { self.not(is_member) });
        }
        self.graph.add(connective, &Vec::from_iter(operands), Type::Bool)
    }

    /// The two sides of a condition that compares a value with a constant other than NULL.
    fn comparison_with_constant(&self, condition: Id, how: Comparison) -> Option<(Id, Member)> {
        let node = &self.graph[condition];
        match node.inputs[..] {
            [left, right] if node.op == Op::Compare(how) => {
                [(left, right), (right, left)].into_iter().find_map(|(value, other)| Some((value, self.member(other)?)))
            }
            _ => None,
        }
    }

    fn member(&self, id: Id) -> Option<Member> {
        let Op::Rank { only_numbers } = self.graph[id].op else {
            return Some(Member::Text(self.graph.constant(id)?.text()?.into()));
        };
        let constant = self.graph.constant(self.graph[id].inputs[0])?;
        if only_numbers { constant.number().map(Number::rank) } else { constant.rank() }.map(Member::Rank)
    }
}

//! GROUP BY, and what may be used after it.

use super::Binder;
use super::call::bare_name;
use super::expression::start;
use super::order::by_position;
use super::refusal::{Bound, refuse_at};
use super::scope::{Relation, Scope};
use crate::query::graph::{Id, Op};
use crate::query::plan::{Action, Grouping, Item};
use sqlparser::ast::{Expr, GroupByExpr};
use sqlparser::tokenizer::Location;
use std::sync::Arc;

impl Binder<'_> {
    /// Adds the aggregation, if the SELECT has one. `used` is what the clauses after it compute.
    pub(super) fn group(
        &mut self,
        scope: &Scope,
        clause: &GroupByExpr,
        having: Option<(Id, Location)>,
        used: &[(Id, Location)],
    ) -> Bound<()> {
        let mut grouping = self.clauses.grouping.take().expect("the select list has been bound");
        let mut filled_later = self.clauses.analytic_slots();
        self.refuse_early_use(having.as_slice(), &filled_later, "HAVING can't use a window function; use QUALIFY")?;
        let computed = [&grouping.slots[..], &filled_later].concat();
        grouping.keys = self.group_keys(scope, clause, &computed)?;
        self.clauses.may_use_keys = false;
        if grouping.keys.is_empty() && grouping.calls.is_empty() && having.is_none() {
            return Ok(());
        }
        if let Some((_, at)) = used.first().filter(|_| scope.aliases.has_fields()) {
            return refuse_at(*at, "* can't be selected with GROUP BY or an aggregate; list the columns");
        }
        // A call of `random` may be needed for the rows, or for the groups. One that is not needed costs nothing.
        let mut draws = self.clauses.draws.clone();
        self.draw();
        self.unnest_for_keys(&grouping, &computed)?;
        draws.retain(|draw| !grouping.keys.contains(&draw.slot));
        filled_later.extend(draws.iter().map(|draw| draw.slot).chain(self.clauses.unnest.map(|call| call.slot)));
        let used = Vec::from_iter(used.iter().copied().chain(self.clauses.unnest.map(|call| (call.array, call.at))));
        self.check_grouped(scope, &used, &[grouping.results(), filled_later].concat())?;
        self.actions.push(Action::Aggregate(Arc::new(grouping)));
        self.clauses.draws = draws;
        self.draw();
        self.actions.extend(having.map(|(condition, _)| Action::Filter(condition)));
        Ok(())
    }

    /// `unnest` comes last in a SELECT, unless its elements are what is grouped.
    fn unnest_for_keys(&mut self, grouping: &Grouping, computed: &[Id]) -> Bound<()> {
        let is_key = |slot: Id| grouping.keys.iter().any(|&key| self.graph.uses_any(key, &[slot]));
        let Some(call) = self.clauses.unnest.take_if(|call| is_key(call.slot)) else { return Ok(()) };
        self.refuse_early_use(&[(call.array, call.at)], computed, NO_KEY)?;
        self.actions.push(call.action());
        Ok(())
    }

    /// `computed` are the slots of the aggregates and the window functions.
    fn group_keys(&mut self, scope: &Scope, clause: &GroupByExpr, computed: &[Id]) -> Bound<Vec<Id>> {
        let GroupByExpr::Expressions(written, _) = clause else {
            let selected = scope.aliases.items.iter().filter_map(Item::id);
            return Ok(selected.filter(|&id| !self.graph.uses_any(id, computed)).collect());
        };
        let (unaliased, mut keys) = (Scope { aliases: Relation::default(), ..scope.clone() }, Vec::new());
        let listed = written.iter().flat_map(|key| match key {
            Expr::Tuple(several) => &several[..],
            only => std::slice::from_ref(only),
        });
        for key in listed {
            let alias = bare_name(key).and_then(|name| scope.aliases.column(&name.value));
            let id = match alias.filter(|&id| !self.graph.uses_any(id, computed)).or(by_position(&scope.aliases, key)?)
            {
                Some(id) => id,
                None => self.expression(&unaliased, key)?,
            };
            self.refuse_early_use(&[(id, start(key))], computed, NO_KEY)?;
            keys.extend(Some(id).filter(|id| !keys.contains(id)));
        }
        Ok(keys)
    }

    fn check_grouped(&self, scope: &Scope, used: &[(Id, Location)], available: &[Id]) -> Bound<()> {
        let given: Vec<Id> = available.iter().copied().chain(self.given()).collect();
        for &(id, at) in used {
            if let Some(&stray) = self.graph.needs([id], &given).iter().find(|id| !available.contains(id)) {
                let name = match &self.graph[stray].op {
                    Op::Field(path) => path.to_string(),
                    Op::BuiltIn(built_in) => built_in.name().to_owned(),
                    _ => "this".to_owned(),
                };
                let is_alias = scope.aliases.column(&name).is_some_and(|aliased| aliased != stray);
                let advice =
                    if is_alias { "; a select list can't use its own names, so repeat the expression" } else { "" };
                return refuse_at(at, format!("{name} must be in GROUP BY, or inside an aggregate{advice}"));
            }
        }
        Ok(())
    }
}

const NO_KEY: &str = "an aggregate or a window function can't be grouped by";

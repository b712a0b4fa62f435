//! [Branches](crate::query::chain), and the subqueries in expressions, each of which is one.

use super::refusal::{Bound, refuse, refuse_at};
use super::scope::{Relation, Scope};
use super::{Binder, Definition};
use crate::query::chain::Purpose;
use crate::query::graph::{Id, Op};
use crate::query::plan::{Action, Grouping, Item};
use crate::query::value::{Type, Value};
use sqlparser::ast::{self, Spanned};
use sqlparser::tokenizer::Location;
use std::mem::{replace, take};
use std::sync::Arc;

/// Each branch is work for every batch, and a few `WITH` names that each use the last one twice would make millions.
const MAX_BRANCHES: usize = 64;

impl Binder<'_> {
    pub(super) fn require_end(&self, construct: &str, at: Location) -> Bound<()> {
        if self.resources.never_ends {
            return refuse_at(at, format!("{construct} needs input that ends; add --no-follow"));
        }
        Ok(())
    }

    /// Binds a subquery that stands for one value.
    pub(super) fn subquery_value(&mut self, scope: &Scope, query: &ast::Query) -> Bound<Id> {
        let (branch, column) = self.subquery(scope, query, |binder, result| {
            let column = only_column(result, query)?;
            // A second row is enough to tell that there are too many.
            binder.actions.push(Action::Limit { skip: 0, take: 2 });
            Ok((Purpose::Value(column), column))
        })?;
        Ok(self.graph.add_like(Op::Subquery(branch), &[column]))
    }

    pub(super) fn is_in_subquery(&mut self, scope: &Scope, value: Id, query: &ast::Query) -> Bound<Id> {
        let (branch, value) = self.subquery(scope, query, |binder, result| {
            let [value, member] = binder.comparable([value, only_column(result, query)?], query.span().start)?;
            // Grouping lets the scanners drop the repeats.
            binder.actions.push(Action::Aggregate(Arc::new(Grouping { keys: vec![member], ..Grouping::default() })));
            Ok((Purpose::Members(member), value))
        })?;
        Ok(self.graph.add(Op::Subquery(branch), &[value], Type::Bool))
    }

    pub(super) fn exists(&mut self, scope: &Scope, query: &ast::Query) -> Bound<Id> {
        let (branch, ()) = self.subquery(scope, query, |binder, _| {
            binder.actions.push(Action::Limit { skip: 0, take: 1 });
            Ok((Purpose::Value(binder.graph.add_constant(Value::Bool(true))), ()))
        })?;
        let true_or_null = self.graph.add(Op::Subquery(branch), &[], Type::Bool);
        Ok(self.graph.add(Op::IsTrue, &[true_or_null], Type::Bool))
    }

    /// `finish` adds the last steps of the branch, and tells its purpose.
    fn subquery<T>(
        &mut self,
        scope: &Scope,
        query: &ast::Query,
        finish: impl FnOnce(&mut Self, &Relation) -> Bound<(Purpose, T)>,
    ) -> Bound<(usize, T)> {
        let at = query.span().start;
        let Some(definitions) = &scope.definitions else {
            return refuse_at(at, "a subquery can't stand in ON or LIMIT");
        };
        self.require_end("a subquery in an expression", at)?;
        self.branch(at, |binder| {
            let tables_before = binder.outer_tables.len();
            binder.outer_tables.extend(scope.relations.iter().map(|relation| relation.name.clone()));
            let result = binder.query(query, &definitions.tables)?;
            binder.outer_tables.truncate(tables_before);
            finish(binder, &result)
        })
    }

    /// Runs `bind` on a new chain, and gives the number of its branch.
    ///
    /// The chain starts with the steps that make `logs` what it is, such as the conditions and the pipeline's query for
    /// an output's own. So a branch sees no row and no column that the query around it could not.
    pub(super) fn branch<T>(
        &mut self,
        at: Location,
        bind: impl FnOnce(&mut Self) -> Bound<(Purpose, T)>,
    ) -> Bound<(usize, T)> {
        self.branches_begun += 1;
        if self.branches_begun > MAX_BRANCHES {
            return refuse_at(at, format!("a query may have at most {MAX_BRANCHES} subqueries and unions"));
        }
        let outer = (take(&mut self.actions), replace(&mut self.logs, Relation::records()), take(&mut self.clauses));
        let of_text = (take(&mut self.nested_names), take(&mut self.outer_tables));
        let definitions: Vec<Definition<'_>> = take(&mut self.definitions);
        definitions.into_iter().try_for_each(|definition| self.define(definition))?;
        (self.nested_names, self.outer_tables) = of_text;
        let (purpose, result) = bind(self)?;
        self.hold_until_the_end();
        self.branches.push((take(&mut self.actions), purpose));
        (self.actions, self.logs, self.clauses) = outer;
        Ok((self.branches.len() - 1, result))
    }

    /// Makes sure that the chain holds its rows until the end of the input, and does so before any step that uses a
    /// subquery. The other parts of that step's condition are judged first, so that fewer rows are held.
    pub(super) fn hold_until_the_end(&mut self) {
        let uses_subquery = |action: &Action| action.inputs().iter().any(|&id| self.graph[id].uses_subquery);
        let Some(place) = self.actions.iter().position(|action| uses_subquery(action) || action.holds_rows()) else {
            return self.actions.push(Action::Hold);
        };
        if !uses_subquery(&self.actions[place]) {
            return;
        }
        self.actions.insert(place, Action::Hold);
        if let Action::Filter(condition) = self.actions[place + 1]
            && self.graph[condition].op == Op::And
        {
            let (late, early): (Vec<Id>, Vec<Id>) =
                self.graph[condition].inputs.iter().partition(|&&id| self.graph[id].uses_subquery);
            if !early.is_empty() {
                self.actions[place + 1] = Action::Filter(self.graph.add(Op::And, &late, Type::Bool));
                self.actions.insert(place, Action::Filter(self.graph.add(Op::And, &early, Type::Bool)));
            }
        }
    }
}

fn only_column(result: &Relation, query: &ast::Query) -> Bound<Id> {
    match result.items[..] {
        [Item::Column { id, .. }] => Ok(id),
        _ => refuse(query, "this subquery must select exactly one column"),
    }
}

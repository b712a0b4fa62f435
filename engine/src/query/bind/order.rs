//! ORDER BY, in a query and in a call.

use super::Binder;
use super::call::bare_name;
use super::expression::start;
use super::refusal::{Bound, refuse, refuse_any};
use super::scope::{Relation, Scope};
use crate::query::graph::Id;
use crate::query::plan::{Action, Item, SortKey};
use crate::query::value::{Collation, Type};
use sqlparser::ast::{self, Expr, OrderByExpr, OrderByKind, OrderByOptions, OrderBySort};
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    pub(super) fn sort_keys(
        &mut self,
        scope: &Scope,
        clause: Option<&ast::OrderBy>,
    ) -> Bound<Vec<(SortKey, Location)>> {
        let written = match clause {
            None => return Ok(Vec::new()),
            Some(ast::OrderBy { kind: OrderByKind::Expressions(written), interpolate: None }) => written,
            Some(other) => return refuse(other, "this form of ORDER BY is not supported"),
        };
        let mut keys = Vec::new();
        for key in written {
            let at = checked_start(key)?;
            let ids = match bare_name(&key.expr) {
                Some(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("all") => {
                    let listed = scope.aliases.items.iter().map(Item::id).collect::<Option<Vec<_>>>();
                    listed.map_or_else(|| refuse(&key.expr, "ORDER BY ALL needs a list of columns, not *"), Ok)?
                }
                _ => vec![self.selected_or_expression(scope, &key.expr)?],
            };
            for id in ids {
                keys.extend(self.keys_to_sort_by(id, &key.options, at)?.into_iter().map(|key| (key, at)));
            }
        }
        Ok(keys)
    }

    /// Here a number is only a number.
    pub(super) fn order_in_call(&mut self, scope: &Scope, written: &[OrderByExpr]) -> Bound<Vec<SortKey>> {
        let mut keys = Vec::new();
        for key in written {
            let (at, id) = (checked_start(key)?, self.expression(scope, &key.expr)?);
            keys.extend(self.keys_to_sort_by(id, &key.options, at)?);
        }
        Ok(keys)
    }

    /// A level has two: what is no level has no severity, and is ordered by its text.
    pub(super) fn keys_to_sort_by(&mut self, id: Id, options: &OrderByOptions, at: Location) -> Bound<Vec<SortKey>> {
        let descending = options.sort == Some(OrderBySort::Desc);
        let nulls_first = options.nulls_first.unwrap_or(descending);
        let severity = self.are_levels(&[id]).then(|| self.severity(id, at)).transpose()?;
        let collation = |id: Id| match self.graph[id].ty {
            Type::Text | Type::Level => Collation::AsText,
            _ => Collation::ByValue,
        };
        let ids = severity.into_iter().chain([id]);
        Ok(ids.map(|id| SortKey { id, descending, nulls_first, collation: collation(id) }).collect())
    }

    pub(super) fn selected_or_expression(&mut self, scope: &Scope, key: &Expr) -> Bound<Id> {
        by_position(&scope.aliases, key)?.map_or_else(|| self.expression(scope, key), Ok)
    }

    pub(super) fn sort(&mut self, keys: &[(SortKey, Location)]) {
        let keys: Vec<SortKey> = keys.iter().map(|(key, _)| *key).collect();
        self.actions.extend((!keys.is_empty()).then_some(Action::Sort { keys, top: None }));
    }
}

fn checked_start(key: &OrderByExpr) -> Bound<Location> {
    let at = start(&key.expr);
    let is_odd = key.with_fill.is_some() || matches!(key.options.sort, Some(OrderBySort::Using(_)));
    refuse_any(at, &[(is_odd, "this form of ORDER BY")]).map(|()| at)
}

/// The selected column that a number stands for.
pub(super) fn by_position(selected: &Relation, key: &Expr) -> Bound<Option<Id>> {
    let Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = key else { return Ok(None) };
    let place = digits.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    match place.and_then(|place| selected.items.iter().map_while(Item::id).nth(place)) {
        Some(id) => Ok(Some(id)),
        None => refuse(key, format!("the select list has no column number {digits}")),
    }
}

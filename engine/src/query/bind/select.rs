//! A SELECT's clauses, as steps in the order in which they apply.

use super::Binder;
use super::call::bare_name;
use super::expression::start;
use super::refusal::{Bound, refuse, refuse_any, refuse_at};
use super::scope::{Relation, Scope};
use crate::query::graph::{BuiltIn, Id, Op};
use crate::query::plan::{Action, Grouping, Item, SortKey};
use crate::query::value::{Collation, Type, Value};
use sqlparser::ast::{self, Cte, Distinct, Expr, GroupByExpr, LimitClause, OrderByKind, OrderBySort, SetExpr, Spanned};
use sqlparser::tokenizer::Location;
use std::sync::Arc;

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query, visible: &[&Cte]) -> Bound<Relation> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let has_extras = for_clause.is_some() || settings.is_some() || format_clause.is_some() || !locks.is_empty();
        let unsupported = [
            (with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
            (fetch.is_some(), "FETCH"),
            (has_extras || !pipe_operators.is_empty(), "this query's last clause"),
        ];
        if unsupported.iter().any(|(is_there, _)| *is_there) {
            refuse_any(query.span().start, &unsupported)?;
        }
        let visible: Vec<&Cte> = visible.iter().copied().chain(with.iter().flat_map(|with| &with.cte_tables)).collect();
        let result = match &**body {
            SetExpr::Select(select) => self.select(select, order_by.as_ref(), &visible)?,
            SetExpr::Query(inner) => {
                let result = self.query(inner, &visible)?;
                let scope = Scope { relations: vec![result.clone()], aliases: result.clone(), ..Scope::default() };
                let keys = self.sort_keys(&scope, order_by.as_ref())?;
                self.sort(keys.into_iter().map(|(key, _)| key).collect());
                result
            }
            SetExpr::SetOperation { op, right, .. } => return refuse(&**right, format!("{op} is not supported")),
            other => return refuse(other, "expected SELECT here"),
        };
        limit_clause.iter().try_for_each(|clause| self.limit(clause))?;
        Ok(result)
    }

    fn select(&mut self, select: &ast::Select, order_by: Option<&ast::OrderBy>, visible: &[&Cte]) -> Bound<Relation> {
        let at = select.select_token.0.span.start;
        check_clauses(select, at)?;
        let mut scope = match &select.from[..] {
            [from] => self.from(from, visible)?,
            [] => return refuse_at(at, "the query needs FROM logs"),
            [_, second, ..] => return refuse(second, "write JOIN and ON instead of a comma"),
        };
        if let Some(condition) = &select.selection {
            let condition = self.condition(&scope, condition)?;
            self.actions.push(Action::Filter(condition));
        }
        (self.aggregate_calls, self.may_use_keys) = (Some(Vec::new()), true);
        let (result, mut used) = self.select_list(&scope, &select.projection)?;
        scope.aliases = result.clone();
        let having =
            select.having.as_ref().map(|having| Ok((self.condition(&scope, having)?, start(having)))).transpose();
        let (having, sort_keys) = (Bound::from(having)?, self.sort_keys(&scope, order_by)?);
        let calls = self.aggregate_calls.take().unwrap_or_default();
        let keys =
            self.group_keys(&scope, &select.group_by, &calls.iter().map(|call| call.slot).collect::<Vec<_>>())?;
        self.may_use_keys = false;
        if !keys.is_empty() || !calls.is_empty() || having.is_some() {
            used.extend(having.into_iter().chain(sort_keys.iter().map(|(key, at)| (key.id, *at))));
            let grouping = Grouping { keys, calls };
            self.check_grouped(&used, &grouping.results())?;
            self.actions.push(Action::Aggregate(Arc::new(grouping)));
            self.actions.extend(having.map(|(condition, _)| Action::Filter(condition)));
        }
        if select.distinct == Some(Distinct::Distinct) {
            let raw = self.raw();
            let selected: Vec<Id> = result.items.iter().flat_map(|item| item.ids(raw)).collect();
            let is_selected = |id: Id| {
                selected.contains(&raw) || self.graph.needs([id], &selected).iter().all(|id| selected.contains(id))
            };
            if let Some((_, at)) = sort_keys.iter().find(|(key, _)| !is_selected(key.id)) {
                return refuse_at(*at, "with DISTINCT, ORDER BY can use only what is selected");
            }
            self.actions.push(Action::Distinct(selected));
        }
        self.sort(sort_keys.into_iter().map(|(key, _)| key).collect());
        Ok(result)
    }

    pub(super) fn raw(&mut self) -> Id {
        self.graph.add(Op::BuiltIn(BuiltIn::Raw), &[], Type::Text)
    }

    fn group_keys(&mut self, scope: &Scope, clause: &GroupByExpr, aggregates: &[Id]) -> Bound<Vec<Id>> {
        let has_aggregate =
            |binder: &Self, id: Id| binder.graph.needs([id], &[]).iter().any(|id| aggregates.contains(id));
        let GroupByExpr::Expressions(written, _) = clause else {
            return Ok(scope
                .aliases
                .items
                .iter()
                .filter_map(Item::id)
                .filter(|&id| !has_aggregate(self, id))
                .collect());
        };
        let (unaliased, mut keys) = (Scope { relations: scope.relations.clone(), ..Scope::default() }, Vec::new());
        for key in written {
            let alias = bare_name(key).and_then(|name| scope.aliases.column(&name.value));
            let id = match alias.filter(|&id| !has_aggregate(self, id)).or(by_position(&scope.aliases, key)?) {
                Some(id) => id,
                None => self.expression(&unaliased, key)?,
            };
            if has_aggregate(self, id) {
                return refuse(key, "an aggregate can't be grouped by");
            }
            keys.extend(Some(id).filter(|id| !keys.contains(id)));
        }
        Ok(keys)
    }

    fn check_grouped(&self, used: &[(Id, Location)], available: &[Id]) -> Bound<()> {
        let given: Vec<Id> = available.iter().copied().chain(self.given()).collect();
        for &(id, at) in used {
            if let Some(&stray) = self.graph.needs([id], &given).iter().find(|id| !available.contains(id)) {
                let name =
                    if let Op::Field(path) = &self.graph[stray].op { path.to_string() } else { "this".to_owned() };
                return refuse_at(at, format!("{name} must be in GROUP BY, or inside an aggregate"));
            }
        }
        Ok(())
    }

    fn sort_keys(&mut self, scope: &Scope, clause: Option<&ast::OrderBy>) -> Bound<Vec<(SortKey, Location)>> {
        let written = match clause {
            None => return Ok(Vec::new()),
            Some(ast::OrderBy { kind: OrderByKind::Expressions(written), interpolate: None }) => written,
            Some(other) => return refuse(other, "this form of ORDER BY is not supported"),
        };
        let key = |key: &ast::OrderByExpr| {
            let at = start(&key.expr);
            let is_odd = key.with_fill.is_some() || matches!(key.options.sort, Some(OrderBySort::Using(_)));
            refuse_any(at, &[(is_odd, "this form of ORDER BY")])?;
            let id = by_position(&scope.aliases, &key.expr)?.map_or_else(|| self.expression(scope, &key.expr), Ok)?;
            let descending = key.options.sort == Some(OrderBySort::Desc);
            let nulls_first = key.options.nulls_first.unwrap_or(descending);
            // What is no level has no severity, and is ordered by its text.
            let severity = self.are_levels(&[id]).then(|| self.severity(id, at)).transpose()?;
            let collation = |id: Id| {
                if matches!(self.graph[id].ty, Type::Text | Type::Level) {
                    Collation::AsText
                } else {
                    Collation::ByValue
                }
            };
            let keys = severity.into_iter().chain([id]);
            Ok(keys.map(|id| (SortKey { id, descending, nulls_first, collation: collation(id) }, at)).collect())
        };
        Ok(written.iter().map(key).collect::<Bound<Vec<Vec<_>>>>()?.concat())
    }

    fn sort(&mut self, keys: Vec<SortKey>) {
        self.actions.extend((!keys.is_empty()).then_some(Action::Sort { keys, top: None }));
    }

    fn limit(&mut self, clause: &LimitClause) -> Bound<()> {
        let (limit, offset) = match clause {
            LimitClause::LimitOffset { limit, offset, limit_by } if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            _ => return refuse(clause, "write LIMIT count OFFSET count"),
        };
        let [take, skip] = [limit, offset].map(|count| {
            let Some(count) = count else { return Ok(None) };
            let id = self.expression(&Scope::default(), count)?;
            match self.graph.constant(id) {
                Some(Value::Int(count @ 0..)) => Ok(Some(count as usize)),
                _ => refuse(count, "expected a whole number of 0 or more here"),
            }
        });
        let (take, skip) = (take?.unwrap_or(usize::MAX), skip?.unwrap_or(0));
        if let Some(Action::Sort { top, .. }) = self.actions.last_mut() {
            *top = take.checked_add(skip).filter(|&rows| rows < usize::MAX / 4);
        }
        self.actions.push(Action::Limit { skip, take });
        Ok(())
    }
}

fn check_clauses(select: &ast::Select, at: Location) -> Bound<()> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    let reorders = !(select.cluster_by.is_empty() && select.distribute_by.is_empty() && select.sort_by.is_empty());
    refuse_any(
        at,
        &[
            (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON"),
            (select.top.is_some(), "TOP"),
            (select.into.is_some(), "INTO"),
            (select.exclude.is_some(), "EXCLUDE after the select list"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (!modifiers.is_empty(), "a modifier of GROUP BY"),
            (reorders, "CLUSTER BY, DISTRIBUTE BY or SORT BY"),
            (!select.named_window.is_empty() || select.qualify.is_some(), "a window function"),
            (select.value_table_mode.is_some() || select.projection.is_empty(), "this form of SELECT"),
        ],
    )
}

/// The selected column that a number stands for.
fn by_position(selected: &Relation, key: &Expr) -> Bound<Option<Id>> {
    let Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = key else { return Ok(None) };
    let place = digits.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    match place.and_then(|place| selected.items.iter().map_while(Item::id).nth(place)) {
        Some(id) => Ok(Some(id)),
        None => refuse(key, format!("the select list has no column number {digits}")),
    }
}

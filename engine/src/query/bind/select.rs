//! A SELECT's clauses, as steps in the order in which they apply.

use super::Binder;
use super::clauses::Clauses;
use super::expression::start;
use super::refusal::{Bound, refuse, refuse_any, refuse_at};
use super::scope::{Definitions, Relation, Scope};
use crate::query::graph::{BuiltIn, Id, Op};
use crate::query::plan::{Action, SortKey};
use crate::query::value::Type;
use sqlparser::ast::{self, Cte, Distinct, Expr, GroupByExpr, LimitClause, SelectFlavor, SetExpr, Spanned};
use sqlparser::tokenizer::Location;
use std::rc::Rc;
use std::sync::Arc;

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query, visible: &[Rc<Cte>]) -> Bound<Relation> {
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
            (fetch.as_ref().is_some_and(|fetch| fetch.with_ties || fetch.percent), "this form of FETCH"),
            (has_extras || !pipe_operators.is_empty(), "this query's last clause"),
        ];
        if unsupported.iter().any(|(is_there, _)| *is_there) {
            refuse_any(query.span().start, &unsupported)?;
        }
        let own = with.iter().flat_map(|with| &with.cte_tables).cloned().map(Rc::new);
        let result = self.body(body, order_by.as_ref(), &Vec::from_iter(visible.iter().cloned().chain(own)))?;
        limit_clause.iter().try_for_each(|clause| self.limit(clause))?;
        if let Some(fetch) = fetch {
            let rows = fetch.quantity.as_ref().map(|rows| self.row_count(rows)).transpose()?;
            self.keep_rows(0, rows.unwrap_or(1));
        }
        Ok(result)
    }

    pub(super) fn body(
        &mut self,
        body: &SetExpr,
        order_by: Option<&ast::OrderBy>,
        visible: &[Rc<Cte>],
    ) -> Bound<Relation> {
        let result = match body {
            SetExpr::Select(select) => return self.select(select, order_by, visible),
            SetExpr::Query(inner) => self.query(inner, visible)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation([left, right], (*op, *set_quantifier), visible)?
            }
            other => return refuse(other, "expected SELECT here"),
        };
        let definitions = Definitions::shared(visible, &[]);
        let scope = Scope { relations: vec![result.clone()], aliases: result.clone(), definitions, ..Scope::default() };
        let keys = self.sort_keys(&scope, order_by)?;
        self.draw();
        self.sort(&keys);
        Ok(result)
    }

    fn select(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderBy>,
        visible: &[Rc<Cte>],
    ) -> Bound<Relation> {
        check_clauses(select, select.select_token.0.span.start)?;
        let definitions = Definitions::shared(visible, &select.named_window);
        let mut scope = Scope { definitions, ..self.from(select, visible)? };
        select.selection.iter().try_for_each(|condition| self.keep_where(&scope, condition))?;

        self.clauses = Clauses::of_select_list();
        self.clauses.has_group_by =
            !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let (result, mut used) = self.select_list(&scope, &select.projection)?;
        scope.aliases = result.clone();
        let having = self.placed_condition(&scope, select.having.as_ref())?;
        self.clauses.precedes_select_list = true;
        let qualify = self.placed_condition(&scope, select.qualify.as_ref())?;
        self.clauses.precedes_select_list = false;
        let sort_keys = self.sort_keys(&scope, order_by)?;
        let on = if let Some(Distinct::On(keys)) = &select.distinct { &keys[..] } else { &[] };
        let on = on.iter().map(|key| Ok((self.selected_or_expression(&scope, key)?, start(key))));
        let on = on.collect::<Bound<Vec<_>>>()?;

        let conditions: Vec<_> = having.into_iter().chain(qualify).collect();
        used.extend(conditions.iter().chain(&on).chain(&self.clauses.analytic_inputs));
        used.extend(sort_keys.iter().map(|(key, at)| (key.id, *at)));
        self.group(&scope, &select.group_by, having, &used)?;
        self.analyse(&conditions, qualify.map(|(condition, _)| condition))?;
        if select.distinct == Some(Distinct::Distinct) {
            self.distinct(&result, &sort_keys)?;
        }
        self.sort(&sort_keys);
        // Of the rows that are alike, DISTINCT ON keeps the first in that order.
        self.actions.extend((!on.is_empty()).then(|| Action::Distinct(on.iter().map(|(id, _)| *id).collect())));
        Ok(result)
    }

    fn placed_condition(&mut self, scope: &Scope, clause: Option<&Expr>) -> Bound<Option<(Id, Location)>> {
        clause.map(|clause| Ok((self.condition(scope, clause)?, start(clause)))).transpose()
    }

    pub(super) fn keep_where(&mut self, scope: &Scope, condition: &Expr) -> Bound<()> {
        let condition = self.condition(scope, condition)?;
        self.draw();
        self.actions.push(Action::Filter(condition));
        Ok(())
    }

    /// Adds the steps between any grouping and DISTINCT. `conditions` are those of HAVING and QUALIFY.
    fn analyse(&mut self, conditions: &[(Id, Location)], qualify: Option<Id>) -> Bound<()> {
        self.draw();
        let slots = self.clauses.analytic_slots();
        let Clauses { analyses, analytic_inputs, unnest, .. } = std::mem::take(&mut self.clauses);
        self.refuse_early_use(&analytic_inputs, &slots, "a window function can't use another; put that in a subquery")?;
        let (before_unnest, elements) = ([conditions, &analytic_inputs].concat(), unnest.map(|call| call.slot));
        self.refuse_early_use(&before_unnest, elements.as_slice(), "this comes before unnest; unnest in a subquery")?;
        self.actions.extend(analyses.into_iter().map(|analysis| Action::Analyse(Arc::new(analysis))));
        self.actions.extend(qualify.map(Action::Filter));
        self.actions.extend(unnest.map(|call| call.action()));
        Ok(())
    }

    fn distinct(&mut self, result: &Relation, sort_keys: &[(SortKey, Location)]) -> Bound<()> {
        let selected = self.ids_of(result);
        let is_selected = |id: Id| self.graph.needs([id], &selected).iter().all(|id| selected.contains(id));
        let has_text = selected.iter().any(|&id| self.graph[id].op == Op::BuiltIn(BuiltIn::Raw));
        if let Some((_, at)) = sort_keys.iter().find(|(key, _)| !has_text && !is_selected(key.id)) {
            return refuse_at(*at, "with DISTINCT, ORDER BY can use only what is selected");
        }
        self.actions.push(Action::Distinct(selected));
        Ok(())
    }

    /// The expressions that a relation's rows are made from.
    pub(super) fn ids_of(&mut self, relation: &Relation) -> Vec<Id> {
        let raw = self.raw();
        relation.items.iter().flat_map(|item| item.ids(raw)).collect()
    }

    pub(super) fn raw(&mut self) -> Id {
        self.graph.add(Op::BuiltIn(BuiltIn::Raw), &[], Type::Text)
    }

    fn limit(&mut self, clause: &LimitClause) -> Bound<()> {
        let (limit, offset) = match clause {
            LimitClause::LimitOffset { limit, offset, limit_by } if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            _ => return refuse(clause, "write LIMIT count OFFSET count"),
        };
        let [take, skip] = [limit, offset].map(|count| count.map(|count| self.row_count(count)).transpose());
        self.keep_rows(skip?.unwrap_or(0), take?.unwrap_or(usize::MAX));
        Ok(())
    }

    fn row_count(&mut self, written: &Expr) -> Bound<usize> {
        self.count_from_zero(&Scope::default(), written).map(|count| count as usize)
    }

    fn keep_rows(&mut self, skip: usize, take: usize) {
        if let Some(Action::Sort { top, .. }) = self.actions.last_mut() {
            *top = take.checked_add(skip).filter(|&rows| rows < usize::MAX / 4);
        }
        self.actions.push(Action::Limit { skip, take });
    }
}

fn check_clauses(select: &ast::Select, at: Location) -> Bound<()> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    let reorders = !(select.cluster_by.is_empty() && select.distribute_by.is_empty() && select.sort_by.is_empty());
    let has_empty_list = select.projection.is_empty() && select.flavor != SelectFlavor::FromFirstNoSelect;
    refuse_any(
        at,
        &[
            (select.top.is_some(), "TOP"),
            (select.into.is_some(), "INTO"),
            (select.exclude.is_some(), "EXCLUDE after the select list"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (!modifiers.is_empty(), "a modifier of GROUP BY"),
            (reorders, "CLUSTER BY, DISTRIBUTE BY or SORT BY"),
            (select.value_table_mode.is_some() || has_empty_list, "this form of SELECT"),
        ],
    )
}

//! FROM and JOIN.

use super::Binder;
use super::call::bare_name;
use super::expression::{chain, start};
use super::refusal::{Bound, refuse, refuse_any, refuse_at};
use super::scope::{Matching, Relation, Scope};
use crate::query::graph::{Id, Op};
use crate::query::join::{Join, JoinKind};
use crate::query::plan::{Action, Item};
use crate::query::table::TableFile;
use crate::query::value::Type;
use sqlparser::ast::{self, BinaryOperator, Cte, Expr, JoinConstraint, JoinOperator, Spanned, TableAlias, TableFactor};
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};
use std::sync::Arc;

/// The name of a table that is only named.
fn plain_name(factor: &TableFactor) -> Bound<(String, Option<&TableAlias>)> {
    let TableFactor::Table { name, alias, args, with_hints, version, with_ordinality, partitions, sample, .. } = factor
    else {
        return refuse(factor, "expected the name of a table here");
    };
    let has_extras = args.is_some() || version.is_some() || sample.is_some() || *with_ordinality;
    refuse_any(
        factor.span().start,
        &[(has_extras || !with_hints.is_empty() || !partitions.is_empty(), "this form of table")],
    )?;
    let unquoted = name.0.first().and_then(|part| part.as_ident()).filter(|_| name.0.len() == 1);
    Ok((unquoted.map_or_else(|| name.to_string(), |name| name.value.clone()), alias.as_ref()))
}

fn renamed(mut relation: Relation, alias: Option<&TableAlias>) -> Bound<Relation> {
    let Some(alias) = alias else { return Ok(relation) };
    refuse_any(alias.name.span.start, &[(!alias.columns.is_empty(), "a list of columns after a table's name")])?;
    relation.name.clone_from(&alias.name.value);
    Ok(relation)
}

/// The words of a join's ON or USING. Some column of the table is among them.
fn mentioned_names(constraint: &JoinConstraint) -> Vec<String> {
    let text = match constraint {
        JoinConstraint::On(condition) => condition.to_string(),
        JoinConstraint::Using(names) => names.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        _ => String::new(),
    };
    let tokens = Tokenizer::new(&GenericDialect, &text).tokenize().unwrap_or_default();
    tokens.into_iter().filter_map(|token| if let Token::Word(word) = token { Some(word.value) } else { None }).collect()
}

impl Binder<'_> {
    pub(super) fn from(&mut self, from: &ast::TableWithJoins, visible: &[&Cte]) -> Bound<Scope> {
        let mut scope = Scope { relations: vec![self.source(&from.relation, visible)?], ..Scope::default() };
        for join in &from.joins {
            self.join(&mut scope, join)?;
        }
        Ok(scope)
    }

    fn source(&mut self, factor: &TableFactor, visible: &[&Cte]) -> Bound<Relation> {
        if let TableFactor::Derived { lateral: false, subquery, alias, sample: None } = factor {
            return renamed(self.query(subquery, visible)?, alias.as_ref());
        }
        let (name, alias) = plain_name(factor)?;
        let relation = match visible.iter().rposition(|cte| cte.alias.name.value == name) {
            Some(at) => renamed(self.query(&visible[at].query, &visible[..at])?, Some(&visible[at].alias))?,
            None if name.eq_ignore_ascii_case("logs") => Relation { name, items: self.logs.items.clone() },
            None => {
                return refuse(
                    factor,
                    format!("a query reads FROM logs, not from {name}; other tables can be joined to it"),
                );
            }
        };
        renamed(relation, alias)
    }

    fn join(&mut self, scope: &mut Scope, join: &ast::Join) -> Bound<()> {
        let at = join.relation.span().start;
        let (constraint, kind) = match &join.join_operator {
            JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (constraint, JoinKind::Inner),
            JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (constraint, JoinKind::Left),
            _ => return refuse_at(at, "only JOIN and LEFT JOIN are supported"),
        };
        let (name, alias) = plain_name(&join.relation)?;
        let Some((_, path)) = self.pipeline.tables.iter().find(|(known, _)| *known == name) else {
            return refuse_at(at, format!("there is no table {name} to join; give it with --table {name}=FILE"));
        };
        let table = TableFile::read(path, &mentioned_names(constraint), self.resources.backend, self.budget)
            .or_else(|reason| refuse_at(at, reason))?;
        self.budget.add_table(table.memory());
        let columns: Vec<(String, Id)> =
            table.names.iter().map(|name| (name.clone(), self.graph.add_slot(Type::Any))).collect();
        self.table_columns.extend(columns.iter().map(|(_, id)| *id));
        let items = columns.iter().map(|(name, id)| Item::Column { name: name.clone(), id: *id, yields: false });
        let relation = renamed(Relation { name, items: items.collect() }, alias)?;
        if scope.relations.iter().any(|other| other.name == relation.name) {
            return refuse_at(at, format!("{} is joined twice; give one of them another name with AS", relation.name));
        }
        let (left, right) = (scope.clone(), Scope { relations: vec![relation.clone()], ..Scope::default() });
        scope.relations.push(relation);
        let (mut keys, mut others) = (Vec::new(), Vec::new());
        match constraint {
            JoinConstraint::Using(names) => {
                for name in names {
                    let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                    let pair = [self.name(&left, &parts)?, self.name(&right, &parts)?];
                    keys.push(self.comparable(pair, at)?);
                }
            }
            JoinConstraint::On(condition) => {
                // In `id = ID`, either side could be the table's column, and it is the one that is spelled as that.
                let exact = Scope { matching: Matching::Exact, ..right.clone() };
                for part in chain(condition, &BinaryOperator::And) {
                    match self.equal_keys(&left, &exact, part).or_else(|| self.equal_keys(&left, &right, part)) {
                        Some(pair) => keys.push(self.comparable(pair, start(part))?),
                        None => others.push(self.condition(scope, part)?),
                    }
                }
            }
            _ => return refuse_at(at, "a join needs ON or USING"),
        }
        let condition = (!others.is_empty()).then(|| self.graph.add(Op::And, &others, Type::Bool));
        self.actions.push(Action::Join(Arc::new(Join::new(table, columns, keys, condition, kind))));
        Ok(())
    }

    /// The two sides of `a = b`, the table's last, if one is the table's alone and the other is not the table's.
    fn equal_keys(&mut self, left: &Scope, right: &Scope, condition: &Expr) -> Option<[Id; 2]> {
        let Expr::BinaryOp { left: one, op: BinaryOperator::Eq, right: other } = condition else { return None };
        let table_name = &right.relations[0].name;
        // `t.name = name` has the table's side first.
        let orders =
            if bare_name(other).is_some() { [[other, one], [one, other]] } else { [[one, other], [other, one]] };
        orders.into_iter().find_map(|[own, tables]| {
            let depth = self.depth;
            let pair = self.expression(left, own).and_then(|own| Ok([own, self.expression(right, tables)?]));
            self.depth = depth;
            let pair = pair.ok()?;
            let [own_needs, table_needs] = pair.map(|id| self.graph.needs([id], &[]));
            // Bound without the table, `t.name` looks like a way into a field `t`.
            let names_table = |id: &Id| matches!(&self.graph[*id].op, Op::Field(path) if path.key == *table_name && !path.inward.is_empty());
            (!table_needs.is_empty() && !own_needs.iter().any(names_table)).then_some(pair)
        })
    }
}

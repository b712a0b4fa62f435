//! FROM and JOIN.

use super::Binder;
use super::call::bare_name;
use super::expression::{chain, start};
use super::refusal::{Bound, refuse, refuse_any, refuse_at};
use super::scope::{Matching, Relation, Scope};
use crate::query::graph::{Id, Op};
use crate::query::join::{Join, JoinKind};
use crate::query::plan::{Action, Grouping, Item};
use crate::query::table::TableFile;
use crate::query::value::{Type, Value};
use sqlparser::ast::{self, BinaryOperator, Cte, Expr, JoinConstraint, JoinOperator, Spanned, TableAlias, TableFactor};
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};
use std::collections::HashSet;
use std::rc::Rc;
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
    if !alias.columns.is_empty() && (relation.has_fields() || alias.columns.len() > relation.items.len()) {
        return refuse_at(alias.name.span.start, "only the columns that a query lists can be given new names");
    }
    for (item, column) in relation.items.iter_mut().zip(&alias.columns) {
        if let Item::Column { name, .. } = item {
            name.clone_from(&column.name.value);
        }
    }
    let mut names = HashSet::new();
    if let Some(twice) = relation
        .items
        .iter()
        .filter_map(Item::name)
        .find(|name| !names.insert(*name))
        .filter(|_| !alias.columns.is_empty())
    {
        return refuse_at(alias.name.span.start, format!("two columns are named {twice}"));
    }
    relation.name.clone_from(&alias.name.value);
    Ok(relation)
}

fn relation_of(name: String, columns: &[(String, Id)]) -> Relation {
    let items = columns.iter().map(|(name, id)| Item::Column { name: name.clone(), id: *id, yields: false });
    Relation { name, items: items.collect() }
}

/// The words of a join's ON or USING. Some column of the table is among them.
fn mentioned_names(constraint: &JoinConstraint) -> Vec<String> {
    let text = match constraint {
        JoinConstraint::On(condition) => condition.to_string(),
        JoinConstraint::Using(names) => names.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        _ => String::new(),
    };
    words_of(&text)
}

fn words_of(text: &str) -> Vec<String> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize().unwrap_or_default();
    tokens.into_iter().filter_map(|token| if let Token::Word(word) = token { Some(word.value) } else { None }).collect()
}

impl Binder<'_> {
    pub(super) fn from(&mut self, select: &ast::Select, visible: &[Rc<Cte>]) -> Bound<Scope> {
        let Some((first, others)) = select.from.split_first() else {
            self.one_row();
            return Ok(Scope::default());
        };
        let mut scope = Scope { relations: vec![self.source(&first.relation, select, visible)?], ..Scope::default() };
        first.joins.iter().try_for_each(|join| self.join(&mut scope, join, visible))?;
        for other in others {
            self.cross_join(&mut scope, &other.relation)?;
            other.joins.iter().try_for_each(|join| self.join(&mut scope, join, visible))?;
        }
        Ok(scope)
    }

    /// Binds `, unnest(tags) AS t(tag)`, which is the only kind that has no condition.
    fn cross_join(&mut self, scope: &mut Scope, factor: &TableFactor) -> Bound<()> {
        let TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality: false, .. } = factor else {
            return refuse(factor, "write JOIN and ON for a table, or use a subquery as a value: (SELECT ...)");
        };
        let [array] = &array_exprs[..] else { return refuse(factor, "unnest takes 1 argument") };
        let (array, slot) = (self.expression(scope, array)?, self.graph.add_slot(Type::Any));
        self.actions.push(Action::Unnest { array, slot });
        let name = alias.as_ref().map_or("unnest", |alias| &alias.name.value).to_owned();
        scope.relations.push(renamed(relation_of(name.clone(), &[(name, slot)]), alias.as_ref())?);
        Ok(())
    }

    /// Gives the chain one row with no columns, whatever the records are. That is what an aggregate makes of no rows.
    fn one_row(&mut self) {
        let never = self.graph.add_constant(Value::Bool(false));
        let no_rows = [Action::Filter(never), Action::Limit { skip: 0, take: 0 }];
        self.actions.extend(no_rows.into_iter().chain([Action::Aggregate(Arc::new(Grouping::default()))]));
    }

    fn has_table(&self, name: &str) -> bool {
        self.pipeline.tables.iter().any(|(known, _)| known == name)
    }

    /// Reads a table whose header has one of `key_names`. Gives its file, and a slot for each of its columns.
    fn table(&mut self, name: &str, key_names: &[String], at: Location) -> Bound<(TableFile, Vec<(String, Id)>)> {
        let Some((_, path)) = self.pipeline.tables.iter().find(|(known, _)| known == name) else {
            return refuse_at(at, format!("there is no table {name} to join; give it with --table {name}=FILE"));
        };
        let table = TableFile::read(path, key_names, self.resources.backend, self.budget)
            .or_else(|reason| refuse_at(at, reason))?;
        self.budget.add_table(table.memory());
        let columns: Vec<(String, Id)> =
            table.names.iter().map(|name| (name.clone(), self.graph.add_slot(Type::Any))).collect();
        self.table_columns.extend(columns.iter().map(|(_, id)| *id));
        Ok((table, columns))
    }

    /// The rows of a table are those of a join of one row to all of them.
    fn whole_table(&mut self, name: String, select: &ast::Select, at: Location) -> Bound<Relation> {
        let mut words = words_of(&select.to_string());
        words.retain(|word| *word != name);
        let (table, columns) = self.table(&name, &words, at)?;
        let relation = relation_of(name, &columns);
        self.one_row();
        self.actions.push(Action::Join(Arc::new(Join::new(table, columns, Vec::new(), None, JoinKind::Inner))));
        Ok(relation)
    }

    fn source(&mut self, factor: &TableFactor, select: &ast::Select, visible: &[Rc<Cte>]) -> Bound<Relation> {
        if let TableFactor::Derived { lateral: false, subquery, alias, sample: None } = factor {
            return renamed(self.query(subquery, visible)?, alias.as_ref());
        }
        let (name, alias) = plain_name(factor)?;
        let relation = match visible.iter().rposition(|cte| cte.alias.name.value == name) {
            Some(at) => renamed(self.query(&visible[at].query, &visible[..at])?, Some(&visible[at].alias))?,
            None if name.eq_ignore_ascii_case("logs") => Relation { name, items: self.logs.items.clone() },
            None if self.has_table(&name) => self.whole_table(name, select, factor.span().start)?,
            None => {
                return refuse(
                    factor,
                    format!("a query reads FROM logs, not from {name}; other tables can be joined to it"),
                );
            }
        };
        renamed(relation, alias)
    }

    fn join(&mut self, scope: &mut Scope, join: &ast::Join, visible: &[Rc<Cte>]) -> Bound<()> {
        let at = join.relation.span().start;
        let (constraint, kind) = match &join.join_operator {
            JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (constraint, JoinKind::Inner),
            JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (constraint, JoinKind::Left),
            JoinOperator::CrossJoin(JoinConstraint::None) => return self.cross_join(scope, &join.relation),
            _ => return refuse_at(at, "only JOIN and LEFT JOIN are supported"),
        };
        if matches!(join.relation, TableFactor::Derived { .. }) {
            return refuse_at(at, "only a --table can be joined; for a subquery, use IN or OVER (PARTITION BY ...)");
        }
        let (name, alias) = plain_name(&join.relation)?;
        if !self.has_table(&name) && (name == "logs" || visible.iter().any(|cte| cte.alias.name.value == name)) {
            return refuse_at(
                at,
                format!("only a --table can be joined; for {name}, use IN or OVER (PARTITION BY ...)"),
            );
        }
        let (table, columns) = self.table(&name, &mentioned_names(constraint), at)?;
        let relation = renamed(relation_of(name, &columns), alias)?;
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

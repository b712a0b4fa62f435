//! The columns that a SELECT gives, and their names.

use super::Binder;
use super::call::bare_name;
use super::expression::start;
use super::refusal::{Bound, refuse, refuse_at};
use super::scope::{Relation, Scope};
use crate::query::graph::Id;
use crate::query::plan::Item;
use sqlparser::ast::{Expr, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions};
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    /// Also gives each expression that the list uses, with its place.
    pub(super) fn select_list(&mut self, scope: &Scope, list: &[SelectItem]) -> Bound<(Relation, Vec<(Id, Location)>)> {
        let (mut items, mut used, raw) = (Vec::<Item>::new(), Vec::new(), self.raw());
        // `FROM logs` alone selects everything.
        let everything = [SelectItem::Wildcard(WildcardAdditionalOptions::default())];
        for written in if list.is_empty() { &everything } else { list } {
            let (at, new) = match written {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    let id = self.expression(scope, expr)?;
                    let name = match written {
                        SelectItem::ExprWithAlias { alias, .. } => alias.value.clone(),
                        _ => numbered_if_repeated(natural_name(scope, expr), id, &items),
                    };
                    if items
                        .iter()
                        .any(|item| matches!(item, Item::Column { name: other, yields: false, .. } if *other == name))
                    {
                        return refuse_at(start(expr), format!("two columns are named {name}; rename one with AS"));
                    }
                    items.retain(|item| item.name() != Some(&name));
                    (start(expr), vec![Item::Column { name, id, yields: false }])
                }
                SelectItem::Wildcard(options) => self.star(scope, &scope.relations, options)?,
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    let at = scope.relations.iter().position(|relation| relation.name == name.to_string());
                    let Some(at) = at else { return refuse(name, format!("there is no table {name} here")) };
                    self.star(scope, &scope.relations[at..=at], options)?
                }
                _ => return refuse(written, "this form of column is not supported"),
            };
            for item in new {
                used.extend(item.ids(raw).into_iter().map(|id| (id, at)));
                items.extend(Some(item).filter(|item| items.iter().all(|other| other.name() != item.name())));
            }
        }
        Ok((Relation { name: String::new(), items }, used))
    }
}

/// Only a column with the very same value gets a number, as the padding in `UNION ALL SELECT 'all', NULL, NULL` does.
/// Different values under one name are a mistake.
fn numbered_if_repeated(name: String, id: Id, earlier: &[Item]) -> String {
    let is_repeat = earlier.contains(&Item::Column { name: name.clone(), id, yields: false });
    if is_repeat { format!("{name}_{}", earlier.len() + 1) } else { name }
}

/// A field is named by its path, without the table. Anything else is named as it was written.
fn natural_name(scope: &Scope, expression: &Expr) -> String {
    match (bare_name(expression), expression) {
        (Some(name), _) => name.value.clone(),
        (_, Expr::CompoundIdentifier(parts)) => {
            let is_qualified = scope.relations.iter().any(|relation| relation.name == parts[0].value);
            parts[usize::from(is_qualified)..].iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
        }
        _ => expression.to_string(),
    }
}

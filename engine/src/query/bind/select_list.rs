//! The columns that a SELECT gives, and their names.

use super::super::graph::Id;
use super::super::plan::Item;
use super::Binder;
use super::call::bare_name;
use super::expression::start;
use super::refusal::{Bound, refuse, refuse_any, refuse_at};
use super::scope::{Relation, Scope};
use sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    /// Also gives each expression that the list uses, with its place.
    pub(super) fn select_list(&mut self, scope: &Scope, list: &[SelectItem]) -> Bound<(Relation, Vec<(Id, Location)>)> {
        let (mut items, mut used, raw) = (Vec::<Item>::new(), Vec::new(), self.raw());
        for written in list {
            let (at, new) = match written {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    let id = self.expression(scope, expr)?;
                    let name = match written {
                        SelectItem::ExprWithAlias { alias, .. } => alias.value.clone(),
                        _ => natural_name(scope, expr),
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

    fn star(
        &mut self,
        scope: &Scope,
        relations: &[Relation],
        options: &WildcardAdditionalOptions,
    ) -> Bound<(Location, Vec<Item>)> {
        let at = options.wildcard_token.0.span.start;
        let is_odd = options.opt_ilike.is_some() || options.opt_rename.is_some() || options.opt_alias.is_some();
        refuse_any(at, &[(is_odd, "this form of *")])?;
        let mut items = Vec::new();
        for (place, relation) in relations.iter().enumerate() {
            items.extend(relation.items.iter().cloned().map(|item| match item {
                Item::Column { name, id, yields } => Item::Column { name, id, yields: yields || place > 0 },
                fields => fields,
            }));
        }
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excepted = options
            .opt_except
            .iter()
            .flat_map(|list| [&list.first_element].into_iter().chain(&list.additional_elements));
        for name in excepted.chain(excluded.iter().filter_map(|name| name.0.last()?.as_ident())) {
            require_column(relations, name)?;
            items.retain(|item| item.name() != Some(&name.value));
            for item in &mut items {
                if let Item::Fields { except, replace } = item {
                    replace.retain(|(key, _)| *key != name.value);
                    except.push(name.value.clone());
                }
            }
        }
        for element in options.opt_replace.iter().flat_map(|list| &list.items) {
            require_column(relations, &element.column_name)?;
            let (name, new) = (&element.column_name.value, self.expression(scope, &element.expr)?);
            let named = items.iter().position(|item| item.name() == Some(name));
            match named.or_else(|| items.iter().position(|item| item.name().is_none())).map(|at| &mut items[at]) {
                Some(Item::Column { id, yields, .. }) => (*id, *yields) = (new, false),
                Some(Item::Fields { replace, .. }) => {
                    replace.retain(|(key, _)| key != name);
                    replace.push((name.clone(), new));
                }
                None => {
                    return refuse_at(element.column_name.span.start, format!("{name} is both left out and replaced"));
                }
            }
        }
        if items.is_empty() { refuse_at(at, "no column is left") } else { Ok((at, items)) }
    }
}

fn require_column(relations: &[Relation], name: &Ident) -> Bound<()> {
    let is_known =
        relations.iter().any(|relation| relation.column(&name.value).is_some() || relation.is_open_to(&name.value));
    if is_known { Ok(()) } else { refuse_at(name.span.start, format!("there is no column {} here", name.value)) }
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

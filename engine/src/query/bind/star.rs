//! `*`, and what its `EXCEPT` and `REPLACE` change.

use super::Binder;
use super::refusal::{Bound, refuse_any, refuse_at};
use super::scope::{Relation, Scope};
use crate::query::graph::Id;
use crate::query::plan::{Edits, Item, Replacement};
use crate::query::value::Value;
use sqlparser::ast::{ExcludeSelectItem, Ident, WildcardAdditionalOptions};
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    pub(super) fn star(
        &mut self,
        scope: &Scope,
        relations: &[Relation],
        options: &WildcardAdditionalOptions,
    ) -> Bound<(Location, Vec<Item>)> {
        let at = options.wildcard_token.0.span.start;
        let is_odd = options.opt_ilike.is_some() || options.opt_rename.is_some() || options.opt_alias.is_some();
        refuse_any(at, &[(is_odd, "this form of *")])?;
        let mut result = Relation::default();
        for (place, relation) in relations.iter().enumerate() {
            result.items.extend(relation.items.iter().cloned().map(|item| match item {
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
        for name in excepted {
            self.edit(&mut result, relations, self.path_of(name), None, name.span.start)?;
        }
        for name in excluded {
            let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
            let path = parts.iter().flat_map(|part| self.path_of(part)).collect();
            self.edit(&mut result, relations, path, None, parts.first().map_or(at, |first| first.span.start))?;
        }
        for element in options.opt_replace.iter().flat_map(|list| &list.items) {
            let (name, new) = (&element.column_name, self.expression(scope, &element.expr)?);
            self.edit(&mut result, relations, self.path_of(name), Some(new), name.span.start)?;
        }
        if result.items.is_empty() { refuse_at(at, "no column is left") } else { Ok((at, result.items)) }
    }

    fn path_of(&self, name: &Ident) -> Vec<String> {
        let inward = self.nested_names.get(&name.span.start).into_iter().flatten();
        [&name.value].into_iter().chain(inward).cloned().collect()
    }

    /// Removes what is at `path` from the result, or replaces it with `new`.
    fn edit(
        &mut self,
        result: &mut Relation,
        relations: &[Relation],
        mut path: Vec<String>,
        new: Option<Id>,
        at: Location,
    ) -> Bound<()> {
        let has = |relation: &Relation, key: &str| relation.column(key).is_some() || relation.is_open_to(key);
        if path.len() > 1 && relations.iter().any(|relation| relation.name == path[0]) {
            path.remove(0);
        }
        // Logs spell nesting with dotted keys too, so any of the path's dots may be part of the outermost key.
        let splits = (1..=path.len()).map(|len| (path[..len].join("."), &path[len..]));
        let splits = splits.flat_map(|(key, inward)| {
            self.other_spellings(relations, &key).into_iter().chain([key]).map(move |key| (key, inward))
        });
        let known: Vec<_> = splits.filter(|(key, _)| relations.iter().any(|relation| has(relation, key))).collect();
        if known.is_empty() {
            return refuse_at(at, format!("there is no column {} here", path.join(".")));
        }
        for (key, inward) in known {
            match (new, inward) {
                (None, []) => leave_out(result, key),
                (Some(_), _) if !has(result, &key) => {
                    return refuse_at(at, format!("{key} is both left out and replaced"));
                }
                (Some(id), []) => replace(result, Replacement { key, id, adds: path.len() == 1 }),
                (None, _) if !has(result, &key) => {}
                _ => {
                    let outer = result.column(&key).map_or_else(|| self.edited_field(relations, &key, at), Ok)?;
                    let keys = inward.iter().map(|key| self.graph.add_constant(Value::Text(key)));
                    let arguments: Vec<Id> = [outer].into_iter().chain(new).chain(keys).collect();
                    let id = self.call(if new.is_some() { "with path" } else { "without path" }, &arguments, at)?;
                    replace(result, Replacement { key, id, adds: false });
                }
            }
        }
        // A line that can't be parsed is itself the `message`, so editing that edits all of it.
        let is_whole_line = matches!(&path[..], [key] if key == "message" || key == "_message");
        for edits in edits_of(result).filter(|_| !is_whole_line) {
            edits.removed_keys.extend(path.last().cloned());
        }
        Ok(())
    }
}

fn edits_of(result: &mut Relation) -> impl Iterator<Item = &mut Edits> {
    result.items.iter_mut().filter_map(|item| if let Item::Fields(edits) = item { Some(edits) } else { None })
}

fn leave_out(result: &mut Relation, key: String) {
    result.items.retain(|item| item.name() != Some(&key));
    for edits in edits_of(result) {
        edits.replace.retain(|replacement| replacement.key != key);
        edits.except.push(key.clone());
    }
}

fn replace(result: &mut Relation, mut new: Replacement) {
    if let Some(Item::Column { id, yields, .. }) = result.items.iter_mut().find(|item| item.name() == Some(&new.key)) {
        (*id, *yields) = (new.id, false);
    } else if let Some(edits) = edits_of(result).next() {
        new.adds |= edits.replace.extract_if(.., |old| old.key == new.key).any(|old| old.adds);
        edits.replace.push(new);
    }
}

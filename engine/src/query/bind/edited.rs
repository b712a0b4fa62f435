//! What a name stands for after a subquery's `EXCEPT` and `REPLACE`. An outer query must not bring back what they took out.

use super::Binder;
use super::refusal::Bound;
use super::scope::Relation;
use crate::query::graph::{Id, Op};
use crate::query::path::Path;
use crate::query::plan::Item;
use crate::query::value::{Type, Value};
use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Location, Span};

impl Binder<'_> {
    /// `own` is what the name stands for in `logs`.
    pub(super) fn as_edited(&mut self, relations: &[Relation], ident: &Ident, own: Id) -> Bound<Id> {
        let mut with_fields =
            relations.iter().filter_map(|relation| Some((relation, relation.items.iter().find_map(Item::edits)?)));
        let Some((relation, edits)) = with_fields.next() else { return Ok(own) };
        let (name, at, null) = (ident.value.as_str(), ident.span.start, self.graph.add_constant(Value::Null));
        let formats = &self.resources.formats;
        let (level_keys, message_keys) = (formats.keys(|keys| keys.level), formats.keys(|keys| keys.message));
        if name == "_message" && message_keys.iter().copied().any(|key| !relation.is_open_to(key)) {
            let mut sources = vec![null];
            for key in message_keys.iter().copied().filter(|key| !edits.leaves_out(key.as_bytes())) {
                sources.push(self.column(relations, &Ident { value: key.to_owned(), ..ident.clone() })?);
                self.optional_field(key);
            }
            return self.call("coalesce", &sources, at);
        }
        if let Some(new) = level_keys.iter().find_map(|key| relation.column(key)).filter(|_| name == "_level") {
            let severity = self.call("severity of", &[new], at)?;
            let level = self.call("level with severity", &[severity], at)?;
            return self.call("coalesce", &[level, own], at);
        }
        // These are the built-in columns that come from a field, each with that field's keys, best first.
        let sources = [("_time", formats.keys(|keys| keys.time)), ("_level", level_keys), ("_message", message_keys)];
        let Some((built_in, keys)) = sources.into_iter().find(|(_, keys)| keys.contains(&name)) else { return Ok(own) };
        let replaced = relation
            .column(built_in)
            .filter(|&id| !matches!(self.graph[id].op, Op::BuiltIn(own) if own.name() == built_in));
        let Some(new) = replaced.or(edits.leaves_out(built_in.as_bytes()).then_some(null)) else { return Ok(own) };
        // The field was the built-in column's source if it is there, and none with a better key is.
        let better =
            keys.iter().take_while(|key| **key != name).map(|key| self.optional_field(key)).collect::<Vec<_>>();
        let mut conditions: Vec<Id> =
            better.iter().map(|&field| self.graph.add(Op::IsNull, &[field], Type::Bool)).collect();
        let is_absent = self.graph.add(Op::IsNull, &[own], Type::Bool);
        conditions.push(self.not(is_absent));
        let was_source = self.graph.add(Op::And, &conditions, Type::Bool);
        Ok(self.case(&[was_source, new, own]))
    }

    /// A field as `relations` give it, for an edit of a path inside it.
    pub(super) fn edited_field(&mut self, relations: &[Relation], key: &str, at: Location) -> Bound<Id> {
        let ident = Ident::with_span(Span::new(at, at), key);
        let own = self.optional_field(key);
        let edited = self.as_edited(relations, &ident, own)?;
        self.without_removed_values(relations, &ident, edited)
    }

    /// The built-in columns, of time and level, to which a select list gives another value than the record's own.
    pub(super) fn redefined_built_ins(&self, list: &Relation) -> Vec<&'static str> {
        let formats = &self.resources.formats;
        let is_redefined = |name: &str| {
            list.column(name).is_some_and(|id| match &self.graph[id].op {
                Op::BuiltIn(own) => own.name() != name,
                op => *op != Op::Field(Path::of(name)),
            })
        };
        let sources = [("_time", formats.keys(|keys| keys.time)), ("_level", formats.keys(|keys| keys.level))];
        let redefined =
            sources.into_iter().filter(|(name, keys)| keys.iter().chain([name]).any(|key| is_redefined(key)));
        redefined.map(|(name, _)| name).collect()
    }

    /// A field that gets no hint if no record has it.
    pub(super) fn optional_field(&mut self, key: &str) -> Id {
        let field = self.graph.add(Op::Field(Path::of(key)), &[], Type::Any);
        *self.optional_fields.push_mut(field)
    }

    /// A message may be a whole line that was not parsed, or the text that `-e` took a removed value from. Any other
    /// name's value is given back as it is.
    pub(super) fn without_removed_values(
        &mut self,
        relations: &[Relation],
        ident: &Ident,
        mut message: Id,
    ) -> Bound<Id> {
        let (name, at) = (ident.value.as_str(), ident.span.start);
        let edits = relations.iter().flat_map(|relation| &relation.items).find_map(Item::edits);
        let Some(edits) =
            edits.filter(|_| name == "_message" || self.resources.formats.keys(|keys| keys.message).contains(&name))
        else {
            return Ok(message);
        };
        for key in edits.removed_keys.iter().filter(|key| self.resources.extracted.contains(key) && *key != name) {
            let mut old = self.optional_field(key);
            if let Some(new) = edits.replacement(key.as_bytes()) {
                let new = self.convert(new, Type::Text, at)?;
                old = self.function_of("nullif", &[(old, at), (new, at)], at)?;
            }
            message = self.call("without value", &[message, old], at)?;
        }
        if edits.removed_keys.is_empty() || !matches!(name, "message" | "_message") {
            return Ok(message);
        }
        let keys = edits.removed_keys.iter().map(|key| self.graph.add_constant(Value::Text(key)));
        let arguments: Vec<Id> = [message].into_iter().chain(keys).collect();
        self.call("cut at keys", &arguments, at)
    }
}

//! What a name stands for after a subquery's `EXCEPT` and `REPLACE`. An outer query must not bring back what they took out.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use super::scope::Relation;
use crate::query::graph::{BuiltIn, Id, Op};
use crate::query::path::Path;
use crate::query::plan::{Edits, Item};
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

    /// Keeps an output's own query from what the pipeline's query has hidden, by the ways that a subquery leaves open.
    /// `own` is what the name stands for in the record as it was read.
    pub(super) fn as_pipeline_left_it(&mut self, ident: &Ident, own: Id) -> Bound<Id> {
        let at = ident.span.start;
        let edits = self.logs.items.iter().find_map(Item::edits).filter(|_| self.logs.hides_values());
        let Some(edits) = edits.cloned() else { return Ok(own) };
        match self.graph[own].op {
            Op::BuiltIn(BuiltIn::Raw) => refuse_at(
                at,
                "the pipeline's query changes the records, so an output can't have their original text; name the fields",
            ),
            Op::BuiltIn(BuiltIn::Level) => {
                Ok(self.unless_left_out(&edits, &self.resources.formats.keys(|keys| keys.level), own))
            }
            Op::BuiltIn(BuiltIn::Time) => self.time_as_pipeline_left_it(&edits, ident, own),
            // `-e` may have taken a value out of any field.
            Op::Field(_) => self.without_extracted(&edits, &ident.value, own, at),
            _ => Ok(own),
        }
    }

    /// A line with no time inherits one, which may be from a field that is gone. So once the pipeline's query touches a
    /// time key, `_time` comes only from the fields of its result.
    fn time_as_pipeline_left_it(&mut self, edits: &Edits, ident: &Ident, own: Id) -> Bound<Id> {
        let (keys, logs) = (self.resources.formats.keys(|keys| keys.time), [self.logs.clone()]);
        let is_left_out = |key: &str| edits.leaves_out(key.as_bytes()) && logs[0].column(key).is_none();
        if !keys.iter().any(|key| is_left_out(key) || logs[0].column(key).is_some_and(|new| new != own)) {
            return Ok(own);
        }
        let mut times = vec![self.graph.add_constant(Value::Null)];
        for key in keys.into_iter().filter(|key| !is_left_out(key)) {
            let field = self.column(&logs, &Ident { value: key.to_owned(), ..ident.clone() })?;
            self.optional_field(key);
            times.push(self.call("to_timestamp", &[field], ident.span.start)?);
        }
        self.call("coalesce", &times, ident.span.start)
    }

    /// A built-in column, or NULL for a record that has one of its `keys` which `edits` leave out.
    fn unless_left_out(&mut self, edits: &Edits, keys: &[&str], built_in: Id) -> Id {
        keys.iter().filter(|key| edits.leaves_out(key.as_bytes())).fold(built_in, |kept, key| {
            let field = self.optional_field(key);
            let is_absent = self.graph.add(Op::IsNull, &[field], Type::Bool);
            self.case(&[is_absent, kept])
        })
    }

    /// A column of the pipeline's result may be a copy of a line that was not parsed, and is then cut at a removed key.
    pub(super) fn cut_as_pipeline_does(&mut self, ident: &Ident, id: Id) -> Bound<Id> {
        let (ty, at) = (self.graph[id].ty, ident.span.start);
        let is_pipelines_text = self.logs.column(&ident.value) == Some(id) && matches!(ty, Type::Any | Type::Text);
        let edits = self.logs.items.iter().find_map(Item::edits).filter(|_| is_pipelines_text);
        let Some(edits) = edits.cloned() else { return Ok(id) };
        let cut = self.cut_at_removed_keys(&edits, id, at)?;
        self.convert(cut, ty, at)
    }

    /// A field as `relations` give it, for an edit of a path inside it.
    pub(super) fn edited_field(&mut self, relations: &[Relation], key: &str, at: Location) -> Bound<Id> {
        let ident = Ident::with_span(Span::new(at, at), key);
        let own = self.optional_field(key);
        let own = self.as_pipeline_left_it(&ident, own)?;
        let edited = self.as_edited(relations, &ident, own)?;
        self.without_removed_values(relations, &ident, edited)
    }

    /// A field that gets no hint if no record has it.
    pub(super) fn optional_field(&mut self, key: &str) -> Id {
        let field = self.graph.add(Op::Field(Path::of(key)), &[], Type::Any);
        *self.optional_fields.push_mut(field)
    }

    /// A message may be a whole line that was not parsed, or the text that `-e` took a removed value from. Any other
    /// name's value is given back as it is.
    pub(super) fn without_removed_values(&mut self, relations: &[Relation], ident: &Ident, message: Id) -> Bound<Id> {
        let (name, at) = (ident.value.as_str(), ident.span.start);
        let edits = relations.iter().flat_map(|relation| &relation.items).find_map(Item::edits);
        let Some(edits) =
            edits.filter(|_| name == "_message" || self.resources.formats.keys(|keys| keys.message).contains(&name))
        else {
            return Ok(message);
        };
        let message = self.without_extracted(edits, name, message, at)?;
        if matches!(name, "message" | "_message") { self.cut_at_removed_keys(edits, message, at) } else { Ok(message) }
    }

    /// The value of the field `name`, without the values that `-e` has extracted and `edits` remove or change.
    fn without_extracted(&mut self, edits: &Edits, name: &str, mut value: Id, at: Location) -> Bound<Id> {
        for key in edits.removed_keys.iter().filter(|key| self.resources.extracted.contains(key) && *key != name) {
            let mut old = self.optional_field(key);
            if let Some(new) = edits.replacement(key.as_bytes()) {
                let new = self.convert(new, Type::Text, at)?;
                old = self.function_of("nullif", &[(old, at), (new, at)], at)?;
            }
            value = self.call("without value", &[value, old], at)?;
        }
        Ok(value)
    }

    fn cut_at_removed_keys(&mut self, edits: &Edits, text: Id, at: Location) -> Bound<Id> {
        if edits.removed_keys.is_empty() {
            return Ok(text);
        }
        let keys = edits.removed_keys.iter().map(|key| self.graph.add_constant(Value::Text(key)));
        let arguments: Vec<Id> = [text].into_iter().chain(keys).collect();
        self.call("cut at keys", &arguments, at)
    }
}

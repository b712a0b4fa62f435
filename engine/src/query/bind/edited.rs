//! What a name stands for after a subquery's `EXCEPT` and `REPLACE`. An outer query must not bring back what they took out.

use super::Binder;
use super::refusal::Bound;
use super::scope::Relation;
use crate::query::graph::{Id, Op};
use crate::query::path::Path;
use crate::query::plan::Item;
use crate::query::reshape::BUILT_INS;
use crate::query::value::{Type, Value};
use crate::record::formats::LEFTOVER_KEYS;
use crate::record::formats::line::INNER;
use lograil_kernel::keys::UsualKeys;
use lograil_kernel::tape::Role;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Location, Span};

impl Binder<'_> {
    /// `own` is what the name stands for in `logs`.
    pub(super) fn as_edited(&mut self, relations: &[Relation], ident: &Ident, own: Id) -> Bound<Id> {
        let mut with_fields =
            relations.iter().filter_map(|relation| Some((relation, relation.items.iter().find_map(Item::edits)?)));
        let Some((relation, edits)) = with_fields.next() else { return Ok(own) };
        let (name, at, null) = (ident.value.as_str(), ident.span.start, self.graph.add_constant(Value::Null));
        let in_play = || {
            edits
                .except
                .iter()
                .map(String::as_str)
                .chain(edits.replace.iter().map(|replacement| &*replacement.key))
                .chain(relation.items.iter().filter_map(Item::name))
                .chain([name])
        };
        let [time_keys, level_keys, message_keys] =
            [Role::Time, Role::Level, Role::Message].map(|role| self.keys_of(role, in_play()));
        let is_edited = |key: &String| !relation.is_open_to(key);
        if name == "_message" && message_keys.iter().any(is_edited) {
            let mut sources = vec![null];
            for key in message_keys.iter().filter(|key| !edits.leaves_out(key.as_bytes())) {
                sources.push(self.column(relations, &Ident { value: key.clone(), ..ident.clone() })?);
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
        let sources = [("_time", time_keys), ("_level", level_keys), ("_message", message_keys)];
        let mut value = own;
        // An object may hold the sources of several.
        for (built_in, keys) in sources.into_iter().filter(|(_, keys)| keys.iter().any(|key| key == name)) {
            let replaced = relation
                .column(built_in)
                .filter(|&id| !matches!(self.graph[id].op, Op::BuiltIn(own) if own.name() == built_in));
            let Some(new) = replaced.or(edits.leaves_out(built_in.as_bytes()).then_some(null)) else { continue };
            // The field was the built-in column's source if it is there, and none with a better key is.
            let better: Vec<Id> =
                keys.iter().take_while(|key| *key != name).map(|key| self.optional_field(key)).collect();
            let mut conditions: Vec<Id> =
                better.iter().map(|&field| self.graph.add(Op::IsNull, &[field], Type::Bool)).collect();
            let is_absent = self.graph.add(Op::IsNull, &[own], Type::Bool);
            conditions.push(self.not(is_absent));
            let was_source = self.graph.add(Op::And, &conditions, Type::Bool);
            value = self.case(&[was_source, new, value]);
        }
        Ok(value)
    }

    /// The outermost keys that a built-in column may come from, best first: those that the user has named, the usual
    /// ones, and any further one among `in_play`.
    fn keys_of<'k>(&self, role: Role, in_play: impl Iterator<Item = &'k str>) -> Vec<String> {
        let parser = &self.resources.parser;
        let is_built_in = |key: &str| BUILT_INS.iter().any(|(name, _)| *name == key);
        let further = in_play.filter(|key| !is_built_in(key) && parser.may_lead_to(role, key)).map(str::to_owned);
        let known = parser.named_keys(role).chain(UsualKeys::ALL.of(role).iter().copied()).map(str::to_owned);
        known.chain(further).fold(Vec::new(), |mut keys, key| {
            keys.extend((!keys.contains(&key)).then_some(key));
            keys
        })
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
        let is_redefined = |name: &str| {
            list.column(name).is_some_and(|id| match &self.graph[id].op {
                Op::BuiltIn(own) => own.name() != name,
                op => *op != Op::Field(Path::of(name)),
            })
        };
        let sources = [("_time", Role::Time), ("_level", Role::Level)];
        let has_new_key = |role| self.keys_of(role, std::iter::empty()).iter().any(|key| is_redefined(key));
        let redefined = sources.into_iter().filter(|&(name, role)| is_redefined(name) || has_new_key(role));
        redefined.map(|(name, _)| name).collect()
    }

    /// A field that gets no hint if no record has it.
    pub(super) fn optional_field(&mut self, key: &str) -> Id {
        let field = self.graph.add(Op::Field(Path::of(key)), &[], Type::Any);
        *self.optional_fields.push_mut(field)
    }

    /// A message may be a whole line that was not parsed, or the text that a format or `-e` took a removed value from. Any other
    /// field of such a line may hold a removed key.
    pub(super) fn without_removed_values(
        &mut self,
        relations: &[Relation],
        ident: &Ident,
        mut message: Id,
    ) -> Bound<Id> {
        let (name, at) = (ident.value.as_str(), ident.span.start);
        let edits = relations.iter().flat_map(|relation| &relation.items).find_map(Item::edits);
        let Some(edits) = edits.filter(|edits| !edits.removed_keys.is_empty()) else { return Ok(message) };
        let keys: Vec<Id> = edits.removed_keys.iter().map(|key| self.graph.add_constant(Value::Text(key))).collect();
        if name.strip_prefix(INNER).is_some_and(|own| edits.removed_keys.iter().any(|key| key == own))
            || LEFTOVER_KEYS.contains(&name)
        {
            return Ok(self.graph.add_constant(Value::Null));
        }
        if !matches!(name, "message" | "_message") && matches!(self.graph[message].op, Op::Field(_)) {
            let arguments = [&[message, self.raw()][..], &keys].concat();
            message = self.call("cut at keys in line", &arguments, at)?;
        }
        if name != "_message" && !self.resources.parser.may_lead_to(Role::Message, name) {
            return Ok(message);
        }
        for key in edits
            .removed_keys
            .iter()
            .filter(|key| *key != name && !BUILT_INS.iter().any(|(built_in, _)| built_in == key))
        {
            let mut old = self.optional_field(key);
            if let Some(new) = edits.replacement(key.as_bytes()) {
                let new = self.convert(new, Type::Text, at)?;
                old = self.function_of("nullif", &[(old, at), (new, at)], at)?;
            }
            if self.resources.extracted.contains(key) {
                message = self.call("without value", &[message, old], at)?;
            } else if matches!(name, "message" | "_message") && key != "message" {
                let raw = self.raw();
                message = self.call("without value of line", &[message, old, raw], at)?;
            }
        }
        if !matches!(name, "message" | "_message") {
            return Ok(message);
        }
        let arguments: Vec<Id> = [message].into_iter().chain(keys).collect();
        self.call("cut at keys", &arguments, at)
    }
}

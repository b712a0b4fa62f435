//! Comparing and ordering levels by severity.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use crate::query::functions::level_of;
use crate::query::graph::{BuiltIn, Id, Op};
use crate::query::value::{Type, Value};
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    /// Whether the operands are to be taken as levels.
    pub(super) fn are_levels(&self, operands: &[Id]) -> bool {
        let types = || operands.iter().map(|&id| self.graph[id].ty);
        types().any(|ty| ty == Type::Level) && !types().any(|ty| matches!(ty, Type::Bool | Type::Interval | Type::Time))
    }

    /// A number that orders as the level does, or NULL for what is no level.
    pub(super) fn severity(&mut self, id: Id, at: Location) -> Bound<Id> {
        self.require_level(id, at)?;
        self.call("severity of", &[id], at)
    }

    /// Both operands as texts that are equal if the levels are.
    pub(super) fn level_names(&mut self, operands: [Id; 2], at: Location) -> Bound<[Id; 2]> {
        let is_built_in = operands.map(|id| self.graph[id].op == Op::BuiltIn(BuiltIn::Level));
        let [left, right] = [0, 1].map(|side| {
            // An expression such as `coalesce(_level, 'none')` may well give what is no level.
            if is_built_in[1 - side] {
                self.require_level(operands[side], at)?;
            }
            match is_built_in[side] {
                true => self.convert(operands[side], Type::Text, at),
                false => self.call("name of level", &[operands[side]], at),
            }
        });
        Ok([left?, right?])
    }

    /// A misspelled level would quietly match nothing.
    fn require_level(&self, id: Id, at: Location) -> Bound<()> {
        match self.graph.constant(id) {
            Some(value) if value != Value::Null && level_of(value).is_none() => {
                refuse_at(at, format!("'{value}' is not a level; there are trace, debug, info, warn, error and fatal"))
            }
            _ => Ok(()),
        }
    }
}

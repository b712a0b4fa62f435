//! Turning a query's rows back into records, which every output knows how to spell.

use super::evaluate::Evaluator;
use super::frame::Frame;
use super::functions::level_of;
use super::plan::{Item, Query};
use super::reshape::{BUILT_INS, Fate, Reshaping};
use super::value::Value;
use crate::format::chunk::{Fallback, Record};
use crate::format::parser::{Depth, Parsed, Parser};
use crate::sink::columns::{Columns, RECORDS_FOR_COLUMNS};
use crate::sink::feed::Feed;
use crate::source::origin::Origin;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::tape::{self, Role};
use std::fmt::Write;
use std::sync::Arc;

pub(super) struct Results {
    query: Arc<Query>,
    /// For each of [`BUILT_INS`].
    fates: [Fate; 3],
    /// For the text of the record that a row came from.
    original: (Parser, Buffer),
    /// For the JSON object that a row becomes.
    reshaped: (Parser, Buffer),
}

impl Results {
    pub(super) fn new(query: &Arc<Query>) -> Self {
        let recipe = &query.surroundings.parser;
        Self {
            query: query.clone(),
            fates: BUILT_INS.map(|(name, _)| Fate::of(query, name)),
            original: (recipe.parser(), Buffer::default()),
            reshaped: (recipe.for_json(), Buffer::default()),
        }
    }

    fn evaluate(&self, frame: &mut Frame, evaluator: &mut Evaluator) {
        let ids = self.query.items.iter().flat_map(|item| item.ids(self.query.raw));
        evaluator.evaluate_all(ids.filter(|_| !frame.is_empty()).collect::<Vec<_>>(), frame);
    }

    pub(super) fn decide_columns(&mut self, frame: &mut Frame, evaluator: &mut Evaluator, columns: &Columns) {
        self.evaluate(frame, evaluator);
        columns.decide((0..frame.len().min(RECORDS_FOR_COLUMNS)).flat_map(|row| {
            let (parser, text, ..) = self.record(frame, row, Depth::Fields);
            parser.keys(text)
        }));
    }

    /// `origin` is for the rows that have none of their own.
    pub(super) fn render(
        &mut self,
        frame: &mut Frame,
        evaluator: &mut Evaluator,
        origin: &Arc<Origin>,
        feed: &mut Feed<'_>,
    ) {
        self.evaluate(frame, evaluator);
        for (row, envelope) in frame.envelopes.iter().enumerate() {
            let (parser, text, record, parsed) = self.record(frame, row, feed.depth);
            feed.write(envelope.origin.as_ref().unwrap_or(origin), parser, text, &record, parsed);
        }
    }

    fn record(&mut self, frame: &Frame, row: usize, depth: Depth) -> (&Parser, &Buffer, Record, Parsed) {
        let (mut record, query) = (frame.envelopes[row].record, &*self.query);
        let mut parsed = Parsed::default();
        if query.outline.columns.is_none() {
            let (parser, text) = &mut self.original;
            text.clear();
            record.text = text.append(frame.vectors[&query.raw].get(row).text().unwrap_or_default().as_bytes());
            parser.forget_text();
            let needed = if self.fates == [Fate::Kept; 3] { Depth::Fields } else { Depth::Meaning };
            parsed = parser.parse(text, &record, if query.outline.reshapes { needed } else { depth });
        }
        if !query.outline.reshapes {
            return (&self.original.0, &self.original.1, record, parsed);
        }
        let (parser, text) = &mut self.reshaped;
        text.clear();
        if depth == Depth::Text && query.outline.columns.is_some() {
            let values = query.items.iter().filter_map(Item::id).map(|id| frame.vectors[&id].get(row));
            values.for_each(|value| _ = write!(text, "{value}\t"));
            text.truncate(text.len() - 1);
        } else {
            let original = query.outline.columns.is_none().then_some((record.text, parsed));
            let (parser, original_text) = &self.original;
            Reshaping { query, fates: self.fates, frame, row, parser, text: original_text, original }.write(text);
        }
        // The record's old time and level must not come back as fallbacks.
        let [time, level, _] = self.fates.map(|fate| match fate {
            Fate::Kept => None,
            Fate::Removed => Some(Value::Null),
            Fate::Replaced(id) => Some(frame.vectors[&id].get(row)),
        });
        record.time = time.map_or(record.time, |_| Fallback::None);
        record.level = level.map_or(record.level, level_of);
        let record = Record { text: Span::new(0, text.len()), truncated: false, malformed: false, ..record };
        parser.forget_text();
        let mut parsed = parser.parse(text, &record, depth);
        if depth == Depth::Meaning {
            give_roles_to_built_ins(parser, text, &mut parsed);
        }
        (parser, text, record, parsed)
    }
}

/// A selected `_time`, `_level` or `_message` is the record's own, unless a well-known key has that role.
fn give_roles_to_built_ins(parser: &mut Parser, text: &Buffer, parsed: &mut Parsed) {
    for (key, role) in BUILT_INS {
        let field = tape::member(text, &parser.tape, key.as_bytes()).map(|member| member.field);
        let Some(place) =
            field.filter(|field| field.kind == tape::Kind::Text).and_then(|field| parser.tape.element_offset(field))
        else {
            continue;
        };
        let value = text.at(parser.tape[place].value);
        match role {
            _ if parser.tape.iter().any(|field| field.role == role) => continue,
            Role::Time => match parser.times.of_value(value) {
                None => continue,
                time => parsed.time = time,
            },
            Role::Level => parsed.level = lograil_kernel::level::Level::parse(value),
            _ => {}
        }
        parser.tape[place].role = role;
    }
}

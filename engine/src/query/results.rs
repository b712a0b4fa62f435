//! Turning a query's rows back into records, which every output knows how to spell.

use super::evaluate::Evaluator;
use super::frame::Frame;
use super::plan::{Item, Query};
use super::value::Value;
use crate::format::chunk::Record;
use crate::format::parser::{Depth, Parsed, Parser};
use crate::sink::columns::{Columns, RECORDS_FOR_COLUMNS};
use crate::sink::feed::Feed;
use crate::source::origin::Origin;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json;
use lograil_kernel::tape::{self, Role, members};
use std::fmt::Write;
use std::sync::Arc;

pub(super) struct Results {
    query: Arc<Query>,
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
            parsed = parser.parse(text, &record, if query.outline.reshapes { Depth::Fields } else { depth });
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
            write_object(text, &query.items, frame, row, &self.original);
        }
        let record = Record { text: Span::new(0, text.len()), truncated: false, malformed: false, ..record };
        parser.forget_text();
        let mut parsed = parser.parse(text, &record, depth);
        if depth == Depth::Meaning {
            give_roles_to_built_ins(parser, text, &mut parsed);
        }
        (parser, text, record, parsed)
    }
}

fn write_object(out: &mut Buffer, items: &[Item], frame: &Frame, row: usize, (parser, text): &(Parser, Buffer)) {
    let begin = |out: &mut Buffer, key: &[u8]| {
        out.push(if out.is_empty() { b'{' } else { b',' });
        json::write::string(out, key);
        out.push(b':');
    };
    let write = |out: &mut Buffer, key: &str, value: Value<'_>| {
        begin(out, key.as_bytes());
        value.write_json(out);
    };
    let is_column = |key: &[u8]| {
        items.iter().any(|item| matches!(item, Item::Column { name, yields: false, .. } if name.as_bytes() == key))
    };
    let is_own = |key: &str| {
        let is_kept =
            |item: &Item| matches!(item, Item::Fields { except, .. } if !except.iter().any(|name| name == key));
        items.iter().any(is_kept) && tape::member(text, &parser.tape, key.as_bytes()).is_some()
    };
    for item in items {
        let (except, replace) = match item {
            Item::Column { name, yields: true, .. } if is_own(name) => continue,
            Item::Column { name, id, .. } => {
                write(out, name, frame.vectors[id].get(row));
                continue;
            }
            Item::Fields { except, replace } => (except, replace),
        };
        for member in members(&parser.tape) {
            let key = text.at(member.field.key);
            match replace.iter().find(|(name, _)| name.as_bytes() == key) {
                _ if is_column(key) || except.iter().any(|name| name.as_bytes() == key) => {}
                Some((name, id)) => write(out, name, frame.vectors[id].get(row)),
                None => {
                    begin(out, key);
                    json::write::value(out, text, member);
                }
            }
        }
        for (name, id) in replace.iter().filter(|(name, _)| !is_own(name) && !is_column(name.as_bytes())) {
            frame.vectors[id].get(row).present().into_iter().for_each(|value| write(out, name, value));
        }
    }
    out.extend(if out.is_empty() { b"{}" } else { b"}" });
}

/// A selected `_time`, `_level` or `_message` is the record's own, unless a well-known key has that role.
fn give_roles_to_built_ins(parser: &mut Parser, text: &Buffer, parsed: &mut Parsed) {
    for (key, role) in [("_time", Role::Time), ("_level", Role::Level), ("_message", Role::Message)] {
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

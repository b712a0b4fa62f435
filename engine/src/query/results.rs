//! Turning a query's rows back into records, which every output knows how to encode.

use super::evaluate::Evaluator;
use super::frame::{Envelope, Frame};
use super::functions::level_of;
use super::plan::{Item, Query};
use super::reshape::{BUILT_INS, Fate, Reshaping, leaves_alone};
use super::value::Value;
use crate::record::chunk::{Fallback, Record};
use crate::record::learned::AnnexId;
use crate::record::origin::Origin;
use crate::record::parser::{Depth, Parsed, Parser, Vocabulary};
use crate::record::view::RecordSink;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::tape::{self, Role};
use std::fmt::Write;
use std::sync::Arc;

pub(super) struct Results {
    query: Arc<Query>,
    /// What the query does with each of [`BUILT_INS`].
    fates: [Fate; 3],
    /// Whether each row has the very time and level of its record. Its fields, once they are JSON, may suggest others:
    /// they no longer show which were only pairs at the end of a sentence.
    keeps: [bool; 2],
    /// These parse and hold the text of the record that a row came from.
    original: (Parser, Buffer),
    /// These parse and hold the JSON object that a row becomes.
    reshaped: (Parser, Buffer),
}

impl Results {
    pub(super) fn new(query: &Arc<Query>) -> Self {
        let parsers = &query.settings.parser;
        let fates = BUILT_INS.map(|(name, _)| Fate::of(query, name));
        let vocabulary = if query.outline.columns.is_some() { Vocabulary::Usual } else { Vocabulary::Whole };
        Self {
            query: query.clone(),
            fates,
            keeps: [0, 1].map(|index| fates[index] == Fate::Kept && leaves_alone(query, BUILT_INS[index].1)),
            original: (parsers.parser(), Buffer::default()),
            reshaped: (parsers.for_json(vocabulary).parser(), Buffer::default()),
        }
    }

    fn evaluate(&self, frame: &mut Frame, evaluator: &mut Evaluator) {
        let ids = self.query.items.iter().flat_map(|item| item.ids(self.query.raw));
        evaluator.evaluate_all(ids.filter(|_| !frame.is_empty()).collect::<Vec<_>>(), frame);
    }

    /// The keys of up to `rows` rows. `origin` is for the rows that have none of their own.
    pub(super) fn first_keys(
        &mut self,
        frame: &mut Frame,
        rows: usize,
        evaluator: &mut Evaluator,
        origin: &Origin,
    ) -> Vec<String> {
        self.evaluate(frame, evaluator);
        let keys = (0..frame.len().min(rows)).flat_map(|row| {
            let (parser, text, ..) = self.record(frame, row, origin, Depth::Fields);
            parser.keys(text)
        });
        keys.collect()
    }

    /// `origin` is for the rows that have none of their own.
    pub(super) fn write(
        &mut self,
        frame: &mut Frame,
        evaluator: &mut Evaluator,
        origin: &Arc<Origin>,
        sink: &mut impl RecordSink,
    ) {
        self.evaluate(frame, evaluator);
        for (row, envelope) in frame.envelopes.iter().enumerate() {
            let (parser, text, record, parsed) = self.record(frame, row, origin, sink.depth());
            sink.write(envelope.origin.as_ref().unwrap_or(origin), parser, text, &record, parsed);
        }
    }

    /// Appends the rows to `text` as records that another query can scan, and gives an envelope for each.
    pub(super) fn append_records(
        &mut self,
        frame: &mut Frame,
        evaluator: &mut Evaluator,
        origin: &Origin,
        depth: Depth,
        text: &mut Buffer,
    ) -> Vec<Envelope> {
        self.evaluate(frame, evaluator);
        // Only the time and the level are wanted of this parse.
        let depth = if depth == Depth::Meaning { depth } else { Depth::Text };
        let envelopes = frame.envelopes.iter().enumerate().map(|(row, envelope)| {
            let (_, row_text, record, parsed) = self.record(frame, row, origin, depth);
            let (text, time) = (text.append(row_text.at(record.text)), record.time.settled_as(parsed.time));
            Envelope { record: Record { text, time, level: parsed.level, ..record }, ..envelope.clone() }
        });
        envelopes.collect()
    }

    fn record(
        &mut self,
        frame: &Frame,
        row: usize,
        origin: &Origin,
        depth: Depth,
    ) -> (&Parser, &Buffer, Record, Parsed) {
        let (mut record, query) = (frame.envelopes[row].record, &*self.query);
        let (mut parsed, origin) = (Parsed::default(), frame.envelopes[row].origin.as_deref().unwrap_or(origin));
        for (parser, _) in [&mut self.original, &mut self.reshaped] {
            parser.use_source(origin);
            // A stamp with no year then gets the one that it had when it was first read.
            parser.times().set_written(record.time.known().unwrap_or(query.settings.started));
        }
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
        let record = Record {
            text: Span::new(0, text.len()),
            truncated: false,
            malformed: false,
            annex: AnnexId::NONE,
            ..record
        };
        parser.forget_text();
        let mut parsed = parser.parse(text, &record, depth);
        if depth == Depth::Meaning {
            give_roles_to_built_ins(parser, text, &mut parsed);
            let [keeps_time, keeps_level] = self.keeps;
            if keeps_time && parsed.time != record.time.known() {
                parsed.time = record.time.known();
                take_role_away(parser, Role::Time);
            }
            if keeps_level && parsed.level != record.level {
                parsed.level = record.level;
                take_role_away(parser, Role::Level);
            }
        }
        (parser, text, record, parsed)
    }
}

fn take_role_away(parser: &mut Parser, role: Role) {
    parser.tape.iter_mut().filter(|field| field.role == role).for_each(|field| field.role = Role::Attribute);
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
            Role::Time => match parser.times().of_value(value) {
                None => continue,
                time => parsed.time = time,
            },
            Role::Level => parsed.level = lograil_kernel::level::Level::parse(value),
            _ => {}
        }
        parser.tape[place].role = role;
    }
}

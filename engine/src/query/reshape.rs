//! Writing a row as a JSON object: its listed columns, and the fields of its record as the query has edited them.

use super::frame::Frame;
use super::graph::{Id, Op};
use super::plan::{Edits, Item, Query};
use super::redaction::{MARK, PathEdit, without_value};
use super::value::Value;
use crate::record::parser::{Parsed, Parser};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::write;
use lograil_kernel::level::Level;
use lograil_kernel::tape::{self, Kind, Member, Role, members};
use std::borrow::Cow;

/// The built-in columns that stand for a field of the record.
pub(super) const BUILT_INS: [(&str, Role); 3] =
    [("_time", Role::Time), ("_level", Role::Level), ("_message", Role::Message)];

/// What a query does to one of [`BUILT_INS`], and so to the field that it comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Kept,
    Removed,
    Replaced(Id),
}

impl Fate {
    pub(super) fn of(query: &Query, name: &str) -> Self {
        let Some(edits) = query.items.iter().find_map(Item::edits) else {
            return if query.redefined.contains(&name) { Self::Removed } else { Self::Kept };
        };
        let is_new = |id: &Id| !matches!(query.graph[*id].op, Op::BuiltIn(own) if own.name() == name);
        let listed = query
            .items
            .iter()
            .find(|item| matches!(item, Item::Column { yields: false, .. }) && item.name() == Some(name));
        match listed.and_then(Item::id).filter(is_new).or(edits.replacement(name.as_bytes())) {
            Some(id) => Self::Replaced(id),
            None if edits.leaves_out(name.as_bytes()) => Self::Removed,
            None => Self::Kept,
        }
    }
}

/// A row, and the record that it came from, which `parser` has just parsed.
pub(super) struct Reshaping<'a> {
    pub(super) query: &'a Query,
    /// There is one for each of [`BUILT_INS`].
    pub(super) fates: [Fate; 3],
    pub(super) frame: &'a Frame,
    pub(super) row: usize,
    pub(super) parser: &'a Parser,
    pub(super) text: &'a Buffer,
    /// The record's text, and what parsing it gave. `None` if the query selects none of its fields.
    pub(super) original: Option<(Span, Parsed)>,
}

impl Reshaping<'_> {
    pub(super) fn write(&self, out: &mut Buffer) {
        let extracted = self.removed_cells();
        for item in &self.query.items {
            match item {
                Item::Column { name, yields: true, .. } if self.is_own(name) => {}
                Item::Column { name, id, .. } => self.write_column(out, name.as_bytes(), *id, &extracted),
                Item::Fields(edits) => self.write_fields(out, edits, &extracted),
            }
        }
        out.extend(if out.is_empty() { b"{}" } else { b"}" });
    }

    fn write_fields(&self, out: &mut Buffer, edits: &Edits, extracted: &[Span]) {
        let sources =
            [0, 1, 2].map(|index| (self.fates[index] != Fate::Kept).then(|| self.source_of(BUILT_INS[index].1))?);
        for member in members(&self.parser.tape) {
            let key = self.text.at(member.field.key);
            let is_source =
                |source: &Option<Member<'_>>| source.is_some_and(|source| std::ptr::eq(source.field, member.field));
            let built_in = sources.iter().position(is_source);
            match (edits.replacement(key), built_in.map_or(Fate::Kept, |index| self.fates[index])) {
                _ if self.is_column(key) || edits.leaves_out(key) => {}
                (None, fate @ (Fate::Removed | Fate::Replaced(_))) if key == b"log" => {
                    let new = if let Fate::Replaced(id) = fate { Some(self.value(id)) } else { None };
                    begin(out, key);
                    PathEdit { text: self.text, new, keys: None }.write(out, member, &["level".to_owned()]);
                }
                (Some(id), _) if key == b"log" => self.write_column(out, key, id, extracted),
                (_, Fate::Removed) => {}
                (_, Fate::Replaced(id)) | (Some(id), Fate::Kept) => self.write_column(out, key, id, extracted),
                (None, Fate::Kept) => self.write_member(out, member, extracted),
            }
        }
        for replacement in edits.replace.iter().filter(|replacement| replacement.adds) {
            let key = &replacement.key;
            let has_source = BUILT_INS.iter().zip(&sources).any(|((name, _), source)| name == key && source.is_some());
            if !has_source
                && !self.is_own(key)
                && !self.is_column(key.as_bytes())
                && self.value(replacement.id) != Value::Null
            {
                self.write_column(out, key.as_bytes(), replacement.id, extracted);
            }
        }
    }

    /// The outermost field that a built-in column comes from.
    fn source_of(&self, role: Role) -> Option<Member<'_>> {
        let fields = &self.parser.tape;
        let member = |key: &str| tape::member(self.text, fields, key.as_bytes());
        let numeric_level = |field: &Member<'_>| Level::from_number(self.text.at(field.field.value)).is_some();
        let nested_level = |log: &Member<'_>| {
            log.field.kind == Kind::Object && tape::member(self.text, log.inside, b"level").is_some()
        };
        members(fields).find(|member| member.field.role == role).or_else(|| match role {
            Role::Level => self
                .query
                .level_keys
                .iter()
                .copied()
                .filter_map(member)
                .find(numeric_level)
                .or(member("log").filter(nested_level)),
            _ => None,
        })
    }

    /// Where `-e` has found the values that the query removes or changes. The text around them holds them too.
    fn removed_cells(&self) -> Vec<Span> {
        let edits = self.query.items.iter().find_map(Item::edits);
        let Some(edits) = edits.filter(|_| self.original.is_some_and(|(_, parsed)| parsed.extracted)) else {
            return Vec::new();
        };
        let names = self.query.settings.parser.extracted_names();
        let is_gone = |name: &str, cell: Span| {
            let differs = |id| self.value(id).to_string().as_bytes() != self.text.at(cell);
            edits.leaves_out(name.as_bytes()) || edits.replacement(name.as_bytes()).is_some_and(differs)
        };
        let cells = names.iter().zip(self.parser.cells()).filter_map(|(name, cell)| Some((name, cell.as_ref()?.0)));
        cells.filter(|&(name, cell)| !cell.is_empty() && is_gone(name, cell)).map(|(_, cell)| cell).collect()
    }

    fn write_column(&self, out: &mut Buffer, key: &[u8], id: Id, extracted: &[Span]) {
        begin(out, key);
        match self.value(id) {
            // A new value for the message may have been made from all of the line.
            Value::Text(text) if matches!(key, b"message" | b"_message") => {
                let text = self.without_values(text.as_bytes(), extracted);
                let line_has_key =
                    self.original.is_some_and(|(line, _)| matches!(self.cut(self.text.at(line)), Cow::Owned(_)));
                match self.cut(&text) {
                    // The key was changed beyond recognition, and its value may still be there.
                    Cow::Borrowed(_) if line_has_key => write::string(out, MARK.as_bytes()),
                    text => write::string(out, &text),
                }
            }
            Value::Text(text) => write::string(out, &self.cut(text.as_bytes())),
            value => value.write_json(out),
        }
    }

    fn write_member(&self, out: &mut Buffer, member: Member<'_>, extracted: &[Span]) {
        let (key, span) = (self.text.at(member.field.key), member.field.value);
        begin(out, key);
        let is_in_line = |span: Span| self.original.is_some_and(|(line, _)| span.end <= line.end);
        let overlaps =
            |cell: &Span| is_in_line(span) && is_in_line(*cell) && cell.start < span.end && span.start < cell.end;
        let is_part_of_cell = |cell: &Span| overlaps(cell) && (cell.start < span.start || span.end < cell.end);
        // Values that were unescaped or respelled are no longer at their place in the line.
        let may_hold = |cell: &Span| overlaps(cell) || !is_in_line(span) || !is_in_line(*cell);
        let inside: Vec<Span> = extracted.iter().copied().filter(may_hold).collect();
        match (member.field.kind, self.without_values(self.text.at(span), &inside)) {
            _ if inside.iter().any(is_part_of_cell) => write::string(out, MARK.as_bytes()),
            (Kind::Text, text) if key == b"message" => write::string(out, &self.cut(&text)),
            (Kind::Text, text) => write::string(out, &text),
            (_, Cow::Owned(_)) => write::string(out, MARK.as_bytes()),
            (_, Cow::Borrowed(_)) => write::value(out, self.text, member),
        }
    }

    fn without_values<'t>(&self, text: &'t [u8], cells: &[Span]) -> Cow<'t, [u8]> {
        cells.iter().fold(text.into(), |text, &cell| match without_value(&text, self.text.at(cell)) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => text,
        })
    }

    /// Cuts text at a removed key, if the record has a part that was not parsed into fields.
    fn cut<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let is_unparsed = self.original.is_some_and(|(_, parsed)| !parsed.is_all_fields);
        self.query.removed_keys.as_ref().filter(|_| is_unparsed).map_or(text.into(), |keys| keys.cut(text))
    }

    fn value(&self, id: Id) -> Value<'_> {
        self.frame.vectors[&id].get(self.row)
    }

    /// Whether a listed column takes the place of the field with this key.
    fn is_column(&self, key: &[u8]) -> bool {
        let is_it = |item: &Item| matches!(item, Item::Column { name, yields: false, .. } if name.as_bytes() == key);
        self.query.items.iter().any(is_it)
    }

    /// Whether the record has this field, and it is not left out.
    fn is_own(&self, key: &str) -> bool {
        self.query.items.iter().filter_map(Item::edits).any(|edits| !edits.leaves_out(key.as_bytes()))
            && tape::member(self.text, &self.parser.tape, key.as_bytes()).is_some()
    }
}

fn begin(out: &mut Buffer, key: &[u8]) {
    out.push(if out.is_empty() { b'{' } else { b',' });
    write::string(out, key);
    out.push(b':');
}

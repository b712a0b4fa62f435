//! Writing a row as a JSON object: its listed columns, and the fields of its record as the query has edited them.

use super::frame::Frame;
use super::graph::{Id, Op};
use super::plan::{Edits, Item, Query};
use super::redaction::{MARK, without_value};
use super::value::Value;
use crate::record::formats::LEFTOVER_KEYS;
use crate::record::formats::line::INNER;
use crate::record::parser::{Parsed, Parser};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::write;
use lograil_kernel::tape::{self, Field, Kind, Member, Role, members};
use std::borrow::Cow;
use std::ops::Range;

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

/// Whether a query passes on a record's fields with none of those changed that may have `role`.
pub(super) fn leaves_alone(query: &Query, role: Role) -> bool {
    let may_have_role = |key: &str| query.settings.parser.may_lead_to(role, key);
    query.outline.columns.is_none()
        && query.items.iter().all(|item| match item {
            Item::Column { name, .. } => !may_have_role(name),
            Item::Fields(edits) => !edits.replace.iter().any(|replacement| may_have_role(&replacement.key)),
        })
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

/// What a query leaves of a line that is not simply fields.
#[derive(Default)]
struct Remains<'a> {
    /// The places on the tape of its format's own fields.
    own: Range<usize>,
    /// The line up to the first removed key, if it has one.
    uncut: Option<Span>,
    /// These tell what becomes of the field `message`, if that holds the line.
    new_message: Option<Value<'a>>,
    is_message_removed: bool,
}

/// The values that a query takes out of a record, and that its other fields may hold too.
struct Removed {
    /// Those that `-e` has found.
    cells: Vec<Span>,
    /// Those that were taken from a line which is also the record's message.
    fields: Vec<Field>,
}

impl Reshaping<'_> {
    pub(super) fn write(&self, out: &mut Buffer) {
        let removed = Removed { cells: self.removed_cells(), fields: self.removed_fields_of_line() };
        for item in &self.query.items {
            match item {
                Item::Column { name, yields: true, .. } if self.is_own(name) => {}
                Item::Column { name, id, .. } => self.write_column(out, name.as_bytes(), *id, &removed),
                Item::Fields(edits) => self.write_fields(out, edits, &removed),
            }
        }
        out.extend(if out.is_empty() { b"{}" } else { b"}" });
    }

    fn write_fields(&self, out: &mut Buffer, edits: &Edits, removed: &Removed) {
        let sources = [0, 1, 2]
            .map(|index| (self.fates[index] != Fate::Kept).then(|| self.parser.place_of(BUILT_INS[index].1))?);
        let unmatched = self.original.map_or(&[][..], |(_, parsed)| self.parser.unmatched_columns(parsed));
        if unmatched.iter().any(|name| edits.removed_keys.contains(name)) {
            begin(out, b"message");
            return write::string(out, MARK.as_bytes());
        }
        let remains = self.remains_of_line(edits);
        for member in members(&self.parser.tape) {
            let key = self.text.at(member.field.key);
            let place = self.place(member);
            let at = |place: usize| sources.iter().position(|source| *source == Some(place));
            let fate = at(place).map_or(Fate::Kept, |index| self.fates[index]);
            let has_inner_source = (place + 1..=place + member.inside.len()).any(|inner| at(inner).is_some());
            match (edits.replacement(key), fate) {
                _ if self.is_column(key) || edits.leaves_out(key) || self.may_be_meant(edits, key) => {}
                (None, _) if has_inner_source => {
                    begin(out, key);
                    self.write_around_sources(out, member, &sources);
                }
                (_, Fate::Removed) => {}
                (_, Fate::Replaced(id)) | (Some(id), Fate::Kept) => self.write_column(out, key, id, removed),
                (None, Fate::Kept) if !self.is_among(&remains, member) => {}
                (None, Fate::Kept) => self.write_member(out, member, removed),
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
                self.write_column(out, key.as_bytes(), replacement.id, removed);
            }
        }
    }

    fn remains_of_line(&self, edits: &Edits) -> Remains<'_> {
        let Some((line, parsed)) = self.original.filter(|(_, parsed)| !parsed.is_all_fields) else {
            return Remains::default();
        };
        let message = tape::member(self.text, &self.parser.tape, b"message").filter(|_| parsed.keeps_text);
        let line = message.map_or(line, |message| message.field.value);
        let cut = self.query.removed_keys.as_ref().and_then(|keys| keys.find(self.text.at(line)));
        let own = self.parser.own_fields(parsed);
        let mut remains =
            Remains { own, uncut: cut.map(|len| line.part(0..len)), new_message: None, is_message_removed: false };
        if let Some(message) = message {
            let is_built_in = message.field.role == Role::Message;
            match (edits.replacement(b"message"), if is_built_in { self.fates[2] } else { Fate::Kept }) {
                (Some(id), _) | (_, Fate::Replaced(id)) => remains.new_message = Some(self.value(id)),
                (None, fate) => remains.is_message_removed = fate == Fate::Removed || edits.leaves_out(b"message"),
            }
        }
        remains
    }

    /// A field that was taken from a line must not bring back a part of that line which the query has taken out.
    fn is_among(&self, remains: &Remains<'_>, member: Member<'_>) -> bool {
        let (place, Field { key, value, .. }) = (self.place(member), *member.field);
        let is_leftover = LEFTOVER_KEYS.iter().any(|name| name.as_bytes() == self.text.at(key));
        if place < remains.own.start || self.is_no_part_of_line(member) {
            return true;
        }
        // Where a removed value ends is not known in a sentence, so no pair after its key can be trusted.
        let is_in_sentence = is_leftover || place >= remains.own.end;
        let is_after_cut = remains.uncut.is_some_and(|uncut| is_leftover || !uncut.contains(value));
        let is_still_there = |new: Value<'_>| {
            new.text().is_some_and(|new| memchr::memmem::find(new.as_bytes(), self.text.at(value)).is_some())
        };
        !(is_in_sentence && (is_after_cut || remains.is_message_removed))
            && remains.new_message.is_none_or(is_still_there)
    }

    /// Whether a field is the line itself, a mark of lograil's, or one that the user's own pattern has extracted.
    fn is_no_part_of_line(&self, member: Member<'_>) -> bool {
        let has_cells = self.original.is_some_and(|(_, parsed)| parsed.extracted);
        matches!(self.text.at(member.field.key), b"message" | b"_truncated" | b"_malformed")
            || (has_cells && self.parser.cells().iter().flatten().any(|(cell, _)| *cell == member.field.value))
    }

    fn place(&self, member: Member<'_>) -> usize {
        self.parser.tape.element_offset(member.field).expect("each member is on the parser's tape")
    }

    /// Writes a container in which some built-in columns have their `sources`, with those removed or replaced.
    fn write_around_sources(&self, out: &mut Buffer, outer: Member<'_>, sources: &[Option<usize>; 3]) {
        let is_object = outer.field.kind == Kind::Object;
        out.push(if is_object { b'{' } else { b'[' });
        let start = out.len();
        for member in members(outer.inside) {
            let fate =
                sources.iter().position(|source| *source == Some(self.place(member))).map(|index| self.fates[index]);
            if fate == Some(Fate::Removed) {
                continue;
            }
            out.extend(if out.len() > start { b"," } else { b"" });
            if is_object {
                write::string(out, self.text.at(member.field.key));
                out.push(b':');
            }
            match (fate, member.field.kind) {
                (Some(Fate::Replaced(id)), _) => self.value(id).write_json(out),
                (_, Kind::Object | Kind::Array) => self.write_around_sources(out, member, sources),
                _ => write::value(out, self.text, member),
            }
        }
        out.push(if is_object { b'}' } else { b']' });
    }

    /// Whether a field that the query does not name may yet be one that it edits. In a line that is not simply fields,
    /// a prefix may have taken a field's key, and `password=` may well be what `user.password` means.
    fn may_be_meant(&self, edits: &Edits, key: &[u8]) -> bool {
        let own_key = key.strip_prefix(INNER.as_bytes()).unwrap_or(key);
        self.original.is_some_and(|(_, parsed)| !parsed.is_all_fields)
            && edits.replacement(key).is_none()
            && (edits.replacement(own_key).is_some()
                || edits.removed_keys.iter().any(|removed| removed.as_bytes() == own_key))
            && key != b"message"
    }

    /// Whether the query removes or changes the value that a key has at `span`.
    fn is_gone(&self, edits: &Edits, key: &[u8], span: Span) -> bool {
        let differs = |id| self.value(id).to_string().as_bytes() != self.text.at(span);
        edits.leaves_out(key) || edits.replacement(key).is_some_and(differs)
    }

    /// The fields that the query removes or changes, if the record's message is the text that they were taken from.
    fn removed_fields_of_line(&self) -> Vec<Field> {
        let edits = self.query.items.iter().find_map(Item::edits);
        let Some((edits, (_, parsed))) = edits.zip(self.original).filter(|(_, (_, parsed))| parsed.keeps_text) else {
            return Vec::new();
        };
        let Some(message) = tape::member(self.text, &self.parser.tape, b"message") else { return Vec::new() };
        let is_removed = |member: &Member<'_>| {
            let (key, value) = (self.text.at(member.field.key), member.field.value);
            // A syslog header, or Docker's attributes, were never part of the message.
            let is_in_message =
                self.place(*member) >= self.parser.own_fields(parsed).start || message.field.value.contains(value);
            is_in_message
                && !self.is_no_part_of_line(*member)
                && (self.is_gone(edits, key, value) || self.may_be_meant(edits, key))
        };
        members(&self.parser.tape).filter(is_removed).map(|member| *member.field).collect()
    }

    /// Where `-e` has found the values that the query removes or changes. The text around them holds them too.
    fn removed_cells(&self) -> Vec<Span> {
        let edits = self.query.items.iter().find_map(Item::edits);
        let Some(edits) = edits.filter(|_| self.original.is_some_and(|(_, parsed)| parsed.extracted)) else {
            return Vec::new();
        };
        let names = self.query.settings.parser.extracted_names();
        let cells = names.iter().zip(self.parser.cells()).filter_map(|(name, cell)| Some((name, cell.as_ref()?.0)));
        cells
            .filter(|&(name, cell)| !cell.is_empty() && self.is_gone(edits, name.as_bytes(), cell))
            .map(|(_, cell)| cell)
            .collect()
    }

    fn write_column(&self, out: &mut Buffer, key: &[u8], id: Id, removed: &Removed) {
        begin(out, key);
        match self.value(id) {
            // A new value for the message may have been made from all of the line.
            Value::Text(text) if matches!(key, b"message" | b"_message") => {
                let values = removed.fields.iter().map(|field| field.value).chain(removed.cells.iter().copied());
                let text = self.without_values(text.as_bytes(), &values.collect::<Vec<_>>());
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

    fn write_member(&self, out: &mut Buffer, member: Member<'_>, removed: &Removed) {
        let (key, span) = (self.text.at(member.field.key), member.field.value);
        begin(out, key);
        let is_in_line = |span: Span| self.original.is_some_and(|(line, _)| span.end <= line.end);
        let overlaps = |cell: &Span| is_in_line(span) && is_in_line(*cell) && cell.overlaps(span);
        let is_part_of_cell = |cell: &Span| overlaps(cell) && !span.contains(*cell);
        // Values that were unescaped or respelled are no longer at their place in the line.
        let may_hold = |cell: &Span| overlaps(cell) || !is_in_line(span) || !is_in_line(*cell);
        let inside: Vec<Span> = removed.cells.iter().copied().filter(may_hold).collect();
        let own =
            if key == b"message" { self.without_fields(span, &removed.fields) } else { self.text.at(span).into() };
        let is_removed_field = key != b"message" && removed.fields.iter().any(|field| field.value.overlaps(span));
        match (member.field.kind, self.without_values(&own, &inside)) {
            _ if is_removed_field || inside.iter().any(is_part_of_cell) => write::string(out, MARK.as_bytes()),
            (Kind::Text, text) => write::string(out, &self.cut(&text)),
            (_, Cow::Owned(_)) => write::string(out, MARK.as_bytes()),
            (_, Cow::Borrowed(_)) => {
                let start = out.len();
                write::value(out, self.text, member);
                if let Cow::Owned(cut) = self.cut(&out[start..]) {
                    out.truncate(start);
                    write::string(out, &cut);
                }
            }
        }
    }

    /// The text at `message`, with a mark in the place of each of `fields`.
    fn without_fields(&self, message: Span, fields: &[Field]) -> Cow<'_, [u8]> {
        // A value that was unescaped is no longer at its place. If its key is, the text is cut there later.
        if !fields.iter().all(|field| message.contains(field.value) || message.contains(field.key)) {
            return MARK.as_bytes().into();
        }
        let mut values: Vec<Span> =
            fields.iter().map(|field| field.value).filter(|&value| message.contains(value)).collect();
        if values.is_empty() {
            return self.text.at(message).into();
        }
        values.sort_by_key(|value| value.start);
        let (mut masked, mut at) = (Vec::new(), message.start);
        for value in values {
            if value.start >= at {
                masked.extend([self.text.at(Span { start: at, end: value.start }), MARK.as_bytes()].concat());
            }
            at = at.max(value.end);
        }
        masked.extend(self.text.at(Span { start: at, end: message.end }));
        masked.into()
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

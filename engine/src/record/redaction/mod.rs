//! `--redact` and `--mask`: taking secrets out of a chunk's records, before any filter, query or output sees them.
//!
//! A record's text is rewritten, since outputs send that as well as its fields. There are three ways, and a record takes
//! the first that is sure to be enough:
//!
//! 1. JSON in which a search finds nothing, or only whole keys, has their values replaced where they stand.
//! 2. Other JSON is parsed and written again, with each string cleaned once its escapes are resolved.
//! 3. Any other text is cleaned as it is, and then parsed. A field that still has a secret is replaced in the text. If
//!    that fails too, the text does not go out: the record becomes the JSON of its cleaned fields.

mod escapes;
mod keys;
mod masks;

use super::attributes::Attributes;
use super::chunk::{Chunk, Record};
use super::learned::AnnexId;
use super::origin::Origin;
use super::parser::{Depth, Parsed, Parser, ParserPlan};
use crate::base::error::Error;
use crate::base::regex::{self, Case};
use crate::config::{Format, Mask};
use escapes::Unescaped;
use keys::{Keys, Places};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::write;
use lograil_kernel::parse::{REDACTED as MARK, colour};
use lograil_kernel::tape::{Field, Kind, Member, members};
use masks::{Masks, Subject};
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_syntax::hir::Hir;
use std::ops::Range;

const QUOTED_MARK: &[u8] = b"\"REDACTED\"";
/// What could hide a key from a search: a numbered escape, a colour code, or the journal's message as an array of bytes.
const HIDES_KEYS: &str = r#"\\[ux]|\x1B|MESSAGE"[ \t\r\n]*:[ \t\r\n]*\["#;

/// A replacement can show more of a value, as when `key: [a] b` has become `key: REDACTED b`. So text is cleaned again.
const MOST_CLEANINGS: usize = 3;

/// The rules of a pipeline, compiled. Each scanner makes a [`Redactor`] of them.
#[derive(Clone)]
pub(crate) struct RedactionPlan {
    keys: Option<Keys>,
    masks: Masks,
    /// It matches in the text of all JSON that needs more than its keys found.
    signs: Regex,
}

impl RedactionPlan {
    /// There is none if there is nothing to remove.
    pub(crate) fn new(keys: &[String], masks: &[Mask], backend: Backend) -> Result<Option<Self>, Error> {
        if keys.is_empty() && masks.is_empty() {
            return Ok(None);
        }
        let keys = (!keys.is_empty()).then(|| Keys::new(keys, backend)).transpose();
        let keys = keys.map_err(|reason| Error::invalid("redacted_keys", reason))?;
        let compile = || -> Result<Self, String> {
            let masks = Masks::new(masks)?;
            let mut signs = vec![regex::parse(HIDES_KEYS, Case::Sensitive)?];
            signs.extend(masks.signs());
            if !masks.is_empty() {
                signs.push(regex::parse(escapes::SIGN, Case::Sensitive)?);
            }
            Ok(Self { keys, masks, signs: regex::compile(&Hir::alternation(signs))? })
        };
        compile().map(Some).map_err(|reason| Error::invalid("masks", reason))
    }

    pub(crate) fn redactor(&self, parser: &ParserPlan) -> Redactor {
        Redactor {
            signs: (self.signs.clone(), self.signs.create_cache()),
            places: Places::default(),
            cleaner: Cleaner { keys: self.keys.clone(), masks: self.masks.clone(), ..Cleaner::default() },
            parser_plan: parser.clone(),
            parser: parser.parser(),
            parsed_text: Buffer::default(),
            rewritten: Buffer::default(),
        }
    }
}

pub(crate) struct Redactor {
    signs: (Regex, Cache),
    places: Places,
    cleaner: Cleaner,
    parser_plan: ParserPlan,
    /// It has a parser of its own, with a copy of one record to parse.
    parser: Parser,
    parsed_text: Buffer,
    /// The next text of the record that it is at.
    rewritten: Buffer,
}

impl Redactor {
    /// Rewrites the records of a chunk of `origin` that have anything to remove.
    pub(crate) fn apply(&mut self, chunk: &mut Chunk, origin: &Origin) {
        if !chunk.listed {
            chunk.list_lines();
        }
        self.parser.use_source(origin);
        let keys = self.cleaner.keys.as_ref();
        // An extracted field has a name that is not in the text.
        let has_only_own_keys = self.parser_plan.dialect(origin.dialect()).formats.reads_json()
            && !self
                .parser_plan
                .extracted_names()
                .iter()
                .any(|name| keys.is_some_and(|keys| keys.covers(name.as_bytes())));
        let Chunk { text, records, .. } = chunk;
        let is_json = |text: &Buffer, record: &Record| {
            has_only_own_keys && record.annex == AnnexId::NONE && text.at(record.text).starts_with(b"{\"")
        };
        let mut may_have_signs = true;
        if records.iter().any(|record| is_json(text, record)) {
            // With no masks, the signs have no anchors. So one search can rule out all the records of a chunk.
            may_have_signs = !self.cleaner.masks.is_empty() || self.has_signs(text);
            self.cleaner.keys.iter_mut().for_each(|keys| keys.find_places(text, &mut self.places));
        }
        for record in records {
            let is_plain = is_json(text, record) && !(may_have_signs && self.has_signs(text.at(record.text)));
            if is_plain && let Some(values) = self.cleaner.json_values(text, record.text.range(), &mut self.places) {
                record.text = replace_json_values(text, record.text, values);
            } else if self.rewrite_parsed(text.at(record.text), record) {
                record.text = text.append(&self.rewritten);
            }
        }
    }

    /// Cleans what a sender has said of itself, and its address.
    pub(crate) fn clean_attributes(&mut self, attributes: &mut Attributes) {
        let cleaned = attributes.iter().filter_map(|(key, value)| {
            let is_secret = self.cleaner.keys.as_ref().is_some_and(|keys| keys.covers(key.as_bytes()));
            let cleaned = if is_secret { MARK } else { self.cleaner.clean(value.as_bytes(), Subject::Value)? };
            Some((key, String::from_utf8_lossy(cleaned).into_owned()))
        });
        let cleaned: Vec<_> = cleaned.collect();
        attributes.add(cleaned.iter().map(|(key, value)| (*key, &**value)));
    }

    fn has_signs(&mut self, text: &[u8]) -> bool {
        let (signs, cache) = &mut self.signs;
        signs.search_half_with(cache, &Input::new(text).earliest(true)).is_some()
    }

    /// Parses `rewritten` as the text of `record`.
    fn parse(&mut self, record: &Record) -> Parsed {
        self.parsed_text.clear();
        let text = self.parsed_text.append(&self.rewritten);
        self.parser.forget_text();
        self.parser.parse(
            &mut self.parsed_text,
            &Record { text, truncated: false, malformed: false, ..*record },
            Depth::Fields,
        )
    }

    fn start_from(&mut self, written: &[u8]) {
        self.rewritten.clear();
        self.rewritten.extend(String::from_utf8_lossy(written).as_bytes());
    }

    /// Takes the second or the third way, and tells whether the record has changed.
    fn rewrite_parsed(&mut self, written: &[u8], record: &mut Record) -> bool {
        self.start_from(written);
        let mut parsed = self.parse(record);
        if parsed.is_as_scanned {
            self.rewritten.clear();
            return self.cleaner.write_object(&mut self.rewritten, &self.parsed_text, &self.parser.tape) > 0;
        }
        let (row, cells) =
            (parsed.format.filter(|format| matches!(format, Format::Csv | Format::Tsv)), self.parser.tape.len());
        let has_secret_cell =
            row.is_some() && !self.cleaner.secret_values(&self.parsed_text, &self.parser.tape).is_empty();
        let mut has_changed = false;
        for _ in 0..MOST_CLEANINGS {
            let Some(cleaned) = self.cleaner.clean(&self.rewritten, Subject::Value) else { break };
            self.rewritten.clear();
            self.rewritten.extend(cleaned);
            has_changed = true;
        }
        if has_changed {
            parsed = self.parse(record);
        }
        // A value in a cell has been taken to run on through the next cells. Those are cleaned one by one instead.
        if has_secret_cell && (parsed.format, self.parser.tape.len()) != (row, cells) {
            self.start_from(written);
            (has_changed, parsed) = (false, self.parse(record));
        }
        // In a row that does not fit its header, any cell could be the secret one.
        let is_secret = |name: &String| self.cleaner.keys.as_ref().is_some_and(|keys| keys.covers(name.as_bytes()));
        if self.parser.unmatched_columns(parsed).iter().any(is_secret) {
            (self.rewritten, record.annex) = (MARK.into(), AnnexId::NONE);
            return true;
        }
        let mut secrets = self.cleaner.secret_values(&self.parsed_text, &self.parser.tape);
        if secrets.is_empty() {
            return has_changed;
        }
        let mut fields = Buffer::default();
        // Docker's attributes come before a record's own fields, and are no part of its text.
        let attributes = members(&self.parser.tape)
            .next()
            .filter(|first| record.annex != AnnexId::NONE && self.parsed_text.at(first.field.key) == b"attrs");
        let of_text = &self.parser.tape[attributes.map_or(0, |attributes| 1 + attributes.inside.len())..];
        if parsed.keeps_text && !self.cleaner.secret_values(&self.parsed_text, of_text).is_empty() {
            // The message spells each secret in its own way.
            let whole = Span::new(0, self.rewritten.len());
            let mark = self.parsed_text.append(MARK);
            for field in self.parser.tape.iter_mut().filter(|field| field.kind == Kind::Text) {
                let is_the_text = field.value.contains(whole) || self.parsed_text.at(field.key) == b"message";
                field.value = if is_the_text { mark } else { field.value };
            }
        }
        self.cleaner.write_object(&mut fields, &self.parsed_text, &self.parser.tape);
        // A value that is not in the text was decoded from it, or comes from elsewhere.
        if secrets.iter().all(|secret| !secret.is_empty() && secret.end <= self.rewritten.len()) {
            secrets.sort_unstable_by_key(|secret| secret.start);
            replace(&self.parsed_text[..self.rewritten.len()], &secrets, &mut self.rewritten);
            self.parse(record);
            if self.cleaner.secret_values(&self.parsed_text, &self.parser.tape).is_empty() {
                return true;
            }
        }
        (self.rewritten, record.annex, record.is_own_json) = (fields, AnnexId::NONE, true);
        true
    }
}

/// Puts the mark in the place of each of a record's `values`, and gives the record's new place. A record that does not
/// grow stays among the chunk's lines, which are validated and classified in one pass.
#[inline]
fn replace_json_values(text: &mut Buffer, record: Span, values: &[Range<usize>]) -> Span {
    let Some(first) = values.first() else { return record };
    let Range { start, end } = record.range();
    let kept = values.iter().zip(values.iter().skip(1).map(|next| next.start).chain([end]));
    let kept = kept.map(|(value, until)| value.end..until);
    if values.iter().all(|value| value.len() >= QUOTED_MARK.len()) {
        let mut written = first.start;
        for after in kept {
            text[written..][..QUOTED_MARK.len()].copy_from_slice(QUOTED_MARK);
            text.copy_within(after.clone(), written + QUOTED_MARK.len());
            written += QUOTED_MARK.len() + after.len();
        }
        text[written..end].fill(b' ');
        return Span::new(start, written);
    }
    let moved = text.len();
    text.extend_within(start..first.start);
    for after in kept {
        text.extend(QUOTED_MARK);
        text.extend_within(after);
    }
    Span::new(moved, text.len())
}

/// Makes `out` of `text`, with the mark in the place of each of `secrets`. Those are sorted, and may overlap.
fn replace(text: &[u8], secrets: &[Range<usize>], out: &mut Buffer) {
    let mut written = 0;
    out.clear();
    for (index, secret) in secrets.iter().enumerate() {
        if index == 0 || secret.start > written {
            out.extend(&text[written..secret.start]);
            out.extend(MARK);
        }
        written = written.max(secret.end);
    }
    out.extend(&text[written..]);
}

/// Cleans pieces of text, and the fields of a tape.
#[derive(Default)]
struct Cleaner {
    keys: Option<Keys>,
    masks: Masks,
    /// The keys that lead to the field that it is at, with dots between them.
    path: Vec<u8>,
    secrets: Vec<Range<usize>>,
    stripped: Vec<u8>,
    unescaped: Unescaped,
    cleaned: Buffer,
}

impl Cleaner {
    /// Gives the places of the keys' values, or `None` if a key stands anywhere but before a value of the JSON.
    #[inline]
    fn json_values(&mut self, text: &[u8], record: Range<usize>, places: &mut Places) -> Option<&[Range<usize>]> {
        self.secrets.clear();
        if let Some(keys) = &self.keys {
            keys.find_json_values(text, record.clone(), places.within(record), &mut self.secrets)?;
        }
        Some(&self.secrets)
    }

    /// Gives the text without its secrets, if it has any.
    fn clean(&mut self, text: &[u8], subject: Subject) -> Option<&[u8]> {
        // A colour code may stand between a key and its value, or inside either.
        let text = colour::strip_into(text, &mut self.stripped).unwrap_or(text);
        self.secrets.clear();
        let mut find = |text: &[u8], secrets: &mut Vec<_>| {
            self.keys.iter_mut().for_each(|keys| keys.find_values(text, secrets));
            self.masks.find(text, subject, secrets);
        };
        if self.unescaped.read(text) {
            find(&self.unescaped.text, &mut self.secrets);
            self.secrets.iter_mut().for_each(|secret| *secret = self.unescaped.in_original(secret));
        }
        find(text, &mut self.secrets);
        self.secrets.retain(|secret| !secret.is_empty() && text[secret.clone()] != *MARK);
        if self.secrets.is_empty() {
            return None;
        }
        self.secrets.sort_unstable_by_key(|secret| secret.start);
        replace(text, &self.secrets, &mut self.cleaned);
        Some(&self.cleaned)
    }

    /// Calls `visit` for each of `fields`, with whether all of its value is a secret.
    fn for_each(&mut self, text: &Buffer, fields: &[Field], mut visit: impl FnMut(&mut Self, Member<'_>, Secrecy)) {
        // OTLP's JSON and many APIs write a pair as {"key": "password", "value": ...}.
        let names_a_secret = members(fields).any(|member| {
            matches!(text.at(member.field.key), b"key" | b"name")
                && self.keys.as_ref().is_some_and(|keys| keys.covers(text.at(member.field.value)))
        });
        let (start, mut rest) = (self.path.len(), fields);
        // A field that another hides is in the text all the same, so this goes by no roles.
        while let Some((field, after)) = rest.split_first() {
            let (inside, after) = after.split_at(after.len().min(field.descendants as usize));
            let key = text.at(field.key);
            if !key.is_empty() {
                self.path.push(b'.');
                self.path.extend_from_slice(key);
            }
            let is_secret = (names_a_secret && key == b"value")
                || (!key.is_empty() && self.keys.as_ref().is_some_and(|keys| keys.covers(&self.path)));
            visit(self, Member { field, inside }, if is_secret { Secrecy::Whole } else { Secrecy::Unknown });
            self.path.truncate(start);
            rest = after;
        }
    }

    /// Where the values are that have secrets.
    fn secret_values(&mut self, text: &Buffer, fields: &[Field]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        self.for_each(text, fields, |cleaner, Member { field, inside }, secrecy| {
            let value = text.at(field.value);
            let has_secret = match (field.kind, secrecy) {
                (Kind::Text, Secrecy::Whole) => !value.is_empty() && value != MARK,
                (Kind::Null, _) => false,
                (_, Secrecy::Whole) => true,
                (Kind::Object | Kind::Array, _) => return found.extend(cleaner.secret_values(text, inside)),
                _ => cleaner.clean(value, Subject::Value).is_some(),
            };
            found.extend(has_secret.then(|| field.value.range()));
        });
        found
    }

    /// Writes the fields as JSON without their secrets, and tells how many keys and values it has changed.
    fn write_object(&mut self, out: &mut Buffer, text: &Buffer, fields: &[Field]) -> usize {
        self.write_members(out, text, fields, Kind::Object)
    }

    fn write_members(&mut self, out: &mut Buffer, text: &Buffer, fields: &[Field], kind: Kind) -> usize {
        let ([open, close], mut changes) = (if kind == Kind::Object { *b"{}" } else { *b"[]" }, 0);
        out.push(open);
        let start = out.len();
        self.for_each(text, fields, |cleaner, member @ Member { field, inside }, secrecy| {
            if out.len() > start {
                out.push(b',');
            }
            if kind == Kind::Object {
                let cleaned = cleaner.clean(text.at(field.key), Subject::Key);
                changes += usize::from(cleaned.is_some());
                write::string(out, cleaned.unwrap_or(text.at(field.key)));
                out.push(b':');
            }
            let cleaned = match (field.kind, secrecy) {
                (_, Secrecy::Whole) => Some(MARK),
                (Kind::Object | Kind::Array, _) => {
                    return changes += cleaner.write_members(out, text, inside, field.kind);
                }
                (Kind::Text | Kind::Integer | Kind::Decimal, _) => cleaner.clean(text.at(field.value), Subject::Value),
                (Kind::Null | Kind::False | Kind::True, _) => None,
            };
            changes += usize::from(cleaned.is_some());
            match cleaned {
                Some(cleaned) => write::string(out, cleaned),
                None => write::value(out, text, member),
            }
        });
        out.push(close);
        changes
    }
}

#[derive(Clone, Copy)]
enum Secrecy {
    Whole,
    Unknown,
}

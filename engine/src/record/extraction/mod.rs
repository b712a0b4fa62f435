//! Fields from the named groups of regexes.

mod grok;

use crate::base::regex::{self, Case};
use grok::{Cast, Expansion};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::number;
use lograil_kernel::parse::colour;
use lograil_kernel::tape::{Field, Kind, Role};
use regex_automata::dfa::onepass;
use regex_automata::meta::{self, Regex};
use regex_automata::nfa::thompson;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Anchored, Input};
use std::fmt::Write;
use std::sync::Arc;

#[derive(Clone)]
struct Engine {
    regex: Regex,
    cache: meta::Cache,
}

impl Engine {
    fn new(regex: Regex) -> Self {
        Self { cache: regex.create_cache(), regex }
    }
}

/// Finds the groups in a single pass, given where the match starts.
#[derive(Clone)]
struct OnePass {
    dfa: Arc<onepass::DFA>,
    cache: onepass::Cache,
    /// The bytes that a match can start with.
    first_bytes: [bool; 256],
}

#[derive(Clone)]
struct Pattern {
    unicode: Engine,
    /// Equal on ASCII text. Its classes are tiny, which lets faster engines take it.
    ascii: Engine,
    one_pass: Option<OnePass>,
    /// For each named group: its number, its column and its type.
    groups: Vec<(usize, usize, Cast)>,
    slots: Vec<Option<NonMaxUsize>>,
}

/// Which characters a record has. Patterns run faster on ASCII alone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Alphabet {
    Ascii,
    Unicode,
}

impl Pattern {
    /// Fills the slots with the leftmost match.
    #[inline]
    fn search(&mut self, text: &[u8], alphabet: Alphabet) -> bool {
        let is_ascii = alphabet == Alphabet::Ascii;
        let mut input = Input::new(text);
        if is_ascii && let Some(one_pass) = &mut self.one_pass {
            // Most lines match at the first place where they could. Only the others need a search.
            let Some(first) = text.iter().position(|&byte| one_pass.first_bytes[usize::from(byte)]) else {
                return false;
            };
            input.set_start(first);
            let anchored = input.clone().anchored(Anchored::Yes);
            if let Ok(Some(_)) = one_pass.dfa.try_search_slots(&mut one_pass.cache, &anchored, &mut self.slots) {
                return true;
            }
        }
        let engine = if is_ascii { &mut self.ascii } else { &mut self.unicode };
        engine.regex.search_slots_with(&mut engine.cache, &input, &mut self.slots).is_some()
    }
}

#[derive(Clone)]
pub(crate) struct Extractor {
    patterns: Vec<Pattern>,
    /// The names of all patterns' fields, in the order in which they first appear.
    pub(crate) columns: Vec<String>,
    cells: Vec<Option<(Span, Kind)>>,
    /// Where the cells were last put on a tape.
    places: Vec<usize>,
}

impl Extractor {
    pub(crate) fn new(patterns: &[String], case: Case) -> Result<Self, String> {
        let mut extractor = Self { patterns: Vec::new(), columns: Vec::new(), cells: Vec::new(), places: Vec::new() };
        for pattern in patterns {
            extractor.add(pattern, case)?;
        }
        extractor.cells = vec![None; extractor.columns.len()];
        Ok(extractor)
    }

    fn add(&mut self, pattern: &str, case: Case) -> Result<(), String> {
        let expansion = Expansion::of(pattern)?;
        let hir = regex::parse(&expansion.regex, case)?;
        let (unicode, ascii_hir) = (regex::compile(&hir)?, regex::for_ascii(&hir));
        let mut groups = Vec::new();
        for (_, number, name) in unicode.group_info().all_names() {
            let Some((name, cast)) = name.map(|name| expansion.field(name)) else { continue };
            let column = self.columns.iter().position(|column| column == name).unwrap_or_else(|| {
                self.columns.push(name.to_owned());
                self.columns.len() - 1
            });
            groups.push((number, column, cast));
        }
        if groups.is_empty() {
            return Err(format!(
                "{pattern:?} has no named group; name the parts to keep, as in (?P<status>\\d+) or %{{INT:status}}"
            ));
        }
        let nfa =
            thompson::Compiler::new().configure(thompson::Config::new().utf8(false)).build_from_hir(&ascii_hir).ok();
        let dfa = nfa.and_then(|nfa| onepass::Builder::new().build_from_nfa(nfa).ok());
        let one_pass = dfa.zip(regex::first_bytes(&ascii_hir));
        self.patterns.push(Pattern {
            slots: vec![None; unicode.group_info().slot_len()],
            unicode: Engine::new(unicode),
            ascii: Engine::new(regex::compile(&ascii_hir)?),
            one_pass: one_pass.map(|(dfa, first_bytes)| OnePass {
                cache: dfa.create_cache(),
                dfa: Arc::new(dfa),
                first_bytes,
            }),
            groups,
        });
        Ok(())
    }

    pub(super) fn cells(&self) -> &[Option<(Span, Kind)>] {
        &self.cells
    }

    /// Whether the field at this place on the last record's tape was extracted.
    pub(super) fn has_filled(&self, place: usize) -> bool {
        self.places.contains(&place)
    }

    /// Fills the cells from the first pattern that matches. Colour codes count only for a pattern that asks for them.
    #[inline(never)]
    pub(crate) fn extract(&mut self, text: &mut Buffer, record: Span) -> bool {
        if colour::is_plain_ascii(text, record) {
            return self.extract_from(text, record, Alphabet::Ascii);
        }
        let alphabet = if text.at(record).is_ascii() { Alphabet::Ascii } else { Alphabet::Unicode };
        colour::strip(text, record).into_iter().chain([record]).any(|record| self.extract_from(text, record, alphabet))
    }

    #[inline(always)]
    fn extract_from(&mut self, text: &mut Buffer, record: Span, alphabet: Alphabet) -> bool {
        self.cells.fill(None);
        for pattern in &mut self.patterns {
            if !pattern.search(text.at(record), alphabet) {
                continue;
            }
            for &(group, column, cast) in &pattern.groups {
                if let Some(&[Some(start), Some(end)]) = pattern.slots.get(2 * group..2 * group + 2)
                    && self.cells[column].is_none()
                {
                    self.cells[column] = Some(typed(text, record.part(start.get()..end.get()), cast));
                }
            }
            return true;
        }
        false
    }

    /// Adds the cells to a record's fields. Each replaces a field of the same name.
    pub(crate) fn add_fields(&mut self, text: &mut Buffer, fields: &mut Vec<Field>) {
        let own = fields.len();
        self.places.clear();
        for (name, cell) in self.columns.iter().zip(&self.cells) {
            let Some((value, kind)) = *cell else { continue };
            let field = Field::new(text.append(name.as_bytes()), value, kind);
            let mut index = 0;
            while index < own && text.at(fields[index].key) != name.as_bytes() {
                index += 1 + fields[index].descendants as usize;
            }
            self.places.push(if index < own { index } else { fields.len() });
            match fields[..own].get_mut(index) {
                // What was inside it stays on the tape, and is skipped with it.
                Some(old) => *old = Field { descendants: old.descendants, role: Role::Attribute, ..field },
                None => fields.push(field),
            }
        }
    }
}

/// A value that is no number of the type asked for stays text.
#[inline]
fn typed(text: &mut Buffer, value: Span, cast: Cast) -> (Span, Kind) {
    if cast == Cast::Text {
        return (value, Kind::Text);
    }
    let start = text.len();
    let spelling = str::from_utf8(text.at(value)).unwrap_or_default();
    // Spellings such as `+5`, `007` and `.5` are no JSON, and are written again.
    let (kind, written) = match (
        cast,
        number::kind(spelling.as_bytes()),
        spelling.parse::<i64>(),
        number::decimal(spelling.as_bytes()),
    ) {
        (Cast::Int, Some(Kind::Integer), ..) => return (value, Kind::Integer),
        (Cast::Float, Some(_), ..) => return (value, Kind::Decimal),
        (Cast::Int, _, Ok(integer), _) => (Kind::Integer, write!(text, "{integer}")),
        (Cast::Int, .., Some(decimal)) => (Kind::Integer, write!(text, "{:.0}", decimal.trunc() + 0.0)),
        (.., Some(decimal)) => (Kind::Decimal, write!(text, "{decimal:?}")),
        _ => return (value, Kind::Text),
    };
    written.map_or((value, Kind::Text), |()| (Span::new(start, text.len()), kind))
}

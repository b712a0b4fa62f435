//! Choosing the records of a chunk that match.

pub(crate) mod context;

use super::chunk::{Chunk, Record};
use crate::base::error::Error;
use crate::base::regex::{self, Case};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::parse::colour;
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_syntax::hir::Hir;

#[derive(Clone)]
struct Search {
    regex: Regex,
    cache: Cache,
}

impl Search {
    fn new(hir: &Hir) -> Result<Self, String> {
        regex::compile(hir).map(|regex| Self { cache: regex.create_cache(), regex })
    }

    /// Where the first match ends.
    #[inline]
    fn find(&mut self, text: &[u8]) -> Option<usize> {
        self.regex.search_half_with(&mut self.cache, &Input::new(text).earliest(true)).map(|found| found.offset())
    }
}

/// Any of several regexes.
#[derive(Clone)]
pub(crate) struct Patterns {
    exact: Search,
    /// Runs over whole chunks, to rule lines out.
    candidates: Search,
    /// The lines from the first offset up to the second hold no candidate.
    clear: (u32, u32),
    /// A record without its colour codes.
    stripped: Vec<u8>,
}

impl Patterns {
    pub(crate) fn new(patterns: &[String], case: Case, setting: &'static str) -> Result<Option<Self>, Error> {
        let build = || -> Result<Self, String> {
            let parsed =
                patterns.iter().map(|pattern| regex::parse(pattern, case).map(|hir| regex::without_groups(&hir)));
            let any = Hir::alternation(parsed.collect::<Result<_, _>>()?);
            let (exact, candidates) = (Search::new(&any)?, Search::new(&regex::for_raw_lines(&any))?);
            Ok(Self { exact, candidates, clear: (0, 0), stripped: Vec::new() })
        };
        (!patterns.is_empty()).then(build).transpose().map_err(|reason| Error::invalid(setting, reason))
    }

    pub(crate) fn regex(&self) -> &Regex {
        &self.exact.regex
    }

    /// Whether a record matches as it was written, or as it looks in a terminal.
    #[inline(always)]
    fn matches(&mut self, record: &[u8]) -> bool {
        self.exact.find(record).is_some() || self.matches_without_colours(record)
    }

    #[inline(never)]
    fn matches_without_colours(&mut self, record: &[u8]) -> bool {
        colour::strip_into(record, &mut self.stripped).is_some_and(|stripped| self.exact.find(stripped).is_some())
    }

    /// Tells whether the record could match. One search over the chunk answers for many records.
    #[inline]
    fn may_match(&mut self, text: &Buffer, lines: Span, record: Span) -> bool {
        if record.start < lines.start || record.end >= lines.end {
            return true;
        }
        if !(self.clear.0..self.clear.1).contains(&record.start) {
            let rest = Span { start: record.start, end: lines.end };
            self.clear = (rest.start, rest.start + self.candidates.find(text.at(rest)).unwrap_or(rest.len()) as u32);
        }
        record.end >= self.clear.1
    }

    /// Lists only the lines that may match.
    fn list_candidates(&mut self, chunk: &mut Chunk) {
        let mut rest = chunk.lines;
        while !rest.is_empty() {
            let text = chunk.text.at(rest);
            let Some(end) = self.candidates.find(text) else { break };
            let Some(after) = memchr::memchr(b'\n', &text[end..]) else { break };
            let line = rest.part(memchr::memrchr(b'\n', &text[..end]).map_or(0, |newline| newline + 1)..end + after);
            let unlisted_before = Span { end: line.start, ..rest };
            chunk.records.push(Record { unlisted_before, ..Record::of_line(&chunk.text, line) });
            rest.start = line.end + 1;
        }
    }
}

#[derive(Clone)]
pub(crate) struct Filter {
    pub(crate) include: Option<Patterns>,
    pub(crate) exclude: Option<Patterns>,
}

/// The indices of the chosen records of a chunk.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) indices: Vec<u32>,
    /// How many records the chunk has.
    pub(crate) total: u64,
    /// How many of them were dropped. Each step that drops one counts it.
    pub(crate) dropped: u64,
    /// How many further rows the joins of a query made of them.
    pub(crate) made: u64,
    pub(crate) repaired: u64,
}

impl Filter {
    /// Records that are chosen are valid UTF-8 afterwards.
    pub(crate) fn select(&mut self, chunk: &mut Chunk, selection: &mut Selection) {
        let (was_listed, mut only_candidates) = (chunk.listed, false);
        let has_patterns = self.include.is_some() || self.exclude.is_some();
        let survey = if has_patterns { chunk.splitter.survey(chunk.text.at(chunk.lines)) } else { Default::default() };
        // A colour code may stand inside a match, so a search over lines that have any rules nothing out.
        let searchable = if survey.has_escapes { Span::default() } else { chunk.lines };
        match &mut self.include {
            _ if was_listed => {}
            Some(include) if !survey.has_escapes => {
                include.list_candidates(chunk);
                only_candidates = true;
            }
            _ => chunk.list_lines(),
        }
        let Chunk { text, lines, records, .. } = chunk;
        selection.indices.clear();
        selection.made = 0;
        selection.repaired = 0;
        selection.total = if only_candidates { survey.newlines } else { records.len() } as u64;
        // The lines that the search for candidates has ruled out were never listed.
        selection.dropped = selection.total - records.len() as u64;
        for patterns in self.include.iter_mut().chain(&mut self.exclude) {
            patterns.clear = (0, 0);
        }
        // When few records are looked at, checking each is cheaper than checking the chunk.
        let is_dense = self.include.is_none() || 4 * records.len() as u64 > selection.total && only_candidates;
        let valid_until = if is_dense && !records.is_empty() && is_utf8(text.at(*lines)) { lines.end } else { 0 };
        if !was_listed && valid_until > 0 && !has_patterns {
            return selection.indices.extend(0..records.len() as u32);
        }
        for (index, record) in records.iter_mut().enumerate() {
            let raw = record.text;
            if !only_candidates
                && self.include.as_mut().is_some_and(|include| !include.may_match(text, searchable, raw))
            {
                selection.dropped += 1;
                continue;
            }
            if raw.end >= valid_until {
                selection.repaired += u64::from(repair(text, record));
            }
            let passes = match (&mut self.include, &mut self.exclude) {
                (None, None) => true,
                (None, Some(exclude)) => {
                    !exclude.may_match(text, searchable, raw) || !exclude.matches(text.at(record.text))
                }
                (Some(include), exclude) => {
                    include.matches(text.at(record.text))
                        && exclude.as_mut().is_none_or(|exclude| !exclude.matches(text.at(record.text)))
                }
            };
            if passes {
                selection.indices.push(index as u32);
            } else {
                selection.dropped += 1;
            }
        }
    }
}

#[inline]
fn is_utf8(text: &[u8]) -> bool {
    simdutf8::basic::from_utf8(text).is_ok()
}

/// Replaces invalid UTF-8 in a record, and tells whether there was any.
#[inline]
fn repair(text: &mut Buffer, record: &mut Record) -> bool {
    if is_utf8(text.at(record.text)) {
        return false;
    }
    let repaired = String::from_utf8_lossy(text.at(record.text)).into_owned();
    record.text = text.append(repaired.as_bytes());
    true
}

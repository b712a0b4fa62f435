//! Rows whose fields are named by a header: CSV, TSV and the W3C's extended log format.

use super::reader::kind_of;
use crate::buffer::{Buffer, Span};
use crate::tape::Field;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;

/// One cell of a row, as it was written but for its quotes.
#[derive(Clone, Copy)]
struct Cell {
    value: Span,
    is_quoted: bool,
    /// Where the next cell starts. The last one has none.
    next: Option<u32>,
}

/// The place of the quote that closes a cell, in the text after the one that opens it.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

#[inline]
fn first_cell(text: &[u8], rest: Span, delimiter: u8) -> Cell {
    let bytes = &text[rest.range()];
    let next_after = |end: usize| (end < bytes.len()).then(|| rest.start + end as u32 + 1);
    // A quote that does not end its cell is only text, as it always is in TSV that quotes nothing.
    if let [b'"', inside @ ..] = bytes
        && let Some(len) = closing_quote(inside).filter(|len| inside.get(len + 1).is_none_or(|&byte| byte == delimiter))
    {
        return Cell { value: rest.part(1..1 + len), is_quoted: true, next: next_after(len + 2) };
    }
    let len = bytes.iter().position(|&byte| byte == delimiter).unwrap_or(bytes.len());
    Cell { value: rest.part(0..len), is_quoted: false, next: next_after(len) }
}

/// Each cell of a line as it was written, without its quotes.
pub fn cells(line: &[u8], delimiter: u8) -> impl Iterator<Item = &[u8]> {
    let cell_at = move |start: u32| first_cell(line, Span { start, end: line.len() as u32 }, delimiter);
    core::iter::successors(Some(cell_at(0)), move |cell| cell.next.map(cell_at)).map(|cell| &line[cell.value.range()])
}

/// Whether the end of a line is inside a cell's quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    Closed,
    Open,
    /// The line was taken to start inside quotes, and its first quote does not end a cell. So none was open after all.
    Mistaken,
}

impl Quoting {
    /// The state at the end of `line`, if it starts in this one. A row that ends open goes on in the next line.
    pub fn after(self, mut line: &[u8], delimiter: u8) -> Self {
        if self == Self::Open {
            let Some(quote) = closing_quote(line) else { return Self::Open };
            line = &line[quote + 1..];
            if line.first().is_some_and(|&byte| byte != delimiter) {
                return Self::Mistaken;
            }
        }
        loop {
            let opens_cell = |&quote: &usize| quote.checked_sub(1).is_none_or(|before| line[before] == delimiter);
            let Some(opening) = memchr::memchr_iter(b'"', line).find(opens_cell) else { return Self::Closed };
            let Some(len) = closing_quote(&line[opening + 1..]) else { return Self::Open };
            line = &line[opening + len + 2..];
        }
    }
}

/// Adds a field for each cell that is neither empty nor `absent`, and tells how many cells the row has.
/// A cell that the header has no name for is named by its place, as in `column_7`.
pub fn parse(
    text: &mut Buffer,
    row: Span,
    delimiter: u8,
    absent: &[u8],
    columns: &[String],
    tape: &mut Vec<Field>,
) -> usize {
    let (mut next, mut count) = (Some(row.start), 0);
    while let Some(start) = next {
        let cell = first_cell(text, Span { start, end: row.end }, delimiter);
        let name = columns.get(count).filter(|name| !name.is_empty());
        (next, count) = (cell.next, count + 1);
        let value = if cell.is_quoted { without_doubled_quotes(text, cell.value) } else { trimmed(text, cell.value) };
        if value.is_empty() || text.at(value) == absent {
            continue;
        }
        let key_start = text.len();
        match name {
            Some(name) => text.extend(name.as_bytes()),
            None => _ = write!(text, "column_{count}"),
        }
        // Many writers quote every cell, so quotes don't make a number text.
        tape.push(Field::new(Span::new(key_start, text.len()), value, kind_of(text.at(value))));
    }
    count
}

#[inline]
fn trimmed(text: &Buffer, value: Span) -> Span {
    let bytes = text.at(value).trim_ascii_end();
    value.part(bytes.len() - bytes.trim_ascii_start().len()..bytes.len())
}

fn without_doubled_quotes(text: &mut Buffer, mut rest: Span) -> Span {
    if !text.at(rest).contains(&b'"') {
        return rest;
    }
    let start = text.len();
    while let Some(quote) = memchr::memchr(b'"', text.at(rest)) {
        text.extend_within(rest.part(0..quote + 1).range());
        rest.start += quote as u32 + 2;
    }
    text.extend_within(rest.range());
    Span::new(start, text.len())
}

//! RFC 4180 rows that a spreadsheet opens as data.

use super::collate::Payload;
use super::columns::{Cells, Columns};
use super::painter::escape_controls;
use super::render::{Finisher, Renderer, TextStyle, View};
use crate::Error;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::number;
use lograil_kernel::tape::Kind;
use std::sync::Arc;

pub(super) struct CsvRows {
    columns: Arc<Columns>,
    cells: Cells,
    harmless: bool,
}

impl CsvRows {
    pub(super) fn new(style: &TextStyle) -> Self {
        Self { columns: style.columns.clone(), cells: Cells::default(), harmless: style.terminal_width.is_some() }
    }
}

impl Renderer for CsvRows {
    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> bool {
        if !self.columns.has_row(view) {
            return false;
        }
        let start = out.len();
        self.cells.each(&self.columns, view, |text, kind| cell(out, text, kind, self.harmless));
        end_row(out, start);
        true
    }
}

/// Writes a cell and the comma after it.
#[inline]
fn cell(out: &mut Buffer, text: &[u8], kind: Kind, harmless: bool) {
    let write =
        |out: &mut Buffer, text: &[u8]| if harmless { escape_controls(out, text, true) } else { out.extend(text) };
    let needs_quotes =
        text.iter().fold(false, |any, &byte| any | matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t'));
    if needs_quotes {
        out.push(b'"');
    }
    if kind == Kind::Text && is_formula(text) {
        out.push(b'\'');
    }
    if needs_quotes {
        for piece in text.split_inclusive(|&byte| byte == b'"') {
            write(out, piece);
            out.extend(if piece.ends_with(b"\"") { b"\"" } else { b"" });
        }
        out.push(b'"');
    } else {
        write(out, text);
    }
    out.push(b',');
}

#[inline]
fn is_formula(text: &[u8]) -> bool {
    match text {
        [b'=' | b'@' | b'\t' | b'\r', ..] => true,
        [b'+' | b'-', _, ..] => number::decimal(text).is_none(),
        [b' ' | b'\n', ..] => is_formula(text.trim_ascii_start()),
        _ => false,
    }
}

fn end_row(out: &mut Buffer, start: usize) {
    out.truncate(out.len() - 1);
    // Readers skip a blank line, so a lone empty cell is quoted.
    out.extend(if out.len() == start { b"\"\"\n" } else { b"\n" });
}

pub(super) struct CsvHeader {
    /// Taken when the header is written.
    columns: Option<Arc<Columns>>,
    harmless: bool,
}

impl CsvHeader {
    pub(super) fn new(style: &TextStyle) -> Self {
        Self { columns: Some(style.columns.clone()), harmless: style.terminal_width.is_some() }
    }
}

impl Finisher for CsvHeader {
    fn finish(&mut self, payload: &mut Payload) -> Result<(), Error> {
        if let Some(names) =
            self.columns.take_if(|columns| columns.names().is_some()).as_ref().and_then(|columns| columns.names())
        {
            let mut with_header = header(names, self.harmless);
            with_header.extend(&payload.body);
            *payload.body = with_header;
        }
        Ok(())
    }
}

pub(super) fn header(names: &[String], harmless: bool) -> Buffer {
    let mut out = Buffer::default();
    names.iter().for_each(|name| cell(&mut out, name.as_bytes(), Kind::Text, harmless));
    end_row(&mut out, 0);
    out
}

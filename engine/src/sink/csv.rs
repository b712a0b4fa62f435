//! RFC 4180 rows that a spreadsheet opens as data.

use super::collate::Payload;
use super::columns::{Cells, Columns};
use super::painter::escape_controls;
use super::render::{Finisher, Renderer, TextStyle, View};
use crate::Error;
use crate::source::decode::{Coding, MAGIC_BYTES};
use crate::source::fs::LogFile;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::number;
use lograil_kernel::tape::Kind;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

const LONGEST_HEADER: u64 = 1 << 20;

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

/// The names in the first row of a regular file, which may be compressed. `None` if it has no whole row.
pub(crate) fn read_header(path: &Path) -> Option<Vec<String>> {
    let (file, mut head) = (path.is_file().then(|| File::open(path))?.ok()?, [0; MAGIC_BYTES]);
    let len = file.fill_at(&mut head, 0).ok()?;
    let mut start = Vec::new();
    // What comes before a torn member is good.
    let _ = Coding::detect(&head[..len])
        .unwrap_or_default()
        .decode(file)
        .ok()?
        .take(LONGEST_HEADER)
        .read_to_end(&mut start);
    let whole_rows = &start[..memchr::memrchr2(b'\n', b'\r', &start)?];
    let names = ::csv::Reader::from_reader(whole_rows).headers().ok().filter(|names| !names.is_empty())?.clone();
    let unquoted =
        |name: &str| name.strip_prefix('\'').filter(|rest| is_formula(rest.as_bytes())).unwrap_or(name).to_owned();
    Some(names.iter().map(unquoted).collect())
}

/// Whether a file's text stops inside a quoted cell.
pub(super) fn ends_in_quotes(file: File) -> io::Result<bool> {
    let (mut reader, mut quotes) = (BufReader::with_capacity(256 << 10, file), 0);
    while let block @ [_, ..] = reader.fill_buf()? {
        let len = block.len();
        quotes += memchr::memchr_iter(b'"', block).count();
        reader.consume(len);
    }
    Ok(quotes % 2 == 1)
}

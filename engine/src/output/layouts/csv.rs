//! RFC 4180 rows that a spreadsheet opens as data.

use super::LayoutPlan;
use super::columns::{Cells, Columns};
use super::painter::{Breaks, escape_controls};
use crate::base::compression::coding::{Coding, MAGIC_BYTES};
use crate::base::fs::LogFile;
use crate::output::assembler::{Assembler, for_each_payload};
use crate::output::renderer::{Renderer, Rendering};
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::number;
use lograil_kernel::tape::Kind;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

const LONGEST_HEADER: u64 = 1 << 20;

/// What becomes of control characters in a cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Controls {
    Kept,
    /// The rows go to a terminal.
    Escaped,
}

impl Controls {
    fn of(plan: &LayoutPlan) -> Self {
        if plan.terminal_width.is_some() { Self::Escaped } else { Self::Kept }
    }
}

pub(super) struct CsvRows {
    columns: Arc<Columns>,
    cells: Cells,
    controls: Controls,
}

impl CsvRows {
    pub(super) fn new(plan: &LayoutPlan) -> Self {
        Self { columns: plan.columns.clone(), cells: Cells::default(), controls: Controls::of(plan) }
    }
}

impl Renderer for CsvRows {
    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if !self.columns.has_row(view) {
            return Rendering::Skipped;
        }
        let start = out.len();
        self.cells.each(&self.columns, view, |text, kind| cell(out, text, kind, self.controls));
        end_row(out, start);
        Rendering::Written
    }
}

/// Writes a cell and the comma after it.
#[inline]
pub(in crate::output) fn cell(out: &mut Buffer, text: &[u8], kind: Kind, controls: Controls) {
    let write = |out: &mut Buffer, text: &[u8]| {
        if controls == Controls::Escaped { escape_controls(out, text, Breaks::Kept) } else { out.extend(text) }
    };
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

pub(in crate::output) fn end_row(out: &mut Buffer, start: usize) {
    out.truncate(out.len() - 1);
    // Readers skip a blank line, so a lone empty cell is quoted.
    out.extend(if out.len() == start { b"\"\"\n" } else { b"\n" });
}

/// Puts the header before the first rows, once the columns are known.
pub(super) fn add_header(plan: &LayoutPlan) -> Box<dyn Assembler> {
    let (mut unwritten, controls) = (Some(plan.columns.clone()), Controls::of(plan));
    for_each_payload(move |payload, _| {
        let columns = unwritten.take_if(|columns| !columns.are_undecided());
        if let Some(names) = columns.as_ref().and_then(|columns| columns.names()) {
            let mut with_header = header(names, controls);
            with_header.extend(&payload.body);
            *payload.body = with_header;
        }
        Ok(())
    })
}

pub(crate) fn header(names: &[String], controls: Controls) -> Buffer {
    let mut out = Buffer::default();
    names.iter().for_each(|name| cell(&mut out, name.as_bytes(), Kind::Text, controls));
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
pub(crate) fn ends_in_quotes(file: File) -> io::Result<bool> {
    let (mut reader, mut quotes) = (BufReader::with_capacity(256 << 10, file), 0);
    while let block @ [_, ..] = reader.fill_buf()? {
        let len = block.len();
        quotes += memchr::memchr_iter(b'"', block).count();
        reader.consume(len);
    }
    Ok(quotes % 2 == 1)
}

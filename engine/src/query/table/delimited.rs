//! The cells of a CSV file.

use super::header::{Header, Rows, filled_cells};
use super::numbers::{self, Ambiguity, Evidence, Style};
use super::{MAX_COLUMNS, Shape, next_row};
use crate::query::value::Value;
use lograil_kernel::number;

/// How a file is to be read. It is settled from all of the text, before any value is built.
pub(super) struct Delimited {
    header: Header,
    /// For each cell of the header: the number of its column, if it has a name.
    columns: Vec<Option<usize>>,
    /// For each column: how its numbers are written. An ambiguity is a fault only if a query uses the column.
    styles: Vec<Result<Style, Ambiguity>>,
}

impl Delimited {
    pub(super) fn survey(text: &str, key_names: &[String]) -> Result<(Self, Shape), String> {
        let header = Header::find(text, key_names)?;
        let mut rows = Rows::new(&text[header.offset..], header.delimiter);
        let (_, record) = rows.next_row().ok_or("the file has no header")?;
        let (mut columns, mut names) = (vec![None; header.width], Vec::<String>::new());
        for (place, name) in filled_cells(record) {
            if names.len() == MAX_COLUMNS || names.iter().any(|other| other == name) {
                return Err(format!("the header has {name:?} twice, or more than {MAX_COLUMNS} columns"));
            }
            columns[place] = Some(names.len());
            names.push(name.to_owned());
        }
        let mut table = Self { header, columns, styles: Vec::new() };
        let mut evidence = vec![Evidence::default(); names.len()];
        let rows = table.visit_texts(text, |_, offset, column, cell| {
            evidence[column].add(cell, offset, header.delimiter);
            Ok(())
        })?;
        table.styles = numbers::settle(&evidence, header.delimiter);
        Ok((table, (rows, names)))
    }

    /// Gives `sink` the row, the column and the value of each cell that is wanted and not empty.
    pub(super) fn visit(
        &self,
        text: &str,
        is_wanted: impl Fn(usize) -> bool,
        mut sink: impl FnMut(u32, usize, Value<'_>) -> Result<(), String>,
    ) -> Result<(), String> {
        let visited = self.visit_texts(text, |row, _, column, cell| {
            if !is_wanted(column) {
                return Ok(());
            }
            let style = self.styles[column]
                .as_ref()
                .map_err(|ambiguity| format!("line {} has {ambiguity}", line_at(text, ambiguity.offset())))?;
            let cell = style.plain(cell);
            let is_number = number::kind(cell.as_bytes()).is_some() && !cell.contains(['e', 'E']);
            sink(row, column, if is_number { Value::Digits(&cell) } else { Value::Text(&cell) })
        });
        visited.map(drop)
    }

    /// Gives `sink` the row, the row's offset, the column and the text of each cell that is not empty, and tells how
    /// many rows there are.
    fn visit_texts(
        &self,
        text: &str,
        mut sink: impl FnMut(u32, usize, usize, &str) -> Result<(), String>,
    ) -> Result<u32, String> {
        let (mut rows, mut count) = (Rows::new(&text[self.header.offset..], self.header.delimiter), 0);
        // The first row is the header.
        rows.next_row();
        while let Some((offset, record)) = rows.next_row() {
            let offset = self.header.offset + offset;
            for (place, cell) in filled_cells(record) {
                let Some(&Some(column)) = self.columns.get(place) else {
                    let fault = format!("a value in column {}, which has no name", place + 1);
                    return Err(self.misfit(text, offset, &fault));
                };
                sink(count, offset, column, cell)?;
            }
            if record.len() < self.header.width {
                let fault = format!("{} of the {} cells that are", record.len(), self.header.width);
                return Err(self.misfit(text, offset, &fault));
            }
            count = next_row(count)?;
        }
        Ok(count)
    }

    /// The message for a row that does not fit the header.
    fn misfit(&self, text: &str, offset: usize, fault: &str) -> String {
        let (line, header_line) = (line_at(text, offset), line_at(text, self.header.offset));
        let cause = if self.header.names_key { "" } else { "; no row names a column that the join compares" };
        format!("line {line} has {fault} in the header on line {header_line}{cause}")
    }
}

/// The line of the row at `offset`. The reader's own count leaves out the line ends that it skips before a row.
fn line_at(text: &str, offset: usize) -> usize {
    let before = &text[..text.len() - text[offset..].trim_start_matches(['\r', '\n']).len()];
    1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count()
}

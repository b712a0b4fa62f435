//! The columns of CSV, TSV and W3C logs, and the reading of a row under them.

use super::entry::{Fit, Taken};
use crate::config::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::parse::rows;
use lograil_kernel::tape::Field;

#[derive(Clone, PartialEq)]
pub(crate) struct Columns {
    pub(crate) format: Format,
    pub(crate) delimiter: u8,
    pub(crate) names: Vec<String>,
    /// A name came twice in the header. The later column has none in `names`.
    pub(crate) has_repeated_name: bool,
    pub(crate) row_width: RowWidth,
    /// Times that name no zone are in UTC, as the W3C has it.
    pub(crate) is_in_utc: bool,
}

/// Which lines are rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowWidth {
    Any,
    /// A line with fewer cells than the header is text, such as an error that the program has printed between its rows.
    AtLeastTheHeaders,
}

impl Columns {
    /// Also tells whether each cell is sure to be under its right name.
    pub(super) fn parse(&self, text: &mut Buffer, row: Span, tape: &mut Vec<Field>) -> (Option<Taken>, Alignment) {
        let (cells, taken) = if self.format == Format::W3c {
            // CloudFront has spaces between its names, and tabs between its values.
            let delimiter = if text.at(row).contains(&b'\t') { b'\t' } else { self.delimiter };
            let row = row.part(0..text.at(row).trim_ascii_end().len());
            let cells = rows::parse(text, row, delimiter, b"-", &self.names, tape);
            (cells, (cells == self.names.len()).then_some(Taken::Text(Span::default())))
        } else {
            let cells = rows::parse(text, row, self.delimiter, b"", &self.names, tape);
            let is_row = cells >= self.names.len() || self.row_width == RowWidth::Any;
            (cells, is_row.then_some(Taken::Fields(Fit::Loose)))
        };
        let is_sure = cells == self.names.len() && !self.has_repeated_name;
        (taken, if is_sure { Alignment::Sure } else { Alignment::Unsure })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Alignment {
    Sure,
    Unsure,
}

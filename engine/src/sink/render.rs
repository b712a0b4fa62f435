//! How each output spells a record. Scanners do this, while the record is still in their cache.

use super::collate::Payload;
use super::columns::{Basis, Columns};
use super::painter::Painter;
use super::redraw::Redraw;
use super::{csv, otlp, pretty, table};
use crate::Error;
use crate::description::{Compression, Layout};
use crate::format::chunk::Record;
use crate::format::parser::{Depth, Parsed};
use crate::source::origin::Origin;
use jiff::tz::TimeZone;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json;
use lograil_kernel::tape::{Kind, Row};
use regex_automata::meta::Regex;
use std::sync::Arc;

pub(crate) struct View<'a> {
    pub(crate) row: Row<'a>,
    pub(crate) record: &'a Record,
    pub(crate) parsed: Parsed,
    /// The extracted columns.
    pub(crate) cells: &'a [Option<(Span, Kind)>],
}

pub(crate) trait Renderer: Send {
    /// Records of one origin follow, which were read at `wall`.
    fn begin(&mut self, _out: &mut Buffer, _origin: &Arc<Origin>, _wall: i64) {}
    /// Tells whether the record was written.
    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> bool;
    fn end(&mut self, _out: &mut Buffer) {}
}

/// The last touch to an output's bytes, for which they must be in order.
pub(crate) trait Finisher: Send {
    fn finish(&mut self, payload: &mut Payload) -> Result<(), Error>;
}

#[derive(Clone)]
pub(crate) struct TextStyle {
    pub(crate) layout: Layout,
    pub(crate) color: bool,
    pub(crate) terminal_width: Option<usize>,
    pub(crate) highlight: Option<Regex>,
    pub(crate) zone: TimeZone,
    /// More than one source is possible.
    pub(crate) many_sources: bool,
    /// Mark where records were left out between matches and their context.
    pub(crate) show_gaps: bool,
    pub(crate) columns: Arc<Columns>,
    /// The terminal's height, if drafts of a query's result are drawn on it.
    pub(crate) redraw_rows: Option<usize>,
    /// The input may go on without end.
    pub(crate) is_live: bool,
    /// For layouts that compress their own parts.
    pub(crate) inner_compression: Option<Compression>,
}

impl TextStyle {
    pub(super) fn finisher(&self) -> Option<Box<dyn Finisher>> {
        match self.layout {
            Layout::Csv => Some(Box::new(csv::CsvHeader::new(self))),
            Layout::Table => Some(Box::new(table::TableLayout::new(self))),
            #[cfg(feature = "sql")]
            Layout::Arrow | Layout::Parquet => Some(Box::new(super::columnar::Columnar::new(self))),
            Layout::Stream | Layout::Raw | Layout::Pretty if self.show_gaps => Some(Box::new(FirstGap { seen: false })),
            _ => None,
        }
    }

    fn has_columns(&self) -> bool {
        matches!(self.layout, Layout::Table | Layout::Csv | Layout::Arrow | Layout::Parquet)
    }
}

#[derive(Clone)]
pub(crate) enum Spelling {
    Nothing,
    Otlp,
    Text(TextStyle),
}

impl Spelling {
    pub(crate) fn depth(&self) -> Depth {
        match self {
            Self::Nothing => Depth::Text,
            Self::Otlp => Depth::Meaning,
            Self::Text(style) => match style.layout {
                Layout::Stream | Layout::Raw => Depth::Text,
                Layout::Pretty => Depth::Meaning,
                _ if style.has_columns() && style.columns.basis == Basis::Patterns => Depth::Extracted,
                _ => Depth::Fields,
            },
        }
    }

    /// The columns, if the output has some and they are yet to be chosen from its first records.
    pub(crate) fn undecided_columns(&self) -> Option<&Columns> {
        match self {
            Self::Text(style) if style.has_columns() && style.columns.names().is_none() => Some(&style.columns),
            _ => None,
        }
    }

    pub(crate) fn renderer(&self) -> Box<dyn Renderer> {
        match self {
            Self::Nothing => Box::new(Nothing),
            Self::Otlp => Box::new(otlp::OtlpRenderer::new()),
            Self::Text(style) => match style.layout {
                Layout::Stream => Box::new(Lines(Painter::new(style, true))),
                Layout::Raw => Box::new(Lines(Painter::new(style, false))),
                Layout::Json => Box::new(Json),
                Layout::Pretty => Box::new(pretty::Pretty::new(style)),
                Layout::Csv => Box::new(csv::CsvRows::new(style)),
                Layout::Table => Box::new(table::TableRows::new(style)),
                Layout::Arrow | Layout::Parquet => std::cfg_select! {
                    feature = "sql" => { Box::new(super::columnar::TypedCells::new(style)) }
                    _ => { Box::new(Nothing) }
                },
            },
        }
    }

    pub(crate) fn finisher(&self) -> Option<Box<dyn Finisher>> {
        let Self::Text(style) = self else { return None };
        style.redraw_rows.map_or_else(|| style.finisher(), |rows| Some(Box::new(Redraw::new(style, rows))))
    }
}

struct Nothing;

impl Renderer for Nothing {
    fn record(&mut self, _: &mut Buffer, _: &View<'_>) -> bool {
        true
    }
}

struct Lines(Painter);

impl Renderer for Lines {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, _: i64) {
        self.0.set_origin(origin);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> bool {
        self.0.gap(out, view.record);
        self.0.line(out, view.row.text, view.record);
        true
    }
}

struct Json;

impl Renderer for Json {
    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> bool {
        if view.record.text.is_empty() {
            return false;
        }
        json::write::object(out, view.row.text, view.row.fields);
        out.push(b'\n');
        true
    }
}

/// Every group of records starts with a gap mark, and the very first group needs none.
struct FirstGap {
    seen: bool,
}

impl Finisher for FirstGap {
    fn finish(&mut self, payload: &mut Payload) -> Result<(), Error> {
        if !payload.body.is_empty()
            && !std::mem::replace(&mut self.seen, true)
            && let Some(rest) = payload.body.strip_prefix(super::painter::GAP)
        {
            *payload.body = Buffer::from(rest);
        }
        Ok(())
    }
}

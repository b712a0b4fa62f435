//! How each output spells a record. Scanners do this, while the record is still in their cache.

use super::collate::Payload;
use super::columns::Columns;
use super::elasticsearch::documents::{BulkStyle, Documents};
use super::json::JsonLines;
use super::lines::{FirstGap, Lines};
use super::loki::{self, entries::Entries, labels::LokiStyle};
use super::otlp::records::OtlpRenderer;
use super::painter::Painter;
use super::redraw::Redraw;
use super::{csv, pretty, table};
use crate::Error;
use crate::description::{Compression, Layout};
use crate::format::chunk::Record;
use crate::format::parser::{Depth, Parsed};
use crate::format::times::Zone;
use crate::notice::Notifier;
use crate::pipeline::plan::OutputPlan;
use crate::source::origin::Origin;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::tape::{self, Kind, Row};
use regex_automata::meta::Regex;
use std::sync::Arc;

pub(crate) struct View<'a> {
    pub(crate) row: Row<'a>,
    pub(crate) record: &'a Record,
    pub(crate) parsed: Parsed,
    /// The extracted columns.
    pub(crate) cells: &'a [Option<(Span, Kind)>],
}

impl View<'_> {
    #[inline(always)]
    pub(crate) fn is_blank(&self) -> bool {
        !self.parsed.is_as_scanned && self.record.is_blank(self.row.text)
    }

    /// `key` is one of those that [`Parsed::has_reserved_key`] stands for.
    #[inline]
    pub(crate) fn has_reserved_key(&self, key: &[u8]) -> bool {
        self.parsed.has_reserved_key && tape::member(self.row.text, self.row.fields, key).is_some()
    }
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
    /// JSON records get `_log`.
    pub(crate) has_meta: bool,
    /// A file gets its CSV header when it is opened.
    pub(crate) is_for_file: bool,
    pub(crate) terminal_width: Option<usize>,
    pub(crate) highlight: Option<Regex>,
    pub(crate) zone: Zone,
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
            Layout::Csv if !self.is_for_file => Some(Box::new(csv::CsvHeader::new(self))),
            Layout::Table => Some(Box::new(table::TableLayout::new(self))),
            #[cfg(feature = "sql")]
            Layout::Arrow | Layout::Parquet => Some(Box::new(super::columnar::Columnar::new(self))),
            Layout::Stream | Layout::Raw | Layout::Pretty if self.show_gaps => Some(Box::<FirstGap>::default()),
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
    Otlp { resource: Arc<[(String, String)]> },
    Loki(Arc<LokiStyle>),
    Bulk(BulkStyle),
    Json { has_meta: bool },
    Text(TextStyle),
}

impl Spelling {
    pub(crate) fn depth(&self) -> Depth {
        match self {
            Self::Nothing => Depth::Text,
            Self::Otlp { .. } | Self::Loki(_) | Self::Bulk(_) | Self::Json { has_meta: true } => Depth::Meaning,
            Self::Json { has_meta: false } => Depth::Fields,
            Self::Text(style) => match style.layout {
                Layout::Stream | Layout::Raw => Depth::Text,
                Layout::Pretty => Depth::Meaning,
                Layout::Json if style.has_meta => Depth::Meaning,
                _ if style.has_columns() && style.columns.are_extracted_values() => Depth::Extracted,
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

    pub(crate) fn renderer(&self, output: &Arc<OutputPlan>, notifier: &Notifier) -> Box<dyn Renderer> {
        match self {
            Self::Nothing => Box::new(Nothing),
            Self::Otlp { resource } => Box::new(OtlpRenderer::new(resource.clone())),
            Self::Loki(style) => Box::new(Entries::new(style, output, notifier)),
            Self::Bulk(style) => Box::new(Documents::new(style)),
            Self::Json { has_meta } => Box::new(JsonLines::new(*has_meta)),
            Self::Text(style) => match style.layout {
                Layout::Stream => Box::new(Lines(Painter::new(style, true))),
                Layout::Raw => Box::new(Lines(Painter::new(style, false))),
                Layout::Json => Box::new(JsonLines::new(style.has_meta)),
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

    /// `is_resumed` if the output goes on from where an earlier run left off.
    pub(crate) fn finisher(&self, is_resumed: bool) -> Option<Box<dyn Finisher>> {
        match self {
            Self::Text(style) => {
                style.redraw_rows.map_or_else(|| style.finisher(), |rows| Some(Box::new(Redraw::new(style, rows))))
            }
            Self::Loki(_) => Some(Box::new(loki::streams::Streams::new(is_resumed))),
            _ => None,
        }
    }
}

struct Nothing;

impl Renderer for Nothing {
    fn record(&mut self, _: &mut Buffer, _: &View<'_>) -> bool {
        true
    }
}

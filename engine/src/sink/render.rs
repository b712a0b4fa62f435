//! How each output spells a record. Scanners do this, while the record is still in their cache.

use super::collate::Payload;
use super::columns::{Basis, Columns};
use super::elasticsearch::documents::{BulkStyle, Documents};
use super::json::{self, JsonLines};
use super::loki::{self, entries::Entries, labels::LokiStyle};
use super::otlp::records::{self as otlp_records, OtlpRenderer};
use super::painter::Painter;
use super::redraw::Redraw;
use super::{csv, pretty, table};
use crate::Error;
use crate::description::{Compression, Layout};
use crate::format::chunk::Record;
use crate::format::parser::{Depth, Parsed};
use crate::notice::Notifier;
use crate::pipeline::plan::OutputPlan;
use crate::source::origin::Origin;
use jiff::tz::TimeZone;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::otlp;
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

impl View<'_> {
    #[inline(always)]
    pub(crate) fn is_blank(&self) -> bool {
        self.record.is_blank(self.row.text)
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
            Layout::Csv if !self.is_for_file => Some(Box::new(csv::CsvHeader::new(self))),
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

    pub(crate) fn finisher(&self) -> Option<Box<dyn Finisher>> {
        match self {
            Self::Text(style) => {
                style.redraw_rows.map_or_else(|| style.finisher(), |rows| Some(Box::new(Redraw::new(style, rows))))
            }
            Self::Loki(_) => Some(Box::<loki::streams::Streams>::default()),
            _ => None,
        }
    }

    /// A body with only these of the records of `body`. Their indices rise.
    pub(crate) fn select(&self, body: &[u8], indices: &[usize]) -> Buffer {
        fn pick<T>(items: impl Iterator<Item = T>, is_wanted: impl Fn(usize) -> bool) -> impl Iterator<Item = T> {
            items.enumerate().filter_map(move |(index, item)| is_wanted(index).then_some(item))
        }
        let is_wanted = |index| indices.binary_search(&index).is_ok();
        match self {
            Self::Otlp { .. } => otlp::request(pick(otlp::records(body), is_wanted)),
            Self::Loki(_) => loki::streams::request(pick(loki::streams::entries(body), is_wanted)),
            _ => {
                let mut selected = Buffer::default();
                pick(json::lines(body), |line| is_wanted(line / self.lines_per_record()))
                    .for_each(|line| selected.extend(line));
                selected
            }
        }
    }

    /// Each record of a request, for keeping it as rejected.
    pub(crate) fn records_as_json(&self, body: &[u8]) -> Vec<String> {
        match self {
            Self::Otlp { .. } => otlp_records::records_as_json(body).map(|record| record.to_string()).collect(),
            Self::Loki(_) => loki::streams::records_as_json(body).map(|record| record.to_string()).collect(),
            _ => {
                let documents = json::lines(body).skip(self.lines_per_record() - 1).step_by(self.lines_per_record());
                documents.map(|line| String::from_utf8_lossy(line.trim_ascii_end()).into_owned()).collect()
            }
        }
    }

    fn lines_per_record(&self) -> usize {
        if matches!(self, Self::Bulk(_)) { 2 } else { 1 }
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

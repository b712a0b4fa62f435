//! The layouts of stdout, files and sinks.

#[cfg(feature = "sql")]
mod columnar;
pub(crate) mod columns;
pub(super) mod csv;
mod hiding;
pub(super) mod json;
mod lines;
pub(super) mod painter;
#[cfg(feature = "parquet")]
mod parquet;
mod pretty;
pub(super) mod redraw;
pub(super) mod table;

use super::assembler::Assembler;
use super::kind::{Batching, Needs, OutputRole, PipelineFacts, RowShape, codec_of};
use super::renderer::Renderer;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::config::{Compression, Layout, Output, OutputSetting};
use crate::record::parser::Depth;
use crate::record::times::Zone;
use columns::{Basis, Columns};
use json::LogKey;
use painter::{Labels, Painter};
use regex_automata::meta::Regex;
use std::sync::Arc;

/// One output's layout, with all that it depends on.
#[derive(Clone)]
pub(super) struct LayoutPlan {
    layout: Layout,
    /// The paths of the fields to leave out.
    hidden: Vec<String>,
    color: bool,
    /// JSON records get `_log`.
    has_meta: bool,
    terminal_width: Option<usize>,
    highlight: Option<Regex>,
    zone: Zone,
    /// More than one source is possible.
    many_sources: bool,
    /// A mark shows where records were left out between matches and their context.
    show_gaps: bool,
    columns: Arc<Columns>,
    /// The terminal's height, if drafts of a query's result are drawn on it.
    redraw_rows: Option<usize>,
    /// The input may go on without end.
    is_live: bool,
    /// How a layout that compresses its own parts is to do that.
    inner_compression: Option<Compression>,
    codec: Codec,
    role: OutputRole,
}

impl LayoutPlan {
    /// The settings that any output with a layout has a use for.
    pub(super) fn settings(output: &Output, role: OutputRole) -> Vec<OutputSetting> {
        let mut settings =
            vec![OutputSetting::Layout, OutputSetting::Color, OutputSetting::Compression, OutputSetting::Hidden];
        if output.layout.map_or(role != OutputRole::Shows, |layout| layout == Layout::Json) {
            settings.push(OutputSetting::Meta);
        }
        settings
    }

    pub(super) fn new(output: &Output, pipeline: &PipelineFacts, role: OutputRole) -> Result<Self, Error> {
        let codec = codec_of(output, Codec::Plain)?;
        let layout = output.layout.unwrap_or(match (role, &pipeline.rows) {
            (OutputRole::Ships | OutputRole::Discards, _) => Layout::Json,
            (OutputRole::Shows, RowShape::AsRead) if !output.hidden.is_empty() => Layout::Pretty,
            (OutputRole::Shows, RowShape::AsRead) => Layout::Stream,
            (OutputRole::Shows, RowShape::Extracted(_) | RowShape::Edited | RowShape::Selected(_)) => Layout::Table,
        });
        let setting = OutputSetting::Layout.field();
        match layout {
            Layout::Arrow if !cfg!(feature = "sql") => return Err(Error::left_out(setting, "sql")),
            Layout::Parquet if !cfg!(feature = "parquet") => return Err(Error::left_out(setting, "parquet")),
            Layout::Arrow | Layout::Parquet if output.terminal.is_some() => {
                return Err(Error::invalid(setting, "this layout is not for a terminal; redirect it to a file"));
            }
            Layout::Stream | Layout::Raw if !output.hidden.is_empty() => {
                return Err(Error::invalid(
                    OutputSetting::Hidden.field(),
                    "this layout shows each record as it was written",
                ));
            }
            Layout::Arrow if codec == Codec::Gzip => {
                return Err(Error::invalid(OutputSetting::Compression.field(), "Arrow streams have zstd, but no gzip"));
            }
            _ => {}
        }
        let columns = match &pipeline.rows {
            RowShape::AsRead | RowShape::Edited => Columns::default(),
            RowShape::Extracted(names) => Columns::extracted(names),
            RowShape::Selected(columns) => Columns::selected(columns),
        };
        let columns = columns.without(&output.hidden);
        let redraws = pipeline.has_result_only_at_end && pipeline.is_live;
        Ok(Self {
            layout,
            hidden: output.hidden.clone(),
            color: output.color,
            has_meta: output.meta.unwrap_or(role != OutputRole::Shows),
            terminal_width: output.terminal.map(|terminal| terminal.columns),
            highlight: pipeline.highlight.clone(),
            zone: pipeline.zone.clone(),
            many_sources: pipeline.may_have_many_sources && columns.basis != Basis::SelectList,
            show_gaps: pipeline.has_gaps,
            columns: Arc::new(columns),
            redraw_rows: output.terminal.filter(|_| redraws).map(|terminal| terminal.rows),
            is_live: pipeline.is_live,
            inner_compression: output.compression,
            // These two compress their own parts.
            codec: if matches!(layout, Layout::Arrow | Layout::Parquet) { Codec::Plain } else { codec },
            role,
        })
    }

    pub(super) fn layout(&self) -> Layout {
        self.layout
    }

    /// Takes the columns of the CSV file that is appended to, so that each value stays under its name.
    pub(super) fn continue_under_header(&mut self, header: Vec<String>) -> Result<(), String> {
        self.columns = Arc::new(self.columns.under_header(header)?);
        Ok(())
    }

    /// Leaves out the marks between groups of context, which belong to no record.
    pub(super) fn without_gaps(self) -> Self {
        Self { show_gaps: false, ..self }
    }

    pub(super) fn needs(&self, batching: Batching) -> Needs {
        let has_columns = matches!(self.layout, Layout::Table | Layout::Csv | Layout::Arrow | Layout::Parquet);
        let depth =
            match self.layout {
                Layout::Stream | Layout::Raw => Depth::Text,
                Layout::Pretty => Depth::Meaning,
                Layout::Json => json::depth(self.log_member()),
                Layout::Table | Layout::Csv | Layout::Arrow | Layout::Parquet => {
                    if self.columns.are_extracted_values() { Depth::Extracted } else { Depth::Fields }
                }
            };
        Needs {
            role: self.role,
            columns: has_columns.then(|| self.columns.clone()),
            drafts: self.redraw_rows.is_some(),
            encoding: match self.layout {
                _ if !self.hidden.is_empty() => None,
                Layout::Json => Some(self.log_member().encoding()),
                Layout::Stream | Layout::Raw | Layout::Pretty => {
                    Some(format!("{:?} {} {:?}", self.layout, self.color, self.terminal_width))
                }
                Layout::Table | Layout::Csv | Layout::Arrow | Layout::Parquet => None,
            },
            is_one_piece: matches!(self.layout, Layout::Arrow | Layout::Parquet),
            ..Needs::new(depth, self.codec, batching)
        }
    }

    fn log_member(&self) -> LogKey {
        if self.has_meta { LogKey::Added } else { LogKey::Omitted }
    }

    pub(super) fn renderer(&self) -> Box<dyn Renderer> {
        let renderer = self.renderer_of_all_fields();
        if self.hidden.is_empty() { renderer } else { Box::new(hiding::Hiding::new(renderer, &self.hidden)) }
    }

    fn renderer_of_all_fields(&self) -> Box<dyn Renderer> {
        match self.layout {
            Layout::Stream => Box::new(lines::Lines::new(Painter::new(self, Labels::Shown))),
            Layout::Raw => Box::new(lines::Lines::new(Painter::new(self, Labels::Hidden))),
            Layout::Json => Box::new(json::JsonLines::new(self.log_member())),
            Layout::Pretty => Box::new(pretty::Pretty::new(self)),
            Layout::Csv => Box::new(csv::CsvRows::new(self)),
            Layout::Table => Box::new(table::TableRows::new(self)),
            Layout::Arrow | Layout::Parquet => std::cfg_select! {
                feature = "sql" => { Box::new(columnar::TypedCells::new(self)) }
                _ => { unreachable!("the plan refuses these layouts") }
            },
        }
    }

    pub(super) fn assembler(&self) -> Option<Box<dyn Assembler>> {
        match self.redraw_rows {
            Some(rows) => Some(redraw::assembler(self, rows)),
            None => self.assembler_without_drafts(),
        }
    }

    fn assembler_without_drafts(&self) -> Option<Box<dyn Assembler>> {
        match self.layout {
            Layout::Stream | Layout::Raw | Layout::Pretty => self.show_gaps.then(lines::drop_first_gap),
            Layout::Json => None,
            Layout::Csv => Some(csv::add_header(self)),
            Layout::Table => Some(table::assembler(self)),
            Layout::Arrow | Layout::Parquet => std::cfg_select! {
                feature = "sql" => { Some(columnar::assembler(self)) }
                _ => { unreachable!("the plan refuses these layouts") }
            },
        }
    }
}

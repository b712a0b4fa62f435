//! The layouts of stdout, files and sinks.

#[cfg(feature = "sql")]
mod arrow;
pub(super) mod column_types;
#[cfg(feature = "sql")]
mod columnar;
pub(crate) mod columns;
pub(super) mod csv;
mod hiding;
pub(super) mod json;
mod lines;
mod own_line;
pub(super) mod painter;
#[cfg(feature = "parquet")]
mod parquet;
mod pretty;
pub(super) mod redraw;
pub(super) mod renaming;
pub(super) mod shape;
pub(super) mod table;

use super::assembler::Assembler;
use super::kind::{Batching, Holding, Needs, OutputRole, PipelineFacts, RowShape, codec_of};
use super::renderer::Renderer;
use super::template::Template;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::config::{Compression, Layout, Output, OutputSetting};
use crate::record::parser::Depth;
use crate::record::times::Zone;
use column_types::ColumnAgreement;
use columns::{Basis, Columns};
use json::JsonPlan;
use painter::{Labels, Painter};
use regex_automata::meta::Regex;
use std::sync::Arc;

/// Compression gains little from larger pieces.
const TEXT_BLOCK: usize = 256 << 10;
/// The most that is kept back, for choosing types or for a row group.
const HELD_BYTES: usize = 16 << 20;

/// One output's layout, with all that it depends on.
#[derive(Clone)]
pub(super) struct LayoutPlan {
    layout: Layout,
    /// The paths of the fields to leave out.
    hidden: Vec<String>,
    color: bool,
    json: JsonPlan,
    /// It takes the place of the layout.
    line: Option<Template>,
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
    /// The files of an archive have the same columns.
    agreement: Option<Arc<ColumnAgreement>>,
}

impl LayoutPlan {
    /// The settings that any output with a layout has a use for.
    pub(super) fn settings(output: &Output, role: OutputRole) -> Vec<OutputSetting> {
        let mut settings = vec![
            OutputSetting::Layout,
            OutputSetting::Color,
            OutputSetting::Compression,
            OutputSetting::Hidden,
            OutputSetting::Line,
        ];
        if output.layout.map_or(role != OutputRole::Shows && output.line.is_none(), |layout| layout == Layout::Json) {
            settings.extend(JsonPlan::SETTINGS);
        }
        settings
    }

    pub(super) fn new(output: &Output, pipeline: &PipelineFacts, role: OutputRole) -> Result<Self, Error> {
        let codec = codec_of(output, Codec::Plain)?;
        let line = output.line.as_deref().map(|line| Template::parse(line, &pipeline.rows));
        let line = line.transpose().map_err(|reason| Error::invalid("line", reason))?;
        if line.is_some() && (output.layout.is_some() || output.summary.is_some() || !output.hidden.is_empty()) {
            return Err(Error::invalid(
                "line",
                "it alone says what is shown, so it goes with no layout, summary or hidden field",
            ));
        }
        let layout = output.layout.unwrap_or(match (role, &pipeline.rows) {
            _ if line.is_some() => Layout::Pretty,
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
            json: JsonPlan::new(output, role)?,
            line,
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
            agreement: None,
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

    /// The layout of each of an archive's files, whose assembler is given blocks of [`Self::block_size`].
    pub(super) fn for_archive(self, agreement: Arc<ColumnAgreement>) -> Self {
        Self { agreement: Some(agreement), is_live: true, ..self.without_gaps() }
    }

    pub(super) fn block_size(&self) -> usize {
        if self.layout == Layout::Parquet { HELD_BYTES } else { TEXT_BLOCK }
    }

    /// How the name of such a file ends.
    pub(super) fn extension(&self) -> String {
        let layout = match self.layout {
            Layout::Json => ".json",
            Layout::Csv => ".csv",
            Layout::Arrow => ".arrows",
            Layout::Parquet => ".parquet",
            Layout::Stream | Layout::Table | Layout::Pretty | Layout::Raw => ".log",
        };
        let compression =
            [(Codec::Gzip, ".gz"), (Codec::Zstd, ".zst")].into_iter().find(|(codec, _)| *codec == self.codec);
        format!("{layout}{}", compression.map_or("", |(_, extension)| extension))
    }

    /// Whether each record can be read with no header, and without its neighbours.
    pub(super) fn has_standalone_records(&self) -> bool {
        !matches!(self.layout, Layout::Table | Layout::Csv | Layout::Arrow | Layout::Parquet)
    }

    pub(super) fn needs(&self, batching: Batching) -> Needs {
        let is_parquet = self.layout == Layout::Parquet;
        // Each Parquet file finds its own columns among the fields.
        let has_columns =
            if is_parquet { self.columns.basis != Basis::FirstRecords } else { !self.has_standalone_records() };
        let json = self.json.needs(self.codec, batching);
        let depth = match self.layout {
            Layout::Stream | Layout::Raw => Depth::Text,
            Layout::Pretty | Layout::Parquet => Depth::Meaning,
            Layout::Json => json.depth,
            Layout::Table | Layout::Csv | Layout::Arrow => {
                if self.columns.are_extracted_values() {
                    Depth::Extracted
                } else {
                    Depth::Fields
                }
            }
        };
        Needs {
            role: self.role,
            senders: self.line.is_some() || is_parquet || (self.layout == Layout::Json && json.senders),
            columns: has_columns.then(|| self.columns.clone()),
            drafts: self.redraw_rows.is_some(),
            encoding: match self.layout {
                _ if !self.hidden.is_empty() || self.line.is_some() => None,
                Layout::Json => json.encoding,
                Layout::Stream | Layout::Raw | Layout::Pretty => {
                    Some(format!("{:?} {} {:?}", self.layout, self.color, self.terminal_width))
                }
                Layout::Table | Layout::Csv | Layout::Arrow | Layout::Parquet => None,
            },
            is_one_piece: matches!(self.layout, Layout::Arrow | Layout::Parquet),
            holding: if is_parquet { Holding::UntilTheEnd } else { Holding::Briefly },
            defers_bodies: is_parquet,
            ..Needs::new(depth, self.codec, batching)
        }
    }

    pub(super) fn renderer(&self) -> Box<dyn Renderer> {
        let renderer = self.renderer_of_all_fields();
        if self.hidden.is_empty() { renderer } else { Box::new(hiding::Hiding::new(renderer, &self.hidden)) }
    }

    fn renderer_of_all_fields(&self) -> Box<dyn Renderer> {
        match self.layout {
            Layout::Stream => Box::new(lines::Lines::new(Painter::new(self, Labels::Shown))),
            Layout::Raw => Box::new(lines::Lines::new(Painter::new(self, Labels::Hidden))),
            Layout::Json => self.json.renderer(),
            Layout::Pretty => match &self.line {
                Some(template) => Box::new(own_line::OwnLine::new(template, self)),
                None => Box::new(pretty::Pretty::new(self)),
            },
            Layout::Csv => Box::new(csv::CsvRows::new(self)),
            Layout::Table => Box::new(table::TableRows::new(self)),
            Layout::Parquet => std::cfg_select! {
                feature = "parquet" => { Box::new(parquet::cells::NamedCells::new(self)) }
                _ => { unreachable!("the plan refuses this layout") }
            },
            Layout::Arrow => std::cfg_select! {
                feature = "sql" => { Box::new(arrow::TypedCells::new(self)) }
                _ => { unreachable!("the plan refuses this layout") }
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
            Layout::Parquet => std::cfg_select! {
                feature = "parquet" => { Some(parquet::assembler(self)) }
                _ => { unreachable!("the plan refuses this layout") }
            },
            Layout::Arrow => std::cfg_select! {
                feature = "sql" => { Some(arrow::assembler(self)) }
                _ => { unreachable!("the plan refuses this layout") }
            },
        }
    }
}

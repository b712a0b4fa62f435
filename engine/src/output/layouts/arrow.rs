//! Arrow IPC streams.
//!
//! Scanners pass on each cell with its kind. The columns' types depend on the first records, so the arrays are built in order.

use super::column_types::ColumnType;
use super::columnar::{ColumnBuilder, KINDS, TypeSurvey, add_extra, extra_name, tag_of};
use super::columns::{Cells, Columns};
use super::{HELD_BYTES, LayoutPlan};
use crate::base::acknowledgements::{Manifest, Purpose};
use crate::base::error::Error;
use crate::config::Compression;
use crate::output::assembler::{Assembler, for_each_payload};
use crate::output::payload::Payload;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::view::View;
use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{ArrowError, TimeUnit};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::Kind;
use std::sync::Arc;

const RECORDS_FOR_TYPES: usize = 1000;

pub(super) struct TypedCells {
    columns: Arc<Columns>,
    cells: Cells,
}

impl TypedCells {
    pub(super) fn new(plan: &LayoutPlan) -> Self {
        Self { columns: plan.columns.clone(), cells: Cells::default() }
    }
}

impl Renderer for TypedCells {
    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if !self.columns.has_row(view) {
            return Rendering::Skipped;
        }
        let mut cell = |text: &[u8], kind| {
            out.push(tag_of(kind));
            out.extend(&(text.len() as u32).to_le_bytes());
            out.extend(text);
        };
        self.cells.each(&self.columns, view, &mut cell);
        if !self.columns.has_extra() {
            cell(b"", Kind::Null);
        }
        Rendering::Written
    }
}

fn cells(mut body: &[u8]) -> impl Iterator<Item = (&[u8], Kind)> + Clone {
    std::iter::from_fn(move || {
        let [kind, len @ ..] = *body.split_off(..5)?.first_chunk::<5>()?;
        Some((body.split_off(..u32::from_le_bytes(len) as usize)?, KINDS[usize::from(kind)]))
    })
}

pub(super) fn assembler(plan: &LayoutPlan) -> Box<dyn Assembler> {
    let (plan, first_cells, held) = (plan.clone(), Buffer::default(), Manifest::default());
    let mut stream = ArrowStream { plan, columns: Vec::new(), writer: None, first_cells, held };
    for_each_payload(move |payload, _| stream.encode(payload))
}

struct ArrowStream {
    plan: LayoutPlan,
    /// These are all the columns but `_extra`. There are none until the stream is begun.
    columns: Vec<(String, ColumnBuilder)>,
    writer: Option<StreamWriter<Vec<u8>>>,
    /// Cells that wait for the types to be chosen, and their records.
    first_cells: Buffer,
    held: Manifest,
}

impl ArrowStream {
    fn choose_types(&mut self) {
        let names = self.plan.columns.names().unwrap_or_default();
        let names = &names[..names.len().saturating_sub(usize::from(self.plan.columns.has_extra()))];
        for (index, name) in names.iter().enumerate() {
            let (mut survey, values) =
                (TypeSurvey::default(), cells(&self.first_cells).skip(index).step_by(names.len() + 1));
            values.take(RECORDS_FOR_TYPES).for_each(|(text, kind)| survey.add(text, kind));
            let kind = if self.plan.columns.times.contains(&index) { Some(ColumnType::Time) } else { survey.kind() };
            self.columns
                .push((name.clone(), ColumnBuilder::new(kind.unwrap_or(ColumnType::Text), TimeUnit::Nanosecond)));
        }
    }

    fn batch(&mut self, body: &[u8]) -> Result<RecordBatch, ArrowError> {
        let (mut cells, mut rows, mut extra) = (cells(body).peekable(), 0, Buffer::default());
        let mut extras = ColumnBuilder::new(ColumnType::Text, TimeUnit::Nanosecond);
        while cells.peek().is_some() {
            extra.clear();
            for ((name, column), (text, kind)) in self.columns.iter_mut().zip(&mut cells) {
                if kind != Kind::Null && !column.set(rows, text, kind) {
                    add_extra(&mut extra, name.as_bytes(), text, kind);
                }
            }
            if let Some(([b'{', homeless @ .., b'}'], _)) = cells.next() {
                extra.push(if extra.is_empty() { b'{' } else { b',' });
                extra.extend(homeless);
            }
            if !extra.is_empty() {
                extra.push(b'}');
                extras.set(rows, &extra, Kind::Text);
            }
            rows += 1;
        }
        let extra_name = extra_name(self.columns.iter().map(|(name, _)| name.as_str()));
        let arrays = self.columns.iter_mut().map(|(name, column)| (name.as_str(), column.finish(rows), true));
        RecordBatch::try_from_iter_with_nullable(arrays.chain([(extra_name.as_str(), extras.finish(rows), true)]))
    }

    /// Gives the bytes that are ready.
    fn write(&mut self, body: &[u8], purpose: Purpose) -> Result<Vec<u8>, ArrowError> {
        let batch = self.batch(body)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                let codec = (self.plan.inner_compression == Some(Compression::Zstd)).then_some(CompressionType::ZSTD);
                let options = IpcWriteOptions::default().try_with_compression(codec)?;
                self.writer.insert(StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options)?)
            }
        };
        if batch.num_rows() > 0 {
            writer.write(&batch)?;
        }
        if purpose == Purpose::Last {
            writer.finish()?;
        }
        Ok(std::mem::take(writer.get_mut()))
    }

    /// Replaces the payload's cells with the bytes that are ready.
    fn encode(&mut self, payload: &mut Payload) -> Result<(), Error> {
        let Manifest { records, mut acks, watermark, purpose } = std::mem::take(&mut payload.manifest);
        self.held.records.append(records);
        self.held.acks.append(&mut acks);
        if self.writer.is_none() {
            self.first_cells.extend(&payload.body);
            payload.body.clear();
            let enough = if self.plan.is_live || purpose == Purpose::Release { 1 } else { RECORDS_FOR_TYPES };
            if purpose != Purpose::Last && self.held.records.len() < enough && self.first_cells.len() < HELD_BYTES {
                // With no records there is nothing to wait for.
                if self.held.records.len() == 0 {
                    payload.manifest.acks = std::mem::take(&mut self.held.acks);
                }
                return Ok(());
            }
            self.choose_types();
            *payload.body = std::mem::take(&mut self.first_cells);
        }
        let ready = self.write(&payload.body, purpose).map_err(std::io::Error::other);
        payload.body.clear();
        payload.body.extend(&ready.map_err(Error::system("encode the columns"))?);
        payload.manifest = Manifest { watermark, purpose, ..std::mem::take(&mut self.held) };
        Ok(())
    }
}

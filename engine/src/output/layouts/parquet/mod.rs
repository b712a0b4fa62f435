//! A Parquet file, whose row groups are encoded side by side.
//!
//! The pages of a row group say nothing of their place in the file. So each group is written as a file of its own and
//! stripped of its footer, and the one footer at the end gives all of them their true offsets.

mod batches;
pub(super) mod cells;
mod schema;

use super::column_types::{Column, ColumnType, PROPOSAL};
use super::{HELD_BYTES, LayoutPlan};

use super::columns::Basis;
use crate::base::acknowledgements::{Manifest, Purpose};
use crate::base::clock::{Now, Tick};
use crate::base::error::Error;
use crate::base::pool::Pool;
use crate::config::Compression;
use crate::output::assembler::Assembler;
use crate::output::payload::{Key, Payload};
use arrow_schema::TimeUnit;
use crossbeam_channel::{Receiver, bounded};
use lograil_kernel::buffer::Buffer;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression as Codec;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use schema::FileSchema;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, LazyLock};

const MAGIC: &[u8] = b"PAR1";

/// The first encoder that needs it may have to wait for the archive's answer.
type AwaitedSchema = Arc<LazyLock<FileSchema, Box<dyn FnOnce() -> FileSchema + Send>>>;

pub(super) fn assembler(plan: &LayoutPlan) -> Box<dyn Assembler> {
    let (plan, held) = (plan.clone(), Manifest::default());
    Box::new(ParquetFile {
        plan,
        held,
        rows: Buffer::default(),
        schema: None,
        groups: Vec::new(),
        ready: VecDeque::new(),
    })
}

struct ParquetFile {
    plan: LayoutPlan,
    /// The file can't be read without its footer, so all its records wait for that.
    held: Manifest,
    /// The cells of the next row group.
    rows: Buffer,
    schema: Option<AwaitedSchema>,
    /// Each encoder tells what it has written.
    groups: Vec<Receiver<Vec<RowGroupMetaData>>>,
    ready: VecDeque<Payload>,
}

impl ParquetFile {
    fn choose_schema(&mut self, pool: &Arc<Pool>) -> AwaitedSchema {
        let (columns, basis) = (&self.plan.columns, self.plan.columns.basis);
        let Some(agreement) = self.plan.agreement.clone() else {
            let fields = schema::survey(&self.rows, columns, Some(ColumnType::Text));
            return Arc::new(LazyLock::new(Box::new(move || FileSchema::new(fields, basis, TimeUnit::Nanosecond))));
        };
        let wanted = schema::survey(&self.rows, columns, None);
        if let Some(proposal) = agreement.propose(&wanted) {
            let mut payload = Payload::new(pool.reserve(0), Key::new(vec![PROPOSAL.to_owned()]), Manifest::default());
            payload.body.extend(&proposal);
            self.ready.push_back(payload);
        }
        let (proposals, columns) = (agreement.proposals(), columns.clone());
        Arc::new(LazyLock::new(Box::new(move || {
            let mut fields = agreement.wait_for(proposals);
            let is_selected = |field: &Column| columns.names().is_some_and(|names| names.contains(&field.name));
            fields.retain(|field| basis != Basis::SelectList || is_selected(field));
            // Spark reads no times in nanoseconds.
            FileSchema::new(fields, basis, TimeUnit::Microsecond)
        })))
    }

    fn end_row_group(&mut self, pool: &Arc<Pool>) -> AwaitedSchema {
        let schema = self.schema.take().unwrap_or_else(|| self.choose_schema(pool));
        self.schema = Some(schema.clone());
        let (rows, compression) = (std::mem::take(&mut self.rows), self.plan.inner_compression);
        let (start, (tell, told)) = (if self.groups.is_empty() { 0 } else { MAGIC.len() }, bounded(1));
        self.groups.push(told);
        let own_schema = schema.clone();
        self.ready.push_back(Payload::deferred(pool, Manifest::default(), move |body| {
            let (file, groups) = encode(&rows, &own_schema, compression).map_err(io::Error::other)?;
            let pages: i64 = groups.iter().map(RowGroupMetaData::compressed_size).sum();
            body.extend(&file[start..MAGIC.len() + pages as usize]);
            // Nobody listens if the output has been given up.
            let _ = tell.send(groups);
            Ok(())
        }));
        schema
    }
}

impl Assembler for ParquetFile {
    fn handle_input(&mut self, mut payload: Payload, _: Now) -> Result<(), Error> {
        let Manifest { records, acks, watermark, purpose } = std::mem::take(&mut payload.manifest);
        self.held.records.append(records);
        self.held.acks.extend(acks);
        if self.rows.is_empty() && payload.body.len() >= HELD_BYTES / 2 {
            self.rows = std::mem::take(&mut payload.body);
        } else {
            self.rows.extend(&payload.body);
        }
        let pool = payload.body.pool();
        if purpose == Purpose::Last {
            let (schema, groups) = (self.end_row_group(pool), std::mem::take(&mut self.groups));
            let manifest = Manifest { watermark, purpose, ..std::mem::take(&mut self.held) };
            self.ready.push_back(Payload::deferred(pool, manifest, move |body| {
                let pieces: Result<_, _> = groups.iter().map(Receiver::recv).collect();
                body.extend(&footer(pieces.map_err(io::Error::other)?, &schema).map_err(io::Error::other)?);
                Ok(())
            }));
        } else if self.rows.len() >= HELD_BYTES {
            self.end_row_group(pool);
        }
        Ok(())
    }

    fn handle_timeout(&mut self, _: Now) {}

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        Ok(self.ready.pop_front())
    }

    fn deadline(&self) -> Option<Tick> {
        None
    }
}

/// Gives a whole file of these rows, and its row groups.
fn encode(
    rows: &[u8],
    schema: &FileSchema,
    compression: Option<Compression>,
) -> ParquetResult<(Vec<u8>, Vec<RowGroupMetaData>)> {
    let codec = match compression {
        None => Codec::SNAPPY,
        Some(Compression::None) => Codec::UNCOMPRESSED,
        Some(Compression::Gzip) => Codec::GZIP(Default::default()),
        Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
    };
    // A page index would have offsets of its own. A small dictionary gives up early on values that never repeat.
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(128 << 10);
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut file = Vec::new();
    let mut writer = ArrowWriter::try_new_with_options(&mut file, schema.arrow.clone(), options)?;
    batches::for_each_batch(rows, schema, |batch| Ok(writer.write(batch)?))?;
    let groups = writer.close()?.into_builder().take_row_groups();
    Ok((file, groups))
}

/// Each piece has the row groups of one call of [`encode`].
fn footer(pieces: Vec<Vec<RowGroupMetaData>>, schema: &FileSchema) -> ParquetResult<Vec<u8>> {
    let (mut groups, mut shift) = (Vec::new(), 0);
    for piece in pieces {
        let size: i64 = piece.iter().map(RowGroupMetaData::compressed_size).sum();
        for group in piece {
            let start = group.file_offset().unwrap_or(0) + shift;
            let mut moved = group.into_builder().set_ordinal(groups.len() as i32).set_file_offset(start);
            for column in moved.take_columns() {
                let (data, dictionary) = (column.data_page_offset(), column.dictionary_page_offset());
                let column = column.into_builder().set_data_page_offset(data + shift);
                moved = moved
                    .add_column_metadata(column.set_dictionary_page_offset(dictionary.map(|at| at + shift)).build()?);
            }
            groups.push(moved.build()?);
        }
        shift += size;
    }
    let (rows, columns) =
        (groups.iter().map(RowGroupMetaData::num_rows).sum(), ArrowSchemaConverter::new().convert(&schema.arrow)?);
    let writer = WriterProperties::new().created_by().to_owned();
    let metadata =
        ParquetMetaData::new(FileMetaData::new(1, rows, Some(writer), None, Arc::new(columns), None), groups);
    let mut footer = Vec::new();
    ParquetMetaDataWriter::new(&mut footer, &metadata).finish()?;
    Ok(footer)
}

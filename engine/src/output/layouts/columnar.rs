//! Arrow IPC streams and Parquet files.
//!
//! Scanners pass on each cell with its kind. The columns' types depend on the first records, so the arrays are built in order.

use super::LayoutPlan;
use super::columns::{Cells, Columns, EXTRA};
use crate::base::acknowledgements::{Manifest, Purpose};
use crate::base::error::Error;
use crate::config::{Compression, Layout};
use crate::output::assembler::{Assembler, for_each_payload};
use crate::output::payload::Payload;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::view::View;
use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float64Builder, Int64Builder, StringBuilder, TimestampNanosecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{ArrowError, Schema};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::Kind;
use lograil_kernel::time::{self, Stamp};
use lograil_kernel::{json, number};
use std::sync::Arc;

const RECORDS_FOR_TYPES: usize = 1000;
/// The most that is kept back, for choosing types or for a row group.
pub(super) const HELD_BYTES: usize = 16 << 20;
const KINDS: [Kind; 8] =
    [Kind::Null, Kind::False, Kind::True, Kind::Integer, Kind::Decimal, Kind::Text, Kind::Object, Kind::Array];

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
            out.push(KINDS.iter().position(|known| *known == kind).unwrap_or(0) as u8);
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

enum ColumnBuilder {
    Truths(BooleanBuilder),
    Integers(Int64Builder),
    Floats(Float64Builder),
    Times(TimestampNanosecondBuilder),
    Texts(StringBuilder),
}

impl ColumnBuilder {
    fn for_cells<'a>(cells: impl Iterator<Item = (&'a [u8], Kind)> + Clone) -> Self {
        let values = cells.filter(|(_, kind)| *kind != Kind::Null);
        let all = |fits: fn(&[u8], Kind) -> bool| values.clone().all(|(text, kind)| fits(text, kind));
        match () {
            () if values.clone().next().is_none() => Self::Texts(StringBuilder::new()),
            () if all(|_, kind| truth(kind).is_some()) => Self::Truths(BooleanBuilder::new()),
            () if all(|text, kind| integer(text, kind).is_some()) => Self::Integers(Int64Builder::new()),
            () if all(|text, kind| float(text, kind).is_some()) => Self::Floats(Float64Builder::new()),
            () => Self::Texts(StringBuilder::new()),
        }
    }

    /// Adds the value, or a null if it doesn't fit. Tells whether it added the value.
    fn push(&mut self, text: &[u8], kind: Kind) -> bool {
        fn push<T>(builder: &mut impl Extend<Option<T>>, value: Option<T>) -> bool {
            let fits = value.is_some();
            builder.extend([value]);
            fits
        }
        match self {
            Self::Truths(builder) => push(builder, truth(kind)),
            Self::Integers(builder) => push(builder, integer(text, kind)),
            Self::Floats(builder) => push(builder, float(text, kind)),
            Self::Times(builder) => {
                push(builder, if let Some(Stamp::Instant(time)) = time::whole(text) { Some(time) } else { None })
            }
            Self::Texts(builder) => push(builder, (kind != Kind::Null).then(|| String::from_utf8_lossy(text))),
        }
    }

    fn finish(&mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match self {
            Self::Truths(builder) => builder,
            Self::Integers(builder) => builder,
            Self::Floats(builder) => builder,
            Self::Times(builder) => builder,
            Self::Texts(builder) => builder,
        };
        builder.finish()
    }
}

fn truth(kind: Kind) -> Option<bool> {
    matches!(kind, Kind::False | Kind::True).then_some(kind == Kind::True)
}

fn integer(text: &[u8], kind: Kind) -> Option<i64> {
    str::from_utf8(text).ok().filter(|_| kind == Kind::Integer)?.parse().ok()
}

/// An integer fits only if it stays the same.
fn float(text: &[u8], kind: Kind) -> Option<f64> {
    let is_exact = kind == Kind::Decimal || integer(text, kind)?.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
    number::decimal(text).filter(|float| is_exact && float.is_finite())
}

pub(super) trait ColumnarFile: Send {
    /// Gives the bytes that are ready.
    fn write(&mut self, batch: &RecordBatch, purpose: Purpose) -> Result<Vec<u8>, ArrowError>;
}

fn begin_file(plan: &LayoutPlan, schema: Arc<Schema>) -> Result<Box<dyn ColumnarFile>, ArrowError> {
    #[cfg(feature = "parquet")]
    if plan.layout == Layout::Parquet {
        return super::parquet::begin(schema, plan.inner_compression);
    }
    let codec = (plan.inner_compression == Some(Compression::Zstd)).then_some(CompressionType::ZSTD);
    let options = IpcWriteOptions::default().try_with_compression(codec)?;
    Ok(Box::new(StreamWriter::try_new_with_options(Vec::new(), &schema, options)?))
}

impl ColumnarFile for StreamWriter<Vec<u8>> {
    fn write(&mut self, batch: &RecordBatch, purpose: Purpose) -> Result<Vec<u8>, ArrowError> {
        if batch.num_rows() > 0 {
            self.write(batch)?;
        }
        if purpose == Purpose::Last {
            self.finish()?;
        }
        Ok(std::mem::take(self.get_mut()))
    }
}

pub(super) fn assembler(plan: &LayoutPlan) -> Box<dyn Assembler> {
    let mut columnar = Columnar::new(plan);
    for_each_payload(move |payload, _| columnar.encode(payload))
}

struct Columnar {
    plan: LayoutPlan,
    /// These are all the columns but `_extra`. There are none until the file is begun.
    columns: Vec<(String, ColumnBuilder)>,
    file: Option<Box<dyn ColumnarFile>>,
    /// Cells that wait for the types to be chosen.
    first_cells: Buffer,
    /// The records that no reader could get at yet.
    held: Manifest,
}

impl Columnar {
    fn new(plan: &LayoutPlan) -> Self {
        Self {
            plan: plan.clone(),
            columns: Vec::new(),
            file: None,
            first_cells: Buffer::default(),
            held: Default::default(),
        }
    }

    fn choose_types(&mut self) {
        let names = self.plan.columns.names().unwrap_or_default();
        let names = &names[..names.len().saturating_sub(usize::from(self.plan.columns.has_extra()))];
        for (index, name) in names.iter().enumerate() {
            let column = if self.plan.columns.times.contains(&index) {
                ColumnBuilder::Times(TimestampNanosecondBuilder::new().with_timezone("UTC"))
            } else {
                ColumnBuilder::for_cells(
                    cells(&self.first_cells).skip(index).step_by(names.len() + 1).take(RECORDS_FOR_TYPES),
                )
            };
            self.columns.push((name.clone(), column));
        }
    }

    fn batch(&mut self, body: &[u8]) -> Result<RecordBatch, ArrowError> {
        let (mut cells, mut extras, mut extra) = (cells(body).peekable(), StringBuilder::new(), Buffer::default());
        while cells.peek().is_some() {
            extra.clear();
            for ((name, column), (text, kind)) in self.columns.iter_mut().zip(&mut cells) {
                if !column.push(text, kind) && kind != Kind::Null {
                    extra.push(b',');
                    json::write::string(&mut extra, name.as_bytes());
                    extra.push(b':');
                    if kind == Kind::Text { json::write::string(&mut extra, text) } else { extra.extend(text) }
                }
            }
            if let Some(([b'{', homeless @ .., b'}'], _)) = cells.next() {
                extra.push(b',');
                extra.extend(homeless);
            }
            extras.append_option(extra.get(1..).map(|members| format!("{{{}}}", String::from_utf8_lossy(members))));
        }
        // A select list may have a column of this name.
        let mut extra_name = EXTRA.to_owned();
        while self.columns.iter().any(|(name, _)| *name == extra_name) {
            extra_name.push('_');
        }
        let arrays = self.columns.iter_mut().map(|(name, column)| (name.as_str(), column.finish(), true));
        RecordBatch::try_from_iter_with_nullable(arrays.chain([(
            extra_name.as_str(),
            Arc::new(extras.finish()) as ArrayRef,
            true,
        )]))
    }

    fn write(&mut self, body: &[u8], purpose: Purpose) -> Result<Vec<u8>, ArrowError> {
        let batch = self.batch(body)?;
        let file = self.file.take().map_or_else(|| begin_file(&self.plan, batch.schema()), Ok)?;
        self.file.insert(file).write(&batch, purpose)
    }
}

impl Columnar {
    /// Replaces the payload's cells with the bytes that are ready. Its manifest waits until a reader can get at them.
    fn encode(&mut self, payload: &mut Payload) -> Result<(), Error> {
        let Manifest { records, mut acks, watermark, purpose } = std::mem::take(&mut payload.manifest);
        self.held.records.append(records);
        self.held.acks.append(&mut acks);
        if self.file.is_none() {
            self.first_cells.extend(&payload.body);
            payload.body.clear();
            let enough = if self.plan.layout == Layout::Arrow && self.plan.is_live { 1 } else { RECORDS_FOR_TYPES };
            if purpose != Purpose::Last && self.held.records.len() < enough && self.first_cells.len() < HELD_BYTES {
                return Ok(());
            }
            self.choose_types();
            *payload.body = std::mem::take(&mut self.first_cells);
        }
        let ready = self.write(&payload.body, purpose).map_err(std::io::Error::other);
        payload.body.clear();
        payload.body.extend(&ready.map_err(Error::system("encode the columns"))?);
        // A Parquet file can't be read without its end.
        if self.plan.layout == Layout::Arrow || purpose == Purpose::Last {
            payload.manifest = Manifest { watermark, purpose, ..std::mem::take(&mut self.held) };
        }
        Ok(())
    }
}

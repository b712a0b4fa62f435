//! Turning rows of cells into Arrow's columns.

use super::cells::{BUILT_IN, Cell, OF_RECORD, cells};
use super::schema::FileSchema;
use crate::output::layouts::column_types::ColumnType;
use crate::output::layouts::columnar::{ColumnBuilder, add_extra};
use arrow_array::RecordBatch;
use arrow_array::builder::TimestampMicrosecondBuilder;
use arrow_schema::{ArrowError, TimeUnit};
use hashbrown::HashMap;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::Kind;
use std::sync::Arc;

/// This many rows stay in the cache on their way to the encoders.
const BATCH_ROWS: usize = 2048;

struct BatchBuilder {
    rows: usize,
    fields: Vec<ColumnBuilder>,
    extras: ColumnBuilder,
    times: TimestampMicrosecondBuilder,
    built_in: [ColumnBuilder; BUILT_IN.len()],
}

impl BatchBuilder {
    fn new(schema: &FileSchema) -> Self {
        let texts = || ColumnBuilder::new(ColumnType::Text, TimeUnit::Second);
        Self {
            rows: 0,
            fields: schema.fields.iter().map(|field| ColumnBuilder::new(field.kind, schema.unit)).collect(),
            extras: texts(),
            times: TimestampMicrosecondBuilder::new().with_timezone("UTC"),
            built_in: std::array::from_fn(|_| texts()),
        }
    }

    fn finish(&mut self, schema: &FileSchema) -> Result<RecordBatch, ArrowError> {
        let rows = std::mem::take(&mut self.rows);
        let own = self.fields.iter_mut().chain([&mut self.extras]).map(|column| column.finish(rows));
        let mut arrays: Vec<_> = own.collect();
        arrays.push(Arc::new(self.times.finish()));
        arrays.extend(self.built_in.iter_mut().map(|column| column.finish(rows)));
        arrays.truncate(schema.arrow.fields().len());
        RecordBatch::try_new(schema.arrow.clone(), arrays)
    }
}

pub(super) fn for_each_batch(
    rows: &[u8],
    schema: &FileSchema,
    mut take: impl FnMut(&RecordBatch) -> Result<(), ArrowError>,
) -> Result<(), ArrowError> {
    let places: HashMap<&[u8], usize> = schema.fields.iter().map(|field| field.name.as_bytes()).zip(0..).collect();
    let (mut batch, mut extra, mut likely) = (BatchBuilder::new(schema), Buffer::default(), 0);
    let mut built_in = [&b""[..]; BUILT_IN.len()];
    for cell in cells(rows) {
        match cell {
            Cell::Field { name, text, kind } => {
                let is_likely = schema.fields.get(likely).is_some_and(|field| field.name.as_bytes() == name);
                let place = if is_likely { Some(likely) } else { places.get(name).copied() };
                likely = place.map_or(likely, |place| place + 1);
                if kind != Kind::Null && !place.is_some_and(|place| batch.fields[place].set(batch.rows, text, kind)) {
                    add_extra(&mut extra, name, text, kind);
                }
            }
            Cell::BuiltIn(place, text) => built_in[place] = text,
            Cell::End(time) => {
                if !extra.is_empty() {
                    extra.push(b'}');
                    batch.extras.set(batch.rows, &extra, Kind::Text);
                    extra.clear();
                }
                let values = batch.built_in.iter_mut().zip(built_in).filter(|_| schema.has_built_ins);
                for (column, text) in values.filter(|(_, text)| !text.is_empty()) {
                    column.set(batch.rows, text, Kind::Text);
                }
                built_in[..OF_RECORD].fill(b"");
                batch.times.append_value(time.div_euclid(1000));
                (batch.rows, likely) = (batch.rows + 1, 0);
                if batch.rows == BATCH_ROWS {
                    take(&batch.finish(schema)?)?;
                }
            }
        }
    }
    take(&batch.finish(schema)?)
}

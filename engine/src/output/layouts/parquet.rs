//! Arrow batches as a Parquet file.

use super::columnar::{ColumnarFile, HELD_BYTES};
use crate::base::acknowledgements::Purpose;
use crate::config::Compression;
use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::file::properties::WriterProperties;

pub(super) fn begin(schema: SchemaRef, compression: Option<Compression>) -> Result<Box<dyn ColumnarFile>, ArrowError> {
    let codec = match compression {
        None => Codec::SNAPPY,
        Some(Compression::None) => Codec::UNCOMPRESSED,
        Some(Compression::Gzip) => Codec::GZIP(Default::default()),
        Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
    };
    let properties = WriterProperties::builder().set_compression(codec).build();
    Ok(Box::new(ArrowWriter::try_new(Vec::new(), schema, Some(properties))?))
}

impl ColumnarFile for ArrowWriter<Vec<u8>> {
    fn write(&mut self, batch: &RecordBatch, purpose: Purpose) -> Result<Vec<u8>, ArrowError> {
        self.write(batch)?;
        if purpose == Purpose::Last {
            self.finish()?;
        } else if self.memory_size() > HELD_BYTES {
            self.flush()?;
        }
        Ok(std::mem::take(self.inner_mut()))
    }
}

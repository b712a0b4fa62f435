//! From the body of an OTLP request to spooled lines of JSON.

mod json;
mod records;

pub(crate) use records::{BYTES_TAG, DOUBLE_TAG, EXTRAS_KEY, PAIRS_TAG, RESOURCE_KEY, SLOT_KEYS, as_json};

use super::requests::Refusal;
use crate::state::spool::line;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::classify::Backend;
use std::io::Read;

/// Each line repeats its resource, so a small request could otherwise make lines without bound.
const MAX_GROWTH: usize = 4;
const MIN_LINES_LIMIT: usize = 16 << 20;
/// Twice this is within the depth that the JSON scanner takes.
const MAX_NESTING: u32 = 60;
/// Scanning takes 24 bytes for each value, and OTLP's own JSON spends more than this on one.
const BYTES_PER_VALUE: usize = 6;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Syntax {
    Protobuf,
    #[default]
    Json,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Encoding {
    #[default]
    Plain,
    Gzip,
    Zstd,
}

#[derive(Default)]
pub(crate) struct Body {
    pub(crate) bytes: Vec<u8>,
    pub(crate) syntax: Syntax,
    pub(crate) encoding: Encoding,
}

impl Body {
    /// Appends a line for each record and tells how many that was, or else leaves `lines` as it is.
    pub(crate) fn spool(
        self,
        lines: &mut Buffer,
        max_request: usize,
        backend: Backend,
        now: i64,
    ) -> Result<u64, Refusal> {
        let syntax = self.syntax;
        let mut request = self.inflate(max_request)?;
        if syntax == Syntax::Json {
            let most = max_request.max(MIN_LINES_LIMIT) / BYTES_PER_VALUE;
            if memchr::memchr3_iter(b',', b'[', b'{', &request).nth(most).is_some() {
                return Err(Refusal::new(413, format!("it has more than {most} values")));
            }
            let (storage, len) = json::to_protobuf(request, backend)?.into_parts();
            request = storage;
            request.truncate(len);
        }
        let (start, limit, mut count) = (lines.len(), (MAX_GROWTH * max_request).max(MIN_LINES_LIMIT), 0);
        let result = as_json(&request, now, MAX_NESTING, |record, time| {
            if lines.len() - start + record.len() > limit {
                return Err(Refusal::new(413, format!("its records make more than {limit} bytes of JSON")));
            }
            line::write(lines, time.into(), line::WHOLE, record);
            count += 1;
            Ok(())
        });
        result.map(|()| count).inspect_err(|_| lines.truncate(start))
    }

    /// Stops as soon as the limit is passed.
    fn inflate(self, limit: usize) -> Result<Vec<u8>, Refusal> {
        let broken = |error| Refusal::malformed(format!("the body can't be decompressed: {error}"));
        let decoder: Box<dyn Read> = match self.encoding {
            Encoding::Plain => return Ok(self.bytes),
            Encoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&self.bytes[..])),
            Encoding::Zstd => Box::new(crate::zstd::decoder(&self.bytes[..]).map_err(broken)?),
        };
        let mut plain = Vec::new();
        let len = decoder.take(limit as u64 + 1).read_to_end(&mut plain).map_err(broken)?;
        if len > limit { Err(Refusal::too_large(limit)) } else { Ok(plain) }
    }
}

//! The body of a request, and the limits on what it may grow to.

use crate::base::compression::zstd;
use crate::net::server::Refusal;
use crate::net::server::bodies::BodyBytes;
use crate::record::framing::spool_line::SpoolLines;
use std::io::Read;
use ureq_proto::http::StatusCode;

/// Each line has a head, and may repeat what its request has once. So a small request could make lines without bound.
const MAX_GROWTH: usize = 4;
pub(super) const MIN_LINES_LIMIT: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(super) enum ContentEncoding {
    Identity,
    Gzip,
    Zstd,
}

impl ContentEncoding {
    /// `name` is in lower case.
    pub(super) fn named(name: &[u8]) -> Result<Self, Refusal> {
        match name {
            b"" | b"identity" => Ok(Self::Identity),
            b"gzip" | b"x-gzip" => Ok(Self::Gzip),
            b"zstd" => Ok(Self::Zstd),
            _ => Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the content encoding must be gzip or zstd")),
        }
    }
}

pub(crate) struct Body {
    pub(super) bytes: BodyBytes,
    pub(super) encoding: ContentEncoding,
    /// The limit of its size after decompression.
    pub(super) max_len: usize,
}

impl Body {
    /// Stops as soon as the limit is passed.
    pub(super) fn inflate(self) -> Result<BodyBytes, Refusal> {
        let broken = |error| Refusal::malformed(format!("the body can't be decompressed: {error}"));
        let decoder: Box<dyn Read> = match self.encoding {
            ContentEncoding::Identity => return Ok(self.bytes),
            ContentEncoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&self.bytes[..])),
            ContentEncoding::Zstd => Box::new(zstd::decoder(&self.bytes[..]).map_err(broken)?),
        };
        let mut plain = self.bytes.sibling();
        let len = decoder.take(self.max_len as u64 + 1).read_to_end(&mut plain).map_err(broken)?;
        if len > self.max_len { Err(Refusal::body_over(self.max_len)) } else { Ok(plain) }
    }
}

/// How many bytes the lines of one request may take.
#[derive(Clone, Copy)]
pub(super) struct LinesLimit {
    start: usize,
    limit: usize,
}

impl LinesLimit {
    /// It is for a request that may have `max_len` bytes, and whose lines will follow `lines`.
    pub(super) fn new(max_len: usize, lines: &SpoolLines) -> Self {
        Self { start: lines.bytes().len(), limit: (MAX_GROWTH * max_len).max(MIN_LINES_LIMIT) }
    }

    /// Refuses the request unless `len` more bytes fit too.
    pub(super) fn allow(self, len: usize, lines: &SpoolLines) -> Result<(), Refusal> {
        if lines.bytes().len() - self.start + len > self.limit {
            return Err(Refusal::too_large(format!("its records make more than {} bytes", self.limit)));
        }
        Ok(())
    }
}

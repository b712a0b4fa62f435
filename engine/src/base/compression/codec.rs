//! Compressing a body, with a context that is kept from one to the next.

use super::zstd;
use flate2::{Compress, FlushCompress, Status};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::protobuf;
use std::io;

/// How an output compresses each request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    Plain,
    Gzip,
    Zstd,
    Snappy,
    /// Loki takes nothing but a snappy block. This one holds the bytes as they are.
    StoredSnappy,
    GzipOfStoredSnappy,
}

impl Codec {
    /// Its name in HTTP and gRPC.
    pub(crate) fn encoding(self) -> Option<&'static str> {
        match self {
            Self::Gzip | Self::GzipOfStoredSnappy => Some("gzip"),
            Self::Zstd => Some("zstd"),
            Self::Plain | Self::Snappy | Self::StoredSnappy => None,
        }
    }
}

pub(crate) enum Compressor {
    Plain,
    Gzip(Box<Compress>),
    Zstd(zstd::Compress),
    Snappy(Box<snap::raw::Encoder>),
    StoredSnappy,
    GzipOfStoredSnappy(Box<Compress>, Buffer),
}

impl Compressor {
    pub(crate) fn new(codec: Codec) -> io::Result<Self> {
        let gzip = || Box::new(Compress::new_gzip(flate2::Compression::fast(), 15));
        Ok(match codec {
            Codec::Plain => Self::Plain,
            Codec::Gzip => Self::Gzip(gzip()),
            Codec::Zstd => Self::Zstd(zstd::compressor()?),
            Codec::Snappy => Self::Snappy(Box::new(snap::raw::Encoder::new())),
            Codec::StoredSnappy => Self::StoredSnappy,
            Codec::GzipOfStoredSnappy => Self::GzipOfStoredSnappy(gzip(), Buffer::default()),
        })
    }

    /// Gives the bytes to send, which replace the contents of `out` unless they are `body` itself.
    pub(crate) fn encode<'a>(&mut self, body: &'a [u8], out: &'a mut Buffer) -> io::Result<&'a [u8]> {
        out.clear();
        match self {
            Self::Plain => return Ok(body),
            Self::Gzip(context) => gzip(context, body, out)?,
            Self::Zstd(compress) => compress(body, out)?,
            Self::Snappy(context) => {
                let written = context.compress(body, out.spare(snap::raw::max_compress_len(body.len())))?;
                out.advance(written);
            }
            Self::StoredSnappy => store(body, out),
            Self::GzipOfStoredSnappy(context, block) => {
                block.clear();
                store(body, block);
                gzip(context, block, out)?;
            }
        }
        Ok(out)
    }
}

fn gzip(context: &mut Compress, body: &[u8], out: &mut Buffer) -> io::Result<()> {
    context.reset();
    let (mut status, room) = (Status::Ok, body.len() / 4 + 1024);
    while status != Status::StreamEnd {
        status = context.compress(
            &body[context.total_in() as usize..],
            &mut out.spare(room)[..room],
            FlushCompress::Finish,
        )?;
        out.advance(context.total_out() as usize - out.len());
    }
    Ok(())
}

/// A snappy block with one literal.
fn store(body: &[u8], out: &mut Buffer) {
    const LITERAL_WITH_LONG_LENGTH: u8 = 63 << 2;
    protobuf::varint(out, body.len() as u64);
    if let Some(last) = (body.len() as u32).checked_sub(1) {
        out.push(LITERAL_WITH_LONG_LENGTH);
        out.extend(&last.to_le_bytes());
        out.extend(body);
    }
}

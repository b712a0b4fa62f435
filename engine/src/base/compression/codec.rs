//! Compressing a body, with a context that is kept from one to the next.

use super::zstd;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::deflate::Deflater;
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
    Gzip(Deflater),
    Zstd(zstd::Compress),
    Snappy(Box<snap::raw::Encoder>),
    StoredSnappy,
    GzipOfStoredSnappy(Deflater, Buffer),
}

impl Compressor {
    pub(crate) fn new(codec: Codec) -> io::Result<Self> {
        Ok(match codec {
            Codec::Plain => Self::Plain,
            Codec::Gzip => Self::Gzip(Deflater::default()),
            Codec::Zstd => Self::Zstd(zstd::compressor()?),
            Codec::Snappy => Self::Snappy(Box::new(snap::raw::Encoder::new())),
            Codec::StoredSnappy => Self::StoredSnappy,
            Codec::GzipOfStoredSnappy => Self::GzipOfStoredSnappy(Deflater::default(), Buffer::default()),
        })
    }

    /// Gives the bytes to send, which replace the contents of `out` unless they are `body` itself.
    pub(crate) fn encode<'a>(&mut self, body: &'a [u8], out: &'a mut Buffer) -> io::Result<&'a [u8]> {
        out.clear();
        match self {
            Self::Plain => return Ok(body),
            Self::Gzip(context) => gzip(context, body, out),
            Self::Zstd(compress) => compress(body, out)?,
            Self::Snappy(context) => {
                let written = context.compress(body, out.spare(snap::raw::max_compress_len(body.len())))?;
                out.advance(written);
            }
            Self::StoredSnappy => store(body, out),
            Self::GzipOfStoredSnappy(context, block) => {
                block.clear();
                store(body, block);
                gzip(context, block, out);
            }
        }
        Ok(out)
    }
}

fn gzip(deflater: &mut Deflater, body: &[u8], out: &mut Buffer) {
    /// It has no name and no time, and says that the fastest method was used on an unknown system.
    const HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 4, 0xFF];
    out.extend(&HEADER);
    deflater.compress(body, out);
    out.extend(&crc32fast::hash(body).to_le_bytes());
    out.extend(&(body.len() as u32).to_le_bytes());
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

#[test]
fn zlib_reads_back_whatever_is_compressed_with_gzip() {
    use std::io::Read;
    let (mut random, mut compressor) = (fastrand::Rng::with_seed(1), Compressor::new(Codec::Gzip).unwrap());
    let edges = (0..20).chain([1, 2, 3].into_iter().flat_map(|windows| (windows << 15) - 10..(windows << 15) + 10));
    for len in edges.chain((0..200).map(|step| step * 1500)) {
        let (mut body, letters, repeats) = (Vec::new(), 1 << random.u32(..9), random.u8(..));
        while body.len() < len {
            if random.u8(..) < repeats / 4 && !body.is_empty() {
                let distance = [1, 32_767, 32_768, 32_769, random.usize(1..40_000)][random.usize(..5)].min(body.len());
                (0..random.usize(..600)).for_each(|_| body.push(body[body.len() - distance]));
            } else {
                // Letters that are each half as common as the last make the deepest tree.
                body.push(if letters == 2 { random.u32(..).trailing_zeros() } else { random.u32(..letters) } as u8);
            }
        }
        body.truncate(len);
        let (mut out, mut back) = (Buffer::default(), Vec::new());
        let wire = compressor.encode(&body, &mut out).unwrap();
        flate2::read::GzDecoder::new(wire).read_to_end(&mut back).unwrap();
        assert!(back == body && wire.len() < 200 + len + len / 100, "{len}");
    }
}

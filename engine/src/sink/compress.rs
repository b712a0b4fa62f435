//! Compressing a body, with a context that is kept from one to the next.

use crate::description::Compression;
use flate2::{Compress, FlushCompress, Status};
use lograil_kernel::buffer::Buffer;
use std::io;

pub(crate) enum Compressor {
    Gzip(Box<Compress>),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    pub(crate) fn new(compression: Compression) -> io::Result<Option<Self>> {
        Ok(match compression {
            Compression::None => None,
            Compression::Gzip => Some(Self::Gzip(Box::new(Compress::new_gzip(flate2::Compression::fast(), 15)))),
            Compression::Zstd => Some(Self::Zstd(zstd::bulk::Compressor::new(1)?)),
        })
    }

    /// Replaces the contents of `out`.
    pub(crate) fn compress(&mut self, body: &[u8], out: &mut Buffer) -> io::Result<()> {
        out.clear();
        match self {
            Self::Zstd(context) => {
                let written =
                    context.compress_to_buffer(body, out.spare(zstd::zstd_safe::compress_bound(body.len())))?;
                out.advance(written);
            }
            Self::Gzip(context) => {
                context.reset();
                let mut status = Status::Ok;
                while status != Status::StreamEnd {
                    let room = body.len() / 4 + 1024;
                    status = context.compress(
                        &body[context.total_in() as usize..],
                        &mut out.spare(room)[..room],
                        FlushCompress::Finish,
                    )?;
                    out.advance(context.total_out() as usize - out.len());
                }
            }
        }
        Ok(())
    }
}

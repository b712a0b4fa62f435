//! zstd, which a build may lack.

use lograil_kernel::buffer::Buffer;
use std::io::{self, Read};

/// Appends a body's frame to the buffer.
pub(crate) type Compress = Box<dyn FnMut(&[u8], &mut Buffer) -> io::Result<()> + Send>;

std::cfg_select! {
    feature = "zstd" => {
        pub(crate) fn decoder<R: Read>(bytes: R) -> io::Result<impl Read + use<R>> {
            ::zstd::Decoder::new(bytes)
        }

        pub(crate) fn compressor() -> io::Result<Compress> {
            let mut context = ::zstd::bulk::Compressor::new(1)?;
            Ok(Box::new(move |body, out| {
                let room = out.spare(::zstd::zstd_safe::compress_bound(body.len()));
                context.compress_to_buffer(body, room).map(|written| out.advance(written))
            }))
        }
    }
    _ => {
        pub(crate) fn decoder(_: impl Read) -> io::Result<io::Empty> {
            Err(io::Error::other(crate::error::lacks("zstd")))
        }

        pub(crate) fn compressor() -> io::Result<Compress> {
            Err(io::Error::other(crate::error::lacks("zstd")))
        }
    }
}

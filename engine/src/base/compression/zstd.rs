//! zstd, which a build may lack.

use lograil_kernel::buffer::Buffer;
use std::io::{self, BufRead, Read};

/// Appends a body's frame to the buffer.
pub(crate) type Compress = Box<dyn FnMut(&[u8], &mut Buffer) -> io::Result<()> + Send>;

std::cfg_select! {
    feature = "zstd" => {
        use ::zstd::zstd_safe::CParameter;

        pub(crate) fn decoder<R: Read>(bytes: R) -> io::Result<impl Read + use<R>> {
            ::zstd::Decoder::new(bytes)
        }

        /// Reads one frame, and takes no byte past its end.
        pub(crate) fn frame_decoder<R: BufRead>(bytes: R) -> io::Result<impl Read + use<R>> {
            ::zstd::Decoder::with_buffer(bytes).map(::zstd::Decoder::single_frame)
        }

        pub(crate) fn compressor() -> io::Result<Compress> {
            let mut context = ::zstd::bulk::Compressor::new(1)?;
            // A table that fits the first-level cache, and a window for which zstd matches without branches.
            // On logs that is a tenth faster, for 2% more bytes.
            context.set_parameter(CParameter::HashLog(12))?;
            context.set_parameter(CParameter::WindowLog(18))?;
            Ok(Box::new(move |body, out| {
                let room = out.spare(::zstd::zstd_safe::compress_bound(body.len()));
                context.compress_to_buffer(body, room).map(|written| out.advance(written))
            }))
        }
    }
    _ => {
        pub(crate) fn decoder(_: impl Read) -> io::Result<io::Empty> {
            Err(io::Error::other(crate::base::error::lacks("zstd")))
        }

        pub(crate) fn frame_decoder(bytes: impl BufRead) -> io::Result<io::Empty> {
            decoder(bytes)
        }

        pub(crate) fn compressor() -> io::Result<Compress> {
            Err(io::Error::other(crate::base::error::lacks("zstd")))
        }
    }
}

//! xz, bzip2 and lz4, which a build may lack. Each reads a file of several streams as one text.

use super::coding::{Signature, TextReader};
use std::io::{self, Read};

std::cfg_select! {
    feature = "archives" => {
        use std::io::{BufRead, BufReader};

        /// `xz -9` needs 65 MiB. A file's header must not be able to ask for gigabytes.
        const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

        pub(super) fn decoder(signature: Signature, bytes: impl Read + Send + 'static) -> io::Result<TextReader> {
            let bytes = BufReader::with_capacity(32 << 10, bytes);
            Ok(match signature {
                Signature::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(bytes, true, MAX_XZ_MEMORY_KIB)),
                Signature::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(bytes)),
                _ => Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(bytes))),
            })
        }

        /// The library's reader reports an end after each frame.
        struct Lz4Frames<R: BufRead>(lz4_flex::frame::FrameDecoder<R>);

        impl<R: BufRead> Read for Lz4Frames<R> {
            fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
                loop {
                    let count = self.0.read(into)?;
                    if count > 0 || into.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                        return Ok(count);
                    }
                }
            }
        }
    }
    _ => {
        pub(super) fn decoder(_: Signature, _: impl Read) -> io::Result<TextReader> {
            Err(io::Error::other(crate::base::error::lacks("archives")))
        }
    }
}

//! Finding what a crash has left of the last write to a compressed file.
//!
//! Each write is one whole member, which gzip and zstd read one after another. A reader stops at a member that is cut
//! short, so whatever is appended after one could never be read.

use crate::base::compression::codec::Codec;
use crate::base::fs::LogFile;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

const BLOCK: u64 = 1 << 20;
/// No write is this large, so a longer tail is not lograil's to cut.
const LONGEST_TAIL: u64 = 512 << 20;

/// The size of the file up to the end of its last whole member. What follows was never acknowledged. It fails if that
/// is not the start of a member, since the file is then someone else's.
pub(super) fn whole_size(file: &File, size: u64, codec: Codec) -> io::Result<u64> {
    let magic: &[u8] = if codec == Codec::Zstd { b"\x28\xB5\x2F\xFD" } else { b"\x1F\x8B\x08" };
    let whole = end_of_last_member(file, size, codec, magic)?;
    let mut head = vec![0; magic.len()];
    let len = file.fill_at(&mut head, whole)?;
    // A file system may have stored the new size, and none of the bytes.
    let is_torn_write = magic.starts_with(&head[..len]) || head.iter().all(|&byte| byte == 0);
    if is_torn_write && size - whole <= LONGEST_TAIL {
        return Ok(whole);
    }
    Err(io::Error::other(format!("it does not end in whole {} data", codec.encoding().unwrap_or_default())))
}

/// Searches from the end, so it reads little more than one member of a file that lograil wrote.
fn end_of_last_member(file: &File, size: u64, codec: Codec, magic: &[u8]) -> io::Result<u64> {
    let (mut block, mut end) = (vec![0; BLOCK as usize + magic.len() - 1], size);
    while end > 0 {
        let start = end.saturating_sub(BLOCK);
        let len = file.fill_at(&mut block[..(end - start) as usize + magic.len() - 1], start)?;
        for at in memchr::memmem::rfind_iter(&block[..len], magic) {
            let mut reader = BufReader::new(file);
            reader.seek(SeekFrom::Start(start + at as u64))?;
            match skip_member(&mut reader, codec) {
                Ok(()) => return reader.stream_position(),
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                // It is torn, or these bytes only look like the start of a member.
                Err(_) => {}
            }
        }
        end = start;
    }
    Ok(0)
}

fn skip_member(bytes: impl BufRead, codec: Codec) -> io::Result<()> {
    match codec {
        Codec::Zstd => io::copy(&mut crate::base::compression::zstd::frame_decoder(bytes)?, &mut io::sink()).map(drop),
        _ => io::copy(&mut flate2::bufread::GzDecoder::new(bytes), &mut io::sink()).map(drop),
    }
}

//! A DEFLATE encoder (RFC 1951) for logs.
//!
//! Logs are long repeats with short, random values between them. So one look in a small table finds nearly all that is
//! worth finding, and the rest of the gain is in Huffman codes that fit the values' few letters. zlib's fastest level has
//! fixed codes, and its others search too long.

mod bits;
mod codes;
mod matcher;
mod token;

use crate::buffer::Buffer;
use bits::BitWriter;
use matcher::Matcher;
use token::WINDOW;

/// A block ends when it has this many tokens. They stay in the cache until they are written, and pay for their codes.
const BLOCK_TOKENS: usize = 3 << 13;
const _: () = assert!(BLOCK_TOKENS + WINDOW < 1 << u16::BITS, "a block's tokens are counted in 16 bits");

#[derive(Default)]
pub struct Deflater(Matcher);

impl Deflater {
    /// Appends a whole stream of `text` to `out`.
    pub fn compress(&mut self, text: &[u8], out: &mut Buffer) {
        let (matcher, mut writer) = (&mut self.0, BitWriter::new(out));
        matcher.forget();
        let mut pieces = text.chunks(WINDOW);
        loop {
            while matcher.token_count() < BLOCK_TOKENS
                && let Some(piece) = pieces.next()
            {
                matcher.add(piece);
            }
            let (tokens, is_last) = (matcher.take_block(), pieces.len() == 0);
            writer.write(is_last.into(), 1);
            let codes = codes::write_header(tokens, &mut writer);
            writer.write_tokens(tokens, &codes);
            if is_last {
                return writer.finish();
            }
        }
    }
}

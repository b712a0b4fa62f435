//! Packing codes into bytes, the lowest bit first.

use super::codes::Code;
use super::token::{SYMBOLS, Token};
use crate::buffer::Buffer;

pub(super) struct BitWriter<'a> {
    out: &'a mut Buffer,
    /// The bits that fill no byte yet, and how many they are.
    bits: u64,
    len: u32,
}

impl<'a> BitWriter<'a> {
    pub(super) fn new(out: &'a mut Buffer) -> Self {
        Self { out, bits: 0, len: 0 }
    }

    pub(super) fn write(&mut self, value: u32, len: u8) {
        self.bits |= u64::from(value) << self.len;
        self.len += u32::from(len);
        while self.len >= 8 {
            self.out.push(self.bits as u8);
            (self.bits, self.len) = (self.bits >> 8, self.len - 8);
        }
    }

    pub(super) fn write_tokens(&mut self, tokens: &[Token], codes: &[Code; SYMBOLS]) {
        let spell = |token: Token| {
            let code = codes[token.symbol()];
            (u64::from(u32::from(code.bits) | token.extra() << code.len), u32::from(code.len_with_extra))
        };
        // A token takes 28 bits at most, so two of them fit in a word with what is left of the last byte. Four mostly do.
        let join = |(first, first_len): (u64, u32), (second, second_len): (u64, u32)| {
            (first | second << first_len, first_len + second_len)
        };
        let (fours, rest) = tokens.as_chunks::<4>();
        let room = self.out.spare(14 * fours.len() + 8);
        let (mut bits, mut len, mut written) = (self.bits, self.len, 0);
        let mut put = |(more, more_len): (u64, u32)| {
            (bits, len) = (bits | more << len, len + more_len);
            room[written..written + 8].copy_from_slice(&bits.to_le_bytes());
            written += len as usize / 8;
            (bits, len) = (bits >> (len & 56), len % 8);
        };
        for four in fours {
            let (front, back) = (join(spell(four[0]), spell(four[1])), join(spell(four[2]), spell(four[3])));
            if front.1 + back.1 <= 56 {
                put(join(front, back));
            } else {
                put(front);
                put(back);
            }
        }
        self.out.advance(written);
        (self.bits, self.len) = (bits, len);
        rest.iter().map(|&token| spell(token)).for_each(|(bits, len)| self.write(bits as u32, len as u8));
    }

    pub(super) fn finish(mut self) {
        self.write(0, 7);
    }
}

//! Finding and counting the newlines of a whole chunk. A search for each costs a call and a mispredicted branch.

use crate::buffer::{Buffer, Span};
use alloc::vec::Vec;
use wide::u8x16;

const BLOCKS_PER_GROUP: usize = 16;

pub fn count(text: &[u8]) -> usize {
    let (blocks, rest) = text.as_chunks::<64>();
    let in_group = |group: &[[u8; 64]]| {
        let mut counts = [0_u8; 64];
        for block in group {
            counts
                .iter_mut()
                .zip(block)
                .for_each(|(count, &byte)| *count = count.wrapping_add(u8::from(byte == b'\n')));
        }
        counts.iter().map(|&count| usize::from(count)).sum::<usize>()
    };
    blocks.chunks(u8::MAX.into()).map(in_group).sum::<usize>() + rest.iter().filter(|&&byte| byte == b'\n').count()
}

/// The start of `text`, up to `most` bytes and cut at a character.
#[inline]
pub fn cut(text: &[u8], most: usize) -> &[u8] {
    let most = most.min(text.len());
    let is_boundary = |&at: &usize| text.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
    &text[..(0..=most).rev().take(4).find(is_boundary).unwrap_or(most)]
}

#[derive(Default)]
pub struct Splitter {
    /// Longer than what is in use, so that each block can write an end whether it has one or not.
    ends: Vec<u32>,
}

impl Splitter {
    /// Each whole line of `lines`, without its newline.
    #[inline]
    pub fn split(&mut self, text: &Buffer, lines: Span) -> impl Iterator<Item = Span> + use<'_> {
        let (count, mut start) = (self.find_ends(text, lines), lines.start);
        self.ends[..count].iter().map(move |&end| Span { start: core::mem::replace(&mut start, end + 1), end })
    }

    fn find_ends(&mut self, text: &Buffer, lines: Span) -> usize {
        let blocks = &text.padded()[lines.start as usize..].as_chunks::<64>().0[..lines.len().div_ceil(64)];
        let (mut count, mut base) = (0, lines.start);
        for group in blocks.chunks(BLOCKS_PER_GROUP) {
            self.ends.resize(self.ends.len().max(count + 64 * BLOCKS_PER_GROUP + 1), 0);
            let ends = &mut self.ends[..];
            for block in group {
                let lanes =
                    block.as_chunks::<16>().0.iter().map(|lane| u8x16::from(*lane).simd_eq(u8x16::splat(b'\n')));
                let mut mask = lanes.rev().fold(0, |mask, lane| mask << 16 | u64::from(lane.to_bitmask()));
                loop {
                    ends[count] = base + (mask | 1 << 63).trailing_zeros();
                    count += usize::from(mask != 0);
                    mask &= mask.wrapping_sub(1);
                    if mask == 0 {
                        break;
                    }
                }
                base += 64;
            }
        }
        // The last block may reach past the lines.
        self.ends[..count].partition_point(|&end| end < lines.end)
    }
}

#[test]
fn lines_of_every_length_are_found_at_every_offset() {
    let mut splitter = Splitter::default();
    for (len, offset) in (0..140).flat_map(|len| (0..66).map(move |offset| (len, offset))) {
        let line = [&b"x".repeat(len)[..], b"\n"].concat();
        let text = Buffer::from(&[b"\n".repeat(offset), line.repeat(300), b"\n".repeat(70)].concat()[..]);
        let lines = Span::new(offset, offset + 300 * line.len());
        let expected = (0..300).map(|number| lines.part(number * line.len()..number * line.len() + len));
        assert!(splitter.split(&text, lines).eq(expected));
        assert_eq!(count(text.at(lines)), 300);
    }
}

//! Finding and counting the newlines of a whole chunk. A search for each costs a call and a mispredicted branch.

use crate::buffer::{Buffer, Span};
use crate::classify::{Backend, Block, Masks, Pass};
use crate::parse::colour::ESCAPE;
use alloc::vec::Vec;

const BLOCKS_PER_GROUP: usize = 16;

/// The start of `text`, up to `most` bytes and cut at a character.
#[inline]
pub fn cut(text: &[u8], most: usize) -> &[u8] {
    let most = most.min(text.len());
    let is_boundary = |&at: &usize| text.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
    &text[..(0..=most).rev().take(4).find(is_boundary).unwrap_or(most)]
}

pub struct Splitter {
    backend: Backend,
    /// Longer than what is in use, so that each block can write an end whether it has one or not.
    ends: Vec<u32>,
}

impl Default for Splitter {
    fn default() -> Self {
        Self::new(Backend::fastest())
    }
}

impl Splitter {
    pub fn new(backend: Backend) -> Self {
        Self { backend, ends: Vec::new() }
    }

    pub fn survey(&self, text: &[u8]) -> Survey {
        let (fours, _) = text.as_chunks().0.as_chunks();
        let rest = &text[size_of_val(fours)..];
        let (newlines, may_have_escapes) = self.backend.run(Count(fours));
        Survey {
            newlines: newlines + rest.iter().filter(|&&byte| byte == b'\n').count(),
            has_escapes: memchr::memchr(ESCAPE, if may_have_escapes { text } else { rest }).is_some(),
        }
    }

    /// Gives each whole line of `lines`, without its newline.
    #[inline]
    pub fn split(&mut self, text: &Buffer, lines: Span) -> impl Iterator<Item = Span> + use<'_> {
        let (count, mut start) = (self.find_ends(text, lines), lines.start);
        self.ends[..count].iter().map(move |&end| Span { start: core::mem::replace(&mut start, end + 1), end })
    }

    fn find_ends(&mut self, text: &Buffer, lines: Span) -> usize {
        let blocks = &text.padded()[lines.start as usize..].as_chunks::<64>().0[..lines.len().div_ceil(64)];
        let count = self.backend.run(FindEnds { blocks, base: lines.start, ends: &mut self.ends });
        // The last block may reach past the lines.
        self.ends[..count].partition_point(|&end| end < lines.end)
    }
}

/// What one look at all of a text shows.
#[derive(Default)]
pub struct Survey {
    pub newlines: usize,
    /// It has the byte that starts a colour code.
    pub has_escapes: bool,
}

/// Counts the newlines, and tells whether there is any byte from 0x0E up to the escape.
struct Count<'a>(&'a [[Block; 4]]);

impl Pass for Count<'_> {
    type Output = (usize, bool);

    /// The compiler makes vector instructions of these loops, four for each vector of text. Masks would take more.
    #[inline(always)]
    fn run(self, _: impl Fn(&Block) -> Masks) -> (usize, bool) {
        // This makes 0x0E the least of the signed bytes, and puts tabs and line ends among the greatest.
        let shifted = |byte: u8| byte.wrapping_add(0x80 - 0x0E) as i8;
        let (mut newlines, mut least) = (0, [i8::MAX; 64]);
        for group in self.0.chunks(usize::from(u8::MAX) / 4) {
            let mut counts = [0_u8; 64];
            for four in group {
                for block in four {
                    for place in 0..64 {
                        let byte = shifted(block[place]);
                        counts[place] = counts[place].wrapping_add(u8::from(byte == shifted(b'\n')));
                        least[place] = least[place].min(byte);
                    }
                }
            }
            newlines += counts.iter().map(|&count| usize::from(count)).sum::<usize>();
        }
        (newlines, least.iter().any(|&byte| byte <= shifted(ESCAPE)))
    }
}

struct FindEnds<'a> {
    blocks: &'a [Block],
    base: u32,
    ends: &'a mut Vec<u32>,
}

impl Pass for FindEnds<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, masks: impl Fn(&Block) -> Masks) -> usize {
        const ROOM: usize = 64 * BLOCKS_PER_GROUP;
        let (mut count, mut base) = (0, self.base);
        for group in self.blocks.chunks(BLOCKS_PER_GROUP) {
            self.ends.resize(self.ends.len().max(count + ROOM), 0);
            let (ends, mut found) = (&mut self.ends[count..count + ROOM], 0);
            for block in group {
                let mut mask = masks(block).newlines;
                loop {
                    ends[found % ROOM] = base + mask.trailing_zeros();
                    found += usize::from(mask != 0);
                    mask &= mask.wrapping_sub(1);
                    if mask == 0 {
                        break;
                    }
                }
                base += 64;
            }
            count += found;
        }
        count
    }
}

#[test]
fn lines_of_every_length_are_found_at_every_offset() {
    for mut splitter in Backend::available().map(Splitter::new) {
        for (len, offset) in (0..140).flat_map(|len| (0..66).step_by(5).map(move |offset| (len, offset))) {
            let line = [&b"x".repeat(len)[..], b"\n"].concat();
            let count = if len < 2 { 3000 } else { 70 };
            let text = Buffer::from(&[b"\n".repeat(offset), line.repeat(count), b"\n".repeat(70)].concat()[..]);
            let lines = Span::new(offset, offset + count * line.len());
            let expected = (0..count).map(|number| lines.part(number * line.len()..number * line.len() + len));
            assert!(splitter.split(&text, lines).eq(expected));
            assert_eq!(splitter.survey(text.at(lines)).newlines, count);
        }
    }
}

#[test]
fn an_escape_is_noticed_at_every_place_and_no_other_byte_is_taken_for_one() {
    for splitter in Backend::available().map(Splitter::new) {
        for (place, byte) in (0..600).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut text = [b'x'; 600];
            text[place] = byte;
            assert_eq!(splitter.survey(&text).has_escapes, byte == ESCAPE);
        }
    }
}

//! Finding a short word in a text, in any ASCII case.

use crate::classify::{Backend, Block, Masks, Pass};
use alloc::boxed::Box;
use core::ops::Range;

const BLOCK: usize = size_of::<Block>();
/// Setting this bit makes a capital small. It also makes some other bytes alike, which the full comparison rules out.
const SMALL: u8 = 0x20;

#[derive(Clone)]
pub struct Needle {
    word: Box<[u8]>,
    backend: Backend,
}

impl Needle {
    pub fn new(word: &[u8], backend: Backend) -> Self {
        assert!(!word.is_empty(), "a needle has a first and a last byte");
        Self { word: word.into(), backend }
    }

    /// Gives `take` each place of the word, in order. It compares in full only where the first and last bytes fit.
    #[inline]
    pub fn find_all(&self, text: &[u8], take: impl FnMut(Range<usize>)) {
        if text.len() >= self.word.len() {
            self.backend.run(Search { word: &self.word, text, take });
        }
    }
}

struct Search<'a, F> {
    word: &'a [u8],
    text: &'a [u8],
    take: F,
}

impl<F: FnMut(Range<usize>)> Pass for Search<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run(mut self, masks: impl Fn(&Block) -> Masks) {
        let (word, lasts) = (self.word, &self.text[self.word.len() - 1..]);
        let (firsts, ends) = (&self.text[..lasts.len()], [word[0], word[word.len() - 1]]);
        let (blocks, rest) = lasts.as_chunks::<BLOCK>();
        for (index, (firsts, lasts)) in firsts.as_chunks().0.iter().zip(blocks).enumerate() {
            self.try_each(index * BLOCK, masks(&mark_candidates(firsts, lasts, ends)).newlines);
        }
        let (start, mut padded) = (blocks.len() * BLOCK, [[0; BLOCK]; 2]);
        padded[0][..rest.len()].copy_from_slice(&firsts[start..]);
        padded[1][..rest.len()].copy_from_slice(rest);
        self.try_each(start, masks(&mark_candidates(&padded[0], &padded[1], ends)).newlines & ((1 << rest.len()) - 1));
    }
}

impl<F: FnMut(Range<usize>)> Search<'_, F> {
    #[inline(always)]
    fn try_each(&mut self, block_start: usize, mut candidates: u64) {
        while candidates != 0 {
            let start = block_start + candidates.trailing_zeros() as usize;
            let candidate = &self.text[start..start + self.word.len()];
            if candidate == self.word || candidate.eq_ignore_ascii_case(self.word) {
                (self.take)(start..start + self.word.len());
            }
            candidates &= candidates - 1;
        }
    }
}

/// Puts a newline at each place where both ends of the word fit, since every backend can make a mask of those.
#[inline(always)]
fn mark_candidates(firsts: &Block, lasts: &Block, [first, last]: [u8; 2]) -> Block {
    let mut marked = [0; BLOCK];
    for at in 0..BLOCK {
        marked[at] = (((firsts[at] ^ first) | (lasts[at] ^ last)) & !SMALL) ^ b'\n';
    }
    marked
}

#[test]
fn a_word_is_found_at_every_place_in_texts_of_every_length() {
    for (backend, len) in Backend::available().flat_map(|backend| (0..150).map(move |len| (backend, len))) {
        for start in 0..=len {
            let mut text = alloc::vec![b'k'; len];
            text.splice(start..start, *b"KeY");
            let mut found = alloc::vec::Vec::new();
            Needle::new(b"key", backend).find_all(&text, |place| found.push(place.start));
            assert_eq!(found, [start]);
        }
    }
}

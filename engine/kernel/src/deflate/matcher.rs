//! Finding repeats: the first that a table offers is taken.
//!
//! The text is copied into an array that any 16-bit position is within, so the search has no bounds to check.

use super::token::{LONGEST_MATCH, Token, WINDOW};
use alloc::boxed::Box;
use alloc::vec;
use wide::u8x16;

/// The table fits in the first-level cache, beside the text.
const HASH_BITS: u32 = 13;
/// Only a repeat of a whole word is looked for. A shorter one saves little, and often stands in the way of a longer one.
const WORD: usize = size_of::<u64>();
/// This many bytes are compared at a time.
const STRIDE: usize = 32;
const POSITIONS: usize = 1 << u16::BITS;

/// The piece before, the piece that is being searched, and what a comparison may read past that.
type Text = [u8; POSITIONS + LONGEST_MATCH + STRIDE];

pub(super) struct Matcher {
    text: Box<Text>,
    /// For each hash, the last position that had it.
    recent: Box<[u16; 1 << HASH_BITS]>,
    tokens: Box<[Token; POSITIONS]>,
    count: u16,
}

fn boxed<T: Clone, const LEN: usize>(value: T) -> Box<[T; LEN]> {
    vec![value; LEN].try_into().unwrap_or_else(|_| unreachable!("the length is that of the array"))
}

impl Default for Matcher {
    fn default() -> Self {
        Self { text: boxed(0), recent: boxed(0), tokens: boxed(Token::END), count: 0 }
    }
}

#[inline(always)]
fn bytes_at<const LEN: usize>(text: &Text, at: usize) -> [u8; LEN] {
    text[at..at + LEN].try_into().expect("the length is that of the array")
}

#[inline(always)]
fn word_at(text: &Text, at: u16) -> u64 {
    u64::from_le_bytes(bytes_at(text, at.into()))
}

#[inline(always)]
fn hash(word: u64) -> usize {
    (word.wrapping_mul(0x9E37_79B1_85EB_CA87) >> (64 - HASH_BITS)) as usize
}

/// How many bytes are equal at two positions. It stops soon after the longest match.
#[inline(always)]
fn common_len(text: &Text, earlier: u16, later: u16) -> usize {
    let equal = |offset| {
        let [one, other] = [earlier, later].map(|at| u8x16::from(bytes_at::<16>(text, usize::from(at) + offset)));
        one.simd_eq(other).to_bitmask()
    };
    let mut len = 0;
    while len < LONGEST_MATCH {
        let run = (equal(len) | equal(len + 16) << 16).trailing_ones() as usize;
        if run < STRIDE {
            return len + run;
        }
        len += STRIDE;
    }
    len
}

impl Matcher {
    /// Begins a stream. No position then leads to the text of the last one.
    pub(super) fn forget(&mut self) {
        self.recent.fill(WINDOW as u16);
    }

    pub(super) fn token_count(&self) -> usize {
        self.count.into()
    }

    /// Adds the tokens of a piece. Only a stream's last piece may be shorter than the window.
    pub(super) fn add(&mut self, piece: &[u8]) {
        self.text[WINDOW..][..piece.len()].copy_from_slice(piece);
        self.count = search(&self.text, WINDOW + piece.len(), &mut self.recent, &mut self.tokens, self.count);
        if piece.len() == WINDOW {
            self.text.copy_within(WINDOW..POSITIONS, 0);
            self.recent.iter_mut().for_each(|position| *position = position.saturating_sub(WINDOW as u16));
        }
    }

    /// Takes the tokens so far, and the one that ends a block.
    pub(super) fn take_block(&mut self) -> &[Token] {
        let count = usize::from(core::mem::take(&mut self.count));
        self.tokens[count] = Token::END;
        &self.tokens[..=count]
    }
}

/// Adds the tokens of the second piece, up to `end`, to the first `count`. Gives the new count.
#[inline(never)]
fn search(
    text: &Text,
    end: usize,
    recent: &mut [u16; 1 << HASH_BITS],
    tokens: &mut [Token; POSITIONS],
    count: u16,
) -> u16 {
    let (mut at, mut count) = (WINDOW, count);
    // It notes every position and tries every other one. A match may then begin one byte before the place that found it.
    while at + 1 + WORD <= end {
        let (skipped, tried) = (at as u16, at as u16 + 1);
        let (skipped_word, word) = (word_at(text, skipped), word_at(text, tried));
        let earlier = recent[hash(word)];
        recent[hash(skipped_word)] = skipped;
        recent[hash(word)] = tried;
        tokens[usize::from(count)] = Token::literal(skipped_word as u8);
        // What comes before the start of a piece may not be a part of this stream.
        if word_at(text, earlier) == word
            && let distance @ 1..=WINDOW = at + 1 - usize::from(earlier)
            && usize::from(earlier) % WINDOW != 0
        {
            let len = common_len(text, earlier, tried).min((LONGEST_MATCH - 1).min(end - at - 1));
            // The next record may come to this match by the other of the two bytes.
            recent[hash(word_at(text, tried + 1))] = tried + 1;
            let begins_sooner = text[usize::from(earlier - 1)] == skipped_word as u8;
            count += u16::from(!begins_sooner);
            tokens[usize::from(count)] = Token::length(len + usize::from(begins_sooner));
            tokens[usize::from(count + 1)] = Token::distance(distance);
            (at, count) = (at + 1 + len, count + 2);
        } else {
            tokens[usize::from(count + 1)] = Token::literal(word as u8);
            (at, count) = (at + 2, count + 2);
        }
    }
    for &byte in &text[at..end] {
        (tokens[usize::from(count)], count) = (Token::literal(byte), count + 1);
    }
    count
}

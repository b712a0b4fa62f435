//! Reading and writing JSON.

mod grammar;
mod predict;
mod unescape;
pub mod write;

pub(crate) use unescape::unescape;

use crate::buffer::{Buffer, Span};
use crate::classify::{Backend, Index};
use crate::tape::{Field, Kind};
use alloc::vec::Vec;
use grammar::Keys;

/// Deeper records are kept as text.
pub const MAX_DEPTH: usize = 128;

/// Small enough that the text is still in the first-level cache when it is scanned.
const MAX_LOOKAHEAD: usize = 8 << 10;

/// Turns the JSON objects in a buffer into tapes.
pub struct Scanner {
    index: Index,
    previous_end: usize,
    lookahead: usize,
    prediction: predict::Prediction,
    as_predicted: bool,
}

impl Scanner {
    pub fn new(backend: Backend) -> Self {
        Self {
            index: Index::new(backend),
            previous_end: 0,
            lookahead: 0,
            prediction: predict::Prediction::default(),
            as_predicted: false,
        }
    }

    /// Must be called when records are added to the buffer or changed.
    pub fn forget_text(&mut self) {
        self.index.clear();
    }

    /// Fills `tape` with the fields of `record`, if that is one JSON object. Strings with escapes are
    /// appended to `text` in resolved form.
    #[inline]
    pub fn scan(&mut self, text: &mut Buffer, record: Span, tape: &mut Vec<Field>) -> bool {
        let range = record.range();
        if !self.index.covers(&range) {
            // Classify far ahead while records come one after another, and little when a filter picks few.
            let adjacent = range.start.wrapping_sub(self.previous_end) < 256;
            self.lookahead = if adjacent { (2 * self.lookahead + 256).min(MAX_LOOKAHEAD) } else { 0 };
            self.index.classify(text, range.start..(range.end + self.lookahead).min(text.len()));
        }
        self.previous_end = range.end;
        let input = grammar::Input { text: text.padded(), end: range.end, quotes: self.index.quotes() };
        let Some(keys) = grammar::record(&input, range.start, self.prediction.leads(), tape) else { return false };
        self.as_predicted = keys == Keys::AllPredicted;
        if keys == Keys::Unexpected {
            self.prediction.learn(text.padded(), range.start, tape);
        }
        self.index.specials().find(range.start, range.end).is_none() || self.resolve_escapes(text, tape).is_some()
    }

    /// Of two scanned records with the same number here, the shorter has the other's first keys.
    #[inline]
    pub fn key_list(&self) -> Option<u64> {
        self.as_predicted.then_some(self.prediction.version)
    }

    #[inline(never)]
    fn resolve_escapes(&self, text: &mut Buffer, tape: &mut [Field]) -> Option<()> {
        let specials = self.index.specials();
        let mut resolve = |span: &mut Span| {
            if specials.find(span.start as usize, span.end as usize).is_some() {
                *span = unescape(text, *span, |_, from, end| specials.find(from, end))?;
            }
            Some(())
        };
        for field in tape {
            resolve(&mut field.key)?;
            if field.kind == Kind::Text {
                resolve(&mut field.value)?;
            }
        }
        Some(())
    }
}

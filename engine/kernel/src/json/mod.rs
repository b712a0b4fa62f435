//! Reading and writing JSON.

pub mod documents;
mod grammar;
mod predict;
mod repair;
mod scattered;
mod unescape;
pub mod write;

pub use predict::{Layout, MAX_LAYOUTS};
pub use repair::{CUT_KEY, Repaired, repair};
pub(crate) use unescape::{RawControls, unescape};

use crate::buffer::{Buffer, Span};
use crate::classify::{Backend, Bitmap, Index};
use crate::tape::{Field, Kind};
use alloc::vec::Vec;
use predict::Predicted;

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
    layout: Option<Layout>,
    /// This is said of the last record that was scanned while the prediction rested.
    is_flat: bool,
}

impl Scanner {
    pub fn new(backend: Backend) -> Self {
        Self {
            index: Index::new(backend),
            previous_end: 0,
            lookahead: 0,
            prediction: predict::Prediction::default(),
            layout: None,
            is_flat: false,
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
        let [quotes, specials] = self.index.quotes_and_specials(range.end);
        let input = grammar::Input { text: text.padded(), end: range.end, quotes };
        let (end, layout) = match self.prediction.follow(&input, range.start, tape) {
            Predicted::Until(_) if self.prediction.is_resting() => {
                let at = scattered::flat_members(&input, range.start, tape);
                let flat = tape.len();
                let end = grammar::rest_of_record(&input, range.start, at, tape);
                self.is_flat = tape.len() == flat;
                (end, None)
            }
            Predicted::Whole(end, layout) => (Some(end), Some(layout)),
            Predicted::Until(at) => (grammar::rest_of_record(&input, range.start, at, tape), None),
        };
        if end.is_none_or(|end| input.skip_space(end) != range.end) {
            return false;
        }
        if layout.is_none() {
            self.is_flat &= self.prediction.is_resting();
            self.prediction.note_miss();
            self.prediction.learn(text.padded(), record, tape);
        } else {
            self.prediction.note_hit();
        }
        self.layout = layout;
        let first_special = specials.next(record.start).filter(|&found| found < record.end);
        first_special.is_none_or(|first| Self::resolve_escapes(specials, first, text, tape).is_some())
    }

    /// That of the last record that was scanned, if it was predicted.
    #[inline]
    pub fn layout(&self) -> Option<Layout> {
        self.layout
    }

    /// Whether the last record is among many that have no layout, and has nothing inside any of its members.
    #[inline]
    pub fn is_scattered_and_flat(&self) -> bool {
        self.prediction.is_resting() && self.is_flat
    }

    #[inline(never)]
    fn resolve_escapes(specials: Bitmap<'_>, mut next: u32, text: &mut Buffer, tape: &mut [Field]) -> Option<()> {
        let next_from = |from| specials.next(from).unwrap_or(u32::MAX);
        for field in tape {
            let strings = if field.kind == Kind::Text { 2 } else { 1 };
            for span in [&mut field.key, &mut field.value].into_iter().take(strings) {
                // White space between strings is special too.
                if next < span.start {
                    next = next_from(span.start);
                }
                if next < span.end {
                    next = next_from(span.end);
                    *span = unescape(text, *span, RawControls::Refused)?;
                }
            }
        }
        Some(())
    }
}

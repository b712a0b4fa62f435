//! Computing once for a short value that a column repeats, as logs do with levels, statuses and names.

use super::vector::Vector;
use super::views::INLINE;
use hashbrown::HashMap;

/// A column with more different values than this is computed row by row from there on.
const MAX_VALUES: usize = 56;

pub(super) struct Repeats<'a, T> {
    /// It is empty if the rows can't be told apart by their tags.
    tags: &'a [u8],
    views: &'a [u128],
    results: HashMap<u128, T>,
}

impl<'a, T: Copy> Repeats<'a, T> {
    /// Finds the repeated rows, for results that depend on nothing but a row of `inputs`.
    pub(super) fn of(inputs: &'a [Vector]) -> Self {
        let (tags, views) = match inputs {
            [Vector::Mixed { tags, spellings, words }] if words.is_empty() => {
                (&tags.values()[..], &spellings.views()[..])
            }
            _ => Default::default(),
        };
        Self { tags, views, results: HashMap::with_capacity(tags.len().min(MAX_VALUES)) }
    }

    #[inline(always)]
    pub(super) fn get_or(&mut self, row: usize, compute: impl FnOnce() -> T) -> T {
        // A short view is the value itself, after a length that leaves its second byte free.
        let short = self.tags.get(row).zip(self.views.get(row)).filter(|&(_, &view)| view as u32 <= INLINE as u32);
        let value = short.map(|(&tag, &view)| view | u128::from(tag) << 8);
        if let Some(&known) = value.and_then(|value| self.results.get(&value)) {
            return known;
        }
        let result = compute();
        if self.results.len() == MAX_VALUES {
            self.tags = &[];
        } else if let Some(value) = value {
            self.results.insert(value, result);
        }
        result
    }
}

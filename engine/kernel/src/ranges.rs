//! A set of byte offsets.

use alloc::vec::Vec;
use core::ops::Range;

/// Sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.0.partition_point(|other| other.end < range.start);
        let last = self.0.partition_point(|other| other.start <= range.end);
        if first < last {
            range = range.start.min(self.0[first].start)..range.end.max(self.0[last - 1].end);
        }
        self.0.splice(first..last, [range]);
    }

    pub fn remove_below(&mut self, offset: u64) {
        self.0.retain_mut(|range| {
            range.start = range.start.max(offset);
            !range.is_empty()
        });
    }

    /// Whether `offset` is in the set, and the next offset for which the answer differs.
    pub fn run_at(&self, offset: u64) -> (bool, u64) {
        match self.0.iter().find(|range| range.end > offset) {
            Some(range) if range.start <= offset => (true, range.end),
            Some(range) => (false, range.start),
            None => (false, u64::MAX),
        }
    }

    /// How many offsets of `within` are not in the set.
    pub fn count_missing(&self, within: Range<u64>) -> u64 {
        let overlap = |range: &Range<u64>| range.end.min(within.end).saturating_sub(range.start.max(within.start));
        within.end.saturating_sub(within.start) - self.0.iter().map(overlap).sum::<u64>()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

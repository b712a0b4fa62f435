//! Counting a field's values in bounded memory.
//!
//! Both sketches are exact until they are full. Then they keep a half of what they see, then a quarter, and so on. What
//! is kept follows from hashes alone, so the result is the same in whatever order and on whatever threads values come.

use hashbrown::HashTable;
use lograil_kernel::tape::Kind;

/// With this many, an estimate is within about 3% of the truth.
const MOST_HASHES: usize = 8192;
const MOST_VALUES: usize = 1024;
/// An estimated count rests on at least this many sightings.
const FEWEST_SIGHTINGS: u64 = 10;

/// One in 2 to the power of `n` hashes has a rarity of `n` or more. Tables go by other bits.
#[inline]
pub(super) fn rarity(hash: u64) -> usize {
    ((hash >> 16) as u32).trailing_zeros() as usize
}

/// How many different values there are.
#[derive(Clone, Default)]
pub(super) struct Distinct {
    /// The hashes that are at least as rare as `level`.
    hashes: HashTable<u64>,
    halvings: u32,
    level: usize,
}

impl Distinct {
    #[inline]
    pub(super) fn add(&mut self, hash: u64) {
        if rarity(hash) >= self.level {
            self.hashes.entry(hash, |&other| other == hash, |&other| other).or_insert(hash);
            self.shrink(self.halvings);
        }
    }

    /// From now on it has the room that is left after this many halvings.
    #[inline]
    pub(super) fn shrink(&mut self, halvings: u32) {
        self.halvings = halvings;
        while self.hashes.len() > MOST_HASHES >> halvings {
            self.rise_to(self.level + 1);
        }
    }

    fn rise_to(&mut self, level: usize) {
        self.level = self.level.max(level);
        self.hashes.retain(|&mut hash| rarity(hash) >= self.level);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.rise_to(other.level);
        other.hashes.iter().for_each(|&hash| self.add(hash));
    }

    pub(super) fn count(&self) -> u64 {
        (self.hashes.len() as u64) << self.level
    }

    pub(super) fn is_exact(&self) -> bool {
        self.level == 0
    }
}

#[derive(Clone)]
pub(super) struct Sighted {
    hash: u64,
    pub(super) kind: Kind,
    pub(super) text: Box<[u8]>,
    /// How often it was in a record of each rarity.
    counts: Vec<u64>,
}

/// Which values are the most frequent.
#[derive(Clone, Default)]
pub(super) struct Frequent {
    /// The values of the records that are at least as rare as `level`.
    values: HashTable<Sighted>,
    halvings: u32,
    level: usize,
}

impl Frequent {
    /// Counts a value `count` times for records of this `rarity`. Tells whether it is sure to have been added before.
    #[inline]
    pub(super) fn add(&mut self, hash: u64, kind: Kind, text: &[u8], rarity: usize, count: u64) -> bool {
        if rarity < self.level {
            return false;
        }
        let entry = self.values.entry(hash, |other| other.hash == hash, |other| other.hash);
        let counts = &mut entry
            .or_insert_with(|| Sighted { hash, kind, text: text.into(), counts: Vec::new() })
            .into_mut()
            .counts;
        let is_known = !counts.is_empty();
        if counts.len() <= rarity {
            counts.resize(rarity + 1, 0);
        }
        counts[rarity] += count;
        self.shrink(self.halvings);
        is_known
    }

    /// As [`Distinct::shrink`].
    #[inline]
    pub(super) fn shrink(&mut self, halvings: u32) {
        self.halvings = halvings;
        while self.values.len() > MOST_VALUES >> halvings {
            self.rise_to(self.level + 1);
        }
    }

    fn rise_to(&mut self, level: usize) {
        self.level = self.level.max(level);
        self.values.retain(|value| value.counts.len() > self.level);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.rise_to(other.level);
        for value in &other.values {
            for (rarity, &count) in value.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                self.add(value.hash, value.kind, &value.text, rarity, count);
            }
        }
    }

    /// The most frequent values with their counts, the first first.
    pub(super) fn top(&self, most: usize) -> Vec<(&Sighted, u64)> {
        let sightings = self.values.iter().map(|value| (value, value.counts[self.level..].iter().sum::<u64>()));
        let mut top: Vec<_> = sightings.filter(|(_, count)| self.is_exact() || *count >= FEWEST_SIGHTINGS).collect();
        top.sort_by_key(|&(value, count)| (std::cmp::Reverse(count), &value.text, value.hash));
        top.into_iter().take(most).map(|(value, count)| (value, count << self.level)).collect()
    }

    pub(super) fn is_exact(&self) -> bool {
        self.level == 0
    }
}

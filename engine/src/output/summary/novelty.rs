//! `--new-since`: whether some records first appear, or jump, at a given time.

use crate::base::clock::SECOND;

/// Records have jumped if there are this many times as many as their earlier rate would give.
const JUMP: f64 = 3.0;

/// Records on both sides of the given time. The earlier ones are counted by age, in bands that double in length.
#[derive(Clone, Default)]
pub(super) struct Ages {
    recent: u64,
    /// Each band's count, and the greatest age in it.
    bands: Vec<(u64, i64)>,
}

impl Ages {
    /// Counts a record that came `age` nanoseconds before the given time.
    #[inline]
    pub(super) fn add(&mut self, age: i64) {
        match age {
            ..=0 => self.recent += 1,
            _ => self.add_to_band((age / SECOND + 1).ilog2() as usize, (1, age)),
        }
    }

    fn add_to_band(&mut self, band: usize, (count, age): (u64, i64)) {
        self.bands.resize(self.bands.len().max(band + 1), (0, 0));
        self.bands[band] = (self.bands[band].0 + count, self.bands[band].1.max(age));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.recent += other.recent;
        other.bands.iter().enumerate().for_each(|(band, &more)| self.add_to_band(band, more));
    }

    pub(super) fn recent(&self) -> u64 {
        self.recent
    }

    pub(super) fn before(&self) -> u64 {
        self.bands.iter().map(|(count, _)| count).sum()
    }

    /// `all` has every record of the log, which goes on for `length` after the given time.
    pub(super) fn is_new(&self, all: &Self, length: i64) -> bool {
        if self.before() == 0 {
            return self.recent > 0;
        }
        // A rate over the whole log would be thinned by a quiet weekend, or by one old line. So each period that ends
        // at the given time is tried, and the highest rate counts. A period that is short, and has few of the
        // earlier records, would be at the mercy of chance.
        let (mut count, mut expected) = (0, 0.0_f64);
        for (band, &(_, period)) in all.bands.iter().enumerate() {
            count += self.bands.get(band).map_or(0, |(count, _)| *count);
            let all_within = all.bands[..=band].iter().map(|(count, _)| count).sum::<u64>();
            if period > 0 && (period >= length / 2 || 2 * all_within >= all.before()) {
                expected = expected.max(count as f64 * length as f64 / period.max(SECOND) as f64);
            }
        }
        // Rare messages come in clumps, so a jump must also be more than chance would give.
        self.recent as f64 >= (JUMP * expected).max(expected + 4.0 * (expected + 1.0).sqrt())
    }
}

//! When a pattern's records are from, and its sparkline.

const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_WIDTH: usize = 12;

/// When some records are from, in slots whose length is a power of two nanoseconds.
#[derive(Clone, Default)]
pub(super) struct Timeline {
    pub(super) range: Option<(i64, i64)>,
    /// The least for which the range has no more than [`Self::MOST_SLOTS`].
    shift: u32,
    /// Each slot that has records, in order, with their count.
    slots: Vec<(i64, u64)>,
}

impl Timeline {
    const MOST_SLOTS: u64 = 64;

    #[inline]
    pub(super) fn cover(&mut self, first: i64, last: i64) {
        let range = self.range.get_or_insert((first, last));
        *range = (range.0.min(first), range.1.max(last));
        while (range.1 >> self.shift).abs_diff(range.0 >> self.shift) >= Self::MOST_SLOTS {
            self.shift += 1;
            self.slots.iter_mut().for_each(|(slot, _)| *slot >>= 1);
            self.slots.dedup_by(|later, earlier| {
                earlier.1 += if later.0 == earlier.0 { later.1 } else { 0 };
                later.0 == earlier.0
            });
        }
    }

    /// Counts records at a time that is covered.
    #[inline]
    pub(super) fn count(&mut self, time: i64, count: u64) {
        let slot = time >> self.shift;
        match self.slots.iter().rposition(|(other, _)| *other <= slot) {
            Some(index) if self.slots[index].0 == slot => self.slots[index].1 += count,
            before => self.slots.insert(before.map_or(0, |index| index + 1), (slot, count)),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.range.into_iter().for_each(|(first, last)| self.cover(first, last));
        other.slots.iter().for_each(|&(slot, count)| self.count(slot << other.shift, count));
    }

    /// Draws it over the range of `whole`, which covers it.
    pub(super) fn sparkline(&self, whole: &Self) -> String {
        let Some((first, last)) = whole.range.filter(|_| self.range.is_some()) else { return String::new() };
        let slots = (last >> whole.shift) - (first >> whole.shift) + 1;
        let column =
            |time: i64| (((time >> whole.shift) - (first >> whole.shift)) * SPARKLINE_WIDTH as i64 / slots) as usize;
        // Some columns have a slot more than others, and the slots at the ends are not full. So each shows a rate.
        let (mut counts, mut lengths) = ([0.0; SPARKLINE_WIDTH], [0.0; SPARKLINE_WIDTH]);
        self.slots.iter().for_each(|&(slot, count)| counts[column(slot << self.shift)] += count as f64);
        for start in (first >> whole.shift..=last >> whole.shift).map(|slot| slot << whole.shift) {
            lengths[column(start)] += (last.min(start + ((1 << whole.shift) - 1)) - first.max(start) + 1) as f64;
        }
        let rates: [f64; SPARKLINE_WIDTH] = std::array::from_fn(|column| counts[column] / lengths[column].max(1.0));
        let highest = rates.into_iter().fold(0.0, f64::max);
        let spark = |rate: f64| SPARKS[((rate / highest * SPARKS.len() as f64) as usize).min(SPARKS.len() - 1)];
        rates.into_iter().map(|rate| if rate > 0.0 { spark(rate) } else { ' ' }).collect()
    }
}

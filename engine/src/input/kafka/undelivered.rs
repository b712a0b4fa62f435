//! The offsets that each pull has reached, until every output has its records.

use std::collections::{BTreeMap, VecDeque};

/// Past this many, neighbours are merged. That only makes some offsets wait for a later delivery.
const MOST_PULLS: usize = 16_384;

/// The offset that follows a pull in each of its partitions.
type Offsets = BTreeMap<i32, i64>;

pub(super) struct UndeliveredPulls {
    /// A cursor is this and the pull's number, so that one of an earlier run matches none of this run's.
    run: [u8; 8],
    count: u64,
    pulls: VecDeque<(u64, Offsets)>,
}

impl UndeliveredPulls {
    pub(super) fn new() -> Self {
        Self { run: fastrand::u64(..).to_le_bytes(), count: 0, pulls: VecDeque::new() }
    }

    /// Gives the pull's cursor.
    pub(super) fn push(&mut self, offsets: Offsets) -> Vec<u8> {
        if self.pulls.len() == MOST_PULLS {
            let mut pulls = std::mem::take(&mut self.pulls).into_iter();
            while let Some(((_, mut merged), (number, later))) = pulls.next().zip(pulls.next()) {
                merged.extend(later);
                self.pulls.push_back((number, merged));
            }
        }
        self.count += 1;
        self.pulls.push_back((self.count, offsets));
        [self.run, self.count.to_le_bytes()].concat()
    }

    /// Gives the offsets that may be committed once the pulls up to `cursor` are delivered.
    pub(super) fn take_until(&mut self, cursor: &[u8]) -> Offsets {
        let last = cursor.strip_prefix(&self.run).and_then(|rest| rest.try_into().ok()).map_or(0, u64::from_le_bytes);
        let count = self.pulls.partition_point(|(number, _)| *number <= last);
        self.pulls.drain(..count).flat_map(|(_, offsets)| offsets).collect()
    }
}

#[test]
fn merged_pulls_never_give_an_offset_early() {
    let mut undelivered = UndeliveredPulls::new();
    let cursors: Vec<_> = (0..100_000).map(|offset| undelivered.push([(offset % 3, offset.into())].into())).collect();
    assert!(undelivered.pulls.len() <= MOST_PULLS);
    assert_eq!(undelivered.take_until(&UndeliveredPulls::new().push(Offsets::new())), Offsets::new());
    let reached = undelivered.take_until(&cursors[50_000]).into_values().max().unwrap();
    assert!((49_000..=50_000).contains(&reached), "{reached}");
    assert_eq!(undelivered.take_until(&cursors[99_999]), [(0, 99_999), (1, 99_997), (2, 99_998)].into());
}

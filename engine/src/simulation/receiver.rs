//! A receiver that fails in every way, and the judge of what it gets.

use super::trace;
use crate::sink::verdict::{Item, Reason, Suspicion, Verdict};
use crate::state::snapshot::Snapshot;
use fastrand::Rng;
use std::collections::BTreeSet;

pub(super) struct Receiver {
    random: Rng,
    is_flaky: bool,
    /// Delivered, or stored as rejected.
    has: BTreeSet<usize>,
    /// The records whose acknowledgement the agent has had, or has restored from a checkpoint.
    acknowledged: BTreeSet<usize>,
    /// What had been acknowledged when each snapshot was taken.
    snapshots: Vec<(Vec<u8>, BTreeSet<usize>)>,
    pub(super) received: u64,
    pub(super) repeats: u64,
}

impl Receiver {
    pub(super) fn new(mut random: Rng) -> Self {
        let (has, acknowledged, snapshots) = Default::default();
        Self { is_flaky: random.bool(), random, has, acknowledged, snapshots, received: 0, repeats: 0 }
    }

    pub(super) fn answer(&mut self, records: &[Option<usize>], may_fail: bool) -> Verdict {
        let reason = Reason::default();
        let (verdict, keeps) = match self.random.u8(..if may_fail && self.is_flaky { 12 } else { 1 }) {
            1 | 2 => (Verdict::Retry { reason, after: None }, false),
            // It keeps the records, and the reply is lost.
            3 => (Verdict::Retry { reason, after: None }, true),
            4 => (Verdict::TooLarge { reason }, false),
            5 => (Verdict::Refused { reason }, false),
            7 => (Verdict::Throttled { reason, after: None }, false),
            6 => (Verdict::Itemised(records.iter().map(|&record| self.answer_item(record)).collect()), false),
            _ => (Verdict::Delivered, true),
        };
        trace(format_args!("request {records:?}: {verdict:?}"));
        if keeps {
            self.keep(records);
        }
        verdict
    }

    fn answer_item(&mut self, record: Option<usize>) -> Item {
        match self.random.u8(..8) {
            0 => Item::Retry(Reason::default()),
            1 => Item::Rejected(Reason::default()),
            2 => Item::Clashes(Reason::default()),
            3 => Item::Suspect(Suspicion::Invalid, Reason::default()),
            4 => Item::Suspect(Suspicion::OldIndexClosed, Reason::default()),
            _ => {
                self.keep(&[record]);
                Item::Delivered
            }
        }
    }

    pub(super) fn keep(&mut self, records: &[Option<usize>]) {
        for &number in records.iter().flatten() {
            assert!(!self.acknowledged.contains(&number), "record {number} was sent again with no excuse");
            self.received += 1;
            self.repeats += u64::from(!self.has.insert(number));
        }
    }

    pub(super) fn acknowledge(&mut self, records: &[Option<usize>]) {
        self.acknowledged.extend(records.iter().flatten());
    }

    pub(super) fn note_snapshot<'a>(&mut self, snapshot: &Snapshot, uncounted: impl Iterator<Item = &'a usize>) {
        self.snapshots.push((snapshot.encode(), &self.acknowledged - &uncounted.copied().collect()));
    }

    /// A restart may repeat exactly what was acknowledged after its checkpoint was taken.
    pub(super) fn note_restart(&mut self, restored: Option<&Snapshot>) {
        let restored = restored.map(Snapshot::encode);
        let taken = self.snapshots.iter().rfind(|(snapshot, _)| Some(snapshot) == restored.as_ref());
        assert_eq!(taken.is_some(), restored.is_some(), "a checkpoint was read back changed");
        self.acknowledged = taken.map(|(_, acknowledged)| acknowledged.clone()).unwrap_or_default();
    }

    pub(super) fn assert_has(&self, records: Vec<usize>) {
        let lost: Vec<usize> = records.into_iter().filter(|number| !self.has.contains(number)).collect();
        assert!(lost.is_empty(), "lost {lost:?}");
    }
}

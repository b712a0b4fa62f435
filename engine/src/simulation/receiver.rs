//! A receiver that fails in every way, and the judge of what it gets.

use super::records::{QUEUE, source_of};
use super::trace;
use crate::output::verdict::{Item, Reason, Suspicion, Verdict};
use fastrand::Rng;
use lograil_kernel::protobuf;
use serde_json::Value;
use std::collections::BTreeSet;

/// The two outputs, each of which has a receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// A sink's batches, which have a key for each origin.
    Batches,
    /// JSON lines over HTTP, which wait to fill a request.
    Lines,
}

impl Form {
    pub(super) const ALL: [Self; 2] = [Self::Batches, Self::Lines];

    /// The text of each record in the body of a request.
    pub(super) fn texts(self, body: &[u8]) -> Vec<String> {
        match self {
            Self::Batches => protobuf::repeated(body, 1).map(|text| str::from_utf8(text).unwrap().to_owned()).collect(),
            Self::Lines => str::from_utf8(body).unwrap().lines().map(|line| self.text_in(line)).collect(),
        }
    }

    /// The text of a record that is given as JSON, as one that is rejected always is.
    pub(super) fn text_in(self, json: &str) -> String {
        let record: Value = serde_json::from_str(json).unwrap();
        let text = match self {
            Self::Batches => &record,
            Self::Lines => &record["message"],
        };
        text.as_str().unwrap_or_else(|| panic!("{json} has no text")).to_owned()
    }
}

/// Whether the world may refuse what the agent tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Faults {
    Possible,
    None,
}

pub(super) struct Receiver {
    random: Rng,
    pub(super) is_flaky: bool,
    /// These records were delivered, or stored as rejected.
    has: BTreeSet<usize>,
    /// The records whose acknowledgement the agent has had, or has restored from a checkpoint.
    acknowledged: BTreeSet<usize>,
    /// What had been acknowledged when each snapshot was taken.
    snapshots: Vec<(Vec<u8>, BTreeSet<usize>)>,
    /// It has called a record invalid, so the agent may repeat a good one as a witness.
    has_refused: bool,
    pub(super) received: u64,
    pub(super) repeats: u64,
}

impl Receiver {
    pub(super) fn new(mut random: Rng) -> Self {
        let (has, acknowledged, snapshots) = Default::default();
        Self {
            is_flaky: random.bool(),
            random,
            has,
            acknowledged,
            snapshots,
            has_refused: false,
            received: 0,
            repeats: 0,
        }
    }

    pub(super) fn has(&self, number: usize) -> bool {
        self.has.contains(&number)
    }

    /// A record with no number is a banner or a remnant.
    pub(super) fn answer(&mut self, records: &[Option<usize>], faults: Faults) -> Verdict {
        let reason = Reason::default();
        let may_be_witness = self.has_refused && records.len() == 1;
        for number in records.iter().flatten().filter(|_| !may_be_witness) {
            assert!(!self.acknowledged.contains(number), "record {number} was sent again with no excuse");
        }
        let (verdict, keeps) = match self.random.u8(..if self.may_fail(faults) { 12 } else { 1 }) {
            1 | 2 => (Verdict::Retry { reason, after: None }, false),
            // It keeps the records, and the reply is lost.
            3 => (Verdict::Retry { reason, after: None }, true),
            4 => (Verdict::TooLarge { reason }, false),
            5 => (Verdict::Refused { reason }, false),
            6 => (Verdict::Itemised(records.iter().map(|&record| self.answer_item(record)).collect()), false),
            7 => (Verdict::Throttled { reason, after: None }, false),
            _ => (Verdict::Delivered, true),
        };
        trace(format_args!("request {records:?}: {verdict:?}"));
        self.has_refused |=
            matches!(verdict, Verdict::Refused { .. } | Verdict::TooLarge { .. } | Verdict::Itemised(_));
        if keeps {
            self.keep(records);
        }
        verdict
    }

    fn may_fail(&self, faults: Faults) -> bool {
        self.is_flaky && faults == Faults::Possible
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

    /// Plays the file of rejected records, and tells whether they could be written.
    pub(super) fn keep_rejected(&mut self, records: &[Option<usize>], faults: Faults) -> bool {
        let fails = self.may_fail(faults) && self.random.u8(..4) == 0;
        if !fails {
            self.keep(records);
        }
        !fails
    }

    fn keep(&mut self, records: &[Option<usize>]) {
        for &number in records.iter().flatten() {
            self.received += 1;
            self.repeats += u64::from(!self.has.insert(number));
        }
    }

    pub(super) fn acknowledge(&mut self, records: &[usize]) {
        for number in records {
            assert!(self.has.contains(number), "record {number} was acknowledged before it was delivered");
        }
        self.acknowledged.extend(records);
    }

    /// These records may come again after all.
    pub(super) fn excuse(&mut self, records: &BTreeSet<usize>) {
        self.acknowledged = &self.acknowledged - records;
    }

    pub(super) fn note_snapshot(&mut self, snapshot: Vec<u8>, uncounted: &BTreeSet<usize>) {
        self.snapshots.push((snapshot, &self.acknowledged - uncounted));
    }

    /// A checkpoint forgets a delivered segment of a spool a moment before its file goes.
    pub(super) fn note_crash(&mut self) {
        for (_, acknowledged) in &mut self.snapshots {
            acknowledged.retain(|&number| source_of(number) != QUEUE);
        }
    }

    /// A restart may repeat exactly what was acknowledged after its checkpoint was taken.
    pub(super) fn note_restart(&mut self, restored: Option<&Vec<u8>>) {
        let taken = self.snapshots.iter().rfind(|(snapshot, _)| Some(snapshot) == restored);
        assert_eq!(taken.is_some(), restored.is_some(), "a checkpoint was read back changed");
        self.acknowledged = taken.map(|(_, acknowledged)| acknowledged.clone()).unwrap_or_default();
        self.has_refused = false;
    }
}

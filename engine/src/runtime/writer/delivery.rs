//! What to do about each reply to a payload: a state machine with no I/O and no clock of its own.
//!
//! A 400 does not say whose fault it is: one record's, or that of an endpoint which refuses everything. So a refused
//! request is halved, and a record is given up only when it is refused alone although the destination has accepted a
//! *witness*, which is any request that was sent after the first refusal.
//!
//! ```text
//! [a b c d] 400    [a b] 200    [c d] 400    [c] 400    [d] 200      c is rejected; [a b] is the witness
//! [a b c d] 400    [a b] 400    [a] 400      [b] 400    ...  400     no witness, so all four are held
//! ```

use crate::base::clock::{SECOND, Tick};
use crate::output::verdict::{Item, Reason, Suspicion, Verdict};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A server's mistake must not stop an output for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// Enough to halve any payload down to its first records. With no witness by then, halving would only flood the server.
const REFUSALS_BEFORE_SAMPLING: u32 = 24;
/// How many records of a refused payload are tried alone, in search of a witness, before it is held.
const SAMPLES: usize = 8;
/// How long an index may be unavailable before its records stop waiting for it.
const INDEX_GRACE: i64 = 10 * SECOND;
/// After this long with no refusal, an index that is unavailable is a new fault.
const INDEX_MEMORY: i64 = 60 * SECOND;
/// A lowered size limit doubles after this many accepted requests, so that a passing refusal leaves no lasting mark.
const REQUESTS_PER_DOUBLING: u32 = 32;

/// What all of an output's requests have shown of its destination.
pub(crate) struct History {
    /// Requests are numbered from 1, in the order in which they start.
    last_request: u64,
    last_accepted: u64,
    /// The protocol's own limit, and the limit that the destination's replies have lowered it to.
    max_request_bytes: usize,
    request_limit: usize,
    accepted_at_limit: u32,
    /// The first and the latest of the recent refusals for an unavailable index.
    index_refusals: Option<(Tick, Tick)>,
}

impl History {
    pub(crate) fn new(max_request_bytes: usize) -> Self {
        Self {
            last_request: 0,
            last_accepted: 0,
            max_request_bytes,
            request_limit: max_request_bytes,
            accepted_at_limit: 0,
            index_refusals: None,
        }
    }

    /// The size of the largest request to send, in bytes before compression.
    pub(crate) fn request_limit(&self) -> usize {
        self.request_limit
    }

    fn lower_limit(&mut self, refused_bytes: usize) {
        self.request_limit = self.request_limit.min(refused_bytes - refused_bytes / 4);
        self.accepted_at_limit = 0;
    }

    fn note_acceptance(&mut self, request: u64) {
        self.last_accepted = self.last_accepted.max(request);
        self.accepted_at_limit = (self.accepted_at_limit + 1) % REQUESTS_PER_DOUBLING;
        if self.accepted_at_limit == 0 {
            self.request_limit = self.request_limit.saturating_mul(2).min(self.max_request_bytes);
        }
    }

    /// Tells whether indices have been unavailable for too long to wait any more.
    fn note_unavailable_index(&mut self, now: Tick) -> bool {
        let recent = self.index_refusals.filter(|(_, latest)| now < latest + INDEX_MEMORY);
        let first = recent.map_or(now, |(first, _)| first);
        self.index_refusals = Some((first, now));
        now >= first + INDEX_GRACE
    }
}

/// One request, from [`Delivery::begin`] to its verdict.
pub(crate) struct Attempt {
    number: u64,
    bytes: usize,
    /// A witness was accepted before this request started. One that was accepted later could merely show that the
    /// destination was mended in between.
    has_witness: bool,
}

/// What one reply has settled.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Settled {
    pub(crate) delivered: usize,
    /// How many of the delivered records went as plain text, and why the first of them had to.
    pub(crate) reshaped: Option<(usize, Reason)>,
    /// How many records the destination dropped without saying which, and why. With none, that is a warning.
    pub(crate) dropped: Option<(usize, Reason)>,
    /// How long to wait before the next request, and why.
    pub(crate) wait: Option<(Duration, Reason)>,
}

/// The way of one payload's records, which are known by their indices.
#[derive(Default)]
pub(crate) struct Delivery {
    /// The requests that are still to be sent. The last goes first.
    parts: Vec<Vec<usize>>,
    /// The records that go as plain text, each with the reason.
    clashes: BTreeMap<usize, Reason>,
    /// Records that were refused and may not be at fault. They wait for [`Self::resume`].
    held: Vec<usize>,
    hold_reason: Reason,
    /// A whole request was refused, and not just some of its items.
    was_refused_whole: bool,
    /// Records that are at fault, each with the reason.
    rejected: Vec<(usize, Reason)>,
    /// The records of requests of which the destination dropped some, without saying which.
    in_doubt: Vec<usize>,
    /// The number of the first request that can be a witness, once something was refused.
    witness_from: Option<u64>,
    is_vouched_for: bool,
    /// A held record has a witness, and only waits for its index.
    awaits_index: bool,
    refusals: u32,
    throttles: u32,
    failures: u32,
    holds: u32,
}

impl Delivery {
    /// Each of `parts` is sent as a request of its own, in that order.
    pub(crate) fn new(mut parts: Vec<Vec<usize>>) -> Self {
        parts.reverse();
        Self { parts, ..Self::default() }
    }

    /// The records to send next, in order. `None` once every one is delivered, rejected or held.
    pub(crate) fn part(&self) -> Option<&[usize]> {
        self.parts.last().map(Vec::as_slice)
    }

    /// The records that go as plain text, each with the reason.
    pub(crate) fn clashes(&self) -> &BTreeMap<usize, Reason> {
        &self.clashes
    }

    /// Halves the next part, unless it is a single record.
    pub(crate) fn split(&mut self) -> bool {
        let Some(mut first) = self.parts.pop_if(|records| records.len() > 1) else { return false };
        let second = first.split_off(first.len() / 2);
        self.parts.extend([second, first]);
        true
    }

    /// The next part is about to be sent, as this many bytes before compression.
    pub(crate) fn begin(&self, bytes: usize, history: &mut History) -> Attempt {
        history.last_request += 1;
        Attempt { number: history.last_request, bytes, has_witness: self.has_witness(history) }
    }

    pub(crate) fn handle_verdict(
        &mut self,
        attempt: Attempt,
        verdict: Verdict,
        history: &mut History,
        now: Tick,
        random: &mut Rng,
    ) -> Settled {
        let (mut settled, is_several) = (Settled::default(), self.part().is_some_and(|records| records.len() > 1));
        self.throttles = if matches!(verdict, Verdict::Throttled { .. }) { self.throttles + 1 } else { 0 };
        match verdict {
            Verdict::Delivered => {
                let records = self.parts.pop().unwrap_or_default();
                self.accept(&records, &attempt, history, &mut settled);
            }
            Verdict::PartlyRejected { records: dropped, reason } => {
                let records = self.parts.pop().unwrap_or_default();
                let dropped = dropped.min(records.len());
                self.accept(&records[dropped..], &attempt, history, &mut settled);
                settled.dropped = Some((dropped, reason));
                self.in_doubt.extend(records.into_iter().filter(|_| dropped > 0));
            }
            Verdict::Itemised(items) => settled = self.sort_out(items, attempt, history, now, random),
            Verdict::Retry { reason, after } => settled.wait = Some((self.back_off(after, random), reason)),
            Verdict::Throttled { reason, after } => {
                if self.throttles > 1 && is_several {
                    history.lower_limit(attempt.bytes);
                }
                settled.wait = Some((self.back_off(after, random), reason));
            }
            Verdict::TooLarge { reason } => {
                if is_several {
                    history.lower_limit(attempt.bytes);
                }
                self.handle_refusal(reason, &attempt, history, random);
            }
            Verdict::Refused { reason } => self.handle_refusal(reason, &attempt, history, random),
            // The records stay unconfirmed, and the writer stops.
            Verdict::Halt(_) => {}
        }
        if self.parts.is_empty() && self.has_new_witness(history) {
            self.resume();
        }
        settled
    }

    /// The records that are at fault, each with the reason. They count as dealt with only once they are stored.
    pub(crate) fn take_rejected(&mut self) -> Vec<(usize, Reason)> {
        self.rejected.sort_by_key(|(record, _)| *record);
        std::mem::take(&mut self.rejected)
    }

    /// Stops holding records, and gives each with the reason.
    pub(crate) fn take_held(&mut self) -> Vec<(usize, Reason)> {
        self.held.drain(..).map(|record| (record, self.hold_reason.clone())).collect()
    }

    /// The records that are still to be sent, and those that the destination may have dropped.
    pub(crate) fn unconfirmed(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().flatten().chain(&self.in_doubt).copied()
    }

    /// Why records are held, if any are.
    pub(crate) fn hold_reason(&self) -> Option<&Reason> {
        (!self.held.is_empty()).then_some(&self.hold_reason)
    }

    /// How many records are held, if that is because whole requests were refused.
    pub(crate) fn refused_records(&self) -> Option<usize> {
        Some(self.held.len()).filter(|&count| count > 0 && self.was_refused_whole)
    }

    /// Whether records are held, and would be judged if they had a witness.
    pub(crate) fn needs_witness(&self, history: &History) -> bool {
        !self.held.is_empty() && !self.has_witness(history)
    }

    /// Whether records are held for lack of a witness that has come since.
    pub(crate) fn has_new_witness(&self, history: &History) -> bool {
        !self.held.is_empty() && !self.awaits_index && self.has_witness(history)
    }

    /// The destination has shown in some other way that it does not refuse everything.
    pub(crate) fn vouch(&mut self) {
        self.is_vouched_for = true;
    }

    /// How long the held records wait before they are tried again.
    pub(crate) fn hold_delay(&mut self, random: &mut Rng) -> Duration {
        self.holds = self.holds.saturating_add(1);
        backoff(self.holds - 1, random)
    }

    /// Tries the held records again, in one request and as they first went.
    pub(crate) fn resume(&mut self) {
        let mut records = std::mem::take(&mut self.held);
        records.sort_unstable();
        records.iter().for_each(|record| _ = self.clashes.remove(record));
        self.parts.extend((!records.is_empty()).then_some(records));
        // They have been halved before, so one more refusal leads straight to the samples.
        self.refusals = REFUSALS_BEFORE_SAMPLING - 1;
        self.awaits_index = false;
    }

    fn has_witness(&self, history: &History) -> bool {
        self.is_vouched_for || self.witness_from.is_some_and(|first| history.last_accepted >= first)
    }

    fn accept(&mut self, records: &[usize], attempt: &Attempt, history: &mut History, settled: &mut Settled) {
        history.note_acceptance(attempt.number);
        self.failures = 0;
        settled.delivered = records.len();
        if !self.clashes.is_empty() {
            let mut reasons = records.iter().filter_map(|record| self.clashes.get(record));
            settled.reshaped = reasons.next().cloned().map(|first| (1 + reasons.count(), first));
        }
    }

    fn back_off(&mut self, after: Option<Duration>, random: &mut Rng) -> Duration {
        self.failures = self.failures.saturating_add(1);
        backoff(self.failures - 1, random).max(after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
    }

    fn handle_refusal(&mut self, reason: Reason, attempt: &Attempt, history: &History, random: &mut Rng) {
        self.witness_from.get_or_insert(history.last_request + 1);
        self.was_refused_whole = true;
        if !self.split()
            && let Some(&[record]) = self.parts.pop().as_deref()
        {
            if attempt.has_witness {
                return self.rejected.push((record, reason));
            }
            self.held.push(record);
        }
        self.hold_reason = reason;
        self.refusals = self.refusals.saturating_add(1);
        if self.refusals == REFUSALS_BEFORE_SAMPLING && !self.has_witness(history) {
            self.sample(random);
        }
    }

    /// Holds all that is left, but for a few records that are tried alone. The last is among them, since bad records
    /// tend to come in a row, and those at the start are known to be refused.
    fn sample(&mut self, random: &mut Rng) {
        let mut rest: Vec<usize> = self.parts.drain(..).rev().flatten().collect();
        self.parts.extend(rest.pop().map(|last| vec![last]));
        while self.parts.len() < SAMPLES && !rest.is_empty() {
            self.parts.push(vec![rest.swap_remove(random.usize(..rest.len()))]);
        }
        self.parts.sort_by(|one, other| other.cmp(one));
        self.held.extend(rest);
    }

    /// Replaces the next part with what is left of it after a reply that judges each record.
    fn sort_out(
        &mut self,
        items: Vec<Item>,
        attempt: Attempt,
        history: &mut History,
        now: Tick,
        random: &mut Rng,
    ) -> Settled {
        let (mut settled, mut delivered, mut again) = (Settled::default(), Vec::new(), Vec::new());
        // An item that is accepted beside a refused one is the best of witnesses.
        let accepts_some = items.contains(&Item::Delivered);
        let witness_from = if accepts_some { attempt.number } else { history.last_request + 1 };
        let mut first_failure = None;
        for (record, item) in self.parts.pop().unwrap_or_default().into_iter().zip(items) {
            if matches!(item, Item::Clashes(_) | Item::Suspect(..)) {
                self.witness_from.get_or_insert(witness_from);
            }
            let has_witness = attempt.has_witness || accepts_some;
            match item {
                Item::Delivered => delivered.push(record),
                Item::Unjudged => again.push(record),
                Item::Retry(reason) => {
                    again.push(record);
                    first_failure.get_or_insert(reason);
                }
                Item::Clashes(reason) if !self.clashes.contains_key(&record) => {
                    again.push(record);
                    self.clashes.insert(record, reason);
                }
                Item::Rejected(reason) => self.rejected.push((record, reason)),
                Item::Clashes(reason) | Item::Suspect(Suspicion::Invalid, reason) if has_witness => {
                    self.rejected.push((record, reason));
                }
                Item::Clashes(reason) | Item::Suspect(Suspicion::Invalid, reason) => self.hold(record, reason),
                Item::Suspect(suspicion, reason) => {
                    let has_lasted = history.note_unavailable_index(now);
                    self.awaits_index |= !has_lasted;
                    let is_proven = has_witness || suspicion == Suspicion::OldIndexClosed;
                    if has_lasted && is_proven {
                        self.rejected.push((record, reason));
                    } else {
                        self.hold(record, reason);
                    }
                }
            }
        }
        if accepts_some {
            self.accept(&delivered, &attempt, history, &mut settled);
        }
        self.parts.extend((!again.is_empty()).then_some(again));
        settled.wait = first_failure.map(|reason| (self.back_off(None, random), reason));
        settled
    }

    fn hold(&mut self, record: usize, reason: Reason) {
        self.held.push(record);
        self.hold_reason = reason;
    }
}

/// Doubles with each failure up to a limit, with jitter.
pub(crate) fn backoff(earlier_failures: u32, random: &mut Rng) -> Duration {
    FIRST_DELAY.saturating_mul(1 << earlier_failures.min(16)).min(LONGEST_DELAY).mul_f64(0.5 + random.f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a delivery of `count` records until it is done or held. Gives the delivered records and the requests made.
    fn run(delivery: &mut Delivery, history: &mut History, is_bad: impl Fn(usize) -> bool) -> (Vec<usize>, usize) {
        let (mut delivered, mut requests, mut random) = (Vec::new(), 0, Rng::with_seed(1));
        while let Some(part) = delivery.part().map(<[usize]>::to_vec) {
            let attempt = delivery.begin(part.len(), history);
            let verdict = if part.iter().any(|&record| is_bad(record)) {
                Verdict::Refused { reason: "bad".to_owned().into() }
            } else {
                delivered.extend(part);
                Verdict::Delivered
            };
            delivery.handle_verdict(attempt, verdict, history, 0, &mut random);
            requests += 1;
        }
        delivered.sort_unstable();
        (delivered, requests)
    }

    fn whole(count: usize) -> Delivery {
        Delivery::new(vec![(0..count).collect()])
    }

    #[test]
    fn exactly_the_bad_records_are_rejected_wherever_they_are() {
        let patterns: [fn(usize) -> bool; 5] = [|n| n == 0, |n| n == 999, |n| n % 2 == 0, |n| n < 999, |n| n > 0];
        for is_bad in patterns {
            let mut delivery = whole(1000);
            let (delivered, _) = run(&mut delivery, &mut History::new(usize::MAX), is_bad);
            assert!(delivered.into_iter().eq((0..1000).filter(|&n| !is_bad(n))));
            assert!(delivery.take_rejected().into_iter().map(|(n, _)| n).eq((0..1000).filter(|&n| is_bad(n))));
            assert_eq!(delivery.hold_reason(), None);
        }
    }

    #[test]
    fn a_destination_that_refuses_everything_costs_few_requests_and_no_record() {
        let (mut delivery, mut history) = (whole(10_000), History::new(usize::MAX));
        assert_eq!(run(&mut delivery, &mut history, |_| true).1, 32);
        delivery.resume();
        assert_eq!(run(&mut delivery, &mut history, |_| true).1, 9);
        assert_eq!((delivery.refused_records(), delivery.take_rejected()), (Some(10_000), Vec::new()));
        delivery.resume();
        assert_eq!(run(&mut delivery, &mut history, |_| false), ((0..10_000).collect(), 1));
    }

    #[test]
    fn a_request_that_started_before_the_refusal_is_no_witness() {
        let (mut early, mut late, mut history) = (whole(1), whole(1), History::new(usize::MAX));
        let in_flight = early.begin(1, &mut history);
        run(&mut late, &mut history, |_| true);
        early.handle_verdict(in_flight, Verdict::Delivered, &mut history, 0, &mut Rng::with_seed(1));
        assert!(late.needs_witness(&history));
        run(&mut whole(1), &mut history, |_| false);
        assert!(late.has_new_witness(&history));
    }
}

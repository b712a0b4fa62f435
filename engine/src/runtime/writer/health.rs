//! What the writers of one output know together, and what they tell of it.

use super::delivery::History;
use crate::base::clock::{SECOND, Tick};
use crate::base::notice::Notice;
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::output::payload::Key;
use crate::output::splitter::Splitter;
use crate::output::verdict::Reason;
use crate::runtime::mailbox::Mailbox;
use crate::runtime::plan::output::OutputPlan;
use lograil_kernel::buffer::Buffer;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

const MAX_DESTINATIONS: usize = 16_384;
const NOTICE_INTERVAL: i64 = 10 * SECOND;

pub(super) struct Health {
    /// An output whose keys are no destinations has one, under the empty key.
    destinations: HashMap<Key, Destination>,
    has_destinations: bool,
    max_request_bytes: usize,
    /// How many writers are holding records back.
    failing_writers: usize,
    last_rejection_notice: Option<Tick>,
    last_reshaping_notice: Option<Tick>,
}

/// What the requests to one destination have shown of it. A tenant that takes records is no witness against another's.
pub(super) struct Destination {
    pub(super) history: History,
    /// How many records an empty request has been the witness against, since the destination last accepted one.
    pub(super) judged_by_empty: usize,
    pub(super) known_good: Option<Arc<KnownGood>>,
}

impl Health {
    pub(super) fn of(&mut self, key: &Key) -> &mut Destination {
        let key = if self.has_destinations { key.clone() } else { Key::default() };
        // A destination that is forgotten has no witness, so its refused records are held.
        if self.destinations.len() == MAX_DESTINATIONS && !self.destinations.contains_key(&key) {
            self.destinations.clear();
        }
        let history = History::new(self.max_request_bytes);
        self.destinations.entry(key).or_insert(Destination { history, judged_by_empty: 0, known_good: None })
    }
}

/// A request with one record that the destination has accepted.
pub(super) struct KnownGood {
    pub(super) body: Buffer,
    pub(super) key: Key,
    pub(super) accepted_at: Tick,
}

/// Each writer of an output has a clone of this.
#[derive(Clone)]
pub(crate) struct WriterContext {
    plan: Arc<OutputPlan>,
    state: Arc<OutputState>,
    mailbox: Mailbox,
    health: Arc<Mutex<Health>>,
}

impl WriterContext {
    pub(crate) fn new(plan: Arc<OutputPlan>, state: Arc<OutputState>, mailbox: Mailbox) -> Self {
        let health = Health {
            destinations: HashMap::new(),
            has_destinations: plan.needs.has_destinations,
            max_request_bytes: plan.needs.max_request_bytes,
            failing_writers: 0,
            last_rejection_notice: None,
            last_reshaping_notice: None,
        };
        Self { plan, state, mailbox, health: Arc::new(Mutex::new(health)) }
    }

    pub(crate) fn plan(&self) -> &OutputPlan {
        &self.plan
    }

    pub(crate) fn state(&self) -> &Arc<OutputState> {
        &self.state
    }

    pub(super) fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    pub(crate) fn splitter(&self) -> &dyn Splitter {
        self.plan.kind.splitter().expect("an output whose verdicts are about single records has a splitter")
    }

    pub(super) fn health(&self) -> MutexGuard<'_, Health> {
        lock(&self.health)
    }

    /// One more writer holds records back. The first makes the output fail.
    pub(super) fn add_failing_writer(&self, reason: &Reason) {
        let mut health = self.health();
        health.failing_writers += 1;
        if !self.state.counters.failing.swap(true, Relaxed) {
            // Requests to a listener may be waiting for this output.
            self.mailbox.wake();
            let (output, reason) = (self.state.name.clone(), reason.to_string());
            self.state.notifier.tell(Notice::OutputFailing { output, reason });
        }
    }

    pub(super) fn remove_failing_writer(&self) {
        let mut health = self.health();
        health.failing_writers -= 1;
        if health.failing_writers == 0 {
            self.state.counters.failing.store(false, Relaxed);
            self.state.notifier.tell(Notice::OutputRecovered { output: self.state.name.clone() });
        }
    }

    pub(super) fn note_error(&self, reason: &Reason) {
        *lock(&self.state.counters.last_error) = Some(reason.summary.clone());
    }

    pub(super) fn report_reshaped(&self, records: usize, reason: &Reason, now: Tick) {
        self.state.counters.reshaped.add(records as u64);
        if claim_notice(&mut self.health().last_reshaping_notice, now) {
            let (output, records) = (self.state.name.clone(), records as u64);
            self.state.notifier.tell(Notice::Reshaped { output, records, reason: reason.to_string() });
        }
    }

    /// With no records, this is a warning from the destination.
    pub(super) fn report_rejected(&self, records: usize, reason: &Reason, kept_in: Option<PathBuf>, now: Tick) {
        self.note_error(reason);
        if claim_notice(&mut self.health().last_rejection_notice, now) {
            let (output, reason) = (self.state.name.clone(), reason.to_string());
            self.state.notifier.tell(match records as u64 {
                0 => Notice::OutputWarning { output, reason },
                records => Notice::Rejected { output, records, reason, kept_in },
            });
        }
    }
}

/// Whether the last notice of its kind is long enough ago for another, which then counts as the last.
fn claim_notice(last_notice: &mut Option<Tick>, now: Tick) -> bool {
    let is_due = last_notice.is_none_or(|last| now >= last + NOTICE_INTERVAL);
    if is_due {
        *last_notice = Some(now);
    }
    is_due
}

//! The [`Window`] of one output, as its threads share it.

use super::window::{Load, USUAL_IN_FLIGHT, Window};
use crate::base::clock::Clock;
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::output::verdict::{Halt, Item, Verdict};
use crate::runtime::plan::output::WindowLimits;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// A writer that waits for a slot looks this often whether its output was abandoned.
const ORDERS_POLL: Duration = Duration::from_millis(100);

pub(crate) struct Flow {
    output: Arc<OutputState>,
    window: Mutex<Window>,
    has_room: Condvar,
    /// How far the output reads ahead of a server that is near.
    usual_read_ahead: usize,
    /// How many writer threads there are. More are started as the window comes to need them.
    writers: AtomicUsize,
}

/// How payloads are to be filled for now.
#[derive(Clone, Copy)]
pub(crate) struct Filling {
    pub(crate) full_bytes: usize,
    pub(crate) extra_linger: i64,
}

impl Flow {
    pub(crate) fn new(output: Arc<OutputState>, limits: WindowLimits, usual_read_ahead: usize) -> Self {
        let writers = limits.most_in_flight.min(USUAL_IN_FLIGHT).into();
        Self { output, window: Mutex::new(Window::new(limits)), has_room: Condvar::new(), usual_read_ahead, writers }
    }

    pub(crate) fn writers(&self) -> usize {
        self.writers.load(Relaxed)
    }

    /// Gives the number of a further writer to start, if half of them are busy and the window has room for more.
    pub(super) fn claim_writer(&self) -> Option<usize> {
        let window = lock(&self.window);
        let writers = self.writers();
        (writers < window.requests() && window.in_flight() >= writers / 2).then(|| self.writers.fetch_add(1, Relaxed))
    }

    pub(crate) fn filling(&self) -> Filling {
        let window = lock(&self.window);
        // The payloads that are in flight must fit in the output's memory, with some that are being made.
        let affordable = self.output.pool.allowance() / (window.requests().min(self.writers()) + 2);
        Filling { full_bytes: window.request_bytes().min(affordable), extra_linger: window.extra_linger() }
    }

    /// Waits until another request may be in flight, and then has `send` make it.
    pub(super) fn send(&self, clock: Clock, send: impl FnOnce() -> Verdict) -> Verdict {
        let mut window = lock(&self.window);
        let slot = loop {
            match window.begin() {
                Some(slot) => break slot,
                None if self.output.orders.is_abandoned() => return Verdict::Halt(Halt::Abandoned),
                None => {
                    window = self.has_room.wait_timeout(window, ORDERS_POLL).unwrap_or_else(PoisonError::into_inner).0
                }
            }
        };
        let was_alone = window.in_flight() == 1;
        drop(window);
        let began = clock.tick();
        let verdict = send();
        let mut window = lock(&self.window);
        window.end(slot, load(&verdict), clock.tick() - began);
        self.output.pool.set_read_ahead(self.usual_read_ahead.saturating_add(window.extra_read_ahead()));
        self.has_room.notify_all();
        match verdict {
            // Fewer requests at once may be all that it takes, so this is no reason yet to make them smaller.
            Verdict::Throttled { reason, after } if !was_alone || window.in_flight() > 0 => {
                Verdict::Retry { reason, after }
            }
            verdict => verdict,
        }
    }
}

fn load(verdict: &Verdict) -> Load {
    match verdict {
        Verdict::Itemised(items) if items.iter().any(|item| matches!(item, Item::Retry(_))) => Load::PushedBack,
        Verdict::Delivered | Verdict::PartlyRejected { .. } | Verdict::Itemised(_) => Load::Coped,
        Verdict::Retry { .. } | Verdict::Throttled { .. } => Load::PushedBack,
        Verdict::TooLarge { .. } | Verdict::Refused { .. } | Verdict::Halt(_) => Load::Unknown,
    }
}

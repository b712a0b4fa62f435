//! How the watcher tells an output's writers to hurry or to stop.

use super::sync::lock;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// While a run is stopping, a writer waits no longer than this between tries.
const HURRIED_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct WriterOrders {
    current: Mutex<Order>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Order {
    pace: RetryPace,
    /// How long to keep trying one request. With none, a writer tries for ever.
    patience: Option<Duration>,
}

/// It only moves down this list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum RetryPace {
    #[default]
    Usual,
    /// The run is stopping, so the waits between tries are short.
    Hurried,
    /// The writers drop what they hold, and acknowledge nothing more.
    Abandoned,
}

impl WriterOrders {
    fn change(&self, change: impl FnOnce(&mut Order)) {
        change(&mut lock(&self.current));
        self.changed.notify_all();
    }

    /// How long to keep trying one request. With none, a writer tries for ever.
    pub(crate) fn patience(&self) -> Option<Duration> {
        lock(&self.current).patience
    }

    pub(crate) fn limit_patience(&self, patience: Duration) {
        self.change(|order| order.patience = Some(patience));
    }

    pub(crate) fn hurry(&self, patience: Option<Duration>) {
        self.change(|order| *order = Order { pace: order.pace.max(RetryPace::Hurried), patience });
    }

    pub(crate) fn is_hurried(&self) -> bool {
        lock(&self.current).pace >= RetryPace::Hurried
    }

    pub(crate) fn abandon(&self) {
        self.change(|order| order.pace = RetryPace::Abandoned);
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        lock(&self.current).pace == RetryPace::Abandoned
    }

    /// Sleeps for `delay`, or for less if the run is stopping. Any new order ends the sleep.
    pub(crate) fn sleep(&self, delay: Duration) {
        let order = lock(&self.current);
        let before = *order;
        let delay = match before.pace {
            RetryPace::Usual => delay,
            RetryPace::Hurried => delay.min(HURRIED_DELAY),
            RetryPace::Abandoned => return,
        };
        drop(self.changed.wait_timeout_while(order, delay, |order| *order == before));
    }
}

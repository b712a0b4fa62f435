//! How the watcher tells an output's writers to hurry or to stop.

use crate::counters::lock;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// While a run is stopping, a writer waits no longer than this between tries.
const HURRIED_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Control {
    orders: Mutex<Orders>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Orders {
    patience: Option<Duration>,
    hurried: bool,
    abandoned: bool,
}

impl Control {
    fn orders(&self) -> MutexGuard<'_, Orders> {
        lock(&self.orders)
    }

    fn order(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders());
        self.changed.notify_all();
    }

    /// How long to keep trying one request. `None` for ever.
    pub(crate) fn patience(&self) -> Option<Duration> {
        self.orders().patience
    }

    pub(crate) fn limit_patience(&self, patience: Duration) {
        self.order(|orders| orders.patience = Some(patience));
    }

    pub(crate) fn hurry(&self, patience: Option<Duration>) {
        self.order(|orders| (orders.hurried, orders.patience) = (true, patience));
    }

    pub(crate) fn is_hurried(&self) -> bool {
        self.orders().hurried
    }

    pub(crate) fn abandon(&self) {
        self.order(|orders| orders.abandoned = true);
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.orders().abandoned
    }

    /// Any new order ends the sleep.
    pub(crate) fn sleep(&self, delay: Duration) {
        let orders = self.orders();
        let (before, delay) = (*orders, if orders.hurried { delay.min(HURRIED_DELAY) } else { delay });
        drop(self.changed.wait_timeout_while(orders, delay, |orders| *orders == before && !orders.abandoned));
    }
}

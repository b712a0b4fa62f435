//! Keeps lograil's own messages from flooding a log, and says how many it left out.

use crate::threads::spawn;
use lograil_engine::Notice;
use std::collections::HashMap;
use std::mem::Discriminant;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The limit is for each kind of notice on its own.
const MESSAGES_PER_PERIOD: usize = 20;
const PERIOD: Duration = Duration::from_secs(10);

type Kind = Discriminant<Notice>;

struct Period {
    start: Instant,
    count: usize,
    last_left_out: Option<String>,
}

pub(crate) struct Throttle<Speaker> {
    periods: Mutex<HashMap<Kind, Period>>,
    speak: Speaker,
}

impl<Speaker: Fn(&str) + Send + Sync + 'static> Throttle<Speaker> {
    pub(crate) fn new(speak: Speaker) -> Arc<Self> {
        Arc::new(Self { periods: Mutex::default(), speak })
    }

    fn periods(&self) -> MutexGuard<'_, HashMap<Kind, Period>> {
        self.periods.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn tell(self: &Arc<Self>, notice: &Notice) {
        let (kind, message) = (std::mem::discriminant(notice), crate::messages::notice(notice));
        let mut periods = self.periods();
        periods.retain(|_, period| period.last_left_out.is_some() || period.start.elapsed() < PERIOD);
        let period =
            periods.entry(kind).or_insert_with(|| Period { start: Instant::now(), count: 0, last_left_out: None });
        period.count += 1;
        if period.count <= MESSAGES_PER_PERIOD {
            (self.speak)(&message);
        } else if period.last_left_out.replace(message).is_none() {
            let (throttle, rest) = (self.clone(), PERIOD.saturating_sub(period.start.elapsed()));
            // With no thread to be had, they are summed up at the end.
            let _ = spawn("throttle", move || {
                std::thread::sleep(rest);
                throttle.periods().remove(&kind).into_iter().for_each(|period| throttle.sum_up(period));
            });
        }
    }

    pub(crate) fn flush(&self) {
        self.periods().drain().for_each(|(_, period)| self.sum_up(period));
    }

    fn sum_up(&self, period: Period) {
        if let Some(last) = period.last_left_out {
            (self.speak)(&format!(
                "left out {} messages like this last one: {last}",
                period.count - MESSAGES_PER_PERIOD
            ));
        }
    }
}

//! The times that one stream has been sent, and how to keep its entries apart.
//!
//! Loki drops an entry that repeats another's time and line, and keeps no order among equal times. So an entry whose
//! time was used before goes some nanoseconds later: `0s 1s 0s 0s` becomes `0s 1s 0s+1ns 0s+2ns`.

use crate::base::clock::{MILLISECOND, SECOND};
use std::collections::VecDeque;

/// Logs are seldom further out of order than this many different times.
const REMEMBERED_TIMES: usize = 64;
/// How far past the first time of a resumed stream the times of an earlier run may reach.
const RESUME_OVERLAP: i64 = 2 * SECOND;

pub(super) struct Timeline {
    /// The latest times, in order, each with the shift of the last entry that had it.
    recent: VecDeque<(i64, i64)>,
    /// A shift that no entry with a forgotten time has had.
    unused_shift: i64,
    /// Times up to here may have been used by an earlier run, with shifts that are not known.
    resumed_until: i64,
    /// The newest time that Loki is expected to have taken.
    pub(super) newest: i64,
}

impl Timeline {
    /// `resumed_at` is the stream's first time, if an earlier run may have sent the lines before it.
    pub(super) fn new(resumed_at: Option<i64>) -> Self {
        let resumed_until = resumed_at.map_or(i64::MIN, |time| time.saturating_add(RESUME_OVERLAP));
        Self { recent: VecDeque::new(), unused_shift: 1, resumed_until, newest: i64::MIN }
    }

    /// How many nanoseconds to add to the next entry's time. That is less than a millisecond, unless more than a
    /// million entries share a time.
    #[inline]
    pub(super) fn shift(&mut self, time: i64) -> i64 {
        let place = match self.recent.back() {
            Some(&(latest, _)) if time == latest => Ok(self.recent.len() - 1),
            Some(&(latest, _)) if time < latest => self.recent.binary_search_by_key(&time, |&(time, _)| time),
            _ => Err(self.recent.len()),
        };
        match place {
            Ok(place) => {
                self.recent[place].1 += 1;
                self.recent[place].1
            }
            Err(0) if self.recent.len() == REMEMBERED_TIMES => {
                let shift = self.unused_shift;
                self.unused_shift = (shift + 1) % MILLISECOND;
                shift
            }
            Err(place) => {
                // Finer times don't repeat, and a shift this large would change their order.
                let may_be_used = time <= self.resumed_until && time % MILLISECOND == 0;
                let shift = if may_be_used { fastrand::i64(MILLISECOND / 10..MILLISECOND * 9 / 10) } else { 0 };
                self.remember(place, time, shift);
                shift
            }
        }
    }

    #[inline]
    fn remember(&mut self, mut place: usize, time: i64, shift: i64) {
        if self.recent.len() == REMEMBERED_TIMES
            && let Some((_, forgotten)) = self.recent.pop_front()
        {
            self.unused_shift = self.unused_shift.max(forgotten + 1);
            place -= 1;
        }
        if place == self.recent.len() {
            self.recent.push_back((time, shift))
        } else {
            self.recent.insert(place, (time, shift))
        }
    }
}

#[test]
fn no_time_is_given_twice_however_the_entries_are_ordered() {
    let mut random = fastrand::Rng::with_seed(1);
    for disorder in [1, 10, 1000] {
        let (mut timeline, mut given) = (Timeline::new(None), std::collections::HashSet::new());
        for step in 0..20_000 {
            let time = (step / 20 + random.i64(0..disorder)) * MILLISECOND;
            let shift = timeline.shift(time);
            assert!(shift < MILLISECOND && given.insert(time + shift), "step {step} at disorder {disorder}");
        }
    }
}

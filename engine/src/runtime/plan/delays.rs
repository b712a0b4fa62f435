//! Dividing an output's longest delay between the steps that gain by waiting.
//!
//! Reading a file and making a request each cost about the same for one line as for ten. So under load, lines wait in
//! their files for most of the time. They are then read in one round, whose jobs have the rest to fill one request.

use super::Plan;
use crate::base::clock::{MILLISECOND, nanoseconds};
use crate::base::error::Error;
use crate::config::Output;
use crate::output::kind::{Batching, Needs, OutputRole};
use std::time::Duration;

const USUAL_DELAY: Duration = Duration::from_millis(100);
/// A stop, and a sender that waits for room, may wait this long too.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// Even the first line of a burst waits this long for a request to a server, since the others are close behind.
const NETWORK_LINGER: i64 = 2 * MILLISECOND;
/// A file that is made and deleted within this time could be missed.
const LONGEST_EVENT_PAUSE: i64 = 10 * MILLISECOND;

#[derive(Clone, Copy)]
pub(crate) struct Delays {
    /// A record is taken to follow a silence if none has come for this long.
    pub(crate) longest: i64,
    /// How long it is at least between two readings of file events, and between two looks at the files that have grown.
    pub(crate) event_pause: i64,
    pub(crate) reading_pause: i64,
    /// How long a payload waits to be filled after a silence, and otherwise.
    pub(crate) first_linger: i64,
    pub(crate) linger: i64,
}

impl Delays {
    pub(super) fn new(plan: &Plan, output: &Output, needs: &Needs) -> Result<Self, Error> {
        let usual = if needs.role == OutputRole::Shows { Duration::ZERO } else { USUAL_DELAY };
        let longest = output.max_delay.unwrap_or(usual);
        if longest > LONGEST_DELAY {
            return Err(Error::invalid("max_delay", "must be at most 5s"));
        }
        let longest = nanoseconds(longest);
        let share = |percent: i64| longest / 100 * percent;
        let first_linger = if needs.batching == Batching::Network { NETWORK_LINGER.min(longest) } else { 0 };
        let linger = match plan.is_live {
            false => 0,
            true if plan.patterns.is_empty() => share(90),
            true => share(12),
        };
        Ok(Self {
            longest,
            event_pause: share(10).min(LONGEST_EVENT_PAUSE).max(first_linger),
            reading_pause: share(78),
            first_linger,
            linger: linger.max(first_linger),
        })
    }
}

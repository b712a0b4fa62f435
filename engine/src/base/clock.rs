//! Time as the state machines get it: as an argument.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub(crate) use lograil_kernel::time::SECOND;
pub(crate) const MILLISECOND: i64 = SECOND / 1000;

/// Nanoseconds on a clock that never jumps. Timers use this.
pub(crate) type Tick = i64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) tick: Tick,
    /// Nanoseconds since the Unix epoch.
    pub(crate) wall: i64,
}

/// The real clock of one run. Only threads hold one: state machines are given what it shows.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    started: Instant,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { started: Instant::now() }
    }

    pub(crate) fn tick(self) -> Tick {
        nanoseconds(self.started.elapsed())
    }

    pub(crate) fn now(self) -> Now {
        Now { tick: self.tick(), wall: unix_nanoseconds(SystemTime::now()) }
    }

    /// How long it is until `deadline`, or zero if that has passed.
    pub(crate) fn until(self, deadline: Tick) -> Duration {
        elapsed(self.tick(), deadline)
    }
}

impl Now {
    /// The tick at which the wall clock showed `wall`, or now if it has not yet.
    pub(crate) fn tick_at(self, wall: i64) -> Tick {
        self.tick.saturating_sub(self.wall.saturating_sub(wall).max(0))
    }
}

pub(crate) fn nanoseconds(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

pub(crate) fn unix_nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -nanoseconds(before.duration()), nanoseconds)
}

/// The earlier of two deadlines.
pub(crate) fn earliest(one: Option<Tick>, other: Option<Tick>) -> Option<Tick> {
    one.into_iter().chain(other).min()
}

/// The time from one tick to another, or zero if the second is the earlier.
pub(crate) fn elapsed(from: Tick, to: Tick) -> Duration {
    Duration::from_nanos(to.saturating_sub(from).max(0) as u64)
}

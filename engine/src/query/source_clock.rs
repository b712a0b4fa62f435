//! What time it is by a source's own clock, which may be fast, slow, in another zone, or that of a replay.

use crate::base::clock::{Now, SECOND, Tick};
use crate::record::times::LARGEST_ZONE_OFFSET;

/// A pipe's pace is judged once in each such period.
const PERIOD: i64 = SECOND;
/// A pipe whose times move this much more or less than the machine's clock in a period is replaying a log.
const JUMP: i64 = 2 * SECOND;
/// With fewer records in a period, a jump may only show that senders with different clocks take turns.
const RECORDS_OF_A_REPLAY: usize = 1000;

/// What a batch shows of its source's clock.
#[derive(Clone, Copy)]
pub(super) struct BatchTimes {
    pub(super) records: usize,
    pub(super) earliest: i64,
    /// The time of the last record. The latest would let one line from the future move the clock for good.
    pub(super) last: i64,
    /// When the source was last written to, by the machine's clock.
    pub(super) written: i64,
    pub(super) is_piped: bool,
}

#[derive(Default)]
pub(super) struct SourceClock {
    /// The time of its last record.
    pub(super) last: i64,
    written: i64,
    heard: Tick,
    /// Only a pipe has this. A file tells by its size whether more is waiting.
    pace: Option<Pace>,
}

struct Pace {
    period_start: Tick,
    records: usize,
    /// The latest time in this period, and in the one before it.
    latest: i64,
    latest_before: i64,
    /// When it last looked like a replay, as it does until it has shown otherwise.
    last_jump: Tick,
}

impl SourceClock {
    pub(super) fn advance(&mut self, sighting: BatchTimes, now: Now) {
        (self.last, self.written, self.heard) = (sighting.last, sighting.written, now.tick);
        if !sighting.is_piped {
            return;
        }
        let pace = self.pace.get_or_insert(Pace {
            period_start: now.tick,
            records: 0,
            latest: i64::MIN,
            latest_before: sighting.earliest,
            last_jump: now.tick,
        });
        (pace.records, pace.latest) = (pace.records + sighting.records, pace.latest.max(sighting.last));
        let elapsed = now.tick - pace.period_start;
        if elapsed >= PERIOD {
            let has_jumped = pace.latest.saturating_sub(pace.latest_before).abs_diff(elapsed) > JUMP as u64;
            let is_old = now.wall.saturating_sub(pace.latest) > LARGEST_ZONE_OFFSET;
            let is_replay = has_jumped && (is_old || pace.records >= RECORDS_OF_A_REPLAY);
            let last_jump = if is_replay { now.tick } else { pace.last_jump };
            *pace =
                Pace { period_start: now.tick, records: 0, latest: i64::MIN, latest_before: pace.latest, last_jump };
        }
    }

    /// The clock runs on from the last record.
    pub(super) fn time(&self, now: Now) -> i64 {
        self.last.saturating_add(now.wall.saturating_sub(self.written).max(0))
    }

    pub(super) fn is_idle(&self, silence: i64, now: Now) -> bool {
        now.tick - self.heard >= silence
    }

    /// Whether its last record can have been written at the time that it gives, in some zone.
    pub(super) fn is_live(&self) -> bool {
        self.written.saturating_sub(self.last) <= LARGEST_ZONE_OFFSET
    }

    /// A replay may go back in time at any moment, as `cat a.log b.log` does, and is likely to end.
    pub(super) fn is_replaying(&self, silence: i64, now: Now) -> bool {
        let has_jumped_lately = |pace: &Pace| now.tick - pace.last_jump < silence.saturating_add(PERIOD);
        !self.is_idle(silence, now) && self.pace.as_ref().is_some_and(has_jumped_lately)
    }
}

//! The time that a source's lines take when they have none of their own.

use super::times::LARGEST_ZONE_OFFSET;
use crate::base::clock::{MILLISECOND, SECOND};

/// Lines that are written this soon after another may be the rest of its record, as a stack trace is.
const SAME_BURST: i64 = 500 * MILLISECOND;
/// A time that is older than this says nothing of a line that is written now.
const STALE_AFTER: i64 = 60 * SECOND;

/// When a chunk's bytes came to their file.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    /// The file's modification time.
    pub(crate) written: i64,
    /// They were not there when the chunk before them was read, so `written` is close to when they were written.
    pub(crate) is_appended: bool,
    pub(crate) starts_a_file: bool,
    pub(crate) ends_the_file: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Inheritance {
    /// What the next line takes if it has no time.
    time: Option<i64>,
    /// The last time that a line had of its own, and when its file had last been written to then.
    last_own: Option<(i64, i64)>,
    /// How far the log's clock is behind the machine's, as appended lines have shown. A line with no time is dated by
    /// the log's clock, or it would stand hours ahead of the lines that follow it.
    lag: i64,
}

impl Inheritance {
    /// The time for a chunk's first lines, up to the first that has its own. That is the time of the line before them.
    /// If there is none, or it is stale, it is `next_time`, that of the line after them; and else when they were written.
    pub(crate) fn before_chunk(&mut self, arrival: Arrival, next_time: impl FnOnce() -> Option<i64>) -> Option<i64> {
        let log_clock = arrival.written.saturating_sub(self.lag);
        let is_stale = arrival.is_appended
            && self.last_own.is_some_and(|(time, written)| {
                arrival.written.saturating_sub(written) >= SAME_BURST && log_clock.saturating_sub(time) > STALE_AFTER
            });
        if is_stale || arrival.starts_a_file || self.time.is_none() {
            self.time = next_time().or(is_stale.then_some(log_clock)).or(self.time);
        }
        self.time
    }

    /// Takes the last time that a line of the chunk has of its own.
    pub(crate) fn after_chunk(&mut self, arrival: Arrival, last_time: Option<i64>) {
        let Some(time) = last_time else { return };
        (self.time, self.last_own) = (Some(time), Some((time, arrival.written)));
        if arrival.is_appended && arrival.ends_the_file {
            let lag = arrival.written.saturating_sub(time);
            self.lag = if lag.saturating_abs() <= LARGEST_ZONE_OFFSET { lag } else { 0 };
        }
    }
}

#[test]
fn an_appended_line_is_dated_by_the_clock_of_its_log() {
    const HOUR: i64 = 3600 * SECOND;
    let appended = |written| Arrival { written, is_appended: true, starts_a_file: false, ends_the_file: true };
    let mut inheritance = Inheritance::default();
    inheritance.after_chunk(appended(100 * HOUR), Some(95 * HOUR));
    assert_eq!(inheritance.before_chunk(appended(100 * HOUR + 5 * SECOND), || None), Some(95 * HOUR));
    assert_eq!(inheritance.before_chunk(appended(102 * HOUR), || None), Some(97 * HOUR));
    assert_eq!(inheritance.before_chunk(appended(103 * HOUR), || Some(7)), Some(7));
}

//! Timing a pipeline's calls to the file system, to tell when that hangs: a state machine that is given the time.

use crate::base::clock::{MILLISECOND, SECOND, Tick};
use crate::base::notice::{Notice, Notifier};
use crate::input::files::calls::Calls;

/// A call that takes this long hangs, and its pipeline must keep out of the way of the others.
const HANGS_AFTER: i64 = 500 * MILLISECOND;
/// A busy disk may take as long as that, so only a longer wait is worth a notice.
const REPORTED_AFTER: i64 = 2 * SECOND;
const CHECK_INTERVAL: i64 = 250 * MILLISECOND;
/// Just after a hang is found, scanners go on taking the jobs that were queued before, and each must be relieved.
const RELIEF_INTERVAL: i64 = 20 * MILLISECOND;

#[derive(Default)]
pub(super) struct HangWatch {
    check_at: Option<Tick>,
    hangs: bool,
    is_reported: bool,
}

impl HangWatch {
    pub(super) fn deadline(&self) -> Option<Tick> {
        self.check_at
    }

    pub(super) fn hangs(&self) -> bool {
        self.hangs
    }

    /// Looks at the calls, if that is due. Tells whether it did.
    pub(super) fn check(&mut self, calls: &Calls, pipeline: &str, notifier: &Notifier, now: Tick) -> bool {
        if self.check_at.is_none() && calls.need_timing() {
            self.check_at = Some(now + CHECK_INTERVAL);
        }
        if self.check_at.is_none_or(|due| now < due) {
            return false;
        }
        let oldest = calls.oldest();
        let took = oldest.as_ref().map_or(0, |call| now - call.since);
        let interval = if (HANGS_AFTER..REPORTED_AFTER).contains(&took) { RELIEF_INTERVAL } else { CHECK_INTERVAL };
        self.check_at = oldest.as_ref().map(|_| now + interval);
        self.hangs = took >= HANGS_AFTER;
        let pipeline = || pipeline.to_owned();
        match oldest {
            Some(call) if took >= REPORTED_AFTER && !std::mem::replace(&mut self.is_reported, true) => {
                let (path, seconds) = (call.path.to_path_buf(), (took / SECOND) as u64);
                notifier.tell(Notice::FileSystemHangs { pipeline: pipeline(), path, seconds });
            }
            _ if !self.hangs && std::mem::take(&mut self.is_reported) => {
                notifier.tell(Notice::FileSystemAnswers { pipeline: pipeline() });
            }
            _ => {}
        }
        true
    }
}

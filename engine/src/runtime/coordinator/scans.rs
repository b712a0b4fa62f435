//! When a pipeline looks at its directories, and what follows from a look.

use super::Coordinator;
use crate::base::clock::{MILLISECOND, Now, SECOND, Tick, earliest, nanoseconds};
use crate::base::notice::Notice;
use crate::config::Settings;
use crate::input::files::events::FileEvent;
use crate::runtime::plan::Plan;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

const POLL_INTERVAL: i64 = 200 * MILLISECOND;
const RESCAN_INTERVAL: i64 = 5 * SECOND;

pub(super) struct Scans {
    /// There are no file events to wait for.
    is_polling: bool,
    /// When the last scan was. There has been none while this is `None`.
    last: Option<Tick>,
    /// How long it took. Scans keep well apart when they are slow.
    cost: i64,
}

impl Scans {
    pub(super) fn new(plan: &Plan) -> Self {
        Self { is_polling: plan.poll, last: None, cost: 0 }
    }

    pub(super) fn has_scanned(&self) -> bool {
        self.last.is_some()
    }

    pub(super) fn last(&self) -> Tick {
        self.last.unwrap_or(Tick::MIN)
    }

    /// How long after one scan the next may come at the earliest.
    pub(super) fn pause(&self) -> i64 {
        3 * self.cost
    }

    fn interval(&self, settings: &Settings) -> i64 {
        if self.is_polling {
            return POLL_INTERVAL;
        }
        settings.rescan_interval.map_or((2000 * self.cost).clamp(RESCAN_INTERVAL, 12 * RESCAN_INTERVAL), nanoseconds)
    }
}

impl Coordinator {
    pub(in crate::runtime) fn is_scan_due(&self, now: Now) -> bool {
        self.scan_deadline().is_some_and(|due| due <= now.tick)
    }

    pub(super) fn scan_deadline(&self) -> Option<Tick> {
        let (last, is_regular) = (self.scans.last(), !self.is_ending() && self.tracker.has_patterns());
        let regular = is_regular.then(|| last.saturating_add(self.scans.interval(&self.plan.settings)));
        let requested = self.tracker.scan_due().filter(|_| !self.has_read_everything());
        let due = earliest(earliest(requested, regular), self.search_deadline())?;
        Some(if self.scans.has_scanned() { due.max(last.saturating_add(self.scans.pause())) } else { Tick::MIN })
    }

    pub(in crate::runtime) fn scan(&mut self, now: Now) {
        self.tracker.scan(now);
        self.sync_lanes();
        let open_outputs = || self.outputs.iter().filter(|lanes| !lanes.is_closed());
        self.tracker.age(now, self.search_deadline(), |generation| {
            open_outputs().filter_map(|lanes| lanes.lane(generation.source)?.undelivered(generation)).max()
        });
        // Losses are reported before anything is forgotten.
        self.sync_lanes();
        self.tracker.forget(now, |source, generation| {
            self.outputs.iter().filter_map(|lanes| lanes.lane(source)).any(|lane| lane.is_busy(generation))
        });
        if self.scans.last.replace(now.tick).is_none() {
            let matched = self.tracker.all_generations().filter(|generation| generation.matched);
            let bytes: Option<u64> = matched.map(|generation| generation.length).sum();
            self.live.backlog.get_or_init(|| bytes.filter(|_| !self.has_open_pipes()).unwrap_or(0));
            if self.has_no_source() {
                self.finish();
            }
        }
    }

    pub(in crate::runtime) fn set_scan_cost(&mut self, cost: i64) {
        self.scans.cost = cost;
    }

    /// The directories whose file events it wants, as of the last scan.
    pub(in crate::runtime) fn directories_to_watch(&self) -> Option<&BTreeSet<PathBuf>> {
        (self.plan.follow && !self.plan.poll && self.tracker.has_patterns()).then(|| self.tracker.directories())
    }

    /// Takes the result of [`Host::watch_directories`](crate::runtime::host::Host::watch_directories).
    pub(in crate::runtime) fn handle_watch_result(&mut self, has_new_watch: io::Result<bool>, now: Now) {
        match has_new_watch {
            Ok(true) => self.handle_file_event(&FileEvent::LookEverywhere, now),
            Err(error) if !self.scans.is_polling => {
                self.scans.is_polling = true;
                self.notifier.tell(Notice::Polling { error });
            }
            Ok(false) | Err(_) => {}
        }
    }
}

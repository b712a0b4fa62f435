//! The work of a tracker's thread: requests and file events go in, and news comes out.

use super::Tracker;
use super::audit::{Audit, AuditPace, Coverage};
use super::scope::Changes;
use crate::base::clock::{Now, Tick, earliest};
use crate::input::files::directories::Directories;
use crate::input::files::discover::Survey;
use crate::input::files::events::FileEvent;
use crate::input::files::news::{TrackerNews, TrackerRequest, TrackerStatus};
use crate::input::files::paths::members_below;
use crossbeam_channel::{Receiver, Select, TryRecvError};
use hashbrown::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// The first scan goes in batches of at least this many paths, so that it takes little memory besides what it keeps.
const SMALLEST_BATCH: usize = 4096;
/// A large directory that is not watched is listed for each batch.
const MOST_BATCHES: usize = 24;

/// A stored source that no input covers: its path, and the paths of its files.
pub(crate) type DormantFiles = (Arc<Path>, Vec<Arc<Path>>);

/// What a tracker's thread starts from.
pub(crate) struct TrackerStart {
    pub(crate) tracker: Tracker,
    pub(crate) dormant: Vec<DormantFiles>,
    pub(crate) requests: Receiver<TrackerRequest>,
    pub(crate) tell: Box<dyn Fn(TrackerNews) + Send>,
}

pub(crate) struct TrackerTask {
    start: TrackerStart,
    directories: Directories,
    /// There are none if the files are not followed, or no longer.
    audits: Vec<Audit>,
    /// File events are heeded only while this holds.
    is_following: bool,
    /// The files that were written to since the last look, and the time at which the pause after that is over.
    modified: HashSet<OsString>,
    next_reading: Tick,
    answered: u64,
    told: TrackerStatus,
}

impl TrackerTask {
    pub(crate) fn new(start: TrackerStart, directories: Directories) -> Self {
        let is_following = start.tracker.plan.follow;
        Self {
            start,
            directories,
            audits: Vec::new(),
            is_following,
            modified: HashSet::new(),
            next_reading: Tick::MIN,
            answered: 0,
            told: TrackerStatus::default(),
        }
    }

    /// Waits until a request comes or the coordinator is gone, for `timeout` at most.
    pub(crate) fn await_request(&self, timeout: Duration) {
        let mut select = Select::new();
        select.recv(&self.start.requests);
        let _ = select.ready_timeout(timeout);
    }

    #[cfg(test)]
    pub(crate) fn has_requests(&self) -> bool {
        !self.start.requests.is_empty()
    }

    /// When [`Self::step`] will next have something to do, unless a request or a file event comes first.
    pub(crate) fn deadline(&self) -> Option<Tick> {
        let tracker = &self.start.tracker;
        if !tracker.has_scanned || self.directories.has_pending_events() {
            return Some(Tick::MIN);
        }
        let audits = self.audits.iter().map(|audit| audit.due(&self.directories));
        audits.chain([tracker.scan_due(), tracker.aging.deadline(), self.reading_due()]).fold(None, earliest)
    }

    /// When the files that have grown are to be looked at, if there are any.
    pub(crate) fn reading_due(&self) -> Option<Tick> {
        (!self.modified.is_empty()).then_some(self.next_reading)
    }

    /// Does all that is due. Tells whether the coordinator is still there.
    pub(crate) fn step(&mut self, clock: &dyn Fn() -> Now) -> bool {
        if !self.start.tracker.has_scanned {
            self.scan_first(clock);
        }
        let now = clock();
        self.start.tracker.forget(now);
        // A request is answered with all the events that came before it, so the requests are taken first.
        loop {
            match self.start.requests.try_recv() {
                Ok(request) => self.handle_request(request, clock()),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return false,
            }
        }
        let now = clock();
        self.handle_events(now);
        let (tracker, directories) = (&mut self.start.tracker, &mut self.directories);
        let is_aging = tracker.aging.is_due(now.tick);
        if is_aging {
            tracker.look_after_nameless(now);
        }
        tracker.scan_what_is_due(directories, now);
        if is_aging {
            tracker.age(now);
        }
        self.tell(now.tick);
        self.audit(clock);
        let tracker = &self.start.tracker;
        self.directories.prune(|path| tracker.by_path.contains_key(path), now.tick);
        true
    }

    fn audit(&mut self, clock: &dyn Fn() -> Now) {
        for index in 0..self.audits.len() {
            let (audit, now) = (&mut self.audits[index], clock());
            if audit.due(&self.directories).is_some_and(|due| due <= now.tick) {
                self.start.tracker.audit_slice(audit, &mut self.directories, now);
                self.start.tracker.scan_what_is_due(&mut self.directories, now);
                let ended = clock().tick;
                audit.rest(ended - now.tick, ended);
                self.tell(ended);
            }
        }
    }

    fn handle_request(&mut self, request: TrackerRequest, now: Now) {
        let tracker = &mut self.start.tracker;
        self.answered += 1;
        // Whoever waits for an answer takes it to cover every write so far.
        if !matches!(request, TrackerRequest::Delivered(..) | TrackerRequest::Estimate(..)) {
            self.next_reading = Tick::MIN;
        }
        match request {
            TrackerRequest::Refresh(id) => tracker.refresh_or_seek(id, now),
            TrackerRequest::ReadFailed(id, error) => tracker.read_failed(id, error, now),
            TrackerRequest::Estimate(id, length) => tracker.note_estimate(id, length),
            TrackerRequest::TextEnded { generation, checksums, length, damage } => {
                tracker.text_ended(generation, checksums, length, damage, now)
            }
            TrackerRequest::Delivered(id, offset) => tracker.aging.note_delivery(id, offset),
            TrackerRequest::GiveUpAt(deadline) => tracker.aging.give_up_at(deadline),
            TrackerRequest::LastLook => {
                self.handle_events(now);
                self.start.tracker.audit_everything(&mut self.directories, now);
                self.is_following = false;
                self.audits.clear();
            }
        }
    }

    fn handle_events(&mut self, now: Now) {
        let tracker = &mut self.start.tracker;
        for event in self.directories.take_events(now.tick).into_iter().filter(|_| self.is_following) {
            match event {
                FileEvent::Modified(path) => _ = self.modified.insert(path),
                FileEvent::NameChanged(path) => {
                    if tracker.concerns_a_log(&path) || members_below(self.directories.known(), &path).next().is_some()
                    {
                        tracker.changed_paths.insert(path.into());
                    }
                }
                FileEvent::Overflow => tracker.audit_everything(&mut self.directories, now),
            }
        }
        if now.tick >= self.next_reading && !self.modified.is_empty() {
            let mut modified = Vec::from_iter(std::mem::take(&mut self.modified));
            modified.sort_unstable();
            modified.iter().for_each(|path| tracker.file_modified(path.as_ref(), now));
            self.next_reading = now.tick + tracker.plan.reading_pause;
        }
    }

    fn scan_first(&mut self, clock: &dyn Fn() -> Now) {
        let tracker = &mut self.start.tracker;
        let (fs, plan) = (tracker.fs.clone(), tracker.plan.clone());
        tracker.handles.retain(|id, file| tracker.generations.get(&id).is_some_and(|known| known.file == file));
        let mut survey =
            Survey::new(&*fs, &plan.patterns, &plan.state_directories, &mut self.directories, clock().tick);
        let candidates = survey.list_candidates();
        tracker.report_problems(&mut survey, &[]);
        drop(survey);
        let batch = candidates.len().div_ceil(MOST_BATCHES).max(SMALLEST_BATCH);
        let mut batches = candidates.chunks(batch).peekable();
        loop {
            let (tracker, now) = (&mut self.start.tracker, clock());
            let mut changes = Changes { paths: batches.next().unwrap_or_default().to_vec(), sources: Vec::new() };
            let is_last = batches.peek().is_none();
            if is_last {
                changes.sources = tracker.sources_not_found_yet();
            }
            tracker.scan(&changes, &mut self.directories, now);
            if is_last {
                break;
            }
            self.tell(now.tick);
        }
        let (tracker, now) = (&mut self.start.tracker, clock());
        tracker.has_scanned = true;
        tracker.unseen.shrink_to_fit();
        tracker.problems.report_unmatched(&plan);
        if self.is_following && !self.directories.has_events() {
            self.audits.push(Audit::new(Coverage::Everything, AuditPace::POLLING, now.tick));
        } else if self.is_following {
            self.audits.push(Audit::new(Coverage::Everything, AuditPace::beside_events(plan.audit_interval), now.tick));
            self.audits.push(Audit::new(Coverage::Unwatchable, AuditPace::POLLING, now.tick));
        }
        let mut news = tracker.take_news(self.answered, now.tick);
        let has_vanished = |(_, files): &DormantFiles| files.iter().all(|path| fs.stat(path).is_err());
        news.vanished_dormant = self.start.dormant.drain(..).filter(has_vanished).map(|(path, _)| path).collect();
        self.told = news.status;
        (self.start.tell)(news);
    }

    fn tell(&mut self, now: Tick) {
        let news = self.start.tracker.take_news(self.answered, now);
        let has_new_status = std::mem::replace(&mut self.told, news.status) != news.status;
        if has_new_status || !news.sources.is_empty() || !news.troubles.is_empty() {
            (self.start.tell)(news);
        }
    }
}

/// Whoever has a handle on the run keeps the list of open files alive, and that must not keep them open.
impl Drop for TrackerTask {
    fn drop(&mut self) {
        self.start.tracker.handles.retain(|_, _| false);
    }
}

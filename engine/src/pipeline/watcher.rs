//! The watcher thread: it sleeps in `poll`, and carries messages to and from the coordinator.

use super::coordinator::Coordinator;
use super::job::Job;
use super::mailbox::Event;
use crate::Error;
use crate::clock::{Now, nanoseconds};
use crate::notice::{Notice, Notifier};
use crate::report::Flag;
use crate::source::events::{FileEvent, FileEvents};
use crate::state::snapshot::Snapshot;
use crossbeam_channel::{Receiver, Sender};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub(super) const WAKER: Token = Token(0);
const FILES: Token = Token(1);
const STDOUT: Token = Token(2);

pub(super) struct Watcher {
    pub(super) coordinator: Coordinator,
    pub(super) poll: Poll,
    pub(super) started: Instant,
    pub(super) events: Receiver<Event>,
    /// Dropped after the last job, which starts the shutdown of the later stages.
    pub(super) jobs: Option<Sender<Job>>,
    pub(super) snapshots: Sender<Snapshot>,
    pub(super) notifier: Notifier,
    pub(super) streams_stopped: Arc<Flag>,
    pub(super) backlog: Arc<OnceLock<u64>>,
    pub(super) wants_file_events: bool,
    pub(super) writes_stdout: bool,
}

/// What only the watcher knows about how a run went.
#[derive(Clone, Copy, Default)]
pub(super) struct Conclusion {
    pub(super) source_failed: bool,
    pub(super) state_failed: bool,
}

impl Watcher {
    pub(super) fn run(mut self) -> Result<Conclusion, Error> {
        let mut file_events = None;
        if self.wants_file_events {
            file_events =
                FileEvents::new(self.poll.registry(), FILES).map_err(|error| self.fall_back_to_polling(error)).ok();
        }
        if self.writes_stdout {
            // Shows a closed pipe while there is nothing to write. A file can't be registered, and needs no watching.
            let _ = self.poll.registry().register(&mut SourceFd(&io::stdout().as_raw_fd()), STDOUT, Interest::PRIORITY);
        }
        let (mut ready, mut changes, mut files_ready) = (Events::with_capacity(8), BTreeSet::new(), false);
        loop {
            let now = Now::since(self.started);
            for event in self.events.try_iter() {
                match event {
                    Event::Fatal(error) => return Err(error),
                    event => self.coordinator.on_event(event, now),
                }
            }
            files_ready = files_ready && file_events.as_mut().is_some_and(|events| events.read(&mut changes));
            while let Some(change) = changes.pop_first() {
                self.coordinator.on_file_event(change, now);
            }
            let before_scan = Instant::now();
            if self.coordinator.advance(now) {
                self.coordinator.scan_cost = nanoseconds(before_scan.elapsed());
                self.after_scan(file_events.as_mut(), now);
            }
            self.hand_out_work(now);
            if self.coordinator.is_finished() {
                let source_failed = self.coordinator.stream_failed || self.coordinator.tracker.has_failed_source();
                return Ok(Conclusion { source_failed, state_failed: self.coordinator.conclude() });
            }

            let now = Now::since(self.started);
            let deadline = if files_ready { Some(now.tick) } else { self.coordinator.deadline(now) };
            match self
                .poll
                .poll(&mut ready, deadline.map(|due| Duration::from_nanos(due.saturating_sub(now.tick).max(0) as u64)))
            {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    return Err(Error::system("wait for events")(error));
                }
                _ => {}
            }
            files_ready |= ready.iter().any(|event| event.token() == FILES);
            if ready.iter().any(|event| event.token() == STDOUT && event.is_error()) {
                self.coordinator.on_event(Event::StdoutClosed, Now::since(self.started));
            }
        }
    }

    fn after_scan(&mut self, file_events: Option<&mut FileEvents>, now: Now) {
        let tracker = &self.coordinator.tracker;
        if self.backlog.get().is_none() {
            let known: Option<u64> =
                tracker.generations.values().filter(|found| found.matched).map(|found| found.length).sum();
            let _ = self.backlog.set(known.filter(|_| !self.coordinator.has_open_streams()).unwrap_or(0));
        }
        match file_events.map(|events| events.watch(&tracker.directories)) {
            Some(Ok(true)) => self.coordinator.on_file_event(FileEvent::LookEverywhere, now),
            Some(Err(error)) => self.fall_back_to_polling(error),
            _ => {}
        }
    }

    fn fall_back_to_polling(&mut self, error: io::Error) {
        if !std::mem::replace(&mut self.coordinator.polling, true) && error.kind() != io::ErrorKind::Unsupported {
            self.notifier.tell(Notice::Polling { error });
        }
    }

    /// This is the only sender on both channels and it checks for room, so it never waits.
    fn hand_out_work(&mut self, now: Now) {
        while let Some(jobs) = self.jobs.as_ref().filter(|jobs| !jobs.is_full())
            && let Some(job) = self.coordinator.next_job(now)
        {
            let _ = jobs.send(job);
        }
        if !self.coordinator.has_open_streams() {
            self.streams_stopped.raise();
        }
        if self.coordinator.has_read_everything() {
            self.jobs = None;
        }
        if let Some(snapshot) = self.coordinator.next_snapshot(now) {
            let _ = self.snapshots.send(snapshot);
        }
    }
}

//! The watcher thread. It sleeps in `poll`, and carries messages, file events and ready sockets to the supervisor.

use super::host::Host;
use super::mailbox::{Command, Message};
use super::supervisor::Supervisor;
use super::threads::{FILES, STDOUT, Threads, WAKER};
use crate::base::clock::{MILLISECOND, Now, Tick, earliest, elapsed};
use crate::base::error::Error;
use crate::base::report::Report;
use crossbeam_channel::Receiver;
use mio::{Events, Poll};
use std::collections::BTreeSet;
use std::io;

/// File events may take a share of the watcher's time, beyond a burst. Those that wait meanwhile are merged.
const EVENT_SHARE: i64 = 8;
const EVENT_BURST: i64 = 10 * MILLISECOND;
const LONGEST_EVENT_WAIT: i64 = 50 * MILLISECOND;

pub(super) struct Watcher {
    poll: Poll,
    messages: Receiver<Message>,
    /// It is dropped before the threads, so that they see their channels close.
    supervisor: Supervisor,
    threads: Threads,
    /// File events may be waiting to be read.
    has_file_events: bool,
    /// By this time, file events will have had no more than their share.
    events_paid_at: Tick,
    /// They are not read before this time.
    events_due: Tick,
}

impl Watcher {
    pub(super) fn new(poll: Poll, messages: Receiver<Message>, supervisor: Supervisor, threads: Threads) -> Self {
        Self { poll, messages, supervisor, threads, has_file_events: false, events_paid_at: 0, events_due: 0 }
    }

    pub(super) fn run(mut self) -> Result<Report, Error> {
        let mut ready = Events::with_capacity(256);
        loop {
            let now = self.threads.now();
            while let Ok(message) = self.messages.try_recv() {
                self.supervisor.handle_message(message, &mut self.threads, now)?;
            }
            if self.has_file_events && now.tick >= self.events_due {
                self.read_file_events(now);
            }
            self.supervisor.advance(&mut self.threads, now)?;
            if self.supervisor.is_finished() {
                self.supervisor.end_pipelines(&mut self.threads)?;
                self.threads.end_scanners()?;
                return Ok(self.supervisor.conclude(&self.threads));
            }
            self.sleep(&mut ready)?;
        }
    }

    /// Sleeps until something is due or ready, and passes on what is ready.
    fn sleep(&mut self, ready: &mut Events) -> Result<(), Error> {
        let now = self.threads.now();
        let deadline = earliest(self.supervisor.deadline(now), self.has_file_events.then_some(self.events_due));
        if let Err(error) = self.poll.poll(ready, deadline.map(|due| elapsed(now.tick, due)))
            && error.kind() != io::ErrorKind::Interrupted
        {
            return Err(Error::system("wait for events")(error));
        }
        let woken = self.threads.now();
        self.threads.count_watcher_sleep(elapsed(now.tick, woken.tick));
        for event in ready.iter() {
            match event.token() {
                WAKER => {}
                FILES => self.has_file_events = true,
                STDOUT if event.is_error() => {
                    self.supervisor.handle_message(
                        Message::Command(Command::StdoutClosed),
                        &mut self.threads,
                        woken,
                    )?;
                }
                token => self.supervisor.handle_ready(token, woken.tick),
            }
        }
        Ok(())
    }

    fn read_file_events(&mut self, now: Now) {
        let (mut changes, started) = (BTreeSet::new(), self.threads.now().tick);
        self.has_file_events = self.threads.read_file_events(&mut changes);
        changes.iter().for_each(|change| self.supervisor.handle_file_event(change, now));
        let paid_at = self.events_paid_at.max(now.tick) + EVENT_SHARE * (self.threads.now().tick - started);
        self.events_paid_at = paid_at.min(now.tick + EVENT_BURST + LONGEST_EVENT_WAIT);
        // Lines that would only wait to fill a request can as well wait in their files.
        self.events_due = (self.events_paid_at - EVENT_BURST).max(now.tick + self.supervisor.shortest_linger());
    }
}

//! The thread of a pipeline's tracker. It sleeps until a file event, a request or a deadline comes.

use super::live::LivePipeline;
use crate::base::clock::{Clock, MILLISECOND, Tick, earliest};
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::sync::Wake;
use crate::input::files::calls::{TimedEvents, TimedFileSystem};
use crate::input::files::directories::{Directories, LARGE_DIRECTORY};
use crate::input::files::events::{FileEvents, OsFileEvents};
use crate::input::files::tracker::task::{TrackerStart, TrackerTask};
use mio::{Events, Poll, Token};
use std::io;
use std::sync::Arc;

const WAKER: Token = Token(0);
const FILES: Token = Token(1);
/// Beyond a burst, it works for one part in this many of its time. The events that wait meanwhile are merged.
const SHARE: i64 = 8;
const BURST: i64 = 10 * MILLISECOND;
const LONGEST_REST: i64 = 50 * MILLISECOND;

pub(super) struct TrackerThread {
    task: TrackerTask,
    poll: Poll,
    /// Its last wake-up would be lost if it were closed before it is seen.
    _waker: Arc<mio::Waker>,
    clock: Clock,
    /// The least time between two readings of file events.
    event_pause: i64,
}

impl TrackerThread {
    /// Also gives the way to wake it.
    pub(super) fn new(
        start: TrackerStart,
        pipeline: &LivePipeline,
        fs: TimedFileSystem,
        notifier: Notifier,
        clock: Clock,
    ) -> io::Result<(Self, Wake)> {
        let (poll, plan) = (Poll::new()?, &pipeline.plan);
        let waker = Arc::new(mio::Waker::new(poll.registry(), WAKER)?);
        let wants_events = plan.follow && !plan.poll && !plan.patterns.is_empty();
        let events = wants_events.then(|| OsFileEvents::new(poll.registry(), FILES)).and_then(|events| {
            let events = events.map_err(|error| notifier.tell(Notice::Polling { error })).ok()?;
            Some(Box::new(TimedEvents(events, fs.clone())) as Box<dyn FileEvents>)
        });
        let task = TrackerTask::new(start, Directories::new(Arc::new(fs), events, notifier, LARGE_DIRECTORY));
        let event_pause = plan.outputs.iter().map(|output| output.delays.event_pause).min().unwrap_or(0);
        let thread = Self { task, poll, _waker: waker.clone(), clock, event_pause };
        // Waking fails only when the thread is gone.
        Ok((thread, Arc::new(move || drop(waker.wake()))))
    }

    /// Runs until the coordinator is gone.
    pub(super) fn run(mut self) -> Result<(), Error> {
        let (clock, mut ready) = (self.clock, Events::with_capacity(2));
        // By this time, it will have had no more than its share.
        let mut paid_at: Tick = 0;
        loop {
            let began = clock.tick();
            if !self.task.step(&|| clock.now()) {
                return Ok(());
            }
            let ended = clock.tick();
            paid_at = (paid_at.max(began) + SHARE * (ended - began)).min(ended + BURST + LONGEST_REST);
            let rested_at = (paid_at - BURST).max(began + self.event_pause);
            self.sleep(rested_at, &mut ready).map_err(Error::system("wait for file events"))?;
        }
    }

    /// Only a request ends the sleep before `rested_at`.
    fn sleep(&mut self, rested_at: Tick, ready: &mut Events) -> io::Result<()> {
        let deadline = earliest(self.task.deadline().map(|due| due.max(rested_at)), self.task.reading_due());
        match self.poll.poll(ready, deadline.map(|due| self.clock.until(due))) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        // The event queue would wake it for each further write, and the channel does not.
        let rest = self.clock.until(self.task.reading_due().map_or(rested_at, |due| due.min(rested_at)));
        if !rest.is_zero() {
            self.task.await_request(rest);
        }
        Ok(())
    }
}

//! The way back to the watcher. Posting never blocks.

use super::job::{Job, Outcome, Ticket};
use crate::Error;
use crate::source::SourceId;
use crate::source::stream::Block;
use crossbeam_channel::{Receiver, Sender};
use std::io;
use std::sync::Arc;

pub(crate) enum Event {
    /// A job has passed its source's ordered step. These come in the order of that source's jobs.
    Scanned {
        output: usize,
        ticket: Ticket,
        outcome: Outcome,
    },
    Acknowledged {
        output: usize,
        tickets: Vec<Ticket>,
    },
    RoomFreed,
    StreamRead {
        source: SourceId,
        block: Arc<Block>,
    },
    StreamEnded {
        source: SourceId,
        result: io::Result<()>,
    },
    Saved {
        succeeded: bool,
    },
    /// The last payload of an output that has one was delivered.
    Finished {
        output: usize,
    },
    StdoutClosed,
    OutputFailed {
        output: usize,
        reason: String,
    },
    Stop,
    Fatal(Error),
}

#[derive(Clone)]
pub(crate) struct Mailbox {
    /// Has no bound of its own: all but a few events answer a job, and the pools bound those.
    events: Sender<Event>,
    alarm: Option<Arc<Alarm>>,
}

pub(crate) struct Alarm {
    pub(crate) waker: mio::Waker,
    pub(crate) jobs: Receiver<Job>,
    pub(crate) scanners: usize,
}

impl Mailbox {
    pub(crate) fn new(alarm: Option<Alarm>) -> (Self, Receiver<Event>) {
        let (events, receiver) = crossbeam_channel::unbounded();
        (Self { events, alarm: alarm.map(Arc::new) }, receiver)
    }

    /// Wakes the watcher only if the scanners are about to run out of jobs. If they are not, one of
    /// them will post again when they are, and one wake-up serves for many events.
    pub(crate) fn post(&self, event: Event) {
        self.send(event, self.alarm.as_ref().is_some_and(|alarm| alarm.jobs.len() <= alarm.scanners));
    }

    /// Wakes the watcher in any case.
    pub(crate) fn interrupt(&self, event: Event) {
        self.send(event, true);
    }

    fn send(&self, event: Event, wake: bool) {
        // Both fail only when the watcher is gone, and then nobody needs the news.
        let _ = self.events.send(event);
        if let Some(alarm) = self.alarm.as_ref().filter(|_| wake) {
            let _ = alarm.waker.wake();
        }
    }
}

//! The way back to the watcher. Posting never blocks.

use super::job::{Outcome, Sorted, Ticket};
use super::prepare::Prepared;
use super::stages::Assignment;
use super::watcher::Inspection;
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
        records: usize,
        sorted: Option<Sorted>,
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
    /// With a place for the word that the new pipelines run.
    Reload(Vec<Prepared>, Sender<()>),
    Inspect(Sender<Inspection>),
    Fatal(Error),
}

/// A reload gives each pipeline a new one, so that late news from its old threads is ignored. 0 is none's.
pub(crate) type PipelineId = u64;

#[derive(Clone)]
pub(crate) struct Mailbox {
    /// Has no bound of its own: all but a few events answer a job, and the pools bound those.
    events: Sender<(PipelineId, Event)>,
    pipeline: PipelineId,
    alarm: Option<Arc<Alarm>>,
}

pub(crate) struct Alarm {
    pub(crate) waker: mio::Waker,
    pub(crate) jobs: Receiver<Assignment>,
    pub(crate) scanners: usize,
}

impl Mailbox {
    pub(crate) fn new(alarm: Option<Alarm>) -> (Self, Receiver<(PipelineId, Event)>) {
        let (events, receiver) = crossbeam_channel::unbounded();
        (Self { events, pipeline: 0, alarm: alarm.map(Arc::new) }, receiver)
    }

    pub(crate) fn for_pipeline(&self, pipeline: PipelineId) -> Self {
        Self { pipeline, ..self.clone() }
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
        let _ = self.events.send((self.pipeline, event));
        if let Some(alarm) = self.alarm.as_ref().filter(|_| wake) {
            let _ = alarm.waker.wake();
        }
    }
}

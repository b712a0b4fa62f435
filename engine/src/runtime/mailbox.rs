//! The way back to the watcher. Posting never blocks.

use super::job::ScanOutcome;
use super::prepare::Prepared;
use super::reload::Current;
use crate::base::acknowledgements::{Ack, SourceId, Ticket, Watermark};
use crate::base::error::Error;
use crate::base::report::Report;
use crate::input::files::news::TrackerNews;
use crate::input::pipe::Block;
use crate::state::checkpoint::store::SaveResult;
use crossbeam_channel::{Receiver, Sender};
use std::io;
use std::sync::Arc;

/// News for the coordinator of one pipeline. `output` is an index among that pipeline's outputs.
pub(crate) enum Event {
    /// A job has passed its source's ordered step. These come in the order of that source's jobs.
    Scanned {
        /// The output and the ticket of each of its legs.
        legs: Vec<(usize, Ticket)>,
        outcome: ScanOutcome,
    },
    /// All that these jobs gave, which was this many records, is delivered or rejected.
    Acknowledged {
        output: usize,
        tickets: Vec<Ticket>,
        records: usize,
        watermark: Option<Watermark>,
    },
    PipeRead {
        source: SourceId,
        block: Arc<Block>,
    },
    PipeEnded {
        source: SourceId,
        result: io::Result<()>,
    },
    Tracked(Box<TrackerNews>),
    Saved(SaveResult),
    /// The last payload of an output that has one was delivered.
    Finished {
        output: usize,
    },
    OutputFailed {
        output: usize,
        reason: String,
    },
}

/// Whether a report lists every file, which takes as long as there are many.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Summary,
    EachFile,
}

/// News for the whole run.
pub(crate) enum Command {
    Stop,
    StdoutClosed,
    /// The channel hears when the new pipelines run.
    Reload(Vec<Prepared>, Sender<()>),
    Inspect(Detail, Sender<Inspection>),
    Fatal(Error),
}

pub(crate) struct Inspection {
    pub(crate) report: Report,
    pub(crate) current: Current,
}

pub(crate) enum Message {
    Event(PipelineId, Event),
    Command(Command),
}

/// A reload gives each pipeline a new one, so that late news from its old threads is ignored.
/// They count from 1, and 0 means no pipeline.
pub(crate) type PipelineId = u64;

#[derive(Clone)]
pub(crate) struct Mailbox {
    /// It has no bound of its own: all but a few messages answer a job, and the pools bound those.
    messages: Sender<Message>,
    pipeline: PipelineId,
    alarm: Arc<Alarm>,
}

/// How a mailbox gets the watcher's attention.
pub(crate) struct Alarm {
    pub(crate) wake: Box<dyn Fn() + Send + Sync>,
    /// Tells whether the scanners are about to run out of jobs.
    pub(crate) are_jobs_few: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Alarm {
    /// An alarm for a mailbox that no watcher sleeps on.
    pub(crate) fn silent() -> Self {
        Self { wake: Box::new(|| {}), are_jobs_few: Box::new(|| false) }
    }
}

impl Mailbox {
    pub(crate) fn new(alarm: Alarm) -> (Self, Receiver<Message>) {
        let (messages, receiver) = crossbeam_channel::unbounded();
        (Self { messages, pipeline: 0, alarm: Arc::new(alarm) }, receiver)
    }

    pub(crate) fn for_pipeline(&self, pipeline: PipelineId) -> Self {
        Self { pipeline, ..self.clone() }
    }

    /// Posts an event, and calls [`Self::nudge`].
    pub(crate) fn post(&self, event: Event) {
        self.send(Message::Event(self.pipeline, event));
        self.nudge();
    }

    /// Posts an event, and wakes the watcher in any case.
    pub(crate) fn interrupt(&self, event: Event) {
        self.send(Message::Event(self.pipeline, event));
        self.wake();
    }

    pub(crate) fn command(&self, command: Command) {
        self.send(Message::Command(command));
        self.wake();
    }

    /// Wakes the watcher only if the scanners are about to run out of jobs. If they are not, one of them will post
    /// again when they are, and one wake-up serves for many events.
    pub(crate) fn nudge(&self) {
        if (self.alarm.are_jobs_few)() {
            self.wake();
        }
    }

    pub(crate) fn wake(&self) {
        (self.alarm.wake)();
    }

    /// Settles parts of jobs, and acknowledges the jobs that this completes.
    pub(crate) fn acknowledge(
        &self,
        output: usize,
        acks: impl IntoIterator<Item = Ack>,
        records: usize,
        watermark: Option<Watermark>,
    ) {
        let tickets = acks.into_iter().filter_map(Ack::settle).collect();
        self.post(Event::Acknowledged { output, tickets, records, watermark });
    }

    fn send(&self, message: Message) {
        // This fails only when the watcher is gone, and then nobody needs the news.
        let _ = self.messages.send(message);
    }
}

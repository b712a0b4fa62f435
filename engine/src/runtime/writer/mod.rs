//! The writer stage: getting each payload to its destination, and only then acknowledging it.
//!
//! A [`Writer`] is a state machine with no I/O. It keeps the payloads that are not acknowledged, and has a
//! [`Dispatcher`] work on one of them at a time. A payload whose records are held does not stop the next ones, because
//! only those can show whether the destination takes any records at all.
//!
//! Invariant: a payload is acknowledged only when each of its records is delivered, or is rejected and kept.

mod delivery;
pub(super) mod dispatcher;
pub(crate) mod flow;
pub(crate) mod health;
pub(super) mod thread;
mod window;

use super::mailbox::{Command, Event};
use crate::base::acknowledgements::{Manifest, Purpose};
use crate::base::clock::{Tick, elapsed, nanoseconds};
use crate::output::kind::Request;
use crate::output::payload::Payload;
use crate::output::verdict::{Halt, Reason, Verdict};
use crate::state::rejected::KeptRecord;
use dispatcher::{Dispatch, Dispatcher, OpenPayload};
use fastrand::Rng;
use health::WriterContext;
use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// While it holds records back, a writer looks this often for orders, and for a witness that another writer has found.
const HOLD_POLL: Duration = Duration::from_millis(100);

/// What a writer wants of its thread.
pub(crate) enum WriterAction {
    /// Send [`Writer::request`], and pass the verdict to [`Writer::handle_verdict`].
    Send,
    /// Store these rejected records, and then call [`Writer::handle_kept`].
    Keep(io::Result<Vec<KeptRecord>>),
    /// Sleep this long, or until an order comes.
    Sleep(Duration),
    /// Pass the next payload to [`Writer::handle_payload`], if one comes in this time.
    AwaitPayload(Duration),
    /// It holds nothing, and does nothing more until it gets a payload.
    Idle,
}

/// What became of rejected records that were to be stored.
pub(crate) enum Keeping {
    /// They are on disk at this path. With none there is no state directory, and they are only counted.
    Done(Option<PathBuf>),
    Failed(PathBuf, io::Error),
}

/// A round of these starts whenever a payload comes or a wait ends.
#[derive(Clone, Copy)]
enum Chore {
    /// Try the held payloads again, oldest first, up to one that stays held.
    RetryHeld,
    SendNewest,
    RetryHeldIfWitnessed,
    /// Set the time of the next try, unless one is set and has not come.
    ScheduleRetry,
}

/// Which open payload is being worked on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Oldest,
    Newest,
}

enum WriterPhase {
    /// It takes up the next chore. With none left, it waits.
    Choosing,
    Dispatching(Turn),
    /// The dispatcher has found these records at fault, and storing them has failed this many times.
    Keeping {
        turn: Turn,
        rejected: Vec<(usize, Reason)>,
        failures: u32,
        pause: Option<Duration>,
    },
    /// The next poll or payload starts a round.
    Waiting,
}

pub(crate) struct Writer {
    context: WriterContext,
    dispatcher: Dispatcher,
    /// The oldest comes first.
    open: VecDeque<OpenPayload>,
    phase: WriterPhase,
    chores: VecDeque<Chore>,
    /// When to try the held payloads again.
    retry_at: Option<Tick>,
}

impl Writer {
    pub(crate) fn new(context: WriterContext, random: Rng) -> Self {
        let dispatcher = Dispatcher::new(context.clone(), random);
        Self {
            context,
            dispatcher,
            open: VecDeque::new(),
            phase: WriterPhase::Waiting,
            chores: VecDeque::new(),
            retry_at: None,
        }
    }

    /// Takes the payload that [`WriterAction::AwaitPayload`] or [`WriterAction::Idle`] has asked for.
    pub(crate) fn handle_payload(&mut self, payload: Payload, now: Tick) {
        assert!(matches!(self.phase, WriterPhase::Waiting), "no payload was asked for");
        // If the destination was mended, the oldest records go first.
        let may_be_mended = self.open.front().is_some_and(|oldest| self.dispatcher.needs_witness(oldest));
        if self.take_due_retry(now) || may_be_mended {
            self.chores.push_back(Chore::RetryHeld);
        }
        self.open.push_back(OpenPayload::new(payload, now));
        self.chores.extend([Chore::SendNewest, Chore::RetryHeldIfWitnessed, Chore::ScheduleRetry]);
        self.phase = WriterPhase::Choosing;
    }

    fn take_due_retry(&mut self, now: Tick) -> bool {
        self.retry_at.take_if(|due| *due <= now || self.context.state().orders.is_hurried()).is_some()
    }

    /// After an error, call [`Self::halt`].
    pub(crate) fn poll_action(&mut self, now: Tick) -> Result<WriterAction, Halt> {
        loop {
            self.dispatcher.check_abandoned()?;
            match &mut self.phase {
                WriterPhase::Waiting => {
                    if self.take_due_retry(now) {
                        self.chores.push_back(Chore::RetryHeld);
                    }
                    self.chores.extend([Chore::RetryHeldIfWitnessed, Chore::ScheduleRetry]);
                    self.phase = WriterPhase::Choosing;
                }
                WriterPhase::Choosing => match self.chores.pop_front() {
                    Some(chore) => self.take_up(chore, now)?,
                    None => return Ok(self.wait(now)),
                },
                &mut WriterPhase::Dispatching(turn) => {
                    let open = turn.of(&mut self.open);
                    match self.dispatcher.poll(open, now)? {
                        Dispatch::Send => return Ok(WriterAction::Send),
                        Dispatch::Pause(delay) => return Ok(WriterAction::Sleep(delay)),
                        Dispatch::Done => match open.delivery.take_rejected() {
                            rejected if rejected.is_empty() => self.end_turn(turn),
                            rejected => self.phase = WriterPhase::Keeping { turn, rejected, failures: 0, pause: None },
                        },
                    }
                }
                WriterPhase::Keeping { turn, rejected, pause, .. } => {
                    if let Some(delay) = pause.take() {
                        return Ok(WriterAction::Sleep(delay));
                    }
                    let (open, splitter) = (turn.of(&mut self.open), self.context.splitter());
                    let records = rejected.iter().map(|(index, reason)| open.keep_record(*index, reason, splitter));
                    return Ok(WriterAction::Keep(records.collect()));
                }
            }
        }
    }

    fn take_up(&mut self, chore: Chore, now: Tick) -> Result<(), Halt> {
        let Some(oldest) = self.open.front_mut() else {
            self.retry_at = None;
            self.dispatcher.recover();
            return Ok(());
        };
        let turn = match chore {
            Chore::SendNewest => Turn::Newest,
            Chore::RetryHeldIfWitnessed if !self.dispatcher.has_new_witness(oldest) => return Ok(()),
            // One that has just come has not been sent yet.
            Chore::RetryHeld if oldest.delivery.part().is_some() => return Ok(()),
            Chore::RetryHeld | Chore::RetryHeldIfWitnessed => {
                oldest.delivery.resume();
                Turn::Oldest
            }
            Chore::ScheduleRetry => {
                if self.retry_at.is_none() {
                    self.retry_at = Some(now + nanoseconds(self.dispatcher.hold(oldest, now)?));
                }
                return Ok(());
            }
        };
        self.dispatcher.begin();
        self.phase = WriterPhase::Dispatching(turn);
        Ok(())
    }

    /// Acknowledges the payload that was worked on, unless some of its records are held.
    fn end_turn(&mut self, turn: Turn) {
        self.phase = WriterPhase::Choosing;
        // An output with a last payload counts on its acknowledgements coming in order.
        let may_overtake = self.open.len() == 1 || !self.context.plan().has_last_payload;
        let done = match turn {
            Turn::Oldest => self.open.pop_front_if(|oldest| !oldest.is_held()),
            Turn::Newest => self.open.pop_back_if(|newest| may_overtake && !newest.is_held()),
        };
        let Some(done) = done else { return };
        self.acknowledge(done);
        if turn == Turn::Oldest {
            self.chores.push_front(Chore::RetryHeld);
        }
    }

    fn wait(&mut self, now: Tick) -> WriterAction {
        self.phase = WriterPhase::Waiting;
        let Some(retry_at) = self.retry_at else { return WriterAction::Idle };
        let delay = elapsed(now, retry_at).min(HOLD_POLL);
        let held_bytes: usize = self.open.iter().map(|open| open.payload.memory()).sum();
        if held_bytes < self.context.state().pool.share() / 2 {
            WriterAction::AwaitPayload(delay)
        } else {
            WriterAction::Sleep(delay)
        }
    }

    /// The request to send after [`WriterAction::Send`].
    pub(crate) fn request(&self) -> Request<'_> {
        let WriterPhase::Dispatching(turn) = self.phase else { panic!("no request was asked for") };
        self.dispatcher.request(&self.open[turn.index(&self.open)])
    }

    pub(crate) fn handle_verdict(&mut self, verdict: Verdict, now: Tick) -> Result<(), Halt> {
        let WriterPhase::Dispatching(turn) = self.phase else { panic!("no request was asked for") };
        self.dispatcher.handle_verdict(turn.of(&mut self.open), verdict, now)
    }

    /// Rejected records count as dealt with only once they are stored.
    pub(crate) fn handle_kept(&mut self, keeping: Keeping, now: Tick) -> Result<(), Halt> {
        let WriterPhase::Keeping { turn, rejected, failures, pause } = &mut self.phase else {
            panic!("nothing was to be kept")
        };
        let (turn, (_, reason)) = (*turn, &rejected[0]);
        let open = turn.of(&mut self.open);
        match keeping {
            Keeping::Done(kept_in) => {
                open.payload.manifest.records.settle(rejected.len(), &self.context.state().counters.rejected);
                open.note_progress(now);
                self.context.report_rejected(rejected.len(), reason, kept_in, now);
                self.end_turn(turn);
            }
            Keeping::Failed(path, error) => {
                let (path, first) = (path.display(), &reason.summary);
                let summary = format!("rejected records could not be kept in {path} ({error}) after {first}");
                let delay = self.dispatcher.backoff(*failures);
                *pause = Some(self.dispatcher.fail(open, delay, &Reason { summary, ..reason.clone() }, now)?);
                *failures += 1;
            }
        }
        Ok(())
    }

    /// Gives the output up. Its open payloads are dropped only after that, so that their records stay undelivered.
    pub(crate) fn halt(self, halt: Halt) {
        let (output, mailbox) = (self.context.plan().index, self.context.mailbox());
        self.context.state().orders.abandon();
        match halt {
            Halt::Abandoned => {}
            Halt::PipeClosed => mailbox.command(Command::StdoutClosed),
            Halt::Failed(reason) => mailbox.interrupt(Event::OutputFailed { output, reason }),
        }
    }

    fn acknowledge(&self, open: OpenPayload) {
        let (records, mut payload) = (open.records(), open.payload);
        let Manifest { records: unsettled, acks, watermark, purpose } = std::mem::take(&mut payload.manifest);
        debug_assert_eq!(unsettled.len(), 0, "a payload is acknowledged with records that have no fate");
        self.context.state().counters.bytes_sent.add(payload.compressed().unwrap_or(payload.plain()).len() as u64);
        // The room must be free by the time that the watcher hears of it.
        drop(payload);
        let (output, mailbox) = (self.context.plan().index, self.context.mailbox());
        mailbox.acknowledge(output, acks, records, watermark);
        if purpose == Purpose::Last {
            mailbox.interrupt(Event::Finished { output });
        }
    }
}

impl Turn {
    fn index(self, open: &VecDeque<OpenPayload>) -> usize {
        if self == Self::Oldest { 0 } else { open.len() - 1 }
    }

    fn of(self, open: &mut VecDeque<OpenPayload>) -> &mut OpenPayload {
        let index = self.index(open);
        &mut open[index]
    }
}

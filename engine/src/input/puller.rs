//! Running a [`Puller`] on a thread of its own, and the watcher's link to that thread.
//!
//! Records and their cursor reach the disk in one synced write. So after a crash the puller resumes from a cursor that
//! the spool has all the records before, and at worst gives some of them again.

use super::InputSettings;
use super::pending::Pending;
use crate::base::clock::{Clock, Tick};
use crate::base::notice::Notice;
use crate::base::sync::{OnceFlag, Wake, lock};
use crate::config::{Envelope, Input, Pulled, PulledRecords, Puller, SharedPuller};
use crate::record::framing::spool_line::{Extent, SpoolLines};
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded, select};
use lograil_kernel::lines::cut;
use std::io;
use std::sync::{Arc, Mutex};

/// One input that is pulled.
pub(crate) struct PullerPlan {
    /// It names its spool, and the source of its records.
    pub(crate) name: String,
    puller: SharedPuller,
    /// The description of one of lograil's own kinds. An embedder's has none.
    own: Option<Input>,
    max_record: usize,
}

impl PullerPlan {
    pub(super) fn new(name: &str, puller: SharedPuller, settings: InputSettings) -> Self {
        Self { name: name.to_owned(), puller, own: None, max_record: settings.max_record }
    }

    /// That of one of lograil's own kinds, which `input` describes.
    pub(super) fn of_input(input: &Input, name: &str, puller: impl Puller, settings: InputSettings) -> Self {
        Self { own: Some(input.clone()), ..Self::new(name, Arc::new(Mutex::new(puller)), settings) }
    }

    pub(crate) fn is_embedders(&self) -> bool {
        self.own.is_none()
    }

    /// Whether the puller that runs for `other` can go on for this plan.
    pub(crate) fn has_puller_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.puller, &other.puller) || (self.own.is_some() && self.own == other.own)
    }

    /// Gives the work of the puller's thread, which resumes from `cursor`, and the link to it.
    pub(super) fn start(&self, cursor: Option<Vec<u8>>, wake: Wake) -> (PullerTask, PullerLink) {
        let (pulls, pull_queue) = bounded(1);
        let (news, news_queue) = bounded(1);
        let orders = Arc::new(PullerOrders::default());
        let task = PullerTask {
            puller: self.puller.clone(),
            max_record: self.max_record,
            phase: TaskPhase::Resuming(cursor),
            records: PulledRecords::default(),
            unsent: None,
            pulls,
            news: news_queue,
            orders: orders.clone(),
            wake,
        };
        (
            task,
            PullerLink {
                pulls: pull_queue,
                news: Some(news),
                orders,
                phase: LinkPhase::Pulling,
                end: None,
                notices: Vec::new(),
            },
        )
    }
}

/// What one call of the puller gave.
struct Pull {
    lines: SpoolLines,
    cursor: Option<Vec<u8>>,
    notices: Vec<Notice>,
    /// It is set on the last pull, which may be an empty one.
    end: Option<io::Result<()>>,
}

#[derive(Default)]
struct PullerOrders {
    must_stop: OnceFlag,
    /// The latest cursor that was delivered, if the puller has not been told of it.
    delivered: Mutex<Option<Vec<u8>>>,
}

enum TaskPhase {
    Resuming(Option<Vec<u8>>),
    Pulling,
    /// It has given its last pull, and only hears of deliveries.
    Ended,
    /// The puller has failed, and is not called again.
    Failed,
}

pub(crate) struct PullerTask {
    puller: SharedPuller,
    max_record: usize,
    phase: TaskPhase,
    records: PulledRecords,
    /// A pull that the watcher has had no room for.
    unsent: Option<Pull>,
    pulls: Sender<Pull>,
    /// A message means that there is a delivery to tell of. The channel closes when there will be no more.
    news: Receiver<()>,
    orders: Arc<PullerOrders>,
    wake: Wake,
}

impl PullerTask {
    pub(crate) fn run(mut self, clock: Clock) {
        let shared = self.puller.clone();
        let mut puller = lock(&shared);
        loop {
            self.call_puller(&mut *puller, clock.now().wall);
            let is_linked = match (self.unsent.is_some(), &self.phase) {
                (true, _) => select! {
                    send(self.pulls, self.unsent.take().expect("there is a pull")) -> sent => {
                        (self.wake)();
                        sent.is_ok()
                    }
                    recv(self.news) -> news => news.is_ok(),
                },
                (false, TaskPhase::Resuming(_) | TaskPhase::Pulling) => true,
                (false, TaskPhase::Ended | TaskPhase::Failed) => self.news.recv().is_ok(),
            };
            if !is_linked {
                break;
            }
        }
        self.orders.must_stop.raise();
        self.call_puller(&mut *puller, 0);
        puller.close();
        drop(puller);
        // The link learns from its closed channel that the thread is done.
        drop(self.pulls);
        (self.wake)();
    }

    /// One round of [`Self::run`] that never waits. Tells whether the thread would go on.
    #[cfg(test)]
    pub(crate) fn step(&mut self, wall: i64) -> bool {
        let is_linked = self.news.try_recv() != Err(TryRecvError::Disconnected);
        self.call_puller(&mut *lock(&self.puller.clone()), wall);
        if let Some(pull) = self.unsent.take() {
            self.unsent = self.pulls.try_send(pull).inspect(|()| (self.wake)()).err().map(|full| full.into_inner());
        }
        if !is_linked {
            (self.wake)();
        }
        is_linked
    }

    /// Tells the puller what was delivered, and then pulls unless the last pull is still unsent.
    fn call_puller(&mut self, puller: &mut dyn Puller, wall: i64) {
        if let Err(error) = self.try_calls(puller, wall) {
            self.phase = TaskPhase::Failed;
            self.unsent.get_or_insert_with(Pull::empty).end = Some(Err(error));
        }
    }

    fn try_calls(&mut self, puller: &mut dyn Puller, wall: i64) -> io::Result<()> {
        match &self.phase {
            TaskPhase::Failed => return Ok(()),
            TaskPhase::Resuming(cursor) => {
                puller.resume(cursor.as_deref())?;
                self.phase = TaskPhase::Pulling;
            }
            TaskPhase::Pulling | TaskPhase::Ended => {}
        }
        let delivered = lock(&self.orders.delivered).take();
        delivered.map_or(Ok(()), |cursor| puller.delivered(&cursor))?;
        if self.unsent.is_some() || !matches!(self.phase, TaskPhase::Pulling) {
            return Ok(());
        }
        let pulled = if self.orders.must_stop.is_raised() { Ok(Pulled::End) } else { puller.pull(&mut self.records) };
        let mut lines = SpoolLines::default();
        let mut last = None;
        let cursor = self.records.drain(|record, Envelope { sender, identity, time }| {
            let kept = cut(record, self.max_record);
            if last
                .as_ref()
                .is_none_or(|(last_sender, last_identity)| (last_sender, last_identity) != (&sender, &identity))
            {
                lines.begin(sender, wall);
                identity.iter().for_each(|identity| lines.identify(identity));
                last = Some((sender, identity));
            }
            lines.set_time(time.unwrap_or(wall));
            lines.push(kept, if kept.len() < record.len() { Extent::Cut } else { Extent::Whole });
        });
        // The records that came before an error are kept too.
        let pull =
            self.unsent.insert(Pull { lines, cursor, notices: std::mem::take(&mut self.records.notices), end: None });
        if pulled? == Pulled::End {
            pull.end = Some(Ok(()));
            self.phase = TaskPhase::Ended;
        }
        self.unsent.take_if(|pull| {
            pull.lines.records() == 0 && pull.cursor.is_none() && pull.notices.is_empty() && pull.end.is_none()
        });
        Ok(())
    }
}

impl Pull {
    fn empty() -> Self {
        Self { lines: SpoolLines::default(), cursor: None, notices: Vec::new(), end: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LinkPhase {
    Pulling,
    /// The puller was told to stop. Its last pull is waited for until this time.
    Stopping(Tick),
    /// Its last pull has come.
    Ended,
    /// It has been told of the last delivery, and its thread is waited for until this time.
    Parting(Tick),
    /// Its thread is done, or is not waited for.
    Gone,
}

/// The watcher's side of a puller.
pub(super) struct PullerLink {
    pulls: Receiver<Pull>,
    news: Option<Sender<()>>,
    orders: Arc<PullerOrders>,
    phase: LinkPhase,
    /// How the puller has ended, until the pipeline has heard of that.
    end: Option<io::Result<()>>,
    notices: Vec<Notice>,
}

impl PullerLink {
    /// Takes the next pull, if there is room for it.
    pub(super) fn serve(&mut self, pending: &mut Pending, now: Tick) {
        // A puller that stops has one or two pulls left, which are taken whether there is room or not.
        while self.phase != LinkPhase::Gone && (self.phase != LinkPhase::Pulling || pending.takes_lines()) {
            match self.pulls.try_recv() {
                Ok(Pull { lines, cursor, notices, end }) => {
                    self.notices.extend(notices);
                    pending.lines.append(&lines);
                    pending.bytes_received += lines.bytes().len() as u64;
                    pending.cursor = cursor.or(pending.cursor.take());
                    if end.is_some() && !self.has_ended() {
                        self.phase = LinkPhase::Ended;
                    }
                    self.end = end.or(self.end.take());
                }
                Err(TryRecvError::Disconnected) => self.phase = LinkPhase::Gone,
                Err(TryRecvError::Empty) => break,
            }
        }
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            self.phase = LinkPhase::Gone;
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        match self.phase {
            LinkPhase::Stopping(deadline) | LinkPhase::Parting(deadline) => Some(deadline),
            LinkPhase::Pulling | LinkPhase::Ended | LinkPhase::Gone => None,
        }
    }

    /// Whether a pull waits that [`Self::serve`] would take.
    pub(super) fn has_work(&self, pending: &Pending) -> bool {
        self.phase == LinkPhase::Pulling && pending.takes_lines() && !self.pulls.is_empty()
    }

    pub(super) fn tell_delivered(&self, cursor: Vec<u8>) {
        *lock(&self.orders.delivered) = Some(cursor);
        // If the channel is full, the thread has the news already.
        self.news.iter().for_each(|news| _ = news.try_send(()));
    }

    pub(super) fn stop(&mut self, deadline: Tick) {
        if self.phase == LinkPhase::Pulling {
            self.orders.must_stop.raise();
            self.phase = LinkPhase::Stopping(deadline);
        }
    }

    /// There will be no more deliveries, so the thread may end.
    pub(super) fn part(&mut self, deadline: Tick) {
        if self.phase == LinkPhase::Ended {
            self.news = None;
            self.phase = LinkPhase::Parting(deadline);
        }
    }

    /// No more records will come.
    pub(super) fn has_ended(&self) -> bool {
        !matches!(self.phase, LinkPhase::Pulling | LinkPhase::Stopping(_))
    }

    pub(super) fn is_gone(&self) -> bool {
        self.phase == LinkPhase::Gone
    }

    pub(super) fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub(super) fn take_end(&mut self) -> Option<io::Result<()>> {
        self.end.take()
    }
}

/// A run that breaks off must not leave the thread pulling.
impl Drop for PullerLink {
    fn drop(&mut self) {
        self.orders.must_stop.raise();
    }
}

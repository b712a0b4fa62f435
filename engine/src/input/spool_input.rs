//! A spool as the watcher keeps it: filled by its listener or puller, and emptied as the outputs take delivery.
//!
//! It outlives a reload, with its connections. One whose input is gone is only emptied.
//!
//! Invariant: a sender is answered, and a cursor is stored, only when all the records before it are safe. Records are
//! safe once they are synced. If they are only in memory, they are safe once every output has them.

use super::decoder::ListenerPlan;
use super::listener::Listener;
use super::pending::Pending;
use super::puller::{PullerLink, PullerPlan, PullerTask};
use super::spool_task::{Append, Appended, SpoolTask, SubmissionResult};
use crate::base::clock::{Now, SECOND, Tick, earliest};
use crate::base::counters::Meter;
use crate::base::notice::{Notice, Notifier};
use crate::base::report::ListenerReport;
use crate::base::sync::Wake;
use crate::net::server::Refusal;
use crate::net::server::port::{Port, Sockets};
use crate::record::origin::Origin;
use crate::state::disk::Disk;
use crate::state::spool::writer::{DISK_RETRY, SpoolWriter};
use crate::state::spool::{Caps, RecoveredSpool, Segment, Spool, SpoolDirectory};
use crossbeam_channel::{Receiver, Sender, bounded};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::ledger::{GenerationId, Position};
use mio::Token;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// A spool that has no room for this long counts as full. Until then, submissions wait.
const FULL_AFTER: i64 = SECOND;
const LONGEST_DELIVERY: i64 = 30 * SECOND;

/// What a spool needs to know of the outputs.
pub(crate) struct DeliveryStatus<'a> {
    /// Tells up to where every output has a segment.
    pub(crate) delivered: &'a dyn Fn(GenerationId) -> u64,
    pub(crate) is_failing: bool,
    /// An output has taken records that a crash or a failure would still lose, so a puller is not told of them yet.
    pub(crate) is_provisional: bool,
}

/// What fills the spool.
enum Producer {
    /// The spool is from an earlier run, and its input is no more.
    None,
    Listener(Box<Listener>),
    Puller(PullerLink),
}

/// A submission whose records are only in memory. It is answered when they are delivered.
struct AwaitedAnswer {
    client: Token,
    end: Position,
    due: Tick,
}

/// The append that the spool's thread is at.
struct InTransit {
    len: usize,
    /// The puller's cursor after its lines, whether that is stored or not.
    cursor: Option<Vec<u8>>,
}

pub(crate) struct SpoolInput {
    name: String,
    spool: Spool,
    producer: Producer,
    pending: Pending,
    appends: Sender<Append>,
    results: Receiver<Appended>,
    in_transit: Option<InTransit>,
    spare: Buffer,
    /// These segments have left the spool, and the next append deletes their files.
    delivered: Vec<Segment>,
    /// The last segment was sealed here, and the spool's thread has yet to hear of it.
    must_start_segment: bool,
    /// Until when records go to memory: for ever with no directory, and for a while after the disk has failed.
    volatile_until: Tick,
    awaited: VecDeque<AwaitedAnswer>,
    /// The cursor that follows the last records which the spool was given.
    last_cursor: Option<Vec<u8>>,
    /// The cursors that the puller is yet to be told of, each with the end of its records. With no end, they had left
    /// the spool already.
    undelivered_cursors: VecDeque<(Option<Position>, Vec<u8>)>,
    no_room_since: Option<Tick>,
    is_full: bool,
    records_received: u64,
    /// What it deleted although an output that is gone had not taken it.
    bytes_lost: u64,
    busy: Arc<Meter>,
    wake: Wake,
    notifier: Notifier,
}

impl SpoolInput {
    /// Also gives the work of its thread.
    pub(crate) fn new(
        recovered: RecoveredSpool,
        origin: Origin,
        disk: Option<Arc<dyn Disk>>,
        caps: Caps,
        wake: Wake,
        notifier: Notifier,
    ) -> (Self, SpoolTask) {
        let RecoveredSpool { name, segments, cursor } = recovered;
        let (appends, append_queue) = bounded(1);
        let (result_sender, results) = bounded(1);
        let volatile_until = if disk.is_none() { Tick::MAX } else { Tick::MIN };
        let directory = disk.map(|disk| SpoolDirectory::new(disk, &name));
        let task = SpoolTask {
            writer: SpoolWriter::new(directory, cursor.clone(), notifier.clone()),
            appends: append_queue,
            results: result_sender,
            busy: Arc::default(),
            wake: wake.clone(),
        };
        let mut input = Self {
            spool: Spool::new(origin, segments, caps),
            name,
            producer: Producer::None,
            pending: Pending::default(),
            appends,
            results,
            in_transit: None,
            spare: Buffer::default(),
            delivered: Vec::new(),
            must_start_segment: false,
            volatile_until,
            awaited: VecDeque::new(),
            last_cursor: None,
            undelivered_cursors: VecDeque::new(),
            no_room_since: None,
            is_full: false,
            records_received: 0,
            bytes_lost: 0,
            busy: task.busy.clone(),
            wake,
            notifier,
        };
        // The last run may have ended between a delivery and telling the puller of it.
        input.note_cursor(cursor);
        (input, task)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn spool(&self) -> &Spool {
        &self.spool
    }

    pub(crate) fn set_caps(&mut self, caps: Caps) {
        self.spool.set_caps(caps);
    }

    /// Starts to listen, or goes on with a new plan. With no port, it keeps trying to bind one.
    pub(crate) fn listen(
        &mut self,
        plan: Arc<ListenerPlan>,
        port: Option<Arc<Port>>,
        sockets: &mut Sockets,
        now: Tick,
    ) {
        if !matches!(self.producer, Producer::Listener(_)) {
            self.producer = Producer::Listener(Box::new(Listener::new(plan.clone(), self.notifier.clone())));
        }
        if let Producer::Listener(listener) = &mut self.producer {
            listener.open(plan, port, sockets, now);
        }
        self.spool.open();
    }

    /// Gives the work of the puller's thread, unless one is pulling from before a reload.
    pub(crate) fn pull(&mut self, plan: &PullerPlan) -> Option<PullerTask> {
        if self.is_pulling() {
            return None;
        }
        // After a reload, the last records of an earlier thread may still be on their way into the spool.
        let in_transit = self.in_transit.as_ref().and_then(|append| append.cursor.as_ref());
        let cursor = self.pending.cursor.as_ref().or(in_transit).or(self.last_cursor.as_ref());
        let (task, link) = plan.start(cursor.cloned(), self.wake.clone());
        self.producer = Producer::Puller(link);
        self.spool.open();
        Some(task)
    }

    pub(crate) fn is_pulling(&self) -> bool {
        matches!(&self.producer, Producer::Puller(link) if !link.has_ended())
    }

    /// Tells once how its puller has ended.
    pub(crate) fn take_puller_end(&mut self) -> Option<io::Result<()>> {
        if let Producer::Puller(link) = &mut self.producer { link.take_end() } else { None }
    }

    /// What its puller has had to tell since the last call.
    pub(crate) fn take_puller_notices(&mut self) -> Vec<Notice> {
        if let Producer::Puller(link) = &mut self.producer { link.take_notices() } else { Vec::new() }
    }

    /// Takes nothing new, and reads what its producer has on the way, until `deadline` at most.
    pub(crate) fn close(&mut self, deadline: Tick, sockets: &mut Sockets, now: Now) {
        match &mut self.producer {
            Producer::None => {}
            Producer::Listener(listener) => listener.close(deadline, &mut self.pending, sockets, now),
            Producer::Puller(link) => link.stop(deadline),
        }
    }

    /// The outputs are done, so a puller's thread may end once it has heard of the last delivery.
    pub(crate) fn part(&mut self, deadline: Tick) {
        if let Producer::Puller(link) = &mut self.producer {
            link.part(deadline);
        }
    }

    fn listener(&self) -> Option<&Listener> {
        if let Producer::Listener(listener) = &self.producer { Some(listener) } else { None }
    }

    pub(crate) fn port(&self) -> Option<&Arc<Port>> {
        self.listener()?.port()
    }

    /// Whether it has a listener that could never be bound.
    pub(crate) fn was_never_bound(&self) -> bool {
        self.listener().is_some_and(|listener| !listener.was_bound())
    }

    pub(crate) fn handle_ready(&mut self, token: Token, now: Tick) {
        if let Producer::Listener(listener) = &mut self.producer {
            listener.handle_ready(token, now);
        }
    }

    /// It is closed, and its threads have nothing left to do.
    pub(crate) fn is_at_rest(&self) -> bool {
        let has_thread = matches!(&self.producer, Producer::Puller(link) if !link.is_gone());
        !self.spool.is_open() && self.in_transit.is_none() && !has_thread
    }

    /// It is out of use once its producer is gone and its spool is empty.
    pub(crate) fn is_in_use(&self) -> bool {
        self.spool.is_open() || !self.spool.segments().is_empty()
    }

    pub(crate) fn deadline(&self, now: Tick) -> Option<Tick> {
        let of_producer = match &self.producer {
            Producer::None => None,
            Producer::Listener(listener) => listener.deadline(&self.pending, now),
            Producer::Puller(link) => link.has_work(&self.pending).then_some(now).or(link.deadline()),
        };
        let deadlines = [
            self.awaited.front().map(|awaited| awaited.due),
            self.no_room_since.filter(|_| !self.is_full).map(|since| since + FULL_AFTER),
        ];
        deadlines.into_iter().fold(of_producer, earliest)
    }

    /// Does what there is to do. Tells whether the spool changed.
    pub(crate) fn advance(&mut self, status: &DeliveryStatus<'_>, sockets: &mut Sockets, now: Now) -> bool {
        let mut has_changed = self.results.try_recv().is_ok_and(|appended| self.handle_appended(appended, now.tick));
        self.answer_awaited(status, now.tick);
        has_changed |= self.spool.set_awaited(self.awaited.len());
        self.tell_delivered_cursors(status);
        self.update_room();
        let has_ended = match &mut self.producer {
            Producer::None => true,
            Producer::Listener(listener) => {
                listener.serve(&mut self.pending, sockets, now);
                listener.has_ended()
            }
            Producer::Puller(link) => {
                link.serve(&mut self.pending, now.tick);
                link.has_ended()
            }
        };
        if self.in_transit.is_none() {
            // A sender that wants no answer will not send its records again.
            let has_unawaited = self.pending.submissions.iter().any(|waiting| !waiting.submission.is_awaited());
            let closes = has_ended
                && self.spool.is_open()
                && !self.pending.has_lines_or_cursor()
                && !(has_unawaited && self.pending.room > 0);
            if closes {
                self.pending.submissions.clear();
                self.spool.close();
            }
            // Only a sealed segment is removed, and a reload may have lowered the cap below the size of the open one.
            if closes || (self.spool.room() == 0 && self.spool.seal()) {
                self.must_start_segment = true;
                has_changed = true;
            }
        }
        while let Some(segment) = self.spool.pop_delivered(|segment| (status.delivered)(segment.id) >= segment.len) {
            self.delivered.extend(Some(segment).filter(Segment::is_on_disk));
            has_changed = true;
        }
        self.update_room();
        self.turn_submissions_away(status, now.tick);
        self.start_append(now);
        has_changed
    }

    fn update_room(&mut self) {
        self.pending.room = self.spool.room().saturating_sub(self.in_transit.as_ref().map_or(0, |append| append.len));
    }

    fn answer(&mut self, client: Token, answer: Result<(), &Refusal>, now: Tick) {
        if let Producer::Listener(listener) = &mut self.producer {
            listener.answer(client, answer, now);
        }
    }

    /// Tells whether the spool grew.
    fn handle_appended(&mut self, appended: Appended, now: Tick) -> bool {
        let Appended { segment, answers, mut left, spare } = appended;
        let InTransit { cursor, .. } = self.in_transit.take().expect("the thread answers only what it was given");
        left.append(&mut self.pending.submissions);
        self.pending.submissions = left;
        self.spare = spare;
        let volatile_end = segment.as_ref().filter(|segment| !segment.is_on_disk()).map(end_of);
        for SubmissionResult { client, is_awaited, records: answer } in answers {
            self.records_received += answer.as_ref().unwrap_or(&0);
            match (answer, volatile_end) {
                (Ok(1..), Some(end)) if is_awaited => {
                    self.awaited.push_back(AwaitedAnswer { client, end, due: now + LONGEST_DELIVERY })
                }
                (answer, _) => self.answer(client, answer.as_ref().map(drop), now),
            }
        }
        if volatile_end.is_some() {
            self.volatile_until = self.volatile_until.max(now + DISK_RETRY);
        }
        let has_grown = segment.map(|segment| self.spool.update(segment)).is_some();
        self.note_cursor(cursor);
        has_grown
    }

    /// `cursor` follows all that the spool holds now.
    fn note_cursor(&mut self, cursor: Option<Vec<u8>>) {
        let Some(cursor) = cursor else { return };
        let end = self.spool.segments().back().map(end_of);
        self.undelivered_cursors.pop_back_if(|(earlier_end, _)| *earlier_end == end);
        self.undelivered_cursors.push_back((end, cursor.clone()));
        self.last_cursor = Some(cursor);
    }

    fn tell_delivered_cursors(&mut self, status: &DeliveryStatus<'_>) {
        let Producer::Puller(link) = &self.producer else { return };
        let segments = self.spool.segments();
        let is_delivered = |end: Position| {
            // A segment that has left the spool was delivered, and so were those before it.
            let Some(last) = segments.iter().position(|segment| segment.id == end.generation) else { return true };
            let mut ends = segments.range(..last).map(end_of).chain([end]);
            ends.all(|end| (status.delivered)(end.generation) >= end.offset)
        };
        let count = self.undelivered_cursors.iter().take_while(|(end, _)| end.is_none_or(is_delivered)).count();
        let last = self.undelivered_cursors.drain(..count).next_back();
        match last {
            Some((_, cursor)) if status.is_provisional => self.undelivered_cursors.push_front((None, cursor)),
            Some((_, cursor)) => link.tell_delivered(cursor),
            None => {}
        }
    }

    fn answer_awaited(&mut self, status: &DeliveryStatus<'_>, now: Tick) {
        while let Some(&AwaitedAnswer { client, end, due }) = self.awaited.front() {
            if (status.delivered)(end.generation) >= end.offset {
                self.answer(client, Ok(()), now);
            } else if status.is_failing || due <= now {
                self.answer(client, Err(&Refusal::later("an output has not taken the records")), now);
            } else {
                break;
            }
            self.awaited.pop_front();
        }
    }

    fn turn_submissions_away(&mut self, status: &DeliveryStatus<'_>, now: Tick) {
        let has_no_room = self.spool.is_open() && self.spool.room() == 0;
        self.no_room_since = has_no_room.then(|| self.no_room_since.unwrap_or(now));
        let was_full = self.is_full;
        self.is_full = self.no_room_since.is_some_and(|since| now >= since + FULL_AFTER);
        if self.is_full && !was_full {
            self.notifier.tell(Notice::SpoolFull { listener: self.name.clone() });
        }
        let reason = if self.is_full {
            "the spool is full"
        } else if now < self.volatile_until && status.is_failing {
            // They would be refused after all, and then be delivered once for each retry.
            "an output is failing"
        } else {
            return;
        };
        let (refused, kept): (VecDeque<_>, _) =
            self.pending.submissions.drain(..).partition(|waiting| waiting.submission.is_awaited());
        self.pending.submissions = kept;
        refused.into_iter().for_each(|waiting| self.answer(waiting.client, Err(&Refusal::later(reason)), now));
    }

    fn start_append(&mut self, now: Now) {
        let pending = &mut self.pending;
        let has_submissions = !pending.submissions.is_empty() && pending.room > 0;
        if self.in_transit.is_some()
            || !(pending.has_lines_or_cursor() || has_submissions || !self.delivered.is_empty())
        {
            return;
        }
        let (lines, cursor) = (pending.lines.take(std::mem::take(&mut self.spare)), pending.cursor.take());
        // A stored cursor would let a restart skip the records that are only in memory.
        let may_store_cursor = self.volatile_until < Tick::MAX && self.spool.segments().iter().all(Segment::is_on_disk);
        let len = lines.bytes().len();
        self.records_received += lines.records();
        let append = Append {
            lines,
            submissions: std::mem::take(&mut pending.submissions),
            cursor: cursor.clone().filter(|_| may_store_cursor),
            room: pending.room,
            caps: self.spool.caps(),
            delivered: std::mem::take(&mut self.delivered),
            starts_segment: std::mem::take(&mut self.must_start_segment),
            now,
        };
        self.in_transit = Some(InTransit { len, cursor });
        pending.room = pending.room.saturating_sub(len);
        // If the thread has panicked, the watcher hears of it.
        let _ = self.appends.send(append);
    }

    pub(crate) fn count_lost(&mut self, bytes: u64) {
        self.bytes_lost += bytes;
    }

    pub(crate) fn busy(&self) -> Duration {
        self.busy.total()
    }

    pub(crate) fn report(&self, pipeline: &str) -> ListenerReport {
        let mut report = ListenerReport {
            pipeline: pipeline.to_owned(),
            name: self.name.clone(),
            address: None,
            connections: 0,
            records: self.records_received + self.pending.lines.records(),
            bytes_received: self.pending.bytes_received,
            dropped: 0,
            refused: 0,
            bytes_spooled: self.spool.size(),
            bytes_lost: self.bytes_lost,
            full: self.is_full,
            last_error: None,
        };
        if let Some(listener) = self.listener() {
            listener.describe(&mut report);
        }
        report
    }
}

fn end_of(segment: &Segment) -> Position {
    Position { generation: segment.id, offset: segment.len }
}

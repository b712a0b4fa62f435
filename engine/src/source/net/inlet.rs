//! A spool as the watcher keeps it: filled from its listener, and emptied as the outputs take delivery.
//!
//! An inlet outlives a reload, with its connections. One whose listener is gone is only emptied.

use super::intake::{Outbox, Parcel, Receipt};
use super::port::{Port, Sockets};
use super::reception::Reception;
use super::requests::Refusal;
use super::terms::Terms;
use crate::clock::{Now, SECOND, Tick, earliest, nanoseconds};
use crate::counters::Meter;
use crate::notice::{Notice, Notifier};
use crate::pipeline::mailbox::{Event, Mailbox};
use crate::report::ListenerReport;
use crate::state::spool::writer::{DISK_RETRY, SpoolWriter};
use crate::state::spool::{Segment, Spool};
use crossbeam_channel::{Receiver, Sender, bounded};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::ledger::GenerationId;
use mio::Token;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

/// A spool that has no room for this long counts as full. Until then, requests wait.
const FULL_AFTER: i64 = SECOND;
const LONGEST_DELIVERY: i64 = 30 * SECOND;

/// What an inlet needs to know of the outputs.
pub(crate) struct Outlook<'a> {
    /// Up to where every output has a segment.
    pub(crate) delivered: &'a dyn Fn(GenerationId) -> u64,
    pub(crate) is_failing: bool,
}

/// A request whose records are only in memory. It is answered when they are delivered.
struct Awaited {
    client: Token,
    segment: GenerationId,
    end: u64,
    due: Tick,
}

pub(crate) struct Inlet {
    pub(crate) name: String,
    pub(crate) spool: Spool,
    reception: Option<Reception>,
    outbox: Outbox,
    parcels: Sender<Parcel>,
    receipts: Receiver<Receipt>,
    /// The size of the lines that the spool's thread has, if it has a parcel.
    in_transit: Option<usize>,
    spare: Buffer,
    delivered: Vec<Segment>,
    seals: bool,
    /// Until when records go to memory: for ever with no directory, and for a while after the disk has failed.
    volatile_until: Tick,
    awaited: VecDeque<Awaited>,
    no_room_since: Option<Tick>,
    is_full: bool,
    /// What it deleted although an output that is gone had not taken it.
    pub(crate) bytes_lost: u64,
    pub(crate) busy: Arc<Meter>,
    notifier: Notifier,
}

impl Inlet {
    /// Also gives the work of its thread, which ends when the inlet is dropped.
    pub(crate) fn new(
        name: String,
        spool: Spool,
        directory: Option<PathBuf>,
        mailbox: Mailbox,
        notifier: Notifier,
    ) -> (Self, impl FnOnce() + Send + use<>) {
        let ((parcels, parcel_queue), (receipt_sender, receipts)) = (bounded::<Parcel>(1), bounded(1));
        let (volatile_until, busy) =
            (if directory.is_none() { Tick::MAX } else { Tick::MIN }, Arc::new(Meter::default()));
        let (mut writer, meter) = (SpoolWriter::new(directory, notifier.clone()), busy.clone());
        let work = move || {
            for parcel in parcel_queue {
                let _ = receipt_sender.send(meter.time(|| parcel.store(&mut writer)));
                mailbox.interrupt(Event::RoomFreed);
            }
        };
        let inlet = Self {
            name,
            spool,
            reception: None,
            outbox: Outbox::default(),
            parcels,
            receipts,
            in_transit: None,
            spare: Buffer::default(),
            delivered: Vec::new(),
            seals: false,
            volatile_until,
            awaited: VecDeque::new(),
            no_room_since: None,
            is_full: false,
            bytes_lost: 0,
            busy,
            notifier,
        };
        (inlet, work)
    }

    /// Starts to listen, or goes on with new terms. With no port, it keeps trying to bind one.
    pub(crate) fn open(&mut self, terms: Arc<Terms>, port: Option<Arc<Port>>, sockets: &mut Sockets, now: Tick) {
        let reception = self.reception.get_or_insert_with(|| Reception::new(terms.clone(), self.notifier.clone()));
        reception.open(terms, port, sockets, now);
        self.spool.is_open = true;
    }

    /// Takes no new clients, and reads what the present ones have sent, until `deadline` at most.
    pub(crate) fn close(&mut self, deadline: Tick, sockets: &mut Sockets, now: Now) {
        self.reception.iter_mut().for_each(|reception| reception.close(deadline, &mut self.outbox, sockets, now));
    }

    pub(crate) fn port(&self) -> Option<&Arc<Port>> {
        self.reception.as_ref()?.port()
    }

    pub(crate) fn never_opened(&self) -> bool {
        self.reception.as_ref().is_some_and(|reception| reception.address.is_none())
    }

    pub(crate) fn on_ready(&mut self, token: Token, now: Tick) {
        self.reception.iter_mut().for_each(|reception| reception.on_ready(token, now));
    }

    /// It is closed, and its thread has nothing left to do.
    pub(crate) fn is_at_rest(&self) -> bool {
        !self.spool.is_open && self.in_transit.is_none()
    }

    pub(crate) fn deadline(&self, now: Tick) -> Option<Tick> {
        let deadlines = [
            self.reception.as_ref().and_then(|reception| reception.deadline(&self.outbox, now)),
            self.awaited.front().map(|awaited| awaited.due),
            self.no_room_since.filter(|_| !self.is_full).map(|since| since + FULL_AFTER),
        ];
        deadlines.into_iter().fold(None, earliest)
    }

    /// Does what there is to do. Tells whether the spool changed.
    pub(crate) fn turn(&mut self, outlook: &Outlook<'_>, sockets: &mut Sockets, now: Now) -> bool {
        let mut has_changed = self.receipts.try_recv().is_ok_and(|receipt| self.take(receipt, now.tick));
        self.answer_awaited(outlook, now.tick);
        self.outbox.room = self.spool.room().saturating_sub(self.in_transit.unwrap_or(0));
        if let Some(reception) = &mut self.reception {
            reception.serve(&mut self.outbox, sockets, now);
        }
        let is_over = self.reception.as_ref().is_none_or(Reception::is_over);
        if is_over && self.spool.is_open && self.in_transit.is_none() && self.outbox.lines.is_empty() {
            self.outbox.requests.clear();
            self.spool.close();
            (self.seals, has_changed) = (true, true);
        }
        // Only a sealed segment is removed, and a reload may have lowered the cap below the size of the open one.
        if self.spool.room() == 0 && self.in_transit.is_none() && self.spool.seal() {
            (self.seals, has_changed) = (true, true);
        }
        let is_delivered = |segment: &mut Segment| segment.is_sealed && (outlook.delivered)(segment.id) >= segment.len;
        while let Some(segment) = self.spool.segments.pop_front_if(is_delivered) {
            self.delivered.extend(Some(segment).filter(Segment::is_on_disk));
            has_changed = true;
        }
        self.outbox.room = self.spool.room().saturating_sub(self.in_transit.unwrap_or(0));
        self.turn_requests_away(outlook, now.tick);
        self.dispatch(now);
        has_changed
    }

    fn answer(&mut self, client: Token, answer: Result<(), &Refusal>, now: Tick) {
        self.reception.iter_mut().for_each(|reception| reception.connections.answer(client, answer, now));
    }

    /// Tells whether the spool grew.
    fn take(&mut self, mut receipt: Receipt, now: Tick) -> bool {
        receipt.left.append(&mut self.outbox.requests);
        (self.in_transit, self.spare, self.outbox.requests) = (None, receipt.spare, receipt.left);
        for (client, answer) in receipt.answers {
            self.outbox.records_received += answer.as_ref().unwrap_or(&0);
            match (answer, receipt.segment.as_ref().filter(|segment| !segment.is_on_disk())) {
                (Ok(1..), Some(segment)) => {
                    let due = now + LONGEST_DELIVERY;
                    self.awaited.push_back(Awaited { client, segment: segment.id, end: segment.len, due });
                }
                (answer, _) => self.answer(client, answer.as_ref().map(drop), now),
            }
        }
        let Some(segment) = receipt.segment else { return false };
        if !segment.is_on_disk() {
            self.volatile_until = self.volatile_until.max(now + nanoseconds(DISK_RETRY));
        }
        self.spool.update(segment);
        true
    }

    fn answer_awaited(&mut self, outlook: &Outlook<'_>, now: Tick) {
        while let Some(&Awaited { client, segment, end, due }) = self.awaited.front() {
            if (outlook.delivered)(segment) >= end {
                self.answer(client, Ok(()), now);
            } else if outlook.is_failing || due <= now {
                self.answer(client, Err(&Refusal::later("an output has not taken the records")), now);
            } else {
                break;
            }
            self.awaited.pop_front();
        }
    }

    fn turn_requests_away(&mut self, outlook: &Outlook<'_>, now: Tick) {
        let has_no_room = self.spool.is_open && self.spool.room() == 0;
        self.no_room_since = has_no_room.then(|| self.no_room_since.unwrap_or(now));
        let is_full = self.no_room_since.is_some_and(|since| now >= since + FULL_AFTER);
        if !std::mem::replace(&mut self.is_full, is_full) && is_full {
            self.notifier.tell(Notice::SpoolFull { listener: self.name.clone() });
        }
        let reason = match is_full {
            true => "the spool is full",
            // They would be refused after all, and then be delivered once for each retry.
            false if now < self.volatile_until && outlook.is_failing => "an output is failing",
            false => return,
        };
        while let Some(request) = self.outbox.requests.pop_front() {
            self.answer(request.client, Err(&Refusal::later(reason)), now);
        }
    }

    fn dispatch(&mut self, now: Now) {
        let Outbox { lines, requests, room, .. } = &mut self.outbox;
        let has_work = !lines.is_empty() || !self.delivered.is_empty() || (!requests.is_empty() && *room > 0);
        if self.in_transit.is_some() || !has_work {
            return;
        }
        self.in_transit = Some(lines.len());
        let parcel = Parcel {
            lines: std::mem::replace(lines, std::mem::take(&mut self.spare)),
            requests: std::mem::take(requests),
            terms: self.reception.as_ref().map(|reception| reception.connections.terms.clone()),
            room: *room,
            caps: self.spool.caps,
            delivered: std::mem::take(&mut self.delivered),
            seals: std::mem::take(&mut self.seals),
            wall: now.wall,
        };
        *room = room.saturating_sub(parcel.lines.len());
        // If the thread has panicked, the watcher hears of it.
        let _ = self.parcels.send(parcel);
    }

    pub(crate) fn report(&self, pipeline: &str) -> ListenerReport {
        let reception = self.reception.as_ref();
        ListenerReport {
            pipeline: pipeline.to_owned(),
            name: self.name.clone(),
            address: reception.and_then(|reception| reception.address),
            connections: reception.map_or(0, |reception| reception.connections.len() as u64),
            records: self.outbox.records_received,
            bytes_received: self.outbox.bytes_received,
            dropped: reception.map_or(0, Reception::dropped),
            refused: reception.map_or(0, |reception| reception.connections.refused),
            bytes_spooled: self.spool.size(),
            bytes_lost: self.bytes_lost,
            full: self.is_full,
            last_error: reception.and_then(|reception| reception.connections.last_error.clone()),
        }
    }

    /// False once its listener is gone and its spool is empty.
    pub(crate) fn is_in_use(&self) -> bool {
        self.spool.is_open || !self.spool.segments.is_empty()
    }
}

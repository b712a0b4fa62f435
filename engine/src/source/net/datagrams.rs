//! Reading a UDP socket, and counting what the kernel drops while that has to wait.

use super::datagram_batch::{self, Batch};
use super::frames::split_datagram;
use super::intake::Outbox;
use super::terms::Terms;
use crate::clock::{Now, SECOND, Tick, earliest};
use crate::notice::{Notice, Notifier};
use rustix::net::sockopt;
use std::net::UdpSocket;

const USUAL_SOCKET_BUFFER: usize = 4 << 20;
const BATCHES_PER_TURN: usize = 64;
/// Even an empty one takes this much of a socket's buffer.
const LEAST_DATAGRAM_COST: usize = 256;

#[derive(Default)]
pub(super) struct Datagrams {
    batch: Batch,
    pub(super) is_readable: bool,
    count_at: Option<Tick>,
    /// As the kernel last gave it.
    drops: u32,
    pub(super) dropped: u64,
}

impl Datagrams {
    pub(super) fn adopt(&mut self, socket: &UdpSocket, terms: &Terms, notifier: &Notifier) {
        let wanted = terms.socket_buffer.unwrap_or(USUAL_SOCKET_BUFFER);
        let _ = sockopt::set_socket_recv_buffer_size(socket, wanted);
        // A privileged process may pass the system's limit.
        #[cfg(target_os = "linux")]
        let _ = sockopt::set_socket_recv_buffer_size_force(socket, wanted);
        // Linux doubles the size, for its bookkeeping.
        let granted = sockopt::socket_recv_buffer_size(socket).unwrap_or(0) >> u8::from(cfg!(target_os = "linux"));
        if terms.socket_buffer.is_some() && granted < wanted {
            notifier.tell(Notice::SmallSocketBuffer { listener: terms.name.clone(), granted });
        }
        (self.drops, self.is_readable) = (datagram_batch::drops(socket), true);
    }

    pub(super) fn deadline(&self, outbox: &Outbox, now: Tick) -> Option<Tick> {
        earliest(self.count_at, (self.is_readable && outbox.takes_lines()).then_some(now))
    }

    pub(super) fn serve(&mut self, socket: &UdpSocket, outbox: &mut Outbox, now: Now) {
        if self.is_readable {
            self.count_at.get_or_insert(now.tick + SECOND);
        }
        for _ in 0..BATCHES_PER_TURN {
            if self.is_readable && outbox.takes_lines() {
                self.receive(socket, outbox, now);
            }
        }
    }

    /// Reads what the socket holds, whether there is room or not. A flood can't keep it at that.
    pub(super) fn take_the_rest(&mut self, socket: &UdpSocket, outbox: &mut Outbox, now: Now) {
        let held = sockopt::socket_recv_buffer_size(socket).unwrap_or(0);
        let until = outbox.bytes_received + held as u64;
        for _ in 0..=held / LEAST_DATAGRAM_COST {
            if self.is_readable && outbox.bytes_received < until {
                self.receive(socket, outbox, now);
            }
        }
    }

    fn receive(&mut self, socket: &UdpSocket, outbox: &mut Outbox, now: Now) {
        let received = self.batch.receive(socket, |sender, datagram| {
            outbox.bytes_received += datagram.len() as u64;
            let mut take = outbox.taker(sender, now);
            split_datagram(datagram, |record| take(record, false));
        });
        self.is_readable = received.is_ok();
    }

    /// Does so once a second while datagrams come, or else if `is_last`.
    pub(super) fn count_drops(&mut self, socket: &UdpSocket, is_last: bool, now: Tick) -> u64 {
        if !is_last && self.count_at.is_none_or(|due| now < due) {
            return 0;
        }
        self.count_at = (self.is_readable && !is_last).then_some(now + SECOND);
        let before = std::mem::replace(&mut self.drops, datagram_batch::drops(socket));
        let new = self.drops.wrapping_sub(before).into();
        self.dropped += new;
        new
    }
}

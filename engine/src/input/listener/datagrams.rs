//! Reading a socket of datagrams, and counting what the kernel drops while that has to wait.

use crate::base::clock::{Now, SECOND, Tick, earliest};
use crate::base::notice::{Notice, Notifier};
use crate::input::decoder::DatagramPlan;
use crate::input::pending::Pending;
use crate::net::server::datagrams::{DatagramBuffers, DatagramReader, dropped_by_kernel};
use crate::net::server::port::Port;
use rustix::net::sockopt;

const USUAL_SOCKET_BUFFER: usize = 4 << 20;
const CALLS_PER_TURN: usize = 64;
/// Even an empty datagram takes this much of a socket's buffer.
const LEAST_DATAGRAM_COST: usize = 256;

pub(super) struct Datagrams {
    name: String,
    plan: DatagramPlan,
    buffers: DatagramBuffers,
    is_readable: bool,
    /// When the drops are next counted. That is once a second while datagrams come.
    count_at: Option<Tick>,
    /// The kernel's count of drops, as it last gave it.
    kernel_count: u32,
    dropped: u64,
    notifier: Notifier,
}

impl Datagrams {
    pub(super) fn new(name: String, plan: DatagramPlan, notifier: Notifier) -> Self {
        let buffers = DatagramBuffers::default();
        Self { name, plan, buffers, is_readable: false, count_at: None, kernel_count: 0, dropped: 0, notifier }
    }

    pub(super) fn set_plan(&mut self, plan: DatagramPlan) {
        self.plan = plan;
    }

    pub(super) fn adopt(&mut self, socket: &Port) {
        let wanted = self.plan.socket_buffer.unwrap_or(USUAL_SOCKET_BUFFER);
        let _ = sockopt::set_socket_recv_buffer_size(socket, wanted);
        // A privileged process may pass the system's limit.
        #[cfg(target_os = "linux")]
        let _ = sockopt::set_socket_recv_buffer_size_force(socket, wanted);
        // Linux doubles the size, for its bookkeeping.
        let granted = sockopt::socket_recv_buffer_size(socket).unwrap_or(0) >> u8::from(cfg!(target_os = "linux"));
        if self.plan.socket_buffer.is_some() && granted < wanted {
            self.notifier.tell(Notice::SmallSocketBuffer { listener: self.name.clone(), granted });
        }
        self.kernel_count = dropped_by_kernel(socket);
        self.expect_datagrams();
    }

    pub(super) fn expect_datagrams(&mut self) {
        self.is_readable = true;
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped
    }

    pub(super) fn deadline(&self, pending: &Pending, now: Tick) -> Option<Tick> {
        earliest(self.count_at, (self.is_readable && pending.takes_lines()).then_some(now))
    }

    pub(super) fn serve(&mut self, socket: &Port, pending: &mut Pending, now: Now) {
        if self.is_readable {
            self.count_at.get_or_insert(now.tick + SECOND);
            self.receive(socket, pending, CALLS_PER_TURN, Pending::takes_lines, now);
        }
        if self.count_at.is_some_and(|due| due <= now.tick) {
            self.count_at = self.is_readable.then_some(now.tick + SECOND);
            self.count_drops(socket);
        }
    }

    /// Reads what the socket holds, whether there is room or not. A flood can't keep it at that.
    pub(super) fn take_the_rest(&mut self, socket: &Port, pending: &mut Pending, now: Now) {
        let held = sockopt::socket_recv_buffer_size(socket).unwrap_or(0);
        let until = pending.bytes_received + held as u64;
        self.receive(socket, pending, held / LEAST_DATAGRAM_COST + 1, |pending| pending.bytes_received < until, now);
        self.count_at = None;
        self.count_drops(socket);
    }

    fn receive(
        &mut self,
        socket: &Port,
        pending: &mut Pending,
        most_calls: usize,
        wants_more: impl Fn(&Pending) -> bool,
        now: Now,
    ) {
        let mut reader = DatagramReader::new(socket, &mut self.buffers);
        for _ in 0..most_calls {
            if !self.is_readable || !wants_more(pending) {
                break;
            }
            let received = reader.receive(|sender, datagram| {
                pending.bytes_received += datagram.len() as u64;
                pending.lines.begin(sender, now.wall);
                (self.plan.decode)(datagram, &mut pending.lines);
            });
            self.is_readable = received.is_ok();
        }
    }

    pub(super) fn count_drops(&mut self, socket: &Port) {
        let before = std::mem::replace(&mut self.kernel_count, dropped_by_kernel(socket));
        if let datagrams @ 1.. = u64::from(self.kernel_count.wrapping_sub(before)) {
            self.dropped += datagrams;
            self.notifier.tell(Notice::Dropped { listener: self.name.clone(), datagrams });
        }
    }
}

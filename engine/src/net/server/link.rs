//! An accepted socket, with or without TLS. Nothing here waits.

use super::port::Accepted;
use crate::net::tls;
use rustix::net::sockopt;
use rustix::net::{RecvFlags, Shutdown};
use std::io::{self, Write};
use std::time::Duration;

/// A peer that has vanished is found out after this long, and a few probes more.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Link {
    socket: Accepted,
    tls: Option<tls::Session>,
    unsent: Vec<u8>,
    /// Nothing is sent after what is queued.
    is_hanging_up: bool,
}

impl Link {
    pub(crate) fn new(socket: Accepted, tls: Option<&tls::Server>) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        if let Accepted::Network(socket, _) = &socket {
            socket.set_nodelay(true)?;
            sockopt::set_socket_keepalive(socket, true)?;
            sockopt::set_tcp_keepidle(socket, KEEPALIVE_AFTER)?;
            sockopt::set_tcp_keepintvl(socket, KEEPALIVE_INTERVAL)?;
        }
        let tls = tls.map(tls::Server::accept).transpose()?;
        Ok(Self { socket, tls, unsent: Vec::new(), is_hanging_up: false })
    }

    /// Gives `None` if a record of TLS was read that gave no bytes. A broken session is `InvalidData`.
    pub(crate) fn read(&mut self, into: &mut [u8]) -> io::Result<Option<usize>> {
        match (&mut self.tls, &self.socket) {
            (Some(tls), Accepted::Network(socket, _)) => tls.read(socket, into),
            (_, socket) => Ok(Some(rustix::io::read(socket, into)?)),
        }
    }

    pub(crate) fn has_unread(&self) -> bool {
        rustix::net::recv(&self.socket, &mut [0; 1], RecvFlags::PEEK).is_ok_and(|(count, _)| count > 0)
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) {
        match &mut self.tls {
            Some(tls) => tls.queue(bytes),
            None => self.unsent.extend_from_slice(bytes),
        }
    }

    pub(crate) fn hang_up(&mut self) {
        self.tls.iter_mut().for_each(tls::Session::close);
        self.is_hanging_up = true;
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        if let (Some(tls), Accepted::Network(socket, _)) = (&mut self.tls, &self.socket) {
            tls.flush(socket)?;
        }
        while !self.unsent.is_empty() {
            let written = match &mut self.socket {
                Accepted::Network(socket, _) => socket.write(&self.unsent)?,
                Accepted::Unix(socket) => socket.write(&self.unsent)?,
            };
            self.unsent.drain(..written);
        }
        if std::mem::take(&mut self.is_hanging_up) {
            Ok(rustix::net::shutdown(&self.socket, Shutdown::Write)?)
        } else {
            Ok(())
        }
    }
}

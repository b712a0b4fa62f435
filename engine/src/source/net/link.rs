//! An accepted socket, with or without TLS. Nothing here waits.

use crate::tls;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

pub(super) struct Link {
    socket: TcpStream,
    tls: Option<tls::Session>,
    unsent: Vec<u8>,
    /// Nothing is sent after what is queued.
    is_hanging_up: bool,
}

impl Link {
    pub(super) fn new(socket: TcpStream, tls: Option<&tls::Server>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let tls = tls.map(tls::Server::accept).transpose()?;
        Ok(Self { socket, tls, unsent: Vec::new(), is_hanging_up: false })
    }

    /// `None` if a record of TLS was read that gave no bytes. A broken session is `InvalidData`.
    pub(super) fn read(&mut self, into: &mut [u8]) -> io::Result<Option<usize>> {
        match &mut self.tls {
            Some(tls) => tls.read(&self.socket, into),
            None => self.socket.read(into).map(Some),
        }
    }

    pub(super) fn send(&mut self, bytes: &[u8]) {
        match &mut self.tls {
            Some(tls) => tls.queue(bytes),
            None => self.unsent.extend_from_slice(bytes),
        }
    }

    pub(super) fn hang_up(&mut self) {
        self.tls.iter_mut().for_each(tls::Session::close);
        self.is_hanging_up = true;
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.tls.iter_mut().try_for_each(|tls| tls.flush(&self.socket))?;
        while !self.unsent.is_empty() {
            let written = self.socket.write(&self.unsent)?;
            self.unsent.drain(..written);
        }
        if std::mem::take(&mut self.is_hanging_up) { self.socket.shutdown(Shutdown::Write) } else { Ok(()) }
    }
}

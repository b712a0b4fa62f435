//! An accepted socket, with or without TLS. Nothing here waits.

use rustls::{ServerConfig, ServerConnection};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

pub(super) struct Link {
    socket: TcpStream,
    tls: Option<Box<ServerConnection>>,
    unsent: Vec<u8>,
    /// Nothing is sent after what is queued.
    is_hanging_up: bool,
}

impl Link {
    pub(super) fn new(socket: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let tls = tls.map(ServerConnection::new).transpose().map_err(io::Error::other)?;
        Ok(Self { socket, tls: tls.map(Box::new), unsent: Vec::new(), is_hanging_up: false })
    }

    /// `None` if a record of TLS was read that gave no bytes. A broken session is `InvalidData`.
    pub(super) fn read(&mut self, into: &mut [u8]) -> io::Result<Option<usize>> {
        let Some(tls) = &mut self.tls else { return self.socket.read(into).map(Some) };
        match tls.reader().read(into) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result.map(Some),
        }
        tls.read_tls(&mut self.socket)?;
        let processed = tls.process_new_packets();
        // What the peer sent can still be read when it no longer listens.
        let _ = self.flush();
        processed.map(|_| None).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    pub(super) fn send(&mut self, bytes: &[u8]) {
        match &mut self.tls {
            // A reply is far smaller than the session's buffer.
            Some(tls) => drop(tls.writer().write_all(bytes)),
            None => self.unsent.extend_from_slice(bytes),
        }
    }

    pub(super) fn hang_up(&mut self) {
        self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
        self.is_hanging_up = true;
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        while !self.unsent.is_empty() {
            let written = self.socket.write(&self.unsent)?;
            self.unsent.drain(..written);
        }
        if std::mem::take(&mut self.is_hanging_up) { self.socket.shutdown(Shutdown::Write) } else { Ok(()) }
    }
}

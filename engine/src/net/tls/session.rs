//! One connection's TLS. It waits only if its socket does.

use std::io::{self, Read, Write};
use std::net::TcpStream;

pub(crate) struct Session(Box<rustls::Connection>);

impl Session {
    pub(super) fn new(connection: impl Into<rustls::Connection>) -> Self {
        let mut connection = Box::new(connection.into());
        // Callers queue a bounded amount between flushes.
        connection.set_buffer_limit(None);
        Self(connection)
    }

    /// Gives `None` if a record of TLS was read that gave no bytes. A broken session is `InvalidData`.
    pub(crate) fn read(&mut self, mut socket: &TcpStream, into: &mut [u8]) -> io::Result<Option<usize>> {
        match self.0.reader().read(into) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result.map(Some),
        }
        self.0.read_tls(&mut socket)?;
        let processed = self.0.process_new_packets();
        // What the peer sent can still be read when it no longer listens.
        let _ = self.flush(socket);
        processed.map(|_| None).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    pub(crate) fn queue(&mut self, bytes: &[u8]) {
        // With no limit, this can't fail.
        let _ = self.0.writer().write_all(bytes);
    }

    /// Queues the word that nothing more will come.
    pub(crate) fn close(&mut self) {
        self.0.send_close_notify();
    }

    pub(crate) fn flush(&mut self, mut socket: &TcpStream) -> io::Result<()> {
        while self.0.wants_write() {
            self.0.write_tls(&mut socket)?;
        }
        Ok(())
    }
}

//! Lines over a TCP connection. Nothing answers them, so every sign of a dead connection is looked for.

use super::destination::{Endpoint, Sender};
use super::net::remote::Remote;
use super::net::socket::{Dialer, Socket};
use crate::Error;
use crate::description::Output;
use std::io;
use std::time::{Duration, Instant};

/// A proxy with nothing behind it, or a TLS 1.3 server that dislikes the client, hangs up only after accepting.
const PROBATION: Duration = Duration::from_millis(100);
/// Closing with unread bytes would reset the connection, and the server could lose the last lines.
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) struct Tcp(Dialer);

impl Tcp {
    /// With its name.
    pub(super) fn new(address: &str, output: &Output) -> Result<(String, Self), Error> {
        let url = if address.contains("://") { address.to_owned() } else { format!("tcp://{address}") };
        let remote = Remote::new(&url, ["tcp", "tls"], output)?;
        let port =
            remote.port.filter(|_| remote.path.is_empty() && remote.query.is_none() && remote.headers.is_empty());
        let port =
            port.ok_or_else(|| Error::invalid("target", "the target must look like HOST:PORT or tls://HOST:PORT"))?;
        Ok((remote.name().trim_start_matches("tcp://").to_owned(), Self(Dialer::new(&remote, port, None))))
    }

    fn write(&self, kept: &mut Kept, bytes: &[u8]) -> io::Result<()> {
        let mut socket = kept.0.take();
        socket.take_if(|socket| watch(socket, Duration::ZERO).is_err());
        let mut socket = match socket {
            Some(socket) => socket,
            None => self.0.connect().and_then(|mut socket| watch(&mut socket, PROBATION).map(|()| socket))?,
        };
        socket.write_all(bytes)?;
        kept.0 = Some(socket);
        Ok(())
    }
}

impl Endpoint for Tcp {
    fn sender(&self) -> Sender<'_> {
        let mut kept = Kept(None);
        Box::new(move |request| self.write(&mut kept, request.wire).into())
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }
}

/// Discards what the server sends for this long, and fails if it hangs up.
fn watch(socket: &mut Socket, duration: Duration) -> io::Result<()> {
    let (end, mut ignored) = (Instant::now() + duration, [0; 16 << 10]);
    // A server that never stops talking must not keep the lines from going out.
    while socket.read(&mut ignored, end.saturating_duration_since(Instant::now()))? > 0
        && Instant::now() < end + PROBATION
    {}
    Ok(())
}

struct Kept(Option<Socket>);

impl Drop for Kept {
    fn drop(&mut self) {
        if let Some(socket) = &mut self.0 {
            let _ = socket.finish().and_then(|()| watch(socket, FAREWELL));
        }
    }
}

//! JSON lines over a TCP connection. Nothing answers them, so every sign of a dead connection is looked for.

use super::assembler::Assembler;
use super::json_lines::LineSplitter;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, RequestSender, codec_of};
use super::layouts::json::JsonPlan;
use super::renderer::Renderer;
use super::splitter::Splitter;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::fs::OwnFile;
use crate::base::output_state::OutputState;
use crate::config::Output;
use crate::net::client::remote::Remote;
use crate::net::client::socket::{Dialer, Socket};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A proxy with nothing behind it, or a TLS 1.3 server that dislikes the client, hangs up only after accepting.
const PROBATION: Duration = Duration::from_millis(100);
/// Closing with unread bytes would reset the connection, and the server could lose the last lines.
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) fn builder<'a>(address: &'a str, output: &'a Output) -> Builder<'a> {
    Builder::new([Remote::settings(address), JsonPlan::SETTINGS.into()].concat(), move |_| {
        let codec = codec_of(output, Codec::Plain)?;
        let url = if address.contains("://") { address.to_owned() } else { format!("tcp://{address}") };
        let remote = Remote::new(&url, ["tcp", "tls"], output)?;
        let port =
            remote.port.filter(|_| remote.path.is_empty() && remote.query.is_none() && remote.headers.is_empty());
        let port =
            port.ok_or_else(|| Error::invalid("target", "the target must look like HOST:PORT or tls://HOST:PORT"))?;
        Ok(TcpKind { remote, port, codec, json: JsonPlan::new(output, OutputRole::Ships)? })
    })
}

struct TcpKind {
    remote: Remote,
    port: u16,
    codec: Codec,
    json: JsonPlan,
}

impl OutputKind for TcpKind {
    fn name(&self) -> String {
        format!("tcp={}", self.remote.name().trim_start_matches("tcp://"))
    }

    fn needs(&self) -> Needs {
        self.json.needs(self.codec, Batching::Network)
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        self.json.renderer()
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(Box::new(Tcp(Dialer::new(&self.remote, self.port, None))))
    }

    /// Nothing is refused here, but a named output may get what was kept while it was an `http` one.
    fn splitter(&self) -> Option<&dyn Splitter> {
        Some(&LineSplitter)
    }
}

pub(super) struct Tcp(pub(super) Dialer);

impl Tcp {
    fn write(&self, kept: &mut KeptSocket, bytes: &[u8]) -> io::Result<()> {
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
    fn sender(&self) -> RequestSender<'_> {
        let mut kept = KeptSocket(None);
        Box::new(move |request| self.write(&mut kept, request.wire).into())
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn reopen(&self) {}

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

struct KeptSocket(Option<Socket>);

impl Drop for KeptSocket {
    fn drop(&mut self) {
        if let Some(socket) = &mut self.0 {
            let _ = socket.finish().and_then(|()| watch(socket, FAREWELL));
        }
    }
}

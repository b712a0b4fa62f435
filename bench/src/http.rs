//! A small HTTP/1.1 server on loopback, for receivers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

pub struct Request<'a> {
    /// Counts the server's connections from 0.
    pub connection: usize,
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    /// Decompressed.
    pub body: &'a [u8],
    pub wire_len: usize,
}

impl Request<'_> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[derive(Default)]
pub struct Reply {
    /// 0 closes the connection with no answer.
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl From<u16> for Reply {
    fn from(status: u16) -> Self {
        Self { status, ..Self::default() }
    }
}

/// Stops listening when it is dropped, and answers nothing more on open connections.
pub struct Server {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
    accepting: Option<JoinHandle<()>>,
}

impl Server {
    /// Port 0 takes any free one.
    pub fn start(port: u16, handler: impl Fn(&Request<'_>) -> Reply + Send + Sync + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let (address, stopped, handler) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)), Arc::new(handler));
        let is_stopped = stopped.clone();
        let accepting = std::thread::spawn(move || {
            for (connection, stream) in
                listener.incoming().flatten().take_while(|_| !is_stopped.load(Relaxed)).enumerate()
            {
                let (handler, is_stopped) = (handler.clone(), is_stopped.clone());
                let answer = move |request: &Request<'_>| {
                    if is_stopped.load(Relaxed) { Reply::default() } else { handler(request) }
                };
                std::thread::spawn(move || serve(&stream, connection, answer));
            }
        });
        Ok(Self { address, stopped, accepting: Some(accepting) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
        if TcpStream::connect(self.address).is_ok() {
            self.accepting.take().map(JoinHandle::join);
        }
    }
}

fn serve(mut stream: &TcpStream, connection: usize, answer: impl Fn(&Request<'_>) -> Reply) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut reader, mut wire, mut plain) = (BufReader::new(stream), Vec::new(), Vec::new());
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Ok(());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let headers = parsed
            .headers
            .iter()
            .map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned()));
        let mut request = Request {
            connection,
            target: parsed.path.unwrap_or_default().to_owned(),
            headers: headers.collect(),
            body: &[],
            wire_len: 0,
        };
        request.wire_len = request.header("content-length").and_then(|len| len.parse().ok()).unwrap_or(0);
        wire.resize(request.wire_len, 0);
        reader.read_exact(&mut wire)?;
        plain.clear();
        request.body = match request.header("content-encoding") {
            Some("gzip") => flate2::read::GzDecoder::new(&wire[..]).read_to_end(&mut plain).map(|_| &plain)?,
            Some("zstd") => zstd::stream::copy_decode(&wire[..], &mut plain).map(|()| &plain)?,
            _ => &wire,
        };
        let Reply { status: status @ 1.., headers, body } = answer(&request) else { return Ok(()) };
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
        stream.write_all(&[head.as_bytes(), &body].concat())?;
    }
}

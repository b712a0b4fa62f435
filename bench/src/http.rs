//! A small HTTP/1.1 server on loopback, for receivers.

pub use crate::server::Server;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

pub struct Request<'a> {
    /// Counts the server's connections from 0.
    pub connection: usize,
    pub method: String,
    pub target: String,
    /// The names are in lower case.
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
    /// A status of 0 closes the connection with no answer.
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl From<u16> for Reply {
    fn from(status: u16) -> Self {
        Self { status, ..Self::default() }
    }
}

impl Server {
    pub fn start(port: u16, handler: impl Handler) -> io::Result<Self> {
        Self::listen(port, move |stream, connection| serve(stream, connection, &handler))
    }
}

pub trait Handler: Fn(&Request<'_>) -> Reply + Send + Sync + 'static {}

impl<F: Fn(&Request<'_>) -> Reply + Send + Sync + 'static> Handler for F {}

pub(crate) fn decompress<'a>(encoding: Option<&str>, wire: &'a [u8], plain: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    plain.clear();
    match encoding {
        Some("gzip") => flate2::read::GzDecoder::new(wire).read_to_end(plain).map(|_| &plain[..]),
        Some("zstd") => zstd::stream::copy_decode(wire, &mut *plain).map(|()| &plain[..]),
        _ => Ok(wire),
    }
}

fn serve(mut stream: &TcpStream, connection: usize, answer: impl Fn(&Request<'_>) -> Reply) -> io::Result<()> {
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
            method: parsed.method.unwrap_or_default().to_owned(),
            target: parsed.path.unwrap_or_default().to_owned(),
            headers: headers.collect(),
            body: &[],
            wire_len: 0,
        };
        request.wire_len = request.header("content-length").and_then(|len| len.parse().ok()).unwrap_or(0);
        wire.resize(request.wire_len, 0);
        reader.read_exact(&mut wire)?;
        request.body = decompress(request.header("content-encoding"), &wire, &mut plain)?;
        let Reply { status: status @ 1.., headers, body } = answer(&request) else { return Ok(()) };
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
        stream.write_all(&[head.as_bytes(), &body].concat())?;
    }
}

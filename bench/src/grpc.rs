//! Just enough of a gRPC server to take one call at a time on each connection. It reads no request headers.

use crate::http::{Handler, Reply, Request, decompress};
use crate::server::Server;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const INITIAL_WINDOW_SIZE: u8 = 4;
const WINDOW: u32 = 256 << 10;

impl Server {
    /// A reply's headers are its trailers. Its status is 200, or 0 for a GOAWAY that refuses the call.
    pub fn start_grpc(port: u16, handler: impl Handler) -> io::Result<Self> {
        Self::listen(port, move |stream, connection| serve(stream, connection, &handler))
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Encodes headers as HPACK literals. Each must be under 127 bytes.
fn header_block<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<u8> {
    let literal = |(name, value): (&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    headers.into_iter().flat_map(literal).collect()
}

fn serve(mut socket: &TcpStream, connection: usize, answer: &impl Handler) -> io::Result<()> {
    let (mut reader, mut wire, mut plain, mut unreturned) =
        (BufReader::with_capacity(64 << 10, socket), Vec::new(), Vec::new(), 0);
    reader.read_exact(&mut [0; 24])?;
    let setting = [&[0, INITIAL_WINDOW_SIZE][..], &WINDOW.to_be_bytes()].concat();
    socket.write_all(&[frame(SETTINGS, 0, 0, &setting), frame(WINDOW_UPDATE, 0, 0, &WINDOW.to_be_bytes())].concat())?;
    loop {
        let mut head = [0; 9];
        reader.read_exact(&mut head)?;
        let [high, middle, low, kind, flags, stream @ ..] = head;
        let (len, stream, start) = (u32::from_be_bytes([0, high, middle, low]), u32::from_be_bytes(stream), wire.len());
        reader.by_ref().take(len.into()).read_to_end(&mut wire)?;
        if kind != DATA {
            wire.truncate(start);
            if kind == SETTINGS && flags != ACK {
                socket.write_all(&frame(SETTINGS, ACK, 0, &[]))?;
            }
            continue;
        }
        unreturned += len;
        if unreturned >= WINDOW / 2 {
            let credit = std::mem::take(&mut unreturned).to_be_bytes();
            socket.write_all(&[0, stream].map(|stream| frame(WINDOW_UPDATE, 0, stream, &credit)).concat())?;
        }
        if flags & END_STREAM == 0 {
            continue;
        }
        let encoding = (wire[0] == 1).then_some(if wire[5] == 0x1F { "gzip" } else { "zstd" });
        let body = decompress(encoding, &wire[5..], &mut plain)?;
        let Reply { status, headers, body } = answer(&Request {
            connection,
            method: "POST".to_owned(),
            target: String::new(),
            headers: Vec::new(),
            body,
            wire_len: wire.len(),
        });
        let trailers = [("grpc-status", "0")]
            .into_iter()
            .filter(|_| headers.is_empty())
            .chain(headers.iter().map(|(name, value)| (*name, &**value)));
        let frames = match status {
            0 => vec![frame(GOAWAY, 0, 0, &[stream.saturating_sub(2).to_be_bytes(), [0; 4]].concat())],
            _ => vec![
                frame(
                    HEADERS,
                    END_HEADERS,
                    stream,
                    &header_block([(":status", "200"), ("content-type", "application/grpc")]),
                ),
                frame(DATA, 0, stream, &[&[0][..], &(body.len() as u32).to_be_bytes(), &body].concat()),
                frame(HEADERS, END_HEADERS | END_STREAM, stream, &header_block(trailers)),
            ],
        };
        socket.write_all(&frames.concat())?;
        wire.clear();
    }
}

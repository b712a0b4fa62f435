//! Clients of lograil's listeners and of its diagnostics.

use serde_json::Value;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

pub(crate) struct Answer {
    pub(crate) status: u16,
    /// In lower case.
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Answer {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect(&self.body)
    }
}

pub(crate) fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect_timeout(&address, super::PATIENCE).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(super::PATIENCE)).unwrap();
    stream.set_write_timeout(Some(super::PATIENCE)).unwrap();
    stream
}

pub(crate) fn send(address: SocketAddr, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = connect(address);
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

/// Sends numbered lines of 100 bytes until the listener takes no more. Gives the stream and the bytes sent.
pub(crate) fn send_until_blocked(address: SocketAddr) -> (TcpStream, usize) {
    let (mut stream, mut sent) = (connect(address), 0);
    stream.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    loop {
        let lines: String = (sent / 100..sent / 100 + 500).map(|number| format!("line {number:<94}\n")).collect();
        match stream.write(&lines.as_bytes()[sent % 100..]) {
            Ok(count) => sent += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return (stream, sent),
            Err(error) => panic!("{error}"),
        }
        assert!(sent < 200 << 20, "there is no backpressure");
    }
}

/// Reads up to the end of the connection.
pub(crate) fn answer(mut stream: TcpStream) -> Answer {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let (head, body) = text.split_once("\r\n\r\n").expect(&text);
    Answer { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.to_owned() }
}

pub(crate) fn get(address: SocketAddr, path: &str) -> Answer {
    answer(send(address, format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")))
}

/// `headers` has a line for each.
pub(crate) fn start_post(address: SocketAddr, headers: &str, body: &[u8]) -> TcpStream {
    let headers: String = headers.lines().map(|header| format!("{header}\r\n")).collect();
    let head =
        format!("POST /v1/logs HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    send(address, [head.as_bytes(), body].concat())
}

pub(crate) fn post(address: SocketAddr, headers: &str, body: impl AsRef<[u8]>) -> Answer {
    answer(start_post(address, headers, body.as_ref()))
}

pub(crate) const JSON: &str = "Content-Type: application/json";

/// An OTLP request in JSON, with a record `line N` for each number.
pub(crate) fn numbered_request(numbers: std::ops::Range<usize>) -> String {
    let records: Value =
        numbers.map(|number| serde_json::json!({"body": {"stringValue": format!("line {number}")}})).collect();
    serde_json::json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).to_string()
}

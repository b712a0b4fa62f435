//! The error logs of nginx and Apache.

use super::reader::Reader;
use crate::buffer::{Buffer, Span};
use crate::level::Level;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

/// Reads `2026/01/02 15:04:05 [error] pid#tid: *connection text, client: address, server: name, ...`.
pub fn nginx(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<()> {
    let mut reader = Reader::new(text, line, tape);
    reader.peek().get(4).filter(|&&byte| byte == b'/')?;
    reader.timestamp()?;
    reader.skip(b" [")?;
    let level = reader.take_until(b"] ");
    reader.skip(b"] ")?;
    reader.add("level", level, Kind::Text);
    for (key, end) in [("pid", &b"#"[..]), ("tid", b": ")] {
        let id = reader.digits()?;
        reader.skip(end)?;
        reader.add_number(key, id)?;
    }
    if let Some(connection) = reader.skip(b"*").and_then(|()| reader.digits()) {
        reader.add_number("connection", connection)?;
    }
    if let Some(start) = context_start(reader.peek()) {
        reader.take(start);
        while reader.optional(context_item).is_some() {}
    }
    Some(())
}

/// Where nginx's list of the client and its request starts. What a client has sent stands in quotes, and may look alike.
fn context_start(text: &[u8]) -> Option<usize> {
    let (mut quotes, mut counted) = (0, 0);
    memchr::memchr_iter(b',', text).find(|&comma| {
        quotes += memchr::memchr_iter(b'"', &text[counted..comma]).count();
        counted = comma;
        quotes % 2 == 0 && text[comma..].starts_with(b", client: ")
    })
}

/// Reads `, key: value`.
fn context_item(reader: &mut Reader<'_>) -> Option<()> {
    reader.skip(b", ")?;
    let key = reader.take_while(|byte| byte.is_ascii_lowercase() || byte == b'_');
    reader.skip(b": ").filter(|()| !key.is_empty())?;
    let value = reader.quoted().unwrap_or_else(|| reader.take_until(b","));
    match reader.text.at(key) {
        b"request" => reader.add_request(value),
        b"referrer" => reader.add_text("referer", value),
        _ => reader.tape.push(Field::new(key, value, Kind::Text)),
    }
    Some(())
}

/// Reads `[Fri Jan 02 15:04:05.000000 2026] [module:level] [pid 1:tid 2] [client address:port] AH00001: text`.
/// Apache 2.2 has no module, process or port.
pub fn apache(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<()> {
    let mut reader = Reader::new(text, line, tape);
    let [b'[', b'A'..=b'Z', _, _, b' ', b'A'..=b'Z', ..] = reader.peek() else { return None };
    reader.bracketed_timestamp()?;
    reader.skip(b"[")?;
    let mut level = reader.take_until(b":] ");
    let has_module = reader.skip(b":").is_some();
    if has_module {
        reader.add_text("module", level);
        level = reader.take_until(b"] ");
    }
    reader.skip(b"]").and(Level::of_field(reader.text.at(level)))?;
    reader.add("level", level, Kind::Text);
    reader.optional(|reader| {
        let pid = reader.skip(b" [pid ").and_then(|()| reader.digits())?;
        reader.add_number("pid", pid)?;
        if let Some(tid) = reader.skip(b":tid ").and_then(|()| reader.digits()) {
            reader.add_number("tid", tid)?;
        }
        reader.skip(b"]")
    });
    // The system's own error may come before the client, as in `(111)Connection refused: [client ...]`.
    reader.optional(|reader| {
        reader.take_until(b"[");
        reader.skip(b"[client ")?;
        let client = reader.take_until(b"]");
        if has_module {
            reader.add_endpoint("client", "client_port", client);
        } else {
            reader.add_text("client", client);
        }
        reader.skip(b"]")
    });
    if let [b' ', b'A', b'H', b'0'..=b'9', _, _, _, b'0'..=b'9', b':', ..] = reader.peek() {
        reader.add("code", reader.rest.part(1..8), Kind::Text);
    }
    Some(())
}

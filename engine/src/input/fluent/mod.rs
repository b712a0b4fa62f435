//! `fluent://`: the Forward protocol of Fluentd and Fluent Bit. A message is an array in one of three modes:
//!
//! ```text
//! [tag, time, record, options]                    Message
//! [tag, [[time, record], ...], options]           Forward
//! [tag, <[time, record] ... as bytes>, options]   PackedForward, which may be compressed
//! ```
//!
//! The options may be left out. If they have a `chunk`, the sender waits for that to come back as `{"ack": chunk}`.

mod msgpack;

use super::body::{Body, ContentEncoding, LinesLimit};
use super::decoder::{
    AfterReply, Answers, Decoded, Decoder, ListenerKind, REQUEST_SETTINGS, Rules, Submission, Transport,
};
use crate::net::server::Refusal;
use crate::record::framing::spool_line::{Extent, SpoolLines};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use msgpack::{OpenContainers, Token};

/// A map with the one key `ack`.
const ACK: &[u8] = b"\x81\xA3ack";

pub(super) static FLUENT: ListenerKind = ListenerKind {
    settings: REQUEST_SETTINGS.split_last().expect("the token is the last").1,
    transport: |listener, _| Transport::stream(listener, Answers::EachSubmission, FluentDecoder::default),
};

#[derive(Default)]
pub(crate) struct FluentDecoder {
    unread: Vec<u8>,
    /// How far the first unfinished message has been walked, and how many values it lacks there.
    walked: usize,
    missing: u64,
    /// The reply to the last submission.
    acks: Vec<u8>,
}

/// The parts of a message, each as MessagePack.
struct Message<'a> {
    tag: &'a [u8],
    events: Events<'a>,
    options: &'a [u8],
}

enum Events<'a> {
    /// A time, and then a record.
    One(&'a [u8]),
    /// Entries, end to end.
    Listed(&'a [u8]),
    Packed(&'a [u8]),
}

impl<'a> Message<'a> {
    /// `bytes` is one whole value. A heartbeat, which is nil, has no message.
    fn read(mut bytes: &'a [u8]) -> Result<Option<Self>, Refusal> {
        let rest = &mut bytes;
        let tag = match (msgpack::next(rest), msgpack::next(rest)) {
            (Some(Token::Nil), _) => return Ok(None),
            (Some(Token::Array(2..=4)), Some(Token::Bytes(tag))) => tag,
            _ => return Err(not_forward()),
        };
        let (start, mut second) = (*rest, msgpack::value(rest).ok_or_else(not_forward)?);
        let events = match msgpack::next(&mut second) {
            Some(Token::Array(_)) => Events::Listed(second),
            Some(Token::Bytes(packed)) => Events::Packed(packed),
            _ => {
                msgpack::value(rest).map(|_| Events::One(&start[..start.len() - rest.len()])).ok_or_else(not_forward)?
            }
        };
        Ok(Some(Self { tag, events, options: rest }))
    }

    fn option(&self, key: &str) -> Option<Token<'a>> {
        msgpack::next(&mut msgpack::member(self.options, key)?)
    }
}

fn not_forward() -> Refusal {
    Refusal::malformed("this is no message of the Forward protocol")
}

impl FluentDecoder {
    /// Walks on to the end of the message that is under way, if that has come.
    fn finish_message(&mut self) -> Option<usize> {
        let mut rest = &self.unread[self.walked..];
        self.missing = self.missing.max(1);
        while self.missing > 0 {
            self.missing = (self.missing - 1).saturating_add(msgpack::next(&mut rest)?.children());
            self.walked = self.unread.len() - rest.len();
        }
        Some(self.walked)
    }

    fn give_up(&mut self, refusal: Refusal) -> Refusal {
        *self = Self::default();
        refusal
    }
}

impl Decoder for FluentDecoder {
    /// Single records are submitted together, so that they share a sync. Any other message could turn out to be damaged,
    /// and goes alone.
    fn handle_bytes(&mut self, bytes: &[u8], rules: &Rules, _: &mut SpoolLines) -> Result<Decoded, Refusal> {
        self.unread.extend_from_slice(bytes);
        let (mut taken, mut is_awaited) = (0, false);
        while let Some(end) = self.finish_message() {
            let message = match end - taken > rules.max_request {
                true => Err(Refusal::body_over(rules.max_request)),
                false => Message::read(&self.unread[taken..end]),
            };
            let is_single = matches!(message, Ok(None | Some(Message { events: Events::One(_), .. })));
            let chunk = message.as_ref().ok().and_then(|message| msgpack::member(message.as_ref()?.options, "chunk"));
            if taken > 0 && (!is_single || chunk.is_some() != is_awaited) {
                self.walked = taken;
                break;
            }
            if let Err(refusal) = message {
                return Err(self.give_up(refusal));
            }
            self.acks.extend(chunk.iter().flat_map(|chunk| [ACK, chunk]).flatten());
            (taken, is_awaited) = (end, chunk.is_some());
            if !is_single {
                break;
            }
        }
        if taken == 0 {
            let is_too_large = self.unread.len() > rules.max_request;
            return if is_too_large {
                Err(self.give_up(Refusal::body_over(rules.max_request)))
            } else {
                Ok(Decoded::NeedsBytes)
            };
        }
        let rest = self.unread.split_off(taken);
        self.walked -= taken;
        let bytes = std::mem::replace(&mut self.unread, rest);
        Ok(Decoded::Submission(Box::new(Messages { bytes, is_awaited, max_len: rules.max_request })))
    }

    /// The protocol has no refusal. A sender that misses its ack sends the chunk again, on a new connection.
    fn reply(&mut self, answer: Result<(), &Refusal>, wanted: AfterReply) -> (Vec<u8>, AfterReply) {
        match (answer, std::mem::take(&mut self.acks)) {
            (Err(_), _) => (Vec::new(), AfterReply::Close),
            // What else it has sent is read, since it would never learn that it was not.
            (Ok(()), acks) if acks.is_empty() => (acks, AfterReply::KeepOpen),
            (Ok(()), acks) => (acks, wanted),
        }
    }

    fn handle_end(&mut self, _: Extent, _: &mut SpoolLines) {}

    fn buffered(&self) -> usize {
        self.unread.len()
    }

    fn shed(&mut self, _: &mut SpoolLines) -> Result<(), Refusal> {
        Err(self.give_up(Refusal::later("the message came too slowly while others waited for memory")))
    }
}

/// Whole messages, end to end.
struct Messages {
    bytes: Vec<u8>,
    is_awaited: bool,
    max_len: usize,
}

impl Submission for Messages {
    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    fn decode(self: Box<Self>, lines: &mut SpoolLines, wall: i64) -> Result<(), Refusal> {
        let limit = LinesLimit::new(self.max_len, lines);
        let mut records =
            Records { lines, limit, wall, tag: &[], json: Buffer::default(), open: OpenContainers::default() };
        let mut rest = &self.bytes[..];
        while let Some(bytes) = msgpack::value(&mut rest) {
            let Some(message) = Message::read(bytes)? else { continue };
            if matches!(message.option("fluent_signal"), Some(Token::Integer(1..))) {
                return Err(Refusal::malformed("this listener takes logs, and no metrics or traces"));
            }
            records.tag = message.tag;
            match message.events {
                Events::One(mut event) => records.add(&mut event)?,
                Events::Listed(entries) => records.add_entries(entries)?,
                Events::Packed(packed) => {
                    let encoding = match message.option("compressed") {
                        Some(Token::Bytes(name)) if name != b"text" => ContentEncoding::named(name)?,
                        _ => ContentEncoding::Identity,
                    };
                    records.add_entries(
                        &Body { bytes: packed.to_vec().into(), encoding, max_len: self.max_len }.inflate()?,
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// Turns events into lines of JSON.
struct Records<'a> {
    lines: &'a mut SpoolLines,
    limit: LinesLimit,
    wall: i64,
    tag: &'a [u8],
    json: Buffer,
    open: OpenContainers,
}

impl Records<'_> {
    fn add_entries(&mut self, mut entries: &[u8]) -> Result<(), Refusal> {
        while !entries.is_empty() {
            let mut entry = msgpack::value(&mut entries).ok_or_else(not_forward)?;
            let Some(Token::Array(2..)) = msgpack::next(&mut entry) else { return Err(not_forward()) };
            self.add(&mut entry)?;
        }
        Ok(())
    }

    /// Takes a time and a record off `event`.
    fn add(&mut self, event: &mut &[u8]) -> Result<(), Refusal> {
        let (mut time, record) = msgpack::value(event).zip(msgpack::value(event)).ok_or_else(not_forward)?;
        // Fluent Bit may put the time in an array, with metadata.
        let time = match msgpack::next(&mut time) {
            Some(Token::Array(_)) => msgpack::next(&mut time),
            time => time,
        };
        let time = time.and_then(|time| match time {
            Token::Integer(seconds) => i64::try_from(seconds * 1_000_000_000).ok(),
            Token::Float(seconds) => Some((seconds * 1e6).round() as i64).and_then(|micros| micros.checked_mul(1000)),
            time => msgpack::event_time(time),
        });
        let is_map = matches!(msgpack::next(&mut { record }), Some(Token::Map(_)));
        self.json.clear();
        self.json.extend(if is_map { b"" } else { br#"{"message":"# });
        msgpack::write_json(&mut self.json, record, &mut self.open);
        self.json.truncate(self.json.len() - usize::from(is_map));
        self.json.extend(if self.json.len() > 1 { b"," } else { b"" });
        self.json.extend(if msgpack::member(record, "tag").is_some() { br#""_tag":"# } else { br#""tag":"# });
        write::string(&mut self.json, String::from_utf8_lossy(self.tag).as_bytes());
        self.json.push(b'}');
        self.limit.allow(self.json.len(), self.lines)?;
        self.lines.set_time(time.filter(|&time| time > 0).unwrap_or(self.wall));
        self.lines.push(&self.json, Extent::Whole);
        Ok(())
    }
}

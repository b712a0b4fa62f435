//! RFC 5424, RFC 3164, and the files that syslog daemons write.

use super::Certainty;
use crate::buffer::{Buffer, Span};
use crate::level::Level;
use crate::number;
use crate::tape::{Field, Kind};
use crate::time::{self, Stamp};
use alloc::vec::Vec;

const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];
const SEVERITIES: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

/// Fills `tape` with the fields of `record`, if that is a syslog message.
///
/// A line with no `<priority>` looks much like any log that starts with a time. Unless the text is
/// declared to be syslog, it needs a host, a tag, and a time written as syslog daemons write it.
pub fn parse(text: &mut Buffer, record: Span, certainty: Certainty, tape: &mut Vec<Field>) -> bool {
    tape.clear();
    let mut message = Message { text, rest: record, tape };
    let Some(priority) = message.priority() else { return message.traditional(certainty).is_some() };
    for (key, name) in [("facility", FACILITIES[priority / 8]), ("severity", SEVERITIES[priority % 8])] {
        let value = message.text.append(name.as_bytes());
        message.add(key, value);
    }
    let body = message.rest;
    for form in [Message::rfc5424, |message: &mut Message<'_>| message.traditional(Certainty::Declared)] {
        if form(&mut message).is_some() {
            return true;
        }
        message.rest = body;
        message.tape.truncate(2);
    }
    message.add("message", body);
    true
}

struct Message<'a> {
    text: &'a mut Buffer,
    rest: Span,
    tape: &'a mut Vec<Field>,
}

impl Message<'_> {
    fn peek(&self) -> &[u8] {
        self.text.at(self.rest)
    }

    fn take(&mut self, len: usize) -> Span {
        let taken = self.rest.part(0..len);
        self.rest.start = taken.end;
        taken
    }

    fn take_until(&mut self, stops: &[u8]) -> Span {
        self.take(self.peek().iter().position(|byte| stops.contains(byte)).unwrap_or(self.rest.len()))
    }

    fn skip(&mut self, prefix: &[u8]) -> Option<()> {
        self.peek().starts_with(prefix).then(|| self.rest.start += prefix.len() as u32)
    }

    fn add(&mut self, key: &str, value: Span) {
        let number = key == "pid" && number::kind(self.text.at(value)) == Some(Kind::Integer);
        let key = self.text.append(key.as_bytes());
        self.tape.push(Field::new(key, value, if number { Kind::Integer } else { Kind::Text }));
    }

    fn priority(&mut self) -> Option<usize> {
        let inside = self.peek().strip_prefix(b"<")?;
        let digits = &inside[..inside.iter().take(4).position(|&byte| byte == b'>')?];
        let value = number::integer(digits).filter(|_| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit));
        let priority = value.filter(|&priority| priority <= 191)?;
        self.take(digits.len() + 2);
        Some(priority as usize)
    }

    fn rfc5424(&mut self) -> Option<()> {
        self.skip(b"1 ")?;
        for key in ["timestamp", "host", "app", "pid", "msgid"] {
            let value = self.take_until(b" ");
            self.skip(b" ")?;
            if self.text.at(value) != b"-" {
                self.add(key, value);
            }
        }
        if self.skip(b"-").is_none() {
            let key = self.text.append(b"sd");
            self.object(key, |message| {
                message.element()?;
                while message.peek().starts_with(b"[") {
                    message.element()?;
                }
                Some(())
            })?;
        }
        if !self.rest.is_empty() {
            self.skip(b" ")?;
            self.skip("\u{FEFF}".as_bytes());
        }
        self.add("message", self.rest);
        Some(())
    }

    fn object(&mut self, key: Span, fill: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let index = self.tape.len();
        self.tape.push(Field::new(key, Span::default(), Kind::Object));
        fill(self)?;
        self.tape[index].descendants = (self.tape.len() - index - 1) as u32;
        Some(())
    }

    /// Reads one `[id name="value" ...]`.
    fn element(&mut self) -> Option<()> {
        self.skip(b"[")?;
        let id = self.take_until(b" ]");
        self.object(id, |message| {
            while message.skip(b" ").is_some() {
                let name = message.take_until(b"= ]");
                message.skip(b"=\"")?;
                let value = message.parameter_value()?;
                message.tape.push(Field::new(name, value, Kind::Text));
            }
            message.skip(b"]")
        })
    }

    fn parameter_value(&mut self) -> Option<Span> {
        let start = self.text.len();
        loop {
            let run = self.take_until(b"\"\\");
            self.text.extend_within(run.range());
            match *self.peek() {
                [b'"', ..] => return self.skip(b"\"").map(|()| Span::new(start, self.text.len())),
                [b'\\', b'"' | b'\\' | b']', ..] => self.rest.start += 1,
                [b'\\', ..] => {}
                _ => return None,
            }
            let literal = self.take(1);
            self.text.extend_within(literal.range());
        }
    }

    /// Reads the form of RFC 3164: `time host tag[pid]: message`.
    fn traditional(&mut self, certainty: Certainty) -> Option<()> {
        let is_declared = certainty == Certainty::Declared;
        let (stamp, len) = time::prefix(self.peek())?;
        let is_daemon_form = match stamp {
            Stamp::Yearless { .. } => self.peek()[0].is_ascii_alphabetic(),
            Stamp::Instant(_) => self.peek()[10] == b'T' && self.peek()[len - 3] == b':',
            Stamp::Local(_) | Stamp::Abbreviated(..) => false,
        };
        if !is_declared && !is_daemon_form {
            return None;
        }
        let timestamp = self.take(len);
        // Cisco ends a time that has a zone with a colon.
        let has_zone = matches!(stamp, Stamp::Yearless { zone: Some(_), .. });
        self.skip(if has_zone && self.peek().starts_with(b":") { b": " } else { b" " })?;
        self.add("timestamp", timestamp);
        // A sender on the same machine leaves the host out.
        if !is_declared || self.tag().is_none() {
            let host = self.take_until(b" ");
            let name = self.text.at(host);
            let is_host = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(byte));
            if name.is_empty() || !is_host || Level::parse(name).is_some() {
                return None;
            }
            self.skip(b" ")?;
            self.add("host", host);
            self.tag().or(is_declared.then_some(()))?;
        }
        self.add("message", self.rest);
        Some(())
    }

    fn tag(&mut self) -> Option<()> {
        let start = self.rest;
        let app = self.take_until(b" [:");
        let pid = self.skip(b"[").map(|()| self.take_until(b" ]"));
        let closed = self.skip(if pid.is_some() { b"]:" } else { b":" }).is_some();
        if app.is_empty() || !closed || !(self.rest.is_empty() || self.skip(b" ").is_some()) {
            self.rest = start;
            return None;
        }
        self.add("app", app);
        if let Some(pid) = pid {
            self.add("pid", pid);
        }
        Some(())
    }
}

//! The header of a syslog message: RFC 5424, RFC 3164, the files that syslog daemons write, and what devices make of
//! them.

use super::reader::Reader;
use super::{Certainty, cef};
use crate::buffer::{Buffer, Span};
use crate::level::Level;
use crate::number;
use crate::tape::{Field, Kind, members};
use crate::time::{self, Stamp};
use alloc::vec::Vec;

const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];
const SEVERITIES: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

/// Adds the fields of the header that `record` starts with, and gives the message that follows it.
///
/// A line with no `<priority>` looks much like any log that starts with a time. Unless the text is
/// declared to be syslog, it needs a host, a tag, and a time written as syslog daemons write it.
pub fn header(text: &mut Buffer, record: Span, certainty: Certainty, tape: &mut Vec<Field>) -> Option<Span> {
    let mut reader = Reader::new(text, record, tape);
    let Some(priority) = priority(&mut reader) else {
        return match certainty {
            Certainty::Declared => reader.optional(traditional).or_else(|| reader.optional(cisco)),
            Certainty::Guessed => reader.optional(daemons_file),
        }
        .map(|()| reader.rest);
    };
    for (key, name) in [("facility", FACILITIES[priority / 8]), ("severity", SEVERITIES[priority % 8])] {
        let value = reader.text.append(name.as_bytes());
        reader.add(key, value, Kind::Text);
    }
    [rfc5424, short_rfc5424, traditional, cisco].into_iter().find_map(|form| reader.optional(form));
    Some(reader.rest)
}

/// Reads the `daemon.err` that BusyBox writes in the place of a priority.
pub(super) fn selector_level(word: &[u8]) -> Option<Level> {
    let (facility, severity) = word.split_at(word.iter().position(|&byte| byte == b'.')?);
    Level::parse(&severity[1..]).filter(|_| FACILITIES.iter().any(|name| name.as_bytes() == facility))
}

#[inline]
fn priority(reader: &mut Reader<'_>) -> Option<usize> {
    let (priority, len) = leading_priority(reader.peek())?;
    reader.take(len);
    Some(priority)
}

/// The `<priority>` that a message starts with, and how many bytes that takes.
#[inline]
pub fn leading_priority(message: &[u8]) -> Option<(usize, usize)> {
    let inside = message.strip_prefix(b"<")?;
    let digits = &inside[..inside.iter().take(4).position(|&byte| byte == b'>')?];
    let value = digits.iter().try_fold(0, |value, &digit| Some(10 * value + char::from(digit).to_digit(10)? as usize));
    let priority = value.filter(|&priority| !digits.is_empty() && priority <= 191)?;
    Some((priority, digits.len() + 2))
}

#[inline(always)]
fn add_pid(reader: &mut Reader<'_>, pid: Span) {
    match number::kind_at(reader.text.padded(), pid) {
        Some(Kind::Integer) => reader.add("pid", pid, Kind::Integer),
        _ => reader.add_text("pid", pid),
    }
}

fn rfc5424(reader: &mut Reader<'_>) -> Option<()> {
    reader.skip(b"1 ")?;
    let mut parts = [Span::default(); 5];
    for part in &mut parts {
        *part = reader.take_until(b" ");
        reader.skip(b" ")?;
    }
    let [timestamp, host, app, pid, msgid] = parts;
    reader.add_text("timestamp", timestamp);
    reader.add_text("host", host);
    reader.add_text("app", app);
    add_pid(reader, pid);
    reader.add_text("msgid", msgid);
    reader.skip(b"-").or_else(|| structured_data(reader))?;
    if !reader.rest.is_empty() {
        reader.skip(b" ")?;
        reader.skip("\u{FEFF}".as_bytes());
    }
    Some(())
}

/// Many senders leave out the last parts of RFC 5424's header. A word is then taken for one only if it is a dash or a
/// number, or stands before a dash, so that the message keeps its first words.
fn short_rfc5424(reader: &mut Reader<'_>) -> Option<()> {
    reader.skip(b"1 ")?;
    let timestamp = reader.word()?;
    time::whole(reader.text.at(timestamp))?;
    reader.add_text("timestamp", timestamp);
    for key in ["host", "app"] {
        let Some(value) = reader.optional(|reader| reader.word().filter(|&word| !reader.text.at(word).contains(&b'=')))
        else {
            return Some(());
        };
        reader.add_text(key, value);
    }
    let pid = reader.optional(|reader| {
        let word = reader.word()?;
        let is_pid = reader.text.at(word).iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
        (is_pid || reader.peek().starts_with(b"- ")).then_some(word)
    });
    if let Some(pid) = pid {
        add_pid(reader, pid);
        reader.skip(b"- ");
    }
    Some(())
}

/// Reads `[id name="value" ...][id ...]` into the object `sd`.
fn structured_data(reader: &mut Reader<'_>) -> Option<()> {
    let key = reader.text.append(b"sd");
    object(reader, key, |reader| {
        element(reader)?;
        while reader.peek().starts_with(b"[") {
            element(reader)?;
        }
        Some(())
    })
}

fn object(reader: &mut Reader<'_>, key: Span, fill: impl FnOnce(&mut Reader<'_>) -> Option<()>) -> Option<()> {
    let index = reader.tape.len();
    reader.tape.push(Field::new(key, Span::default(), Kind::Object));
    fill(reader)?;
    gather_repeats(reader.text, reader.tape, index + 1);
    reader.tape[index].descendants = (reader.tape.len() - index - 1) as u32;
    Some(())
}

/// Makes one array of the values of each key that the members from `start` on have more than once.
fn gather_repeats(text: &Buffer, tape: &mut Vec<Field>, start: usize) {
    /// Up to this many fields, comparing each pair is quicker than sorting, and allocates nothing.
    const FEW: usize = 32;
    let keys = || members(&tape[start..]).map(|member| text.at(member.field.key));
    if tape.len() - start <= FEW && keys().enumerate().all(|(index, key)| !keys().take(index).any(|other| other == key))
    {
        return;
    }
    let fields = tape.split_off(start);
    let mut sorted: Vec<_> = members(&fields).enumerate().collect();
    sorted.sort_by_key(|(_, member)| text.at(member.field.key));
    let mut groups: Vec<_> =
        sorted.chunk_by(|one, other| text.at(one.1.field.key) == text.at(other.1.field.key)).collect();
    groups.sort_by_key(|group| group[0].0);
    for group in groups {
        let mut key = group[0].1.field.key;
        if group.len() > 1 {
            let descendants = group.iter().map(|(_, member)| 1 + member.field.descendants).sum();
            tape.push(Field { descendants, ..Field::new(core::mem::take(&mut key), Span::default(), Kind::Array) });
        }
        for (_, member) in group {
            tape.push(Field { key, ..*member.field });
            tape.extend_from_slice(member.inside);
        }
    }
}

fn element(reader: &mut Reader<'_>) -> Option<()> {
    reader.skip(b"[")?;
    let id = reader.take_until(b" ]");
    object(reader, id, |reader| {
        while reader.skip(b" ").is_some() {
            let name = reader.take_until(b"= ]");
            reader.skip(b"=\"")?;
            let value = parameter_value(reader)?;
            reader.tape.push(Field::new(name, value, Kind::Text));
        }
        reader.skip(b"]")
    })
}

fn parameter_value(reader: &mut Reader<'_>) -> Option<Span> {
    let start = reader.text.len();
    loop {
        let run = reader.take_until(b"\"\\");
        reader.text.extend_within(run.range());
        match *reader.peek() {
            [b'"', ..] => return reader.skip(b"\"").map(|()| Span::new(start, reader.text.len())),
            [b'\\', b'"' | b'\\' | b']', ..] => reader.rest.start += 1,
            [b'\\', ..] => {}
            _ => return None,
        }
        let literal = reader.take(1);
        reader.text.extend_within(literal.range());
    }
}

/// Reads the form of RFC 3164, `time host tag[pid]: `, from a sender that is known to speak syslog.
fn traditional(reader: &mut Reader<'_>) -> Option<()> {
    reader.timestamp()?;
    // Cisco ends a time with a colon, and has no host after it then.
    if reader.skip(b": ").is_some() {
        reader.optional(tag);
        return Some(());
    }
    reader.skip(b" ")?;
    // A sender on the same machine leaves the host out.
    if reader.optional(tag).is_none() && reader.optional(host).is_some() {
        reader.optional(tag);
    }
    Some(())
}

/// Reads the same form from a line that may be of any log.
#[inline]
fn daemons_file(reader: &mut Reader<'_>) -> Option<()> {
    let line = reader.peek();
    if !matches!(line, [b'A'..=b'Z', _, _, b' ', ..] | [_, _, _, _, b'-', _, _, _, _, _, b'T', ..]) {
        return None;
    }
    let (stamp, len) = time::prefix(line)?;
    let is_daemons = match stamp {
        Stamp::Yearless { .. } => true,
        Stamp::Instant(_) => line[10] == b'T' && line[len - 3] == b':',
        Stamp::Local(_) | Stamp::Abbreviated(..) | Stamp::Numeric(_) => false,
    };
    let timestamp = reader.take(len);
    reader.add("timestamp", timestamp, Kind::Text);
    reader.skip(b" ").or_else(|| reader.skip(b": "))?;
    let has_host = reader.optional(host).is_some();
    if has_host && reader.peek().starts_with(cef::START) {
        return Some(());
    }
    let tag_start = reader.rest.start as usize;
    tag(reader)?;
    // Other logs have a word and a colon here too, so with another form of time, or no host, the tag must say more.
    let tag = &reader.text[tag_start..reader.rest.start as usize];
    if Level::parse(tag.split(|byte| b"[:".contains(byte)).next()?).is_some() {
        return None;
    }
    let is_unmistakable = tag.starts_with(b"%") || tag.starts_with(b"kernel:") || tag.trim_ascii_end().ends_with(b"]:");
    match has_host {
        true => is_daemons || is_unmistakable,
        false => tag.starts_with(b"%") || (is_daemons && is_unmistakable),
    }
    .then_some(())
}

/// Reads what IOS and NX-OS put before their time, as in `4411: sw-hall: *Mar  4 10:00:00.833 UTC: %LINK-4-ERROR: `.
/// Each part may be missing.
fn cisco(reader: &mut Reader<'_>) -> Option<()> {
    let counter = |reader: &mut Reader<'_>, key| {
        reader.optional(|reader| {
            let digits = reader.digits()?;
            reader.skip(b": ").and_then(|()| reader.add_number(key, digits))
        })
    };
    let time = |reader: &mut Reader<'_>| {
        // These mark the time of a clock that is not synchronised.
        reader.skip(b"*").or_else(|| reader.skip(b"."));
        reader.timestamp()?;
        reader.skip(b": ").or_else(|| reader.skip(b" : "))
    };
    let has_counter = counter(reader, "sequence").is_some();
    reader.skip(b": ");
    let has_time = reader.optional(time).or_else(|| {
        reader.optional(|reader| {
            reader.optional(|reader| {
                let host = reader.take_until(b": ");
                reader.skip(b":").filter(|()| number::kind(reader.text.at(host)).is_none())?;
                reader.skip(b" ");
                reader.add_text("host", host);
                Some(())
            });
            counter(reader, "message_number");
            time(reader)
        })
    });
    let is_named = reader.peek().starts_with(b"%");
    if has_time.is_some() || is_named {
        reader.optional(tag);
    }
    (has_counter || has_time.is_some() || is_named).then_some(())
}

fn host(reader: &mut Reader<'_>) -> Option<()> {
    let host = reader.take_until(b" ");
    let name = reader.text.at(host);
    let is_host = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_:@+".contains(byte) || !byte.is_ascii());
    if name.is_empty() || !is_host || Level::parse(name).or(selector_level(name)).is_some() {
        return None;
    }
    reader.skip(b" ")?;
    reader.add("host", host, Kind::Text);
    // Cisco's firewalls put a colon after the host, and UniFi's gateways say it twice.
    reader.skip(b": ");
    reader.optional(|reader| reader.word().filter(|&again| reader.text.at(again) == reader.text.at(host)));
    Some(())
}

/// Reads `app[pid]: `.
fn tag(reader: &mut Reader<'_>) -> Option<()> {
    let mut names = app_and_pid(reader)?;
    // A UniFi device puts its address and its firmware before the tag.
    if let (device, None) = names
        && reader.text.at(device).contains(&b',')
    {
        reader.skip(b": ");
        if let Some(own) = reader.optional(app_and_pid) {
            reader.add("device", device, Kind::Text);
            names = own;
        }
    }
    reader.add("app", names.0, Kind::Text);
    names.1.into_iter().for_each(|pid| add_pid(reader, pid));
    Some(())
}

fn app_and_pid(reader: &mut Reader<'_>) -> Option<(Span, Option<Span>)> {
    let app = Some(reader.take_until(b" [:\"{")).filter(|app| !app.is_empty())?;
    let pid = reader.skip(b"[").map(|()| reader.take_until(b" ]"));
    reader.skip(if pid.is_some() { b"]:" } else { b":" })?;
    (reader.rest.is_empty() || reader.skip(b" ").is_some()).then_some((app, pid))
}

//! Records as the messages of RFC 5424, each after its length as in RFC 6587.

use crate::base::identity::Name;
use crate::config::Format;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::attributes::Attributes;
use crate::record::origin::{Origin, PerOrigin};
use crate::record::times::timestamp;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use lograil_kernel::lines::cut;
use lograil_kernel::parse::{Certainty, syslog};
use lograil_kernel::tape::{self, Field, Kind, members};
use std::fmt::Write;
use std::sync::Arc;

/// The facility of a record that has none: `user`.
const USUAL_FACILITY: usize = 1;
/// The element of structured data that has the origin. The number is the one that RFC 5612 gives to those who have none.
const ORIGIN_ID: &str = "lograil@32473";
const DISPLACED_ID: &[u8] = b"lograil_original@32473";
const LONGEST_NAME: usize = 32;

struct OfOrigin {
    host: String,
    program: String,
    /// Its element of structured data, which is empty if a host is all that there is to say.
    element: Buffer,
}

pub(super) struct Messages {
    longest: usize,
    origin: PerOrigin<OfOrigin>,
    wall: i64,
    cut_records: u64,
    /// A copy of a record that came as syslog, and the fields of its header.
    text: Buffer,
    header: Vec<Field>,
    message: Buffer,
}

impl Messages {
    /// A message of more than `longest` bytes is cut.
    pub(super) fn new(longest: usize) -> Self {
        let (text, header, message) = Default::default();
        Self { longest, origin: PerOrigin::default(), wall: 0, cut_records: 0, text, header, message }
    }
}

fn of_origin(origin: &Origin, attributes: &Attributes) -> OfOrigin {
    let mut parameters = Buffer::default();
    for name in [Name::Peer, Name::Namespace, Name::Pod, Name::Container] {
        attributes
            .name(name)
            .into_iter()
            .for_each(|value| parameter(&mut parameters, name.key().as_bytes(), value.as_bytes()));
    }
    let element = if parameters.is_empty() {
        parameters
    } else {
        [b"[", ORIGIN_ID.as_bytes(), &parameters, b"]"].concat()[..].into()
    };
    OfOrigin {
        host: attributes.name(Name::Host).unwrap_or_default().to_owned(),
        program: origin.program(attributes).unwrap_or_default(),
        element,
    }
}

/// Writes a part of the header, or a name in structured data. It has only printable ASCII, and a dash stands for none.
fn word(out: &mut Buffer, value: &[u8], longest: usize, forbidden: &[u8]) {
    let safe = |&byte: &u8| if byte.is_ascii_graphic() && !forbidden.contains(&byte) { byte } else { b'_' };
    if value.is_empty() { b"-" } else { value }.iter().take(longest).map(safe).for_each(|byte| out.push(byte));
}

fn parameter(out: &mut Buffer, name: &[u8], value: &[u8]) {
    out.push(b' ');
    word(out, name, LONGEST_NAME, b"=]\"");
    out.extend(b"=\"");
    for &byte in value {
        out.extend(if b"\"\\]".contains(&byte) { b"\\" } else { b"" });
        out.push(byte);
    }
    out.push(b'"');
}

/// Writes the elements of `sd`, as the parser has given them. What was repeated is an array there.
fn own_elements(out: &mut Buffer, text: &Buffer, sd: &[Field]) {
    fn repeats<'a>(fields: &'a [Field]) -> impl Iterator<Item = (&'a Field, tape::Member<'a>)> {
        members(fields).flat_map(|member| {
            let is_list = member.field.kind == Kind::Array;
            let values = members(if is_list { member.inside } else { &[] }).chain((!is_list).then_some(member));
            values.map(move |value| (member.field, value))
        })
    }
    for (named, element) in repeats(sd) {
        let id = text.at(named.key);
        out.push(b'[');
        word(out, if id == ORIGIN_ID.as_bytes() { DISPLACED_ID } else { id }, LONGEST_NAME, b"=]\"");
        repeats(element.inside)
            .for_each(|(named, value)| parameter(out, text.at(named.key), text.at(value.field.value)));
        out.push(b']');
    }
}

impl Renderer for Messages {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.origin.change_to(origin, |attributes| of_origin(origin, attributes));
        self.wall = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if view.is_blank() {
            return Rendering::Skipped;
        }
        let Self { text, header, message, .. } = self;
        let (origin, mut body, mut priority) = (self.origin.current(), view.row.text.at(view.record.text), None);
        header.clear();
        // The fields of a message may have the same keys as the parts of its header, so that is read again on its own.
        if view.parsed.format == Some(Format::Syslog) {
            text.clear();
            let whole = text.append(body);
            priority = syslog::leading_priority(body).map(|(priority, _)| priority);
            body = syslog::header(text, whole, Certainty::Declared, header).map_or(body, |rest| &body[rest.range()]);
        }
        let severity = match view.row.level {
            Some(Level::Fatal) => 2,
            Some(Level::Error) => 3,
            Some(Level::Warn) => 4,
            Some(Level::Info) | None => 6,
            Some(Level::Debug | Level::Trace) => 7,
        };
        message.clear();
        let time = timestamp(view.row.time.unwrap_or(self.wall));
        let _ = write!(message, "<{}>1 {time:.6} ", priority.unwrap_or(8 * USUAL_FACILITY + severity));
        let part = |key: &str| tape::member(text, header, key.as_bytes());
        for (key, usual, longest) in
            [("host", &*origin.host, 255), ("app", &origin.program, 48), ("pid", "", 128), ("msgid", "", 32)]
        {
            word(message, part(key).map_or(usual.as_bytes(), |part| text.at(part.field.value)), longest, b"");
            message.push(b' ');
        }
        let start = message.len();
        part("sd").into_iter().for_each(|sd| own_elements(message, text, sd.inside));
        message.extend(&origin.element);
        message.extend(if message.len() == start { b"- " } else { b" " });
        message.extend(body);
        let kept = cut(message, self.longest);
        self.cut_records += u64::from(kept.len() < message.len() && !view.record.truncated);
        let _ = write!(out, "{} ", kept.len());
        out.extend(kept);
        Rendering::Written
    }

    fn take_cut_records(&mut self) -> u64 {
        std::mem::take(&mut self.cut_records)
    }
}

/// Gives each message of a body, without its length.
pub(super) fn each(mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let digits = body.split_off(..=memchr::memchr(b' ', body)?)?;
        body.split_off(..str::from_utf8(digits).ok()?.trim_end().parse().ok()?)
    })
}

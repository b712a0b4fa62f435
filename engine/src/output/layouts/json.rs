//! Records as JSON lines.

use crate::base::clock::SECOND;
use crate::config::Output;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::origin::{LastOrigin, Origin};
use crate::record::parser::Depth;
use crate::record::times::timestamp;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::tape::members;
use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

pub(crate) const META_KEY: &[u8] = b"_log";

/// Whether JSON records get the member `_log`, with their time and origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogKey {
    Added,
    Omitted,
}

impl LogKey {
    /// The [encoding](crate::output::kind::Needs::encoding) of JSON lines with or without it.
    pub(crate) fn encoding(self) -> String {
        format!("json {self:?}")
    }

    /// An output that ships has it by default.
    pub(crate) fn for_shipping(output: &Output) -> Self {
        if output.meta == Some(false) { Self::Omitted } else { Self::Added }
    }
}

/// How much of a record [`JsonLines`] looks at.
pub(crate) fn depth(log_key: LogKey) -> Depth {
    match log_key {
        LogKey::Added => Depth::Meaning,
        LogKey::Omitted => Depth::Fields,
    }
}

pub(crate) struct JsonLines {
    log_member: Option<LogMember>,
    stamper: Stamper,
}

impl JsonLines {
    pub(crate) fn new(log_key: LogKey) -> Self {
        Self { log_member: (log_key == LogKey::Added).then(LogMember::default), stamper: Stamper::default() }
    }
}

impl Renderer for JsonLines {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.log_member.iter_mut().for_each(|member| member.set_origin(origin));
        self.stamper.wall = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if view.is_blank() {
            return Rendering::Skipped;
        }
        if self.log_member.is_some() && view.has_reserved_key(META_KEY) {
            object_without_meta(out, view);
        } else {
            object(out, view);
        }
        if let Some(meta) = &self.log_member {
            meta.add(out, view, self.stamper.of(view));
        }
        out.push(b'\n');
        Rendering::Written
    }
}

#[inline]
pub(crate) fn object(out: &mut Buffer, View { row, record, parsed, .. }: &View<'_>) {
    if parsed.is_as_scanned && write::is_canonical(row.text, record.text, row.fields) {
        out.extend(row.text.at(record.text));
    } else {
        write::object(out, row.text, row.fields);
    }
}

/// A record can't choose its origin, so its own `_log` goes under another key.
#[cold]
fn object_without_meta(out: &mut Buffer, View { row, .. }: &View<'_>) {
    let keys: HashSet<_> = members(row.fields).map(|member| row.text.at(member.field.key)).collect();
    let mut names =
        (0..).map(|number| if number == 0 { "_log_original".to_owned() } else { format!("_log_original_{number}") });
    let free = names.find(|name| !keys.contains(name.as_bytes())).unwrap_or_default();
    out.extend(b"{}");
    for member in members(row.fields) {
        reopen(out);
        write::string(
            out,
            Some(row.text.at(member.field.key)).filter(|key| *key != META_KEY).unwrap_or(free.as_bytes()),
        );
        out.push(b':');
        write::value(out, row.text, member);
        out.push(b'}');
    }
}

/// Takes the brace off the object that `out` ends with, so that a member can follow.
#[inline]
pub(crate) fn reopen(out: &mut Buffer) {
    let last = out.len() - 1;
    if out[last - 1] == b'{' { out.truncate(last) } else { out[last] = b',' }
}

/// The `_log` member.
#[derive(Default)]
pub(crate) struct LogMember {
    origin: LastOrigin,
    /// What follows the time, for that origin.
    of_origin: Buffer,
}

impl LogMember {
    pub(crate) fn set_origin(&mut self, origin: &Arc<Origin>) {
        let Some(attributes) = self.origin.change_to(origin) else { return };
        self.of_origin.clear();
        let source = origin.source_name();
        for (key, value) in
            [("source", &*source)].into_iter().filter(|_| origin.is_source()).chain(attributes.kubernetes())
        {
            self.of_origin.extend(format!(",\"{key}\":").as_bytes());
            write::string(&mut self.of_origin, value.as_bytes());
        }
    }

    /// Adds it to the object that `out` ends with, which must have none.
    #[inline(always)]
    pub(crate) fn add(&self, out: &mut Buffer, view: &View<'_>, time: &Buffer) {
        reopen(out);
        out.extend(br#""_log":{"time":"#);
        out.extend_short(time);
        out.extend_short(&self.of_origin);
        if let Some(stream) = view.row.stream {
            out.extend(br#","stream":"#);
            write::string(out, stream.name().as_bytes());
        }
        out.extend(b"}}");
    }
}

/// Writes times as quoted RFC 3339, and works out the date only when the second changes.
#[derive(Default)]
pub(crate) struct Stamper {
    /// The time of records that have none.
    pub(crate) wall: i64,
    second: Option<i64>,
    text: Buffer,
}

impl Stamper {
    /// Gives the time of a record, with 0, 3, 6 or 9 digits after the second.
    #[inline(always)]
    pub(crate) fn of(&mut self, view: &View<'_>) -> &Buffer {
        const TO_THE_SECOND: usize = r#""2026-01-01T00:00:00"#.len();
        let time = view.row.time.unwrap_or(self.wall);
        let (second, mut fraction) = (time.div_euclid(SECOND), time.rem_euclid(SECOND) as u32);
        if self.second.replace(second) != Some(second) {
            self.text.clear();
            let _ = write!(self.text, "\"{}", timestamp(time));
        }
        self.text.truncate(TO_THE_SECOND);
        if fraction > 0 {
            self.text.push(b'.');
        }
        while fraction > 0 {
            let group = fraction / 1_000_000;
            self.text.extend(&[group / 100, group / 10 % 10, group % 10].map(|digit| b'0' + digit as u8));
            fraction = fraction % 1_000_000 * 1000;
        }
        self.text.extend(b"Z\"");
        &self.text
    }
}

/// Gives each line, with its newline.
pub(crate) fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.split_inclusive(|&byte| byte == b'\n')
}

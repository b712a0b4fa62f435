//! Records as JSON lines.

use super::renaming::{Dots, Renaming};
use super::shape::{Shape, Shaper};
use crate::base::clock::SECOND;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::identity::Name;
use crate::config::{Output, OutputSetting};
use crate::output::kind::{Batching, Needs, OutputRole};
use crate::output::renderer::{Renderer, Rendering};
use crate::record::attributes::RESTARTS;
use crate::record::origin::{Origin, PerOrigin};
use crate::record::parser::Depth;
use crate::record::times::timestamp;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::tape::members;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

pub(crate) const META_KEY: &[u8] = b"_log";
pub(crate) const TIME_KEY: &[u8] = b"@timestamp";

/// Whether JSON records get the member `_log`, with their time and origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogKey {
    Added,
    Omitted,
}

/// How an output writes its records as JSON.
#[derive(Clone, Debug)]
pub(crate) struct JsonPlan {
    pub(crate) log_key: LogKey,
    pub(crate) shape: Option<Shape>,
}

impl JsonPlan {
    pub(crate) const SETTINGS: [OutputSetting; 3] =
        [OutputSetting::Meta, OutputSetting::Schema, OutputSetting::NestUnder];

    /// An output that ships has `_log` by default, unless a schema has other names for all that is in it.
    pub(crate) fn new(output: &Output, role: OutputRole) -> Result<Self, Error> {
        let has_log = output.meta.unwrap_or(role != OutputRole::Shows && output.schema.is_none());
        Ok(Self { log_key: if has_log { LogKey::Added } else { LogKey::Omitted }, shape: Shape::new(output)? })
    }

    /// The needs of an output of JSON lines.
    pub(crate) fn needs(&self, codec: Codec, batching: Batching) -> Needs {
        let has_origin = self.log_key == LogKey::Added || self.shape.is_some();
        Needs {
            senders: has_origin,
            encoding: Some(format!("{self:?}")),
            ..Needs::new(if has_origin { Depth::Meaning } else { Depth::Fields }, codec, batching)
        }
    }

    pub(crate) fn renderer(&self) -> Box<dyn Renderer> {
        Box::new(JsonLines {
            log_member: (self.log_key == LogKey::Added).then(|| LogMember::new(Dots::Kept)),
            shaper: self.shape.as_ref().map(|shape| Shaper::new(shape, Dots::Kept)),
            stamper: Stamper::default(),
        })
    }
}

struct JsonLines {
    log_member: Option<LogMember>,
    shaper: Option<Shaper>,
    stamper: Stamper,
}

impl Renderer for JsonLines {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.log_member.iter_mut().for_each(|member| member.set_origin(origin));
        self.shaper.iter_mut().for_each(|shaper| shaper.set_origin(origin));
        self.stamper.wall = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if view.is_blank() {
            return Rendering::Skipped;
        }
        if let Some(shaper) = &mut self.shaper {
            let is_reserved = |key: &[u8]| self.log_member.is_some() && key == META_KEY;
            shaper.write(
                out,
                view,
                Renaming { text: view.row.text, dots: Dots::Kept, is_reserved: &is_reserved, syslog_time: None },
            );
            if shaper.has_schema() {
                add_member(out, TIME_KEY, self.stamper.of(view));
            }
        } else if self.log_member.is_some() && view.has_reserved_key(META_KEY) {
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

/// Adds a member to the object that `out` ends with. `value` is JSON.
pub(crate) fn add_member(out: &mut Buffer, key: &[u8], value: &[u8]) {
    reopen(out);
    write::string(out, key);
    out.push(b':');
    out.extend(value);
    out.push(b'}');
}

/// The same for a string.
pub(crate) fn add_text(out: &mut Buffer, key: &str, text: &[u8]) {
    add_member(out, key.as_bytes(), b"");
    out.truncate(out.len() - 1);
    write::string(out, text);
    out.push(b'}');
}

/// An object of labels or annotations.
pub(super) fn pairs(pairs: &BTreeMap<String, String>, dots: Dots) -> Buffer {
    let key = |key: &String| if dots == Dots::Replaced { key.replace('.', "_") } else { key.clone() };
    let (pairs, mut object): (BTreeMap<_, _>, _) =
        (pairs.iter().map(|(name, value)| (key(name), value)).collect(), Buffer::from(&b"{}"[..]));
    pairs.iter().for_each(|(key, value)| add_text(&mut object, key, value.as_bytes()));
    object
}

/// The `_log` member.
pub(crate) struct LogMember {
    /// What follows the time, for each origin.
    of_origin: PerOrigin<Buffer>,
    /// What becomes of those in the keys of labels and annotations.
    dots: Dots,
}

impl LogMember {
    pub(crate) fn new(dots: Dots) -> Self {
        Self { of_origin: PerOrigin::default(), dots }
    }

    pub(crate) fn set_origin(&mut self, origin: &Arc<Origin>) {
        self.of_origin.change_to(origin, |attributes| {
            let (source, facts) = (origin.is_source().then(|| origin.source_name()), attributes.container.as_deref());
            let names = [Name::Host, Name::Peer, Name::Namespace, Name::Pod, Name::Container]
                .map(|name| (name.key(), attributes.name(name)));
            let of_pod = facts
                .into_iter()
                .flat_map(|facts| [("workload", facts.workload.as_deref()), ("image", facts.image.as_deref())]);
            let mut object = Buffer::from(&b"{}"[..]);
            for (key, value) in [("source", source.as_deref())].into_iter().chain(names).chain(of_pod) {
                value.into_iter().for_each(|value| add_text(&mut object, key, value.as_bytes()));
            }
            if let Some(count) = attributes.get(RESTARTS).and_then(|count| count.parse::<u64>().ok()) {
                add_member(&mut object, b"restarts", count.to_string().as_bytes());
            }
            let maps = facts
                .into_iter()
                .flat_map(|facts| [("labels", &*facts.labels), ("annotations", &facts.named_annotations)]);
            for (key, map) in maps.filter(|(_, map)| !map.is_empty()) {
                add_member(&mut object, key.as_bytes(), &pairs(map, self.dots));
            }
            // The members follow the time, and there is always a host.
            object[0] = b',';
            object.truncate(object.len() - 1);
            object
        });
    }

    /// Adds it to the object that `out` ends with, which must have none.
    #[inline(always)]
    pub(crate) fn add(&self, out: &mut Buffer, view: &View<'_>, time: &Buffer) {
        reopen(out);
        out.extend(br#""_log":{"time":"#);
        out.extend_short(time);
        out.extend_short(self.of_origin.current());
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

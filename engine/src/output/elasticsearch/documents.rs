//! A record as two lines of a bulk request: its action and its document.

use super::fallback;
use crate::base::clock::SECOND;
use crate::base::error::Error;
use crate::config::Format;
use crate::output::layouts::json::{self, LogKey, LogMember, Stamper};
use crate::output::renderer::{Renderer, Rendering};
use crate::record::chunk::RecordId;
use crate::record::origin::Origin;
use crate::record::times::timestamp;
use crate::record::view::View;
use hashbrown::HashSet;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::ledger::GenerationId;
use lograil_kernel::tape::{Field, Kind, Member, Role, members};
use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

const TIME_KEY: &[u8] = b"@timestamp";
/// Added to a key whose own name is taken.
const DISPLACED: &[u8] = b"_original";
/// The servers refuse a document that has one of their metadata fields. The last two are lograil's own.
const RESERVED_KEYS: [&str; 22] = [
    "_data_stream_timestamp",
    "_doc_count",
    "_feature",
    "_field_names",
    "_id",
    "_ignored",
    "_ignored_source",
    "_index",
    "_index_mode",
    "_inference_fields",
    "_nested_path",
    "_primary_term",
    "_routing",
    "_seq_no",
    "_size",
    "_source",
    "_tier",
    "_tsid",
    "_type",
    "_version",
    fallback::RECORD_KEY,
    fallback::REASON_KEY,
];

/// With a dot after it, a reserved key would be an object of that name.
fn is_reserved(key: &[u8], log_key: LogKey) -> bool {
    let name = key.split(|&byte| byte == b'.').next().unwrap_or_default();
    key == TIME_KEY
        || (log_key == LogKey::Added && name == json::META_KEY)
        || (key.starts_with(b"_") && RESERVED_KEYS.iter().any(|reserved| reserved.as_bytes() == name))
}

/// A name with `strftime` codes, which the record's time in UTC fills.
#[derive(Clone)]
pub(crate) struct Index(String);

impl Index {
    pub(super) fn new(pattern: &str) -> Result<Self, Error> {
        let index = Self(pattern.to_owned());
        let refuse = |reason: &str| Error::invalid("target", format!("the index {reason}"));
        let example = index.at(0).ok_or_else(|| refuse("has a bad date code; write it like logs-%Y.%m.%d"))?;
        let is_forbidden = |character: char| {
            character.is_uppercase() || character.is_control() || r#"\/*?"<>| ,#:"#.contains(character)
        };
        if example.contains(is_forbidden) || example.starts_with(['-', '_', '+']) || !(1..=255).contains(&example.len())
        {
            return Err(refuse(
                r#"must be in lower case, not start with - _ +, and have no space or \ * ? " < > | , # :"#,
            ));
        }
        Ok(index)
    }

    fn at(&self, time: i64) -> Option<String> {
        strtime::format(&self.0, &timestamp(time).to_zoned_datetime(TimeZone::UTC)).ok()
    }

    pub(super) fn is_dated(&self) -> bool {
        self.0.contains('%')
    }

    /// Writes an action up to the end of the index's name.
    pub(super) fn begin_action(&self, out: &mut Buffer, time: i64) {
        out.extend(br#"{"create":{"_index":"#);
        write::string(out, self.at(time).unwrap_or_default().as_bytes());
    }

    /// An action with no id, for a document that lograil made.
    pub(crate) fn action_for(&self, document: &[u8]) -> Option<String> {
        let time: jiff::Timestamp = fallback::time_of(document)?.parse().ok()?;
        let mut action = Buffer::default();
        self.begin_action(&mut action, time.as_nanosecond().try_into().ok()?);
        Some(format!("{}}}}}", String::from_utf8_lossy(&action)))
    }
}

#[derive(Clone)]
pub(crate) struct BulkPlan {
    pub(crate) index: Index,
    pub(crate) dedot: bool,
    pub(crate) log_key: LogKey,
}

pub(crate) struct Documents {
    plan: BulkPlan,
    is_dated: bool,
    meta: Option<LogMember>,
    stamper: Stamper,
    /// An action up to the offset in its id, and the second and generation that it holds for.
    action: Buffer,
    action_for: Option<(i64, GenerationId)>,
}

impl Documents {
    pub(crate) fn new(plan: &BulkPlan) -> Self {
        Self {
            plan: plan.clone(),
            is_dated: plan.index.is_dated(),
            meta: (plan.log_key == LogKey::Added).then(LogMember::default),
            stamper: Stamper::default(),
            action: Buffer::default(),
            action_for: None,
        }
    }

    #[inline]
    fn write_action(&mut self, out: &mut Buffer, time: i64, RecordId { start, len, ordinal }: RecordId) {
        let has_id = start.generation != GenerationId::default();
        let key = (if self.is_dated { time.div_euclid(SECOND) } else { 0 }, start.generation);
        if self.action_for.replace(key) != Some(key) {
            self.action.clear();
            self.plan.index.begin_action(&mut self.action, time);
            if has_id {
                let _ = write!(self.action, r#","_id":"{:016x}"#, start.generation.0);
            }
        }
        out.extend_short(&self.action);
        if has_id {
            add_to_id(out, start.offset);
            add_to_id(out, len.into());
            if ordinal > 0 {
                add_to_id(out, ordinal.into());
            }
            out.push(b'"');
        }
        out.extend(b"}}\n");
    }
}

/// A hyphen, and hexadecimal digits from the lowest up. Ids must never change, or a resend after an upgrade is stored twice.
#[inline(always)]
fn add_to_id(out: &mut Buffer, number: u64) {
    let (room, digits) = (&mut out.spare(17)[..17], (number | 1).ilog2() as usize / 4 + 1);
    room[0] = b'-';
    for (place, digit) in room[1..=digits].iter_mut().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize & 0xF];
    }
    out.advance(1 + digits);
}

impl Renderer for Documents {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.meta.iter_mut().for_each(|meta| meta.set_origin(origin));
        self.stamper.wall = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        let View { row, record, .. } = view;
        if view.is_blank() {
            return Rendering::Skipped;
        }
        self.write_action(out, row.time.unwrap_or(self.stamper.wall), record.id);
        let dedot = self.plan.dedot && row.fields.iter().any(|field| row.text.at(field.key).contains(&b'.'));
        let has_reserved_key = view.parsed.has_reserved_key
            && members(row.fields).any(|member| is_reserved(row.text.at(member.field.key), self.plan.log_key));
        let time = self.stamper.of(view);
        // These formats have the fields `timestamp` and `pid` in common with syslog.
        let is_syslog = view.parsed.format.is_some_and(|format| format == Format::Syslog || view.parsed.keeps_text);
        if dedot || has_reserved_key || is_syslog {
            let syslog_time = is_syslog.then_some(time);
            Renaming { text: row.text, dedot, log_key: self.plan.log_key, syslog_time }.object(
                out,
                row.fields,
                Nesting::Outermost,
            );
        } else {
            json::object(out, view);
        }
        json::reopen(out);
        out.extend(br#""@timestamp":"#);
        out.extend_short(time);
        out.push(b'}');
        self.meta.iter().for_each(|meta| meta.add(out, view, time));
        out.push(b'\n');
        Rendering::Written
    }
}

/// Writes a document whose keys or types have to change. A new key that is taken gets a number.
struct Renaming<'a> {
    text: &'a Buffer,
    dedot: bool,
    log_key: LogKey,
    /// For a syslog message, its time in RFC 3339. The first document fixes each field's type, so `timestamp` must
    /// always be a date, however the sender wrote it, and `pid` always a string, since some are no numbers.
    syslog_time: Option<&'a Buffer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    Outermost,
    Inner,
}

impl Renaming<'_> {
    fn object(&self, out: &mut Buffer, fields: &[Field], nesting: Nesting) {
        let is_outermost = nesting == Nesting::Outermost;
        let mut taken: Option<HashSet<Cow<'_, [u8]>>> = None;
        let mut number = 0;
        let syslog_time = self.syslog_time.filter(|_| is_outermost);
        out.extend(b"{}");
        for member in members(fields) {
            let key = self.text.at(member.field.key);
            let renamed = match key {
                TIME_KEY if is_outermost && member.field.role == Role::Time => continue,
                b"timestamp" if syslog_time.is_some() && member.field.role != Role::Time => {
                    Some([key, DISPLACED].concat())
                }
                _ if is_outermost && is_reserved(key, self.log_key) => Some([&without_dots(key), DISPLACED].concat()),
                _ if self.dedot && key.contains(&b'.') => Some(without_dots(key)),
                _ => None,
            };
            json::reopen(out);
            if let Some(mut name) = renamed {
                let taken = taken.get_or_insert_with(|| {
                    let keys = members(fields).map(|member| self.text.at(member.field.key));
                    keys.chain([json::META_KEY]).map(Cow::Borrowed).collect()
                });
                let len = name.len();
                // No number is tried twice, so many equal names don't take quadratic time.
                number = taken.len().max(number);
                while taken.contains(&name[..]) {
                    name.truncate(len);
                    name.extend(format!("_{number}").bytes());
                    number += 1;
                }
                write::string(out, &name);
                taken.insert(name.into());
            } else {
                write::string(out, key);
            }
            out.push(b':');
            match (key, syslog_time) {
                (b"timestamp", Some(time)) if member.field.role == Role::Time => out.extend(time),
                (b"pid", Some(_)) => write::string(out, self.text.at(member.field.value)),
                _ => self.value(out, member),
            }
            out.push(b'}');
        }
    }

    fn value(&self, out: &mut Buffer, member: Member<'_>) {
        match member.field.kind {
            Kind::Object if self.dedot => self.object(out, member.inside, Nesting::Inner),
            Kind::Array if self.dedot && !member.inside.is_empty() => {
                for (index, element) in members(member.inside).enumerate() {
                    out.push(if index == 0 { b'[' } else { b',' });
                    self.value(out, element);
                }
                out.push(b']');
            }
            _ => write::value(out, self.text, member),
        }
    }
}

fn without_dots(key: &[u8]) -> Vec<u8> {
    key.iter().map(|&byte| if byte == b'.' { b'_' } else { byte }).collect()
}

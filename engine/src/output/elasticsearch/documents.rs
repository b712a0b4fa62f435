//! A record as two lines of a bulk request: its action and its document.

use super::fallback;
use crate::base::clock::SECOND;
use crate::base::error::Error;
use crate::base::output_state::OutputState;
use crate::config::{Format, Output};
use crate::output::kind::RowShape;
use crate::output::layouts::json::{self, JsonPlan, LogKey, LogMember, Stamper, TIME_KEY};
use crate::output::layouts::renaming::{Dots, Renaming};
use crate::output::layouts::shape::Shaper;
use crate::output::payload::Key;
use crate::output::renderer::{Renderer, Rendering};
use crate::output::routes::{Dates, RouteRules, Router, Routes};
use crate::output::template::{Template, format_time};
use crate::record::chunk::RecordId;
use crate::record::origin::Origin;
use crate::record::view::View;
use jiff::tz::TimeZone;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::ledger::GenerationId;
use lograil_kernel::tape::members;
use std::fmt::Write;
use std::sync::Arc;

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

/// Each index costs the cluster a shard at least, and it allows 1,000 of those on a node.
const ROUTES: RouteRules = RouteRules {
    escape: escape_for_index,
    longest_name: 255,
    longest_route: 255,
    usual_limit: 500,
    dates: Dates::Kept,
};

/// A name that starts with a dot is a system index's, and one that starts with other marks is refused.
fn escape_for_index(out: &mut Vec<u8>, value: &[u8], longest: usize) {
    let start = value.iter().position(u8::is_ascii_alphanumeric).unwrap_or(value.len());
    let safe = |byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(byte) { byte.to_ascii_lowercase() } else { b'_' }
    };
    out.extend(value[start..].iter().take(longest).map(safe));
}

impl Index {
    /// Gives the index of the records that have none of the template's fields, and the routes if there are such fields.
    pub(super) fn new(template: &str, output: &Output, rows: &RowShape) -> Result<(Self, Option<Arc<Routes>>), Error> {
        let refuse = |reason: &str| Error::invalid("target", format!("the index {reason}"));
        let template =
            Template::parse(template, rows).map_err(|reason| refuse(&format!("is no usable template: {reason}")))?;
        let has_fields = !template.fields.is_empty();
        let routes = Routes::new(template, ROUTES, output)?;
        let index = Self(routes.fallback(0));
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
        Ok((index, has_fields.then_some(routes)))
    }

    /// That of the records with this key.
    pub(super) fn of_key(&self, key: &Key) -> Self {
        key.values().first().map_or_else(|| self.clone(), |name| Self(name.clone()))
    }

    fn at(&self, time: i64) -> Option<String> {
        format_time(&self.0, time, &TimeZone::UTC)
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
    pub(super) routes: Option<Arc<Routes>>,
    pub(crate) dedot: bool,
    pub(crate) json: JsonPlan,
}

pub(crate) struct Documents {
    plan: BulkPlan,
    is_dated: bool,
    router: Option<Router>,
    meta: Option<LogMember>,
    shaper: Option<Shaper>,
    stamper: Stamper,
    /// An action up to the offset in its id, and the second and generation that it holds for.
    action: Buffer,
    action_for: Option<(i64, GenerationId)>,
}

impl Documents {
    pub(crate) fn new(plan: &BulkPlan, output: &Arc<OutputState>) -> Self {
        Self {
            plan: plan.clone(),
            is_dated: plan.index.is_dated(),
            router: plan.routes.as_ref().map(|routes| routes.router(output)),
            // The labels `app` and `app.kubernetes.io/name` would clash.
            meta: (plan.json.log_key == LogKey::Added).then(|| LogMember::new(Dots::Replaced)),
            shaper: plan.json.shape.as_ref().map(|shape| Shaper::new(shape, Dots::Replaced)),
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
        self.shaper.iter_mut().for_each(|shaper| shaper.set_origin(origin));
        self.router.iter_mut().for_each(|router| router.begin(origin, wall));
        self.stamper.wall = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        let View { row, record, .. } = view;
        if view.is_blank() {
            return Rendering::Skipped;
        }
        if let Some(router) = self.router.as_mut()
            && router.route(view)
        {
            (self.plan.index, self.action_for) = (self.plan.index.of_key(router.key()), None);
            return Rendering::NewKey;
        }
        self.write_action(out, row.time.unwrap_or(self.stamper.wall), record.id);
        let dedot = self.plan.dedot && row.fields.iter().any(|field| row.text.at(field.key).contains(&b'.'));
        let has_reserved_key = view.parsed.has_reserved_key
            && members(row.fields).any(|member| is_reserved(row.text.at(member.field.key), self.plan.json.log_key));
        let time = self.stamper.of(view);
        // These formats have the fields `timestamp` and `pid` in common with syslog.
        let is_syslog = view.parsed.format.is_some_and(|format| format == Format::Syslog || view.parsed.keeps_text);
        let renaming = Renaming {
            text: row.text,
            dots: if dedot { Dots::Replaced } else { Dots::Kept },
            is_reserved: &|key| is_reserved(key, self.plan.json.log_key),
            syslog_time: is_syslog.then_some(time),
        };
        if let Some(shaper) = &mut self.shaper {
            shaper.write(out, view, renaming);
        } else if dedot || has_reserved_key || is_syslog {
            renaming.write(out, row.fields);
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

    fn key(&self) -> Key {
        self.router.as_ref().map(|router| router.key().clone()).unwrap_or_default()
    }
}

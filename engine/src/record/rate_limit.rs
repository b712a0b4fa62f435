//! `--rate-limit`: dropping what a source writes past its share, and telling how much that was.
//!
//! Records are counted in the second, minute or hour that they were written in, and not in the one that they are read
//! in. So a backlog that is read in a moment loses no more than it would have lost as it was written.

use super::chunk::{Chunk, Fallback, Record};
use super::filter::Selection;
use super::origin::{Origin, PerOrigin};
use super::parser::Parser;
use super::selector::{OriginValue, Selector};
use super::view::View;
use super::walk::Walk;
use crate::base::clock::{SECOND, Tick, nanoseconds};
use crate::base::error::Error;
use crate::base::identity::Name;
use crate::base::notice::Notice;
use crate::config::RateLimit;
use hashbrown::HashMap;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::lines::cut;
use lograil_kernel::tape::Row;
use std::collections::BTreeMap;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How long after a drop it is told of, together with those that have followed it.
const REPORT_AFTER: i64 = SECOND;
/// The counts of this many of the latest pairs of a key and an interval are sure to be kept.
const KEPT_COUNTS: usize = 28_000;
/// Past this many keys of one source, drops are told of together.
const MAX_REPORTED_KEYS: usize = 256;
const LONGEST_KEY: usize = 256;

#[derive(Clone)]
pub(crate) struct RatePlan {
    records: u64,
    /// It is in nanoseconds.
    interval: i64,
    /// With none, each source has its own share, and so does each sender to a listener.
    key: Option<Selector>,
}

impl RatePlan {
    pub(crate) fn new(limit: Option<RateLimit>, key: Option<&str>) -> Result<Option<Self>, Error> {
        match limit {
            None if key.is_some() => Err(Error::invalid("rate_key", "there is no rate limit to use it")),
            None => Ok(None),
            Some(limit) if limit.records == 0 || limit.per.is_zero() => {
                Err(Error::invalid("rate_limit", "must be more than 0"))
            }
            Some(limit) => {
                Ok(Some(Self { records: limit.records, interval: nanoseconds(limit.per), key: key.map(Selector::new) }))
            }
        }
    }
}

/// How many records one output has had of each key in each interval. All of its sources share this.
#[derive(Default)]
pub(crate) struct RateCounts {
    recent: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
}

impl RateCounts {
    /// Counts one more, and tells how many there are.
    fn add(&mut self, key: &[u8], interval: i64) -> u64 {
        if self.recent.len() == KEPT_COUNTS {
            self.older = std::mem::take(&mut self.recent);
        }
        let id = xxh3_64_with_seed(key, interval as u64);
        let count = self.recent.entry(id).or_insert_with(|| self.older.get(&id).copied().unwrap_or(0));
        *count += 1;
        *count
    }
}

/// What has been dropped of one source, and is yet to be told of.
#[derive(Default)]
pub(crate) struct Drops {
    by_key: BTreeMap<Vec<u8>, Dropped>,
    due: Option<Tick>,
}

struct Dropped {
    records: u64,
    /// The time of the last of them, and the origin of the first.
    time: i64,
    origin: Arc<Origin>,
}

/// The work of a rate limit on one chunk.
pub(crate) struct Limiter<'a> {
    pub(crate) plan: &'a RatePlan,
    pub(crate) origin: &'a Arc<Origin>,
    pub(crate) drops: &'a mut Drops,
    pub(crate) now: Tick,
}

impl Limiter<'_> {
    /// Takes the excess out of `selection`, and tells how many records that was.
    pub(crate) fn drop_excess(
        &mut self,
        counts: &mut RateCounts,
        (chunk, selection): (&mut Chunk, &mut Selection),
        (parser, mut walk): (&mut Parser, Walk<'_>),
    ) -> u64 {
        let (Chunk { text, records, senders, .. }, plan) = (chunk, self.plan);
        let (mut origins, mut scratch) = (PerOrigin::<(String, OriginValue)>::default(), Buffer::default());
        let (text_len, selected) = (text.len(), selection.indices.len());
        selection.indices.retain(|&index| {
            let (index, record) = (index as usize, &records[index as usize]);
            text.truncate(text_len);
            let Some(parsed) = walk.parse(parser, text, records, index).filter(|_| !record.is_blank(text)) else {
                return true;
            };
            let origin = senders.origin_of(index).unwrap_or(self.origin);
            let (source, of_origin) = origins.change_to(origin, |attributes| {
                let sender = [Name::Peer, Name::Host, Name::Pod].map(|name| attributes.get(name.attribute()));
                let names = sender.into_iter().flatten().filter(|_| origin.is_spool());
                let source = names.fold(origin.source_name().into_owned(), |source, name| format!("{source} {name}"));
                (source, plan.key.as_ref().map(|key| key.of_origin(origin, attributes)).unwrap_or_default())
            });
            // A noisy program can't choose the container runtime's stamp, as it can its own times.
            let stamp = record.time.is_from_runtime().then(|| parser.read_fallback(text, record.time)).flatten();
            let row = Row { text, fields: &parser.tape, time: parsed.time, level: parsed.level, stream: record.stream };
            let view = View { row, record, parsed, cells: &[] };
            // Records that lack the key have the share of their source, so that they don't all compete for one.
            let key = plan
                .key
                .as_ref()
                .and_then(|key| key.value(&view, of_origin, &mut scratch))
                .unwrap_or(source.as_bytes());
            let time = stamp.or(parsed.time).unwrap_or(walk.wall);
            let passes = counts.add(key, time.div_euclid(plan.interval)) <= plan.records;
            if !passes {
                self.drops.add(cut(key, LONGEST_KEY), time, origin, self.now);
            }
            passes
        });
        text.truncate(text_len);
        parser.forget_text();
        let dropped = (selected - selection.indices.len()) as u64;
        selection.dropped += dropped;
        dropped
    }

    /// Adds a record for each key that has had drops, which says how many.
    pub(crate) fn report(&mut self, chunk: &mut Chunk, selection: &mut Selection, values: KeyValues) {
        for (key, Dropped { records, time, origin }) in std::mem::take(self.drops).by_key {
            let (most, interval) = (self.plan.records, jiff::SignedDuration::from_nanos(self.plan.interval));
            let mut report = serde_json::json!({
                "level": "warn",
                "message": format!("lograil dropped {records} records over the rate limit of {most} in {interval:#}"),
                "dropped": records,
            });
            if values == KeyValues::Shown || self.plan.key.is_none() {
                report["rate_key"] = String::from_utf8_lossy(&key).into();
            }
            let text = chunk.text.append(report.to_string().as_bytes());
            chunk.senders.start_run(chunk.records.len(), Some(origin));
            selection.indices.push(chunk.records.len() as u32);
            selection.made += 1;
            chunk.records.push(Record { text, time: Fallback::Time(time), is_own_json: true, ..Record::default() });
        }
    }

    /// Tells of the drops with no record, which a query would count or make a row of.
    pub(crate) fn notice(&mut self) -> Notice {
        let records = std::mem::take(self.drops).by_key.values().map(|dropped| dropped.records).sum();
        Notice::RateLimited { input: self.origin.source_name().into_owned(), records }
    }
}

/// Whether a report has the value of `--rate-key`. A query may have been meant to remove that field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyValues {
    Shown,
    Withheld,
}

impl Drops {
    fn add(&mut self, key: &[u8], time: i64, origin: &Arc<Origin>, now: Tick) {
        self.due.get_or_insert(now + REPORT_AFTER);
        let key = if self.by_key.len() < MAX_REPORTED_KEYS || self.by_key.contains_key(key) { key } else { b"" };
        match self.by_key.get_mut(key) {
            Some(dropped) => (dropped.records, dropped.time) = (dropped.records + 1, time),
            None => _ = self.by_key.insert(key.to_vec(), Dropped { records: 1, time, origin: origin.clone() }),
        }
    }

    /// When they are to be told of, if there are any.
    pub(crate) fn due(&self) -> Option<Tick> {
        self.due
    }
}

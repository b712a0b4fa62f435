//! Feeding records to a renderer, and noting where their keys change.

use super::layouts::columns::Columns;
use super::payload::{Key, KeyedPart, Rendered};
use super::renderer::{Renderer, Rendering};
use crate::base::acknowledgements::Purpose;
use crate::base::pool::Lease;
use crate::record::chunk::{OtlpRequest, Record};
use crate::record::origin::Origin;
use crate::record::parser::{Depth, Parsed, Parser};
use crate::record::view::{RecordCounts, RecordSink, View};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::otlp::ObservedTimes;
use lograil_kernel::tape::Row;
use std::sync::Arc;

/// A payload this large is not worth filling further.
pub(crate) const FULL_PAYLOAD: usize = 256 << 10;

/// Whether an output's records are put in the order of their times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    AsRead,
    ByTime,
}

/// What a feed needs to know of its output.
#[derive(Clone, Copy)]
pub(crate) struct FeedPlan<'a> {
    pub(crate) depth: Depth,
    pub(crate) order: Order,
    pub(crate) columns: Option<&'a Columns>,
}

pub(crate) struct Feed<'a> {
    renderer: &'a mut dyn Renderer,
    body: Lease,
    plan: FeedPlan<'a>,
    wall: i64,
    /// The origin of the run of records that the renderer is in, if it is in one.
    origin: Option<Arc<Origin>>,
    counts: RecordCounts,
    /// The parts that are complete.
    parts: Vec<KeyedPart>,
    /// The key of the open part, and the bytes and records that were written before it.
    open_part: (Key, usize, usize),
    sort_keys: Vec<(i64, usize)>,
}

impl<'a> Feed<'a> {
    /// The records were read at the time `wall`.
    pub(crate) fn new(renderer: &'a mut dyn Renderer, body: Lease, plan: FeedPlan<'a>, wall: i64) -> Self {
        let (open_part, counts) = ((renderer.key(), 0, 0), RecordCounts::default());
        Self { renderer, body, plan, wall, origin: None, counts, parts: Vec::new(), open_part, sort_keys: Vec::new() }
    }

    /// Gives what was written, with an empty manifest for the caller to fill in.
    pub(crate) fn finish(mut self) -> Rendered {
        self.end_part();
        Rendered { parts: self.parts, sort_keys: self.sort_keys, ..Rendered::marker(Purpose::Records, self.body) }
    }

    /// Takes an OTLP request that lies in `text`, for an output that takes those.
    pub(crate) fn pass_on(&mut self, text: &Buffer, request: OtlpRequest) {
        self.end_run();
        let observed = (request.observed_times == ObservedTimes::NotInAll).then_some(self.wall);
        self.renderer.pass_on(&mut self.body, text.at(request.text), observed);
        self.counts.written += request.records;
    }

    fn begin_run(&mut self, origin: &Arc<Origin>) {
        self.end_run();
        self.renderer.begin(&mut self.body, self.origin.insert(origin.clone()), self.wall);
    }

    fn end_run(&mut self) {
        if self.origin.take().is_some() {
            self.renderer.end(&mut self.body);
        }
    }

    fn end_part(&mut self) {
        self.end_run();
        let (key, start, written_before) = std::mem::take(&mut self.open_part);
        match self.counts.written - written_before {
            0 => self.body.truncate(start),
            records => self.parts.push(KeyedPart { key, bytes: start..self.body.len(), records }),
        }
    }

    #[cold]
    fn write_under_new_key(&mut self, origin: &Arc<Origin>, view: &View<'_>) -> Rendering {
        if self.plan.order == Order::ByTime {
            self.drop_empty_run();
        }
        self.end_part();
        self.open_part = (self.renderer.key(), self.body.len(), self.counts.written);
        self.begin_run(origin);
        let rendering = self.renderer.record(&mut self.body, view);
        assert!(rendering != Rendering::NewKey, "a record has one key");
        rendering
    }

    /// When sorting, each run is one record. This takes back what the renderer has written around none.
    fn drop_empty_run(&mut self) {
        self.end_run();
        self.body.truncate(self.sort_keys.last().map_or(0, |(_, end)| *end));
    }

    /// A sorted record must be able to stand alone.
    #[inline(never)]
    fn end_sorted_record(&mut self, rendering: Rendering, time: Option<i64>) {
        if rendering == Rendering::Written {
            self.end_run();
            self.sort_keys.push((time.unwrap_or(self.wall), self.body.len()));
        } else {
            self.drop_empty_run();
        }
    }
}

impl RecordSink for Feed<'_> {
    fn depth(&self) -> Depth {
        self.plan.depth
    }

    fn awaits_columns(&self) -> bool {
        self.plan.columns.is_some_and(Columns::are_undecided)
    }

    fn decide_columns(&self, keys: Vec<String>) {
        if let Some(columns) = self.plan.columns {
            columns.decide(keys.into_iter());
        }
    }

    #[inline(always)]
    fn write(&mut self, origin: &Arc<Origin>, parser: &Parser, text: &Buffer, record: &Record, parsed: Parsed) {
        if !self.origin.as_ref().is_some_and(|current| Arc::ptr_eq(current, origin)) {
            self.begin_run(origin);
        }
        let row = Row { text, fields: &parser.tape, time: parsed.time, level: parsed.level, stream: record.stream };
        let view = View { row, record, parsed, cells: parser.cells() };
        let mut rendering = self.renderer.record(&mut self.body, &view);
        if rendering == Rendering::NewKey {
            rendering = self.write_under_new_key(origin, &view);
        }
        if rendering == Rendering::Written {
            self.counts.written += 1;
        } else {
            self.counts.skipped += 1;
        }
        if self.plan.order == Order::ByTime {
            self.end_sorted_record(rendering, view.parsed.time);
        }
    }

    fn is_full(&self) -> bool {
        self.body.len() >= FULL_PAYLOAD
    }

    fn counts(&self) -> RecordCounts {
        self.counts
    }
}

/// Gives each record, which is parsed once, to several feeds. They have the same depth, and no columns.
pub(crate) struct Feeds<'a, 'f>(pub(crate) &'a mut [Feed<'f>]);

impl RecordSink for Feeds<'_, '_> {
    fn depth(&self) -> Depth {
        self.0[0].depth()
    }

    fn awaits_columns(&self) -> bool {
        false
    }

    fn decide_columns(&self, _: Vec<String>) {}

    fn write(&mut self, origin: &Arc<Origin>, parser: &Parser, text: &Buffer, record: &Record, parsed: Parsed) {
        self.0.iter_mut().for_each(|feed| feed.write(origin, parser, text, record, parsed));
    }

    fn is_full(&self) -> bool {
        self.0.iter().any(Feed::is_full)
    }

    fn counts(&self) -> RecordCounts {
        self.0[0].counts()
    }
}

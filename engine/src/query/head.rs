//! A scanner's part of a query: building the columns, the steps that need no state, and partial aggregation.

use super::columns::{ColumnBuilder, Pick};
use super::frame::{Envelope, Frame};
use super::graph::{BuiltIn, Id, Op};
use super::groups::Groups;
use super::passage::Passage;
use super::plan::{Action, Grouping, Query};
use super::results::Results;
use super::stages::{Stages, Tally};
use super::value::Value;
use super::vector::Vector;
use super::windows::Windowing;
use super::{Pace, Scan};
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::record::chunk::Chunk;
use crate::record::filter::Filter;
use crate::record::origin::Origin;
use crate::record::parser::Parser;
use crate::record::view::{RECORDS_FOR_COLUMNS, RecordSink};
use arrow_buffer::Buffer as ArrowBuffer;
use lograil_kernel::buffer::Buffer;
use std::collections::BTreeMap;
use std::sync::Arc;

/// If a join's fan-out makes more than this many bytes of a batch, a scanner leaves the batch to the encoder. That
/// can pass each piece through the steps with state, which may keep little of it.
const FAN_OUT_BYTES: usize = 4 << 20;

/// What is left of a batch after a scanner's steps. It keeps no chunk alive.
#[derive(Clone, Default)]
pub(crate) struct Partial {
    pub(super) frames: Vec<Frame>,
    /// The step that the frames come to next.
    pub(super) next_step: usize,
    /// The groups of each window, by its start. With no windows, they are all at 0.
    pub(super) groups: BTreeMap<i64, Groups>,
    /// How many records were scanned, and the earliest and the last of their times if the query has windows.
    pub(super) records: usize,
    pub(super) times: Option<(i64, i64)>,
}

impl Partial {
    /// How many rows went into it.
    pub(crate) fn rows(&self) -> usize {
        let aggregated: u64 = self.groups.values().map(|groups| groups.rows).sum();
        self.frames.iter().map(Frame::len).sum::<usize>() + aggregated as usize
    }

    pub(crate) fn memory(&self) -> usize {
        self.frames.iter().map(Frame::memory).sum::<usize>() + self.groups.values().map(Groups::memory).sum::<usize>()
    }
}

pub(crate) struct Head {
    query: Arc<Query>,
    builder: ColumnBuilder,
    /// The node that each of the builder's columns is for.
    picked: Vec<Id>,
    stages: Stages,
    results: Results,
    candidates: Option<Filter>,
    earlier: Option<Box<EarlierHead>>,
}

/// The head of [`Query::earlier`], and the means to hold and parse the records that it makes.
struct EarlierHead {
    head: Head,
    parser: Parser,
    text: Buffer,
}

impl Head {
    pub(crate) fn new(query: &Arc<Query>, notifier: &Notifier) -> Self {
        let pick = |&id: &Id| match &query.graph[id].op {
            Op::Field(path) => Some((id, Pick::Field(path.clone()))),
            Op::BuiltIn(BuiltIn::Message) => Some((id, Pick::Message)),
            Op::BuiltIn(BuiltIn::Raw) => Some((id, Pick::Raw)),
            _ => None,
        };
        let (picked, picks): (Vec<_>, Vec<_>) = query.scanned.iter().filter_map(pick).unzip();
        Self {
            query: query.clone(),
            builder: ColumnBuilder::new(picks.into_iter()),
            picked,
            stages: Stages::new(query, notifier),
            results: Results::new(query),
            candidates: query.candidates.clone().map(|patterns| Filter { include: Some(patterns), exclude: None }),
            earlier: query.earlier.as_ref().map(|earlier| {
                let (head, parser) = (Self::new(earlier, notifier), query.settings.parser.parser());
                Box::new(EarlierHead { head, parser, text: Buffer::default() })
            }),
        }
    }

    /// A filter that drops only records that the query would. A skipped line could be the only one with some
    /// name, so there is none until each name has been seen.
    pub(crate) fn prefilter(&mut self) -> Option<&mut Filter> {
        match &mut self.earlier {
            Some(earlier) => earlier.head.prefilter(),
            None => self.candidates.as_mut().filter(|_| self.query.hints.all_are_seen()),
        }
    }

    /// Narrows the selection if that is all that the query does. Otherwise gives what takes the records' place.
    pub(crate) fn run(&mut self, scan: &mut Scan<'_, '_>) -> Result<Option<Partial>, Error> {
        let partial = match self.earlier.take() {
            Some(mut earlier) => {
                let frame = self.scan_result_of(&mut earlier, scan);
                let partial = frame.and_then(|frame| self.evaluate_in(frame, &mut earlier.text, scan));
                self.earlier = Some(earlier);
                partial
            }
            None => {
                let frame = self.scan(scan);
                let mut text = std::mem::take(&mut scan.chunk.text);
                let partial = self.evaluate_in(frame, &mut text, scan);
                scan.chunk.text = text;
                partial
            }
        };
        scan.selection.indices.clear();
        if self.query.outline.pace != Pace::Selection {
            return partial.map(Some);
        }
        for frame in partial?.frames {
            scan.selection.indices.extend(frame.envelopes.iter().map(|envelope| envelope.index));
        }
        Ok(None)
    }

    /// Lends `text`, which the frame's columns point into, to the evaluation.
    fn evaluate_in(&mut self, frame: Frame, text: &mut Buffer, scan: &mut Scan<'_, '_>) -> Result<Partial, Error> {
        if self.query.settings.follows {
            self.stages.evaluator.now = scan.walk.wall;
        }
        self.query.hints.note_seen(|id| {
            self.picked.iter().position(|picked| *picked == id).is_some_and(|column| self.builder.has_seen(column))
        });
        let (storage, len) = std::mem::take(text).into_parts();
        let lent = ArrowBuffer::from_vec(storage);
        let partial = self.evaluate(frame, &lent, scan);
        let tally = std::mem::take(&mut self.stages.tally);
        scan.selection.dropped += tally.dropped as u64;
        scan.selection.made += tally.repeated as u64;
        *text = Buffer::from_parts(lent.into_vec().unwrap_or_else(|shared| shared.to_vec()), len);
        partial
    }

    fn scan_result_of(&mut self, earlier: &mut EarlierHead, scan: &mut Scan<'_, '_>) -> Result<Frame, Error> {
        let (EarlierHead { head, parser, text }, depth) = (earlier, scan.walk.depth);
        let mut envelopes = Vec::new();
        text.clear();
        for mut frame in head.run(scan)?.unwrap_or_default().frames {
            envelopes.extend(head.results.append_records(
                &mut frame,
                &mut head.stages.evaluator,
                scan.origin,
                depth,
                text,
            ));
        }
        self.builder.clear();
        parser.forget_text();
        parser.use_source(scan.origin);
        for Envelope { record, .. } in &envelopes {
            let parsed = parser.parse(text, record, depth);
            self.builder.push(text, record.text, &parser.tape, parser.layout(parsed));
            self.query.hints.example_keys.get_or_init(|| parser.keys(text));
        }
        Ok(Frame { envelopes, ..Frame::default() })
    }

    fn scan(&mut self, scan: &mut Scan<'_, '_>) -> Frame {
        let (Chunk { text, records, senders, .. }, hints) = (&mut *scan.chunk, &self.query.hints);
        let mut envelopes = Vec::with_capacity(scan.selection.indices.len());
        self.builder.clear();
        for &index in &scan.selection.indices {
            let is_blank = records[index as usize].is_blank(text);
            let parsed = if is_blank { None } else { scan.walk.parse(scan.parser, text, records, index as usize) };
            let Some(parsed) = parsed else {
                scan.selection.dropped += 1;
                continue;
            };
            // Copying all of the record and then changing it takes fewer instructions than copying its other fields.
            let record =
                &mut envelopes.push_mut(Envelope { record: records[index as usize], index, origin: None }).record;
            (record.time, record.level) = (record.time.settled_as(parsed.time), parsed.level);
            self.builder.push(text, record.text, &scan.parser.tape, scan.parser.layout(parsed));
            if envelopes.len() == 1 {
                hints.example_keys.get_or_init(|| scan.parser.keys(text));
            }
        }
        if !senders.is_empty() {
            envelopes
                .iter_mut()
                .for_each(|envelope| envelope.origin = senders.origin_of(envelope.index as usize).cloned());
        }
        Frame { envelopes, ..Frame::default() }
    }

    fn evaluate(&mut self, mut frame: Frame, text: &ArrowBuffer, scan: &Scan<'_, '_>) -> Result<Partial, Error> {
        let (origin, wall) = (scan.origin, scan.walk.wall);
        let (mut partial, query) = (Partial { records: frame.len(), ..Partial::default() }, self.query.clone());
        if query.outline.pace == Pace::ByWindow {
            let mut times = frame.envelopes.iter().map(|envelope| envelope.record.time.known().unwrap_or(wall));
            partial.times = times.clone().min().zip(times.next_back());
        }
        for &id in &query.scanned {
            let vector = match self.picked.iter().position(|picked| *picked == id) {
                Some(column) => self.builder.vector(column, text),
                None => from_envelopes(&query.graph[id].op, &frame.envelopes, origin, wall),
            };
            frame.vectors.insert(id, vector);
        }
        let can_be_left = query.first_stateful < query.steps.len() && self.windowing(scan).is_none();
        let unjoined = (can_be_left && query.fan_out() > 1).then(|| frame.clone());
        let allowance = if unjoined.is_some() { FAN_OUT_BYTES } else { query.budget.room_for_state() };
        if let Some(done) = self.run_steps(frame, scan, partial.clone(), allowance)? {
            return Ok(done);
        }
        let mut frame = unjoined.ok_or_else(|| query.budget.exceeded())?;
        self.stages.tally = Tally::default();
        frame.detach(&query.scanned);
        partial.frames.push(frame);
        Ok(partial)
    }

    /// Adds to `partial` what a scanner's steps make of `frame`. Gives `None` if a join gives that in several pieces,
    /// and they come to more than `allowance` bytes.
    fn run_steps(
        &mut self,
        frame: Frame,
        scan: &Scan<'_, '_>,
        mut partial: Partial,
        allowance: usize,
    ) -> Result<Option<Partial>, Error> {
        let query = self.query.clone();
        let mut passage = Passage::of_frames(vec![frame], 0..query.first_stateful);
        partial.next_step = query.first_stateful;
        let Some(Action::Aggregate(grouping)) = query.steps.get(query.first_stateful).map(|step| &step.action) else {
            return Ok(self.stages.collect(passage, allowance)?.map(|frames| Partial { frames, ..partial }));
        };
        while let Some(frame) = self.stages.advance(&mut passage)? {
            if partial.memory() > allowance {
                return Ok(None);
            }
            self.aggregate(grouping, frame, scan, &mut partial);
        }
        Ok(Some(partial))
    }

    /// The query's windows, if the rows of this scan have to be told apart by them.
    fn windowing(&self, scan: &Scan<'_, '_>) -> Option<Windowing> {
        self.query.windowing.filter(|_| self.query.outline.pace == Pace::ByWindow || scan.sent_until.is_some())
    }

    fn aggregate(&mut self, grouping: &Arc<Grouping>, mut frame: Frame, scan: &Scan<'_, '_>, partial: &mut Partial) {
        let inputs = self.stages.evaluator.evaluate_all(grouping.inputs(), &mut frame);
        let is_by_window = self.query.outline.pace == Pace::ByWindow;
        let Some(windowing) = self.windowing(scan) else {
            return partial.groups.entry(0).or_insert_with(|| Groups::new(grouping)).add(&inputs, 0..frame.len());
        };
        let (starts, mut rows) =
            (self.stages.evaluator.evaluate(windowing.key, &mut frame), BTreeMap::<i64, Vec<usize>>::new());
        for row in 0..frame.len() {
            // A time at the very start of the range may have no window.
            let start = starts.get(row).nanoseconds().unwrap_or(i64::MIN);
            if scan.sent_until.is_some_and(|time| windowing.was_sent_by(start, time, scan.walk.wall)) {
                self.stages.tally.dropped += 1;
            } else {
                rows.entry(if is_by_window { start } else { 0 }).or_default().push(row);
            }
        }
        for (start, rows) in rows {
            partial.groups.entry(start).or_insert_with(|| Groups::new(grouping)).add(&inputs, rows.into_iter());
        }
    }

    /// The keys of the first rows, from which an output may take its columns.
    pub(crate) fn first_keys(&mut self, partial: &mut Partial, origin: &Arc<Origin>) -> Vec<String> {
        let (mut keys, mut rows) = (Vec::new(), 0);
        for frame in &mut partial.frames {
            let wanted = RECORDS_FOR_COLUMNS.saturating_sub(rows);
            keys.extend(self.results.first_keys(frame, wanted, &mut self.stages.evaluator, origin));
            rows += frame.len();
            if rows >= RECORDS_FOR_COLUMNS {
                break;
            }
        }
        keys
    }

    pub(crate) fn write_rows(&mut self, partial: Partial, origin: &Arc<Origin>, sink: &mut impl RecordSink) {
        for mut frame in partial.frames {
            self.results.write(&mut frame, &mut self.stages.evaluator, origin, sink);
        }
    }
}

fn from_envelopes(column: &Op, envelopes: &[Envelope], origin: &Origin, wall: i64) -> Vector {
    let records = envelopes.iter().map(|envelope| &envelope.record);
    let text = |text: Option<&'static str>| text.map_or(Value::Null, Value::Text);
    match column {
        Op::BuiltIn(BuiltIn::Time) => records.map(|record| Value::Time(record.time.known().unwrap_or(wall))).collect(),
        Op::BuiltIn(BuiltIn::Level) => records.map(|record| text(record.level.map(|level| level.name()))).collect(),
        Op::BuiltIn(BuiltIn::Stream) => records.map(|record| text(record.stream.map(|stream| stream.name()))).collect(),
        _ => [Value::Text(&origin.source_name())].into_iter().collect(),
    }
}

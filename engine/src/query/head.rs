//! A scanner's part of a query: building the columns, the steps that need no state, and partial aggregation.

use super::columns::{ColumnBuilder, Pick};
use super::frame::{Envelope, Frame};
use super::graph::{BuiltIn, Id, Op};
use super::groups::Groups;
use super::plan::{Action, Grouping, Query};
use super::results::Results;
use super::stages::Stages;
use super::value::Value;
use super::vector::Vector;
use super::{Pace, Scan};
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::record::chunk::{Chunk, Record};
use crate::record::filter::Filter;
use crate::record::origin::Origin;
use crate::record::view::RecordSink;
use arrow_buffer::Buffer as ArrowBuffer;
use lograil_kernel::buffer::Buffer;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What is left of a batch after a scanner's steps. It keeps no chunk alive.
#[derive(Clone, Default)]
pub(crate) struct Partial {
    pub(super) frame: Frame,
    /// The groups of each window, by its start. With no windows, they are all at 0.
    pub(super) groups: BTreeMap<i64, Groups>,
    /// How many records were scanned, and the earliest and the last of their times if the query has windows.
    pub(super) records: usize,
    pub(super) times: Option<(i64, i64)>,
}

impl Partial {
    /// How many rows went into it.
    pub(crate) fn rows(&self) -> usize {
        self.frame.len() + self.groups.values().map(|groups| groups.rows).sum::<u64>() as usize
    }

    pub(crate) fn memory(&self) -> usize {
        self.frame.memory() + self.groups.values().map(Groups::memory).sum::<usize>()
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
        }
    }

    /// A filter that drops only records that the query would. A skipped line could be the only one with some
    /// name, so there is none until each name has been seen.
    pub(crate) fn prefilter(&mut self) -> Option<&mut Filter> {
        self.candidates.as_mut().filter(|_| self.query.hints.all_are_seen())
    }

    /// Narrows the selection if that is all that the query does. Otherwise gives what takes the records' place.
    pub(crate) fn run(&mut self, mut scan: Scan<'_, '_>) -> Result<Option<Partial>, Error> {
        let frame = self.scan(&mut scan);
        if self.query.settings.follows {
            self.stages.evaluator.now = scan.walk.wall;
        }
        let (storage, len) = std::mem::take(&mut scan.chunk.text).into_parts();
        let text = ArrowBuffer::from_vec(storage);
        let partial = self.evaluate(frame, &text, &scan);
        let tally = std::mem::take(&mut self.stages.tally);
        scan.selection.dropped += tally.dropped as u64;
        scan.selection.made += tally.repeated as u64;
        scan.chunk.text = Buffer::from_parts(text.into_vec().unwrap_or_else(|shared| shared.to_vec()), len);
        scan.selection.indices.clear();
        if self.query.outline.pace != Pace::Selection {
            return partial.map(Some);
        }
        scan.selection.indices.extend(partial?.frame.envelopes.iter().map(|envelope| envelope.index));
        Ok(None)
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
            let record = records[index as usize];
            let record = Record { time: record.time.settled_as(parsed.time), level: parsed.level, ..record };
            self.builder.push(text, record.text, &scan.parser.tape, scan.parser.layout(parsed));
            envelopes.push(Envelope { record, index, origin: None });
            if envelopes.len() == 1 {
                hints.example_keys.get_or_init(|| scan.parser.keys(text));
            }
        }
        if !senders.is_empty() {
            envelopes
                .iter_mut()
                .for_each(|envelope| envelope.origin = senders.origin_of(envelope.index as usize).cloned());
        }
        hints.note_seen(|id| {
            self.picked.iter().position(|picked| *picked == id).is_some_and(|column| self.builder.has_seen(column))
        });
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
        let Some(mut frame) = self.stages.pass(frame, 0..query.first_stateful)? else { return Ok(partial) };
        number_repeats(&mut frame.envelopes);
        match query.steps.get(query.first_stateful).map(|step| &step.action) {
            Some(Action::Aggregate(grouping)) => self.aggregate(grouping, frame, scan, &mut partial),
            _ => {
                frame.detach(query.needs_before(query.first_stateful));
                partial.frame = frame;
            }
        }
        Ok(partial)
    }

    fn aggregate(&mut self, grouping: &Arc<Grouping>, mut frame: Frame, scan: &Scan<'_, '_>, partial: &mut Partial) {
        let inputs = self.stages.evaluator.evaluate_all(grouping.inputs(), &mut frame);
        let is_by_window = self.query.outline.pace == Pace::ByWindow;
        let Some(windowing) = self.query.windowing.filter(|_| is_by_window || scan.sent_until.is_some()) else {
            return partial.groups.entry(0).or_insert(Groups::new(grouping)).add(&inputs, 0..frame.len());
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
            partial.groups.entry(start).or_insert(Groups::new(grouping)).add(&inputs, rows.into_iter());
        }
    }

    /// The keys of the first rows, from which an output may take its columns.
    pub(crate) fn first_keys(&mut self, partial: &mut Partial, origin: &Arc<Origin>) -> Vec<String> {
        self.results.first_keys(&mut partial.frame, &mut self.stages.evaluator, origin)
    }

    pub(crate) fn write_rows(&mut self, mut partial: Partial, origin: &Arc<Origin>, sink: &mut impl RecordSink) {
        self.results.write(&mut partial.frame, &mut self.stages.evaluator, origin, sink);
    }
}

/// A join can make several rows of one record. Each gets its ordinal.
fn number_repeats(envelopes: &mut [Envelope]) {
    for same in envelopes.chunk_by_mut(|one, other| one.index == other.index).filter(|same| same.len() > 1) {
        same.iter_mut().zip(0..).for_each(|(envelope, ordinal)| envelope.record.id.ordinal = ordinal);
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

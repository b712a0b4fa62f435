//! A scanner's part of a query: building the columns of a batch, and passing them to each chain.

use super::columns::{ColumnBuilder, Pick};
use super::frame::{Envelope, Frame};
use super::graph::{BuiltIn, Id, Op};
use super::partial::Partial;
use super::plan::Query;
use super::results::Results;
use super::stages::Stages;
use super::value::Value;
use super::vector::Vector;
use super::{Pace, Scan};
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::record::attributes::OriginColumn;
use crate::record::chunk::Chunk;
use crate::record::filter::Filter;
use crate::record::origin::Origin;
use crate::record::parser::Parser;
use crate::record::view::{RECORDS_FOR_COLUMNS, RecordSink};
use arrow_buffer::Buffer as ArrowBuffer;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

pub(crate) struct Head {
    query: Arc<Query>,
    builder: ColumnBuilder,
    /// The node that each of the builder's columns is for.
    picked: Vec<Id>,
    stages: Stages,
    /// Those of the branches. Their rows are no records of the output, so their tallies are never counted.
    branches: Vec<Stages>,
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
            stages: Stages::new(query, &query.main, notifier),
            branches: query.branches.iter().map(|branch| Stages::new(query, &branch.chain, notifier)).collect(),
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
            self.branches.iter_mut().chain([&mut self.stages]).for_each(|stages| stages.evaluator.now = scan.walk.wall);
        }
        self.query.hints.note_seen(|id| {
            self.picked.iter().position(|picked| *picked == id).is_some_and(|column| self.builder.has_seen(column))
        });
        self.query.hints.note_level(|| frame.envelopes.iter().any(|envelope| envelope.record.level.is_some()));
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
        let (records, query) = (frame.len(), &*self.query);
        let times = (query.outline.pace == Pace::ByWindow).then(|| {
            let mut times = frame.envelopes.iter().map(|envelope| envelope.record.time.known().unwrap_or(wall));
            times.clone().min().zip(times.next_back())
        });
        for &id in &query.scanned {
            let vector = match self.picked.iter().position(|picked| *picked == id) {
                Some(column) => self.builder.vector(column, text),
                None => from_envelopes(&query.graph[id].op, &frame.envelopes, origin, wall),
            };
            frame.vectors.insert(id, vector);
        }
        let branches = self.branches.iter_mut().map(|stages| Partial::of(frame.clone(), query, stages, scan));
        let branches = branches.collect::<Result<_, _>>()?;
        Ok(Partial { records, times: times.flatten(), branches, ..Partial::of(frame, query, &mut self.stages, scan)? })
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
        &Op::BuiltIn(BuiltIn::Origin(column)) => of_origins(column, envelopes, origin),
        _ => [Value::Text(&origin.source_name())].into_iter().collect(),
    }
}

/// `origin` is for the rows that have none of their own. If that is all of them, the vector is a constant.
fn of_origins(column: OriginColumn, envelopes: &[Envelope], origin: &Origin) -> Vector {
    let text_of = |origin: &Origin| column.value(&origin.attributes()).map(String::from);
    let runs: Vec<_> = match envelopes.iter().any(|envelope| envelope.origin.is_some()) {
        true => (envelopes.chunk_by(|one, other| one.origin == other.origin))
            .map(|run| (text_of(run[0].origin.as_deref().unwrap_or(origin)), run.len()))
            .collect(),
        false => vec![(text_of(origin), 1)],
    };
    let values = runs.iter().flat_map(|(text, rows)| {
        let value = text.as_deref().map_or(Value::Null, |text| match column {
            OriginColumn::Name(_) | OriginColumn::Workload | OriginColumn::Image => Value::Text(text),
            OriginColumn::Restarts => text.parse().map_or(Value::Null, Value::Int),
            OriginColumn::Labels | OriginColumn::Annotations => Value::Json(text),
        });
        std::iter::repeat_n(value, *rows)
    });
    values.collect()
}

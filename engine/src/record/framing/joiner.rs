//! Unwrapping container lines, and joining parts and continuation lines, each stream on its own.

use super::framer::{Continuation, Flush, FramingPlan, PART_TIMEOUT};
use crate::base::clock::{MILLISECOND, Tick};
use crate::record::chunk::{Chunk, Fallback, Record};
use crate::record::formats::Wrappers;
use crate::record::parser::Parser;
use lograil_kernel::ledger::Position;
use lograil_kernel::parse::container;
use lograil_kernel::parse::trace::Trace;
use lograil_kernel::tape::Stream;

/// With `--format auto`, a source is a container log if one of its first lines is wrapped.
const LINES_TO_PROBE: u32 = 1000;
const MULTILINE_TIMEOUT: i64 = 500 * MILLISECOND;
/// The line after this many starts a new record, as does one that would make the record too long. So a first-line
/// pattern that never matches loses nothing.
const MAX_LINES: u32 = 2000;

/// A record that is being put together.
#[derive(Clone, Default)]
struct OpenRecord {
    record: Record,
    bytes: Vec<u8>,
    /// Where it begins in each generation that it has bytes of. It is empty while no record is open.
    holds: Vec<Position>,
    pieces: u32,
    due: Tick,
}

impl OpenRecord {
    fn is_open(&self) -> bool {
        !self.holds.is_empty()
    }

    fn add(&mut self, bytes: &[u8], record: Record, holds: &[Position], max_record: usize, due: Tick) {
        if !self.is_open() {
            self.record = record;
        }
        self.record.truncated |= record.truncated;
        // A few bytes past the limit show that it was passed, and where the last character ends.
        let room = (max_record + 4).saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
        for hold in holds {
            if !self.holds.iter().any(|held| held.generation == hold.generation) {
                self.holds.push(*hold);
            }
        }
        (self.pieces, self.due) = (self.pieces.saturating_add(1), due);
    }

    /// Moves the text into the chunk.
    fn finish(&mut self, chunk: &mut Chunk) -> Record {
        let text = chunk.text.append(&self.bytes);
        self.bytes.clear();
        self.bytes.shrink_to(64 << 10);
        self.holds.clear();
        self.pieces = 0;
        Record { text, ..self.record }
    }
}

#[derive(Clone, Default)]
pub(super) struct Joiner {
    lines_probed: u32,
    wrapped: bool,
    /// Most sources never have any, and there may be very many sources.
    joins: Option<Box<Joins>>,
}

/// Two joiners are taken for equal only while neither is joining anything.
impl PartialEq for Joiner {
    fn eq(&self, other: &Self) -> bool {
        self.to_probe().is_some_and(|probe| other.to_probe() == Some(probe))
    }
}

#[derive(Clone, Default)]
struct Joins {
    /// The parts of a record that the runtime has split, for each stream.
    parts: [OpenRecord; 2],
    /// The lines of a multi-line record, for each stream and then for lines with no wrapper.
    multiline: [(OpenRecord, Trace); 3],
}

/// What a source's first lines have shown of container wrappers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct WrapperProbe {
    lines_probed: u32,
    wrapped: bool,
}

impl From<WrapperProbe> for Joiner {
    fn from(WrapperProbe { lines_probed, wrapped }: WrapperProbe) -> Self {
        Self { lines_probed, wrapped, joins: None }
    }
}

impl Joiner {
    /// Gives all that it knows, unless it is joining something.
    pub(super) fn to_probe(&self) -> Option<WrapperProbe> {
        let lines_probed = if self.wrapped { 0 } else { self.lines_probed };
        self.joins.is_none().then_some(WrapperProbe { lines_probed, wrapped: self.wrapped })
    }

    pub(super) fn look_for_wrappers(&mut self) {
        self.lines_probed = 0;
    }

    fn unwraps(&self, framing: &FramingPlan) -> bool {
        match framing.formats.wrappers {
            Wrappers::Cri | Wrappers::Docker => true,
            Wrappers::Detected => self.wrapped || self.lines_probed < LINES_TO_PROBE,
            Wrappers::None => false,
        }
    }

    pub(super) fn is_active(&self, framing: &FramingPlan) -> bool {
        self.unwraps(framing) || framing.continuation.is_some()
    }

    #[inline(always)]
    pub(super) fn push(
        &mut self,
        framing: &FramingPlan,
        parser: &mut Parser,
        chunk: &mut Chunk,
        mut line: Record,
        now: Tick,
    ) {
        let mut is_partial = false;
        if self.unwraps(framing) {
            self.lines_probed = (self.lines_probed + 1).min(LINES_TO_PROBE);
            let wrappers = framing.formats.wrappers;
            let cri = (wrappers != Wrappers::Docker).then(|| container::cri(&chunk.text, line.text)).flatten();
            let part =
                cri.or_else(|| (wrappers != Wrappers::Cri).then(|| parser.docker(&mut chunk.text, line.text))?);
            if let Some(part) = part {
                self.wrapped = true;
                (line.text, line.stream) = (part.content, Some(part.stream));
                if framing.needs_time {
                    let stamp = Fallback::Unread(part.stamp);
                    line.time = line.time.known().map_or(stamp, |received| {
                        parser.read_fallback(&chunk.text, stamp).map_or(Fallback::Time(received), Fallback::Stamp)
                    });
                }
                line.text.end -= u32::from(!part.partial && chunk.text.at(part.content).ends_with(b"\r"));
                // The rest of a torn part is gone, so what follows it may be another record.
                is_partial = part.partial && !line.truncated;
            } else {
                line.malformed = match wrappers {
                    Wrappers::Detected => self.wrapped && container::is_torn(chunk.text.at(line.text)),
                    Wrappers::Cri | Wrappers::Docker | Wrappers::None => !line.text.is_empty(),
                };
            }
        }
        let part_of = line.stream.filter(|&stream| {
            is_partial || self.joins.as_ref().is_some_and(|joins| joins.parts[stream as usize].is_open())
        });
        if part_of.is_none() && framing.continuation.is_none() {
            return emit(framing, chunk, line);
        }
        // A record that is joined may outlast the chunk.
        line.time = line.time.settled_as(parser.read_fallback(&chunk.text, line.time));
        match part_of {
            Some(stream) => {
                self.push_part(framing, chunk, stream, line, now);
                if !is_partial {
                    self.finish_parts(framing, chunk, stream, now);
                }
            }
            None => self.push_line(framing, chunk, line, &[line.id.start], now),
        }
    }

    #[inline(never)]
    fn push_part(&mut self, framing: &FramingPlan, chunk: &mut Chunk, stream: Stream, part: Record, now: Tick) {
        let open_record = &mut self.joins().parts[stream as usize];
        open_record.add(chunk.text.at(part.text), part, &[part.id.start], framing.max_record, now + PART_TIMEOUT);
    }

    fn finish_parts(&mut self, framing: &FramingPlan, chunk: &mut Chunk, stream: Stream, now: Tick) {
        let mut holds = std::mem::take(&mut self.joins().parts[stream as usize].holds);
        let record = self.joins().parts[stream as usize].finish(chunk);
        self.push_line(framing, chunk, record, &holds, now);
        holds.clear();
        self.joins().parts[stream as usize].holds = holds;
    }

    #[inline(never)]
    fn push_line(&mut self, framing: &FramingPlan, chunk: &mut Chunk, line: Record, holds: &[Position], now: Tick) {
        let Some(continuation) = &framing.continuation else { return emit(framing, chunk, line) };
        let (open_record, trace) = &mut self.joins().multiline[line.stream.map_or(2, |stream| stream as usize)];
        let text = chunk.text.at(line.text);
        let (continues, is_whole) = match continuation {
            Continuation::FirstLine(pattern) => (!pattern.is_match(text), false),
            // Joining anything to a JSON object would only spoil it.
            Continuation::StackTraces => (trace.continues(text), matches!(text, [b'{', .., b'}'])),
        };
        if open_record.is_open() {
            let has_room =
                open_record.pieces < MAX_LINES && open_record.bytes.len() + 1 + text.len() <= framing.max_record;
            if continues && has_room {
                open_record.bytes.push(b'\n');
            } else {
                let record = open_record.finish(chunk);
                emit(framing, chunk, record);
            }
        }
        if is_whole && !open_record.is_open() {
            return emit(framing, chunk, line);
        }
        open_record.add(chunk.text.at(line.text), line, holds, framing.max_record, now + MULTILINE_TIMEOUT);
    }

    pub(super) fn flush(&mut self, framing: &FramingPlan, chunk: &mut Chunk, flush: Option<Flush>, now: Tick) {
        let (parts_until, multiline_until) = match flush {
            None | Some(Flush::Line | Flush::TornLine) => return,
            Some(Flush::Overdue) => (now, now),
            Some(Flush::Multiline) => (Tick::MIN, Tick::MAX),
            Some(Flush::Joins) => (Tick::MAX, Tick::MAX),
        };
        for stream in [Stream::Stdout, Stream::Stderr] {
            let open_record = &self.joins().parts[stream as usize];
            if open_record.is_open() && open_record.due <= parts_until {
                self.finish_parts(framing, chunk, stream, now);
            }
        }
        for (open_record, trace) in &mut self.joins().multiline {
            if open_record.is_open() && open_record.due <= multiline_until {
                let record = open_record.finish(chunk);
                emit(framing, chunk, record);
                *trace = Trace::None;
            }
        }
    }

    fn open(&self) -> impl Iterator<Item = &OpenRecord> {
        let joins = self.joins.iter();
        let all = joins
            .flat_map(|joins| joins.parts.iter().chain(joins.multiline.iter().map(|(open_record, _)| open_record)));
        all.filter(|open_record| open_record.is_open())
    }

    fn joins(&mut self) -> &mut Joins {
        self.joins.get_or_insert_default()
    }

    pub(super) fn release_if_idle(&mut self) {
        let is_in_trace =
            self.joins.iter().flat_map(|joins| &joins.multiline).any(|(_, trace)| !matches!(trace, Trace::None));
        if self.open().next().is_none() && !is_in_trace {
            self.joins = None;
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.open().map(|open_record| open_record.bytes.len()).sum()
    }

    pub(super) fn holds(&self) -> impl Iterator<Item = Position> {
        self.open().flat_map(|open_record| open_record.holds.iter().copied())
    }

    pub(super) fn due(&self) -> Option<Tick> {
        self.open().map(|open_record| open_record.due).min()
    }
}

/// Adds a finished record to the chunk, cut at a character if it is too long.
#[inline(always)]
pub(super) fn emit(framing: &FramingPlan, chunk: &mut Chunk, mut record: Record) {
    if record.text.len() > framing.max_record {
        let len = lograil_kernel::lines::cut(chunk.text.at(record.text), framing.max_record).len();
        (record.text, record.truncated) = (record.text.part(0..len), true);
    }
    record.id.len = record.text.len() as u32;
    chunk.records.push(record);
}

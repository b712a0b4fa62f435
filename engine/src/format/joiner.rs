//! Unwrapping container lines, and joining parts and continuation lines, each stream on its own.

use super::chunk::{Chunk, Fallback, Record};
use super::framer::{Continuation, Flush, Framing, PART_TIMEOUT};
use super::parser::Parser;
use crate::clock::{MILLISECOND, Tick};
use crate::description::Format;
use lograil_kernel::ledger::Hold;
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
#[derive(Default)]
struct Pending {
    record: Record,
    bytes: Vec<u8>,
    /// Empty if there is no such record.
    holds: Vec<Hold>,
    pieces: u32,
    due: Tick,
}

impl Pending {
    fn is_open(&self) -> bool {
        !self.holds.is_empty()
    }

    fn add(&mut self, bytes: &[u8], record: Record, holds: &[Hold], max_record: usize, due: Tick) {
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

#[derive(Default)]
pub(super) struct Joiner {
    lines_probed: u32,
    wrapped: bool,
    /// By stream.
    parts: [Pending; 2],
    /// By stream, then for lines with no wrapper.
    multiline: [(Pending, Trace); 3],
}

impl Joiner {
    pub(super) fn look_for_wrappers(&mut self) {
        self.lines_probed = 0;
    }

    fn unwraps(&self, framing: &Framing) -> bool {
        match framing.format {
            Format::Cri | Format::Docker => true,
            Format::Auto => self.wrapped || self.lines_probed < LINES_TO_PROBE,
            _ => false,
        }
    }

    pub(super) fn is_active(&self, framing: &Framing) -> bool {
        self.unwraps(framing) || framing.continuation.is_some()
    }

    #[inline(always)]
    pub(super) fn push(
        &mut self,
        framing: &Framing,
        parser: &mut Parser,
        chunk: &mut Chunk,
        mut line: Record,
        now: Tick,
    ) {
        let mut is_partial = false;
        if self.unwraps(framing) {
            self.lines_probed = self.lines_probed.saturating_add(1);
            let cri = (framing.format != Format::Docker).then(|| container::cri(&chunk.text, line.text)).flatten();
            let part =
                cri.or_else(|| (framing.format != Format::Cri).then(|| parser.docker(&mut chunk.text, line.text))?);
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
                line.malformed = match framing.format {
                    Format::Auto => self.wrapped && container::is_torn(chunk.text.at(line.text)),
                    _ => !line.text.is_empty(),
                };
            }
        }
        let part_of = line.stream.filter(|&stream| is_partial || self.parts[stream as usize].is_open());
        if part_of.is_none() && framing.continuation.is_none() {
            return emit(framing, chunk, line);
        }
        // A record that is joined may outlast the chunk.
        line.time = line.time.settled_as(parser.read_fallback(&chunk.text, line.time));
        match part_of {
            Some(stream) => self.push_part(framing, chunk, stream, line, is_partial, now),
            None => self.push_line(framing, chunk, line, &[line.place.start], now),
        }
    }

    #[inline(never)]
    fn push_part(
        &mut self,
        framing: &Framing,
        chunk: &mut Chunk,
        stream: Stream,
        part: Record,
        is_partial: bool,
        now: Tick,
    ) {
        let pending = &mut self.parts[stream as usize];
        pending.add(chunk.text.at(part.text), part, &[part.place.start], framing.max_record, now + PART_TIMEOUT);
        if !is_partial {
            self.finish_parts(framing, chunk, stream, now);
        }
    }

    fn finish_parts(&mut self, framing: &Framing, chunk: &mut Chunk, stream: Stream, now: Tick) {
        let mut holds = std::mem::take(&mut self.parts[stream as usize].holds);
        let record = self.parts[stream as usize].finish(chunk);
        self.push_line(framing, chunk, record, &holds, now);
        holds.clear();
        self.parts[stream as usize].holds = holds;
    }

    #[inline(never)]
    fn push_line(&mut self, framing: &Framing, chunk: &mut Chunk, line: Record, holds: &[Hold], now: Tick) {
        let Some(continuation) = &framing.continuation else { return emit(framing, chunk, line) };
        let (pending, trace) = &mut self.multiline[line.stream.map_or(2, |stream| stream as usize)];
        let text = chunk.text.at(line.text);
        let (continues, is_whole) = match continuation {
            Continuation::FirstLine(pattern) => (!pattern.is_match(text), false),
            // Joining anything to a JSON object would only spoil it.
            Continuation::StackTraces => (trace.continues(text), matches!(text, [b'{', .., b'}'])),
        };
        if pending.is_open() {
            let has_room = pending.pieces < MAX_LINES && pending.bytes.len() + 1 + text.len() <= framing.max_record;
            if continues && has_room {
                pending.bytes.push(b'\n');
            } else {
                let record = pending.finish(chunk);
                emit(framing, chunk, record);
            }
        }
        if is_whole && !pending.is_open() {
            return emit(framing, chunk, line);
        }
        pending.add(chunk.text.at(line.text), line, holds, framing.max_record, now + MULTILINE_TIMEOUT);
    }

    pub(super) fn flush(&mut self, framing: &Framing, chunk: &mut Chunk, flush: Option<Flush>, now: Tick) {
        let (parts_until, multiline_until) = match flush {
            None | Some(Flush::Line | Flush::TornLine) => return,
            Some(Flush::Overdue) => (now, now),
            Some(Flush::Multiline) => (Tick::MIN, Tick::MAX),
            Some(Flush::Joins) => (Tick::MAX, Tick::MAX),
        };
        for stream in [Stream::Stdout, Stream::Stderr] {
            let pending = &self.parts[stream as usize];
            if pending.is_open() && pending.due <= parts_until {
                self.finish_parts(framing, chunk, stream, now);
            }
        }
        for (pending, trace) in &mut self.multiline {
            if pending.is_open() && pending.due <= multiline_until {
                let record = pending.finish(chunk);
                emit(framing, chunk, record);
                *trace = Trace::None;
            }
        }
    }

    fn open(&self) -> impl Iterator<Item = &Pending> {
        self.parts.iter().chain(self.multiline.iter().map(|(pending, _)| pending)).filter(|pending| pending.is_open())
    }

    pub(super) fn holds(&self) -> impl Iterator<Item = Hold> {
        self.open().flat_map(|pending| pending.holds.iter().copied())
    }

    pub(super) fn due(&self) -> Option<Tick> {
        self.open().map(|pending| pending.due).min()
    }
}

/// Adds a finished record to the chunk, cut at a character if it is too long.
#[inline(always)]
pub(super) fn emit(framing: &Framing, chunk: &mut Chunk, mut record: Record) {
    if record.text.len() > framing.max_record {
        let len = lograil_kernel::lines::cut(chunk.text.at(record.text), framing.max_record).len();
        (record.text, record.truncated) = (record.text.part(0..len), true);
    }
    record.place.len = record.text.len() as u32;
    chunk.records.push(record);
}

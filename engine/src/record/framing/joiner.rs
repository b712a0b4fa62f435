//! From lines to records, each stream on its own. A line passes these steps in order, and most skip all of them:
//!
//! 1. Its container wrapper is taken off, and the parts that the runtime made of it are joined.
//! 2. [Indented JSON](super::documents) is joined and arrays are split, or the [lines of a row](super::rows) are joined.
//! 3. [Stack traces](super::multiline) are joined.

use super::documents::{self, Document, Shape};
use super::multiline::Multiline;
use super::open_record::{OpenRecord, Take, emit};
use super::plan::{Flush, Occasion, PART_TIMEOUT};
use super::rows;
use crate::base::clock::Tick;
use crate::record::chunk::{Chunk, Fallback, Record};
use crate::record::dialect::{Continuation, Dialect};
use crate::record::formats::Wrappers;
use crate::record::learned::Header;
use crate::record::origin::Origin;
use crate::record::parser::Parser;
use lograil_kernel::json;
use lograil_kernel::ledger::Position;
use lograil_kernel::parse::container::{self, Part};

/// With `--format auto`, a source is a container log if one of its first lines is wrapped. The same goes for JSON that
/// does not have an object on each line.
const LINES_TO_PROBE: u32 = 1000;
/// The place of lines with no wrapper, after those of each stream.
const UNWRAPPED: usize = 2;

#[derive(Clone, Default)]
pub(super) struct Joiner {
    probe: WrapperProbe,
    /// Most sources never have any, and there may be very many sources.
    joins: Option<Box<[StreamJoins; 3]>>,
}

/// Two joiners are taken for equal only while neither is joining anything.
impl PartialEq for Joiner {
    fn eq(&self, other: &Self) -> bool {
        self.to_probe().is_some_and(|probe| other.to_probe() == Some(probe))
    }
}

/// What is being joined of one stream, at each step.
#[derive(Clone, Default)]
struct StreamJoins {
    parts: OpenRecord,
    /// A source with a header has rows and no documents, so an open row is kept here too.
    document: Document,
    multiline: Multiline,
}

/// What a source's first lines have shown.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct WrapperProbe {
    lines_probed: u32,
    wrapped: bool,
    has_documents: bool,
}

impl From<WrapperProbe> for Joiner {
    fn from(probe: WrapperProbe) -> Self {
        Self { probe, joins: None }
    }
}

/// The last step, which takes the records of the one before it.
fn last_step(occasion: &Occasion<'_>, multiline: &mut Multiline) -> impl Take {
    move |chunk: &mut Chunk, record: Record, holds: &[Position]| match &occasion.dialect.continuation {
        Some(continuation) => multiline.push(occasion, continuation, chunk, record, holds),
        None => emit(occasion, chunk, record),
    }
}

/// A pattern for first lines leaves nothing for indentation to decide.
fn reads_documents(dialect: &Dialect) -> bool {
    dialect.formats.reads_json() && !matches!(dialect.continuation, Some(Continuation::FirstLine(_)))
}

impl Joiner {
    /// Gives all that it knows, unless it is joining something.
    pub(super) fn to_probe(&self) -> Option<WrapperProbe> {
        let lines_probed = if self.probe.wrapped { LINES_TO_PROBE } else { self.probe.lines_probed };
        self.joins.is_none().then_some(WrapperProbe { lines_probed, ..self.probe })
    }

    pub(super) fn probe_again(&mut self) {
        self.probe.lines_probed = 0;
    }

    pub(super) fn expect_documents(&mut self) {
        self.probe.has_documents = true;
    }

    #[inline(always)]
    fn unwraps(&self, dialect: &Dialect) -> bool {
        match dialect.formats.wrappers {
            Wrappers::Cri | Wrappers::Docker => true,
            Wrappers::Detected => self.probe.wrapped || self.probe.lines_probed < LINES_TO_PROBE,
            Wrappers::None => false,
        }
    }

    #[inline(always)]
    pub(super) fn looks_for_documents(&self, dialect: &Dialect) -> bool {
        (self.probe.has_documents || self.probe.lines_probed < LINES_TO_PROBE) && reads_documents(dialect)
    }

    pub(super) fn is_active(&self, dialect: &Dialect) -> bool {
        self.unwraps(dialect)
            || self.looks_for_documents(dialect)
            || dialect.continuation.is_some()
            || self.joins.is_some()
    }

    /// Takes a line of a source that has a header.
    pub(super) fn push_row(&mut self, occasion: &Occasion<'_>, header: &Header, chunk: &mut Chunk, line: Record) {
        let StreamJoins { document, multiline, .. } = &mut self.joins()[UNWRAPPED];
        rows::push(occasion, header, &mut document.record, chunk, line, &mut last_step(occasion, multiline));
    }

    #[inline(always)]
    pub(super) fn push(&mut self, occasion: &Occasion<'_>, parser: &mut Parser, chunk: &mut Chunk, mut line: Record) {
        let (dialect, mut is_partial) = (occasion.dialect, false);
        if self.unwraps(dialect) {
            let wrappers = dialect.formats.wrappers;
            let cri = (wrappers != Wrappers::Docker).then(|| container::cri(&chunk.text, line.text)).flatten();
            let part =
                cri.or_else(|| (wrappers != Wrappers::Cri).then(|| docker(occasion, parser, chunk, &mut line))?);
            if let Some(part) = part {
                self.probe.wrapped = true;
                (line.text, line.stream) = (part.content, Some(part.stream));
                if occasion.plan.needs_time {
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
                    Wrappers::Detected => self.probe.wrapped && container::is_torn(chunk.text.at(line.text)),
                    Wrappers::Cri | Wrappers::Docker | Wrappers::None => !line.text.is_empty(),
                };
            }
        }
        let place = line.stream.map_or(UNWRAPPED, |stream| stream as usize);
        let is_joining = self
            .joins
            .as_ref()
            .is_some_and(|joins| joins[place].parts.is_open() || joins[place].document.record.is_open());
        // A program that prints an array on one line has logged one record, so in a container only a lone brace counts.
        let may_be_document = if place == UNWRAPPED { self.looks_for_documents(dialect) } else { line.text.len() == 1 };
        if is_partial || is_joining || may_be_document || dialect.continuation.is_some() {
            // A record that is joined may outlast the chunk.
            line.time = line.time.settled_as(parser.read_fallback(&chunk.text, line.time));
            self.join(occasion, chunk, line, place, if is_partial { Ending::Continued } else { Ending::Last });
        } else {
            emit(occasion, chunk, line);
        }
        self.probe.lines_probed = (self.probe.lines_probed + 1).min(LINES_TO_PROBE);
    }

    #[inline(never)]
    fn join(&mut self, occasion: &Occasion<'_>, chunk: &mut Chunk, line: Record, place: usize, ending: Ending) {
        let looks_for_documents = self.looks_for_documents(occasion.dialect);
        let Self { probe, joins } = self;
        let StreamJoins { parts, document, multiline } = &mut joins.get_or_insert_default()[place];
        let mut next = second_step(occasion, looks_for_documents.then_some(probe), document, multiline);
        if ending == Ending::Last && !parts.is_open() {
            return next(chunk, line, &[line.id.start]);
        }
        let due = occasion.now + PART_TIMEOUT;
        parts.add(chunk.text.at(line.text), line, &[line.id.start], occasion.plan.max_record, due);
        if ending == Ending::Last {
            parts.hand_over(chunk, &mut next);
        }
    }

    pub(super) fn flush(&mut self, occasion: &Occasion<'_>, chunk: &mut Chunk, flush: Option<Flush>) {
        let (parts_until, multiline_until) = match flush {
            None | Some(Flush::Line | Flush::TornLine) => return,
            Some(Flush::Overdue) => (occasion.now, occasion.now),
            Some(Flush::Multiline) => (Tick::MIN, Tick::MAX),
            Some(Flush::Joins) => (Tick::MAX, Tick::MAX),
        };
        let is_due = |open_record: &OpenRecord, until| open_record.is_open() && open_record.due <= until;
        for StreamJoins { parts, document, multiline } in self.joins.iter_mut().flat_map(|joins| joins.iter_mut()) {
            if is_due(parts, parts_until) {
                parts.hand_over(chunk, &mut second_step(occasion, None, document, multiline));
            }
            if is_due(&document.record, parts_until) {
                let mut next = last_step(occasion, multiline);
                match occasion.origin.header() {
                    Some(_) => rows::give_up(&mut document.record, chunk, &mut next),
                    None => document.record.hand_over(chunk, &mut next),
                }
            }
            if multiline.open().next().is_some_and(|record| is_due(record, multiline_until)) {
                multiline.end(occasion, chunk);
            }
        }
    }

    /// Whether a last line that has no newline is all there, since it closes an indented object or their array.
    pub(super) fn is_closed_by(&self, line: &[u8]) -> bool {
        let ends_object = self.joins.as_ref().is_some_and(|joins| joins[UNWRAPPED].document.is_ended_by(line));
        ends_object || (self.probe.has_documents && (line == b"]" || json::documents::are_whole(line)))
    }

    fn open(&self) -> impl Iterator<Item = &OpenRecord> {
        let streams = self.joins.iter().flat_map(|joins| joins.iter());
        let all =
            streams.flat_map(|joins| [&joins.parts, &joins.document.record].into_iter().chain(joins.multiline.open()));
        all.filter(|open_record| open_record.is_open())
    }

    fn joins(&mut self) -> &mut [StreamJoins; 3] {
        self.joins.get_or_insert_default()
    }

    pub(super) fn release_if_idle(&mut self) {
        let is_in_trace = self.joins.iter().flat_map(|joins| joins.iter()).any(|joins| joins.multiline.is_in_trace());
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

/// Whether the runtime has more parts of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Continued,
    Last,
}

/// Unwraps a line of Docker's, and gives it the annex with its attributes. If there is no room for those, it stays wrapped.
#[inline]
fn docker(occasion: &Occasion<'_>, parser: &mut Parser, chunk: &mut Chunk, line: &mut Record) -> Option<Part> {
    let (part, attributes) = parser.docker(&mut chunk.text, line.text)?;
    if let Some(json) = attributes {
        line.annex = occasion.origin.learned().docker_attributes(chunk.text.at(json))?;
    }
    Some(part)
}

/// The step for JSON that does not have an object on each line. Lines with no wrapper are looked at only with a `probe`.
fn second_step(
    occasion: &Occasion<'_>,
    mut probe: Option<&mut WrapperProbe>,
    document: &mut Document,
    multiline: &mut Multiline,
) -> impl Take {
    move |chunk: &mut Chunk, line: Record, holds: &[Position]| {
        let mut next = last_step(occasion, multiline);
        if document.record.is_open() {
            if document.is_continued_by(chunk.text.at(line.text), occasion.plan.max_record) {
                return document.push(occasion, chunk, line, holds, &mut next);
            }
            document.record.hand_over(chunk, &mut next);
        }
        let text = chunk.text.at(line.text);
        let shape = match &mut probe {
            _ if line.stream.is_some() && text == b"{" && reads_documents(occasion.dialect) => Shape::Objects,
            Some(probe) if line.stream.is_none() => probe.shape_of(text, occasion.origin),
            _ => Shape::Ordinary,
        };
        match shape {
            Shape::Objects => document.split(occasion, chunk, line, line.text, &mut next),
            shape => next(chunk, Record { is_markup: shape == Shape::Punctuation, ..line }, holds),
        }
    }
}

impl WrapperProbe {
    /// A dump among lines of text has brackets and indented objects too. Brackets count only in a source that starts
    /// with an array, and indented objects also in one that has had an object at its margin.
    fn shape_of(&mut self, line: &[u8], origin: &Origin) -> Shape {
        let (shape, is_first) = (documents::shape(line), self.lines_probed == 0);
        let counts = match shape {
            Shape::Ordinary => false,
            Shape::Punctuation => origin.is_array.is_raised(),
            Shape::Objects => {
                self.has_documents || origin.is_array.is_raised() || is_first || documents::indentation(line) == 0
            }
        };
        self.has_documents |= counts;
        if counts { shape } else { Shape::Ordinary }
    }
}

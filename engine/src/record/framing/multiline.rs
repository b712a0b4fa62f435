//! Joining the lines of one stream as `--multiline` asks.

use super::open_record::{OpenRecord, emit};
use super::plan::Occasion;
use crate::base::clock::MILLISECOND;
use crate::record::chunk::{Chunk, Record};
use crate::record::dialect::Continuation;
use lograil_kernel::ledger::Position;
use lograil_kernel::level::Level;
use lograil_kernel::parse::trace::{self, Continues, Trace};
use lograil_kernel::parse::{colour, plain};

const TIMEOUT: i64 = 500 * MILLISECOND;
/// The line after this many starts a new record, as does one that would make the record too long. So a first-line
/// pattern that never matches loses nothing.
const MAX_LINES: u32 = 2000;
/// An exception's message is taken to have no more lines than this.
const MOST_DOUBTFUL_LINES: usize = 50;

#[derive(Clone, Default)]
pub(super) struct Multiline {
    record: OpenRecord,
    /// The lines after it that belong to it only if more of its trace follows them.
    doubtful: Vec<OpenRecord>,
    trace: Trace,
    /// A line without its colour codes.
    stripped: Vec<u8>,
}

impl Multiline {
    pub(super) fn push(
        &mut self,
        occasion: &Occasion<'_>,
        continuation: &Continuation,
        chunk: &mut Chunk,
        line: Record,
        holds: &[Position],
    ) {
        let (max_record, due) = (occasion.plan.max_record, occasion.now + TIMEOUT);
        let written = chunk.text.at(line.text);
        let text = colour::strip_into(written, &mut self.stripped).unwrap_or(written);
        let (continues, is_whole) = match continuation {
            _ if line.is_markup => (Continues::No, true),
            Continuation::FirstLine(pattern) if pattern.is_match(text) || pattern.is_match(written) => {
                (Continues::No, false)
            }
            Continuation::FirstLine(_) => (Continues::Yes, false),
            // Joining anything to a JSON object would only spoil it.
            Continuation::StackTraces => (self.trace.continues(text), matches!(text, [b'{', .., b'}'])),
        };
        // An error that names no package may be a record of its own, but not right after a line that reports one.
        let follows_report =
            || self.record.pieces == 1 && self.doubtful.is_empty() && reports_trouble(&self.record.bytes);
        let is_reported = continues == Continues::No
            && self.trace == Trace::Message
            && !is_whole
            && trace::names_exception(text)
            && follows_report();
        let continues = if is_reported { Continues::Yes } else { continues };
        let len = self.doubtful.iter().map(|other| 1 + other.bytes.len()).sum::<usize>() + written.len();
        let has_room = self.record.pieces < MAX_LINES && self.record.has_room_for(len, max_record);
        match continues {
            _ if !self.record.is_open() => {}
            Continues::Yes if has_room => {
                self.doubtful.drain(..).for_each(|other| self.record.append(&other, max_record))
            }
            Continues::Perhaps if has_room && self.doubtful.len() < MOST_DOUBTFUL_LINES => {
                self.record.due = due;
                return self.doubtful.push_mut(OpenRecord::default()).add(written, line, holds, max_record, due);
            }
            Continues::Perhaps => self.end(occasion, chunk),
            Continues::Yes | Continues::No => self.send(occasion, chunk),
        }
        if !self.record.is_open() && (is_whole || line.text.is_empty() && continues == Continues::Perhaps) {
            return emit(occasion, chunk, line);
        }
        self.record.add_line(chunk.text.at(line.text), line, holds, max_record, due);
    }

    /// Sends the record, and each line in doubt as one of its own.
    fn send(&mut self, occasion: &Occasion<'_>, chunk: &mut Chunk) {
        for open_record in [&mut self.record].into_iter().chain(&mut self.doubtful) {
            let record = open_record.finish(chunk);
            emit(occasion, chunk, record);
        }
        self.doubtful.clear();
    }

    /// Sends what is open, and takes the next line for the start of something new.
    pub(super) fn end(&mut self, occasion: &Occasion<'_>, chunk: &mut Chunk) {
        self.send(occasion, chunk);
        self.trace = Trace::None;
    }

    /// The first of these is the record itself.
    pub(super) fn open(&self) -> impl Iterator<Item = &OpenRecord> {
        [&self.record].into_iter().chain(&self.doubtful).filter(|open_record| open_record.is_open())
    }

    pub(super) fn is_in_trace(&self) -> bool {
        self.trace != Trace::None
    }
}

fn reports_trouble(line: &[u8]) -> bool {
    plain::stamp(line).is_some_and(|(_, end)| plain::level(line, end) >= Some(Level::Warn))
}

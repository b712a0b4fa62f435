//! A scanner's piece of a source, and the records in it.

use super::learned::AnnexId;
use super::origin::Origin;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::ledger::Position;
use lograil_kernel::level::Level;
use lograil_kernel::lines::Splitter;
use lograil_kernel::otlp::ObservedTimes;
use lograil_kernel::tape::Stream;
use std::sync::Arc;

/// Room before the bytes that are read, for the start of a line that the previous chunk left unfinished.
pub(super) const HEADROOM: usize = 4096;
pub(crate) const BOM: &[u8] = "\u{FEFF}".as_bytes();
const PAGE: usize = 4096;

/// Tells a row from every other, and is the same each time its file is read. Only set for outputs that need it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecordId {
    /// Its generation is 0 if the row is not one file record's.
    pub(crate) start: Position,
    /// A joined record may be sent in part when its time is up, and whole when it is read again.
    pub(crate) len: u32,
    /// Its place among the rows that a query made of one record.
    pub(crate) ordinal: u32,
}

/// The time to use if a record's text has none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Fallback {
    #[default]
    None,
    /// A listener's, or an earlier record's.
    Time(i64),
    /// The container runtime's. It also wins over a time with no zone, and over one that is found in plain text.
    Stamp(i64),
    /// The runtime's stamp in the chunk, which is read only if it is needed. No record takes this to another chunk.
    Unread(Span),
}

impl Fallback {
    /// Gives `None` for a stamp that is unread.
    pub(crate) fn known(self) -> Option<i64> {
        if let Self::Time(time) | Self::Stamp(time) = self { Some(time) } else { None }
    }

    #[inline]
    pub(crate) fn is_from_runtime(self) -> bool {
        matches!(self, Self::Stamp(_) | Self::Unread(_))
    }

    /// The fallback with which a record gets `time` again, whenever it is parsed.
    #[inline]
    pub(crate) fn settled_as(self, time: Option<i64>) -> Self {
        time.map_or(Self::None, if self.is_from_runtime() { Self::Stamp } else { Self::Time })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record {
    pub(crate) text: Span,
    /// The whole lines just before it that a search ruled out, and that were never listed.
    pub(crate) unlisted_before: Span,
    pub(crate) time: Fallback,
    /// The level to use if the text has none: that of the record which a query made this one from.
    pub(crate) level: Option<Level>,
    pub(crate) id: RecordId,
    pub(crate) stream: Option<Stream>,
    pub(crate) truncated: bool,
    /// It starts like a container wrapper and is none.
    pub(crate) malformed: bool,
    pub(crate) annex: AnnexId,
    /// It is no record, but a line that holds others together: a header, or the bracket of an array.
    pub(crate) is_markup: bool,
    /// Its text is the JSON that lograil made of an OTLP record, from which that can be restored.
    pub(crate) is_from_otlp: bool,
    /// Its text is JSON that lograil has written, whatever the format of its source is.
    pub(crate) is_own_json: bool,
    /// Records were left out just before this one, in output with context.
    pub(crate) after_gap: bool,
}

impl Record {
    /// The record of a line with no newline, less its carriage return and any hole in the file before it.
    #[inline]
    pub(crate) fn of_line(text: &[u8], mut line: Span) -> Self {
        if let [0, ..] | [.., b'\r'] = text[line.range()] {
            line.end -= u32::from(text[line.range()].ends_with(b"\r"));
            line.start += text[line.range()].iter().take_while(|&&byte| byte == 0).count() as u32;
        }
        Self { text: line, ..Self::default() }
    }

    /// Whether it has only white space or markup. Structured outputs and queries skip such a record.
    #[inline(always)]
    pub(crate) fn is_blank(&self, text: &Buffer) -> bool {
        self.text.is_empty() || self.is_markup || text.at(self.text).trim_ascii_start().is_empty() && !self.truncated
    }
}

#[derive(Default)]
pub(crate) struct Chunk {
    /// The bytes that were read, then whatever had to be joined, repaired or unescaped.
    pub(crate) text: Buffer,
    /// Where in `text` the bytes that were read begin.
    pub(super) read_start: usize,
    /// Whole lines, each with its newline.
    pub(crate) lines: Span,
    /// Whether `records` is filled in. If not, each of `lines` is a record as it stands.
    pub(crate) listed: bool,
    pub(crate) records: Vec<Record>,
    pub(crate) splitter: Splitter,
    /// It is set if the lines are a spool's.
    pub(crate) spool_damage: Option<SpoolDamage>,
    pub(crate) senders: Senders,
    /// These are not among `records`.
    pub(crate) passed_on: Vec<OtlpRequest>,
}

/// Records that are still in the protobuf in which they came.
#[derive(Clone, Copy)]
pub(crate) struct OtlpRequest {
    /// The index of the record that follows them.
    pub(crate) before: usize,
    pub(crate) text: Span,
    pub(crate) records: usize,
    pub(crate) observed_times: ObservedTimes,
}

/// The lines of a chunk whose checksums were wrong.
#[derive(Clone, Copy, Default)]
pub(crate) struct SpoolDamage {
    pub(crate) records: u64,
    pub(crate) bytes: u64,
}

/// Who sent each of a chunk's records. It is empty unless they are a spool's and the output asks for senders.
#[derive(Default)]
pub(crate) struct Senders {
    /// The index of the first record of each run from one sender, in rising order.
    runs: Vec<(usize, Option<Arc<Origin>>)>,
}

impl Senders {
    /// The records from index `first` on are from `origin`. With none, they have the origin of their source.
    pub(crate) fn start_run(&mut self, first: usize, origin: Option<Arc<Origin>>) {
        if origin.is_some() || !self.runs.is_empty() {
            self.runs.push((first, origin));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    #[inline]
    pub(crate) fn origin_of(&self, index: usize) -> Option<&Arc<Origin>> {
        self.runs[..self.runs.partition_point(|(first, _)| *first <= index)].last()?.1.as_ref()
    }
}

impl Chunk {
    pub(crate) fn new(backend: Backend) -> Self {
        Self { splitter: Splitter::new(backend), ..Self::default() }
    }

    /// Empties the chunk and gives room for the `len` bytes at `offset` of a file. `text.advance` keeps them.
    pub(crate) fn start(&mut self, len: usize, offset: u64) -> &mut [u8] {
        (self.lines, self.listed, self.spool_damage) = (Span::default(), false, None);
        self.records.clear();
        self.senders.runs.clear();
        self.passed_on.clear();
        self.text.clear();
        let address = self.text.spare(HEADROOM + PAGE + len).as_ptr().addr();
        // The kernel copies several times faster to the same place within a page than to just beside it.
        self.read_start = HEADROOM + (offset as usize).wrapping_sub(address + HEADROOM) % PAGE;
        self.text.advance(self.read_start);
        &mut self.text.spare(len)[..len]
    }

    /// How many bytes were read into it. The answer holds until the chunk is framed.
    pub(crate) fn bytes_read(&self) -> usize {
        self.text.len() - self.read_start
    }

    /// The bytes that were read into it. The answer holds until the chunk is framed.
    pub(crate) fn read(&self) -> &[u8] {
        &self.text[self.read_start..]
    }

    pub(super) fn read_mut(&mut self) -> &mut [u8] {
        &mut self.text[self.read_start..]
    }

    /// Whether the bytes that were read have carriage returns between text, and no newline. Holds until it is framed.
    pub(crate) fn has_only_carriage_returns(&self) -> bool {
        let read = self.read();
        memchr::memchr(b'\n', read).is_none() && memchr::memchr(b'\r', read.trim_ascii()).is_some()
    }

    /// The lines that are records and are not among `records`.
    pub(crate) fn unlisted(&self) -> Span {
        if self.listed { Span::default() } else { self.lines }
    }

    pub(crate) fn list_lines(&mut self) {
        let text = &self.text[..];
        self.records.extend(self.splitter.split(&self.text, self.lines).map(|line| Record::of_line(text, line)));
        self.listed = true;
    }

    pub(crate) fn memory(&self) -> usize {
        self.text.capacity() + self.records.capacity() * size_of::<Record>()
    }
}

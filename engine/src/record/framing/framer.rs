//! The ordered step of a source: finishing the records that cross from one chunk into the next.

use super::joiner::{Joiner, WrapperProbe};
use super::plan::{Flush, Occasion};
use super::unspool::Unspooler;
use super::{opening, spool_line};
use crate::base::clock::Tick;
use crate::record::chunk::{BOM, Chunk, HEADROOM, Record, RecordId};
use crate::record::dialect::{self, Dialect};
use crate::record::learned::Header;
use crate::record::parser::Parser;
use lograil_kernel::buffer::Span;
use lograil_kernel::json::documents::{self, Run};
use lograil_kernel::ledger::{GenerationId, Position};

/// A wrapped line may be this much longer than the record inside it.
const WRAPPER_ALLOWANCE: usize = 128 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Unfinished {
    pub(crate) holds: Vec<Position>,
    /// The generation that was just read ends in the middle of a line.
    pub(crate) line: bool,
    /// That line ends a JSON object or their array, and lacks only its newline.
    pub(crate) is_object: bool,
    /// When the first joined record is overdue.
    pub(crate) due: Option<Tick>,
    /// How many bytes the records that are being joined have.
    pub(crate) joined_bytes: usize,
}

/// The start of a line.
#[derive(Clone, PartialEq)]
struct Carry {
    start: Position,
    /// It is empty while they are left in the file.
    bytes: Vec<u8>,
    /// How many bytes are left in the file, to be read again when the line ends.
    left_in_file: usize,
    /// A hole was skipped in it, so the file's bytes are not its bytes.
    has_gap: bool,
    /// How far it has gone as a run of JSON objects. Only a line that outlasts a chunk is followed.
    run: Option<Run>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Framer {
    /// One for each generation: a writer may stay on the old file while the new one grows.
    carries: Vec<Carry>,
    /// Where the last line ended that was sent without its newline. If that comes after all, it starts no record.
    ended_early: Option<Position>,
    joiner: Joiner,
    unspooler: Unspooler,
}

impl From<WrapperProbe> for Framer {
    fn from(probe: WrapperProbe) -> Self {
        Self { joiner: probe.into(), ..Self::default() }
    }
}

impl Framer {
    /// Gives all that it knows, if it carries nothing from chunk to chunk.
    pub(crate) fn to_probe(&self) -> Option<WrapperProbe> {
        self.joiner.to_probe().filter(|&probe| *self == probe.into())
    }

    /// An array, or objects that end in NULs, may go on for gigabytes with no newline. So in a chunk that has none, this
    /// puts one in place of the last separator between two objects. It comes before [`Self::frame`].
    pub(crate) fn break_long_run(&mut self, dialect: &Dialect, chunk: &mut Chunk, start: Position) {
        let read = chunk.read();
        if !self.joiner.looks_for_documents(dialect) || read.is_empty() || memchr::memchr(b'\n', read).is_some() {
            return;
        }
        let skipped = if start.offset == 0 && read.starts_with(BOM) { BOM.len() } else { 0 };
        let mut run = self.carry_of(start.generation).map_or(Run::Start, Carry::run);
        match run.last_break(&read[skipped..]) {
            Some(place) => {
                chunk.read_mut()[skipped + place] = b'\n';
                self.joiner.expect_documents();
            }
            None => self.carry_of(start.generation).into_iter().for_each(|carry| carry.run = Some(run)),
        }
    }

    /// Finds the records that the chunk's bytes complete.
    pub(crate) fn frame(&mut self, parser: &mut Parser, chunk: &mut Chunk, occasion: &Occasion<'_>) {
        let Occasion { plan: framing, dialect, origin, start, flush, .. } = *occasion;
        let carry = self.carries.iter().position(|carry| carry.start.generation == start.generation);
        let fresh = || Carry { start, bytes: Vec::new(), left_in_file: 0, has_gap: false, run: None };
        let mut carry = carry.map_or_else(fresh, |index| self.carries.swap_remove(index));
        let end = start.offset + chunk.bytes_read() as u64;
        if matches!(flush, Some(Flush::Line | Flush::TornLine)) && !carry.bytes.is_empty() {
            chunk.text.push(b'\n');
            self.ended_early = Some(start);
        }
        let read = &chunk.text[chunk.read_start..];
        let whole_len = memchr::memrchr(b'\n', read).map_or(0, |newline| newline + 1);
        let mut first_line = if carry.bytes.is_empty() { start } else { carry.start };
        let mut read_start = chunk.read_start;
        if whole_len > 0 {
            assert_eq!(carry.left_in_file, 0, "a line ends whose start was not read again");
            (carry.has_gap, carry.run) = (false, None);
            let gap = carry.bytes.len().saturating_sub(read_start);
            if gap > 0 {
                chunk.text.open_gap(read_start, gap);
            }
            read_start += gap;
            chunk.lines = Span::new(read_start - carry.bytes.len(), read_start + whole_len);
            chunk.text[chunk.lines.start as usize..read_start].copy_from_slice(&carry.bytes);
            carry.bytes.clear();
            carry.bytes.shrink_to(HEADROOM);
        }
        let rest = &chunk.text[read_start + whole_len..];
        let is_spooled = chunk.spool_damage.is_some();
        let hole = if is_spooled { 0 } else { carry.hole_in(rest) };
        let limit = if is_spooled { spool_line::LONGEST } else { framing.max_record + WRAPPER_ALLOWANCE };
        carry.extend(&rest[hole..], start.offset + (whole_len + hole) as u64, limit);
        if carry.len() > 0 {
            self.carries.reserve_exact(1);
            self.carries.push(carry);
        } else if self.carries.is_empty() {
            self.carries.shrink_to_fit();
        }
        if flush.is_none() && whole_len > 0 && self.ended_early.take_if(|end| *end == first_line).is_some() {
            let newline =
                [&b"\n"[..], b"\r\n"].into_iter().find(|newline| chunk.text.at(chunk.lines).starts_with(newline));
            let len = newline.map_or(0, <[u8]>::len);
            chunk.lines.start += len as u32;
            first_line.offset += len as u64;
        }
        if !origin.is_header_settled() && !chunk.lines.is_empty() && !is_spooled {
            opening::offer(dialect, origin, first_line.offset, chunk.text.at(chunk.lines));
        }
        let (header, encoding) = (origin.header(), dialect.line_encoding().filter(|_| !origin.has_bom.is_raised()));
        if first_line.offset == 0 && !chunk.lines.is_empty() {
            chunk.lines.start += if chunk.text.at(chunk.lines).starts_with(BOM) { BOM.len() as u32 } else { 0 };
            self.joiner.probe_again();
        }

        let is_torn = flush == Some(Flush::TornLine);
        let needs_each_line = header.is_some() || encoding.is_some() || framing.needs_ids || is_torn || is_spooled;
        let is_plain = !(needs_each_line || self.joiner.is_active(dialect));
        if !is_plain || chunk.lines.len() > framing.max_record {
            let (lines, mut splitter) = (chunk.lines, std::mem::take(&mut chunk.splitter));
            parser.forget_text();
            self.unspooler.begin(chunk);
            for line in splitter.split(&chunk.text, lines) {
                let offset = if line.start == lines.start {
                    first_line.offset
                } else {
                    start.offset + u64::from(line.start) - read_start as u64
                };
                let id = RecordId { start: Position { offset, ..start }, ..RecordId::default() };
                let record = if is_spooled {
                    self.unspooler.read(occasion, &mut self.joiner, chunk, line, id)
                } else {
                    Some(Record { truncated: is_torn, id, ..Record::of_line(&chunk.text, line) })
                };
                let Some(mut record) = record else { continue };
                if let Some(encoding) = encoding {
                    record.text = dialect::decode(encoding, &mut chunk.text, record.text);
                }
                match header {
                    Some(header) => self.joiner.push_row(occasion, header, chunk, record),
                    None => self.joiner.push(occasion, parser, chunk, record),
                }
            }
            self.joiner.flush(occasion, chunk, flush);
            self.joiner.release_if_idle();
            (chunk.listed, chunk.splitter) = (true, splitter);
        } else if framing.list_records {
            chunk.list_lines();
        }
        if let Some(Header::Directives) = header {
            let searched_until = &mut origin.learned().searched_until;
            *searched_until = if start.offset <= *searched_until { end.max(*searched_until) } else { *searched_until };
        }
        parser.use_source(origin);
        parser.forget_text();
    }

    pub(crate) fn unfinished(&self, generation: GenerationId) -> Unfinished {
        let carry = self.carries.iter().find(|carry| carry.start.generation == generation);
        Unfinished {
            holds: self.carries.iter().map(|carry| carry.start).chain(self.joiner.holds()).collect(),
            line: carry.is_some(),
            is_object: carry
                .is_some_and(|carry| carry.is_object() || self.joiner.is_closed_by(carry.bytes.trim_ascii())),
            due: self.joiner.due(),
            joined_bytes: self.joiner.memory(),
        }
    }

    /// How many bytes it holds of unfinished records.
    pub(crate) fn memory(&self) -> usize {
        self.carries.iter().map(|carry| carry.bytes.capacity()).sum::<usize>() + self.joiner.memory()
    }

    fn carry_of(&mut self, generation: GenerationId) -> Option<&mut Carry> {
        self.carries.iter_mut().find(|carry| carry.start.generation == generation)
    }

    /// Lets go of the start of a long line of a plain file, which has it too.
    pub(crate) fn leave_line_in_file(&mut self, generation: GenerationId) {
        if let Some(carry) = self.carry_of(generation).filter(|carry| carry.bytes.len() > HEADROOM && !carry.has_gap) {
            carry.run = Some(carry.run());
            carry.left_in_file = std::mem::take(&mut carry.bytes).len();
        }
    }

    /// Where the start of a line is that was left in its file, and how long it is.
    pub(crate) fn line_in_file(&mut self, generation: GenerationId) -> Option<(u64, usize)> {
        self.carry_of(generation).map(|carry| (carry.start.offset, carry.left_in_file)).filter(|(_, len)| *len > 0)
    }

    /// Takes back what could be read of [`Self::line_in_file`]. This must come before the line ends or has a hole.
    pub(crate) fn restore_line(&mut self, generation: GenerationId, bytes: Vec<u8>) {
        if let Some(carry) = self.carry_of(generation) {
            carry.bytes = bytes;
            carry.left_in_file = 0;
        }
    }
}

impl Carry {
    fn len(&self) -> usize {
        self.bytes.len() + self.left_in_file
    }

    fn is_object(&self) -> bool {
        let text = self.bytes.strip_prefix(BOM).unwrap_or(&self.bytes).trim_ascii();
        let is_whole = matches!(text, [b'{', .., b'}']) || (text.ends_with(b"]") && documents::are_whole(text));
        is_whole && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
    }

    fn run(&mut self) -> Run {
        self.run.unwrap_or_else(|| {
            let mut run = Run::Start;
            run.last_break(self.bytes.strip_prefix(BOM).unwrap_or(&self.bytes));
            run
        })
    }

    /// How many of the bytes that would start it are a hole in the file.
    fn hole_in(&self, bytes: &[u8]) -> usize {
        bytes.iter().take_while(|&&byte| byte == 0 && self.len() == 0).count()
    }

    /// Keeps no more than `limit` bytes: the record will be cut before that anyway.
    fn extend(&mut self, bytes: &[u8], offset: u64, limit: usize) {
        if self.len() == 0 {
            self.start.offset = offset;
        }
        let kept = &bytes[..bytes.len().min(limit - self.len())];
        self.has_gap |= !kept.is_empty() && offset != self.start.offset + self.len() as u64;
        if self.left_in_file > 0 {
            self.left_in_file += kept.len();
        } else {
            self.bytes.extend_from_slice(kept);
        }
    }
}

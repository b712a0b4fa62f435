//! Looking at other parts of a file than a job's own: to find where to start, or the time of the lines that follow.

use super::Scanner;
use crate::base::compression::coding::{CodedReader, Coding};
use crate::input::files::locate::{self, Sample};
use crate::record::chunk::Chunk;
use crate::record::framing::framer::Framer;
use crate::record::framing::plan::Occasion;
use crate::record::walk;
use crate::runtime::job::{Goal, OpenFile, Stop, Work};
use crate::runtime::plan::output::OutputPlan;
use lograil_kernel::ledger::Position;
use std::io;
use std::ops::Range;

const SAMPLE_BYTES: [usize; 2] = [4 << 10, 256 << 10];
/// How far past a chunk with no time the time of its next line is looked for.
const LOOKAHEAD_BYTES: u64 = 512 << 10;
const LOOKAHEAD_STEP: u64 = 16 << 10;

impl Scanner {
    /// The first time in the file that follows a chunk with none. The chunk is left as it is.
    #[cold]
    pub(super) fn time_ahead(
        &mut self,
        output: &OutputPlan,
        file: &OpenFile,
        work: &Work,
        bytes_read: usize,
    ) -> Option<i64> {
        let start = work.start;
        let (mut ahead, mut framer) = (Chunk::new(self.plan.parser.backend), Framer::default());
        let (mut offset, mut end) = (start.offset, start.offset + bytes_read as u64 + LOOKAHEAD_BYTES);
        let mut decoder = None;
        if file.coding == Coding::PLAIN {
            end = Some(end.min(file.checksums.size)).filter(|&end| end > offset + bytes_read as u64)?;
        } else {
            decoder = Some(CodedReader::new(file.handle.clone(), file.coding).ok().filter(|_| offset == 0)?);
        }
        let mut time = None;
        // It begins at the chunk's start, since the line that has the time may begin there.
        while time.is_none() && offset < end {
            let room = ahead.start(LOOKAHEAD_STEP.min(end - offset) as usize, offset);
            let filled = match &mut decoder {
                Some(decoder) => decoder.fill(room).0,
                None => file.handle.fill_at(room, offset).unwrap_or(0),
            };
            ahead.text.advance(filled);
            self.frame_probe(output, work, &mut framer, &mut ahead, offset);
            let unlisted = ahead.unlisted();
            time = walk::first_time(&mut self.parser, &mut ahead.text, &ahead.records, unlisted);
            offset = if filled == 0 { end } else { offset + filled as u64 };
        }
        self.parser.forget_text();
        time
    }

    pub(super) fn locate(
        &mut self,
        output: &OutputPlan,
        file: &OpenFile,
        goal: Goal,
        work: &Work,
    ) -> Result<Range<u64>, Stop> {
        let size = file.checksums.size;
        let range = match (goal, self.plan.window.clone()) {
            (Goal::LastLines { count, growth }, _) => {
                locate::last_lines(&file.handle, file.coding, size, count, growth).map_err(Stop::Failed)?..u64::MAX
            }
            (Goal::TimeWindow, None) => 0..u64::MAX,
            (Goal::TimeWindow, Some(window)) => locate::time_window(size, &window, |offset| {
                SAMPLE_BYTES.into_iter().find_map(|len| self.sample(output, file, work, offset, len).ok()?)
            }),
        };
        if file.checksums.hold_for(&*file.handle).map_err(Stop::Failed)? { Ok(range) } else { Err(Stop::Changed) }
    }

    /// The times of the whole lines among `len` bytes.
    fn sample(
        &mut self,
        output: &OutputPlan,
        file: &OpenFile,
        work: &Work,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Sample>> {
        let mut chunk = std::mem::take(&mut self.chunk);
        let read = self.frame_sample(output, work, &mut chunk, offset, len, |room| file.handle.fill_at(room, offset));
        self.chunk = chunk;
        let start = read?.start;
        let Chunk { text, records, .. } = &mut self.chunk;
        let times = records.iter().filter_map(|record| self.parser.time_of(text, record));
        Ok(times.fold(None, |sample, time| {
            let Sample { offset, earliest, latest, setback } =
                sample.unwrap_or(Sample { offset: start, earliest: time, latest: time, setback: 0 });
            Some(Sample {
                offset,
                earliest: earliest.min(time),
                latest: latest.max(time),
                setback: setback.max(latest.saturating_sub(time)),
            })
        }))
    }

    /// Lists in `chunk` the records of up to `len` bytes, which `fill` reads at `offset`. Tells where those bytes are in
    /// the file, without the line that they start in the middle of.
    pub(super) fn frame_sample(
        &mut self,
        output: &OutputPlan,
        work: &Work,
        chunk: &mut Chunk,
        offset: u64,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<Range<u64>> {
        let room = chunk.start(len, offset);
        let filled = fill(room)?;
        let torn = if offset == 0 { 0 } else { memchr::memchr(b'\n', &room[..filled]).map_or(filled, |end| end + 1) };
        room.copy_within(torn..filled, 0);
        chunk.text.advance(filled - torn);
        self.frame_probe(output, work, &mut Framer::default(), chunk, offset + torn as u64);
        if !chunk.listed {
            chunk.list_lines();
        }
        Ok(offset + torn as u64..offset + filled as u64)
    }

    fn frame_probe(&mut self, output: &OutputPlan, work: &Work, framer: &mut Framer, chunk: &mut Chunk, offset: u64) {
        let (dialect, start) = (self.plan.parser.dialect(work.origin.dialect()), Position { offset, ..work.start });
        framer.frame(&mut self.parser, chunk, &Occasion::of_probe(output.framing, dialect, &work.origin, start));
    }
}

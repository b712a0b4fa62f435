//! Finding out what holds for all of a source, wherever its reading starts: its columns and the order of its dates.

use super::Scanner;
use crate::base::compression::coding::{CodedReader, Coding};
use crate::base::notice::{Notice, Notifier};
use crate::record::chunk::{BOM, Chunk};
use crate::record::date_order::DateEvidence;
use crate::record::formats::header::is_directive;
use crate::record::framing::opening::{self, LONGEST_OPENING};
use crate::record::learned::Header;
use crate::record::origin::Origin;
use crate::record::parser::Parser;
use crate::runtime::job::{OpenFile, Stop, Work};
use crate::runtime::plan::Plan;
use crate::runtime::plan::output::OutputPlan;
use std::io::{self, BufRead, BufReader, Read};

/// How many places of a file are looked at for a date that settles their order, and how many bytes at each.
const DATE_SAMPLES: u64 = 64;
const DATE_SAMPLE_BYTES: usize = 8 << 10;
/// The length of a compressed file's text is not known, so samples are this far apart in it.
const CODED_SAMPLE_GAP: u64 = 4 << 20;

impl Scanner {
    /// A header applies also to an output that starts in the middle of the file.
    #[cold]
    pub(super) fn read_opening(&self, file: &OpenFile, origin: &Origin) -> Result<(), Stop> {
        // One byte more than can count shows that no more are needed.
        let mut start = vec![0; LONGEST_OPENING + 1];
        let (len, result) = CodedReader::new(file.handle.clone(), file.coding).map_err(Stop::Failed)?.fill(&mut start);
        still_holds(file, result)?;
        let whole =
            if len < start.len() { memchr::memrchr(b'\n', &start[..len]).map_or(0, |end| end + 1) } else { len };
        opening::offer(self.plan.parser.dialect(origin.dialect()), origin, 0, &start[..whole]);
        Ok(())
    }

    /// A W3C log may name other columns at any point, so all that comes before a job must have been searched for that.
    pub(super) fn find_earlier_directives(&self, file: &OpenFile, work: &Work) -> Result<(), Stop> {
        let (origin, end) = (&work.origin, work.start.offset);
        if !matches!(origin.header(), Some(Header::Directives)) || origin.learned().searched_until >= end {
            return Ok(());
        }
        let reader = CodedReader::new(file.handle.clone(), file.coding).map_err(Stop::Failed)?;
        let (mut reader, mut line, mut offset) =
            (BufReader::with_capacity(LONGEST_OPENING, reader.take(end)), Vec::new(), 0);
        let result = loop {
            line.clear();
            match reader.by_ref().take(LONGEST_OPENING as u64).read_until(b'\n', &mut line) {
                Ok(0) => break Ok(()),
                Err(error) => break Err(error),
                Ok(len) => {
                    let text = line.strip_prefix(BOM).unwrap_or(&line);
                    if is_directive(text) {
                        origin.learned().directive(offset, text);
                    }
                    offset += len as u64;
                }
            }
        };
        still_holds(file, result)?;
        let searched_until = &mut origin.learned().searched_until;
        *searched_until = end.max(*searched_until);
        Ok(())
    }

    /// Looks through the dates of the framed chunk for their order, and then through samples of all of the file.
    #[cold]
    pub(super) fn settle_date_order(&mut self, output: &OutputPlan, work: &Work, file: Option<&OpenFile>) {
        let (mut evidence, sampled_size) = {
            let learned = work.origin.learned();
            (learned.dates, learned.sampled_size)
        };
        witness(&mut self.parser, &mut self.chunk, &mut evidence);
        // A file that grows is sampled again only when it has doubled. Until then, its new lines come by anyway.
        let unsampled =
            file.filter(|file| evidence.orders.settled().is_none() && file.checksums.size > 2 * sampled_size);
        if let Some(file) = unsampled {
            evidence.orders = self.sample_dates(output, work, file, evidence).orders;
        }
        evidence.conclude();
        let mut learned = work.origin.learned();
        // Another output may be further on in the source.
        if learned.dates.orders.settled().is_none() {
            learned.dates = evidence;
        }
        learned.sampled_size = unsampled.map_or(sampled_size, |file| file.checksums.size);
        drop(learned);
        self.parser.use_source(&work.origin);
        self.parser.forget_text();
        self.parser.times().dates.needs_settling = false;
    }

    fn sample_dates(
        &mut self,
        output: &OutputPlan,
        work: &Work,
        file: &OpenFile,
        mut evidence: DateEvidence,
    ) -> DateEvidence {
        let mut chunk = Chunk::new(self.plan.parser.backend);
        let mut decoder = (file.coding != Coding::PLAIN).then(|| CodedReader::new(file.handle.clone(), file.coding));
        let last_start = file.checksums.size.saturating_sub(DATE_SAMPLE_BYTES as u64);
        let mut covered = 0;
        evidence.skip();
        for index in 0..=DATE_SAMPLES {
            let place = if decoder.is_some() { index * CODED_SAMPLE_GAP } else { last_start / DATE_SAMPLES * index };
            let offset = covered.max(if decoder.is_none() && index == DATE_SAMPLES { last_start } else { place });
            let fill = |room: &mut [u8]| match &mut decoder {
                None => file.handle.fill_at(room, offset),
                Some(Ok(decoder)) => decoder.skip_to(offset).map(|()| decoder.fill(room).0),
                Some(Err(_)) => Ok(0),
            };
            let filled = self.frame_sample(output, work, &mut chunk, offset, DATE_SAMPLE_BYTES, fill);
            let Some(read) = filled.ok().filter(|read| !read.is_empty()) else { break };
            witness(&mut self.parser, &mut chunk, &mut evidence);
            covered = read.end;
            if evidence.orders.settled().is_some() {
                break;
            }
        }
        evidence
    }

    /// Says once what was left open in the times of the job that has just ended.
    pub(super) fn report_ambiguous_times(&mut self, origin: &Origin) {
        let times = self.parser.times();
        if let Some(notice) = times.ambiguity() {
            self.notifier.tell(notice);
        }
        times.dates.needs_settling = false;
        if std::mem::take(&mut times.dates.was_ambiguous) && origin.reported_date_order.raise() {
            self.notifier.tell(Notice::AmbiguousDates { path: origin.name() });
        }
    }
}

/// Shows `evidence` each date of a framed chunk.
fn witness(parser: &mut Parser, chunk: &mut Chunk, evidence: &mut DateEvidence) {
    let was_listed = chunk.listed;
    if !was_listed {
        chunk.list_lines();
    }
    parser.times().dates.witness = Some(*evidence);
    chunk.records.iter().for_each(|record| _ = parser.time_of(&mut chunk.text, record));
    let dates = &mut parser.times().dates;
    *evidence = dates.witness.take().unwrap_or(*evidence);
    dates.was_ambiguous = false;
    if !was_listed {
        chunk.records.clear();
        chunk.listed = false;
    }
}

/// Checks that what was read is from the job's generation. Damage further on is reported when it is read, but an error
/// of the system may pass.
fn still_holds(file: &OpenFile, read: io::Result<()>) -> Result<(), Stop> {
    if let Some(error) = read.err().filter(|error| error.raw_os_error().is_some()) {
        return Err(Stop::Failed(error));
    }
    if file.checksums.hold_for(&*file.handle).map_err(Stop::Failed)? { Ok(()) } else { Err(Stop::Changed) }
}

/// Says once that a source is not UTF-8, unless the user has named its encoding.
#[cold]
pub(super) fn report_invalid_text(plan: &Plan, origin: &Origin, notifier: &Notifier) {
    if plan.parser.dialect(origin.dialect()).encoding.is_none() && origin.reported_invalid_text.raise() {
        notifier.tell(Notice::InvalidUtf8 { path: origin.name() });
    }
}

//! Where to start in a file that has no checkpoint.

use super::identity::Growth;
use super::sparse;
use crate::base::clock::SECOND;
use crate::base::compression::coding::{CodedReader, Coding};
use crate::base::fs::LogFile;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

const BLOCK: usize = 64 << 10;

/// The offset of the last `count` lines. A last line with no newline counts only if the file has stopped growing.
pub(crate) fn last_lines(
    file: &Arc<dyn LogFile>,
    coding: Coding,
    size: u64,
    count: u64,
    growth: Growth,
) -> io::Result<u64> {
    let finished = growth == Growth::Over;
    let mut block = vec![0; BLOCK];
    if coding != Coding::PLAIN {
        let mut decoder = CodedReader::new(file.clone(), coding)?;
        let mut starts = VecDeque::from([0]);
        loop {
            // Damage is reported when the text is read.
            let (offset, (len, _)) = (decoder.position(), decoder.fill(&mut block));
            starts.extend(memchr::memchr_iter(b'\n', &block[..len]).map(|at| offset + at as u64 + 1));
            if len < BLOCK && finished && starts.back() != Some(&decoder.position()) {
                starts.push_back(decoder.position());
            }
            starts.drain(..(starts.len() as u64 - 1).saturating_sub(count) as usize);
            if len < BLOCK {
                return Ok(starts[0]);
            }
        }
    }
    let (mut end, mut to_skip) = (size, count);
    if finished {
        // The last byte ends a line, whatever it is.
        let Some(fewer) = count.checked_sub(1) else { return Ok(size) };
        (end, to_skip) = (size.saturating_sub(1), fewer);
    }
    while end > 0 {
        let start = end.saturating_sub(BLOCK as u64);
        let len = file.fill_at(&mut block[..(end - start) as usize], start)?;
        for newline in memchr::memrchr_iter(b'\n', &block[..len]) {
            let Some(fewer) = to_skip.checked_sub(1) else { return Ok(start + newline as u64 + 1) };
            to_skip = fewer;
        }
        end = sparse::start_of_hole(&**file, 0, start);
    }
    Ok(0)
}

/// A smaller file is simply read.
pub(crate) const BISECT_FROM: u64 = 16 << 20;
const SAMPLES: u64 = 128;
/// How far a record may be from its place in time, and still be found.
const DISORDER: i64 = 60 * SECOND;
const MARGIN_BYTES: u64 = 1 << 20;

/// The times in a few lines of a file.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// The start of the first whole line.
    pub(crate) offset: u64,
    pub(crate) earliest: i64,
    pub(crate) latest: i64,
    /// The furthest that a line's time lies before that of an earlier line.
    pub(crate) setback: i64,
}

/// The part of a file that can hold records of `window`: all of it, unless samples show it to be in time order.
/// `sample` reads the lines after an offset, and gives `None` if they have no times.
pub(crate) fn time_window(size: u64, window: &Range<i64>, mut sample: impl FnMut(u64) -> Option<Sample>) -> Range<u64> {
    const EVERYTHING: Range<u64> = 0..u64::MAX;
    let spread = (0..SAMPLES).map(|index| size / SAMPLES * index).chain([size.saturating_sub(4096)]);
    let mut samples: Vec<Sample> = spread.filter_map(&mut sample).collect();
    if (samples.len() as u64) < SAMPLES / 2 || !is_ordered(&samples) {
        return EVERYTHING;
    }
    // Gives the last offset known to be before the boundary, and the first known to be after it.
    let mut bisect = |is_before: &dyn Fn(&Sample) -> bool| {
        let index = samples.iter().position(|sample| !is_before(sample)).unwrap_or(samples.len());
        let mut low = index.checked_sub(1).map_or(0, |before| samples[before].offset);
        let mut high = samples.get(index).map_or(size, |after| after.offset);
        while high.saturating_sub(low) > BLOCK as u64 {
            let Some(middle) = sample(low.midpoint(high)).filter(|middle| middle.offset < high) else { break };
            *(if is_before(&middle) { &mut low } else { &mut high }) = middle.offset;
            samples.insert(samples.partition_point(|other| other.offset < middle.offset), middle);
        }
        (low, high)
    };
    let (start, _) = bisect(&|sample| sample.latest < window.start.saturating_sub(DISORDER));
    let (_, end) = bisect(&|sample| sample.earliest < window.end.saturating_add(DISORDER));
    if !is_ordered(&samples) {
        return EVERYTHING;
    }
    let mut line_at = |offset: u64| sample(offset).map(|sample| sample.offset);
    let start = start.checked_sub(MARGIN_BYTES).and_then(&mut line_at).unwrap_or(0);
    start..line_at(end + MARGIN_BYTES).unwrap_or(u64::MAX)
}

fn is_ordered(samples: &[Sample]) -> bool {
    let mut latest = i64::MIN;
    samples.iter().all(|sample| {
        let setback = sample.setback.max(latest.saturating_sub(sample.earliest));
        latest = latest.max(sample.latest);
        // Samples see only some of the disorder, so what they do see must be well within the allowance.
        setback <= DISORDER / 2
    })
}

//! Parsing the chosen records of a chunk in order, giving each a time, and keeping to the time window.

use super::chunk::Record;
use super::origin::Origin;
use super::parser::{Depth, Parsed, Parser};
use crate::base::notice::{Notice, Notifier};
use lograil_kernel::buffer::{Buffer, Span};
use std::ops::Range;

#[derive(Clone)]
pub(crate) struct Walk<'w> {
    pub(crate) depth: Depth,
    /// If records with no time take an earlier one's: an index, and the time of the record before it.
    pub(crate) inherited: Option<(usize, Option<i64>)>,
    /// There is none if times leave no record out. That is the usual case, and it costs each record one test.
    pub(crate) sieve: Option<Sieve<'w>>,
    /// Times decide which records come out, in what order or with what values, so a lack of them is reported.
    pub(crate) answer_needs_time: bool,
    /// When the chunk was read.
    pub(crate) wall: i64,
    pub(crate) origin: &'w Origin,
    pub(crate) notifier: &'w Notifier,
}

/// Leaves records out by their times.
#[derive(Clone)]
pub(crate) struct Sieve<'w> {
    window: Option<&'w Range<i64>>,
    /// Records whose own time is before this are left out. An inherited time may differ from one reading to the next.
    delivered_before: Option<i64>,
    /// The index that follows the last record which was outside the window.
    after_outsider: Option<usize>,
}

impl<'w> Sieve<'w> {
    pub(crate) fn new(window: Option<&'w Range<i64>>, delivered_before: Option<i64>) -> Option<Self> {
        (window.is_some() || delivered_before.is_some()).then_some(Self {
            window,
            delivered_before,
            after_outsider: None,
        })
    }

    /// Whether a record can be left out without being parsed.
    #[inline(never)]
    fn passes_over(&mut self, parser: &mut Parser, text: &Buffer, record: &Record, index: usize) -> bool {
        let is_outside = self.after_outsider == Some(index)
            && record.unlisted_before.is_empty()
            && self.window.is_some_and(|window| parser.is_plainly_outside(text, record, window));
        self.after_outsider = is_outside.then_some(index + 1);
        is_outside
    }

    #[inline(never)]
    fn keeps(&mut self, index: usize, time: i64, own_time: Option<i64>) -> bool {
        let is_outside = self.window.is_some_and(|window| !window.contains(&time));
        self.after_outsider = is_outside.then_some(index + 1);
        let was_delivered = own_time.zip(self.delivered_before).is_some_and(|(time, until)| time < until);
        !is_outside && !was_delivered
    }
}

impl Walk<'_> {
    /// Gives `None` if the record is outside the window, or was delivered before. Indices must rise from call to call.
    #[inline(always)]
    pub(crate) fn parse(
        &mut self,
        parser: &mut Parser,
        text: &mut Buffer,
        records: &[Record],
        index: usize,
    ) -> Option<Parsed> {
        let record = &records[index];
        if self.sieve.as_mut().is_some_and(|sieve| sieve.passes_over(parser, text, record, index)) {
            return None;
        }
        let mut parsed = parser.parse_inline(text, record, self.depth);
        let own_time = parsed.time;
        if own_time.is_none() {
            if let Some((first, time_before)) = self.inherited {
                parsed.time = inherit(parser, text, &records[first..=index], self.depth).or(time_before);
            }
            if parsed.time.is_none() && self.answer_needs_time {
                report_no_time(self.origin, self.notifier, text, record);
            }
        }
        if let Some(inherited) = &mut self.inherited {
            *inherited = (index + 1, parsed.time);
        }
        let time = parsed.time.unwrap_or(self.wall);
        self.sieve.as_mut().is_none_or(|sieve| sieve.keeps(index, time, own_time)).then_some(parsed)
    }
}

#[cold]
fn report_no_time(origin: &Origin, notifier: &Notifier, text: &Buffer, record: &Record) {
    if !record.is_blank(text) && origin.reported_no_times.raise() {
        notifier.tell(Notice::NoTimes { path: origin.name() });
    }
}

/// The last time before the last of `records`. The parser is left as it was, on that last one.
#[inline(never)]
fn inherit(parser: &mut Parser, text: &mut Buffer, records: &[Record], depth: Depth) -> Option<i64> {
    let (record, passed_over) = records.split_last()?;
    if passed_over.is_empty() && record.unlisted_before.is_empty() {
        return None;
    }
    let time = last_time(parser, text, passed_over, record.unlisted_before);
    parser.parse(text, record, depth);
    time
}

/// The first time among `records` and the whole lines that follow them, `unlisted`.
pub(crate) fn first_time(
    parser: &mut Parser,
    text: &mut Buffer,
    records: &[Record],
    mut unlisted: Span,
) -> Option<i64> {
    let mut time = records.iter().find_map(|record| parser.time_of(text, record));
    while time.is_none()
        && let Some(len) = memchr::memchr(b'\n', text.at(unlisted))
    {
        let record = Record::of_line(text, unlisted.part(0..len));
        time = parser.time_of(text, &record);
        unlisted.start += len as u32 + 1;
    }
    time
}

/// The last time among `records` and the whole lines that follow them, `unlisted`.
pub(crate) fn last_time(parser: &mut Parser, text: &mut Buffer, records: &[Record], unlisted: Span) -> Option<i64> {
    last_time_of_lines(parser, text, unlisted).or_else(|| {
        records.iter().rev().find_map(|record| {
            parser.time_of(text, record).or_else(|| last_time_of_lines(parser, text, record.unlisted_before))
        })
    })
}

fn last_time_of_lines(parser: &mut Parser, text: &mut Buffer, mut lines: Span) -> Option<i64> {
    while let Some((_newline, before)) = text.at(lines).split_last() {
        let line = lines.part(memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1)..before.len());
        let record = Record::of_line(text, line);
        if let Some(time) = parser.time_of(text, &record) {
            return Some(time);
        }
        lines.end = line.start;
    }
    None
}

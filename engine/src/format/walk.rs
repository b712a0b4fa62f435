//! Parsing the chosen records of a chunk in order, giving each a time, and keeping to the time window.

use super::chunk::Record;
use super::parser::{Depth, Parsed, Parser};
use crate::notice::{Notice, Notifier};
use crate::source::origin::Origin;
use lograil_kernel::buffer::{Buffer, Span};
use std::ops::Range;

#[derive(Clone)]
pub(crate) struct Walk<'w> {
    pub(crate) depth: Depth,
    /// If records with no time take an earlier one's: an index, and the time of the record before it.
    pub(crate) inherited: Option<(usize, Option<i64>)>,
    pub(crate) window: Option<&'w Range<i64>>,
    /// The index that follows the last record which was outside the window.
    pub(crate) after_outsider: Option<usize>,
    /// Times decide which records come out, in what order or with what values, so a lack of them is reported.
    pub(crate) answer_needs_time: bool,
    /// Records whose own time is before this are left out. An inherited time may differ from one reading to the next.
    pub(crate) delivered_before: Option<i64>,
    /// When the chunk was read.
    pub(crate) wall: i64,
    pub(crate) origin: &'w Origin,
    pub(crate) notifier: &'w Notifier,
}

impl Walk<'_> {
    /// `None` if the record is outside the window, or was delivered before. Indices must rise from call to call.
    #[inline(always)]
    pub(crate) fn parse(
        &mut self,
        parser: &mut Parser,
        text: &mut Buffer,
        records: &[Record],
        index: usize,
    ) -> Option<Parsed> {
        let record = &records[index];
        if let Some(window) = self.window
            && self.after_outsider == Some(index)
            && record.unlisted_before.is_empty()
            && parser.is_plainly_outside(text, record, window)
        {
            self.after_outsider = Some(index + 1);
            return None;
        }
        let mut parsed = parser.parse_inline(text, record, self.depth);
        if let Some(inherited) = &mut self.inherited {
            let own_time = parsed.time;
            if own_time.is_none() {
                parsed.time = inherit(parser, text, &records[inherited.0..=index], self.depth).or(inherited.1);
            }
            *inherited = (index + 1, parsed.time);
            if self.delivered_before.is_some_and(|until| own_time.is_some_and(|time| time < until)) {
                return None;
            }
        }
        if parsed.time.is_none()
            && self.answer_needs_time
            && !record.is_blank(text)
            && self.origin.reported_no_times.raise()
        {
            self.notifier.tell(Notice::NoTimes { path: self.origin.name() });
        }
        if self.window.is_some_and(|window| !window.contains(&parsed.time.unwrap_or(self.wall))) {
            self.after_outsider = Some(index + 1);
            return None;
        }
        Some(parsed)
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

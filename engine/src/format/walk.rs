//! Parsing the chosen records of a chunk in order, giving each a time, and keeping to the time window.

use super::chunk::Record;
use super::parser::{Depth, Parsed, Parser};
use crate::notice::{Notice, Notifier};
use crate::source::origin::Origin;
use lograil_kernel::buffer::Buffer;
use std::ops::Range;

#[derive(Clone)]
pub(crate) struct Walk<'w> {
    pub(crate) depth: Depth,
    /// If records with no time take an earlier one's: an index, and the time of the record before it.
    pub(crate) inherited: Option<(usize, Option<i64>)>,
    pub(crate) window: Option<&'w Range<i64>>,
    /// When the chunk was read.
    pub(crate) wall: i64,
    pub(crate) origin: &'w Origin,
    pub(crate) notifier: &'w Notifier,
}

impl Walk<'_> {
    /// `None` if the record is outside the window. Indices must rise from call to call.
    #[inline(always)]
    pub(crate) fn parse(
        &mut self,
        parser: &mut Parser,
        text: &mut Buffer,
        records: &[Record],
        index: usize,
    ) -> Option<Parsed> {
        let record = &records[index];
        let mut parsed = parser.parse(text, record, self.depth);
        if let Some(inherited) = &mut self.inherited {
            if parsed.time.is_none() {
                parsed.time = inherit(parser, text, &records[inherited.0..=index], self.depth).or(inherited.1);
            }
            *inherited = (index + 1, parsed.time);
        }
        let Some(window) = self.window else { return Some(parsed) };
        if parsed.time.is_none() && !record.is_blank(text) && self.origin.reported_no_times.raise() {
            self.notifier.tell(Notice::NoTimes { path: self.origin.name() });
        }
        window.contains(&parsed.time.unwrap_or(self.wall)).then_some(parsed)
    }
}

/// The last time among all but the last of `records`. The parser is left as it was, on that last one.
#[inline(never)]
fn inherit(parser: &mut Parser, text: &mut Buffer, records: &[Record], depth: Depth) -> Option<i64> {
    let (record, passed_over) = records.split_last().filter(|(_, passed_over)| !passed_over.is_empty())?;
    let time = passed_over.iter().rev().find_map(|earlier| parser.time_of(text, earlier));
    parser.parse(text, record, depth);
    time
}

//! A JSON object. The parser calls [`parse`] directly, since most records take this path.

use super::entry::{Candidate, Fit, Taken};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::{self, Scanner};
use lograil_kernel::tape::Field;

#[inline]
pub(crate) fn parse(scanner: &mut Scanner, text: &mut Buffer, record: Span, tape: &mut Vec<Field>) -> bool {
    starts_an_object(text, record) && scanner.scan(text, record, tape)
}

#[inline(always)]
fn starts_an_object(text: &Buffer, record: Span) -> bool {
    text.padded()[record.start as usize] == b'{' || text.at(record).trim_ascii_start().starts_with(b"{")
}

/// Also takes what is almost JSON.
pub(super) fn parse_tolerantly(Candidate { text, line, tape, json, .. }: Candidate<'_>) -> Option<Taken> {
    if !starts_an_object(text, line) {
        return None;
    }
    if json.scan(text, line, tape) {
        return Some(Taken::Fields(Fit::Exact));
    }
    let repaired = json::repair(text, line)?;
    json.forget_text();
    json.scan(text, repaired.json, tape).then_some(Taken::Fields(if repaired.is_cut { Fit::Cut } else { Fit::Loose }))
}

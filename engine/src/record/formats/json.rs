//! A JSON object. The parser calls [`parse`] directly, since most records take this path.

use super::entry::{FormatEntry, Values};
use crate::config::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::Scanner;
use lograil_kernel::level::Level;
use lograil_kernel::shape::Keys;
use lograil_kernel::tape::{self, Field};

pub(crate) static JSON: FormatEntry = FormatEntry {
    format: Format::Json,
    parse: |candidate| parse(candidate.json, candidate.text, candidate.record, candidate.tape),
    header: None,
    keys: Keys::USUAL,
    other_level: nested_level,
    may_hide_time: |line, _| line.trim_ascii_start().starts_with(b"{"),
    values: Values::Verbatim,
    has_free_text: false,
};

#[inline]
pub(crate) fn parse(scanner: &mut Scanner, text: &mut Buffer, record: Span, tape: &mut Vec<Field>) -> bool {
    (text.padded()[record.start as usize] == b'{' || text.at(record).trim_ascii_start().starts_with(b"{"))
        && scanner.scan(text, record, tape)
}

/// Finds the level in `{"log": {"level": "warn"}}`.
fn nested_level(text: &Buffer, fields: &[Field]) -> Option<Level> {
    let log = tape::member(text, fields, b"log")?;
    Level::parse(text.at(tape::member(text, log.inside, b"level")?.field.value))
}

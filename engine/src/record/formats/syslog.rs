//! Syslog, as in RFC 5424 and RFC 3164.

use super::entry::{FormatEntry, Values};
use crate::config::Format;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use lograil_kernel::parse::{Certainty, plain, syslog};
use lograil_kernel::shape::Keys;
use lograil_kernel::tape::{self, Field};

pub(super) static SYSLOG: FormatEntry = FormatEntry {
    format: Format::Syslog,
    parse: |candidate| syslog::parse(candidate.text, candidate.record, candidate.certainty, candidate.tape),
    header: None,
    keys: Keys::USUAL,
    other_level: level_in_message,
    // With no priority before it, the stamp is at the start of the line.
    may_hide_time: |line, certainty| certainty == Certainty::Declared || line.starts_with(b"<"),
    // The priority gives the first two names that are not in the line, and structured data becomes an object.
    values: Values::Rewritten { keys: Some(&["facility", "severity", "sd"]), marker: Some("<") },
    has_free_text: true,
};

fn level_in_message(text: &Buffer, fields: &[Field]) -> Option<Level> {
    plain::level(text.at(tape::member(text, fields, b"message")?.field.value), 0)
}

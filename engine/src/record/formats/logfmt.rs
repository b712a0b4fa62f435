//! `key=value` pairs.

use super::entry::{FormatEntry, Values};
use crate::config::Format;
use lograil_kernel::parse::{Certainty, logfmt};
use lograil_kernel::shape::Keys;

pub(super) static LOGFMT: FormatEntry = FormatEntry {
    format: Format::Logfmt,
    parse: |candidate| logfmt::parse(candidate.text, candidate.record, candidate.certainty, candidate.tape),
    header: None,
    keys: Keys::USUAL,
    other_level: |_, _| None,
    may_hide_time: |line, certainty| certainty == Certainty::Declared || starts_with_a_pair(line),
    values: Values::Verbatim,
    has_free_text: false,
};

fn starts_with_a_pair(line: &[u8]) -> bool {
    line.trim_ascii_start().iter().find(|byte| b"= \t".contains(byte)) == Some(&b'=')
}

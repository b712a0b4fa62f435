//! The table of formats. Each has a file here, and [`entry`] has the contract.

pub(crate) mod entry;
pub(super) mod json;
mod logfmt;
mod syslog;

use super::chunk::BOM;
use crate::config::Format;
use entry::{FormatEntry, Header, Values};
use lograil_kernel::parse::Certainty;
use lograil_kernel::shape::Keys;

/// What is tried on a record whose format is not declared. The first that takes it wins.
static GUESSES: &[&FormatEntry] = &[&json::JSON, &syslog::SYSLOG, &logfmt::LOGFMT];

/// What one value of `--format` comes to.
#[derive(Clone)]
pub(crate) struct Formats {
    pub(crate) entries: Vec<&'static FormatEntry>,
    pub(crate) certainty: Certainty,
    pub(crate) wrappers: Wrappers,
}

/// Which container runtime's lines are taken off the records before they are parsed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wrappers {
    None,
    Cri,
    Docker,
    /// Either, if one of a source's first lines has it.
    Detected,
}

impl Formats {
    pub(crate) fn of(format: Format) -> Self {
        let guessed = |wrappers| Self { entries: GUESSES.to_vec(), certainty: Certainty::Guessed, wrappers };
        match format {
            Format::Auto => guessed(Wrappers::Detected),
            Format::Cri => guessed(Wrappers::Cri),
            Format::Docker => guessed(Wrappers::Docker),
            // The input turns captured writes into JSON.
            Format::Json | Format::Ebpf => Self::declared(&json::JSON),
            Format::Logfmt => Self::declared(&logfmt::LOGFMT),
            Format::Syslog => Self::declared(&syslog::SYSLOG),
            Format::Raw => Self { entries: Vec::new(), certainty: Certainty::Declared, wrappers: Wrappers::None },
        }
    }

    pub(crate) fn declared(entry: &'static FormatEntry) -> Self {
        Self { entries: vec![entry], certainty: Certainty::Declared, wrappers: Wrappers::None }
    }

    /// The keys under which any of these formats, or plain text, has one well-known field. The best come first.
    pub(crate) fn keys(&self, of_field: fn(&Keys) -> &'static [&'static str]) -> Vec<&'static str> {
        let mut keys = Vec::new();
        for key in self.entries.iter().map(|entry| &entry.keys).chain([&Keys::USUAL]).flat_map(of_field) {
            if !keys.contains(key) {
                keys.push(*key);
            }
        }
        keys
    }

    pub(crate) fn may_have_header(&self) -> bool {
        self.entries.iter().any(|entry| entry.header.is_some())
    }

    /// `lines` are the whole lines that a source starts with. A byte order mark before them counts into the header.
    pub(crate) fn find_header(&self, lines: &[u8]) -> Option<Header> {
        let text = lines.strip_prefix(BOM).unwrap_or(lines);
        let header = self.entries.iter().find_map(|entry| entry.header?(text, self.certainty))?;
        Some(Header { len: header.len + (lines.len() - text.len()), ..header })
    }

    /// Texts of which a record holds one if its value under `key` is not as it was written.
    /// `None` if such a record may hold anything.
    pub(crate) fn markers_of_rewriting(&self, key: &str) -> Option<Vec<&'static str>> {
        let markers = self.entries.iter().filter_map(|entry| match entry.values {
            Values::Verbatim => None,
            Values::Rewritten { keys, marker } => keys.is_none_or(|keys| keys.contains(&key)).then_some(marker),
        });
        markers.collect()
    }
}

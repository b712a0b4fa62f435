//! The table of formats. [`entry`] has the contract, and the kernel has their parsers.

pub(crate) mod columns;
pub(crate) mod entry;
pub(crate) mod header;
pub(super) mod json;
pub(crate) mod line;

use crate::config::Format;
use entry::{Candidate, FirstBytes, Fit, FormatEntry, Taken};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::CUT_KEY;
use lograil_kernel::parse::{Certainty, access, cef, error_log, logfmt, proxy};
use lograil_kernel::shape::JOURNAL_MESSAGE;
use lograil_kernel::tape::Field;

/// The formats that a line shows by itself. Where the format is not declared, the first that takes a line wins.
static ENTRIES: &[FormatEntry] = &[
    FormatEntry { format: Format::Json, first_bytes: FirstBytes::of(b"{ \t\n\x0C\r"), parse: json::parse_tolerantly },
    FormatEntry { format: Format::Logfmt, first_bytes: FirstBytes::ANY, parse: parse_logfmt },
    FormatEntry {
        format: Format::Envoy,
        first_bytes: FirstBytes::of(b"["),
        parse: |c| proxy::envoy(c.text, c.line, c.tape).map(Taken::Text),
    },
    FormatEntry {
        format: Format::Access,
        first_bytes: FirstBytes::ANY,
        parse: |c| access::parse(c.text, c.line, c.tape).map(Taken::Text),
    },
    FormatEntry {
        format: Format::NginxError,
        first_bytes: FirstBytes::of(b"0123456789"),
        parse: |c| error_log::nginx(c.text, c.line, c.tape).map(whole_text),
    },
    FormatEntry {
        format: Format::ApacheError,
        first_bytes: FirstBytes::of(b"["),
        parse: |c| error_log::apache(c.text, c.line, c.tape).map(whole_text),
    },
    FormatEntry {
        format: Format::Haproxy,
        // The client is an address of either version, `unix` or `REDACTED`.
        first_bytes: FirstBytes::of(b"0123456789abcdefABCDEF:[uR"),
        parse: |c| proxy::haproxy(c.text, c.line, c.tape).map(Taken::Text),
    },
    FormatEntry {
        format: Format::AwsElb,
        // A time comes first, or a type such as `https`, `grpcs`, `ws` or `tls`.
        first_bytes: FirstBytes::of(b"0123456789hgwt"),
        parse: |c| proxy::aws(c.text, c.line, c.tape).map(Taken::Text),
    },
    FormatEntry {
        format: Format::Cef,
        first_bytes: FirstBytes::of(b"C"),
        parse: |c| cef::parse(c.text, c.line, c.tape).map(whole_text),
    },
];

fn whole_text((): ()) -> Taken {
    Taken::Text(Span::default())
}

fn parse_logfmt(Candidate { text, line, tape, certainty, .. }: Candidate<'_>) -> Option<Taken> {
    if certainty == Certainty::Guessed && !logfmt::may_start_with_pair(text, line) {
        return None;
    }
    let has_commas = |text: &Buffer, tape: &[Field]| tape.len() > 1 && text.at(tape[0].value).ends_with(b",");
    let mut fit = Fit::Exact;
    if !logfmt::parse(text, line, certainty, tape) || has_commas(text, tape) {
        tape.clear();
        fit = logfmt::parse_loosely(text, line, tape).then_some(Fit::Loose)?;
    }
    // auditd puts the pairs that a program has given it into a second `msg`.
    if text.at(line).starts_with(b"type=") || text.at(line).starts_with(b"node=") {
        let second = tape.iter().filter(|field| text.at(field.key) == b"msg").nth(1).map(|field| field.value);
        second.into_iter().for_each(|pairs| logfmt::parse_trailing(text, pairs, tape));
    }
    Some(Taken::Pairs(fit))
}

/// What one value of `--format` comes to.
#[derive(Clone)]
pub(crate) struct Formats {
    /// It is [`Format::Auto`] for the text inside a container's wrapper.
    pub(crate) named: Format,
    /// These are tried on what follows a line's prefix.
    entries: &'static [FormatEntry],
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
        let guessed = |wrappers| Self { named: Format::Auto, entries: ENTRIES, wrappers };
        let declared = |entries| Self { named: format, entries, wrappers: Wrappers::None };
        match format {
            Format::Auto => guessed(Wrappers::Detected),
            Format::Cri => guessed(Wrappers::Cri),
            Format::Docker => guessed(Wrappers::Docker),
            // The input turns captured writes into JSON.
            Format::Ebpf => Self::of(Format::Json),
            // Only its header is declared. A message may be of any format.
            Format::Syslog => declared(ENTRIES),
            Format::Raw | Format::W3c | Format::Csv | Format::Tsv => declared(&[]),
            Format::Json
            | Format::Logfmt
            | Format::Access
            | Format::NginxError
            | Format::ApacheError
            | Format::Haproxy
            | Format::Envoy
            | Format::AwsElb
            | Format::Cef => {
                let entry = ENTRIES.iter().find(|entry| entry.format == format);
                declared(std::slice::from_ref(entry.expect("each of these formats has an entry")))
            }
        }
    }

    fn certainty(&self) -> Certainty {
        if matches!(self.named, Format::Auto | Format::Syslog) { Certainty::Guessed } else { Certainty::Declared }
    }

    pub(crate) fn reads_json(&self) -> bool {
        matches!(self.named, Format::Auto | Format::Json)
    }

    /// Whether a source has no fields unless its first lines name them.
    pub(crate) fn needs_header(&self) -> bool {
        matches!(self.named, Format::W3c | Format::Csv | Format::Tsv)
    }
}

/// The key of the pairs whose own keys a line has had before.
pub(super) const REPEATED_KEY: &str = "_repeated";
/// The keys of the fields that hold what was left of a line once its other fields were taken.
pub(crate) const LEFTOVER_KEYS: [&str; 3] = [CUT_KEY, logfmt::STRAY_KEY, REPEATED_KEY];

/// A regex for the escapes of any format that can stand for a printable character other than a quote or a backslash.
pub(crate) const HIDING_ESCAPE: &str = r"\\[ubfx/=|']";

/// Texts of which a record holds one if its value under `key` is not as it was written.
/// `None` if such a record may hold anything.
pub(crate) fn markers_of_rewriting(key: &str) -> Option<Vec<&'static str>> {
    match key {
        // Syslog's priority gives two names that are not in the line, and its structured data becomes an object.
        "facility" | "severity" | "sd" => Some(vec!["<"]),
        JOURNAL_MESSAGE => Some(vec![r#""MESSAGE""#]),
        // Docker's attributes are in the wrapper, and the others are put together from pieces of the line.
        _ if key == "attrs" || LEFTOVER_KEYS.contains(&key) => None,
        _ => Some(Vec::new()),
    }
}

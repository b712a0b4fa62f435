//! Log text for people: labelled, highlighted, and harmless to a terminal.

use super::LayoutPlan;
use crate::record::chunk::Record;
use crate::record::origin::Origin;
use anstyle::{AnsiColor, Style};
use lograil_kernel::buffer::Buffer;
use regex_automata::meta::Regex;
use std::fmt::Write;

pub(super) const GAP: &[u8] = b"--\n";
pub(crate) const TRUNCATED: &[u8] = b"[truncated]";
const LABEL_COLORS: [AnsiColor; 10] = [
    AnsiColor::Cyan,
    AnsiColor::Green,
    AnsiColor::Magenta,
    AnsiColor::Yellow,
    AnsiColor::Blue,
    AnsiColor::BrightCyan,
    AnsiColor::BrightGreen,
    AnsiColor::BrightMagenta,
    AnsiColor::BrightYellow,
    AnsiColor::BrightBlue,
];

/// The escape sequences around a piece of text. Both are empty without colour.
pub(super) struct Ink {
    pub(super) on: Vec<u8>,
    pub(super) off: Vec<u8>,
}

impl Ink {
    pub(super) fn new(style: Style) -> Self {
        Self { on: format!("{style}").into_bytes(), off: format!("{style:#}").into_bytes() }
    }

    #[inline]
    pub(super) fn write(&self, out: &mut Buffer, text: impl FnOnce(&mut Buffer)) {
        out.extend(&self.on);
        text(out);
        out.extend(&self.off);
    }
}

impl LayoutPlan {
    pub(super) fn ink(&self, style: Style) -> Ink {
        Ink::new(if self.color { style } else { Style::new() })
    }
}

/// Whether each record follows the label of its source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Labels {
    Shown,
    Hidden,
}

/// What becomes of tabs and newlines when control characters are escaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Breaks {
    Kept,
    Escaped,
}

pub(super) struct Painter {
    color: bool,
    /// Coloured output is meant for a terminal too, by way of a pager.
    harmless: bool,
    highlight: Option<(Regex, Ink)>,
    labels: Labels,
    show_gaps: bool,
    /// What comes before each record: `label | `, or nothing.
    pub(super) label: Buffer,
}

impl Painter {
    pub(super) fn new(plan: &LayoutPlan, labels: Labels) -> Self {
        let ink = || Ink::new(AnsiColor::Red.on_default().bold());
        Self {
            color: plan.color,
            harmless: plan.color || plan.terminal_width.is_some(),
            highlight: plan.highlight.clone().filter(|_| plan.color).map(|regex| (regex, ink())),
            labels,
            show_gaps: plan.show_gaps,
            label: Buffer::default(),
        }
    }

    pub(super) fn set_origin(&mut self, origin: &Origin) {
        self.label.clear();
        if let Some(label) = origin.label().filter(|_| self.labels == Labels::Shown) {
            let color = LABEL_COLORS[origin.ordinal() as usize % LABEL_COLORS.len()];
            Ink::new(if self.color { color.on_default() } else { Style::new() })
                .write(&mut self.label, |out| escape_controls(out, label.as_bytes(), Breaks::Escaped));
            self.label.extend(b" | ");
        }
    }

    #[inline]
    pub(super) fn gap(&self, out: &mut Buffer, record: &Record) {
        if record.after_gap && self.show_gaps {
            out.extend(GAP);
        }
    }

    /// Writes the record as it was read.
    #[inline]
    pub(super) fn line(&self, out: &mut Buffer, text: &Buffer, record: &Record) {
        let mut rest = text.at(record.text);
        if !self.label.is_empty() {
            out.extend(&self.label);
            // A later line of the record must not pass for another source's.
            while self.harmless
                && let Some(newline) = memchr::memchr(b'\n', rest)
            {
                self.text(out, &rest[..=newline]);
                out.extend(&self.label);
                rest = &rest[newline + 1..];
            }
        }
        self.text(out, rest);
        if record.truncated {
            out.extend(TRUNCATED);
        }
        out.push(b'\n');
    }

    #[inline]
    pub(super) fn text(&self, out: &mut Buffer, text: &[u8]) {
        if !self.harmless {
            return out.extend(text);
        }
        let mut written = 0;
        if let Some((regex, ink)) = &self.highlight {
            for found in regex.find_iter(text).filter(|found| !found.is_empty()) {
                escape_controls(out, &text[written..found.start()], Breaks::Kept);
                ink.write(out, |out| escape_controls(out, &text[found.range()], Breaks::Kept));
                written = found.end();
            }
        }
        escape_controls(out, &text[written..], Breaks::Kept);
    }
}

/// Writes UTF-8 with its control characters escaped, as `\u{1b}`. That takes in the marks that reverse
/// the direction of text.
#[inline]
pub(super) fn escape_controls(out: &mut Buffer, text: &[u8], breaks: Breaks) {
    let is_suspect = |byte: u8| (byte < 0x20) | (byte == 0x7F) | (byte == 0xC2) | (byte == 0xE2);
    // Looking at the copy, which is padded, spares short texts a loop over single bytes.
    let start = out.len();
    out.spare(text.len())[text.len()..][..16].fill(b' ');
    out.extend(text);
    let lanes = &out.padded()[start..].as_chunks::<16>().0[..text.len().div_ceil(16)];
    if !lanes.iter().any(|lane| lane.iter().fold(false, |any, &byte| any | is_suspect(byte))) {
        return;
    }
    out.truncate(start);
    for character in String::from_utf8_lossy(text).chars() {
        let is_layout = breaks == Breaks::Kept && matches!(character, '\t' | '\n');
        let reorders = matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() && !is_layout) || reorders {
            let _ = write!(out, "{}", character.escape_default());
        } else {
            out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}

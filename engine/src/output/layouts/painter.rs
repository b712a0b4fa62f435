//! Log text for people: labelled, highlighted, and harmless to a terminal.

use super::LayoutPlan;
use crate::record::chunk::Record;
use crate::record::origin::Origin;
use anstyle::{AnsiColor, Style};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use regex_automata::meta::Regex;
use std::fmt::Write;
use unicode_width::UnicodeWidthStr;

pub(super) const GAP: &[u8] = b"--\n";
pub(crate) const TRUNCATED: &[u8] = b"[truncated]";
/// One very long label must not push every other source's records to the right.
const WIDEST_ALIGNED_LABEL: usize = 40;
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
pub(in crate::output) struct Ink {
    pub(super) on: Vec<u8>,
    pub(super) off: Vec<u8>,
}

impl Ink {
    pub(in crate::output) fn new(style: Style) -> Self {
        Self { on: format!("{style}").into_bytes(), off: format!("{style:#}").into_bytes() }
    }

    #[inline]
    pub(in crate::output) fn write(&self, out: &mut Buffer, text: impl FnOnce(&mut Buffer)) {
        out.extend(&self.on);
        text(out);
        out.extend(&self.off);
    }
}

pub(in crate::output) fn level_style(level: Level) -> Style {
    match level {
        Level::Trace => Style::new().dimmed(),
        Level::Debug => AnsiColor::Blue.on_default(),
        Level::Info => AnsiColor::Green.on_default(),
        Level::Warn => AnsiColor::Yellow.on_default().bold(),
        Level::Error => AnsiColor::Red.on_default().bold(),
        Level::Fatal => AnsiColor::Red.on_default().bold().invert(),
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
    /// Each is padded to the width of the widest.
    Aligned,
    Hidden,
}

/// What becomes of tabs and newlines when control characters are escaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::output) enum Breaks {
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
        if let Some(label) = origin.label().filter(|_| self.labels != Labels::Hidden) {
            let color = LABEL_COLORS[origin.ordinal() as usize % LABEL_COLORS.len()];
            Ink::new(if self.color { color.on_default() } else { Style::new() })
                .write(&mut self.label, |out| escape_controls(out, label.as_bytes(), Breaks::Escaped));
            let width =
                if self.labels == Labels::Aligned { origin.widest_label().min(WIDEST_ALIGNED_LABEL) } else { 0 };
            let _ = write!(self.label, "{:1$} | ", "", width.saturating_sub(label.width()));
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
pub(in crate::output) fn escape_controls(out: &mut Buffer, text: &[u8], breaks: Breaks) {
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

//! Drawing a summary for a person: its numbers, times and columns.

use crate::config::{Layout, Output, Terminal};
use crate::output::kind::PipelineFacts;
use crate::output::layouts::csv::Controls;
use crate::output::layouts::painter::{Breaks, Ink, escape_controls};
use crate::output::layouts::table::{write_cell, write_cut};
use crate::record::times::{Zone, timestamp};
use anstyle::Style;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::Kind;
use unicode_width::UnicodeWidthStr;

/// The size that a chart has if there is no terminal to fit.
const USUAL_SIZE: (usize, usize) = (80, 40);
const GUTTER: &str = "  ";

pub(super) struct Screen {
    pub(super) layout: Option<Layout>,
    pub(super) zone: Zone,
    terminal: Option<Terminal>,
    color: bool,
    is_live: bool,
}

/// A text that is harmless to a terminal, and how it is shown.
#[derive(Default)]
pub(super) struct Piece {
    text: String,
    style: Style,
    is_number: bool,
}

impl Piece {
    pub(super) fn text(text: impl AsRef<[u8]>) -> Self {
        let mut harmless = Buffer::default();
        escape_controls(&mut harmless, text.as_ref(), Breaks::Escaped);
        Self { text: String::from_utf8_lossy(&harmless).into_owned(), ..Self::default() }
    }

    /// It is lined up on the right, and never cut.
    pub(super) fn number(text: String) -> Self {
        Self { text, is_number: true, ..Self::default() }
    }

    pub(super) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

impl Screen {
    pub(super) fn new(output: &Output, pipeline: &PipelineFacts) -> Self {
        let Output { layout, terminal, color, .. } = *output;
        Self { layout, zone: pipeline.zone.clone(), terminal, color, is_live: pipeline.is_live }
    }

    pub(super) fn columns(&self) -> usize {
        self.terminal.map_or(USUAL_SIZE.0, |terminal| terminal.columns)
    }

    pub(super) fn rows(&self) -> usize {
        self.terminal.map_or(USUAL_SIZE.1, |terminal| terminal.rows)
    }

    /// The terminal's height, if drafts are drawn on it.
    pub(super) fn rows_for_drafts(&self) -> Option<usize> {
        self.terminal.filter(|_| self.is_live).map(|terminal| terminal.rows)
    }

    pub(super) fn controls(&self) -> Controls {
        if self.terminal.is_some() { Controls::Escaped } else { Controls::Kept }
    }

    /// Spells a time in the zone, with `strftime`'s codes.
    pub(super) fn time(&self, time: i64, format: &str) -> String {
        self.zone.to_datetime(timestamp(time)).strftime(format).to_string()
    }

    /// Writes pieces one after another, as far as they fit.
    pub(super) fn line(&self, out: &mut Buffer, pieces: impl IntoIterator<Item = Piece>) {
        let (mut room, start) = (self.terminal.map_or(usize::MAX, |terminal| terminal.columns), out.len());
        for Piece { text, style, is_number } in pieces.into_iter().filter(|piece| !piece.text.is_empty()) {
            if room == 0 || (text == GUTTER && room < GUTTER.len()) || (is_number && text.width() > room) {
                break;
            }
            let ink = Ink::new(if self.color { style } else { Style::new() });
            let (shown, width) = cut(&text, room);
            ink.write(out, |out| out.extend(shown.as_bytes()));
            room = if shown == text { room - width } else { 0 };
        }
        out.truncate(start + out[start..].trim_ascii_end().len());
        out.push(b'\n');
    }

    /// Writes pairs of a name and its count, on as many lines as they need.
    pub(super) fn legend(&self, out: &mut Buffer, pairs: impl IntoIterator<Item = [Piece; 2]>) {
        let (mut line, mut used) = (Vec::new(), 0);
        for pair in pairs {
            let width: usize = pair.iter().map(|piece| piece.text.width()).sum();
            if used > 0 && self.terminal.is_some() && used + width > self.columns() {
                self.line(out, std::mem::take(&mut line));
                used = 0;
            }
            line.extend(pair.into_iter().chain([Piece::text(GUTTER)]));
            used += width + GUTTER.len();
        }
        self.line(out, line);
    }

    /// Spells a value as a table of records would.
    pub(super) fn value(&self, text: &[u8], kind: Kind) -> String {
        let mut cell = Buffer::default();
        write_cell(&mut cell, text, kind, &self.zone);
        String::from_utf8_lossy(&cell).into_owned()
    }

    /// Writes rows under a header. The last column has the room that the others leave.
    pub(super) fn table<const COLUMNS: usize>(
        &self,
        out: &mut Buffer,
        header: [&str; COLUMNS],
        rows: Vec<[Piece; COLUMNS]>,
    ) {
        let header = std::array::from_fn(|column| {
            let is_number = rows.first().is_some_and(|row| row[column].is_number);
            Piece { text: header[column].to_owned(), style: Style::new().bold(), is_number }
        });
        let rows: Vec<[Piece; COLUMNS]> = [header].into_iter().chain(rows).collect();
        // One very long name must not push all else off the screen.
        let most = self.terminal.map_or(usize::MAX, |terminal| terminal.columns.max(30) / 3);
        let width_of = |piece: &Piece| if piece.is_number { piece.text.width() } else { piece.text.width().min(most) };
        let widths: [usize; COLUMNS] =
            std::array::from_fn(|column| rows.iter().map(|row| width_of(&row[column])).max().unwrap_or(0));
        for row in rows {
            let cells = row.into_iter().zip(widths).enumerate().flat_map(|(column, (piece, width))| {
                if column + 1 == COLUMNS {
                    return [piece, Piece::default()];
                }
                let text = cut_start(&piece.text, width);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                match piece.is_number {
                    true => [Piece { text: padding + &text, ..piece }, Piece::text(GUTTER)],
                    false => [Piece { text, ..piece }, Piece::text(padding + GUTTER)],
                }
            });
            self.line(out, cells);
        }
    }
}

/// As much of `text` as fits the `room`, and its width. It does not end inside a number, which would be read as another.
fn cut(text: &str, room: usize) -> (String, usize) {
    let mut out = Buffer::default();
    write_cut(&mut out, text.as_bytes(), text.width(), room);
    let mut shown = String::from_utf8_lossy(&out).into_owned();
    if let Some(kept) = shown.strip_suffix('…').filter(|_| text.width() > room) {
        shown = format!("{}…", kept.trim_end_matches(|sign: char| sign.is_ascii_digit() || ".,(~ ".contains(sign)));
    }
    let width = shown.width();
    (shown, width)
}

/// The end of `text`, if not all of it fits. Paths often differ only there.
fn cut_start(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let start = text.char_indices().rev().take_while(|(at, _)| text[*at..].width() < room).last();
    format!("…{}", start.map_or("", |(at, _)| &text[at..]))
}

/// Spells a count with commas between its thousands.
pub(super) fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// Spells a count and what it counts, as in `1 record` or `2 records`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// Spells a length of time in its largest units, as in `1h 30m`.
pub(super) fn span(nanoseconds: i64) -> String {
    let rounding = jiff::SpanRound::new().largest(jiff::Unit::Day).days_are_24_hours();
    let span = jiff::Span::new().try_nanoseconds(nanoseconds).and_then(|span| span.round(rounding));
    span.map(|span| format!("{span:#}")).unwrap_or_default()
}

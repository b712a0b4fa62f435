//! Records lined up under a header.
//!
//! Scanners measure the cells in parallel and pass them on as pieces. The layout, which depends on
//! every earlier row, is done in order.

use super::LayoutPlan;
use super::columns::{Basis, Cells, Columns};
use super::painter::{Breaks, Labels, Painter, TRUNCATED, escape_controls};
use crate::output::assembler::{Assembler, for_each_payload};
use crate::output::renderer::{Renderer, Rendering};
use crate::record::origin::Origin;
use crate::record::times::{Zone, timestamp};
use crate::record::view::View;
use anstyle::Style;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::number;
use lograil_kernel::tape::Kind;
use lograil_kernel::time::{self, Stamp};
use std::fmt::Write;
use std::sync::Arc;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const WIDEST_COLUMN: usize = 48;
const NARROWEST_COLUMN: usize = 6;
const GUTTER: usize = 2;
/// The width given to a piece that is a finished line, not a cell.
const WHOLE_LINE: u32 = u32::MAX;
/// A fraction with more digits than this is rounded.
const LONGEST_FRACTION: usize = 6;

/// What a scanner passes on to the assembler.
#[derive(Clone, Copy)]
enum Piece {
    Cell,
    WholeLine,
}

/// Writes a piece: its length, its width, and what `text` writes.
#[inline]
fn piece(out: &mut Buffer, kind: Piece, text: impl FnOnce(&mut Buffer)) {
    let start = out.len() + 8;
    out.extend(&[0; 8]);
    text(out);
    let text = &out[start..];
    let width = match kind {
        Piece::WholeLine => WHOLE_LINE,
        Piece::Cell if text.is_ascii() => text.len() as u32,
        Piece::Cell => String::from_utf8_lossy(text).width() as u32,
    };
    let head = u64::from(width) << 32 | text.len() as u64;
    out[start - 8..start].copy_from_slice(&head.to_le_bytes());
}

fn pieces(mut body: &[u8]) -> impl Iterator<Item = (&[u8], u32)> {
    std::iter::from_fn(move || {
        let head = u64::from_le_bytes(*body.split_off(..8)?.first_chunk()?);
        Some((body.split_off(..head as u32 as usize)?, (head >> 32) as u32))
    })
}

pub(super) struct TableRows {
    columns: Arc<Columns>,
    cells: Cells,
    painter: Painter,
    /// It is set if there is a first column for the source.
    label: Option<String>,
    zone: Zone,
}

impl TableRows {
    pub(super) fn new(plan: &LayoutPlan) -> Self {
        let label = plan.many_sources.then(String::new);
        Self {
            columns: plan.columns.clone(),
            cells: Cells::default(),
            painter: Painter::new(plan, Labels::Shown),
            label,
            zone: plan.zone.clone(),
        }
    }
}

impl Renderer for TableRows {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, _: i64) {
        self.painter.set_origin(origin);
        if let Some(label) = &mut self.label {
            origin.label().unwrap_or_default().clone_into(label);
        }
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        let are_extracted = self.columns.basis == Basis::Patterns;
        let has_cells = self.columns.has_row(view) && (are_extracted || view.parsed.format.is_some());
        if view.is_blank() {
            return Rendering::Skipped;
        }
        if !has_cells {
            piece(out, Piece::WholeLine, |out| self.painter.line(out, view.row.text, view.record));
            return Rendering::Written;
        }
        let mut cell = |text: &[u8], kind: Kind| piece(out, Piece::Cell, |out| write_cell(out, text, kind, &self.zone));
        if let Some(label) = &self.label {
            cell(label.as_bytes(), Kind::Text);
        }
        self.cells.each(&self.columns, view, cell);
        if view.record.truncated && are_extracted {
            piece(out, Piece::WholeLine, |out| out.extend(&[TRUNCATED, b"\n"].concat()));
        }
        Rendering::Written
    }
}

#[inline]
pub(in crate::output) fn write_cell(out: &mut Buffer, text: &[u8], kind: Kind, zone: &Zone) {
    let respelled = match kind {
        Kind::Decimal => write_rounded(out, text),
        Kind::Text if (17..48).contains(&text.len()) && text.contains(&b':') => write_in_zone(out, text, zone),
        _ => None,
    };
    if respelled.is_none() {
        escape_controls(out, text, Breaks::Escaped);
    }
}

/// Writes a number that has a long fraction with six digits in all, and three or more of them after the point.
fn write_rounded(out: &mut Buffer, text: &[u8]) -> Option<()> {
    let fraction = text.iter().skip_while(|&&byte| byte != b'.').skip(1).take_while(|byte| byte.is_ascii_digit());
    // Past this size a double no longer has the digits that were written.
    let value = number::decimal(text).filter(|value| fraction.count() > LONGEST_FRACTION && value.abs() < 1e12)?;
    let magnitude = if value == 0.0 { 0 } else { value.abs().log10().floor() as i32 };
    if magnitude < -6 {
        return write!(out, "{value:.5e}").ok();
    }
    let _ = write!(out, "{value:.*}", (5 - magnitude).max(3) as usize);
    let zeros = out.iter().rev().take_while(|&&byte| byte == b'0').count();
    out.truncate(out.len() - zeros + usize::from(out[out.len() - zeros - 1] == b'.'));
    Some(())
}

/// Writes a time that names its own zone in RFC 3339, as it is in `zone`, unless both are UTC.
fn write_in_zone(out: &mut Buffer, text: &[u8], zone: &Zone) -> Option<()> {
    let Stamp::Instant(instant) = time::whole(text)? else { return None };
    let (instant, offset) = (timestamp(instant), zone.to_offset(timestamp(instant)));
    // The fraction keeps its number of digits, so that a column of times stays in line.
    let fraction = text.iter().skip_while(|&&byte| byte != b':').skip_while(|byte| !b".,".contains(byte)).skip(1);
    let digits = fraction.take_while(|byte| byte.is_ascii_digit()).count().min(9);
    match offset.seconds() {
        0 if text.ends_with(b"Z") || text.ends_with(b"+0000") => None,
        0 => write!(out, "{instant:.digits$}").ok(),
        _ => write!(out, "{:.digits$}", instant.display_with_offset(offset)).ok(),
    }
}

fn is_number(cell: &[u8]) -> bool {
    number::kind(cell).is_some()
}

pub(super) fn assembler(plan: &LayoutPlan) -> Box<dyn Assembler> {
    let mut table = TableLayout::new(plan);
    for_each_payload(move |payload, _| {
        table.lay_out(&mut payload.body);
        Ok(())
    })
}

struct TableLayout {
    plan: LayoutPlan,
    /// The header's cells as pieces, once the columns are known.
    header: Buffer,
    /// The widest cell of each column so far.
    widest: Vec<usize>,
    /// The widest number of each, which no width may be less than.
    widest_number: Vec<usize>,
    /// The widths under the last header that was written.
    shown: Vec<usize>,
    spare: Buffer,
}

impl TableLayout {
    fn new(plan: &LayoutPlan) -> Self {
        Self {
            plan: plan.clone(),
            header: Buffer::default(),
            widest: Vec::new(),
            widest_number: Vec::new(),
            shown: Vec::new(),
            spare: Buffer::default(),
        }
    }

    fn measure(&mut self, body: &[u8]) {
        if let (true, Some(names)) = (self.widest.is_empty(), self.plan.columns.names()) {
            for name in self.plan.many_sources.then_some("_source").into_iter().chain(names.iter().map(String::as_str))
            {
                piece(&mut self.header, Piece::Cell, |out| escape_controls(out, name.as_bytes(), Breaks::Escaped));
            }
            self.widest = pieces(&self.header).map(|(_, width)| (width as usize).min(WIDEST_COLUMN)).collect();
            self.widest_number = vec![0; self.widest.len()];
        }
        let cells = pieces(body).filter(|(_, width)| *width != WHOLE_LINE);
        for ((text, width), column) in cells.zip((0..self.widest.len()).cycle()) {
            self.widest[column] = self.widest[column].max((width as usize).min(WIDEST_COLUMN));
            if width as usize > self.widest_number[column] && is_number(text) {
                self.widest_number[column] = width as usize;
            }
        }
    }

    /// On a terminal that is too narrow, the widest columns give way first.
    fn widths(&self) -> Vec<usize> {
        let room = self.plan.terminal_width.unwrap_or(usize::MAX);
        let capped = |cap: usize| {
            self.widest.iter().zip(&self.widest_number).map(move |(&width, &number)| width.min(cap).max(number))
        };
        let fits = |&cap: &usize| capped(cap).map(|width| width + GUTTER).sum::<usize>().saturating_sub(GUTTER) <= room;
        capped((NARROWEST_COLUMN..=WIDEST_COLUMN).rev().find(fits).unwrap_or(NARROWEST_COLUMN)).collect()
    }

    fn row<'a>(&self, out: &mut Buffer, cells: impl Iterator<Item = (&'a [u8], u32)>) {
        // Where the text so far ends, and where the next column starts.
        let (mut used, mut column_start) = (0, 0);
        for ((column, &width), (text, text_width)) in self.shown.iter().enumerate().zip(cells) {
            let start = if column == 0 { 0 } else { column_start.max(used + GUTTER) };
            column_start += width + GUTTER;
            let room = self.plan.terminal_width.map_or(usize::MAX, |terminal| {
                terminal.saturating_sub(start).min(if column + 1 < self.shown.len() { width } else { usize::MAX })
            });
            if text.is_empty() || room == 0 {
                continue;
            }
            out.spare(start - used)[..start - used].fill(b' ');
            out.advance(start - used);
            // A part of a number would be read as another number, so one that is past the edge is left out whole.
            let room = if text_width as usize > room && is_number(text) { 1 } else { room };
            used = start + write_cut(out, text, text_width as usize, room);
        }
    }
}

/// Writes as much of `text` as fits in `room`, and tells how wide that was.
#[inline]
pub(in crate::output) fn write_cut(out: &mut Buffer, text: &[u8], width: usize, room: usize) -> usize {
    if width <= room {
        out.extend(text);
        return width;
    }
    // Combining marks, which have no width, could make the trimming below take quadratic time.
    let text = String::from_utf8_lossy(lograil_kernel::lines::cut(text, 32 * room));
    let mut used = 0;
    let mut characters = text.char_indices();
    let overflowing = characters.find(|(_, character)| {
        used += character.width().unwrap_or(0);
        used >= room
    });
    let mut kept = &text[..overflowing.map_or(text.len(), |(at, _)| at)];
    // A sequence such as an emoji with its selector can be wider than its characters.
    while kept.width() >= room {
        kept = &kept[..kept.floor_char_boundary(kept.len() - 1)];
    }
    out.extend(kept.as_bytes());
    out.extend("…".as_bytes());
    kept.width() + 1
}

impl TableLayout {
    /// Replaces the pieces with the lines of the table.
    fn lay_out(&mut self, body: &mut Buffer) {
        self.measure(body);
        let mut widths = Some(self.widths());
        let mut out = std::mem::take(&mut self.spare);
        out.clear();
        let mut pieces = pieces(body).peekable();
        while pieces.peek().is_some() {
            if let Some((line, _)) = pieces.next_if(|(_, width)| *width == WHOLE_LINE) {
                out.extend(line);
                continue;
            }
            if let Some(widths) = widths.take() {
                // A person gets a new header when the columns move. A program gets exactly one.
                let moved = self.shown.split_last().map(|(_, rest)| rest) != widths.split_last().map(|(_, rest)| rest);
                let needs_header = self.shown.is_empty() || (moved && self.plan.terminal_width.is_some());
                self.shown = widths;
                if needs_header {
                    self.plan.ink(Style::new().bold()).write(&mut out, |out| self.row(out, self::pieces(&self.header)));
                    out.push(b'\n');
                }
            }
            self.row(&mut out, &mut pieces);
            out.push(b'\n');
        }
        drop(pieces);
        self.spare = std::mem::replace(body, out);
    }
}

//! Showing drafts of a result on a terminal, each in place of the last.

use super::collate::{Payload, Purpose};
use super::render::{Finisher, TextStyle};
use crate::Error;
use lograil_kernel::buffer::Buffer;
use std::fmt::Write;

/// A line that wrapped could not be counted.
const WRAP_OFF: &[u8] = b"\x1b[?7l";
const WRAP_ON: &[u8] = b"\x1b[?7h";

pub(super) struct Redraw {
    style: TextStyle,
    /// For the final result.
    layout: Option<Box<dyn Finisher>>,
    /// The cursor can't go back to lines that have scrolled away.
    most_lines: usize,
    lines_drawn: usize,
}

impl Redraw {
    pub(super) fn new(style: &TextStyle, terminal_rows: usize) -> Self {
        Self { style: style.clone(), layout: style.finisher(), most_lines: terminal_rows.max(2) - 1, lines_drawn: 0 }
    }
}

impl Finisher for Redraw {
    fn finish(&mut self, payload: &mut Payload) -> Result<(), Error> {
        let mut out = Buffer::default();
        if self.lines_drawn > 0 {
            let _ = write!(out, "\r\x1b[{}A\x1b[J", std::mem::take(&mut self.lines_drawn));
        }
        if payload.purpose == Purpose::Draft {
            self.style.finisher().map_or(Ok(()), |mut layout| layout.finish(payload))?;
            out.extend(WRAP_OFF);
            for line in payload.body.split_inclusive(|&byte| byte == b'\n').take(self.most_lines) {
                out.extend(line);
                self.lines_drawn += 1;
            }
            out.extend(WRAP_ON);
        } else {
            self.layout.as_mut().map_or(Ok(()), |layout| layout.finish(payload))?;
            out.extend(&payload.body);
        }
        *payload.body = out;
        Ok(())
    }
}

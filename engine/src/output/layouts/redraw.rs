//! Showing drafts of a result on a terminal, each in place of the last.

use super::LayoutPlan;
use crate::base::acknowledgements::Purpose;
use crate::base::clock::{Now, Tick};
use crate::base::error::Error;
use crate::output::assembler::Assembler;
use crate::output::payload::Payload;
use lograil_kernel::buffer::Buffer;
use std::collections::VecDeque;
use std::fmt::Write;

/// A line that wrapped could not be counted.
const WRAP_OFF: &[u8] = b"\x1b[?7l";
const WRAP_ON: &[u8] = b"\x1b[?7h";

/// The lines of a terminal that the last draft is on.
pub(in crate::output) struct Canvas {
    /// The cursor can't go back to lines that have scrolled away.
    most_lines: usize,
    lines_drawn: usize,
}

impl Canvas {
    pub(in crate::output) fn new(terminal_rows: usize) -> Self {
        Self { most_lines: terminal_rows.max(2) - 1, lines_drawn: 0 }
    }

    /// What takes the last draft off the screen and puts all of `text` in its place.
    pub(in crate::output) fn result(&mut self, text: &[u8]) -> Buffer {
        let mut out = Buffer::default();
        if self.lines_drawn > 0 {
            let _ = write!(out, "\r\x1b[{}A\x1b[J", std::mem::take(&mut self.lines_drawn));
        }
        out.extend(text);
        out
    }

    /// The same for as much of `text` as can be taken off again.
    pub(in crate::output) fn draft(&mut self, text: &[u8]) -> Buffer {
        let mut out = self.result(WRAP_OFF);
        for line in text.split_inclusive(|&byte| byte == b'\n').take(self.most_lines) {
            out.extend(line);
            self.lines_drawn += 1;
        }
        out.extend(WRAP_ON);
        out
    }
}

pub(super) fn assembler(plan: &LayoutPlan, terminal_rows: usize) -> Box<dyn Assembler> {
    Box::new(Redraw {
        plan: plan.clone(),
        for_result: plan.assembler_without_drafts(),
        canvas: Canvas::new(terminal_rows),
        ready: VecDeque::new(),
    })
}

struct Redraw {
    plan: LayoutPlan,
    /// The layout's own assembler, for the final result. Each draft gets a new one.
    for_result: Option<Box<dyn Assembler>>,
    canvas: Canvas,
    /// These payloads are laid out, and not yet drawn.
    ready: VecDeque<Payload>,
}

impl Assembler for Redraw {
    fn handle_input(&mut self, payload: Payload, now: Now) -> Result<(), Error> {
        let mut for_draft = None;
        let layout = if payload.manifest.purpose == Purpose::Draft {
            for_draft.insert(self.plan.assembler_without_drafts())
        } else {
            &mut self.for_result
        };
        let Some(layout) = layout else {
            self.ready.push_back(payload);
            return Ok(());
        };
        layout.handle_input(payload, now)?;
        while let Some(payload) = layout.poll_payload()? {
            self.ready.push_back(payload);
        }
        Ok(())
    }

    fn handle_timeout(&mut self, _: Now) {}

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        let Some(mut payload) = self.ready.pop_front() else { return Ok(None) };
        let is_draft = payload.manifest.purpose == Purpose::Draft;
        *payload.body = if is_draft { self.canvas.draft(&payload.body) } else { self.canvas.result(&payload.body) };
        Ok(Some(payload))
    }

    fn deadline(&self) -> Option<Tick> {
        None
    }
}

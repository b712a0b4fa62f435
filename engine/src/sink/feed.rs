//! Feeding records to a renderer.

use super::render::{Renderer, View};
use crate::format::chunk::Record;
use crate::format::parser::{Depth, Parsed, Parser};
use crate::pipeline::plan::OutputPlan;
use crate::source::origin::Origin;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::Row;
use std::sync::Arc;

pub(crate) struct Feed<'a> {
    renderer: &'a mut dyn Renderer,
    pub(crate) out: &'a mut Buffer,
    /// How much of a record the renderer needs.
    pub(crate) depth: Depth,
    sorts: bool,
    wall: i64,
    /// That of the records since the renderer's last `begin`.
    origin: Option<Arc<Origin>>,
    fed: Fed,
}

#[derive(Default)]
pub(crate) struct Fed {
    pub(crate) written: usize,
    /// Records that the output has no row for, such as blank lines.
    pub(crate) skipped: usize,
    /// For sorting: each written record's time, and where it ends.
    pub(crate) ends: Vec<(i64, usize)>,
}

impl<'a> Feed<'a> {
    pub(crate) fn new(renderer: &'a mut dyn Renderer, out: &'a mut Buffer, output: &OutputPlan, wall: i64) -> Self {
        Self { renderer, out, depth: output.depth, sorts: output.sorts, wall, origin: None, fed: Fed::default() }
    }

    /// `record` is the last that `parser` has parsed.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        origin: &Arc<Origin>,
        parser: &Parser,
        text: &Buffer,
        record: &Record,
        parsed: Parsed,
    ) {
        let start = self.out.len();
        if !self.origin.as_ref().is_some_and(|current| Arc::ptr_eq(current, origin)) {
            self.end();
            self.renderer.begin(self.out, self.origin.insert(origin.clone()), self.wall);
        }
        let row = Row { text, fields: &parser.tape, time: parsed.time, level: parsed.level, stream: record.stream };
        let is_written = self.renderer.record(self.out, &View { row, record, parsed, cells: parser.cells() });
        *(if is_written { &mut self.fed.written } else { &mut self.fed.skipped }) += 1;
        if self.sorts {
            // A sorted row must be able to stand alone.
            self.end();
            if is_written {
                self.fed.ends.push((parsed.time.unwrap_or(self.wall), self.out.len()))
            } else {
                self.out.truncate(start)
            }
        }
    }

    fn end(&mut self) {
        if self.origin.take().is_some() {
            self.renderer.end(self.out);
        }
    }

    pub(crate) fn finish(mut self) -> Fed {
        self.end();
        self.fed
    }
}

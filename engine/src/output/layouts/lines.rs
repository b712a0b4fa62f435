//! The stream and raw layouts.

use super::painter::{GAP, Painter};
use crate::output::assembler::{Assembler, for_each_payload};
use crate::output::renderer::{Renderer, Rendering};
use crate::record::origin::Origin;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

pub(super) struct Lines(Painter);

impl Lines {
    pub(super) fn new(painter: Painter) -> Self {
        Self(painter)
    }
}

impl Renderer for Lines {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, _: i64) {
        self.0.set_origin(origin);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        self.0.gap(out, view.record);
        self.0.line(out, view.row.text, view.record);
        Rendering::Written
    }
}

/// Every group of records starts with a gap mark, and the very first group needs none.
pub(super) fn drop_first_gap() -> Box<dyn Assembler> {
    let mut is_first = true;
    for_each_payload(move |payload, _| {
        if !payload.body.is_empty()
            && std::mem::take(&mut is_first)
            && let Some(rest) = payload.body.strip_prefix(GAP)
        {
            *payload.body = Buffer::from(rest);
        }
        Ok(())
    })
}

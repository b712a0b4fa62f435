//! The stream and raw layouts.

use super::collate::Payload;
use super::painter::{GAP, Painter};
use super::render::{Finisher, Renderer, View};
use crate::Error;
use crate::source::origin::Origin;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

pub(super) struct Lines(pub(super) Painter);

impl Renderer for Lines {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, _: i64) {
        self.0.set_origin(origin);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> bool {
        self.0.gap(out, view.record);
        self.0.line(out, view.row.text, view.record);
        true
    }
}

/// Every group of records starts with a gap mark, and the very first group needs none.
#[derive(Default)]
pub(super) struct FirstGap {
    seen: bool,
}

impl Finisher for FirstGap {
    fn finish(&mut self, payload: &mut Payload) -> Result<(), Error> {
        if !payload.body.is_empty()
            && !std::mem::replace(&mut self.seen, true)
            && let Some(rest) = payload.body.strip_prefix(GAP)
        {
            *payload.body = Buffer::from(rest);
        }
        Ok(())
    }
}

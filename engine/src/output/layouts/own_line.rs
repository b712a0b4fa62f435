//! `--line`: a line of text for each record, from the user's template.

use super::LayoutPlan;
use super::painter::{Breaks, Labels, Painter, escape_controls};
use crate::output::renderer::{Renderer, Rendering};
use crate::output::template::{Template, TimedTexts};
use crate::record::origin::{Origin, PerOrigin};
use crate::record::selector::OriginValue;
use crate::record::view::View;
use jiff::tz::TimeZone;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

pub(super) struct OwnLine {
    template: Template,
    texts: TimedTexts,
    painter: Painter,
    origin: PerOrigin<Vec<OriginValue>>,
    wall: i64,
    scratch: Buffer,
}

impl OwnLine {
    pub(super) fn new(template: &Template, plan: &LayoutPlan) -> Self {
        Self {
            template: template.clone(),
            texts: TimedTexts::new(template, TimeZone::clone(&plan.zone)),
            painter: Painter::new(plan, Labels::Hidden),
            origin: PerOrigin::default(),
            wall: 0,
            scratch: Buffer::default(),
        }
    }
}

impl Renderer for OwnLine {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.origin.change_to(origin, |attributes| self.template.of_origin(origin, attributes));
        self.wall = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if view.is_blank() {
            return Rendering::Skipped;
        }
        self.painter.gap(out, view.record);
        let mut fields = self.template.fields.iter().zip(self.origin.current());
        for text in self.texts.at(view.row.time.unwrap_or(self.wall)) {
            out.extend(text.as_bytes());
            let Some((field, of_origin)) = fields.next() else { break };
            match field.selector.value(view, of_origin, &mut self.scratch) {
                // A value must not start a line that passes for another record, in a file as little as on a terminal.
                Some(value) => escape_controls(out, value, Breaks::Escaped),
                None => out.extend(field.fallback.as_deref().unwrap_or_default().as_bytes()),
            }
        }
        out.push(b'\n');
        Rendering::Written
    }
}

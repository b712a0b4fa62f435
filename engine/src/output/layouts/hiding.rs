//! Leaving the fields of `--hide` out of any layout.

use crate::output::renderer::{Renderer, Rendering};
use crate::record::origin::Origin;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::{Field, Kind, Role, Row, with_role};
use std::sync::Arc;

pub(super) struct Hiding {
    inner: Box<dyn Renderer>,
    paths: Vec<String>,
    tape: Vec<Field>,
}

impl Hiding {
    pub(super) fn new(inner: Box<dyn Renderer>, paths: &[String]) -> Self {
        Self { inner, paths: paths.to_vec(), tape: Vec::new() }
    }
}

/// Marks the field at `path` as every layout skips it. A key may itself have dots.
fn hide(text: &Buffer, mut fields: &mut [Field], path: &[u8]) {
    while let Some((field, rest)) = fields.split_first_mut() {
        let inside;
        (inside, fields) = rest.split_at_mut(field.descendants as usize);
        match path.strip_prefix(text.at(field.key)) {
            Some([]) => {
                field.role = Role::Shadowed;
                inside.iter_mut().for_each(|inner| inner.role = Role::Shadowed);
            }
            Some([b'.', more @ ..]) if field.kind == Kind::Object => hide(text, inside, more),
            // An element's key is empty, so the path goes on in each of them.
            Some([b'[', b']', more @ ..] | more @ [b'.', ..]) if field.kind == Kind::Array && !more.is_empty() => {
                hide(text, inside, more)
            }
            _ => {}
        }
    }
}

impl Renderer for Hiding {
    fn begin(&mut self, out: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.inner.begin(out, origin, wall);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        view.row.fields.clone_into(&mut self.tape);
        self.paths.iter().for_each(|path| hide(view.row.text, &mut self.tape, path.as_bytes()));
        let is_shown = |role| with_role(view.row.fields, role).is_none() || with_role(&self.tape, role).is_some();
        let (time, level) =
            (view.row.time.filter(|_| is_shown(Role::Time)), view.row.level.filter(|_| is_shown(Role::Level)));
        self.inner.record(out, &View { row: Row { fields: &self.tape, time, level, ..view.row }, ..*view })
    }

    fn end(&mut self, out: &mut Buffer) {
        self.inner.end(out);
    }
}

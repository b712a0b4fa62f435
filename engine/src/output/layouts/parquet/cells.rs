//! Records on their way from the scanners to a row group: a cell for each value, with its name and kind.

use crate::base::identity::Name;
use crate::output::layouts::LayoutPlan;
use crate::output::layouts::columnar::{KINDS, tag_of};
use crate::output::layouts::columns::{Basis, Cells, Columns};
use crate::output::renderer::{Renderer, Rendering};
use crate::record::attributes::OriginColumn;
use crate::record::origin::{Origin, PerOrigin};
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json;
use lograil_kernel::tape::{Kind, Role, members, with_role};
use std::sync::Arc;

pub(super) const TIME_COLUMN: &str = "_time";
/// The columns of text that every file has. Those of a record come first, and then those of its origin.
pub(super) const BUILT_IN: [&str; 10] =
    ["_level", "_message", "_stream", "_source", "_host", "_peer", "_namespace", "_pod", "_container", "_labels"];
pub(super) const OF_RECORD: usize = 3;

/// The tags before this one are those of fields.
const END_TAG: u8 = KINDS.len() as u8;
const BUILT_IN_TAG: u8 = END_TAG + 1;
const HEAD: usize = 9;

pub(super) enum Cell<'a> {
    Field {
        name: &'a [u8],
        text: &'a [u8],
        kind: Kind,
    },
    /// It has its place in [`BUILT_IN`], and is empty for a null. One of an origin holds until the next.
    BuiltIn(usize, &'a [u8]),
    /// It ends a row, and has its time.
    End(i64),
}

#[inline(always)]
fn write_cell(out: &mut Buffer, tag: u8, name: &[u8], text: &[u8]) {
    let mut head = [tag; HEAD];
    head[1..5].copy_from_slice(&(name.len() as u32).to_le_bytes());
    head[5..].copy_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend(&head);
    out.extend(name);
    out.extend(text);
}

#[inline(always)]
fn write_field(out: &mut Buffer, name: &[u8], text: &[u8], kind: Kind) {
    write_cell(out, tag_of(kind), name, text);
}

pub(super) fn cells(mut body: &[u8]) -> impl Iterator<Item = Cell<'_>> {
    std::iter::from_fn(move || {
        let [tag, a, b, c, d, text_len @ ..] = *body.split_off(..HEAD)?.first_chunk::<HEAD>()?;
        let name = body.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)?;
        let text = body.split_off(..u32::from_le_bytes(text_len) as usize)?;
        Some(match tag {
            ..END_TAG => Cell::Field { name, text, kind: KINDS[usize::from(tag)] },
            END_TAG => Cell::End(i64::from_le_bytes(*text.first_chunk()?)),
            _ => Cell::BuiltIn(usize::from(tag - BUILT_IN_TAG), text),
        })
    })
}

pub(in crate::output::layouts) struct NamedCells {
    columns: Arc<Columns>,
    cells: Cells,
    of_origin: PerOrigin<Buffer>,
    wall: i64,
    scratch: Buffer,
}

impl NamedCells {
    pub(in crate::output::layouts) fn new(plan: &LayoutPlan) -> Self {
        let (columns, of_origin) = (plan.columns.clone(), PerOrigin::default());
        Self { columns, cells: Cells::default(), of_origin, wall: 0, scratch: Buffer::default() }
    }
}

impl Renderer for NamedCells {
    fn begin(&mut self, out: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.wall = wall;
        out.extend(self.of_origin.change_to(origin, |attributes| {
            let names = [Name::Host, Name::Peer, Name::Namespace, Name::Pod, Name::Container].map(OriginColumn::Name);
            let others = names.into_iter().chain([OriginColumn::Labels]).map(|column| column.value(attributes));
            let values = [origin.is_source().then(|| origin.source_name())].into_iter().chain(others);
            let mut cells = Buffer::default();
            for (value, tag) in values.zip(BUILT_IN_TAG + OF_RECORD as u8..) {
                write_cell(&mut cells, tag, b"", value.unwrap_or_default().as_bytes());
            }
            cells
        }));
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        let (text, fields) = (view.row.text, view.row.fields);
        if self.columns.basis == Basis::FirstRecords && !view.is_blank() {
            for member in members(fields) {
                let value = if matches!(member.field.kind, Kind::Object | Kind::Array) {
                    self.scratch.clear();
                    json::write::value(&mut self.scratch, text, member);
                    &self.scratch[..]
                } else {
                    text.at(member.field.value)
                };
                write_field(out, text.at(member.field.key), value, member.field.kind);
            }
        } else if self.columns.has_row(view) {
            let mut names = self.columns.names().unwrap_or_default().iter();
            let write = |text: &[u8], kind| write_field(out, names.next().map_or(b"", String::as_bytes), text, kind);
            self.cells.each(&self.columns, view, write);
        } else {
            return Rendering::Skipped;
        }
        let message = with_role(fields, Role::Message).and_then(|message| view.text_of(message, &mut self.scratch));
        let of_record: [_; OF_RECORD] = [
            view.row.level.map(|level| level.name().as_bytes()),
            message,
            view.row.stream.map(|stream| stream.name().as_bytes()),
        ];
        for (value, tag) in of_record.into_iter().zip(BUILT_IN_TAG..) {
            value.into_iter().for_each(|value| write_cell(out, tag, b"", value));
        }
        write_cell(out, END_TAG, b"", &view.row.time.unwrap_or(self.wall).to_le_bytes());
        Rendering::Written
    }
}

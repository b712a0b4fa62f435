//! The cells of a table that has a JSON object on each line.

use super::{MAX_COLUMNS, Shape, next_row};
use crate::query::columns::tag_of;
use crate::query::keys::KeySet;
use crate::query::path::Documents;
use crate::query::value::Value;
use lograil_kernel::classify::Backend;
use lograil_kernel::tape::{Kind, members};

/// Gives `sink` the row, the column and the value of each cell that is not NULL.
pub(super) fn visit(
    text: &str,
    backend: Backend,
    mut sink: impl FnMut(u32, usize, Value<'_>) -> Result<(), String>,
) -> Result<Shape, String> {
    let (mut documents, mut keys, mut names, mut rows) = (Documents::new(backend), KeySet::default(), Vec::new(), 0);
    // For each column: the last row that had its key. Of a key that a line repeats, the first counts.
    let mut last_rows = vec![None; MAX_COLUMNS];
    for (line, number) in text.lines().zip(1_u64..).filter(|(line, _)| !line.trim().is_empty()) {
        let object = documents.open(line).filter(|(_, object)| object.field.kind == Kind::Object);
        let (text, object) = object.ok_or_else(|| format!("line {number} is not a JSON object"))?;
        let spelled = |span| str::from_utf8(text.at(span)).unwrap_or_default();
        for field in members(object.inside).map(|member| member.field) {
            let (column, is_new) = keys.insert(text.at(field.key));
            if column >= MAX_COLUMNS {
                return Err(format!("line {number} makes it more than {MAX_COLUMNS} columns"));
            }
            names.extend(is_new.then(|| spelled(field.key).to_owned()));
            if last_rows[column].replace(rows) != Some(rows) && field.kind != Kind::Null {
                sink(rows, column, Value::unpack(tag_of(field.kind), || 0, || spelled(field.value)))?;
            }
        }
        rows = next_row(rows)?;
    }
    Ok((rows, names))
}

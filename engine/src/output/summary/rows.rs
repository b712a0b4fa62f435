//! A summary's result as JSON lines or CSV.

use crate::output::layouts::csv::{self, Controls};
use crate::record::times::timestamp;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::tape::Kind;

/// The rows of one result have the same keys.
pub(super) type Row = Vec<(&'static str, Cell)>;

#[derive(Clone)]
pub(super) enum Cell {
    Null,
    /// A number or a boolean, as JSON spells it.
    Bare(String),
    Text(String),
    List(Vec<Cell>),
    Object(Row),
}

impl Cell {
    pub(super) fn count(count: u64) -> Self {
        Self::Bare(count.to_string())
    }

    pub(super) fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Text(String::from_utf8_lossy(text.as_ref()).into_owned())
    }

    pub(super) fn time(time: Option<i64>) -> Self {
        time.map_or(Self::Null, |time| Self::Text(timestamp(time).to_string()))
    }

    fn write_json(&self, out: &mut Buffer) {
        match self {
            Self::Null => out.extend(b"null"),
            Self::Bare(spelling) => out.extend(spelling.as_bytes()),
            Self::Text(text) => write::string(out, text.as_bytes()),
            Self::List(elements) => {
                out.push(b'[');
                for (index, element) in elements.iter().enumerate() {
                    out.extend(if index > 0 { b"," } else { b"" });
                    element.write_json(out);
                }
                out.push(b']');
            }
            Self::Object(members) => write_object(out, members),
        }
    }
}

fn write_object(out: &mut Buffer, members: &Row) {
    out.push(b'{');
    for (index, (key, value)) in members.iter().enumerate() {
        out.extend(if index > 0 { b"," } else { b"" });
        write::string(out, key.as_bytes());
        out.push(b':');
        value.write_json(out);
    }
    out.push(b'}');
}

pub(super) fn write_json(out: &mut Buffer, rows: &[Row]) {
    for row in rows {
        write_object(out, row);
        out.push(b'\n');
    }
}

pub(super) fn write_csv(out: &mut Buffer, rows: &[Row], controls: Controls) {
    let header = rows.first().map(|row| row.iter().map(|&(key, _)| (key, Cell::text(key))).collect());
    for row in header.iter().chain(rows) {
        let start = out.len();
        for (_, cell) in row {
            let mut json = Buffer::default();
            match cell {
                Cell::Null => csv::cell(out, b"", Kind::Null, controls),
                Cell::Text(text) => csv::cell(out, text.as_bytes(), Kind::Text, controls),
                Cell::Bare(_) | Cell::List(_) | Cell::Object(_) => {
                    cell.write_json(&mut json);
                    csv::cell(out, &json, Kind::Object, controls);
                }
            }
        }
        csv::end_row(out, start);
    }
}

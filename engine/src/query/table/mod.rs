//! Reading a table to join: CSV as spreadsheets save it, or JSON lines.
//!
//! A query is bound to the names of a table's columns, and only then is it known which of them it uses. So the file's
//! text is kept until those are built.

mod delimited;
mod header;
mod json_lines;
mod numbers;

use super::budget::{Budget, make_room, memory_of};
use super::value::Value;
use super::vector::{Builder, Vector};
use super::views::INLINE;
use arrow_array::UInt32Array;
use delimited::Delimited;
use lograil_kernel::classify::Backend;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_COLUMNS: usize = 1024;
/// What a value takes in a vector that is being built, besides a long text: its tag, its view and its word.
pub(super) const CELL_BYTES: usize = 25;

/// Differs if a file has changed.
pub(super) type Version = [i64; 4];

pub(super) fn version(metadata: &Metadata) -> Version {
    [metadata.ino() as i64, metadata.size() as i64, metadata.ctime(), metadata.ctime_nsec()]
}

/// The text of a table.
pub(super) struct TableFile {
    pub(super) path: PathBuf,
    pub(super) version: Version,
    /// The names that the join's condition mentions, by which a header is told from a title.
    pub(super) key_names: Vec<String>,
    pub(super) names: Vec<String>,
    rows: u32,
    text: String,
    format: Format,
}

enum Format {
    JsonLines(Backend),
    Delimited(Delimited),
}

/// Whether two names differ in nothing but letter case.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// The values of one column. An empty cell takes no memory, since most keys of JSON lines may be missing from most.
pub(super) struct Column {
    /// NULL, and then the values of the rows that have one.
    values: Vector,
    /// The rows that have a value, in order. It is `None` if all do.
    filled: Option<Vec<u32>>,
}

impl Column {
    /// The values in these rows. No row gives NULL.
    pub(super) fn take(&self, rows: impl Iterator<Item = Option<u32>>) -> Vector {
        let place = |row: u32| match &self.filled {
            None => row + 1,
            Some(filled) => filled.binary_search(&row).map_or(0, |place| place as u32 + 1),
        };
        self.values.take(&UInt32Array::from_iter_values(rows.map(|row| row.map_or(0, place))), self.values.len())
    }

    pub(super) fn longest_text(&self) -> usize {
        self.values.longest_text()
    }

    pub(super) fn memory(&self) -> usize {
        self.values.memory() + self.filled.as_ref().map_or(0, memory_of)
    }
}

/// How many rows a table has, and the names of its columns.
type Shape = (u32, Vec<String>);

impl TableFile {
    /// Goes through the whole table, so this also finds any fault in its structure.
    pub(super) fn read(path: &Path, key_names: &[String], backend: Backend, budget: &Budget) -> Result<Self, String> {
        let unreadable = |error: std::io::Error| format!("cannot read {}: {error}", path.display());
        let fits = |bytes: usize| budget.check_table(bytes).map_err(|reason| format!("{}: {reason}", path.display()));
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        fits(metadata.len() as usize)?;
        // A pipe has no size to judge by, and a file may grow.
        let most = (budget.room_for_table() as u64).saturating_add(1);
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        decoder.take(most).read_to_end(&mut bytes).map_err(unreadable)?;
        fits(bytes.len())?;
        bytes.shrink_to_fit();
        let text = String::from_utf8(bytes).map_err(|_| format!("cannot read {}: it is not UTF-8", path.display()))?;
        let surveyed = if text.trim_start().starts_with('{') {
            json_lines::visit(&text, backend, |_, _, _| Ok(())).map(|shape| (Format::JsonLines(backend), shape))
        } else {
            Delimited::survey(&text, key_names).map(|(table, shape)| (Format::Delimited(table), shape))
        };
        let (format, (rows, names)) = surveyed.map_err(|reason| format!("{}: {reason}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            version: version(&metadata),
            key_names: key_names.to_vec(),
            names,
            rows,
            text,
            format,
        })
    }

    pub(super) fn memory(&self) -> usize {
        self.text.capacity()
    }

    /// A file that is read again may spell a name in another letter case than the one that the query was bound to.
    fn column_named(&self, wanted: &str) -> Option<usize> {
        let mut similar = (0..self.names.len()).filter(|&column| is_same_name(&self.names[column], wanted));
        let only_similar = similar.next().filter(|_| similar.next().is_none());
        self.names.iter().position(|name| name == wanted).or(only_similar)
    }

    /// Builds the columns with these names, and tells how many rows there are. The text counts towards `budget`
    /// until then.
    pub(super) fn into_columns(self, wanted: &[&str], budget: &Budget) -> Result<(u32, Vec<Column>), String> {
        let start = |_| {
            let mut values = Builder::with_capacity(0);
            values.push(Value::Null);
            (values, Vec::new())
        };
        let mut columns: Vec<(Builder, Vec<u32>)> = wanted.iter().map(start).collect();
        // For each column of the file: its place among the wanted ones, if it is one of them.
        let mut places = vec![None; self.names.len()];
        for (place, name) in wanted.iter().enumerate() {
            let column = self.column_named(name).filter(|&column| places[column].is_none());
            places[column.ok_or_else(|| format!("{} has no column {name}", self.path.display()))?] = Some(place);
        }
        let mut memory = self.memory();
        let keep = |row: u32, column: usize, value: Value<'_>| {
            let Some((values, filled)) = places[column].map(|place| &mut columns[place]) else { return Ok(()) };
            values.push(value);
            make_room(filled, 1);
            filled.push(row);
            memory +=
                CELL_BYTES + size_of::<u32>() + value.text().map(str::len).filter(|&len| len > INLINE).unwrap_or(0);
            budget.check_table(memory)
        };
        let visited = match &self.format {
            Format::JsonLines(backend) => json_lines::visit(&self.text, *backend, keep).map(drop),
            Format::Delimited(table) => table.visit(&self.text, |column| places[column].is_some(), keep),
        };
        visited.map_err(|reason| format!("{}: {reason}", self.path.display()))?;
        let rows = self.rows;
        drop(self.text);
        let finish = |(values, filled): (Builder, Vec<u32>)| {
            let mut values = values.finish();
            values.shrink_to_fit();
            Column { values, filled: (filled.len() < rows as usize).then_some(filled) }
        };
        Ok((rows, columns.into_iter().map(finish).collect()))
    }
}

/// The last number is left free, since a column has a NULL before its values.
fn next_row(row: u32) -> Result<u32, String> {
    Some(row + 1).filter(|&next| next < u32::MAX).ok_or_else(|| format!("it has more than {row} rows"))
}

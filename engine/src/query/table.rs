//! Reading a table to join: CSV as spreadsheets save it, or JSON lines.
//!
//! A query is bound to the names of a table's columns, and only then is it known which of them it uses. So the file's
//! text is kept until those are built.

use super::budget::{Budget, make_room, memory_of};
use super::columns::tag_of;
use super::keys::KeySet;
use super::path::Documents;
use super::value::Value;
use super::vector::{Builder, Vector};
use super::views::INLINE;
use arrow_array::UInt32Array;
use lograil_kernel::classify::Backend;
use lograil_kernel::number;
use lograil_kernel::tape::{Kind, members};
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
    text: String,
    backend: Backend,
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

/// Takes a cell that is not NULL: its row, its column's place and name, and its value.
trait CellSink: FnMut(u32, usize, &str, Value<'_>) -> Result<(), String> {}

impl<F: FnMut(u32, usize, &str, Value<'_>) -> Result<(), String>> CellSink for F {}

/// How many rows a table has, and the names of its columns.
type Shape = (u32, Vec<String>);

impl TableFile {
    pub(super) fn read(path: &Path, backend: Backend, budget: &Budget) -> Result<Self, String> {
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
        Ok(Self { path: path.to_owned(), version: version(&metadata), text, backend })
    }

    pub(super) fn memory(&self) -> usize {
        self.text.capacity()
    }

    /// Goes through the whole table, so this also finds any fault in it.
    pub(super) fn names(&self) -> Result<Vec<String>, String> {
        self.visit(|_, _, _, _| Ok(())).map(|(_, names)| names)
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
        // For each column of the file that was met: its place among the wanted ones, if it is one of them.
        let mut places = vec![None; MAX_COLUMNS];
        let mut memory = self.memory();
        let (rows, names) = self.visit(|row, column, name, value| {
            let place = places[column].get_or_insert_with(|| wanted.iter().position(|other| *other == name));
            let Some((values, filled)) = place.map(|place| &mut columns[place]) else { return Ok(()) };
            values.push(value);
            make_room(filled, 1);
            filled.push(row);
            memory +=
                CELL_BYTES + size_of::<u32>() + value.text().map(str::len).filter(|&len| len > INLINE).unwrap_or(0);
            budget.check_table(memory)
        })?;
        if let Some(missing) = wanted.iter().find(|name| !names.iter().any(|other| other == *name)) {
            return Err(format!("{} has no column {missing}", self.path.display()));
        }
        drop(self.text);
        let finish = |(values, filled): (Builder, Vec<u32>)| {
            let mut values = values.finish();
            values.shrink_to_fit();
            Column { values, filled: (filled.len() < rows as usize).then_some(filled) }
        };
        Ok((rows, columns.into_iter().map(finish).collect()))
    }

    fn visit(&self, sink: impl CellSink) -> Result<Shape, String> {
        let is_json = self.text.trim_start().starts_with('{');
        let shape = if is_json { json_lines(&self.text, self.backend, sink) } else { csv(&self.text, sink) };
        shape.map_err(|reason| format!("{}: {reason}", self.path.display()))
    }
}

/// The last number is left free, since a column has a NULL before its values.
fn next_row(row: u32) -> Result<u32, String> {
    Some(row + 1).filter(|&next| next < u32::MAX).ok_or_else(|| format!("it has more than {row} rows"))
}

fn csv(text: &str, mut sink: impl CellSink) -> Result<Shape, String> {
    let is_filled = |line: &&str| line.contains(|letter: char| !(letter.is_whitespace() || ",;|\"".contains(letter)));
    let first_line = text.split(['\n', '\r']).find(is_filled).ok_or("the file is empty")?;
    let unquoted = || first_line.split('"').step_by(2).flat_map(str::bytes);
    let stated = first_line.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let commonest = b"|\t;,".iter().copied().max_by_key(|&mark| unquoted().filter(|&byte| byte == mark).count());
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(stated.or(commonest).unwrap_or(b',')).has_headers(false).flexible(true);
    let (mut reader, mut record) = (reader.from_reader(text.as_bytes()), csv::StringRecord::new());
    let mut read_filled = |record: &mut csv::StringRecord| {
        while reader.read_record(record).unwrap_or(false) {
            if !record.as_slice().trim().is_empty() {
                return true;
            }
        }
        false
    };
    if !(0..=usize::from(stated.is_some())).all(|_| read_filled(&mut record)) {
        return Err("the file has no header".to_owned());
    }
    // For each cell of the header: the place of its name, if it has one.
    let (mut header, mut names) = (Vec::new(), Vec::<String>::new());
    for name in record.iter().map(str::trim) {
        header.push((!name.is_empty()).then_some(names.len()));
        if name.is_empty() {
            continue;
        }
        if names.len() == MAX_COLUMNS || names.iter().any(|other| other == name) {
            return Err(format!("the header has {name:?} twice, or more than {MAX_COLUMNS} columns"));
        }
        names.push(name.to_owned());
    }
    let (fewest_cells, mut rows) = (header.iter().rposition(Option::is_some).map_or(0, |last| last + 1), 0);
    while read_filled(&mut record) {
        let line = record.position().map_or(0, csv::Position::line);
        for (place, cell) in record.iter().map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let Some(&Some(column)) = header.get(place) else {
                return Err(format!(
                    "line {line} has a value in column {}, which the header, the first row, gives no name",
                    place + 1
                ));
            };
            let is_number = number::kind(cell.as_bytes()).is_some() && !cell.contains(['e', 'E']);
            sink(rows, column, &names[column], if is_number { Value::Digits(cell) } else { Value::Text(cell) })?;
        }
        if record.len() < fewest_cells {
            return Err(format!("line {line} has {} cells, and the header has {}", record.len(), header.len()));
        }
        rows = next_row(rows)?;
    }
    Ok((rows, names))
}

fn json_lines(text: &str, backend: Backend, mut sink: impl CellSink) -> Result<Shape, String> {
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
                sink(rows, column, &names[column], Value::unpack(tag_of(field.kind), || 0, || spelled(field.value)))?;
            }
        }
        rows = next_row(rows)?;
    }
    Ok((rows, names))
}

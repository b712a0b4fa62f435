//! Reading a table to join: CSV as spreadsheets save it, or JSON lines.

use super::columns::tag_of;
use super::keys::KeySet;
use super::path::Documents;
use super::value::Value;
use super::vector::{Builder, Vector};
use lograil_kernel::classify::Backend;
use lograil_kernel::number;
use lograil_kernel::tape::{Kind, members};
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_COLUMNS: usize = 1024;

/// Differs if a file has changed.
pub(super) type Version = [i64; 4];

pub(super) fn version(metadata: &Metadata) -> Version {
    [metadata.ino() as i64, metadata.size() as i64, metadata.ctime(), metadata.ctime_nsec()]
}

pub(super) struct Table {
    pub(super) path: PathBuf,
    pub(super) version: Version,
    pub(super) rows: usize,
    columns: Vec<(String, Vector)>,
}

type Columns = (usize, Vec<(String, Builder)>);

impl Table {
    pub(super) fn read(path: &Path, backend: Backend) -> Result<Self, String> {
        let mut text = String::new();
        let metadata = File::open(path).and_then(|file| {
            let metadata = file.metadata()?;
            let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            decoder.strip_bom(true).build(file).read_to_string(&mut text).map(|_| metadata)
        });
        let metadata = metadata.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let columns = if text.trim_start().starts_with('{') { json_lines(&text, backend) } else { csv(&text) };
        let (rows, columns) = columns.map_err(|reason| format!("{}: {reason}", path.display()))?;
        let columns = columns.into_iter().map(|(name, builder)| (name, builder.finish())).collect();
        Ok(Self { path: path.to_owned(), version: version(&metadata), rows, columns })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(name, _)| name.as_str())
    }

    pub(super) fn column(&self, wanted: &str) -> Option<&Vector> {
        self.columns.iter().find(|(name, _)| name == wanted).map(|(_, vector)| vector)
    }
}

fn csv(text: &str) -> Result<Columns, String> {
    let is_filled = |line: &&str| line.contains(|letter: char| !(letter.is_whitespace() || ",;|\"".contains(letter)));
    let first_line = text.split(['\n', '\r']).find(is_filled).ok_or("the file is empty")?;
    let unquoted = || first_line.split('"').step_by(2).flat_map(str::bytes);
    let stated = first_line.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let commonest = b"|\t;,".iter().copied().max_by_key(|&mark| unquoted().filter(|&byte| byte == mark).count());
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(stated.or(commonest).unwrap_or(b',')).has_headers(false).flexible(true).trim(csv::Trim::All);
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    let mut records =
        records.filter(|record| record.iter().any(|cell| !cell.is_empty())).skip(usize::from(stated.is_some()));
    let header = records.next().ok_or("the file has no header")?;
    let mut columns: Vec<(String, Builder)> = Vec::new();
    for name in header.iter().filter(|name| !name.is_empty()) {
        if columns.len() == MAX_COLUMNS || columns.iter().any(|(other, _)| other == name) {
            return Err(format!("the header has {name:?} twice, or more than {MAX_COLUMNS} columns"));
        }
        columns.push((name.to_owned(), Builder::with_capacity(0)));
    }
    let mut rows = 0;
    for record in records {
        let is_named = |place: &usize| header.get(*place).is_some_and(|name| !name.is_empty());
        let line = record.position().map_or(0, csv::Position::line);
        if let Some(place) = (0..record.len()).find(|place| !is_named(place) && !record[*place].is_empty()) {
            return Err(format!(
                "line {line} has a value in column {}, which the header, the first row, gives no name",
                place + 1
            ));
        }
        if (record.len()..header.len()).any(|place| is_named(&place)) {
            return Err(format!("line {line} has {} cells, and the header has {}", record.len(), header.len()));
        }
        for (place, (_, builder)) in (0..header.len()).filter(is_named).zip(&mut columns) {
            builder.push(match &record[place] {
                "" => Value::Null,
                cell if number::kind(cell.as_bytes()).is_some() && !cell.contains(['e', 'E']) => Value::Digits(cell),
                cell => Value::Text(cell),
            });
        }
        rows += 1;
    }
    Ok((rows, columns))
}

fn json_lines(text: &str, backend: Backend) -> Result<Columns, String> {
    let (mut documents, mut names, mut columns, mut rows) = (Documents::new(backend), KeySet::default(), Vec::new(), 0);
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let object = documents.open(line).filter(|(_, object)| object.field.kind == Kind::Object);
        let (text, object) = object.ok_or_else(|| format!("line {number} is not a JSON object"))?;
        let spelled = |span| str::from_utf8(text.at(span)).unwrap_or_default();
        for field in members(object.inside).map(|member| member.field) {
            let (place, is_new) = names.insert(text.at(field.key));
            if place >= MAX_COLUMNS {
                return Err(format!("line {number} makes it more than {MAX_COLUMNS} columns"));
            }
            columns.extend(is_new.then(|| (spelled(field.key).to_owned(), Builder::with_capacity(0))));
            let builder: &mut Builder = &mut columns[place].1;
            builder.pad_to(rows);
            if builder.len() == rows {
                builder.push(Value::unpack(tag_of(field.kind), || 0, || spelled(field.value)));
            }
        }
        rows += 1;
    }
    columns.iter_mut().for_each(|(_, builder)| builder.pad_to(rows));
    Ok((rows, columns))
}

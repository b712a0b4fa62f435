//! Finding the header and the delimiter of a CSV file, which may start with a title.
//!
//! By its shape alone, `Costs, March` can't be told from a header of two columns. So the header is the row that has a
//! name which the join mentions. If no row has one, it is the first row.

use super::is_same_name;
use csv::StringRecord;
use std::cmp::Reverse;

/// The header is among this many rows at the start of the file, not counting blank ones.
const SAMPLED_ROWS: usize = 64;
/// Of delimiters that serve equally well, the last is taken.
const DELIMITERS: &[u8] = b"|\t;,";

/// The rows of a text, without the blank ones.
pub(super) struct Rows<'a> {
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, delimiter: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        Self { reader: builder.from_reader(text.as_bytes()), record: StringRecord::new() }
    }

    /// The next row, and the offset at which the reader started on it.
    pub(super) fn next_row(&mut self) -> Option<(usize, &StringRecord)> {
        while self.reader.read_record(&mut self.record).unwrap_or(false) {
            if !self.record.as_slice().trim().is_empty() {
                return Some((self.record.position().map_or(0, csv::Position::byte) as usize, &self.record));
            }
        }
        None
    }
}

/// The places and the trimmed texts of the cells that are not empty.
pub(super) fn filled_cells(record: &StringRecord) -> impl Iterator<Item = (usize, &str)> {
    record.iter().map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty())
}

/// A row that is the header, or may be.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) delimiter: u8,
    /// Where the row is in the text.
    pub(super) offset: usize,
    /// Whether it has a name that the join mentions.
    pub(super) names_key: bool,
    /// The number of cells up to the last one that is filled.
    pub(super) width: usize,
    /// The number of cells, with the empty ones.
    cells: usize,
}

impl Header {
    pub(super) fn find(text: &str, key_names: &[String]) -> Result<Self, String> {
        let is_padding = |letter: char| letter.is_whitespace() || ",;|\"".contains(letter);
        let mut lines = text.split(['\n', '\r']);
        let first_line = lines.find(|line| !line.chars().all(is_padding)).ok_or("the file is empty")?;
        let stated = first_line.strip_prefix("sep=").and_then(|rest| rest.as_bytes().get(..1));
        let samples: Vec<Vec<Self>> =
            stated.unwrap_or(DELIMITERS).iter().map(|&delimiter| Self::sample(text, delimiter, key_names)).collect();
        let samples = samples.iter().filter_map(|rows| rows.get(usize::from(stated.is_some())..));

        let with_rows_below = samples.clone().flat_map(|rows| (0..rows.len()).map(|at| (rows[at], &rows[at + 1..])));
        // A title may have the name too, but then it stands alone or does not fit the rows below it.
        let named = with_rows_below.filter(|(row, _)| row.names_key).max_by_key(|(row, below)| {
            let fits = below.iter().all(|other| (other.width..=other.cells).contains(&row.width));
            (row.width > 1, fits, Reverse(row.offset), row.cells)
        });
        let first = || samples.filter_map(|rows| rows.first().copied()).max_by_key(|row| row.cells);
        named.map(|(row, _)| row).or_else(first).ok_or_else(|| "the file has no header".to_owned())
    }

    /// The first rows, as they are with this delimiter.
    fn sample(text: &str, delimiter: u8, key_names: &[String]) -> Vec<Self> {
        let (mut rows, mut sample) = (Rows::new(text, delimiter), Vec::new());
        while sample.len() < SAMPLED_ROWS
            && let Some((offset, record)) = rows.next_row()
        {
            // A row of nothing but delimiters is blank, though it looks filled to a reader that expects another one.
            if record.as_slice().bytes().all(|byte| byte == b' ' || DELIMITERS.contains(&byte)) {
                continue;
            }
            let names_key = filled_cells(record).any(|(_, cell)| key_names.iter().any(|key| is_same_name(key, cell)));
            let width = filled_cells(record).last().map_or(0, |(place, _)| place + 1);
            sample.push(Self { delimiter, offset, names_key, width, cells: record.len() });
        }
        sample
    }
}

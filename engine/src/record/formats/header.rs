//! Recognising the lines that name a source's columns.

use super::columns::{Columns, RowWidth};
use crate::config::Format;
use lograil_kernel::keys::KeyTable;
use lograil_kernel::level::Level;
use lograil_kernel::number;
use lograil_kernel::parse::rows;
use lograil_kernel::tape::Role;
use lograil_kernel::time;
use std::path::Path;

/// How many lines may stand above a header, as a title does.
const MOST_TITLE_LINES: usize = 10;
const LONGEST_NAME: usize = 100;

/// What a source's first lines are.
pub(crate) enum Opening {
    /// They are records.
    Plain,
    /// The next line will tell.
    Undecided,
    /// This many of them end with the header of CSV or TSV.
    Header { lines: usize, columns: Columns },
    /// They are the directives of a W3C log, of which more may come later.
    Directives,
}

/// `text` has the whole lines that a source starts with.
pub(crate) fn opening(text: &str, format: Format, path: Option<&Path>, keys: &KeyTable) -> Opening {
    let is_filled = |(_, line): &(usize, &str)| !line.trim().is_empty();
    let lines: Vec<(usize, &str)> = text.lines().enumerate().filter(is_filled).take(MOST_TITLE_LINES + 2).collect();
    let Some(&(number, first)) = lines.first() else { return Opening::Undecided };
    let name = path.and_then(Path::file_name).unwrap_or_default().to_string_lossy().to_lowercase();
    // A rotated file has more after its ending, as in `a.csv.1.gz` or `a.csv-20260102`.
    let is_named_table = name
        .split('.')
        .skip(1)
        .any(|ending| matches!(ending.trim_end_matches(|letter: char| !letter.is_alphabetic()), "csv" | "tsv"));
    match format {
        Format::W3c => Opening::Directives,
        Format::Csv | Format::Tsv => below_title(&lines, format).unwrap_or_else(|| {
            // With no header, each cell is named by its place.
            Opening::Header { lines: 0, columns: Columns { names: Vec::new(), ..split(first, format) } }
        }),
        Format::Auto if is_directive(first.as_bytes()) => Opening::Directives,
        Format::Auto if is_named_table => below_title(&lines, format).unwrap_or(Opening::Plain),
        Format::Auto => unexpected_header(number, first, lines.get(1).map(|(_, next)| *next), keys),
        _ => Opening::Plain,
    }
}

/// Whether `text` starts with a row under `columns`, and not with a header of its own.
pub(crate) fn starts_with_row(text: &str, columns: &Columns) -> bool {
    let cells: Vec<&[u8]> =
        rows::cells(text.lines().next().unwrap_or_default().as_bytes(), columns.delimiter).collect();
    let is_name =
        |cell: &&[u8]| columns.names.iter().any(|name| !name.is_empty() && name.as_bytes() == cell.trim_ascii());
    cells.len() == columns.names.len() && !cells.iter().any(is_name)
}

/// A line as a header, with the delimiter that gives it the most cells.
fn split(line: &str, format: Format) -> Columns {
    let delimiters: &[u8] = if format == Format::Tsv { b"\t" } else { b"|;\t," };
    let delimiter = *delimiters.iter().max_by_key(|&&delimiter| width(line, delimiter)).unwrap_or(&b',');
    let names = rows::cells(line.as_bytes(), delimiter).map(|cell| String::from_utf8_lossy(cell).trim().to_owned());
    let (names, has_repeated_name) = with_distinct_names(names);
    Columns {
        format: if delimiter == b'\t' { Format::Tsv } else { Format::Csv },
        delimiter,
        names,
        has_repeated_name,
        row_width: if format == Format::Auto { RowWidth::AtLeastTheHeaders } else { RowWidth::Any },
        is_in_utc: false,
    }
}

/// A name that comes again is left out, so that its column is named by its place and hides no other. Also tells whether
/// any was.
fn with_distinct_names(names: impl Iterator<Item = String>) -> (Vec<String>, bool) {
    let (mut names, mut seen, mut has_repeat) = (Vec::from_iter(names), std::collections::HashSet::new(), false);
    for name in names.iter_mut().filter(|name| !name.is_empty() && !seen.insert(name.to_string())) {
        name.clear();
        has_repeat = true;
    }
    (names, has_repeat)
}

fn width(line: &str, delimiter: u8) -> usize {
    rows::cells(line.as_bytes(), delimiter).count()
}

fn could_be_name(cell: &str) -> bool {
    let is_shouted_level = Level::parse(cell.as_bytes()).is_some() && !cell.contains(char::is_lowercase);
    cell.len() <= LONGEST_NAME
        && !cell.starts_with(|first: char| first.is_ascii_digit() || "-+{[<".contains(first))
        && !cell.contains(['=', '"'])
        && !is_shouted_level
}

/// Finds the header of what is known to be a table. A title has fewer cells than the lines below it.
fn below_title(lines: &[(usize, &str)], format: Format) -> Option<Opening> {
    let split_lines: Vec<Columns> = lines.iter().map(|(_, line)| split(line, format)).collect();
    let filled = |columns: &Columns| columns.names.iter().filter(|name| !name.is_empty()).count();
    let is_title = |index: &usize| {
        let (line, below) = (&split_lines[*index], &split_lines[index + 1..]);
        let is_wider = |other: &&Columns| filled(other) > filled(line);
        let could_be_header = |other: &Columns| other.names.iter().all(|name| could_be_name(name));
        below.iter().filter(is_wider).any(|other| filled(line) <= 1 || (filled(line) == 2 && could_be_header(other)))
    };
    let index = (0..lines.len()).find(|index| !is_title(index))?;
    let columns = split_lines[index].clone();
    if filled(&columns) <= 1 && index + 1 == lines.len() {
        return Some(Opening::Undecided);
    }
    let is_header =
        columns.names.iter().all(|name| could_be_name(name)) && (filled(&columns) > 1 || format != Format::Auto);
    is_header.then_some(Opening::Header { lines: lines[index].0 + 1, columns })
}

/// A log's first line is a header only if it is a list of short names, and either has a well-known one or stands over a
/// row that fits it. Taking a record for a header would hide that record.
fn unexpected_header(number: usize, first: &str, next: Option<&str>, keys: &KeyTable) -> Opening {
    if first.starts_with('{') {
        return Opening::Plain;
    }
    let columns = split(first, Format::Auto);
    let is_short_name = |name: &String| {
        could_be_name(name)
            && !name.starts_with('/')
            && (1..=4).contains(&name.split_whitespace().count())
            && name.chars().all(|letter| letter.is_alphanumeric() || " _-.@#%/()".contains(letter))
    };
    if columns.names.len() < 2
        || !columns.names.iter().all(|name| is_short_name(name) || (name.is_empty() && columns.has_repeated_name))
    {
        return Opening::Plain;
    }
    let has_role = |role| columns.names.iter().any(|name| name.len() > 1 && keys.may_lead_to(role, name));
    let is_spaced = rows::cells(first.as_bytes(), columns.delimiter).any(|cell| cell.starts_with(b" "));
    let is_well_known = has_role(Role::Time) || (has_role(Role::Level) && has_role(Role::Message));
    let is_header = match next {
        // A sentence has a space after each comma, so then the row must bear the header out.
        _ if is_well_known && !is_spaced => true,
        None => return Opening::Undecided,
        Some(row) => {
            let mut cells = rows::cells(row.as_bytes(), columns.delimiter);
            let has_value =
                cells.any(|cell| number::kind(cell.trim_ascii()).is_some() || time::whole(cell.trim_ascii()).is_some());
            let mut cells = rows::cells(row.as_bytes(), columns.delimiter).zip(&columns.names);
            let has_repeat = cells.any(|(cell, name)| cell.trim_ascii() == name.as_bytes());
            has_value
                && !has_repeat
                && Level::parse(columns.names[0].as_bytes()).is_none()
                && width(row, columns.delimiter) == columns.names.len()
                && (is_well_known || !is_spaced)
        }
    };
    if is_header { Opening::Header { lines: number + 1, columns } } else { Opening::Plain }
}

/// Whether a line is one of the directives of a W3C log, or of Zeek's, which is much like it.
pub(crate) fn is_directive(line: &[u8]) -> bool {
    const STARTS: [&str; 19] = [
        "Fields:",
        "Version:",
        "Software:",
        "Date:",
        "Start-Date:",
        "End-Date:",
        "Remark:",
        "Log-type:",
        "GMT-Offset:",
        "Time Format:",
        "separator ",
        "set_separator\t",
        "empty_field\t",
        "unset_field\t",
        "path\t",
        "open\t",
        "close\t",
        "fields\t",
        "types\t",
    ];
    line.strip_prefix(b"#").is_some_and(|rest| STARTS.iter().any(|start| rest.starts_with(start.as_bytes())))
}

/// The columns that a directive names, if it is the one that does.
pub(crate) fn named_columns(directive: &[u8]) -> Option<Columns> {
    let list = directive.strip_prefix(b"#Fields:").or(directive.strip_prefix(b"#fields\t"))?;
    let list = String::from_utf8_lossy(list.trim_ascii());
    // Exchange has commas between its columns.
    let delimiter = [b'\t', b' ', b','].into_iter().find(|&mark| list.contains(char::from(mark))).unwrap_or(b' ');
    let names = list.split(char::from(delimiter)).filter(|name| !name.is_empty()).map(str::to_owned);
    let (names, has_repeated_name) = with_distinct_names(names);
    Some(Columns {
        format: Format::W3c,
        delimiter,
        names,
        has_repeated_name,
        row_width: RowWidth::AtLeastTheHeaders,
        is_in_utc: true,
    })
}

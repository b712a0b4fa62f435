//! What a source's first lines settle for all of it: its header, and whether it has a byte order mark or is an array.

use crate::record::chunk::BOM;
use crate::record::dialect::Dialect;
use crate::record::formats::header::{self, Opening};
use crate::record::learned::{AnnexId, Header};
use crate::record::origin::Origin;
use lograil_kernel::json::documents::{self, Next};

/// A header must end within this many bytes of its source's start.
pub(crate) const LONGEST_OPENING: usize = 64 << 10;

/// Takes some whole `lines` that start at `offset` of a source whose header is not settled yet.
#[cold]
pub(crate) fn offer(dialect: &Dialect, origin: &Origin, offset: u64, lines: &[u8]) {
    let mut start = origin.learned_so_far().map(|learned| learned.first_lines.clone()).unwrap_or_default();
    let Some(unknown) = (start.len() as u64).checked_sub(offset).and_then(|known| lines.get(known as usize..)) else {
        return;
    };
    let room = LONGEST_OPENING.saturating_sub(start.len());
    let is_all = unknown.len() <= room;
    let fitting = memchr::memrchr(b'\n', &unknown[..unknown.len().min(room)]).map_or(0, |newline| newline + 1);
    start.extend_from_slice(&unknown[..fitting]);
    if start.starts_with(BOM) {
        origin.has_bom.raise();
    }
    let (text, ..) = dialect.line_encoding().unwrap_or(encoding_rs::UTF_8).decode(&start);
    if let Some(inside) = text.trim_ascii_start().strip_prefix('[')
        && matches!(documents::next(inside.trim_ascii_start().as_bytes()), Next::Object(0) | Next::End if !inside.starts_with(']'))
    {
        origin.is_array.raise();
    }
    let inherited = origin.learned_so_far().and_then(|learned| learned.inherited.clone());
    if let Some((line, columns)) = inherited.filter(|(_, columns)| header::starts_with_row(&text, columns)) {
        let (delimiter, columns) = (columns.delimiter, origin.learned().columns(columns).unwrap_or(AnnexId::NONE));
        return origin.settle_header(Some(Header::Row { len: 0, line, delimiter, columns }));
    }
    let header = match header::opening(&text, dialect.formats.named, origin.path(), &dialect.keys) {
        Opening::Undecided if is_all => return origin.learned().first_lines = start,
        Opening::Undecided | Opening::Plain => None,
        Opening::Directives => Some(Header::Directives),
        Opening::Header { lines: count, columns } => Some(Header::Row {
            len: start.split_inclusive(|&byte| byte == b'\n').take(count).map(|line| line.len() as u64).sum(),
            line: text.lines().take(count).last().unwrap_or_default().as_bytes().into(),
            delimiter: columns.delimiter,
            columns: origin.learned().columns(columns).unwrap_or(AnnexId::NONE),
        }),
    };
    origin.settle_header(header);
    if let Some(mut learned) = origin.learned_so_far() {
        learned.first_lines = Vec::new();
    }
}

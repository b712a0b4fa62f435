//! Giving each row of a source that has a header its columns, and joining the lines of a cell in quotes.

use super::open_record::{OpenRecord, Take};
use super::plan::{Occasion, PART_TIMEOUT};
use crate::record::chunk::{BOM, Chunk, Record};
use crate::record::formats::header::is_directive;
use crate::record::learned::Header;
use lograil_kernel::parse::rows::Quoting;

/// A quote that is never closed joins no more lines than this.
const MAX_LINES: u32 = 2000;

/// `open` has the row whose last line has ended inside quotes, if there is one.
pub(super) fn push(
    occasion: &Occasion<'_>,
    header: &Header,
    open: &mut OpenRecord,
    chunk: &mut Chunk,
    mut line: Record,
    take: &mut impl Take,
) {
    let (offset, max_record) = (line.id.start.offset, occasion.plan.max_record);
    let is_full = open.pieces >= MAX_LINES || !open.has_room_for(line.text.len(), max_record);
    if open.is_open() && is_full {
        open.hand_over(chunk, take);
    }
    let text = chunk.text.at(line.text);
    match *header {
        Header::Directives if is_directive(text) => {
            occasion.origin.learned().directive(offset, text);
            line.is_markup = true;
        }
        Header::Directives => line.annex = occasion.origin.learned().columns_at(offset),
        Header::Row { len, line: ref names, delimiter, columns } => {
            let before = if open.is_open() { Quoting::Open } else { Quoting::Closed };
            let is_header = offset < len || text.strip_prefix(BOM).unwrap_or(text) == &**names;
            // A spreadsheet saves an empty row as its delimiters.
            line.is_markup = before == Quoting::Closed && (is_header || text.iter().all(|&byte| byte == delimiter));
            line.annex = columns;
            let after = if line.is_markup { Quoting::Closed } else { before.after(text, delimiter) };
            if before == Quoting::Open || after == Quoting::Open {
                open.add_line(text, line, &[line.id.start], max_record, occasion.now + PART_TIMEOUT);
                if after == Quoting::Closed {
                    open.hand_over(chunk, take);
                }
                return;
            }
        }
    }
    take(chunk, line, &[line.id.start]);
}

//! Giving each row of a source that has a header its columns, and joining the lines of a cell in quotes.

use super::open_record::{OpenRecord, Take};
use super::plan::{Occasion, PART_TIMEOUT};
use crate::record::chunk::{BOM, Chunk, Record};
use crate::record::formats::header::is_directive;
use crate::record::learned::Header;
use lograil_kernel::ledger::Position;
use lograil_kernel::parse::rows::Quoting;

/// A cell has no more lines than this.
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
    match *header {
        Header::Directives if is_directive(chunk.text.at(line.text)) => {
            occasion.origin.learned().directive(offset, chunk.text.at(line.text));
            line.is_markup = true;
        }
        Header::Directives => line.annex = occasion.origin.learned().columns_at(offset),
        Header::Row { len, line: ref names, delimiter, columns } => {
            let mut continued = open.is_open().then(|| Quoting::Open.after(chunk.text.at(line.text), delimiter));
            if continued.take_if(|quoting| is_full || *quoting == Quoting::Mistaken).is_some() {
                give_up(open, chunk, take);
            }
            let text = chunk.text.at(line.text);
            let is_header = offset < len || text.strip_prefix(BOM).unwrap_or(text) == &**names;
            // A spreadsheet saves an empty row as its delimiters.
            line.is_markup = continued.is_none() && (is_header || text.iter().all(|&byte| byte == delimiter));
            if !line.is_markup {
                line.annex = columns;
                let quoting = continued.unwrap_or_else(|| Quoting::Closed.after(text, delimiter));
                if continued.is_some() || quoting == Quoting::Open {
                    open.add_line(text, line, &[line.id.start], max_record, occasion.now + PART_TIMEOUT);
                    if quoting == Quoting::Closed {
                        open.hand_over(chunk, take);
                    }
                    return;
                }
            }
        }
    }
    take(chunk, line, &[line.id.start]);
}

/// The quote that an open row has ended in was only text, so each of its lines is a row of its own.
pub(super) fn give_up(open: &mut OpenRecord, chunk: &mut Chunk, take: &mut impl Take) {
    open.hand_over(chunk, &mut |chunk: &mut Chunk, joined: Record, holds: &[Position]| {
        let mut start = 0;
        while start <= joined.text.len() {
            let len = chunk.text.len_before(joined.text.part(start..joined.text.len()), b"\n");
            let mut row = Record { text: joined.text.part(start..start + len), ..joined };
            row.id.start.offset += start as u64;
            take(chunk, row, holds);
            start += len + 1;
        }
    });
}

//! Making a record of each object, where JSON does not have one on each line.

use super::open_record::{OpenRecord, Take};
use super::plan::{Occasion, PART_TIMEOUT};
use crate::record::chunk::{Chunk, Record};
use lograil_kernel::buffer::Span;
use lograil_kernel::json::documents::{self, Nesting, Next};
use lograil_kernel::ledger::Position;

/// An indented object that is being joined.
#[derive(Clone, Default)]
pub(super) struct Document {
    pub(super) record: OpenRecord,
    nesting: Nesting,
    /// That of the line which opened it.
    indentation: usize,
}

/// What a line is, if no document is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// It is a record as it stands.
    Ordinary,
    /// It has only the brackets and commas of an array.
    Punctuation,
    /// It has several objects, one with punctuation around it, or the start of an indented one.
    Objects,
}

pub(super) fn indentation(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

#[inline]
pub(super) fn shape(line: &[u8]) -> Shape {
    let start = match documents::next(line) {
        Next::Object(start) => start,
        Next::End if !line.trim_ascii().is_empty() => return Shape::Punctuation,
        Next::End | Next::Other => return Shape::Ordinary,
    };
    if start == 0 && memchr::memchr(b'}', line) == Some(line.len() - 1) {
        return Shape::Ordinary;
    }
    let (mut rest, mut count) = (&line[start..], 0);
    let has_more = loop {
        let mut nesting = Nesting::default();
        let Some(len) = nesting.advance(rest) else { break count > 0 || opens_document(line, nesting) };
        match documents::next(&rest[len..]) {
            _ if rest.get(len) == Some(&0) => break true,
            Next::End => break len < line.trim_ascii().len(),
            Next::Object(gap) => (rest, count) = (&rest[len + gap..], count + 1),
            Next::Other => break false,
        }
    };
    if has_more { Shape::Objects } else { Shape::Ordinary }
}

/// Whether an object is a record of its own if this comes after it on its line.
fn may_follow_object(text: &[u8]) -> bool {
    text.first() == Some(&0) || documents::next(text) != Next::Other
}

/// A line that only breaks off is a torn record. The start of an indented object ends with a bracket.
fn opens_document(line: &[u8], nesting: Nesting) -> bool {
    !nesting.is_in_string() && matches!(line.trim_ascii_end().last(), Some(b'{' | b'['))
}

impl Document {
    /// Takes the objects of `line` from the start of `rest` on. The last may be left open.
    pub(super) fn split(
        &mut self,
        occasion: &Occasion<'_>,
        chunk: &mut Chunk,
        line: Record,
        mut rest: Span,
        take: &mut impl Take,
    ) {
        let line_indentation = indentation(chunk.text.at(line.text));
        while let Next::Object(start) = documents::next(chunk.text.at(rest)) {
            rest.start += start as u32;
            let mut nesting = Nesting::default();
            let len = nesting.advance(chunk.text.at(rest));
            let len = len.filter(|&len| may_follow_object(&chunk.text.at(rest)[len..]));
            // Each object is told from the others by its own offset. Only the last can have lost its end.
            let mut object = Record {
                text: rest.part(0..len.unwrap_or(rest.len())),
                truncated: line.truncated && len.is_none(),
                ..line
            };
            object.id.start.offset += u64::from(rest.start - line.text.start);
            rest.start = object.text.end;
            let text = chunk.text.at(object.text);
            if len.is_none() && nesting.is_open() && opens_document(text, nesting) {
                (self.nesting, self.indentation) = (nesting, line_indentation);
                let due = occasion.now + PART_TIMEOUT;
                return self.record.add(text, object, &[object.id.start], occasion.plan.max_record, due);
            }
            take(chunk, object, &[object.id.start]);
        }
        // After a NUL there may be anything, such as the remains of a torn object.
        if documents::next(chunk.text.at(rest)) == Next::Other {
            rest.start += chunk.text.at(rest).iter().take_while(|&&byte| byte == 0).count() as u32;
            let mut remains = Record { text: rest, ..line };
            remains.id.start.offset += u64::from(rest.start - line.text.start);
            take(chunk, remains, &[remains.id.start]);
        }
    }

    /// Whether a line looks like the next of the open object. A brace that never closes must not swallow a log.
    pub(super) fn is_continued_by(&self, line: &[u8], max_record: usize) -> bool {
        let first = line.trim_ascii_start().first();
        let fits = match self.record.bytes.last() {
            Some(b'{') => matches!(first, Some(b'"' | b'}')),
            _ => indentation(line) > self.indentation || matches!(first, None | Some(b'"' | b'}' | b']')),
        };
        fits && !self.nesting.is_in_string() && self.record.has_room_for(line.len(), max_record)
    }

    /// Whether this line would close the open object.
    pub(super) fn is_ended_by(&self, line: &[u8]) -> bool {
        self.record.is_open() && { self.nesting }.advance(line).is_some()
    }

    /// Adds a line that continues the open object.
    pub(super) fn push(
        &mut self,
        occasion: &Occasion<'_>,
        chunk: &mut Chunk,
        line: Record,
        holds: &[Position],
        take: &mut impl Take,
    ) {
        let text = chunk.text.at(line.text);
        let end = self.nesting.advance(text);
        let len = end.filter(|&end| may_follow_object(&text[end..])).unwrap_or(text.len());
        self.record.add_line(&text[..len], line, holds, occasion.plan.max_record, occasion.now + PART_TIMEOUT);
        if end.is_some() {
            self.record.hand_over(chunk, take);
            self.split(occasion, chunk, line, line.text.part(len..line.text.len()), take);
        }
    }
}

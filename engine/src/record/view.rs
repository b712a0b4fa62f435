//! A parsed record as an output sees it, and the way in which a query hands its rows on.

use super::chunk::Record;
use super::origin::Origin;
use super::parser::{Depth, Parsed, Parser};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::tape::{self, Kind, Member, Row};
use std::sync::Arc;

pub(crate) struct View<'a> {
    pub(crate) row: Row<'a>,
    pub(crate) record: &'a Record,
    pub(crate) parsed: Parsed,
    /// The value of each extracted column, if its pattern matched.
    pub(crate) cells: &'a [Option<(Span, Kind)>],
}

impl View<'_> {
    #[inline(always)]
    pub(crate) fn is_blank(&self) -> bool {
        !self.parsed.is_as_scanned && self.record.is_blank(self.row.text)
    }

    /// The field with this key, or else the one that its dots lead to.
    pub(crate) fn field(&self, path: &str) -> Option<Member<'_>> {
        let Row { text, fields, .. } = self.row;
        let nested = || {
            let (first, rest) = path.split_once('.')?;
            let outermost = tape::member(text, fields, first.as_bytes())?;
            rest.split('.').try_fold(outermost, |outer, key| tape::member(text, outer.inside, key.as_bytes()))
        };
        tape::member(text, fields, path.as_bytes()).or_else(nested)
    }

    /// A string as it is, and any other value as JSON, which is made in `scratch`. A null has no text.
    pub(crate) fn text_of<'t>(&'t self, member: Member<'_>, scratch: &'t mut Buffer) -> Option<&'t [u8]> {
        match member.field.kind {
            Kind::Null => None,
            Kind::Text => Some(self.row.text.at(member.field.value)),
            _ => {
                scratch.clear();
                lograil_kernel::json::write::value(scratch, self.row.text, member);
                Some(scratch)
            }
        }
    }

    /// `key` is one of those that [`Parsed::has_reserved_key`] stands for.
    #[inline]
    pub(crate) fn has_reserved_key(&self, key: &[u8]) -> bool {
        self.parsed.has_reserved_key && tape::member(self.row.text, self.row.fields, key).is_some()
    }
}

/// Takes the rows that a query makes, as records. A query knows no more of an output than this.
pub(crate) trait RecordSink {
    /// How much of each record must have been parsed.
    fn depth(&self) -> Depth;

    /// Whether the output has columns that are yet to be chosen from its first records.
    fn awaits_columns(&self) -> bool;

    /// Offers the keys of those first records, in order and with repeats.
    fn decide_columns(&self, keys: Vec<String>);

    /// Takes `record`, which is the last that `parser` has parsed.
    fn write(&mut self, origin: &Arc<Origin>, parser: &Parser, text: &Buffer, record: &Record, parsed: Parsed);

    /// Whether it holds enough for one request. It still takes more.
    fn is_full(&self) -> bool;

    fn counts(&self) -> RecordCounts;
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RecordCounts {
    pub(crate) written: usize,
    /// These are the records that the output has no row for, such as blank lines.
    pub(crate) skipped: usize,
}

/// How many records an output's columns are chosen from.
pub(crate) const RECORDS_FOR_COLUMNS: usize = 100;

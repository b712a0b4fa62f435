//! Taking a finished request apart, when its records have to go their own ways.

use super::verdict::Reason;
use crate::record::parser::Parser;
use crate::state::rejected::KeptRequest;
use lograil_kernel::buffer::{Buffer, Span};
use std::io;

/// The writer uses it to halve a request that was refused, to retry some of its records, and to keep and replay the
/// rejected ones. The bodies that it gets are ones that its own kind has made, before compression.
pub(crate) trait Splitter: Sync {
    /// Finds the first `count` records of a body, in the order in which a reply would number them.
    fn find(&self, body: &[u8], count: usize) -> Vec<FoundRecord>;

    /// Makes a body of some records of `body`. One that comes with a reason has clashed with the destination's
    /// fields, and is to go in a shape that can't.
    fn join(&self, body: &[u8], records: &[(FoundRecord, Option<&Reason>)]) -> Buffer;

    /// One record, with all that it takes to send it again as it went.
    fn keep(&self, body: &[u8], record: FoundRecord) -> io::Result<KeptRequest>;

    /// Appends a kept record to a body, and tells whether that could be done. It can't if the record was kept for
    /// another kind of output. `parser` reads JSON.
    fn restore(&self, kept: &KeptRequest, parser: &mut Parser, body: &mut Buffer) -> bool;

    /// How to divide a body of restored records into requests. With none, it goes whole.
    fn divide_restored(&self, body: &[u8]) -> Vec<Vec<usize>>;
}

/// Where one record is in a body.
#[derive(Clone, Copy)]
pub(crate) struct FoundRecord {
    own: Span,
    /// What it shares with its neighbours, such as a resource or labels, or needs besides, such as a bulk action.
    context: [Span; 4],
}

impl FoundRecord {
    /// `own` and `context` are slices of `body`. `context` has at most four.
    pub(crate) fn new(body: &[u8], own: &[u8], context: &[&[u8]]) -> Self {
        let span = |slice: &[u8]| {
            let Some(first) = slice.first() else { return Span::default() };
            let start = body.element_offset(first).expect("a record is a part of its body");
            Span::new(start, start + slice.len())
        };
        let context = std::array::from_fn(|index| context.get(index).map_or(Span::default(), |slice| span(slice)));
        Self { own: span(own), context }
    }

    pub(crate) fn own(self, body: &[u8]) -> &[u8] {
        &body[self.own.range()]
    }

    pub(crate) fn context(self, body: &[u8]) -> [&[u8]; 4] {
        self.context.map(|span| &body[span.range()])
    }
}

/// The text of a line of JSON in a body, for keeping.
pub(crate) fn json_text(line: &[u8]) -> String {
    String::from_utf8_lossy(line.trim_ascii_end()).into_owned()
}

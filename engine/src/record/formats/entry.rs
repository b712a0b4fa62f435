//! The format seam: all that the engine knows of one way to write a record.
//!
//! A format is one [`FormatEntry`]. The parser takes any prefix off a line, and tries on the rest the entries that
//! `--format` allows, in order. A line that none takes is plain text. Entries run on the scanners, for each record, so
//! they keep no state, do no I/O and don't allocate. Their input is not trusted, and none may panic on it.
//!
//! A value must be text of its line, apart from the escapes that [`markers_of_rewriting`](super::markers_of_rewriting)
//! lists. A query that compares a field with a literal rules lines out by searching for that literal.

use crate::config::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::Scanner;
use lograil_kernel::parse::Certainty;
use lograil_kernel::tape::Field;

pub(crate) struct FormatEntry {
    pub(crate) format: Format,
    /// No other line is given to `parse`. That spares most lines most of the calls.
    pub(crate) first_bytes: FirstBytes,
    /// Fills the tape, which is empty, if the line is of this format. After `None` the tape may hold anything.
    pub(crate) parse: fn(Candidate<'_>) -> Option<Taken>,
}

/// The bytes that a line may start with.
pub(crate) struct FirstBytes([bool; 256]);

impl FirstBytes {
    pub(crate) const ANY: Self = Self([true; 256]);

    pub(crate) const fn of(mut bytes: &[u8]) -> Self {
        let mut table = [false; 256];
        while let [byte, rest @ ..] = bytes {
            (table[*byte as usize], bytes) = (true, rest);
        }
        Self(table)
    }

    #[inline]
    pub(crate) fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }
}

/// A line that may be of the format, and what a parser works with.
pub(crate) struct Candidate<'a> {
    /// The chunk. The tape's spans point into it, so a key or value that is not in the line is appended to it.
    pub(crate) text: &'a mut Buffer,
    /// Where the line is in `text`. It is valid UTF-8, and each span on the tape must be too.
    pub(crate) line: Span,
    pub(crate) tape: &'a mut Vec<Field>,
    pub(crate) certainty: Certainty,
    pub(crate) json: &'a mut Scanner,
}

/// What a format has made of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Taken {
    /// The fields say all that the line does.
    Fields(Fit),
    /// They do so too, but with no message among them the line is better read as it was written.
    Pairs(Fit),
    /// The line is a sentence of a fixed layout, and stays the record's message. Pairs may follow in this rest of it.
    Text(Span),
}

/// How well a line keeps to its format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Exact,
    /// A value may hold text that was not taken apart.
    Loose,
    /// The same, and the line has lost its end.
    Cut,
}

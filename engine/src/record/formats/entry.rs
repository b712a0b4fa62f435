//! The format seam: all that the engine knows of one way to write a record.
//!
//! A format is one [`FormatEntry`]. The parser tries the entries that `--format` allows on each record, in order, and
//! a record that none takes is plain text. Entries run on the scanners, for each record, so they keep no state, do no
//! I/O and don't allocate. Their input is not trusted, and none may panic on it.

use crate::config::Format;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::Scanner;
use lograil_kernel::level::Level;
use lograil_kernel::parse::Certainty;
use lograil_kernel::shape::Keys;
use lograil_kernel::tape::Field;

pub(crate) struct FormatEntry {
    pub(crate) format: Format,
    /// Replaces the tape with the record's fields, and tells whether the record is of this format.
    /// After `false` the tape may hold anything.
    pub(crate) parse: fn(Candidate<'_>) -> bool,
    /// Only a format whose first lines name its columns has this.
    pub(crate) header: Option<FindHeader>,
    /// The keys of its time, level and message.
    pub(crate) keys: Keys,
    /// Finds the level of a record that has none under those keys.
    pub(crate) other_level: fn(&Buffer, &[Field]) -> Option<Level>,
    /// Whether a line may be of this format, with a time that is not simply the stamp at its start. `--since` passes
    /// over the other lines by that stamp alone. `true` is always safe.
    pub(crate) may_hide_time: fn(&[u8], Certainty) -> bool,
    pub(crate) values: Values,
    /// Whether a part of a record may be text that the parser does not take apart, as a syslog message is. A key that a
    /// query removes is then looked for in that text too. `true` is always safe.
    pub(crate) has_free_text: bool,
}

/// Finds the header among the whole lines that a source starts with.
pub(crate) type FindHeader = fn(&[u8], Certainty) -> Option<Header>;

/// A record that may be of the format, and what a parser works with.
pub(crate) struct Candidate<'a> {
    /// The chunk. The tape's spans point into it, so a key or value that is not in the record is appended to it.
    pub(crate) text: &'a mut Buffer,
    /// Where the record is in `text`. It is valid UTF-8, and each span on the tape must be too.
    pub(crate) record: Span,
    pub(crate) tape: &'a mut Vec<Field>,
    pub(crate) certainty: Certainty,
    /// The names in the source's header. It is empty if the source has none.
    #[cfg_attr(not(test), allow(dead_code, reason = "only a format with a header reads it"))]
    pub(crate) columns: &'a [String],
    /// For a record, or a part of one, that is JSON.
    pub(crate) json: &'a mut Scanner,
}

/// The first lines of a source, which name its columns and are no records.
pub(crate) struct Header {
    /// How many bytes they take, with their last newline.
    pub(crate) len: usize,
    pub(crate) columns: Vec<String>,
}

/// Whether a record holds the text of each of its values. If so, a query that compares a field with a literal can
/// rule lines out by searching for that literal, before any is parsed.
#[derive(Clone, Copy)]
pub(crate) enum Values {
    /// It does, apart from JSON's escapes.
    Verbatim,
    /// The parser rewrites some values, such as a number that it turns into a name.
    Rewritten {
        /// The keys of those values. With `None`, any may be rewritten.
        keys: Option<&'static [&'static str]>,
        /// Text that every record with such a value holds. With `None`, no line can be ruled out.
        marker: Option<&'static str>,
    },
}

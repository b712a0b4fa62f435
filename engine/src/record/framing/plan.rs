//! What framing is to do, and when.

use crate::base::clock::{SECOND, Tick};
use crate::record::dialect::Dialect;
use crate::record::origin::Origin;
use lograil_kernel::ledger::Position;

/// How long the parts of a record wait for the last of them.
pub(crate) const PART_TIMEOUT: i64 = 3 * SECOND;

/// What one output needs of its framers.
#[derive(Clone, Copy)]
pub(crate) struct FramingPlan {
    pub(crate) max_record: usize,
    /// A later step needs every record listed, in order.
    pub(crate) list_records: bool,
    pub(crate) needs_time: bool,
    pub(crate) needs_ids: bool,
    pub(crate) needs_senders: bool,
    /// Nothing looks into records that came as OTLP, and they go out in that form.
    pub(crate) passes_otlp_on: bool,
}

/// What to send on without waiting for the rest of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flush {
    /// The generation's last line, which has no newline.
    Line,
    /// The same, when the rest of that line was written and is lost.
    TornLine,
    /// The joined records whose time is up.
    Overdue,
    /// Multi-line records, but not container parts.
    Multiline,
    /// Every joined record.
    Joins,
}

/// The framing of one chunk.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    pub(crate) plan: FramingPlan,
    pub(crate) dialect: &'a Dialect,
    pub(crate) origin: &'a Origin,
    /// Where the chunk's bytes were read.
    pub(crate) start: Position,
    pub(crate) flush: Option<Flush>,
    pub(crate) now: Tick,
}

impl<'a> Occasion<'a> {
    /// That of a look at some part of a source, which joins nothing across its end.
    pub(crate) fn of_probe(plan: FramingPlan, dialect: &'a Dialect, origin: &'a Origin, start: Position) -> Self {
        Self { plan, dialect, origin, start, flush: Some(Flush::Joins), now: 0 }
    }
}

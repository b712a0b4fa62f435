//! SQL. A query is planned once. Scanners run its `Head` on each batch, and an output's encoder runs its `Tail`.

std::cfg_select! {
    feature = "sql" => {
        mod accumulator;
        mod bind;
        pub(crate) mod columns;
        mod evaluate;
        mod exact_sum;
        mod frame;
        mod functions;
        mod graph;
        mod groups;
        mod head;
        mod hints;
        mod join;
        mod keys;
        mod ordering;
        mod path;
        mod plan;
        mod pushdown;
        mod redaction;
        mod repeats;
        mod reshape;
        mod results;
        mod source_clock;
        mod stages;
        mod table;
        mod tail;
        mod value;
        mod vector;
        mod views;
        mod windows;

        pub(crate) use head::{Head, Partial};
        pub(crate) use plan::Query;
        pub(crate) use tail::Tail;
        pub(crate) use windows::Windows;
    }
    _ => {
        mod absent;

        pub(crate) use absent::{Head, Partial, Query, Tail, Windows};
    }
}

use crate::filter::Selection;
use crate::format::chunk::Chunk;
use crate::format::parser::{Depth, Parser, Recipe};
use crate::format::walk::Walk;
use crate::source::origin::Origin;

/// When a query's rows can be sent. From `InOrder` on, it has state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pace {
    /// It only picks records.
    Selection,
    RowByRow,
    InOrder,
    ByWindow,
    AtTheEnd,
}

/// What the rest of the engine needs to know of a query.
pub(crate) struct Outline {
    pub(crate) pace: Pace,
    /// It groups by time windows, so an earlier run that followed may have sent some of its rows.
    pub(crate) has_windows: bool,
    /// Its rows are not the records as they were.
    pub(crate) reshapes: bool,
    pub(crate) aggregates: bool,
    /// Their names, and whether each holds times. `None` if a record's own fields are among them.
    pub(crate) columns: Option<Vec<(String, bool)>>,
    pub(crate) depth: Depth,
    pub(crate) needs_time: bool,
}

/// What a query needs to know of the run.
pub(crate) struct Surroundings {
    pub(crate) parser: Recipe,
    /// The input may go on without end.
    pub(crate) follows: bool,
    pub(crate) has_checkpoints: bool,
    pub(crate) started: i64,
    pub(crate) lateness: i64,
    pub(crate) memory: usize,
}

/// The selected records of a chunk, and the means to parse them.
pub(crate) struct Scan<'a, 'w> {
    pub(crate) chunk: &'a mut Chunk,
    pub(crate) selection: &'a mut Selection,
    pub(crate) parser: &'a mut Parser,
    pub(crate) walk: &'a mut Walk<'w>,
    pub(crate) origin: &'a Origin,
    /// An earlier run has sent the windows of these records up to this time.
    pub(crate) sent_until: Option<i64>,
}

//! SQL. A query is planned once. Scanners run its `Head` on each batch, and an output's encoder runs its `Tail`.
//!
//! Records go in as chunks and come out through a [`RecordSink`](crate::record::view::RecordSink). So a query knows
//! nothing of inputs, outputs or threads.

std::cfg_select! {
    feature = "sql" => {
        mod aggregates;
        mod analytic;
        mod answer;
        mod bind;
        mod branches;
        mod budget;
        mod chain;
        pub(crate) mod columns;
        mod evaluate;
        mod exact_sum;
        mod frame;
        mod functions;
        mod graph;
        mod groups;
        mod head;
        mod held;
        mod hints;
        mod index;
        mod join;
        mod keys;
        mod members;
        mod ordering;
        mod packed;
        mod partial;
        mod passage;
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
        mod unnest;
        mod value;
        mod vector;
        mod views;
        mod windows;

        pub(crate) use head::Head;
        pub(crate) use partial::Partial;
        pub(crate) use plan::Query;
        pub(crate) use tail::Tail;
        use windows::Windows;
    }
    _ => {
        mod absent;

        use absent::Windows;
        pub(crate) use absent::{Head, Partial, Query, Tail};
    }
}

use crate::base::clock::Now;
use crate::record::chunk::Chunk;
use crate::record::filter::Selection;
use crate::record::origin::Origin;
use crate::record::parser::{Depth, Parser, ParserPlan};
use crate::record::walk::Walk;
use std::sync::{Arc, Mutex};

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
    /// The names of its columns, and whether each holds times. `None` if a record's own fields are among them.
    pub(crate) columns: Option<Vec<(String, bool)>>,
    pub(crate) depth: Depth,
    pub(crate) needs_time: bool,
    /// It tells the senders to one listener apart.
    pub(crate) needs_senders: bool,
}

/// One output's own part of a query. Its conditions and then its SQL apply to the result of the pipeline's.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutputQuery<'a> {
    pub(crate) conditions: &'a [String],
    pub(crate) sql: Option<&'a str>,
}

/// What a query needs to know of the run.
pub(crate) struct QuerySettings {
    pub(crate) parser: ParserPlan,
    /// The input may go on without end.
    pub(crate) follows: bool,
    /// It follows files or sockets. A pipe may go on for long, but it does end.
    pub(crate) never_ends: bool,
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

/// Where and when a chunk was read.
pub(crate) struct Provenance {
    pub(crate) origin: Arc<Origin>,
    pub(crate) now: Now,
    /// When the source was last written to.
    pub(crate) written: i64,
    pub(crate) is_piped: bool,
}

/// How the input of an output has ended.
#[derive(Clone, Copy)]
pub(crate) struct EndOfInput {
    /// The next run will read again whatever is not acknowledged.
    pub(crate) is_resumable: bool,
    /// It ends for a reload.
    pub(crate) has_successor: bool,
    /// The input has an end, and a stop came before it.
    pub(crate) is_interrupted: bool,
}

/// With no state directory, a reload hands the open windows of an output to its successor through this.
#[derive(Default)]
pub(crate) struct WindowHandover {
    from_predecessor: Arc<Mutex<Option<Windows>>>,
    to_successor: Arc<Mutex<Option<Windows>>>,
}

impl WindowHandover {
    /// Makes the handover of an output that takes this one's place, with the same query.
    pub(crate) fn for_successor(&self) -> Self {
        Self { from_predecessor: self.to_successor.clone(), to_successor: Arc::default() }
    }

    fn has_successor(&self) -> bool {
        Arc::strong_count(&self.to_successor) > 1
    }
}

//! Window functions, which are those with `OVER`. They are called analytic here, since a window is a span of time in
//! the rest of the engine, and their frame is called an extent, since a frame is a batch of rows.
//!
//! A step holds all its rows. At the end it sorts what its functions need of them, computes each function for one
//! partition after another, and passes the rows on in the order in which they came.

mod moving;
mod partition;
mod results;
mod state;
mod values;

pub(super) use state::AnalysisState;

use super::aggregates::{AggregateCall, Nulls};
use super::graph::Id;
use super::plan::SortKey;

/// The calls that have the same `PARTITION BY` and `ORDER BY`.
pub(super) struct Analysis {
    pub(super) partition: Vec<Id>,
    pub(super) order: Vec<SortKey>,
    pub(super) calls: Vec<AnalyticCall>,
}

impl Analysis {
    pub(super) fn inputs(&self) -> impl Iterator<Item = Id> {
        self.partition.iter().copied().chain(self.order.iter().map(|key| key.id)).chain(self.arguments())
    }

    /// What the calls need of each row, with nothing twice.
    fn arguments(&self) -> Vec<Id> {
        let mut arguments: Vec<Id> = self.calls.iter().flat_map(AnalyticCall::inputs).collect();
        arguments.sort_unstable();
        arguments.dedup();
        arguments
    }
}

pub(super) struct AnalyticCall {
    pub(super) function: Analytic,
    pub(super) extent: Extent,
    pub(super) slot: Id,
}

impl AnalyticCall {
    pub(super) fn inputs(&self) -> Vec<Id> {
        let mut inputs = match &self.function {
            Analytic::Numbering(_) => Vec::new(),
            Analytic::Neighbour { value, default, .. } => vec![*value, *default],
            Analytic::InExtent { value, .. } => vec![*value],
            Analytic::Aggregate(call) => call.inputs().collect(),
        };
        let edges = [self.extent.start, self.extent.end].into_iter();
        inputs.extend(edges.filter_map(|edge| if let Edge::Value(id) = edge { Some(id) } else { None }));
        inputs
    }
}

#[derive(PartialEq)]
pub(super) enum Analytic {
    Numbering(Numbering),
    /// The value of the row that is `offset` rows later, or `default` if the partition has no such row.
    Neighbour {
        value: Id,
        offset: i64,
        default: Id,
        nulls: Nulls,
    },
    /// The value of one row of the extent.
    InExtent {
        value: Id,
        row: RowOfExtent,
        nulls: Nulls,
    },
    Aggregate(AggregateCall),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numbering {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumulativeDistribution,
    /// Which of this many nearly equal parts the row is in.
    Tile(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowOfExtent {
    /// It has this many rows before it.
    After(usize),
    Last,
}

/// The rows that a function looks at for one row. Both edges are included.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent {
    pub(super) start: Edge,
    pub(super) end: Edge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Edge {
    /// The start or the end of the partition.
    Unbounded,
    /// The row that is this many rows later.
    Rows(i64),
    /// The rows that tie with the row itself.
    Peers,
    /// The rows whose only sort key is this expression of the row.
    Value(Id),
}

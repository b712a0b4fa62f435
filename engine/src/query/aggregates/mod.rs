//! The aggregate functions. Their states merge to the same result however the rows were split, since states are always
//! merged in the order of their rows.

mod accumulator;
mod frequencies;
mod list;
mod pick;
pub(super) mod quantile;
mod spread;

pub(super) use accumulator::{Accumulator, KeyBuffers};
pub(super) use frequencies::Frequent;
pub(super) use list::Listed;
pub(super) use pick::Picked;
pub(super) use spread::{Basis, Measure};

use super::graph::Id;
use super::plan::SortKey;
use super::value::{Collation, Type};
use std::cmp::Ordering;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Aggregate {
    Count,
    Sum,
    Average,
    Extreme(Ordering),
    /// The quantile at this fraction, from a sketch.
    Estimate(f64),
    /// The exact quantile at this fraction, interpolated between its two neighbours.
    Quantile(f64),
    Spread(Measure, Basis),
    Frequent(Frequent),
    Listed(Listed),
    Picked(Picked),
}

impl Aggregate {
    pub(super) fn parameter(&self) -> Type {
        match self {
            Self::Sum | Self::Average | Self::Estimate(_) | Self::Quantile(_) | Self::Spread(..) => Type::Number,
            Self::Listed(Listed::Joined(_)) => Type::Text,
            Self::Count | Self::Extreme(_) | Self::Frequent(_) | Self::Listed(_) | Self::Picked(_) => Type::Any,
        }
    }

    /// The type of its result, or `None` if that is one of the values that went in.
    pub(super) fn result_type(&self) -> Option<Type> {
        match self {
            Self::Extreme(_)
            | Self::Picked(_)
            | Self::Frequent(Frequent::Mode | Frequent::ExtremeMode(_))
            | Self::Listed(Listed::At(_)) => None,
            Self::Listed(Listed::Joined(_)) => Some(Type::Text),
            Self::Listed(Listed::Array) | Self::Frequent(_) => Some(Type::Any),
            Self::Count | Self::Sum | Self::Average | Self::Estimate(_) | Self::Quantile(_) | Self::Spread(..) => {
                Some(Type::Number)
            }
        }
    }

    /// Whether its result follows the order of the rows. Only such an aggregate has sort keys, or can see a NULL.
    pub(super) fn is_ordered(&self) -> bool {
        matches!(self, Self::Listed(_) | Self::Picked(_))
    }
}

/// Whether an aggregate takes a value each time that it comes, or only once as with `DISTINCT`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duplicates {
    Counted,
    Ignored,
}

/// Whether a row whose value is NULL counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nulls {
    Kept,
    Skipped,
}

/// An aggregate, and what it is applied to.
#[derive(Clone, PartialEq)]
pub(super) struct AggregateCall {
    pub(super) aggregate: Aggregate,
    pub(super) input: Id,
    pub(super) duplicates: Duplicates,
    pub(super) collation: Collation,
    /// This and the next two are only for an aggregate that [is ordered](Aggregate::is_ordered). Any other skips NULL,
    /// so its `FILTER` is part of its input.
    pub(super) nulls: Nulls,
    pub(super) filter: Option<Id>,
    pub(super) order: Vec<SortKey>,
}

impl AggregateCall {
    /// What [`Accumulator::add_row`] takes of each row, in this order.
    pub(super) fn inputs(&self) -> impl Iterator<Item = Id> {
        [self.input].into_iter().chain(self.filter).chain(self.order.iter().map(|key| key.id))
    }
}

//! The aggregate functions. Their states merge to the same result however the rows were split.

use super::exact_sum::ExactSum;
use super::plan::{AggregateCall, Duplicates};
use super::value::{Datum, Type, Value};
use lograil_kernel::buffer::Buffer;
use sketches_ddsketch::{Config, DDSketch};
use std::cmp::Ordering;
use std::collections::HashSet;

/// A percentile is within this share of a value that has its rank.
const RELATIVE_ERROR: f64 = 0.005;
/// What a key takes in a set, besides its own bytes.
pub(super) const ENTRY_OVERHEAD: usize = 56;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Aggregate {
    Count,
    Sum,
    Average,
    Extreme(Ordering),
    /// The fraction is `None` until the call's argument gives it.
    Percentile(Option<f64>),
}

pub(super) const AGGREGATES: &[(&[&str], Aggregate)] = &[
    (&["count", "approx_distinct"], Aggregate::Count),
    (&["sum"], Aggregate::Sum),
    (&["avg", "mean"], Aggregate::Average),
    (&["min"], Aggregate::Extreme(Ordering::Less)),
    (&["max"], Aggregate::Extreme(Ordering::Greater)),
    (&["approx_percentile_cont", "approx_percentile"], Aggregate::Percentile(None)),
    (&["approx_median"], Aggregate::Percentile(Some(0.5))),
];

impl Aggregate {
    pub(super) fn parameter(self) -> Type {
        if matches!(self, Self::Count | Self::Extreme(_)) { Type::Any } else { Type::Number }
    }

    pub(super) fn result_type(self, input: Type) -> Type {
        if matches!(self, Self::Extreme(_)) { input } else { Type::Number }
    }
}

#[derive(Clone)]
pub(super) enum Accumulator {
    Count(u64),
    Sum(ExactSum),
    Extreme(Datum),
    Sketch(Box<DDSketch>),
    /// The keys of the values, and the memory that they take.
    Distinct(HashSet<Box<[u8]>, hashbrown::DefaultHashBuilder>, usize),
}

impl Accumulator {
    pub(super) fn new(call: &AggregateCall) -> Self {
        match call.aggregate {
            Aggregate::Extreme(_) => Self::Extreme(Datum::default()),
            _ if call.duplicates == Duplicates::Ignored => Self::Distinct(HashSet::default(), 0),
            aggregate => Self::of_every_value(aggregate),
        }
    }

    fn of_every_value(aggregate: Aggregate) -> Self {
        match aggregate {
            Aggregate::Percentile(_) => Self::Sketch(Box::new(DDSketch::new(Config::new(RELATIVE_ERROR, 8192, 1e-12)))),
            Aggregate::Sum | Aggregate::Average => Self::Sum(ExactSum::default()),
            Aggregate::Count | Aggregate::Extreme(_) => Self::Count(0),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, call: &AggregateCall, value: Value<'_>, key: &mut Buffer) {
        match self {
            _ if matches!(value, Value::Null) => {}
            Self::Count(count) => *count += 1,
            Self::Sum(sum) => value.number().into_iter().for_each(|number| sum.add(number)),
            Self::Sketch(sketch) => value.float().into_iter().for_each(|float| sketch.add(float)),
            Self::Extreme(best) => {
                let order =
                    best.value().present().map(|best| value.place(call.collation).cmp(&best.place(call.collation)));
                if order.is_none_or(|order| call.aggregate == Aggregate::Extreme(order)) {
                    *best = value.into();
                }
            }
            Self::Distinct(keys, memory) => {
                key.clear();
                value.write_key(key);
                if !keys.contains(&key[..]) {
                    keys.insert(key[..].into());
                    *memory += key.len() + ENTRY_OVERHEAD;
                }
            }
        }
    }

    /// `later` has rows that came after this one's.
    pub(super) fn merge(&mut self, call: &AggregateCall, later: Self) {
        match (self, later) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Sum(sum), Self::Sum(more)) => sum.merge(&more),
            (Self::Sketch(sketch), Self::Sketch(more)) => {
                sketch.merge(&more).expect("all sketches have one configuration")
            }
            (Self::Distinct(keys, memory), Self::Distinct(more, _)) => {
                for key in more {
                    let len = key.len();
                    *memory += usize::from(keys.insert(key)) * (len + ENTRY_OVERHEAD);
                }
            }
            (this, Self::Extreme(other)) => this.add(call, other.value(), &mut Buffer::default()),
            _ => unreachable!("the states of one call are of one kind"),
        }
    }

    /// The bytes that it has allocated.
    pub(super) fn memory(&self) -> usize {
        match self {
            Self::Count(_) => 0,
            Self::Sum(sum) => sum.memory(),
            Self::Extreme(best) => best.memory(),
            Self::Sketch(sketch) => size_of::<DDSketch>() + 8 * sketch.length(),
            Self::Distinct(_, memory) => *memory,
        }
    }

    pub(super) fn result(&self, call: &AggregateCall) -> Datum {
        let float = match (self, call.aggregate) {
            (Self::Count(count), _) => return Value::Int(*count as i64).into(),
            (Self::Extreme(best), _) => return best.clone(),
            (Self::Sum(sum), Aggregate::Sum) => return sum.total(),
            (Self::Distinct(keys, _), aggregate) => {
                // A number's key is its digits and a byte that ends it.
                let mut once_each = Self::of_every_value(aggregate);
                let values =
                    keys.iter().map(|key| Value::Text(str::from_utf8(&key[..key.len() - 1]).unwrap_or_default()));
                values.for_each(|value| once_each.add(call, value, &mut Buffer::default()));
                return once_each.result(call);
            }
            (Self::Sum(sum), _) => Some(sum.rounded() / sum.count as f64),
            (Self::Sketch(sketch), Aggregate::Percentile(Some(fraction))) => {
                let estimate = sketch.quantile(fraction).ok().flatten();
                estimate.zip(sketch.min().zip(sketch.max())).map(|(estimate, (min, max))| estimate.clamp(min, max))
            }
            (Self::Sketch(_), _) => None,
        };
        float.and_then(Value::from_float).unwrap_or(Value::Null).into()
    }
}

//! The aggregate functions. Their states merge to the same result however the rows were split.

use super::budget::allocated;
use super::exact_sum::ExactSum;
use super::keys::KeySet;
use super::plan::{AggregateCall, Duplicates};
use super::value::{Datum, Type, Value};
use lograil_kernel::buffer::Buffer;
use sketches_ddsketch::{Config, DDSketch};
use std::cmp::Ordering;

/// A percentile is within this share of a value that has its rank.
const RELATIVE_ERROR: f64 = 0.005;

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
    /// The keys of the values.
    Distinct(Box<KeySet>),
}

impl Accumulator {
    pub(super) fn new(call: &AggregateCall) -> Self {
        match call.aggregate {
            Aggregate::Extreme(_) => Self::Extreme(Datum::default()),
            _ if call.duplicates == Duplicates::Ignored => Self::Distinct(Box::default()),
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
            Self::Distinct(keys) => {
                key.clear();
                value.write_key(key);
                keys.insert(key);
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
            (Self::Distinct(keys), Self::Distinct(more)) => {
                for key in more.iter() {
                    keys.insert(key);
                }
            }
            (this, Self::Extreme(other)) => this.add(call, other.value(), &mut Buffer::default()),
            _ => unreachable!("the states of one call are of one kind"),
        }
    }

    /// The bytes that it has allocated.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        match self {
            Self::Count(_) => 0,
            Self::Sum(sum) => sum.memory(),
            Self::Extreme(best) => best.memory(),
            Self::Sketch(sketch) => allocated(size_of::<DDSketch>()) + allocated(8 * sketch.length()),
            Self::Distinct(keys) => allocated(size_of::<KeySet>()) + keys.memory(),
        }
    }

    pub(super) fn result(&self, call: &AggregateCall) -> Datum {
        let float = match (self, call.aggregate) {
            (Self::Count(count), _) => return Value::Int(*count as i64).into(),
            (Self::Extreme(best), _) => return best.clone(),
            (Self::Sum(sum), Aggregate::Sum) => return sum.total(),
            (Self::Distinct(keys), Aggregate::Count) => return Value::Int(keys.len() as i64).into(),
            (Self::Distinct(keys), aggregate) => {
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

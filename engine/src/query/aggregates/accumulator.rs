//! The state of one aggregate for one group.

use super::frequencies::Frequencies;
use super::list::List;
use super::pick::Pick;
use super::spread::Moments;
use super::{Aggregate, AggregateCall, Duplicates, Nulls, quantile};
use crate::query::budget::{allocated, make_room, memory_of};
use crate::query::exact_sum::ExactSum;
use crate::query::keys::KeySet;
use crate::query::ordering::write_sort_key;
use crate::query::value::{Datum, Value};
use lograil_kernel::buffer::Buffer;
use sketches_ddsketch::{Config, DDSketch};

/// An estimated quantile is within this share of a value that has its rank.
const RELATIVE_ERROR: f64 = 0.005;

#[derive(Clone)]
pub(in crate::query) enum Accumulator {
    Count(u64),
    Sum(ExactSum),
    Extreme(Datum),
    Sketch(Box<DDSketch>),
    /// The keys of the values.
    Distinct(Box<KeySet>),
    /// Every number, in no particular order.
    Numbers(Vec<f64>),
    Moments(Box<Moments>),
    Frequencies(Box<Frequencies>),
    List(Box<List>),
    Pick(Box<Pick>),
}

// Each group has one for each call, so a larger one would cost every query memory and time.
const _: () = assert!(size_of::<Accumulator>() <= 64);

/// Room for the keys of one row, which is used again for the next.
#[derive(Default)]
pub(in crate::query) struct KeyBuffers {
    pub(in crate::query) of_value: Buffer,
    of_order: Vec<u8>,
}

impl Accumulator {
    pub(in crate::query) fn new(call: &AggregateCall) -> Self {
        match call.aggregate {
            Aggregate::Extreme(_) | Aggregate::Listed(_) | Aggregate::Picked(_) => Self::of_every_value(call),
            _ if call.duplicates == Duplicates::Ignored => Self::Distinct(Box::default()),
            _ => Self::of_every_value(call),
        }
    }

    fn of_every_value(call: &AggregateCall) -> Self {
        match call.aggregate {
            Aggregate::Count => Self::Count(0),
            Aggregate::Sum | Aggregate::Average => Self::Sum(ExactSum::default()),
            Aggregate::Extreme(_) => Self::Extreme(Datum::default()),
            Aggregate::Estimate(_) => Self::Sketch(Box::new(DDSketch::new(Config::new(RELATIVE_ERROR, 8192, 1e-12)))),
            Aggregate::Quantile(_) => Self::Numbers(Vec::new()),
            Aggregate::Spread(..) => Self::Moments(Box::default()),
            Aggregate::Frequent(_) => Self::Frequencies(Box::default()),
            Aggregate::Listed(_) => Self::List(Box::new(List::new(call.duplicates))),
            Aggregate::Picked(picked) => Self::Pick(Box::new(Pick::new(picked))),
        }
    }

    /// Takes a row's value, for an aggregate that is not ordered.
    #[inline]
    pub(in crate::query) fn add(&mut self, call: &AggregateCall, value: Value<'_>, key: &mut Buffer) {
        match self {
            _ if matches!(value, Value::Null) => {}
            Self::Count(count) => *count += 1,
            Self::Sum(sum) => value.number().into_iter().for_each(|number| sum.add(number)),
            Self::Sketch(sketch) => value.float().into_iter().for_each(|float| sketch.add(float)),
            Self::Extreme(best) => {
                let order =
                    best.value().present().map(|best| value.place(call.collation).cmp(&best.place(call.collation)));
                if order.is_none_or(|order| matches!(call.aggregate, Aggregate::Extreme(wanted) if wanted == order)) {
                    *best = value.into();
                }
            }
            Self::Distinct(keys) => {
                key.clear();
                value.write_key(key);
                keys.insert(key);
            }
            _ => self.add_to_larger_state(value, key),
        }
    }

    /// It is kept apart so that the loop of the commonest aggregates stays small.
    #[inline(never)]
    fn add_to_larger_state(&mut self, value: Value<'_>, key: &mut Buffer) {
        match self {
            Self::Numbers(numbers) => {
                make_room(numbers, 1);
                numbers.extend(value.float());
            }
            Self::Moments(moments) => value.number().into_iter().for_each(|number| moments.add(number)),
            Self::Frequencies(frequencies) => frequencies.add(value, 1, key),
            _ => unreachable!("an ordered aggregate is given whole rows"),
        }
    }

    /// Takes a row, for any aggregate. `values` are those of [`AggregateCall::inputs`].
    pub(in crate::query) fn add_row<'a>(
        &mut self,
        call: &AggregateCall,
        mut values: impl Iterator<Item = Value<'a>>,
        keys: &mut KeyBuffers,
    ) {
        let value = values.next().expect("a call has an input");
        let is_filtered_out = call.filter.is_some() && values.next() != Some(Value::Bool(true));
        if is_filtered_out || (call.nulls == Nulls::Skipped && value == Value::Null) {
            return;
        }
        keys.of_order.clear();
        call.order.iter().zip(values).for_each(|(key, value)| write_sort_key(&mut keys.of_order, *key, value));
        match self {
            Self::List(list) => list.add(value, &keys.of_order, &mut keys.of_value),
            Self::Pick(pick) => pick.add(value, &keys.of_order),
            _ => self.add(call, value, &mut keys.of_value),
        }
    }

    /// `later` has rows that came after this one's.
    pub(in crate::query) fn merge(&mut self, call: &AggregateCall, later: Self) {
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
            (Self::Numbers(numbers), Self::Numbers(more)) => {
                make_room(numbers, more.len());
                numbers.extend(more);
            }
            (Self::Moments(moments), Self::Moments(more)) => moments.merge(&more),
            (Self::Frequencies(frequencies), Self::Frequencies(more)) => frequencies.merge(&more),
            (Self::List(list), Self::List(more)) => list.merge(&more),
            (Self::Pick(pick), Self::Pick(other)) => pick.merge(*other),
            _ => unreachable!("the states of one call are of one kind"),
        }
    }

    /// Whether it stays about as small as one value, however many rows it takes.
    pub(in crate::query) fn stays_small(&self) -> bool {
        matches!(self, Self::Count(_) | Self::Sum(_) | Self::Extreme(_) | Self::Moments(_) | Self::Pick(_))
    }

    /// The bytes that it has allocated.
    #[inline]
    pub(in crate::query) fn memory(&self) -> usize {
        match self {
            Self::Count(_) => 0,
            Self::Sum(sum) => sum.memory(),
            Self::Extreme(best) => best.memory(),
            Self::Sketch(sketch) => allocated(size_of::<DDSketch>()) + allocated(8 * sketch.length()),
            Self::Distinct(keys) => allocated(size_of::<KeySet>()) + keys.memory(),
            _ => self.memory_of_larger_state(),
        }
    }

    #[inline(never)]
    fn memory_of_larger_state(&self) -> usize {
        match self {
            Self::Numbers(numbers) => memory_of(numbers),
            Self::Moments(moments) => allocated(size_of::<Moments>()) + moments.memory(),
            Self::Frequencies(frequencies) => allocated(size_of::<Frequencies>()) + frequencies.memory(),
            Self::List(list) => allocated(size_of::<List>()) + list.memory(),
            Self::Pick(pick) => allocated(size_of::<Pick>()) + pick.memory(),
            _ => unreachable!("the smaller states are counted in line"),
        }
    }

    /// It may reorder what it holds, which spares a copy. It can take more rows afterwards.
    pub(in crate::query) fn result(&mut self, call: &AggregateCall) -> Datum {
        let float = match (self, &call.aggregate) {
            (Self::Count(count), _) => return Value::Int(*count as i64).into(),
            (Self::Extreme(best), _) => return best.clone(),
            (Self::Sum(sum), Aggregate::Sum) => return sum.total(),
            (Self::Distinct(keys), Aggregate::Count) => return Value::Int(keys.len() as i64).into(),
            (Self::Distinct(keys), _) => {
                // A number's key is its digits and a byte that ends it.
                let mut once_each = Self::of_every_value(call);
                let values =
                    keys.iter().map(|key| Value::Text(str::from_utf8(&key[..key.len() - 1]).unwrap_or_default()));
                values.for_each(|value| once_each.add(call, value, &mut Buffer::default()));
                return once_each.result(call);
            }
            (Self::Frequencies(frequencies), Aggregate::Frequent(wanted)) => {
                return frequencies.result(*wanted, call.collation);
            }
            (Self::List(list), Aggregate::Listed(wanted)) => return list.result(wanted),
            (Self::Pick(pick), _) => return pick.result(),
            (Self::Sum(sum), _) => Some(sum.rounded() / sum.count as f64),
            (Self::Sketch(sketch), Aggregate::Estimate(fraction)) => {
                let estimate = sketch.quantile(*fraction).ok().flatten();
                estimate.zip(sketch.min().zip(sketch.max())).map(|(estimate, (min, max))| estimate.clamp(min, max))
            }
            (Self::Numbers(numbers), Aggregate::Quantile(fraction)) => quantile::of(numbers, *fraction),
            (Self::Moments(moments), Aggregate::Spread(measure, basis)) => moments.result(*measure, *basis),
            _ => unreachable!("each state is made from its aggregate"),
        };
        float.and_then(Value::from_float).unwrap_or(Value::Null).into()
    }
}

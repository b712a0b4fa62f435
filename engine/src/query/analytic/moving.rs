//! Aggregates over an extent that moves through a partition. Rows join it at its end, and leave it at its start.

use super::partition::Partition;
use super::results::{ResultColumn, Room};
use super::{Edge, Extent};
use crate::base::error::Error;
use crate::query::aggregates::quantile::Position;
use crate::query::aggregates::{Accumulator, Aggregate, AggregateCall, Duplicates, KeyBuffers};
use crate::query::budget::{allocated, memory_of};
use crate::query::keys::KeySet;
use crate::query::value::{Datum, Number, Value};
use lograil_kernel::buffer::Buffer;
use std::collections::BTreeMap;
use std::ops::Range;

pub(super) fn aggregate(
    call: &AggregateCall,
    extent: Extent,
    partition: &Partition<'_>,
    out: &mut ResultColumn<'_>,
) -> Result<(), Error> {
    let input = Input { call, partition };
    let is_whole = partition.extents(extent).next() == Some(0..partition.len()) && extent.start == Edge::Unbounded;
    let mut state: Box<dyn Moving> = match (&call.aggregate, call.duplicates) {
        (&Aggregate::Quantile(fraction), Duplicates::Counted) if !is_whole => {
            Box::new(Halves { fraction, lower: BTreeMap::new(), upper: BTreeMap::new() })
        }
        (Aggregate::Count, Duplicates::Ignored) if !is_whole => Box::new(Occurrences::default()),
        _ => Box::new(Stacks::new(call)),
    };
    let mut covered: Option<Range<usize>> = None;
    for (entry, rows) in partition.entries.iter().zip(partition.extents(extent)) {
        if covered.as_ref() == Some(&rows) {
            out.repeat(entry);
            continue;
        }
        let before = covered.replace(rows.clone()).unwrap_or_default();
        state.remove(before.start..rows.start.min(before.end), before.end, &input, out.room())?;
        for row in before.end.max(rows.start)..rows.end {
            state.add(row, &input);
            out.room().check(state.memory())?;
        }
        out.set(entry, state.result(call).value(), state.memory())?;
    }
    Ok(())
}

struct Input<'a> {
    call: &'a AggregateCall,
    partition: &'a Partition<'a>,
}

impl Input<'_> {
    fn value(&self, row: usize) -> Value<'_> {
        self.partition.value(row, self.call.input)
    }

    fn add_to(&self, state: &mut Accumulator, row: usize, keys: &mut KeyBuffers) {
        state.add_row(self.call, self.call.inputs().map(|id| self.partition.value(row, id)), keys);
    }
}

/// An aggregate of a run of rows.
trait Moving {
    /// Takes the row after the last.
    fn add(&mut self, row: usize, input: &Input<'_>);
    /// Gives up its first `rows`, which may be none. The rows from there to `end` stay.
    fn remove(&mut self, rows: Range<usize>, end: usize, input: &Input<'_>, room: Room<'_>) -> Result<(), Error>;
    fn result(&mut self, call: &AggregateCall) -> Datum;
    fn memory(&self) -> usize;
}

/// Works for any aggregate, since it only merges. For the rows 3 to 7, `front` may hold the states of 5, of 4 to 5 and
/// of 3 to 5, and `back` that of 6 to 7. A row leaves by a pop, and once `front` is used up it is made anew from all
/// the rows that stay. So each row is merged a few times, however wide the extent is.
///
/// A state that grows with its rows would make `front` huge, so for those `back` is made anew whenever a row leaves.
struct Stacks {
    front: Vec<Accumulator>,
    front_heap: usize,
    back: Accumulator,
    keys: KeyBuffers,
}

impl Stacks {
    fn new(call: &AggregateCall) -> Self {
        Self { front: Vec::new(), front_heap: 0, back: Accumulator::new(call), keys: KeyBuffers::default() }
    }
}

impl Moving for Stacks {
    fn add(&mut self, row: usize, input: &Input<'_>) {
        input.add_to(&mut self.back, row, &mut self.keys);
    }

    fn remove(&mut self, rows: Range<usize>, end: usize, input: &Input<'_>, room: Room<'_>) -> Result<(), Error> {
        let staying = self.front.len().checked_sub(rows.len());
        self.front_heap -= self.front.drain(staying.unwrap_or(0)..).map(|state| state.memory()).sum::<usize>();
        if staying.is_some() {
            return Ok(());
        }
        self.back = Accumulator::new(input.call);
        if !self.back.stays_small() {
            (rows.end..end).for_each(|row| self.add(row, input));
            return Ok(());
        }
        for row in (rows.end..end).rev() {
            let mut state = Accumulator::new(input.call);
            input.add_to(&mut state, row, &mut self.keys);
            self.front.last().into_iter().for_each(|later| state.merge(input.call, later.clone()));
            self.front_heap += self.front.push_mut(state).memory();
            room.check(self.memory())?;
        }
        Ok(())
    }

    fn result(&mut self, call: &AggregateCall) -> Datum {
        let Some(mut all) = self.front.last().cloned() else { return self.back.result(call) };
        all.merge(call, self.back.clone());
        all.result(call)
    }

    fn memory(&self) -> usize {
        memory_of(&self.front) + self.front_heap + self.back.memory()
    }
}

/// The numbers of an extent in order, split just after the place of a quantile. Each is found by its rank and its row.
struct Halves {
    fraction: f64,
    lower: BTreeMap<(i128, usize), f64>,
    upper: BTreeMap<(i128, usize), f64>,
}

impl Halves {
    fn entry(row: usize, input: &Input<'_>) -> Option<((i128, usize), f64)> {
        input.value(row).float().map(|float| ((Number::Float(float).rank(), row), float))
    }

    fn quantile(&mut self) -> Option<f64> {
        let position = Position::among(self.lower.len() + self.upper.len(), self.fraction)?;
        while self.lower.len() > position.place + 1 {
            self.upper.extend(self.lower.pop_last());
        }
        while self.lower.len() < position.place + 1 {
            self.lower.extend(self.upper.pop_first());
        }
        Some(position.between(*self.lower.values().next_back()?, self.upper.values().next().copied()))
    }
}

impl Moving for Halves {
    fn add(&mut self, row: usize, input: &Input<'_>) {
        let Some((key, float)) = Self::entry(row, input) else { return };
        let is_low = self.lower.last_key_value().is_some_and(|(greatest, _)| key < *greatest);
        let half = if is_low { &mut self.lower } else { &mut self.upper };
        half.insert(key, float);
    }

    fn remove(&mut self, rows: Range<usize>, _: usize, input: &Input<'_>, _: Room<'_>) -> Result<(), Error> {
        for (key, _) in rows.filter_map(|row| Self::entry(row, input)) {
            self.lower.remove(&key).or_else(|| self.upper.remove(&key));
        }
        Ok(())
    }

    fn result(&mut self, _: &AggregateCall) -> Datum {
        self.quantile().and_then(Value::from_float).unwrap_or(Value::Null).into()
    }

    /// The nodes of a tree may be half empty.
    fn memory(&self) -> usize {
        allocated(2 * (self.lower.len() + self.upper.len()) * size_of::<((i128, usize), f64)>())
    }
}

/// How often each value is in an extent, for a count of the distinct ones.
#[derive(Default)]
struct Occurrences {
    keys: KeySet,
    /// There is one for each key, at its number.
    counts: Vec<usize>,
    distinct: i64,
    key: Buffer,
}

impl Occurrences {
    /// The number of a row's key, unless its value is NULL.
    fn number(&mut self, row: usize, input: &Input<'_>) -> Option<usize> {
        self.key.clear();
        input.value(row).present()?.write_key(&mut self.key);
        let (number, _) = self.keys.insert(&self.key);
        self.counts.resize(self.keys.len(), 0);
        Some(number)
    }
}

impl Moving for Occurrences {
    fn add(&mut self, row: usize, input: &Input<'_>) {
        let Some(number) = self.number(row, input) else { return };
        self.distinct += i64::from(self.counts[number] == 0);
        self.counts[number] += 1;
    }

    fn remove(&mut self, rows: Range<usize>, _: usize, input: &Input<'_>, _: Room<'_>) -> Result<(), Error> {
        for row in rows {
            let Some(number) = self.number(row, input) else { continue };
            self.counts[number] -= 1;
            self.distinct -= i64::from(self.counts[number] == 0);
        }
        Ok(())
    }

    fn result(&mut self, _: &AggregateCall) -> Datum {
        Value::Int(self.distinct).into()
    }

    fn memory(&self) -> usize {
        self.keys.memory() + memory_of(&self.counts)
    }
}

//! Computing one window function for each row of a partition.

use super::moving;
use super::partition::Partition;
use super::results::ResultColumn;
use super::{Analytic, AnalyticCall, Numbering, RowOfExtent};
use crate::base::error::Error;
use crate::query::aggregates::Nulls;
use crate::query::graph::Id;
use crate::query::value::Value;

pub(super) fn compute(call: &AnalyticCall, partition: &Partition<'_>, out: &mut ResultColumn<'_>) -> Result<(), Error> {
    match call.function {
        Analytic::Numbering(numbering) => number(numbering, partition, out),
        Analytic::Neighbour { value, offset, default, nulls } => {
            let counted = CountedRows::new(partition, value, nulls);
            partition.entries.iter().enumerate().try_for_each(|(row, entry)| {
                let (row, id) = counted.neighbour(row, offset).map_or((row, default), |neighbour| (neighbour, value));
                out.set(entry, partition.value(row, id), counted.memory())
            })
        }
        Analytic::InExtent { value, row: wanted, nulls } => {
            let (counted, mut last) = (CountedRows::new(partition, value, nulls), None);
            for (entry, extent) in partition.entries.iter().zip(partition.extents(call.extent)) {
                let mut places = counted.before(extent.start)..counted.before(extent.end);
                let place = match wanted {
                    RowOfExtent::After(rows) => places.nth(rows),
                    RowOfExtent::Last => places.next_back(),
                };
                if last.replace(place) == Some(place) {
                    out.repeat(entry);
                    continue;
                }
                let found = place.and_then(|place| counted.row(place));
                out.set(entry, found.map_or(Value::Null, |row| partition.value(row, value)), counted.memory())?;
            }
            Ok(())
        }
        Analytic::Aggregate(ref aggregate) => moving::aggregate(aggregate, call.extent, partition, out),
    }
}

fn number(numbering: Numbering, partition: &Partition<'_>, out: &mut ResultColumn<'_>) -> Result<(), Error> {
    let (rows, from_one) = (partition.len(), |before: usize| Value::Int(before as i64 + 1));
    for (groups_before, peers) in partition.peer_groups().enumerate() {
        for row in peers.clone() {
            let value = match numbering {
                Numbering::RowNumber => from_one(row),
                Numbering::Rank => from_one(peers.start),
                Numbering::DenseRank => from_one(groups_before),
                Numbering::PercentRank => Value::Float(peers.start as f64 / (rows - 1).max(1) as f64),
                Numbering::CumulativeDistribution => Value::Float(peers.end as f64 / rows as f64),
                Numbering::Tile(tiles) => from_one(tile_of(row, rows, tiles)),
            };
            out.set(&partition.entries[row], value, 0)?;
        }
    }
    Ok(())
}

/// The first tiles have one row more than the others, so 10 rows in 4 tiles are 3, 3, 2 and 2.
fn tile_of(row: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger_tiles) = (rows / tiles, rows % tiles);
    match row.checked_sub(larger_tiles * (size + 1)) {
        None => row / (size + 1),
        Some(rest) => larger_tiles + rest / size,
    }
}

/// The rows that a function steps through. With `IGNORE NULLS`, they are only those that have a value.
enum CountedRows {
    All(usize),
    Listed(Vec<usize>),
}

impl CountedRows {
    fn new(partition: &Partition<'_>, value: Id, nulls: Nulls) -> Self {
        let has_value = |&row: &usize| partition.value(row, value) != Value::Null;
        match nulls {
            Nulls::Kept => Self::All(partition.len()),
            Nulls::Skipped => Self::Listed((0..partition.len()).filter(has_value).collect()),
        }
    }

    /// How many of them are before this row of the partition.
    fn before(&self, row: usize) -> usize {
        match self {
            Self::All(_) => row,
            Self::Listed(rows) => rows.partition_point(|&listed| listed < row),
        }
    }

    fn row(&self, place: usize) -> Option<usize> {
        match self {
            Self::All(rows) => (place < *rows).then_some(place),
            Self::Listed(rows) => rows.get(place).copied(),
        }
    }

    fn neighbour(&self, row: usize, offset: i64) -> Option<usize> {
        let distance = usize::try_from(offset.unsigned_abs()).ok()?;
        match offset {
            0 => Some(row),
            1.. => self.row(self.before(row + 1).checked_add(distance - 1)?),
            _ => self.row(self.before(row).checked_sub(distance)?),
        }
    }

    fn memory(&self) -> usize {
        if let Self::Listed(rows) = self { size_of_val(&rows[..]) } else { 0 }
    }
}

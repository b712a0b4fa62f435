//! Typed columns, for Arrow streams and Parquet files.

use super::column_types::ColumnType;
use arrow_array::builder::{ArrayBuilder, BinaryBuilder, BooleanBuilder, Float64Builder, Int64Builder};
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, StringArray};
use arrow_schema::TimeUnit;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::Kind;
use lograil_kernel::time::{self, Stamp};
use lograil_kernel::{json, number};
use std::sync::Arc;

const VALUES_FOR_TYPES: usize = 1000;
pub(super) const KINDS: [Kind; 8] =
    [Kind::Null, Kind::False, Kind::True, Kind::Integer, Kind::Decimal, Kind::Text, Kind::Object, Kind::Array];

/// The byte that stands for a kind in a cell: its place in [`KINDS`].
#[inline(always)]
pub(super) fn tag_of(kind: Kind) -> u8 {
    KINDS.iter().position(|known| *known == kind).unwrap_or(0) as u8
}

/// Which types all of a column's first values fit.
#[derive(Clone, Copy, Default)]
pub(super) struct TypeSurvey {
    values: usize,
    misfits: [bool; 3],
}

impl TypeSurvey {
    pub(super) fn add(&mut self, text: &[u8], kind: Kind) {
        if kind != Kind::Null && self.values < VALUES_FOR_TYPES {
            let fits = [truth(kind).is_some(), integer(text, kind).is_some(), float(text, kind).is_some()];
            self.misfits = std::array::from_fn(|index| self.misfits[index] || !fits[index]);
            self.values += 1;
        }
    }

    /// The narrowest type, if there were any values.
    pub(super) fn kind(self) -> Option<ColumnType> {
        let mut narrow = [ColumnType::Boolean, ColumnType::Integer, ColumnType::Float].into_iter().zip(self.misfits);
        (self.values > 0).then(|| narrow.find(|(_, misfits)| !misfits).map_or(ColumnType::Text, |(kind, _)| kind))
    }
}

/// A row that is given no value is a null.
pub(super) enum ColumnBuilder {
    Truths(BooleanBuilder),
    Integers(Int64Builder),
    Floats(Float64Builder),
    /// They are in nanoseconds, and are given in this unit at the end.
    Times(Int64Builder, TimeUnit),
    /// A whole column is checked for UTF-8 much faster than each of its values.
    Texts(BinaryBuilder),
}

impl ColumnBuilder {
    pub(super) fn new(kind: ColumnType, unit: TimeUnit) -> Self {
        match kind {
            ColumnType::Boolean => Self::Truths(BooleanBuilder::new()),
            ColumnType::Integer => Self::Integers(Int64Builder::new()),
            ColumnType::Float => Self::Floats(Float64Builder::new()),
            ColumnType::Time => Self::Times(Int64Builder::new(), unit),
            ColumnType::Text => Self::Texts(BinaryBuilder::new()),
        }
    }

    /// Adds nulls until it has this many rows, and tells whether it has no more.
    #[inline]
    fn pad_to(&mut self, rows: usize) -> bool {
        macro_rules! pad {
            ($builder:ident) => {{
                if $builder.len() < rows {
                    $builder.append_nulls(rows - $builder.len());
                }
                $builder.len() == rows
            }};
        }
        match self {
            Self::Truths(builder) => pad!(builder),
            Self::Integers(builder) | Self::Times(builder, _) => pad!(builder),
            Self::Floats(builder) => pad!(builder),
            Self::Texts(builder) => pad!(builder),
        }
    }

    /// Gives a row a value that is not null, and tells whether it fits. Rows come in order.
    #[inline]
    pub(super) fn set(&mut self, row: usize, text: &[u8], kind: Kind) -> bool {
        self.pad_to(row)
            && match self {
                Self::Truths(builder) => truth(kind).map(|value| builder.append_value(value)).is_some(),
                Self::Integers(builder) => integer(text, kind).map(|value| builder.append_value(value)).is_some(),
                Self::Floats(builder) => float(text, kind).map(|value| builder.append_value(value)).is_some(),
                Self::Times(builder, _) => instant(text).map(|value| builder.append_value(value)).is_some(),
                Self::Texts(builder) => {
                    builder.append_value(text);
                    true
                }
            }
    }

    pub(super) fn finish(&mut self, rows: usize) -> ArrayRef {
        self.pad_to(rows);
        match self {
            Self::Truths(builder) => Arc::new(builder.finish()),
            Self::Integers(builder) => Arc::new(builder.finish()),
            Self::Floats(builder) => Arc::new(builder.finish()),
            Self::Times(builder, TimeUnit::Nanosecond) => {
                Arc::new(builder.finish().reinterpret_cast::<TimestampNanosecondType>().with_timezone("UTC"))
            }
            Self::Times(builder, _) => Arc::new(
                builder
                    .finish()
                    .unary::<_, TimestampMicrosecondType>(|time| time.div_euclid(1000))
                    .with_timezone("UTC"),
            ),
            Self::Texts(builder) => {
                let bytes = builder.finish();
                let mended = |_| bytes.iter().map(|text| text.map(String::from_utf8_lossy)).collect();
                Arc::new(StringArray::try_from_binary(bytes.clone()).unwrap_or_else(mended))
            }
        }
    }
}

fn instant(text: &[u8]) -> Option<i64> {
    if let Some(Stamp::Instant(time)) = time::whole(text) { Some(time) } else { None }
}

fn truth(kind: Kind) -> Option<bool> {
    matches!(kind, Kind::False | Kind::True).then_some(kind == Kind::True)
}

fn integer(text: &[u8], kind: Kind) -> Option<i64> {
    str::from_utf8(text).ok().filter(|_| kind == Kind::Integer)?.parse().ok()
}

/// An integer fits only if it stays the same.
fn float(text: &[u8], kind: Kind) -> Option<f64> {
    let is_exact = kind == Kind::Decimal || integer(text, kind)?.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
    number::decimal(text).filter(|float| is_exact && float.is_finite())
}

/// Adds a value that has no column to the object for `_extra`, which is left open.
pub(super) fn add_extra(extra: &mut Buffer, name: &[u8], text: &[u8], kind: Kind) {
    extra.push(if extra.is_empty() { b'{' } else { b',' });
    json::write::string(extra, name);
    extra.push(b':');
    if kind == Kind::Text { json::write::string(extra, text) } else { extra.extend(text) }
}

/// The name of the column for such values. A select list may have taken the usual one.
pub(super) fn extra_name<'a>(names: impl Iterator<Item = &'a str> + Clone) -> String {
    let mut extra = super::columns::EXTRA.to_owned();
    while names.clone().any(|name| name == extra) {
        extra.push('_');
    }
    extra
}

//! One SQL value. Its type is its own, whatever the rest of its column holds.

use super::budget::allocated;
use crate::record::times::timestamp;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::{json, number};
use std::cmp::Ordering;
use std::fmt::{self, Write};

/// What is known of an expression's values before any record is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Null,
    /// Judged value by value.
    Any,
    Text,
    /// Text that compares and sorts by severity.
    Level,
    Bool,
    Number,
    Interval,
    Time,
}

impl Type {
    /// Whether a value of this type can make sense where one of `wanted` is asked for.
    pub(super) fn serves_as(self, wanted: Self) -> bool {
        self == wanted
            || matches!(
                (self, wanted),
                (Self::Null | Self::Any | Self::Text | Self::Level, _) | (_, Self::Any | Self::Text)
            )
    }

    /// The type of an expression whose value is any one of several.
    pub(super) fn either(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, only) | (only, Self::Null) => only,
            (Self::Level, Self::Text) | (Self::Text, Self::Level) => Self::Level,
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    pub(super) fn described(self) -> &'static str {
        ["NULL", "a field", "text", "a level", "a boolean", "a number", "an interval", "a time"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// It is always finite.
    Float(f64),
    /// A JSON number that nothing has computed on.
    Digits(&'a str),
    Text(&'a str),
    /// An object or an array.
    Json(&'a str),
    /// Nanoseconds since the Unix epoch.
    Time(i64),
    Interval(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    #[inline]
    fn parse(text: &str) -> Option<Self> {
        if let Ok(small) = text.parse::<i64>() {
            return Some(Self::Int(small.into()));
        }
        let text = text.trim_ascii();
        let large = text.bytes().skip(1).all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok()).flatten();
        large.map(Self::Int).or_else(|| number::decimal(text.as_bytes()).map(Self::Float))
    }

    pub(super) fn float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// Gives the number without its fraction.
    pub(super) fn whole(self) -> i128 {
        match self {
            Self::Int(int) => int,
            Self::Float(float) => float as i128,
        }
    }

    /// An integer in the same order as the number, so one kernel compares integers with doubles exactly.
    /// It is a floating-point form with 115 bits of mantissa.
    #[inline]
    pub(super) fn rank(self) -> i128 {
        let (is_negative, mantissa, exponent) = match self {
            Self::Int(int) => (int < 0, int.unsigned_abs(), 0),
            Self::Float(float) => {
                let (mantissa, exponent) = decompose(float);
                (float < 0.0, mantissa.into(), exponent)
            }
        };
        let Some(top) = mantissa.checked_ilog2() else { return 0 };
        let magnitude = i128::from(exponent + top as i32 + 1100) << 115 | (mantissa << (127 - top) >> 13) as i128;
        if is_negative { -magnitude } else { magnitude }
    }
}

/// A double's magnitude as a mantissa times two to an exponent.
pub(super) fn decompose(float: f64) -> (u64, i32) {
    let (fraction, biased) = (float.to_bits() & ((1 << 52) - 1), (float.to_bits() >> 52 & 0x7FF) as i32);
    if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) }
}

/// How values are put in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Collation {
    /// Text that reads as a number or a time sorts as that.
    ByValue,
    AsText,
}

impl<'a> Value<'a> {
    /// Gives `None` if it is not finite.
    pub(super) fn from_float(float: f64) -> Option<Self> {
        float.is_finite().then_some(Self::Float(float))
    }

    /// Gives `None` on overflow.
    pub(super) fn from_number(number: Number) -> Option<Self> {
        match number {
            Number::Int(int) => int.try_into().ok().map(Self::Int),
            Number::Float(float) => Self::from_float(float),
        }
    }

    pub(super) fn present(self) -> Option<Self> {
        (!matches!(self, Self::Null)).then_some(self)
    }

    pub(super) fn text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) | Self::Digits(text) | Self::Json(text) => Some(text),
            _ => None,
        }
    }

    /// A number, or text that spells one.
    #[inline]
    pub(super) fn number(self) -> Option<Number> {
        match self {
            Self::Int(int) => Some(Number::Int(int.into())),
            Self::Float(float) => Some(Number::Float(float)),
            Self::Digits(text) if let Some(float) = number::short_decimal_of(text.as_bytes()) => {
                Some(Number::Float(float))
            }
            Self::Digits(text) | Self::Text(text) => Number::parse(text),
            _ => None,
        }
    }

    pub(super) fn int(self) -> Option<i64> {
        self.number()?.whole().try_into().ok()
    }

    pub(super) fn float(self) -> Option<f64> {
        self.number().map(Number::float)
    }

    pub(super) fn truth(self) -> Option<bool> {
        match self {
            Self::Bool(truth) => Some(truth),
            _ => None,
        }
    }

    /// The nanoseconds of a time or an interval.
    pub(super) fn nanoseconds(self) -> Option<i64> {
        match self {
            Self::Time(nanoseconds) | Self::Interval(nanoseconds) => Some(nanoseconds),
            _ => None,
        }
    }

    /// Its place among the values of its kind, unless it is text.
    #[inline]
    pub(super) fn rank(self) -> Option<i128> {
        match self {
            Self::Bool(truth) => Some(truth.into()),
            Self::Time(nanoseconds) | Self::Interval(nanoseconds) => Some(nanoseconds.into()),
            _ => self.number().map(Number::rank),
        }
    }

    /// Values sort by this: numbers first, text last. In a column that is known to be text, digits are text too.
    #[inline]
    pub(super) fn place(self, collation: Collation) -> Place<'a> {
        let class = match self {
            Self::Bool(_) => 2,
            Self::Interval(_) => 3,
            Self::Time(_) => 4,
            _ => 1,
        };
        match (collation == Collation::ByValue).then(|| self.rank()).flatten() {
            Some(rank) => Place::Ranked(class, rank),
            None => Place::Text(self.text().unwrap_or_default()),
        }
    }

    /// For two values whose types the query does not tell. `None` if they are of different kinds.
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self.present()?.place(Collation::ByValue), other.present()?.place(Collation::ByValue), self, other) {
            // Versions 1.10 and 1.1 are not equal.
            (Place::Ranked(_, one), Place::Ranked(_, two), Self::Text(text), Self::Text(other_text)) => {
                Some(one.cmp(&two).then(text.cmp(other_text)))
            }
            (Place::Ranked(class, one), Place::Ranked(other_class, two), ..) => {
                (class == other_class).then(|| one.cmp(&two))
            }
            (Place::Text(one), Place::Text(two), ..) | (.., Self::Text(one), Self::Text(two)) => Some(one.cmp(two)),
            _ => None,
        }
    }

    /// Appends bytes that are the same for values that are one group: `200`, `200.0` and `"200"`.
    #[inline]
    pub(super) fn write_key(self, key: &mut Buffer) {
        let is_canonical = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit());
        match self {
            Self::Null => key.push(0xFE),
            Self::Text(text) | Self::Json(text) => key.extend(text.as_bytes()),
            Self::Digits(digits) if is_canonical(digits) => key.extend(digits.as_bytes()),
            Self::Time(nanoseconds) | Self::Interval(nanoseconds) => {
                key.push(0xFD);
                key.extend(itoa::Buffer::new().format(nanoseconds).as_bytes());
            }
            _ => match self.number() {
                Some(Number::Float(float)) if float.fract() != 0.0 || float.abs() > 1e38 => {
                    _ = write!(key, "{float:?}")
                }
                Some(number) => key.extend(itoa::Buffer::new().format(number.whole()).as_bytes()),
                None => _ = write!(key, "{self}"),
            },
        }
        // UTF-8 has no such byte.
        key.push(0xFF);
    }

    pub(super) fn write_json(self, out: &mut Buffer) {
        match self {
            Self::Null => out.extend(b"null"),
            Self::Text(text) => json::write::string(out, text.as_bytes()),
            Self::Digits(text) | Self::Json(text) => out.extend(text.as_bytes()),
            Self::Int(int) => out.extend(itoa::Buffer::new().format(int).as_bytes()),
            Self::Bool(_) | Self::Float(_) => _ = write!(out, "{self}"),
            Self::Time(_) | Self::Interval(_) => _ = write!(out, "\"{self}\""),
        }
    }

    /// The parts in which columns store it.
    #[inline]
    pub(super) fn pack(self) -> (Tag, i64, Option<&'a str>) {
        match self {
            Self::Null => (Tag::NULL, 0, None),
            Self::Bool(truth) => {
                (if truth { Tag::TRUE } else { Tag::FALSE }, 0, Some(if truth { "true" } else { "false" }))
            }
            Self::Int(int) => (Tag::INT, int, None),
            Self::Float(float) => (Tag::FLOAT, float.to_bits() as i64, None),
            Self::Time(time) => (Tag::TIME, time, None),
            Self::Interval(interval) => (Tag::INTERVAL, interval, None),
            Self::Digits(digits) => (Tag::DIGITS, 0, Some(digits)),
            Self::Text(text) => (Tag::TEXT, 0, Some(text)),
            Self::Json(json) => (Tag::JSON, 0, Some(json)),
        }
    }

    #[inline(always)]
    pub(super) fn unpack(tag: Tag, word: impl FnOnce() -> i64, spelling: impl FnOnce() -> &'a str) -> Self {
        match tag {
            Tag::TEXT => Self::Text(spelling()),
            Tag::DIGITS => Self::Digits(spelling()),
            Tag::JSON => Self::Json(spelling()),
            Tag::TRUE | Tag::FALSE => Self::Bool(tag == Tag::TRUE),
            Tag::INT => Self::Int(word()),
            Tag::FLOAT => Self::Float(f64::from_bits(word() as u64)),
            Tag::TIME => Self::Time(word()),
            Tag::INTERVAL => Self::Interval(word()),
            _ => Self::Null,
        }
    }
}

/// Writes the values as a JSON array.
pub(super) fn write_array<'a>(out: &mut Buffer, values: impl IntoIterator<Item = Value<'a>>) {
    out.push(b'[');
    for (index, value) in values.into_iter().enumerate() {
        out.extend(if index == 0 { b"" } else { b"," });
        value.write_json(out);
    }
    out.push(b']');
}

/// Writes the value as `CAST(value AS TEXT)` gives it.
impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => Ok(()),
            Self::Bool(truth) => truth.fmt(formatter),
            Self::Int(int) => int.fmt(formatter),
            Self::Float(float) => write!(formatter, "{float:?}"),
            Self::Digits(text) | Self::Text(text) | Self::Json(text) => formatter.write_str(text),
            Self::Time(time) => timestamp(time).fmt(formatter),
            Self::Interval(interval) => write!(formatter, "{:#}", jiff::SignedDuration::from_nanos(interval)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place<'a> {
    Ranked(u8, i128),
    Text(&'a str),
}

/// Which kind of value a row of a column holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Tag(pub(super) u8);

impl Tag {
    pub(super) const NULL: Self = Self(0);
    pub(super) const FALSE: Self = Self(1);
    pub(super) const TRUE: Self = Self(2);
    pub(super) const DIGITS: Self = Self(3);
    pub(super) const TEXT: Self = Self(4);
    pub(super) const JSON: Self = Self(5);
    /// From here on, a value is in a word and has no spelling.
    pub(super) const INT: Self = Self(6);
    const FLOAT: Self = Self(7);
    const TIME: Self = Self(8);
    const INTERVAL: Self = Self(9);
}

/// A value that owns its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Datum {
    tag: Tag,
    word: i64,
    spelling: Box<str>,
}

impl Datum {
    /// Text or JSON that was put together from values. It is NULL if it is too long for a column's 32-bit offsets.
    pub(super) fn of_written<'a>(text: &'a [u8], kind: fn(&'a str) -> Value<'a>) -> Self {
        const LONGEST: usize = 1 << 30;
        str::from_utf8(text).ok().filter(|text| text.len() <= LONGEST).map_or(Value::Null, kind).into()
    }

    pub(super) fn value(&self) -> Value<'_> {
        Value::unpack(self.tag, || self.word, || &self.spelling)
    }

    /// The bytes that it has allocated.
    pub(super) fn memory(&self) -> usize {
        allocated(self.spelling.len())
    }
}

impl From<Value<'_>> for Datum {
    fn from(value: Value<'_>) -> Self {
        let (tag, word, spelling) = value.pack();
        Self { tag, word, spelling: spelling.unwrap_or_default().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_order_integers_and_doubles_exactly() {
        let ascending = [
            "-1e308",
            "-18446744073709551617",
            "-18446744073709551616",
            "-1.5",
            "-1",
            "-5e-324",
            "0",
            "5e-324",
            "0.1",
            "1",
            "9007199254740992.0",
            "9007199254740993",
            "9007199254740994.0",
            "18446744073709551615",
            "1e34",
            "1e308",
        ];
        let ranks = ascending.map(|digits| Value::Digits(digits).rank().unwrap());
        assert!(ranks.is_sorted_by(|one, other| one < other));
        for (one, other) in [("0", "-0.0"), ("500", "5e2"), ("9007199254740992", "9007199254740992.0")] {
            assert_eq!(Value::Digits(one).rank(), Value::Digits(other).rank());
        }
    }
}

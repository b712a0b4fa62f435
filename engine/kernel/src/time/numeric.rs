//! Dates that are all numbers and don't start with a full year. One line seldom tells the order of their parts.

use super::cursor::Cursor;
use super::forms::{dated, yearless};
use super::{NamedZone, Stamp, midnight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayMonthYear,
    MonthDayYear,
    YearMonthDay,
}

impl DateOrder {
    pub const ALL: [Self; 3] = [Self::DayMonthYear, Self::MonthDayYear, Self::YearMonthDay];
}

/// It is a real date in at least one order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumericStamp {
    first: u8,
    second: u8,
    /// A date with no year has only two parts.
    third: Option<u16>,
    has_dots: bool,
    zone: Option<NamedZone>,
    time_of_day: i64,
}

impl NumericStamp {
    /// Reads `03/04/2026 15:04:05`, `3/4/26, 3:04:05 PM`, `04.03.2026 15:04:05` or `03.04 15:04:05`.
    pub(super) fn read(cursor: &mut Cursor<'_>) -> Option<Stamp> {
        let start = cursor.at;
        let first = cursor.one_or_two_digits()? as u8;
        let separator = cursor.byte(b"/.-")?;
        let second = cursor.one_or_two_digits()? as u8;
        let is_padded = cursor.at - start == "03.04".len();
        let third = match cursor.byte(&[separator]) {
            // With dots and few digits it is more likely a version.
            Some(_) => {
                Some(cursor.digits::<4>().or_else(|| cursor.digits::<2>().filter(|_| is_padded || separator != b'.'))?)
            }
            None if is_padded => None,
            None => return None,
        };
        cursor.gap_before_clock()?;
        let (time_of_day, zone) = (cursor.clock()?, cursor.zone());
        let third = third.map(|third| third as u16);
        let stamp = Self { first, second, third, has_dots: separator == b'.', zone, time_of_day };
        DateOrder::ALL.iter().any(|&order| stamp.read_as(order).is_some()).then_some(Stamp::Numeric(stamp))
    }

    /// Gives `None` if it is no date in this order.
    pub fn read_as(self, order: DateOrder) -> Option<Stamp> {
        let (first, second, third) = (self.first.into(), self.second.into(), self.third.map(u32::from));
        let (year, month, day) = match order {
            DateOrder::DayMonthYear => (third, second, first),
            DateOrder::MonthDayYear => (third, first, second),
            DateOrder::YearMonthDay => (Some(first), second, third?),
        };
        match year {
            Some(year) => dated(midnight(full_year(year), month, day)?, self.time_of_day, self.zone),
            None => yearless(month, day, self.time_of_day, self.zone),
        }
    }

    /// No country that writes a whole date with dots puts the month first.
    pub fn is_unlikely_to_start_with_month(self) -> bool {
        self.has_dots && self.third.is_some()
    }
}

/// A year of two digits is in the century that POSIX gives it.
pub(super) fn full_year(year: u32) -> u32 {
    match year {
        0..69 => 2000 + year,
        69..100 => 1900 + year,
        _ => year,
    }
}

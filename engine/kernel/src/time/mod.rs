//! The ways that logs spell a time. Zones and missing years are left to the caller, who knows the clock.

mod abbreviation;
mod cursor;
mod utc;

pub use abbreviation::Abbreviation;
pub use utc::UtcReader;

use crate::number;
use cursor::Cursor;

pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const DAY: i64 = 86_400 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    /// Nanoseconds since the Unix epoch.
    Instant(i64),
    /// A time with no zone, counted as if it were UTC.
    Local(i64),
    /// A time whose zone has only its abbreviation, counted as if it were UTC.
    Abbreviated(i64, Abbreviation),
    Yearless {
        month: u8,
        day: u8,
        time_of_day: i64,
        zone: Option<NamedZone>,
    },
}

/// The zone that a stamp names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedZone {
    /// Minutes ahead of UTC.
    Lead(i16),
    Abbreviated(Abbreviation),
}

impl Stamp {
    /// `local` is counted as if it were UTC.
    #[inline(always)]
    pub fn in_zone(local: i64, zone: Option<NamedZone>) -> Option<Self> {
        match zone {
            None => Some(Self::Local(local)),
            Some(NamedZone::Lead(minutes)) => local.checked_sub(i64::from(minutes) * MINUTE).map(Self::Instant),
            Some(NamedZone::Abbreviated(abbreviation)) => Some(Self::Abbreviated(local, abbreviation)),
        }
    }
}

/// Nanoseconds from the Unix epoch to the start of a day, if that day exists and is in range.
#[inline]
pub fn midnight(year: u32, month: u32, day: u32) -> Option<i64> {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    let length = [31, 28 + u32::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    if day == 0 || day > *length.get(month.checked_sub(1)? as usize)? {
        return None;
    }
    // Years that start in March have their leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year.checked_sub(1)?, month + 9) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1;
    (i64::from(days) - 719_468).checked_mul(DAY)
}

/// The time that `text` starts with, and its length in bytes.
#[inline]
pub fn prefix(text: &[u8]) -> Option<(Stamp, usize)> {
    let attempt = |form: fn(&mut Cursor<'_>) -> Option<Stamp>| {
        let mut cursor = Cursor { text, at: 0 };
        form(&mut cursor).map(|stamp| (stamp, cursor.at))
    };
    match text.first()? {
        b'0'..=b'9' => attempt(year_first).or_else(|| attempt(day_first)).or_else(|| attempt(logcat)),
        b'A'..=b'Z' => attempt(month_first).or_else(|| attempt(weekday_first)),
        _ => None,
    }
}

/// The time that the whole of `text` spells, as a date or as an epoch number.
#[inline]
pub fn whole(text: &[u8]) -> Option<Stamp> {
    match prefix(text) {
        Some((stamp, len)) => (len == text.len()).then_some(stamp),
        None => epoch(text).map(Stamp::Instant),
    }
}

/// klog's `0102 15:04:05.000000`, which follows its level letter.
pub fn klog(text: &[u8]) -> Option<(Stamp, usize)> {
    let mut cursor = Cursor { text, at: 0 };
    let (month, day) = (cursor.digits::<2>()?, cursor.digits::<2>()?);
    cursor.byte(b" ")?;
    Some((yearless(month, day, cursor.time_of_day()?, None)?, cursor.at))
}

/// Seconds, milliseconds, microseconds or nanoseconds since the epoch, told apart by size.
/// A number below 10^8 (March 1973) is more likely a duration, so it is no time.
pub fn epoch(text: &[u8]) -> Option<i64> {
    let (whole, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let mut cursor = Cursor { text: rest, at: 0 };
    let fraction = cursor.fraction(b".");
    if cursor.byte(b"eE").is_some() {
        return scientific(text);
    }
    let value = number::integer(whole).filter(|_| cursor.at == rest.len())?;
    let unit = epoch_unit(value)?;
    value.checked_mul(unit)?.checked_add(fraction * unit / SECOND)
}

/// The nanoseconds in a unit of an epoch number, judged by its magnitude.
pub fn epoch_unit(value: i64) -> Option<i64> {
    match value {
        ..100_000_000 => None,
        100_000_000..100_000_000_000 => Some(SECOND),
        100_000_000_000..100_000_000_000_000 => Some(1_000_000),
        100_000_000_000_000..100_000_000_000_000_000 => Some(1_000),
        _ => Some(1),
    }
}

/// Go's zap writes `1.7e+09`. A double holds such a time to the microsecond.
fn scientific(text: &[u8]) -> Option<i64> {
    let value = number::decimal(text)?;
    let microseconds = value * epoch_unit(value as i64)? as f64 / 1e3;
    ((microseconds + 0.5) as i64).checked_mul(1_000)
}

#[inline(always)]
fn dated(date: i64, time_of_day: i64, zone: Option<NamedZone>) -> Option<Stamp> {
    Stamp::in_zone(date.checked_add(time_of_day)?, zone)
}

fn yearless(month: u32, day: u32, time_of_day: i64, zone: Option<NamedZone>) -> Option<Stamp> {
    const LEAP_YEAR: u32 = 2000;
    midnight(LEAP_YEAR, month, day).map(|_| Stamp::Yearless { month: month as u8, day: day as u8, time_of_day, zone })
}

/// Reads `2026-01-02T15:04:05.000Z`, `2026-01-02 15:04:05,000` or `2026/01/02 15:04:05`.
#[inline]
fn year_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let year = cursor.digits::<4>()?;
    let separator = cursor.byte(b"-/.")?;
    let month = cursor.digits::<2>()?;
    cursor.byte(&[separator])?;
    let date = midnight(year, month, cursor.digits::<2>()?)?;
    let is_iso = cursor.byte(b"T t_")? == b'T';
    dated(date, if is_iso { cursor.time_of_day()? } else { cursor.clock()? }, cursor.zone())
}

/// Reads `02/Jan/2026:15:04:05 +0000`, `02-Jan-2026 15:04:05.000` or `02 Jan 2026 15:04:05,000`.
fn day_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let day = cursor.one_or_two_digits()?;
    let separator = cursor.byte(b"/- ")?;
    let month = cursor.month()?;
    cursor.byte(&[separator])?;
    let date = midnight(cursor.digits::<4>()?, month, day)?;
    cursor.byte(b": ")?;
    dated(date, cursor.clock()?, cursor.zone())
}

/// Reads `01-02 15:04:05.000`.
fn logcat(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let month = cursor.digits::<2>()?;
    cursor.byte(b"-")?;
    let day = cursor.digits::<2>()?;
    cursor.byte(b" ")?;
    yearless(month, day, cursor.clock()?, cursor.zone())
}

fn month_and_day(cursor: &mut Cursor<'_>) -> Option<(u32, u32)> {
    let month = cursor.month()?;
    cursor.byte(b" ")?;
    cursor.byte(b" ");
    let day = cursor.one_or_two_digits()?;
    cursor.byte(b",");
    cursor.byte(b" ")?;
    Some((month, day))
}

/// Reads `Jan  2 15:04:05`, `Jan 2 2026 15:04:05` or `Jan 2, 2026, 3:04:05 PM`.
fn month_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let (month, day) = month_and_day(cursor)?;
    let Some(year) = cursor.digits::<4>() else {
        // In syslog a host follows the time, and it may be named `am` or `pm`.
        let is_before_host = |cursor: &mut Cursor<'_>| {
            cursor.time_of_day().filter(|_| matches!(cursor.text[cursor.at..], [b' ', b'a'..=b'z', ..]))
        };
        let time_of_day = cursor.optional(is_before_host).or_else(|| cursor.clock())?;
        // It may also be named like a zone, and then a program's name and a colon come next.
        let zone = cursor.optional(|cursor| {
            let (zone, rest) = (cursor.zone()?, cursor.text[cursor.at..].strip_prefix(b" "));
            let next_word = rest.and_then(|rest| rest.split(|&byte| byte == b' ').next());
            (matches!(zone, NamedZone::Lead(_)) || !next_word.is_some_and(|word| word.ends_with(b":"))).then_some(zone)
        });
        return yearless(month, day, time_of_day, zone);
    };
    cursor.byte(b",");
    cursor.byte(b" ")?;
    dated(midnight(year, month, day)?, cursor.clock()?, cursor.zone())
}

/// `Fri Jan 02 15:04:05.000000 2026`, `Fri Jan  2 15:04:05 UTC 2026`, `Fri, 02 Jan 2026 15:04:05 GMT`,
/// `Fri Jan 02 2026 15:04:05 GMT+0800`
fn weekday_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    cursor.name(&[b"Mon", b"Tue", b"Wed", b"Thu", b"Fri", b"Sat", b"Sun"])?;
    cursor.byte(b",");
    cursor.byte(b" ")?;
    let year_last = |cursor: &mut Cursor<'_>| {
        let (month, day) = month_and_day(cursor)?;
        let (time_of_day, zone) = (cursor.clock()?, cursor.zone());
        cursor.byte(b" ")?;
        dated(midnight(cursor.digits::<4>()?, month, day)?, time_of_day, zone)
    };
    let year_before_time =
        |cursor: &mut Cursor<'_>| month_first(cursor).filter(|stamp| !matches!(stamp, Stamp::Yearless { .. }));
    cursor.optional(year_last).or_else(|| cursor.optional(day_first)).or_else(|| year_before_time(cursor))
}

//! Each layout of a date and a time that is read with no `--time-format`.

use super::cursor::{Cursor, Seconds};
use super::numeric::{NumericStamp, full_year};
use super::{NamedZone, Stamp, midnight};

/// The time that `text` starts with, and its length in bytes.
#[inline]
pub(super) fn any(text: &[u8], seconds: Seconds) -> Option<(Stamp, usize)> {
    let attempt = |form: fn(&mut Cursor<'_>) -> Option<Stamp>| {
        let mut cursor = Cursor::new(text, seconds);
        form(&mut cursor).map(|stamp| (stamp, cursor.at))
    };
    match text.iter().take(7).take_while(|byte| byte.is_ascii_digit()).count() {
        0 if text.first()?.is_ascii_uppercase() => attempt(month_first).or_else(|| attempt(weekday_first)),
        1 | 2 => attempt(day_first).or_else(|| attempt(logcat)).or_else(|| attempt(NumericStamp::read)),
        4 => attempt(year_first).or_else(|| attempt(year_and_month_name)),
        6 | 7 => attempt(compact),
        _ => None,
    }
}

#[inline(always)]
pub(super) fn dated(date: i64, time_of_day: i64, zone: Option<NamedZone>) -> Option<Stamp> {
    Stamp::in_zone(date.checked_add(time_of_day)?, zone)
}

pub(super) fn yearless(month: u32, day: u32, time_of_day: i64, zone: Option<NamedZone>) -> Option<Stamp> {
    const LEAP_YEAR: u32 = 2000;
    midnight(LEAP_YEAR, month, day).map(|_| Stamp::Yearless { month: month as u8, day: day as u8, time_of_day, zone })
}

/// Reads `2026-01-02T15:04:05.000Z`, `2026-01-02 15:04:05,000`, `2026/1/2 15:04:05` or `2026.01.02 15:04:05`.
#[inline]
fn year_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let year = cursor.digits::<4>()?;
    let separator = cursor.byte(b"-/.:")?;
    let month = cursor.one_or_two_digits()?;
    cursor.byte(&[separator])?;
    let date = midnight(year, month, cursor.one_or_two_digits()?)?;
    let time_of_day = match cursor.byte(b"Tt") {
        Some(_) => cursor.time_of_day()?,
        None => {
            cursor.gap_before_clock()?;
            cursor.optional(Cursor::clock).or_else(|| cursor.dotted_clock())?
        }
    };
    dated(date, time_of_day, cursor.zone())
}

/// Reads `2026 Jan  2 15:04:05` or `2026-Jan-02 15:04:05`.
fn year_and_month_name(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let year = cursor.digits::<4>()?;
    let separator = cursor.byte(b" -/")?;
    let month = cursor.month()?;
    cursor.byte(&[separator])?;
    cursor.byte(b" ");
    let date = midnight(year, month, cursor.one_or_two_digits()?)?;
    cursor.gap_before_clock()?;
    dated(date, cursor.clock()?, cursor.zone())
}

/// Reads `20260102T150405Z`, `20260102-15:04:05`, `20260102150405` or `260102 150405`. Ids look much the same, so the
/// year must be a likely one.
pub(super) fn compact(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let (year, has_gap) = match cursor.text[cursor.at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        6 => (2000 + cursor.digits::<2>()?, true),
        8 => (cursor.digits::<4>()?, true),
        14 | 17 => (cursor.digits::<4>()?, false),
        _ => return None,
    };
    let date = midnight(year, cursor.digits::<2>()?, cursor.digits::<2>()?).filter(|_| (1990..2040).contains(&year))?;
    if has_gap {
        cursor.byte(b"T -_:")?;
        cursor.byte(b" ");
    }
    dated(date, cursor.optional(Cursor::clock).or_else(|| cursor.compact_clock())?, cursor.zone())
}

/// Reads `02/Jan/2026:15:04:05 +0000`, `02-JAN-26 15:04:05.000` or `2 January 2026 15:04:05,000`.
fn day_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let day = cursor.one_or_two_digits()?;
    let separator = cursor.byte(b"/- .")?;
    let month = cursor.month()?;
    cursor.byte(&[separator])?;
    // Old versions of Redis write no year.
    if separator == b' ' && cursor.text.get(cursor.at + 2) == Some(&b':') {
        return yearless(month, day, cursor.clock()?, None);
    }
    let year = cursor.digits::<4>().or_else(|| cursor.digits::<2>().map(full_year))?;
    cursor.gap_before_clock()?;
    dated(midnight(year, month, day)?, cursor.clock()?, cursor.zone())
}

/// Reads `0102 15:04:05.000000`.
pub(super) fn klog(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let (month, day) = (cursor.digits::<2>()?, cursor.digits::<2>()?);
    cursor.byte(b" ")?;
    yearless(month, day, cursor.time_of_day()?, None)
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
    cursor.byte(b" -")?;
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
        // Some devices put the year where the host should be.
        let year = cursor.optional(|cursor| {
            let year = cursor.byte(b" ").and_then(|_| cursor.digits::<4>()).filter(|year| (2000..2040).contains(year));
            year.filter(|_| matches!(cursor.text.get(cursor.at), None | Some(b' ' | b']' | b')')))
        });
        return match year {
            Some(year) => dated(midnight(year, month, day)?, time_of_day, zone),
            None => yearless(month, day, time_of_day, zone),
        };
    };
    cursor.gap_before_clock()?;
    dated(midnight(year, month, day)?, cursor.clock()?, cursor.zone())
}

/// `Fri Jan 02 15:04:05.000000 2026`, `Fri Jan  2 15:04:05 UTC 2026`, `Fri, 02 Jan 2026 15:04:05 GMT`,
/// `Fri Jan 02 2026 15:04:05 GMT+0800`
fn weekday_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    cursor.weekday()?;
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

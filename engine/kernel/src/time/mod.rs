//! The ways that logs spell a time. Zones and missing years are left to the caller, who knows the clock.

mod abbreviation;
mod utc;

pub use abbreviation::Abbreviation;
pub use utc::UtcReader;

use crate::number;

pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
const NOON: i64 = 12 * 60 * MINUTE;
const ONE_PM: i64 = 13 * 60 * MINUTE;
pub const DAY: i64 = 86_400 * SECOND;
/// The nanoseconds in one unit of a fraction with this many digits.
const FRACTION_SCALE: [i64; 10] = [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];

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

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    fn byte(&mut self, allowed: &[u8]) -> Option<u8> {
        let byte = *self.text.get(self.at).filter(|byte| allowed.iter().any(|other| other == *byte))?;
        self.at += 1;
        Some(byte)
    }

    #[inline(always)]
    fn digits<const COUNT: usize>(&mut self) -> Option<u32> {
        let digits: &[u8; COUNT] = self.text.get(self.at..)?.first_chunk()?;
        if !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        self.at += COUNT;
        Some(digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    #[inline(always)]
    fn one_or_two_digits(&mut self) -> Option<u32> {
        self.digits::<2>().or_else(|| self.digits::<1>())
    }

    /// Reads one of `names` and gives its place among them, from 1.
    fn name(&mut self, names: &[&[u8; 3]]) -> Option<u32> {
        let word: &[u8; 3] = self.text.get(self.at..)?.first_chunk()?;
        let index = names.iter().position(|name| *name == word)?;
        self.at += 3;
        Some(index as u32 + 1)
    }

    fn month(&mut self) -> Option<u32> {
        self.name(&[b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"])
    }

    /// Runs `read`, and goes back to where it started if that fails.
    #[inline(always)]
    fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        let value = read(self);
        if value.is_none() {
            self.at = start;
        }
        value
    }

    #[inline(always)]
    fn fraction(&mut self, marks: &[u8]) -> i64 {
        let nanoseconds = self.optional(|cursor| {
            cursor.byte(marks)?;
            let (mut value, mut count) = (0, 0);
            while let Some(digit) = cursor.digits::<1>() {
                if count < 9 {
                    (value, count) = (value * 10 + i64::from(digit), count + 1);
                }
            }
            (count > 0).then(|| value * FRACTION_SCALE[count])
        });
        nanoseconds.unwrap_or(0)
    }

    #[inline(always)]
    fn time_of_day(&mut self) -> Option<i64> {
        let hour = self.one_or_two_digits().filter(|&hour| hour < 24)?;
        self.byte(b":")?;
        let minute = self.digits::<2>().filter(|&minute| minute < 60)?;
        self.byte(b":")?;
        let second = self.digits::<2>().filter(|&second| second <= 60)?;
        Some(i64::from(hour * 3600 + minute * 60 + second) * SECOND + self.fraction(b".,"))
    }

    /// A time of day, with its AM or PM if it has one.
    #[inline(always)]
    fn clock(&mut self) -> Option<i64> {
        let time = self.time_of_day()?;
        let is_afternoon = self.optional(|cursor| {
            // Java 20 and later write a narrow no-break space.
            let _ = cursor.literal(b" ") || cursor.literal("\u{202F}".as_bytes());
            let half = cursor.byte(b"APap")?;
            let is_whole = cursor.byte(b"Mm").is_some() || cursor.literal(b".m.") || cursor.literal(b".M.");
            (is_whole && cursor.ends_word()).then_some(half.eq_ignore_ascii_case(&b'P'))
        });
        Some(match (is_afternoon, time) {
            (Some(true), ..NOON) => time + NOON,
            (Some(false), NOON..ONE_PM) => time - NOON,
            _ => time,
        })
    }

    #[inline(always)]
    fn literal(&mut self, wanted: &[u8]) -> bool {
        let is_there = self.text[self.at..].starts_with(wanted);
        self.at += if is_there { wanted.len() } else { 0 };
        is_there
    }

    fn ends_word(&self) -> bool {
        !self.text.get(self.at).is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_-/=%".contains(byte))
    }

    #[inline(always)]
    fn zone(&mut self) -> Option<NamedZone> {
        self.optional(|cursor| {
            let is_spaced = cursor.byte(b" ").is_some();
            let zone = match cursor.text.get(cursor.at)? {
                b'Z' | b'z' if !is_spaced => return cursor.byte(b"Zz").map(|_| NamedZone::Lead(0)),
                b'+' | b'-' => cursor.offset(is_spaced)?,
                b'A'..=b'Z' => cursor.zone_name()?,
                _ => return None,
            };
            (!cursor.text.get(cursor.at).is_some_and(u8::is_ascii_alphanumeric)).then_some(zone)
        })
    }

    /// `+08:00`, `+0800` or `+08`
    #[inline(always)]
    fn offset(&mut self, is_spaced: bool) -> Option<NamedZone> {
        let (sign, hours) = (self.byte(b"+-")?, self.digits::<2>().filter(|&hours| hours < 24)?);
        let Some(minutes) = self.offset_minutes() else {
            // After a space a number may start the message, as in "-12 left" or "+10.5".
            let is_a_count = match self.text[self.at..] {
                [b' ', b'a'..=b'z', ..] => sign == b'-' && hours >= 10,
                [b'.' | b',', b'0'..=b'9', ..] => true,
                _ => !self.ends_word(),
            };
            return (!is_spaced || (hours <= 14 && !is_a_count)).then(|| lead(sign, hours, 0));
        };
        // Go's default format names the zone after giving its offset, or repeats the hours if it has no name.
        self.optional(|cursor| {
            cursor.byte(b" ")?;
            let repeats = |cursor: &mut Self| (cursor.byte(&[sign]).and(cursor.digits::<2>())? == hours).then_some(());
            cursor.optional(repeats).or_else(|| cursor.zone_name().map(drop)).filter(|()| cursor.ends_word())
        });
        Some(lead(sign, hours, minutes))
    }

    #[inline(always)]
    fn offset_minutes(&mut self) -> Option<u32> {
        self.optional(|cursor| {
            cursor.byte(b":");
            cursor.digits::<2>().filter(|&minutes| minutes < 60)
        })
    }

    /// `UTC`, `GMT+08:00`, `UTC-5` or `CET`
    fn zone_name(&mut self) -> Option<NamedZone> {
        if self.name(&[b"UTC", b"GMT"]).is_some() {
            let offset = self.optional(|cursor| {
                let (sign, hours) = (cursor.byte(b"+-")?, cursor.one_or_two_digits().filter(|&hours| hours < 24)?);
                Some(lead(sign, hours, cursor.offset_minutes().unwrap_or(0)))
            });
            return offset.or(Some(NamedZone::Lead(0)));
        }
        let rest = &self.text[self.at..];
        let word = &rest[..rest.iter().take(5).take_while(|byte| byte.is_ascii_alphabetic()).count()];
        self.at += word.len();
        Abbreviation::find(word).filter(|_| self.ends_word()).map(NamedZone::Abbreviated)
    }
}

fn lead(sign: u8, hours: u32, minutes: u32) -> NamedZone {
    NamedZone::Lead((hours * 60 + minutes) as i16 * if sign == b'-' { -1 } else { 1 })
}

#[inline(always)]
fn dated(date: i64, time_of_day: i64, zone: Option<NamedZone>) -> Option<Stamp> {
    Stamp::in_zone(date.checked_add(time_of_day)?, zone)
}

fn yearless(month: u32, day: u32, time_of_day: i64, zone: Option<NamedZone>) -> Option<Stamp> {
    const LEAP_YEAR: u32 = 2000;
    midnight(LEAP_YEAR, month, day).map(|_| Stamp::Yearless { month: month as u8, day: day as u8, time_of_day, zone })
}

/// `2026-01-02T15:04:05.000Z`, `2026-01-02 15:04:05,000`, `2026/01/02 15:04:05`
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

/// `02/Jan/2026:15:04:05 +0000`, `02-Jan-2026 15:04:05.000`, `02 Jan 2026 15:04:05,000`
fn day_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let day = cursor.one_or_two_digits()?;
    let separator = cursor.byte(b"/- ")?;
    let month = cursor.month()?;
    cursor.byte(&[separator])?;
    let date = midnight(cursor.digits::<4>()?, month, day)?;
    cursor.byte(b": ")?;
    dated(date, cursor.clock()?, cursor.zone())
}

/// `01-02 15:04:05.000`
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

/// `Jan  2 15:04:05`, `Jan 2 2026 15:04:05`, `Jan 2, 2026, 3:04:05 PM`
fn month_first(cursor: &mut Cursor<'_>) -> Option<Stamp> {
    let (month, day) = month_and_day(cursor)?;
    let Some(year) = cursor.digits::<4>() else {
        // In syslog a host follows the time, and it may be named `am` or `pm`.
        let is_before_host = |cursor: &mut Cursor<'_>| {
            cursor.time_of_day().filter(|_| matches!(cursor.text[cursor.at..], [b' ', b'a'..=b'z', ..]))
        };
        let time_of_day = cursor.optional(is_before_host).or_else(|| cursor.clock())?;
        return yearless(month, day, time_of_day, cursor.zone());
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

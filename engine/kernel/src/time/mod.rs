//! The ways that logs spell a time. Zones and missing years are left to the caller, who knows the clock.

mod abbreviation;
mod cursor;
mod forms;
mod numeric;
mod utc;

pub use abbreviation::Abbreviation;
pub use numeric::{DateOrder, NumericStamp};
pub use utc::UtcReader;

use crate::number;
use cursor::{Cursor, Seconds};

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
    /// A date such as `03/04/26`, whose parts may be in several orders.
    Numeric(NumericStamp),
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
    forms::any(text, Seconds::Required)
}

/// The length of what looks like a time at the start of `text`. For the form of access logs, only the outline is checked.
#[inline(always)]
pub fn prefix_len(text: &[u8]) -> Option<usize> {
    match text {
        [
            b'0'..=b'3',
            _,
            b'/',
            _,
            _,
            _,
            b'/',
            _,
            _,
            _,
            _,
            b':',
            _,
            _,
            b':',
            _,
            _,
            b':',
            _,
            _,
            b' ',
            b'+' | b'-',
            rest @ ..,
        ] if rest.first_chunk::<4>().is_some_and(|offset| offset.iter().all(u8::is_ascii_digit)) => {
            Some("02/Jan/2026:15:04:05 +0000".len())
        }
        _ => prefix(text).map(|(_, len)| len),
    }
}

/// The time that the whole of `text` spells, as a date or as an epoch number.
#[inline]
pub fn whole(text: &[u8]) -> Option<Stamp> {
    let text = if let [b'[', inside @ .., b']'] = text { inside } else { text };
    let Some((stamp, len)) = forms::any(text, Seconds::Optional) else {
        // Microsoft's older serialisers write `/Date(1772618400000)/`.
        let number = text.strip_prefix(b"/Date(").and_then(|rest| rest.strip_suffix(b")/"));
        return epoch(number.unwrap_or(text)).map(Stamp::Instant);
    };
    match (stamp, &text[len..]) {
        // Java names the zone after its offset, and Go adds the reading of its monotonic clock.
        (_, []) | (Stamp::Instant(_), [b'[', .., b']'] | [b' ', b'm', b'=', ..]) => Some(stamp),
        _ => None,
    }
}

/// klog's `0102 15:04:05.000000`, or glog's with a year before it. Both follow a level letter.
pub fn klog(text: &[u8]) -> Option<(Stamp, usize)> {
    let mut cursor = Cursor::new(text, Seconds::Required);
    let stamp = cursor.optional(forms::klog).or_else(|| forms::compact(&mut cursor))?;
    Some((stamp, cursor.at))
}

/// Seconds, milliseconds, microseconds or nanoseconds since the epoch, told apart by size.
/// A number below 10^8 (March 1973) is more likely a duration, so it is no time.
pub fn epoch(text: &[u8]) -> Option<i64> {
    let (whole, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let mut cursor = Cursor::new(rest, Seconds::Required);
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

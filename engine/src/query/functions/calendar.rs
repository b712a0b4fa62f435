//! The parts and units of the calendar. It is that of UTC, unless `AT TIME ZONE` has given a time another.

use super::time::binned;
use super::zones::{lead, rounded_locally};
use super::{BadArgument, Function, Prepared, Setup, prepared, routine};
use crate::base::clock::{MILLISECOND, SECOND};
use crate::query::value::Type::{Number, Text, Time};
use crate::query::value::Value;
use crate::record::times::timestamp;
use jiff::Span;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use lograil_kernel::time::{self, DAY};

const WEEK: i64 = 7 * DAY;
/// This is 1970-01-05.
const A_MONDAY: i64 = 4 * DAY;

pub(super) const TABLE: &[Function] = &[
    prepared(&["date_trunc", "datetrunc"], &[Text, Time], Time, date_trunc),
    prepared(&["date_diff", "datediff"], &[Text, Time, Time], Number, date_diff),
    prepared(&["date_part", "datepart"], &[Text, Time], Number, |setup| part(setup, setup.literal(0)?)),
    // The second argument is the text of an interval with months or years. A month after 31 January is 28 February.
    prepared(&["time + months"], &[Time, Text], Time, |setup| moved(setup, 1)),
    prepared(&["time - months"], &[Time, Text], Time, |setup| moved(setup, -1)),
    prepared(&["year"], &[Time], Number, |setup| part(setup, "year")),
    prepared(&["quarter"], &[Time], Number, |setup| part(setup, "quarter")),
    prepared(&["month"], &[Time], Number, |setup| part(setup, "month")),
    prepared(&["week", "weekofyear"], &[Time], Number, |setup| part(setup, "week")),
    prepared(&["day", "dayofmonth"], &[Time], Number, |setup| part(setup, "day")),
    prepared(&["dayofyear"], &[Time], Number, |setup| part(setup, "doy")),
    prepared(&["dayofweek", "weekday"], &[Time], Number, |setup| part(setup, "dow")),
    prepared(&["isodow"], &[Time], Number, |setup| part(setup, "isodow")),
    prepared(&["hour"], &[Time], Number, |setup| part(setup, "hour")),
    prepared(&["minute"], &[Time], Number, |setup| part(setup, "minute")),
    prepared(&["second"], &[Time], Number, |setup| part(setup, "second")),
    prepared(&["millisecond"], &[Time], Number, |setup| part(setup, "millisecond")),
    prepared(&["microsecond"], &[Time], Number, |setup| part(setup, "microsecond")),
];

#[derive(Clone, Copy)]
enum Unit {
    Nanoseconds(i64),
    Months(u32),
}

impl Unit {
    fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let singular = name.strip_suffix('s').filter(|singular| singular.len() > 1);
        Some(match singular.unwrap_or(&name) {
            "microsecond" | "us" => Self::Nanoseconds(1000),
            "millisecond" | "ms" => Self::Nanoseconds(MILLISECOND),
            "second" | "sec" | "s" => Self::Nanoseconds(SECOND),
            "minute" | "min" => Self::Nanoseconds(60 * SECOND),
            "hour" | "hr" | "h" => Self::Nanoseconds(3600 * SECOND),
            "day" | "d" => Self::Nanoseconds(DAY),
            "week" => Self::Nanoseconds(WEEK),
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return None,
        })
    }

    /// The unit that is a call's first argument.
    fn of(setup: &Setup<'_>) -> Result<Self, BadArgument> {
        let units = "microsecond, millisecond, second, minute, hour, day, week, month, quarter and year";
        Self::named(setup.literal(0)?).ok_or_else(|| BadArgument(0, format!("the units are {units}")))
    }

    /// The start of the unit that a time is in.
    #[inline]
    fn start(self, time: i64) -> Option<i64> {
        match self {
            Self::Nanoseconds(length) => binned(time, length, A_MONDAY),
            Self::Months(months) => {
                let date = civil(time);
                time::midnight(date.year() as u32, (date.month() as u32 - 1) / months * months + 1, 1)
            }
        }
    }
}

/// The length of one of `date_trunc`'s units, if that is fixed.
pub(in crate::query) fn unit_length(unit: &str) -> Option<i64> {
    if let Unit::Nanoseconds(length) = Unit::named(unit)? { Some(length) } else { None }
}

fn civil(time: i64) -> DateTime {
    Offset::UTC.to_datetime(timestamp(time))
}

fn date_trunc(setup: &Setup<'_>) -> Prepared {
    let unit = Unit::of(setup)?;
    match setup.zone.clone() {
        None => routine(move |args, _| unit.start(args[1].nanoseconds()?).map(Value::Time)),
        Some(zone) => routine(move |args, _| {
            rounded_locally(args[1].nanoseconds()?, &zone, |local| unit.start(local)).map(Value::Time)
        }),
    }
}

fn moved(setup: &Setup<'_>, direction: i64) -> Prepared {
    let span = setup.literal(1)?.trim().to_lowercase().parse::<Span>().and_then(|span| span.checked_mul(direction));
    let span = span.map_err(|_| BadArgument(1, "expected a length of time, as in INTERVAL '5 minutes'".into()))?;
    let zone = setup.calendar();
    routine(move |args, _| {
        let local = zone.to_datetime(timestamp(args[0].nanoseconds()?)).checked_add(span).ok()?;
        zone.to_timestamp(local).ok()?.as_nanosecond().try_into().ok().map(Value::Time)
    })
}

/// Counts the starts of a unit that lie between two times, so 10:59 to 11:00 is an hour. A week is seven days.
fn date_diff(setup: &Setup<'_>) -> Prepared {
    let (unit, zone) = (Unit::of(setup)?, setup.calendar());
    routine(move |args, _| {
        let (from, to) = (args[1].nanoseconds()?, args[2].nanoseconds()?);
        let local = |time: i64| time.checked_add(lead(&zone, time));
        let days = || Some(local(to)?.div_euclid(DAY) - local(from)?.div_euclid(DAY));
        Some(Value::Int(match unit {
            Unit::Nanoseconds(DAY) => days()?,
            Unit::Nanoseconds(WEEK) => days()? / 7,
            // A change of the clocks makes no hour pass, so both times are read with one offset.
            Unit::Nanoseconds(length) => {
                let units = |time: i64| Some(time.checked_add(lead(&zone, from))?.div_euclid(length));
                units(to)? - units(from)?
            }
            Unit::Months(months) => {
                let units =
                    |date: DateTime| (i64::from(date.year()) * 12 + i64::from(date.month()) - 1) / i64::from(months);
                units(civil(local(to)?)) - units(civil(local(from)?))
            }
        }))
    })
}

/// The time is the call's last argument.
fn part(setup: &Setup<'_>, name: &str) -> Prepared {
    fn within_minute(time: DateTime) -> i64 {
        i64::from(time.second()) * SECOND + i64::from(time.subsec_nanosecond())
    }
    let part: fn(DateTime) -> i64 = match name.to_lowercase().trim_end_matches('s') {
        "epoch" => return routine(|args, _| Value::from_float(args.last()?.nanoseconds()? as f64 / 1e9)),
        "year" => |time| time.year().into(),
        "quarter" => |time| (i64::from(time.month()) + 2) / 3,
        "month" => |time| time.month().into(),
        "week" => |time| time.date().iso_week_date().week().into(),
        "day" => |time| time.day().into(),
        "doy" | "dayofyear" => |time| time.day_of_year().into(),
        "dow" | "dayofweek" => |time| time.weekday().to_sunday_zero_offset().into(),
        "isodow" => |time| time.weekday().to_monday_one_offset().into(),
        "hour" => |time| time.hour().into(),
        "minute" => |time| time.minute().into(),
        "second" => |time| time.second().into(),
        "millisecond" => |time| within_minute(time) / MILLISECOND,
        "microsecond" => |time| within_minute(time) / 1000,
        _ => {
            let parts = "year, quarter, month, week, day, doy, dow, isodow, hour, minute, second, millisecond, \
                         microsecond and epoch";
            return Err(BadArgument(0, format!("the parts are {parts}")));
        }
    };
    let zone = setup.calendar();
    routine(move |args, _| Some(Value::Int(part(zone.to_datetime(timestamp(args.last()?.nanoseconds()?))))))
}

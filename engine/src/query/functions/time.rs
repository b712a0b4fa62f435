//! Times and intervals. Calendars are those of UTC.

use super::{BadArgument, Function, Prepared, Setup, plain, prepared, routine};
use crate::base::clock::{MILLISECOND, SECOND};
use crate::query::value::Type::{Any, Interval, Number, Text, Time};
use crate::query::value::{self, Value};
use crate::record::times::{Times, timestamp};
use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo, Timestamp};
use lograil_kernel::time::{self, DAY};

const WEEK: i64 = 7 * DAY;
/// This is 1970-01-05.
const A_MONDAY: i64 = 4 * DAY;

pub(super) const TABLE: &[Function] = &[
    prepared(&["to_timestamp"], &[Any, Text], Time, to_timestamp).optional(1),
    plain(&["to_timestamp_seconds", "from_unixtime"], &[Number], Time, |args, _| {
        scaled(args[0], SECOND).map(Value::Time)
    }),
    plain(&["to_timestamp_millis"], &[Number], Time, |args, _| scaled(args[0], MILLISECOND).map(Value::Time)),
    plain(&["to_timestamp_micros"], &[Number], Time, |args, _| scaled(args[0], 1000).map(Value::Time)),
    plain(&["to_timestamp_nanos"], &[Number], Time, |args, _| scaled(args[0], 1).map(Value::Time)),
    plain(&["to_unixtime"], &[Time], Number, |args, _| Some(Value::Int(args[0].nanoseconds()?.div_euclid(SECOND)))),
    prepared(&["to_char", "date_format"], &[Time, Text], Text, to_char),
    prepared(&["date_trunc", "datetrunc"], &[Text, Time], Time, date_trunc),
    prepared(&["date_part", "datepart"], &[Text, Time], Number, date_part),
    prepared(&["date_bin"], &[Interval, Time, Time], Time, |setup| {
        match setup.constants[0].and_then(Value::nanoseconds) {
            Some(width @ 1..) => routine(move |args, _| {
                binned(args[1].nanoseconds()?, width, args.get(2).map_or(Some(0), |origin| origin.nanoseconds())?)
            }),
            _ => Err(BadArgument(0, "this must be a length of time, as in INTERVAL '1 minute'".into())),
        }
    })
    .optional(1),
    plain(&["as interval"], &[Any], Interval, |args, _| {
        args[0].nanoseconds().or_else(|| interval(args[0].text()?)).map(Value::Interval)
    }),
    plain(&["time + interval"], &[Time, Interval], Time, |args, _| on_both(args, i64::checked_add).map(Value::Time)),
    plain(&["time - interval"], &[Time, Interval], Time, |args, _| on_both(args, i64::checked_sub).map(Value::Time)),
    plain(&["time - time"], &[Time, Time], Interval, |args, _| on_both(args, i64::checked_sub).map(Value::Interval)),
    plain(&["interval + interval"], &[Interval, Interval], Interval, |args, _| {
        on_both(args, i64::checked_add).map(Value::Interval)
    }),
    plain(&["interval - interval"], &[Interval, Interval], Interval, |args, _| {
        on_both(args, i64::checked_sub).map(Value::Interval)
    }),
    plain(&["interval * number"], &[Interval, Number], Interval, |args, _| {
        scaled(args[1], args[0].nanoseconds()?).map(Value::Interval)
    }),
    plain(&["seconds in"], &[Interval], Number, |args, _| Value::from_float(args[0].nanoseconds()? as f64 / 1e9)),
];

/// Reads `5 minutes` or `1h30m`. Months and years have no fixed length.
pub(in crate::query) fn interval(text: &str) -> Option<i64> {
    let span: Span = text.trim().to_lowercase().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_nanos().try_into().ok()
}

/// The length of one of `date_trunc`'s units, if that is fixed.
pub(in crate::query) fn unit_length(unit: &str) -> Option<i64> {
    let lengths = [
        ("microsecond", 1000),
        ("millisecond", MILLISECOND),
        ("second", SECOND),
        ("minute", 60 * SECOND),
        ("hour", 3600 * SECOND),
        ("day", DAY),
        ("week", WEEK),
    ];
    lengths.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name)).map(|(_, length)| length)
}

fn on_both(args: &[Value<'_>], operation: fn(i64, i64) -> Option<i64>) -> Option<i64> {
    operation(args[0].nanoseconds()?, args[1].nanoseconds()?)
}

fn scaled(count: Value<'_>, unit: i64) -> Option<i64> {
    let fraction = match count.number()? {
        value::Number::Int(_) => 0,
        value::Number::Float(float) => (float.fract() * unit as f64).round() as i64,
    };
    count.int()?.checked_mul(unit)?.checked_add(fraction)
}

fn binned<'a>(time: i64, width: i64, origin: i64) -> Option<Value<'a>> {
    time.checked_sub(time.checked_sub(origin)?.rem_euclid(width)).map(Value::Time)
}

fn civil(time: Value<'_>) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(timestamp(time.nanoseconds()?)))
}

fn to_timestamp(setup: &Setup<'_>) -> Prepared {
    let mut times = match setup.literal(1)? {
        "" => setup.resources.times.clone(),
        format => setup.resources.times.clone().with_format(format).map_err(|reason| BadArgument(1, reason))?,
    };
    routine(move |args, _| instant(args[0], &mut times).map(Value::Time))
}

fn instant(value: Value<'_>, times: &mut Times) -> Option<i64> {
    let spelled = value.text().and_then(|text| times.of_value(text.as_bytes()));
    spelled.or_else(|| match (value, value.int()) {
        (Value::Time(time), _) => Some(time),
        (_, Some(count)) => scaled(value, time::epoch_unit(count).unwrap_or(SECOND)),
        // A date, or a time with no seconds.
        _ => {
            let text = value.text()?;
            let instant = text.parse::<Timestamp>().or_else(|_| times.zone.to_timestamp(text.parse::<DateTime>()?));
            instant.ok()?.as_nanosecond().try_into().ok()
        }
    })
}

fn to_char(setup: &Setup<'_>) -> Prepared {
    let format = setup.literal(1)?.to_owned();
    let parts = |time: i64| BrokenDownTime::from(&timestamp(time).to_zoned_datetime(jiff::tz::TimeZone::UTC));
    parts(0).to_string(&format).map_err(|error| BadArgument(1, error.to_string()))?;
    routine(move |args, out| parts(args[0].nanoseconds()?).format(&format, &mut *out).ok().map(|()| Value::Text(out)))
}

fn date_trunc(setup: &Setup<'_>) -> Prepared {
    let unit = setup.literal(0)?.to_lowercase();
    let months = match (unit.as_str(), unit_length(&unit)) {
        (_, Some(length)) => return routine(move |args, _| binned(args[1].nanoseconds()?, length, A_MONDAY)),
        ("month", _) => 1,
        ("quarter", _) => 3,
        ("year", _) => 12,
        _ => {
            let units = "microsecond, millisecond, second, minute, hour, day, week, month, quarter and year";
            return Err(BadArgument(0, format!("the units are {units}")));
        }
    };
    routine(move |args, _| {
        let date = civil(args[1])?;
        time::midnight(date.year() as u32, (date.month() as u32 - 1) / months * months + 1, 1).map(Value::Time)
    })
}

fn date_part(setup: &Setup<'_>) -> Prepared {
    fn within_minute(time: DateTime) -> i64 {
        i64::from(time.second()) * SECOND + i64::from(time.subsec_nanosecond())
    }
    let part: fn(DateTime) -> i64 = match setup.literal(0)?.to_lowercase().trim_end_matches('s') {
        "epoch" => return routine(|args, _| Value::from_float(args[1].nanoseconds()? as f64 / 1e9)),
        "year" => |time| time.year().into(),
        "quarter" => |time| (i64::from(time.month()) + 2) / 3,
        "month" => |time| time.month().into(),
        "week" => |time| time.date().iso_week_date().week().into(),
        "day" => |time| time.day().into(),
        "doy" => |time| time.day_of_year().into(),
        "dow" => |time| time.weekday().to_sunday_zero_offset().into(),
        "hour" => |time| time.hour().into(),
        "minute" => |time| time.minute().into(),
        "second" => |time| time.second().into(),
        "millisecond" => |time| within_minute(time) / MILLISECOND,
        "microsecond" => |time| within_minute(time) / 1000,
        _ => {
            let parts =
                "year, quarter, month, week, day, doy, dow, hour, minute, second, millisecond, microsecond and epoch";
            return Err(BadArgument(0, format!("the parts are {parts}")));
        }
    };
    routine(move |args, _| Some(Value::Int(part(civil(args[1])?))))
}

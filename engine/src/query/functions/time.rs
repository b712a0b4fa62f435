//! Times and intervals.

use super::time_formats::format_of;
use super::zones::rounded_locally;
use super::{BadArgument, Function, Prepared, Setup, plain, prepared, routine};
use crate::base::clock::{MILLISECOND, SECOND};
use crate::query::value::Type::{Any, Interval, Number, Text, Time};
use crate::query::value::{self, Value};
use crate::record::times::Times;
use jiff::civil::DateTime;
use jiff::{Span, SpanRelativeTo, Timestamp};
use lograil_kernel::time;

pub(super) const TABLE: &[Function] = &[
    prepared(&["to_timestamp"], &[Any, Text], Time, to_timestamp).optional(1),
    plain(&["to_timestamp_seconds", "from_unixtime"], &[Number], Time, |args, _| {
        scaled(args[0], SECOND).map(Value::Time)
    }),
    plain(&["to_timestamp_millis"], &[Number], Time, |args, _| scaled(args[0], MILLISECOND).map(Value::Time)),
    plain(&["to_timestamp_micros"], &[Number], Time, |args, _| scaled(args[0], 1000).map(Value::Time)),
    plain(&["to_timestamp_nanos"], &[Number], Time, |args, _| scaled(args[0], 1).map(Value::Time)),
    plain(&["to_unixtime"], &[Time], Number, |args, _| Some(Value::Int(args[0].nanoseconds()?.div_euclid(SECOND)))),
    prepared(&["epoch_ms"], &[Any], Any, |setup| {
        let mut times = setup.resources.times.clone();
        // It goes either way: from a number to a time, or from a time or an interval to a number.
        routine(move |args, _| match args[0].number() {
            Some(_) => scaled(args[0], MILLISECOND).map(Value::Time),
            None => {
                let nanoseconds = args[0].nanoseconds().or_else(|| instant(args[0], &mut times))?;
                Some(Value::Int(nanoseconds.div_euclid(MILLISECOND)))
            }
        })
    }),
    plain(&["epoch_us"], &[Time], Number, |args, _| Some(Value::Int(args[0].nanoseconds()?.div_euclid(1000)))),
    plain(&["epoch_ns"], &[Time], Number, |args, _| args[0].nanoseconds().map(Value::Int)),
    prepared(&["date_bin"], &[Interval, Time, Time], Time, |setup| {
        let width = bin_width(setup)?;
        routine(move |args, _| {
            let origin = args.get(2).map_or(Some(0), |origin| origin.nanoseconds())?;
            binned(args[1].nanoseconds()?, width, origin).map(Value::Time)
        })
    })
    .optional(1),
    // The bins follow the clocks of the time's zone, on which the origin is read too.
    prepared(&["local date_bin"], &[Interval, Time, Time], Time, |setup| {
        let (width, zone) = (bin_width(setup)?, setup.calendar());
        routine(move |args, _| {
            let origin = args[2].nanoseconds()?;
            rounded_locally(args[1].nanoseconds()?, &zone, |local| binned(local, width, origin)).map(Value::Time)
        })
    }),
    plain(&["as interval"], &[Any], Interval, |args, _| {
        args[0].nanoseconds().or_else(|| interval(args[0].text()?)).map(Value::Interval)
    }),
    plain(&["time + interval", "date_add"], &[Time, Interval], Time, |args, _| {
        on_both(args, i64::checked_add).map(Value::Time)
    }),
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
    plain(&["interval / number"], &[Interval, Number], Interval, |args, _| {
        let nanoseconds = args[0].nanoseconds()?;
        match args[1].number()? {
            value::Number::Int(divisor) => i128::from(nanoseconds).checked_div(divisor)?.try_into().ok(),
            value::Number::Float(divisor) => scaled(Value::from_float(nanoseconds as f64 / divisor)?, 1),
        }
        .map(Value::Interval)
    }),
    plain(&["to_milliseconds"], &[Number], Interval, |args, _| scaled(args[0], MILLISECOND).map(Value::Interval)),
    plain(&["to_seconds"], &[Number], Interval, |args, _| scaled(args[0], SECOND).map(Value::Interval)),
    plain(&["to_minutes"], &[Number], Interval, |args, _| scaled(args[0], time::MINUTE).map(Value::Interval)),
    plain(&["nanoseconds in"], &[Interval], Number, |args, _| args[0].nanoseconds().map(Value::Int)),
    plain(&["interval of nanoseconds"], &[Number], Interval, |args, _| scaled(args[0], 1).map(Value::Interval)),
    plain(&["seconds in"], &[Interval], Number, |args, _| Value::from_float(args[0].nanoseconds()? as f64 / 1e9)),
];

/// Reads `5 minutes` or `1h30m`. Months and years have no fixed length.
pub(in crate::query) fn interval(text: &str) -> Option<i64> {
    let span: Span = text.trim().to_lowercase().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_nanos().try_into().ok()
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

fn bin_width(setup: &Setup<'_>) -> Result<i64, BadArgument> {
    let width = setup.constants[0].and_then(Value::nanoseconds).filter(|&width| width > 0);
    width.ok_or_else(|| BadArgument(0, "this must be a length of time, as in INTERVAL '1 minute'".into()))
}

#[inline]
pub(super) fn binned(time: i64, width: i64, origin: i64) -> Option<i64> {
    time.checked_sub(time.checked_sub(origin)?.rem_euclid(width))
}

fn to_timestamp(setup: &Setup<'_>) -> Prepared {
    let mut times = setup.resources.times.clone();
    if setup.constants.len() > 1 {
        times = times.with_format(format_of(setup)?).map_err(|reason| BadArgument(1, reason))?;
    }
    routine(move |args, _| instant(args[0], &mut times).map(Value::Time))
}

pub(super) fn instant(value: Value<'_>, times: &mut Times) -> Option<i64> {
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

//! `AT TIME ZONE`. A time stays the same instant. Its zone is known when the query is bound, and decides what the
//! calendar functions make of it and how it is written.

use super::time::instant;
use super::{BadArgument, Function, Resources, Routine, prepared, routine};
use crate::base::clock::SECOND;
use crate::query::value::Type::{Text, Time};
use crate::query::value::Value;
use crate::record::times::{Times, timestamp};
use jiff::tz::{Offset, TimeZone};
use lograil_kernel::time::DAY;
use std::fmt::Write;

pub(super) const TABLE: &[Function] = &[prepared(&["time with offset"], &[Time], Text, |setup| {
    let zone = setup.calendar();
    routine(move |args, out| {
        let time = timestamp(args[0].nanoseconds()?);
        write!(out, "{}", time.display_with_offset(zone.to_offset(time))).ok().map(|()| Value::Text(out))
    })
})];

/// The zone with this name, and a routine that reads times. It takes one that has no zone to be in this one.
pub(in crate::query) fn reader(name: &str, resources: &Resources) -> Result<(TimeZone, Box<dyn Routine>), BadArgument> {
    let unknown = |_| BadArgument(1, format!("'{name}' is neither a known zone nor an offset like +02:00"));
    let mut times = resources.times.clone();
    times.zone = Times::new(Some(name), None).map_err(unknown)?.zone;
    Ok((TimeZone::clone(&times.zone), routine(move |args, _| instant(args[0], &mut times).map(Value::Time))?))
}

/// The zone of the run and a routine that passes times on, unless that zone keeps to UTC all year.
pub(in crate::query) fn local(resources: &Resources) -> Option<(TimeZone, Box<dyn Routine>)> {
    const JANUARY_AND_JULY: [i64; 2] = [20_454 * DAY, 20_635 * DAY];
    let zone = TimeZone::clone(&resources.times.zone);
    let differs = JANUARY_AND_JULY.iter().any(|&time| lead(&zone, time) != 0);
    differs.then_some(zone).zip(routine(|args, _| args[0].nanoseconds().map(Value::Time)).ok())
}

/// How far the zone's clocks are ahead of UTC at a time.
pub(super) fn lead(zone: &TimeZone, time: i64) -> i64 {
    i64::from(zone.to_offset(timestamp(time)).seconds()) * SECOND
}

/// Rounds down what the zone's clocks show at `time`, and gives the instant at which they showed that. In the hour that
/// comes twice, each pass keeps to itself.
pub(super) fn rounded_locally(time: i64, zone: &TimeZone, round: impl FnOnce(i64) -> Option<i64>) -> Option<i64> {
    let own_lead = lead(zone, time);
    let local = round(time.checked_add(own_lead)?)?;
    let with_own_lead = local.checked_sub(own_lead)?;
    if lead(zone, with_own_lead) == own_lead {
        return Some(with_own_lead);
    }
    zone.to_timestamp(Offset::UTC.to_datetime(timestamp(local))).ok()?.as_nanosecond().try_into().ok()
}

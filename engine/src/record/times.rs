//! Turning a log's stamps into instants.

use super::date_order::{DateEvidence, DateOrders, Readings};
use crate::base::error::Error;
use crate::base::notice::Notice;
use crate::base::sync::OnceFlag;
use jiff::Timestamp;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use lograil_kernel::parse::plain;
use lograil_kernel::time::{self, Abbreviation, DAY, DateOrder, MINUTE, NumericStamp, Stamp};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

/// A stamp with no year may be this far ahead of its file's clock before it is taken for last year's.
const CLOCK_SKEW: i64 = 2 * DAY;
/// A log's clock may be this far from the machine's, if it is read in the wrong zone.
pub(crate) const LARGEST_ZONE_OFFSET: i64 = 15 * 60 * MINUTE;

/// Finding the system's zone takes milliseconds, so that waits until a stamp needs it.
#[derive(Clone, Default)]
pub(crate) struct Zone(OnceLock<TimeZone>);

impl Deref for Zone {
    type Target = TimeZone;

    fn deref(&self) -> &TimeZone {
        self.0.get_or_init(TimeZone::system)
    }
}

#[derive(Clone)]
pub(crate) struct Times {
    pub(crate) zone: Zone,
    custom_format: Option<String>,
    /// The last local minute that was looked up, and the zone's lead over UTC then.
    last_minute: (i64, i64),
    /// The same for the last abbreviation, with no lead if it is ambiguous.
    last_abbreviation: Option<((i64, Abbreviation), Option<i64>)>,
    /// The first ambiguous abbreviation that any thread has met, and whether that was told.
    ambiguity: Arc<(OnceLock<Abbreviation>, OnceFlag)>,
    /// When the source was last written.
    written: i64,
    /// The last day of writing that was looked up, and its year in UTC.
    year_of_day: (i64, i16),
    pub(crate) dates: Dates,
}

/// What is known of the order of day, month and year in the source that is being read.
#[derive(Clone, Default)]
pub(crate) struct Dates {
    pub(crate) orders: DateOrders,
    /// While there is one, it is shown each date whose order is not plain.
    pub(crate) witness: Option<DateEvidence>,
    /// Such a date was met while the order was open.
    pub(crate) needs_settling: bool,
    /// One was left unread, since it could be several.
    pub(crate) was_ambiguous: bool,
}

impl Times {
    pub(crate) fn new(zone: Option<&str>, custom_format: Option<&str>) -> Result<Self, Error> {
        let named = |name: &str| {
            jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| {
                Error::invalid("time_zone", format!("{name:?} is neither a known zone nor an offset like +02:00"))
            })
        };
        let zone = zone.map(named).transpose()?.map_or_else(Zone::default, |zone| Zone(zone.into()));
        let times = Self {
            zone,
            custom_format: None,
            last_minute: (i64::MIN, 0),
            last_abbreviation: None,
            ambiguity: Arc::default(),
            written: 0,
            year_of_day: (0, 1970),
            dates: Dates::default(),
        };
        let Some(format) = custom_format else { return Ok(times) };
        if !format.contains('%') {
            return Err(Error::invalid("time_format", "it has no codes; write them as in %Y-%m-%d %H:%M:%S"));
        }
        times.with_format(format).map_err(|reason| Error::invalid("time_format", reason))
    }

    /// Tries this `strptime` format before the built-in ones.
    pub(crate) fn with_format(self, format: &str) -> Result<Self, String> {
        let example = jiff::fmt::strtime::format(format, &Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC));
        example.and_then(|text| BrokenDownTime::parse(format, text)).map_err(|error| error.to_string())?;
        Ok(Self { custom_format: Some(format.to_owned()), ..self })
    }

    pub(super) fn custom_format(&self) -> Option<&str> {
        self.custom_format.as_deref()
    }

    /// Sets the time against which a missing year or date is chosen.
    pub(crate) fn set_written(&mut self, written: i64) {
        self.written = written;
    }

    pub(super) fn written(&self) -> i64 {
        self.written
    }

    fn year_written(&mut self) -> i16 {
        if self.year_of_day.0 != self.written.div_euclid(DAY) {
            self.year_of_day = (self.written.div_euclid(DAY), Offset::UTC.to_datetime(timestamp(self.written)).year());
        }
        self.year_of_day.1
    }

    /// The time that a field's whole value spells.
    #[inline(never)]
    pub(crate) fn of_value(&mut self, value: &[u8]) -> Option<i64> {
        self.resolve(self.stamp_of_value(value)?)
    }

    /// Like [`Self::of_value`], for a time that needs no guess at its zone or its year.
    #[inline(never)]
    pub(crate) fn of_certain_value(&mut self, value: &[u8]) -> Option<i64> {
        match self.stamp_of_value(value)? {
            Stamp::Instant(instant) => Some(instant),
            Stamp::Abbreviated(local, abbreviation) => local.checked_sub(self.lead_of(abbreviation, local)?),
            Stamp::Local(_) | Stamp::Yearless { .. } | Stamp::Numeric(_) => None,
        }
    }

    /// Gives a notice once in a run, if a stamp has named a zone that may be any of several.
    pub(crate) fn ambiguity(&self) -> Option<Notice> {
        let (abbreviation, is_told) = &*self.ambiguity;
        let abbreviation = abbreviation.get().filter(|_| is_told.raise())?;
        let spell = |minutes: &i16| format!("{:+03}:{:02}", minutes / 60, minutes.abs() % 60);
        let offsets = abbreviation.other_leads().iter().map(spell).collect();
        Some(Notice::AmbiguousZone { abbreviation: abbreviation.name().to_owned(), offsets })
    }

    #[inline(always)]
    fn stamp_of_value(&self, value: &[u8]) -> Option<Stamp> {
        let custom = self.custom_format.as_ref().and_then(|format| self.custom(format, value));
        let custom = custom.filter(|(_, len)| *len == value.len()).map(|(stamp, _)| stamp);
        custom.or_else(|| time::whole(value)).or_else(|| with_zone_name(value))
    }

    /// The stamp of a plain line, and where in the line it ends.
    pub(super) fn stamp_of_line(&self, line: &[u8]) -> Option<(Stamp, usize)> {
        let custom = self.custom_format.as_ref().and_then(|format| {
            let word_starts = (1..line.len().min(160)).filter(|&at| b" \t[(<|,=".contains(&line[at - 1]));
            let mut starts = std::iter::once(0).chain(word_starts).take(8);
            starts.find_map(|start| self.custom(format, &line[start..]).map(|(stamp, len)| (stamp, start + len)))
        });
        let (stamp, end) = custom.or_else(|| plain::stamp(line))?;
        Some(match (stamp, &line[end..]) {
            (Stamp::Local(local), [b' ', name @ ..]) => in_named_zone(local, name)
                .map_or((stamp, end), |(instant, len)| (Stamp::Instant(instant), end + 1 + len)),
            _ => (stamp, end),
        })
    }

    fn custom(&self, format: &str, text: &[u8]) -> Option<(Stamp, usize)> {
        let (parts, len) = BrokenDownTime::parse_prefix(format, text).ok()?;
        if let Ok(instant) = parts.to_timestamp() {
            return Some((Stamp::Instant(i64::try_from(instant.as_nanosecond()).ok()?), len));
        }
        let time_of_day = parts.to_time().ok()?.duration_since(jiff::civil::Time::midnight()).as_nanos() as i64;
        let on = |date: jiff::civil::Date| time::midnight(date.year() as u32, date.month() as u32, date.day() as u32);
        let stamp = match (parts.to_date(), parts.month(), parts.day()) {
            (Ok(date), ..) if date.year() > 0 => Stamp::Local(on(date)?.checked_add(time_of_day)?),
            (_, Some(month), Some(day)) => {
                Stamp::Yearless { month: month as u8, day: day as u8, time_of_day, zone: None }
            }
            _ => Stamp::Local(on(self.zone.to_datetime(timestamp(self.written)).date())?.checked_add(time_of_day)?),
        };
        Some((stamp, len))
    }

    #[inline]
    pub(super) fn resolve(&mut self, stamp: Stamp) -> Option<i64> {
        match stamp {
            Stamp::Instant(instant) => Some(instant),
            Stamp::Local(local) => self.local_to_utc(local),
            Stamp::Abbreviated(local, abbreviation) => match self.lead_of(abbreviation, local) {
                Some(lead) => local.checked_sub(lead),
                None => {
                    self.ambiguity.0.get_or_init(|| abbreviation);
                    self.local_to_utc(local)
                }
            },
            Stamp::Yearless { month, day, time_of_day, zone } => {
                let (latest, year) = (self.written.saturating_add(CLOCK_SKEW), self.year_written());
                // Far enough back to reach a 29 February.
                let years = (year - 8..=year + 1).rev();
                let mut locals = years
                    .filter_map(|year| time::midnight(year as u32, month.into(), day.into())?.checked_add(time_of_day));
                self.resolve(Stamp::in_zone(locals.find(|&local| local <= latest)?, zone)?)
            }
            Stamp::Numeric(stamp) => self.resolve_numeric(stamp),
        }
    }

    #[inline(never)]
    fn resolve_numeric(&mut self, stamp: NumericStamp) -> Option<i64> {
        let settled = self.dates.orders.settled();
        if let Some(stamp) = settled.and_then(|order| stamp.read_as(order)) {
            return self.resolve(stamp);
        }
        self.dates.needs_settling |= settled.is_none();
        let readings = self.readings(stamp);
        if let Some(witness) = &mut self.dates.witness {
            witness.observe(readings, stamp, self.written);
            return None;
        }
        let mut readings = self.dates.orders.filter(readings);
        if stamp.is_unlikely_to_start_with_month() && readings[DateOrder::DayMonthYear as usize].is_some() {
            readings[DateOrder::MonthDayYear as usize] = None;
        }
        let first = readings.into_iter().flatten().next()?;
        let is_certain = readings.into_iter().flatten().all(|other| other == first);
        self.dates.was_ambiguous |= !is_certain;
        is_certain.then_some(first)
    }

    /// What a stamp may mean. A log has no line from the future, unless its clock is wrong in every order.
    fn readings(&mut self, stamp: NumericStamp) -> Readings {
        let readings = DateOrder::ALL.map(|order| self.resolve(stamp.read_as(order)?));
        let past = readings.map(|time| time.filter(|&time| time <= self.written.saturating_add(CLOCK_SKEW)));
        if past == [None; 3] { readings } else { past }
    }

    /// How far ahead of UTC a local time with this abbreviation is, unless that is ambiguous.
    fn lead_of(&mut self, abbreviation: Abbreviation, local: i64) -> Option<i64> {
        let key = (local.div_euclid(MINUTE), abbreviation);
        if let Some((_, lead)) = self.last_abbreviation.filter(|(last, _)| *last == key) {
            return lead;
        }
        let lead = lead_in(&self.zone, abbreviation, local)
            .or(abbreviation.usual_lead())
            .or_else(|| lead_in(&TimeZone::system(), abbreviation, local));
        self.last_abbreviation.insert((key, lead.map(|minutes| i64::from(minutes) * MINUTE))).1
    }

    fn local_to_utc(&mut self, local: i64) -> Option<i64> {
        if self.last_minute.0 != local.div_euclid(MINUTE) {
            let instant = self.zone.to_timestamp(Offset::UTC.to_datetime(timestamp(local))).ok()?;
            self.last_minute = (local.div_euclid(MINUTE), (i128::from(local) - instant.as_nanosecond()) as i64);
        }
        local.checked_sub(self.last_minute.1)
    }
}

/// Reads a value such as `2026-01-02 15:04:05 Europe/Berlin`.
#[cold]
fn with_zone_name(value: &[u8]) -> Option<Stamp> {
    let (Stamp::Local(local), len) = time::prefix(value)? else { return None };
    let name = value[len..].strip_prefix(b" ")?;
    in_named_zone(local, name).filter(|(_, len)| *len == name.len()).map(|(instant, _)| Stamp::Instant(instant))
}

/// The instant of a local time, if `text` starts with a zone's name such as `Europe/Berlin`, as in PHP's log. Also gives
/// the name's length.
fn in_named_zone(local: i64, text: &[u8]) -> Option<(i64, usize)> {
    const AREAS: [&str; 10] = [
        "Africa/",
        "America/",
        "Antarctica/",
        "Asia/",
        "Atlantic/",
        "Australia/",
        "Etc/",
        "Europe/",
        "Indian/",
        "Pacific/",
    ];
    AREAS.iter().find(|area| text.starts_with(area.as_bytes()))?;
    let len = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte)).count();
    let zone = TimeZone::get(str::from_utf8(&text[..len]).ok()?).ok()?;
    let instant = zone.to_timestamp(Offset::UTC.to_datetime(timestamp(local))).ok()?;
    Some((instant.as_nanosecond().try_into().ok()?, len))
}

/// The minutes by which an abbreviation is ahead of UTC in `zone` at about this time, if it fits that zone.
fn lead_in(zone: &TimeZone, abbreviation: Abbreviation, time: i64) -> Option<i16> {
    // Half a year away, a zone has its other name, if it has two.
    let nearby = [0, -183 * DAY, 183 * DAY].map(|away| zone.to_offset_info(timestamp(time.saturating_add(away))));
    let minutes = |offset: Offset| (offset.seconds() / 60) as i16;
    let by_name = nearby.iter().find(|info| info.abbreviation() == abbreviation.name());
    let by_offset = Some(minutes(nearby[0].offset())).filter(|lead| {
        // A zone with summer time fits only by chance: Paris is at +01:00 in winter, and that makes no IST Irish.
        abbreviation.other_leads().contains(lead) && nearby.iter().all(|info| info.offset() == nearby[0].offset())
    });
    by_name.map(|info| minutes(info.offset())).or(by_offset)
}

/// The time in a stamp, or in a whole line, that was copied from a log. This is for the command line.
pub fn read_pasted_time(text: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let mut times = Times { zone: Zone(zone.clone().into()), ..Times::new(None, None).ok()? };
    times.set_written(now.as_nanosecond().try_into().ok()?);
    let text = text.trim().trim_matches('"').as_bytes();
    let time = times.of_value(text).or_else(|| times.resolve(times.stamp_of_line(text)?.0))?;
    times.ambiguity().is_none().then(|| timestamp(time))
}

pub(crate) fn timestamp(nanoseconds: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).expect("an i64 of nanoseconds is within jiff's range")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instant(text: &str) -> i64 {
        text.parse::<Timestamp>().unwrap().as_nanosecond() as i64
    }

    #[test]
    fn a_missing_year_is_chosen_in_the_sources_zone_on_either_side_of_midnight() {
        let mut times = Times::new(Some("+08:00"), None).unwrap();
        times.set_written(instant("2027-01-01T00:30:00+08:00"));
        assert_eq!(times.of_value(b"Dec 31 23:59:00"), Some(instant("2026-12-31T23:59:00+08:00")));
        assert_eq!(times.of_value(b"Jan  1 00:01:00"), Some(instant("2027-01-01T00:01:00+08:00")));
        assert_eq!(times.of_value(b"Feb 29 12:00:00"), Some(instant("2024-02-29T12:00:00+08:00")));
        times.set_written(instant("2026-12-31T23:59:30+08:00"));
        assert_eq!(times.of_value(b"Jan  1 00:01:00"), Some(instant("2027-01-01T00:01:00+08:00")));
    }

    #[test]
    fn every_day_of_five_centuries_agrees_with_jiff() {
        let mut times = Times::new(Some("UTC"), None).unwrap();
        for date in jiff::civil::date(1700, 1, 1).series(jiff::Span::new().days(1)).take(500 * 365) {
            let text = format!("{date}T23:59:59.123456789-05:30");
            assert_eq!(times.of_value(text.as_bytes()), Some(instant(&text)), "{text}");
        }
    }
}

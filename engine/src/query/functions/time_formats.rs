//! Writing and reading times with `%` codes.

use super::{BadArgument, Function, Prepared, Setup, prepared, routine};
use crate::query::value::Type::{Text, Time};
use crate::query::value::Value;
use crate::record::times::timestamp;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

pub(super) const TABLE: &[Function] = &[
    prepared(&["to_char", "date_format"], &[Time, Text], Text, |setup| writer(setup, format_of(setup)?.to_owned())),
    prepared(&["strftime"], &[Time, Text], Text, |setup| writer(setup, translated(format_of(setup)?, DUCKDB_WRITING))),
    prepared(&["dayname"], &[Time], Text, |setup| writer(setup, "%A".to_owned())),
    prepared(&["monthname"], &[Time], Text, |setup| writer(setup, "%B".to_owned())),
    prepared(&["strptime", "try_strptime"], &[Text, Text], Time, strptime),
];

type Translations = &'static [(&'static str, &'static str)];

/// The codes that mean something else to jiff than to DuckDB. `%%` is there so that the letter after it is no code.
const DUCKDB_WRITING: Translations = &[
    ("%%", "%%"),
    ("%f", "%6f"),
    ("%g", "%3f"),
    ("%n", "%9f"),
    ("%c", "%Y-%m-%d %H:%M:%S"),
    ("%x", "%Y-%m-%d"),
    ("%X", "%H:%M:%S"),
    ("%z", "%:::z"),
];
const DUCKDB_READING: Translations =
    &[("%%", "%%"), ("%g", "%f"), ("%n", "%f"), ("%c", "%Y-%m-%d %H:%M:%S"), ("%x", "%Y-%m-%d"), ("%X", "%H:%M:%S")];

/// The patterns of Postgres and Java, each before those that it starts with. They serve only for a hint.
const LETTER_PATTERNS: Translations = &[
    ("YYYY", "%Y"),
    ("yyyy", "%Y"),
    ("YY", "%y"),
    ("yy", "%y"),
    ("Month", "%B"),
    ("Mon", "%b"),
    ("MMM", "%b"),
    ("HH:MM", "%H:%M"),
    ("MM", "%m"),
    ("-mm-", "-%m-"),
    ("Day", "%A"),
    ("Dy", "%a"),
    ("DD", "%d"),
    ("dd", "%d"),
    ("HH24", "%H"),
    ("hh24", "%H"),
    ("HH12", "%I"),
    ("HH", "%H"),
    ("hh", "%I"),
    ("MI", "%M"),
    ("mi", "%M"),
    ("mm", "%M"),
    ("SSS", "%3f"),
    ("SS", "%S"),
    ("ss", "%S"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("AM", "%p"),
];

fn translated(mut format: &str, translations: Translations) -> String {
    let mut result = String::new();
    while let Some(letter) = format.chars().next() {
        let kept = &format[..letter.len_utf8()];
        let (old, new) = translations.iter().copied().find(|(old, _)| format.starts_with(old)).unwrap_or((kept, kept));
        result.push_str(new);
        format = &format[old.len()..];
    }
    result
}

/// The call's second argument. A format with no codes would write the same text for every time, and read none.
pub(super) fn format_of<'s>(setup: &'s Setup<'_>) -> Result<&'s str, BadArgument> {
    let format = setup.literal(1)?;
    if format.replace("%%", "").contains('%') {
        return Ok(format);
    }
    let advice = match translated(format, LETTER_PATTERNS) {
        codes if codes != format => format!("did you mean '{codes}'?"),
        _ => "write one like '%Y-%m-%d %H:%M:%S'".to_owned(),
    };
    Err(BadArgument(1, format!("this format has no % codes; {advice}")))
}

fn parts_of(time: i64, zone: &TimeZone) -> BrokenDownTime {
    BrokenDownTime::from(&timestamp(time).to_zoned_datetime(zone.clone()))
}

fn writer(setup: &Setup<'_>, format: String) -> Prepared {
    let zone = setup.calendar();
    parts_of(0, &zone).to_string(&format).map_err(|error| BadArgument(1, error.to_string()))?;
    routine(move |args, out| {
        parts_of(args[0].nanoseconds()?, &zone).format(&format, &mut *out).ok().map(|()| Value::Text(out))
    })
}

/// Unlike `to_timestamp`, it reads nothing but its format.
fn strptime(setup: &Setup<'_>) -> Prepared {
    let (format, zone) = (translated(format_of(setup)?, DUCKDB_READING), setup.resources.times.zone.clone());
    let example = parts_of(0, &TimeZone::UTC).to_string(&format);
    example.and_then(|text| BrokenDownTime::parse(&format, text)).map_err(|error| BadArgument(1, error.to_string()))?;
    // Offsets are written as `+0100`, `+01:00` and `+01`, and jiff has a code for each.
    let mut formats = ["%z", "%:z", "%:::z"].map(|code| format.replace("%z", code)).to_vec();
    formats.dedup();
    routine(move |args, _| {
        let text = args[0].text()?;
        let parts = formats.iter().find_map(|format| BrokenDownTime::parse(format, text).ok())?;
        instant_of(&parts, &zone)?.as_nanosecond().try_into().ok().map(Value::Time)
    })
}

/// What a format leaves out is taken from 1900-01-01 00:00.
fn instant_of(parts: &BrokenDownTime, zone: &TimeZone) -> Option<Timestamp> {
    parts.to_timestamp().ok().or_else(|| {
        let filled = || Date::new(parts.year().unwrap_or(1900), parts.month().unwrap_or(1), parts.day().unwrap_or(1));
        let local = parts.to_date().or_else(|_| filled()).ok()?.to_datetime(parts.to_time().ok()?);
        parts.offset().map_or_else(|| zone.to_timestamp(local), |offset| offset.to_timestamp(local)).ok()
    })
}

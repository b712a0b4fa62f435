//! Flag values as people write them.

use super::otel;
use crate::environment::variable;
use crate::nearest::nearest;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use lograil_engine::command::{Level, TargetKind, read_pasted_time};
use lograil_engine::{Input, Journal, Kafka, Listener, Mask, Pinning, Protocol, RateLimit, Summary, Target};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

pub(crate) fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number of 0 or more"))
}

pub(crate) fn size<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| format!("{text:?} is not a size like 512KiB or 16MiB"))
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = span.ok().and_then(|duration| duration.try_into().ok()).or((text == "0").then_some(Duration::ZERO));
    duration.ok_or_else(|| format!("{text:?} is not a duration like 500ms, 30s or 1h30m"))
}

/// An age, an instant, a stamp from a log, or a date or time in `zone`. A time of day that has not come yet is yesterday's, unless the
/// window would then end before its `start`.
pub(crate) fn time(
    text: &str,
    zone: &TimeZone,
    now: Timestamp,
    start: Option<SystemTime>,
) -> Result<SystemTime, String> {
    let plain = text.trim().replace('/', "-").replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    let in_zone = |local: DateTime| zone.to_timestamp(local).ok();
    let day = |name: &str| match name {
        "today" => Some(zone.to_datetime(now).date()),
        "yesterday" => zone.to_datetime(now).date().yesterday().ok(),
        _ => None,
    };
    let (first_word, rest) = plain.split_once(' ').unwrap_or((&plain, "0:00"));
    let time = if plain == "now" {
        Some(now)
    } else if let Some(date) = day(&first_word.to_lowercase()) {
        time_of_day(rest).and_then(|time| in_zone(date.to_datetime(time)))
    } else if plain.bytes().all(|byte| byte.is_ascii_digit()) {
        // Fewer digits could be a date, a time of day or a duration that lacks its unit.
        plain.parse().ok().filter(|_| plain.len() == 10).and_then(|seconds| Timestamp::from_second(seconds).ok())
    } else if let Some(age) = plain.parse::<Span>().ok().filter(|_| !plain.contains(':')) {
        now.to_zoned_datetime(zone.clone()).checked_sub(age.abs()).ok().map(|then| then.timestamp())
    } else if let Ok(instant) = plain.parse::<Timestamp>() {
        Some(instant)
    } else if let Ok(local) = plain.parse::<DateTime>() {
        in_zone(local)
    } else {
        time_of_day(&plain).and_then(|time| {
            let date = zone.to_datetime(now).date();
            let (today, yesterday) =
                (in_zone(date.to_datetime(time))?, in_zone(date.yesterday().ok()?.to_datetime(time))?);
            let is_after_start = start.is_none_or(|start| SystemTime::try_from(yesterday).is_ok_and(|end| start < end));
            Some(if today > now && is_after_start { yesterday } else { today })
        })
    };
    // A short number could be anything, as above.
    let pasted = || read_pasted_time(text, zone, now).filter(|_| text.trim().len() > 10);
    time.or_else(pasted).and_then(|time| SystemTime::try_from(time).ok()).ok_or_else(|| {
        format!("{text:?} is not a time; write an age (10m, 1h30m, 2d), a date (2026-01-31), a time (14:30), or both (2026-01-31T14:30:00Z)")
    })
}

fn time_of_day(text: &str) -> Option<Time> {
    ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"]
        .iter()
        .find_map(|format| Time::strptime(format, text.replace(',', ".")).ok())
}

/// The name of the level that `text` spells.
pub(crate) fn level(text: &str) -> Result<&'static str, String> {
    let level = Level::of_field(text.as_bytes()).or_else(|| Level::of_field(text.to_uppercase().as_bytes()));
    level.map(Level::name).ok_or_else(|| format!("{text:?} is not one of {}", Level::ALL.map(Level::name).join(", ")))
}

/// Reads an interval. A config may also just turn the histogram on or off.
pub(crate) fn histogram(text: &str) -> Result<Option<Summary>, String> {
    Ok(match text {
        "false" => None,
        "auto" | "true" => Some(Summary::Histogram { interval: None }),
        interval => Some(Summary::Histogram { interval: Some(duration(interval)?) }),
    })
}

/// Reads `auto`, `off` or a list of cores such as `0,2-3`.
pub(crate) fn pinning(text: &str) -> Result<Pinning, String> {
    let cores = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(usize::from(first.parse::<u16>().ok()?)..=usize::from(last.parse::<u16>().ok()?))
            .filter(|range| !range.is_empty())
    };
    match text {
        "auto" => Ok(Pinning::Auto),
        "off" => Ok(Pinning::Off),
        _ => match text.split(',').map(cores).collect::<Option<Vec<_>>>() {
            Some(ranges) => Ok(Pinning::Cores(ranges.into_iter().flatten().collect())),
            None => Err(format!("{text:?} is not auto, off or a list of cores like 0,2-3")),
        },
    }
}

pub(crate) fn source(path: &Path) -> Result<Input, String> {
    let Some((scheme, address)) = path.to_str().and_then(|text| text.split_once("://")) else {
        return Ok(if path.as_os_str() == "-" { Input::Stdin } else { Input::Path(path.to_owned()) });
    };
    match scheme {
        "kafka" => return Ok(Input::Kafka(Kafka::new(address))),
        "kafka+tls" => return Ok(Input::Kafka(Kafka::new(format!("tls://{address}")))),
        _ => {}
    }
    if scheme == "journal" {
        let mut journal = Journal::default();
        journal.directory = (!address.is_empty()).then(|| address.into());
        return Ok(Input::Journal(journal));
    }
    match Protocol::ALL.iter().find(|protocol| protocol.scheme() == scheme) {
        Some(&protocol) => Ok(Input::Listen(Box::new(Listener::new(protocol, address.trim_end_matches('/'))))),
        None if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) && !path.exists() => {
            let schemes = Protocol::ALL
                .iter()
                .map(|protocol| protocol.scheme())
                .chain(["journal", "kafka"])
                .map(|scheme| format!("{scheme}://"));
            Err(format!("there is no source {scheme}://; write a path, {}", alternatives(schemes)))
        }
        None => Ok(Input::Path(path.to_owned())),
    }
}

/// Joins words as in "a, b or c".
fn alternatives(words: impl Iterator<Item = String>) -> String {
    let mut words: Vec<_> = words.collect();
    let last = words.pop().unwrap_or_default();
    format!("{} or {last}", words.join(", "))
}

/// Reads the name of a pipeline or an output, which must do as a directory's name.
pub(crate) fn name(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
    if is_plain && (1..=100).contains(&text.len()) && !text.starts_with('.') {
        Ok(text.to_owned())
    } else {
        Err(format!("{text:?} is not a name of up to 100 letters, digits, dashes, underscores and inner dots"))
    }
}

/// The errors quote only the kind, because a URL may hold a password.
pub(crate) fn target(text: &str) -> Result<Target, String> {
    if otel::gives_target(text) {
        return otel::target(text);
    }
    let form = |kind: &TargetKind| kind.argument.map_or(kind.name.to_owned(), |it| format!("{}={it}", kind.name));
    let forms = format!("write {}", alternatives(TargetKind::ALL.iter().map(form)));
    let (name, argument) = text.split_once('=').unwrap_or((text, ""));
    match TargetKind::ALL.iter().find(|kind| kind.name == name) {
        Some(kind) if kind.argument.is_none() && !argument.is_empty() => Err(format!("{name} takes no target")),
        Some(kind) if kind.argument.is_some() && argument.is_empty() => Err(format!("{name} needs a target; {forms}")),
        Some(kind) => Ok((kind.target)(argument)),
        None if name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-') => {
            let near = nearest(name, TargetKind::ALL.iter().map(|kind| kind.name));
            let advice = near.map_or(forms, |near| format!("did you mean {near}?"));
            Err(format!("there is no output kind {name:?}; {advice}"))
        }
        None => Err(format!("the output's kind is missing; {forms}")),
    }
}

/// Reads `HOST:PORT`, or a port alone for loopback.
pub(crate) fn admin_address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text.trim_start_matches(':').parse::<u16>().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let found = on_loopback.or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("{text:?} is not a port or HOST:PORT"))
}

pub(crate) fn table(text: &str) -> Result<(String, PathBuf), String> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    parts
        .map(|(name, path)| (name.to_owned(), path.into()))
        .ok_or_else(|| "write NAME=FILE, as in teams=teams.csv".to_owned())
}

/// The text itself, or what `@FILE` or `@env:NAME` holds. `@@` stands for a leading `@`. The errors never quote that.
pub(crate) fn secret(text: &str) -> Result<String, String> {
    let Some(place) = text.strip_prefix('@') else { return Ok(text.to_owned()) };
    let contents = match place.strip_prefix("env:") {
        None if place.starts_with('@') => return Ok(place.to_owned()),
        Some(name) => variable(name).ok_or_else(|| format!("the variable {name} is not set"))?,
        None => std::fs::read_to_string(place).map_err(|error| format!("cannot read {place}: {error}"))?,
    };
    Ok(contents.trim_start_matches('\u{FEFF}').trim().to_owned())
}

pub(crate) fn pair(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = parts.ok_or("write NAME=VALUE, NAME=@FILE or NAME=@env:VARIABLE")?;
    Ok((name.to_owned(), secret(value)?))
}

pub(crate) fn field_or_pair(text: &str) -> Result<(String, Option<String>), String> {
    if text.contains('=') { pair(text).map(|(name, value)| (name, Some(value))) } else { Ok((text.to_owned(), None)) }
}

/// Gives the header that logs in.
pub(crate) fn authorization(text: &str) -> Result<(String, String), String> {
    const FORMS: &str = "write basic=USER:PASSWORD, api-key=KEY or bearer=TOKEN";
    let (kind, value) = text.split_once('=').ok_or(FORMS)?;
    let value = match (kind, secret(value)?) {
        (_, value) if value.is_empty() => return Err("the credentials are empty".to_owned()),
        ("basic", login) if login.contains(':') => format!("Basic {}", BASE64_STANDARD.encode(login)),
        ("api-key", key) if key.contains(':') => format!("ApiKey {}", BASE64_STANDARD.encode(key)),
        ("api-key", encoded) => format!("ApiKey {encoded}"),
        ("bearer", token) => format!("Bearer {token}"),
        _ => return Err(FORMS.to_owned()),
    };
    Ok(("authorization".to_owned(), value))
}

/// A word that names no kind of text is a regex.
pub(crate) fn mask(text: &str) -> Result<Mask, String> {
    let named = |name: &str| match name {
        "email" => Some(Mask::Email),
        "card" => Some(Mask::Card),
        "ip" => Some(Mask::Ip),
        "token" => Some(Mask::Token),
        _ => None,
    };
    match named(text) {
        Some(mask) => Ok(mask),
        // As a regex, a list of names would mask nothing.
        None if text.split(',').any(|name| named(name.trim()).is_some()) => {
            Err(format!("{text:?} is a list; give each mask by itself"))
        }
        None => Ok(Mask::Pattern(text.to_owned())),
    }
}

/// Reads `100/s`, `5000/m`, `1/h` or `500/10s`. A number alone is for a second.
pub(crate) fn rate(text: &str) -> Result<RateLimit, String> {
    let (records, per) = text.split_once('/').unwrap_or((text, "s"));
    let per = duration(per).or_else(|_| duration(&format!("1{per}")));
    let rate = records.trim().parse().ok().zip(per.ok());
    rate.map(|(records, per)| RateLimit::new(records, per))
        .ok_or_else(|| format!("{text:?} is not a rate like 100/s or 5000/m"))
}

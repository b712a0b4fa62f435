//! Flag values as people write them.

use crate::otel;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use lograil_engine::{Input, Listener, Pinning, Protocol, Target};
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

/// An age, an instant, or a date or time in `zone`. A time of day that has not come yet is yesterday's, unless the
/// window would then end before its `start`.
pub(crate) fn time(
    text: &str,
    zone: &TimeZone,
    now: Timestamp,
    start: Option<SystemTime>,
) -> Result<SystemTime, String> {
    let spelling = text.trim().replace('/', "-").replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    let in_zone = |local: DateTime| zone.to_timestamp(local).ok();
    let time = if spelling == "now" {
        Some(now)
    } else if spelling.bytes().all(|byte| byte.is_ascii_digit()) {
        // Fewer digits could be a date, a time of day or a duration that lacks its unit.
        spelling.parse().ok().filter(|_| spelling.len() == 10).and_then(|seconds| Timestamp::from_second(seconds).ok())
    } else if let Some(age) = spelling.parse::<Span>().ok().filter(|_| !spelling.contains(':')) {
        now.to_zoned_datetime(zone.clone()).checked_sub(age.abs()).ok().map(|then| then.timestamp())
    } else if let Ok(instant) = spelling.parse::<Timestamp>() {
        Some(instant)
    } else if let Ok(local) = spelling.parse::<DateTime>() {
        in_zone(local)
    } else {
        let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
        formats.iter().find_map(|format| Time::strptime(format, &spelling).ok()).and_then(|time| {
            let date = zone.to_datetime(now).date();
            let (today, yesterday) =
                (in_zone(date.to_datetime(time))?, in_zone(date.yesterday().ok()?.to_datetime(time))?);
            let is_after_start = start.is_none_or(|start| SystemTime::try_from(yesterday).is_ok_and(|end| start < end));
            Some(if today > now && is_after_start { yesterday } else { today })
        })
    };
    time.and_then(|time| SystemTime::try_from(time).ok()).ok_or_else(|| {
        format!("{text:?} is not a time; write an age (10m, 1h30m, 2d), a date (2026-01-31), a time (14:30), or both (2026-01-31T14:30:00Z)")
    })
}

/// `0,2-3`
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
    let listener =
        |protocol, address: &str| Ok(Input::Listen(Box::new(Listener::new(protocol, address.trim_end_matches('/')))));
    match path.to_str().map(|text| text.split_once("://").ok_or(text)) {
        Some(Err("-")) => Ok(Input::Stdin),
        Some(Ok(("tcp", address))) => listener(Protocol::Tcp, address),
        Some(Ok(("udp", address))) => listener(Protocol::Udp, address),
        Some(Ok(("otlp", address))) => listener(Protocol::Otlp, address),
        Some(Ok((scheme, _))) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) && !path.exists() => {
            Err(format!("there is no source {scheme}://; write a path, tcp://, udp:// or otlp://"))
        }
        _ => Ok(Input::Path(path.to_owned())),
    }
}

/// Of a pipeline or an output. It must do as a directory's name.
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
    const KINDS: &str = "write otlp=URL, otlp-grpc=URL, loki=URL, elasticsearch=URL/INDEX, http=URL, tcp=ADDRESS, file=PATH, stdout or null";
    match text.split_once('=').unwrap_or((text, "")) {
        _ if otel::gives_target(text) => otel::target(text == "otlp-grpc"),
        ("stdout", "") => Ok(Target::Stdout),
        ("null", "") => Ok(Target::Null),
        (kind @ ("stdout" | "null"), _) => Err(format!("{kind} takes no target")),
        (kind, "") if KINDS.contains(&format!(" {kind}=")) => Err(format!("{kind} needs a target; {KINDS}")),
        ("otlp", url) => Ok(Target::Otlp(url.to_owned())),
        ("otlp-grpc", url) => Ok(Target::OtlpGrpc(url.to_owned())),
        ("loki", url) => Ok(Target::Loki(url.to_owned())),
        ("elasticsearch", url) => Ok(Target::Elasticsearch(url.to_owned())),
        ("http", url) => Ok(Target::Http(url.to_owned())),
        ("tcp", address) => Ok(Target::Tcp(address.to_owned())),
        ("file", path) => Ok(Target::File(path.into())),
        (kind, _) if kind.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-') => {
            let kinds = KINDS.split([' ', ',']).filter_map(|word| word.split('=').next());
            let advice = nearest(kind, kinds).map_or(KINDS.to_owned(), |near| format!("did you mean {near}?"));
            Err(format!("there is no output kind {kind:?}; {advice}"))
        }
        _ => Err(format!("the output's kind is missing; {KINDS}")),
    }
}

pub(crate) fn table(text: &str) -> Result<(String, PathBuf), String> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    parts
        .map(|(name, path)| (name.to_owned(), path.into()))
        .ok_or_else(|| "write NAME=FILE, as in teams=teams.csv".to_owned())
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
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

/// Gives the header.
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

/// Gives the header.
pub(crate) fn tenant(text: &str) -> Result<(String, String), String> {
    let tenant = secret(text)?;
    let is_valid = (1..=150).contains(&tenant.len())
        && tenant.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!-_.*'()".contains(&byte));
    if is_valid {
        Ok(("x-scope-orgid".to_owned(), tenant))
    } else {
        Err("a tenant has up to 150 letters, digits and !-_.*'()".to_owned())
    }
}

/// The nearest of `candidates` to a word that is none of them, if one is near.
pub(crate) fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| {
        let is_part = word.len() > 2 && candidate.contains(word);
        strsim::normalized_damerau_levenshtein(word, candidate) + if is_part { 0.5 } else { 0.0 }
    };
    candidates
        .filter(|candidate| likeness(candidate) >= 0.55)
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}

//! The names that rotation gives to a log's earlier generations.

use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Whether rotated files are taken for earlier generations of their logs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rotation {
    Followed,
    /// A single pass with no checkpoints reads only the files that its inputs match.
    Ignored,
}

/// Sorts the generations of one log from newest to oldest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Age {
    Unnumbered,
    /// `app.log.1` is newer than `app.log.2`.
    Number(u32),
    Date(Reverse<Vec<u8>>),
    /// For a name of no known form: when the file was last written, and then the name.
    Modified(Reverse<(i64, OsString)>),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct RotatedName {
    pub(super) live_name: OsString,
    pub(super) age: Age,
}

/// The live logs that `name` could be an earlier generation of.
///
/// Knows `app.log.1`, `app.log-20260101`, `app.log.2026-01-01_12`, `app.log.old`, `app.1.log` and
/// `app-2026-01-01T12-00-00.000.log`, each also with a compressor's suffix or `.tmp` after it.
pub(super) fn readings(name: &OsStr) -> Vec<RotatedName> {
    let full = name.as_bytes();
    let name = uncompressed(full);
    let name = name.strip_suffix(b".old").unwrap_or(name);
    let mut readings = Vec::new();
    let mut add = |stem: &[u8], extension: &[u8], age| {
        readings.push(RotatedName { live_name: OsString::from_vec([stem, extension].concat()), age });
    };
    suffixes(name).for_each(|(stem, _, age)| add(stem, b"", age));
    if let Some(dot) = name.iter().rposition(|&byte| byte == b'.') {
        // `worker-2.log` is more likely another worker's log than an old `worker.log`.
        let plausible =
            suffixes(&name[..dot]).filter(|(_, separator, age)| *separator == b'.' || matches!(age, Age::Date(_)));
        plausible.for_each(|(stem, _, age)| add(stem, &name[dot..], age));
    }
    if name.len() < full.len() {
        add(name, b"", Age::Unnumbered);
    }
    readings
}

/// The name that a file had before it was compressed.
pub(super) fn uncompressed(name: &[u8]) -> &[u8] {
    let name = name.strip_suffix(b".tmp").unwrap_or(name);
    let suffixes = [".gz", ".zst", ".xz", ".bz2", ".lz4"];
    suffixes.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes())).unwrap_or(name)
}

pub(super) fn names_an_archive(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    uncompressed(name) != name.strip_suffix(b".tmp").unwrap_or(name)
}

/// Gives each way to split `name` into a stem, a separator, and a number or date.
fn suffixes(name: &[u8]) -> impl Iterator<Item = (&[u8], u8, Age)> {
    let run = name.iter().rev().take_while(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(byte)).count();
    ((name.len() - run).max(1)..name.len()).filter_map(move |at| {
        let (stem, separator, suffix) = (&name[..at], name[at], &name[at + 1..]);
        if !b".-_".contains(&separator) || !suffix.first()?.is_ascii_digit() {
            return None;
        }
        let age = if suffix.iter().filter(|byte| byte.is_ascii_digit()).count() >= 6 {
            Age::Date(Reverse(suffix.to_vec()))
        } else {
            Age::Number(str::from_utf8(suffix).ok().filter(|_| separator == b'.')?.parse().ok()?)
        };
        Some((stem, separator, age))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn age(name: &str, live: &str) -> Option<Age> {
        readings(name.as_ref()).into_iter().find(|reading| reading.live_name == live).map(|reading| reading.age)
    }

    #[test]
    fn rotated_names_lead_to_the_live_one_and_sort_by_age() {
        for newest_first in [
            &["app.log.gz", "app.log.1", "app.log.2.gz", "app.log.10.zst"][..],
            &["app.log-20260102", "app.log-20260101.gz"],
            &["app.log.20260101-120001.tmp", "app.log.20260101-120000"],
            &["app-2026-01-02T00-00-00.000.log", "app-2026-01-01T00-00-00.000.log.gz"],
            &["app.1.log", "app.2.log"],
        ] {
            let ages: Vec<_> = newest_first.iter().map(|name| age(name, "app.log").expect(name)).collect();
            assert!(ages.is_sorted_by(|newer, older| newer < older), "{newest_first:?}");
        }
        assert!(age("0.log.20260101-120000.gz", "0.log").is_some());
    }

    #[test]
    fn other_logs_are_no_generations() {
        for name in ["app.log", "app-2.log", "app.log.errors", "app.logger", "app2.log", "app.log-2"] {
            assert_eq!(age(name, "app.log"), None, "{name}");
        }
    }
}

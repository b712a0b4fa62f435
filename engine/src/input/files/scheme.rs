//! Following a rotation whose names no rule knows.
//!
//! When a generation is not under any of its family's names, it is looked for by its inode and by its contents, in its
//! log's directory and in those just below. The file that it is found in shows how that log is rotated: the other
//! generations have the same name but for its numbers, and were written later. So once `old/app-3.log.gz` is found,
//! `old/app-4.log` is taken for the generation after it.

use super::rotation;
use crate::base::fs::FileMeta;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Stands for the log's stem in a shape. No file name has it.
const STEM: char = '/';
const CALENDAR_WORDS: [&str; 19] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec", "mon", "tue", "wed", "thu",
    "fri", "sat", "sun",
];

/// How a log is rotated, as far as the generations that were found show it.
#[derive(Clone)]
pub(super) struct Scheme {
    /// The log's own directory.
    pub(super) home: PathBuf,
    /// The files that generations were found in.
    pub(super) found: BTreeSet<PathBuf>,
    /// The log's name up to its last dot. In a rotated name it stays as it is, even if it has digits.
    stem: String,
    shape: Vec<String>,
    /// Files that were last written before this are history.
    since: i64,
}

impl Scheme {
    pub(super) fn new(live: &Path, found: &Path, since: i64) -> Option<Self> {
        let (home, stem) = (live.parent()?.to_owned(), live.file_stem()?.to_string_lossy().into_owned());
        let shape = found.strip_prefix(&home).ok()?.iter().map(|name| shape_of(name, &stem)).collect();
        Some(Self { home, found: [found.to_owned()].into(), stem, shape, since })
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.home, &self.shape) == (&other.home, &other.shape)
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.found.extend(other.found);
        self.since = self.since.min(other.since);
    }

    /// Whether finding a generation at `path`, which was last written at `modified`, would add nothing to it.
    pub(super) fn explains(&self, path: &Path, modified: i64) -> bool {
        self.found.contains(path) && self.since <= modified
    }

    /// Whether a path is named as the files that were found are.
    pub(super) fn has_shape_of(&self, path: &Path) -> bool {
        let names = path.strip_prefix(&self.home).into_iter().flatten();
        names.map(|name| shape_of(name, &self.stem)).eq(self.shape.iter().map(String::as_str))
    }

    /// Tells whether a path with this file name could have the shape. It is far cheaper than [`Self::has_shape_of`].
    pub(super) fn may_name(&self, name: &OsStr) -> bool {
        let has_stem = self.shape.last().is_some_and(|shape| shape.contains(STEM));
        !has_stem || name.to_str().is_none_or(|name| name.contains(&self.stem))
    }

    /// Whether such names lie in the directory with this name, just below the home.
    pub(super) fn leads_into(&self, directory: &OsStr) -> bool {
        matches!(&self.shape[..], [shape, _] if *shape == shape_of(directory, &self.stem))
    }

    pub(super) fn includes(&self, path: &Path, meta: FileMeta) -> bool {
        self.found.contains(path) || (meta.modified >= self.since && self.has_shape_of(path))
    }
}

/// Whether `stem` stands in a file's name as a whole word.
pub(super) fn has_stem(name: &OsStr, stem: &str) -> bool {
    shape_of(name, stem).contains(STEM)
}

/// A name without its compressor's suffix, and with a `#` for each number, hexadecimal id, month and weekday.
fn shape_of(name: &OsStr, stem: &str) -> String {
    let name = String::from_utf8_lossy(rotation::uncompressed(name.as_encoded_bytes()));
    let mask = |text: &str| {
        let mut shape = String::new();
        for piece in text.split_inclusive(|character: char| !character.is_ascii_alphanumeric()) {
            let (word, separator) = piece.split_at(piece.bytes().take_while(u8::is_ascii_alphanumeric).count());
            let is_id = word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
            if is_id || CALENDAR_WORDS.contains(&&*word.to_ascii_lowercase()) {
                shape.push('#');
            } else {
                for run in word.as_bytes().chunk_by(|one, other| one.is_ascii_digit() && other.is_ascii_digit()) {
                    shape.push(if run[0].is_ascii_digit() { '#' } else { run[0].into() });
                }
            }
            shape += separator;
        }
        shape
    };
    // `web1` is not the stem of `web10-3.log`, and `a` is not that of `@400a.s`.
    let is_whole = |&(at, _): &(usize, &str)| {
        let (before, after) = (name[..at].chars().next_back(), name[at + stem.len()..].chars().next());
        let goes_on = |next: char| next.is_alphabetic() || (next.is_ascii_digit() && stem.ends_with(char::is_numeric));
        !before.is_some_and(char::is_alphanumeric) && !after.is_some_and(goes_on)
    };
    match name.match_indices(stem).find(is_whole) {
        Some((at, _)) => format!("{}{STEM}{}", mask(&name[..at]), mask(&name[at + stem.len()..])),
        None => mask(&name),
    }
}

#[test]
fn a_found_name_stands_for_those_that_differ_only_in_their_numbers() {
    let cases: [(&str, &str, &[&str], &[&str]); 5] = [
        ("current", "@4000000067c6d0011d46491c.s", &["@4000000067c6e0ff2a000000.s"], &["lock", "config", "current"]),
        ("app.log", "old/app.log.2.gz", &["old/app.log.1", "old/app.log.10.xz"], &["app.log.1", "old/db.log.1"]),
        ("web1.log", "web1-1.log.gz", &["web1-12.log"], &["web2-1.log.gz", "web10-1.log", "web1-error.log"]),
        ("app.log", "2026-01/app-01-31-2026-3.log.gz", &["2026-02/app-02-01-2026-1.log.gz"], &["2026-01/app.log"]),
        ("a.log", "a.log.Mon", &["a.log.Tue"], &["a.log.err"]),
    ];
    for (live, found, kin, strangers) in cases {
        let path = |name| Path::new("/logs").join(name);
        let scheme = Scheme::new(&path(live), &path(found), 0).unwrap();
        assert!(kin.iter().all(|name| scheme.has_shape_of(&path(name))), "{found}");
        assert!(!strangers.iter().any(|name| scheme.has_shape_of(&path(name))), "{found}");
    }
}

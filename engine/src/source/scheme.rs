//! Following a rotation whose names no rule knows.
//!
//! When a generation is not under any of its family's names, it is looked for by its inode and by its contents, in its
//! log's directory and in those just below. The file that it is found in shows how that log is rotated: the other
//! generations have the same name but for its numbers, and were written later. So once `old/app-3.log.gz` is found,
//! `old/app-4.log` is taken for the generation after it.

use super::SourceId;
use super::discover::{Sighting, Survey, live_log_of};
use super::fs::{FileId, LogFile, Meta};
use super::generation::{Generation, Presence};
use super::identity::Content;
use super::reconcile::{COPY_SLACK, DISTINCTIVE_BYTES};
use super::rotation;
use super::tracker::Tracker;
use crate::clock::{SECOND, Tick};
use lograil_kernel::ledger::GenerationId;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A copy is older than its original's last write by no more than it took to make.
const LONGEST_COPY: i64 = 60 * SECOND;
/// Stands for the log's stem in a shape. No file name has it.
const STEM: char = '/';
/// How long a file that has lost its name, and is still open, is looked for. A rotation can hide it for a moment.
const SEARCH_WHILE_OPEN: i64 = 2 * SECOND;
/// Less than this may well be the start of any log.
const SHORTEST_CUT_COPY: u64 = 64;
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
    fn new(live: &Path, found: &Path, since: i64) -> Option<Self> {
        let (home, stem) = (live.parent()?.to_owned(), live.file_stem()?.to_string_lossy().into_owned());
        let shape = found.strip_prefix(&home).ok()?.iter().map(|name| shape_of(name, &stem)).collect();
        Some(Self { home, found: [found.to_owned()].into(), stem, shape, since })
    }

    /// Whether a path is named as the files that were found are.
    pub(super) fn has_shape_of(&self, path: &Path) -> bool {
        let names = path.strip_prefix(&self.home).into_iter().flatten();
        names.map(|name| shape_of(name, &self.stem)).eq(self.shape.iter().map(String::as_str))
    }

    /// False only if no path with this file name has the shape. It is far cheaper than [`Self::has_shape_of`].
    pub(super) fn may_name(&self, name: &OsStr) -> bool {
        let has_stem = self.shape.last().is_some_and(|shape| shape.contains(STEM));
        !has_stem || name.to_str().is_none_or(|name| name.contains(&self.stem))
    }

    /// Whether such names lie in the directory with this name, just below the home.
    pub(super) fn leads_into(&self, directory: &OsStr) -> bool {
        matches!(&self.shape[..], [shape, _] if *shape == shape_of(directory, &self.stem))
    }

    pub(super) fn includes(&self, path: &Path, meta: Meta) -> bool {
        self.found.contains(path) || (meta.modified >= self.since && self.has_shape_of(path))
    }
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

/// A file that no generation is known to be in, with what it holds.
struct Examined {
    file: Arc<dyn LogFile>,
    content: Content,
}

impl Tracker {
    /// Notes that a generation is in the file at `path`. Tells whether that is a new way to name its family's files.
    pub(super) fn note_scheme(&mut self, id: GenerationId, path: &Path, modified: i64) -> bool {
        let generation = &self.generations[&id];
        let since = generation.modified.min(modified);
        if !self.options.rotation
            || generation.ignored
            || live_log_of(path, &self.live_paths)
                .is_some_and(|(live, _)| self.sources.get(&generation.family).is_some_and(|family| family.path == live))
        {
            return false;
        }
        let Some(source) = self.sources.get_mut(&generation.family) else { return false };
        let live = source.target.as_ref().unwrap_or(&source.path);
        let Some(scheme) = Scheme::new(live, path, since).filter(|_| path != live && path != source.path) else {
            return false;
        };
        let is_known = |known: &Scheme| known.found.contains(path) && known.since <= since;
        if source.schemes.iter().any(is_known) {
            return false;
        }
        match source.schemes.iter_mut().find(|known| (&known.home, &known.shape) == (&scheme.home, &scheme.shape)) {
            Some(known) => {
                known.found.extend(scheme.found);
                known.since = known.since.min(since);
            }
            None => source.schemes.push(scheme),
        }
        source.schemes.retain_mut(|known| {
            known.found.retain(|path| self.fs.stat(path).is_ok());
            !known.found.is_empty()
        });
        true
    }

    /// Each scheme, with the path of the log that it is of.
    pub(super) fn schemes(&self) -> Vec<(Scheme, PathBuf)> {
        let sources = self.sources.values();
        sources.flat_map(|source| source.schemes.iter().map(|scheme| (scheme.clone(), source.path.clone()))).collect()
    }

    /// Looks for copies of the generations that are in no file, or in one that has just lost its name, and for the
    /// originals of compressed files that have just come. Gives the families for which it has found a new scheme.
    pub(super) fn find_schemes(
        &mut self,
        unlinked: &[GenerationId],
        newcomers: &[&Sighting],
        sightings: &[Sighting],
        survey: &mut Survey<'_>,
        now: Tick,
    ) -> Vec<SourceId> {
        let mut pairs: Vec<(GenerationId, PathBuf, Meta)> = Vec::new();
        let is_sought = |known: &&Generation| {
            let is_lost = match known.presence {
                Presence::Missing { .. } => true,
                Presence::Unlinked { .. } => unlinked.contains(&known.id) || now < known.changed + SEARCH_WHILE_OPEN,
                Presence::Named | Presence::Gone { .. } => false,
            };
            is_lost && !known.ignored && !known.sealed && !known.content.fingerprint.is_empty()
        };
        let sought: Vec<&Generation> = self.generations.values().filter(is_sought).collect();
        let is_archive = |sighting: &&Sighting| sighting.age.is_none() && rotation::names_an_archive(&sighting.path);
        let archives: Vec<&Sighting> = newcomers.iter().copied().filter(is_archive).collect();
        if !self.options.rotation || (sought.is_empty() && (archives.is_empty() || self.scans == 0)) {
            return Vec::new();
        }
        let named = self.generations.values().filter(|known| known.presence == Presence::Named);
        let taken: HashSet<FileId> = named.map(|known| known.file).collect();
        let sighted: HashMap<&Path, &Sighting> = sightings.iter().map(|seen| (seen.path.as_path(), seen)).collect();
        let mut examined: HashMap<FileId, Option<Examined>> = HashMap::new();
        let mut holds = |known: &Generation, path: &Path, meta: Meta| {
            let is_matched = sighted.get(path).is_some_and(|sighting| sighting.pattern.is_some());
            let examined = examined.entry(meta.id).or_insert_with(|| self.examine_stranger(path, meta));
            examined.as_ref().is_some_and(|examined| self.is_copy_of(known, path, meta, is_matched, examined))
        };
        let mut strangers: HashMap<&Path, Vec<(PathBuf, Meta)>> = HashMap::new();
        for known in sought {
            let Some(source) = self.sources.get(&known.family) else { continue };
            let live = source.target.as_ref().unwrap_or(&source.path);
            let Some(home) = live.parent() else { continue };
            let strangers = strangers.entry(home).or_insert_with(|| {
                survey.files_around(home).values().filter(|(_, meta)| !taken.contains(&meta.id)).cloned().collect()
            });
            // A file under the log's own name is judged by stricter rules.
            let mut recent =
                strangers.iter().filter(|(path, meta)| meta.modified >= known.modified - LONGEST_COPY && path != live);
            let found = recent.find(|(path, meta)| holds(known, path, *meta));
            pairs.extend(found.map(|(path, meta)| (known.id, path.clone(), *meta)));
        }
        // Some writers compress the live file itself, and delete it only afterwards.
        let mut live: HashMap<&Path, Vec<&Generation>> = HashMap::new();
        let is_live = |known: &&Generation| known.live && known.is_reachable() && !known.content.coding.is_compressed();
        for known in self.generations.values().filter(is_live).filter(|_| self.scans > 0 && !archives.is_empty()) {
            known.path.parent().into_iter().for_each(|home| live.entry(home).or_default().push(known));
        }
        for archive in archives {
            let mut near = archive.path.ancestors().skip(1).take(2).filter_map(|home| live.get(home)).flatten();
            let original = near.find(|known| holds(known, &archive.path, archive.meta));
            pairs.extend(original.map(|known| (known.id, archive.path.clone(), archive.meta)));
        }
        pairs.retain(|(id, path, meta)| self.note_scheme(*id, path, meta.modified));
        pairs.into_iter().map(|(id, ..)| self.generations[&id].family).collect()
    }

    fn examine_stranger(&self, path: &Path, meta: Meta) -> Option<Examined> {
        if self.options.own_files.iter().any(|own| own.has_id(meta.id)) {
            return None;
        }
        let (file, mut content) = (self.fs.open(path).ok()?, Content::default());
        content.update(&file, meta, false).ok()?;
        Some(Examined { file, content })
    }

    /// Two logs may start alike, and taking one for the other would skip its start. So likeness alone is not enough.
    fn is_copy_of(&self, known: &Generation, path: &Path, meta: Meta, is_matched: bool, found: &Examined) -> bool {
        let Examined { file, content } = found;
        if !known.content.fingerprint.resembles(&content.fingerprint) {
            return false;
        }
        let stem = known.origin.path.as_ref().and_then(|path| path.file_stem()).unwrap_or_default().to_string_lossy();
        let has_stem = shape_of(path.file_name().unwrap_or_default(), &stem).contains(STEM);
        let is_distinctive = known.observed >= DISTINCTIVE_BYTES;
        // A copy is made after its original's last writes, which another log that starts alike seldom is.
        let is_later = meta.id.born == 0 || meta.id.born >= known.modified - LONGEST_COPY;
        let was_truncated = known.file == FileId::default();
        let is_plausible = match (content.coding.is_compressed(), is_matched) {
            // Device numbers may change at a reboot.
            _ if (known.file.inode, known.file.born) == (meta.id.inode, meta.id.born) => true,
            (true, false) => true,
            (true, true) => is_distinctive || has_stem,
            (false, false) => is_later && (is_distinctive || has_stem || was_truncated),
            // A file that an input matches is read in any case. At worst, that repeats its lines.
            (false, true) => is_later && was_truncated && (is_distinctive || has_stem),
        };
        // A copy lacks what was written between its making and the truncation.
        let is_cut_short = was_truncated
            && content.marks.size >= SHORTEST_CUT_COPY
            && content.is_shorter_than(&known.content)
            && meta.modified <= known.modified + COPY_SLACK;
        is_plausible && (is_cut_short || known.content.is_prefix_of(file, content.coding))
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

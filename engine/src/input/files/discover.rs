//! One look at the file system: which files match, and which are earlier generations of those.

use super::own::names_own_file;
use super::pattern::{Part, Pattern};
use super::rotation::{self, Age, Rotation};
use super::scheme::Scheme;
use crate::base::fs::{FileId, FileKind, FileMeta, FileSystem, OwnFile, is_absent};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub(super) struct Sighting {
    pub(super) path: PathBuf,
    /// Where a symlink leads.
    pub(super) target: Option<PathBuf>,
    pub(super) meta: FileMeta,
    /// The path of the live log that this file is, or is an earlier generation of.
    pub(super) live_path: PathBuf,
    /// The live log itself has no age.
    pub(super) age: Option<Age>,
    /// The pattern that matched it, if any did.
    pub(super) pattern: Option<usize>,
}

/// How an input came to stand for a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mention {
    /// The input is that very path, so it is a problem if no file is there.
    Named,
    Matched,
}

type Listing = Rc<[(OsString, FileKind)]>;
type FilesByInode = Rc<BTreeMap<FileId, (PathBuf, FileMeta)>>;

pub(super) struct Survey<'a> {
    fs: &'a dyn FileSystem,
    /// Directories, which a path may reach by any spelling.
    excluded: Vec<FileId>,
    listings: HashMap<PathBuf, Listing>,
    files_around: HashMap<PathBuf, FilesByInode>,
    pub(super) sightings: Vec<Sighting>,
    /// The directories in which a change could alter the result.
    pub(super) directories: BTreeSet<PathBuf>,
    pub(super) problems: Vec<(PathBuf, io::Error)>,
    /// Symlinks that lead to nothing, each with what it says.
    pub(super) dangling: Vec<(PathBuf, PathBuf)>,
    pub(super) unmatched_patterns: Vec<usize>,
    /// A file was listed and then not found, so it may be there under a name that was not listed.
    pub(super) missed_a_file: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn of_patterns(fs: &'a dyn FileSystem, patterns: &[Pattern], excluded: &[PathBuf]) -> Self {
        let mut survey = Self {
            fs,
            excluded: excluded.iter().filter_map(|path| directory_id(fs, path)).collect(),
            listings: HashMap::new(),
            files_around: HashMap::new(),
            sightings: Vec::new(),
            dangling: Vec::new(),
            directories: BTreeSet::new(),
            problems: Vec::new(),
            unmatched_patterns: Vec::new(),
            missed_a_file: false,
        };
        for (index, pattern) in patterns.iter().enumerate() {
            let before = survey.sightings.len();
            survey.walk(
                pattern.base.clone(),
                &pattern.parts,
                index,
                if pattern.is_named_file() { Mention::Named } else { Mention::Matched },
            );
            if survey.sightings.len() == before {
                survey.unmatched_patterns.push(index);
            }
        }
        survey
    }

    /// Finds the earlier generations of the logs that were sighted, and of the `known` ones, which are
    /// given by their paths and the paths that those lead to. If rotation is followed, that includes
    /// files which no pattern matches. If not, named files stay sources of their own.
    pub(super) fn add_generations(
        &mut self,
        known: &HashMap<PathBuf, PathBuf>,
        patterns: &[Pattern],
        rotation: Rotation,
    ) {
        let thorough = rotation == Rotation::Followed;
        let mut live: HashMap<PathBuf, PathBuf> = known.clone();
        for sighting in &self.sightings {
            for name in std::iter::once(&sighting.path).chain(&sighting.target) {
                live.entry(name.clone()).or_insert_with(|| sighting.path.clone());
            }
        }
        for sighting in &mut self.sightings {
            let named = sighting.pattern.is_some_and(|index| patterns[index].is_named_file());
            if (thorough || !named)
                && let Some((live_path, age)) = live_log_of(&sighting.path, &live)
            {
                (sighting.live_path, sighting.age) = (live_path, Some(age));
            }
        }
        if !thorough {
            return;
        }
        let sighted: HashSet<PathBuf> = self.sightings.iter().map(|sighting| sighting.path.clone()).collect();
        let directories: BTreeSet<&Path> = live.keys().filter_map(|path| path.parent()).collect();
        for directory in directories {
            for (name, _) in self.list(directory).iter().filter(|(_, kind)| *kind == FileKind::Regular) {
                let path = directory.join(name);
                if !sighted.contains(&path)
                    && let Some((live_path, age)) = live_log_of(&path, &live)
                    && let Ok(meta) = self.fs.stat(&path).inspect_err(|error| self.missed_a_file |= is_absent(error))
                {
                    self.sightings.push(Sighting {
                        path,
                        target: None,
                        meta,
                        live_path,
                        age: Some(age),
                        pattern: None,
                    });
                }
            }
        }
    }

    /// Adds the generations that are named as others of their logs were found to be. Each scheme comes with the path of
    /// its log. This overrules the name rules, which would take `app-1.log` for a log of its own.
    pub(super) fn follow_schemes(&mut self, schemes: &[(Scheme, PathBuf)], patterns: &[Pattern]) {
        if schemes.is_empty() {
            return;
        }
        let mut places: HashMap<PathBuf, usize> =
            self.sightings.iter().enumerate().map(|(place, sighting)| (sighting.path.clone(), place)).collect();
        let mut claimed = HashSet::new();
        for (scheme, live_path) in schemes {
            let listing = self.list(&scheme.home);
            let below = listing.iter().filter(|(name, kind)| *kind == FileKind::Directory && scheme.leads_into(name));
            for directory in below.map(|(name, _)| scheme.home.join(name)).chain([scheme.home.clone()]) {
                let listing = self.list(&directory);
                let files = listing.iter().filter(|(name, kind)| *kind == FileKind::Regular && scheme.may_name(name));
                for path in files.map(|(name, _)| directory.join(name)).filter(|path| scheme.has_shape_of(path)) {
                    let meta = self.fs.stat(&path).inspect_err(|error| self.missed_a_file |= is_absent(error));
                    let Some(meta) = meta.ok().filter(|meta| scheme.includes(&path, *meta)) else { continue };
                    let sighted = places.get(&path).map(|&place| &self.sightings[place]);
                    let pattern = sighted.and_then(|sighting| sighting.pattern);
                    // Where the schemes of two logs cross, only the very file that was found is certain.
                    let is_free = claimed.insert(path.clone()) || scheme.found.contains(&path);
                    if !is_free || path == *live_path || pattern.is_some_and(|index| patterns[index].base == path) {
                        continue;
                    }
                    let age = Some(Age::Modified(Reverse((meta.modified, path.clone().into_os_string()))));
                    let sighting = Sighting { path, target: None, meta, live_path: live_path.clone(), age, pattern };
                    let place = *places.entry(sighting.path.clone()).or_insert(self.sightings.len());
                    self.sightings.splice(place..self.sightings.len().min(place + 1), [sighting]);
                }
            }
        }
    }

    pub(super) fn leave_out(&mut self, own_files: &[Arc<OwnFile>], patterns: &[Pattern]) {
        self.sightings.retain(|sighting| {
            let pattern = sighting.pattern.map(|index| &patterns[index]);
            let is_own = own_files
                .iter()
                .any(|own| own.has_id(sighting.meta.id) || names_own_file(own, self.fs, &sighting.path, pattern));
            if is_own && pattern.is_some_and(Pattern::is_named_file) {
                self.problems.push((sighting.path.clone(), io::Error::other("this run writes to it")));
            }
            !is_own
        });
    }

    /// Every regular file of a directory and of those just below it, for finding one that got a name of no known form.
    /// Changes in those below are not watched for that alone.
    pub(super) fn files_around(&mut self, home: &Path) -> FilesByInode {
        if let Some(files) = self.files_around.get(home) {
            return files.clone();
        }
        let mut paths = Vec::new();
        for (name, kind) in self.list(home).iter() {
            let path = home.join(name);
            match kind {
                FileKind::Regular => paths.push(path),
                FileKind::Directory if !self.is_excluded(&path) => {
                    let below = self.fs.list(&path).unwrap_or_default().into_iter();
                    paths.extend(below.filter(|(_, kind)| *kind == FileKind::Regular).map(|(name, _)| path.join(name)));
                }
                _ => {}
            }
        }
        let files = paths.into_iter().filter_map(|path| {
            let meta = self.fs.stat(&path).inspect_err(|error| self.missed_a_file |= is_absent(error)).ok()?;
            Some((meta.id, (path, meta)))
        });
        let files = Rc::new(files.collect());
        self.files_around.entry(home.to_owned()).or_insert(files).clone()
    }

    fn is_excluded(&self, directory: &Path) -> bool {
        !self.excluded.is_empty() && directory_id(self.fs, directory).is_some_and(|id| self.excluded.contains(&id))
    }

    fn walk(&mut self, path: PathBuf, parts: &[Part], pattern: usize, mention: Mention) {
        match parts {
            [] => self.sight(path, pattern, mention),
            _ if self.is_excluded(&path) => {}
            [Part::Literal(name), rest @ ..] => self.walk(path.join(name), rest, pattern, mention),
            [part, rest @ ..] => {
                let any_depth = matches!(part, Part::AnyDepth);
                if any_depth {
                    self.walk(path.clone(), rest, pattern, mention);
                }
                for (name, kind) in self.list_or_report(&path).iter().filter(|(name, _)| part.matches(name)) {
                    match kind {
                        // Descending through symlinks could go round in circles.
                        FileKind::Directory if any_depth => self.walk(path.join(name), parts, pattern, mention),
                        _ if any_depth => {}
                        FileKind::Regular | FileKind::Other if !rest.is_empty() => {}
                        FileKind::Regular => {
                            let accounted_for = self.sightings.len() + self.problems.len();
                            self.sight(path.join(name), pattern, mention);
                            self.missed_a_file |= accounted_for == self.sightings.len() + self.problems.len();
                        }
                        _ => self.walk(path.join(name), rest, pattern, mention),
                    }
                }
            }
        }
    }

    fn sight(&mut self, path: PathBuf, pattern: usize, mention: Mention) {
        let (mut target, named) = (None, mention == Mention::Named);
        let meta = self.fs.stat(&path).and_then(|meta| match meta.kind {
            FileKind::Symlink => self.fs.stat(target.insert(self.fs.resolve(&path)?)),
            _ => Ok(meta),
        });
        let dangling = meta.as_ref().is_err_and(is_absent).then(|| self.fs.read_link(&path).ok()).flatten();
        for parent in std::iter::once(&path).chain(&target).filter_map(|path| path.parent()) {
            if !self.directories.contains(parent) {
                self.directories.insert(parent.to_owned());
            }
        }
        match meta {
            Ok(meta) if meta.kind == FileKind::Regular => {
                let live_path = path.clone();
                self.sightings.push(Sighting { path, target, meta, live_path, age: None, pattern: Some(pattern) });
            }
            // It did not exist at the start.
            Ok(meta) if named && meta.kind == FileKind::Directory => {
                self.walk(path, &Part::all_below(), pattern, Mention::Matched)
            }
            Ok(_) if named => self.problems.push((path, io::Error::other("not a regular file"))),
            Err(_) if let Some(link) = dangling => self.dangling.push((path, link)),
            Err(error) if named || !is_absent(&error) => self.problems.push((path, error)),
            _ => {}
        }
    }

    /// A directory that can't be listed is empty.
    fn list(&mut self, directory: &Path) -> Listing {
        self.try_list(directory).unwrap_or_default()
    }

    fn list_or_report(&mut self, directory: &Path) -> Listing {
        self.try_list(directory).unwrap_or_else(|error| {
            if !is_absent(&error) {
                self.problems.push((directory.to_owned(), error));
            }
            Listing::default()
        })
    }

    /// Each directory is listed once, so only the first call for it can fail.
    fn try_list(&mut self, directory: &Path) -> io::Result<Listing> {
        if let Some(listing) = self.listings.get(directory) {
            return Ok(listing.clone());
        }
        self.directories.insert(directory.to_owned());
        let listing = self.listings.entry(directory.to_owned()).or_default();
        let mut entries = self.fs.list(directory)?;
        entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        *listing = entries.into();
        Ok(listing.clone())
    }
}

/// The dot makes it follow a symlink.
fn directory_id(fs: &dyn FileSystem, path: &Path) -> Option<FileId> {
    fs.stat(&path.join(".")).ok().map(|meta| meta.id)
}

/// The log among `live` that `path` is named as an earlier generation of.
pub(super) fn live_log_of(path: &Path, live: &HashMap<PathBuf, PathBuf>) -> Option<(PathBuf, Age)> {
    rotation::readings(path.file_name()?).into_iter().find_map(|reading| {
        let live_path = live.get(&path.with_file_name(reading.live_name))?;
        Some((live_path.clone(), reading.age))
    })
}

//! One look at a part of the file system: which files match, and which are earlier generations of those.

use super::directories::{Directories, Index};
use super::own::names_own_file;
use super::pattern::{Part, Pattern};
use super::patterns::PathPatterns;
use super::rotation::{self, Age, Rotation};
use super::scheme::Scheme;
use crate::base::clock::Tick;
use crate::base::fs::{FileId, FileKind, FileMeta, FileSystem, OwnFile, is_absent};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub(super) struct Sighting {
    pub(super) path: Arc<Path>,
    /// Where a symlink leads.
    pub(super) target: Option<Arc<Path>>,
    pub(super) meta: FileMeta,
    /// The path of the live log that this file is, or is an earlier generation of.
    pub(super) live_path: Arc<Path>,
    /// The live log itself has no age.
    pub(super) age: Option<Box<Age>>,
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
type FilesByInode = Rc<BTreeMap<FileId, (Arc<Path>, FileMeta)>>;

pub(super) struct Survey<'a> {
    fs: &'a dyn FileSystem,
    patterns: &'a PathPatterns,
    directories: &'a mut Directories,
    now: Tick,
    /// The state directories, which a path may reach by any spelling.
    state_directories: Vec<FileId>,
    are_left_out: HashMap<PathBuf, bool>,
    listings: HashMap<PathBuf, Listing>,
    /// The indexes of the directories that keep none of their own.
    indexes: HashMap<PathBuf, Index>,
    files_around: HashMap<PathBuf, FilesByInode>,
    entered: HashSet<Arc<Path>>,
    /// While it has this list, the paths that match go here, and their files are not looked at.
    candidates: Option<Vec<Arc<Path>>>,
    /// All that lies at or below these paths has been looked at.
    roots: HashSet<Arc<Path>>,
    /// The regular files with rotated names that stand beside the logs.
    rotated: BTreeMap<Arc<Path>, FileMeta>,
    pub(super) sightings: Vec<Sighting>,
    pub(super) problems: Vec<(Arc<Path>, io::Error)>,
    /// Symlinks that lead to nothing, each with what it says.
    pub(super) dangling: Vec<(Arc<Path>, PathBuf)>,
    /// A file was listed and then not found, so it may be there under a name that was not listed.
    pub(super) missed_a_file: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn new(
        fs: &'a dyn FileSystem,
        patterns: &'a PathPatterns,
        state_directories: &[PathBuf],
        directories: &'a mut Directories,
        now: Tick,
    ) -> Self {
        directories.read_events(now);
        Self {
            fs,
            patterns,
            directories,
            now,
            state_directories: state_directories.iter().filter_map(|path| directory_id(fs, path)).collect(),
            are_left_out: HashMap::new(),
            listings: HashMap::new(),
            indexes: HashMap::new(),
            files_around: HashMap::new(),
            entered: HashSet::new(),
            candidates: None,
            roots: HashSet::new(),
            rotated: BTreeMap::new(),
            sightings: Vec::new(),
            problems: Vec::new(),
            dangling: Vec::new(),
            missed_a_file: false,
        }
    }

    /// Every path at which the patterns may find a file, in the order in which the files are to be read.
    pub(super) fn list_candidates(&mut self) -> Vec<Arc<Path>> {
        self.candidates = Some(Vec::new());
        for (index, pattern) in self.patterns.iter().enumerate() {
            self.walk(pattern.base.clone(), &pattern.parts, index, mention_by(pattern));
            self.listings.clear();
        }
        self.candidates.take().unwrap_or_default()
    }

    /// Sights the files that match at `root` and below it. Tells whether that had not been done yet.
    pub(super) fn look_below(&mut self, root: &Arc<Path>) -> bool {
        if root.ancestors().any(|above| self.roots.contains(above)) {
            return false;
        }
        self.roots.insert(root.clone());
        let patterns = self.patterns;
        for index in patterns.around(root) {
            let pattern = &patterns[index];
            let names: Vec<&OsStr> = root.strip_prefix(&pattern.base).into_iter().flatten().collect();
            self.descend(pattern.base.clone(), &pattern.parts, &names, index, mention_by(pattern));
        }
        true
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Arc<Path>> {
        self.roots.iter()
    }

    /// The files beside a log that are named as its earlier generations are.
    pub(super) fn rotated_beside(&mut self, log: &Path) -> Vec<(Arc<Path>, FileId)> {
        let Some((directory, name)) = log.parent().zip(log.file_name()) else { return Vec::new() };
        let paths: Vec<Arc<Path>> =
            self.index(directory).rotated_names(name).map(|rotated| directory.join(rotated).into()).collect();
        let found = paths.into_iter().filter_map(|path| {
            let meta = self.stat_listed(&path)?;
            self.rotated.extend((meta.kind == FileKind::Regular).then(|| (path.clone(), meta)));
            Some((path, meta.id))
        });
        found.collect()
    }

    /// Puts the sightings in the order of a walk, and tells which are earlier generations: of the logs that were
    /// sighted, or of those that `known_log` finds by their paths and the paths that those lead to. If rotation is
    /// followed, that adds files which no pattern matches. If not, named files stay sources of their own.
    pub(super) fn add_generations(&mut self, known_log: impl Fn(&Path) -> Option<Arc<Path>>, rotation: Rotation) {
        fn place(sighting: &Sighting) -> (Option<usize>, Option<&Path>, Option<&OsStr>) {
            (sighting.pattern, sighting.path.parent(), sighting.path.file_name())
        }
        self.sightings.sort_by(|one, other| place(one).cmp(&place(other)));
        self.sightings.dedup_by(|one, other| place(one) == place(other));
        let mut sighted: HashMap<Arc<Path>, Arc<Path>> = HashMap::new();
        for sighting in &self.sightings {
            for name in std::iter::once(&sighting.path).chain(&sighting.target) {
                sighted.entry(name.clone()).or_insert_with(|| sighting.path.clone());
            }
        }
        let log_at = |path: &Path| known_log(path).or_else(|| sighted.get(path).cloned());
        let is_thorough = rotation == Rotation::Followed;
        for sighting in &mut self.sightings {
            self.rotated.remove(&sighting.path);
            let is_named = sighting.pattern.is_some_and(|index| self.patterns[index].is_named_file());
            if (is_thorough || !is_named)
                && let Some((live_path, age)) = live_log_of(&sighting.path, log_at)
            {
                sighting.live_path = live_path;
                sighting.age = Some(Box::new(age));
            }
        }
        for (path, meta) in std::mem::take(&mut self.rotated).into_iter().filter(|_| is_thorough) {
            if let Some((live_path, age)) = live_log_of(&path, log_at) {
                let age = Some(Box::new(age));
                self.sightings.push(Sighting { path, target: None, meta, live_path, age, pattern: None });
            }
        }
    }

    /// The files that are named as the generations which gave a scheme were.
    pub(super) fn shaped_like(&mut self, scheme: &Scheme) -> Vec<(Arc<Path>, FileMeta)> {
        let listing = self.list(&scheme.home);
        let below = listing.iter().filter(|(name, kind)| *kind == FileKind::Directory && scheme.leads_into(name));
        let mut found = Vec::new();
        for directory in below.map(|(name, _)| scheme.home.join(name)).chain([scheme.home.clone()]) {
            let listing = self.list(&directory);
            let files = listing.iter().filter(|(name, kind)| *kind == FileKind::Regular && scheme.may_name(name));
            for path in files.map(|(name, _)| directory.join(name)).filter(|path| scheme.has_shape_of(path)) {
                found.extend(self.stat_listed(&path).map(|meta| (path.into(), meta)));
            }
        }
        found
    }

    /// Adds the generations that are named as others of their logs were found to be. This overrules the name rules,
    /// which would take `app-1.log` for a log of its own.
    pub(super) fn follow_schemes(&mut self, schemes: Vec<SchemeFiles<'_>>) {
        if schemes.is_empty() {
            return;
        }
        let mut places: HashMap<Arc<Path>, usize> =
            self.sightings.iter().enumerate().map(|(place, sighting)| (sighting.path.clone(), place)).collect();
        let mut claimed = HashSet::new();
        for SchemeFiles { scheme, live_path, files } in schemes {
            for (path, meta) in files.into_iter().filter(|(path, meta)| scheme.includes(path, *meta)) {
                let pattern = places.get(&path).and_then(|&place| self.sightings[place].pattern);
                // Where the schemes of two logs cross, only the very file that was found is certain.
                let is_free = claimed.insert(path.clone()) || scheme.found.contains(&*path);
                if !is_free || path == *live_path || pattern.is_some_and(|index| self.patterns[index].base == *path) {
                    continue;
                }
                let age = Some(Box::new(Age::Modified(Reverse((meta.modified, path.as_os_str().to_owned())))));
                let sighting = Sighting { path, target: None, meta, live_path: live_path.clone(), age, pattern };
                let place = *places.entry(sighting.path.clone()).or_insert(self.sightings.len());
                self.sightings.splice(place..self.sightings.len().min(place + 1), [sighting]);
            }
        }
    }

    pub(super) fn leave_out(&mut self, own_files: &[Arc<OwnFile>]) {
        self.sightings.retain(|sighting| {
            let pattern = sighting.pattern.map(|index| &self.patterns[index]);
            let is_own = own_files
                .iter()
                .any(|own| own.has_id(sighting.meta.id) || names_own_file(own, self.fs, &sighting.path, pattern));
            if is_own && pattern.is_some_and(Pattern::is_named_file) {
                self.problems.push((sighting.path.clone(), io::Error::other("this run writes to it")));
            }
            !is_own
        });
    }

    /// The regular files of a directory and of those just below it, for finding one that got a name of no known form.
    /// Those for which `is_tracked` holds may be left out. Changes in the directories below are not watched for this.
    pub(super) fn files_around(&mut self, home: &Path, is_tracked: impl Fn(&Path) -> bool) -> FilesByInode {
        if let Some(files) = self.files_around.get(home) {
            return files.clone();
        }
        let now = self.now;
        self.directories
            .index(home)
            .into_iter()
            .for_each(|index| index.prune(|name| is_tracked(&home.join(name)), now));
        let index = self.index(home);
        let mut paths: Vec<PathBuf> = index.strangers().map(|name| home.join(name)).collect();
        for directory in index.few_subdirectories().map(|name| home.join(name)).collect::<Vec<_>>() {
            if self.is_state_directory(&directory) {
                continue;
            }
            if let Some(index) = self.directories.index(&directory) {
                index.prune(|name| is_tracked(&directory.join(name)), now);
                paths.extend(index.strangers().map(|name| directory.join(name)));
            } else {
                let below = self.fs.list(&directory).unwrap_or_default().into_iter();
                let files = below.filter(|(_, kind)| *kind == FileKind::Regular).map(|(name, _)| directory.join(name));
                paths.extend(files.filter(|path| !is_tracked(path)));
            }
        }
        let files =
            paths.into_iter().filter_map(|path| self.stat_listed(&path).map(|meta| (meta.id, (path.into(), meta))));
        let files = Rc::new(files.collect());
        self.files_around.entry(home.to_owned()).or_insert(files).clone()
    }

    /// Stops watching the directories below the roots that turned out not to matter.
    pub(super) fn finish(self) {
        self.roots.iter().for_each(|root| self.directories.leave_others(root, &self.entered));
    }

    fn stat_listed(&mut self, path: &Path) -> Option<FileMeta> {
        let meta = self.fs.stat(path);
        if meta.as_ref().is_err_and(is_absent) {
            self.missed_a_file = true;
            self.directories.note_absence(path);
        }
        meta.ok()
    }

    fn is_state_directory(&self, directory: &Path) -> bool {
        !self.state_directories.is_empty()
            && directory_id(self.fs, directory).is_some_and(|id| self.state_directories.contains(&id))
    }

    fn is_left_out(&mut self, directory: &Path) -> bool {
        self.are_left_out.get(directory).copied().unwrap_or_else(|| {
            let is_left_out = self.patterns.excludes(directory) || self.is_state_directory(directory);
            self.are_left_out.insert(directory.to_owned(), is_left_out);
            is_left_out
        })
    }

    /// Does the part of [`Self::walk`] that leads through `names`, which takes no listing.
    fn descend(&mut self, path: PathBuf, parts: &[Part], names: &[&OsStr], pattern: usize, mention: Mention) {
        let [name, deeper @ ..] = names else { return self.walk(path, parts, pattern, mention) };
        let (fs, next) = (self.fs, path.join(name));
        let kind = || fs.stat(&next).ok().map(|meta| meta.kind);
        match parts {
            // A named path may have turned out to be a directory.
            [] if mention == Mention::Named => self.descend(path, &Part::all_below(), names, pattern, Mention::Matched),
            [] => {}
            _ if self.is_left_out(&path) => {}
            [any @ Part::AnyDepth, rest @ ..] => {
                self.descend(path, rest, names, pattern, mention);
                if any.matches(name) && kind() == Some(FileKind::Directory) {
                    self.descend(next, parts, deeper, pattern, mention);
                }
            }
            [part, ..] if !part.matches(name) => {}
            [Part::Wildcard { .. }, _, ..] if !matches!(kind(), Some(FileKind::Directory | FileKind::Symlink)) => {}
            [_, rest @ ..] => self.descend(next, rest, deeper, pattern, mention),
        }
    }

    fn walk(&mut self, path: PathBuf, parts: &[Part], pattern: usize, mention: Mention) {
        match parts {
            [] => self.sight(path, pattern, mention),
            _ if self.is_left_out(&path) => {}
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
                        _ => self.walk(path.join(name), rest, pattern, mention),
                    }
                }
                // A tree may have very many directories.
                if self.candidates.is_some() && !rest.is_empty() {
                    self.listings.clear();
                    self.are_left_out.clear();
                }
            }
        }
    }

    fn sight(&mut self, path: PathBuf, pattern: usize, mention: Mention) {
        if self.patterns.excludes(&path) {
            return;
        }
        let path: Arc<Path> = path.into();
        if let Some(candidates) = &mut self.candidates {
            return candidates.push(path);
        }
        self.enter_parent(&path);
        let (mut target, named) = (None::<Arc<Path>>, mention == Mention::Named);
        let meta = self.fs.stat(&path).and_then(|meta| match meta.kind {
            FileKind::Symlink => {
                let target = target.insert(self.fs.resolve(&path)?.into());
                self.enter_parent(target);
                self.fs.stat(target)
            }
            _ => Ok(meta),
        });
        let dangling = meta.as_ref().is_err_and(is_absent).then(|| self.fs.read_link(&path).ok()).flatten();
        match meta {
            _ if target.as_ref().is_some_and(|target| self.patterns.excludes(target)) => {}
            Ok(meta) if meta.kind == FileKind::Regular => {
                // The tracker keeps this path for as long as the file, and one copy of it is enough.
                let path = self.roots.get(&path).cloned().unwrap_or(path);
                let live_path = path.clone();
                self.sightings.push(Sighting { path, target, meta, live_path, age: None, pattern: Some(pattern) });
            }
            // It did not exist at the start.
            Ok(meta) if named && meta.kind == FileKind::Directory => {
                self.walk(path.to_path_buf(), &Part::all_below(), pattern, Mention::Matched)
            }
            Ok(_) if named => self.problems.push((path, io::Error::other("not a regular file"))),
            Err(_) if let Some(link) = dangling => self.dangling.push((path, link)),
            Err(error) if named || !is_absent(&error) => self.problems.push((path, error)),
            _ => {}
        }
    }

    fn enter(&mut self, directory: &Path) {
        if !self.entered.contains(directory) {
            self.directories.enter(directory, &mut self.entered);
        }
    }

    fn enter_parent(&mut self, path: &Path) {
        path.parent().into_iter().for_each(|parent| self.enter(parent));
    }

    fn index(&mut self, directory: &Path) -> &Index {
        self.enter(directory);
        if self.directories.index(directory).is_none() && !self.indexes.contains_key(directory) {
            let listing = self.list(directory);
            if self.directories.index(directory).is_none() {
                self.indexes.insert(directory.to_owned(), Index::of(&listing, self.now));
            }
        }
        self.directories.index(directory).map(|index| &*index).unwrap_or_else(|| &self.indexes[directory])
    }

    /// A directory that can't be listed is empty.
    fn list(&mut self, directory: &Path) -> Listing {
        self.try_list(directory).unwrap_or_default()
    }

    fn list_or_report(&mut self, directory: &Path) -> Listing {
        self.try_list(directory).unwrap_or_else(|error| {
            if !is_absent(&error) {
                self.problems.push((directory.into(), error));
            }
            Listing::default()
        })
    }

    fn try_list(&mut self, directory: &Path) -> io::Result<Listing> {
        if let Some(listing) = self.listings.get(directory) {
            return Ok(listing.clone());
        }
        self.enter(directory);
        let mut entries = self.fs.list(directory)?;
        entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        self.directories.note_listing(directory, &entries, self.now);
        Ok(self.listings.entry(directory.to_owned()).or_insert(entries.into()).clone())
    }
}

/// A scheme of the log at `live_path`, and the files that have its shape.
pub(super) struct SchemeFiles<'a> {
    pub(super) scheme: &'a Scheme,
    pub(super) live_path: &'a Arc<Path>,
    pub(super) files: Vec<(Arc<Path>, FileMeta)>,
}

fn mention_by(pattern: &Pattern) -> Mention {
    if pattern.is_named_file() { Mention::Named } else { Mention::Matched }
}

/// The dot makes it follow a symlink.
fn directory_id(fs: &dyn FileSystem, path: &Path) -> Option<FileId> {
    fs.stat(&path.join(".")).ok().map(|meta| meta.id)
}

/// The log that `path` is named as an earlier generation of. `log_at` gives the log that has a path, if one does.
pub(super) fn live_log_of<T>(path: &Path, log_at: impl Fn(&Path) -> Option<T>) -> Option<(T, Age)> {
    let mut readings = rotation::readings(path.file_name()?).into_iter();
    readings.find_map(|reading| Some((log_at(&path.with_file_name(reading.live_name))?, reading.age)))
}

//! All the file inputs of a pipeline, and the paths that it leaves out.

use super::paths::entries_below;
use super::pattern::Pattern;
use crate::base::error::Error;
use crate::record::dialect::{DialectId, Reading};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Each pattern is known by its place in the list.
pub(crate) struct PathPatterns {
    list: Vec<Pattern>,
    /// A shell may have made thousands of inputs of one glob, so they are found by their bases.
    by_base: BTreeMap<Arc<Path>, Vec<usize>>,
    /// How every pattern's files are read, if that is the same for all.
    only_reading: Option<Reading>,
    excluded_names: GlobSet,
    excluded_paths: GlobSet,
}

impl PathPatterns {
    pub(crate) fn new(list: Vec<Pattern>, exclusions: &[PathBuf]) -> Result<Self, Error> {
        let invalid = |reason: String| Error::invalid("exclude_paths", reason);
        if list.is_empty() && !exclusions.is_empty() {
            return Err(invalid("no input is a file, a directory or a glob".to_owned()));
        }
        let mut by_base = BTreeMap::<Arc<Path>, Vec<usize>>::new();
        for (index, pattern) in list.iter().enumerate() {
            by_base.entry(pattern.base.as_path().into()).or_default().push(index);
        }
        let (names, paths): (Vec<_>, Vec<_>) =
            exclusions.iter().partition(|glob| glob.is_relative() && glob.iter().count() == 1);
        let excluded_names = glob_set(names.into_iter().map(|name| text_of(name))).map_err(invalid)?;
        let excluded_paths = glob_set(paths.into_iter().map(|path| absolute_glob(path))).map_err(invalid)?;
        let only_reading =
            list.first().map(|first| first.reading).filter(|&first| list.iter().all(|other| other.reading == first));
        Ok(Self { list, by_base, only_reading, excluded_names, excluded_paths })
    }

    /// The patterns whose bases are at, above or below `path`. No other has anything to do with it.
    pub(super) fn around<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = usize> {
        let above = path.ancestors().skip(1).filter_map(|base| self.by_base.get(base));
        above.chain(entries_below(&self.by_base, path).map(|(_, indices)| indices)).flatten().copied()
    }

    /// The first pattern that covers `path`, unless that is excluded.
    pub(super) fn covering(&self, path: &Path) -> Option<usize> {
        self.around(path).filter(|&index| self[index].covers(path)).min().filter(|_| !self.excludes(path))
    }

    /// How the file at `path` is read. Of the inputs that cover it, the first with options of its own decides. A rotated
    /// file that none covers is read as an input beside it is.
    pub(super) fn reading_of(&self, path: &Path) -> Reading {
        self.only_reading.unwrap_or_else(|| {
            let rank = |&index: &usize| {
                (!self[index].covers(path), self[index].reading.dialect == DialectId::default(), index)
            };
            let near = self.around(path).min_by_key(rank).or_else(|| self.around(path.parent()?).min_by_key(rank));
            near.map_or_else(Reading::default, |index| self[index].reading)
        })
    }

    /// Whether any pattern covers `path`, or could cover a path below it.
    pub(super) fn lead_to(&self, path: &Path) -> bool {
        self.around(path).any(|index| self[index].leads_to(path)) && !self.excludes(path)
    }

    /// Whether `path` is excluded, or a directory above it is.
    pub(super) fn excludes(&self, path: &Path) -> bool {
        // A name such as `log` or `tmp` must not exclude the directories that lead to an input.
        let below_inputs =
            path.ancestors().skip(1).take_while(|above| entries_below(&self.by_base, above).next().is_none());
        let mut names = std::iter::once(path).chain(below_inputs).filter_map(Path::file_name);
        (!self.excluded_names.is_empty() && names.any(|name| self.excluded_names.is_match(name)))
            || (!self.excluded_paths.is_empty() && path.ancestors().any(|path| self.excluded_paths.is_match(path)))
    }
}

impl Deref for PathPatterns {
    type Target = [Pattern];

    fn deref(&self) -> &[Pattern] {
        &self.list
    }
}

fn glob_set(globs: impl Iterator<Item = Result<String, String>>) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        set.add(GlobBuilder::new(&glob?).literal_separator(true).build().map_err(|error| error.to_string())?);
    }
    set.build().map_err(|error| error.to_string())
}

/// It has no slash at its end, and no two in a row.
fn text_of(glob: &Path) -> Result<String, String> {
    let names: PathBuf = glob.components().collect();
    Ok(names.to_str().filter(|text| !text.is_empty()).ok_or("a glob must be UTF-8, and not empty")?.to_owned())
}

/// A glob that starts with `**` holds anywhere. Any other is a path as an input is.
fn absolute_glob(glob: &Path) -> Result<String, String> {
    let text = text_of(glob)?;
    if glob.is_absolute() || glob.starts_with("**") {
        return Ok(text);
    }
    let directory = std::env::current_dir().map_err(|error| error.to_string())?;
    let directory = globset::escape(directory.to_string_lossy().trim_end_matches('/'));
    Ok(format!("{directory}/{}", text.trim_start_matches("./")))
}

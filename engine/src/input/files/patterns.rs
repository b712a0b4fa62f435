//! All the file inputs of a pipeline, and the paths that it leaves out.

use super::paths::entries_below;
use super::pattern::Pattern;
use crate::base::error::Error;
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
    excluded: GlobSet,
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
        let mut excluded = GlobSetBuilder::new();
        for exclusion in exclusions {
            let glob = GlobBuilder::new(&absolute_glob(exclusion).map_err(invalid)?).literal_separator(true).build();
            excluded.add(glob.map_err(|error| invalid(format!("{}: {}", exclusion.display(), error.kind())))?);
        }
        Ok(Self { list, by_base, excluded: excluded.build().map_err(|error| invalid(error.to_string()))? })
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

    /// Whether any pattern covers `path`, or could cover a path below it.
    pub(super) fn lead_to(&self, path: &Path) -> bool {
        self.around(path).any(|index| self[index].leads_to(path)) && !self.excludes(path)
    }

    /// Whether `path` is excluded, or a directory above it is.
    pub(super) fn excludes(&self, path: &Path) -> bool {
        !self.excluded.is_empty() && path.ancestors().any(|path| self.excluded.is_match(path))
    }
}

impl Deref for PathPatterns {
    type Target = [Pattern];

    fn deref(&self) -> &[Pattern] {
        &self.list
    }
}

/// A glob of one name, or one that starts with `**`, holds anywhere. Any other is a path as an input is.
fn absolute_glob(glob: &Path) -> Result<String, String> {
    let names: PathBuf = glob.components().collect();
    let text = names.to_str().filter(|text| !text.is_empty()).ok_or("a glob must be UTF-8, and not empty")?;
    if names.is_absolute() || names.starts_with("**") {
        return Ok(text.to_owned());
    }
    if names.iter().count() == 1 {
        return Ok(format!("**/{text}"));
    }
    let directory = std::env::current_dir().map_err(|error| error.to_string())?;
    let directory = globset::escape(directory.to_string_lossy().trim_end_matches('/'));
    Ok(format!("{directory}/{}", text.trim_start_matches("./")))
}

//! The paths that an input stands for.

use crate::base::error::Error;
use crate::record::dialect::Reading;
use globset::{GlobBuilder, GlobMatcher};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub(crate) struct Pattern {
    pub(super) input: u32,
    pub(super) reading: Reading,
    /// The path or glob as the user wrote it.
    pub(super) written: PathBuf,
    /// The absolute path up to the first wildcard; all of it for a named file.
    pub(super) base: PathBuf,
    pub(super) parts: Vec<Part>,
}

#[derive(Clone)]
pub(super) enum Part {
    Literal(OsString),
    Wildcard {
        matcher: GlobMatcher,
        matches_hidden: bool,
    },
    /// This is `**`, which stands for any number of directories.
    AnyDepth,
}

impl Part {
    fn parse(name: &OsStr) -> Result<Self, Error> {
        Ok(match name.to_str() {
            Some("**") => Self::AnyDepth,
            Some(glob) if has_wildcard(name) => {
                let built = GlobBuilder::new(glob).literal_separator(true).build();
                let matcher = built.map_err(|error| Error::invalid("inputs", error))?.compile_matcher();
                Self::Wildcard { matcher, matches_hidden: is_hidden(name) }
            }
            _ => Self::Literal(name.to_owned()),
        })
    }

    pub(super) fn all_below() -> Vec<Self> {
        vec![Self::AnyDepth, Self::parse("*".as_ref()).expect("it is a glob")]
    }

    pub(super) fn matches(&self, name: &OsStr) -> bool {
        match self {
            Self::Literal(literal) => literal == name,
            Self::Wildcard { matcher, matches_hidden } => {
                (*matches_hidden || !is_hidden(name)) && matcher.is_match(name)
            }
            Self::AnyDepth => !is_hidden(name),
        }
    }
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

pub(crate) fn has_wildcard(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().any(|byte| b"*?[{".contains(byte))
}

impl Pattern {
    pub(crate) fn file(input: u32, path: &Path) -> Result<Self, Error> {
        let base = std::path::absolute(path).map_err(|error| Error::invalid("inputs", error))?;
        Ok(Self { input, reading: Reading::default(), written: path.to_owned(), base, parts: Vec::new() })
    }

    /// Every file in a directory and below it.
    pub(crate) fn directory(input: u32, path: &Path) -> Result<Self, Error> {
        Ok(Self { parts: Part::all_below(), ..Self::file(input, path)? })
    }

    pub(crate) fn glob(input: u32, path: &Path) -> Result<Self, Error> {
        let literal = path.iter().take_while(|name| !has_wildcard(name)).count();
        let base: PathBuf = Path::new(".").iter().chain(path.iter().take(literal)).collect();
        let mut parts = path.iter().skip(literal).map(Part::parse).collect::<Result<Vec<_>, _>>()?;
        if let Some(Part::AnyDepth) = parts.last() {
            parts.push(Part::parse("*".as_ref())?);
        }
        Ok(Self { written: path.to_owned(), parts, ..Self::file(input, &base)? })
    }

    pub(crate) fn read_as(self, reading: Reading) -> Self {
        Self { reading, ..self }
    }

    /// Its absolute path, if it names one file.
    pub(crate) fn named_file(&self) -> Option<&Path> {
        self.is_named_file().then_some(&self.base)
    }

    pub(crate) fn is_named_file(&self) -> bool {
        self.parts.is_empty()
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        let Ok(rest) = path.strip_prefix(&self.base) else { return false };
        // A named path may have turned out to be a directory.
        self.is_named_file() || covers(&self.parts, &rest.iter().collect::<Vec<_>>())
    }

    /// Whether it covers `path`, or could cover a path below it.
    pub(super) fn leads_to(&self, path: &Path) -> bool {
        match path.strip_prefix(&self.base) {
            Ok(rest) => self.is_named_file() || leads_to(&self.parts, &rest.iter().collect::<Vec<_>>()),
            Err(_) => self.base.starts_with(path),
        }
    }
}

fn covers(parts: &[Part], names: &[&OsStr]) -> bool {
    match (parts, names) {
        ([any @ Part::AnyDepth, rest @ ..], [name, deeper @ ..]) => {
            covers(rest, names) || (any.matches(name) && covers(parts, deeper))
        }
        ([part, parts @ ..], [name, names @ ..]) => part.matches(name) && covers(parts, names),
        _ => parts.is_empty() && names.is_empty(),
    }
}

fn leads_to(parts: &[Part], names: &[&OsStr]) -> bool {
    match (parts, names) {
        (_, []) => true,
        ([], _) => false,
        ([any @ Part::AnyDepth, rest @ ..], [name, deeper @ ..]) => {
            leads_to(rest, names) || (any.matches(name) && leads_to(parts, deeper))
        }
        ([part, parts @ ..], [name, names @ ..]) => part.matches(name) && leads_to(parts, names),
    }
}

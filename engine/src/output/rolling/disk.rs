//! Archives on a file system: a directory with partitions, or one Parquet file that goes on in others beside it.

use super::staging::HIDDEN_PREFIX;
use super::{Archive, COLUMN_LIST, Rolling, Store};
use crate::base::error::Error;
use crate::base::fs::OwnFile;
use crate::config::Output;
use crate::output::layouts::column_types::ColumnList;
use crate::output::paths::{MODE, ROUTES, base_of, files_of, make_directories};
use crate::output::routes::Routes;
use crate::output::template::Template;
use crate::output::verdict::{Halt, Verdict};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// `path` ends in a slash, and `template` is made of it. Each file's name ends in `extension`.
pub(in crate::output) fn directory(
    path: &Path,
    template: Template,
    extension: String,
    output: &Output,
) -> Result<Archive, Error> {
    let base = base_of(path)?;
    let root = base.join(template.fixed_directory());
    Ok(Archive {
        name: format!("file={}", absolute(path)?.display()),
        routes: Some(Routes::new(template.clone(), ROUTES, output)?),
        staging: root.clone(),
        exclusive_file: None,
        rolling: Rolling::ByDefault,
        open: Box::new(move || {
            let (own_root, files) = files_of(&base, &template, &format!("\0T\0Z-\0{extension}"))?;
            let naming = Naming::Partitions { base: base.clone(), extension: extension.clone() };
            DiskStore::open(naming, root.join(COLUMN_LIST), &own_root, &[files])
        }),
    })
}

pub(in crate::output) fn beside(path: &Path, rolling: Rolling) -> Result<Archive, Error> {
    let named = absolute(path)?;
    // A link is followed, and not replaced.
    let path = named.canonicalize().unwrap_or_else(|_| named.clone());
    let root = path.parent().unwrap_or(&path).to_owned();
    Ok(Archive {
        name: format!("file={}", named.display()),
        routes: None,
        staging: root.clone(),
        exclusive_file: Some(named),
        rolling,
        open: Box::new(move || {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let later = name_beside(&path, "\0T\0Z-\0").to_string_lossy().into_owned();
            let files = [globset::escape(&name), globset::escape(&later).replace('\0', "*")];
            let list = root.join(format!("{COLUMN_LIST}-{name}.json"));
            DiskStore::open(Naming::Beside(path.clone()), list, &root.canonicalize()?, &files)
        }),
    })
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).map_err(|error| Error::invalid("target", error))
}

/// For `x.parquet`, this is `x-STEM.parquet`.
fn name_beside(first: &Path, stem: &str) -> std::ffi::OsString {
    let mut name = first.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{stem}"));
    first.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
    name
}

enum Naming {
    /// A route starts at `base`.
    Partitions { base: PathBuf, extension: String },
    /// A file gets this path if that is free.
    Beside(PathBuf),
}

struct DiskStore {
    naming: Naming,
    column_list: PathBuf,
    own: Arc<OwnFile>,
}

impl DiskStore {
    /// `files` are globs for the files that it publishes below `root`.
    fn open(naming: Naming, column_list: PathBuf, root: &Path, files: &[String]) -> io::Result<Box<dyn Store>> {
        let hidden = [format!("{HIDDEN_PREFIX}*"), format!("{HIDDEN_PREFIX}*/*")];
        let own = Arc::new(OwnFile::matching(root.to_owned(), &[files, &hidden].concat())?);
        Ok(Box::new(Self { naming, column_list, own }))
    }

    /// Gives the file its name, and tells in which directory.
    fn rename(&self, staged: &Path, route: &str, stem: &str) -> io::Result<PathBuf> {
        let path = match &self.naming {
            Naming::Partitions { base, extension } => base.join(route).join(format!("{stem}{extension}")),
            Naming::Beside(first) => match first.metadata() {
                Ok(taken) if taken.len() > 0 => first.with_file_name(name_beside(first, stem)),
                Ok(empty) => fs::set_permissions(staged, empty.permissions()).map(|()| first.clone())?,
                Err(error) if error.kind() == io::ErrorKind::NotFound => first.clone(),
                Err(error) => return Err(error),
            },
        };
        let directory = path.parent().unwrap_or(&path);
        make_directories(directory)?;
        fs::rename(staged, &path).map(|()| directory.to_owned())
    }
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

impl Store for DiskStore {
    fn publish(&self, staged: &Path, route: &str, stem: &str) -> Verdict {
        // After a sync has failed, the next may succeed although the bytes are gone.
        let unsynced = |error| Verdict::Halt(Halt::Failed(format!("a file could not be synced: {error}")));
        let renamed = match File::open(staged).map(|file| file.sync_all()) {
            Ok(Err(error)) => return unsynced(error),
            opened => opened.and_then(|_| self.rename(staged, route, stem)),
        };
        match renamed.map(|directory| sync(&directory)) {
            // A directory that can't be read can't be synced.
            Ok(Err(error)) if error.kind() != io::ErrorKind::PermissionDenied => unsynced(error),
            renamed => renamed.map(drop).into(),
        }
    }

    fn agree_on(&self, proposed: &ColumnList) -> io::Result<ColumnList> {
        let directory = self.column_list.parent().unwrap_or(&self.column_list);
        make_directories(directory)?;
        // The list itself is replaced, so it can't hold the lock.
        let lock_path = self.column_list.with_added_extension("lock");
        let lock = File::options().write(true).create(true).truncate(false).mode(MODE).open(lock_path)?;
        lock.lock()?;
        let mut list = match fs::read(&self.column_list) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => ColumnList::new(Vec::new()),
            stored => ColumnList::parse(&stored?)?,
        };
        if list.adopt(proposed) {
            let mut builder = tempfile::Builder::new();
            let mut file =
                builder.prefix(HIDDEN_PREFIX).permissions(fs::Permissions::from_mode(MODE)).tempfile_in(directory)?;
            file.write_all(&list.to_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&self.column_list)?;
            sync(directory)?;
        }
        Ok(list)
    }

    fn own_files(&self) -> Option<Arc<OwnFile>> {
        Some(self.own.clone())
    }

    fn interrupt(&self) {}
}

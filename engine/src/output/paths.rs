//! Templates as paths: making values safe, and finding and making the directories.

use super::routes::{Dates, RouteRules};
use super::template::{Template, format_time};
use crate::base::error::Error;
use jiff::tz::TimeZone;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Logs are often private, so a new file is not for everyone. One that exists keeps its mode.
pub(super) const MODE: u32 = 0o640;
const DIRECTORY_MODE: u32 = 0o750;

pub(super) const ROUTES: RouteRules = RouteRules {
    escape: escape_for_path,
    longest_name: 255,
    longest_route: 3072,
    usual_limit: 10_000,
    dates: Dates::Filled,
};

/// Percent-encodes what could lead to another directory, hide a file, or pass for an option or a glob. Readers of Hive's
/// partitions decode that.
fn escape_for_path(out: &mut Vec<u8>, value: &[u8], longest: usize) {
    let start = out.len();
    for character in String::from_utf8_lossy(value).chars() {
        let len = out.len();
        let is_safe = character.is_alphanumeric() || character == '_' || (len > start && "-.+,@".contains(character));
        for byte in character.encode_utf8(&mut [0; 4]).bytes() {
            let _ = if is_safe { out.write_all(&[byte]) } else { write!(out, "%{byte:02X}") };
        }
        if out.len() - start > longest {
            return out.truncate(len);
        }
    }
}

/// The directory at which a template's paths start.
pub(super) fn base_of(path: &Path) -> Result<PathBuf, Error> {
    if path.is_absolute() {
        Ok("/".into())
    } else {
        std::path::absolute(".").map_err(|error| Error::invalid("target", error))
    }
}

/// Makes the directory that all of a template's paths are in, and gives it with a glob for those paths. They end in
/// `suffix`, in which a NUL stands for anything.
pub(super) fn files_of(base: &Path, template: &Template, suffix: &str) -> io::Result<(PathBuf, String)> {
    // What differs between two times that have nothing in common is a date.
    let outline = |time| {
        let texts = template.texts.iter().map(|text| format_time(text, time, &TimeZone::UTC).unwrap_or_default());
        texts.collect::<Vec<_>>().join("\0") + suffix
    };
    let (one, other) = (outline(0), outline(2_143_299_599_000_000_000));
    let parts: Vec<_> = one.split('/').zip(other.split('/')).collect();
    let fixed = parts[..parts.len() - 1].iter().take_while(|(one, other)| one == other && !one.contains('\0')).count();
    let root = parts[..fixed].iter().fold(base.to_owned(), |root, (part, _)| root.join(part));
    make_directories(&root)?;
    let glob = |(one, other): &(&str, &str)| {
        let is_fixed = |(one, other): &(char, char)| one == other && !one.is_ascii_digit();
        let (one, other) = (one.replace("\0\0", "\0"), other.replace("\0\0", "\0"));
        let start: String = one.chars().zip(other.chars()).take_while(is_fixed).map(|(same, _)| same).collect();
        let end: Vec<char> =
            one.chars().rev().zip(other.chars().rev()).take_while(is_fixed).map(|(same, _)| same).collect();
        let outline =
            if one == other { one } else { format!("{start}\0{}", end.into_iter().rev().collect::<String>()) };
        let pieces: Vec<_> = outline.split('\0').map(globset::escape).collect();
        pieces.join("*").replace("**", "*")
    };
    let glob = parts[fixed..].iter().map(glob).collect::<Vec<_>>().join("/");
    Ok((root.canonicalize()?, glob))
}

/// Makes a directory and those above it, each with its name on disk.
pub(super) fn make_directories(directory: &Path) -> io::Result<()> {
    let missing: Vec<_> = directory.ancestors().take_while(|directory| !directory.exists()).collect();
    for directory in missing.into_iter().rev() {
        DirBuilder::new().mode(DIRECTORY_MODE).recursive(true).create(directory)?;
        directory.parent().and_then(|parent| File::open(parent).ok()).map_or(Ok(()), |parent| parent.sync_all())?;
    }
    Ok(())
}

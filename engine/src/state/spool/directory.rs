//! The files of a spool, and finding them again after a restart.
//!
//! ```text
//! spool/tcp-0.0.0.0:514/000000000007-00c0ffee12345678.v2    a segment: its serial number, its id and its version
//! spool/orders/cursor.v2                                    a puller's last cursor, from segments that are deleted
//! ```

use super::{Segment, Storage};
use crate::base::error::Error;
use crate::record::framing::spool_line::{self, SpoolLines};
use crate::state::disk::Disk;
use lograil_kernel::ledger::GenerationId;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

const SPOOLS: &str = "spool";
/// Version 1 had no senders and no cursors.
const VERSION: u32 = 2;
const CURSOR: &str = "cursor.v2";
const LONGEST_DIRECTORY_NAME: usize = 255;

/// Where one spool is kept.
#[derive(Clone)]
pub(crate) struct SpoolDirectory {
    disk: Arc<dyn Disk>,
    /// It is relative to the state directory.
    path: String,
}

impl SpoolDirectory {
    pub(crate) fn new(disk: Arc<dyn Disk>, spool_name: &str) -> Self {
        Self { disk, path: format!("{SPOOLS}/{}", directory_name(spool_name)) }
    }

    pub(super) fn whole_path(&self) -> PathBuf {
        self.disk.path(&self.path)
    }

    /// The serial number that follows those of its segments.
    pub(super) fn next_serial(&self) -> io::Result<u64> {
        let names = self.disk.list(&self.path)?.into_iter().filter_map(|(name, _)| parse_segment_name(&name));
        Ok(names.map(|(serial, ..)| serial.saturating_add(1)).max().unwrap_or(0))
    }

    pub(super) fn create_segment(&self, serial: u64, id: GenerationId) -> io::Result<Storage> {
        let name = format!("{}/{serial:012}-{:016x}.v{VERSION}", self.path, id.0);
        self.disk.create(&name)?;
        Ok(Storage::Disk { disk: self.disk.clone(), name })
    }

    pub(super) fn save_cursor(&self, cursor: &[u8]) -> io::Result<()> {
        let (name, temporary) = (format!("{}/{CURSOR}", self.path), format!("{}/cursor.tmp", self.path));
        let mut line = SpoolLines::default();
        line.push_cursor(cursor);
        self.disk.write_synced(&temporary, line.bytes())?;
        self.disk.rename(&temporary, &name)?;
        self.disk.sync_directory(&self.path)
    }
}

/// What earlier runs have left of one spool.
pub(crate) struct RecoveredSpool {
    pub(crate) name: String,
    /// The oldest comes first.
    pub(crate) segments: Vec<Segment>,
    pub(crate) cursor: Option<Vec<u8>>,
}

/// Finds every spool, also those whose input is no more. `pullers` has the names of the inputs that want their cursors.
pub(crate) fn recover(disk: &Arc<dyn Disk>, pullers: &[&str]) -> Result<Vec<RecoveredSpool>, Error> {
    let failed = |name: &str, error| Error::State { path: disk.path(name), error };
    let list = |directory: &str| disk.list(directory).map_err(|error| failed(directory, error));
    let (mut spools, mut directories) = (Vec::new(), list(SPOOLS)?);
    directories.sort_unstable();
    for (directory, _) in directories {
        let (name, directory) = (spool_name(&directory), format!("{SPOOLS}/{directory}"));
        let (mut found, mut with_cursors) = (Vec::new(), Vec::new());
        for (file_name, len) in list(&directory)? {
            let path = format!("{directory}/{file_name}");
            match parse_segment_name(&file_name) {
                Some((.., version)) if version > VERSION => {
                    return Err(Error::StateTooNew { path: disk.path(&path), version });
                }
                Some((serial, id, _)) => found.push((serial, id, path, len)),
                None if file_name == CURSOR => with_cursors.push(path),
                None => {}
            }
        }
        found.sort_unstable();
        // A listener's segments hold no cursor, and are not worth reading to find that out.
        if pullers.contains(&name.as_str()) || !with_cursors.is_empty() {
            with_cursors.extend(found.iter().map(|(.., path, _)| path.clone()));
        }
        let mut cursor = None;
        while let Some(path) = with_cursors.pop().filter(|_| cursor.is_none()) {
            cursor = spool_line::last_cursor(&disk.read(&path).map_err(|error| failed(&path, error))?);
        }
        let segment = |(_, id, name, len)| Segment {
            id,
            storage: Arc::new(Storage::Disk { disk: disk.clone(), name }),
            len,
            is_sealed: true,
        };
        spools.push(RecoveredSpool { name, segments: found.into_iter().map(segment).collect(), cursor });
    }
    Ok(spools)
}

/// Refuses a name that no directory could have.
pub(crate) fn check_name(spool_name: &str) -> Result<(), String> {
    let fits = (1..=LONGEST_DIRECTORY_NAME).contains(&directory_name(spool_name).len());
    if fits { Ok(()) } else { Err(format!("the name {spool_name:?} is empty, or too long for a directory")) }
}

/// The characters that can't stand in a directory's name as they are. The last two do stand after the scheme.
const ESCAPES: [(&str, &str); 5] = [("+", "+2B"), ("/", "+2F"), ("\0", "+00"), ("-", "+2D"), (".", "+2E")];

/// The first dash stands for `://`, so `otlp-grpc://a-b:1` becomes `otlp+2Dgrpc-a-b:1`.
fn directory_name(spool_name: &str) -> String {
    let escape = |text: &str, escapes: &[(&str, &str)]| {
        escapes.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
    };
    match spool_name.split_once("://") {
        Some((scheme, address)) => format!("{}-{}", escape(scheme, &ESCAPES), escape(address, &ESCAPES[..3])),
        None => escape(spool_name, &ESCAPES),
    }
}

fn spool_name(directory_name: &str) -> String {
    let name = directory_name.replacen('-', "://", 1);
    ESCAPES.iter().rev().fold(name, |name, (plain, escaped)| name.replace(escaped, plain))
}

/// Gives the serial number, the id and the version.
fn parse_segment_name(name: &str) -> Option<(u64, GenerationId, u32)> {
    let (stem, version) = name.split_once(".v")?;
    let (serial, id) = stem.split_once('-')?;
    Some((serial.parse().ok()?, GenerationId(u64::from_str_radix(id, 16).ok()?), version.parse().ok()?))
}

#[test]
fn every_name_comes_back_from_its_directory_and_stays_inside_it() {
    assert_eq!(directory_name("tcp://0.0.0.0:514"), "tcp-0.0.0.0:514");
    for name in ["otlp-grpc://a-b:1", "unix:///dev/log", "udp://[fe80::1%25]:1", "my-queue", "..", "a+2D/b://c://d"] {
        let directory = directory_name(name);
        assert_eq!(spool_name(&directory), name);
        assert!(!directory.contains('/') && !directory.starts_with('.'), "{directory}");
    }
}

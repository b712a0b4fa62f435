//! `journal://`: the files of systemd's journal, read with no help from systemd.
//!
//! journald writes through a mapping, which gives no file events. So the headers of the live files are polled, and the
//! directories are listed again when they have changed. A vacuum empties a file even while it is open, so what that takes
//! is found by the gap that it leaves in the entries' numbers.

mod cursor;
mod entries;
mod file;

use super::InputSettings;
use super::files::identity::Growth;
use crate::base::error::Error;
use crate::base::notice::Notice;
use crate::config::{Journal, Pulled, PulledRecords, Puller, Start};
use cursor::{Cursor, key_of};
use entries::EntryWriter;
use file::{Entry, Header, JournalFile};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

const USUAL_DIRECTORIES: [&str; 2] = ["/var/log/journal", "/run/log/journal"];
const POLL: Duration = Duration::from_millis(200);
/// The time of a directory is coarse, and misses a second change within its tick.
const LIST_ANYWAY: Duration = Duration::from_secs(2);
const FULL_PULL: usize = 512 << 10;
/// A pull that has passed over this many entries of other units ends, so that a stop is heard.
const ENTRIES_PER_PULL: usize = 20_000;

pub(super) fn name(journal: &Journal) -> String {
    format!("journal://{}", journal.directory.as_deref().unwrap_or(Path::new("")).display())
}

pub(crate) struct JournalPuller {
    name: String,
    roots: Vec<PathBuf>,
    start: Start,
    growth: Growth,
    writer: EntryWriter,
    /// There is none until a journal that has no stored cursor has been listed.
    cursor: Option<Cursor>,
    /// Each file that may have more to read, by its key in the cursor.
    open: BTreeMap<String, Reading>,
    /// What each inode was found to be, so that files which are read to their end are not opened again.
    known: HashMap<(u64, u64, PathBuf), Option<Header>>,
    listed: Option<Listing>,
}

struct Listing {
    /// Each has the time at which it had last changed.
    directories: Vec<(PathBuf, Option<SystemTime>)>,
    at: Instant,
}

struct Reading {
    file: JournalFile,
    path: PathBuf,
    /// How many of its entries have been read.
    read: u64,
    next: Option<Entry>,
}

impl JournalPuller {
    pub(super) fn new(journal: &Journal, settings: InputSettings) -> Result<Self, Error> {
        Ok(Self {
            name: name(journal),
            roots: journal
                .directory
                .clone()
                .map_or_else(|| USUAL_DIRECTORIES.map(PathBuf::from).into(), |given| vec![given]),
            start: settings.start,
            growth: settings.growth,
            writer: EntryWriter::new(&journal.units, settings.max_record)
                .map_err(|error| Error::invalid("units", error))?,
            cursor: None,
            open: BTreeMap::new(),
            known: HashMap::new(),
            listed: None,
        })
    }

    fn has_changed(&self) -> bool {
        self.listed.as_ref().is_none_or(|Listing { directories, at }| {
            at.elapsed() > LIST_ANYWAY || directories.iter().any(|(directory, time)| modified(directory) != *time)
        })
    }

    /// The journal files in the roots and in their directories. It fails only if no root can be read at the start.
    fn list(&mut self) -> io::Result<Vec<PathBuf>> {
        let (mut directories, mut files, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        let mut unlisted: Vec<_> = self.roots.iter().map(|root| (root.clone(), true)).collect();
        while let Some((directory, is_root)) = unlisted.pop() {
            directories.push((directory.clone(), modified(&directory)));
            let entries = fs::read_dir(&directory).map_err(|error| errors.extend(is_root.then_some(error)));
            for path in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
                match path.extension().and_then(|extension| extension.to_str()) {
                    Some("journal" | "journal~") => files.push(path),
                    _ if is_root && path.is_dir() => unlisted.push((path, false)),
                    _ => {}
                }
            }
        }
        let is_first = self.listed.replace(Listing { directories, at: Instant::now() }).is_none();
        if is_first && errors.len() == self.roots.len() { Err(errors.remove(0)) } else { Ok(files) }
    }

    /// Opens the files that have unread entries, and forgets those that are gone.
    fn discover(&mut self, notices: &mut Vec<Notice>) -> io::Result<()> {
        let (is_start, mut earlier) = (self.listed.is_none(), std::mem::take(&mut self.known));
        let (mut is_complete, paths) = (true, self.list()?);
        let read_of =
            |cursor: &Option<Cursor>, key: &str| cursor.as_ref().and_then(|cursor| cursor.files.get(key).copied());
        for path in paths {
            let Ok(metadata) = path.metadata() else {
                is_complete = false;
                continue;
            };
            let inode = (metadata.dev(), metadata.ino(), path.clone());
            let known = earlier.remove(&inode);
            if let Some(Some(header)) = known.filter(|known| known.is_some_and(|header| header.is_archived)) {
                self.known.insert(inode, Some(header));
                continue;
            }
            let opened = File::open(&path).and_then(|file| JournalFile::open(Arc::new(file)));
            self.known.insert(inode, opened.as_ref().ok().map(|file| file.header));
            match opened {
                Ok(file) => {
                    let key = key_of(&file.header.id);
                    let read = read_of(&self.cursor, &key).unwrap_or(0);
                    if read < file.header.entries || !file.header.is_archived {
                        self.open.entry(key).or_insert(Reading { file, path, read, next: None });
                    }
                }
                Err(error) => {
                    is_complete &= error.kind() == io::ErrorKind::InvalidData;
                    // A file that journald has only just made has no header yet, and one that it renames is found again.
                    let is_passing = error.kind() == io::ErrorKind::NotFound
                        || (error.kind() == io::ErrorKind::InvalidData && !is_start);
                    notices.extend((known.is_none() && !is_passing).then_some(Notice::Unreadable { path, error }));
                }
            }
        }
        let headers: Vec<Header> = self.known.values().flatten().copied().collect();
        let present: HashSet<String> = headers.iter().map(|header| key_of(&header.id)).collect();
        // A listing may miss a file while that is renamed, so a file is forgotten only after two have missed it.
        let was_present: HashSet<String> = earlier.values().flatten().map(|header| key_of(&header.id)).collect();
        let is_there = |key: &String| !is_complete || present.contains(key) || was_present.contains(key);
        self.open.retain(|key, reading| match reading.file.refresh() {
            Ok(()) => is_there(key) || reading.read < reading.file.header.entries,
            Err(_) => present.contains(key),
        });
        if self.cursor.is_none() {
            self.cursor = Some(self.first_cursor());
        }
        let cursor = self.cursor.get_or_insert_default();
        cursor.files.retain(|key, _| is_there(key) || self.open.contains_key(key) || (is_start && headers.is_empty()));
        cursor.series.retain(|series, last| {
            let of_series = || headers.iter().filter(|header| key_of(&header.series) == *series && header.entries > 0);
            let first = of_series().map(|header| header.first_number).min();
            // A file that has only lost its name may still fill the gap.
            let is_pending = self.open.values().any(|reading| !present.contains(&key_of(&reading.file.header.id)));
            if let Some(first) = first.filter(|&first| is_complete && !is_pending && first.saturating_sub(1) > *last) {
                let reason = "their files were removed".to_owned();
                notices.push(Notice::EntriesLost { input: self.name.clone(), records: first - 1 - *last, reason });
                *last = first - 1;
            }
            first.is_some() || !is_complete || is_start || is_pending
        });
        Ok(())
    }

    /// Where to start in a journal that has never been read. The last entries are the latest among each file's last.
    fn first_cursor(&mut self) -> Cursor {
        let mut cursor = Cursor::default();
        let Start::LastLines(count) = self.start else { return cursor };
        let mut last = Vec::new();
        for (key, reading) in &mut self.open {
            reading.read = reading.file.header.entries;
            for index in reading.read.saturating_sub(count)..reading.read {
                last.extend(reading.file.entry(index).ok().flatten().map(|entry| (entry.time, index, key.clone())));
            }
        }
        last.sort_unstable();
        for (_, index, key) in last.into_iter().rev().take(count as usize) {
            self.open.entry(key).and_modify(|reading| reading.read = reading.read.min(index));
        }
        cursor.files.extend(self.open.iter().map(|(key, reading)| (key.clone(), reading.read)));
        cursor
    }

    /// Reads the oldest of the files' next entries, and tells whether there was one.
    fn read_next(&mut self, records: &mut PulledRecords) -> bool {
        let unread = self.open.values_mut().filter_map(|reading| {
            reading.peek(&self.name, &mut records.notices);
            Some((reading.next.as_ref().map(|entry| (entry.time, entry.number))?, reading))
        });
        let Some((_, reading)) = unread.min_by_key(|(place, _)| *place) else {
            return false;
        };
        let entry = reading.next.take().expect("it was chosen for its next entry");
        reading.read += 1;
        if let Err(error) = self.writer.write(&mut reading.file, &entry, records) {
            reading.report_lost(1, &error, &self.name, &mut records.notices);
        }
        true
    }

    /// Brings the cursor up to date, and tells whether it has moved.
    fn update_cursor(&mut self) -> bool {
        let (cursor, mut has_moved) = (self.cursor.get_or_insert_default(), false);
        self.open.retain(|key, Reading { file, read, .. }| {
            has_moved |= cursor.files.insert(key.clone(), *read) != Some(*read);
            // A file's numbers have gaps where another file had the entry, so only the end of one tells how far it is.
            let Header { entries, series, last_number, is_archived, .. } = file.header;
            if *read >= entries && entries > 0 {
                let last = cursor.series.entry(key_of(&series)).or_default();
                *last = last_number.max(*last);
            }
            *read < entries || !is_archived
        });
        has_moved
    }
}

impl Reading {
    /// Reads its next entry, if it has one. Those that are damaged are passed over, and reported.
    fn peek(&mut self, input: &str, notices: &mut Vec<Notice>) {
        while self.next.is_none() && self.read < self.file.header.entries {
            let left = self.file.header.entries - self.read;
            let (lost, error) = match self.file.entry(self.read) {
                Ok(Some(entry)) => return self.next = Some(entry),
                // journald may be in the middle of listing its last entry.
                Ok(None) | Err(_) if left == 1 && self.file.header.is_online => return,
                Ok(None) => (left, io::Error::other("its list of entries breaks off")),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => (1, error),
                Err(error) => (left, error),
            };
            self.read += lost;
            self.report_lost(lost, &error, input, notices);
        }
    }

    fn report_lost(&self, lost: u64, error: &io::Error, input: &str, notices: &mut Vec<Notice>) {
        let reason = format!("{} is damaged: {error}", self.path.display());
        match notices.last_mut() {
            Some(Notice::EntriesLost { records, reason: last, .. }) if *last == reason => {
                *records = records.saturating_add(lost)
            }
            _ => notices.push(Notice::EntriesLost { input: input.to_owned(), records: lost, reason }),
        }
    }
}

fn modified(directory: &Path) -> Option<SystemTime> {
    directory.metadata().and_then(|metadata| metadata.modified()).ok()
}

impl Puller for JournalPuller {
    fn resume(&mut self, cursor: Option<&[u8]>) -> io::Result<()> {
        (self.cursor, self.listed) = (cursor.map(Cursor::read).transpose()?, None);
        self.open.clear();
        self.known.clear();
        Ok(())
    }

    fn pull(&mut self, records: &mut PulledRecords) -> io::Result<Pulled> {
        // A run that does not follow reads what there was at its start.
        let follows = self.growth == Growth::Possible;
        let live = self.open.values_mut().filter(|reading| follows && !reading.file.header.is_archived);
        let emptied = live.filter_map(|reading| reading.file.refresh().err()).count();
        if self.listed.is_none() || emptied > 0 || (follows && self.has_changed()) {
            self.discover(&mut records.notices)?;
        }
        let has_more = (0..ENTRIES_PER_PULL).all(|_| records.size() < FULL_PULL && self.read_next(records))
            || records.size() >= FULL_PULL;
        if self.update_cursor() {
            records.set_cursor(self.cursor.get_or_insert_default().write());
        } else if follows {
            std::thread::sleep(POLL);
        }
        if !has_more {
            self.open.values_mut().for_each(|reading| reading.file.rest());
        }
        Ok(if has_more || follows { Pulled::More } else { Pulled::End })
    }

    /// The journal keeps its entries whoever has read them.
    fn delivered(&mut self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
}

/// For the fuzz target: reads every entry of a file, and gives `take` each record.
#[cfg(feature = "internals")]
pub(crate) fn read_file(path: &Path, mut take: impl FnMut(&[u8])) {
    let Ok(file) = File::open(path).and_then(|file| JournalFile::open(Arc::new(file))) else { return };
    let (mut reading, mut records) =
        (Reading { file, path: path.to_owned(), read: 0, next: None }, PulledRecords::default());
    let mut writer = EntryWriter::new(&[], 64 << 10).expect("there is no glob to be wrong");
    loop {
        reading.peek("", &mut records.notices);
        let Some(entry) = reading.next.take() else { return };
        reading.read += 1;
        let _ = writer.write(&mut reading.file, &entry, &mut records);
        records.drain(|record, _| take(record));
    }
}

//! A program that logs in one directory, and a rotator that works there one system call at a time.

use super::files::Files;
use super::records::{BANNER, record};
use super::trace;
use fastrand::Rng;
use std::collections::{BTreeMap, VecDeque};

const LOG: &str = "a.log";
const MOST_RECORDS: usize = 150;
const MOST_ROTATIONS: u64 = 8;

enum Chore {
    Rename(String, String),
    Remove(String),
    CreateLive,
    ReopenWriter,
    /// Copies some more of the first file to the second, until it has reached the end.
    Copy(String, String),
    Compress(String),
    Truncate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// Rotated files have names like `a.log.1`.
    Logrotate,
    /// They have names like `archive1.txt`, which no name rule knows.
    Unknown,
}

impl Naming {
    fn path(self, directory: &str, number: usize) -> String {
        match self {
            Self::Logrotate => format!("{directory}/{LOG}.{number}"),
            Self::Unknown => format!("{directory}/archive{number}.txt"),
        }
    }
}

pub(super) struct Log {
    directory: &'static str,
    /// The number of its first record.
    first_number: usize,
    naming: Naming,
    random: Rng,
    copy_truncate: bool,
    /// The generation that is compressed after each rotation.
    compresses: Option<usize>,
    keeps: usize,
    is_container: bool,
    has_banner: bool,
    /// The name or the glob by which the agent is told of it.
    pattern: &'static str,
    writing_to: usize,
    /// The rest of a record, and whether the writer may change files before it.
    unwritten: VecDeque<(String, bool)>,
    records: usize,
    /// For each record, where each of its pieces ends: the file and the offset.
    places: BTreeMap<usize, Vec<(usize, usize)>>,
    chores: VecDeque<Chore>,
    pub(super) rotations: u64,
}

impl Log {
    pub(super) fn new(
        directory: &'static str,
        first_number: usize,
        naming: Naming,
        files: &mut Files,
        mut random: Rng,
    ) -> Self {
        let copy_truncate = random.bool();
        let mut log = Self {
            directory,
            first_number,
            naming,
            writing_to: files.create(&format!("{directory}/{LOG}")),
            copy_truncate,
            compresses: [None, Some(2), Some(if copy_truncate { 1 } else { 2 })][random.usize(..3)],
            keeps: [3, 100][random.usize(..2)],
            is_container: !copy_truncate && random.bool(),
            // A short copy that holds little but a banner can't be told from another generation, and is read again.
            has_banner: !copy_truncate && random.bool(),
            pattern: [LOG, "*.log", "a.log*"][random.usize(..3)],
            unwritten: VecDeque::new(),
            records: 0,
            places: BTreeMap::new(),
            chores: VecDeque::new(),
            rotations: 0,
            random,
        };
        if naming == Naming::Unknown {
            // Generations in between are found through the one that is known, so that must not be deleted. A copy
            // that a glob matches is read as a log of its own while its original is still there.
            log.keeps = 100;
            log.pattern = LOG;
            while files.inodes[log.writing_to].bytes.len() < 100 || !log.unwritten.is_empty() {
                log.write(files);
            }
        }
        log
    }

    fn live_path(&self) -> String {
        format!("{}/{LOG}", self.directory)
    }

    pub(super) fn input(&self) -> String {
        format!("{}/{}", self.directory, self.pattern)
    }

    pub(super) fn step(&mut self, files: &mut Files) {
        match self.random.u8(..20) {
            0 if self.chores.is_empty() && self.rotations < MOST_ROTATIONS => self.plan_rotation(files),
            1..12 if !self.chores.is_empty() => self.do_chore(files),
            _ if self.records < MOST_RECORDS || !self.unwritten.is_empty() => self.write(files),
            _ => {}
        }
    }

    pub(super) fn finish_record(&mut self, files: &mut Files) {
        while !self.unwritten.is_empty() {
            self.write(files);
        }
    }

    pub(super) fn finish_rotation(&mut self, files: &mut Files) {
        self.finish_record(files);
        while !self.chores.is_empty() {
            self.do_chore(files);
        }
    }

    /// The records of which every piece is still in a file.
    pub(super) fn readable_records(&self, files: &Files) -> Vec<usize> {
        let is_readable = |pieces: &[(usize, usize)]| pieces.iter().all(|(handle, _)| files.is_linked(*handle));
        self.places.iter().filter(|(_, pieces)| is_readable(pieces)).map(|(number, _)| *number).collect()
    }

    /// Whether a line may be what is left of a banner, or of a record that was destroyed.
    pub(super) fn may_have_left(&self, line: &str, files: &Files) -> bool {
        let readable = self.readable_records(files);
        let numbers = self.first_number..self.first_number + self.records;
        let mut destroyed = numbers.filter(|number| !readable.contains(number)).map(record);
        destroyed.any(|text| self.is_container || text.starts_with(line))
            || (self.has_banner && BANNER.starts_with(line))
    }

    fn write(&mut self, files: &mut Files) {
        if self.unwritten.is_empty() {
            self.plan_record();
        }
        let (text, _) = self.unwritten.pop_front().unwrap();
        let needs_banner = self.has_banner && files.inodes[self.writing_to].bytes.is_empty();
        let banner = if needs_banner { format!("{BANNER}\n") } else { String::new() };
        files.change(self.writing_to, |bytes| bytes.extend([banner, text].concat().bytes()));
        let end = files.inodes[self.writing_to].bytes.len();
        self.places.entry(self.first_number + self.records - 1).or_default().push((self.writing_to, end));
    }

    fn plan_record(&mut self) {
        let text = record(self.first_number + self.records);
        trace(format_args!("write {text}"));
        self.records += 1;
        let (start, rest) = text.split_at(self.random.usize(1..text.len()));
        let head = format!("2026-01-01T00:00:00.{:04}Z {}", self.records, ["stdout", "stderr"][self.random.usize(..2)]);
        let is_split = self.random.u8(..4) == 0;
        self.unwritten = match (self.is_container, is_split && !self.copy_truncate) {
            (false, false) => [(format!("{text}\n"), true)].into(),
            (false, true) => [(start.to_owned(), true), (format!("{rest}\n"), false)].into(),
            (true, false) => [(format!("{head} F {text}\n"), true)].into(),
            (true, true) => [(format!("{head} P {start}\n"), true), (format!("{head} F {rest}\n"), true)].into(),
        };
    }

    fn plan_rotation(&mut self, files: &Files) {
        self.rotations += 1;
        let (naming, directory, live) = (self.naming, self.directory, self.live_path());
        let old = |number: usize, suffix: &str| naming.path(directory, number) + suffix;
        for (number, suffix) in (1..self.rotations as usize).rev().flat_map(|number| [(number, ""), (number, ".gz")]) {
            let name = old(number, suffix);
            if files.names.contains_key(&name) {
                self.chores.push_back(if number < self.keeps {
                    Chore::Rename(name, old(number + 1, suffix))
                } else {
                    Chore::Remove(name)
                });
            }
        }
        if self.copy_truncate {
            self.chores.extend([Chore::Copy(live, old(1, "")), Chore::Truncate]);
        } else {
            self.chores.extend([Chore::Rename(live, old(1, "")), Chore::CreateLive, Chore::ReopenWriter]);
        }
        self.chores.extend(self.compresses.map(|number| Chore::Compress(old(number, ""))));
    }

    fn do_chore(&mut self, files: &mut Files) {
        match self.chores.pop_front().unwrap() {
            Chore::Rename(from, to) => files.rename(&from, &to),
            Chore::Remove(name) => drop(files.remove(&name)),
            Chore::CreateLive => drop(files.create(&self.live_path())),
            Chore::ReopenWriter if self.unwritten.front().is_some_and(|(_, may_reopen)| !may_reopen) => {
                self.chores.push_front(Chore::ReopenWriter)
            }
            Chore::ReopenWriter => self.writing_to = files.names[&self.live_path()],
            Chore::Copy(from, to) => {
                let source = files.inodes[files.names[&from]].bytes.clone();
                if !self.transfer(files, &source, &to) {
                    self.chores.push_front(Chore::Copy(from, to));
                }
            }
            Chore::Truncate => {
                let copy = files.names[&self.naming.path(self.directory, 1)];
                self.move_records(self.writing_to, copy, files.inodes[copy].bytes.len());
                files.change(self.writing_to, Vec::clear);
            }
            Chore::Compress(name) => {
                let Some(&plain) = files.names.get(&name) else { return };
                let compressed = format!("{name}.gz");
                let archive = gzip(&files.inodes[plain].bytes);
                if self.transfer(files, &archive, &compressed) {
                    let handle = files.names[&compressed];
                    files.inodes[handle].modified = files.inodes[plain].modified;
                    self.move_records(plain, handle, usize::MAX);
                    self.chores.push_front(Chore::Remove(name));
                } else {
                    self.chores.push_front(Chore::Compress(name));
                }
            }
        }
    }

    /// Creates the file or adds some of `bytes` to it. Tells whether it then has them all.
    fn transfer(&mut self, files: &mut Files, bytes: &[u8], name: &str) -> bool {
        let Some(&handle) = files.names.get(name) else {
            files.create(name);
            return false;
        };
        let start = files.inodes[handle].bytes.len();
        let end = if self.random.bool() { bytes.len() } else { self.random.usize(start..=bytes.len()) };
        files.change(handle, |copy| copy.extend(&bytes[start..end]));
        end == bytes.len()
    }

    /// The records of one file live on in another, as far as `len`.
    fn move_records(&mut self, from: usize, to: usize, len: usize) {
        self.places.retain(|_, pieces| pieces.iter().all(|&(handle, end)| handle != from || end <= len));
        self.places.values_mut().flatten().filter(|(handle, _)| *handle == from).for_each(|(handle, _)| *handle = to);
    }
}

/// One stored block, because setting up a compressor would take most of a seed's time.
fn gzip(text: &[u8]) -> Vec<u8> {
    let (len, checksum) = (text.len() as u16, crc32fast::hash(text).to_le_bytes());
    let header = b"\x1F\x8B\x08\0\0\0\0\0\0\x03\x01";
    [header, &len.to_le_bytes()[..], &(!len).to_le_bytes(), text, &checksum, &u32::from(len).to_le_bytes()].concat()
}

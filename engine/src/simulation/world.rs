//! A program that logs, a rotator that works one system call at a time, and the clock.

use super::files::Files;
use super::trace;
use crate::clock::{MILLISECOND, Now, SECOND};
use fastrand::Rng;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) const LOG: &str = "a.log";
const BANNER: &str = "the same banner starts every file";
const EPOCH: i64 = 1_800_000_000 * SECOND;

/// The text of the record with this number.
fn record(number: usize) -> String {
    format!("{number:04} {}.", "x".repeat(number * 7 % 23))
}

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
    /// `a.log.1`
    Logrotate,
    /// `archive1.txt`, which no name rule knows.
    Unknown,
}

pub(super) struct World {
    pub(super) naming: Naming,
    random: Rng,
    pub(super) files: Files,
    copy_truncate: bool,
    /// The generation that is compressed after each rotation.
    compresses: Option<usize>,
    keeps: usize,
    is_container: bool,
    has_banner: bool,
    /// One in this many of the agent's calls is overtaken by the world.
    pub(super) race_odds: Option<u32>,
    /// Set from `finish` until the next step of its own.
    is_paused: bool,
    /// How the agent is told of the log, if not by its name.
    pub(super) glob: Option<&'static str>,
    writing_to: usize,
    /// The rest of a record, and whether the writer may change files before it.
    unwritten: VecDeque<(String, bool)>,
    records: usize,
    /// For each record, where each of its pieces ends: the file and the offset.
    places: BTreeMap<usize, Vec<(usize, usize)>>,
    chores: VecDeque<Chore>,
    pub(super) rotations: u64,
}

#[derive(Clone)]
pub(super) struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    pub(super) fn new(mut random: Rng, naming: Naming) -> Self {
        let mut files = Files { has_birth_times: random.bool(), wall: EPOCH, ..Files::default() };
        let (copy_truncate, race_odds) = (random.bool(), [None, Some(40), Some(6)][random.usize(..3)]);
        let mut world = World {
            naming,
            writing_to: files.create(LOG),
            files,
            copy_truncate,
            compresses: [None, Some(2), Some(if copy_truncate { 1 } else { 2 })][random.usize(..3)],
            keeps: [3, 100][random.usize(..2)],
            is_container: !copy_truncate && random.bool(),
            // A short copy that holds little but a banner can't be told from another generation, and is read again.
            has_banner: !copy_truncate && random.bool(),
            race_odds,
            is_paused: true,
            glob: [None, Some("*.log"), Some("a.log*")][random.usize(..3)],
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
            (world.keeps, world.glob) = (100, None);
            while world.files.inodes[world.writing_to].bytes.len() < 100 || !world.unwritten.is_empty() {
                world.write();
            }
        }
        Self(Arc::new(Mutex::new(world)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn race(&self) -> MutexGuard<'_, World> {
        let mut world = self.lock();
        while let Some(odds) = world.race_odds.filter(|_| !world.is_paused)
            && world.random.u32(..odds) == 0
        {
            world.step();
        }
        world
    }
}

impl Naming {
    fn name(self, number: usize) -> String {
        match self {
            Self::Logrotate => format!("{LOG}.{number}"),
            Self::Unknown => format!("archive{number}.txt"),
        }
    }
}

impl World {
    pub(super) fn now(&self) -> Now {
        Now { tick: self.files.wall - EPOCH, wall: self.files.wall }
    }

    pub(super) fn pass(&mut self, duration: i64) {
        self.files.wall += duration;
    }

    /// A writer that stalls for seconds in mid-record has its record split, by design, so this one doesn't.
    pub(super) fn pass_some(&mut self) {
        while !self.unwritten.is_empty() {
            self.write();
        }
        let duration = [MILLISECOND, 150 * MILLISECOND, 600 * MILLISECOND, 2 * SECOND][self.random.usize(..4)];
        trace(format_args!("{} ms pass", duration / MILLISECOND));
        self.pass(duration);
    }

    pub(super) fn step(&mut self) {
        self.is_paused = false;
        self.pass(MILLISECOND / 10);
        match self.random.u8(..20) {
            0 if self.chores.is_empty() && self.rotations < 8 => self.plan_rotation(),
            1..12 if !self.chores.is_empty() => self.do_chore(),
            _ if self.records < 150 || !self.unwritten.is_empty() => self.write(),
            _ => {}
        }
    }

    pub(super) fn finish(&mut self) {
        self.is_paused = true;
        while !self.unwritten.is_empty() {
            self.write();
        }
        while !self.chores.is_empty() {
            self.do_chore();
        }
    }

    /// The records of which every piece is still in a file.
    pub(super) fn readable_records(&self) -> Vec<usize> {
        let is_readable = |pieces: &[(usize, usize)]| {
            pieces.iter().all(|(handle, _)| self.files.names.values().any(|named| named == handle))
        };
        self.places.iter().filter(|(_, pieces)| is_readable(pieces)).map(|(number, _)| *number).collect()
    }

    /// The number of the record that a line is. Anything else must be the banner, or what is left of a record that
    /// was destroyed. A container's orphaned part may have the next record of its stream joined to it.
    pub(super) fn number_of(&self, line: &str) -> Option<usize> {
        let whole = |text: &str| text.get(..4)?.parse().ok().filter(|&number| record(number) == text);
        if line == BANNER || whole(line).is_some() {
            return whole(line);
        }
        let (line, readable) = (line.strip_suffix("[truncated]").unwrap_or(line), self.readable_records());
        let mut destroyed = (0..self.records).filter(|number| !readable.contains(number)).map(record);
        let is_remnant = destroyed.any(|text| self.is_container || text.starts_with(line));
        assert!(is_remnant || (self.has_banner && BANNER.starts_with(line)), "{line:?} is no record");
        (1..line.len()).find_map(|start| whole(&line[start..]))
    }

    fn write(&mut self) {
        if self.unwritten.is_empty() {
            self.plan_record();
        }
        let (text, _) = self.unwritten.pop_front().unwrap();
        let needs_banner = self.has_banner && self.files.inodes[self.writing_to].bytes.is_empty();
        let banner = if needs_banner { format!("{BANNER}\n") } else { String::new() };
        self.files.change(self.writing_to, |bytes| bytes.extend([banner, text].concat().bytes()));
        let end = self.files.inodes[self.writing_to].bytes.len();
        self.places.entry(self.records - 1).or_default().push((self.writing_to, end));
    }

    fn plan_record(&mut self) {
        let text = record(self.records);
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

    fn plan_rotation(&mut self) {
        self.rotations += 1;
        let naming = self.naming;
        let old = |number: usize, suffix: &str| naming.name(number) + suffix;
        for (number, suffix) in (1..self.rotations as usize).rev().flat_map(|number| [(number, ""), (number, ".gz")]) {
            let name = old(number, suffix);
            if self.files.names.contains_key(&name) {
                self.chores.push_back(if number < self.keeps {
                    Chore::Rename(name, old(number + 1, suffix))
                } else {
                    Chore::Remove(name)
                });
            }
        }
        if self.copy_truncate {
            self.chores.extend([Chore::Copy(LOG.to_owned(), old(1, "")), Chore::Truncate]);
        } else {
            self.chores.extend([Chore::Rename(LOG.to_owned(), old(1, "")), Chore::CreateLive, Chore::ReopenWriter]);
        }
        self.chores.extend(self.compresses.map(|number| Chore::Compress(old(number, ""))));
    }

    fn do_chore(&mut self) {
        match self.chores.pop_front().unwrap() {
            Chore::Rename(from, to) => self.files.rename(&from, &to),
            Chore::Remove(name) => drop(self.files.remove(&name)),
            Chore::CreateLive => drop(self.files.create(LOG)),
            Chore::ReopenWriter if self.unwritten.front().is_some_and(|(_, may_reopen)| !may_reopen) => {
                self.chores.push_front(Chore::ReopenWriter)
            }
            Chore::ReopenWriter => self.writing_to = self.files.names[LOG],
            Chore::Copy(from, to) => {
                let source = self.files.inodes[self.files.names[&from]].bytes.clone();
                if !self.transfer(&source, &to) {
                    self.chores.push_front(Chore::Copy(from, to));
                }
            }
            Chore::Truncate => {
                let copy = self.files.names[&self.naming.name(1)];
                self.move_records(self.writing_to, copy, self.files.inodes[copy].bytes.len());
                self.files.change(self.writing_to, Vec::clear);
            }
            Chore::Compress(name) => {
                let Some(&plain) = self.files.names.get(&name) else { return };
                let compressed = format!("{name}.gz");
                if self.transfer(&gzip(&self.files.inodes[plain].bytes), &compressed) {
                    let handle = self.files.names[&compressed];
                    self.files.inodes[handle].modified = self.files.inodes[plain].modified;
                    self.move_records(plain, handle, usize::MAX);
                    self.chores.push_front(Chore::Remove(name));
                } else {
                    self.chores.push_front(Chore::Compress(name));
                }
            }
        }
    }

    /// Creates the file or adds some of `bytes` to it. Tells whether it then has them all.
    fn transfer(&mut self, bytes: &[u8], name: &str) -> bool {
        let Some(&handle) = self.files.names.get(name) else {
            self.files.create(name);
            return false;
        };
        let start = self.files.inodes[handle].bytes.len();
        let end = if self.random.bool() { bytes.len() } else { self.random.usize(start..=bytes.len()) };
        self.files.change(handle, |copy| copy.extend(&bytes[start..end]));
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

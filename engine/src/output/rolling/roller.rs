//! Deciding which file each record goes to, and when that is closed.
//!
//! A job's records may be in any of the open files, and a sorter or a query hands on acknowledgements for records that
//! it gave earlier. So acknowledgements wait until no file is open. To get there, the files of a *round* are closed
//! together. Only one that is full goes sooner.

use super::pile::Pile;
use super::{RollingPlan, Step};
use crate::base::acknowledgements::{InFlight, Manifest, Purpose};
use crate::base::clock::{Now, Tick};
use crate::base::error::Error;
use crate::base::pool::Pool;
use crate::output::assembler::Assembler;
use crate::output::payload::{Key, Payload};
use crate::output::template::format_time;
use hashbrown::HashMap;
use jiff::tz::TimeZone;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

/// A round ends at this size too. That bounds the disk space of partial files, and what a crash makes the next run repeat.
const LARGEST_ROUND: u64 = 4 << 30;
/// The pipeline keeps something in memory for each job that is not acknowledged.
const MOST_HELD_ACKS: usize = 100_000;
/// The cap on routes leaves dates out, and records may have any times.
const MOST_OPEN_FILES: usize = 20_000;
/// A writer lists the records of a payload, so those of a large file are counted off in several.
const MOST_RECORDS_IN_PAYLOAD: usize = 100_000;
/// The piles may have this much in memory, besides one whole block.
const MEMORY_FOR_SMALL_PILES: usize = 8 << 20;
const STAGING: &str = "keep records in a temporary file";

struct OpenFile {
    number: u64,
    /// Its directory within the archive, and the part of its name that no other file has.
    route: String,
    stem: String,
    /// How many bytes of rendered records it has been given.
    size: u64,
    pile: Pile,
    piled: InFlight,
    /// The layout's own steps, such as a header or a footer.
    layout: Option<Box<dyn Assembler>>,
    written: InFlight,
}

/// These are carried out one at a time, so that only one file's pile is in memory.
enum Closing {
    File(OpenFile),
    Round(Manifest),
}

pub(super) struct Roller {
    plan: Arc<RollingPlan>,
    /// It tells this run's files from those of all other writers.
    run: u64,
    files_begun: u64,
    open: HashMap<Key, OpenFile>,
    /// How much all piles have in memory.
    piled_bytes: usize,
    held: Manifest,
    round_size: u64,
    round_end: Option<Tick>,
    closing: VecDeque<Closing>,
    ready: VecDeque<Payload>,
    /// The pool and the time of the last input.
    last_input: Option<(Arc<Pool>, Now)>,
}

impl Roller {
    pub(super) fn new(plan: Arc<RollingPlan>) -> Self {
        Self {
            piled_bytes: 0,
            plan,
            run: fastrand::u64(..1 << 48),
            files_begun: 0,
            open: HashMap::new(),
            held: Manifest::default(),
            round_size: 0,
            round_end: None,
            closing: VecDeque::new(),
            ready: VecDeque::new(),
            last_input: None,
        }
    }

    fn begin_file(&mut self, key: &Key, now: Now) -> OpenFile {
        self.files_begun += 1;
        self.round_end = self.round_end.or(self.plan.interval.map(|interval| now.tick.saturating_add(interval)));
        let time = format_time("%Y%m%dT%H%M%SZ", now.wall, &TimeZone::UTC).unwrap_or_default();
        OpenFile {
            number: self.files_begun,
            route: key.values().first().cloned().unwrap_or_default(),
            stem: format!("{time}-{:012x}-{:06}", self.run, self.files_begun),
            size: 0,
            pile: Pile::default(),
            piled: InFlight::default(),
            layout: self.plan.layout.assembler(),
            written: InFlight::default(),
        }
    }

    fn add(&mut self, key: Key, rendered: &[u8], records: InFlight, now: Now) -> Result<(), Error> {
        let size = rendered.len() as u64;
        let mut file = self.open.remove(&key);
        if let Some(full) = file.take_if(|file| file.size + size > self.plan.largest_file) {
            self.closing.push_back(Closing::File(full));
            if self.open.is_empty() {
                self.end_round(Purpose::Records);
            }
        }
        let mut file = file.unwrap_or_else(|| self.begin_file(&key, now));
        file.pile.push(rendered);
        self.piled_bytes += rendered.len();
        file.piled.append(records);
        file.size += size;
        self.round_size += size;
        if file.pile.len() >= self.plan.layout.block_size() {
            self.write_pile(&mut file, Purpose::Records)?;
        }
        self.open.insert(key, file);
        self.spill_if_needed().map_err(Error::system(STAGING))
    }

    /// Moves the larger piles to files, so that each write frees much.
    fn spill_if_needed(&mut self) -> io::Result<()> {
        if self.piled_bytes > self.plan.layout.block_size() + MEMORY_FOR_SMALL_PILES {
            let large = self.piled_bytes / (2 * self.open.len());
            for file in self.open.values_mut().filter(|file| file.pile.memory() >= large) {
                self.piled_bytes -= file.pile.memory();
                file.pile.spill(file.number, &self.plan.staging)?;
            }
        }
        Ok(())
    }

    /// Passes a file's pile through its layout, and has the writer append what comes out.
    fn write_pile(&mut self, file: &mut OpenFile, purpose: Purpose) -> Result<(), Error> {
        let (pool, now) = self.last_input.as_ref().expect("a file is begun by an input");
        let manifest = Manifest { records: std::mem::take(&mut file.piled), purpose, ..Manifest::default() };
        let mut block = Payload::new(pool.reserve(0), Key::default(), manifest);
        self.piled_bytes -= file.pile.memory();
        *block.body = file.pile.take().map_err(Error::system(STAGING))?;
        let mut pass_on = |mut payload: Payload| {
            file.written.append(std::mem::take(&mut payload.manifest).records);
            if payload.key == Key::default() {
                payload.key = Step::Append { file: &file.stem }.key();
            }
            self.ready.push_back(payload);
        };
        let Some(layout) = &mut file.layout else {
            pass_on(block);
            return Ok(());
        };
        layout.handle_input(block, *now)?;
        while let Some(payload) = layout.poll_payload()? {
            pass_on(payload);
        }
        Ok(())
    }

    fn close(&mut self, mut file: OpenFile) -> Result<(), Error> {
        self.write_pile(&mut file, Purpose::Last)?;
        let mut publishing =
            self.empty_payload(Step::Publish { file: &file.stem, route: &file.route }, Manifest::default());
        // With no body and no records, it would make no request.
        publishing.requests.push(Vec::new());
        self.ready.push_back(publishing);
        while file.written.len() > 0 {
            let records = file.written.split_off(file.written.len().min(MOST_RECORDS_IN_PAYLOAD));
            self.ready.push_back(self.empty_payload(Step::Nothing, Manifest { records, ..Manifest::default() }));
        }
        Ok(())
    }

    fn empty_payload(&self, step: Step<'_>, manifest: Manifest) -> Payload {
        let (pool, _) = self.last_input.as_ref().expect("nothing is closed before an input");
        Payload::new(pool.reserve(0), step.key(), manifest)
    }

    fn end_round(&mut self, purpose: Purpose) {
        let mut files: Vec<_> = self.open.drain().map(|(_, file)| file).collect();
        files.sort_by_key(|file| file.number);
        self.closing.extend(files.into_iter().map(Closing::File));
        self.closing.push_back(Closing::Round(Manifest { purpose, ..std::mem::take(&mut self.held) }));
        (self.round_size, self.round_end) = (0, None);
    }
}

impl Assembler for Roller {
    fn handle_input(&mut self, mut payload: Payload, now: Now) -> Result<(), Error> {
        self.last_input = Some((payload.body.pool().clone(), now));
        let Manifest { records, acks, watermark, purpose } = std::mem::take(&mut payload.manifest);
        if records.len() > 0 {
            self.add(std::mem::take(&mut payload.key), &payload.body, records, now)?;
        }
        self.held.acks.extend(acks);
        self.held.watermark = watermark.or(self.held.watermark);
        let is_full = self.round_size >= LARGEST_ROUND.max(self.plan.largest_file)
            || self.held.acks.len() >= MOST_HELD_ACKS
            || self.open.len() >= MOST_OPEN_FILES;
        if matches!(purpose, Purpose::Last | Purpose::Release) || is_full || self.open.is_empty() {
            self.end_round(purpose);
        }
        self.handle_timeout(now);
        Ok(())
    }

    fn handle_timeout(&mut self, now: Now) {
        if self.round_end.is_some_and(|end| end <= now.tick) {
            self.end_round(Purpose::Records);
        }
    }

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        if self.ready.is_empty() {
            match self.closing.pop_front() {
                Some(Closing::File(file)) => self.close(file)?,
                Some(Closing::Round(manifest)) => return Ok(Some(self.empty_payload(Step::Nothing, manifest))),
                None => {}
            }
        }
        Ok(self.ready.pop_front())
    }

    fn deadline(&self) -> Option<Tick> {
        self.round_end
    }
}

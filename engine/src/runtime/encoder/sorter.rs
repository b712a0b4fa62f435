//! Ordering an output's records by time.
//!
//! The backlog that the sources start with is sorted whole, through a temporary file if it is large.
//! After that, each record waits a moment for earlier ones from other sources.

use crate::base::acknowledgements::{Ack, InFlight, Manifest, Purpose, Watermark};
use crate::base::clock::{MILLISECOND, Now, Tick};
use crate::base::error::Error;
use crate::base::pool::Pool;
use crate::output::assembler::Assembler;
use crate::output::feed::FULL_PAYLOAD;
use crate::output::payload::{Key, Payload, Rendered};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const DELAY: i64 = 250 * MILLISECOND;

struct HeldBatch {
    at: Tick,
    latest_time: i64,
    acks: Vec<Ack>,
}

struct HeldRow {
    time: i64,
    bytes: Range<usize>,
    /// The place of its key in [`Sorter::keys`].
    key: u32,
    /// No row of its batch sorts after it, so the batch is delivered once this row is.
    is_last_of_batch: bool,
}

pub(super) struct Sorter {
    pool: Arc<Pool>,
    /// Its budget. What is beyond it goes to the temporary file.
    memory: usize,
    in_backlog: bool,
    /// The purpose of the payload that ends the next merge.
    after_merge: Purpose,
    bytes: Vec<u8>,
    rows: Vec<HeldRow>,
    /// The keys of the rows that it holds, and the place of each.
    keys: (Vec<Key>, HashMap<Key, u32>),
    records: InFlight,
    /// The sequence number of the last batch that was added.
    sequence: u64,
    arrivals: VecDeque<HeldBatch>,
    /// The temporary file, and where each sorted run in it ends.
    spilled: Option<(File, Vec<u64>)>,
    merge: Option<Merge>,
}

impl Sorter {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self {
            memory: pool.share() / 2,
            pool,
            keys: Default::default(),
            after_merge: Purpose::Records,
            in_backlog: true,
            bytes: Vec::new(),
            rows: Vec::new(),
            records: InFlight::default(),
            sequence: 0,
            arrivals: VecDeque::new(),
            spilled: None,
            merge: None,
        }
    }

    fn keep(&mut self, rendered: Rendered, now: Tick) -> io::Result<()> {
        let Rendered { body, parts, sort_keys, manifest, .. } = rendered;
        if self.arrivals.is_empty() {
            self.keys = Default::default();
        }
        let (base, mut start) = (self.bytes.len(), self.bytes.len());
        self.bytes.extend_from_slice(&body);
        let (latest_time, last_end) = sort_keys.iter().copied().max().unwrap_or((i64::MIN, 0));
        let mut sort_keys = sort_keys.into_iter();
        for part in parts {
            let (keys, places) = &mut self.keys;
            let key = *places.entry(part.key).or_insert_with_key(|key| {
                keys.push(key.clone());
                keys.len() as u32 - 1
            });
            for (time, end) in sort_keys.by_ref().take(part.records) {
                self.rows.push(HeldRow { time, bytes: start..base + end, key, is_last_of_batch: end == last_end });
                start = base + end;
            }
        }
        self.records.append(manifest.records);
        self.sequence = manifest.acks.last().map_or(self.sequence, |ack| ack.ticket().sequence);
        self.arrivals.push_back(HeldBatch { at: now, latest_time, acks: manifest.acks });
        // Taking a run out copies the rows, so they may fill only half the memory.
        if 2 * (self.bytes.len() + size_of_val(&self.rows[..])) > self.memory {
            let run = self.take_run(i64::MAX);
            let (mut file, mut ends) =
                self.spilled.take().map_or_else(|| tempfile::tempfile().map(|file| (file, Vec::new())), Ok)?;
            file.write_all(&run)?;
            ends.push(ends.last().unwrap_or(&0) + run.len() as u64);
            self.spilled = Some((file, ends));
        }
        Ok(())
    }

    /// Removes the rows up to `time`, and gives them in order, each after its time, length, key and flag.
    fn take_run(&mut self, time: i64) -> Vec<u8> {
        self.rows.sort_by_key(|row| row.time);
        let count = self.rows.partition_point(|row| row.time <= time);
        let mut run = Vec::new();
        for HeldRow { time, bytes: range, key, is_last_of_batch } in self.rows.drain(..count) {
            run.extend(time.to_le_bytes());
            run.extend((range.len() as u32).to_le_bytes());
            run.extend(key.to_le_bytes());
            run.push(is_last_of_batch.into());
            run.extend_from_slice(&self.bytes[range]);
        }
        let mut kept = Vec::new();
        for HeldRow { bytes: range, .. } in &mut self.rows {
            kept.extend_from_slice(&self.bytes[range.clone()]);
            *range = kept.len() - range.len()..kept.len();
        }
        self.bytes.clone_from(&kept);
        run
    }

    /// Lets go of the rows that have waited long enough, and of any that are no later than those.
    fn release_due(&mut self, now: Tick) {
        let due = self.arrivals.iter().take_while(|arrival| !self.in_backlog && arrival.at + DELAY <= now);
        if let Some(time) = due.map(|arrival| arrival.latest_time).max() {
            self.release(if self.spilled.is_some() { i64::MAX } else { time });
        }
    }

    fn release(&mut self, time: i64) {
        let mut runs: Vec<Box<dyn Read + Send>> = Vec::new();
        if let Some((file, ends)) = self.spilled.take() {
            let (file, mut start) = (Arc::new(file), 0);
            let buffer = (self.memory / ends.len()).clamp(1 << 10, 64 << 10);
            for end in ends {
                let run =
                    SpilledRun { file: file.clone(), offset: start }.take(end - std::mem::replace(&mut start, end));
                runs.push(Box::new(BufReader::with_capacity(buffer, run)));
            }
        }
        runs.push(Box::new(Cursor::new(self.take_run(time))));
        let (mut released, kept): (Vec<_>, Vec<_>) =
            self.arrivals.drain(..).partition(|batch| batch.latest_time <= time);
        self.arrivals = kept.into();
        released.sort_by_key(|batch| batch.latest_time);
        let acks = released.into_iter().map(|batch| batch.acks).collect();
        self.merge =
            Some(Merge { unread: (0..runs.len()).collect(), runs, heads: BinaryHeap::new(), acks, until: time });
    }

    /// The next rows of what was released that have one key. They carry the acks of the batches that they complete.
    fn merged(&mut self) -> io::Result<Option<Payload>> {
        let Some(merge) = &mut self.merge else { return Ok(None) };
        merge.read_heads()?;
        let key = merge.heads.peek().map(|Reverse(head)| head.key);
        let (mut body, mut acks, mut count) = (self.pool.lease(), Vec::new(), 0);
        while body.len() < FULL_PAYLOAD
            && merge.heads.peek().is_some_and(|Reverse(head)| Some(head.key) == key)
            && let Some(Reverse(head)) = merge.heads.pop()
        {
            merge.runs[head.run].read_exact(&mut body.spare(head.len)[..head.len])?;
            body.advance(head.len);
            acks.extend(merge.acks.pop_front_if(|_| head.is_last_of_batch).into_iter().flatten());
            count += 1;
            merge.unread.push(head.run);
            merge.read_heads()?;
        }
        let next_time = merge.heads.peek().map_or(merge.until.saturating_add(1), |Reverse(head)| head.time);
        let is_done = self.merge.take_if(|merge| merge.heads.is_empty()).is_some();
        let manifest = Manifest {
            records: self.records.split_off(count),
            acks,
            watermark: Some(Watermark { sequence: self.sequence, time: next_time }),
            purpose: if is_done { std::mem::take(&mut self.after_merge) } else { Purpose::Records },
        };
        Ok(Some(Payload::new(body, key.map(|key| self.keys.0[key as usize].clone()).unwrap_or_default(), manifest)))
    }
}

const SORTING: &str = "sort through a temporary file";

impl Assembler<Rendered> for Sorter {
    fn handle_input(&mut self, rendered: Rendered, now: Now) -> Result<(), Error> {
        assert!(self.merge.is_none(), "what was released has not been polled");
        match rendered.manifest.purpose {
            Purpose::Records | Purpose::Draft => self.keep(rendered, now.tick).map_err(Error::system(SORTING))?,
            Purpose::EndOfBacklog => self.in_backlog = false,
            purpose @ (Purpose::Last | Purpose::Release) => {
                self.after_merge = purpose;
                self.release(i64::MAX);
            }
        }
        self.handle_timeout(now);
        Ok(())
    }

    fn handle_timeout(&mut self, now: Now) {
        if self.merge.is_none() {
            self.release_due(now.tick);
        }
    }

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        self.merged().map_err(Error::system(SORTING))
    }

    fn deadline(&self) -> Option<Tick> {
        self.arrivals.front().filter(|_| !self.in_backlog).map(|batch| batch.at + DELAY)
    }
}

/// The next row of a run. Earlier runs win ties, so records with equal times keep their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunHead {
    time: i64,
    run: usize,
    len: usize,
    key: u32,
    is_last_of_batch: bool,
}

struct Merge {
    runs: Vec<Box<dyn Read + Send>>,
    /// The runs whose next row is not among the heads.
    unread: Vec<usize>,
    heads: BinaryHeap<Reverse<RunHead>>,
    /// The acks of each batch, in the order in which the last rows of the batches come.
    acks: VecDeque<Vec<Ack>>,
    /// The rows up to this time were released.
    until: i64,
}

impl Merge {
    fn read_heads(&mut self) -> io::Result<()> {
        while let Some(run) = self.unread.pop() {
            let (mut time, mut len, mut key_and_flag) = ([0; 8], [0; 4], [0; 5]);
            let reader = &mut self.runs[run];
            match reader.read_exact(&mut time) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => continue,
                result => result?,
            }
            reader.read_exact(&mut len)?;
            reader.read_exact(&mut key_and_flag)?;
            let [key @ .., flag] = key_and_flag;
            let (time, len, key) =
                (i64::from_le_bytes(time), u32::from_le_bytes(len) as usize, u32::from_le_bytes(key));
            self.heads.push(Reverse(RunHead { time, run, len, key, is_last_of_batch: flag != 0 }));
        }
        Ok(())
    }
}

struct SpilledRun {
    file: Arc<File>,
    offset: u64,
}

impl Read for SpilledRun {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(into, self.offset).inspect(|count| self.offset += *count as u64)
    }
}

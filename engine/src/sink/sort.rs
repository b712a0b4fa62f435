//! Ordering an output's records by time.
//!
//! The backlog that the sources start with is sorted whole, through a temporary file if it is large.
//! After that, each record waits a moment for earlier ones from other sources.

use super::collate::{FULL_PAYLOAD, Holder, Payload, Purpose};
use crate::Error;
use crate::pipeline::in_flight::InFlight;
use crate::pipeline::job::{Content, Mark, Rows, Sorted, Ticket};
use crate::pipeline::pool::Pool;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(250);

struct Arrival {
    at: Instant,
    latest_time: i64,
    ticket: Ticket,
}

struct Row {
    time: i64,
    bytes: Range<usize>,
    /// No row of its batch sorts after it, so the batch is delivered once this row is.
    is_last_of_batch: bool,
}

pub(super) struct Sorter {
    pool: Arc<Pool>,
    memory: usize,
    in_backlog: bool,
    has_everything: bool,
    bytes: Vec<u8>,
    rows: Vec<Row>,
    records: InFlight,
    /// That of the last batch that was added.
    sequence: u64,
    arrivals: VecDeque<Arrival>,
    /// The temporary file, and where each sorted run in it ends.
    spilled: Option<(File, Vec<u64>)>,
    merge: Option<Merge>,
}

impl Sorter {
    pub(super) fn new(pool: &Arc<Pool>) -> Self {
        Self {
            pool: pool.clone(),
            memory: pool.limit / 2,
            has_everything: false,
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

    fn keep(&mut self, rows: Rows, now: Instant) -> io::Result<()> {
        let (base, mut start) = (self.bytes.len(), self.bytes.len());
        self.bytes.extend_from_slice(&rows.bytes);
        let (latest_time, last_end) = rows.ends.iter().copied().max().unwrap_or((i64::MIN, 0));
        self.rows.extend(rows.ends.iter().map(|&(time, end)| Row {
            time,
            bytes: std::mem::replace(&mut start, base + end)..base + end,
            is_last_of_batch: end == last_end,
        }));
        self.records.append(rows.records);
        self.sequence = rows.ticket.sequence;
        self.arrivals.push_back(Arrival { at: now, latest_time, ticket: rows.ticket });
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

    /// Removes the rows up to `time`, and gives them in order, each after its time, length and flag.
    fn take_run(&mut self, time: i64) -> Vec<u8> {
        self.rows.sort_by_key(|row| row.time);
        let count = self.rows.partition_point(|row| row.time <= time);
        let mut run = Vec::new();
        for Row { time, bytes: range, is_last_of_batch } in self.rows.drain(..count) {
            run.extend(time.to_le_bytes());
            run.extend((range.len() as u32).to_le_bytes());
            run.push(is_last_of_batch.into());
            run.extend_from_slice(&self.bytes[range]);
        }
        let mut kept = Vec::new();
        for Row { bytes: range, .. } in &mut self.rows {
            kept.extend_from_slice(&self.bytes[range.clone()]);
            *range = kept.len() - range.len()..kept.len();
        }
        self.bytes.clone_from(&kept);
        run
    }

    /// Lets go of the rows that have waited long enough, and of any that are no later than those.
    fn release_due(&mut self, now: Instant) {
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
        let mut released: Vec<_> = self.arrivals.iter().filter(|arrival| arrival.latest_time <= time).collect();
        released.sort_by_key(|arrival| arrival.latest_time);
        let tickets = released.into_iter().map(|arrival| arrival.ticket).collect();
        self.arrivals.retain(|arrival| arrival.latest_time > time);
        self.merge =
            Some(Merge { unread: (0..runs.len()).collect(), runs, heads: BinaryHeap::new(), tickets, until: time });
    }

    /// The next part of what was released. It carries the tickets of the batches that it completes.
    fn merged(&mut self) -> io::Result<Option<Payload>> {
        let Some(merge) = &mut self.merge else { return Ok(None) };
        let (mut payload, mut count) = (Payload::new(self.pool.lease()), 0);
        merge.read_heads()?;
        while payload.body.len() < FULL_PAYLOAD
            && let Some(Reverse((_, run, len, is_last_of_batch))) = merge.heads.pop()
        {
            merge.runs[run].read_exact(&mut payload.body.spare(len)[..len])?;
            payload.body.advance(len);
            payload.tickets.extend(merge.tickets.pop_front_if(|_| is_last_of_batch));
            count += 1;
            merge.unread.push(run);
            merge.read_heads()?;
        }
        payload.records = self.records.split_off(count);
        let next_time = merge.heads.peek().map_or(merge.until.saturating_add(1), |Reverse((time, ..))| *time);
        payload.sorted = Some(Sorted { sequence: self.sequence, time: next_time });
        if self.merge.take_if(|merge| merge.heads.is_empty()).is_some() {
            payload.purpose = if self.has_everything { Purpose::Last } else { Purpose::Part };
        }
        Ok(Some(payload))
    }
}

const SORTING: &str = "sort through a temporary file";

impl Holder for Sorter {
    fn add(&mut self, content: Content) -> Result<(), Error> {
        match content {
            Content::Rows(rows) => self.keep(rows, Instant::now()).map_err(Error::system(SORTING))?,
            Content::Mark(Mark::EndOfBacklog, _) => self.in_backlog = false,
            Content::Mark(Mark::End(_), _) => {
                self.has_everything = true;
                self.release(i64::MAX);
            }
            _ => {}
        }
        Ok(())
    }

    fn next_payload(&mut self) -> Result<Option<Payload>, Error> {
        if self.merge.is_none() {
            self.release_due(Instant::now());
        }
        self.merged().map_err(Error::system(SORTING))
    }

    fn deadline(&self) -> Option<Instant> {
        self.arrivals.front().filter(|_| !self.in_backlog).map(|arrival| arrival.at + DELAY)
    }
}

struct Merge {
    runs: Vec<Box<dyn Read + Send>>,
    /// The runs whose next row is not among the heads.
    unread: Vec<usize>,
    /// Time, run, length and flag. Earlier runs win ties, so records with equal times keep their order.
    heads: BinaryHeap<Reverse<(i64, usize, usize, bool)>>,
    /// In the order in which their batches' last rows come.
    tickets: VecDeque<Ticket>,
    /// The rows up to this time were released.
    until: i64,
}

impl Merge {
    fn read_heads(&mut self) -> io::Result<()> {
        while let Some(run) = self.unread.pop() {
            let (mut time, mut rest) = ([0; 8], [0; 5]);
            match self.runs[run].read_exact(&mut time) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => continue,
                result => result.and_then(|()| self.runs[run].read_exact(&mut rest))?,
            }
            let [len @ .., flag] = rest;
            self.heads.push(Reverse((i64::from_le_bytes(time), run, u32::from_le_bytes(len) as usize, flag != 0)));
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

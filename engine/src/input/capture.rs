//! Captured writes as JSON lines, joined for each process and stream.

use crate::base::clock::SECOND;
use crate::record::framing::spool_line::Extent;
use crate::record::times::timestamp;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::capture::{HEADER_LEN, Header};
use lograil_kernel::json::write;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::{self, BufReader, Read};

/// How long a line waits for its end, in the records' own time. A process may end without a newline.
const LINE_TIMEOUT: u64 = 3 * SECOND as u64;
/// The memory for all unfinished lines. Past it they are cut.
const BUDGET: usize = 16 << 20;
const LINE_OVERHEAD: usize = 256;

struct Line {
    /// The header of the write that began the line.
    header: Header,
    text: Vec<u8>,
    missing: u64,
}

pub(crate) struct Captures<R> {
    records: BufReader<R>,
    offset: u64,
    payload: Vec<u8>,
    /// The line that each cgroup, process and stream is in the middle of.
    unfinished: BTreeMap<(u64, u32, u32), Line>,
    unfinished_size: usize,
    longest: usize,
    sweep_at: u64,
    ready: Buffer,
    given: usize,
    /// How the records ended, once they have.
    end: Option<io::Result<()>>,
}

impl<R: Read> Captures<R> {
    pub(crate) fn new(records: R, max_record: usize) -> Self {
        Self {
            records: BufReader::with_capacity(64 << 10, records),
            offset: 0,
            payload: Vec::new(),
            unfinished: BTreeMap::new(),
            unfinished_size: 0,
            // The rest is for escapes and the other fields.
            longest: max_record / 2,
            sweep_at: 0,
            ready: Buffer::default(),
            given: 0,
            end: None,
        }
    }

    fn fill(&mut self, len: usize) -> io::Result<usize> {
        self.payload.clear();
        self.records.by_ref().take(len as u64).read_to_end(&mut self.payload)
    }

    /// Takes in the next record, and tells whether there was one.
    fn next_record(&mut self) -> io::Result<bool> {
        let offset = self.offset;
        let damage =
            |reason| io::Error::new(io::ErrorKind::InvalidData, format!("the record at byte {offset}: {reason}"));
        if self.fill(HEADER_LEN)? == 0 {
            return Ok(false);
        }
        let header = self.payload.first_chunk().ok_or("it is cut short").and_then(Header::read).map_err(damage)?;
        let captured = self.fill(header.captured as usize)?;
        self.offset += (HEADER_LEN + captured) as u64;
        if header.time_ns >= self.sweep_at {
            self.sweep_at = header.time_ns.saturating_add(LINE_TIMEOUT);
            self.finish(|line| line.header.time_ns < header.time_ns.saturating_sub(LINE_TIMEOUT), Extent::Whole);
        }
        self.join(header);
        if self.unfinished_size > BUDGET.max(2 * self.longest) {
            self.finish(|_| true, Extent::Cut);
        }
        if captured < header.captured as usize { Err(damage("it is cut short")) } else { Ok(true) }
    }

    fn join(&mut self, header: Header) {
        let (key, fresh) =
            ((header.cgroup_id, header.tgid, header.stream), || Line { header, text: Vec::new(), missing: 0 });
        let earlier = self.unfinished.remove(&key).inspect(|line| self.unfinished_size -= line.size());
        let mut line = earlier.unwrap_or_else(fresh);
        for piece in self.payload.split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n").unwrap_or(piece);
            let kept = text.len().min(self.longest - line.text.len());
            line.text.extend_from_slice(&text[..kept]);
            line.missing += (text.len() - kept) as u64;
            if text.len() < piece.len() {
                line.encode(&mut self.ready, Extent::Whole);
                line.text.clear();
                (line.header, line.missing) = (header, 0);
            }
        }
        // What was not captured may have held the newline.
        if let uncaptured @ 1.. = u64::from(header.written) - self.payload.len() as u64 {
            line.missing += uncaptured;
            line.encode(&mut self.ready, Extent::Cut);
        } else if !line.text.is_empty() || line.missing > 0 {
            self.unfinished_size += line.size();
            self.unfinished.insert(key, line);
        }
    }

    fn finish(&mut self, is_due: impl Fn(&Line) -> bool, extent: Extent) {
        for (_, line) in self.unfinished.extract_if(.., |_, line| is_due(line)) {
            self.unfinished_size -= line.size();
            line.encode(&mut self.ready, extent);
        }
    }
}

impl Line {
    fn size(&self) -> usize {
        LINE_OVERHEAD + self.text.len()
    }

    fn encode(&self, out: &mut Buffer, extent: Extent) {
        let Header { pid, tgid, cgroup_id, time_ns, stream, .. } = self.header;
        out.push(b'{');
        if let Ok(time @ 1..) = i64::try_from(time_ns) {
            let _ = write!(out, "\"timestamp\":\"{}\",", timestamp(time));
        }
        out.extend(b"\"message\":");
        write::string(out, String::from_utf8_lossy(self.text.strip_suffix(b"\r").unwrap_or(&self.text)).as_bytes());
        let _ = write!(out, ",\"pid\":{pid},\"tgid\":{tgid},\"cgroup_id\":{cgroup_id},\"stream\":{stream}");
        if extent == Extent::Cut || self.missing > 0 {
            let _ = write!(out, ",\"_truncated\":true,\"missing_bytes\":{}", self.missing);
        }
        out.extend(b"}\n");
    }
}

impl<R: Read> Read for Captures<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.given == self.ready.len() {
            self.ready.clear();
            self.given = 0;
            // It waits for more only while it has nothing to give.
            while self.end.is_none()
                && (self.ready.is_empty() || (self.ready.len() < into.len() && self.has_whole_record()))
            {
                let outcome = self.next_record();
                if !matches!(outcome, Ok(true)) {
                    self.finish(|_| true, if outcome.is_ok() { Extent::Whole } else { Extent::Cut });
                    self.end = Some(outcome.map(drop));
                }
            }
        }
        match (&self.ready[self.given..]).read(into)? {
            0 => self.end.replace(Ok(())).unwrap_or(Ok(())).map(|()| 0),
            count => Ok(count).inspect(|count| self.given += count),
        }
    }
}

impl<R> Captures<R> {
    fn has_whole_record(&self) -> bool {
        let buffered = self.records.buffer().split_first_chunk();
        buffered.is_some_and(|(header, rest)| {
            Header::read(header).is_ok_and(|header| header.captured as usize <= rest.len())
        })
    }
}

//! Receivers that count records, and note the `seq` of each.

use lograil_bench::http::{Reply, Request, Server};
use lograil_kernel::otlp;
use lograil_kernel::protobuf::{Value, fields, repeated};
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct IdSet(Vec<u64>);

impl FromIterator<u64> for IdSet {
    fn from_iter<Ids: IntoIterator<Item = u64>>(ids: Ids) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| _ = set.insert(id));
        set
    }
}

impl IdSet {
    /// Tells whether it is new.
    pub(crate) fn insert(&mut self, id: u64) -> bool {
        let (word, is_new) = (id as usize / 64, !self.contains(id));
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (id % 64);
        is_new
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub(crate) fn contains(&self, id: u64) -> bool {
        self.0.get(id as usize / 64).is_some_and(|word| word >> (id % 64) & 1 == 1)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub(crate) records: u64,
    pub(crate) distinct: u64,
    pub(crate) without_id: u64,
    pub(crate) wire_bytes: u64,
    pub(crate) requests: u64,
    pub(crate) ids: IdSet,
    /// Kept only while it is `Some`.
    pub(crate) arrivals: Option<Vec<(u64, Instant)>>,
}

#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<(Mutex<Tally>, Condvar)>);

impl Counter {
    pub(crate) fn listen(&self, port: u16) -> io::Result<Server> {
        let counter = self.clone();
        Server::start(port, move |request| counter.count(request))
    }

    pub(crate) fn listen_for_grpc(&self) -> io::Result<Server> {
        let counter = self.clone();
        Server::start_grpc(0, move |request| counter.count(request))
    }

    pub(crate) fn listen_for_lines(&self) -> io::Result<Server> {
        let counter = self.clone();
        Server::listen(0, move |stream, _| counter.count_lines(stream))
    }

    pub(crate) fn count_lines(&self, lines: impl Read) -> io::Result<()> {
        let (mut reader, mut text) = (BufReader::with_capacity(1 << 20, lines), Vec::new());
        while let ready @ 1.. = reader.fill_buf()?.len() {
            reader.by_ref().take(ready as u64 - 1).read_to_end(&mut text)?;
            reader.read_until(b'\n', &mut text)?;
            // A line's message may repeat its id.
            let ids = text.split(|&byte| byte == b'\n').filter_map(|line| seqs(line).next());
            self.note(text.len(), ids);
            text.clear();
        }
        Ok(())
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.0.0.lock().expect("counting does not panic")
    }

    /// Waits for this many distinct ids, for as long as more keep coming.
    pub(crate) fn wait_for(&self, distinct: u64, patience: Duration) -> bool {
        let mut tally = self.tally();
        while tally.distinct < distinct {
            let before = tally.distinct;
            let waited = self.0.1.wait_timeout_while(tally, patience, |tally| tally.distinct == before);
            let (next, wait) = waited.expect("counting does not panic");
            if wait.timed_out() {
                return false;
            }
            tally = next;
        }
        true
    }

    /// Counts the records of a request, and gives the answer to it.
    pub(crate) fn count(&self, request: &Request<'_>) -> Reply {
        self.tally().requests += 1;
        if request.target.is_empty() || request.target.starts_with("/v1/logs") {
            self.note(request.wire_len, otlp::records(request.body).map(|(_, record)| seq(record)));
            return 200.into();
        }
        // Loki's lines can be searched too, when they are not compressed.
        self.note(request.wire_len, seqs(request.body));
        if request.target.starts_with("/loki/") {
            return 204.into();
        }
        Reply { status: 200, headers: Vec::new(), body: br#"{"errors":false}"#.into() }
    }

    fn note(&self, wire_len: usize, ids: impl Iterator<Item = Option<u64>>) {
        let (mut tally, now) = (self.tally(), Instant::now());
        tally.wire_bytes += wire_len as u64;
        for id in ids {
            tally.records += 1;
            tally.arrivals.iter_mut().for_each(|arrivals| arrivals.extend(id.map(|id| (id, now))));
            match id {
                Some(id) => tally.distinct += u64::from(tally.ids.insert(id)),
                None => tally.without_id += 1,
            }
        }
        self.0.1.notify_all();
    }
}

/// The number after each `seq=` or `"seq":`.
pub(crate) fn seqs(text: &[u8]) -> impl Iterator<Item = Option<u64>> {
    let afters = memchr::memmem::find_iter(text, b"seq").map(|at| &text[at + 3..]);
    afters.filter_map(|after| after.strip_prefix(b"=").or(after.strip_prefix(b"\":"))).map(|value| {
        let digits = value.strip_prefix(b"\"").unwrap_or(value).split(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse::<u32>().ok().map(u64::from)
    })
}

/// Among the attributes, or in a body that is a map.
fn seq(record: &[u8]) -> Option<u64> {
    let in_body = repeated(record, 5).flat_map(|body| repeated(body, 6)).flat_map(|list| repeated(list, 1));
    let pair = repeated(record, 6).chain(in_body).find(|pair| repeated(pair, 1).next() == Some(b"seq"))?;
    let id = match fields(repeated(pair, 2).next()?).next()? {
        (3, Value::Number(id)) => id,
        (4, Value::Number(bits)) => f64::from_bits(bits) as u64,
        (1, Value::Bytes(digits)) => str::from_utf8(digits).ok()?.parse().ok()?,
        _ => return None,
    };
    (id <= u64::from(u32::MAX)).then_some(id)
}

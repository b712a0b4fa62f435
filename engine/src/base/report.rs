//! How a run stands, or how it went.

use std::path::PathBuf;
use std::time::Duration;

/// How a run stands, or how it went.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The outputs, in the order of the pipelines. At the end, those that a reload removed follow.
    pub outputs: Vec<OutputReport>,
    /// Each file that is being followed or could not be read. A [summary](crate::Handle::summary) leaves this empty.
    pub files: Vec<FileReport>,
    /// How many files are being followed, and can be read.
    pub readable_files: u64,
    /// How many files and directories can't be read.
    pub unreadable_files: u64,
    /// Each listener and pulled source, and each spool that an earlier one has left.
    pub listeners: Vec<ListenerReport>,
    /// How busy the threads of each stage have been.
    pub stages: Vec<StageReport>,
    /// A source that was asked for could not be read.
    pub source_failed: bool,
    /// The last checkpoint could not be written, or a replay left records that it could not try.
    pub state_failed: bool,
    /// The run was asked to stop.
    pub stopping: bool,
}

/// The counts of one output.
///
/// Each output counts the records of the sources for itself, and
/// `read + made = filtered + aggregated + late + delivered + rejected + undelivered` once the run has ended.
/// Each of those is counted where it happens, so the sum is a check that no record went astray.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputReport {
    /// The name of its pipeline.
    pub pipeline: String,
    /// Its own name, or else its kind and target without credentials.
    pub name: String,
    /// Records that it has read from the sources.
    pub read: u64,
    /// Rows that a query made: an aggregate's results, and a join's repeats of a record.
    pub made: u64,
    /// Records that a filter or a query has left out, and blank lines that its layout has no row for.
    pub filtered: u64,
    /// Rows that went into an aggregate.
    pub aggregated: u64,
    /// Rows whose window had closed.
    pub late: u64,
    /// Records that its destination has taken.
    pub delivered: u64,
    /// Records that its destination has refused for good.
    pub rejected: u64,
    /// Records that are in flight. At the end of a run, those that were never answered.
    pub undelivered: u64,
    /// Records of a spool that were damaged, and rejected records that were dropped to keep to their cap.
    pub lost: u64,
    /// Those of the filtered records that the rate limit dropped.
    pub rate_limited: u64,
    /// Delivered records that Elasticsearch's mapping refused, and that went again as text.
    pub reshaped: u64,
    /// Records that were cut at the size limit.
    pub truncated: u64,
    /// Records in which invalid UTF-8 was replaced.
    pub repaired: u64,
    /// Container lines with a torn wrapper.
    pub malformed: u64,
    /// How often a request was tried again.
    pub retries: u64,
    /// The bytes that it has read, after decompression.
    pub bytes_read: u64,
    /// The size of the answered requests and finished writes, after compression.
    pub bytes_sent: u64,
    /// Bytes that vanished before they could be read, or were damaged in a spool.
    pub bytes_lost: u64,
    /// Bytes of its sources that it has yet to take delivery of.
    pub bytes_behind: u64,
    /// From the reading of records to their acknowledgement: how many took at most each of these times.
    /// The last is [`Duration::MAX`].
    pub latencies: Vec<(Duration, u64)>,
    /// The sum over all of those records.
    pub total_latency: Duration,
    /// It holds records back, and will try them again.
    pub failing: bool,
    /// It leaves out the server's own words, which may quote a record. Notices have those.
    pub last_error: Option<String>,
    /// The output could not be written, or records were left with no checkpoint to resume from.
    pub failed: bool,
}

/// Where the outputs stand in one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileReport {
    /// The name of its pipeline.
    pub pipeline: String,
    /// Where it is now.
    pub path: PathBuf,
    /// Its size after decompression. That is an estimate until a compressed file has been read to its end.
    pub size: u64,
    /// For each output, the offset up to which the file was delivered.
    pub positions: Vec<(String, u64)>,
    /// Why it can't be read.
    pub last_error: Option<String>,
}

/// The counts of one listener or pulled source, and of its spool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListenerReport {
    /// The name of its pipeline.
    pub pipeline: String,
    /// Its name, as in `tcp://0.0.0.0:514`.
    pub name: String,
    /// Where it is bound. A listener that can't be bound has none, and nor has a pulled source.
    pub address: Option<std::net::SocketAddr>,
    /// How many clients are connected.
    pub connections: u64,
    /// How many records it has received.
    pub records: u64,
    /// How many bytes it has received.
    pub bytes_received: u64,
    /// Datagrams that the kernel had no room for.
    pub dropped: u64,
    /// Requests that were not answered with 200, and failed TLS sessions.
    pub refused: u64,
    /// What its spool holds, on disk and in memory.
    pub bytes_spooled: u64,
    /// Spooled bytes that were deleted although an output, which is no longer there, had not taken them.
    pub bytes_lost: u64,
    /// Its spool has no room, so senders wait or are turned away.
    pub full: bool,
    /// Why it could not be bound, or else why it last turned a client away.
    pub last_error: Option<String>,
}

/// The threads that do one kind of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageReport {
    /// It is one of `watcher`, `spool`, `scanner`, `encoder` and `writer`.
    pub stage: &'static str,
    /// The pipeline, and its listener or output, if the threads work for only one.
    pub owner: Option<(String, String)>,
    /// How many threads there are.
    pub threads: usize,
    /// Their time at work, summed over the threads. A writer is busy while it waits for a reply or a retry.
    pub busy: Duration,
}

/// How far a run has come through its files.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// How much the slowest output of each pipeline has read.
    pub bytes_read: u64,
    /// What the files held, if that is known.
    pub bytes_at_start: Option<u64>,
}

//! What a run has to tell while it goes on.

use crossbeam_channel::{Receiver, Sender};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// A notice's text may quote file names and server replies, so escape it before showing it in a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    #[error("cannot read {}: {error}", path.display())]
    #[non_exhaustive]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("leaving out {}, which is not text", path.display())]
    #[non_exhaustive]
    Binary { path: PathBuf },
    #[error("the last line of {} has no newline yet, and is left for the next run", path.display())]
    #[non_exhaustive]
    LineUnfinished { path: PathBuf },
    #[error("no file matches {}", pattern.display())]
    #[non_exhaustive]
    NoMatch { pattern: PathBuf },
    #[error("{} was truncated or replaced; reading it from its start", path.display())]
    #[non_exhaustive]
    Truncated { path: PathBuf },
    #[error(
        "{} is gone: lost {bytes} bytes{} that had not reached {output}",
        path.display(),
        if *perhaps_more { ", and any written after it was last read," } else { "" }
    )]
    #[non_exhaustive]
    Lost { path: PathBuf, output: String, bytes: u64, perhaps_more: bool },
    #[error("{} has lines with no time before them; they count as written just now", path.display())]
    #[non_exhaustive]
    NoTimes { path: PathBuf },
    #[error(
        "the zone {abbreviation} may be {}; such times are read as local ones, and may be hours off",
        offsets.join(" or ")
    )]
    #[non_exhaustive]
    AmbiguousZone { abbreviation: String, offsets: Vec<String> },
    #[error("{} has lines that end in a carriage return alone; only a newline ends a record", path.display())]
    #[non_exhaustive]
    CarriageReturns { path: PathBuf },
    #[error("file events are unavailable ({error}); polling instead")]
    #[non_exhaustive]
    Polling { error: io::Error },
    #[error("without a state directory, a restart will send these files again")]
    NoCheckpoints,
    #[error("the checkpoint {} is damaged ({reason}); some records may be repeated", path.display())]
    #[non_exhaustive]
    StateDamaged { path: PathBuf, reason: String },
    #[error("cannot write {}: {error}", path.display())]
    #[non_exhaustive]
    StateUnwritable { path: PathBuf, error: io::Error },
    #[error("listening on {listener}")]
    #[non_exhaustive]
    Listening { listener: String, address: SocketAddr },
    #[error("cannot listen on {listener}, and will keep trying: {error}")]
    #[non_exhaustive]
    CannotListen { listener: String, error: io::Error },
    #[error("{listener} turned {peer} away: {reason}")]
    #[non_exhaustive]
    Refused { listener: String, peer: SocketAddr, reason: String },
    #[error("{listener} lost {datagrams} datagrams that the kernel had no room for")]
    #[non_exhaustive]
    Dropped { listener: String, datagrams: u64 },
    #[error("{listener} has a socket buffer of {granted} bytes, the most that the system allows")]
    #[non_exhaustive]
    SmallSocketBuffer { listener: String, granted: usize },
    #[error("{listener} has all the connections that it may; further ones wait")]
    #[non_exhaustive]
    Crowded { listener: String },
    #[error("the spool of {listener} is full; senders wait until the outputs catch up")]
    #[non_exhaustive]
    SpoolFull { listener: String },
    #[error("cannot write the spool {}: {error}; records are kept in memory meanwhile", path.display())]
    #[non_exhaustive]
    SpoolUnwritable { path: PathBuf, error: io::Error },
    #[error(
        "the spool of {listener} is damaged: lost at least {records} records, {bytes} bytes, that had not reached {output}"
    )]
    #[non_exhaustive]
    SpoolDamaged { listener: String, output: String, records: u64, bytes: u64 },
    #[error(
        "deleted {bytes} bytes from the spool of {listener} that {output} never got, since it is no longer an output"
    )]
    #[non_exhaustive]
    SpoolOrphaned { listener: String, output: String, bytes: u64 },
    #[error("{output} is failing, and will be retried: {reason}")]
    #[non_exhaustive]
    OutputFailing { output: String, reason: String },
    #[error("{output} is working again")]
    #[non_exhaustive]
    OutputRecovered { output: String },
    #[error("{output} warns: {reason}")]
    #[non_exhaustive]
    OutputWarning { output: String, reason: String },
    #[error("the label {label} of {output} has more than {limit} values; the further ones go as metadata")]
    #[non_exhaustive]
    ManyLabelValues { output: String, label: String, limit: usize },
    #[error("gave up on {output}: {reason}")]
    #[non_exhaustive]
    OutputAbandoned { output: String, reason: String },
    #[error(
        "{output} rejected {records} records{}: {reason}",
        kept_in.as_ref().map_or(String::new(), |path| format!(", which are kept in {}", path.display()))
    )]
    #[non_exhaustive]
    Rejected { output: String, records: u64, reason: String, kept_in: Option<PathBuf> },
    #[error(
        "the rejected records in {} have reached their size cap; the oldest are being dropped: lost {records} records \
         of {output}",
        path.display()
    )]
    #[non_exhaustive]
    RejectedOverflow { path: PathBuf, output: String, records: u64 },
    #[error("{records} rejected records of {output} stay in {}: {reason}", path.display())]
    #[non_exhaustive]
    NotReplayed { path: PathBuf, output: String, records: u64, reason: String },
    #[error("{records} records did not fit the mapping of {output}, and were stored as text: {reason}")]
    #[non_exhaustive]
    Reshaped { output: String, records: u64, reason: String },
    /// `keys` are those of the first record.
    #[error("no record has a field {name}")]
    #[non_exhaustive]
    UnknownName { name: String, keys: Vec<String> },
    #[error("{reason}; keeping the table as it was")]
    #[non_exhaustive]
    TableKept { reason: String },
    #[error("{} has records that came after their window had closed; they make further rows for it", path.display())]
    #[non_exhaustive]
    Late { path: PathBuf },
}

/// Notices are boxed, since all of a channel's slots are resident from the start.
#[derive(Clone)]
pub(crate) struct Notifier(Sender<Box<Notice>>);

impl Notifier {
    pub(crate) fn new(capacity: usize) -> (Self, Receiver<Box<Notice>>) {
        let (sender, receiver) = crossbeam_channel::bounded(capacity);
        (Self(sender), receiver)
    }

    /// Never waits: a caller who doesn't read notices must not stall the run, and the report counts every loss.
    pub(crate) fn tell(&self, notice: Notice) {
        let _ = self.0.try_send(Box::new(notice));
    }
}

//! What a run has to tell while it goes on.

use crossbeam_channel::{Receiver, Sender};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Something that a run has to tell while it goes on.
///
/// Its text may quote file names and server replies, so escape it before showing it in a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    /// A file, pipe or source can't be read. A file is tried again.
    #[error("cannot read {}: {error}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// Its path, or the source's name.
        path: PathBuf,
        /// Why it can't be read.
        error: io::Error,
    },
    /// The Kubernetes API can't be reached, or has refused. Logs go on with the metadata that there is.
    #[error("cannot watch the pods of the node {node}: {reason}; logs go on without new metadata")]
    #[non_exhaustive]
    KubernetesFails {
        /// The name of the node.
        node: String,
        /// What went wrong.
        reason: String,
    },
    /// The pods of the node have been listed, at the start or after a failure.
    #[error("watching the {pods} pods of the node {node}")]
    #[non_exhaustive]
    WatchingPods {
        /// The name of the node.
        node: String,
        /// How many it has.
        pods: usize,
    },
    /// A pod has an annotation for lograil that can't be used.
    #[error("ignoring the annotation {annotation} of the pod {pod}: {reason}")]
    #[non_exhaustive]
    BadAnnotation {
        /// Its namespace and name.
        pod: String,
        /// The key of the annotation.
        annotation: &'static str,
        /// What is wrong with its value.
        reason: String,
    },
    /// Entries of a store that is pulled were removed or damaged before they were read.
    #[error("{input} has lost {records} entries that were not read: {reason}")]
    #[non_exhaustive]
    EntriesLost {
        /// The name of the source.
        input: String,
        /// How many there were.
        records: u64,
        /// What became of them.
        reason: String,
    },
    /// The server of a source that is pulled can't be reached, or has refused. It is tried again.
    #[error("{input} is failing, and is tried again: {reason}")]
    #[non_exhaustive]
    SourceFails {
        /// The name of the source.
        input: String,
        /// What went wrong.
        reason: String,
    },
    /// The position in a source that is pulled no longer exists there, so an unknown number of records was not read.
    #[error("{input} no longer has the records at its position: {reason}")]
    #[non_exhaustive]
    SourceSkipped {
        /// The name of the source.
        input: String,
        /// Which position it was, and where reading goes on.
        reason: String,
    },
    /// A rate limit has dropped records before a query that would take a report of that for data.
    #[error("the rate limit has dropped {records} records of {input}")]
    #[non_exhaustive]
    RateLimited {
        /// The name of the source.
        input: String,
        /// How many it has dropped since the last such notice.
        records: u64,
    },
    /// Records have given a template more values than it may have, so further ones go to its fallback.
    #[error("{output} has {limit} routes in use; records with other values go to the fallback")]
    #[non_exhaustive]
    ManyRoutes {
        /// The name of the output.
        output: String,
        /// How many it may have.
        limit: usize,
    },
    /// A listener has its Unix socket.
    #[error("listening on {listener}")]
    #[non_exhaustive]
    ListeningLocally {
        /// The name of the listener, which has the socket's path.
        listener: String,
    },
    /// A client of a Unix socket was not read to its end.
    #[error("{listener} has given up a client: {reason}")]
    #[non_exhaustive]
    RefusedLocally {
        /// The name of the listener.
        listener: String,
        /// Why it did so.
        reason: String,
    },
    /// A file that an input matches is not text, and is left out.
    #[error("leaving out {}, which is not text", path.display())]
    #[non_exhaustive]
    Binary {
        /// The path of the file.
        path: PathBuf,
    },
    /// A run with a state directory has ended, and a file's last line is not whole yet.
    #[error("the last line of {} has no newline yet, and is left for the next run", path.display())]
    #[non_exhaustive]
    LineUnfinished {
        /// The path of the file.
        path: PathBuf,
    },
    /// A glob or a directory gave no file at the start.
    #[error("no file matches {}", pattern.display())]
    #[non_exhaustive]
    NoMatch {
        /// The input as it was written.
        pattern: PathBuf,
    },
    /// A file no longer holds what was read of it.
    #[error("{} was truncated or replaced; reading it from its start", path.display())]
    #[non_exhaustive]
    Truncated {
        /// The path of the file.
        path: PathBuf,
    },
    /// Bytes of a file vanished before an output had read them.
    #[error(
        "{} is gone: lost {bytes} bytes{} that had not reached {output}",
        path.display(),
        if *perhaps_more { ", and any written after it was last read," } else { "" }
    )]
    #[non_exhaustive]
    Lost {
        /// The path of the file.
        path: PathBuf,
        /// The output's name.
        output: String,
        /// How many are known to be lost.
        bytes: u64,
        /// The file may have grown after it was last seen.
        perhaps_more: bool,
    },
    /// The answer depends on times, and a source has records with none.
    #[error("{} has lines with no time before them; they count as written just now", path.display())]
    #[non_exhaustive]
    NoTimes {
        /// The path of the file.
        path: PathBuf,
    },
    /// A run follows with a filter, and has started near the end of a file that has more.
    #[error("only the last 10 lines of each file were searched, and new ones will be")]
    OnlyLastLines,
    /// The time window starts before the last write to a rotated file that no input names.
    #[error("the time window reaches back into {}, which is not read", path.display())]
    #[non_exhaustive]
    RotatedNotRead {
        /// The path of the rotated file.
        path: PathBuf,
    },
    /// A source has dates such as `03/04/26`, and none of its lines shows which part is the day.
    #[error("the dates in {} may have day, month and year in several orders, and are not read", path.display())]
    #[non_exhaustive]
    AmbiguousDates {
        /// The path of the file.
        path: PathBuf,
    },
    /// A source has bytes that are not UTF-8, and no encoding was named.
    #[error("{} is not valid UTF-8; the bytes that are not are read as U+FFFD", path.display())]
    #[non_exhaustive]
    InvalidUtf8 {
        /// The path of the file.
        path: PathBuf,
    },
    /// A time names its zone by letters that have several meanings.
    #[error(
        "the zone {abbreviation} may be {}; such times are read as local ones, and may be hours off",
        offsets.join(" or ")
    )]
    #[non_exhaustive]
    AmbiguousZone {
        /// The letters, as in `CST`.
        abbreviation: String,
        /// What they may stand for.
        offsets: Vec<String>,
    },
    /// A file seems to end its lines as classic Mac OS did.
    #[error("{} has lines that end in a carriage return alone; only a newline ends a record", path.display())]
    #[non_exhaustive]
    CarriageReturns {
        /// The path of the file.
        path: PathBuf,
    },
    /// The system gives no file events, so changes are seen up to 200 ms later.
    #[error("file events are unavailable ({error}); polling instead")]
    #[non_exhaustive]
    Polling {
        /// Why there are none.
        error: io::Error,
    },
    /// A call to the file system has not returned, as happens when the server of a mount is gone.
    #[error("the file system has not answered for {} in {seconds} s; the files of the pipeline {pipeline} wait for it", path.display())]
    #[non_exhaustive]
    FileSystemHangs {
        /// The name of the pipeline.
        pipeline: String,
        /// The path that the call is for.
        path: PathBuf,
        /// How long it has taken so far.
        seconds: u64,
    },
    /// The file system that hung has answered.
    #[error("the file system answers the pipeline {pipeline} again")]
    #[non_exhaustive]
    FileSystemAnswers {
        /// The name of the pipeline.
        pipeline: String,
    },
    /// A pipeline can't be replaced yet, because an output has not answered for its last records.
    #[error("the reload of the pipeline {pipeline} is waiting for {output} to answer")]
    #[non_exhaustive]
    ReloadWaits {
        /// The name of the pipeline.
        pipeline: String,
        /// The output's name.
        output: String,
    },
    /// Files are followed and shipped, and there is no state directory.
    #[error("without a state directory, a restart will send these files again")]
    NoCheckpoints,
    /// A checkpoint can't be read, so the one before it is used, or else every file is read again.
    #[error("the checkpoint {} is damaged ({reason}); some records may be repeated", path.display())]
    #[non_exhaustive]
    StateDamaged {
        /// The path of the file.
        path: PathBuf,
        /// The cause, in words.
        reason: String,
    },
    /// A checkpoint can't be saved. The run goes on, and keeps trying.
    #[error("cannot write {}: {error}", path.display())]
    #[non_exhaustive]
    StateUnwritable {
        /// The path of the file.
        path: PathBuf,
        /// The system's error.
        error: io::Error,
    },
    /// A listener is bound.
    #[error("listening on {listener}")]
    #[non_exhaustive]
    Listening {
        /// The name of the listener or pulled source.
        listener: String,
        /// Where it is bound, with the port that it got.
        address: SocketAddr,
    },
    /// A listener can't be bound, or can't accept a client.
    #[error("cannot listen on {listener}, and will keep trying: {error}")]
    #[non_exhaustive]
    CannotListen {
        /// The name of the listener or pulled source.
        listener: String,
        /// The system's error.
        error: io::Error,
    },
    /// A listener did not take a request or a connection.
    #[error("{listener} turned {peer} away: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The name of the listener or pulled source.
        listener: String,
        /// The sender's address.
        peer: SocketAddr,
        /// The cause, in words.
        reason: String,
    },
    /// A UDP socket's buffer has overflowed.
    #[error("{listener} lost {datagrams} datagrams that the kernel had no room for")]
    #[non_exhaustive]
    Dropped {
        /// The name of the listener or pulled source.
        listener: String,
        /// How many were dropped since the last such notice.
        datagrams: u64,
    },
    /// A UDP socket got a smaller buffer than was asked for.
    #[error("{listener} has a socket buffer of {granted} bytes, the most that the system allows")]
    #[non_exhaustive]
    SmallSocketBuffer {
        /// The name of the listener or pulled source.
        listener: String,
        /// Its size in bytes.
        granted: usize,
    },
    /// A listener has reached its limit of connections.
    #[error("{listener} has all the connections that it may; further ones wait")]
    #[non_exhaustive]
    Crowded {
        /// The name of the listener or pulled source.
        listener: String,
    },
    /// A spool has had no room for a second.
    #[error("the spool of {listener} is full; senders wait until the outputs catch up")]
    #[non_exhaustive]
    SpoolFull {
        /// The name of the listener or pulled source.
        listener: String,
    },
    /// A spool can't be written to disk.
    #[error("cannot write the spool {}: {error}; records are kept in memory meanwhile", path.display())]
    #[non_exhaustive]
    SpoolUnwritable {
        /// The spool's directory.
        path: PathBuf,
        /// The system's error.
        error: io::Error,
    },
    /// Lines of a spool have wrong checksums, and were passed over.
    #[error(
        "the spool of {listener} is damaged: lost at least {records} records, {bytes} bytes, that had not reached {output}"
    )]
    #[non_exhaustive]
    SpoolDamaged {
        /// The name of the listener or pulled source.
        listener: String,
        /// The output's name.
        output: String,
        /// How many lines were damaged. Each held one record or more.
        records: u64,
        /// How many bytes there were.
        bytes: u64,
    },
    /// A spool has deleted records that only an output which was removed still lacked.
    #[error(
        "deleted {bytes} bytes from the spool of {listener} that {output} never got, since it is no longer an output"
    )]
    #[non_exhaustive]
    SpoolOrphaned {
        /// The name of the listener or pulled source.
        listener: String,
        /// The output's name.
        output: String,
        /// How many bytes there were.
        bytes: u64,
    },
    /// An output holds records back, and will try them again.
    #[error("{output} is failing, and will be retried: {reason}")]
    #[non_exhaustive]
    OutputFailing {
        /// The output's name.
        output: String,
        /// The cause, in words.
        reason: String,
    },
    /// An output that was failing holds nothing back any more.
    #[error("{output} is working again")]
    #[non_exhaustive]
    OutputRecovered {
        /// The output's name.
        output: String,
    },
    /// A server took all the records, and had something to say.
    #[error("{output} warns: {reason}")]
    #[non_exhaustive]
    OutputWarning {
        /// The output's name.
        output: String,
        /// The cause, in words.
        reason: String,
    },
    /// A field gives one of Loki's labels too many values.
    #[error("the label {label} of {output} has more than {limit} values; the further ones go as metadata")]
    #[non_exhaustive]
    ManyLabelValues {
        /// The output's name.
        output: String,
        /// The label's name.
        label: String,
        /// How many values it may have.
        limit: usize,
    },
    /// An output has been given up, with records undelivered.
    #[error("gave up on {output}: {reason}")]
    #[non_exhaustive]
    OutputAbandoned {
        /// The output's name.
        output: String,
        /// The cause, in words.
        reason: String,
    },
    /// An output has refused records for good.
    #[error(
        "{output} rejected {records} records{}: {reason}",
        kept_in.as_ref().map_or(String::new(), |path| format!(", which are kept in {}", path.display()))
    )]
    #[non_exhaustive]
    Rejected {
        /// The output's name.
        output: String,
        /// How many records there were.
        records: u64,
        /// The cause, in words.
        reason: String,
        /// The file that they are kept in, if there is a state directory.
        kept_in: Option<PathBuf>,
    },
    /// The oldest rejected records were deleted to make room.
    #[error(
        "the rejected records in {} have reached their size cap; the oldest are being dropped: lost {records} records \
         of {output}",
        path.display()
    )]
    #[non_exhaustive]
    RejectedOverflow {
        /// The path of the file.
        path: PathBuf,
        /// The output's name.
        output: String,
        /// How many records there were.
        records: u64,
    },
    /// A replay has left records that it could not try.
    #[error("{records} rejected records of {output} stay in {}: {reason}", path.display())]
    #[non_exhaustive]
    NotReplayed {
        /// The state directory.
        path: PathBuf,
        /// The output's name.
        output: String,
        /// How many records there were.
        records: u64,
        /// The cause, in words.
        reason: String,
    },
    /// Elasticsearch's mapping has refused documents, which then went as text.
    #[error("{records} records did not fit the mapping of {output}, and were stored as text: {reason}")]
    #[non_exhaustive]
    Reshaped {
        /// The output's name.
        output: String,
        /// How many records there were.
        records: u64,
        /// The cause, in words.
        reason: String,
    },
    /// A query compares levels, and no record had one.
    #[error("no record has a level")]
    NoLevels,
    /// A query names a field that no record had.
    #[error("no record has a field {name}")]
    #[non_exhaustive]
    UnknownName {
        /// The name in the query.
        name: String,
        /// The keys of the first record.
        keys: Vec<String>,
    },
    /// A table's file has changed, and can't be read.
    #[error("{reason}; keeping the table as it was")]
    #[non_exhaustive]
    TableKept {
        /// The cause, in words.
        reason: String,
    },
    /// Records came for a window that was sent already.
    #[error("{} has records that came after their window had closed; they make further rows for it", path.display())]
    #[non_exhaustive]
    Late {
        /// The path of the file.
        path: PathBuf,
    },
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

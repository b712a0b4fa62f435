//! What a run is to do. The command line fills this in, and so do embedders.

mod fleet;
mod listener;
mod output;
mod reading;
mod setting;
mod sink;
mod source;

pub use fleet::{Journal, Kafka, Kubernetes, Mask, RateLimit};
pub use listener::{Framing, Listener, ListenerSetting, Protocol};
pub use output::{
    Compression, CredentialService, Layout, Output, OutputSetting, Schema, Summary, Target, TargetKind, Terminal,
};
pub use reading::{Format, InputOptions, Multiline};
pub use sink::{Sink, SinkBatch, SinkOrigin};
pub(crate) use sink::{SinkFunction, TakeBatch};
pub(crate) use source::{Envelope, SharedPuller, SourceKind};
pub use source::{Pulled, PulledRecords, Puller, Source};

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// Where records come from, which of them pass, and where they go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pipeline {
    /// Tells it from the run's other pipelines, in reports and across a reload.
    pub name: String,
    /// With none, standard input is read.
    pub inputs: Vec<Input>,
    /// The inputs that are read in their own way, each by its place in `inputs`.
    pub input_options: BTreeMap<usize, InputOptions>,
    /// Globs for the files and directories to leave out. One with no slash holds for a name at any depth.
    pub exclude_paths: Vec<PathBuf>,
    /// Skip what a file holds if it has no checkpoint and was last written longer ago than this. What is appended to it
    /// later is read.
    pub ignore_older: Option<Duration>,
    /// Keep reading as files grow. On by default.
    pub follow: bool,
    /// When following, a path that does not exist yet is waited for, as a glob is, and is no failure.
    pub wait_for_paths: bool,
    /// Where to start in a file that has no checkpoint. By default: its last 10 lines when following to
    /// stdout with no time window or aggregate, and otherwise its beginning.
    pub start: Option<Start>,
    /// Look for changes every 200 ms instead of waiting for file events.
    pub poll: bool,
    /// How to find the fields of a record.
    pub format: Format,
    /// Which lines continue the record before them. By default none do.
    pub multiline: Option<Multiline>,
    /// The encoding of text that has no byte order mark, by a label of the WHATWG's standard. By default UTF-8.
    pub encoding: Option<String>,
    /// The key of a record's time, tried before the well-known ones. Dots lead into objects.
    pub time_field: Option<String>,
    /// The same for its level.
    pub level_field: Option<String>,
    /// The same for its message.
    pub message_field: Option<String>,
    /// Gives the logs of pods their metadata.
    pub kubernetes: Option<Kubernetes>,
    /// The values of these keys are replaced before anything else sees a record, at any depth and in any letter case.
    pub redacted_keys: Vec<String>,
    /// What these find in any value is replaced in the same way.
    pub masks: Vec<Mask>,
    /// Drops what a source writes past this rate, and adds a record that says how many.
    pub rate_limit: Option<RateLimit>,
    /// The field or built-in column whose values each have that rate. By default each source has it.
    pub rate_key: Option<String>,
    /// A record passes if any of these regexes matches, or there are none.
    pub matches: Vec<String>,
    /// A record is dropped if any of these regexes matches.
    pub excludes: Vec<String>,
    /// Regexes with named groups or grok patterns. The first that matches adds its fields.
    pub extracts: Vec<String>,
    /// Ignore case in `matches`, `excludes` and `extracts`.
    pub ignore_case: bool,
    /// Take `matches` and `excludes` as plain text, and not as regexes.
    pub fixed_strings: bool,
    /// Keep only records from this time on.
    pub since: Option<SystemTime>,
    /// Keep only records from before this time. Following ends once it has passed.
    pub until: Option<SystemTime>,
    /// Skip the parts of a large, time-ordered file that lie outside the window. It goes by samples, so it can
    /// miss records that are out of order.
    pub bisect: bool,
    /// The zone of times that name none: an IANA name or an offset. By default the system's.
    pub time_zone: Option<String>,
    /// A `strptime` format, tried before the built-in ones.
    pub time_format: Option<String>,
    /// How many records to keep before each one that matches.
    pub context_before: usize,
    /// How many records to keep after each one that matches.
    pub context_after: usize,
    /// Merge the sources by time.
    pub sort: bool,
    /// SQL conditions, all of which a record must meet.
    pub conditions: Vec<String>,
    /// A query over the table `logs`, which holds the records that pass everything else.
    pub sql: Option<String>,
    /// CSV or JSON-lines files for the query to join, each with its name.
    pub tables: Vec<(String, PathBuf)>,
    /// MMDB files for `geo_lookup`. The first that knows a part of the answer gives it.
    pub geo: Vec<PathBuf>,
    /// When following, how long after its end a window still takes records.
    pub lateness: Duration,
    /// With none, records go to stdout.
    pub outputs: Vec<Output>,
    /// Where checkpoints, spools and rejected records are kept. Each pipeline needs its own.
    pub state_dir: Option<PathBuf>,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self {
            name: "main".to_owned(),
            inputs: Vec::new(),
            input_options: BTreeMap::new(),
            exclude_paths: Vec::new(),
            ignore_older: None,
            follow: true,
            wait_for_paths: false,
            start: None,
            poll: false,
            format: Format::Auto,
            multiline: None,
            encoding: None,
            time_field: None,
            level_field: None,
            message_field: None,
            kubernetes: None,
            redacted_keys: Vec::new(),
            masks: Vec::new(),
            rate_limit: None,
            rate_key: None,
            matches: Vec::new(),
            excludes: Vec::new(),
            extracts: Vec::new(),
            ignore_case: false,
            fixed_strings: false,
            since: None,
            until: None,
            bisect: false,
            time_zone: None,
            time_format: None,
            context_before: 0,
            context_after: 0,
            sort: false,
            conditions: Vec::new(),
            sql: None,
            tables: Vec::new(),
            geo: Vec::new(),
            lateness: Duration::from_secs(5),
            outputs: Vec::new(),
            state_dir: None,
        }
    }
}

/// One place that records come from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// A file, a pipe, a directory or a glob.
    Path(PathBuf),
    /// The standard input of the process.
    Stdin,
    /// A port that senders connect to.
    Listen(Box<Listener>),
    /// systemd's journal.
    Journal(Journal),
    /// A Kafka topic.
    Kafka(Kafka),
    /// An embedder's own bytes or records.
    Custom(Source),
}

/// Where to start in a file that has no checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// Each file is read from its first byte.
    Beginning,
    /// This many lines before its end, counted before any filter.
    LastLines(u64),
}

/// The resources that a run may use, and its limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Scanner threads. By default one for each core that the process may use.
    pub threads: Option<usize>,
    /// Which cores the threads are pinned to.
    pub pinning: Pinning,
    /// Bytes in flight between the stages, in unfinished records and in decoders. By default 16 MiB and 2 MiB for each scanner.
    pub memory: Option<usize>,
    /// Longer records are cut.
    pub max_record: usize,
    /// Bytes that a query may keep for each output: groups, rows to sort, and so on.
    pub query_memory: usize,
    /// Bytes of deleted files to hold open for an output that lags.
    pub max_deleted: u64,
    /// Bytes of rejected records to keep.
    pub max_rejected: u64,
    /// Bytes that each listener may keep in the state directory for outputs that lag.
    pub max_spool: u64,
    /// How long a stop waits for outputs.
    pub drain_timeout: Duration,
    /// How long a run that ends by itself keeps trying a request.
    pub retry_for: Duration,
    /// How often to look at the files although no event has announced a change. By default every 5 s, or less often
    /// if there are so many files that a look is slow.
    pub rescan_interval: Option<Duration>,
    /// Whether the report of [`Engine::wait`](crate::Engine::wait) lists each file, as it does by default. That takes
    /// about 400 bytes for each.
    pub last_report_lists_files: bool,
    /// The classifier to use: `scalar`, `portable`, `avx2` or `avx512`. By default the fastest.
    pub simd: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: None,
            pinning: Pinning::Auto,
            memory: None,
            max_record: 4 << 20,
            query_memory: 512 << 20,
            max_deleted: 1 << 30,
            max_rejected: 64 << 20,
            max_spool: 1 << 30,
            drain_timeout: Duration::from_secs(5),
            retry_for: Duration::from_secs(30),
            rescan_interval: None,
            last_report_lists_files: true,
            simd: None,
        }
    }
}

/// Which cores the threads of a run are pinned to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pinning {
    /// Spread the threads over the cores that the process may use.
    Auto,
    /// Leave the threads to the scheduler.
    Off,
    /// Spread the threads over these cores.
    Cores(Vec<usize>),
}

//! The races.

use lograil_bench::workload::Workload::{self, *};

#[derive(Clone, Copy)]
pub(crate) enum Job {
    /// An agent on one core, which runs until it is stopped. The receiver must get each wanted line once.
    Ship(Feed),
    /// A program on all cores, which ends by itself.
    Print(Answer),
    /// A program on one core, which ends when a mock Kafka cluster has a message for each line.
    Produce,
}

/// How the lines reach an agent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Feed {
    Backlog,
    /// Only its errors are wanted.
    FilteredBacklog,
    GrowingFiles(usize),
    /// The log grows by 1,000 lines a second.
    Trickle,
    /// 100 files grow by 10,000 lines a second in all, with a write for each line.
    Steady,
    /// 100 pods write more and more, until the agent falls behind.
    Rising,
    Silence,
    Connections(usize),
    /// lograil sends them, uncompressed, with the output that has this name.
    Requests(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) enum Answer {
    /// All print the same, after their `header_lines`.
    SameLines,
    /// All print the same CSV, apart from the last digits of fractions.
    SameTable,
    /// Each prints every line's `seq`, perhaps in colour or compressed.
    EveryLine,
    /// Each prints JSON rows, whose `count`s add up to the number of lines.
    CountsEveryLine,
    /// Each prints a row for the field `seq`, with the number of lines and its greatest value.
    DescribesSeq,
    /// Each prints a Parquet file, with every line's `seq` in a column.
    ParquetRows,
}

pub(crate) struct Race {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) workload: Workload,
    pub(crate) job: Job,
    /// Its share of `--lines`.
    pub(crate) scale: f64,
}

const fn race(name: &'static str, title: &'static str, workload: Workload, job: Job) -> Race {
    Race { name, title, workload, job, scale: 1.0 }
}

const SHIP: Job = Job::Ship(Feed::Backlog);
const SAME_LINES: Job = Job::Print(Answer::SameLines);

pub(crate) const RACES: &[Race] = &[
    Race { scale: 0.1, ..race("steady", "10,000 lines a second", App, Job::Ship(Feed::Steady)) },
    Race { scale: 0.1, ..race("pods", "The highest rate of 100 pods", Sparse, Job::Ship(Feed::Rising)) },
    race("otlp", "JSON to OTLP", App, SHIP),
    race("otlp-zstd", "JSON to OTLP, zstd", App, SHIP),
    race("otlp-gzip", "JSON to OTLP, gzip", App, SHIP),
    race("otlp-cri", "Kubernetes to OTLP", Cri, SHIP),
    race("otlp-wide", "30 fields to OTLP", Wide, SHIP),
    race("otlp-sparse", "Optional keys to OTLP", Sparse, SHIP),
    race("otlp-filter", "Errors to OTLP", App, Job::Ship(Feed::FilteredBacklog)),
    race("otlp-escapes", "Escaped text to OTLP", Escapes, SHIP),
    Race { scale: 0.04, ..race("otlp-500-keys", "500 fields to OTLP", ManyKeys, SHIP) },
    race("otlp-new-keys", "Keys that never repeat", NewKeys, SHIP),
    Race { scale: 10.0, ..race("otlp-10x", "Ten times the input", App, SHIP) },
    race("otlp-1000-files", "1,000 growing files", App, Job::Ship(Feed::GrowingFiles(1000))),
    race("variants", "JSON to OTLP, other settings", App, SHIP),
    race("outputs", "Each kind of output", App, SHIP),
    Race { scale: 0.004, ..race("latency", "Write to receiver", App, Job::Ship(Feed::Trickle)) },
    Race { scale: 0.004, ..race("latency-stdout", "Write to stdout", App, Job::Ship(Feed::Trickle)) },
    Race { scale: 0.0, ..race("idle", "Idle", App, Job::Ship(Feed::Silence)) },
    race("syslog", "Syslog to JSON", Syslog, Job::Ship(Feed::Connections(1))),
    race("connections", "1,000 syslog senders", Syslog, Job::Ship(Feed::Connections(1000))),
    race("relay", "OTLP/HTTP to OTLP", App, Job::Ship(Feed::Requests("otlp"))),
    race("relay-grpc", "OTLP/gRPC to OTLP", App, Job::Ship(Feed::Requests("otlp-grpc"))),
    race("kafka", "Lines to Kafka", App, Job::Produce),
    race("parquet", "JSON to Parquet, zstd", App, Job::Print(Answer::ParquetRows)),
    race("search", "Literal search", App, SAME_LINES),
    race("search-regex", "Regex search", App, SAME_LINES),
    race("search-100", "100 patterns", App, SAME_LINES),
    race("extract", "Three groups to CSV", Access, SAME_LINES),
    race("where", "status >= 500", App, SAME_LINES),
    race("where-access", "The same in an access log", Access, SAME_LINES),
    race("where-sparse", "A condition on optional keys", Sparse, SAME_LINES),
    race("pretty", "Pretty, in colour", App, Job::Print(Answer::EveryLine)),
    race("aggregate", "Count and average", App, Job::Print(Answer::SameTable)),
    race("aggregate-sparse", "The same on optional keys", Sparse, Job::Print(Answer::SameTable)),
    race("patterns", "Message patterns", App, Job::Print(Answer::CountsEveryLine)),
    race("describe", "Describe each field", App, Job::Print(Answer::DescribesSeq)),
    race("select-all", "SELECT *", App, SAME_LINES),
    race("cores", "All cores against one", App, Job::Print(Answer::EveryLine)),
];

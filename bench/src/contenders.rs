//! The races, and how each program is asked to run them.
//!
//! In arguments and configurations, the names in braces are filled in.

use lograil_bench::workload::Workload;

pub(crate) struct Contender {
    pub(crate) name: &'static str,
    pub(crate) command: &'static [&'static str],
    pub(crate) config: &'static str,
}

pub(crate) enum Goal {
    /// Every line reaches the receiver once, from one core. The contender follows the file until it is stopped.
    Ship { compression: &'static str },
    /// The same, uncompressed, from a contender that ends by itself.
    ShipAndEnd,
    /// Every contender prints the same bytes, after any header lines.
    SameBytes { headers: &'static [usize] },
    /// Every contender prints the same CSV, apart from the last digits of fractions.
    SameTable,
    /// Every contender prints every line's `seq`.
    EveryLine,
}

pub(crate) struct Race {
    pub(crate) name: &'static str,
    pub(crate) workload: Workload,
    pub(crate) goal: Goal,
    /// Ratios are against the first.
    pub(crate) contenders: &'static [Contender],
}

const fn command(name: &'static str, command: &'static [&'static str]) -> Contender {
    Contender { name, command, config: "" }
}

const SHIPPERS: &[Contender] = &[
    command(
        "lograil",
        &[
            "lograil",
            "{log}",
            "--to",
            "otlp=http://127.0.0.1:{port}",
            "--compress",
            "{compression}",
            "--state-dir",
            "{state}",
        ],
    ),
    command(
        "lograil, no checkpoints",
        &["lograil", "{log}", "--to", "otlp=http://127.0.0.1:{port}", "--compress", "{compression}"],
    ),
    Contender {
        name: "fastforward",
        command: &["ff", "run", "--config", "{config}"],
        config: "\
storage:
  data_dir: {state}
pipelines:
  race:
    inputs:
      - type: file
        path: {log}
        format: {format}
    outputs:
      - type: otlp
        endpoint: http://127.0.0.1:{port}/v1/logs
        compression: {compression}
",
    },
];

macro_rules! output {
    ($kind:literal, $target:literal) => {
        command(
            $kind,
            &[
                "lograil",
                "--no-follow",
                "{log}",
                "--state-dir",
                "{state}",
                "--compress",
                "none",
                "--to",
                concat!($kind, "=", $target),
            ],
        )
    };
}

const THREE_GROUPS: &str = r#""(?P<method>\w+) (?P<path>\S+) [^"]*" (?P<status>\d+)"#;

macro_rules! by_service {
    ($table:literal) => {
        concat!("SELECT service, count(*) AS n, avg(duration_ms) AS mean FROM ", $table, " GROUP BY 1 ORDER BY 1")
    };
}

pub(crate) const RACES: &[Race] = &[
    Race { name: "otlp", workload: Workload::App, goal: Goal::Ship { compression: "none" }, contenders: SHIPPERS },
    Race { name: "otlp-zstd", workload: Workload::App, goal: Goal::Ship { compression: "zstd" }, contenders: SHIPPERS },
    Race { name: "otlp-cri", workload: Workload::Cri, goal: Goal::Ship { compression: "none" }, contenders: SHIPPERS },
    Race {
        name: "otlp-wide",
        workload: Workload::Wide,
        goal: Goal::Ship { compression: "none" },
        contenders: SHIPPERS,
    },
    Race {
        name: "outputs",
        workload: Workload::App,
        goal: Goal::ShipAndEnd,
        contenders: &[
            output!("otlp", "http://127.0.0.1:{port}"),
            output!("otlp-grpc", "http://127.0.0.1:{grpc_port}"),
            output!("loki", "http://127.0.0.1:{port}"),
            output!("elasticsearch", "http://127.0.0.1:{port}/logs"),
            output!("http", "http://127.0.0.1:{port}"),
            output!("tcp", "127.0.0.1:{tcp_port}"),
            output!("file", "{file}"),
        ],
    },
    Race {
        name: "search",
        workload: Workload::App,
        goal: Goal::SameBytes { headers: &[] },
        contenders: &[
            command("lograil", &["lograil", "--no-follow", "{log}", "-m", "ERROR", "-o", "raw"]),
            command("ripgrep", &["rg", "--no-config", "ERROR", "{log}"]),
        ],
    },
    Race {
        name: "extract",
        workload: Workload::Access,
        goal: Goal::SameBytes { headers: &[1] },
        contenders: &[
            command("lograil", &["lograil", "--no-follow", "{log}", "-e", THREE_GROUPS, "-o", "csv"]),
            command("ripgrep", &["rg", "--no-config", "-o", "-r", "$method,$path,$status", THREE_GROUPS, "{log}"]),
        ],
    },
    Race {
        name: "pretty",
        workload: Workload::App,
        goal: Goal::EveryLine,
        contenders: &[
            command("lograil", &["lograil", "--no-follow", "{log}", "-o", "pretty", "--color", "always"]),
            command("hl", &["hl", "--paging", "never", "--color", "always", "{log}"]),
        ],
    },
    Race {
        name: "where",
        workload: Workload::App,
        goal: Goal::SameBytes { headers: &[] },
        contenders: &[
            command("lograil", &["lograil", "--no-follow", "{log}", "--where", "status >= 500", "-o", "raw"]),
            command("hl", &["hl", "--paging", "never", "--raw", "-q", "status >= 500", "{log}"]),
        ],
    },
    Race {
        name: "aggregate",
        workload: Workload::App,
        goal: Goal::SameTable,
        contenders: &[
            command("lograil", &["lograil", "--no-follow", "{log}", "-o", "csv", "--sql", by_service!("logs")]),
            command("DuckDB", &["duckdb", "-csv", "-c", by_service!("read_ndjson('{log}')")]),
        ],
    },
    Race {
        name: "select-all",
        workload: Workload::App,
        goal: Goal::SameBytes { headers: &[] },
        contenders: &[
            command("lograil, no query", &["lograil", "--no-follow", "{log}", "-o", "json"]),
            command("lograil", &["lograil", "--no-follow", "{log}", "-o", "json", "--sql", "SELECT * FROM logs"]),
        ],
    },
];

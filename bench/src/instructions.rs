//! Instructions for each line, counted by valgrind. Unlike times, they hold still on a busy machine.

use crate::process::find;
use crate::receiver::Counter;
use anyhow::{Context, Result, ensure};
use lograil_bench::workload::Workload::{self, *};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

const TOLERANCE: f64 = 1.02;
/// Valgrind counts `rep movsb` once for each byte. How often whole buffers are copied or cleared depends on the timing of
/// threads, which would then move a count by up to 9%. So glibc is told to use its vector loops at every size.
const VECTOR_COPIES: &str = "glibc.cpu.x86_rep_movsb_threshold=1073741824:glibc.cpu.x86_rep_stosb_threshold=1073741824";
const OTLP: &str = "--to otlp=http://127.0.0.1:PORT --compress none";

const JOBS: &[(&str, Workload, &str)] = &[
    ("otlp", App, OTLP),
    ("otlp-cri", Cri, OTLP),
    ("otlp-wide", Wide, OTLP),
    ("otlp-escapes", Escapes, OTLP),
    ("otlp-new-keys", NewKeys, OTLP),
    ("otlp-sparse", Sparse, OTLP),
    ("otlp-gzip", App, "--to otlp=http://127.0.0.1:PORT"),
    ("syslog", Syslog, "-o json"),
    ("search", App, "-m ERROR -o raw"),
    ("extract", Access, r#"-o csv -e '"(?P<method>\w+) (?P<path>\S+) [^"]*" (?P<status>\d+)'"#),
    ("where", App, "--where 'status >= 500' -o raw"),
    ("where-access", Access, "--where 'status >= 500' -o raw"),
    ("pretty", App, "-o pretty --color always"),
    ("aggregate", App, "--sql 'SELECT service, count(*), avg(duration_ms) FROM logs GROUP BY 1'"),
    ("patterns", App, "--patterns"),
    ("describe", App, "--describe"),
];

/// Compares with the counts in `baseline`, or saves them there if it does not exist.
/// With no `names`, it counts every job.
pub(crate) fn run(names: &[String], lines: u64, baseline: &Path) -> Result<()> {
    for name in names {
        ensure!(JOBS.iter().any(|job| job.0 == name), "there is no job {name}");
    }
    let earlier: Option<BTreeMap<String, f64>> = File::open(baseline).ok().map(serde_json::from_reader).transpose()?;
    let (scratch, server) = (tempfile::tempdir()?, Counter::default().listen(0)?);
    let (log, output) = (scratch.path().join("a.log"), scratch.path().join("counts"));
    let (mut counts, mut worse) = (BTreeMap::new(), Vec::new());
    println!("| Job | Instructions a line | Against the baseline |\n|---|---|---|");
    for (name, workload, flags) in JOBS.iter().filter(|job| names.is_empty() || names.iter().any(|name| name == job.0))
    {
        let count = |lines| -> Result<f64> {
            workload.write(File::create(&log)?, lines, 1)?;
            let mut command = Command::new(find("valgrind").context("valgrind is not on PATH")?);
            command.args([
                "--tool=cachegrind",
                "--cache-sim=no",
                &format!("--cachegrind-out-file={}", output.display()),
            ]);
            command.arg(find("lograil").context("lograil is not built")?).arg(&log).args([
                "--no-follow",
                "--threads",
                "1",
            ]);
            command.args(shlex::split(&flags.replace("PORT", &server.address.port().to_string())).unwrap_or_default());
            let ended = command.env("GLIBC_TUNABLES", VECTOR_COPIES).stdout(Stdio::null()).output()?;
            ensure!(ended.status.success(), "{name} failed: {}", String::from_utf8_lossy(&ended.stderr));
            Ok(fs::read_to_string(&output)?.rsplit("summary:").next().unwrap_or_default().trim().parse()?)
        };
        // The difference leaves out the start.
        let per_line = (count(2 * lines)? - count(lines)?) / lines as f64;
        let ratio = earlier.as_ref().and_then(|earlier| Some(per_line / earlier.get(*name)?));
        println!("| {name} | {per_line:.0} | {} |", ratio.map_or(String::new(), |ratio| format!("{ratio:.3}")));
        worse.extend(ratio.filter(|&ratio| ratio > TOLERANCE).map(|_| *name));
        counts.insert(name, per_line);
    }
    if earlier.is_none() {
        fs::write(baseline, serde_json::to_string_pretty(&counts)?)?;
    }
    ensure!(worse.is_empty(), "more than 2% over the baseline: {}", worse.join(", "));
    Ok(())
}

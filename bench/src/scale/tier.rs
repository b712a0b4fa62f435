//! A backlog from an agent through Kafka to each kind of aggregator. These are the figures that size a fleet.

use super::agent::{Agent, WholeRun};
use super::delivery::Delivery;
use super::figures::{Figure, figure, mebibytes, print_table, seconds};
use super::logs::write_backlog;
use crate::print::seqs_in_parquet;
use crate::receiver::Counter;
use anyhow::{Context, Result, ensure};
use rdkafka::mocking::MockCluster;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const LINES: u64 = 1_000_000;
/// The mock keeps 5 MB of a partition, and all the lines must fit.
const PARTITIONS: i32 = 32;

pub(super) fn run() -> Result<()> {
    let (scratch, cluster) = (tempfile::tempdir()?, MockCluster::new(1)?);
    cluster.create_topic("logs", PARTITIONS, 1)?;
    let (backlog, topic) = (write_backlog(scratch.path(), LINES)?, format!("{}/logs", cluster.bootstrap_servers()));
    let aggregator = |group: &str, flags: &[&str]| finish(format!("kafka://{topic}?group={group}").as_ref(), flags);

    let before = loopback_bytes()?;
    let agent = finish(&backlog, &["--to", &format!("kafka={topic}"), "--compress=zstd", "--meta=off"])?;
    let mut runs = vec![("Agent to Kafka".to_owned(), figures(&agent, loopback_bytes()? - before))];

    let lake = scratch.path().join("lake");
    let target = format!("file={}/dt=%F/", lake.display());
    let archiver = aggregator("archive", &["--to", &target, "-o", "parquet", "--compress=zstd"])?;
    let (mut seqs, mut stored) = (Vec::new(), 0);
    for file in entries(&lake)?.iter().filter(|entry| entry.is_dir()).flat_map(|day| entries(day)).flatten() {
        stored += file.metadata()?.len();
        seqs.extend(seqs_in_parquet(File::open(file)?)?);
    }
    seqs.sort_unstable();
    ensure!(seqs.into_iter().eq(0..LINES), "the archive does not have each line once");
    runs.push(("Kafka to Parquet".to_owned(), figures(&archiver, stored)));

    let counter = Counter::default();
    let server = counter.listen(0)?;
    let forwarder = aggregator("store", &["--to", &format!("otlp=http://{}", server.address)])?;
    Delivery::of(&counter, LINES).check()?;
    runs.push(("Kafka to OTLP".to_owned(), figures(&forwarder, counter.tally().wire_bytes)));

    print_table(&format!("`tier`: 1,000,000 lines of {} bytes in all.", backlog.metadata()?.len()), &runs);
    Ok(())
}

fn finish(source: &Path, flags: &[&str]) -> Result<WholeRun> {
    let scratch = tempfile::tempdir()?;
    Agent::start(scratch.path(), source, &[&["--no-follow"], flags].concat())?.wait_for_exit()
}

fn figures(run: &WholeRun, bytes: u64) -> Vec<Figure> {
    vec![
        figure("CPU seconds", seconds(run.cpu)),
        figure("Peak MiB", mebibytes(run.peak_kib)),
        figure("MB that come out", format!("{:.1}", bytes as f64 / 1e6)),
    ]
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}

/// The mock does not tell what it has received, so this counts all traffic on loopback.
fn loopback_bytes() -> Result<u64> {
    let devices = fs::read_to_string("/proc/net/dev")?;
    let received = devices.lines().find_map(|line| line.trim_start().strip_prefix("lo:")?.split_whitespace().next());
    Ok(received.context("there is no loopback device")?.parse()?)
}

//! Races of producers. The producer has the first core, and librdkafka's mock cluster has the others.

use crate::agents::{Contender, Values};
use crate::process::{Cores, Running, on_cores};
use crate::race::Log;
use crate::results::Measurement;
use anyhow::{Result, ensure};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use std::time::{Duration, Instant};

const TOPIC: &str = "logs";
const PARTITIONS: i32 = 4;
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) fn measure(contender: &Contender, log: &Log) -> Result<Measurement> {
    let (cluster, state) = (on_cores(Cores::Others, || MockCluster::new(1))??, tempfile::tempdir()?);
    cluster.create_topic(TOPIC, PARTITIONS, 1)?;
    let values: Values = [
        ("log", log.path.display().to_string()),
        ("state", state.path().display().to_string()),
        ("brokers", cluster.bootstrap_servers()),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into();
    let (mut command, started) = (contender.command(&values)?, Instant::now());
    let producer = on_cores(Cores::First, || Running::start(&mut command))??;
    let peak_kib = on_cores(Cores::Others, || producer.watch_peak())?;
    let ((succeeded, cpu), wall) = (producer.finish()?, started.elapsed().as_secs_f64());
    ensure!(succeeded, "it failed");

    // The mock keeps only the last few megabytes, so the messages are counted by their offsets.
    let client: BaseConsumer = ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create()?;
    let ends = (0..PARTITIONS).map(|partition| Ok(client.fetch_watermarks(TOPIC, partition, PATIENCE)?.1 as u64));
    let records = ends.sum::<Result<u64>>()?;
    ensure!(records == log.lines, "it produced {records} messages for {} lines", log.lines);
    Ok(Measurement { records, cpu: cpu.as_secs_f64(), wall, peak_kib, ..Measurement::default() })
}

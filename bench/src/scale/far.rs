//! A backlog to a receiver that is slow to answer. The rate depends on how many bytes lograil keeps in flight.

use super::agent::Agent;
use super::delivery::Delivery;
use super::figures::{Figure, figure, grouped, mebibytes, print_table};
use super::logs::write_backlog;
use crate::receiver::Counter;
use anyhow::{Context, Result};
use lograil_bench::http::{Request, Server};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const OUTPUT_KINDS: [&str; 3] = ["otlp", "otlp-grpc", "http"];

pub(crate) struct Far {
    pub(crate) lines: u64,
    /// From the last byte of a request to its answer.
    pub(crate) delay: Duration,
}

impl Far {
    pub(super) fn run(&self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let backlog = write_backlog(scratch.path(), self.lines)?;
        let mut runs = Vec::new();
        // The kinds that passed are worth printing even if a later one fails.
        let outcome = OUTPUT_KINDS.into_iter().try_for_each(|kind| {
            let figures = self.measure(&backlog, kind).with_context(|| format!("to {kind}"))?;
            runs.push((format!("`{kind}`"), figures));
            Ok(())
        });
        let caption = format!(
            "`far`: {} lines, not compressed, to a receiver that answers after {} ms.",
            grouped(self.lines),
            self.delay.as_millis()
        );
        print_table(&caption, &runs);
        outcome
    }

    fn measure(&self, backlog: &Path, kind: &str) -> Result<Vec<Figure>> {
        let counter = Counter::default();
        let requests = Arc::new(AtomicU64::new(0));
        let answer_late = {
            let (counter, requests, delay) = (counter.clone(), requests.clone(), self.delay);
            move |request: &Request<'_>| {
                let arrived_at = Instant::now();
                requests.fetch_add(1, Relaxed);
                let reply = counter.count(request);
                // The counting is part of the delay, so that a large request waits no longer than a small one.
                std::thread::sleep(delay.saturating_sub(arrived_at.elapsed()));
                reply
            }
        };
        let server = match kind {
            "otlp-grpc" => Server::start_grpc(0, answer_late)?,
            _ => Server::start(0, answer_late)?,
        };

        let scratch = tempfile::tempdir()?;
        let target = format!("{kind}=http://{}", server.address);
        let flags = ["--no-follow", "--to", &target, "--compress", "none"];
        let run = Agent::start(scratch.path(), backlog, &flags)?.wait_for_exit()?;
        let delivery = Delivery::of(&counter, self.lines);
        delivery.check()?;

        let megabytes_per_second = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6 / run.wall.as_secs_f64());
        let sent_bytes = counter.tally().wire_bytes;
        Ok(vec![
            figure("MB of the log a second", megabytes_per_second(backlog.metadata()?.len())),
            figure("MB sent a second", megabytes_per_second(sent_bytes)),
            figure("Requests", grouped(requests.load(Relaxed))),
            figure("Peak MiB", mebibytes(run.peak_kib)),
            figure("Lines repeated", grouped(delivery.repeated)),
        ])
    }
}

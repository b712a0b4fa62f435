//! One backlog to many outputs. Those with equal settings could share their encoding, and the others cannot.

use super::agent::{Agent, WholeRun};
use super::delivery::Delivery;
use super::figures::{Figure, figure, grouped, mebibytes, percentile, print_table, seconds};
use super::logs::write_backlog;
use crate::receiver::Counter;
use anyhow::{Context, Result};
use lograil_bench::http::{Request, Server};
use std::path::Path;
use std::time::Duration;

/// An output's URL has this path, and then the output's index.
const PATH_PREFIX: &str = "/v1/logs/";

pub(crate) struct Outputs {
    pub(crate) count: usize,
    pub(crate) lines: u64,
    pub(crate) rounds: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Encodings {
    Equal,
    /// Each output has a resource attribute of its own, so no two send the same bytes.
    Different,
}

/// One column of the table, and its rounds so far.
struct Setup {
    heading: String,
    outputs: usize,
    encodings: Encodings,
    rounds: Vec<WholeRun>,
    /// The sum over all outputs and rounds.
    repeated: u64,
}

impl Outputs {
    pub(super) fn run(&self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let backlog = write_backlog(scratch.path(), self.lines)?;
        let mut setups = [
            Setup::new("1 output".to_owned(), 1, Encodings::Equal),
            Setup::new(format!("{} with equal settings", self.count), self.count, Encodings::Equal),
            Setup::new(format!("{} that differ in encoding", self.count), self.count, Encodings::Different),
        ];
        // The rounds are interleaved, so that a busy spell of the machine falls on all setups alike.
        for _ in 0..self.rounds {
            for setup in &mut setups {
                setup.run_round(&backlog, self.lines).with_context(|| setup.heading.clone())?;
            }
        }
        let single = &setups[0];
        let runs: Vec<_> = setups.iter().map(|setup| (setup.heading.clone(), setup.figures(single))).collect();
        let caption = format!(
            "`outputs`: {} lines to OTLP/HTTP. Times and peaks are medians of {} rounds.",
            grouped(self.lines),
            self.rounds
        );
        print_table(&caption, &runs);
        Ok(())
    }
}

impl Setup {
    fn new(heading: String, outputs: usize, encodings: Encodings) -> Self {
        Self { heading, outputs, encodings, rounds: Vec::new(), repeated: 0 }
    }

    fn run_round(&mut self, backlog: &Path, lines: u64) -> Result<()> {
        // Each output is counted apart, or one that got a line would hide another that lost it.
        let counters: Vec<Counter> = (0..self.outputs).map(|_| Counter::default()).collect();
        let server = count_by_path(counters.clone())?;
        let mut flags = vec!["--no-follow".to_owned()];
        for index in 0..self.outputs {
            flags.extend(["--to".to_owned(), format!("otlp=http://{}{PATH_PREFIX}{index}", server.address)]);
            if self.encodings == Encodings::Different {
                flags.extend(["--resource".to_owned(), format!("n={index}")]);
            }
        }
        let scratch = tempfile::tempdir()?;
        self.rounds.push(Agent::start(scratch.path(), backlog, &flags)?.wait_for_exit()?);
        for (index, counter) in counters.iter().enumerate() {
            let delivery = Delivery::of(counter, lines);
            delivery.check().with_context(|| format!("at {PATH_PREFIX}{index}"))?;
            self.repeated += delivery.repeated;
        }
        Ok(())
    }

    fn figures(&self, single: &Self) -> Vec<Figure> {
        let cpu_ratio = self.cpu().div_duration_f64(single.cpu());
        let peak_ratio = self.peak_kib() as f64 / single.peak_kib() as f64;
        vec![
            figure("CPU s", seconds(self.cpu())),
            figure("CPU, as a multiple of one output's", format!("{cpu_ratio:.1}")),
            figure("Peak MiB", mebibytes(self.peak_kib())),
            figure("Peak, as a multiple of one output's", format!("{peak_ratio:.1}")),
            figure("Lines repeated", grouped(self.repeated)),
        ]
    }

    fn cpu(&self) -> Duration {
        self.median(|round| round.cpu)
    }

    fn peak_kib(&self) -> u64 {
        self.median(|round| round.peak_kib)
    }

    fn median<T: Copy + Ord>(&self, read: impl Fn(&WholeRun) -> T) -> T {
        let values: Vec<T> = self.rounds.iter().map(read).collect();
        percentile(&values, 50).expect("there is at least one round")
    }
}

/// Starts a receiver that gives each request to the counter whose index ends its path.
fn count_by_path(counters: Vec<Counter>) -> Result<Server> {
    Ok(Server::start(0, move |request: &Request<'_>| {
        let index = request.target.strip_prefix(PATH_PREFIX).and_then(|index| index.parse::<usize>().ok());
        match index.and_then(|index| counters.get(index)) {
            Some(counter) => counter.count(request),
            None => 404.into(),
        }
    })?)
}

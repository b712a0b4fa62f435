//! Many quiet files. What a line or a new file costs should not depend on how many other files there are.

use super::agent::{Agent, Usage};
use super::delivery::{Delivery, latencies, timing_counter};
use super::figures::{Figure, figure, grouped, mebibytes, milliseconds, percentile, print_table, seconds};
use super::logs::{Layout, Logs, paced};
use crate::receiver::Counter;
use anyhow::{Context, Result, ensure};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::num::NonZeroU64;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long nothing may arrive before the missing lines count as lost. It outlasts the longest wait for a rescan.
const PATIENCE: Duration = Duration::from_secs(90);
/// The pause before a measurement, which keeps the checkpoint of the load before it out of the figures.
const SETTLING: Duration = Duration::from_secs(2);
const NEW_FILES_PER_SECOND: u64 = 10;
const TRICKLE_LINES_PER_SECOND: u64 = 10;

pub(crate) struct Files {
    pub(crate) counts: Vec<NonZeroU64>,
    pub(crate) layout: Layout,
    pub(crate) new_files: u64,
    pub(crate) busy_files: u64,
    /// For all the busy files together.
    pub(crate) busy_lines_per_second: u64,
    /// How long each steady load lasts.
    pub(crate) seconds: u64,
}

impl Files {
    pub(super) fn run(&self) -> Result<()> {
        let fewest = self.counts.iter().min().map_or(0, |count| count.get());
        ensure!(self.busy_files <= fewest, "--busy-files is more than --files");
        let mut runs = Vec::new();
        // The counts that passed are worth printing even if a later one fails.
        let outcome = self.counts.iter().try_for_each(|count| {
            let heading = format!("{} files", grouped(count.get()));
            let figures = self.measure(count.get()).with_context(|| format!("with {heading}"))?;
            runs.push((heading, figures));
            Ok(())
        });
        let caption = match self.layout {
            Layout::Flat => "`files`: quiet files of one line, in one directory.",
            Layout::Pods => "`files`: quiet files of one line, each in a pod's directory.",
        };
        print_table(caption, &runs);
        outcome
    }

    fn measure(&self, count: u64) -> Result<Vec<Figure>> {
        let scratch = tempfile::tempdir()?;
        let mut logs = Logs::new(scratch.path(), self.layout)?;
        (0..count).try_for_each(|number| logs.create(number, 1))?;
        logs.sync()?;
        let counter = timing_counter();
        let server = counter.listen(0)?;
        let (glob, target) = (logs.glob(), format!("otlp=http://{}", server.address));
        let start = || Agent::start(scratch.path(), &glob, &["--to", &target, "--admin", "0"]);
        let mut trial = Trial { sizes: self, count, logs, counter, figures: Vec::new() };

        let agent = start()?;
        trial.first_delivery(&agent)?;
        trial.idle(&agent)?;
        trial.new_files(&agent)?;
        trial.trickle(&agent)?;
        trial.busy_files(&agent)?;
        trial.metrics(&agent)?;
        trial.stop(agent)?;
        trial.restart(start)?;
        Ok(trial.figures)
    }
}

/// The measurements at one count of files. Each adds its rows of the table to `figures`.
struct Trial<'a> {
    sizes: &'a Files,
    count: u64,
    logs: Logs,
    counter: Counter,
    figures: Vec<Figure>,
}

impl Trial<'_> {
    fn first_delivery(&mut self, agent: &Agent) -> Result<()> {
        self.wait_for_all_lines(agent)?;
        self.report("Start until all are delivered, s", seconds(agent.started.elapsed()));
        Ok(())
    }

    fn idle(&mut self, agent: &Agent) -> Result<()> {
        sleep(SETTLING);
        let usage = agent.usage_when_idle(Duration::from_secs(self.sizes.seconds))?;
        self.report("Idle: CPU", format!("{:.3}%", usage.cpu_percent()));
        self.report("Idle: resident MiB", mebibytes(agent.resident_kib()?));
        Ok(())
    }

    fn new_files(&mut self, agent: &Agent) -> Result<()> {
        let first_seq = self.logs.lines_written();
        paced(self.sizes.new_files, NEW_FILES_PER_SECOND, |number| self.logs.create(self.count + number, 1))?;
        self.wait_for_all_lines(agent)?;
        let latencies = latencies(&self.counter, self.logs.written_at(), first_seq..self.logs.lines_written());
        for (name, percent) in [("median", 50), ("worst", 100)] {
            let latency = percentile(&latencies, percent).context("no new file arrived")?;
            self.report(format!("A new file's first line: {name}, ms"), milliseconds(latency));
        }
        Ok(())
    }

    fn trickle(&mut self, agent: &Agent) -> Result<()> {
        let load = format!("{TRICKLE_LINES_PER_SECOND} lines a second to one file");
        let usage = self.steady_load(agent, &load, 1, TRICKLE_LINES_PER_SECOND)?;
        let mebibytes_per_second = usage.disk_bytes as f64 / f64::from(1 << 20) / usage.wall.as_secs_f64();
        self.report(format!("{load}: MiB a second to disk"), format!("{mebibytes_per_second:.3}"));
        Ok(())
    }

    fn busy_files(&mut self, agent: &Agent) -> Result<()> {
        let (files, lines_per_second) = (self.sizes.busy_files, self.sizes.busy_lines_per_second);
        let load = format!("{} lines a second to {} files", grouped(lines_per_second), grouped(files));
        self.steady_load(agent, &load, files, lines_per_second)?;
        Ok(())
    }

    /// Appends a line to each of some files in turn, and reports the CPU time for a line under the name `load`.
    fn steady_load(&mut self, agent: &Agent, load: &str, file_count: u64, lines_per_second: u64) -> Result<Usage> {
        // The files are spread evenly, so that no order of looking through them all is favoured.
        let numbers = (0..file_count).map(|index| (2 * index + 1) * self.count / (2 * file_count));
        let files = numbers.map(|number| self.logs.open(number)).collect::<Result<Vec<_>>>()?;
        let lines = lines_per_second * self.sizes.seconds;
        sleep(SETTLING);
        let usage = agent.usage_during(|| {
            paced(lines, lines_per_second, |line| self.logs.append_line(&files[line as usize % files.len()]))?;
            self.wait_for_all_lines(agent)
        })?;
        self.report(
            format!("{load}: CPU µs a line"),
            grouped((usage.cpu.as_secs_f64() * 1e6 / lines as f64).round() as u64),
        );
        Ok(usage)
    }

    fn metrics(&mut self, agent: &Agent) -> Result<()> {
        let port = admin_port(&agent.messages()?).context("lograil did not say where its admin server is")?;
        sleep(SETTLING);
        let started = Instant::now();
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(
            format!("GET /metrics HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nconnection: close\r\n\r\n").as_bytes(),
        )?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).context("GET /metrics")?;
        let elapsed = started.elapsed();
        let status_line = reply.lines().next().unwrap_or_default();
        ensure!(status_line.starts_with("HTTP/1.1 200"), "GET /metrics was answered with {status_line:?}");
        self.report("`GET /metrics`, ms", milliseconds(elapsed));
        Ok(())
    }

    fn stop(&mut self, agent: Agent) -> Result<()> {
        // A quick exit can be over before the wait for it has seen a peak.
        let peak_kib = agent.peak_kib()?.max(agent.stop()?.peak_kib);
        self.report("Peak MiB", mebibytes(peak_kib));
        self.report("Lines repeated", grouped(self.delivery().repeated));
        Ok(())
    }

    fn restart(&mut self, start: impl FnOnce() -> Result<Agent>) -> Result<()> {
        let repeated_before = self.delivery().repeated;
        let last_file = self.logs.open(self.count - 1)?;
        self.logs.append_line(&last_file)?;
        let agent = start()?;
        self.wait_for_all_lines(&agent)?;
        self.report("Restart: until a new line is delivered, s", seconds(agent.started.elapsed()));
        // That line can arrive before lograil has been through the other files, which it might yet send again.
        sleep(Duration::from_secs(self.sizes.seconds));
        let peak_kib = agent.peak_kib()?.max(agent.stop()?.peak_kib);
        let delivery = self.delivery();
        self.report("Restart: peak MiB", mebibytes(peak_kib));
        self.report("Restart: lines sent again", grouped(delivery.repeated - repeated_before));
        delivery.check()
    }

    fn wait_for_all_lines(&self, agent: &Agent) -> Result<()> {
        let written = self.logs.lines_written();
        let is_complete = self.counter.wait_for(written, PATIENCE);
        ensure!(is_complete, "{} of {written} lines were lost{}", self.delivery().lost, agent.last_messages());
        Ok(())
    }

    fn delivery(&self) -> Delivery {
        Delivery::of(&self.counter, self.logs.lines_written())
    }

    fn report(&mut self, name: impl Into<String>, value: String) {
        self.figures.push(figure(name, value));
    }
}

/// With `--admin 0` lograil takes a free port, and names it on stderr.
fn admin_port(messages: &str) -> Option<u16> {
    let (_, after_host) = messages.split_once("diagnostics are at http://127.0.0.1:")?;
    let (port, _) = after_host.split_once('/')?;
    port.parse().ok()
}

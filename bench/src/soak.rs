//! The real binary against real logrotate, `kill -9` and receiver outages, judged by sets of ids.

use crate::process::{Running, find};
use crate::receiver::{Counter, IdSet};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use rustix::process::Signal;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Each log's name and its logrotate directives.
const LOGS: [(&str, &str); 4] = [
    ("create.log", "create"),
    ("compress.log", "create\ncompress\ndelaycompress"),
    ("copytruncate.log", "copytruncate"),
    ("both.log", "copytruncate\ncompress"),
];
const LINES_PER_WRITE: u64 = 100;

pub(crate) struct Soak {
    pub(crate) lines: u64,
    pub(crate) rotations: u64,
    pub(crate) kills: u64,
    pub(crate) outages: u64,
    pub(crate) seconds: u64,
    pub(crate) seed: u64,
}

#[derive(Clone, Copy)]
enum Mishap {
    Rotate(usize),
    Kill,
    Restart,
    ReceiverDown,
    ReceiverUp,
}

#[derive(Default)]
struct Writer {
    written: AtomicU64,
    reopen: [AtomicBool; LOGS.len()],
}

impl Writer {
    /// Writes numbered lines to the logs in turn, at an even pace.
    fn run(&self, directory: &Path, soak: &Soak) -> Result<()> {
        let open = |log: usize| File::options().create(true).append(true).open(directory.join(LOGS[log].0));
        let (mut files, started) = ((0..LOGS.len()).map(open).collect::<Result<Vec<_>, _>>()?, Instant::now());
        for first in (0..soak.lines).step_by(LINES_PER_WRITE as usize) {
            let (log, end) = (log_of(first), soak.lines.min(first + LINES_PER_WRITE));
            let lines: String = (first..end).map(|seq| format!("{{\"seq\":{seq},\"message\":\"soak\"}}\n")).collect();
            // It writes before it reopens, so the old file keeps growing after its rotation.
            files[log].write_all(lines.as_bytes())?;
            if self.reopen[log].load(Relaxed) {
                files[log] = open(log)?;
                self.reopen[log].store(false, Relaxed);
            }
            self.written.store(end, Relaxed);
            std::thread::sleep(
                Duration::from_secs(soak.seconds)
                    .mul_f64(end as f64 / soak.lines as f64)
                    .saturating_sub(started.elapsed()),
            );
        }
        Ok(())
    }
}

fn log_of(seq: u64) -> usize {
    (seq / LINES_PER_WRITE) as usize % LOGS.len()
}

impl Soak {
    /// What happens after how many lines.
    fn schedule(&self) -> Vec<(u64, Mishap)> {
        let mut random = Rng::with_seed(self.seed);
        let mut schedule: Vec<_> = (0..self.rotations)
            .map(|count| (random.u64(..self.lines), Mishap::Rotate(count as usize % LOGS.len())))
            .collect();
        for (count, down, up) in
            [(self.kills, Mishap::Kill, Mishap::Restart), (self.outages, Mishap::ReceiverDown, Mishap::ReceiverUp)]
        {
            let period = self.lines / count.max(1);
            for start in (0..count).map(|index| index * period) {
                let down_at = start + random.u64(period / 4..=period / 2);
                schedule.extend([(down_at, down), (down_at + random.u64(..=period / 2), up)]);
            }
        }
        schedule.sort_by_key(|(line, _)| *line);
        schedule
    }

    pub(crate) fn run(&self) -> Result<()> {
        let (lograil, logrotate) =
            (find("lograil").context("build lograil first")?, find("logrotate").context("logrotate is not on PATH")?);
        let (scratch, counter, writer) = (tempfile::tempdir()?, Counter::default(), Writer::default());
        let (directory, messages) = (scratch.path().join("logs"), scratch.path().join("messages"));
        fs::create_dir(&directory)?;
        let mut server = Some(counter.listen(0)?);
        let port = server.as_ref().map_or(0, |server| server.address.port());
        let mut command = Command::new(lograil);
        command
            .arg(directory.join("*.log"))
            .arg("--to")
            .arg(format!("otlp=http://127.0.0.1:{port}"))
            .args(["--compress", "zstd"]);
        command
            .arg("--state-dir")
            .arg(scratch.path().join("state"))
            .stdin(Stdio::null())
            .stderr(File::create(&messages)?);
        let mut agent = Some(Running::start(&mut command)?);
        // Files that were rotated before the very first start are history, and are not read.
        wait_until(|| scratch.path().join("state/checkpoint").exists());

        std::thread::scope(|scope| -> Result<()> {
            let writing = scope.spawn(|| writer.run(&directory, self));
            for (line, mishap) in self.schedule() {
                wait_until(|| writer.written.load(Relaxed) >= line || writing.is_finished());
                match mishap {
                    Mishap::Rotate(log) => {
                        // Compressing a file that is still being written to would destroy lines.
                        wait_until(|| !writer.reopen[log].load(Relaxed) || writing.is_finished());
                        rotate(&logrotate, &directory, log)?;
                        writer.reopen[log].store(true, Relaxed);
                    }
                    Mishap::Kill => drop(agent.take()),
                    Mishap::Restart => agent = Some(Running::start(&mut command)?),
                    Mishap::ReceiverDown => drop(server.take()),
                    Mishap::ReceiverUp => server = Some(counter.listen(port)?),
                }
            }
            writing.join().expect("the writer does not panic")
        })?;

        let on_disk = ids_on_disk(&directory)?;
        let missing = || {
            let tally = counter.tally();
            (0..self.lines).filter(|&seq| on_disk.contains(seq) && !tally.ids.contains(seq)).count()
        };
        while missing() > 0 && {
            let distinct = counter.tally().distinct;
            counter.wait_for(distinct + 1, Duration::from_secs(30))
        } {}
        let agent = agent.context("the schedule ends with a restart")?;
        agent.signal(Signal::TERM)?;
        let (stopped_cleanly, lost) = (agent.finish()?.0, missing());
        let tally = counter.tally();
        let destroyed: Vec<u64> = (0..self.lines).filter(|&seq| !on_disk.contains(seq)).collect();
        let rescued = destroyed.iter().filter(|&&seq| tally.ids.contains(seq)).count();
        println!("{} lines, {} rotations, {} kills, {} outages", self.lines, self.rotations, self.kills, self.outages);
        println!("destroyed by copytruncate: {}, of which {rescued} were delivered all the same", destroyed.len());
        println!(
            "repeated: {}\ntorn: {}\nlost: {lost}",
            tally.records - tally.distinct - tally.without_id,
            tally.without_id
        );
        ensure!(destroyed.iter().all(|&seq| LOGS[log_of(seq)].1.contains("copytruncate")), "a rename destroyed lines");
        ensure!(lost == 0 && stopped_cleanly, "the soak failed\n{}", fs::read_to_string(messages)?);
        Ok(())
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn rotate(logrotate: &Path, directory: &Path, log: usize) -> Result<()> {
    let (name, directives) = LOGS[log];
    let [config, status]: [PathBuf; 2] =
        ["logrotate.conf", "logrotate.status"].map(|name| directory.with_file_name(name));
    // Every generation is kept, so the files show afterwards which lines survived.
    fs::write(&config, format!("{} {{\nrotate 1000\n{directives}\n}}\n", directory.join(name).display()))?;
    ensure!(
        Command::new(logrotate).arg("--force").arg("--state").arg(status).arg(config).status()?.success(),
        "logrotate failed"
    );
    Ok(())
}

fn ids_on_disk(directory: &Path) -> Result<IdSet> {
    let mut ids = IdSet::default();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let file = File::open(&path)?;
        let text: Box<dyn Read> = if path.extension().is_some_and(|end| end == "gz") {
            Box::new(flate2::read::GzDecoder::new(file))
        } else {
            Box::new(file)
        };
        for line in BufReader::new(text).lines() {
            let line = line?;
            let seq = line
                .strip_prefix("{\"seq\":")
                .and_then(|rest| rest.strip_suffix(",\"message\":\"soak\"}")?.parse().ok());
            seq.map(|seq| ids.insert(seq));
        }
    }
    Ok(ids)
}

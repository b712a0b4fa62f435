//! A running lograil, and what /proc tells about it.

use crate::process::{Running, find};
use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The unit of the times in /proc/PID/stat.
const TICK: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_millis(2);
/// Far longer than any backlog or shutdown should take, so that only a hang reaches it.
const EXIT_PATIENCE: Duration = Duration::from_secs(600);
const MESSAGES_SHOWN: usize = 10;

pub(super) struct Agent {
    process: Running,
    messages: PathBuf,
    pub(super) started: Instant,
}

/// What lograil used while a piece of work went on.
pub(super) struct Usage {
    pub(super) wall: Duration,
    pub(super) cpu: Duration,
    pub(super) disk_bytes: u64,
}

impl Usage {
    /// The share of one core.
    pub(super) fn cpu_percent(&self) -> f64 {
        100.0 * self.cpu.div_duration_f64(self.wall)
    }
}

/// What lograil used from its start to its exit.
pub(super) struct WholeRun {
    pub(super) wall: Duration,
    pub(super) cpu: Duration,
    pub(super) peak_kib: u64,
}

impl Agent {
    /// The state directory is in `scratch`, so a second start with the same `scratch` resumes.
    pub(super) fn start(scratch: &Path, source: &Path, flags: &[impl AsRef<str>]) -> Result<Self> {
        let messages = scratch.join("messages");
        let mut command = Command::new(find("lograil").context("build lograil first")?);
        command.arg(source).arg("--state-dir").arg(scratch.join("state")).args(flags.iter().map(AsRef::as_ref));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&messages)?);
        let started = Instant::now();
        Ok(Self { process: Running::start(&mut command)?, messages, started })
    }

    /// What it has written to stderr.
    pub(super) fn messages(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.messages)?)
    }

    pub(super) fn usage_during(&self, work: impl FnOnce() -> Result<()>) -> Result<Usage> {
        let disk_bytes = || self.figure("io", "write_bytes:");
        let disk_bytes_before = disk_bytes()?;
        let ticks_before = self.cpu_ticks()?;
        let threads_before = self.process.cpu_so_far()?;
        let started = Instant::now();
        work()?;
        let wall = started.elapsed();
        // The threads' times are exact, but they leave out any thread that has ended. The ticks leave out nothing, but
        // rounding can put two too many in their difference. Neither figure is then too high, so the larger is nearer.
        let by_threads = self.process.cpu_so_far()?.saturating_sub(threads_before);
        let by_ticks = TICK * (self.cpu_ticks()? - ticks_before).saturating_sub(2);
        Ok(Usage { wall, cpu: by_threads.max(by_ticks), disk_bytes: disk_bytes()? - disk_bytes_before })
    }

    pub(super) fn usage_when_idle(&self, period: Duration) -> Result<Usage> {
        self.usage_during(|| {
            sleep(period);
            Ok(())
        })
    }

    pub(super) fn resident_kib(&self) -> Result<u64> {
        self.figure("status", "VmRSS:")
    }

    pub(super) fn peak_kib(&self) -> Result<u64> {
        self.figure("status", "VmHWM:")
    }

    pub(super) fn open_descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(self.process.proc_path("fd")?)?.count())
    }

    pub(super) fn inotify_watches(&self) -> Result<usize> {
        // A descriptor can be closed between the listing and the reading, and then it has no watches.
        let descriptions = fs::read_dir(self.process.proc_path("fdinfo")?)?
            .filter_map(|descriptor| fs::read_to_string(descriptor.ok()?.path()).ok());
        Ok(descriptions.map(|text| text.lines().filter(|line| line.starts_with("inotify wd:")).count()).sum())
    }

    /// Asks it to stop, as a service manager would, and waits until it has.
    pub(super) fn stop(self) -> Result<WholeRun> {
        self.process.signal(Signal::TERM)?;
        self.wait_for_exit()
    }

    /// Fails unless it exits with status 0.
    pub(super) fn wait_for_exit(self) -> Result<WholeRun> {
        let waiting_since = Instant::now();
        // The peak leaves /proc at the exit, so the last one that was seen there has to stand for it.
        let mut peak_kib = 0;
        while let Some(peak_so_far) = self.process.peak_kib() {
            peak_kib = peak_so_far;
            ensure!(waiting_since.elapsed() < EXIT_PATIENCE, "lograil did not exit{}", self.last_messages());
            sleep(POLL);
        }
        let wall = self.started.elapsed();
        let last_messages = self.last_messages();
        let (succeeded, cpu) = self.process.finish()?;
        ensure!(succeeded, "lograil failed{last_messages}");
        Ok(WholeRun { wall, cpu, peak_kib })
    }

    /// The end of its stderr, to be added to an error. Each line has a line break before it.
    pub(super) fn last_messages(&self) -> String {
        let messages = self.messages().unwrap_or_default();
        let earlier = messages.lines().count().saturating_sub(MESSAGES_SHOWN);
        messages.lines().skip(earlier).flat_map(|line| ["\n", line]).collect()
    }

    fn figure(&self, entry: &str, label: &str) -> Result<u64> {
        let figure = self.process.proc_figure(entry, label);
        figure.with_context(|| format!("cannot read {label} from lograil's /proc/PID/{entry}{}", self.last_messages()))
    }

    /// The user and system time of all threads that it has ever had.
    fn cpu_ticks(&self) -> Result<u32> {
        let stat = fs::read_to_string(self.process.proc_path("stat")?)?;
        // The program's name can have spaces, so fields are counted from its end. The times are the 12th and 13th.
        let (_, after_name) = stat.rsplit_once(')').context("/proc/PID/stat has no name")?;
        Ok(after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>).sum::<Result<_, _>>()?)
    }
}

//! Running a contender and measuring it.

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command};
use std::time::Duration;
use wait4::Wait4;

/// lograil is taken from beside this program, and everything else from PATH.
pub(crate) fn find(program: &str) -> Option<PathBuf> {
    let beside = std::env::current_exe().ok().filter(|_| program == "lograil").map(|own| own.with_file_name(program));
    let path = std::env::var_os("PATH").unwrap_or_default();
    beside
        .into_iter()
        .chain(std::env::split_paths(&path).map(|directory| directory.join(program)))
        .find(|file| file.is_file())
}

/// The agent under test has the first core, and whatever feeds or receives from it has the others.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cores {
    First,
    Others,
}

/// Runs `start` on these cores. Threads and processes that it starts stay there.
pub(crate) fn on_cores<T>(wanted: Cores, start: impl FnOnce() -> T) -> Result<T> {
    let (all, mut some) = (sched_getaffinity(None)?, CpuSet::new());
    let cores = (0..CpuSet::MAX_CPU).filter(|&core| all.is_set(core)).enumerate();
    cores
        .filter(|(index, _)| (*index == 0) == (wanted == Cores::First) || all.count() == 1)
        .for_each(|(_, core)| some.set(core));
    sched_setaffinity(None, &some)?;
    let started = start();
    sched_setaffinity(None, &all)?;
    Ok(started)
}

/// A child that is killed if it is dropped.
pub(crate) struct Running(Option<Child>);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(Some(command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?)))
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(self.0.iter().try_for_each(|child| kill_process(Pid::from_child(child), signal))?)
    }

    pub(crate) fn stdout(&mut self) -> Result<ChildStdout> {
        self.0.as_mut().and_then(|child| child.stdout.take()).context("its stdout is no pipe")
    }

    /// The path of one of its entries in /proc.
    pub(crate) fn proc_path(&self, entry: &str) -> Result<PathBuf> {
        Ok(format!("/proc/{}/{entry}", self.0.as_ref().context("already ended")?.id()).into())
    }

    /// The number after `label` in one of its entries in /proc that has a figure on each line.
    pub(crate) fn proc_figure(&self, entry: &str, label: &str) -> Option<u64> {
        let text = std::fs::read_to_string(self.proc_path(entry).ok()?).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
    }

    /// Sums the CPU time of its present threads, to the nanosecond.
    pub(crate) fn cpu_so_far(&self) -> Result<Duration> {
        let threads = std::fs::read_dir(self.proc_path("task")?)?;
        let statistics =
            threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        Ok(statistics.filter_map(|line| line.split(' ').next()?.parse().ok()).map(Duration::from_nanos).sum())
    }

    /// The most memory that it has had resident. `wait4` would count the memory of this program too.
    pub(crate) fn peak_kib(&self) -> Option<u64> {
        self.proc_figure("status", "VmHWM:")
    }

    /// Waits for its end, and gives the last peak that was seen before that.
    pub(crate) fn watch_peak(&self) -> Option<u64> {
        std::iter::from_fn(|| self.peak_kib().inspect(|_| std::thread::sleep(Duration::from_millis(2)))).last()
    }

    /// Waits for its end. Gives whether it succeeded, and its CPU time.
    pub(crate) fn finish(mut self) -> Result<(bool, Duration)> {
        let ended = self.0.take().context("already ended")?.wait4()?;
        Ok((ended.status.success(), ended.rusage.utime + ended.rusage.stime))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

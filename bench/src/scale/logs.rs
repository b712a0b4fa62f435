//! The log files that the scenarios write.

use anyhow::{Result, bail};
use fastrand::Rng;
use lograil_bench::workload::Workload;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant};

const SEED: u64 = 1;

#[derive(Clone, Copy)]
pub(crate) enum Layout {
    /// One directory of files with JSON lines.
    Flat,
    /// The kubelet's NAMESPACE_POD_UID/CONTAINER/0.log, with CRI lines.
    Pods,
}

impl FromStr for Layout {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "flat" => Ok(Self::Flat),
            "pods" => Ok(Self::Pods),
            _ => bail!("--layout is flat or pods, and not {name}"),
        }
    }
}

/// Numbered files in one layout. Their lines have the ids 0, 1, 2 and so on, whichever files they go to.
pub(super) struct Logs {
    layout: Layout,
    root: PathBuf,
    random: Rng,
    /// When the writing of each line began, by its id.
    written_at: Vec<Instant>,
}

impl Logs {
    pub(super) fn new(scratch: &Path, layout: Layout) -> Result<Self> {
        // lograil takes Kubernetes names from a path only under a directory named `pods`.
        let root = scratch.join(match layout {
            Layout::Flat => "logs",
            Layout::Pods => "pods",
        });
        fs::create_dir(&root)?;
        Ok(Self { layout, root, random: Rng::with_seed(SEED), written_at: Vec::new() })
    }

    pub(super) fn glob(&self) -> PathBuf {
        self.root.join(match self.layout {
            Layout::Flat => "*.log",
            Layout::Pods => "*/*/*.log",
        })
    }

    pub(super) fn lines_written(&self) -> u64 {
        self.written_at.len() as u64
    }

    pub(super) fn written_at(&self) -> &[Instant] {
        &self.written_at
    }

    /// Makes a file with this many lines. They count as written from before its directories are made.
    pub(super) fn create(&mut self, number: u64, lines: u64) -> Result<()> {
        let path = self.path(number);
        let text = self.next_lines(lines)?;
        if let (Layout::Pods, Some(container_directory)) = (self.layout, path.parent()) {
            fs::create_dir_all(container_directory)?;
        }
        Ok(File::create_new(path)?.write_all(&text)?)
    }

    /// Opens a file for `append_line`. Programs hold their logs open, and closing one is a file event of its own.
    pub(super) fn open(&self, number: u64) -> Result<File> {
        Ok(File::options().append(true).open(self.path(number))?)
    }

    pub(super) fn append_line(&mut self, mut file: &File) -> Result<()> {
        Ok(file.write_all(&self.next_lines(1)?)?)
    }

    pub(super) fn pod_directory(&self, number: u64) -> PathBuf {
        self.root.join(format!("shop_web-{number:07}_{number:08x}-5c1e-4d2a-9b7f-3e8a61c0d4f2"))
    }

    /// Writes the files out to the disk, so that lograil's first sync does not have to wait for them.
    pub(super) fn sync(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(File::open(&self.root)?)?)
    }

    fn path(&self, number: u64) -> PathBuf {
        match self.layout {
            // A name that ended in its number could be taken for a rotated copy of another file.
            Layout::Flat => self.root.join(format!("web-{number:07}-out.log")),
            Layout::Pods => self.pod_directory(number).join("app/0.log"),
        }
    }

    fn next_lines(&mut self, count: u64) -> Result<Vec<u8>> {
        let workload = match self.layout {
            Layout::Flat => Workload::App,
            Layout::Pods => Workload::Cri,
        };
        let seqs = self.lines_written()..self.lines_written() + count;
        let mut text = Vec::new();
        for seq in seqs.clone() {
            workload.write_record(&mut text, &mut self.random, seq)?;
        }
        self.written_at.resize(seqs.end as usize, Instant::now());
        Ok(text)
    }
}

/// Writes one file of JSON lines and gives its path. It is synced for the same reason as `Logs` are.
pub(super) fn write_backlog(scratch: &Path, lines: u64) -> Result<PathBuf> {
    let path = scratch.join("backlog.log");
    let file = File::create(&path)?;
    Workload::App.write(&file, lines, SEED)?;
    file.sync_all()?;
    Ok(path)
}

/// Calls `step` with each number below `steps`, at an even pace. Each step is due at a time that is counted from the
/// start, so a late one does not lower the rate.
pub(super) fn paced(steps: u64, per_second: u64, mut step: impl FnMut(u64) -> Result<()>) -> Result<()> {
    let started = Instant::now();
    for number in 0..steps {
        step(number)?;
        let next_due = Duration::from_secs_f64((number + 1) as f64 / per_second as f64);
        std::thread::sleep(next_due.saturating_sub(started.elapsed()));
    }
    Ok(())
}

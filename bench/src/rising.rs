//! Pods that write at a rising rate, into files that are rotated as the kubelet does it.

use crate::receiver::Counter;
use anyhow::{Context, Result, bail};
use memchr::memmem;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

pub(crate) const PODS: usize = 100;
const FIRST_RATE: f64 = 100_000.0;
const GROWTH: f64 = 1.15;
const STEP: Duration = Duration::from_secs(2);
/// Each pod writes once in this time.
const TICK: Duration = Duration::from_millis(20);
/// A rate is held if the agent is at most this far behind at the end of its step.
const LONGEST_LAG: Duration = Duration::from_millis(300);
/// These are the kubelet's defaults. It also compresses the older files, which would take the receiver's core here.
const LARGEST_FILE: u64 = 10 << 20;
const ROTATED_FILES: usize = 4;

struct PodLog {
    path: PathBuf,
    file: File,
    size: u64,
    rotated: VecDeque<PathBuf>,
}

impl PodLog {
    fn write(&mut self, lines: &[u8]) -> Result<()> {
        self.file.write_all(lines)?;
        self.size += lines.len() as u64;
        if self.size >= LARGEST_FILE {
            let rotated = self.path.with_added_extension(jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string());
            fs::rename(&self.path, &rotated)?;
            (self.file, self.size) = (File::create_new(&self.path)?, 0);
            self.rotated.push_back(rotated);
            self.rotated.drain(..self.rotated.len().saturating_sub(ROTATED_FILES)).try_for_each(fs::remove_file)?;
        }
        Ok(())
    }
}

pub(crate) fn path_of_pod(root: &Path, number: usize) -> PathBuf {
    root.join(format!("pods/shop_web-{number}_{number:08x}-5c1e-4d2a-9b7f-3e8a61c0d4f2/app/0.log"))
}

/// The parts of a line before and after the digits of its `seq`.
fn around_seq(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (before, rest) = line.split_at(memmem::find(line, br#""seq":"#)? + 6);
    Some((before, &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..]))
}

/// Each pod's file has one line already. Gives the highest rate that was held, and how many lines were written in all.
pub(crate) fn run(root: &Path, files: Vec<File>, samples: &[Vec<u8>], counter: &Counter) -> Result<(f64, u64)> {
    let pod = |(number, file)| PodLog { path: path_of_pod(root, number), file, size: 0, rotated: VecDeque::new() };
    let mut pods: Vec<_> = files.into_iter().enumerate().map(pod).collect();
    let samples =
        samples.iter().map(|line| around_seq(line)).collect::<Option<Vec<_>>>().context("a line has no seq")?;
    let (mut written, mut held, mut rate, mut text) = (PODS as u64, 0.0, FIRST_RATE, Vec::new());
    loop {
        let (started, per_write) = (Instant::now(), (rate * TICK.as_secs_f64() / PODS as f64) as u64);
        for tick in 1..=STEP.div_duration_f64(TICK) as u32 {
            for pod in &mut pods {
                text.clear();
                for seq in written..written + per_write {
                    let (before, after) = samples[seq as usize % samples.len()];
                    [before, itoa::Buffer::new().format(seq).as_bytes(), after]
                        .iter()
                        .for_each(|part| text.extend(*part));
                }
                written += per_write;
                pod.write(&text)?;
            }
            sleep((TICK * tick).saturating_sub(started.elapsed()));
        }
        let reached = (per_write * PODS as u64) as f64 / TICK.as_secs_f64();
        if started.elapsed() > STEP + LONGEST_LAG {
            bail!("it held {held} lines a second, and this machine can't write {reached}");
        }
        if (written - counter.tally().distinct) as f64 > reached * LONGEST_LAG.as_secs_f64() {
            return Ok((held, written));
        }
        (held, rate) = (reached, rate * GROWTH);
    }
}

//! Pods that come and go quickly. None of their lines may be lost, and lograil should keep nothing of them afterwards.

use super::agent::Agent;
use super::delivery::{Delivery, latencies, timing_counter};
use super::figures::{figure, grouped, mebibytes, milliseconds, percentile, print_table};
use super::logs::{Layout, Logs, paced};
use anyhow::{Result, anyhow, ensure};
use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LINES_PER_POD: u64 = 3;
const POD_LIFETIME: Duration = Duration::from_secs(2);
const START_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Churn {
    pub(crate) pods_per_second: u64,
    /// How long the churn lasts. The pause after it, and then the measuring of idle CPU, each last as long again.
    pub(crate) seconds: u64,
}

impl Churn {
    pub(super) fn run(&self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let mut logs = Logs::new(scratch.path(), Layout::Pods)?;
        let counter = timing_counter();
        let server = counter.listen(0)?;
        // Pod 0 stays throughout. Its one line shows when lograil is ready.
        logs.create(0, 1)?;
        let agent = Agent::start(scratch.path(), &logs.glob(), &["--to", &format!("otlp=http://{}", server.address)])?;
        ensure!(counter.wait_for(1, START_PATIENCE), "the first pod's line did not arrive{}", agent.last_messages());

        let pods = self.pods_per_second * self.seconds;
        let mut living = LivingPods::default();
        let churning = agent.usage_during(|| {
            paced(pods, self.pods_per_second, |number| {
                living.create(&mut logs, 1 + number)?;
                living.remove_expired()
            })
        })?;
        living.remove_all_as_they_expire()?;

        let period = Duration::from_secs(self.seconds);
        sleep(period);
        let after = format!("{} s after", self.seconds);
        let left_behind = [
            figure(format!("{after}: resident MiB"), mebibytes(agent.resident_kib()?)),
            figure(format!("{after}: open descriptors"), grouped(agent.open_descriptors()? as u64)),
            figure(format!("{after}: inotify watches"), grouped(agent.inotify_watches()? as u64)),
            figure(format!("{after}: idle CPU"), format!("{:.3}%", agent.usage_when_idle(period)?.cpu_percent())),
        ];
        let peak_kib = agent.peak_kib()?;
        let last_messages = agent.last_messages();
        // An unclean exit fails the scenario only after the table, whose count of lost lines may explain it.
        let stopped = agent.stop();

        let delivery = Delivery::of(&counter, logs.lines_written());
        let latencies = latencies(&counter, logs.written_at(), 1..logs.lines_written());
        let latency = |percent| percentile(&latencies, percent).map_or("None arrived".to_owned(), milliseconds);
        let rate_reached = pods as f64 / churning.wall.as_secs_f64();
        let mut figures = vec![
            figure("Pods a second that the writer reached", grouped(rate_reached.round() as u64)),
            figure("Lines lost", grouped(delivery.lost)),
            figure("Lines repeated", grouped(delivery.repeated)),
            figure("Write to receiver: median, ms", latency(50)),
            figure("Write to receiver: p99, ms", latency(99)),
            figure("CPU", format!("{:.1}%", churning.cpu_percent())),
            figure("Peak MiB", mebibytes(peak_kib)),
        ];
        figures.extend(left_behind);
        let caption = format!(
            "`churn`: {} pods in {} s, each with {LINES_PER_POD} lines and removed after {} s.",
            grouped(pods),
            self.seconds,
            POD_LIFETIME.as_secs()
        );
        print_table(&caption, &[(format!("{} pods a second", grouped(self.pods_per_second)), figures)]);
        stopped?;
        delivery.check().map_err(|error| anyhow!("{error}{last_messages}"))
    }
}

/// Each pod's directory and when it is to be removed, oldest first. The time is counted from the pod's real creation,
/// so a writer that falls behind does not cut its life short.
#[derive(Default)]
struct LivingPods(VecDeque<(PathBuf, Instant)>);

impl LivingPods {
    fn create(&mut self, logs: &mut Logs, number: u64) -> Result<()> {
        logs.create(number, LINES_PER_POD)?;
        self.0.push_back((logs.pod_directory(number), Instant::now() + POD_LIFETIME));
        Ok(())
    }

    fn remove_expired(&mut self) -> Result<()> {
        let now = Instant::now();
        let expired = self.0.partition_point(|(_, expiry)| *expiry <= now);
        Ok(self.0.drain(..expired).try_for_each(|(directory, _)| fs::remove_dir_all(directory))?)
    }

    fn remove_all_as_they_expire(self) -> Result<()> {
        for (directory, expiry) in self.0 {
            sleep(expiry.saturating_duration_since(Instant::now()));
            fs::remove_dir_all(directory)?;
        }
        Ok(())
    }
}

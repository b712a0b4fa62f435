//! A progress bar on stderr, for a long run whose output goes elsewhere.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use lograil_engine::{Handle, Pipeline};
use rustix::fs::FileType;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

const SHOW_AFTER: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

pub(crate) struct ProgressDisplay {
    bar: ProgressBar,
    /// Dropping the sender ends the thread.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl ProgressDisplay {
    pub(crate) fn start(engine: Handle, pipelines: &[Pipeline]) -> Self {
        let follow = pipelines.iter().any(|pipeline| pipeline.follow);
        let bar = ProgressBar::hidden();
        let is_wanted = !follow && !io::stdout().is_terminal() && !is_piped() && io::stderr().is_terminal();
        let ticker = is_wanted.then(|| {
            let ((running, ended), bar) = (mpsc::channel(), bar.clone());
            let keeps_running = move |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            let thread = std::thread::spawn(move || {
                if !keeps_running(SHOW_AFTER) {
                    return;
                }
                show(&bar, engine.progress().bytes_at_start);
                while keeps_running(REFRESH) {
                    bar.set_position(engine.progress().bytes_read);
                }
                bar.finish_and_clear();
            });
            (running, thread)
        });
        Self { bar, ticker }
    }

    /// Says messages with the bar taken off the screen.
    pub(crate) fn speaker(&self) -> impl Fn(&str) + Send + Sync + use<> {
        let bar = self.bar.clone();
        move |message| bar.suspend(|| crate::messages::say(message))
    }
}

/// What reads a pipe may be a pager, or may print, on the very terminal that the bar would be drawn on.
fn is_piped() -> bool {
    let kind = rustix::fs::fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

fn show(bar: &ProgressBar, total: Option<u64>) {
    let template = match total {
        Some(_) => "{wide_bar} {percent:>3}% of {total_bytes}, {bytes_per_sec}, {eta} left",
        None => "{spinner} {bytes} read, {bytes_per_sec}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    total.into_iter().for_each(|total| bar.set_length(total));
    bar.set_draw_target(ProgressDrawTarget::stderr());
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.ticker.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

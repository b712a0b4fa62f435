//! Everything that goes to stderr.

use crate::nearest::nearest;
use lograil_engine::{Notice, Report};
use rustix::event::{PollFd, PollFlags, Timespec};
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

/// POSIX's least `PIPE_BUF`. A pipe that has room takes a write of this size without waiting.
const PIECE_BYTES: usize = 512;
const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// How many polls all messages together may wait for stderr during a stop.
const POLLS_IN_A_STOP: u32 = 10;

static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static POLLS_LEFT: AtomicU32 = AtomicU32::new(POLLS_IN_A_STOP);

/// From now on, a stderr that nobody reads costs messages, and can't keep the process alive.
pub(crate) fn hurry() {
    IS_STOPPING.store(true, Relaxed);
}

/// A message may have several lines, as a regex error does.
pub(crate) fn say(message: &str) {
    let lines: Vec<String> = message.split('\n').map(harmless).collect();
    let (text, mut stderr) = (format!("lograil: {}\n", lines.join("\n")), io::stderr().lock());
    for piece in text.as_bytes().chunks(PIECE_BYTES) {
        // With stderr closed there is nobody to tell.
        if !wait_for_room(&stderr) || stderr.write_all(piece).is_err() {
            return;
        }
    }
}

/// Tells whether a write would now go through, or fail, without waiting.
fn wait_for_room(stderr: &io::StderrLock<'_>) -> bool {
    loop {
        let may_wait = POLLS_LEFT.load(Relaxed) > 0;
        let timeout = if may_wait { POLL } else { Timespec::default() };
        match rustix::event::poll(&mut [PollFd::new(stderr, PollFlags::OUT)], Some(&timeout)) {
            Ok(0) if !may_wait => return false,
            // Only the thread that holds stderr's lock changes the count.
            Ok(0) => _ = POLLS_LEFT.fetch_sub(IS_STOPPING.load(Relaxed).into(), Relaxed),
            Err(rustix::io::Errno::INTR) => {}
            _ => return true,
        }
    }
}

/// File names and server replies must not steer the terminal or forge a line.
fn harmless(text: &str) -> String {
    let steers = |character: char| {
        character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .map(|character| if steers(character) { character.escape_default().to_string() } else { character.into() })
        .collect()
}

pub(crate) fn notice(notice: &Notice) -> String {
    let hint = match notice {
        Notice::NoCheckpoints => "; add --state-dir DIR to resume instead",
        Notice::NoTimes { .. } => {
            " (--time-field names the key of their times, and --time-format describes how they are written)"
        }
        Notice::OnlyLastLines => " (-N searches whole files, and --from-start then follows them)",
        Notice::RotatedNotRead { .. } => " (name it too, as with app.log*)",
        Notice::AmbiguousDates { .. } => " (--time-format says which, as in '%d/%m/%Y %H:%M:%S')",
        Notice::InvalidUtf8 { .. } => " (--encoding names another, such as windows-1252)",
        Notice::AmbiguousZone { .. } => " (--tz names the log's zone)",
        Notice::Rejected { kept_in: Some(_), .. } => " (--replay-rejected sends them again)",
        Notice::Binary { .. } => {
            " (if it is UTF-16, say --encoding utf-16le; to read it as it is, give it as standard input)"
        }
        Notice::RejectedOverflow { .. } => " (--max-rejected raises the cap)",
        Notice::ManyRoutes { .. } => " (raise --max-routes)",
        Notice::ManyLabelValues { .. } => " (use --loki-metadata for it, or raise --max-label-values)",
        Notice::Listening { listener, address, .. } if !listener.ends_with(&format!("/{address}")) => {
            &format!(" at {address}")
        }
        Notice::Dropped { .. } => " (--socket-buffer makes room for longer bursts)",
        Notice::SmallSocketBuffer { .. } => " (the sysctl net.core.rmem_max raises that)",
        Notice::Crowded { .. } => " (--max-connections and ulimit -n raise the limit)",
        Notice::ReloadWaits { .. } => " (--drain-timeout bounds the wait)",
        Notice::Late { .. } => " (--lateness waits longer, and --no-follow gives one row)",
        Notice::NoLevels => " (--level-field names its key)",
        Notice::UnknownName { name, keys, .. } => &match nearest(name, keys.iter().map(String::as_str)) {
            Some(near) => format!("; did you mean {near}?"),
            None => "; if it is meant as text, put it in single quotes".to_owned(),
        },
        _ => "",
    };
    harmless(&format!("{notice}{hint}"))
}

pub(crate) fn stats(report: &Report, elapsed: Duration) {
    let has_several = report.outputs.iter().any(|output| output.pipeline != report.outputs[0].pipeline);
    let list =
        |counts: &[(&str, u64)]| counts.iter().map(|(name, count)| format!(" {name}={count}")).collect::<String>();
    for output in &report.outputs {
        let counts = [
            ("read", output.read),
            ("made", output.made),
            ("filtered", output.filtered),
            ("aggregated", output.aggregated),
            ("late", output.late),
            ("delivered", output.delivered),
            ("rejected", output.rejected),
            ("undelivered", output.undelivered),
            ("lost", output.lost),
            ("reshaped", output.reshaped),
            ("truncated", output.truncated),
            ("invalid_utf8", output.repaired),
            ("malformed", output.malformed),
            ("retries", output.retries),
            ("bytes_read", output.bytes_read),
            ("bytes_lost", output.bytes_lost),
            ("rate_limited", output.rate_limited),
        ];
        let pipeline = if has_several { format!("{}/", output.pipeline) } else { String::new() };
        say(&format!("{pipeline}{}:{} seconds={:.3}", output.name, list(&counts), elapsed.as_secs_f64()));
    }
    for listener in &report.listeners {
        let counts = [("received", listener.records), ("dropped", listener.dropped), ("refused", listener.refused)];
        say(&format!(
            "{}:{} bytes_spooled={} bytes_lost={}",
            listener.name,
            list(&counts),
            listener.bytes_spooled,
            listener.bytes_lost
        ));
    }
}

//! Everything that goes to stderr.

use crate::flags::FLAGS;
use crate::values;
use lograil_engine::{Error, Notice, Report};
use std::io::{self, Write};
use std::time::Duration;

/// A message may have several lines, as a regex error does.
pub(crate) fn say(message: &str) {
    let lines: Vec<String> = message.split('\n').map(harmless).collect();
    // With stderr closed there is nobody to tell.
    let _ = io::stderr().write_all(format!("lograil: {}\n", lines.join("\n")).as_bytes());
}

/// File names and server replies must not steer the terminal or forge a line.
fn harmless(text: &str) -> String {
    text.chars()
        .map(|character| if character.is_control() { character.escape_default().to_string() } else { character.into() })
        .collect()
}

pub(crate) fn notice(notice: &Notice) {
    let hint = match notice {
        Notice::NoCheckpoints => "; add --state-dir DIR to resume instead",
        Notice::NoTimes { .. } => " (--time-format can describe their times)",
        Notice::RejectedOverflow { .. } => " (--max-rejected raises the cap)",
        Notice::ManyLabelValues { .. } => " (use --loki-metadata for it, or raise --max-label-values)",
        Notice::Late { .. } => " (--lateness waits longer, and --no-follow takes them all)",
        Notice::UnknownName { name, keys, .. } => &match values::nearest(name, keys.iter().map(String::as_str)) {
            Some(near) => format!("; did you mean {near}?"),
            None => "; if it is meant as text, put it in single quotes".to_owned(),
        },
        _ => "",
    };
    say(&harmless(&format!("{notice}{hint}")));
}

pub(crate) fn error(error: &Error) {
    let (setting, reason) = match error {
        Error::Invalid { setting, reason } => (setting, reason),
        Error::QueryMemory { .. } => return say(&format!("{error}; --query-memory raises that")),
        _ => return say(&error.to_string()),
    };
    match FLAGS.iter().find(|flag| flag.setting == *setting) {
        Some(flag) => say(&format!("--{}: {reason}", flag.long)),
        None if *setting == "simd" => say(&format!("LOGRAIL_SIMD: {reason}")),
        None => say(reason),
    }
}

pub(crate) fn stats(report: &Report, elapsed: Duration) {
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
            ("truncated", output.truncated),
            ("invalid_utf8", output.repaired),
            ("malformed", output.malformed),
            ("retries", output.retries),
            ("bytes_read", output.bytes_read),
            ("bytes_lost", output.bytes_lost),
        ];
        let counts = counts.map(|(name, count)| format!("{name}={count}")).join(" ");
        say(&format!("{}: {counts} seconds={:.3}", output.name, elapsed.as_secs_f64()));
    }
}

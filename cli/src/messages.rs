//! Everything that goes to stderr.

use crate::values;
use lograil_engine::{Notice, Report};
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
        Notice::NoTimes { .. } => " (--time-format can describe their times)",
        Notice::RejectedOverflow { .. } => " (--max-rejected raises the cap)",
        Notice::ManyLabelValues { .. } => " (use --loki-metadata for it, or raise --max-label-values)",
        Notice::Listening { listener, address, .. } if !listener.ends_with(&format!("/{address}")) => {
            &format!(" at {address}")
        }
        Notice::Dropped { .. } => " (--socket-buffer makes room for longer bursts)",
        Notice::SmallSocketBuffer { .. } => " (the sysctl net.core.rmem_max raises that)",
        Notice::Crowded { .. } => " (--max-connections raises the limit)",
        Notice::Late { .. } => " (--lateness waits longer, and --no-follow takes them all)",
        Notice::UnknownName { name, keys, .. } => &match values::nearest(name, keys.iter().map(String::as_str)) {
            Some(near) => format!("; did you mean {near}?"),
            None => "; if it is meant as text, put it in single quotes".to_owned(),
        },
        _ => "",
    };
    harmless(&format!("{notice}{hint}"))
}

pub(crate) fn stats(report: &Report, elapsed: Duration) {
    let has_several = report.outputs.iter().any(|output| output.pipeline != report.outputs[0].pipeline);
    let spell =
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
            ("truncated", output.truncated),
            ("invalid_utf8", output.repaired),
            ("malformed", output.malformed),
            ("retries", output.retries),
            ("bytes_read", output.bytes_read),
            ("bytes_lost", output.bytes_lost),
        ];
        let pipeline = if has_several { format!("{}/", output.pipeline) } else { String::new() };
        say(&format!("{pipeline}{}:{} seconds={:.3}", output.name, spell(&counts), elapsed.as_secs_f64()));
    }
    for listener in &report.listeners {
        let counts = [("received", listener.records), ("dropped", listener.dropped), ("refused", listener.refused)];
        say(&format!("{}:{} bytes_spooled={}", listener.name, spell(&counts), listener.bytes_spooled));
    }
}

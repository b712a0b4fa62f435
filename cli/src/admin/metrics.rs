//! Prometheus's text format. No series is per file or client, so their number does not grow with the logs.

use super::state::StatusSnapshot;
use lograil_engine::{ListenerReport, OutputReport, StageReport};
use std::time::Duration;

/// A name, its help, and how to read it. Names that end in `_total` are counters.
pub(super) type Figure<T> = (&'static str, &'static str, fn(&T) -> u64);

pub(super) const OF_OUTPUTS: &[Figure<OutputReport>] = &[
    ("records_read_total", "Records that were read for the output.", |output| output.read),
    ("records_made_total", "Rows that a query made.", |output| output.made),
    ("records_filtered_total", "Records that a filter dropped.", |output| output.filtered),
    ("records_rate_limited_total", "Filtered records that the rate limit dropped.", |output| output.rate_limited),
    ("records_aggregated_total", "Rows that went into an aggregate.", |output| output.aggregated),
    ("records_late_total", "Rows whose window had closed.", |output| output.late),
    ("records_delivered_total", "Records that the output acknowledged.", |output| output.delivered),
    ("records_rejected_total", "Records that the output refused for good.", |output| output.rejected),
    ("records_lost_total", "Records damaged in a spool, or evicted from the rejected ones.", |output| output.lost),
    ("records_reshaped_total", "Records that a mapping refused, and that went as text.", |output| output.reshaped),
    ("records_truncated_total", "Records that were cut at the size limit.", |output| output.truncated),
    ("records_repaired_total", "Records in which invalid UTF-8 was replaced.", |output| output.repaired),
    ("bytes_read_total", "Bytes that were read for the output.", |output| output.bytes_read),
    ("bytes_delivered_total", "Bytes of answered requests and finished writes, as sent.", |output| output.bytes_sent),
    ("bytes_lost_total", "Bytes that vanished or were damaged before they were read.", |output| output.bytes_lost),
    ("retries_total", "Requests that were sent again.", |output| output.retries),
    ("lag_bytes", "Bytes of files and spools that the output has yet to take.", |output| output.bytes_behind),
    ("output_failing", "1 while the output's requests fail.", |output| output.failing.into()),
];

pub(super) const OF_LISTENERS: &[Figure<ListenerReport>] = &[
    ("records_total", "Records that the listener received.", |listener| listener.records),
    ("bytes_total", "Bytes that the listener received.", |listener| listener.bytes_received),
    ("dropped_total", "Datagrams that the kernel had no room for.", |listener| listener.dropped),
    ("lost_bytes_total", "Spooled bytes that were deleted while an output that is gone lacked them.", |listener| {
        listener.bytes_lost
    }),
    ("refused_total", "Refused requests and failed TLS sessions.", |listener| listener.refused),
    ("connections", "Open connections.", |listener| listener.connections),
    ("spool_bytes", "What the listener's spool holds.", |listener| listener.bytes_spooled),
    ("full", "1 while senders wait for room in the spool.", |listener| listener.full.into()),
];

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect::<Vec<_>>().join(",")
}

fn header(name: &str, help: &str, kind: &str) -> String {
    format!("# HELP lograil_{name} {help}\n# TYPE lograil_{name} {kind}\n")
}

fn family<N: ToString>(name: &str, help: &str, samples: impl IntoIterator<Item = (String, N)>) -> String {
    let samples = samples.into_iter().map(|(labels, value)| match labels.is_empty() {
        true => format!("lograil_{name} {}\n", value.to_string()),
        false => format!("lograil_{name}{{{labels}}} {}\n", value.to_string()),
    });
    header(name, help, if name.ends_with("_total") { "counter" } else { "gauge" }) + &samples.collect::<String>()
}

pub(super) fn text(StatusSnapshot { report, uptime, reloads }: &StatusSnapshot) -> String {
    let of_output = |output: &OutputReport| labels(&[("pipeline", &output.pipeline), ("output", &output.name)]);
    let of_listener =
        |listener: &ListenerReport| labels(&[("pipeline", &listener.pipeline), ("listener", &listener.name)]);
    let of_stage = |stage: &StageReport| match &stage.owner {
        None => labels(&[("stage", stage.stage)]),
        Some((pipeline, owner)) => labels(&[("stage", stage.stage), ("pipeline", pipeline), ("owner", owner)]),
    };
    let mut text = family("build_info", "The version.", [(labels(&[("version", env!("CARGO_PKG_VERSION"))]), 1)]);
    text += &family("uptime_seconds", "The time since the start.", [(String::new(), uptime.as_secs_f64())]);
    let outcomes = [("succeeded", reloads.succeeded), ("failed", reloads.failed)];
    text += &family(
        "reloads_total",
        "Reloads of the config.",
        outcomes.map(|(outcome, count)| (labels(&[("outcome", outcome)]), count)),
    );

    let states = [("readable", report.readable_files), ("unreadable", report.unreadable_files)];
    text +=
        &family("files", "Files that are followed.", states.map(|(state, count)| (labels(&[("state", state)]), count)));
    for (name, help, read) in OF_OUTPUTS {
        text += &family(name, help, report.outputs.iter().map(|output| (of_output(output), read(output))));
    }
    for (name, help, read) in OF_LISTENERS.iter().filter(|_| !report.listeners.is_empty()) {
        let samples = report.listeners.iter().map(|listener| (of_listener(listener), read(listener)));
        text += &family(&format!("listener_{name}"), help, samples);
    }
    let stages = || report.stages.iter();
    text += &family("stage_threads", "The stage's threads.", stages().map(|stage| (of_stage(stage), stage.threads)));
    let busy = stages().map(|stage| (of_stage(stage), stage.busy.as_secs_f64()));
    text += &family("stage_busy_seconds_total", "Time at work, summed over the stage's threads.", busy);

    text += &header("delivery_latency_seconds", "From the reading of a record to its acknowledgement.", "histogram");
    for output in &report.outputs {
        let mut sample = |part: &str, bound: &str, value: String| {
            text += &format!("lograil_delivery_latency_seconds_{part}{{{}{bound}}} {value}\n", of_output(output));
        };
        for &(bound, count) in &output.latencies {
            let bound = if bound == Duration::MAX { "+Inf".to_owned() } else { bound.as_secs_f64().to_string() };
            sample("bucket", &format!(",le=\"{bound}\""), count.to_string());
        }
        sample("sum", "", output.total_latency.as_secs_f64().to_string());
        sample("count", "", output.latencies.last().map_or(0, |&(_, count)| count).to_string());
    }
    text
}

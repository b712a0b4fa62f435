//! `/status`, which the page draws too.

use super::metrics::{Figure, OF_LISTENERS, OF_OUTPUTS};
use super::state::StatusSnapshot;
use serde_json::{Map, Value, json};

/// Adds the figures that the metrics have, under the same names.
fn with_figures<T>(mut object: Value, figures: &[Figure<T>], subject: &T) -> Value {
    figures.iter().for_each(|(name, _, read)| object[name.trim_end_matches("_total")] = read(subject).into());
    object
}

pub(super) fn json(snapshot: &StatusSnapshot) -> Value {
    let StatusSnapshot { report, uptime, reloads } = snapshot;
    let outputs = report.outputs.iter().map(|output| {
        let object = json!({"pipeline": output.pipeline, "name": output.name, "last_error": output.last_error});
        with_figures(object, OF_OUTPUTS, output)
    });
    let listeners = report.listeners.iter().map(|listener| {
        let address = listener.address.map(|address| address.to_string());
        let object = json!({"pipeline": listener.pipeline, "name": listener.name, "address": address, "last_error": listener.last_error});
        with_figures(object, OF_LISTENERS, listener)
    });
    let files = report.files.iter().map(|file| {
        json!({
            "pipeline": file.pipeline,
            "path": file.path.to_string_lossy(),
            "size": file.size,
            "positions": file.positions.iter().map(|(output, position)| (output.clone(), json!(position))).collect::<Map<_, _>>(),
            "last_error": file.last_error,
        })
    });
    let stages = report.stages.iter().map(|stage| {
        let (pipeline, owner) = stage.owner.clone().unzip();
        json!({"stage": stage.stage, "pipeline": pipeline, "owner": owner, "threads": stage.threads, "busy_seconds": stage.busy.as_secs_f64()})
    });
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_seconds": uptime.as_secs_f64(),
        "ready": snapshot.unreadiness().is_none(),
        "reloads": {"succeeded": reloads.succeeded, "failed": reloads.failed, "last_error": reloads.error},
        "outputs": outputs.collect::<Value>(),
        "listeners": listeners.collect::<Value>(),
        "stages": stages.collect::<Value>(),
        "files": files.collect::<Value>(),
    })
}

//! The steady state allocates for each chunk and request, and never for each record.

use lograil_bench::http::Server;
use lograil_bench::workload::Workload::{self, *};
use lograil_engine::{Engine, Input, Layout, Output, Pipeline, Settings, Sink, Target};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<std::alloc::System> = &INSTRUMENTED_SYSTEM;

const PATIENCE: Duration = Duration::from_secs(60);
const LINES: u64 = 10_000;

fn allocations(mut pipeline: Pipeline, workload: Workload, lines: u64) -> usize {
    let log = tempfile::NamedTempFile::new().unwrap();
    workload.write(&log, lines, 1).unwrap();
    (pipeline.inputs, pipeline.follow) = (vec![Input::Path(log.path().into())], false);
    let mut settings = Settings::default();
    settings.threads = Some(1);
    let region = Region::new(ALLOCATOR);
    let (engine, started) = (Engine::start(&[pipeline], &settings).unwrap(), Instant::now());
    while !engine.is_finished() {
        assert!(started.elapsed() < PATIENCE, "the run does not end");
        std::thread::sleep(Duration::from_millis(1));
    }
    let report = engine.wait(drop).unwrap();
    assert!(report.outputs[0].read == lines && report.outputs[0].delivered > 0);
    region.change().allocations + region.change().reallocations
}

#[test]
fn more_records_take_no_more_allocations_than_their_chunks_do() {
    let server = Server::start(0, |_| 200.into()).unwrap();
    let to = |target, layout, sql: &str| {
        let (mut pipeline, mut output) = (Pipeline::default(), Output::new(target));
        output.layout = layout;
        (pipeline.outputs, pipeline.sql) = (vec![output], (!sql.is_empty()).then(|| sql.to_owned()));
        pipeline
    };
    let (url, sink) = (format!("http://{}", server.address), || Target::Custom(Sink::new("nowhere", |_| Ok(()))));
    for (name, workload, pipeline) in [
        ("otlp", App, to(Target::Otlp(url.clone()), None, "")),
        ("cri", Cri, to(Target::Otlp(url.clone()), None, "")),
        ("escapes", Escapes, to(Target::Otlp(url.clone()), None, "")),
        ("new keys", NewKeys, to(Target::Loki(url), None, "")),
        ("syslog", Syslog, to(sink(), None, "")),
        ("pretty", App, to(sink(), Some(Layout::Pretty), "")),
        ("where", App, to(sink(), None, "SELECT path, status + 1 FROM logs WHERE status >= 200")),
        ("aggregate", App, to(sink(), None, "SELECT service, avg(duration_ms) FROM logs GROUP BY 1")),
    ] {
        // A first run pays for what a process does once.
        allocations(pipeline.clone(), workload, 100);
        let shorter = allocations(pipeline.clone(), workload, LINES);
        let more = allocations(pipeline, workload, 3 * LINES).saturating_sub(shorter);
        // A chunk has over a thousand records, and its request takes about a hundred allocations on both ends.
        assert!(more < 2 * LINES as usize / 4, "{name}: {more} allocations for {} records", 2 * LINES);
    }
}

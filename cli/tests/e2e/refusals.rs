//! Which replies hold an output, which give a record up, and the way back for records that were given up.

use crate::support::receiver::{Received, Receiver};
use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, json_lines, numbered, piped};
use lograil_bench::http::Reply;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

fn is_bad(record: &Received) -> bool {
    record.body().as_str().is_some_and(|text| text.starts_with("bad"))
}

#[test]
fn a_reply_about_the_endpoint_holds_the_output_and_shows_why() {
    for status in [301, 308, 400, 404, 405, 407, 409, 413, 415, 422, 500, 501] {
        let (scratch, receiver) = (Scratch::new(), Receiver::new());
        scratch.write("a.log", numbered(0..3000));
        let running = scratch.start(&format!("lograil a.log --admin 0 --stats {}", receiver.answer(status).flag()));
        running.reports("/outputs/0/output_failing", 1);
        assert!(running.status()["outputs"][0]["last_error"].as_str().unwrap().contains(&status.to_string()));
        receiver.wait_for_requests(3);
        receiver.answer(200).gets(0..3000);
        running.says("is working again");
        assert_eq!(running.stop().stat("rejected"), 0, "{status}");
    }
}

#[test]
fn a_server_that_begins_to_refuse_everything_is_held_too() {
    // It takes an empty request, as one does that has a new rule for what a record must have.
    let refuses = Arc::new(AtomicBool::new(false));
    let (scratch, shared) = (Scratch::new(), refuses.clone());
    let receiver = Receiver::refusing(move |_| shared.load(Relaxed));
    scratch.write("a.log", numbered(0..100));
    let running = scratch.start(&format!("lograil a.log --stats {}", receiver.flag()));
    receiver.gets(0..100);
    refuses.store(true, Relaxed);
    scratch.append("a.log", numbered(100..50_000));
    running.says("HTTP 400");
    receiver.wait_for_requests(100);
    refuses.store(false, Relaxed);
    receiver.gets(0..50_000);
    assert_eq!(running.stop().stat("rejected"), 0);
}

#[test]
fn a_success_with_a_body_of_another_protocol_acknowledges_nothing() {
    for (kind, body, is_taken) in [
        ("otlp", "<!doctype html><title>Sign in</title>", false),
        ("otlp", "OK", false),
        ("otlp", "hi", false),
        ("otlp", r#"{"status":"login"}"#, false),
        ("otlp", r#"{"partialSuccess":{}}"#, true),
        ("loki", "Welcome to nginx", false),
        ("http", "\n<HTML><body>Sign in", false),
        ("http", r#"{"ok":true}"#, true),
    ] {
        let server = Recorder::<()>::new(move |_, _| reply(200, body));
        let ended = piped("one\n", &format!("lograil --stats --retry-for 1ms --to {kind}={}", server.url()));
        assert_eq!(
            (ended.stat("delivered"), ended.stderr.contains("but the body is not")),
            (is_taken.into(), !is_taken)
        );
    }
}

#[test]
fn only_the_records_at_fault_are_rejected() {
    let spread: String = (0..20).map(|run| numbered(500 * run..500 * run + 500) + "bad\n").collect();
    // The run of bad records is longer than a request, so no request has a good one beside them.
    let leading = format!("bad {}\n", "x".repeat(1000)).repeat(600) + &numbered(0..10_000);
    for (text, bad) in [(spread, 20), (leading, 600)] {
        let (scratch, receiver) = (Scratch::new(), Receiver::refusing(is_bad));
        scratch.write("a.log", text);
        let ended = scratch.run(&format!("lograil --no-follow a.log --state-dir state --stats {}", receiver.flag()));
        receiver.gets(0..10_000);
        let kept = scratch.read("state/rejected.jsonl").matches(r#""message":"bad"#).count();
        assert_eq!((ended.status, ended.stat("rejected"), kept as u64), (Some(74), bad, bad));
    }
}

#[test]
fn bad_records_are_rejected_although_no_good_one_follows() {
    let (scratch, receiver) = (Scratch::new(), Receiver::refusing(is_bad));
    scratch.write("a.log", numbered(0..1));
    let running = scratch.start(&format!("lograil a.log --admin 0 {}", receiver.flag()));
    receiver.gets(0..1);
    scratch.append("a.log", "bad\n");
    running.reports("/outputs/0/records_rejected", 1);
    receiver.gets(0..1);
    // These are too many to judge by an empty request, so the good record goes once more.
    scratch.append("a.log", "bad\n".repeat(100));
    running.reports("/outputs/0/records_rejected", 101);
    assert_eq!(receiver.numbers(), [0, 0]);
}

#[test]
fn requests_shrink_on_any_reply_that_names_a_size_and_on_repeated_429s() {
    for (status, message) in [
        (500, "rpc error: grpc: received message larger than max (300000 vs. 50000)"),
        (502, "upstream: request body exceeds the size limit"),
        (429, ""),
    ] {
        let receiver = Receiver::judging(move |request, _| match request.body.len() {
            ..50_000 => 200.into(),
            _ => Reply { status, headers: Vec::new(), body: message.into() },
        });
        piped(numbered(0..20_000), &format!("lograil {}", receiver.flag())).success();
        receiver.gets(0..20_000);
    }
}

#[test]
fn a_replay_sends_records_as_they_first_went_and_removes_those_that_arrive() {
    let (scratch, refused) = (Scratch::new(), Arc::new(Mutex::new(Vec::new())));
    let (still_bad, shared) = (Arc::new(Mutex::new("bad")), refused.clone());
    let prefix = still_bad.clone();
    let receiver = Receiver::judging(move |_, records| {
        let is_bad = |record: &Received| record.body().as_str().unwrap().starts_with(*prefix.lock().unwrap());
        shared.lock().unwrap().extend(records.iter().filter(|_| records.len() == 1).cloned());
        if records.iter().any(is_bad) { 400 } else { 200 }.into()
    });
    let rich =
        r#"{"ts":1767225600.5,"level":"W","msg":"bad one","n":[1,2.5],"span_id":"00000000000000ab","timestamp":0}"#;
    scratch.write("a.log", format!("good\n{rich}\nbad two\n"));
    let line = format!("lograil --no-follow a.log --state-dir state {}", receiver.flag());
    scratch.run(&format!("{line} --resource service.name=shop")).ends_with(74, "--replay-rejected");
    let first = refused.lock().unwrap().iter().find(|record| record.body() == "bad one").unwrap().clone();

    let replay = format!("{line} --replay-rejected");
    scratch
        .run("lograil --state-dir state --to null --replay-rejected")
        .ends_with(74, "there is no output of that name");
    *still_bad.lock().unwrap() = "bad two";
    scratch.run(&replay).ends_with(74, "delivered 1 of 2 rejected records");
    let again = receiver.records().pop().unwrap();
    assert_eq!((&again.record, &again.resource), (&first.record, &first.resource));
    assert_eq!(json_lines(&scratch.read("state/rejected.jsonl")).len(), 1);

    *still_bad.lock().unwrap() = "nothing";
    receiver.answer(503);
    scratch.run(&format!("{replay} --retry-for 1ms")).ends_with(74, "gave up");
    receiver.answer(200);
    scratch.run(&replay).ends_with(0, "delivered 1 of 1");
    scratch.run(&replay).ends_with(0, "delivered 0 of 0");
    assert_eq!(receiver.records().len(), 3);
    scratch.run("lograil a.log --replay-rejected").ends_with(64, "only in a state directory");
}

#[test]
fn rejected_records_of_version_1_are_replayed() {
    let scratch = Scratch::new();
    let server = Recorder::new(|request, bodies| {
        bodies.push(String::from_utf8_lossy(request.body).into_owned());
        reply(200, if request.target.contains("_bulk") { r#"{"errors":false}"# } else { "" })
    });
    let document = r#"{"n":12345678901234567890123,"@timestamp":"2026-01-02T03:04:05Z"}"#;
    let line = |output: &str| {
        format!(
            r#"{{"version":1,"rejected_at":"2026-01-02T03:04:06Z","output":"{output}","reason":"400","record":{document}}}"#
        ) + "\n"
    };
    let (http, bulk) = (format!("http={}/", server.url()), format!("elasticsearch={}/logs-%Y", server.url()));
    scratch.write("state/rejected.jsonl.1", line(&http));
    scratch.write("state/rejected.jsonl", line(&bulk));
    scratch.shell(&format!("lograil --state-dir state --replay-rejected --to {http} --to {bulk}"));
    assert_eq!(
        server.kept(),
        [format!("{document}\n"), format!("{{\"create\":{{\"_index\":\"logs-2026\"}}}}\n{document}\n")]
    );
    assert_eq!(scratch.shell("ls state"), "");
}

#[test]
fn the_endpoint_for_logs_is_used_as_it_is() {
    let server = Recorder::new(|request, paths| {
        paths.push(request.target.clone());
        200.into()
    });
    let url = server.url();
    for line in [
        format!("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT={url} lograil --to otlp"),
        format!("OTEL_EXPORTER_OTLP_ENDPOINT={url} lograil --to otlp"),
        format!("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT={url} lograil --to otlp={url}/"),
    ] {
        piped("one\n", &line).success();
    }
    assert_eq!(server.kept(), ["/", "/v1/logs", "/v1/logs"]);
}

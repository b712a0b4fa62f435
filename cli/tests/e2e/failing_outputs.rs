use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered, piped};
use lograil_bench::http::Reply;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceResponse};
use prost::Message;
use serde_json::{Value, json};
use std::sync::Mutex;

#[test]
fn passing_failures_and_bad_credentials_are_retried() {
    let statuses = Mutex::new(vec![0, 429, 502, 503, 504, 401, 403]);
    let receiver = Receiver::judging(move |_, _| statuses.lock().unwrap().pop().unwrap_or(200).into());
    let ended = piped(numbered(0..100_000), &format!("lograil {} --stats", receiver.flag()));
    receiver.gets(0..100_000);
    ended.ends_with(0, "is working again");
    assert_eq!(ended.stat("retries"), 7);
}

#[test]
fn following_holds_on_403_with_flat_memory_and_catches_up() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch
        .write("a.log", (0..40_000).map(|number| format!("line {number} {}\n", "x".repeat(1000))).collect::<String>());
    let running = scratch
        .start(&format!("lograil a.log --memory 4MiB --threads 2 --retry-for 1ms {}", receiver.answer(403).flag()));
    running.wait_for_stall(1 << 20);
    receiver.wait_for_requests(4);
    assert!(running.proc_number("io", "rchar") < 8 << 20);
    receiver.answer(200);
    receiver.gets(0..40_000);
    assert!(running.peak_memory() < 16 << 10);
    running.stop().ends_with(0, "HTTP 403");
}

#[test]
fn compressing_for_a_stalled_output_keeps_to_a_small_budget() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("a.log", numbered(0..300_000));
    let running = scratch.start(&format!("lograil a.log --memory 4MiB --threads 2 {}", receiver.answer(503).flag()));
    receiver.wait_for_requests(8);
    receiver.answer(200);
    receiver.gets(0..300_000);
    // The budget, and the program's own relocated data and stacks.
    assert!(running.peak_memory() < 8 << 10, "{} KiB", running.peak_memory());
}

#[test]
fn a_rejected_record_is_kept_however_deep_it_is() {
    let (scratch, receiver) = (Scratch::new(), Receiver::refusing(|_| true));
    scratch.write("a.log", format!("{{\"a\":{}\"end\"{}}}\n", "[".repeat(127), "]".repeat(127)));
    let line = format!("lograil --no-follow a.log --state-dir state {}", receiver.flag());
    scratch.run(&line).ends_with(74, "rejected 1 records, which are kept in");
    let kept = scratch.read("state/rejected.jsonl");
    assert!(kept.contains("end") && kept.matches('[').count() == 127);
}

#[test]
fn retry_after_is_obeyed_and_a_signal_interrupts_the_wait() {
    for wait in ["250", "Wed, 21 Oct 2099 07:28:00 GMT"] {
        let scratch = Scratch::new();
        let receiver = Receiver::judging(move |_, _| Reply {
            status: 429,
            headers: vec![("retry-after", wait.to_owned())],
            body: Vec::new(),
        });
        scratch.write("a.log", numbered(0..3));
        let running = scratch.start(&format!("lograil a.log --state-dir state --stats {}", receiver.flag()));
        running.says("429");
        running.wait_for_stall(0);
        let ended = running.stop();
        ended.ends_with(0, "gave up");
        assert_eq!((ended.stat("retries"), ended.stat("undelivered")), (1, 3));
    }
}

#[test]
fn a_stop_breaks_off_a_request_that_is_never_answered() {
    let scratch = Scratch::new();
    let receiver = Receiver::judging(|_, _| {
        loop {
            std::thread::park();
        }
    });
    scratch.write("a.log", numbered(0..3));
    for (state, status) in [("", 74), ("--state-dir state", 0)] {
        let running =
            scratch.start(&format!("lograil a.log --drain-timeout 500ms {state} {} --to stdout", receiver.flag()));
        running.shows_among("line 2");
        running.stop().ends_with(status, "did not take the last records in time");
    }
}

#[test]
fn a_run_that_ends_by_itself_gives_up() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..300_000));
    let url = Receiver::new().url();
    for source in ["--no-follow a.log", "--no-follow a.log --state-dir state", "< a.log", "< <(echo line)"] {
        scratch
            .run(&format!("lograil --memory 1MiB --retry-for 200ms --to otlp={url} {source}"))
            .ends_with(74, "gave up on otlp=");
    }
}

#[test]
fn a_request_that_is_too_large_is_split_and_a_record_that_is_too_large_is_kept() {
    for (status, message) in [(413, ""), (400, "http: request body too large")] {
        let scratch = Scratch::new();
        let receiver = Receiver::judging(move |request, _| match request.body.len() {
            ..20_000 => 200.into(),
            _ => Reply { status, headers: Vec::new(), body: message.into() },
        });
        let big = json!({"level": "WARN", "message": "x".repeat(30_000), "o": {"a": [1, 2.5, null]}});
        scratch.write("a.log", format!("{}{big}\n{}", numbered(0..5000), numbered(5000..10_000)));
        let line = format!("lograil --no-follow a.log --state-dir state --stats {}", receiver.flag());
        let ended = scratch.run(&line);
        ended.ends_with(74, "rejected 1 records, which are kept in");
        receiver.gets(0..10_000);
        let kept: Value = serde_json::from_str(&scratch.read("state/rejected.jsonl")).unwrap();
        assert_eq!(
            (&kept["version"], &kept["record"]["message"], &kept["record"]["o"]),
            (&json!(2), &big["message"], &big["o"])
        );
        assert!(kept["reason"].as_str().unwrap().contains(&status.to_string()) && ended.stat("rejected") == 1);
        assert_eq!(scratch.run(&line).stat("read"), 0);
    }
}

#[test]
fn rejected_records_are_kept_under_a_cap_and_held_back_if_they_cannot_be_kept() {
    let (scratch, receiver) = (Scratch::new(), Receiver::refusing(|record| record.body() != "good"));
    scratch.write("a.log", format!("good\n{}", numbered(0..1000)));
    let line = format!(
        "lograil --no-follow a.log --state-dir state --max-rejected 20KiB --retry-for 100ms --stats {}",
        receiver.flag()
    );
    scratch.shell("mkdir state; ln -s /dev/full state/rejected.jsonl");
    assert_eq!(scratch.run(&line).stat("undelivered"), 1000);
    scratch.shell("rm state/rejected.jsonl");
    let ended = scratch.run(&line);
    ended.ends_with(74, "the oldest are being dropped");
    let kept = scratch.read("state/rejected.jsonl.1") + &scratch.read("state/rejected.jsonl");
    assert!(ended.stat("rejected") == 1000 && (10 << 10..=20 << 10).contains(&kept.len()) && kept.contains("line 999"));
    assert_eq!(ended.stat("lost"), 1000 - kept.lines().count() as u64);
}

#[test]
fn partial_success_is_counted_and_never_retried() {
    let receiver = Receiver::judging(|_, _| {
        let partial_success =
            Some(ExportLogsPartialSuccess { rejected_log_records: 2, error_message: "too old\x1b[2J".to_owned() });
        Reply { status: 200, headers: Vec::new(), body: ExportLogsServiceResponse { partial_success }.encode_to_vec() }
    });
    let ended = piped(numbered(0..5), &format!("lograil --stats {}", receiver.flag()));
    ended.ends_with(74, r"rejected 2 records: a partial success: too old\u{1b}[2J");
    assert_eq!((ended.stat("delivered"), receiver.records().len()), (3, 5));
}

#[test]
fn secrets_reach_no_message_no_state_and_no_redirect() {
    let (scratch, elsewhere) = (Scratch::new(), Receiver::new());
    let location = elsewhere.url();
    let receiver = Receiver::judging(move |request, _| {
        let body = format!("{} {:?}", request.target, request.headers).into();
        Reply { status: 307, headers: vec![("location", location.clone())], body }
    });
    let url = receiver.url().replace("//", "//user:hunter2@");
    let ended = scratch.run(&format!(
        "echo line 0 | lograil --stats --retry-for 1ms --state-dir state --to 'otlp={url}?key=hunter3' --header 'x-key=Bearer hunter4'"
    ));
    ended.ends_with(74, "307");
    let everything = ended.stderr + &scratch.shell("cat state/*");
    // The second is the URL's credentials in base64.
    assert!(
        !everything.contains("hunter") && !everything.contains("dXNlcjpodW50ZXIy") && elsewhere.records().is_empty(),
        "{everything}"
    );
    for flags in [
        "--to otlp=ftp://a:hunter2@b",
        "--to http://a:hunter2@b",
        "--to otlp=http://127.0.0.1:1 --header hunter2",
        "--to otlp=http://127.0.0.1:1 --header $'a=hunter2\\n'",
    ] {
        let ended = piped("", &format!("lograil {flags}"));
        assert!(ended.status == Some(64) && !ended.stderr.contains("hunter"), "{}", ended.stderr);
    }
}

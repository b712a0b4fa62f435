use crate::support::receiver::Receiver;
use crate::support::recorder::Recorder;
use crate::support::{Scratch, json_lines, numbered, piped, wait_until};
use lograil_bench::http::Server;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

fn messages(records: &[Value]) -> String {
    records.iter().map(|record| format!("{}\n", record["message"].as_str().unwrap())).collect()
}

#[track_caller]
fn wait_for_file(scratch: &Scratch, name: &str, expected: &str) {
    wait_until(|| scratch.read(name) == expected, || scratch.read(name));
}

#[test]
fn meta_is_on_when_shipping_and_never_repeats_a_key() {
    let scratch = Scratch::new();
    let path = "shop_web-1_uid/nginx/0.log";
    scratch.write(path, "2026-01-01T00:00:00.25Z stderr F {}\n2026-01-01T00:00:01Z stdout F {\"_log\": 1}\n");
    let meta = json!({"time": "2026-01-01T00:00:00.250Z", "source": scratch.path(path), "host": scratch.shell("uname -n").trim(), "namespace": "shop", "pod": "web-1", "container": "nginx", "stream": "stderr"});
    let mut second = meta.clone();
    (second["time"], second["stream"]) = (json!("2026-01-01T00:00:01Z"), json!("stdout"));
    let with = format!("{}\n{}\n", json!({"_log": meta}), json!({"_log_original": 1, "_log": second}));
    let without = "{}\n{\"_log\":1}\n".to_owned();
    for (flags, expected) in [
        ("--to file=/dev/stdout", &with),
        ("-o json --meta on", &with),
        ("-o json", &without),
        ("--to file=/dev/stdout --meta off", &without),
    ] {
        assert_eq!(scratch.shell(&format!("lograil --no-follow {path} {flags}")), *expected, "{flags}");
    }
}

#[test]
fn http_keeps_the_order_through_failures() {
    let statuses = Mutex::new(vec![500, 200, 413, 200, 429, 0]);
    let server = Recorder::new(move |request, kept| {
        let status = statuses.lock().unwrap().pop().unwrap_or(202);
        assert_eq!(request.header("content-encoding"), Some("gzip"));
        kept.extend(json_lines(str::from_utf8(request.body).unwrap()).into_iter().filter(|_| status / 100 == 2));
        status.into()
    });
    piped(numbered(0..50_000), &format!("lograil --threads 4 --to http={}", server.url())).success();
    assert!(messages(&server.kept()) == numbered(0..50_000));
}

#[test]
fn tcp_loses_nothing_to_a_server_that_hangs_up_at_once_or_restarts_while_idle() {
    let (scratch, kept) = (Scratch::new(), Arc::new(Mutex::new(Vec::new())));
    let listen = |port| {
        let kept = kept.clone();
        Server::listen(port, move |stream, connection| {
            let lines = BufReader::new(stream).lines().take(if connection == 0 { 0 } else { usize::MAX });
            lines.map_while(Result::ok).for_each(|line| kept.lock().unwrap().extend(json_lines(&line)));
            Ok(())
        })
    };
    let gets = |count| {
        wait_until(|| messages(&kept.lock().unwrap()) == numbered(0..count), || messages(&kept.lock().unwrap()))
    };
    let server = listen(0).unwrap();
    let address = server.address;
    scratch.write("a.log", numbered(0..10_000));
    let running = scratch.start(&format!("lograil a.log --to tcp={address}"));
    gets(10_000);
    drop(server);
    scratch.append("a.log", numbered(10_000..10_010));
    running.says("failing");
    // A connection of another test may have the port for a moment.
    let mut restarted = None;
    wait_until(|| restarted.insert(listen(address.port())).is_ok(), || "the port stays taken".to_owned());
    gets(10_010);
    running.stop().success();
}

#[test]
fn a_file_is_reopened_on_sighup_and_never_read_back() {
    let scratch = Scratch::new();
    scratch.write("logs/a.log", "a=1 b=2\n");
    scratch.shell("ln -s logs link");
    let running = scratch.start("lograil logs --to file=link/out.csv -o csv --stats");
    wait_for_file(&scratch, "logs/out.csv", "a,b,_extra\n1,2,\n");
    scratch.shell("mv logs/out.csv logs/out.csv.1");
    running.signal(Signal::HUP);
    wait_until(|| scratch.path("logs/out.csv").exists(), || "it is not reopened".to_owned());
    scratch.write("logs/b.log", "a=3 b=4\n");
    wait_for_file(&scratch, "logs/out.csv", "a,b,_extra\n3,4,\n");
    scratch.shell("rm logs/out.csv; echo a=5 b=6 >> logs/a.log");
    wait_for_file(&scratch, "logs/out.csv", "a,b,_extra\n5,6,\n");
    assert_eq!((running.stop().stat("read"), scratch.read("logs/out.csv.1").as_str()), (3, "a,b,_extra\n1,2,\n"));

    scratch.run("lograil logs/a.log --to file=link/a.log").ends_with(2, "this run writes to it");
    scratch.run("lograil --to file=logs/a.log < logs/a.log").ends_with(64, "this run writes to");
    scratch.shell("echo one > x.log; echo two > y.log; lograil --no-follow '*.log' -o raw >> y.log");
    assert_eq!(scratch.read("y.log"), "two\none\n");
}

#[test]
fn a_file_is_appended_to_after_a_torn_line_and_a_header_comes_once() {
    let scratch = Scratch::new();
    scratch.write("out", "{\"torn");
    scratch.shell("for n in 1 2; do echo a=$n b=c > in; lograil --to file=out --meta off < in; lograil --to file=out.gz --compress gzip -o csv < in; done");
    assert_eq!(scratch.read("out"), "{\"torn\n{\"a\":1,\"b\":\"c\"}\n{\"a\":2,\"b\":\"c\"}\n");
    assert_eq!(scratch.shell("gzip -dc out.gz"), "a,b,_extra\n1,c,\n2,c,\n");
    scratch.run("lograil --to file=out -o parquet < in").ends_with(74, "not empty");
    scratch.run("lograil --to file=absent/out < in").ends_with(74, "cannot open file=");
}

#[test]
fn a_file_that_cannot_grow_keeps_whole_lines_and_the_rest_comes_later() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..100_000));
    let line = "lograil --no-follow a.log --state-dir state --to file=out -o raw --memory 256KiB --retry-for 50ms";
    scratch.run(&format!("trap '' XFSZ; ulimit -f 300; {line}")).ends_with(74, "File too large");
    scratch.shell(line);
    assert!(scratch.read("out") == numbered(0..100_000));
}

#[test]
fn an_output_that_is_down_holds_no_other_back_and_catches_up_after_a_restart() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("a.log", numbered(0..200_000));
    let line =
        format!("lograil a.log --memory 2MiB --state-dir state -o raw --to file=out {}", receiver.answer(503).flag());
    let running = scratch.start(&line);
    wait_for_file(&scratch, "out", &numbered(0..200_000));
    assert!(running.peak_memory() < 16 << 10);
    running.stop().success();
    scratch.shell("mv a.log a.log.1 && gzip a.log.1 && echo line 200000 > a.log");
    receiver.answer(200);
    scratch.shell(&format!("{line} --no-follow"));
    receiver.gets(0..200_001);
    assert!(scratch.read("out") == numbered(0..200_001));
}

#[test]
fn an_option_that_no_output_can_use_is_refused() {
    const URL: &str = "http://127.0.0.1:1";
    for (flags, message) in [
        ("--label a".to_owned(), "--label: it is for Loki"),
        (format!("--to http={URL} --dedot"), "--dedot: it is for Elasticsearch"),
        (format!("--to otlp={URL} --meta on"), "--meta: it is for outputs that write JSON"),
        (format!("--to otlp={URL} --ca-file input"), "https://"),
        ("--to otlp=https://127.0.0.1:1 --ca-file input".to_owned(), "--ca-file: input holds no PEM"),
        (format!("--to loki={URL} --compress zstd"), "no zstd"),
        (format!("--to loki={URL} --label 9"), "needs a letter first"),
        (format!("--to loki={URL} $(seq -f '--label a%g' 16)"), "at most 15"),
        (format!("--to loki={URL} --tenant a/b"), "--tenant"),
        (format!("--to elasticsearch={URL}"), "must end in an index"),
        (format!("--to elasticsearch={URL}/Logs"), "lower case"),
        (format!("--to otlp-grpc={URL}/v1/logs"), "no path"),
        (format!("--auth bearer=x --to http={URL} --to loki={URL}"), "--auth: with several outputs"),
        ("--to tcp=127.0.0.1".to_owned(), "HOST:PORT"),
        ("--to file".to_owned(), "file needs a target"),
    ] {
        piped("", &format!("lograil {flags}")).ends_with(64, message);
    }
}

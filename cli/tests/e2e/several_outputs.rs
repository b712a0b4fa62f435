//! Outputs that share a read, and outputs with queries of their own.

use crate::support::client::send;
use crate::support::receiver::Receiver;
use crate::support::{Scratch, gzip, json_lines, numbered, wait_until};
use serde_json::json;

#[test]
fn outputs_at_the_same_place_read_a_file_once() {
    let (scratch, receivers) = (Scratch::new(), [(); 6].map(|()| Receiver::new()));
    let flags = receivers.each_ref().map(Receiver::flag).join(" ");
    scratch.write("a.log", "");
    let running = scratch.start(&format!("lograil a.log {flags}"));
    running.says("without a state directory");
    let lines = |numbers: std::ops::Range<usize>| numbered(numbers).replace('\n', &format!(" {}\n", "x".repeat(1000)));
    for round in 0..10 {
        scratch.append("a.log", lines(200 * round..200 * (round + 1)));
        receivers.iter().for_each(|receiver| receiver.gets(0..200 * (round + 1)));
    }
    let (read, size) = (running.proc_number("io", "rchar"), lines(0..2000).len() as u64);
    assert!(read < 3 * size, "{read} bytes were read of a file of {size}");
}

#[test]
fn each_output_gets_what_it_would_get_alone() {
    let scratch = Scratch::new();
    let line = |n: usize| match n % 5 {
        0 => format!(
            "2026-01-01T00:00:00.{n:06}Z stdout P {{\"n\":{n},\n2026-01-01T00:00:01Z stdout F \"level\":\"warn\"}}\n"
        ),
        1 => format!("2026-01-01T00:00:02Z stderr F caf\u{FFFD} {n}\n"),
        2 => "2026-01-01T00:00:03Z stdout F \n".to_owned(),
        _ => format!("2026-01-01T00:00:04Z stdout F {{\"n\":{n},\"msg\":\"a\\tb\",\"level\":\"info\"}}\n"),
    };
    let text: String = (0..20_000).map(line).collect();
    scratch.write("a.log", &text);
    scratch.write("b.log.gz", gzip(&text));
    let outputs = [
        "",
        "color: never",
        "meta: off",
        "compress: gzip",
        "compress: gzip, color: never",
        "layout: raw",
        "layout: pretty",
        "layout: csv",
        "where: \"level = 'warn'\"",
        "where: \"level = 'warn'\", layout: raw",
        "sql: 'SELECT n + 1 AS m FROM logs WHERE n > 9'",
        "sql: 'SELECT level, count(*) AS n FROM logs GROUP BY 1'",
        "sql: 'SELECT level, count(*) AS n FROM logs GROUP BY 1', meta: off",
    ];
    for filter in ["", "match: '7', where: n % 2 = 0"] {
        let run = |name: &str, chosen: std::ops::Range<usize>| {
            let output = |n: usize| format!("{{to: file={name}{n}, checkpoint: false, {}}}", outputs[n]);
            let chosen = chosen.map(output).collect::<Vec<_>>().join(", ");
            scratch.write(
                "c.yaml",
                format!("pipelines:\n  p: {{inputs: [a.log, b.log.gz], outputs: [{chosen}], {filter}}}"),
            );
            let ended = scratch.run("lograil --config c.yaml --no-follow --stats");
            ended.success();
            ended
        };
        scratch.shell("rm -f alone* together*");
        let together = run("together", 0..outputs.len());
        for (n, flags) in outputs.iter().enumerate() {
            let alone = run("alone", n..n + 1);
            let counts = |stderr: &str, name: &str| {
                let line = stderr.lines().find_map(|line| line.split_once(&format!("{name}{n}: "))).unwrap().1;
                line.split(" seconds=").next().unwrap().to_owned()
            };
            assert_eq!(counts(&together.stderr, "together"), counts(&alone.stderr, "alone"), "{flags}");
            // A row of an aggregate has the time at which its run began.
            let text =
                |name| scratch.shell(&format!("zcat -f {name}{n} | sed 's/,\"_log\":{{\"time\":\"[^\"]*\"}}//'"));
            assert!(text("together") == text("alone") && !text("alone").is_empty(), "{filter} {flags}");
        }
    }
}

#[test]
fn an_output_that_is_down_is_left_behind_and_comes_along_again() {
    let (scratch, up, down) = (Scratch::new(), Receiver::new(), Receiver::new());
    down.answer(503);
    scratch.write("a.log", numbered(0..100_000));
    let running = scratch.start(&format!("lograil a.log --memory 2MiB {} {}", up.flag(), down.flag()));
    up.gets(0..100_000);
    down.answer(200);
    down.gets(0..100_000);
    let (before, more) = (
        running.proc_number("io", "rchar"),
        numbered(100_000..100_050).replace('\n', &format!(" {}\n", "x".repeat(4000))),
    );
    scratch.append("a.log", &more);
    [&up, &down].iter().for_each(|receiver| receiver.gets(0..100_050));
    let read = running.proc_number("io", "rchar") - before;
    // Lines with no time are also searched for one, so each output that read them alone would read them twice.
    assert!(read < more.len() as u64 * 3, "{read} bytes were read for {}", more.len());
}

#[test]
fn one_listener_is_routed_by_content() {
    let scratch = Scratch::new();
    scratch.write(
        "c.yaml",
        "pipelines:
           p:
             inputs: tcp://0
             sql: SELECT * EXCEPT (secret) FROM logs
             outputs:
               - {to: file=errors, meta: off, where: [status >= 500, app <> 'test']}
               - {to: file=apps, meta: off, where: status < 500, sql: 'SELECT app FROM logs'}
               - {to: file=all, meta: off}",
    );
    let running = scratch.start("lograil --config c.yaml --state-dir state");
    let records =
        [("test", 500), ("web", 200), ("web", 503)].map(|(app, status)| json!({"app": app, "status": status}));
    let lines =
        records.each_ref().map(|record| format!("{}\n", record.to_string().replace('}', ",\"secret\":\"hunter2\"}")));
    send(running.address("tcp://"), lines.concat());
    wait_until(|| scratch.read("all").lines().count() == 3, || scratch.read("all"));
    running.stop().success();
    assert_eq!(json_lines(&scratch.read("all")), records);
    assert_eq!(json_lines(&scratch.read("errors")), records[2..]);
    assert_eq!(json_lines(&scratch.read("apps")), [json!({"app": "web"})]);
}

#[test]
fn an_outputs_query_cannot_bring_back_what_the_pipeline_removed() {
    let scratch = Scratch::new();
    scratch.write("a.log", "{\"msg\":\"hunter2\",\"secret\":\"hunter2\",\"n\":1}\n");
    let command = "lograil --no-follow a.log --sql 'SELECT * EXCEPT (secret, msg) FROM logs' -o json";
    for query in
        ["SELECT _raw FROM logs", "SELECT n, _message FROM logs", "SELECT * FROM logs", "SELECT logs.secret FROM logs"]
    {
        let ended = scratch.run(&format!("{command} --output-sql '{query}'"));
        assert!(!ended.stdout.contains("hunter2"), "{query}: {}", ended.stdout);
        assert!(!ended.stdout.is_empty() || ended.stderr.contains("--output-sql"), "{query}: {}", ended.stderr);
    }
    scratch.run(&format!("{command} --output-where 'n >'")).ends_with(64, "--output-where");
    scratch.run("lograil a.log --to null --output-sql 'SELECT count(*) FROM logs'").ends_with(64, "--output-sql");
}

#[test]
fn the_windows_of_one_output_resume_beside_an_output_with_none() {
    let scratch = Scratch::new();
    let line = |minute: u32| format!("{{\"time\":\"2020-01-01T00:{minute:02}:00Z\"}}\n");
    let command = "lograil --no-follow a.log --state-dir state --to file=all --to file=counts -o raw \
                   --output-sql \"SELECT count(*) FROM logs GROUP BY date_bin(INTERVAL '10 minutes', _time)\"";
    for minutes in [&[1, 2, 11][..], &[21, 22, 23]] {
        scratch.append("a.log", minutes.iter().copied().map(line).collect::<String>());
        scratch.shell(command);
    }
    assert_eq!((scratch.read("all").lines().count(), scratch.read("counts").as_str()), (6, "2\n1\n3\n"));
}

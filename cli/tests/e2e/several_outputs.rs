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
        1 => format!("2026-01-01T00:00:02Z stderr F broken \u{FFFD} {n}\n"),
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
                |name| scratch.shell(&format!("zcat -f {name}{n} | sed 's/\"_log\":{{\"time\":\"[^\"]*\",\"host//'"));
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
    let secrets = r#"{"msg":"hunter2","secret":"hunter2","n":1}"#;
    let (extract, stamp) = (r"-e 'first=(?<who>\S+ last=\S+)'", "2026-01-31T10:11:12Z");
    let two_times = format!(r#"{{"time":"n/a","ts":"{stamp}"}}"#);
    for (lines, flags, of_pipeline, of_output, expected) in [
        (secrets, "", "* EXCEPT (secret, msg)", "_raw", r#"{"_raw":"{\"n\":1}"}"#),
        (secrets, "", "* EXCEPT (secret, msg)", "n, logs.secret", r#"{"n":1,"secret":null}"#),
        (
            "login failed password=hunter2 for bob",
            "",
            "* EXCEPT (password) REPLACE (upper(message) AS message)",
            "message",
            r#"{"message":"[removed]"}"#,
        ),
        ("first=Ann last=Smith n=1", extract, "* EXCEPT (who)", "last, n", r#"{"last":"[removed]","n":1}"#),
        (
            r#"{"log":{"level":"error","x":1}}"#,
            "",
            "* EXCEPT (_level)",
            "log, _level",
            r#"{"log":{"x":1},"_level":null}"#,
        ),
        (r#"{"level":"error"}"#, "", "* REPLACE (NULL AS _level)", "_level", r#"{"_level":null}"#),
        (&two_times, "", "* EXCEPT (_time)", "ts, time", r#"{"ts":null,"time":"n/a"}"#),
        (
            r#"{"message":"password: short","password":"p"}"#,
            "",
            "* EXCEPT (password)",
            "message",
            r#"{"message":"password: short"}"#,
        ),
        ("a=1 password=p\na=1 password=q", "", "* EXCEPT (password)", "DISTINCT *", r#"{"a":1}"#),
    ] {
        scratch.write("a.log", format!("{lines}\n"));
        let queries = format!("--sql 'SELECT {of_pipeline} FROM logs' --output-sql 'SELECT {of_output} FROM logs'");
        assert_eq!(scratch.shell(&format!("lograil --no-follow a.log -o json {flags} {queries}")).trim_end(), expected);
    }
    scratch.write("a.log", format!("{{\"a\":1,\"ts\":\"{stamp}\"}}\n"));
    for (of_pipeline, has_stamp) in [
        ("* EXCEPT (b)", true),
        ("a", true),
        ("* EXCEPT (_time)", false),
        ("* REPLACE (date_trunc('day', _time) AS _time)", false),
        ("a, date_trunc('day', _time) AS _time", false),
    ] {
        let queries = format!("--sql \"SELECT {of_pipeline} FROM logs\" --output-sql 'SELECT a FROM logs'");
        let shipped = scratch.shell(&format!("lograil --no-follow a.log -o json --meta on {queries}"));
        assert_eq!(shipped.contains(stamp), has_stamp, "{of_pipeline}: {shipped}");
    }
    let sorted = "lograil --no-follow a.log --sql 'SELECT * EXCEPT (b) FROM logs ORDER BY a' --output-where 'a = 1'";
    scratch.run(sorted).ends_with(64, "move that clause to the output's query");
    scratch.run("lograil a.log --output-where 'n >'").ends_with(64, "--output-where");
    scratch.run("lograil a.log --to null --output-sql 'SELECT count(*) FROM logs'").ends_with(64, "--output-sql");
}

#[test]
fn an_output_filters_joins_and_aggregates_the_records_that_the_pipeline_has_edited() {
    let scratch = Scratch::new();
    scratch.write("a.log", (0..30_000).map(|n| format!("n={n} k={} level=warn secret=x\n", n % 3)).collect::<String>());
    scratch.write("t.csv", "k,v\n1,a\n1,b\n");
    let command = "lograil --no-follow a.log -o json --table t=t.csv --stats \
                   --sql 'SELECT * EXCEPT (secret), n * 2 AS twice FROM logs WHERE k > 0'";
    let filtered = scratch.run(&format!("{command} --output-where \"twice < 5 AND _level = 'warn'\""));
    let row = |n: u32| json!({"n": n, "k": n, "level": "warn", "twice": 2 * n});
    assert_eq!(json_lines(filtered.success()), [row(1), row(2)]);
    assert!(filtered.stderr.contains("read=30000 made=0 filtered=29998 aggregated=0 late=0 delivered=2"));
    let query = "SELECT v, count(*) AS n, max(twice) AS most FROM logs JOIN t USING (k) GROUP BY 1 ORDER BY 1";
    let group = |v: &str| json!({"v": v, "n": 10_000, "most": 59_996});
    assert_eq!(json_lines(&scratch.shell(&format!("{command} --output-sql '{query}'"))), [group("a"), group("b")]);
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

//! `--describe`, `--histogram`, `--patterns` and `--count`.

use crate::support::{Scratch, Stream, json_lines, numbered, piped};
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::fmt::Write;
use unicode_width::UnicodeWidthStr;

const SUMMARIES: [&str; 4] = ["--describe", "--histogram", "--patterns", "--count"];
const INCIDENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/incident.log");

fn row<'a>(rows: &'a [Value], key: &str, value: &str) -> &'a Value {
    rows.iter().find(|row| row[key] == value).unwrap_or_else(|| panic!("no {key} is {value} in {rows:?}"))
}

fn patterns(log: &str, flags: &str) -> Vec<(String, u64)> {
    let rows = piped(log, &format!("lograil -o json --tz UTC {flags}")).json();
    rows.iter().map(|row| (row["pattern"].as_str().unwrap().to_owned(), row["count"].as_u64().unwrap())).collect()
}

/// Its words, values and keys are too many for any summary to keep them all.
fn unruly_log(lines: u64) -> String {
    let (mut random, mut log) = (Rng::with_seed(5), String::new());
    for line in 0..lines {
        let [first, last] = [0, 1].map(|_| (0..6).map(|_| random.char('g'..='z')).collect::<String>());
        let record = json!({
            "ts": 1_700_000_000_000 + line * 997 + random.u64(..50_000),
            "level": random.choice(["info", "info", "warn", "error"]),
            "msg": format!("job {} of the queue is done by {first} {last}", random.u32(..)),
            "user": if random.bool() { 7 } else { random.u32(..) },
            format!("k{}", random.u16(..3000)): 1,
        });
        writeln!(log, "{record}").unwrap();
    }
    log
}

#[test]
fn describe_gives_the_log_and_then_each_field_by_its_path() {
    let log = r#"{"ts":"2026-01-01T00:00:05Z","level":"warn","n":10,"http":{"path":"/b"},"tags":["x","y"]}
{"ts":"2026-01-01T00:00:01Z","level":"info","n":9.5,"http":{"path":"/a"},"tags":[]}
level=info n=none
{"level":"info","n":10,"http":null}
"#;
    let rows = piped(log, "lograil --describe -o json").json();
    let field = |name| row(&rows, "field", name);
    assert_eq!(field("_format")["top"], json!([{"value": "json", "count": 3}, {"value": "logfmt", "count": 1}]));
    assert_eq!([&field("_time")["min"], &field("_time")["max"]], ["2026-01-01T00:00:01Z", "2026-01-01T00:00:05Z"]);
    assert_eq!(field("_level")["top"], json!([{"value": "info", "count": 3}, {"value": "warn", "count": 1}]));
    let top = json!([{"value": 10, "count": 2}, {"value": 9.5, "count": 1}, {"value": "none", "count": 1}]);
    assert_eq!(
        *field("n"),
        json!({"field": "n", "types": ["string", "number"], "count": 4, "distinct": 3, "top": top, "min": 9.5, "max": 10, "estimated": []})
    );
    assert_eq!([&field("http.path")["min"], &field("http.path")["max"]], ["/a", "/b"]);
    assert_eq!(field("tags[]")["count"], 2);
}

#[test]
fn estimates_are_marked_and_close() {
    let (scratch, log) = (Scratch::new(), unruly_log(40_000));
    scratch.write("a.log", &log);
    let mut users = HashMap::<u64, u64>::new();
    json_lines(&log).iter().for_each(|record| *users.entry(record["user"].as_u64().unwrap()).or_default() += 1);
    let rows = json_lines(&scratch.shell("lograil a.log --describe -o json"));
    let user = row(&rows, "field", "user");
    let ratio = |estimate: &Value, truth: u64| estimate.as_f64().unwrap() / truth as f64;
    assert_eq!([&user["estimated"], &user["top"][0]["value"]], [&json!(["distinct", "top"]), &json!(7)]);
    assert!((0.85..1.15).contains(&ratio(&user["distinct"], users.len() as u64)), "{user}");
    assert!((0.7..1.3).contains(&ratio(&user["top"][0]["count"], users[&7])), "{user}");
    assert_eq!([&user["min"], &user["max"]], [7, *users.keys().max().unwrap()]);
    let shown = scratch.shell("lograil a.log --describe");
    assert!(shown.contains("~ marks an estimate") && shown.contains("Only 1,000 fields"), "{shown}");
}

#[test]
fn no_summary_depends_on_threads_or_batches() {
    let scratch = Scratch::new();
    scratch.write("a.log", unruly_log(70_000));
    for summary in SUMMARIES {
        let run = |flags| scratch.shell(&format!("lograil a.log {summary} -o json {flags}"));
        assert!(run("--threads 1") == run("--threads 4 --memory 256KiB"), "{summary}");
    }
    let rows = json_lines(&scratch.shell("lograil a.log --patterns -o json"));
    assert_eq!(
        [&rows[0]["pattern"], &rows[0]["count"]],
        [&json!("job <*> of the queue is done by <*> …"), &json!(70_000)]
    );
}

#[test]
fn a_histogram_has_its_empty_buckets_and_agrees_with_sql() {
    let log = "2026-01-01T10:00:59Z ERROR a\n2026-01-01T10:03:00Z INFO b\n2026-01-01T10:00:00Z c\n";
    let rows = piped(log, "lograil --histogram=1m -o json").json();
    let column = |key: &str| Value::from_iter(rows.iter().map(|row| row[key].clone()));
    assert_eq!(column("time"), json!([0, 1, 2, 3].map(|minute| format!("2026-01-01T10:0{minute}:00Z"))));
    assert_eq!(
        ["count", "error", "info", "none"].map(column),
        [[2, 0, 0, 1], [1, 0, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]].map(Value::from)
    );

    let scratch = Scratch::new();
    let counts = |flags: &str| -> Vec<Value> {
        let rows = json_lines(&scratch.shell(&format!("lograil -N {INCIDENT} -o json {flags}")));
        rows.iter().map(|row| json!([row["count"], row["error"]])).collect()
    };
    let sql = "SELECT date_bin(INTERVAL '5 minutes', _time) AS time, count(*) AS count, \
        count(*) FILTER (WHERE level = 'error') AS error FROM logs GROUP BY 1 ORDER BY 1";
    assert_eq!(counts("--histogram 5m --tz UTC"), counts(&format!("--sql \"{sql}\"")));
    scratch.run(&format!("lograil {INCIDENT} --histogram=1ms")).ends_with(64, "too fine an interval");
}

#[test]
fn days_start_at_the_zones_midnight_across_a_change_of_the_clocks() {
    let log = "2026-03-28T22:30:00Z a\n2026-03-28T23:30:00Z b\n2026-03-29T22:30:00Z c\n";
    let rows = piped(log, "lograil --histogram=1d --tz Europe/Berlin -o csv");
    let starts: Vec<_> = rows.success().lines().skip(1).map(|line| &line[..22]).collect();
    assert_eq!(starts, ["2026-03-27T23:00:00Z,1", "2026-03-28T23:00:00Z,1", "2026-03-29T22:00:00Z,1"]);
}

#[test]
fn patterns_group_what_differs_only_in_its_variables() {
    let mut log = String::new();
    for (index, user) in ["ann", "bob", "cy", "dee"].into_iter().enumerate() {
        writeln!(log, "2026-01-01 00:00:0{index} INFO session closed for user {user}").unwrap();
        writeln!(log, "2026-01-01 00:01:0{index} WARN read {index}.5 KB from /srv/{user} in {index}ms").unwrap();
    }
    log += "2026-01-01 00:02:00 WARN read 1 B from /x in 9s\nlink up\nlink down\n";
    let rows = piped(&log, "lograil --patterns -o json --tz UTC").json();
    let found: Vec<_> = rows.iter().map(|row| json!([row["pattern"], row["count"]])).collect();
    let expected = json!([
        ["<*> WARN read <*> from <*> in <*>", 5],
        ["<*> INFO session closed for user <*>", 4],
        ["link down", 1],
        ["link up", 1]
    ]);
    assert_eq!(Value::from(found), expected);
    let first = ["level", "first", "last", "example"].map(|key| &rows[0][key]);
    assert_eq!(
        first,
        ["warn", "2026-01-01T00:01:00Z", "2026-01-01T00:02:00Z", "2026-01-01 00:02:00 WARN read 1 B from /x in 9s"]
    );
    assert_eq!(rows.iter().map(|row| row["bytes"].as_u64().unwrap()).sum::<u64>(), log.len() as u64);
    let masked = piped("took 15 ms for 10.0.0.1\n", "lograil -o json --sql 'SELECT pattern(_message) AS p FROM logs'");
    assert_eq!(masked.json(), [json!({"p": "took <*> for <*>"})]);
}

#[test]
fn new_since_keeps_what_appears_or_jumps_and_not_what_goes_on_as_before() {
    let mut log = String::new();
    for second in 0..600 {
        let mut say =
            |message: &str| writeln!(log, "{}", json!({"ts": 1_767_225_600 + second, "msg": message})).unwrap();
        say("steady");
        [
            (second % 50 == 0 || second >= 500, "jumps"),
            (second == 550, "appears"),
            (second < 100, "ends"),
            (second % 130 == 0, "rare"),
        ]
        .into_iter()
        .filter(|(happens, _)| *happens)
        .for_each(|(_, message)| say(message));
    }
    let expected = [("jumps".to_owned(), 110), ("appears".to_owned(), 1)];
    assert_eq!(patterns(&log, "--new-since 2026-01-01T00:08:20Z"), expected);
    assert_eq!(patterns(&log, "--patterns --new-since '2026-01-01 00:08:20'"), expected);
}

#[test]
fn new_since_is_not_misled_by_an_old_line_or_by_merging() {
    let mut log = format!("{}\n", json!({"ts": 1_760_000_000, "msg": "booted"}));
    for second in 0..600 {
        let state = ["paid", "sent", "packed", "lost"][second % if second < 500 { 3 } else { 4 }];
        writeln!(log, "{}", json!({"ts": 1_767_225_600 + second, "msg": format!("the order {second} was {state}")}))
            .unwrap();
    }
    assert_eq!(patterns(&log, "--new-since 2026-01-01T00:08:20Z"), [("the order <*> was lost".to_owned(), 25)]);
    for (time, remark) in [("2020-01-01", "No record is from before"), ("2030-01-01", "No record is from that time")] {
        assert!(piped(&log, &format!("lograil --new-since {time}")).success().contains(remark));
    }
}

#[test]
fn errors_and_statuses_keep_patterns_of_their_own() {
    let states = [("info", "paid"), ("info", "sent"), ("info", "packed"), ("error", "lost")];
    let log: String = states.map(|(level, state)| format!("level={level} msg=\"the order 1 was {state}\"\n")).concat();
    assert_eq!(
        patterns(&log, "--patterns"),
        [("the order <*> was <*>".to_owned(), 3), ("the order <*> was lost".to_owned(), 1)]
    );
    let request = |(id, status)| {
        format!("10.0.0.{id} - - [01/Jan/2026:00:00:00 +0000] \"GET /v1/users/{id}?a=b HTTP/1.1\" {status} 5\n")
    };
    let log = [(1, 200), (2, 200), (3, 500)].map(request).concat();
    assert_eq!(
        patterns(&log, "--patterns"),
        [("GET /v1/users/<*> 200".to_owned(), 2), ("GET /v1/users/<*> 500".to_owned(), 1)]
    );
}

#[test]
fn too_many_masks_of_one_message_leave_the_others_whole() {
    let found = patterns(
        &(unruly_log(60_000) + "the disk of this host is nearly full now, so free some of its space\n"),
        "--patterns",
    );
    assert_eq!(found[1..], [("the disk of this host is nearly full now, so free some of its space".to_owned(), 1)]);
}

#[test]
fn summaries_take_every_source_and_filter() {
    let scratch = Scratch::new();
    scratch.shell(&format!("gzip < {INCIDENT} > old.gz; cp {INCIDENT} new.log"));
    for filter in ["", "-m checkout", "-l error", "--where 'http.status = 503'", "--since 2026-03-12T14:45:00Z"] {
        let lines = scratch.shell(&format!("lograil -N old.gz new.log {filter}")).lines().count() as u64;
        let counts = |summary| {
            let rows = json_lines(&scratch.shell(&format!("lograil old.gz new.log {filter} {summary} -o json")));
            rows.iter().map(|row| row["count"].as_u64().unwrap()).collect::<Vec<_>>()
        };
        assert!(lines > 0 && counts("--describe")[0] == lines, "{filter}");
        for summary in &SUMMARIES[1..] {
            assert_eq!(counts(summary).iter().sum::<u64>(), lines, "{filter} {summary}");
        }
    }
    assert_eq!(scratch.shell("lograil new.log -c -m nothing-has-this"), "0\n");
    scratch.run("lograil new.log --describe --patterns").ends_with(64, "only one of");
    scratch.run("lograil new.log -c -m failed -C 1").ends_with(64, "context");
    scratch.run("lograil new.log --patterns --to null").ends_with(64, "stdout");
}

#[test]
fn a_summary_shows_nothing_that_a_query_has_removed() {
    let log = "{\"ts\":1700000000,\"msg\":\"hello\",\"card\":\"sesame\"}\n{\"card\":\"sesame\",\"other\":1}\ncard=sesame torn\"\n";
    for summary in ["--describe", "--patterns"] {
        let ended = piped(log, &format!("lograil {summary} -o json --sql 'SELECT * EXCEPT (card) FROM logs'"));
        assert!(ended.success().contains("hello") && !ended.stdout.contains("sesame"), "{}", ended.stdout);
    }
}

#[test]
fn summaries_fit_the_terminal_and_keep_log_text_harmless() {
    let scratch = Scratch::new();
    let odd = json!({"msg": format!("\x1b]0;title\x07 {}", "漢字".repeat(80)), "\x1b[2Jkey".repeat(9): "\x1b[2J"});
    scratch.write("odd.log", format!("{odd}\n"));
    for (summary, columns) in SUMMARIES.into_iter().flat_map(|summary| [(summary, 20), (summary, 60), (summary, 120)]) {
        let line = format!("lograil {INCIDENT} odd.log {summary} --color never");
        let ended = scratch.start_on_terminal(&line, columns, Stream::Stdout).wait();
        let shown = ended.success();
        assert!(
            !shown.contains(['\x1b', '\x07']) && shown.lines().all(|line| line.width() <= columns.into()),
            "{shown}"
        );
        assert!(summary != "--histogram" || (8..24).contains(&shown.lines().count()), "{shown}");
    }
}

#[test]
fn with_follow_a_terminal_gets_drafts_and_a_stop_gives_the_result() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..41));
    let running = scratch.start_on_terminal("lograil a.log --patterns -f --color never", 80, Stream::Stdout);
    running.shows_among("41");
    scratch.append("a.log", numbered(41..57));
    running.shows_among("57");
    let ended = running.stop();
    let last = ended.success().rsplit("\x1b[J").next().unwrap();
    assert!(
        last.contains("57") && last.ends_with("line <*>\n") && !ended.stdout.contains("\x1b[?1049"),
        "{:?}",
        ended.stdout
    );
}

#[test]
fn a_run_that_is_stopped_before_its_end_gives_no_summary() {
    let scratch = Scratch::new();
    scratch.shell("mkfifo pipe");
    let running = scratch.start("lograil pipe -c --admin 0");
    let mut pipe = scratch.appender("pipe");
    std::io::Write::write_all(&mut pipe, b"one\n").unwrap();
    running.reports("/outputs/0/records_read", 1);
    running.signal(Signal::INT);
    let ended = running.wait();
    ended.ends_with(74, "no summary");
    assert_eq!(ended.stdout, "");
}

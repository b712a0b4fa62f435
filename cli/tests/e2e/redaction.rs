//! What a query removes or replaces reaches no output, and log text reaches no place where it doesn't belong.

use crate::support::client::get;
use crate::support::receiver::Receiver;
use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, piped};
use serde_json::{Value, json};

fn rows(log: &str, query: &str) -> Vec<Value> {
    piped(format!("{log}\n"), &format!("lograil -o json --sql \"{query}\"")).json()
}

#[test]
fn a_nested_path_is_edited_however_the_record_spells_it() {
    let log = r#"{"user":{"id":7,"password":"a","password":"b"},"password":"own"}
{"user":[{"password":"c"},{"id":1.50}]}
{"user.password":"d","user.id":2}
user.password=e n=1
{"user":"{\"password\":\"f\"}"}
{"user":null}"#;
    let without = [
        json!({"user": {"id": 7}, "password": "own"}),
        json!({"user": [{}, {"id": 1.5}]}),
        json!({"user.id": 2}),
        json!({"n": 1}),
        json!({"user": "{\"password\":[removed]"}),
        json!({"user": null}),
    ];
    for edit in ["EXCEPT (user.password)", "EXCLUDE (user.password)", "EXCEPT (logs.user['password'])"] {
        assert_eq!(rows(log, &format!("SELECT * {edit} FROM logs")), without, "{edit}");
    }
    let replaced = rows(log, "SELECT * EXCEPT (user.id) REPLACE (upper(user.password) AS user.password) FROM logs");
    assert_eq!(replaced[0], json!({"user": {"password": "A"}, "password": "own"}));
    assert_eq!(replaced[2], json!({"user.password": null}));
    let deep = rows(r#"{"a":{"b.c":{"d":1,"e":2},"b":{"c":{"d":3}}}}"#, "SELECT * EXCEPT (a.b.c.d) FROM logs");
    assert_eq!(deep, [json!({"a": {"b.c": {"e": 2}, "b": {"c": {}}}})]);
}

#[test]
fn an_outer_query_cannot_bring_back_what_an_inner_one_removed() {
    let log = r#"{"msg":"secret","user":{"id":7,"password":"secret"}}"#;
    let inner = "(SELECT * EXCEPT (user.password) REPLACE ('x' AS msg) FROM logs)";
    let outer = rows(log, &format!("SELECT user, user.password AS p, _message FROM {inner}"));
    assert_eq!(outer, [json!({"user": {"id": 7}, "p": null, "_message": "x"})]);
    assert_eq!(rows(log, "SELECT * EXCEPT (user.password) FROM (SELECT user FROM logs)"), [json!({"user": {"id": 7}})]);
    for (edit, left) in [("REPLACE ('x' AS _message)", json!("x")), ("EXCEPT (_message)", json!(null))] {
        let outer =
            rows(r#"{"msg":"secret","body":"own"}"#, &format!("SELECT msg, body FROM (SELECT * {edit} FROM logs)"));
        assert_eq!(outer, [json!({"msg": left, "body": "own"})]);
    }
    let broken = rows(
        r#"{"password":"secret" "#.repeat(2).as_str(),
        "SELECT message FROM (SELECT * EXCEPT (password) FROM logs)",
    );
    assert_eq!(broken, [json!({"message": "{\"password\":[removed]"})]);
}

#[test]
fn replacing_a_built_in_column_replaces_the_field_that_it_came_from() {
    let log = r#"{"ts":1767225600,"lvl":"info","msg":"card 4111"}
{"time":"2026-01-01T00:00:00Z","level":30,"body":"card 4111"}
{"log":{"level":"info","file":"a"}}
2026-01-01 00:00:00 INFO card 4111"#;
    let query = "SELECT * REPLACE (replace(_message, '4111', 'X') AS _message, 'error' AS _level, \
                 _time + INTERVAL '1 hour' AS _time) FROM logs";
    let later = "2026-01-01T01:00:00Z";
    let expected = [
        json!({"ts": later, "lvl": "error", "msg": "card X"}),
        json!({"time": later, "level": "error", "body": "card X"}),
        json!({"log": {"level": "error", "file": "a"}, "_time": later}),
        json!({"message": "2026-01-01 00:00:00 INFO card X", "_level": "error", "_time": later}),
    ];
    assert_eq!(rows(log, query), expected);
    for layout in ["raw", "stream", "pretty", "table", "csv", "arrow"] {
        let shown = piped(log, &format!("(lograil -o {layout} --sql \"{query}\" | tr -cd '[:print:]')"));
        assert!(shown.success().contains("card X") && !shown.success().contains("4111"), "{layout}");
    }
    let receiver = Receiver::new();
    piped(log, &format!("lograil --sql \"{query}\" {}", receiver.flag())).success();
    for received in receiver.records() {
        assert_eq!((received.record.severity_number, received.record.time_unix_nano), (17, 1_767_229_200_000_000_000));
        assert!(!format!("{} {}", received.body(), received.attributes()).contains("4111"));
    }
    let first = log.lines().next().unwrap();
    assert_eq!(rows(first, "SELECT * EXCEPT (_message, _time) FROM logs"), [json!({"lvl": "info"})]);
    assert_eq!(rows(first, "SELECT *, 'x' AS _message FROM logs")[0]["msg"], "x");
}

#[test]
fn a_removed_value_does_not_go_out_in_a_line_that_was_not_parsed() {
    let lines = [
        r#"{"password": "secret", "ratio": NaN}"#.to_owned(),
        "{\"m\":\"a\tb\",\"password\":\"secret\"}".to_owned(),
        format!(r#"{{"password":"secret","body":"{}"}}"#, "x".repeat(500)),
        r#"{"user":{"pass\u0077ord":"secret"}"#.to_owned(),
        r#"2026-01-01 00:00:00 INFO got {'password': 'secret'}"#.to_owned(),
        r#"<13>Jan  1 00:00:00 box app: {"password":"secret"}"#.to_owned(),
        r#"login password="secret"#.to_owned(),
    ];
    let log = lines.join("\n") + "\nshe changed her password today\n";
    for edit in [
        "EXCEPT (password)",
        "EXCEPT (user.password)",
        "REPLACE (sha256(password) AS password)",
        "EXCEPT (password) REPLACE (trim(_message) AS _message)",
        "EXCEPT (password) REPLACE (replace(_message, chr(58), chr(32)) AS _message)",
    ] {
        let ended = piped(&log, &format!("lograil --max-record 200 -o json --sql 'SELECT * {edit} FROM logs'"));
        assert!(!ended.success().contains("secret"), "{edit}: {}", ended.success());
        assert_eq!(ended.json()[lines.len()], json!({"message": "she changed her password today"}));
    }
}

#[test]
fn an_extracted_value_that_is_removed_leaves_the_line_too() {
    let run = |edit: &str| {
        let flags = format!("-e 'as %{{WORD:name}} in %{{INT:ms}}' --sql 'SELECT * {edit} FROM logs'");
        piped("login as alice in 30\n", &format!("lograil -o json {flags}")).json()
    };
    let extracting = r#"lograil -o json -e 'login (?P<word>[^"]+)' --sql"#;
    for query in ["SELECT * EXCEPT (word) FROM logs", "SELECT _message FROM (SELECT * EXCEPT (word) FROM logs)"] {
        let ended = piped("login secret\n{\"msg\":\"login secret\\u0026\"}\n", &format!("{extracting} '{query}'"));
        assert!(!ended.success().contains("secret") && ended.json().len() == 2, "{}", ended.stdout);
    }
    assert_eq!(run("EXCEPT (name)"), [json!({"message": "login as [removed] in 30", "ms": "30"})]);
    assert_eq!(run("REPLACE (int(ms) AS ms)"), [json!({"message": "login as alice in 30", "name": "alice", "ms": 30})]);
}

#[test]
fn a_record_cannot_choose_its_origin() {
    let (scratch, bulk) = (
        Scratch::new(),
        Recorder::new(|request, kept| {
            kept.push(String::from_utf8_lossy(request.body).into_owned());
            reply(200, r#"{"errors":false}"#)
        }),
    );
    let line = r#"{"_log":{"namespace":"kube-system"},"_log.pod":"other","_log_original":1}"#;
    scratch.write("pods/team-a_web_123/app/0.log", format!("{line}\n"));
    let outputs = format!("--to file=out --to elasticsearch={}/logs --compress none", bulk.url());
    scratch.shell(&format!("lograil --no-follow pods/*/*/0.log {outputs}"));
    for shipped in [&*scratch.read("out"), bulk.kept()[0].lines().nth(1).unwrap()] {
        let record: Value = serde_json::from_str(shipped).unwrap();
        assert_eq!((&record["_log"]["namespace"], &record["_log_original"]), (&json!("team-a"), &json!(1)));
        assert_eq!((shipped.matches("\"_log\"").count(), shipped.matches("kube-system").count()), (1, 1));
    }
    assert!(!bulk.kept()[0].contains("_log.pod"));
}

#[test]
fn the_diagnostics_leave_out_what_a_server_quotes() {
    let item = r#"{"errors":true,"items":[{"create":{"status":400,"error":{"type":"mapper_parsing_exception","reason":"value: 'alice'"}}}]}"#;
    let partial = r#"{"partialSuccess":{"rejectedLogRecords":1,"errorMessage":"alice"}}"#;
    for (kind, status, body, shown) in [
        ("elasticsearch", 200, item, "mapper_parsing_exception"),
        ("loki", 400, "entry 'alice' is invalid", "400"),
        ("http", 500, "cannot store alice", "500"),
        ("http", 200, "<html>alice", "200"),
        ("otlp", 400, partial, "400"),
    ] {
        let (scratch, server) = (Scratch::new(), Recorder::<()>::new(move |_, _| reply(status, body)));
        scratch.write("a.log", "{\"user\":\"alice\"}\n");
        let running = scratch.start(&format!("lograil a.log --admin 0 --to {kind}={}/logs", server.url()));
        running.reports("/outputs/0/output_failing", 1);
        running.says("alice");
        assert!(running.status()["outputs"][0]["last_error"].as_str().unwrap().contains(shown), "{kind}");
        for path in ["/status", "/metrics", "/"] {
            assert!(!get(running.address("diagnostics"), path).body.contains("alice"), "{kind} {path}");
        }
    }
}

#[test]
fn no_file_that_lograil_creates_is_readable_by_others() {
    let scratch = Scratch::new();
    scratch.write("a.log", "private\n");
    scratch
        .shell("umask 0; mkdir made made/state; lograil --no-follow a.log --state-dir made/state --to file=made/out");
    assert_eq!(scratch.shell("find made -type f -perm /o=rwx"), "");
    assert_eq!(scratch.shell("stat -c %a made/out made/state/checkpoint"), "640\n600\n");
}

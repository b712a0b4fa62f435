//! What the comparison with DataFusion can't show: mixed types, functions for logs, tables and refusals.

use crate::support::receiver::Receiver;
use crate::support::{Scratch, piped, utf16};
use serde_json::json;

#[track_caller]
fn rows(input: &str, query: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("a.log", input);
    scratch.write("query", query);
    scratch.shell(r#"lograil --no-follow a.log -o json --sql "$(cat query)""#)
}

#[test]
fn types_are_judged_value_by_value() {
    let statuses = ["503", "\"503\"", "\"n/a\"", "200", "500.0", "null", "true", "[600]", "\"40\""];
    let input = statuses.map(|status| format!("{{\"status\":{status}}}\n")).concat() + "{}\nplain text\n";
    let column = |query: &str| rows(&input, query).replace("{\"status\":", "").replace("}\n", " ");
    assert_eq!(column("SELECT status FROM logs WHERE status >= 500"), r#"503 "503" 500.0 "#);
    assert_eq!(column("SELECT status FROM logs WHERE NOT status >= 500"), r#"200 "40" "#);
    assert_eq!(column("SELECT status FROM logs ORDER BY 1 LIMIT 5"), r#""40" 200 500.0 503 "503" "#);
    assert_eq!(column("SELECT count(*) AS status FROM logs GROUP BY logs.status LIMIT 2"), "2 1 ");
    assert_eq!(
        rows(&input, "SELECT min(status) AS a, max(status) AS b, sum(status) AS c, count(status) AS d FROM logs"),
        "{\"a\":\"40\",\"b\":\"n/a\",\"c\":1746.0,\"d\":8}\n"
    );
}

#[test]
fn numbers_are_exact_and_bad_arithmetic_is_null() {
    let input =
        "{\"n\":9007199254740993,\"x\":1e100,\"p\":1.50}\n{\"n\":9223372036854775807,\"x\":1.0}\n{\"x\":-1e100}\n";
    assert_eq!(rows(input, "SELECT p FROM logs WHERE n = 9007199254740993"), "{\"p\":1.50}\n");
    assert_eq!(rows(input, "SELECT p FROM logs WHERE n = 9007199254740992"), "");
    assert_eq!(rows(input, "SELECT sum(n) AS n, sum(x) AS x FROM logs"), "{\"n\":9232379236109516800,\"x\":1.0}\n");
    assert_eq!(
        rows(input, "SELECT n + n AS a, n / 0 AS b, CAST(_raw AS INT) AS c, sqrt(-x) AS d FROM logs LIMIT 1 OFFSET 1"),
        "{\"a\":null,\"b\":null,\"c\":null,\"d\":null}\n"
    );
}

#[test]
fn names_reach_into_objects_and_quotes_name_a_key_exactly() {
    let input =
        r#"{"a":{"b":1,"c":[5,{"d":6}]},"a.b":2,"@level":"x","A":3,"level":"WARNING","msg":"hi","ts":1769853600}"#;
    let query = r#"SELECT a.b AS p, "a.b" AS q, "@level" AS r, A, a.c[2].d AS s, _level, _message, _time FROM logs"#;
    assert_eq!(
        rows(input, query).trim(),
        r#"{"p":1,"q":2,"r":"x","A":3,"s":6,"_level":"warn","_message":"hi","_time":"2026-01-31T10:00:00Z"}"#
    );
    assert_eq!(
        rows(input, r#"SELECT * EXCEPT (a, "a.b", "@level", ts) REPLACE (A + 1 AS A), 7 AS msg FROM logs"#).trim(),
        r#"{"A":4,"level":"WARNING","msg":7}"#
    );
}

#[test]
fn functions_for_logs() {
    let input = r#"{"m":"GET /a from 10.0.0.1 took 12ms","j":"{\"items\":[{\"id\":7}]}","n":"3.7","e":"abc"}"#;
    for (expression, expected) in [
        (
            "grok(m, '%{WORD:verb} %{NOTSPACE} from %{IP:ip} took %{INT:ms:int}')",
            json!({"verb": "GET", "ip": "10.0.0.1", "ms": 12}),
        ),
        ("grok(m, 'took %{INT:ms}').ms + 1", json!(13)),
        ("grok(e, '%{IP:ip}')", json!(null)),
        (r"regexp_extract(m, '(\w+) (?P<path>\S+)', 1) || regexp_extract(m, ' (?P<path>\S+)', 'path')", json!("GET/a")),
        ("json(j, '$.items[0].id')", json!(7)),
        ("json(m, 'a')", json!(null)),
        ("int(n) + float(n)", json!(6.7)),
        // The published test vectors.
        ("hash(e)", json!(0x78af_5f94_892f_3950_u64 >> 1)),
        ("sha256(e)", json!("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")),
        ("now() - INTERVAL '1 minute' < _time", json!(true)),
    ] {
        let row = rows(input, &format!("SELECT {expression} AS v FROM logs"));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&row).unwrap()["v"], expected, "{expression}");
    }
}

#[test]
fn percentiles_are_within_their_stated_error() {
    let input: String = (1..=10_000).map(|n| format!("n={n} m=1\n")).collect();
    let query = "SELECT approx_percentile_cont(n, 0.99) AS high, approx_median(n) AS middle FROM logs";
    let row: serde_json::Value = serde_json::from_str(&rows(&input, query)).unwrap();
    for (name, exact) in [("high", 9900.0), ("middle", 5000.0)] {
        assert!((row[name].as_f64().unwrap() / exact - 1.0).abs() < 0.0052, "{row}");
    }
}

#[test]
fn a_query_that_cannot_run_is_refused_with_a_caret_under_the_place() {
    for (query, place, reason) in [
        ("SELECT lowr(a) FROM logs", "lowr", "lower"),
        ("SELECT a FROM events", "events", "logs"),
        ("SELECT a, count(*) FROM logs", "a,", "GROUP BY"),
        ("SELECT a FROM logs WHERE count(*) > 1", "count", "aggregate"),
        ("SELECT a FROM logs WHERE a ~ '('", "'('", "regex"),
        ("SELECT a FROM logs WHERE _time > 'soon'", "'soon'", "not a time"),
        ("SELECT geo_lookup(ip) FROM logs", "ip)", "--geo"),
        ("SELECT a FROM logs WHERE a = = 1", "= 1", "xpected"),
    ] {
        let ended = piped("", &format!("lograil --sql \"{query}\""));
        ended.ends_with(64, reason);
        let lines: Vec<_> = ended.stderr.lines().collect();
        let shown = lines.iter().position(|line| line.ends_with(query)).expect(&ended.stderr);
        assert_eq!(lines[shown + 1].find('^'), lines[shown].find(place), "{}", ended.stderr);
    }
    for (flags, message) in [
        ("--sql 'DELETE FROM logs'", "SELECT"),
        ("input --sql 'SELECT row_number() OVER () FROM logs'", "a window function needs input that ends"),
        ("input --sql 'SELECT a FROM logs UNION SELECT b FROM logs'", "UNION needs input that ends"),
        ("input --where 'a IN (SELECT b FROM logs)'", "add --no-follow"),
        ("--where 'a = 1 LIMIT 2'", "--where:"),
        ("--table t=t.csv", "no query"),
        ("--where a --geo input", "no MMDB file"),
        ("input --to null --sql 'SELECT count(*) FROM logs'", "date_bin"),
        (&format!("--where '{}1{}'", "(".repeat(5000), ")".repeat(5000)), "--where:"),
        (&format!("--where 'a{} > 0'", "+a".repeat(20_000)), "deep"),
    ] {
        piped("", &format!("lograil {flags}")).ends_with(64, message);
    }
}

#[test]
fn a_name_that_no_record_had_gets_a_hint() {
    let ended = piped("status=500 a=1\nb=2 c=3\n", "lograil --where 'staus = 500 OR b = 7'");
    assert_eq!(ended.success(), "");
    assert_eq!(ended.stderr, "lograil: no record has a field staus; did you mean status?\n");
}

const JOIN: &str = "--sql 'SELECT n, team FROM logs LEFT JOIN t USING (service)' -o raw";

#[test]
fn a_table_gives_the_same_rows_however_it_was_saved() {
    let scratch = Scratch::new();
    scratch.write("a.log", "n=1 service=api\nn=2 service=7\nn=3 service=other\n");
    for table in [
        b"service,team\napi,\"Core, East\"\n7,Data\n".to_vec(),
        "\u{FEFF}service;team;\r\n\r\n api ;Core, East;\r\n;;\r\n7;Data;".into(),
        b"sep=|\nservice|team\napi|Core, East\n7|Data\n".to_vec(),
        utf16("\u{FEFF}service\tteam\r\napi\tCore, East\r\n7\tData\r\n"),
        b"{\"service\":\"api\",\"team\":\"Core, East\"}\r\n\r\n{\"team\":\"Data\",\"service\":7}".to_vec(),
    ] {
        scratch.write("t", table);
        assert_eq!(
            scratch.shell(&format!("lograil --no-follow a.log --table t=t {JOIN}")),
            "1\tCore, East\n2\tData\n3\t\n"
        );
    }
    scratch.write("t", "service,team\napi,Core,East\n");
    scratch.run(&format!("lograil a.log --table t=t {JOIN}")).ends_with(64, "line 2");
}

#[test]
fn a_table_is_read_again_when_it_changes_and_kept_if_the_new_one_is_bad() {
    let scratch = Scratch::new();
    scratch.write("a.log", "n=1 service=api\n");
    scratch.write("t", "service,team\napi,old\n");
    let running = scratch.start(&format!("lograil a.log --table t=t {JOIN}"));
    running.shows("1\told\n");
    for (number, table) in [(2, "service,team\napi,new\n"), (3, "service,owner\napi,nobody\n")] {
        scratch.write("next", table);
        scratch.shell("mv next t");
        scratch.append("a.log", format!("n={number} service=api\n"));
        running.shows_among(&format!("{number}\tnew\n"));
    }
    running.stop().ends_with(0, "has no column team; keeping the table as it was");
}

#[test]
fn reshaped_records_are_shipped_with_their_time_and_level() {
    let receiver = Receiver::new();
    let input = r#"{"ts":"2026-01-31T10:00:00Z","level":"error","msg":"boom","password":"x","user":{"id":7}}"#;
    for list in ["* EXCEPT (password, user), user.id AS id", "_time, _level, _message, user.id AS id"] {
        piped(input, &format!("lograil --sql 'SELECT {list} FROM logs' {}", receiver.flag())).success();
        let received = receiver.records().pop().unwrap();
        assert_eq!((received.body(), received.attributes()), (json!("boom"), json!({"id": 7})));
        assert_eq!((received.record.time_unix_nano, received.record.severity_number), (1_769_853_600_000_000_000, 17));
    }
}

#[test]
fn state_past_the_limit_stops_the_run_and_names_the_flag() {
    let input: String = (0..100_000).map(|n| format!("n={n} m=1\n")).collect();
    for query in [
        "n, count(*) FROM logs GROUP BY 1",
        "count(DISTINCT n) FROM logs",
        "DISTINCT n FROM logs",
        "* FROM logs ORDER BY n",
    ] {
        piped(&input, &format!("lograil --query-memory 1MiB --sql 'SELECT {query}'")).ends_with(74, "--query-memory");
    }
    let top = piped(&input, "lograil --query-memory 1MiB -o raw --sql 'SELECT n FROM logs ORDER BY n DESC LIMIT 2'");
    assert_eq!(top.success(), "99999\n99998\n");
}

#[test]
fn pushdown_buffer_size_and_threads_never_change_the_rows() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(5));
    let values = [
        r#""needle""#,
        r#""\u006eeedle""#,
        r#""a\/b""#,
        r#""a/b""#,
        r#""hay needle hay""#,
        r#""say \"needle\"""#,
        r#""NEEDLE""#,
        "500",
        r#""500""#,
        "5e2",
        "0.1",
        "1e17",
        "-3",
        "true",
        "null",
        r#"{"k":"needle"}"#,
        r#"["needle"]"#,
        r#""é""#,
        r#""\u00e9""#,
    ];
    let mut line = |number| {
        let [a, b] = [0; 2].map(|_| random.choice(values).unwrap());
        match random.u8(..12) {
            0 => format!("n={number} a={a} b\n"),
            1 => format!("<11>1 2026-01-31T10:00:00Z host needle - - - {a}\n"),
            2 => format!("torn {{\"a\":{a}\n"),
            3 => format!("{{\"n\":{number},\"b\":{b}}}\n"),
            _ => format!("{{\"n\":{number},\"a\":{a},\"b\":{b},\"msg\":{a}}}\n"),
        }
    };
    scratch.write("a.log", (0..6000).map(&mut line).collect::<String>());
    let conditions = [
        "a = 'needle'",
        "a = 'a/b'",
        "a = 'é'",
        "a = '500'",
        "a = 500",
        "b = 'true'",
        "a LIKE '%needle%'",
        "a ~ 'ne+dle'",
        "a.k = 'needle'",
        "a IN ('needle', 'a/b')",
        "contains(_message, 'y \"needle')",
        "starts_with(b, 'hay')",
        "a = 'needle' OR b > 0",
        "a = 'needle' AND b <> 'needle'",
        "NOT a = 'needle'",
        "severity = 'err'",
        "_level = 'error'",
    ];
    let shapes = [
        "* FROM logs WHERE @",
        "b, count(*), sum(b), avg(n), min(a), max(a), count(DISTINCT a), approx_median(n) FROM logs WHERE @ GROUP BY 1",
        "DISTINCT a, b FROM logs WHERE @",
        "n, b FROM logs WHERE @ ORDER BY b DESC LIMIT 50",
    ];
    for (condition, shape) in conditions.iter().flat_map(|condition| shapes.map(|shape| (condition, shape))) {
        let run = |condition: &str, flags: &str| {
            scratch.write("query", format!("SELECT {}", shape.replace('@', condition)));
            scratch.shell(&format!(r#"lograil --no-follow a.log -o json --sql "$(cat query)" {flags}"#))
        };
        // Nothing is pushed down through a function.
        let plain = run(&format!("coalesce(({condition}), false)"), "--threads 1");
        let flags = format!("--threads {} --memory {}KiB", random.u8(1..5), 64 << random.u8(..6));
        assert!(!plain.is_empty() && run(condition, &flags) == plain, "{condition} in {shape} with {flags}");
    }
}

#[test]
fn a_repeated_value_is_not_taken_for_one_that_is_nearly_the_same() {
    let twins = ["null", r#""""#, r#""\u0000""#, r#""1.50""#, "1.50", r#""twelve bytes""#, r#""twelve bytes!""#];
    for others in [0, 10, 300] {
        let values = twins.map(String::from).into_iter().chain((1000..1000 + others).map(|other| other.to_string()));
        let input = values.map(|value| format!("{{\"v\":{value}}}\n")).collect::<String>().repeat(3);
        let groups = rows(&input, "SELECT count(*) AS n FROM logs GROUP BY v");
        assert_eq!(groups, "{\"n\":3}\n".repeat(twins.len() + others));
        let ones = rows(&input, "SELECT count(*) AS n FROM logs WHERE v > 1 AND v < 1005");
        assert_eq!(ones, format!("{{\"n\":{}}}\n", 3 * (2 + others.min(5))));
    }
}

#[test]
fn a_cell_that_looks_like_a_decimal_joins_by_its_spelling_and_else_by_its_value() {
    let scratch = Scratch::new();
    scratch.write("t", "service,team\n1.1,old\n1.10,new\n2.0,next\n");
    let records = [r#""1.1""#, r#""1.10""#, r#""2.0""#, "2"].map(|value| format!("{{\"n\":0,\"service\":{value}}}\n"));
    scratch.write("a.log", records.concat());
    let command = format!("lograil --no-follow a.log --table t=t {JOIN}");
    assert_eq!(scratch.shell(&command), "0\told\n0\tnew\n0\tnext\n0\tnext\n");
    scratch.run(&format!("{command} --table unused=absent")).ends_with(64, "cannot read absent");
    for flag in ["--table t=t", "--lateness 1m"] {
        scratch.run(&format!("lograil a.log {flag}")).ends_with(64, "there is no query to use it");
    }
}

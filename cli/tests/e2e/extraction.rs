use crate::support::receiver::Receiver;
use crate::support::{Scratch, piped};
use lograil_bench::workload::Workload;
use serde_json::json;

#[test]
fn groups_are_what_sed_finds() {
    let scratch = Scratch::new();
    Workload::Access.write(scratch.appender("a.log"), 5000, 1).unwrap();
    scratch.append("a.log", "\"decoy\" \"PUT /late HTTP/2\" 201\nno match\n\"GET /é HTTP/1.1\" 200\n");
    let ours =
        scratch.shell(r#"lograil --no-follow a.log -o csv -e '"(?P<method>\w+) (?P<path>\S+) [^"]*" (?P<status>\d+)'"#);
    let theirs = scratch.shell(r#"LC_ALL=C sed -nE 's/.*"([A-Z]+) ([^ ]+) [^"]*" ([0-9]+).*/\1,\2,\3/p' a.log"#);
    assert!(ours == format!("method,path,status\n{theirs}") && ours.lines().count() == 5003);
}

#[test]
fn the_first_pattern_that_matches_adds_typed_fields() {
    let input = "took 007 ms at .5\nTOOK -x ms at 1\nuser ann\n{\"user\":{\"a\":1},\"note\":\"user bob\"}\nnothing\n";
    let ended = piped(
        input,
        "lograil -o json -i -e 'took %{NOTSPACE:t.ms:int} ms at %{NUMBER:rate:float}' -e 'user (?<user>\\w+)' -e '(?<never>user)'",
    );
    let expected = [
        json!({"message": "took 007 ms at .5", "t.ms": 7, "rate": 0.5}),
        json!({"message": "TOOK -x ms at 1", "t.ms": "-x", "rate": 1}),
        json!({"message": "user ann", "user": "ann"}),
        json!({"user": "bob", "note": "user bob"}),
        json!({"message": "nothing"}),
    ];
    assert_eq!(ended.json(), expected);
}

#[test]
fn the_combined_access_log_pattern_works_when_shipping_too() {
    let line = r#"2001:db8::1 - ann [01/Jan/2026:00:00:01 +0000] "GET /a?b=c HTTP/1.1" 404 12 "-" "curl/8 \"x\"""#;
    let receiver = Receiver::new();
    piped(line, &format!("lograil -e '%{{COMBINEDAPACHELOG}}' {}", receiver.flag())).success();
    let received = &receiver.records()[0];
    let expected = json!({"client": "2001:db8::1", "user": "ann", "method": "GET", "path": "/a", "query": "b=c", "protocol": "HTTP/1.1", "status": 404, "clientip": "2001:db8::1", "ident": "-", "auth": "ann", "verb": "GET", "request": "/a?b=c", "httpversion": "1.1", "response": 404, "bytes": 12, "referrer": "-", "agent": r#"curl/8 \"x\""#});
    assert_eq!(
        (received.attributes(), received.body(), received.record.time_unix_nano),
        (expected, json!(line), 1_767_225_601_000_000_000)
    );
}

#[test]
fn data_patterns_take_all_the_lines_of_a_joined_record() {
    let trace = "failed\njava.lang.IllegalStateException: boom\n\tat shop.Pay.run(Pay.java:42)";
    for pattern in ["%{GREEDYDATA:rest}", "%{DATA:rest}$"] {
        let command = format!("lograil --multiline auto -o json -e '%{{LOGLEVEL:level}} {pattern}'");
        assert_eq!(piped(format!("2026-01-02 03:04:05 ERROR {trace}\n"), &command).json()[0]["rest"], trace);
    }
}

#[test]
fn grok_patterns_give_what_those_of_logstash_give() {
    for (pattern, line, expected) in [
        ("%{POSINT:x}", "node01 took 42", Some("42")),
        ("%{NONNEGINT:x}", "eth0 lost 0012", Some("0012")),
        ("%{MONTH:x}", "summary of Feb", Some("Feb")),
        ("%{MONTH:x}", "Marketing am 3. März", Some("März")),
        ("%{DAY:x}", "Monitor", Some("Mon")),
        (r"\[%{LOGLEVEL:x}\]", "[Information] up", Some("Information")),
        (r"\[%{LOGLEVEL:x}\]", "[INF] up", Some("INF")),
        ("%{IP:x}", "conn_10.0.0.1_80", Some("10.0.0.1")),
        ("conn_%{IP:x}_80", "conn_10.0.0.1_80", Some("10.0.0.1")),
        ("%{IP:x}", "10.0.0.256 1110.0.0.1", None),
        ("conn_%{IPORHOST:x}_80", "conn_10.0.0.1_80", Some("10.0.0.1")),
        ("^%{IP:x}", "v10.0.0.1", None),
        ("%{GREEDYDATA}%{IP:x}", "from 10.0.0.1 to_192.168.0.1", Some("192.168.0.1")),
        ("%{DATA:x}%{IP}", "conn_10.0.0.1", Some("conn_")),
        ("from %{IP:x}?!", "from !", None),
        (".*%{NUMBER:x}", "took -12.5", Some("-12.5")),
        ("took=.*%{NUMBER:x}", "took=12", Some("12")),
        ("%{NUMBER:x} ms", "5-10 ms or 7 ms", Some("7")),
        ("%{QS:x}", r#"a \" and `b`"#, Some("`b`")),
        ("%{TIME:x}", "10:20:99 10:20:30Z", Some("10:20:30")),
        ("%{WINPATH:x}", r"C:\Program Files\a.exe", Some(r"C:\Program Files\a.exe")),
        ("%{URIPATH:x}", "[/a/b#c]", Some("/a/b#c")),
        ("%{HOSTNAME:x}", "db_1", Some("db")),
        ("%{EMAILADDRESS:x}", "to <o'neil@example.org>", Some("o'neil@example.org")),
        ("%{MAC:x}", "00:11-22:33-44:55", None),
        ("%{TIMESTAMP_ISO8601:x} up", "2026-01-02 03:04:05:123 up", Some("2026-01-02 03:04:05:123")),
        ("%{HTTPDATE:x}", "[02/Jan/2026:03:04:05.678 +0000]", Some("02/Jan/2026:03:04:05.678 +0000")),
        ("%{SYSLOGBASE} %{WORD:x}", "Jan  2 03:04:05 <4.6> db app:web[7]: up", Some("up")),
        ("%{COMMONAPACHELOG} %{WORD:x}", r#"::1 - - [02/Jan/2026:03:04:05 +0000] "-" - - cut"#, Some("cut")),
    ] {
        let ended = piped(format!("{line}\n"), &format!("lograil -o json -e '{pattern}'"));
        assert_eq!(ended.json()[0]["x"].as_str(), expected, "{pattern} on {line}");
    }
}

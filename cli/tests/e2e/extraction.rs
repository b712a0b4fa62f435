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
    let expected = json!({"clientip": "2001:db8::1", "ident": "-", "auth": "ann", "verb": "GET", "request": "/a?b=c", "httpversion": "1.1", "response": 404, "bytes": 12, "referrer": "-", "agent": r#"curl/8 \"x\""#});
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

//! The flags that people bring from grep, tail and other log viewers, and the hints that they get.

use crate::support::{Scratch, Stream, numbered, piped};
use jiff::{Timestamp, ToSpan};
use serde_json::json;

#[test]
fn a_level_keeps_what_is_as_severe_with_its_stack_trace() {
    let error = "2026-01-01 00:00:02 ERROR failed\njava.io.IOException: closed\n\tat a.B.c(B.java:1)\n";
    let warning = "2026-01-01 00:00:03 WARN slow\nTypeError: x is not a function\n    at run (a.js:1:2)\n";
    let log = format!(
        "2026-01-01 00:00:01 INFO retried\n\tat a.B.d(B.java:2)\n{error}{warning}2026-01-01 00:00:04 DEBUG on\n"
    );
    assert_eq!(piped(&log, "lograil -l error -o raw").success(), error);
    assert_eq!(piped(&log, "lograil -l WARNING -o raw").success(), format!("{error}{warning}"));
    assert_eq!(piped(&log, "lograil -l warn --where \"_message LIKE '%slow%'\" -c").success(), "1\n");
    assert_eq!(piped(&log, "lograil -l fatal").stderr, "");
    piped("status=500\n", "lograil -l error").ends_with(0, "no record has a level");
    piped(&log, "lograil -l loud").ends_with(64, "not one of trace, debug");
}

#[test]
fn fixed_strings_are_not_regexes() {
    let log = "a.b[0]\naxb0\nA.B[0] (x\n";
    assert_eq!(piped(log, "lograil -F -m 'a.b[0]' -o raw").success(), "a.b[0]\n");
    assert_eq!(piped(log, "lograil -Fi -m 'a.b[0]' -x '(x' -c").success(), "1\n");
}

#[test]
fn hidden_fields_are_left_out_of_each_layout() {
    let log = "{\"msg\":\"hi\",\"pid\":1,\"http\":{\"agent\":\"curl\",\"status\":200}}\n";
    let hide = "lograil --hide pid --hide http.agent";
    assert_eq!(piped(log, hide).success(), "hi http.status=200\n");
    assert_eq!(piped(log, &format!("{hide} -o json")).json(), [json!({"msg": "hi", "http": {"status": 200}})]);
    assert_eq!(piped(log, &format!("{hide} -o csv")).success(), "msg,http,_extra\nhi,\"{\"\"status\"\":200}\",\n");
    let log = r#"{"ts":1700000000,"level":"info","msg":"hi","list":[{"a":1,"b":2,"c":3}]}"#;
    assert_eq!(
        piped(log, "lograil --hide ts --hide level --hide 'list[].a' --hide list.b").success(),
        "hi list=[{\"c\":3}]\n"
    );
    piped(log, &format!("{hide} -o raw")).ends_with(64, "as it was written");
}

#[test]
fn since_takes_days_by_name_and_stamps_as_logs_write_them() {
    let now = Timestamp::now();
    let log: String = [49, 24, 0].map(|hours| format!("{} {hours}\n", now - hours.hours())).concat();
    // Each is far from midnight in one of these zones, so a day can't end during the test.
    let zone = if (6..18).contains(&(now.as_second() / 3600 % 24)) { "UTC" } else { "+12:00" };
    for (since, count) in [("today", "1\n"), ("yesterday", "2\n"), ("'Yesterday 01:00'", "2\n")] {
        assert_eq!(piped(&log, &format!("lograil -c --tz {zone} --since {since}")).success(), count, "{since}");
    }
    let log = "2020-10-10T13:55:35Z a\n2020-10-10T13:55:36.5Z b\n";
    for stamp in [
        "10/Oct/2020:15:55:36 +0200",
        "[10/Oct/2020:13:55:36 +0000]",
        "2020-10-10 13:55:36,123",
        "2020/10/10 13:55:36",
        "1602338136000",
    ] {
        assert_eq!(piped(log, &format!("lograil -c --tz UTC --since '{stamp}'")).success(), "1\n", "{stamp}");
    }
    piped(log, "lograil --since '03/04/2020 10:00:00'").ends_with(64, "--since");
}

#[test]
fn the_last_lines_of_a_pipe_are_refused() {
    piped(numbered(0..5), "lograil -n 2").ends_with(64, "tail");
}

#[test]
fn a_person_who_follows_is_told_early_why_nothing_shows() {
    let scratch = Scratch::new();
    scratch.write("a.log", "status=500\n".repeat(50));
    scratch.start_on_terminal("lograil a.log -m nothing", 80, Stream::Stdout).says("only the last 10 lines");
    let running = scratch.start_on_terminal("lograil a.log --from-start --where 'state = 500'", 80, Stream::Stdout);
    running.says("state");
    let said = running.stop().stderr;
    assert!(said.lines().count() == 1 && said.contains("status"), "{said}");
}

#[test]
fn a_window_that_reaches_into_a_rotated_file_names_it() {
    let scratch = Scratch::new();
    let line = format!("{} one\n", Timestamp::now());
    ["a.log", "a.log.1", "b.log", "b.log.1"]
        .into_iter()
        .for_each(|name| scratch.write(name, format!("{line}{name}\n")));
    scratch.shell("touch -t 202001010000 b.log.1");
    let said = |sources: &str| scratch.run(&format!("lograil -N {sources} --since 1h")).stderr;
    assert!(said("a.log b.log").contains("a.log.1") && !said("a.log b.log").contains("b.log.1"));
    assert_eq!(said("'a.log*' b.log"), "");
}

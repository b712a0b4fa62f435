use crate::support::{Scratch, piped};
use serde_json::{Value, json};

fn cri(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("2026-01-01T00:00:00Z {line}\n")).collect()
}

fn messages(records: Vec<Value>) -> Vec<String> {
    records.iter().map(|record| record["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn parts_are_joined_per_stream_before_the_filter_sees_them() {
    let input = cri(&["stdout P a", "stderr F x", "stdout F b", "stdout F", "stderr P never ended"]);
    assert_eq!(piped(&input, "lograil").success(), "x\nab\n\nnever ended\n");
    assert_eq!(piped(&input, "lograil -m '^ab$' -m stderr").success(), "ab\n");
    let docker = |log: &str, stream: &str| {
        format!("{}\n", json!({"log": log, "stream": stream, "time": "2026-01-01T00:00:00Z"}))
    };
    let input = docker("{\"a\":", "stdout") + &docker("x\n", "stderr") + &docker("1}\n", "stdout");
    assert_eq!(piped(input, "lograil -o json").json(), [json!({"message": "x"}), json!({"a": 1})]);
}

#[test]
fn parts_are_joined_across_chunks_and_inside_a_character() {
    let (scratch, text) = (Scratch::new(), "a".repeat(16_383) + "é end\n");
    let (first, second) = text.as_bytes().split_at(16_384);
    scratch.write(
        "a.log",
        [b"2026-01-01T00:00:00Z stdout P ", first, b"\n2026-01-01T00:00:00Z stdout F ", second].concat().repeat(50),
    );
    assert!(scratch.shell("lograil --no-follow a.log -o raw --memory 64KiB --threads 4") == text.repeat(50));
}

#[test]
fn parts_are_joined_across_a_rotation_and_flushed_on_a_timer() {
    let scratch = Scratch::new();
    scratch.write("0.log", cri(&["stdout F first"]));
    let running = scratch.start("lograil 0.log -o raw");
    running.shows("first\n");
    running.unaware_of(|| {
        scratch.append("0.log", cri(&["stdout P old"]));
        scratch.shell("mv 0.log 0.log.20260101-000000");
        scratch.write("0.log", cri(&["stdout F +new", "stdout P no end"]));
    });
    running.shows("first\nold+new\nno end\n");
}

#[test]
fn a_torn_wrapper_is_passed_on_marked_and_counted() {
    let torn = "stdout 2026-01-01T00:00:00Z stdout F second";
    let ended = piped(cri(&["stdout F first", torn, "stdout F third"]), "lograil -o json --stats");
    let marked = json!({"message": cri(&[torn]).trim(), "_malformed": true});
    assert_eq!(
        (ended.json(), ended.stat("malformed")),
        (vec![json!({"message": "first"}), marked, json!({"message": "third"})], 1)
    );
}

#[test]
fn endless_parts_are_cut_at_the_limit() {
    let input = cri(&["stdout P 0123456789"]).repeat(100_000) + &cri(&["stdout F end", "stdout F next"]);
    let ended = piped(input, "lograil --max-record 25 --stats");
    assert_eq!((ended.success(), ended.stat("truncated")), ("0123456789012345678901234[truncated]\nnext\n", 1));
}

#[test]
fn a_huge_line_is_cut_at_a_character_and_the_next_is_intact() {
    let (scratch, limit) = (Scratch::new(), 4 << 20);
    let exact = "y".repeat(limit);
    scratch.write("a.log", format!("short\nx{}\n{exact}\r\nlast\n", "é".repeat(5 << 20)));
    let cut = json!({"message": format!("x{}", "é".repeat(limit / 2 - 1)), "_truncated": true});
    let expected = [json!({"message": "short"}), cut, json!({"message": exact}), json!({"message": "last"})];
    assert!(scratch.run("lograil --no-follow a.log -o json").json() == expected);
    assert!(scratch.run("cat a.log | lograil -o json --memory 64KiB").json() == expected);
}

#[test]
fn auto_joins_the_stack_traces_of_four_languages() {
    let records = [
        "2026-01-01 00:00:00 ERROR failed\njava.lang.IllegalStateException: boom\n\tat com.example.App.run(App.java:12)\nCaused by: java.io.IOException\n\tat com.example.Io.read(Io.java:3)\n\t... 1 more",
        "2026-01-01 00:00:01 INFO between",
        "ERROR:root:failed\nTraceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    f()\nKeyError: 'a'\n\nDuring handling of the above exception, another exception occurred:\n\nTraceback (most recent call last):\n  File \"a.py\", line 3, in <module>\nValueError",
        "Traceback (most recent call last):\n  File \"b.py\", line 1, in <module>\nOSError: again",
        "panic: runtime error: index out of range\n\ngoroutine 1 [running]:\nmain.(*T).run(0x0, {0x1, 0x2})\n\t/src/main.go:8 +0x1d\ncreated by main.main in goroutine 1\n\t/src/main.go:3 +0x1\nexit status 2",
        "next (ordinary)",
        "thread 'main' panicked at src/main.rs:2:5:\nexplicit panic\nstack backtrace:\n   0: rust_begin_unwind\n             at /rustc/library/std/src/panicking.rs:1:5\nnote: Some details are omitted.",
        "last",
    ];
    let input = records.join("\n");
    assert_eq!(messages(piped(&input, "lograil --multiline auto -o json").json()), records);
    let wrapped: String = input.lines().map(|line| cri(&[&format!("stderr F {line}"), "stdout F noise"])).collect();
    assert_eq!(messages(piped(wrapped, "lograil --multiline auto -o json -x noise").json()), records);
}

#[test]
fn a_first_line_pattern_joins_across_chunks_and_loses_nothing_if_it_never_matches() {
    let (scratch, record) = (Scratch::new(), "[start] text\nmore\n\nand more");
    scratch.write("a.log", format!("{record}\n").repeat(5000));
    assert_eq!(
        messages(scratch.run(r"lograil --no-follow a.log --multiline '^\[' -o json --memory 64KiB").json()),
        [record; 5000]
    );
    let ended = scratch.run("lograil --no-follow a.log --multiline never -o raw --stats");
    assert!(ended.success() == scratch.read("a.log") && ended.stat("read") == 10);
}

#[test]
fn a_joined_record_is_flushed_after_silence_and_at_shutdown() {
    let scratch = Scratch::new();
    scratch.write("a.log", "first\n\tat frame\nsecond\n");
    let running = scratch.start("lograil a.log --multiline auto --state-dir state");
    running.shows("a.log | first\n\tat frame\na.log | second\n");
    scratch.append("a.log", "third\n\tat frame\n");
    assert!(running.stop().success().ends_with("a.log | third\n\tat frame\n"));
}

#[test]
fn a_record_with_no_time_has_that_of_its_first_wrapper_in_whichever_chunk_it_ends() {
    let (scratch, padding) = (Scratch::new(), "x".repeat(3000));
    let time = |number: usize| format!("2026-01-01T00:{:02}:{:02}.123456789Z", number / 60, number % 60);
    let lines = (0..300).map(|number| match number % 3 {
        0 => format!("{} stdout F whole\n", time(number)),
        1 => format!("{} stderr P {padding}\n{} stderr F end\n", time(number), time(999)),
        _ => format!("{} stdout F {{\"time\":\"{}\"}}\n", time(999), time(number)),
    });
    scratch.write("a.log", lines.collect::<String>());
    for options in ["", "--multiline auto", "-m end -C 3"] {
        let printed = scratch.shell(&format!("lograil --no-follow a.log --memory 64KiB -o json --meta on {options}"));
        let records = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut times: Vec<_> = records.map(|record| record["_log"]["time"].as_str().unwrap().to_owned()).collect();
        times.sort();
        assert!(times.into_iter().eq((0..300).map(time)), "{options}");
    }
}

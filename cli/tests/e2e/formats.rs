use crate::support::{Scratch, gzip, piped, utf16, zstd};
use lograil_bench::workload::Workload;
use serde_json::json;

#[test]
fn auto_reads_each_line_of_a_mixed_file_in_its_own_format() {
    let cases = [
        (
            r#" {"a": 1, "a": 2, "b": {"c": [1.10, 18446744073709551616, 0.12345678901234567]}} "#,
            r#"{"a":1,"b":{"c":[1.10,18446744073709551616,0.12345678901234567]}}"#,
        ),
        (r#"{"torn": "lin"#, r#"{"torn":"lin","_truncated":true}"#),
        ("[1, 2]", r#"{"message":"[1, 2]"}"#),
        (
            r#"level=info msg="a \"b\"" n=5 ok=true id=007 sha=12e45 empty="#,
            r#"{"level":"info","msg":"a \"b\"","n":5,"ok":true,"id":"007","sha":"12e45","empty":""}"#,
        ),
        ("set x=1 and go on", r#"{"message":"set x=1 and go on"}"#),
        ("http://host/?a=b", r#"{"message":"http://host/?a=b"}"#),
        (
            "<34>Oct 11 22:14:15 box su[7]: failed",
            r#"{"facility":"auth","severity":"crit","timestamp":"Oct 11 22:14:15","host":"box","app":"su","pid":7,"message":"failed"}"#,
        ),
        (
            "<13>Oct  1 22:14:15 cron: no host",
            r#"{"facility":"user","severity":"notice","timestamp":"Oct  1 22:14:15","app":"cron","message":"no host"}"#,
        ),
        ("<13>no header", r#"{"facility":"user","severity":"notice","message":"no header"}"#),
        (
            "<165>1 2003-10-11T22:14:15.003Z box app - ID47 [a@1 k=\"v\\\"\\]\\n\"][b] \u{FEFF}text",
            r#"{"facility":"local4","severity":"notice","timestamp":"2003-10-11T22:14:15.003Z","host":"box","app":"app","msgid":"ID47","sd":{"a@1":{"k":"v\"]\\n"},"b":{}},"message":"text"}"#,
        ),
        (
            "Jan  2 03:04:05 box kernel: up",
            r#"{"timestamp":"Jan  2 03:04:05","host":"box","app":"kernel","message":"up"}"#,
        ),
        (
            "2026-01-02T03:04:05.000001+01:00 box sshd[9]: in",
            r#"{"timestamp":"2026-01-02T03:04:05.000001+01:00","host":"box","app":"sshd","pid":9,"message":"in"}"#,
        ),
        (
            "2026-01-02T03:04:05+01:00 INFO main: no syslog",
            r#"{"message":"2026-01-02T03:04:05+01:00 INFO main: no syslog"}"#,
        ),
        (r#"2026-01-01T00:00:00.1+02:00 stdout F {"inner":1}"#, r#"{"inner":1}"#),
        (
            r#"{"log":"{\"time\":\"mine\",\"stream\":1}\r\n","stream":"stderr","time":"2026-01-01T00:00:00Z"}"#,
            r#"{"time":"mine","stream":1}"#,
        ),
        (
            r#"{"log":"x\n","stream":"stdout","time":"t","own":1}"#,
            r#"{"log":"x\n","stream":"stdout","time":"t","own":1}"#,
        ),
    ];
    let ended = piped(cases.map(|(line, _)| line).join("\n\n"), "lograil -o json");
    assert_eq!(ended.success().lines().collect::<Vec<_>>(), cases.map(|(_, json)| json));
}

#[test]
fn blank_lines_change_only_the_text_layouts() {
    let (clean, spaced) = ("{\"a\":1}\n{\"a\":2}\n", " \t\n{\"a\":1}\n\n  \r\n{\"a\":2}\n ");
    for options in ["-o json", "-o csv", "-o table", "-o csv --sql 'SELECT count(*) FROM logs'"] {
        let line = format!("lograil {options}");
        assert_eq!(piped(spaced, &line).success(), piped(clean, &line).success(), "{options}");
    }
    assert_eq!(piped("a\n \nb\n", "lograil -o raw").success(), "a\n \nb\n");
}

#[test]
fn carriage_returns_for_newlines_get_a_warning() {
    let ended = piped("a\rb\r", "lograil -o json");
    ended.ends_with(0, "end in a carriage return alone");
    assert_eq!(ended.json(), [json!({"message": "a\rb"})]);
    assert_eq!(piped("a\r", "lograil -o json").stderr, "");
}

#[test]
fn a_named_format_reads_only_that() {
    let (json, pairs, wrapped) = (r#"{"a":1}"#, "a=1 flag", "2026-01-01T00:00:00Z stdout F b=2");
    let read =
        |format: &str| piped([json, pairs, wrapped].join("\n"), &format!("lograil -o json --format {format}")).json();
    let text = |line: &str| json!({"message": line});
    assert_eq!(read("raw"), [text(json), text(pairs), text(wrapped)]);
    assert_eq!(read("json"), [json!({"a": 1}), text(pairs), text(wrapped)]);
    assert_eq!(read("logfmt"), [text(json), json!({"a": 1, "flag": true}), text(wrapped)]);
    assert_eq!(
        read("syslog")[2],
        json!({"timestamp": "2026-01-01T00:00:00Z", "host": "stdout", "message": "F b=2", "b": 2})
    );
    assert_eq!((&read("cri")[0], &read("cri")[2]), (&json!({"a": 1, "_malformed": true}), &json!({"b": 2})));
    assert_eq!(read("docker")[2], json!({"message": wrapped, "b": 2, "_malformed": true}));
}

#[test]
fn a_file_gives_the_same_records_however_it_was_saved_and_with_every_backend() {
    let (scratch, mut clean) = (Scratch::new(), Vec::new());
    Workload::Wide.write(&mut clean, 3000, 1).unwrap();
    let clean = String::from_utf8(clean).unwrap();
    let (windows, (start, rest)) =
        (format!("\u{FEFF}{}", clean.replace('\n', "\r\n")), clean.as_bytes().split_at(1000));
    let big_endian: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let variants = [
        windows.clone().into_bytes(),
        clean.replace('\n', "\n\n").trim_end().into(),
        utf16(&windows),
        big_endian,
        [gzip(start), gzip(rest)].concat(),
        [zstd(start), zstd(rest)].concat(),
        gzip(&windows),
        gzip(utf16(&windows)),
    ];
    for (index, variant) in variants.iter().enumerate() {
        scratch.write("a.log", variant);
        assert!(scratch.shell("lograil --no-follow a.log -o json") == clean, "variant {index}");
        assert!(scratch.shell("cat a.log | lograil -o json") == clean, "variant {index} from a pipe");
    }
    let listed = scratch.run("LOGRAIL_SIMD=list lograil").stderr;
    for backend in listed.trim().rsplit_once(": ").unwrap().1.split(", ") {
        assert!(
            scratch.shell(&format!("LOGRAIL_SIMD={backend} lograil --no-follow a.log -o json")) == clean,
            "{backend}"
        );
    }
}

#[test]
fn a_cut_archive_gives_what_it_holds_and_says_so() {
    let (scratch, text) = (Scratch::new(), crate::support::numbered(0..100_000));
    for archive in [gzip(&text), zstd(&text)] {
        scratch.write("a.log.gz", &archive[..archive.len() / 2]);
        let ended = scratch.run("lograil --no-follow a.log.gz -o raw");
        ended.ends_with(2, "cannot read");
        assert!(ended.stdout.len() > 100_000 && text.starts_with(ended.stdout.trim_end()));
    }
}

#[test]
fn random_bytes_never_cause_a_failure() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: [&[u8]; 16] = [
        b"\n",
        b"\n",
        b"{\"a\":",
        b"\"",
        b"\\",
        b"}",
        b"\0",
        b"\xFF",
        b"\xE2\x80",
        b" ",
        b"a=",
        b"<13>",
        b"\r",
        b"\x1b",
        b"2026-01-01T00:00:00Z stdout P ",
        b"2026-01-01T00:00:00Z stdout F ",
    ];
    let input: Vec<u8> = (0..100_000).flat_map(|_| *random.choice(&pieces).unwrap()).copied().collect();
    for flags in [
        "-o json",
        "-o csv",
        "-o table",
        "-o pretty --color always -m .",
        "--multiline auto --max-record 7 --sort",
        "-e '(?P<x>.)\\s' -C 1 -m a --since 2025-01-01",
    ] {
        let ended = piped(&input, &format!("lograil --stats {flags}"));
        assert!(ended.status == Some(0) && ended.stat("delivered") > 0, "{flags}: {}", ended.stderr);
    }
}

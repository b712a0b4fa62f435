use crate::support::{Scratch, Stream, piped};
use rustix::process::Signal;
use unicode_width::UnicodeWidthStr;

#[test]
fn a_table_lines_up_as_records_come_and_passes_other_lines_on() {
    let (scratch, long) = (Scratch::new(), "x".repeat(200));
    scratch.write("a.log", "k=漢字 v=1\nother\nk=a v=22\n");
    let running = scratch.start(r"lograil a.log -e 'k=(?<key>\S+) v=(?<value>\S+)'");
    let first = "key   value\n漢字  1\na.log | other\na     22\n";
    running.shows(first);
    scratch.append("a.log", format!("k={long} v=3\nk=b v=4\n"));
    running.shows(&format!("{first}{long}  3\n{:50}4\n", "b"));
}

#[test]
fn on_a_terminal_a_table_is_cut_to_the_width() {
    let scratch = Scratch::new();
    scratch.write("a.log", format!("k={} v=short\nk=b v={}\n", "漢".repeat(40), "❤️".repeat(40)));
    for columns in [9, 20, 41] {
        let ended = scratch
            .start_on_terminal(
                r"NO_COLOR=1 lograil --no-follow a.log -e 'k=(?<key>\S+) v=(?<value>\S+)'",
                columns,
                Stream::Stdout,
            )
            .wait();
        assert!(
            ended.success().lines().all(|line| line.width() <= columns.into()) && ended.stdout.contains("漢…"),
            "{}",
            ended.stdout
        );
    }
}

#[test]
fn pretty_shows_time_level_message_then_fields_and_keeps_plain_lines() {
    let input = r#"{"n":1.50,"msg":"two\nlines","level":"warning","ts":"2026-01-01T00:00:00.1234Z","s":"a b","o":{"k":[null]}}
plain text
level=odd word=w"#;
    let expected = "2026-01-01 02:00:00.123 WARN  two\n    lines n=1.50 s=\"a b\" o.k=[null]\nplain text\n2026-01-01 02:00:00.123 level=odd word=w\n";
    assert_eq!(piped(input, "lograil -o pretty --tz +02:00").success(), expected);
    assert!(piped(input, "lograil -o pretty --color always").success().contains("\x1b[33mWARN\x1b[0m"));
}

#[test]
fn csv_takes_its_columns_from_the_first_records_and_keeps_formulas_as_text() {
    let first = r#"{"a":"=1+1","b":-5,"c":"x,\"y\"\nz"}
{"b":"-2.5","a":"@cmd","c":{"k":1}}
{"a":"+x","b":null,"c":" =2"}
"#;
    let ended = piped(format!("{first}{}{{\"late\":[1],\"a\":\"-\"}}\n", "{}\n".repeat(200)), "lograil -o csv");
    let rows: Vec<csv::StringRecord> = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(ended.success().as_bytes())
        .records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        rows[..4],
        [
            vec!["a", "b", "c", "_extra"],
            vec!["'=1+1", "-5", "x,\"y\"\nz", ""],
            vec!["'@cmd", "-2.5", r#"{"k":1}"#, ""],
            vec!["'+x", "", "' =2", ""]
        ]
    );
    assert_eq!(rows[204], vec!["-", "", "", r#"{"late":[1]}"#]);
    assert_eq!(piped("no match\n", "lograil -o csv -e '(?<a>z)(?<b>z)'").success(), "a,b\n");
}

#[test]
fn colour_goes_by_source_and_match_and_only_where_it_is_wanted() {
    let scratch = Scratch::new();
    scratch.shell("mkdir -p x/web y/db; echo an error > x/web/app.log; echo error > y/db/app.log");
    let line = "lograil --no-follow x/web/app.log y/db/app.log -m error";
    let plain = "web/app.log | an error\ndb/app.log | error\n";
    let colored = "\x1b[36mweb/app.log\x1b[0m | an \x1b[1m\x1b[31merror\x1b[0m\n\x1b[32mdb/app.log\x1b[0m | \x1b[1m\x1b[31merror\x1b[0m\n";
    assert_eq!(
        (scratch.shell(line), scratch.shell(&format!("{line} --color always"))),
        (plain.to_owned(), colored.to_owned())
    );
    for (line, expected) in
        [(line.to_owned(), colored), (format!("NO_COLOR=1 {line}"), plain), (format!("{line} --color never"), plain)]
    {
        assert_eq!(scratch.start_on_terminal(&line, 80, Stream::Stdout).wait().success(), expected);
    }
}

#[test]
fn control_sequences_are_harmless_on_a_terminal_and_untouched_in_a_pipe() {
    let (scratch, text) =
        (Scratch::new(), "a\x1b]0;title\x07\u{9b}2J\rb\n{\"k\\u001b\":\"\\u001b[2J\\u009b\",\"msg\":\"\\u001b\"}\n");
    scratch.write("\x1b[1m.log", text);
    for layout in ["stream", "raw", "pretty", "json", "csv", "table", "table -e '(?<all>.+)'"] {
        let ended = scratch
            .start_on_terminal(&format!("lograil --no-follow '*.log' --color never -o {layout}"), 200, Stream::Stdout)
            .wait();
        assert!(
            ended.success().contains("title") && !ended.stdout.contains(|c: char| c.is_control() && c != '\n'),
            "{layout}: {:?}",
            ended.stdout
        );
    }
    assert_eq!(scratch.shell("lograil --no-follow '*.log' -o raw"), text);
}

#[test]
fn a_long_run_shows_progress_unless_a_pager_may_be_reading_it() {
    let scratch = Scratch::new();
    scratch.write("a.log", "line\n".repeat(1_000_000));
    scratch.shell("mkfifo slow pager");
    let start = |stdout| {
        scratch.start_on_terminal(&format!("exec lograil -N a.log --to file=slow 3<>slow {stdout}"), 80, Stream::Stderr)
    };
    // The first has run for longer than the second when that shows its bar.
    let (into_pager, into_file) = (start("1<>pager"), start("> out"));
    into_file.says("% of 4.77 MiB");
    into_pager.signal(Signal::KILL);
    assert_eq!(into_pager.wait().stderr, "");
}

#[test]
fn pretty_flattens_objects_puts_traces_below_and_aligns_labels() {
    let scratch = Scratch::new();
    scratch.write(
        "a.log",
        r#"{"ts":1700000001,"msg":"failed","err":{"stack":"Error: boom\n  at run (a.js:1)\n","code":7},"n":1}"#,
    );
    scratch.write("longer.log", "{\"ts\":1700000002,\"msg\":\"fine\"}\n");
    let expected = [
        "a.log      | 2023-11-14 22:13:21.000 failed err.code=7 n=1",
        "  err.stack:",
        "    Error: boom",
        "      at run (a.js:1)",
        "longer.log | 2023-11-14 22:13:22.000 fine",
    ];
    let shown = scratch.shell("lograil -N a.log longer.log --sort -o pretty --tz UTC");
    assert_eq!(shown.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_table_keeps_its_numbers_whole_rounds_long_fractions_and_shows_times_in_the_zone() {
    let scratch = Scratch::new();
    let record = r#"{"ts":"2026-01-01T00:00:00.50Z","text":"a text that has to give way","n":1234567890123456789,"x":1.5,"at":"01/Jan/2026:00:00:00 -0100"}"#;
    scratch.write("a.log", record);
    let table =
        |columns: &str| format!("lograil -N a.log --color never --tz +02:00 --sql 'SELECT {columns} FROM logs'");
    let shown = scratch.start_on_terminal(&table("text, n"), 30, Stream::Stdout).wait();
    assert_eq!(shown.success().lines().nth(1), Some("a text t…  1234567890123456789"));
    let shown = scratch.shell(&table("x / 9 AS a, x * 1000 / 7 AS b, ts, _time, at"));
    let cells: Vec<_> = shown.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        cells,
        [
            "0.166667",
            "214.286",
            "2026-01-01T02:00:00.50+02:00",
            "2026-01-01T02:00:00.5+02:00",
            "2026-01-01T03:00:00+02:00"
        ]
    );
    assert!(scratch.shell(&(table("x / 9 AS a") + " -o csv")).contains("0.16666666666666666"));
}

#[test]
fn stdout_can_be_compressed() {
    assert_eq!(piped("one\n", "{ lograil --compress gzip | gzip -d; }").success(), "one\n");
    piped("one\n", "lograil --to null --compress gzip").ends_with(64, "never compressed");
}

#[test]
fn log_text_can_neither_forge_a_label_nor_reverse_json() {
    let scratch = Scratch::new();
    scratch.write("a.log", "1 first\nb.log | forged\n");
    let shown =
        scratch.start_on_terminal("lograil --no-follow a.log --multiline ^1 --color never", 80, Stream::Stdout).wait();
    assert_eq!(shown.success(), "a.log | 1 first\na.log | b.log | forged\n");
    scratch.write("a.log", "{\"message\":\"a\u{202E}b\u{2066}c…\"}\n");
    assert_eq!(scratch.shell("lograil --no-follow a.log -o json"), "{\"message\":\"a\\u202eb\\u2066c…\"}\n");
}

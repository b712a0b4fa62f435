use crate::support::{Scratch, Stream, piped};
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
    let expected = "2026-01-01 02:00:00.123 WARN  two\n    lines n=1.50 s=\"a b\" o={\"k\":[null]}\nplain text\n2026-01-01 02:00:00.123 level=odd word=w\n";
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
fn a_long_run_into_a_pipe_shows_progress_on_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("a.log", "line\n".repeat(1_000_000));
    scratch.shell("mkfifo slow");
    let running = scratch.start_on_terminal("exec lograil --no-follow a.log 1<>slow", 80, Stream::Stderr);
    running.says("% of 4.77 MiB");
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

use crate::support::{Scratch, piped};

#[test]
fn a_bad_flag_or_value_is_status_64_and_names_the_cause() {
    for (flags, message) in [
        ("--exlude x", "did you mean --exclude?"),
        ("--no-folow", "did you mean --no-follow?"),
        ("-m", "--match: needs a value"),
        ("-m '('", "--match: regex parse error"),
        ("-x '[z-a]'", "--exclude: regex parse error"),
        ("--multiline '('", "--multiline: regex parse error"),
        (r"-e '\d+'", "has no named group; name the parts"),
        ("-e '%{NOPE:x}'", "no grok pattern NOPE"),
        ("-e '%{INT:x:long}'", "int or float"),
        ("-o yaml", "not one of stream, table"),
        ("-n -3", "not a whole number"),
        ("--since yesterday-ish", "is not a time"),
        ("--since 20260101", "is not a time"),
        ("--since 2026-01-02 --until 2026-01-01", "--until: must be later"),
        ("--tz Mars/Olympus", "--tz: \"Mars/Olympus\""),
        ("--time-format %!", "--time-format:"),
        ("--time-format HH24:MI", "no codes"),
        ("--threads 0", "--threads: must be from 1"),
        ("--pin 9999", "--pin: core 9999"),
        ("--memory 1k", "--memory: must be at least"),
        ("--max-record 1GiB", "--max-record: must be from"),
        ("--retry-for soon", "not a duration"),
        ("--to pulsar=x", "no output kind \"pulsar\""),
        ("--to otlp=localhost:4318", "must look like http://"),
        ("--to otlp=http://127.0.0.1:99999", "port"),
        ("--to null --to null", "given twice"),
        ("--to null -o json", "for stdout and files"),
        ("--header a=b", "only an HTTP output"),
        ("--header a=b --to otlp=http://127.0.0.1:1 --to otlp=http://127.0.0.1:2", "after the --to"),
        ("--to otlp=http://127.0.0.1:1 --header a=@absent", "cannot read absent"),
        ("'[.log'", "unclosed"),
    ] {
        let ended = piped("", &format!("lograil {flags}"));
        ended.ends_with(64, message);
        assert_eq!(ended.stdout, "");
    }
    piped("", "LOGRAIL_THREADS=many lograil").ends_with(64, "LOGRAIL_THREADS");
    piped("", "LOGRAIL_SIMD=mmx lograil").ends_with(64, "LOGRAIL_SIMD");
}

#[test]
fn a_missing_file_is_status_2_and_the_others_are_read() {
    let scratch = Scratch::new();
    scratch.write("a.log", "one\n");
    let ended = scratch.run("lograil --no-follow absent.log a.log");
    ended.ends_with(2, "absent.log: No such file");
    assert_eq!(ended.stdout, "a.log | one\n");
    scratch.run("lograil absent.log").ends_with(2, "absent.log");
    scratch.run("lograil --no-follow '*.txt'").ends_with(2, "no file matches *.txt");
    scratch.run("lograil --no-follow absent.log a.log > /dev/full").ends_with(74, "No space left");
}

#[test]
fn help_man_page_and_completions_have_every_flag() {
    let scratch = Scratch::new();
    let help = scratch.shell("lograil --help");
    let flag_lines = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let flags: Vec<&str> =
        flag_lines.filter_map(|line| line.split_once("--")?.1.split([' ', ',', '.', '[']).next()).collect();
    assert!(flags.len() > 30 && help.contains("Examples:") && help.lines().all(|line| line.len() <= 100));
    for kind in ["man", "bash", "zsh", "fish"] {
        let text = scratch.shell(&format!("lograil --generate {kind}")).replace("\\-", "-");
        flags.iter().for_each(|flag| assert!(text.contains(flag), "{kind} lacks {flag}"));
    }
    let completed =
        scratch.shell(r#"source <(lograil --generate bash); _lograil lograil pr -o; echo "${COMPREPLY[@]}""#);
    assert_eq!(completed, "pretty\n");
}

#[test]
fn the_readme_command_runs_on_the_sample() {
    let (readme, scratch) = (include_str!("../../../README.md"), Scratch::new());
    let arguments = readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let shown = scratch.shell(&format!("cd {}/.. && lograil {arguments}", env!("CARGO_MANIFEST_DIR")));
    assert!(shown.lines().count() > 5 && shown.contains("no free connection after <*>"));
}

#[test]
fn threads_are_named_and_pinned() {
    let scratch = Scratch::new();
    scratch.write("a.log", "one\n");
    let threads = |line: &str| {
        let running = scratch.start(line);
        running.shows_among("one");
        let tasks = std::fs::read_dir(running.proc("task"))
            .unwrap()
            .map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
        let value = |status: &str, name: &str| {
            status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
        };
        tasks
            .map(|status| (value(&status, "Name:"), value(&status, "Cpus_allowed_list:")))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    let pinned = threads("LOGRAIL_THREADS=3 lograil a.log");
    assert!(pinned.contains_key("scanner-2") && !pinned.contains_key("scanner-3"));
    // These have certainly run, and so have pinned themselves, once a line is out.
    ["watcher", "encoder-0.0", "writer-0.0"]
        .iter()
        .for_each(|name| assert!(pinned[*name].parse::<u32>().is_ok(), "{pinned:?}"));
    let core = &pinned["watcher"];
    assert_eq!(threads(&format!("lograil a.log --threads 1 --pin {core}"))["scanner-0"], *core);
    let free = threads("lograil a.log --pin off");
    assert_eq!(free["watcher"], free["lograil"]);
}

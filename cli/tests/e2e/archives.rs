//! Directories of rolling files, and Parquet that goes on in new files.

use crate::support::client::{JSON, numbered_request, post, send};
use crate::support::{Scratch, json_lines, numbered, wait_until};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::record::Field;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::File;

/// The files below a directory that a reader would take, which are those with no hidden part in their path.
fn published(scratch: &Scratch, directory: &str) -> Vec<String> {
    let found = scratch.run(&format!("find {directory} -name '.?*' -prune -o -type f -print | LC_ALL=C sort"));
    found.stdout.lines().map(str::to_owned).collect()
}

fn parquet(scratch: &Scratch, name: &str) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(scratch.path(name)).unwrap()).unwrap()
}

/// The rows of these Parquet files, without their nulls.
fn rows(scratch: &Scratch, files: &[String]) -> Vec<Value> {
    let cell = |(name, field): (String, Field)| match field {
        Field::Null => None,
        Field::Bool(truth) => Some((name, json!(truth))),
        Field::Long(integer) | Field::TimestampMicros(integer) => Some((name, json!(integer))),
        Field::Double(float) => Some((name, json!(float))),
        Field::Str(text) => Some((name, json!(text))),
        other => panic!("lograil writes no {other:?}"),
    };
    let all = files.iter().flat_map(|name| parquet(scratch, name));
    all.map(|row| Value::Object(row.unwrap().into_columns().into_iter().filter_map(cell).collect())).collect()
}

#[test]
fn files_roll_by_size_in_each_layout_and_each_has_its_own_header() {
    let scratch = Scratch::new();
    scratch.write("a.log", (0..20_000).map(|n| format!("n={n} word=abc\n")).collect::<String>());
    for (flags, extension, cat) in [
        ("-o raw", ".log", "cat"),
        ("-o json --meta off --compress zstd", ".json.zst", "zstd -dc"),
        ("-o csv --compress gzip", ".csv.gz", "gzip -dc"),
    ] {
        scratch.shell(&format!("rm -rf lake; lograil -N a.log --to file=lake/ --roll-size 64KiB {flags}"));
        let (files, mut numbers) = (published(&scratch, "lake"), Vec::new());
        assert!(files.len() >= 4 && files.iter().all(|name| name.ends_with(extension)), "{files:?}");
        for name in files {
            let text = scratch.shell(&format!("{cat} {name}"));
            let records = if extension == ".csv.gz" { text.strip_prefix("n,word,_extra\n").unwrap() } else { &text };
            assert!(records.len() <= 64 << 10);
            let digits = |line: &str| line.replace(|character: char| !character.is_ascii_digit(), "");
            numbers.extend(records.lines().map(|line| digits(line).parse::<usize>().unwrap()));
        }
        assert!(numbers.into_iter().eq(0..20_000), "{flags}");
    }
    scratch.run("lograil -N a.log --to file=plain.json --roll-size 1MiB").ends_with(64, "a file= that ends in /");
    scratch.run("lograil -N a.log --to file=lake/ --roll-every 0").ends_with(64, "more than 0");
}

#[test]
fn a_kill_leaves_no_partial_file_in_sight_and_loses_nothing() {
    let scratch = Scratch::new();
    let line = "lograil a.log --state-dir state -o raw --to file=lake/ --roll-size 1MiB";
    scratch.write("a.log", numbered(0..150_000));
    let running = scratch.start(line);
    let is_second_begun = || !scratch.run("find lake -path '*partial*' -name '*-000002'").stdout.is_empty();
    wait_until(|| published(&scratch, "lake").len() == 1 && is_second_begun(), || "no file is closed".to_owned());
    running.signal(Signal::KILL);
    running.wait();
    assert!(numbered(0..150_000).starts_with(&scratch.shell("cat lake/*")));
    scratch.shell(&format!("{line} --no-follow"));
    let all = scratch.shell("cat lake/*");
    assert!(all.lines().collect::<BTreeSet<_>>() == numbered(0..150_000).lines().collect());
    assert_eq!(scratch.shell("find lake -name '.*'"), "");
}

#[test]
fn a_file_is_closed_by_time_and_the_archive_is_not_read_back() {
    let scratch = Scratch::new();
    scratch.write("logs/a.log", "app=x n=1\n");
    let running = scratch.start("lograil 'logs/**/*' --stats --to 'file=logs/app={app}/' --roll-every 50ms");
    for n in 1..=2 {
        wait_until(|| published(&scratch, "logs/app=x").len() == n, || "no file is closed".to_owned());
        scratch.append("logs/a.log", if n == 1 { "app=x n=2\n" } else { "" });
    }
    assert_eq!(running.stop().stat("read"), 2);
    let records = json_lines(&scratch.shell("cat logs/app=x/*"));
    assert_eq!(records.iter().map(|record| &record["n"]).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn many_open_partitions_take_bounded_memory_and_few_descriptors() {
    let scratch = Scratch::new();
    let padding = "x".repeat(400);
    scratch.write("a.log", (0..150_000).map(|n| format!("key={} n={n} p={padding}\n", n % 300)).collect::<String>());
    let running = scratch
        .start("ulimit -n 100; lograil a.log --from-start -o raw --to 'file=lake/key={key}/' --drain-timeout 30s");
    running.wait_for_stall(60_000_000);
    assert!(running.peak_memory() < 40 << 10, "{}", running.peak_memory());
    running.stop().success();
    assert_eq!(published(&scratch, "lake").len(), 300);
    let expected: String = (7..150_000).step_by(300).map(|n| format!("key=7 n={n} p={padding}\n")).collect();
    assert!(scratch.shell("cat lake/key=7/*") == expected);
}

#[test]
fn a_column_keeps_its_type_across_restarts_and_partitions() {
    let scratch = Scratch::new();
    let line = "lograil -N a.log --state-dir state -o parquet --to 'file=lake/dt=%F/'";
    let first = json!({"time": "2026-01-31T10:00:00Z", "level": "WARNING", "msg": "one", "code": 7, "ok": true});
    let second =
        json!({"time": "2026-02-01T10:00:00Z", "code": "n/a", "CODE": 1, "ok": false, "new": 1.5, "_host": "x"});
    for record in [first, second] {
        scratch.append("a.log", format!("{record}\n"));
        scratch.shell(line);
    }
    let files = published(&scratch, "lake");
    assert!(files[0].starts_with("lake/dt=2026-01-31/") && files[1].starts_with("lake/dt=2026-02-01/"), "{files:?}");
    let [first, second] = &rows(&scratch, &files)[..] else { panic!("{files:?}") };
    assert_eq!([&first["_level"], &first["_message"]], ["warn", "one"]);
    assert_eq!([&first["_time"], &first["code"]], [1_769_853_600_000_000_i64, 7]);
    assert!(first["_source"].as_str().unwrap().ends_with("a.log") && second["_host"] == first["_host"]);
    assert_eq!([&second["code"], &second["ok"], &second["new"]], [&Value::Null, &json!(false), &json!(1.5)]);
    assert_eq!(second["_extra"], r#"{"code":"n/a","CODE":1,"_host":"x"}"#);

    scratch.write("lake/.lograil-columns", r#"{"version":2,"columns":[]}"#);
    scratch.append("a.log", "a=1\n");
    scratch.run(&format!("{line} --retry-for 50ms")).ends_with(74, "a later lograil");
    scratch.write("lake/.lograil-columns", r#"{"version":1,"columns":[{"name":"a","type":"text"}]}"#);
    scratch.shell(line);
    assert_eq!(rows(&scratch, &published(&scratch, "lake"))[2]["a"], "1");
}

#[test]
fn row_groups_that_were_encoded_side_by_side_are_in_order_and_know_their_times() {
    let scratch = Scratch::new();
    let line = |n: i64| format!("{{\"ts\":{},\"n\":{n},\"p\":\"{n:0>900}\"}}\n", 1_769_853_600 + n);
    scratch.write("a.log", (0..45_000).map(line).collect::<String>());
    scratch.shell("lograil -N a.log -o parquet --threads 3 > a.parquet");
    let (file, mut first) = (parquet(&scratch, "a.parquet"), 1_769_853_600_000_000);
    assert!(file.num_row_groups() >= 3);
    for group in file.metadata().row_groups() {
        let times = group.columns().iter().find(|column| column.column_path().string() == "_time").unwrap();
        let Some(Statistics::Int64(times)) = times.statistics() else { panic!("the times have no statistics") };
        let next = first + group.num_rows() * 1_000_000;
        assert_eq!((times.min_opt(), times.max_opt()), (Some(&first), Some(&(next - 1_000_000))));
        first = next;
    }
    assert!(rows(&scratch, &["a.parquet".to_owned()]).iter().map(|row| row["n"].as_i64().unwrap()).eq(0..45_000));
}

#[test]
fn one_parquet_file_goes_on_beside_itself_and_keeps_a_listener_going() {
    let scratch = Scratch::new();
    for numbers in [0..3, 3..5] {
        scratch.append("a.log", numbered(numbers));
        scratch.shell("mkdir -p out; lograil -N a.log --state-dir state -o parquet --to file=out/x.parquet");
    }
    let mut files = published(&scratch, "out");
    files.reverse();
    assert!(files.len() == 2 && files[0] == "out/x.parquet" && files[1].starts_with("out/x-"), "{files:?}");
    let messages: String =
        rows(&scratch, &files).iter().map(|row| format!("{}\n", row["_message"].as_str().unwrap())).collect();
    assert_eq!(messages, numbered(0..5));

    // With no spool on disk, the answer itself waits for a whole file.
    let running = scratch.start("mkdir live; lograil otlp://0 -o parquet --to file=live/x.parquet");
    for round in 1..=2 {
        assert_eq!(post(running.address("otlp"), JSON, numbered_request(0..10)).status, 200);
        assert_eq!(rows(&scratch, &published(&scratch, "live")).len(), 10 * round);
    }
}

#[test]
fn a_spool_with_room_keeps_the_records_of_an_aggregate_through_a_kill() {
    let (scratch, flags) =
        (Scratch::new(), "--state-dir state --admin 0 -o csv --sql 'SELECT count(*) AS n FROM logs'");
    let mut ended = None;
    for (count, signal) in [(100, Signal::KILL), (200, Signal::TERM)] {
        let running = scratch.start(&format!("exec lograil tcp://0 {flags}"));
        drop(send(running.address("tcp"), numbered(0..100)));
        running.reports("/outputs/0/records_read", count);
        running.signal(signal);
        ended = Some(running.wait());
    }
    assert_eq!(ended.unwrap().success(), "n\n200\n");
}

#[test]
fn a_listener_is_not_stalled_by_what_waits_for_the_end() {
    let lines: String = (0..100_000).map(|n| format!("n={n:<197}\n")).collect();
    let count = "--sql 'SELECT count(*) AS n FROM logs' -o csv";
    for flags in [count, &format!("{count} --state-dir state --max-spool 1MiB"), "-o parquet > out", "--to file=lake/"]
    {
        let scratch = Scratch::new();
        let running = scratch.start(&format!("exec lograil tcp://0 --memory 4MiB --admin 0 --stats {flags}"));
        drop(send(running.address("tcp"), &lines));
        running.reports("/outputs/0/records_read", 100_000);
        let ended = running.stop();
        assert_eq!([ended.stat("read"), ended.stat("undelivered")], [100_000, 0], "{flags}");
        assert_eq!(ended.success(), if flags.starts_with(count) { "n\n100000\n" } else { "" });
    }
}

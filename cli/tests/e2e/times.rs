use crate::support::receiver::Receiver;
use crate::support::{Scratch, piped};
use jiff::{SignedDuration, Timestamp};
use lograil_bench::workload::time_of;

/// Each record's time and severity number, as OTLP gets them from a file last written in March 2026.
fn times_and_levels(lines: &[&str], flags: &str) -> Vec<(String, i32)> {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("a.log", lines.join("\n") + "\n");
    scratch.shell(&format!("touch -d 2026-03-10 a.log; lograil --no-follow a.log {flags} {}", receiver.flag()));
    let time = |nanoseconds: u64| Timestamp::from_nanosecond(nanoseconds.into()).unwrap().to_string();
    receiver
        .records()
        .iter()
        .map(|received| (time(received.record.time_unix_nano), received.record.severity_number))
        .collect()
}

#[test]
fn times_and_levels_are_found_in_the_common_formats() {
    let cases = [
        ("2026-03-01T10:00:01.5+02:00 WARN text", "08:00:01.5", 13),
        ("2026-03-01 10:00:02,250 - app.db - CRITICAL - python", "09:00:02.25", 21),
        ("2026-03-01 10:00:03.000 [main] DEBUG c.e.App - log4j", "09:00:03", 5),
        ("2026-03-01 10:00:04 +0000 UTC an error in a sentence", "10:00:04", 0),
        ("2026/03/01 10:00:05 Go's log", "09:00:05", 0),
        ("2026/03/01 10:00:06 [emerg] 1#1: nginx", "09:00:06", 21),
        (r#"::1 - - [01/Mar/2026:10:00:07 -0600] "GET /ERROR HTTP/1.1" 200 1"#, "16:00:07", 0),
        ("[Sun Mar 01 10:00:08.000001 2026] [core:error] [pid 1] Apache", "09:00:08.000001", 17),
        ("Mar  1 10:00:09 box app[1]: <warn> syslog", "09:00:09", 13),
        ("E0301 10:00:10.000000       1 main.go:1] klog", "09:00:10", 17),
        ("03-01 10:00:11.100  123  456 W Tag: logcat", "09:00:11.1", 13),
        ("03-01 10:00:12.000 V/Tag( 123): logcat", "09:00:12", 1),
        ("01 Mar 2026 10:00:13,000 INFO log4j", "09:00:13", 9),
        ("[ERROR] 2026-03-01T10:00:14Z level first", "10:00:14", 17),
        ("1772359215.5 epoch", "10:00:15.5", 0),
        ("WARNING:root:no time of its own", "10:00:15.5", 13),
        ("    at 2020-01-01T00:00:00Z [2020-01-01 00:00:00] indented", "10:00:15.5", 0),
        (r#"{"time":1772359216000,"level":50}"#, "10:00:16", 17),
        (r#"{"ts":1772359217000001,"log":{"level":"trace"}}"#, "10:00:17.000001", 1),
        (r#"{"@timestamp":"1772359218000000001","lvl":"panic"}"#, "10:00:18.000000001", 21),
        (r#"{"ts":1.7723592195e9,"timestamp":null}"#, "10:00:19.5", 0),
        (r#"time="2026-03-01 10:00:20" level=warning"#, "09:00:20", 13),
    ];
    let found = times_and_levels(&cases.map(|(line, ..)| line), "--tz +01:00");
    assert_eq!(found, cases.map(|(_, time, level)| (format!("2026-03-01T{time}Z"), level)));
}

#[test]
fn a_record_takes_the_time_of_an_earlier_line_that_the_filter_left_out() {
    let (mut random, mut last_time) = (fastrand::Rng::with_seed(1), time_of(0));
    let (mut lines, mut expected) = (vec![format!("{last_time} first")], Vec::new());
    for number in 1..30_000 {
        // Some stretches with no time are longer than a chunk.
        let is_timed = number % 10_000 < 7_000 && random.u8(..4) == 0;
        last_time = if is_timed { time_of(number) } else { last_time };
        let ending = ["wanted", "wanted not", "other", "other\r", "other\n"][random.usize(..5)];
        lines.push(if is_timed { format!("{last_time} {ending}") } else { format!("  detail {ending}") });
        expected.extend((ending == "wanted").then(|| (last_time.to_string(), 0)));
    }
    expected.sort();
    let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
    for filter in ["-m wanted -x not", "--where \"_raw LIKE '%wanted'\""] {
        let mut found = times_and_levels(&lines, &format!("{filter} --memory 256KiB"));
        found.sort();
        assert!(found == expected, "{filter}");
    }
}

#[test]
fn a_missing_year_comes_from_the_file_and_a_format_can_be_given() {
    let time = |line: &str, flags: &str| times_and_levels(&[line], flags).remove(0).0;
    assert_eq!(time("Dec 31 23:59:59 box app: last year", ""), "2025-12-31T23:59:59Z");
    assert_eq!(
        time("pid 7 01.03.2026 10:00 text", "--time-format '%d.%m.%Y %H:%M' --tz -05:00"),
        "2026-03-01T15:00:00Z"
    );
    assert_eq!(time(r#"{"time":"03/01 10h"}"#, "--time-format '%m/%d %Hh'"), "2026-03-01T10:00:00Z");
}

#[test]
fn the_window_includes_its_start_excludes_its_end_and_compares_instants() {
    let input = "2026-01-01T09:59:59Z a\n2026-01-01T04:00:00-06:00 b\n  detail\n2026-01-01 12:30:00 c\n2026-01-01T11:00:00+0000 d\n";
    for window in
        ["--since 2026-01-01T10:00:00Z --until '2026-01-01 13:00'", "--since '2026/01/01 12:00:00' --until 1767265200"]
    {
        let shown = piped(input, &format!("lograil --tz +02:00 {window}"));
        assert_eq!(shown.success(), "2026-01-01T04:00:00-06:00 b\n  detail\n2026-01-01 12:30:00 c\n");
    }
    assert_eq!(piped(input, "lograil --since 2026-01-01 --until 2026-01-02 -m detail").success(), "  detail\n");
    let untimed = piped("no time\n", "lograil --since 1h");
    untimed.ends_with(0, "no time before them");
    assert_eq!(untimed.stdout, "no time\n");
}

#[test]
fn following_starts_at_the_windows_start_and_ends_once_it_has_passed() {
    let (scratch, now) = (Scratch::new(), Timestamp::now());
    let recent = format!("{} recent\n", now - SignedDuration::from_mins(80)).repeat(20);
    scratch.write("a.log", format!("{} old\n{recent}", now - SignedDuration::from_mins(100)));
    assert_eq!(
        scratch.shell(&format!("lograil a.log -o raw --since 1h30m --until {}", now + SignedDuration::from_secs(1))),
        recent
    );
    assert_eq!(scratch.shell("lograil a.log -o raw --since 1h30m --until 10m"), recent);
}

#[test]
fn a_large_file_is_bisected_only_on_request_and_if_it_is_in_order() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let record = |second: u64| format!("{} {}\n\tcontinued\n", time_of(second * 1000), "x".repeat(400));
    let jittered: Vec<u64> = (0..60_000).map(|second| second + random.u64(..20)).collect();
    let two_runs: Vec<u64> = (0..30_000).chain(10_000..40_000).collect();
    for (seconds, is_ordered) in [(jittered, true), (two_runs, false)] {
        scratch.write("a.log", seconds.iter().copied().map(record).collect::<String>());
        for window in [0..100, 20_000..20_100, 59_950..70_000] {
            let expected: String =
                seconds.iter().copied().filter(|second| window.contains(second)).map(record).collect();
            for flag in ["", "--no-bisect", "--bisect"] {
                let (since, until) = (time_of(window.start * 1000), time_of(window.end * 1000));
                let ended = scratch
                    .run(&format!("lograil --no-follow a.log -o raw --stats --since {since} --until {until} {flag}"));
                assert!(ended.success() == expected, "{window:?} {flag}");
                assert_eq!(ended.stat("bytes_read") < 4 << 20, is_ordered && flag == "--bisect");
            }
        }
    }
}

#[test]
fn sorting_is_exact_even_past_the_memory_budget() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let mut milliseconds: Vec<u64> = (0..30_000).collect();
    random.shuffle(&mut milliseconds[..10_000]);
    let record = |millisecond: u64| {
        let offset = jiff::tz::offset(if millisecond.is_multiple_of(5) { -6 } else { 0 });
        format!("{} text\n  detail {millisecond}\n", time_of(millisecond).display_with_offset(offset))
    };
    for file in 0..3 {
        let own = milliseconds.iter().copied().filter(|millisecond| millisecond % 3 == file);
        scratch.write(&format!("{file}.log"), own.map(record).collect::<String>());
    }
    let expected: String = (0..30_000).map(record).collect();
    for memory in ["256KiB", "64MiB"] {
        assert!(scratch.shell(&format!("lograil --no-follow '*.log' --sort -o raw --memory {memory}")) == expected);
    }

    let running = scratch.start("lograil '*.log' --sort -o raw --from-start --memory 256KiB");
    running.shows(&expected);
    running.unaware_of(|| {
        scratch.append("0.log", record(30_001));
        scratch.append("1.log", record(30_000));
    });
    running.shows(&(0..30_002).map(record).collect::<String>());
}

#[test]
fn a_time_of_day_is_never_an_age_and_is_yesterdays_until_it_has_come() {
    let now = Timestamp::now().as_second();
    let clock = |ago: i64| Timestamp::from_second(now - ago).unwrap().strftime("%T").to_string();
    let log = [80_000, 50_000, 3000, 2000, 1000].map(|ago| format!("{{\"ts\":{}}}\n", now - ago)).concat();
    for (window, records) in [
        (format!("--since {}", clock(2500)), 2),
        (format!("--since {} --until {}", clock(2500), clock(1500)), 1),
        (format!("--since {}", &clock(82_000)[..5]), 5),
        (format!("--until {}", clock(60_000)), 1),
        // Yesterday's would be before the start.
        (format!("--until {} --since {}", clock(-600), clock(2500)), 2),
    ] {
        assert_eq!(piped(&log, &format!("lograil {window}")).success().lines().count(), records, "{window}");
    }
    piped(&log, "lograil --since 25:00:00").ends_with(64, "is not a time");
}

#[test]
fn a_window_keeps_exactly_the_records_whose_times_are_in_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let shapes = [
        r#"{"timestamp":"OWN","n":1}"#,
        r#"{"level":"info", "ts": "OWN"}"#,
        r#"{"ts":"OTHER","time":"OWN"}"#,
        r#"{"inner":{"a":1,"timestamp":"OTHER"},"time":"OWN"}"#,
        r#"{"note":"time","list":[1,"ts"],"ts":"OWN"}"#,
        r#"{"timestamp":"soon","ts":"OWN"}"#,
        r#"{"timestamp":"OTHER","cut":"sho"#,
        "OWN INFO plain [OTHER]",
        r#"msg="[OTHER]" time=OWN"#,
        r#"  msg="[OTHER]" time=OWN"#,
        "<13>1 OWN host app - - - [OTHER]",
        "2026-01-01 00:00:55 no zone",
        "\tat no.time(OTHER)",
    ];
    for wrapper in ["", "WRAP stdout F "] {
        let line = |_| {
            let shape = wrapper.to_owned() + random.choice(shapes).unwrap() + "\n";
            ["OWN", "OTHER", "WRAP"]
                .iter()
                .fold(shape, |line, hole| line.replace(hole, &time_of(random.u64(..100_000)).to_string()))
        };
        let log: String = (0..20_000).map(line).collect();
        let (since, until) = (time_of(50_000), time_of(60_000));
        let by_query = piped(&log, &format!("lograil --where \"_time >= '{since}' AND _time < '{until}'\""));
        let by_window = piped(&log, &format!("lograil --since {since} --until {until}"));
        assert!(by_window.success().lines().count() > 1000);
        assert!(by_window.success() == by_query.success(), "{wrapper}");
    }
}

#[test]
fn an_answer_that_needs_times_says_so_if_there_are_none() {
    for flags in ["--sort", "--where \"_time > '2020-01-01'\"", "--sql 'SELECT max(_time) FROM logs'"] {
        piped("no time\n", &format!("lograil {flags}")).ends_with(0, "has lines with no time");
        assert_eq!(piped("2026-01-01 00:00:00 a\n", &format!("lograil {flags}")).stderr, "");
    }
    assert_eq!(piped("no time\n", "lograil -o json --meta on --where 'message IS NOT NULL'").stderr, "");
}

//! Queries over input that goes on.

use crate::support::receiver::Receiver;
use crate::support::{Running, Scratch, Stream, gzip, numbered};
use rustix::process::Signal;
use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

const BY_MINUTE: &str =
    r#"--sql "SELECT date_bin(INTERVAL '1 minute', _time) AS minute, count(*) AS n FROM logs GROUP BY 1""#;

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Records at these seconds after a minute that the clock will not reach during the test.
fn ahead(start: u64, seconds: &[u64]) -> String {
    seconds.iter().map(|second| format!("{{\"ts\":{}}}\n", (start / 60 + 60) * 60 + second)).collect()
}

fn counts(rows: &str) -> Vec<&str> {
    rows.lines().map(|row| row.split_once('\t').unwrap().1).collect()
}

#[test]
fn limit_ends_a_run_that_follows() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..2));
    let running = scratch.start("lograil a.log -o raw --sql 'SELECT * FROM logs LIMIT 3'");
    running.shows(&numbered(0..2));
    scratch.append("a.log", numbered(2..9));
    assert_eq!(running.wait().success(), numbered(0..3));
    assert_eq!(scratch.shell("yes | lograil --sql 'SELECT * FROM logs LIMIT 2'"), "y\ny\n");
}

#[test]
fn windows_close_by_log_time_and_a_late_record_makes_a_further_row() {
    let (scratch, start) = (Scratch::new(), now());
    scratch.write("a.log", ahead(start, &[1, 2, 62, 59, 66]));
    let running = scratch.start(&format!("lograil a.log -o raw --stats {BY_MINUTE}"));
    running.shows_among("\t3\n");
    scratch.append("a.log", ahead(start, &[3, 70, 125]));
    running.says("came after their window had closed");
    let ended = running.stop();
    assert_eq!(counts(ended.success()), ["3", "1", "3", "1"]);
    assert_eq!((ended.stat("late"), ended.stat("aggregated")), (1, 7));
}

#[test]
fn an_idle_input_closes_its_window_by_the_clock() {
    let scratch = Scratch::new();
    scratch.write("a.log", format!("{{\"ts\":{}}}\n", now()).repeat(2));
    let query = BY_MINUTE.replace("1 minute", "1 second");
    scratch.start(&format!("lograil a.log -o raw --lateness 100ms {query}")).shows_among("\t2\n");
}

#[test]
fn following_gives_the_windows_of_a_replay() {
    let scratch = Scratch::new();
    let records =
        |offset| (0..40_000).map(|n| format!("{{\"ts\":{}}}\n", 1_769_853_600 + offset + n / 40)).collect::<String>();
    scratch.write("a.log", records(0));
    scratch.write("b.log", records(300));
    let replayed = scratch.shell(&format!("lograil a.log b.log --no-follow -o raw {BY_MINUTE} | sort"));
    scratch.start(&format!("lograil a.log b.log --memory 256KiB --lateness 1s -o raw {BY_MINUTE}")).shows(&replayed);
}

#[test]
fn a_checkpoint_never_passes_a_window_that_was_not_delivered() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (scratch, receiver, start) = (Scratch::new(), Receiver::new(), now());
        let command = format!("lograil a.log --state-dir state {} {BY_MINUTE}", receiver.flag());
        scratch.write("a.log", ahead(start, &[1, 2, 70, 71]));
        let running = scratch.start(&command);
        receiver.wait_for(1);
        running.signal(signal);
        running.wait();
        scratch.append("a.log", ahead(start, &[72, 130]));
        let running = scratch.start(&command);
        let sizes = || receiver.records().iter().map(|row| row.attributes()["n"].as_u64().unwrap()).collect::<Vec<_>>();
        crate::support::wait_until(|| sizes().contains(&3), || format!("{:?}", sizes()));
        assert_eq!(running.stop().stderr, "");
        assert!(sizes() == [2, 3] || (signal == Signal::KILL && sizes() == [2, 2, 3]), "{:?}", sizes());
    }
}

#[test]
fn with_no_window_a_terminal_redraws_the_table() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..41));
    let running = scratch.start_on_terminal(
        "lograil a.log --color never --sql 'SELECT count(*) AS total FROM logs'",
        80,
        Stream::Stdout,
    );
    running.shows_among("41");
    scratch.append("a.log", numbered(41..57));
    running.shows_among("57");
    let shown = running.stop().success().to_owned();
    assert!(shown.matches("total").count() >= 2 && shown.contains("\x1b[2A"), "{shown:?}");
}

#[test]
fn a_time_far_ahead_gets_its_row_at_once_and_holds_no_checkpoint() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let command = format!("lograil a.log --state-dir state --stats --lateness 1ms {} {BY_MINUTE}", receiver.flag());
    scratch.write("a.log", "{\"ts\":9000000000}\n{\"ts\":1700000000}\n");
    let running = scratch.start(&command);
    receiver.wait_for(2);
    assert_eq!(running.stop().stat("aggregated"), 2);
    assert_eq!(scratch.run(&format!("{command} --no-follow")).stat("read"), 0);
}

const BY_WEEK: &str = "SELECT date_bin(INTERVAL '1000 weeks', _time) AS start, count(*) AS n FROM logs GROUP BY 1";

fn at(seconds: impl IntoIterator<Item = u64>) -> String {
    seconds.into_iter().map(|second| format!("{{\"ts\":{second}}}\n")).collect()
}

/// Waits until windows have had some chances to close.
fn let_time_pass(running: &Running) {
    let uptime = || running.status()["uptime_seconds"].as_f64().unwrap();
    let until = uptime() + 2.0;
    crate::support::wait_until(|| uptime() > until, String::new);
}

#[test]
fn other_clocks_close_no_window() {
    // The second that is in the middle of an hour, some hours from now.
    let hours_away = |hours: i64| (now() / 3600).saturating_add_signed(hours) * 3600 + 1800;
    let by_hour = BY_MINUTE.replace("1 minute", "1 hour");
    let cases = [
        ("a line from the future", hours_away(1), at([now(), hours_away(1), hours_away(5)]), vec!["1", "2", "1"]),
        ("a quiet source in the west", hours_away(-5), at([hours_away(-5)]), vec!["2"]),
    ];
    let started = cases.map(|(name, second, log, expected)| {
        let scratch = Scratch::new();
        scratch.write("a.log", log);
        let running = scratch.start(&format!("lograil a.log -o raw --admin 0 --stats --lateness 100ms {by_hour}"));
        (name, second, expected, running, scratch)
    });
    for (name, second, expected, running, scratch) in started {
        let_time_pass(&running);
        scratch.append("a.log", at([second]));
        running.reports("/outputs/0/records_aggregated", expected.iter().map(|n| n.parse::<u64>().unwrap()).sum());
        assert_eq!(counts(running.stop().success()), expected, "{name}");
    }
}

#[test]
fn a_pipe_that_ends_gives_the_rows_of_a_file() {
    let scratch = Scratch::new();
    scratch.write("a.log", at(1_767_225_600..1_767_265_600));
    let expected = scratch.shell(&format!("cat a.log a.log a.log > all; lograil --no-follow all -o raw {BY_MINUTE}"));
    let slowly = "(cat a.log; sleep 0.6; cat a.log; sleep 0.6; cat a.log)";
    assert_eq!(scratch.shell(&format!("{slowly} | lograil -o raw --lateness 1m {BY_MINUTE}")), expected);
}

#[test]
fn a_pipe_that_stays_open_gets_its_windows() {
    let scratch = Scratch::new();
    scratch.shell("mkfifo pipe");
    let running = scratch.start(&format!("lograil pipe -o raw --lateness 100ms {BY_MINUTE}"));
    let mut pipe = scratch.appender("pipe");
    pipe.write_all(at([1_767_225_600, 1_767_225_601, 1_767_225_700]).as_bytes()).unwrap();
    running.shows("2026-01-01T00:00:00Z\t2\n2026-01-01T00:01:00Z\t1\n");
}

#[test]
fn a_reload_keeps_the_open_windows() {
    for state in ["", "state_dir: state,"] {
        let scratch = Scratch::new();
        let config = |condition: &str| {
            format!(
                "pipelines: {{p: {{inputs: a.log, {state} where: {condition}, sql: \"{BY_WEEK}\", outputs: {{to: stdout, layout: raw}}}}}}"
            )
        };
        scratch.write("c.yaml", config("ts > 0"));
        scratch.write("a.log", at([now(); 10]));
        let running = scratch.start("lograil --config c.yaml --admin 0");
        running.reports("/outputs/0/records_aggregated", 10);
        for reload in 1..=2 {
            scratch.write("c.yaml", config("abs(ts) > 1"));
            running.signal(Signal::HUP);
            running.says_times("reloaded the config", reload);
            scratch.append("a.log", at([now(); 45]));
        }
        running.reports("/outputs/0/records_aggregated", 100);
        assert_eq!(counts(running.stop().success()), ["100"], "{state}");
    }
}

#[test]
fn after_a_restart_each_record_is_in_one_row_and_late_ones_too() {
    for is_version_1 in [false, true] {
        let (scratch, start) = (Scratch::new(), now());
        let command = format!("lograil a.log --state-dir state -o raw {BY_MINUTE}");
        scratch.write("a.log", ahead(start, &[1, 2, 70, 71]));
        let running = scratch.start(&command);
        running.shows_among("\t2\n");
        assert_eq!(counts(running.stop().success()), ["2"]);
        if is_version_1 {
            // With one file, the last delta holds all that a snapshot would.
            let stored = scratch.checkpoints("state");
            let (delta, _) = stored.lines().last().unwrap().rsplit_once(' ').unwrap();
            let body = delta.replace("\"timing\"", "\"a\"").replace("\"sorted\"", "\"b\"");
            let mut checksum = flate2::Crc::new();
            checksum.update(format!("1{body}").as_bytes());
            scratch.write("state/checkpoint", format!("lograil-checkpoint 1 {:08x}\n{body}", checksum.sum()));
        }
        scratch.append("a.log", ahead(start, &[3, 72, 130]));
        let running = scratch.start(&command);
        running.shows_among("\t3\n");
        assert_eq!(counts(running.stop().success()), ["1", "3"], "{is_version_1}");
    }
}

#[test]
fn an_interrupted_run_gives_no_aggregate() {
    let scratch = Scratch::new();
    scratch.write("a.gz", gzip("line\n".repeat(1_000_000)).repeat(2000));
    for query in ["SELECT count(*) FROM logs", "SELECT message FROM logs ORDER BY 1 LIMIT 1"] {
        let running = scratch.start(&format!("lograil --no-follow a.gz --admin 0 -o raw --sql '{query}'"));
        running.reports("/outputs/0/records_read", 1);
        let ended = running.stop();
        ended.ends_with(74, "the query has no result");
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn a_window_that_was_sent_is_not_counted_again_by_a_run_of_another_kind() {
    for next_run in [format!("--no-follow {BY_MINUTE}"), BY_MINUTE.replace("GROUP", "WHERE ts > 0 GROUP")] {
        let (scratch, start) = (Scratch::new(), now());
        scratch.write("a.log", ahead(start, &[1, 2, 70]));
        let running = scratch.start(&format!("lograil a.log --state-dir state -o raw {BY_MINUTE}"));
        running.shows_among("\t2\n");
        running.stop().success();
        scratch.append("a.log", ahead(start, &[71, 72, 130]));
        let running = scratch.start(&format!("lograil a.log --state-dir state -o raw {next_run}"));
        running.shows_among("\t3\n");
        assert!(!running.stdout().contains("\t2\n"), "{next_run}");
    }
}

#[test]
fn a_stop_sends_the_open_windows_of_a_file_that_is_gone() {
    let scratch = Scratch::new();
    scratch.write("a.log", at([now(); 3]));
    let running = scratch.start(&format!("lograil a.log --state-dir state --admin 0 -o raw --sql \"{BY_WEEK}\""));
    running.reports("/outputs/0/records_aggregated", 3);
    scratch.shell("rm a.log");
    assert_eq!(counts(running.stop().success()), ["3"]);
}
